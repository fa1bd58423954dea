#include "client/computectl/training/column.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "client/computectl/elements.h"

static int64_t row_width(const Tensor *tensor)
{
    return tensor_count(tensor) / tensor->shape[0];
}

/* ---- Shapes ---- */

/* A row's sizes, without those that are 1. */
static Tensor squeezed_row(const Tensor *tensor)
{
    Tensor row = {0};
    for (int axis = 1; axis < tensor->rank; axis++)
        if (tensor->shape[axis] != 1)
            row.shape[row.rank++] = tensor->shape[axis];
    return row;
}

static bool sizes_agree(const Tensor *given, const Declared *declared, int first_axis)
{
    for (int axis = first_axis; axis < declared->rank && given->rank == declared->rank; axis++)
        if (declared->shape[axis] >= 0 && declared->shape[axis] != given->shape[axis])
            return false;
    return given->rank == declared->rank;
}

/* Axes of 1 come and go, and a flat row stands for any of its size. Nothing else is reshaped, since rows of
 * [32, 32, 3] for a model that takes [3, 32, 32] need transposing. */
static bool fit_shape(const Declared *declared, Tensor *taken)
{
    if (declared->rank < 0 || sizes_agree(taken, declared, 1))
        return true;
    Tensor given = squeezed_row(taken), wanted = squeezed_row(declared);
    if (sizes_agree(&given, &wanted, 0))
        wanted = given;
    else if ((given.rank > 1 && wanted.rank > 1) || tensor_count(&given) != tensor_count(&wanted))
        return false;
    taken->rank = declared->rank;
    for (int axis = 1, next = 0; axis < declared->rank; axis++)
        taken->shape[axis] = declared->shape[axis] == 1 ? 1 : wanted.shape[next++];
    return declared->rank > 0;
}

static const char *describe(Arena *arena, const Tensor *tensor)
{
    Text text = {.arena = arena};
    text_format(&text, "%s[", dtype_name(tensor->type));
    for (int axis = 0; axis < tensor->rank; axis++)
        text_format(&text, "%s%s", axis ? ", " : "",
                    tensor->shape[axis] < 0 ? "any" : arena_format(arena, "%" PRId64, tensor->shape[axis]));
    text_format(&text, "%s]", tensor->rank < 0 ? "..." : "");
    return text_string(&text);
}

/* ---- Values ---- */

static Status refuse_element(Arena *arena, const Column *column, int64_t index, const char *expected)
{
    Text value = {.arena = arena};
    element_print(&value, &column->stored, index);
    return status_error(STATUS_INVALID_ARGUMENT,
                        "%s: row %" PRId64 " (counting from 0) holds %s; expected %s", column->path,
                        index / row_width(&column->stored), text_string(&value), expected);
}

/* The first element that is not a whole number in [lowest, end), or -1. */
static int64_t find_outside(const Tensor *tensor, double lowest, double end)
{
    for (int64_t index = 0, count = tensor_count(tensor); index < count; index++) {
        double value = element_value(tensor, index);
        if (!(value >= lowest && value < end) || value != floor(value))
            return index;
    }
    return -1;
}

static Status check_convertible(Arena *arena, const Column *column)
{
    DType type = column->taken.type;
    if (type == column->stored.type || dtype_is_float(type))
        return OK;
    bool is_signed = dtype_kind(type) == NUMBER_SIGNED;
    double end = type == DTYPE_BOOL ? 2 : ldexp(1, 8 * dtype_size(type) - is_signed);
    int64_t index = find_outside(&column->stored, is_signed ? -end : 0, end);
    return index < 0 ? OK
                     : refuse_element(arena, column, index,
                                      arena_format(arena, "a value that %s can hold", dtype_name(type)));
}

/* ---- Fitting ---- */

