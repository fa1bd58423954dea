/* A .npy file, and the other files of tensors: .npz, IDX, gzip's and ONNX's. */
#include "client/computectl/npy.h"
#include "client/computectl/tensor_file.h"
#include "tests/fuzz/fuzz.h"

/* The hash touches every element. */
static Status read_and_save(Arena *arena, const char *path)
{
    Tensor tensor, again = {0};
    TRY(tensor_file_read(arena, path, "x", &tensor));
    Hash elements = hash_bytes(tensor.data, (size_t)tensor_bytes(&tensor));
    NpyFile saved = npy_encode(arena, &tensor);
    Text file = {.arena = arena};
    text_append(&file, saved.header.data, saved.header.size);
    text_append(&file, saved.data.data, saved.data.size);
    Tensor wide = tensor;
    wide.type = DTYPE_F32;
    if (tensor.type == DTYPE_BF16 && tensor_bytes(&wide) < 0)
        return OK; /* it is saved as f32, in a shape that we refuse to read */
    Status failure = npy_decode(arena, bytes_of_text(&file), &again);
    if (!failure && (tensor.type == DTYPE_BF16 ||
                     hash_equal(elements, hash_bytes(again.data, (size_t)tensor_bytes(&again)))))
        return OK;
    status_free(failure);
    return status_error(STATUS_INTERNAL, "the tensor changes when it is saved and read");
}

static Status run(Arena *arena, Bytes input)
{
    (void)input;
    Tensors all;
    fuzz_ignore(tensor_file_read_all(arena, FUZZ_FOLDER "/x.npz", &all));
    fuzz_ignore(read_and_save(arena, FUZZ_FOLDER "/x.pb"));
    return read_and_save(arena, FUZZ_FOLDER "/x.npy");
}

const FuzzTarget fuzz_target = {.run = run};
