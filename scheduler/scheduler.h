/* Decides which job a device runs next. It is pure policy: it owns no job, runs none, allocates nothing and
 * reads no clock.
 *
 * A job waits for all the devices that it allows at once, and the first to want it takes it, so no device
 * idles beside work that it may run. On each device and in each priority, a client has a virtual time: the
 * device time that it has used, over its weight. The waiting client whose time is least goes next. One that
 * was away comes back at the device's present, so it has hoarded no credit.
 *
 * Each device keeps its own accounts. Under a single account, a client with a card to itself would run up a
 * debt there, and then starve on a card that it shares. */
#pragma once

#include "common/device_spec.h"
#include "common/priority.h"
#include "scheduler/heap.h"

/* Bit n is device n. */
typedef uint64_t DeviceSet;
#define ALL_DEVICES (~(DeviceSet)0)
#define ONE_DEVICE(index) ((DeviceSet)1 << (index))

/* Runs its body with `device` as each member of a set, which is read once. */
#define FOR_EACH_DEVICE(device, set)                                                         \
    for (DeviceSet device##_left = (set); device##_left; device##_left &= device##_left - 1) \
        for (int device = __builtin_ctzll(device##_left); device >= 0; device = -1)

typedef struct Job Job;

/* A client's place on one device, in one priority. It is in that device's heap while it has jobs. */
typedef struct {
    HeapNode node; /* first; its key is the virtual time */
    Job *first, *last;
} Seat;

/* A client's account. Its owner zeroes it and sets the weight, which may change at any time. */
typedef struct {
    double weight;
    int64_t used[MAX_DEVICES]; /* device time, in all */
    Seat seats[MAX_DEVICES][PRIORITY_COUNT];
} Share;

typedef enum { JOB_IDLE, JOB_QUEUED, JOB_RUNNING, JOB_PAUSED } JobState;

/* It lives in its owner, who zeroes it and sets the first five fields while it is idle. */
struct Job {
    void *owner;
    Share *share;
    Priority priority;
    DeviceSet allowed;
    int64_t cost; /* the time that it is expected to take; 0 if unknown */

    JobState state;
    int device;      /* that runs it, or last did */
    int64_t backlog; /* the part of its cost that each of its devices expects */
    struct {
        Job *previous, *next;
    } links[MAX_DEVICES];
};

typedef struct {
    Heap waiting;
    double present; /* the virtual time of the latest seat to be served */
    Job *paused;
    int64_t backlog; /* the costs of the queued jobs, each divided among the devices that it allows */
} DeviceClass;

typedef struct {
    DeviceClass classes[PRIORITY_COUNT];
    Job *running;
    int64_t started_at;
    int queued;
    int64_t busy_time;
} DeviceQueue;

/* It starts zeroed. */
typedef struct {
    DeviceQueue devices[MAX_DEVICES];
} Scheduler;

/* Queues an idle job behind its client's others. It must allow some device. */
void scheduler_submit(Scheduler *scheduler, Job *job);

/* Starts or resumes the job whose turn it is. NULL if the device is running one, or has none. */
Job *scheduler_next(Scheduler *scheduler, int device, int64_t now);

/* The same job, left where it is. */
Job *scheduler_peek(const Scheduler *scheduler, int device);

/* Makes a job idle, in whatever state. A running one's client is charged for its time. */
void scheduler_remove(Scheduler *scheduler, Job *job, int64_t now);

/* Removes a job, and queues it for these devices ahead of its client's others. */
void scheduler_retry(Scheduler *scheduler, Job *job, DeviceSet allowed, int64_t now);

/* Takes one device, but not the last, from those that a queued job allows. */
void scheduler_disallow(Scheduler *scheduler, Job *job, int device);

/* Whether a job of a higher priority waits for the device than the one that it is running. */
bool scheduler_should_yield(const Scheduler *scheduler, int device);

/* Sets the running job aside. It resumes on that device, before any other job of its priority. */
void scheduler_pause(Scheduler *scheduler, int device, int64_t now);

/* Gives the running job's turn to an idle one, and makes the first idle at no charge. */
void scheduler_replace(Scheduler *scheduler, int device, Job *job);

/* For time that a device spent on a client outside its jobs. A negative time gives some back. */
void scheduler_charge(Scheduler *scheduler, Share *share, Priority priority, int device, int64_t time);

/* The one of `allowed` that would finish a new job first, which would take `costs[device]` there. */
int scheduler_place(const Scheduler *scheduler, DeviceSet allowed, Priority priority, const int64_t *costs,
                    int64_t now);
