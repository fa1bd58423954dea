/* What the daemon and a worker say to one another, over a channel (common/channel.h).
 *
 * A new worker sends one reply unasked, which says whether its device opened. After that every command gets
 * one reply. The daemon sends the next command only when it has that reply, and so never blocks. */
#pragma once

#include "backends/backend.h"
#include "backends/worker/region.h"
#include "common/priority.h"

typedef enum { COMMAND_LOAD, COMMAND_RUN, COMMAND_COPY, COMMAND_FREE, COMMAND_DROP } CommandKind;

/* Names a buffer that stays on the device. The first command to write it makes it, and whatever that
 * command's outcome, only COMMAND_FREE or the worker's end removes it. */
typedef struct {
    int64_t id; /* never used again; 0 for none */
    int64_t bytes;
} KeptBuffer;

enum { NOT_IN_REGION = -1 };

/* Loads the kernels, and runs those prepare launches whose results the worker does not hold. */
typedef struct {
    Bytes executable; /* from `executable_encode` */
    Hash function;    /* plans that agree on this share their source and their prepared buffers */
    int source;       /* a memfd of the function's bytes; -1 will do if no buffer lies in it */
} LoadCommand;

enum { FEEDS_NO_INPUT = -1, MAX_TURNS = 1 << 16 };

/* Runs a plan as the turns of a loop: at least one, and no more once `turn_time` has passed or it yields.
 * Each output has several copies, side by side and aligned, which the turns write in rotation. */
typedef struct {
    int turns; /* the most; 0 if the run is no loop */
    /* For each output: the input that it is in the next turn, or FEEDS_NO_INPUT. */
    const int64_t *feeds;
    int feed_count;
} LoopCommand;

/* A turn must not write what it reads, and a row is wanted from each. */
static inline int loop_copies(const LoopCommand *loop, int output)
{
    return loop->turns == 0 ? 1 : loop->feeds[output] == FEEDS_NO_INPUT ? loop->turns : 2;
}

/* What is checked after each kernel: see inspection.h. */
typedef unsigned Checks;

enum { CHECK_GUARDS = 1, CHECK_NUMERICS = 2, CHECK_ALL = CHECK_GUARDS | CHECK_NUMERICS };

typedef struct {
    const int64_t *sizes; /* from `plan_bind` */
    int size_count;
    const Region *region;
    const int64_t *offsets; /* in the region, from `region_place`: the plan's inputs, then its outputs */
    int offset_count;
    /* Launches [first, last). A run that starts past 0 goes on from the worker's previous run of that
     * priority, and is ABORTED if the worker no longer has that run's memory. Only the part that reaches the
     * plan's end is sure to put the outputs in the region. */
    int first, last;
    Priority priority;
    /* If not 0, runs at most that many times, and reports each time. It stops short, but never before the end
     * of its first repeat, once `turn_time` has passed, or if it yields, which may spoil its outputs. */
    int repeats;
    bool profile;       /* reports each launch's time */
    int64_t time_limit; /* if not 0, a repeat that takes longer is the last, and DEADLINE_EXCEEDED */
    int64_t turn_time;  /* 0 for no limit */
    /* NULL, or one for each offset. A tensor that has a buffer lies there, and its offset is NOT_IN_REGION;
     * or, for an output, where a copy of it is wanted. */
    const KeptBuffer *kept;
    LoopCommand loop;
    Checks checks; /* with any, a loop takes one turn */
} RunCommand;

/* Between a part of a kept buffer and one of a region. A copy to offset 0 makes the buffer. */
typedef struct {
    KeptBuffer buffer;
    const Region *region;
    int64_t offset, bytes;
    bool to_device;
    int64_t region_offset;
} CopyCommand;

/* Kept buffers that the worker lacks are skipped. */
typedef struct {
    const int64_t *ids;
    int count;
    unsigned paused_runs; /* bit n: the paused run of priority n will not go on */
} FreeCommand;

typedef struct {
    CommandKind kind;
    uint64_t plan; /* the daemon's name for it, given when it is loaded */
    LoadCommand load;
    RunCommand run;
    CopyCommand copy;
    FreeCommand free;
    /* The worker's latest run or copy succeeded with this same region, so its file need not be sent. */
    bool region_is_mapped;
} WorkerCommand;

enum { MAX_REPEATS = 1000000 };

/* Times are in nanoseconds. */
typedef struct {
    /* CANCELLED if it was stopped, RESOURCE_EXHAUSTED if it does not fit the device's memory,
     * FAILED_PRECONDITION if it reads a kept buffer that the worker lacks, and INVALID_ARGUMENT if an index
     * in the data was out of range. A check that fails is INTERNAL for a guard, and otherwise
     * INVALID_ARGUMENT. The worker is sound after any of them. After DATA_LOSS it has lost its device: it has
     * logged why, takes no more commands, and exits. */
    Status status;
    int paused_at; /* if not 0, it yielded, and this launch is the next. A load that yields gives 1: the
                    * worker holds what it has prepared, under the plan's id, and another load goes on from
                    * there */
    int turns;     /* that a loop took */
    int64_t held_time;
    int64_t memory_used; /* on the device, afterwards */
    LIST(int64_t) repeat_times;
    LIST(int64_t)
    launch_times; /* of each launch before `last`: its median over the repeats, or its sum over a loop's turns
                   */
    /* Only in the first reply, if the device opened: as the back end left it, without what failed its test.
     */
    const DeviceInfo *device;
} WorkerReply;

/* These fail only if the connection does, with UNAVAILABLE when the peer has gone. A sender keeps all that it
 * passes. What is received lives in `arena`, but the receiver frees a reply's `status`, and closes
 * `*out_file`, which is the command's source or region, or -1. A received region is not mapped. */
MUST_USE Status worker_send_command(int socket, const WorkerCommand *command);
MUST_USE Status worker_receive_command(Arena *arena, int socket, WorkerCommand *out_command, int *out_file);
MUST_USE Status worker_send_reply(int socket, const WorkerReply *reply);
MUST_USE Status worker_receive_reply(Arena *arena, int socket, WorkerReply *out_reply);
