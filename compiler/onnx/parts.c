#include "compiler/onnx/parts.h"

#include <string.h>

#include "compiler/graph/routine.h"
#include "compiler/graph/scalar.h"

/* Exporters write "to the end" as a huge number, on which arithmetic would overflow. */
#define LARGEST_DIMENSION (INT64_C(1) << 40)

Parts parts_start(Graph *graph, const FunctionCall *call)
{
    return (Parts){.graph = graph,
                   .first_own_id = graph->stage_ids,
                   .carried = call->inputs + call->input_count - call->carried_count,
                   .carried_count = call->carried_count,
                   .taken = NEW_ARRAY(graph->arena, Stage *, call->carried_count),
                   .reads_data.arena = graph->arena,
                   .revealed.arena = graph->arena};
}

/* ---- What is carried ---- */

const char *parts_name(Node *node, const char *role)
{
    return node_helper(node, role, DTYPE_BOOL, (Tuple){0})->name;
}

const Tensor *parts_find(const Parts *parts, const char *name)
{
    for (int i = 0; i < parts->carried_count; i++)
        if (strcmp(parts->carried[i].name, name) == 0)
            return &parts->carried[i];
    return NULL;
}

/* The plan checks the shape of each input, so a likely size needs no guard. */
static Stage *make_input(Parts *parts, const Tensor *carried, Tuple likely)
{
    Graph *graph = parts->graph;
    Tensor tensor = *carried;
    const Expr *shape[MAX_RANK];
    for (int axis = 0; axis < tensor.rank; axis++) {
        bool is_as_likely = likely.count == tensor.rank && likely.at[axis] &&
                            graph_value(likely.at[axis]) == tensor.shape[axis];
        shape[axis] = is_as_likely ? likely.at[axis] : graph_dim(graph, NULL, tensor.shape[axis]);
    }
    if (tensor_bytes(&tensor) > SMALL_TENSOR_BYTES)
        tensor.data = NULL;
    Stage *input = graph_input(graph, &tensor, shape, NULL);
    if (tensor.data && tensor.type == DTYPE_I64)
        input->element_sizes = NEW_ARRAY(graph->arena, const Expr *, tensor_count(&tensor));
    return parts->taken[carried - parts->carried] = input;
}

/* An earlier part stopped here, so all the nodes so far have run. */
Stage *parts_take(Parts *parts, const Tensor *carried, Tuple likely)
{
    values_restart(parts->graph->values);
    return make_input(parts, carried, likely);
}

const Expr *parts_element(Parts *parts, Stage *input, int64_t offset)
{
    Graph *graph = parts->graph;
    const Expr **size = &input->element_sizes[offset];
    if (!*size) {
        int64_t value = scalar_read(DTYPE_I64, input->data, offset).integer;
        bool is_huge = value > LARGEST_DIMENSION;
        *size = is_huge ? expr_index(graph->pool, value) : graph_dim(graph, NULL, value);
        graph_decide(graph, expr_less_equal(*size, expr_index(graph->pool, LARGEST_DIMENSION)));
    }
    return *size;
}

bool parts_reads_data(Parts *parts, const Stage *stage)
{
    static const bool answers[] = {false, true};
    if (stage->kind != STAGE_COMPUTED)
        return stage->kind != STAGE_CONSTANT;
    const bool *known = expr_map_get(&parts->reads_data, stage->body);
    if (known)
        return *known;
    Stages reads = stage_list_reads(parts->graph->arena, stage);
    bool reads_data = false;
    FOR_EACH (read, reads)
        reads_data = reads_data || parts_reads_data(parts, *read);
    expr_map_put(&parts->reads_data, stage->body, &answers[reads_data]);
    return reads_data;
}

/* ---- Cutting ---- */

void parts_want(Parts *parts, const char *name, Stage *stage)
{
    if (!parts->is_trial)
        LIST_PUSH(parts->graph->arena, parts->wanted, (GraphOutput){name, stage});
}

Status parts_cut(Parts *parts, Part part)
{
    if (!parts->is_trial)
        parts->part = part;
    return status_error(STATUS_ABORTED, "this is known only once the function runs");
}

Stage *parts_revealed(const Parts *parts, Stage *stage)
{
    if (parts->revealed.count == 0)
        return NULL;
    return (Stage *)expr_map_get(&parts->revealed, expr_load(stage, stage->axes));
}

