/* Random reads: plain, broadcast, transposed, reversed, strided, padded, guarded and gathered. */
#include <math.h>

#include "tests/unit/compiler/property/op_writer.h"

typedef struct {
    OpWriter *writer;
    bool is_taken[64]; /* by place in scope: indices that stand on an earlier axis */
    bool needs_pad;
    const char *guard; /* a condition that keeps the read in range, or NULL */
} Read;

OpTensor *add_input(OpWriter *writer, DType type)
{
    OpTensor *input = NEW(writer->arena, OpTensor);
    *input = (OpTensor){
        .name = WRITE(writer, "x%d", writer->op->inputs.count), .type = type, .bound = LARGEST_DATUM};
    LIST_PUSH(writer->arena, writer->op->inputs, input);
    return input;
}

/* Its axes suit some of the indices in scope, in any order. */
static OpTensor *add_input_for_scope(OpWriter *writer, DType type, int most_rank, bool uses_last)
{
    OpTensor *input = add_input(writer, type);
    int count = writer->indices.count, *order = NEW_ARRAY(writer->arena, int, count);
    bool transposes = random_percent(writer->random, 40);
    random_order(writer->random, count, order);
    for (int i = 0; i < count && input->rank < most_rank; i++) {
        int place = transposes ? order[i] : i;
        Extent extent = writer->indices.items[place].extent;
        if (extent.kind > EXTENT_NAMED)
            extent.kind = EXTENT_NAMED;
        if (random_percent(writer->random, 70) || (uses_last && place == count - 1))
            input->shape[input->rank++] = extent;
    }
    return input;
}

static const char *random_index_name(OpWriter *writer, int most_extent)
{
    for (int tries = 0; tries < 4 && writer->indices.count; tries++) {
        OpIndex index = RANDOM_ITEM(writer->random, writer->indices);
        if (index.extent.kind != EXTENT_REST && extent_at_most(writer, index.extent) <= most_extent)
            return index.name;
    }
    return WRITE(writer, "%d", random_below(writer->random, 3));
}

/* An index that is not yet taken, and whose extent is the axis's or derives from it. */
static const OpIndex *take_index(Read *read, Extent axis)
{
    const OpWriter *writer = read->writer;
    int count = writer->indices.count,
        start = random_percent(writer->random, 70) ? 0 : random_below(writer->random, count + 1);
    for (int i = 0; i < count; i++) {
        int place = count - 1 - (start + i) % count;
        Extent extent = writer->indices.items[place].extent;
        bool derives = axis.kind == EXTENT_NAMED && extent.kind > EXTENT_NAMED;
        if (!read->is_taken[place] && extent.number == axis.number && (extent.kind == axis.kind || derives)) {
            read->is_taken[place] = true;
            return &writer->indices.items[place];
        }
    }
    return NULL;
}

static const char *padded_window(Read *read, const char *index)
{
    OpWriter *writer = read->writer;
    int stride = random_between(writer->random, 1, 3), left = random_below(writer->random, 4);
    int dilation = random_percent(writer->random, 80) ? 1 : 2;
    read->needs_pad = true;
    return WRITE(writer, "%s * %d + %s * %d - %d", index, stride, random_index_name(writer, 8), dilation,
                 left);
}

static const char *subscripts(Read *read, const OpTensor *tensor);

/* Reads the index from a new input. Unless that can be given values in range, the read is padded. */
static const char *gather(Read *read, Extent axis)
{
    static const DType types[] = {DTYPE_I64, DTYPE_I64, DTYPE_I32, DTYPE_U8, DTYPE_I16, DTYPE_U64};
    OpWriter *writer = read->writer;
    OpTensor *ids = add_input_for_scope(writer, RANDOM_PICK(writer->random, types), 2, false);
    bool has_room =
        axis.kind == EXTENT_NUMBER || (axis.kind == EXTENT_NAMED && writer->op->sizes.named[axis.number]);
    Read inner = {writer, .needs_pad = false, .guard = ""};
    const char *text = WRITE(writer, "%s[%s]", ids->name, subscripts(&inner, ids));
    ids->holds_indices = has_room && random_percent(writer->random, 70);
    ids->limit = axis;
    read->needs_pad |= !ids->holds_indices;
    return inner.needs_pad ? WRITE(writer, "pad(%s, 0)", text) : text;
}

