#include "common/log.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "common/clock.h"

static void log_line(const char *level, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

static void log_line(const char *level, const char *format, va_list arguments)
{
    /* A single write of no more than PIPE_BUF is never split. */
    char line[PIPE_BUF];
    int64_t now = clock_calendar();
    time_t seconds = now / SECOND;
    struct tm calendar;
    size_t length = strftime(line, sizeof line, "%FT%T", gmtime_r(&seconds, &calendar));
    length += (size_t)snprintf(line + length, sizeof line - length,
                               ".%03dZ %s: ", (int)(now % SECOND / MILLISECOND), level);
    vsnprintf(line + length, sizeof line - length, format, arguments);

    /* Messages quote clients' text, which must not be able to forge a line or drive a terminal. */
    for (; line[length]; length++)
        if (iscntrl((unsigned char)line[length]))
            line[length] = ' ';
    line[length++] = '\n';
    ssize_t written = write(STDERR_FILENO, line, length);
    (void)written; /* there is nowhere left to report a failure */
}

void log_info(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_line("info", format, arguments);
    va_end(arguments);
}

void log_warning(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_line("warning", format, arguments);
    va_end(arguments);
}

void log_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_line("error", format, arguments);
    va_end(arguments);
}

void log_failure(Status status)
{
    if (status)
        log_warning("%s", status_message(status));
    status_free(status);
}
