/* The schedule blocks that people wrote for a call, gathered from every source. */
#pragma once

#include "compiler/compile.h"
#include "compiler/lang/lang.h"

/* The request's files of schedules, ready for an import to find the blocks of the ops that it calls. */
OpSchedules given_sources(Arena *arena, const CompileRequest *request, const char *target);

/* Gives those for one target, in the order in which they win: the request's, the stored files',
 * and those in the ops' own files. Within a file, a model's block wins over that of an op which it calls. A
 * block that loses to an earlier source is left out, and so cannot fail. */
MUST_USE Status given_blocks(Graph *graph, const CompileRequest *request, const OpSchedules *of_ops,
                             const char *target, ScheduleBlocks *out_blocks);

/* Appends a comment if the request has a schedule, but no block in it names the function or an op that it
 * calls. */
MUST_USE Status given_print_hint(const CompileRequest *request, Text *text);