/* For an index that ranges over exactly this axis. */
static const char *rearranged(Read *read, const char *index, Extent axis)
{
    OpWriter *writer = read->writer;
    const char *size = extent_text(writer, axis);
    switch (random_below(writer->random, 8)) {
    case 0: return WRITE(writer, "%s - 1 - %s", size, index);
    case 1: return WRITE(writer, "%s / %d", index, random_between(writer->random, 2, 4));
    case 2: return WRITE(writer, "min(%s + 1, %s - 1)", index, size);
    case 3: return axis.kind > EXTENT_NAMED ? index : WRITE(writer, "(%s + 2) %% %s", index, size);
    case 4: return gather(read, axis);
    case 5:
        if (read->guard)
            return index;
        read->guard = WRITE(writer, "%s >= 2", index);
        return WRITE(writer, "%s - 2", index);
    default: return padded_window(read, index);
    }
}

static const char *subscript(Read *read, Extent axis)
{
    OpWriter *writer = read->writer;
    if (axis.kind == EXTENT_REST)
        return "...";
    const OpIndex *index = take_index(read, axis);
    if (!index && random_percent(writer->random, 20))
        return gather(read, axis);
    if (!index)
        return padded_window(read, random_index_name(writer, INT32_MAX));
    if (index->extent.kind == axis.kind)
        return random_percent(writer->random, 80) ? index->name : rearranged(read, index->name, axis);
    if (index->extent.kind == EXTENT_HALVED)
        return WRITE(writer, "%s * 2", index->name);
    if (index->extent.kind == EXTENT_SHRUNK)
        return WRITE(writer, "%s + %s", index->name, random_index_name(writer, 3));
    return padded_window(read, index->name);
}

static const char *subscripts(Read *read, const OpTensor *tensor)
{
    Text text = {.arena = read->writer->arena};
    for (int axis = 0; axis < tensor->rank; axis++)
        text_format(&text, "%s%s", axis ? ", " : "", subscript(read, tensor->shape[axis]));
    return text_string(&text);
}

static OpTensor *choose_tensor(OpWriter *writer, bool uses_last)
{
    Random *random = writer->random;
    OpTensor *tensor = NULL;
    if (writer->defined.count) {
        OpTensor *latest = writer->defined.items[writer->defined.count - 1];
        if (random_percent(random, latest->is_read ? 35 : 85))
            tensor = latest->is_read ? RANDOM_ITEM(random, writer->defined) : latest;
    }
    if (!tensor && writer->op->inputs.count && random_percent(random, uses_last ? 10 : 25))
        tensor = RANDOM_ITEM(random, writer->op->inputs);
    if (tensor && !tensor->holds_indices && (tensor->error == 0 || writer->may_round))
        return tensor;
    DType type = random_percent(random, 12) ? (DType)random_below(random, DTYPE_COUNT) : writer->type;
    return add_input_for_scope(writer, type, MOST_OP_RANK, uses_last);
}

OpValue random_read(OpWriter *writer, bool uses_last)
{
    OpTensor *tensor = choose_tensor(writer, uses_last);
    tensor->is_read = true;
    Read read = {writer, .needs_pad = false};
    const char *text = WRITE(writer, "%s[%s]", tensor->name, subscripts(&read, tensor));
    if (read.needs_pad) {
        const char *fill = random_percent(writer->random, 70) ? "0" : "2";
        text = WRITE(writer, "pad(%s, %s)", text, tensor->type == DTYPE_BOOL ? "true" : fill);
    }
    if (dtype_widened(tensor->type) != dtype_widened(writer->type))
        text = WRITE(writer, "%s(%s)", writer->type_name, text);
    if (read.guard)
        text = WRITE(writer, "(%s ? %s : 1)", read.guard, text);
    return (OpValue){text, fmax(tensor->bound, 2), tensor->error};
}
