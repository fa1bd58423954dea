/* A call of an op from inside another function's graph. */
#include <string.h>

#include "compiler/lang/builder.h"
#include "compiler/lang/lang.h"

/* A tensor of the op, under the name that the op's schedule knows it by. */
typedef struct {
    const char *name;
    const Symbol *symbol;
    const Declaration *input; /* NULL unless it is one */
} Local;

typedef struct {
    Graph *graph;
    const InnerCall *call;
    const char *caller; /* the outer function's name */
    Op *op;
    LIST(Local) locals;
} Inner;

/* ---- Names ---- */

static const char *helper_name(const Inner *inner, const char *name)
{
    const char *first = inner->call->output_names.items[0];
    return arena_format(inner->graph->arena, "%s.%s", *first ? first : inner->call->name, name);
}

static void rename_tensor(Inner *inner, const Node *tensor, const char *name)
{
    LIST_PUSH(inner->graph->arena, inner->locals, (Local){tensor->name, tensor->symbol, NULL});
    tensor->symbol->name = name;
}

/* Stages take their symbols' names, so the symbols are given those that the outer function knows. */
static void rename_symbols(Inner *inner)
{
    const Op *op = inner->op;
    Names wanted = inner->call->output_names;
    FOR_EACH (input, op->inputs)
        LIST_PUSH(inner->graph->arena, inner->locals, (Local){input->name->name, input->name->symbol, input});
    for (int i = 0; i < op->outputs.count; i++) {
        const Node *output = op->outputs.items[i].name;
        bool is_wanted = i < wanted.count && *wanted.items[i];
        rename_tensor(inner, output, is_wanted ? wanted.items[i] : helper_name(inner, output->name));
    }
    FOR_EACH (definition, op->definitions)
        if (!definition->name->symbol->output)
            rename_tensor(inner, definition->name, helper_name(inner, definition->name->name));
    FOR_EACH (attribute, op->attributes)
        if (attribute->preset.kind == ATTRIBUTE_FLOAT)
            attribute->name->symbol->name = helper_name(inner, attribute->name->name);
}

/* ---- Schedules for the op ---- */

/* The tensor that a stage such as `y` or `y/sum` belongs to. */
static const Local *find_local(const Inner *inner, const char *stage)
{
    size_t length = strcspn(stage, "/");
    FOR_EACH (local, inner->locals)
        if (strlen(local->name) == length && strncmp(local->name, stage, length) == 0)
            return local;
    return NULL;
}

/* Fails for a stage that the call has not made, such as a copy. */
static bool translate_stage(const Inner *inner, const char **name)
{
    const Local *local = find_local(inner, *name);
    if (!local || !local->symbol->stage)
        return false;
    const char *suffix = *name + strlen(local->name);
    *name = *suffix ? arena_format(inner->graph->arena, "%s%s", local->symbol->name, suffix)
                    : local->symbol->stage->name;
    return true;
}

/* An operand's axes do not have the names of the op's sizes, so they go by their places. */
static void translate_terms(const Inner *inner, const Local *local, Directive *layout)
{
    const char *axis_names[MAX_RANK] = {0};
    name_axes(local->input, local->symbol->stage->rank, axis_names);
    FOR_EACH (term, layout->terms)
        for (int axis = 0; axis < MAX_RANK; axis++)
            if (axis_names[axis] && strcmp(axis_names[axis], term->axis) == 0) {
                term->axis = arena_format(inner->graph->arena, "i%d", axis);
                break;
            }
}

static bool translate_block(const Inner *inner, ScheduleBlock *block)
{
    FOR_EACH (directive, block->directives) {
        if (!directive_names_stage(directive))
            continue;
        const Local *local = find_local(inner, directive->names.items[0]);
        if (!translate_stage(inner, &directive->names.items[0]))
            return false;
        if (local->input)
            translate_terms(inner, local, directive);
    }
    return translate_stage(inner, &block->stage);
}

