#include "daemon/functions/function.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "common/file.h"
#include "daemon/owned.h"

bool function_file_from_name(Arena *arena, const char *file_name, FunctionFile *out_file)
{
    const char *ending = strrchr(file_name, '.');
    if (!ending || ending == file_name || (strcmp(ending, ".onnx") != 0 && strcmp(ending, ".op") != 0))
        return false;
    *out_file = (FunctionFile){
        .kind = strcmp(ending, ".op") == 0 ? FUNCTION_OP : FUNCTION_ONNX,
        .name = arena_string(arena, file_name, (size_t)(ending - file_name)),
        .file_name = file_name,
        .version = "1",
    };
    return true;
}

CompileTask function_file_task(const FunctionFile *file)
{
    return (CompileTask){
        .kind = TASK_DESCRIBE,
        .source = -1,
        .request.call = {.kind = file->kind, .file.name = file->file_name, .name = file->name},
    };
}

static Status fill_in(Function *function, const FunctionFile *file, int source, Bytes signature)
{
    Arena *arena = &function->arena;
    function->kind = file->kind;
    function->file_name = arena_format(arena, "%s", file->file_name);
    function->source = fcntl(source, F_DUPFD_CLOEXEC, 0);
    struct stat about;
    if (function->source < 0 || fstat(function->source, &about) != 0)
        return status_from_errno(errno, "cannot keep %s", file->file_name);
    function->size = about.st_size;
    signature.data = arena_copy(arena, signature.data, signature.size);
    return signature_decode(arena, signature, &function->signature);
}

Status functions_create(Arena *arena, const FunctionFile *file, TaskResult *described,
                        Functions *out_functions)
{
    *out_functions = (Functions){0};
    TRY(task_result_take_status(described));
    ByteReader reader = {.rest = described->output};
    Hash hash = bytes_get_hash(&reader);
    int count = bytes_get_count(&reader);
    if (count == 0)
        return status_error(STATUS_INVALID_ARGUMENT, "%s defines no op", file->file_name);
    Status failure = OK;
    while (out_functions->count < count && !failure) {
        Function *function = function_retain(NEW_OWNED(Function));
        LIST_PUSH(arena, *out_functions, function);
        function->hash = hash;
        failure = fill_in(function, file, described->source, bytes_get_blob(&reader));
    }
    if (failure)
        functions_release(out_functions);
    return failure;
}

void functions_release(Functions *functions)
{
    FOR_EACH (function, *functions)
        function_release(*function);
    functions->count = 0;
}

Function *function_retain(Function *function)
{
    function->references++;
    return function;
}

void function_release(Function *function)
{
    if (!function || --function->references > 0)
        return;
    file_close(&function->source);
    owned_free(function);
}
