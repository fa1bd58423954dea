/* Matches a call's attributes and inputs to an op's signature. */
#include <inttypes.h>
#include <string.h>

#include "compiler/lang/builder.h"

static void name_size(Graph *graph, const char *name, const Expr *size)
{
    LIST_PUSH(graph->arena, graph->sizes, (NamedSize){name, size});
}

static Status check_attribute_names(Arena *arena, const Op *op, const FunctionCall *call)
{
    for (int i = 0; i < call->attribute_count; i++) {
        Text names = {.arena = arena};
        bool is_known = false;
        FOR_EACH (attribute, op->attributes) {
            is_known |= strcmp(attribute->preset.name, call->attributes[i].name) == 0;
            text_format(&names, "%s%s", names.length ? ", " : "", attribute->preset.name);
        }
        if (!is_known)
            return status_error(STATUS_INVALID_ARGUMENT, "%s has no attribute \"%s\" (it has %s)", call->name,
                                call->attributes[i].name, names.length ? text_string(&names) : "none");
    }
    return OK;
}

/* An integer also serves as a float, and 0 or 1 as a bool. */
static bool can_serve_as(const Attribute *given, AttributeKind kind)
{
    if (given->kind != ATTRIBUTE_INTEGER)
        return given->kind == kind;
    return kind != ATTRIBUTE_BOOL || given->integer == 0 || given->integer == 1;
}

static Status bind_attribute(Graph *graph, const AttributeDeclaration *declared, const FunctionCall *call)
{
    static const char *const kinds[] = {"an integer", "a float", "a bool"};
    const Attribute *preset = &declared->preset, *given = preset->is_required ? NULL : preset;
    for (int i = 0; i < call->attribute_count; i++) {
        if (strcmp(call->attributes[i].name, preset->name) == 0)
            given = &call->attributes[i];
    }
    if (!given || !can_serve_as(given, preset->kind))
        return status_error(STATUS_INVALID_ARGUMENT, "attribute \"%s\" of %s: expected %s, got %s",
                            preset->name, call->name, kinds[preset->kind],
                            given ? kinds[given->kind] : "none");
    Symbol *symbol = declared->name->symbol;
    if (preset->kind == ATTRIBUTE_FLOAT) {
        symbol->real = given->kind == ATTRIBUTE_FLOAT ? given->real : (double)given->integer;
    } else {
        symbol->value = expr_integer(graph->pool, symbol->type.dtype, given->integer);
        name_size(graph, symbol->name, symbol->value);
    }
    return OK;
}

/* One input of the call, and the sizes of the axes that have been matched so far. */
typedef struct {
    Tensor tensor;
    Stage *stage; /* NULL where it comes with the request, and is not in the graph yet */
    Exprs shape;
    bool is_batched;
} Argument;

static const Expr *size_of_axis(Graph *graph, const Argument *argument, int axis, const char *name)
{
    if (argument->is_batched && axis == 0)
        return graph_batch(graph, argument->tensor.shape[0]);
    return argument->stage ? argument->stage->shape[axis]
                           : graph_dim(graph, name, argument->tensor.shape[axis]);
}

/* A plan checks its inputs' shapes itself. Any other stage's size needs a guard. */
static bool take_axis(Graph *graph, Argument *argument, const Expr *wanted)
{
    int axis = argument->shape.count;
    LIST_PUSH(graph->arena, argument->shape, wanted);
    return argument->stage ? graph_decide(graph, expr_equal(argument->stage->shape[axis], wanted))
                           : graph_value(wanted) == argument->tensor.shape[axis];
}

/* The functions that match an input give NULL, or else what to add to "expected ..., got ...". */

static const char *match_type(Arena *arena, Symbol *type, const Tensor *tensor)
{
    if (is_type_variable(type->name) && !type->bound_by) {
        type->type = (ValueType){tensor->type, false};
        type->bound_by = tensor->name;
    }
    if (type->type.dtype == tensor->type)
        return NULL;
    if (!type->bound_by)
        return "";
    return arena_format(arena, " (%s is %s in \"%s\")", type->name, dtype_name(type->type.dtype),
                        type->bound_by);
}

static const char *match_size(Graph *graph, const Node *size, Argument *argument)
{
    Symbol *symbol = size->symbol;
    if (symbol && !symbol->value) {
        symbol->value = size_of_axis(graph, argument, argument->shape.count, symbol->name);
        symbol->bound_by = argument->tensor.name;
        name_size(graph, symbol->name, symbol->value);
    }
    const Expr *wanted = symbol ? symbol->value : expr_index(graph->pool, size->literal.integer);
    if (take_axis(graph, argument, wanted))
        return NULL;
    if (!symbol)
        return "";
    const char *source = symbol->bound_by ? arena_format(graph->arena, " in \"%s\"", symbol->bound_by) : "";
    return arena_format(graph->arena, " (%s is %" PRId64 "%s)", symbol->name, graph_value(wanted), source);
}

static void bind_rest(Builder *builder, const Argument *argument, int count)
{
    Graph *graph = builder->graph;
    builder->rest_size = expr_index(graph->pool, 1);
    for (int i = 0; i < count; i++) {
        const Expr *size = size_of_axis(graph, argument, argument->shape.count + i,
                                        arena_format(graph->arena, "rest/%d", i));
        LIST_PUSH(graph->arena, builder->rest_shape, size);
        builder->rest_size = expr_mul(builder->rest_size, size);
    }
    name_size(graph, "rest", builder->rest_size);
}

