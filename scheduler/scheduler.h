/* Decides where each job runs, and when. It is pure policy: it owns no job, runs none and reads no clock.
 *
 * A device runs one job at a time. Jobs wait in one bounded queue per device, first come first served. */
#pragma once

#include "common/device_spec.h"
#include "common/status.h"

/* Bit n is device n. */
typedef uint64_t DeviceSet;
#define ALL_DEVICES (~(DeviceSet)0)
#define ONE_DEVICE(index) ((DeviceSet)1 << (index))

typedef enum { JOB_IDLE, JOB_QUEUED, JOB_RUNNING } JobState;

/* It lives in its owner, who zeroes it and sets the first two fields. */
typedef struct Job {
    void *owner;
    DeviceSet allowed;

    JobState state;
    int device;
    int64_t queued_at, started_at;
    struct Job *previous, *next;
} Job;

typedef struct {
    bool up;
    Job *first, *last, *running;
    int queued;
    int64_t busy_time; /* of the jobs that have finished */
} DeviceQueue;

typedef struct {
    DeviceQueue devices[MAX_DEVICES];
    int device_count, max_queued;
} Scheduler;

/* Every device starts up. `max_queued` bounds each one's queue. */
void scheduler_init(Scheduler *scheduler, int device_count, int max_queued);

/* A device that is not up is given no new jobs. It keeps those that it has, which `scheduler_next` still
 * gives. */
void scheduler_set_up(Scheduler *scheduler, int device, bool up);

/* The allowed device that is up and has the fewest jobs. UNAVAILABLE if none is up, and RESOURCE_EXHAUSTED if
 * all their queues are full. */
MUST_USE Status scheduler_place(const Scheduler *scheduler, DeviceSet allowed, int *out_device);

/* Places an idle job and queues it. */
MUST_USE Status scheduler_submit(Scheduler *scheduler, Job *job, int64_t now);

/* The job that the device should start now; NULL if it is running one, or has none. */
Job *scheduler_next(Scheduler *scheduler, int device, int64_t now);

/* Makes a job idle, whether it has finished or was cancelled in its queue. Harmless to an idle one. */
void scheduler_remove(Scheduler *scheduler, Job *job, int64_t now);

/* Puts a running job back at the head of its queue, to be run again. */
void scheduler_retry(Scheduler *scheduler, Job *job, int64_t now);
