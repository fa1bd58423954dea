/* The half of a station that feeds its worker, for the half that keeps the worker alive. */
#pragma once

#include "daemon/fleet/fleet.h"

#define STOP_TIME_LIMIT (5 * SECOND) /* for a worker to notice that it should stop */

/* These are for the current run, which is then no longer current. They consume any failure. */
void station_finish_run(Station *station, Status failure, const WorkerReply *reply);
void station_requeue_run(Station *station);
void station_on_load_reply(Station *station, const WorkerReply *reply);
void station_on_run_reply(Station *station, const WorkerReply *reply);

/* Lets the run that it was loading a plan for, if any, come here again. */
void station_end_warming(Station *station);

/* What the worker holds for that tenant's paused runs. */
int64_t station_paused_memory(const Station *station, const Tenant *tenant);

/* Has an idle station load the run's plan, at its tenant's cost. It keeps nothing of the run. */
void station_preload(Station *station, const Run *run);

/* Takes a run from the scheduler, and from any station that is loading for it. */
void station_release_run(Fleet *fleet, Run *run);

/* For the other half: marks one that is drained and has no work left. Says whether it is so marked. */
bool station_try_to_vacate(Station *station);

/* For the other half: it is idle, and has been vacated or has new settings. */
void station_retire_worker(Station *station);

/* Leaves each queued run to its other devices, or turns it away, as this one is down. */
void station_empty_queue(Station *station);
