/* From scheduled stages to loops. Lowering reads stages, directives and the target, and nothing else.
 * What only one kind of device needs is in cpu/ or gpu/. */
#pragma once

#include "compiler/lower/loops.h"
#include "compiler/schedule/schedule.h"

/* The kernels, in the order that they run, with their loops as the schedule wrote them. */
MUST_USE Status lower_stages(Schedule *schedule, Kernels *out_kernels);

/* Parts of that, which hold a kernel to a GPU's limits. */
MUST_USE Status check_routine_launch(Schedule *schedule, const RoutineCall *call);
MUST_USE Status check_gpu_memory(Schedule *schedule, const Kernel *kernel);
MUST_USE Status check_gpu_types(Schedule *schedule, const Kernel *kernel);

/* Refuses a `tensorize` that does not suit its stage. Gives the number of terms that its instruction sums. */
MUST_USE Status check_tensorize(const Target *target, const Stage *stage, const Directive *directive,
                                int *out_depth);

/* The kernel's body, with every barrier where all of a block's threads reach it. */
const Stmt *converge_threads(const Kernel *kernel);

/* The passes that make a kernel ready to print as source, in order. */

/* Turns each element's coordinates into its place in storage. */
const Stmt *flatten_addresses(const Stmt *body);
const Expr *flatten_address(const Expr *expr, void *unused);

/* Gives whole tiles a version that tests no bounds. */
const Stmt *split_edges(Arena *arena, const Stmt *body);
const Stmt *unroll_loops(const Stmt *body);
const Stmt *hoist_addresses(Arena *arena, const Stmt *body);
const Stmt *tensorize_loops(const Stmt *body, const Target *target);
const Stmt *vectorize_loops(const Stmt *body, int lanes);

/* A GPU's compiler unrolls and hoists well, and its edges are predicates. It has these passes instead. */
bool indices_fit_32_bits(Graph *graph, const Stmt *body);
const Stmt *widen_accesses(const Stmt *body, int lanes);

/* size_limits.c: one comes before unrolling, and the other after printing. */
MUST_USE Status check_unrolled_size(const Kernel *kernel);
MUST_USE Status check_source_size(const Kernel *kernel, const char *source);

/* For people, under the names that they gave. */
void kernel_print(Text *text, const Kernel *kernel);
