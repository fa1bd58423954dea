/* Gives each name its symbol, and checks all that depends on neither types nor sizes. */
#include <ctype.h>
#include <string.h>

#include "compiler/lang/builtins.h"
#include "compiler/lang/syntax.h"

typedef struct {
    Arena *arena;
    LIST(Symbol *) symbols; /* those in scope */
    bool has_rest;          /* an input has `...` */
    int reductions;         /* in this definition */
    bool in_definition;     /* tensors may be read */
} Scope;

static const ValueType weak_integer = {DTYPE_I64, true};

bool is_type_variable(const char *name)
{
    return isupper((unsigned char)name[0]);
}

int rest_position(Nodes nodes)
{
    for (int i = 0; i < nodes.count; i++) {
        if (nodes.items[i]->kind == NODE_REST)
            return i;
    }
    return -1;
}

static SymbolKind group_of(SymbolKind kind)
{
    return kind < SYMBOL_SIZE ? kind : SYMBOL_SIZE;
}

static Symbol *find(const Scope *scope, SymbolKind kind, const char *name)
{
    FOR_EACH (symbol, scope->symbols) {
        if (group_of((*symbol)->kind) == group_of(kind) && strcmp((*symbol)->name, name) == 0)
            return *symbol;
    }
    return NULL;
}

static Symbol *add_symbol(Scope *scope, SymbolKind kind, const char *name, ValueType type)
{
    Symbol *symbol = NEW(scope->arena, Symbol);
    *symbol = (Symbol){.kind = kind, .name = name, .type = type, .rest_axis = -1};
    LIST_PUSH(scope->arena, scope->symbols, symbol);
    return symbol;
}

static Status declare(Scope *scope, SymbolKind kind, Node *name)
{
    static const char *const kinds[] = {"a type", "a tensor", "a size", "an attribute", "a let", "an index"};
    const Symbol *earlier = find(scope, kind, name->name);
    if (earlier)
        return source_error(name->place, "\"%s\" is already %s", name->name, kinds[earlier->kind]);
    if (scope->symbols.count >= MAX_SYMBOLS)
        return source_error(name->place, "an op may define at most %d names", MAX_SYMBOLS);
    name->symbol = add_symbol(scope, kind, name->name, weak_integer);
    return OK;
}

/* Gives the node the symbol of the type that is called `name`, if there is one. */
static bool find_type(const Scope *scope, const char *name, Node *node)
{
    DType dtype;
    node->symbol = find(scope, SYMBOL_TYPE, name);
    if (!node->symbol && dtype_from_name(name, &dtype)) {
        node->symbol = NEW(scope->arena, Symbol);
        *node->symbol = (Symbol){.kind = SYMBOL_TYPE, .name = name, .type = {dtype, false}};
    }
    return node->symbol;
}

static Status resolve_type(const Scope *scope, Node *type)
{
    if (type->kind == NODE_NAME && find_type(scope, type->name, type))
        return OK;
    Text types = {.arena = scope->arena};
    for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++)
        text_format(&types, "%s, ", dtype_name(dtype));
    return source_error(type->place, "expected a type: %sor the type variable of an input",
                        text_string(&types));
}

static Status resolve(Scope *scope, Node *node);

static Status resolve_all(Scope *scope, Nodes nodes)
{
    FOR_EACH (node, nodes)
        TRY(resolve(scope, *node));
    return OK;
}

static Status resolve_value(const Scope *scope, Node *node)
{
    node->symbol = find(scope, SYMBOL_SIZE, node->name);
    if (node->symbol)
        return OK;
    if (node->kind == NODE_REST)
        return source_error(node->place, "\"...\" must also stand on the left, or in a reduction's indices");
    const Symbol *tensor = find(scope, SYMBOL_TENSOR, node->name);
    if (tensor)
        return source_error(node->place, "\"%s\" is a tensor, so it needs %s", node->name,
                            tensor->rank ? "indices in [ ]" : "[] after it, even as a scalar");
    return source_error(node->place, "no size, attribute or index is called \"%s\"", node->name);
}

static Status check_indices(const Node *name, const Symbol *tensor, int count, int rest_axis)
{
    if (rest_axis != tensor->rest_axis)
        return source_error(name->place, "\"...\" must stand where \"%s\" has it, and only there",
                            name->name);
    if (count != tensor->rank)
        return source_error(name->place, "\"%s\" takes %d %s, not %d", name->name, tensor->rank,
                            tensor->rank == 1 ? "index" : "indices", count);
    return OK;
}

static Status check_in_definition(const Scope *scope, const Node *node)
{
    if (scope->in_definition)
        return OK;
    return source_error(node->place, "only a tensor's definition can read tensors or reduce; a scalar is "
                                     "defined as \"NAME[] = ...\"");
}

