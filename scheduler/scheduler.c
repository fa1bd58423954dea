#include "scheduler/scheduler.h"

#include <assert.h>
#include <stddef.h>

void scheduler_init(Scheduler *scheduler, int device_count, int max_queued)
{
    assert(device_count <= MAX_DEVICES);
    *scheduler = (Scheduler){.device_count = device_count, .max_queued = max_queued};
    for (int i = 0; i < device_count; i++)
        scheduler->devices[i].up = true;
}

void scheduler_set_up(Scheduler *scheduler, int device, bool up)
{
    scheduler->devices[device].up = up;
}

static int load_of(const DeviceQueue *queue)
{
    return queue->queued + (queue->running != NULL);
}

Status scheduler_place(const Scheduler *scheduler, DeviceSet allowed, int *out_device)
{
    int best = -1;
    bool any_up = false;
    for (int i = 0; i < scheduler->device_count; i++) {
        const DeviceQueue *queue = &scheduler->devices[i];
        if (!(allowed & ONE_DEVICE(i)) || !queue->up)
            continue;
        any_up = true;
        if (queue->queued < scheduler->max_queued &&
            (best < 0 || load_of(queue) < load_of(&scheduler->devices[best])))
            best = i;
    }
    if (!any_up)
        return status_error(STATUS_UNAVAILABLE, "no device that could run this is up");
    if (best < 0)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "%d requests are waiting for the device already; send fewer at once",
                            scheduler->max_queued);
    *out_device = best;
    return OK;
}

/* `next` is NULL for the end of the queue. */
static void insert_before(DeviceQueue *queue, Job *job, Job *next)
{
    job->state = JOB_QUEUED;
    job->next = next;
    job->previous = next ? next->previous : queue->last;
    *(job->previous ? &job->previous->next : &queue->first) = job;
    *(next ? &next->previous : &queue->last) = job;
    queue->queued++;
}

Status scheduler_submit(Scheduler *scheduler, Job *job, int64_t now)
{
    assert(job->state == JOB_IDLE);
    TRY(scheduler_place(scheduler, job->allowed, &job->device));
    job->queued_at = now;
    insert_before(&scheduler->devices[job->device], job, NULL);
    return OK;
}

void scheduler_remove(Scheduler *scheduler, Job *job, int64_t now)
{
    if (job->state == JOB_IDLE)
        return;
    DeviceQueue *queue = &scheduler->devices[job->device];
    if (job->state == JOB_RUNNING) {
        queue->running = NULL;
        queue->busy_time += now - job->started_at;
    } else {
        *(job->previous ? &job->previous->next : &queue->first) = job->next;
        *(job->next ? &job->next->previous : &queue->last) = job->previous;
        queue->queued--;
    }
    job->state = JOB_IDLE;
    job->previous = job->next = NULL;
}

Job *scheduler_next(Scheduler *scheduler, int device, int64_t now)
{
    DeviceQueue *queue = &scheduler->devices[device];
    Job *job = queue->first;
    if (queue->running || !job)
        return NULL;
    scheduler_remove(scheduler, job, now);
    job->state = JOB_RUNNING;
    job->started_at = now;
    queue->running = job;
    return job;
}

void scheduler_retry(Scheduler *scheduler, Job *job, int64_t now)
{
    assert(job->state == JOB_RUNNING);
    DeviceQueue *queue = &scheduler->devices[job->device];
    scheduler_remove(scheduler, job, now);
    insert_before(queue, job, queue->first);
}
