#include "tests/unit/compiler/property/random_op.h"

#include "tests/unit/compiler/property/op_writer.h"

static Extent open_rest(OpWriter *writer)
{
    Extent rest = {EXTENT_REST, 0};
    LIST_PUSH(writer->arena, writer->indices, (OpIndex){"...", rest});
    return rest;
}

/* Most tensors have the op's type, and a few are masks or have another. */
static OpValue random_definition(OpWriter *writer, OpTensor *tensor)
{
    int depth = random_between(writer->random, 1, 3), choice = random_below(writer->random, 20);
    if (choice == 0) {
        tensor->type = DTYPE_BOOL;
        return (OpValue){random_condition(writer, depth - 1), 1, 0};
    }
    if (choice == 1)
        return random_conversion(writer, depth - 1, &tensor->type);
    return choice < 9 ? random_reduction(writer, depth - 1) : random_value(writer, depth);
}

static void write_statement(OpWriter *writer, Text *body)
{
    static const int ranks[] = {0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3};
    Random *random = writer->random;
    const OpTensor *latest = writer->defined.count ? writer->defined.items[writer->defined.count - 1] : NULL;
    OpTensor *tensor = NEW(writer->arena, OpTensor);
    *tensor = (OpTensor){.name = WRITE(writer, "t%d", writer->defined.count), .type = writer->type};
    Text ranges = {.arena = writer->arena};
    writer->indices.count = 0;
    Extent rest = writer->has_rest ? open_rest(writer) : (Extent){0};
    bool reduces_rest = writer->has_rest && random_percent(random, 25);
    if (writer->has_rest && !reduces_rest) {
        tensor->shape[tensor->rank++] = rest;
        text_format(&ranges, "...");
    }
    for (int count = RANDOM_PICK(random, ranks); count > 0; count--, tensor->rank++) {
        const Extent *liked = latest && tensor->rank < latest->rank ? &latest->shape[tensor->rank] : NULL;
        tensor->shape[tensor->rank] = open_index(writer, &ranges, liked);
    }
    writer->reductions_left = random_percent(random, 80) ? 1 : 3;
    writer->may_round = writer->is_inexact;
    OpValue value = reduces_rest
                        ? random_reduction_over(writer, "...", 1, (double)extent_at_most(writer, rest), 1)
                        : random_definition(writer, tensor);
    text_format(body, "  %s[%s] = %s\n", tensor->name, text_string(&ranges), value.text);
    tensor->bound = value.bound * 1.01; /* storing it as bf16 may round it up */
    tensor->error = value.error;
    LIST_PUSH(writer->arena, writer->defined, tensor);
}

/* Any size or type variable may be mentioned, so some input must have each. */
static void declare_remaining(OpWriter *writer)
{
    for (int i = 0; i < NAMED_SIZES + writer->has_rest; i++) {
        Extent extent = i < NAMED_SIZES ? (Extent){EXTENT_NAMED, i} : (Extent){EXTENT_REST, 0};
        bool is_declared = false;
        FOR_EACH (input, writer->op->inputs)
            is_declared |= tensor_has_extent(*input, extent);
        if (!is_declared) {
            OpTensor *input = add_input(writer, DTYPE_U8);
            input->shape[input->rank++] = extent;
        }
    }
    FOR_EACH (input, writer->op->inputs)
        if ((*input)->type == writer->type)
            return;
    add_input(writer, writer->type);
}

static const char *declarations(const OpWriter *writer, OpTensors tensors)
{
    Text text = {.arena = writer->arena};
    FOR_EACH (item, tensors) {
        const OpTensor *tensor = *item;
        text_format(&text, "%s%s: %s[", text.length ? ", " : "", tensor->name,
                    tensor->type == writer->type ? writer->type_name : dtype_name(tensor->type));
        for (int axis = 0; axis < tensor->rank; axis++)
            text_format(&text, "%s%s", axis ? ", " : "", extent_text(writer, tensor->shape[axis]));
        text_format(&text, "]");
    }
    return text_string(&text);
}

static const char *write_statements(OpWriter *writer, Text *body)
{
    Random *random = writer->random;
    writer->is_inexact =
        (writer->type == DTYPE_F32 || writer->type == DTYPE_F64) && random_percent(random, 25);
    for (int count = random_between(random, 1, 4); count > 0; count--)
        write_statement(writer, body);
    FOR_EACH (tensor, writer->defined) {
        if (!(*tensor)->is_read || random_percent(random, 10))
            LIST_PUSH(writer->arena, writer->op->outputs, *tensor);
    }
    return declarations(writer, writer->op->outputs);
}

/* There is one of each kind with a default, which the call may keep, and one of each numeric kind without. */
static const char *choose_attributes(OpWriter *writer)
{
    Attribute attributes[] = {
        {.name = "gain", .kind = ATTRIBUTE_FLOAT},
        {.name = "shift", .kind = ATTRIBUTE_INTEGER},
        {.name = "flip", .kind = ATTRIBUTE_BOOL},
    };
    for (Attribute *attribute = attributes; attribute < attributes + COUNT_OF(attributes); attribute++) {
        attribute->integer =
            random_between(writer->random, 0, attribute->kind == ATTRIBUTE_BOOL ? 1 : LARGEST_DATUM);
        attribute->real = (double)attribute->integer;
        if (random_percent(writer->random, 60))
            LIST_PUSH(writer->arena, writer->op->attributes, *attribute);
    }
    writer->taps = random_between(writer->random, 2, 5);
    LIST_PUSH(writer->arena, writer->op->attributes,
              (Attribute){"taps", ATTRIBUTE_INTEGER, .integer = writer->taps});
    LIST_PUSH(writer->arena, writer->op->attributes,
              (Attribute){"bias", ATTRIBUTE_FLOAT,
                          .real = random_between(writer->random, -LARGEST_DATUM, LARGEST_DATUM)});
    return "gain = 2.0, shift = -1, flip = false, taps: i64, bias: f32";
}

RandomOp random_op(Arena *arena, Random *random)
{
    RandomOp op = {.sizes = random_sizes(random)};
    OpWriter writer = {.arena = arena, .random = random, .op = &op};
    do
        writer.type = random_percent(random, 65) ? DTYPE_F32 : (DType)random_below(random, DTYPE_COUNT);
    while (writer.type == DTYPE_BOOL);
    int form = random_below(random, 10);
    op.is_dense = form < 2;
    writer.is_quantized = op.is_dense && random_percent(random, 40);
    op.is_whole = op.is_dense && !writer.is_quantized;
    if (writer.is_quantized)
        writer.type = random_percent(random, 65) ? DTYPE_I32 : DTYPE_F32;
    writer.type_name = !writer.is_quantized && random_percent(random, 30) ? "T" : dtype_name(writer.type);
    writer.has_rest = !writer.is_quantized && random_percent(random, 12);
    writer.names_sizes = random_percent(random, 30);
    const char *attributes = choose_attributes(&writer);

    Text body = {.arena = arena};
    writer.body = &body;
    write_size_lets(&writer, &body);
    const char *outputs = (form == 0   ? write_matmuls
                           : form == 1 ? write_convolutions
                                       : write_statements)(&writer, &body);
    declare_remaining(&writer);
    int largest_n = (int)op.sizes.named[0] + random_between(random, 2, 9);
    op.source =
        arena_format(arena,
                     "op f(%s;\n     %s)\n  -> (%s) {\n  require n <= %d && taps > 0\n"
                     "  let loss = -gain; let wide = m > 6\n%s}\n",
                     declarations(&writer, op.inputs), attributes, outputs, largest_n, text_string(&body));
    return op;
}
