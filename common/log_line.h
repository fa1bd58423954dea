/* Spells one line of the log. Whatever its texts hold, it is one line, well formed, and steers no terminal.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/log.h"

typedef struct {
    LogFormat format;
    bool is_for_journal; /* it starts with a priority, and leaves the time to the journal */
    int64_t time;        /* as `clock_calendar` */
    LogLevel level;
    const char *message;
    const LogField *fields;
    int field_count;
} LogEntry;

/* A single write of no more than PIPE_BUF is never split, so what does not fit is left out. */
typedef struct {
    char text[PIPE_BUF];
    size_t length;
} LogLine;

void log_line_spell(const LogEntry *entry, LogLine *out_line);
