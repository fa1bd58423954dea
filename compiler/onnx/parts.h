/* Cuts an import short where it needs what only a run can give: see compiler/segment/part.h.
 *
 * Each part imports the model from its start. Where an earlier part was cut, it finds what was wanted among
 * the carried tensors, and goes on. At the end each stage that has been carried becomes an input, so that
 * nothing behind it is computed again. A cut travels up as a failure, so operators need know nothing of all
 * this. */
#pragma once

#include "compiler/onnx/node.h"
#include "compiler/onnx/scope.h"
#include "compiler/segment/part.h"

typedef struct Parts {
    Graph *graph;
    int first_own_id; /* the stages before it are the function's inputs */
    const Tensor *carried;
    int carried_count;
    Stage **taken; /* the input for each, once it has one */
    ExprMap reads_data, revealed;
    bool is_trial; /* only shapes are wanted, so a cut ends nothing but the trial */

    Part part;
    LIST(GraphOutput) wanted;
    Stages live;
    bool has_noted_helpers;
} Parts;

/* For a graph that has the function's inputs and nothing else. */
Parts parts_start(Graph *graph, const FunctionCall *call);

/* Takes the outcome of importing the nodes. After a cut, it gives the graph the part's outputs. */
MUST_USE Status parts_finish(Parts *parts, Status outcome);

/* A name for a carried tensor, which is the same in each part. */
const char *parts_name(Node *node, const char *role);

/* NULL if the call does not carry it. */
const Tensor *parts_find(const Parts *parts, const char *name);

/* Makes an input of a carried tensor. Each axis has the size in `likely`, if it is that long in this request.
 */
Stage *parts_take(Parts *parts, const Tensor *carried, Tuple likely);

/* Ends the part, with the outputs that `parts_want` named. The result is always a failure, to be passed on.
 */
void parts_want(Parts *parts, const char *name, Stage *stage);
MUST_USE Status parts_cut(Parts *parts, Part part);

/* For each scope that a failure leaves, the innermost first. `first_new` is its node's first stage. */
void parts_note_live(Parts *parts, const ValueScope *scope, int first_new);

/* Whether it depends on the values of any input, or on a routine. */
bool parts_reads_data(Parts *parts, const Stage *stage);

/* An input with a small stage's values, as floats or else as i64. The first gives NULL if there is none yet,
 * and the second then cuts the function to compute it. */
Stage *parts_revealed(const Parts *parts, Stage *stage);
MUST_USE Status parts_reveal(Node *node, Stage *stage, Stage **out_input);

/* An element of an input that has `element_sizes`. It is a dimension if its value could be one. */
const Expr *parts_element(Parts *parts, Stage *input, int64_t offset);