/* The compiler names a stage after a tensor, as in `b.packed`, so any other name is a mistake. */
static Status check_stage_name(const Inner *inner, const ScheduleBlock *block)
{
    if (find_local(inner, arena_string(inner->graph->arena, block->stage, strcspn(block->stage, "."))))
        return OK;
    return source_error(block->place, "%s has no stage \"%.200s\"", inner->call->name, block->stage);
}

static Status adopt_blocks(const Inner *inner, const SourceFile *file, const char *target,
                           ScheduleBlocks *adopted)
{
    ScheduleBlocks found = {0};
    TRY(lang_read_schedules(inner->graph, file, target, &found));
    FOR_EACH (block, found) {
        TRY(check_stage_name(inner, block));
        if (translate_block(inner, block))
            LIST_PUSH(inner->graph->arena, *adopted, *block);
    }
    return OK;
}

static Status adopt_schedules(const Inner *inner, OpSchedules *schedules)
{
    /* Where the caller has the op's name, blocks in other files are the caller's. */
    if (strcmp(inner->caller, inner->call->name) != 0)
        FOR_EACH (source, schedules->sources)
            if (!source->reach || names_contain(source->reach->callees, inner->graph->name))
                TRY(adopt_blocks(inner, source->file, schedules->target, &source->of_ops));
    return adopt_blocks(inner, inner->call->file, schedules->target, &schedules->own);
}

/* ---- The call ---- */

static FunctionCall as_function_call(Arena *arena, const InnerCall *call)
{
    Tensor *inputs = NEW_ARRAY(arena, Tensor, call->inputs.count);
    for (int i = 0; i < call->inputs.count; i++) {
        const Stage *stage = call->inputs.items[i];
        inputs[i] = (Tensor){.type = stage->type, .rank = stage->rank};
        for (int axis = 0; axis < stage->rank; axis++)
            inputs[i].shape[axis] = graph_value(stage->shape[axis]);
    }
    return (FunctionCall){.name = call->name,
                          .inputs = inputs,
                          .input_count = call->inputs.count,
                          .attributes = call->attributes,
                          .attribute_count = call->attribute_count};
}

static Status build_inner(Inner *inner, Stage **out_outputs, OpSchedules *schedules)
{
    Graph *graph = inner->graph;
    const InnerCall *call = inner->call;
    TRY(load_op(graph->arena, call->file, call->name, &inner->op));
    int output_count = inner->op->outputs.count;
    if (call->output_names.count > output_count)
        return source_error(inner->op->name->place, "%s gives %d output%s, not %d", call->name, output_count,
                            output_count == 1 ? "" : "s", call->output_names.count);
    Builder builder = builder_start(graph);
    builder.operands = call->inputs;
    FunctionCall arguments = as_function_call(graph->arena, call);
    Status mismatch = bind_call(&builder, inner->op, &arguments);
    TRY(mismatch ? status_context(mismatch, "%s:%d", call->file->name, source_line(inner->op->name->place))
                 : OK);
    TRY(infer_op(inner->op));
    rename_symbols(inner);
    TRY(build_op(&builder, inner->op));
    for (int i = 0; i < call->output_names.count; i++)
        out_outputs[i] = graph->outputs.items[i].stage;
    return adopt_schedules(inner, schedules);
}

/* While it is built, the op has the graph's name, outputs and named sizes to itself. */
Status lang_call(Graph *graph, const InnerCall *call, Stage **out_outputs, OpSchedules *schedules)
{
    const Graph outer = *graph;
    graph->name = call->name;
    memset(&graph->outputs, 0, sizeof graph->outputs);
    memset(&graph->sizes, 0, sizeof graph->sizes);

    Status failure =
        build_inner(&(Inner){.graph = graph, .call = call, .caller = outer.name}, out_outputs, schedules);

    graph->name = outer.name;
    graph->outputs = outer.outputs;
    graph->sizes = outer.sizes;
    graph->node = outer.node;
    for (int i = outer.stages.count; i < graph->stages.count; i++)
        graph->stages.items[i]->node = outer.node;
    return failure;
}
