#include "common/log.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log_line.h"

const char *const log_format_names[LOG_FORMAT_COUNT] = {"text", "logfmt", "json"};

static atomic_int chosen_format = LOG_FORMAT_COUNT;

void log_choose_format(LogFormat format)
{
    atomic_compare_exchange_strong(&chosen_format, &(int){LOG_FORMAT_COUNT}, (int)format);
}

LogFormat log_format(void)
{
    LogFormat format = (LogFormat)atomic_load(&chosen_format);
    if (format != LOG_FORMAT_COUNT)
        return format;
    const char *name = getenv(LOG_FORMAT_VARIABLE);
    for (format = 0; name && format < LOG_FORMAT_COUNT; format++)
        if (strcmp(name, log_format_names[format]) == 0)
            return format;
    return LOG_TEXT;
}

/* systemd names the stream that it gave, since a program may have been given another on the way. */
static bool writes_to_journal(void)
{
    const char *named = getenv("JOURNAL_STREAM");
    struct stat file;
    char own[48];
    if (!named || fstat(STDERR_FILENO, &file) != 0)
        return false;
    snprintf(own, sizeof own, "%ju:%ju", (uintmax_t)file.st_dev, (uintmax_t)file.st_ino);
    return strcmp(named, own) == 0;
}

void log_event(LogLevel level, const char *message, const LogField *fields, int field_count)
{
    LogLine line;
    log_line_spell(
        &(LogEntry){log_format(), writes_to_journal(), clock_calendar(), level, message, fields, field_count},
        &line);
    ssize_t written = write(STDERR_FILENO, line.text, line.length);
    (void)written; /* there is nowhere left to report a failure */
}

static void log_line(LogLevel level, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

static void log_line(LogLevel level, const char *format, va_list arguments)
{
    char message[PIPE_BUF];
    vsnprintf(message, sizeof message, format, arguments);
    log_event(level, message, NULL, 0);
}

void log_info(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_line(LOG_LEVEL_INFO, format, arguments);
    va_end(arguments);
}

void log_warning(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_line(LOG_LEVEL_WARNING, format, arguments);
    va_end(arguments);
}

void log_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_line(LOG_LEVEL_ERROR, format, arguments);
    va_end(arguments);
}

void log_failure(Status status)
{
    if (status)
        log_warning("%s", status_message(status));
    status_free(status);
}
