/* Sends a run's launches as often as its command asks, and times them by the device's own clock. */
#pragma once

#include "backends/worker/launcher.h"

/* Adds the times that the command asks for, if any, to `reply`, or sets its `paused_at`. `launcher_finish`
 * must follow. */
MUST_USE Status timing_send_run(Arena *arena, Launcher *launcher, const RunCommand *command,
                                WorkerReply *reply);

/* Sends a later turn of that run's loop. In a profile, its launches' times are added to those in `reply`. */
MUST_USE Status timing_send_turn(Launcher *launcher, const RunCommand *command, WorkerReply *reply);
