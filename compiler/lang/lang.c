/* The passes that syntax.h lists, in order. */
#include "compiler/lang/lang.h"

#include <string.h>

#include "compiler/lang/builder.h"

static Parameter describe_tensor(const Declaration *declaration)
{
    const Symbol *type = declaration->type->symbol;
    bool any_type = is_type_variable(type->name);
    Parameter parameter = {.name = declaration->name->name,
                           .type = any_type ? DTYPE_F32 : type->type.dtype,
                           .any_type = any_type,
                           .text = declaration->text,
                           .rank =
                               rest_position(declaration->shape) >= 0 ? ANY_RANK : declaration->shape.count};
    for (int axis = 0; axis < parameter.rank; axis++) {
        const Node *size = declaration->shape.items[axis];
        bool is_number =
            size->kind == NODE_LITERAL && size->type.dtype == DTYPE_I64 && size->literal.integer >= 0;
        parameter.shape[axis] = is_number ? size->literal.integer : ANY_SIZE;
        parameter.size_names[axis] = size->kind == NODE_NAME ? size->name : NULL;
    }
    return parameter;
}

static Status describe_op(Arena *arena, Op *op, Signature *out_signature)
{
    TRY(resolve_op(arena, op));
    *out_signature =
        (Signature){.name = op->name->name, .text = op->signature, .has_kernels = op->kernels.count > 0};
    bool is_generic = false;
    FOR_EACH (input, op->inputs) {
        is_generic |= is_type_variable(input->type->name);
        LIST_PUSH(arena, out_signature->inputs, describe_tensor(input));
    }
    FOR_EACH (output, op->outputs)
        LIST_PUSH(arena, out_signature->outputs, describe_tensor(output));
    FOR_EACH (attribute, op->attributes)
        LIST_PUSH(arena, out_signature->attributes, attribute->preset);
    return is_generic ? OK : infer_op(op);
}

Status lang_describe(Arena *arena, SourceFile file, Signatures *out_signatures)
{
    Module module;
    TRY(parse_module(arena, &file, &module));
    *out_signatures = (Signatures){0};
    FOR_EACH (op, module.ops) {
        Signature signature;
        TRY(describe_op(arena, op, &signature));
        LIST_PUSH(arena, *out_signatures, signature);
    }
    return OK;
}

Status load_op(Arena *arena, const SourceFile *file, const char *name, Op **out_op)
{
    Module module;
    TRY(parse_module(arena, file, &module));
    *out_op = module_find_op(&module, name);
    if (!*out_op)
        return status_error(STATUS_NOT_FOUND, "%s has no op \"%s\"", file->name, name);
    return resolve_op(arena, *out_op);
}

Status lang_list_nodes(Arena *arena, const FunctionCall *call, NodeNames *out_nodes)
{
    Op *op = NULL;
    TRY(load_op(arena, &call->file, call->name, &op));
    FOR_EACH (definition, op->definitions)
        LIST_PUSH(arena, *out_nodes, (NodeName){.name = definition->name->name});
    if (op->has_body)
        return OK;
    NodeName kernel = {.name = op->name->name};
    FOR_EACH (output, op->outputs)
        LIST_PUSH(arena, kernel.outputs, output->name->name);
    LIST_PUSH(arena, *out_nodes, kernel);
    return OK;
}

/* A kernel's outputs go by the statements that it replaces, so that the two can be compared. */
static void note_values(Graph *graph, const Op *op)
{
    FOR_EACH (definition, op->definitions)
        values_note(graph->values, (NodeName){.name = definition->name->name},
                    &definition->name->symbol->stage, 1);
    if (op->has_body)
        return;
    Stages results = {0};
    FOR_EACH (output, op->outputs)
        LIST_PUSH(graph->arena, results, output->name->symbol->stage);
    values_note(graph->values, (NodeName){.name = op->name->name}, results.items, results.count);
}

Status lang_import(Graph *graph, const FunctionCall *call)
{
    Op *op = NULL;
    TRY(load_op(graph->arena, &call->file, call->name, &op));
    Builder builder = builder_start(graph);
    TRY(bind_call(&builder, op, call));
    TRY(infer_op(op));
    TRY(build_op(&builder, op));
    note_values(graph, op);
    return OK;
}

static bool is_for_target(const Schedule *schedule, const char *target)
{
    return strcmp(schedule->target, target) == 0 ||
           (strcmp(schedule->target, "gpu") == 0 && strcmp(target, "cpu") != 0);
}

static Status decide_when(Graph *graph, Node *when, bool *out_holds)
{
    TRY(resolve_condition(graph, when));
    TRY(infer_condition(when));
    Builder builder = builder_start(graph);
    *out_holds = build_decision(&builder, when);
    return builder_finish(&builder);
}

Status lang_read_schedules(Graph *graph, const SourceFile *file, const char *target, ScheduleBlocks *blocks)
{
    Module module;
    TRY(parse_module(graph->arena, file, &module));
    FOR_EACH (schedule, module.schedules) {
        bool applies = strcmp(schedule->function, graph->name) == 0 && is_for_target(schedule, target);
        if (applies && schedule->when)
            TRY(decide_when(graph, schedule->when, &applies));
        if (applies)
            LIST_PUSH(graph->arena, *blocks, schedule->block);
    }
    return OK;
}

Status lang_list_scheduled(Arena *arena, const SourceFile *file, Names *out_functions)
{
    Module module;
    TRY(parse_module(arena, file, &module));
    FOR_EACH (schedule, module.schedules) {
        if (names_contain(*out_functions, schedule->function))
            continue;
        if (out_functions->count == MAX_OPS)
            return source_error(schedule->block.place, "a file may have schedules for at most %d functions",
                                MAX_OPS);
        LIST_PUSH(arena, *out_functions, schedule->function);
    }
    return OK;
}
