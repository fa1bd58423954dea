/* Matrix products and convolutions, alone or two in a row, and large enough to be tiled. */
#include "tests/unit/compiler/property/op_writer.h"

/* The interpreter visits each point of a statement's loops. */
enum { MOST_PRODUCTS = 400000 };

static Extent named(int which)
{
    return (Extent){EXTENT_NAMED, which};
}

static Extent number(int value)
{
    return (Extent){EXTENT_NUMBER, value};
}

static const char *operand(OpWriter *writer, const Extent *shape, int rank)
{
    if (writer->is_quantized)
        return write_quantized_operand(writer, shape, rank);
    OpTensor *input = add_input(writer, writer->type);
    for (; input->rank < rank; input->rank++)
        input->shape[input->rank] = shape[input->rank];
    return input->name;
}

#define OPERAND(writer, ...) operand(writer, (Extent[]){__VA_ARGS__}, COUNT_OF(((Extent[]){__VA_ARGS__})))

/* A layer that feeds another is clamped, which keeps the second's sums exact. */
static const char *with_epilogue(OpWriter *writer, const char *sum, Extent channels, bool is_last)
{
    if (random_percent(writer->random, 50))
        sum = WRITE(writer, "%s + %s[o]", sum, OPERAND(writer, channels));
    return !is_last || random_percent(writer->random, 30) ? WRITE(writer, "clamp(%s, 0, 6)", sum) : sum;
}

static const char *add_output(OpWriter *writer, const char *name, const char *shape)
{
    OpTensor *output = NEW(writer->arena, OpTensor);
    *output = (OpTensor){.name = name, .type = writer->type};
    LIST_PUSH(writer->arena, writer->op->outputs, output);
    return WRITE(writer, "%s: %s[%s]", name, writer->type_name, shape);
}

static const char *write_matmul_layer(OpWriter *writer, const char *row, Extent depth, Extent columns,
                                      bool is_last)
{
    const char *weight = random_percent(writer->random, 60)
                             ? WRITE(writer, "%s[k, o]", OPERAND(writer, depth, columns))
                             : WRITE(writer, "%s[o, k]", OPERAND(writer, columns, depth));
    const char *sum = WRITE(writer, "sum[k < %s](%s * %s)", extent_text(writer, depth), row, weight);
    return with_epilogue(writer, sum, columns, is_last);
}

const char *write_matmuls(OpWriter *writer, Text *body)
{
    static const int lengths[] = {1, 5, 16, 17, 31, 48, 50, 64, 70, 97, 130, 300};
    Random *random = writer->random;
    int64_t *sizes = writer->op->sizes.named;
    do {
        for (int i = 0; i < NAMED_SIZES; i++)
            sizes[i] = RANDOM_PICK(random, lengths);
    } while (sizes[0] * sizes[1] * sizes[2] > MOST_PRODUCTS);
    const char *rest = writer->has_rest ? "..., " : "", *row;
    if (writer->has_rest)
        row = WRITE(writer, "%s[..., i, k]", OPERAND(writer, {EXTENT_REST, 0}, named(0), named(1)));
    else if (random_percent(random, 70))
        row = WRITE(writer, "%s[i, k]", OPERAND(writer, named(0), named(1)));
    else
        row = WRITE(writer, "%s[k, i]", OPERAND(writer, named(1), named(0)));
    Extent depth = named(1), columns = named(2);
    if (random_percent(random, 40)) {
        text_format(body, "  h[%si < n, o < p] = %s\n", rest,
                    write_matmul_layer(writer, row, depth, columns, false));
        row = WRITE(writer, "h[%si, k]", rest);
        depth = columns;
        columns = named(1);
    }
    text_format(body, "  y[%si, o] = %s\n", rest, write_matmul_layer(writer, row, depth, columns, true));
    return add_output(writer, "y", WRITE(writer, "%sn, %s", rest, extent_text(writer, columns)));
}

typedef struct {
    const char *name, *height, *width;
    int channels;
    bool is_channels_last;
} Image;

static const char *image_axes(const OpWriter *writer, const Image *image, const char *batch,
                              const char *channel, const char *row, const char *column)
{
    return image->is_channels_last ? WRITE(writer, "%s, %s, %s, %s", batch, row, column, channel)
                                   : WRITE(writer, "%s, %s, %s, %s", batch, channel, row, column);
}

static int random_channels(Random *random)
{
    static const int counts[] = {3, 8, 16, 16, 20, 32, 36};
    return RANDOM_PICK(random, counts);
}

/* Plain, in two groups, or depthwise. */
static Image write_convolution_layer(OpWriter *writer, Text *body, Image from, const char *name, bool is_last)
{
    static const int windows[] = {1, 2, 3, 3, 3};
    Random *random = writer->random;
    int window = RANDOM_PICK(random, windows), stride = random_percent(random, 70) ? 1 : 2;
    int dilation = random_percent(random, 85) ? 1 : 2, left = random_below(random, window);
    Image to = {name, WRITE(writer, "(%s + %d) / %d", from.height, stride - 1, stride),
                WRITE(writer, "(%s + %d) / %d", from.width, stride - 1, stride), random_channels(random),
                from.is_channels_last};
    int depth = from.channels, grouping = random_below(random, 6);
    const char *channel = "c";
    if (grouping == 0) {
        to.channels = from.channels, depth = 1;
        channel = "o";
    } else if (grouping == 1 && from.channels % 2 == 0 && to.channels % 2 == 0) {
        depth /= 2;
        channel = WRITE(writer, "o / %d * %d + c", to.channels / 2, depth);
    }
    const char *place =
        image_axes(writer, &from, "b", channel, WRITE(writer, "i * %d + u * %d - %d", stride, dilation, left),
                   WRITE(writer, "j * %d + v * %d - %d", stride, dilation, left));
    const char *filter = OPERAND(writer, number(to.channels), number(depth), number(window), number(window));
    const char *sum = WRITE(writer, "sum[c < %d, u < %d, v < %d](pad(%s[%s], 0) * %s[o, c, u, v])", depth,
                            window, window, from.name, place, filter);
    const char *ranges = image_axes(writer, &to, "b < n", WRITE(writer, "o < %d", to.channels),
                                    WRITE(writer, "i < %s", to.height), WRITE(writer, "j < %s", to.width));
    text_format(body, "  %s[%s] = %s\n", name, ranges,
                with_epilogue(writer, sum, number(to.channels), is_last));
    return to;
}

const char *write_convolutions(OpWriter *writer, Text *body)
{
    Random *random = writer->random;
    int64_t *sizes = writer->op->sizes.named;
    sizes[0] = random_percent(random, 75) ? 1 : 2;
    sizes[1] = random_between(random, 1, 6);
    sizes[2] = random_between(random, 2, 17);
    Image image = {.height = "m", .width = "p", .channels = random_channels(random)};
    image.is_channels_last = random_percent(random, 30);
    image.name = image.is_channels_last
                     ? OPERAND(writer, named(0), named(1), named(2), number(image.channels))
                     : OPERAND(writer, named(0), number(image.channels), named(1), named(2));
    if (random_percent(random, 50))
        image = write_convolution_layer(writer, body, image, "h", false);
    image = write_convolution_layer(writer, body, image, "y", true);
    return add_output(
        writer, "y",
        image_axes(writer, &image, "n", WRITE(writer, "%d", image.channels), image.height, image.width));
}
