/* The schedule blocks that people wrote for a call, gathered from every source. */
#pragma once

#include "compiler/compile.h"
#include "compiler/lang/lang.h"

/* Gives those for the target of `of_ops`, in the order in which they win: the request's, the stored files',
 * and those of the op's own file or of the ops that a model calls. A block that loses to an earlier source is
 * left out, and so cannot fail.
 */
MUST_USE Status given_blocks(Graph *graph, const CompileRequest *request, const OpSchedules *of_ops,
                             ScheduleBlocks *out_blocks);

/* Appends a comment if the request has a schedule, but no block in it names the function. */
MUST_USE Status given_print_hint(const CompileRequest *request, Text *text);
