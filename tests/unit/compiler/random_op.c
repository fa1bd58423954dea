#include "tests/unit/compiler/random_op.h"

#include "tests/unit/compiler/op_writer.h"

static void write_statement(OpWriter *writer, Text *body)
{
    static const int ranks[] = {0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3};
    Random *random = writer->random;
    const OpTensor *latest = writer->defined.count ? writer->defined.items[writer->defined.count - 1] : NULL;
    OpTensor *tensor = NEW(writer->arena, OpTensor);
    *tensor = (OpTensor){.name = WRITE(writer, "t%d", writer->defined.count), .type = writer->type};
    Text ranges = {.arena = writer->arena};
    writer->indices.count = 0;
    if (writer->has_rest) {
        tensor->shape[tensor->rank++] = (Extent){EXTENT_REST, 0};
        LIST_PUSH(writer->arena, writer->indices, (OpIndex){"...", tensor->shape[0]});
        text_format(&ranges, "...");
    }
    for (int count = RANDOM_PICK(random, ranks); count > 0; count--, tensor->rank++) {
        const Extent *liked = latest && tensor->rank < latest->rank ? &latest->shape[tensor->rank] : NULL;
        tensor->shape[tensor->rank] = open_index(writer, &ranges, liked);
    }
    writer->reductions_left = random_percent(random, 80) ? 1 : 3;
    writer->may_round = writer->is_inexact;
    int depth = random_between(random, 1, 3);
    OpValue value =
        random_percent(random, 35) ? random_reduction(writer, depth - 1) : random_value(writer, depth);
    text_format(body, "  %s[%s] = %s\n", tensor->name, text_string(&ranges), value.text);
    tensor->bound = value.bound * 1.01; /* storing it as bf16 may round it up */
    tensor->error = value.error;
    LIST_PUSH(writer->arena, writer->defined, tensor);
}

/* Any size may be mentioned, so each must be the size of some input. */
static void declare_remaining_sizes(OpWriter *writer)
{
    for (int i = 0; i < NAMED_SIZES + writer->has_rest; i++) {
        Extent extent = i < NAMED_SIZES ? (Extent){EXTENT_NAMED, i} : (Extent){EXTENT_REST, 0};
        bool is_declared = false;
        FOR_EACH (input, writer->op->inputs) {
            for (const Extent *size = (*input)->shape; size < (*input)->shape + (*input)->rank; size++)
                is_declared |= size->kind == extent.kind && size->number == extent.number;
        }
        if (!is_declared) {
            OpTensor *input = add_input(writer, DTYPE_U8);
            input->shape[input->rank++] = extent;
        }
    }
}

static const char *declarations(const OpWriter *writer, OpTensors tensors)
{
    Text text = {.arena = writer->arena};
    FOR_EACH (item, tensors) {
        const OpTensor *tensor = *item;
        text_format(&text, "%s%s: %s[", text.length ? ", " : "", tensor->name, dtype_name(tensor->type));
        for (int axis = 0; axis < tensor->rank; axis++)
            text_format(&text, "%s%s", axis ? ", " : "", extent_text(writer, tensor->shape[axis]));
        text_format(&text, "]");
    }
    return text_string(&text);
}

RandomOp random_op(Arena *arena, Random *random)
{
    static const DType others[] = {DTYPE_F64, DTYPE_F64, DTYPE_F16, DTYPE_F16, DTYPE_BF16,
                                   DTYPE_I8,  DTYPE_I16, DTYPE_I32, DTYPE_I32, DTYPE_I64,
                                   DTYPE_I64, DTYPE_U8,  DTYPE_U32, DTYPE_U64};
    RandomOp op = {.sizes = random_sizes(random)};
    OpWriter writer = {.arena = arena, .random = random, .op = &op};
    writer.type = random_percent(random, 70) ? DTYPE_F32 : RANDOM_PICK(random, others);
    writer.is_inexact = (writer.type == DTYPE_F32 || writer.type == DTYPE_F64) && random_percent(random, 25);
    writer.has_rest = random_percent(random, 10);

    Text body = {.arena = arena};
    for (int count = random_between(random, 1, 4); count > 0; count--)
        write_statement(&writer, &body);
    declare_remaining_sizes(&writer);
    FOR_EACH (tensor, writer.defined) {
        if (!(*tensor)->is_read || random_percent(random, 10))
            LIST_PUSH(arena, op.outputs, *tensor);
    }
    op.source =
        arena_format(arena, "op f(%s; gain = 2.0)\n  -> (%s) {\n%s}\n", declarations(&writer, op.inputs),
                     declarations(&writer, op.outputs), text_string(&body));
    return op;
}
