#include "client/computectl/function_file.h"

#include <string.h>

#include "client/computectl/progress.h"
#include "common/file.h"

static bool ends_with(const char *text, const char *ending)
{
    return strlen(text) >= strlen(ending) && !strcmp(text + strlen(text) - strlen(ending), ending);
}

bool function_file_parse(Arena *arena, const char *operand, FunctionFile *out_file)
{
    *out_file = (FunctionFile){.path = operand};
    if (ends_with(operand, ".onnx") || ends_with(operand, ".op"))
        return true;
    const char *colon = strrchr(operand, ':');
    if (!colon)
        return false;
    *out_file =
        (FunctionFile){arena_string(arena, operand, (size_t)(colon - operand)), colon[1] ? colon + 1 : NULL};
    return ends_with(out_file->path, ".op");
}

Status function_file_upload(Session *session, FunctionFile file, unsigned flags, json_t **out_report)
{
    Arena scratch = {0};
    Bytes bytes;
    Status status = file_read(&scratch, file.path, INT32_MAX, &bytes);
    if (!status) {
        char *json = NULL;
        progress_start("uploading and checking");
        ComputeError *error = compute_load(session->client, basename(file.path), bytes.data, bytes.size,
                                           file.only, flags, &json);
        status = session_report(session, error, &json, out_report);
    }
    arena_free(&scratch);
    return status;
}
