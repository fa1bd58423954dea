/* The runs that have more parts to come, at most one of each priority. Each keeps a workspace to itself, and
 * its state in its plan. */
#pragma once

#include "backends/worker/loaded_plan.h"

typedef struct {
    LoadedPlan *loaded; /* NULL if there is no such run */
    uint64_t region;
    int next_launch;
    DeviceMemory workspace;
} PausedRun;

/* Start one as `PausedRuns paused = {.context = context}`. */
typedef struct {
    DeviceContext *context;
    PausedRun runs[PRIORITY_COUNT];
} PausedRuns;

/* Sets aside the run that has just stopped before `next_launch`, with the context's workspace. */
void paused_runs_add(PausedRuns *paused, LoadedPlan *loaded, const RunCommand *command, int next_launch);

/* Gives the context the workspace of the run that `command` continues. ABORTED if that run is not there. */
MUST_USE Status paused_runs_resume(PausedRuns *paused, const LoadedPlan *loaded, const RunCommand *command);

/* These free a run's memory, and are harmless if there is none. */
void paused_runs_abandon(PausedRuns *paused, Priority priority);
void paused_runs_abandon_plan(PausedRuns *paused, const LoadedPlan *loaded);

/* Returns whether there was one. */
bool paused_runs_abandon_least_urgent(PausedRuns *paused);
