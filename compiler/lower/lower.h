/* From scheduled stages to loops. Lowering reads stages, directives and the target, and nothing else. */
#pragma once

#include "compiler/lower/loops.h"
#include "compiler/schedule/schedule.h"

/* The kernels, in the order that they run, with their loops as the schedule wrote them. */
MUST_USE Status lower_stages(Schedule *schedule, Kernels *out_kernels);

/* Refuses what `lower_stages` would, and writes no statements. */
MUST_USE Status check_loops(Schedule *schedule);

/* The passes that make a kernel ready to print as source, in order. */

/* Turns each element's coordinates into its place in storage. */
const Stmt *flatten_addresses(const Stmt *body);
const Expr *flatten_address(const Expr *expr, void *unused);

/* Gives whole tiles a version that tests no bounds. */
const Stmt *split_edges(Arena *arena, const Stmt *body);
MUST_USE Status check_unrolled_size(const Kernel *kernel);
MUST_USE Status check_source_size(const Kernel *kernel, const char *source);
const Stmt *unroll_loops(const Stmt *body);
const Stmt *hoist_addresses(Arena *arena, const Stmt *body);
const Stmt *vectorize_loops(const Stmt *body, int lanes);

/* For people, under the names that they gave. */
void kernel_print(Text *text, const Kernel *kernel);
