/* libuv's polls and timers, as objects that may be freed at any time, even from their own callbacks. */
#pragma once

#include <stdbool.h>
#include <uv.h>

typedef void LoopCallback(void *context);

/* Calls back whenever a file is readable or broken. It makes the file non-blocking. End it before closing the
 * file. */
typedef struct Watch Watch;
Watch *watch_start(uv_loop_t *loop, int file, LoopCallback *callback, void *context);
/* The same, but only once a socket's peer has stopped sending, or has gone. */
Watch *watch_for_hangup(uv_loop_t *loop, int socket, LoopCallback *callback, void *context);
void watch_end(Watch **watch); /* harmless to NULL, which it leaves */

/* Calls back once for each time that it is set, and never from within `alarm_set`. */
typedef struct Alarm Alarm;
Alarm *alarm_create(uv_loop_t *loop, LoopCallback *callback, void *context);
void alarm_set(Alarm *alarm, int64_t nanoseconds_from_now); /* replaces an earlier setting */
bool alarm_is_set(const Alarm *alarm);
void alarm_clear(Alarm *alarm);
void alarm_free(Alarm *alarm); /* harmless to NULL */
