/* A file is a magic string, a version, the header's length, the header, and the elements. The header is a
 * Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (3, 3), } */
#include "client/computectl/npy.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/computectl/elements.h"

static const char MAGIC[] = "\x93NUMPY";
static const char KIND_LETTERS[] = {
    [NUMBER_BOOL] = 'b', [NUMBER_SIGNED] = 'i', [NUMBER_UNSIGNED] = 'u', [NUMBER_FLOAT] = 'f'};

enum { MAGIC_BYTES = sizeof MAGIC - 1, LENGTH_OFFSET = MAGIC_BYTES + 2, HEADER_ALIGNMENT = 64 };

static const char *type_code(Arena *arena, DType type)
{
    return type == DTYPE_BF16 ? "V2"
                              : arena_format(arena, "%c%d", KIND_LETTERS[dtype_kind(type)], dtype_size(type));
}

static Status split_file(Arena *arena, Bytes file, const char **out_header, size_t *out_end)
{
    const uint8_t *bytes = file.data;
    if (file.size < LENGTH_OFFSET || memcmp(bytes, MAGIC, MAGIC_BYTES) != 0)
        return status_error(STATUS_INVALID_ARGUMENT, "not a .npy file; write one with numpy.save");
    int version = bytes[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return status_error(STATUS_INVALID_ARGUMENT, "expected .npy version 1, 2 or 3, got %d", version);
    size_t start = LENGTH_OFFSET + (version == 1 ? 2 : 4), length = 0;
    for (size_t at = start; at > LENGTH_OFFSET && start <= file.size; at--)
        length = length << 8 | bytes[at - 1];
    if (start + length > file.size)
        return status_error(STATUS_INVALID_ARGUMENT, "the file ends inside its header");
    *out_header = arena_string(arena, (const char *)bytes + start, length);
    *out_end = start + length;
    return OK;
}

/* What follows `'key':`, or "" if the header lacks it. */
static const char *find_value(const char *header, const char *key)
{
    const char *found = strstr(header, key);
    return found ? found + strlen(key) + strspn(found + strlen(key), "'\": ") : "";
}

static const char *advice_for(const char *code)
{
    switch (*code) {
    case 'O': return "; it holds Python objects, so convert it with astype before saving";
    case 'S':
    case 'U': return "; it holds strings, so turn them into numbers before saving";
    default: return "";
    }
}

static Status parse_type(Arena *arena, const char *text, DType *out_type, NpyStorage *storage)
{
    if (*text == '[')
        return status_error(STATUS_INVALID_ARGUMENT,
                            "its array has named fields; save each as an array of its own");
    const char *described = arena_string(arena, text, strcspn(text, "'\""));
    const char *code = described + strspn(described, "<>|=");
    storage->big_endian = *described == '>';
    for (DType type = 0; type < DTYPE_COUNT; type++) {
        if (!strcmp(code, type_code(arena, type))) {
            *out_type = type;
            return OK;
        }
    }
    return status_error(STATUS_INVALID_ARGUMENT,
                        "expected bools, integers or floats, got the type \"%.20s\"%s", described,
                        advice_for(code));
}

static Status parse_shape(const char *text, Tensor *tensor)
{
    if (*text++ != '(')
        return status_error(STATUS_INVALID_ARGUMENT, "its header has no shape");
    for (tensor->rank = 0; isdigit((unsigned char)*(text += strspn(text, " ")));) {
        if (tensor->rank == MAX_RANK)
            return status_error(STATUS_INVALID_ARGUMENT, "it has more than %d axes", MAX_RANK);
        char *end = NULL;
        tensor->shape[tensor->rank++] = strtoll(text, &end, 10);
        text = end + strspn(end, "L ,"); /* Python 2 wrote 3L */
    }
    if (*text != ')' || tensor_bytes(tensor) < 0)
        return status_error(STATUS_INVALID_ARGUMENT, "the shape in its header is damaged or too large");
    return OK;
}

static Status parse_header(Arena *arena, const char *header, Tensor *tensor, NpyStorage *storage)
{
    TRY(parse_type(arena, find_value(header, "descr"), &tensor->type, storage));
    const char *order = find_value(header, "fortran_order");
    storage->column_major = !strncmp(order, "True", strlen("True"));
    if (!storage->column_major && strncmp(order, "False", strlen("False")) != 0)
        return status_error(STATUS_INVALID_ARGUMENT, "its header has no fortran_order");
    return parse_shape(find_value(header, "shape"), tensor);
}

static int64_t column_major_position(const Tensor *tensor, int64_t row_major)
{
    int64_t position = 0;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        position = position * tensor->shape[axis] + row_major % tensor->shape[axis];
        row_major /= tensor->shape[axis];
    }
    return position;
}