static const char *match_rest(Builder *builder, Argument *argument, int count)
{
    if (!builder->rest_size)
        bind_rest(builder, argument, count);
    bool agrees = count == builder->rest_shape.count;
    for (int i = 0; i < count && agrees; i++)
        agrees = take_axis(builder->graph, argument, builder->rest_shape.items[i]);
    return agrees ? NULL : " (... must stand for the same sizes in every input)";
}

static const char *match_input(Builder *builder, const Declaration *input, Argument *argument)
{
    const Tensor *tensor = &argument->tensor;
    int rest_count = tensor->rank - (input->shape.count - 1);
    if (rest_position(input->shape) >= 0 ? rest_count < 0 : tensor->rank != input->shape.count)
        return "";
    const char *mismatch = match_type(builder->graph->arena, input->type->symbol, tensor);
    for (int i = 0; i < input->shape.count && !mismatch; i++) {
        const Node *size = input->shape.items[i];
        mismatch = size->kind == NODE_REST ? match_rest(builder, argument, rest_count)
                                           : match_size(builder->graph, size, argument);
    }
    return mismatch;
}

static Status refuse_input(Graph *graph, const Op *op, const Declaration *input, const Tensor *tensor,
                           const char *detail)
{
    Text text = {.arena = graph->arena};
    text_format(&text, "expected %s[", input->type->name);
    FOR_EACH (size, input->shape)
        text_format(&text, "%s%s", size == input->shape.items ? "" : ", ", (*size)->name);
    text_format(&text, "], got ");
    tensor_print_type(&text, tensor);
    return status_error(STATUS_INVALID_ARGUMENT, "input \"%s\" of %s: %s%s", tensor->name, op->name->name,
                        text_string(&text), detail);
}

void name_axes(const Declaration *input, int rank, const char **out_names)
{
    int rest_count = rank - (input->shape.count - 1);
    for (int i = 0, axis = 0; i < input->shape.count; i++) {
        const Node *size = input->shape.items[i];
        int uses = 0;
        FOR_EACH (other, input->shape)
            uses += (*other)->symbol == size->symbol;
        if (size->symbol && uses == 1)
            out_names[axis] = size->name;
        if (size->kind == NODE_REST && rest_count == 1)
            out_names[axis] = "rest";
        axis += size->kind == NODE_REST ? rest_count : 1;
    }
}

/* The axes of `...` are neighbours in memory, so the graph sees them as one. */
static Stage *add_input(Builder *builder, const Declaration *input, Argument argument)
{
    const Expr *shape[MAX_RANK] = {0};
    const char *axis_names[MAX_RANK] = {0};
    Tensor flat = {.name = argument.tensor.name,
                   .type = argument.tensor.type,
                   .rank = input->shape.count,
                   .data = argument.tensor.data};
    int rest = rest_position(input->shape), shift = argument.shape.count - flat.rank;
    for (int axis = 0; axis < flat.rank; axis++)
        shape[axis] =
            axis == rest ? builder->rest_size : argument.shape.items[axis > rest ? axis + shift : axis];
    name_axes(input, flat.rank, axis_names);
    Stage *stage = graph_input(builder->graph, &flat, shape, axis_names);
    if (shift)
        stage->outer_shape = arena_copy(builder->graph->arena, &argument.shape, sizeof argument.shape);
    return stage;
}

static Status bind_input(Builder *builder, const Op *op, int place, Tensor tensor, bool is_batched)
{
    const Declaration *input = &op->inputs.items[place];
    tensor.name = input->name->name;
    Argument argument = {tensor, .stage = builder->operands.count ? builder->operands.items[place] : NULL,
                         .is_batched = is_batched};
    const char *mismatch =
        tensor_count(&tensor) < 0 ? " (too large)" : match_input(builder, input, &argument);
    if (mismatch)
        return refuse_input(builder->graph, op, input, &tensor, mismatch);
    input->name->symbol->stage = argument.stage ? argument.stage : add_input(builder, input, argument);
    return OK;
}

static void bind_attribute_inputs(Graph *graph, const Op *op, const FunctionCall *call)
{
    const Tensor *next = call->inputs + op->inputs.count;
    for (const Attribute *given = call->attributes; given != call->attributes + call->attribute_count;
         given++)
        FOR_EACH (declared, op->attributes)
            if (given->is_input && strcmp(declared->preset.name, given->name) == 0)
                declared->name->symbol->stage = graph_input(graph, next++, NULL, NULL);
}

Status bind_call(Builder *builder, const Op *op, const FunctionCall *call)
{
    int input_count = call->input_count;
    for (int i = 0; i < call->attribute_count; i++)
        input_count -= call->attributes[i].is_input;
    if (input_count != op->inputs.count)
        return status_error(STATUS_INVALID_ARGUMENT, "%s takes %d input%s, not %d", call->name,
                            op->inputs.count, op->inputs.count == 1 ? "" : "s", input_count);
    TRY(check_attribute_names(builder->graph->arena, op, call));
    FOR_EACH (attribute, op->attributes)
        TRY(bind_attribute(builder->graph, attribute, call));
    for (int i = 0; i < op->inputs.count; i++)
        TRY(bind_input(builder, op, i, call->inputs[i], input_set_has(call->batched, i)));
    if (op->rest)
        op->rest->value = builder->rest_size;
    bind_attribute_inputs(builder->graph, op, call);
    return OK;
}
