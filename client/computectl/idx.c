/* A file is two zeros, a type's code, the rank, a 32-bit size for each axis, and the elements. All of it is
 * big-endian. */
#include "client/computectl/idx.h"

#include <endian.h>
#include <string.h>

#include "client/computectl/npy.h"

enum { TYPE_AT = 2, RANK_AT = 3, SIZES_AT = 4 };

static bool find_type(uint8_t code, DType *out_type)
{
    switch (code) {
    case 0x08: *out_type = DTYPE_U8; return true;
    case 0x09: *out_type = DTYPE_I8; return true;
    case 0x0b: *out_type = DTYPE_I16; return true;
    case 0x0c: *out_type = DTYPE_I32; return true;
    case 0x0d: *out_type = DTYPE_F32; return true;
    case 0x0e: *out_type = DTYPE_F64; return true;
    default: return false;
    }
}

bool idx_is_one(Bytes file)
{
    const uint8_t *bytes = file.data;
    return file.size >= SIZES_AT && !bytes[0] && !bytes[1] && find_type(bytes[TYPE_AT], &(DType){0});
}

Status idx_decode(Arena *arena, Bytes file, Tensor *out_tensor)
{
    const uint8_t *bytes = file.data;
    if (!idx_is_one(file) || bytes[RANK_AT] > MAX_RANK)
        return status_error(STATUS_INVALID_ARGUMENT, "not an IDX file of up to %d axes", MAX_RANK);
    find_type(bytes[TYPE_AT], &out_tensor->type);
    out_tensor->rank = bytes[RANK_AT];
    size_t start = SIZES_AT + (size_t)out_tensor->rank * sizeof(uint32_t);
    if (start > file.size)
        return status_error(STATUS_INVALID_ARGUMENT, "the file ends inside its header");
    uint32_t sizes[MAX_RANK];
    memcpy(sizes, bytes + SIZES_AT, start - SIZES_AT);
    for (int axis = 0; axis < out_tensor->rank; axis++)
        out_tensor->shape[axis] = be32toh(sizes[axis]);
    if (tensor_bytes(out_tensor) < 0)
        return status_error(STATUS_INVALID_ARGUMENT, "the shape in its header is damaged or too large");
    return npy_take_elements(arena, file, (NpyStorage){.offset = start, .big_endian = true}, out_tensor);
}
