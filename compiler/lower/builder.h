/* What the files that write a kernel's statements share. */
#pragma once

#include "compiler/lower/placement.h"

typedef struct {
    Arena *arena;
    Schedule *schedule;
    Placement placement;
    Buffer **buffers; /* by stage id, made on first use */
    const Expr *task;
    const Expr *scratch_bytes;
} KernelBuilder;

/* Where a stage's values go. */
typedef struct {
    Buffer *buffer;
    const Expr *index;
} Destination;

/* Makes a buffer of known size part of the thread's scratch memory. */
void builder_place_in_scratch(KernelBuilder *builder, Buffer *buffer);

/* Where an element of a stage is, for this kernel. */
Destination builder_element(KernelBuilder *builder, Stage *stage, const Expr *const *indices);

/* Turns loads of stages into reads of buffers. */
const Expr *builder_reads(KernelBuilder *builder, const Expr *expr);

typedef enum {
    WRAP_BARE,    /* every turn runs */
    WRAP_GUARDED, /* turns past the end of a split are skipped */
    WRAP_FULL,    /* and what the schedule places in these loops is there too */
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

MUST_USE Status check_prefetches(Schedule *schedule, const Placed *placed);
const Stmt *builder_prefetches(KernelBuilder *builder, const Placed *placed, int depth);
