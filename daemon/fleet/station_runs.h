/* The half of a station that feeds its worker, for the half that keeps the worker alive. */
#pragma once

#include "daemon/fleet/station.h"

#define STOP_TIME_LIMIT (5 * SECOND) /* for a worker to notice that it should stop */

/* These three are for the current run, which is then no longer current. They consume any failure. */
void station_finish_run(Station *station, Status failure, const WorkerReply *reply);
void station_requeue_run(Station *station);
void station_on_run_reply(Station *station, bool was_loading, const WorkerReply *reply);

/* Turns away every queued run, as it is down. */
void station_empty_queue(Station *station);
