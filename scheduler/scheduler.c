#include "scheduler/scheduler.h"

#include <stddef.h>

static Seat *seat_of(const Job *job, int device)
{
    return &job->share->seats[device][job->priority];
}

static void enqueue(Scheduler *scheduler, Job *job, bool goes_first)
{
    job->state = JOB_QUEUED;
    job->backlog = job->cost / __builtin_popcountll(job->allowed);
    FOR_EACH_DEVICE (device, job->allowed) {
        DeviceClass *class = &scheduler->devices[device].classes[job->priority];
        Seat *seat = seat_of(job, device);
        if (!seat->first) {
            seat->node.key = seat->node.key > class->present ? seat->node.key : class->present;
            heap_insert(&class->waiting, &seat->node);
        }
        Job *previous = goes_first ? NULL : seat->last, *next = goes_first ? seat->first : NULL;
        job->links[device].previous = previous;
        job->links[device].next = next;
        *(previous ? &previous->links[device].next : &seat->first) = job;
        *(next ? &next->links[device].previous : &seat->last) = job;
        class->backlog += job->backlog;
        scheduler->devices[device].queued++;
    }
}

static void dequeue(Scheduler *scheduler, Job *job, DeviceSet devices)
{
    FOR_EACH_DEVICE (device, devices) {
        DeviceClass *class = &scheduler->devices[device].classes[job->priority];
        Seat *seat = seat_of(job, device);
        Job *previous = job->links[device].previous, *next = job->links[device].next;
        *(previous ? &previous->links[device].next : &seat->first) = next;
        *(next ? &next->links[device].previous : &seat->last) = previous;
        if (!seat->first)
            heap_remove(&class->waiting, &seat->node);
        class->backlog -= job->backlog;
        scheduler->devices[device].queued--;
    }
}

void scheduler_submit(Scheduler *scheduler, Job *job)
{
    enqueue(scheduler, job, false);
}

Job *scheduler_peek(const Scheduler *scheduler, int device)
{
    const DeviceQueue *queue = &scheduler->devices[device];
    for (const DeviceClass *class = queue->classes; class < queue->classes + PRIORITY_COUNT; class ++)
        if (class->paused || class->waiting.least)
            return class->paused ? class->paused : ((Seat *)class->waiting.least)->first;
    return NULL;
}

Job *scheduler_next(Scheduler *scheduler, int device, int64_t now)
{
    DeviceQueue *queue = &scheduler->devices[device];
    Job *job = queue->running ? NULL : scheduler_peek(scheduler, device);
    if (!job)
        return NULL;
    DeviceClass *class = &queue->classes[job->priority];
    if (job->state == JOB_QUEUED) {
        double start = seat_of(job, device)->node.key;
        class->present = start > class->present ? start : class->present;
        dequeue(scheduler, job, job->allowed);
    }
    class->paused = NULL;
    job->state = JOB_RUNNING;
    job->device = device;
    queue->started_at = now;
    return queue->running = job;
}

void scheduler_charge(Scheduler *scheduler, Share *share, Priority priority, int device, int64_t time)
{
    DeviceClass *class = &scheduler->devices[device].classes[priority];
    Seat *seat = &share->seats[device][priority];
    if (seat->first)
        heap_remove(&class->waiting, &seat->node);
    bool was_away = !seat->first && seat->node.key < class->present;
    seat->node.key = (was_away ? class->present : seat->node.key) + (double)time / share->weight;
    if (seat->first)
        heap_insert(&class->waiting, &seat->node);
    share->used[device] += time;
    scheduler->devices[device].busy_time += time;
}

static void end_turn(Scheduler *scheduler, Job *job, int64_t now)
{
    DeviceQueue *queue = &scheduler->devices[job->device];
    scheduler_charge(scheduler, job->share, job->priority, job->device, now - queue->started_at);
    queue->running = NULL;
}

void scheduler_remove(Scheduler *scheduler, Job *job, int64_t now)
{
    if (job->state == JOB_QUEUED)
        dequeue(scheduler, job, job->allowed);
    else if (job->state == JOB_RUNNING)
        end_turn(scheduler, job, now);
    else if (job->state == JOB_PAUSED)
        scheduler->devices[job->device].classes[job->priority].paused = NULL;
    job->state = JOB_IDLE;
}

void scheduler_retry(Scheduler *scheduler, Job *job, DeviceSet allowed, int64_t now)
{
    scheduler_remove(scheduler, job, now);
    job->allowed = allowed;
    enqueue(scheduler, job, true);
}

void scheduler_disallow(Scheduler *scheduler, Job *job, int device)
{
    dequeue(scheduler, job, ONE_DEVICE(device));
    job->allowed &= ~ONE_DEVICE(device);
}

bool scheduler_should_yield(const Scheduler *scheduler, int device)
{
    const Job *running = scheduler->devices[device].running, *next = scheduler_peek(scheduler, device);
    return running && next && next->priority < running->priority;
}

void scheduler_pause(Scheduler *scheduler, int device, int64_t now)
{
    Job *job = scheduler->devices[device].running;
    end_turn(scheduler, job, now);
    job->state = JOB_PAUSED;
    scheduler->devices[device].classes[job->priority].paused = job;
}

void scheduler_replace(Scheduler *scheduler, int device, Job *job)
{
    scheduler->devices[device].running->state = JOB_IDLE;
    scheduler->devices[device].running = job;
    job->state = JOB_RUNNING;
    job->device = device;
}

/* Work of a lower priority yields, so it is no reason to go elsewhere, except to break a tie. A job of
 * unknown cost still counts for something. */
static int64_t expected_wait(const DeviceQueue *queue, Priority priority, int64_t now)
{
    int64_t wait = queue->queued + (queue->running != NULL);
    if (queue->running && queue->running->priority <= priority) {
        int64_t spent = now - queue->started_at, cost = queue->running->cost;
        wait += spent < cost ? cost - spent : spent - cost; /* one that is overdue may be so for long */
    }
    for (const DeviceClass *class = queue->classes; class <= queue->classes + priority; class ++)
        wait += class->backlog + (class->paused ? class->paused->cost : 0);
    return wait;
}

int scheduler_place(const Scheduler *scheduler, DeviceSet allowed, Priority priority, const int64_t *costs,
                    int64_t now)
{
    int best = -1;
    int64_t soonest = INT64_MAX;
    FOR_EACH_DEVICE (device, allowed) {
        int64_t end = expected_wait(&scheduler->devices[device], priority, now) + costs[device];
        if (best < 0 || end < soonest) {
            best = device;
            soonest = end;
        }
    }
    return best;
}