static Status fit(Arena *arena, Column *column, const Declared *declared, const char *role,
                  const char *advice)
{
    const char *held = describe(arena, &column->stored);
    if (column->stored.rank == 0 || tensor_count(&column->stored) == 0)
        return status_error(STATUS_INVALID_ARGUMENT, "%s: expected a row for each example, got %s",
                            column->path, held);
    column->taken = column->stored;
    column->taken.type = declared->type;
    column->taken.data = NULL;
    if (!fit_shape(declared, &column->taken))
        return status_error(STATUS_INVALID_ARGUMENT, "%s: expected %s for %s \"%s\", got %s%s", column->path,
                            describe(arena, declared), role, declared->name, held, advice);
    return OK;
}

Status column_fit_input(Arena *arena, Column *column, const Declared *input)
{
    column->scales_pixels = column->stored.type == DTYPE_U8 && dtype_is_float(input->type);
    TRY(fit(arena, column, input, "the input", ""));
    return check_convertible(arena, column);
}

Status column_fit_targets(Arena *arena, Column *column, const Declared *output)
{
    if (column->stored.type == DTYPE_U8)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "%s: targets of u8 could be pixels or plain numbers; save them as floats",
                            column->path);
    Declared targets = *output;
    targets.type = DTYPE_F32;
    return fit(arena, column, &targets, "the targets of", "");
}

Status column_fit_labels(Arena *arena, Column *column, const Declared *logits)
{
    if (logits->rank < 2)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "the output \"%s\" is %s, which has no axis of classes; give --loss mse",
                            logits->name, describe(arena, logits));
    Declared labels = *logits;
    labels.type = DTYPE_I64;
    int64_t classes = labels.shape[--labels.rank];
    TRY(fit(arena, column, &labels, "the class numbers of",
            "; take the argmax of one-hot rows, or give --loss mse for targets"));
    int64_t index = find_outside(&column->stored, 0, (double)classes);
    if (index < 0)
        return OK;
    const char *advice = dtype_is_float(column->stored.type) ? ", or --loss mse for targets" : "";
    return refuse_element(
        arena, column, index,
        arena_format(arena, "a label in the range 0 to %" PRId64 "%s", classes - 1, advice));
}

/* ---- Rows ---- */

size_t column_row_bytes(const Column *column)
{
    return (size_t)(row_width(&column->stored) * dtype_size(column->taken.type));
}

static double taken_value(const Column *column, int64_t index)
{
    double value = element_value(&column->stored, index);
    return column->scales_pixels ? value / UINT8_MAX : value;
}

/* The usual conversion, which must keep up with a small model's steps. */
static void scale_pixels(const uint8_t *pixels, int64_t count, float *out_values)
{
    static float values[UINT8_MAX + 1];
    if (values[1] == 0)
        for (int pixel = 1; pixel <= UINT8_MAX; pixel++)
            values[pixel] = (float)pixel / UINT8_MAX;
    for (int64_t index = 0; index < count; index++)
        out_values[index] = values[pixels[index]];
}

void column_gather(const Column *column, const int64_t *rows, int64_t count, void *out_data)
{
    int64_t width = row_width(&column->stored);
    size_t bytes = column_row_bytes(column);
    Tensor place = {.type = column->taken.type, .data = out_data};
    for (const int64_t *row = rows; row < rows + count; row++, place.data = (char *)place.data + bytes) {
        const void *source = (char *)column->stored.data + *row * width * dtype_size(column->stored.type);
        if (column->stored.type == place.type)
            memcpy(place.data, source, bytes);
        else if (column->scales_pixels && place.type == DTYPE_F32)
            scale_pixels(source, width, place.data);
        else
            for (int64_t index = 0; index < width; index++)
                element_set(&place, index, taken_value(column, *row * width + index));
    }
}

bool column_row_is_finite(const Column *column, int64_t row)
{
    int64_t width = row_width(&column->stored);
    Tensor converted = {.type = column->taken.type, .data = &(double){0}};
    for (int64_t index = row * width; index < (row + 1) * width && dtype_is_float(converted.type); index++) {
        element_set(&converted, 0, taken_value(column, index));
        if (!isfinite(element_value(&converted, 0)))
            return false;
    }
    return true;
}