static Status check_size(const Tensor *tensor, size_t held)
{
    if ((int64_t)held != tensor_bytes(tensor))
        return status_error(STATUS_INVALID_ARGUMENT, "its shape needs %" PRId64 " bytes, but it holds %zu",
                            tensor_bytes(tensor), held);
    return OK;
}

Status npy_decode_header(Arena *arena, Bytes start, size_t file_size, Tensor *out_tensor,
                         NpyStorage *out_storage)
{
    const char *header = "";
    TRY(split_file(arena, start, &header, &out_storage->offset));
    TRY(parse_header(arena, header, out_tensor, out_storage));
    return check_size(out_tensor, file_size - out_storage->offset);
}

size_t npy_element_offset(const Tensor *tensor, NpyStorage storage, int64_t index)
{
    int64_t position = storage.column_major ? column_major_position(tensor, index) : index;
    return storage.offset + (size_t)(position * dtype_size(tensor->type));
}

static void *rearrange(Arena *arena, Bytes file, const Tensor *tensor, NpyStorage storage)
{
    int size = dtype_size(tensor->type);
    char *result = arena_alloc(arena, (size_t)tensor_bytes(tensor));
    for (int64_t index = 0, count = tensor_count(tensor); index < count; index++) {
        const char *element = (const char *)file.data + npy_element_offset(tensor, storage, index);
        for (int byte = 0; byte < size; byte++)
            result[index * size + byte] = element[storage.big_endian ? size - 1 - byte : byte];
    }
    return result;
}

Status npy_take_elements(Arena *arena, Bytes file, NpyStorage storage, Tensor *tensor)
{
    TRY(check_size(tensor, file.size - storage.offset));
    tensor->data = (char *)file.data + storage.offset;
    if ((storage.big_endian && dtype_size(tensor->type) > 1) || storage.column_major)
        tensor->data = rearrange(arena, file, tensor, storage);
    return OK;
}

Status npy_decode(Arena *arena, Bytes file, Tensor *out_tensor)
{
    NpyStorage storage = {0};
    TRY(npy_decode_header(arena, file, file.size, out_tensor, &storage));
    return npy_take_elements(arena, file, storage, out_tensor);
}

static Tensor widened(Arena *arena, const Tensor *tensor)
{
    float *values = NEW_ARRAY(arena, float, tensor_count(tensor));
    for (int64_t index = 0, count = tensor_count(tensor); index < count; index++)
        values[index] = (float)element_value(tensor, index);
    Tensor wide = *tensor;
    wide.type = DTYPE_F32;
    wide.data = values;
    return wide;
}

NpyFile npy_encode(Arena *arena, const Tensor *tensor)
{
    Tensor stored = tensor->type == DTYPE_BF16 ? widened(arena, tensor) : *tensor;
    Text header = {.arena = arena};
    text_append(&header, MAGIC, MAGIC_BYTES);
    text_append(&header, (uint8_t[]){1, 0, 0, 0}, 4); /* the version, and room for the length */
    size_t start = header.length;
    text_format(&header, "{'descr': '<%s', 'fortran_order': False, 'shape': (",
                type_code(arena, stored.type));
    for (int axis = 0; axis < stored.rank; axis++)
        text_format(&header, "%" PRId64 ",", stored.shape[axis]);
    text_format(&header, ")}");
    text_format(&header, "%*s\n", (int)(HEADER_ALIGNMENT - 1 - header.length % HEADER_ALIGNMENT), "");
    header.data[LENGTH_OFFSET] = (char)(header.length - start);
    header.data[LENGTH_OFFSET + 1] = (char)((header.length - start) >> 8);
    /* Once widened, an empty tensor's other sizes may be too large for `tensor_bytes`. */
    size_t size = (size_t)tensor_count(&stored) * (size_t)dtype_size(stored.type);
    return (NpyFile){bytes_of_text(&header), {stored.data, size}};
}
