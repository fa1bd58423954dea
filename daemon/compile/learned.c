#include "daemon/compile/learned.h"

#include "backends/buffer.h"

enum { NOT_IN_FILE = -1 };

/* Data that lies in the file as it is need not travel. */
static void put_tensor(Text *out, SourceFile file, const Tensor *tensor)
{
    bytes_put_string(out, tensor->name);
    bytes_put_integer(out, tensor->rank);
    for (int axis = 0; axis < tensor->rank; axis++)
        bytes_put_integer(out, tensor->shape[axis]);
    uintptr_t offset = (uintptr_t)tensor->data - (uintptr_t)file.bytes;
    bytes_put_integer(out, offset < file.size ? (int64_t)offset : NOT_IN_FILE);
    if (offset >= file.size)
        bytes_put_blob(out, (Bytes){tensor->data, (size_t)tensor_bytes(tensor)});
}

static Tensor get_tensor(ByteReader *reader, Bytes file)
{
    Tensor tensor = {.name = bytes_get_string(reader), .type = DTYPE_F32};
    tensor.rank = bytes_get_index(reader, MAX_RANK + 1);
    for (int axis = 0; axis < tensor.rank; axis++)
        tensor.shape[axis] = bytes_get_integer(reader);
    int64_t offset = bytes_get_integer(reader);
    if (offset == NOT_IN_FILE) {
        file = bytes_get_blob(reader);
        offset = 0;
    }
    if (tensor.name && buffer_fits(offset, tensor_bytes(&tensor), (int64_t)file.size))
        tensor.data = (char *)file.data + offset;
    else
        reader->failed = true;
    return tensor;
}

Status learned_encode(Arena *arena, const FunctionCall *call, Bytes *out_output)
{
    Learned learned;
    TRY(status_context(onnx_list_learned(arena, call->file, &learned), "%s", call->name));
    Text output = {.arena = arena};
    bytes_put_integer(&output, learned.tensors.count);
    FOR_EACH (tensor, learned.tensors)
        put_tensor(&output, call->file, tensor);
    bytes_put_integer(&output, learned.weight_count);
    *out_output = bytes_of_text(&output);
    return OK;
}

Status learned_decode(Arena *arena, Bytes output, Bytes file, Learned *out_learned)
{
    ByteReader reader = {.rest = output};
    *out_learned = (Learned){0};
    for (int left = bytes_get_count(&reader); left > 0; left--)
        LIST_PUSH(arena, out_learned->tensors, get_tensor(&reader, file));
    out_learned->weight_count = bytes_get_index(&reader, out_learned->tensors.count + 1);
    if (!bytes_finished(&reader) || out_learned->weight_count == 0)
        return status_error(STATUS_INTERNAL,
                            "a list of weights was garbled on its way from a compile process");
    return OK;
}
