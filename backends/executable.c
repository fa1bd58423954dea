#include "backends/executable.h"

#include "compiler/plan/encode.h"

Bytes executable_encode(Arena *arena, const Executable *executable)
{
    Text plan = {.arena = arena}, out = {.arena = arena};
    plan_encode(&plan, executable->plan, PLAN_WITHOUT_SOURCES);
    bytes_put_blob(&out, bytes_of_text(&plan));
    for (int i = 0; i < executable->plan->kernels.count; i++)
        bytes_put_blob(&out, executable->binaries[i]);
    return bytes_of_text(&out);
}

Status executable_decode(Arena *arena, Bytes bytes, Executable *out_executable)
{
    ByteReader reader = {.rest = bytes};
    Plan *plan;
    TRY(plan_decode(arena, bytes_get_blob(&reader), &plan));
    Bytes *binaries = NEW_ARRAY(arena, Bytes, plan->kernels.count);
    for (int i = 0; i < plan->kernels.count; i++)
        binaries[i] = bytes_get_blob(&reader);
    if (!bytes_finished(&reader))
        return status_error(STATUS_DATA_LOSS, "a plan's binaries are damaged");
    *out_executable = (Executable){plan, binaries};
    return OK;
}
