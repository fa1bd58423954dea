#include "compiler/onnx/support/window.h"

#include <inttypes.h>

/* Keeps the product of any two of a window's numbers from overflowing. */
enum { MAX_WINDOW_NUMBER = 1 << 30 };

/* Reads an attribute of `count` numbers that are at least `least`, which is also their default. */
static Status read_numbers(const Node *node, const char *name, int count, int64_t least, int64_t *out_numbers)
{
    const Onnx__Attribute *attribute = node_attribute(node, name);
    if (attribute && attribute->n_integers != (size_t)count)
        return node_invalid("%s: expected %d numbers, got %zu", name, count, attribute->n_integers);
    for (int i = 0; i < count; i++) {
        out_numbers[i] = attribute ? attribute->integers[i] : least;
        if (out_numbers[i] < least || out_numbers[i] > MAX_WINDOW_NUMBER)
            return node_invalid("%s: expected numbers from %" PRId64 " to %d, got %" PRId64, name, least,
                                MAX_WINDOW_NUMBER, out_numbers[i]);
    }
    return OK;
}

static Status spatial_rank(const Node *node, int *out_rank)
{
    *out_rank = node->inputs[0]->rank - FIRST_SPATIAL_AXIS;
    if (*out_rank > 0)
        return OK;
    return node_invalid(
        "input \"%s\": expected a batch, channels and at least one more axis, got the shape %s",
        node->inputs[0]->name, tuple_text(node->arena, shape_of(node->inputs[0])));
}

Status window_read_kernel(const Node *node, Tuple *out_kernel)
{
    *out_kernel = (Tuple){0};
    if (!node_attribute(node, "kernel_shape"))
        return OK;
    int rank = 0;
    int64_t sizes[MAX_RANK] = {0};
    TRY(spatial_rank(node, &rank));
    TRY(read_numbers(node, "kernel_shape", rank, 1, sizes));
    for (int i = 0; i < rank; i++)
        tuple_push(out_kernel, expr_index(node->pool, sizes[i]));
    return OK;
}

static const Expr *span_of(const Window *window, int i)
{
    return expr_add_by(expr_mul_by(expr_add_by(window->kernel.at[i], -1), window->axes[i].dilation), 1);
}

static const Expr *reach_of(const WindowAxis *axis, const Expr *places, const Expr *span)
{
    return expr_add(expr_mul_by(expr_add_by(places, -1), axis->stride), span);
}

static bool pads_to_same(const Node *node)
{
    return node_says(node, "auto_pad", "SAME_UPPER") || node_says(node, "auto_pad", "SAME_LOWER");
}

static void share_padding(const Node *node, WindowAxis *axis, const Expr *total)
{
    if (node_is_negative(node, total))
        total = expr_index(node->pool, 0);
    const Expr *lesser_half = expr_div_by(total, 2);
    axis->before = node_says(node, "auto_pad", "SAME_UPPER") ? lesser_half : expr_sub(total, lesser_half);
    axis->after = expr_sub(total, axis->before);
}

static const Expr *count_places(const Node *node, WindowAxis *axis, const Expr *span)
{
    if (pads_to_same(node)) {
        const Expr *places = expr_ceil_div_by(axis->size, axis->stride);
        share_padding(node, axis, expr_sub(reach_of(axis, places, span), axis->size));
        return places;
    }
    const Expr *input_end = expr_add(axis->before, axis->size);
    const Expr *slack = expr_sub(expr_add(input_end, axis->after), span);
    if (!node_integer(node, "ceil_mode", 0))
        return expr_add_by(expr_div_by(slack, axis->stride), 1);
    /* Rounding up never adds a window that starts beyond the input. */
    const Expr *last = expr_ceil_div_by(slack, axis->stride);
    return node_less(node, expr_mul_by(last, axis->stride), input_end) ? expr_add_by(last, 1) : last;
}

static Status place_kernel(const Node *node, Window *window, int i)
{
    WindowAxis *axis = &window->axes[i];
    const Expr *span = span_of(window, i), *places = count_places(node, axis, span);
    if (!node_less(node, expr_index(node->pool, 0), places))
        return node_invalid("on axis %d the kernel spans %" PRId64 ", more than the padded input of shape %s",
                            FIRST_SPATIAL_AXIS + i, graph_value(span),
                            tuple_text(node->arena, shape_of(node->inputs[0])));
    tuple_push(&window->places, places);
    axis->reach = reach_of(axis, places, span);
    axis->passes_end = (!expr_is(axis->after, 0) || node_integer(node, "ceil_mode", 0)) &&
                       !expr_is(expr_less_equal(axis->reach, expr_add(axis->before, axis->size)), true);
    return OK;
}

/* Fills in what the attributes say outright. */
static Status read_attributes(const Node *node, int rank, Tuple kernel, Window *out_window)
{
    if (kernel.count != rank)
        return node_invalid("expected a kernel of %d axes, got %s", rank, tuple_text(node->arena, kernel));
    int64_t strides[MAX_RANK] = {0}, dilations[MAX_RANK] = {0}, pads[2 * MAX_RANK] = {0};
    TRY(read_numbers(node, "strides", rank, 1, strides));
    TRY(read_numbers(node, "dilations", rank, 1, dilations));
    if (!node_says(node, "auto_pad", "VALID"))
        TRY(read_numbers(node, "pads", 2 * rank, 0, pads));
    *out_window = (Window){.kernel = kernel};
    for (int i = 0; i < rank; i++) {
        if (!node_less(node, expr_index(node->pool, 0), kernel.at[i]) ||
            graph_value(kernel.at[i]) > MAX_WINDOW_NUMBER)
            return node_invalid("the kernel %s is empty or too large", tuple_text(node->arena, kernel));
        out_window->axes[i] = (WindowAxis){
            .stride = strides[i],
            .dilation = dilations[i],
            .before = expr_index(node->pool, pads[i]),
            .after = expr_index(node->pool, pads[rank + i]),
        };
    }
    return OK;
}

