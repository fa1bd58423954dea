/* Assembles a plan from printed kernels. */
#pragma once

#include "compiler/emit/emit.h"
#include "compiler/function.h"
#include "compiler/graph/graph.h"
#include "compiler/plan/provenance.h"

/* `sources` has one entry for each kernel. Constants that lie within `file` are not copied. */
Plan *build_plan(Graph *graph, SourceFile file, Kernels kernels, const KernelSource *sources,
                 const Provenance *provenance);