static Status resolve_read(Scope *scope, Node *read)
{
    TRY(check_in_definition(scope, read));
    read->symbol = find(scope, SYMBOL_TENSOR, read->name);
    if (!read->symbol && reduction_find(read->name))
        return source_error(read->place, "a reduction needs a body: %s[k < n](...)", read->name);
    if (!read->symbol || !read->symbol->is_defined)
        return source_error(read->place, "no tensor \"%s\" is defined before this statement", read->name);
    TRY(check_indices(read, read->symbol, read->args.count, rest_position(read->args)));
    for (int axis = 0; axis < read->args.count; axis++) {
        Node *index = read->args.items[axis];
        TRY(axis == read->symbol->rest_axis ? resolve_value(scope, index) : resolve(scope, index));
    }
    return OK;
}

static Status check_operand_count(const Node *call, int count)
{
    if (call->args.count == count)
        return OK;
    return source_error(call->place, "%s takes %d operand%s, not %d", call->name, count,
                        count == 1 ? "" : "s", call->args.count);
}

static Status resolve_call(Scope *scope, Node *call)
{
    if (strcmp(call->name, "lowest") == 0 || strcmp(call->name, "highest") == 0) {
        TRY(check_operand_count(call, 1));
        TRY(resolve_type(scope, call->args.items[0]));
        call->kind = NODE_EXTREME;
        call->symbol = call->args.items[0]->symbol;
        call->args.count = 0;
    } else if (strcmp(call->name, "pad") == 0) {
        TRY(check_operand_count(call, 2));
        if (call->args.items[0]->kind != NODE_READ)
            return source_error(call->args.items[0]->place, "pad takes a read, as in pad(x[i - 1], 0)");
        call->kind = NODE_PAD;
    } else if (find_type(scope, call->name, call)) {
        TRY(check_operand_count(call, 1));
        call->kind = NODE_CAST;
    } else {
        call->function = function_find(call->name, call->args.count);
        if (!call->function && find(scope, SYMBOL_TENSOR, call->name))
            return source_error(call->place, "\"%s\" is a tensor, so its indices go in [ ]", call->name);
        if (!call->function)
            return source_error(call->place, "no function or type is called \"%s\"%s", call->name,
                                reduction_find(call->name) ? "; a reduction needs indices in [ ]" : "");
        TRY(check_operand_count(call, call->function->operand_count));
    }
    return resolve_all(scope, call->args);
}

static Status check_rest(const Scope *scope, const Node *rest)
{
    return scope->has_rest ? OK : source_error(rest->place, "no input has \"...\" in its shape");
}

static Status declare_index(Scope *scope, Node *index)
{
    if (scope->has_rest && strcmp(index->name, "rest") == 0)
        return source_error(index->place, "\"rest\" is the loop over \"...\"; give this index another name");
    return declare(scope, SYMBOL_INDEX, index);
}

static Status resolve_extent(Scope *scope, const Range *range, bool is_optional)
{
    if (range->index->kind == NODE_REST)
        return check_rest(scope, range->index);
    if (range->extent)
        return resolve(scope, range->extent);
    if (is_optional)
        return OK;
    return source_error(range->index->place,
                        "\"%s\" needs a range, as in \"%s < n\"; only an output's indices "
                        "have none",
                        range->index->name, range->index->name);
}

static Status resolve_reduction(Scope *scope, Node *node)
{
    TRY(check_in_definition(scope, node));
    node->reduction = reduction_find(node->name);
    if (!node->reduction)
        return source_error(node->place, "the reductions are sum, prod, max, min, argmax and argmin");
    if (++scope->reductions > MAX_REDUCTIONS)
        return source_error(node->place,
                            "a statement may hold at most %d reductions; define a part of it separately",
                            MAX_REDUCTIONS);
    int most = node->reduction->gives_position ? 1 : MAX_RANK;
    if (node->ranges.count < 1 || node->ranges.count > most)
        return source_error(node->place, "%s takes at least one index and at most %d", node->name, most);
    int outer = scope->symbols.count;
    FOR_EACH (range, node->ranges) {
        TRY(resolve_extent(scope, range, false));
        TRY(declare_index(scope, range->index));
    }
    TRY(resolve_all(scope, node->args));
    scope->symbols.count = outer;
    return OK;
}

static Status resolve(Scope *scope, Node *node)
{
    switch (node->kind) {
    case NODE_NAME: return resolve_value(scope, node);
    case NODE_REST: return source_error(node->place, "\"...\" stands once in a shape or a list of indices");
    case NODE_READ: return resolve_read(scope, node);
    case NODE_CALL: return resolve_call(scope, node);
    case NODE_REDUCTION: return resolve_reduction(scope, node);
    default: return resolve_all(scope, node->args);
    }
}

static Status declare_tensor(Scope *scope, Node *name, int rank, int rest_axis)
{
    if (rank > MAX_RANK)
        return source_error(name->place, "a tensor may have at most %d axes", MAX_RANK);
    TRY(declare(scope, SYMBOL_TENSOR, name));
    name->symbol->rank = rank;
    name->symbol->rest_axis = rest_axis;
    return OK;
}

/* A name's first use declares it. */
static Status resolve_input_size(Scope *scope, Node *size)
{
    if (size->kind == NODE_NAME && !find(scope, SYMBOL_SIZE, size->name))
        return declare(scope, SYMBOL_SIZE, size);
    if (size->kind == NODE_NAME || size->kind == NODE_REST)
        return resolve(scope, size);
    if (size->kind == NODE_LITERAL && size->type.dtype == DTYPE_I64 && size->literal.integer >= 0)
        return OK;
    return source_error(size->place,
                        "an input's size is a name or a whole number; relate sizes with \"require\"");
}

