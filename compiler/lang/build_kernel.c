/* An op's hand-written kernel, as a call to a routine that sees everything in the op's signature by name. */
#include <string.h>

#include "compiler/graph/routine.h"
#include "compiler/lang/builder.h"

typedef LIST(Symbol *) Symbols;

typedef struct {
    Builder *builder;
    Arena *arena;
    RoutineCall *call;
    Names names; /* those that the text will see */
} Caller;

static bool is_reserved(Arena *arena, const char *name)
{
    static const char keywords[] =
        " asm auto break case char const continue default defined do double else enum extern float for goto "
        "if"
        " inline int long register restrict return short signed sizeof static struct switch typedef typeof"
        " union unsigned void volatile while ";
    DType type;
    return strstr(keywords, arena_format(arena, " %s ", name)) || dtype_from_name(name, &type) ||
           (name[0] == '_' && (name[1] == '_' || is_type_variable(name + 1)));
}

/* The language keeps tensors, sizes and types apart, and C does not. */
static const char *claim_name(Caller *caller, const Node *node, const char *name)
{
    bool is_taken = false;
    FOR_EACH (earlier, caller->names)
        is_taken |= strcmp(*earlier, name) == 0;
    if (is_taken || is_reserved(caller->arena, name))
        build_fail(caller->builder, DTYPE_BOOL,
                   source_error(node->place, "the op's kernel cannot call this \"%s\", since %s; rename it",
                                name, is_taken ? "something else has that name" : "C reserves that name"));
    LIST_PUSH(caller->arena, caller->names, name);
    return name;
}

/* The text may need a constant, as for the length of an array, so the plan serves only this value. */
static void pass_constant(Caller *caller, const char *name, const Expr *value)
{
    int64_t number = value->is_index ? graph_fix(caller->builder->graph, value) : value->value.integer;
    LIST_PUSH(caller->arena, caller->call->constants, (RoutineConstant){name, number});
}

/* What is not a size goes through memory, so that a new value of a float attribute needs no new kernel. */
static void pass_value(Caller *caller, const Node *node)
{
    Builder *builder = caller->builder;
    const char *name = claim_name(caller, node, node->name);
    const Expr *value = build_name(builder, node->symbol, node->symbol->type.dtype);
    if (value->is_index || (value->type == DTYPE_BOOL && value->kind == EXPR_CONSTANT)) {
        pass_constant(caller, name, value);
        return;
    }
    Stage *holder =
        value->kind == EXPR_LOAD ? value->stage : build_stage(builder, name, value->type, (Exprs){0}, value);
    LIST_PUSH(caller->arena, caller->call->operands, (RoutineTensor){name, holder, .by_value = true});
}

static bool is_first_mention(Caller *caller, Symbols *seen, Symbol *symbol)
{
    FOR_EACH (earlier, *seen)
        if (*earlier == symbol)
            return false;
    LIST_PUSH(caller->arena, *seen, symbol);
    return true;
}

static void pass_inputs(Caller *caller, const Op *op)
{
    Symbols seen = {0};
    FOR_EACH (input, op->inputs) {
        const Node *name = input->name, *type = input->type;
        LIST_PUSH(caller->arena, caller->call->operands,
                  (RoutineTensor){claim_name(caller, name, name->name), .stage = name->symbol->stage});
        if (is_type_variable(type->name) && is_first_mention(caller, &seen, type->symbol))
            LIST_PUSH(caller->arena, caller->call->types,
                      (RoutineType){claim_name(caller, type, type->name), type->symbol->type.dtype});
        FOR_EACH (item, input->shape) {
            const Node *size = *item;
            if (size->kind == NODE_REST && is_first_mention(caller, &seen, NULL))
                pass_constant(caller, claim_name(caller, size, "rest"), caller->builder->rest_size);
            if (size->symbol && size->symbol->kind == SYMBOL_SIZE &&
                is_first_mention(caller, &seen, size->symbol))
                pass_value(caller, size);
        }
    }
}

static void declare_result(Caller *caller, const Declaration *output)
{
    Builder *builder = caller->builder;
    Exprs shape = {0};
    FOR_EACH (size, output->shape) {
        if ((*size)->kind != NODE_REST)
            LIST_PUSH(caller->arena, shape, build_axis_size(builder, *size));
        for (int i = 0; (*size)->kind == NODE_REST && i < builder->rest_shape.count; i++)
            LIST_PUSH(caller->arena, shape, builder->rest_shape.items[i]);
    }
    if (shape.count > MAX_RANK) {
        build_fail(builder, DTYPE_I64, refuse_rank(output));
        return;
    }
    Symbol *tensor = output->name->symbol;
    tensor->stage =
        graph_declare(builder->graph, tensor->name, tensor->type.dtype, shape.count, shape.items, NULL);
    LIST_PUSH(caller->arena, caller->call->results,
              (RoutineTensor){claim_name(caller, output->name, output->name->name), .stage = tensor->stage});
}

static Status refuse_target(const Graph *graph, const Op *op)
{
    Text targets = {.arena = graph->arena};
    FOR_EACH (kernel, op->kernels)
        text_format(&targets, "%s%s", targets.length ? ", " : "", kernel->target);
    return status_error(STATUS_UNIMPLEMENTED, "op \"%s\" has no body%s%s; it has kernels only for %s",
                        op->name->name, graph->kernel_target ? ", and no kernel for " : "",
                        graph->kernel_target ? graph->kernel_target : "", text_string(&targets));
}

Status choose_kernel(const Graph *graph, const Op *op, const Kernel **out_kernel)
{
    *out_kernel = graph->kernel_target ? op_find_kernel(op, graph->kernel_target) : NULL;
    return *out_kernel || op->has_body ? OK : refuse_target(graph, op);
}

void build_kernel(Builder *builder, const Op *op, const Kernel *kernel)
{
    Graph *graph = builder->graph;
    Caller caller = {builder, graph->arena, .call = NEW(graph->arena, RoutineCall)};
    *caller.call = (RoutineCall){.name = op->name->name,
                                 .text = kernel->text,
                                 .file = kernel->text_place.file->name,
                                 .line = source_line(kernel->text_place),
                                 .column = source_column(kernel->text_place)};
    pass_inputs(&caller, op);
    FOR_EACH (attribute, op->attributes)
        pass_value(&caller, attribute->name);
    FOR_EACH (statement, op->preamble)
        if (statement->name)
            pass_value(&caller, statement->name);
    FOR_EACH (output, op->outputs)
        declare_result(&caller, output);
    graph_call(graph, caller.call);
}
