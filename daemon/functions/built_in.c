#include "daemon/functions/built_in.h"

#include "common/file.h"
#include "common/shared_memory.h"

static Status describe(Arena *arena, SourceFile text, TaskResult *described)
{
    TRY(task_describe(arena, &(FunctionCall){.kind = FUNCTION_OP, .file = text}, &described->output));
    return shared_memory_from_bytes("built-in", (Bytes){text.bytes, text.size}, &described->source);
}

LoadedFile built_in_load(Arena *arena, SourceFile text)
{
    LoadedFile loaded = {0};
    TaskResult described = {.source = -1};
    function_file_from_name(arena, text.name, &loaded.file);
    described.status = describe(arena, text, &described);
    loaded_file_fill(arena, &loaded, &described);
    file_close(&described.source);
    return loaded;
}
