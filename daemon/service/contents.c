#include "daemon/service/contents.h"

#include <inttypes.h>
#include <string.h>

typedef Inference__InferTensorContents Contents;

typedef struct {
    const char *name; /* NULL if the type has no field */
    void *values;
    size_t count;
    int value_size;
} Field;

#define FIELD(contents, name) \
    ((Field){#name, (contents)->name, (contents)->n_##name, sizeof *(contents)->name})

static Field field_for(const Contents *contents, DType type)
{
    bool is_wide = dtype_size(type) == 8;
    switch (dtype_kind(type)) {
    case NUMBER_BOOL: return FIELD(contents, bool_contents);
    case NUMBER_SIGNED: return is_wide ? FIELD(contents, int64_contents) : FIELD(contents, int_contents);
    case NUMBER_UNSIGNED: return is_wide ? FIELD(contents, uint64_contents) : FIELD(contents, uint_contents);
    case NUMBER_FLOAT: break;
    }
    if (is_wide)
        return FIELD(contents, fp64_contents);
    return type == DTYPE_F32 ? FIELD(contents, fp32_contents) : (Field){0};
}

static size_t count_values(const Contents *contents)
{
    return contents->n_bool_contents + contents->n_int_contents + contents->n_int64_contents +
           contents->n_uint_contents + contents->n_uint64_contents + contents->n_fp32_contents +
           contents->n_fp64_contents;
}

bool contents_are_present(const Contents *contents)
{
    return contents && count_values(contents) > 0;
}

/* Packs 32-bit values into one or two bytes each. Like the wire, we are little-endian. */
static Status narrow(Arena *arena, Field field, Tensor *tensor)
{
    int size = dtype_size(tensor->type);
    bool is_signed = dtype_kind(tensor->type) == NUMBER_SIGNED;
    int64_t span = INT64_C(1) << (8 * size), least = is_signed ? -span / 2 : 0;
    char *data = arena_alloc(arena, field.count * size);
    for (size_t i = 0; i < field.count; i++) {
        int64_t value =
            is_signed ? (int64_t)((int32_t *)field.values)[i] : (int64_t)((uint32_t *)field.values)[i];
        if (value < least || value >= least + span)
            return status_error(STATUS_INVALID_ARGUMENT,
                                "element %zu is %" PRId64 ", which does not fit in %s", i, value,
                                dtype_name(tensor->type));
        memcpy(data + i * size, &value, size);
    }
    tensor->data = data;
    return OK;
}

Status contents_convert(Arena *arena, const Contents *contents, Tensor *tensor)
{
    Field field = field_for(contents, tensor->type);
    if (!field.name)
        return status_error(STATUS_INVALID_ARGUMENT, "%s must be sent as raw contents",
                            dtype_name(tensor->type));
    if (field.count != count_values(contents))
        return status_error(STATUS_INVALID_ARGUMENT, "the values of %s belong in %s",
                            dtype_name(tensor->type), field.name);
    if ((int64_t)field.count != tensor_count(tensor))
        return status_error(STATUS_INVALID_ARGUMENT, "expected %" PRId64 " values in %s, got %zu",
                            tensor_count(tensor), field.name, field.count);
    if (field.value_size != dtype_size(tensor->type))
        return narrow(arena, field, tensor);
    tensor->data = field.values;
    return OK;
}
