/* Writes expressions over dimensions into a plan's table of sizes. */
#pragma once

#include "compiler/graph/graph.h"
#include "compiler/graph/walk.h"
#include "compiler/plan/plan.h"

typedef struct {
    Graph *graph;
    Plan *plan;
    ExprMap ids;
} SizeTable;

/* Enters each dimension as the first input axis or element that has it. */
SizeTable size_table_start(Graph *graph, Plan *plan);

/* What the table cannot express, it fixes with a guard. */
SizeId size_table_add(SizeTable *table, const Expr *size);

/* For a size that nothing relies on, and that so deserves no guard: the table may have its present value. */
SizeId size_table_estimate(SizeTable *table, const Expr *size);

SizeId size_table_apply(SizeTable *table, SizeOp op, int64_t a, int64_t b);

/* Enters the graph's guards. Call it last. */
void size_table_finish(SizeTable *table);
