#include "client/computectl/input.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "client/computectl/elements.h"
#include "client/computectl/tensor_file.h"

static Status parse_sizes(const char *text, Tensor *tensor)
{
    for (text += strspn(text, " "); strcmp(text, "]") != 0; text += strspn(text, " ")) {
        if (tensor->rank == MAX_RANK)
            return status_error(STATUS_INVALID_ARGUMENT, "a tensor has at most %d axes", MAX_RANK);
        bool separated = tensor->rank == 0 || *text++ == ',';
        if (!separated || !isdigit((unsigned char)text[strspn(text, " ")]))
            return status_error(STATUS_INVALID_ARGUMENT, "expected sizes between commas, as in f32[2,3]");
        char *end = NULL;
        tensor->shape[tensor->rank++] = strtoll(text, &end, 10);
        text = end;
    }
    if (tensor_bytes(tensor) < 0)
        return status_error(STATUS_INVALID_ARGUMENT, "the sizes are too large");
    return OK;
}

static Status parse_random(Arena *arena, const char *value, Input *input)
{
    const char *bracket = strchr(value, '[');
    const char *type = arena_string(arena, value, (size_t)(bracket - value));
    input->kind = INPUT_RANDOM;
    input->random = (Tensor){.name = input->name};
    if (dtype_from_name(type, &input->random.type))
        return parse_sizes(bracket + 1, &input->random);
#define X(id, name, wire, bytes, kind) " " name
    return status_error(STATUS_INVALID_ARGUMENT, "no type \"%s\"; there are:" DTYPES(X), type);
#undef X
}

static Status parse_value(Arena *arena, const char *value, Input *input)
{
    if (strchr(value, '[') && value[strlen(value) - 1] == ']')
        return parse_random(arena, value, input);
    if (!strcmp(value, "true") || !strcmp(value, "false")) {
        input->kind = INPUT_BOOL;
        input->truth = *value == 't';
        return OK;
    }
    char *end = NULL;
    errno = 0;
    input->kind = INPUT_INTEGER;
    input->integer = strtoll(value, &end, 10);
    if (!*end)
        return errno ? status_error(STATUS_INVALID_ARGUMENT, "the integer does not fit in 64 bits") : OK;
    input->kind = INPUT_FLOAT;
    input->real = strtod(value, &end);
    if (*end) {
        input->kind = INPUT_FILE;
        input->path = value;
    }
    return OK;
}

Status input_parse(Arena *arena, const char *operand, Input *out_input)
{
    const char *equals = strchr(operand, '=');
    if (!equals && tensor_file_has_names(operand)) {
        *out_input = (Input){.kind = INPUT_NAMED_TENSORS, .path = operand};
        return OK;
    }
    if (!equals || equals == operand || !equals[1])
        return status_error(STATUS_INVALID_ARGUMENT,
                            "\"%s\": expected name=file.npy, name=f32[2,3], name=NUMBER or file.npz",
                            operand);
    *out_input = (Input){.name = arena_string(arena, operand, (size_t)(equals - operand))};
    return status_context(parse_value(arena, equals + 1, out_input), "\"%s\"", operand);
}

Status input_tensor(Arena *arena, const Input *input, int64_t data_limit, Tensor *out_tensor)
{
    if (input->kind == INPUT_FILE)
        return tensor_file_read(arena, input->path, input->name, out_tensor);
    *out_tensor = input->random;
    if (tensor_bytes(out_tensor) <= data_limit) {
        out_tensor->data = arena_alloc(arena, (size_t)tensor_bytes(out_tensor));
        elements_fill_random(out_tensor);
    }
    return OK;
}
