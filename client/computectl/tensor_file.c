#include "client/computectl/tensor_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/computectl/gzip.h"
#include "client/computectl/idx.h"
#include "client/computectl/npy.h"
#include "client/computectl/npz.h"
#include "common/file.h"
#include "proto/onnx_tensor.h"
#include "proto/outline.h"

static bool has_ending(const char *path, const char *ending)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, ending) == 0;
}

bool tensor_file_has_names(const char *path)
{
    return has_ending(path, ".npz") || has_ending(path, ".pb");
}

static Status decode_onnx(Arena *arena, Bytes file, Tensor *out_tensor)
{
    Onnx__Tensor *stored = NULL;
    TRY(outline_unpack_tensor(arena, file, &stored));
    Status failure = onnx_tensor_read(arena, file, stored, out_tensor);
    return status_code(failure) == STATUS_UNIMPLEMENTED ? status_context(failure, "not implemented")
                                                        : failure;
}

/* ---- All of a file ---- */

static Status decode_all(Arena *arena, const char *path, Bytes file, Tensors *tensors)
{
    Tensor tensor = {0};
    if (has_ending(path, ".pb")) {
        TRY(decode_onnx(arena, file, &tensor));
        if (!tensor.name[0])
            return status_error(STATUS_INVALID_ARGUMENT, "its tensor has no name; write NAME=%s", path);
        LIST_PUSH(arena, *tensors, tensor);
        return OK;
    }
    ArrayNames names = {0};
    TRY(npz_list(arena, file, &names));
    FOR_EACH (name, names) {
        tensor = (Tensor){.name = *name};
        TRY(npz_decode(arena, file, *name, &tensor));
        LIST_PUSH(arena, *tensors, tensor);
    }
    return OK;
}

Status tensor_file_read_all(Arena *arena, const char *path, Tensors *out_tensors)
{
    Bytes file;
    *out_tensors = (Tensors){0};
    TRY(file_read(arena, path, INT32_MAX, &file));
    return status_context(decode_all(arena, path, file, out_tensors), "%s", path);
}

/* ---- One tensor ---- */

/* `picked` is NULL unless the user named an array. */
static Status decode_array(Arena *arena, Bytes file, const char *picked, Tensor *tensor)
{
    ArrayNames names = {0};
    TRY(npz_list(arena, file, &names));
    const char *wanted = picked ? picked : tensor->name;
    Text all = {.arena = arena};
    FOR_EACH (name, names) {
        if (strcmp(*name, wanted) == 0 || (names.count == 1 && !picked))
            return npz_decode(arena, file, *name, tensor);
        text_format(&all, "%s%s", all.length ? ", " : "", *name);
    }
    return status_error(STATUS_INVALID_ARGUMENT, "no array \"%s\"; write %s=FILE.npz:ARRAY with one of: %s",
                        wanted, tensor->name, text_string(&all));
}

static Status decode_one(Arena *arena, const char *path, Bytes file, const char *picked, Tensor *tensor)
{
    if (has_ending(path, ".pb"))
        return decode_onnx(arena, file, tensor);
    if (gzip_is_one(file))
        TRY(gzip_expand(arena, file, INT32_MAX, &file));
    if (npz_is_one(file) || picked)
        return decode_array(arena, file, picked, tensor);
    return idx_is_one(file) ? idx_decode(arena, file, tensor) : npy_decode(arena, file, tensor);
}

/* What cannot be mapped, such as a pipe, is read. */
static Status map_file(Arena *arena, const char *path, Bytes *out_bytes)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return status_from_errno(errno, "cannot read %s", path);
    struct stat about;
    size_t size = fstat(file, &about) == 0 ? (size_t)about.st_size : 0;
    *out_bytes = (Bytes){mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0), size};
    Status status =
        out_bytes->data == MAP_FAILED ? file_read_open(arena, file, path, INT32_MAX, out_bytes) : OK;
    close(file);
    return status;
}

static Status open_one(Arena *arena, const char *path, const char *name, bool maps, Tensor *out_tensor)
{
    const char *joint = strcasestr(path, ".npz:"), *picked = joint ? strchr(joint, ':') + 1 : NULL;
    if (picked)
        path = arena_string(arena, path, (size_t)(picked - 1 - path));
    Bytes file;
    TRY(maps ? map_file(arena, path, &file) : file_read(arena, path, INT32_MAX, &file));
    *out_tensor = (Tensor){.name = name};
    TRY(status_context(decode_one(arena, path, file, picked, out_tensor), "%s", path));
    out_tensor->name = name;
    return OK;
}

Status tensor_file_read(Arena *arena, const char *path, const char *name, Tensor *out_tensor)
{
    return open_one(arena, path, name, false, out_tensor);
}

Status tensor_file_map(Arena *arena, const char *path, const char *name, Tensor *out_tensor)
{
    return open_one(arena, path, name, true, out_tensor);
}
