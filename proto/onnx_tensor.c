#include "proto/onnx_tensor.h"

#include <inttypes.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a file's elements are used where they lie");

static const int codes[DTYPE_COUNT] = {
    [DTYPE_F32] = 1,  [DTYPE_U8] = 2,   [DTYPE_I8] = 3,    [DTYPE_U16] = 4,  [DTYPE_I16] = 5,
    [DTYPE_I32] = 6,  [DTYPE_I64] = 7,  [DTYPE_BOOL] = 9,  [DTYPE_F16] = 10, [DTYPE_F64] = 11,
    [DTYPE_U32] = 12, [DTYPE_U64] = 13, [DTYPE_BF16] = 16,
};

int onnx_element_code(DType type)
{
    return codes[type];
}

Status onnx_element_type(int64_t code, DType *out_type)
{
    enum { STRING_CODE = 8 };
    for (DType type = 0; type < DTYPE_COUNT; type++) {
        if (codes[type] == code) {
            *out_type = type;
            return OK;
        }
    }
    if (code <= 0)
        return status_error(STATUS_INVALID_ARGUMENT, "no element type is given");
    if (code == STRING_CODE)
        return status_error(STATUS_UNIMPLEMENTED, "tensors of strings");
    return status_error(STATUS_UNIMPLEMENTED, "element type %" PRId64, code);
}

static Status check_stored_bytes(Arena *arena, const Tensor *tensor, uint64_t stored)
{
    if (stored == (uint64_t)tensor_bytes(tensor))
        return OK;
    Text type = {.arena = arena};
    tensor_print_type(&type, tensor);
    return status_error(STATUS_INVALID_ARGUMENT, "%s needs %" PRId64 " bytes, but the file holds %" PRIu64,
                        text_string(&type), tensor_bytes(tensor), stored);
}

/* A writer may cut a repeated field into pieces, though hardly any does. */
static Status read_spans(Arena *arena, Bytes file, Onnx__Span *const *spans, size_t count, Tensor *tensor)
{
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += spans[i]->size;
    TRY(check_stored_bytes(arena, tensor, total));
    if (count == 1) {
        tensor->data = (void *)((const char *)file.data + spans[0]->offset);
        return OK;
    }
    char *end = tensor->data = arena_alloc(arena, total);
    for (size_t i = 0; i < count; i++)
        end = mempcpy(end, (const char *)file.data + spans[i]->offset, spans[i]->size);
    return OK;
}

/* Each element is the low bytes of an integer that is `width` bytes wide. */
static Status read_integers(Arena *arena, const void *integers, size_t count, size_t width, Tensor *tensor)
{
    size_t size = (size_t)dtype_size(tensor->type);
    TRY(check_stored_bytes(arena, tensor, count * size));
    char *end = tensor->data = arena_alloc(arena, count * size);
    for (size_t i = 0; i < count; i++)
        end = mempcpy(end, (const char *)integers + i * width, size);
    return OK;
}

static Status read_elements(Arena *arena, Bytes file, const Onnx__Tensor *stored, Tensor *tensor)
{
    if (stored->has_dense_data) {
        tensor->data = stored->dense_data.data;
        return check_stored_bytes(arena, tensor, stored->dense_data.len);
    }
    if (stored->n_raw_data > 0)
        return read_spans(arena, file, &stored->raw_data[stored->n_raw_data - 1], 1, tensor);
    switch (tensor->type) {
    case DTYPE_F32: return read_spans(arena, file, stored->float_data, stored->n_float_data, tensor);
    case DTYPE_F64: return read_spans(arena, file, stored->double_data, stored->n_double_data, tensor);
    case DTYPE_I64: return read_integers(arena, stored->int64_data, stored->n_int64_data, 8, tensor);
    case DTYPE_U32:
    case DTYPE_U64: return read_integers(arena, stored->uint64_data, stored->n_uint64_data, 8, tensor);
    default: return read_integers(arena, stored->int32_data, stored->n_int32_data, 4, tensor);
    }
}

Status onnx_tensor_describe(const Onnx__Tensor *stored, Tensor *out_tensor)
{
    if (stored->n_dims > MAX_RANK)
        return status_error(STATUS_UNIMPLEMENTED, "tensors of more than %d axes", MAX_RANK);
    *out_tensor = (Tensor){.name = stored->name, .rank = (int)stored->n_dims};
    TRY(onnx_element_type(stored->element_type, &out_tensor->type));
    for (int axis = 0; axis < out_tensor->rank; axis++)
        out_tensor->shape[axis] = stored->dims[axis];
    if (tensor_bytes(out_tensor) < 0)
        return status_error(STATUS_INVALID_ARGUMENT, "a size is negative or too large");
    return OK;
}

Status onnx_tensor_read(Arena *arena, Bytes file, const Onnx__Tensor *stored, Tensor *out_tensor)
{
    if (stored->is_external)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "its elements are in an external file; save them inside it");
    TRY(onnx_tensor_describe(stored, out_tensor));
    return read_elements(arena, file, stored, out_tensor);
}