Status window_lay(const Node *node, Tuple sizes, Tuple kernel, Window *out_window)
{
    TRY(read_attributes(node, sizes.count, kernel, out_window));
    for (int i = 0; i < sizes.count; i++) {
        out_window->axes[i].size = sizes.at[i];
        TRY(place_kernel(node, out_window, i));
    }
    return OK;
}

Status window_read(const Node *node, Tuple kernel, Window *out_window)
{
    int rank = 0;
    TRY(spatial_rank(node, &rank));
    return window_lay(node, tuple_from(shape_of(node->inputs[0]), FIRST_SPATIAL_AXIS), kernel, out_window);
}

/* Some exporters put the batch and the channels in output_shape too. */
static Status read_asked_size(const Node *node, const Window *window, int i, const Expr **out_size)
{
    const Onnx__Attribute *shape = node_attribute(node, "output_shape");
    int rank = window->kernel.count;
    *out_size = pads_to_same(node) ? expr_mul_by(window->places.at[i], window->axes[i].stride) : NULL;
    if (!shape)
        return OK;
    int skipped = shape->n_integers == (size_t)rank + FIRST_SPATIAL_AXIS ? FIRST_SPATIAL_AXIS : 0;
    int64_t sizes[MAX_RANK] = {0};
    TRY(read_numbers(node, "output_shape", skipped + rank, 0, sizes));
    *out_size = expr_index(node->pool, sizes[skipped + i]);
    return OK;
}

Status window_read_backwards(const Node *node, Tuple kernel, Window *out_window)
{
    int rank = 0;
    int64_t extras[MAX_RANK] = {0};
    TRY(spatial_rank(node, &rank));
    TRY(read_attributes(node, rank, kernel, out_window));
    TRY(read_numbers(node, "output_padding", rank, 0, extras));
    out_window->places = tuple_from(shape_of(node->inputs[0]), FIRST_SPATIAL_AXIS);
    for (int i = 0; i < rank; i++) {
        WindowAxis *axis = &out_window->axes[i];
        TRY(node_check_shape(node, TUPLE(out_window->places.at[i], expr_index(node->pool, axis->stride))));
        axis->reach = reach_of(axis, out_window->places.at[i], span_of(out_window, i));
        const Expr *whole = expr_add_by(axis->reach, extras[i]);
        TRY(read_asked_size(node, out_window, i, &axis->size));
        if (axis->size)
            share_padding(node, axis, expr_sub(whole, axis->size));
        else
            axis->size = expr_sub(whole, expr_add(axis->before, axis->after));
    }
    return node_check_shape(node, window_sizes(out_window));
}

Tuple window_sizes(const Window *window)
{
    Tuple sizes = {0};
    for (int i = 0; i < window->kernel.count; i++)
        tuple_push(&sizes, window->axes[i].size);
    return sizes;
}

Stage *window_pad(Node *node, const Window *window, Stage *input, const Expr *fill)
{
    Tuple shape = shape_of(input);
    bool is_padded = false;
    for (int i = 0; i < window->kernel.count; i++) {
        shape.at[FIRST_SPATIAL_AXIS + i] = window->axes[i].reach;
        is_padded |= window->axes[i].passes_end || !expr_is(window->axes[i].before, 0);
    }
    if (!is_padded)
        return input;
    Stage *padded = node_helper(node, "padded", input->type, shape);
    Tuple source = axes_of(padded);
    const Expr *is_inside = window_covers(window, tuple_from(source, FIRST_SPATIAL_AXIS), false);
    for (int i = 0; i < window->kernel.count; i++)
        source.at[FIRST_SPATIAL_AXIS + i] =
            expr_sub(source.at[FIRST_SPATIAL_AXIS + i], window->axes[i].before);
    return node_define(node, padded, expr_select(is_inside, read_at(input, source), fill));
}

Tuple window_position(const Window *window, Tuple place, Tuple tap)
{
    Tuple position = {0};
    for (int i = 0; i < place.count; i++)
        tuple_push(&position, expr_add(expr_mul_by(place.at[i], window->axes[i].stride),
                                       expr_mul_by(tap.at[i], window->axes[i].dilation)));
    return position;
}

const Expr *window_covers(const Window *window, Tuple position, bool counts_padding)
{
    const Expr *covers = expr_bool(window->kernel.at[0]->pool, true);
    for (int i = 0; i < position.count; i++) {
        const WindowAxis *axis = &window->axes[i];
        const Expr *end = expr_add(axis->before, axis->size);
        if (!counts_padding && !expr_is(axis->before, 0))
            covers = expr_and(covers, expr_less_equal(axis->before, position.at[i]));
        if (axis->passes_end)
            covers = expr_and(covers,
                              expr_less(position.at[i], counts_padding ? expr_add(end, axis->after) : end));
    }
    return covers;
}
