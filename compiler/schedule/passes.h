/* The rounds of scheduling that change the graph, in the order that they run. */
#pragma once

#include "compiler/schedule/schedule.h"

/* Gives each output a computed stage of its own, and drops the stages that no output needs. */
void settle_outputs(Graph *graph);

/* For mixed precision: contractions read their f32 operands rounded to `target_mixed_type`. */
void round_operands(Schedule *schedule);

/* Applies `rewrite`. */
MUST_USE Status rewrite_stages(Schedule *schedule);

/* Applies `inline`, from the outputs backwards, and records each remaining stage's readers. */
MUST_USE Status inline_stages(Schedule *schedule);

/* Applies `layout` and `stage`, from the inputs forwards, adding the copies that they call for. */
MUST_USE Status arrange_storage(Schedule *schedule);

/* For those passes: a stage, not yet in the graph's list, that holds the same elements as `source`. */
Stage *make_copy(Graph *graph, Stage *source, const char *name);

/* For those passes: notes `reader` on each stage that `expr` loads. */
void record_reads(Schedule *schedule, Stage *reader, const Expr *expr);
