/* The log: one line per event, on standard error. Lines from threads and processes do not interleave. */
#pragma once

#include "common/status.h"

void log_info(const char *format, ...) PRINTF_LIKE(1, 2);
void log_warning(const char *format, ...) PRINTF_LIKE(1, 2);
void log_error(const char *format, ...) PRINTF_LIKE(1, 2);

/* Logs a failure as a warning, and frees it. Success is silent. */
void log_failure(Status status);
