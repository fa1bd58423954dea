/* A line on a terminal's standard error that counts the seconds of a long call. Quick calls show nothing. */
#pragma once

/* `activity` must last until `progress_stop`. */
void progress_start(const char *activity);

/* Adds "3 of 49" to the line, until it is erased. */
void progress_count(int done, int total);

/* Erases the line. It does nothing if none was started. */
void progress_stop(void);
