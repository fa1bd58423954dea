/* A launch's tasks are dealt out in contiguous shares, one to a thread, so that a thread meets the same part
 * of each tensor from layer to layer. It takes shrinking chunks from the front of its own share, and then
 * from the back of the others'. That also evens out cores of different speeds.
 *
 * Neighbouring shares go to cores that share caches. Threads count their work, and look for more, in crews of
 * neighbours, so that few contend for any one cache line, however many there are.
 *
 * A launch is over when its tasks are, and never waits for a thread that is asleep or preempted and has
 * claimed nothing. So a thread may read the launch only while it holds a claim: that is what keeps the launch
 * in place. */
#include "backends/cpu/pool.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cpu/thread.h"
#include "backends/cpu/topology.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/integer.h"

enum {
    APART = 128,           /* two cache lines, which are fetched as a pair */
    MAX_STEPS = 1 << 30,   /* so that both ends of a share fit one word */
    SMALL_BYTES = 1 << 14, /* a launch over less data is probably not worth sharing */
    SPINS_PER_CLOCK = 64,
    FEW_TASKS_EACH = 4,
    CREW_SIZE = 8,
    WAKES_EACH = 2, /* a wake-up costs its caller microseconds, so those who wake pass it on */
};

#define WORTH_WAKING (50 * MICROSECOND) /* about what waking a thread takes */
#define WORTH_SHARING (2 * MICROSECOND) /* and what moving work to one that is awake does */
#define LONGEST_CHUNK MILLISECOND       /* bounds how late the stop flag is seen */
#define LONGEST_SPIN (2 * MILLISECOND)

typedef struct {
    uint32_t front, back;
} Steps;

typedef struct {
    alignas(APART) _Atomic uint64_t unclaimed; /* a `Steps` */
    alignas(APART) ThreadPool *pool;
    pthread_t thread;
    int number;
} Member;

typedef struct {
    alignas(APART) atomic_uint unfinished; /* steps */
} Crew;

/* A step is `grain` tasks, which is 1 unless there are very many. */
typedef struct {
    KernelFunction *function;
    PoolLaunch launch;
    int64_t first_task, grain;
    atomic_int outcome;
    KernelFault fault;
} Work;

struct ThreadPool {
    int size, started;
    bool spins;
    cpu_set_t earlier_cores;
    uint64_t earlier_float_mode;

    alignas(APART) Work work;

    alignas(APART) atomic_uint launches;
    atomic_bool in_series, closing;
    atomic_int team; /* the first this many members have shares */

    alignas(APART) atomic_int sleepers;

    alignas(APART) atomic_uint unfinished; /* crews */
    atomic_bool caller_sleeps;

    Crew crews[MAX_UNITS / CREW_SIZE];

    Member members[]; /* the first is the caller */
};

static uint64_t pack(Steps steps)
{
    return (uint64_t)steps.back << 32 | steps.front;
}

static Steps unpack(uint64_t word)
{
    return (Steps){(uint32_t)word, (uint32_t)(word >> 32)};
}

/* The first fault or stop decides the outcome, and the tasks after it are left out. */
static void run_tasks(Work *work, int member, int64_t first, int64_t last)
{
    const PoolLaunch *launch = &work->launch;
    int unharmed = LAUNCH_DONE;
    if (first == last || atomic_load_explicit(&work->outcome, memory_order_relaxed) != unharmed)
        return;
    if (atomic_load_explicit(launch->stop, memory_order_relaxed)) {
        atomic_compare_exchange_strong(&work->outcome, &unharmed, LAUNCH_STOPPED);
        return;
    }
    KernelWatch watch = {.stop = launch->stop};
    void *scratch = (char *)launch->scratch + member * launch->scratch_stride;
    int ending = work->function(launch->buffers, launch->sizes, first, last, scratch, &watch);
    if (ending != KERNEL_DONE &&
        atomic_compare_exchange_strong(&work->outcome, &unharmed,
                                       ending == KERNEL_STOPPED ? LAUNCH_STOPPED : LAUNCH_FAULTED))
        work->fault = watch.fault;
}

static void run_steps(Work *work, int member, Steps steps)
{
    int64_t last = integer_min(work->first_task + steps.back * work->grain, work->launch.tasks);
    run_tasks(work, member, work->first_task + steps.front * work->grain, last);
}

/* Takes a third of what is left, but no more than `most`. */
static bool claim(Member *owner, bool from_front, int64_t most, Steps *out_steps)
{
    uint64_t word = atomic_load_explicit(&owner->unclaimed, memory_order_relaxed);
    for (;;) {
        Steps left = unpack(word);
        if (left.front == left.back)
            return false;
        uint32_t count = (uint32_t)integer_min((left.back - left.front + 2) / 3, most);
        uint32_t cut = from_front ? left.front + count : left.back - count;
        Steps front = {left.front, cut}, back = {cut, left.back};
        *out_steps = from_front ? front : back;
        if (atomic_compare_exchange_weak(&owner->unclaimed, &word, pack(from_front ? back : front)))
            return true;
    }
}

