/* Ragged sizes, and data to fill them. */
#include "compiler/graph/scalar.h"
#include "tests/unit/compiler/property/op_writer.h"

/* The interpreter visits each point of a statement's loops. */
enum { MOST_POINTS = 60000, MOST_GROWTH = 3 };

OpSizes random_sizes(Random *random)
{
    static const int sizes[] = {0, 1,  1,  2,  2,  3,  3,  4,  5,  5,  6,  7,  7, 8,
                                9, 11, 13, 15, 16, 17, 19, 24, 31, 32, 33, 37, 67};
    OpSizes chosen = {.rest_rank = random_between(random, 0, MOST_REST_AXES)};
    for (int i = 0; i < NAMED_SIZES; i++)
        chosen.named[i] = RANDOM_PICK(random, sizes);
    for (int i = 0; i < chosen.rest_rank; i++)
        chosen.rest[i] = random_between(random, random_percent(random, 20) ? 0 : 1, 4);
    return chosen;
}

static bool extent_equal(Extent a, Extent b)
{
    return a.kind == b.kind && a.number == b.number;
}

bool tensor_has_extent(const OpTensor *tensor, Extent extent)
{
    for (const Extent *size = tensor->shape; size < tensor->shape + tensor->rank; size++)
        if (extent_equal(*size, extent))
            return true;
    return false;
}

/* A size of 0 or 1 is part of a plan, so those stay. */
static int64_t random_nearby(Random *random, int64_t size)
{
    return size < 2 ? size : random_between(random, 2, (int)size + MOST_GROWTH);
}

static bool is_in_weight(const RandomOp *op, Extent extent)
{
    FOR_EACH (input, op->inputs)
        if ((*input)->is_weight && (tensor_has_extent(*input, extent) ||
                                    ((*input)->holds_indices && extent_equal((*input)->limit, extent))))
            return true;
    return false;
}

OpSizes random_nearby_sizes(Random *random, const RandomOp *op)
{
    OpSizes sizes = op->sizes;
    for (int i = 0; i < NAMED_SIZES; i++)
        if (!is_in_weight(op, (Extent){EXTENT_NAMED, i}))
            sizes.named[i] = random_nearby(random, sizes.named[i]);
    for (int i = 0; i < sizes.rest_rank && !is_in_weight(op, (Extent){EXTENT_REST, 0}); i++)
        sizes.rest[i] = random_nearby(random, sizes.rest[i]);
    return sizes;
}

static Extent random_input_extent(OpWriter *writer)
{
    static const int numbers[] = {1, 2, 3, 3, 3, 4, 5, 8, 16, 20};
    if (random_percent(writer->random, 25))
        return (Extent){EXTENT_NUMBER, RANDOM_PICK(writer->random, numbers)};
    return (Extent){EXTENT_NAMED, random_below(writer->random, NAMED_SIZES)};
}

static const char size_names[NAMED_SIZES] = "nmp";

static const char *derived_text(const OpWriter *writer, Extent extent, bool as_name)
{
    char name = size_names[extent.number];
    if (extent.kind == EXTENT_HALVED)
        return WRITE(writer, as_name ? "halved_%c" : "(%c + 1) / 2", name);
    if (extent.kind == EXTENT_SHRUNK)
        return WRITE(writer, as_name ? "shrunk_%c" : "max(%c - 2, 0)", name);
    return WRITE(writer, as_name ? "grown_%c" : "%c + 2", name);
}

void write_size_lets(const OpWriter *writer, Text *body)
{
    for (int i = 0; i < NAMED_SIZES && writer->names_sizes; i++)
        for (Extent extent = {EXTENT_HALVED, i}; extent.kind <= EXTENT_GROWN; extent.kind++)
            text_format(body, "  let %s = %s%s", derived_text(writer, extent, true),
                        derived_text(writer, extent, false), extent.kind == EXTENT_GROWN ? "\n" : ";");
}

const char *extent_text(const OpWriter *writer, Extent extent)
{
    switch (extent.kind) {
    case EXTENT_NUMBER: return extent.number == writer->taps ? "taps" : WRITE(writer, "%d", extent.number);
    case EXTENT_REST: return "...";
    case EXTENT_NAMED: return WRITE(writer, "%c", size_names[extent.number]);
    default: return derived_text(writer, extent, writer->names_sizes);
    }
}

