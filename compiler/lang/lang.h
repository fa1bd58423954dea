/* The front end for the compute and schedule language. */
#pragma once

#include "compiler/graph/graph.h"
#include "compiler/schedule/directive.h"

/* Checks a file and lists its ops. */
MUST_USE Status lang_describe(Arena *arena, SourceFile file, Signatures *out_signatures);

/* Builds the stages of the op that `call` names, in an empty graph. */
MUST_USE Status lang_import(Graph *graph, const FunctionCall *call);

/* Appends the file's blocks that are for this function and target ("cpu", "cuda" or "opencl") and whose
 * `when` holds, in the order written. `file` must outlive them. */
MUST_USE Status lang_read_schedules(Graph *graph, const SourceFile *file, const char *target,
                                    ScheduleBlocks *blocks);