static void count_finished(ThreadPool *pool, Crew *crew, unsigned steps)
{
    if (atomic_fetch_sub(&crew->unfinished, steps) == steps && atomic_fetch_sub(&pool->unfinished, 1) == 1 &&
        atomic_load(&pool->caller_sleeps))
        thread_wake(&pool->unfinished, 1);
}

/* The first step is run alone and timed, to learn how many make a long chunk. */
static void drain_share(Member *self, Member *owner)
{
    ThreadPool *pool = self->pool;
    Steps steps;
    if (!claim(owner, owner == self, 1, &steps))
        return;
    int64_t began = clock_now();
    run_steps(&pool->work, self->number, steps);
    int64_t most = LONGEST_CHUNK / (clock_now() - began + 1) + 1;

    unsigned done = 1;
    while (claim(owner, owner == self, most, &steps)) {
        run_steps(&pool->work, self->number, steps);
        done += steps.back - steps.front;
    }
    count_finished(pool, &pool->crews[owner->number / CREW_SIZE], done);
}

static void drain_crew(Member *self, int crew, int team)
{
    ThreadPool *pool = self->pool;
    atomic_uint *unfinished = &pool->crews[crew].unfinished;
    int first = crew * CREW_SIZE, size = (int)integer_min(team - first, CREW_SIZE);
    for (int i = 0; i < size && atomic_load_explicit(unfinished, memory_order_relaxed); i++)
        drain_share(self, &pool->members[first + (self->number + i) % size]);
}

static int count_crews(int team)
{
    return (team + CREW_SIZE - 1) / CREW_SIZE;
}

/* A helper that is late may read another launch's team. It then does less, and the caller does the rest. */
static void drain_shares(Member *self)
{
    int team = atomic_load_explicit(&self->pool->team, memory_order_relaxed), crews = count_crews(team);
    if (self->number >= team)
        return;
    drain_share(self, self);
    for (int i = 0; i < crews; i++)
        drain_crew(self, (self->number / CREW_SIZE + i) % crews, team);
}

/* Spins while `*word` is `value`, for as long as that is worth while. Returns whether it changed. */
static bool spin_for_change(ThreadPool *pool, atomic_uint *word, unsigned value)
{
    int64_t give_up_at = 0;
    while (pool->spins && atomic_load_explicit(&pool->in_series, memory_order_relaxed)) {
        for (int i = 0; i < SPINS_PER_CLOCK; i++) {
            if (atomic_load_explicit(word, memory_order_acquire) != value)
                return true;
            thread_pause();
        }
        int64_t now = clock_now();
        if (!give_up_at)
            give_up_at = now + LONGEST_SPIN;
        if (now > give_up_at)
            break;
    }
    return false;
}

static void wake_some(ThreadPool *pool)
{
    if (atomic_load(&pool->sleepers) > 0)
        thread_wake(&pool->launches, WAKES_EACH);
}

static void sleep_until_launch(ThreadPool *pool, unsigned seen)
{
    atomic_fetch_add(&pool->sleepers, 1);
    while (atomic_load(&pool->launches) == seen)
        thread_sleep_on(&pool->launches, seen);
    atomic_fetch_sub(&pool->sleepers, 1);
    wake_some(pool);
}

static void *helper_main(void *argument)
{
    Member *self = argument;
    ThreadPool *pool = self->pool;
    thread_flush_denormals();
    for (;;) {
        unsigned seen = atomic_load(&pool->launches);
        if (atomic_load(&pool->closing))
            return NULL;
        drain_shares(self);
        if (!spin_for_change(pool, &pool->launches, seen))
            sleep_until_launch(pool, seen);
    }
}

static void call_helpers(ThreadPool *pool)
{
    atomic_fetch_add(&pool->launches, 1);
    wake_some(pool);
}

static void await_helpers(ThreadPool *pool)
{
    for (unsigned left; (left = atomic_load(&pool->unfinished)) != 0;)
        if (!spin_for_change(pool, &pool->unfinished, left)) {
            atomic_store(&pool->caller_sleeps, true);
            thread_sleep_on(&pool->unfinished, left);
            atomic_store(&pool->caller_sleeps, false);
        }
}

static uint32_t share_start(int64_t steps, int team, int member)
{
    return (uint32_t)((steps * integer_min(member, team) + team - 1) / team);
}

/* The counts come first, since a helper may claim a share the moment that it is dealt. */
static void deal_shares(ThreadPool *pool, int64_t steps)
{
    int team = (int)integer_min(pool->size, steps), crews = count_crews(team);
    atomic_store_explicit(&pool->team, team, memory_order_relaxed);
    atomic_store_explicit(&pool->unfinished, (unsigned)crews, memory_order_relaxed);
    for (int i = 0; i < crews; i++) {
        uint32_t count =
            share_start(steps, team, (i + 1) * CREW_SIZE) - share_start(steps, team, i * CREW_SIZE);
        atomic_store_explicit(&pool->crews[i].unfinished, count, memory_order_relaxed);
    }
    for (int i = 0; i < team; i++) {
        Steps share = {share_start(steps, team, i), share_start(steps, team, i + 1)};
        atomic_store_explicit(&pool->members[i].unclaimed, pack(share), memory_order_release);
    }
}

