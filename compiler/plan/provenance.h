/* What a plan records of where its launches came from, so that a failure can name a node. */
#pragma once

#include "compiler/lower/loops.h"
#include "compiler/plan/sizes.h"
#include "compiler/segment/program.h"

/* An index that a node takes from data. */
typedef struct {
    int node;
    const char *tensor;
    const Expr *size; /* of the axis */
} DataIndex;

typedef struct {
    PlacedNodes nodes;
    LIST(DataIndex) indices;
} Provenance;

/* Call it before the graph is scheduled, since inlining blurs which node reads what. */
Provenance provenance_of(const Graph *graph, PlacedNodes nodes);

/* Fills in the launch's `node`, `node_name`, `spells`, `flips_signs` and `indices`. */
void provenance_describe(const Provenance *provenance, SizeTable *sizes, const Kernel *kernel,
                         PlanLaunch *launch);
