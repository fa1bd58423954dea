#include "client/computectl/outputs.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "client/computectl/elements.h"
#include "client/computectl/npy.h"
#include "common/file.h"

enum { LARGEST_SHOWN_WHOLE = 32, FIRST_FEW = 4, LONGEST_STEM = 200 };

static void print_nested(Text *text, const Tensor *tensor, int axis, int64_t *next)
{
    if (axis == tensor->rank) {
        element_print(text, tensor, (*next)++);
        return;
    }
    text_format(text, "[");
    for (int64_t index = 0; index < tensor->shape[axis]; index++) {
        text_format(text, "%s", index ? ", " : "");
        print_nested(text, tensor, axis + 1, next);
    }
    text_format(text, "]");
}

static void print_range(Text *text, const Tensor *tensor)
{
    int64_t count = tensor_count(tensor), not_numbers = 0;
    double lowest = INFINITY, highest = -INFINITY, total = 0;
    for (int64_t index = 0; index < count; index++) {
        double value = element_value(tensor, index);
        not_numbers += isnan(value) != 0;
        total += isnan(value) ? 0 : value;
        lowest = fmin(lowest, value);
        highest = fmax(highest, value);
    }
    if (not_numbers < count)
        text_format(text, "  min %g  max %g  mean %g", lowest, highest,
                    total / (double)(count - not_numbers));
    if (not_numbers)
        text_format(text, "  %" PRId64 " NaN", not_numbers);
}

void output_summarise(Text *text, const Tensor *tensor)
{
    int64_t count = tensor_count(tensor);
    if (count == 0) {
        text_format(text, "[]");
    } else if (count <= LARGEST_SHOWN_WHOLE) {
        print_nested(text, tensor, 0, &(int64_t){0});
    } else {
        for (int index = 0; index < FIRST_FEW; index++) {
            element_print(text, tensor, index);
            text_format(text, ", ");
        }
        text_format(text, "...");
        print_range(text, tensor);
    }
}

static bool is_taken(const char *name, const char *const *names, int count)
{
    for (int index = 0; index < count; index++)
        if (!strcmp(names[index], name))
            return true;
    return false;
}

const char **output_file_names(Arena *arena, const Tensor *tensors, int count)
{
    const char **names = NEW_ARRAY(arena, const char *, count);
    for (int index = 0; index < count; index++) {
        char *stem =
            arena_format(arena, "%.*s", LONGEST_STEM, *tensors[index].name ? tensors[index].name : "_");
        for (char *letter = stem; *letter; letter++)
            if (*letter == '/' || (letter == stem && *letter == '.'))
                *letter = '_';
        names[index] = arena_format(arena, "%s.npy", stem);
        for (int repeat = 2; is_taken(names[index], names, index); repeat++)
            names[index] = arena_format(arena, "%s_%d.npy", stem, repeat);
    }
    return names;
}

Status output_write(Arena *arena, const char *path, const Tensor *tensor)
{
    NpyFile npy = npy_encode(arena, tensor);
    bool cleared = unlink(path) == 0 || errno == ENOENT;
    int file = cleared ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666) : -1;
    if (file < 0)
        return status_from_errno(errno, "cannot write %s", path);
    Status status = file_write_open(file, path, npy.header);
    if (!status)
        status = file_write_open(file, path, npy.data);
    if (close(file) != 0 && !status)
        status = status_from_errno(errno, "cannot write %s", path);
    if (status)
        unlink(path);
    return status;
}

Status output_view(const ComputeTensor *output, Tensor *out_tensor)
{
    out_tensor->name = compute_tensor_name(output);
    out_tensor->rank = compute_tensor_rank(output);
    out_tensor->data = (void *)compute_tensor_data(output);
    if (!dtype_from_name(compute_tensor_type(output), &out_tensor->type) || out_tensor->rank > MAX_RANK)
        return status_error(STATUS_UNIMPLEMENTED, "output \"%s\" needs a newer computectl", out_tensor->name);
    memcpy(out_tensor->shape, compute_tensor_shape(output),
           sizeof *out_tensor->shape * (size_t)out_tensor->rank);
    return OK;
}

json_t *shape_to_json(const Tensor *tensor)
{
    json_t *shape = json_array();
    for (int axis = 0; axis < tensor->rank; axis++)
        json_array_append_new(shape, json_integer(tensor->shape[axis]));
    return shape;
}
