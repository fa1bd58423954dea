#include "client/computectl/function_file.h"

#include <string.h>
#include <strings.h>

#include "client/computectl/progress.h"

static bool ends_with(const char *text, const char *ending)
{
    return strlen(text) >= strlen(ending) && !strcasecmp(text + strlen(text) - strlen(ending), ending);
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
    char *json = NULL;
    progress_start("uploading and checking");
    ComputeError *error = compute_load_file(session->client, file.path, file.only, flags, &json);
    return session_report(session, error, &json, out_report);
}
