#include "backends/worker/inspection.h"

#include "backends/worker/guards.h"
#include "backends/worker/numerics.h"

/* Gives the buffer's own offset. Its footer starts at its last byte, and not at the next aligned one. */
static int64_t place_apart(int64_t *end, int64_t bytes)
{
    buffer_place(end, GUARD_BYTES);
    int64_t offset = buffer_place(end, bytes);
    buffer_place(end, GUARD_BYTES);
    return offset;
}

int64_t inspection_bytes(const Plan *plan, const int64_t *sizes)
{
    Arena arena = {0};
    const uint8_t *patterns = guards_choose_patterns(&arena, plan);
    int64_t end = 0;
    for (int i = 0; i < plan->buffers.count; i++)
        if (patterns[i])
            place_apart(&end, sizes[plan->buffers.items[i].bytes]);
    arena_free(&arena);
    return end;
}

Inspection *inspection_create(Arena *arena, DeviceContext *context, const Plan *plan,
                              const RunCommand *command)
{
    Inspection *inspection = NEW(arena, Inspection);
    *inspection = (Inspection){
        .context = context,
        .plan = plan,
        .sizes = command->sizes,
        .checks = command->checks,
        .addresses = NEW_ARRAY(arena, DeviceAddress, plan->buffers.count),
        .patterns = guards_choose_patterns(arena, plan),
        .chunk = arena_alloc(arena, INSPECTION_CHUNK),
    };
    int64_t end = 0;
    for (int i = 0; i < plan->buffers.count; i++)
        if (inspection->patterns[i])
            inspection->addresses[i] = device_address_plus(
                context->workspace.address, place_apart(&end, inspection_buffer_bytes(inspection, i)));
    return inspection;
}

static Status read_chunk(const Inspection *inspection, DeviceAddress from, int64_t left, int64_t *out_bytes)
{
    if (atomic_load(&inspection->context->flags->stop))
        return status_error(STATUS_CANCELLED, "stopped");
    *out_bytes = left < INSPECTION_CHUNK ? left : INSPECTION_CHUNK;
    return context_copy_out(inspection->context, inspection->chunk, from, *out_bytes);
}

Status inspection_read(const Inspection *inspection, int32_t buffer, int64_t offset, int64_t *out_bytes)
{
    return read_chunk(inspection, device_address_plus(inspection->addresses[buffer], offset),
                      inspection_buffer_bytes(inspection, buffer) - offset, out_bytes);
}

/* By way of the host, since a back end has no copy within its device. */
static Status copy(const Inspection *inspection, DeviceAddress to, DeviceAddress from, int64_t bytes)
{
    for (int64_t done = 0, part = 0; done < bytes; done += part) {
        TRY(read_chunk(inspection, device_address_plus(from, done), bytes - done, &part));
        TRY(context_copy_in(inspection->context, device_address_plus(to, done), inspection->chunk, part));
    }
    return OK;
}

/* A blocked layout has places that no kernel writes, and a stale NaN must not be found there. */
static Status fill_buffer(const Inspection *inspection, int32_t buffer, DeviceAddress home)
{
    DeviceContext *context = inspection->context;
    BufferHome kind = inspection->plan->buffers.items[buffer].home;
    int64_t bytes = inspection_buffer_bytes(inspection, buffer);
    if (kind != BUFFER_SLAB && kind != BUFFER_OUTPUT)
        return copy(inspection, inspection->addresses[buffer], home, bytes);
    return bytes ? context->backend->fill(context->device, inspection->addresses[buffer], 0, bytes) : OK;
}

Status inspection_begin(const Inspection *inspection, const DeviceAddress *homes)
{
    for (int i = 0; i < inspection->plan->buffers.count; i++) {
        if (!inspection->patterns[i])
            continue;
        TRY(fill_buffer(inspection, i, homes[i]));
        if (inspection->checks & CHECK_GUARDS)
            TRY(guards_write(inspection, i));
    }
    return OK;
}

Status inspection_check(const Inspection *inspection, int launch)
{
    if (inspection->checks & CHECK_GUARDS)
        TRY(guards_check_launch(inspection, &inspection->plan->launches.items[launch]));
    return inspection->checks & CHECK_NUMERICS ? numerics_check_launch(inspection, launch) : OK;
}

Status inspection_end(const Inspection *inspection, const DeviceAddress *homes)
{
    if (inspection->checks & CHECK_GUARDS)
        TRY(guards_check_all(inspection, NULL));
    for (int i = 0; i < inspection->plan->buffers.count; i++)
        if (inspection->patterns[i] && inspection->plan->buffers.items[i].home == BUFFER_OUTPUT)
            TRY(copy(inspection, homes[i], inspection->addresses[i], inspection_buffer_bytes(inspection, i)));
    return OK;
}
