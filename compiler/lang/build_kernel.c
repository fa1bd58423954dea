/* An op's hand-written kernel, as a call to a routine that sees everything in the op's signature by name. */
#include <inttypes.h>
#include <string.h>

#include "compiler/graph/routine.h"
#include "compiler/lang/builder.h"

typedef LIST(Symbol *) Symbols;

typedef struct {
    Builder *builder;
    Arena *arena;
    const char *target;
    RoutineCall *call;
    Names names; /* those that the text will see */
} Caller;

/* What each target's C keeps for itself. The words stand between spaces. */
static const struct {
    const char *target, *reason, *words;
} reserved_names[] = {
    {NULL, "C reserves that name",
     " asm auto break case char const continue default defined do double else enum extern float for goto"
     " if inline int long register restrict return short signed sizeof static struct switch typedef typeof"
     " union unsigned void volatile while "},
    {"cuda", "CUDA reserves that name",
     " alignas alignof and bitand bitor blockDim blockIdx catch class compl constexpr decltype delete"
     " explicit export friend gridDim mutable namespace new noexcept not nullptr operator or private"
     " protected public template this threadIdx throw try typeid typename using virtual warpSize xor "},
    {"opencl", "OpenCL reserves that name",
     " constant generic global half kernel local pipe private read_only read_write vec_step write_only "},
};

static const char *why_reserved(const Caller *caller, const char *name)
{
    DType type;
    if (dtype_from_name(name, &type) || (name[0] == '_' && (name[1] == '_' || is_type_variable(name + 1))))
        return reserved_names[0].reason;
    for (int i = 0; i < COUNT_OF(reserved_names); i++) {
        const char *target = reserved_names[i].target;
        if ((!target || strcmp(target, caller->target) == 0) &&
            strstr(reserved_names[i].words, arena_format(caller->arena, " %s ", name)))
            return reserved_names[i].reason;
    }
    return NULL;
}

static void refuse_name(Caller *caller, const Node *node, const char *name, const char *reason)
{
    build_fail(caller->builder, DTYPE_BOOL,
               source_error(node->place, "the op's kernel cannot call this \"%s\", since %s; rename it", name,
                            reason));
}

/* The language keeps tensors, sizes and types apart, and C does not. */
static const char *claim_name(Caller *caller, const Node *node, const char *name)
{
    const char *reason =
        names_contain(caller->names, name) ? "something else has that name" : why_reserved(caller, name);
    if (reason)
        refuse_name(caller, node, name, reason);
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
        if (strcmp(caller->target, "cuda") == 0 && strlen(name) == 1 && strchr("xyz", name[0]))
            refuse_name(caller, node, name, "as a macro it would replace that part of threadIdx");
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

/* Each is a constant, as the sizes that it is made of are. */
static void build_launch_sizes(Builder *builder, Nodes sizes, const char *kind, int least,
                               const Expr **out_sizes)
{
    for (int axis = 0; axis < 3; axis++) {
        const Node *size = axis < sizes.count ? sizes.items[axis] : NULL;
        int64_t value = size ? graph_fix(builder->graph, build_size(builder, size)) : 1;
        if (size && value < least)
            build_fail(builder, DTYPE_I64,
                       source_error(size->place, "a %s's size must be at least %d, and this is %" PRId64,
                                    kind, least, value));
        out_sizes[axis] = expr_index(builder->graph->pool, value);
    }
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
    bool needs_body = graph->is_differentiated && op->has_body;
    *out_kernel = graph->kernel_target && !needs_body ? op_find_kernel(op, graph->kernel_target) : NULL;
    return *out_kernel || op->has_body ? OK : refuse_target(graph, op);
}

void build_kernel(Builder *builder, const Op *op, const Kernel *kernel)
{
    Graph *graph = builder->graph;
    Caller caller = {builder, graph->arena, kernel->target, .call = NEW(graph->arena, RoutineCall)};
    *caller.call = (RoutineCall){.name = op->name->name,
                                 .text = kernel->text,
                                 .file = kernel->text_place.file->name,
                                 .line = source_line(kernel->text_place),
                                 .column = source_column(kernel->text_place),
                                 .place = kernel->op->place};
    pass_inputs(&caller, op);
    FOR_EACH (attribute, op->attributes)
        pass_value(&caller, attribute->name);
    FOR_EACH (statement, op->preamble)
        if (statement->name)
            pass_value(&caller, statement->name);
    FOR_EACH (output, op->outputs)
        declare_result(&caller, output);
    if (strcmp(kernel->target, "cpu") != 0) {
        build_launch_sizes(builder, kernel->grid, "grid", 0, caller.call->grid);
        build_launch_sizes(builder, kernel->block, "block", 1, caller.call->block);
    }
    graph_call(graph, caller.call);
}