static void share_tasks(ThreadPool *pool, int64_t first_task)
{
    Work *work = &pool->work;
    int64_t tasks = work->launch.tasks - first_task;
    work->first_task = first_task;
    work->grain = (tasks - 1) / MAX_STEPS + 1;
    atomic_store_explicit(&pool->in_series, true, memory_order_relaxed);
    deal_shares(pool, (tasks - 1) / work->grain + 1);
    call_helpers(pool);
    drain_shares(&pool->members[0]);
    await_helpers(pool);
}

/* Runs the first task, and the rest too if its time says that they are quick. Returns how many it ran.
 * Helpers that are ready are not kept waiting for a task that is much of the work. */
static int64_t try_alone(ThreadPool *pool)
{
    Work *work = &pool->work;
    bool helpers_ready = pool->spins && atomic_load_explicit(&pool->in_series, memory_order_relaxed);
    int64_t tasks = work->launch.tasks;
    if (helpers_ready && tasks < (int64_t)FEW_TASKS_EACH * pool->size)
        return 0;
    int64_t began = clock_now();
    run_tasks(work, 0, 0, 1);
    if (clock_now() - began >= (helpers_ready ? WORTH_SHARING : WORTH_WAKING) / (tasks - 1))
        return 1;
    run_tasks(work, 0, 1, tasks);
    return tasks;
}

LaunchOutcome pool_run(ThreadPool *pool, KernelFunction *function, const PoolLaunch *launch,
                       KernelFault *out_fault)
{
    if (launch->tasks <= 0)
        return LAUNCH_DONE;
    Work *work = &pool->work;
    work->function = function;
    work->launch = *launch;
    atomic_store_explicit(&work->outcome, LAUNCH_DONE, memory_order_relaxed);

    if (launch->tasks == 1) {
        run_tasks(work, 0, 0, 1);
    } else {
        int64_t done = launch->bytes < SMALL_BYTES ? try_alone(pool) : 0;
        if (done < launch->tasks)
            share_tasks(pool, done);
    }
    *out_fault = work->fault;
    return (LaunchOutcome)atomic_load(&work->outcome);
}

void pool_rest(ThreadPool *pool)
{
    atomic_store_explicit(&pool->in_series, false, memory_order_relaxed);
}

/* A failure only costs speed: the cores may have been taken from us since they were found. */
static void place_member(const Member *member, const DeviceInfo *device)
{
    cpu_set_t cores;
    CPU_ZERO(&cores);
    for (int i = 0; i < device->unit_count; i++)
        if (!device->exclusive || i == member->number % device->unit_count)
            CPU_SET(device->units[i], &cores);
    pthread_setaffinity_np(member->thread, sizeof cores, &cores);
}

static Status start_members(ThreadPool *pool, const DeviceInfo *device)
{
    for (int i = 0; i < pool->size; i++)
        pool->members[i] = (Member){.pool = pool, .thread = pthread_self(), .number = i};
    for (pool->started = 1; pool->started < pool->size; pool->started++) {
        Member *member = &pool->members[pool->started];
        int error = pthread_create(&member->thread, NULL, helper_main, member);
        if (error)
            return status_from_errno(error, "cannot start %d threads", pool->size);
    }
    DeviceInfo ordered = *device;
    topology_sort_cores(ordered.units, ordered.unit_count);
    for (int i = 0; i < pool->size; i++)
        place_member(&pool->members[i], &ordered);
    return OK;
}

Status pool_create(const DeviceInfo *device, ThreadPool **out_pool)
{
    size_t bytes = sizeof(ThreadPool) + (size_t)device->target.threads * sizeof(Member);
    ThreadPool *pool = aligned_alloc(APART, bytes);
    if (!pool)
        return status_from_errno(ENOMEM, "cannot make a thread pool");
    memset(pool, 0, bytes);
    pool->size = device->target.threads;
    pool->spins = device->exclusive;
    pool->earlier_float_mode = thread_flush_denormals();
    sched_getaffinity(0, sizeof pool->earlier_cores, &pool->earlier_cores);
    Status status = start_members(pool, device);
    if (status)
        pool_destroy(pool);
    else
        *out_pool = pool;
    return status;
}

void pool_destroy(ThreadPool *pool)
{
    atomic_store(&pool->closing, true);
    atomic_fetch_add(&pool->launches, 1);
    thread_wake(&pool->launches, pool->size);
    for (int i = 1; i < pool->started; i++)
        pthread_join(pool->members[i].thread, NULL);
    sched_setaffinity(0, sizeof pool->earlier_cores, &pool->earlier_cores);
    thread_restore_float_mode(pool->earlier_float_mode);
    free(pool);
}
