#include "daemon/functions/built_in.h"

#include "common/file.h"
#include "common/shared_memory.h"

Status built_in_load(Arena *arena, SourceFile text, LoadedFile *loaded)
{
    function_file_from_name(arena, text.name, &loaded->file);
    TaskResult described = {.source = -1};
    TRY(task_describe(arena, &(FunctionCall){.kind = FUNCTION_OP, .file = text}, &described.output));
    TRY(shared_memory_from_bytes("built-in", (Bytes){text.bytes, text.size}, &described.source));
    Status failure = functions_create(arena, &loaded->file, &described, &loaded->functions);
    file_close(&described.source);
    return failure;
}