Status parts_reveal(Node *node, Stage *stage, Stage **out_input)
{
    Parts *parts = node->parts;
    if ((*out_input = parts_revealed(parts, stage)))
        return OK;
    DType type = dtype_is_float(stage->type) ? stage->type : DTYPE_I64;
    if (graph_value(stage_count(stage, node->pool)) > SMALL_TENSOR_BYTES / dtype_size(type))
        return node_lacks("a shape that depends on \"%s\", of which over %d bytes come from data",
                          stage->name, SMALL_TENSOR_BYTES);
    Stage *value = graph_declare(node->graph, arena_format(node->arena, "%s.value", stage->name), type,
                                 stage->rank, stage->shape, NULL);
    const Tensor *carried = parts_find(parts, value->name);
    if (!carried) {
        parts_want(parts, value->name, node_define(node, value, read_at(stage, axes_of(value))));
        return parts_cut(parts, (Part){.kind = PART_CUT});
    }
    *out_input = parts_take(parts, carried, shape_of(stage));
    expr_map_put(&parts->revealed, expr_load(stage, stage->axes), *out_input);
    return OK;
}

/* Nothing says which of its own stages an operator will read again. Those that are cheap to compute from the
 * others are left behind. */
static void note_helpers(Parts *parts, int first_new)
{
    Graph *graph = parts->graph;
    bool *is_read = NEW_ARRAY(graph->arena, bool, graph->stage_ids);
    for (int i = graph->stages.count - 1; i >= first_new; i--) {
        Stage *stage = graph->stages.items[i];
        if (!is_read[stage->id] || !stage->body || stage_reduction(stage))
            LIST_PUSH(graph->arena, parts->live, stage);
        Stages reads = stage_list_reads(graph->arena, stage);
        FOR_EACH (read, reads)
            is_read[(*read)->id] = true;
    }
}

void parts_note_live(Parts *parts, const ValueScope *scope, int first_new)
{
    if (parts->part.kind != PART_CUT && parts->part.kind != PART_BEFORE_LOOP)
        return;
    if (!parts->has_noted_helpers)
        note_helpers(parts, first_new);
    parts->has_noted_helpers = true;
    scope_list_live(parts->graph->arena, scope, &parts->live);
}

/* ---- Finishing ---- */

static void add_output(Parts *parts, const char *name, Stage *stage)
{
    LIST_PUSH(parts->graph->arena, parts->part.outputs, name);
    graph_output(parts->graph, name, stage);
}

/* What follows from constants and sizes is made again by each part that reads it. */
static void add_outputs(Parts *parts)
{
    bool *is_output = NEW_ARRAY(parts->graph->arena, bool, parts->graph->stage_ids);
    FOR_EACH (output, parts->wanted)
        is_output[output->stage->id] = true;
    FOR_EACH (live, parts->live) {
        Stage *stage = *live;
        if (!is_output[stage->id] && stage->kind != STAGE_INPUT && parts_reads_data(parts, stage) &&
            !parts_find(parts, stage->name))
            add_output(parts, stage->name, stage);
        is_output[stage->id] = true;
    }
    FOR_EACH (output, parts->wanted)
        add_output(parts, output->name, output->stage);
}

static Stage *input_for(Parts *parts, int place)
{
    if (parts->taken[place])
        return parts->taken[place];
    Stage *stage = graph_find(parts->graph, parts->carried[place].name);
    if (!stage || (!stage->body && !stage->call))
        return make_input(parts, &parts->carried[place], (Tuple){0});
    stage->kind = STAGE_INPUT;
    stage->body = NULL;
    stage->call = NULL;
    return stage;
}

static void list_inputs(Parts *parts)
{
    Graph *graph = parts->graph;
    for (int place = 0; place < parts->carried_count; place++)
        parts->taken[place] = input_for(parts, place);
    graph->inputs.count = parts->first_own_id;
    for (int place = 0; place < parts->carried_count; place++)
        LIST_PUSH(graph->arena, graph->inputs, parts->taken[place]);
}

Status parts_finish(Parts *parts, Status outcome)
{
    if (parts->part.kind == PART_LAST)
        TRY(outcome);
    status_free(outcome);
    add_outputs(parts);
    list_inputs(parts);
    return OK;
}