static Status resolve_input(Scope *scope, const Declaration *input)
{
    if (is_type_variable(input->type->name) && !find(scope, SYMBOL_TYPE, input->type->name))
        TRY(declare(scope, SYMBOL_TYPE, input->type));
    TRY(resolve_type(scope, input->type));
    int rest_axis = rest_position(input->shape);
    scope->has_rest |= rest_axis >= 0;
    for (int axis = 0; axis < input->shape.count; axis++) {
        Node *size = input->shape.items[axis];
        if (axis != rest_axis)
            TRY(resolve_input_size(scope, size));
        if (size->symbol && size->symbol->type.dtype != DTYPE_I64)
            return source_error(size->place, "only an integer attribute can be a size");
    }
    TRY(declare_tensor(scope, input->name, input->shape.count, rest_axis));
    input->name->symbol->is_defined = true;
    return OK;
}

static Status resolve_output(Scope *scope, const Declaration *output)
{
    TRY(resolve_type(scope, output->type));
    int rest_axis = rest_position(output->shape);
    for (int axis = 0; axis < output->shape.count; axis++) {
        Node *size = output->shape.items[axis];
        TRY(axis == rest_axis ? check_rest(scope, size) : resolve(scope, size));
    }
    TRY(declare_tensor(scope, output->name, output->shape.count, rest_axis));
    output->name->symbol->output = output;
    return OK;
}

static Status resolve_attribute(Scope *scope, const AttributeDeclaration *attribute)
{
    TRY(declare(scope, SYMBOL_ATTRIBUTE, attribute->name));
    if (attribute->preset.kind == ATTRIBUTE_FLOAT)
        attribute->name->symbol->type = (ValueType){DTYPE_F64, true};
    if (attribute->preset.kind == ATTRIBUTE_BOOL)
        attribute->name->symbol->type = (ValueType){DTYPE_BOOL, false};
    return OK;
}

static Status resolve_target(Scope *scope, const Statement *definition)
{
    Node *name = definition->name;
    int rank = definition->ranges.count, rest_axis = -1;
    for (int axis = 0; axis < rank; axis++) {
        if (definition->ranges.items[axis].index->kind == NODE_REST)
            rest_axis = axis;
    }
    name->symbol = find(scope, SYMBOL_TENSOR, name->name);
    if (!name->symbol)
        return declare_tensor(scope, name, rank, rest_axis);
    if (name->symbol->is_defined)
        return source_error(name->place, "\"%s\" is already defined; a tensor is defined once", name->name);
    return check_indices(name, name->symbol, rank, rest_axis);
}

static Status resolve_definition(Scope *scope, const Statement *definition)
{
    TRY(resolve_target(scope, definition));
    Symbol *tensor = definition->name->symbol;
    int outer = scope->symbols.count;
    FOR_EACH (range, definition->ranges)
        TRY(resolve_extent(scope, range, tensor->output));
    FOR_EACH (range, definition->ranges)
        TRY(declare_index(scope, range->index));
    scope->in_definition = true;
    scope->reductions = 0;
    TRY(resolve(scope, definition->value));
    scope->in_definition = false;
    scope->symbols.count = outer;
    tensor->is_defined = true;
    return OK;
}

Status resolve_op(Arena *arena, Op *op)
{
    Scope scope = {.arena = arena};
    FOR_EACH (attribute, op->attributes)
        TRY(resolve_attribute(&scope, attribute));
    FOR_EACH (input, op->inputs)
        TRY(resolve_input(&scope, input));
    if (scope.has_rest && !find(&scope, SYMBOL_SIZE, "rest"))
        op->rest = add_symbol(&scope, SYMBOL_SIZE, "rest", weak_integer);
    FOR_EACH (statement, op->preamble) {
        TRY(resolve(&scope, statement->value));
        if (statement->name)
            TRY(declare(&scope, SYMBOL_LET, statement->name));
    }
    FOR_EACH (output, op->outputs)
        TRY(resolve_output(&scope, output));
    FOR_EACH (kernel, op->kernels) {
        TRY(resolve_all(&scope, kernel->grid));
        TRY(resolve_all(&scope, kernel->block));
    }
    FOR_EACH (definition, op->definitions)
        TRY(resolve_definition(&scope, definition));
    FOR_EACH (output, op->outputs) {
        if (op->has_body && !output->name->symbol->is_defined)
            return source_error(output->name->place, "no statement defines output \"%s\"",
                                output->name->name);
    }
    return OK;
}

Status resolve_condition(const Graph *graph, Node *condition)
{
    Scope scope = {.arena = graph->arena};
    FOR_EACH (named, graph->sizes) {
        DType dtype = named->size->type;
        add_symbol(&scope, SYMBOL_SIZE, named->name, (ValueType){dtype, dtype == DTYPE_I64})->value =
            named->size;
    }
    return resolve(&scope, condition);
}
