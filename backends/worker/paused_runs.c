#include "backends/worker/paused_runs.h"

void paused_runs_add(PausedRuns *paused, LoadedPlan *loaded, const RunCommand *command, int next_launch)
{
    paused->runs[command->priority] =
        (PausedRun){loaded, command->region->id, next_launch, context_lend_workspace(paused->context)};
}

Status paused_runs_resume(PausedRuns *paused, const LoadedPlan *loaded, const RunCommand *command)
{
    PausedRun *run = &paused->runs[command->priority];
    if (!loaded || run->loaded != loaded || run->region != command->region->id ||
        run->next_launch != command->first) {
        paused_runs_abandon(paused, command->priority);
        return status_error(STATUS_ABORTED, "the run to be continued has lost its memory");
    }
    context_restore_workspace(paused->context, run->workspace);
    *run = (PausedRun){0};
    return OK;
}

void paused_runs_abandon(PausedRuns *paused, Priority priority)
{
    PausedRun *run = &paused->runs[priority];
    if (!run->loaded)
        return;
    loaded_plan_unstage(paused->context, run->loaded, priority);
    context_release(paused->context, &run->workspace);
    *run = (PausedRun){0};
}

void paused_runs_abandon_plan(PausedRuns *paused, const LoadedPlan *loaded)
{
    for (Priority priority = 0; priority < PRIORITY_COUNT; priority++)
        if (paused->runs[priority].loaded == loaded)
            paused_runs_abandon(paused, priority);
}

bool paused_runs_abandon_least_urgent(PausedRuns *paused)
{
    for (int priority = PRIORITY_COUNT - 1; priority >= 0; priority--) {
        if (paused->runs[priority].loaded) {
            paused_runs_abandon(paused, (Priority)priority);
            return true;
        }
    }
    return false;
}
