/* What the files that write a kernel's statements share. */
#pragma once

#include "compiler/lower/placement.h"

typedef struct {
    Arena *arena;
    Schedule *schedule;
    Placement placement;
    Buffers buffers; /* of stages, made on first use */
    const Expr *task;
    const Expr *scratch_bytes;
    LaunchLevel blocks, threads; /* on a GPU */
    const Expr *block_place[3];  /* a block's place along the axes that loops are bound to */
    bool is_cooperative;         /* its threads wait for one another */
} KernelBuilder;

/* Where a stage's values go. */
typedef struct {
    Buffer *buffer;
    const Expr *index;
} Destination;

static inline const Stmt *store_at(Destination place, const Expr *value)
{
    return stmt_store(place.buffer, place.index, value, NULL);
}

/* Makes a buffer of known size part of the thread's scratch memory. */
void builder_place_in_scratch(KernelBuilder *builder, Buffer *buffer);

/* A buffer of one axis that belongs to no stage. */
Buffer *builder_array(KernelBuilder *builder, const char *name, Storage storage, DType type,
                      const Expr *count);

Buffer *builder_buffer(KernelBuilder *builder, Stage *stage);

/* Where an element of a stage is, for this kernel. */
Destination builder_element(KernelBuilder *builder, Stage *stage, const Expr *const *indices);

/* Turns loads of stages into reads of buffers. */
const Expr *builder_reads(KernelBuilder *builder, const Expr *expr);

typedef enum {
    WRAP_BARE,    /* every turn runs */
    WRAP_GUARDED, /* turns past the end of a split are skipped */
    WRAP_FULL,    /* and what the schedule places in these loops is there too */
    WRAP_FREE,    /* as FULL, but a GPU's threads run on past the edges: see `builder_runs_free` */
} Wrapping;

/* Puts `loops` around `body`, given that `entered` are around it already. */
const Stmt *builder_wrap(KernelBuilder *builder, const Placed *placed, LoopSet entered, LoopSet loops,
                         Wrapping wrapping, const Stmt *body);

/* Computes a stage's region. `value` is its body, or a part of it that holds the reduction. */
const Stmt *builder_stage(KernelBuilder *builder, const Placed *placed, const Expr *value,
                          Destination destination);

/* The part of that which is inside the loops above `nest_reduction_depth`. `value` reads buffers. */
const Stmt *builder_reduction(KernelBuilder *builder, const Placed *placed, const Expr *value,
                              Destination destination);

/* guests.c: the stages placed at a loop, in front of `body`. */
const Stmt *builder_guests(KernelBuilder *builder, const Placed *host, int depth, const Stmt *body);

/* The serial or unrolled loop at `depth`, with the double-buffered copies placed there fetched a turn ahead.
 */
const Stmt *builder_loop(KernelBuilder *builder, const Placed *host, int depth, const Stmt *body);

/* launch.c: sets the builder's blocks and threads from the loops bound to them. */
MUST_USE Status builder_shape_launch(KernelBuilder *builder);
const Expr *builder_bound_value(const KernelBuilder *builder, Loop loop);

/* Whether this thread has any of the stage's work. A block is as large as its largest stage needs. */
const Expr *builder_thread_takes_part(const KernelBuilder *builder, const Nest *nest);

/* Counting along x first. */
const Expr *builder_thread_number(const KernelBuilder *builder);
int64_t builder_thread_count(const KernelBuilder *builder);

/* shared_copy.c: a `stage ... in shared`, in two steps, between which other work hides the first's latency.
 */
typedef struct {
    Buffer *registers; /* what passes between the steps; NULL if `fetch` does everything */
    const Stmt *fetch, *put;
} SharedCopy;

SharedCopy builder_shared_copy(KernelBuilder *builder, const Placed *copy);

/* The unused elements after each of its rows that keep neighbouring threads in different banks. */
int shared_copy_padding(KernelBuilder *builder, const Placed *copy);

/* Whether the sum's terms can be computed past the edges of the result, because they read only whole tiles.
 */
bool builder_runs_free(const Placed *placed, Placement placement);

/* Whether a running-free sum can do without a guard: it is spatial, or where it fails the term is 0 * 0. */
bool builder_guard_is_idle(const Placed *placed, const Guard *guard);

/* combine.c: combines `total` over the threads that hold partial results, into those where `*out_holds`. */
const Stmt *builder_combine_threads(KernelBuilder *builder, const Nest *nest, ExprKind combiner,
                                    Destination total, const Expr **out_holds);

/* procedure.c: a kernel for each phase of the call. */
MUST_USE Status builder_procedure(KernelBuilder *builder, const RoutineCall *call, Kernels *kernels);

MUST_USE Status check_prefetches(Schedule *schedule, const Placed *placed);
const Stmt *builder_prefetches(KernelBuilder *builder, const Placed *placed, int depth);
