#include "daemon/service/usage.h"

#include "common/clock.h"

/* The scheduler charges for a run when it ends, which is too late for one who is watching. */
double usage_seconds(const Fleet *fleet, const Client *client, int device)
{
    const Share *share = &client->tenant.share;
    const DeviceQueue *queue = &fleet->scheduler.devices[device];
    bool is_running = queue->running && queue->running->share == share;
    return (double)(share->used[device] + (is_running ? clock_now() - queue->started_at : 0)) / SECOND;
}

uint32_t usage_count_calls(const Client *client, JobState state, DeviceSet devices)
{
    uint32_t count = 0;
    const Caller *caller;
    TAILQ_FOREACH(caller, &client->calls, client_link)
    {
        const Job *job = caller->run ? &caller->run->job : NULL;
        if (job && job->state == state)
            count += (devices & (state == JOB_QUEUED ? job->allowed : ONE_DEVICE(job->device))) != 0;
    }
    return count;
}

double usage_busy_seconds(const Station *station)
{
    const DeviceQueue *queue = &station->fleet->scheduler.devices[station->index];
    return (double)(queue->busy_time + (queue->running ? clock_now() - queue->started_at : 0)) / SECOND;
}

bool usage_has_worker(const Station *station)
{
    return station->watch && station->state != STATION_ENDING;
}

int64_t usage_memory_outside(const Station *station)
{
    return usage_has_worker(station) ? worker_memory_outside(&station->worker) : -1;
}