int64_t extent_at_most(const OpWriter *writer, Extent extent)
{
    const OpSizes *sizes = &writer->op->sizes;
    if (extent.kind == EXTENT_NUMBER)
        return extent.number;
    if (extent.kind != EXTENT_REST)
        return sizes->named[extent.number] + MOST_GROWTH + (extent.kind == EXTENT_GROWN ? 2 : 0);
    int64_t product = 1;
    for (int i = 0; i < sizes->rest_rank; i++)
        product *= sizes->rest[i] + MOST_GROWTH;
    return product;
}

Extent open_index(OpWriter *writer, Text *ranges, const Extent *liked)
{
    Random *random = writer->random;
    Extent extent = liked && liked->kind != EXTENT_REST && random_percent(random, 80)
                        ? *liked
                        : random_input_extent(writer);
    if (extent.kind == EXTENT_NAMED && random_percent(random, 12))
        extent.kind = (ExtentKind)random_between(random, EXTENT_HALVED, EXTENT_GROWN);
    int64_t points = extent_at_most(writer, extent);
    FOR_EACH (index, writer->indices)
        points *= extent_at_most(writer, index->extent);
    if (points > MOST_POINTS)
        extent = (Extent){EXTENT_NUMBER, 2};
    OpIndex index = {WRITE(writer, "k%d", writer->names_made++), extent};
    LIST_PUSH(writer->arena, writer->indices, index);
    text_format(ranges, "%s%s < %s", ranges->length ? ", " : "", index.name, extent_text(writer, extent));
    return extent;
}

static int64_t input_size(const OpSizes *sizes, Extent extent)
{
    return extent.kind == EXTENT_NUMBER ? extent.number : sizes->named[extent.number];
}

static Tensor random_input(Arena *arena, Random *random, const OpTensor *input, const OpSizes *sizes)
{
    Tensor tensor = {.name = input->name, .type = input->type};
    for (int axis = 0; axis < input->rank; axis++) {
        if (input->shape[axis].kind != EXTENT_REST)
            tensor.shape[tensor.rank++] = input_size(sizes, input->shape[axis]);
        for (int i = 0; i < sizes->rest_rank && input->shape[axis].kind == EXTENT_REST; i++)
            tensor.shape[tensor.rank++] = sizes->rest[i];
    }
    NumberKind kind = dtype_kind(tensor.type);
    int low = input->holds_indices || kind == NUMBER_UNSIGNED || kind == NUMBER_BOOL ? 0 : -LARGEST_DATUM;
    int high = input->holds_indices  ? (int)input_size(sizes, input->limit) - 1
               : kind == NUMBER_BOOL ? 1
                                     : LARGEST_DATUM;
    if (input->fills_type) { /* the cast wraps */
        low = 0;
        high = (1 << 8 * dtype_size(tensor.type)) - 1;
    }
    tensor.data = arena_alloc(arena, (size_t)tensor_bytes(&tensor));
    for (int64_t i = 0; i < tensor_count(&tensor); i++) {
        Scalar value = {.integer = random_between(random, low, high)};
        scalar_write(tensor.type, tensor.data, i, scalar_cast(tensor.type, DTYPE_I64, value));
    }
    return tensor;
}

Tensor *random_inputs(Arena *arena, Random *random, const RandomOp *op, const OpSizes *sizes)
{
    Tensor *inputs = NEW_ARRAY(arena, Tensor, op->inputs.count);
    for (int i = 0; i < op->inputs.count; i++)
        inputs[i] = random_input(arena, random, op->inputs.items[i], sizes);
    return inputs;
}

Tensor *random_stray_index(Arena *arena, Random *random, const RandomOp *op, const OpSizes *sizes,
                           const Tensor *inputs)
{
    for (int i = 0; i < op->inputs.count; i++) {
        const OpTensor *input = op->inputs.items[i];
        if (!input->holds_indices || input->is_weight || tensor_count(&inputs[i]) == 0)
            continue;
        Tensor *changed = arena_copy(arena, inputs, sizeof *inputs * (size_t)op->inputs.count);
        changed[i].data = arena_copy(arena, inputs[i].data, (size_t)tensor_bytes(&inputs[i]));
        Scalar stray = {.integer = random_percent(random, 50) ? -1 : input_size(sizes, input->limit)};
        scalar_write(input->type, changed[i].data, random_below(random, (int)tensor_count(&inputs[i])),
                     scalar_cast(input->type, DTYPE_I64, stray));
        return changed;
    }
    return NULL;
}
