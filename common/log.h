/* The log: one line per event, on standard error. Lines from threads and processes do not interleave. */
#pragma once

#include "common/status.h"

typedef enum { LOG_TEXT, LOG_LOGFMT, LOG_JSON, LOG_FORMAT_COUNT } LogFormat;
extern const char *const log_format_names[LOG_FORMAT_COUNT];

typedef enum { LOG_LEVEL_INFO, LOG_LEVEL_WARNING, LOG_LEVEL_ERROR } LogLevel;

typedef struct {
    const char *key;   /* ours, and short */
    const char *value; /* any text, or NULL to leave the field out */
} LogField;

/* Only the first choice counts. Until then, the format is that which this variable names. It is how the
 * daemon tells its children. */
void log_choose_format(LogFormat format);
LogFormat log_format(void);
#define LOG_FORMAT_VARIABLE "COMPUTED_LOG_FORMAT"

void log_event(LogLevel level, const char *message, const LogField *fields, int field_count);

void log_info(const char *format, ...) PRINTF_LIKE(1, 2);
void log_warning(const char *format, ...) PRINTF_LIKE(1, 2);
void log_error(const char *format, ...) PRINTF_LIKE(1, 2);

/* Logs a failure as a warning, and frees it. Success is silent. */
void log_failure(Status status);
