/* A line on a terminal's standard error that counts the seconds of a long call. Quick calls show nothing. */
#pragma once

/* `activity` must last until `progress_stop`. */
void progress_start(const char *activity);

/* Erases the line. It does nothing if none was started. */
void progress_stop(void);
