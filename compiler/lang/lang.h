/* The front end for the compute and schedule language. */
#pragma once

#include "compiler/graph/graph.h"
#include "compiler/schedule/directive.h"

/* Checks a file and lists its ops. */
MUST_USE Status lang_describe(Arena *arena, SourceFile file, Signatures *out_signatures);

/* The statements of the op that `call` names, of which the first is node 1 of its graph. An op that has only
 * kernels is one node. */
MUST_USE Status lang_list_nodes(Arena *arena, const FunctionCall *call, NodeNames *out_nodes);

/* Builds the stages of the op that `call` names, in an empty graph. */
MUST_USE Status lang_import(Graph *graph, const FunctionCall *call);

/* Appends the file's blocks that are for this function and target ("cpu", "cuda" or "opencl") and whose
 * `when` holds, in the order written. `file` must outlive them. */
MUST_USE Status lang_read_schedules(Graph *graph, const SourceFile *file, const char *target,
                                    ScheduleBlocks *blocks);

/* The distinct functions that the file's blocks name. */
MUST_USE Status lang_list_scheduled(Arena *arena, const SourceFile *file, Names *out_functions);

/* A call of an op by another function, on stages of that one's graph. */
typedef struct {
    const SourceFile *file; /* it must outlive the graph */
    const char *name;
    Stages inputs;
    const Attribute *attributes;
    int attribute_count;
    Names output_names; /* of the first one or more outputs; "" for one that is not wanted */
} InnerCall;

/* A file that may have schedules for any function. */
typedef struct {
    const SourceFile *file;
    const StoredSchedule *reach; /* NULL for every function */
    ScheduleBlocks of_ops;
} ScheduleSource;

/* The blocks for called ops, under the names that their stages have in the caller's graph. */
typedef struct {
    const char *target;
    LIST(ScheduleSource) sources; /* the first wins */
    ScheduleBlocks own;           /* from the ops' own files */
} OpSchedules;

/* Adds the op's stages as one node, and gives one for each output name. Its intermediate `d` is named
 * OUTPUT.d, after the first of those. */
MUST_USE Status lang_call(Graph *graph, const InnerCall *call, Stage **out_outputs, OpSchedules *schedules);
