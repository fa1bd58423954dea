#include "backends/worker/kept_buffers.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>

#include "common/file.h"
#include "common/integer.h"

typedef struct {
    int64_t id; /* first, so that an entry is its own key */
    DeviceMemory memory;
} Entry;

static Entry *find_entry(const KeptBuffers *buffers, int64_t id)
{
    Entry *const *node = tfind(&id, &buffers->tree, integer_compare);
    return node ? *node : NULL;
}

Status kept_buffers_find(const KeptBuffers *buffers, KeptBuffer name, DeviceMemory *out_memory)
{
    const Entry *entry = find_entry(buffers, name.id);
    if (!entry)
        return status_error(STATUS_FAILED_PRECONDITION,
                            "a kept tensor was lost with its device's worker; put or compute it again");
    if (!buffer_fits(0, name.bytes, entry->memory.bytes))
        return status_error(STATUS_INTERNAL, "a kept buffer is smaller than its tensor");
    *out_memory = (DeviceMemory){entry->memory.address, .bytes = name.bytes};
    return OK;
}

Status kept_buffers_create(KeptBuffers *buffers, KeptBuffer name)
{
    if (find_entry(buffers, name.id))
        return OK;
    DeviceMemory memory;
    TRY(context_allocate_kept(buffers->context, buffer_align(name.bytes), &memory));
    Entry *entry = malloc(sizeof *entry);
    if (entry) {
        *entry = (Entry){name.id, memory};
        if (tsearch(entry, &buffers->tree, integer_compare))
            return OK;
    }
    free(entry);
    context_release(buffers->context, &memory);
    return status_from_errno(ENOMEM, "cannot keep a tensor");
}

void kept_buffers_free(KeptBuffers *buffers, int64_t id)
{
    Entry *entry = find_entry(buffers, id);
    if (!entry)
        return;
    tdelete(entry, &buffers->tree, integer_compare);
    context_release(buffers->context, &entry->memory);
    free(entry);
}

void kept_buffers_free_all(KeptBuffers *buffers)
{
    while (buffers->tree)
        kept_buffers_free(buffers, (*(Entry **)buffers->tree)->id);
}

Status kept_buffers_copy(KeptBuffers *buffers, const CopyCommand *command, const SharedMemory *region)
{
    if (!buffer_fits(command->offset, command->bytes, command->buffer.bytes) ||
        !buffer_fits(command->region_offset, command->bytes, (int64_t)region->size))
        return status_error(STATUS_INTERNAL, "a copy lies outside its buffer or its region");
    if (command->to_device && command->offset == 0)
        TRY(kept_buffers_create(buffers, command->buffer));
    DeviceMemory memory;
    TRY(kept_buffers_find(buffers, command->buffer, &memory));
    DeviceAddress part = device_address_plus(memory.address, command->offset);
    char *host = (char *)region->data + command->region_offset;
    if (command->to_device)
        return context_copy_in(buffers->context, part, host, command->bytes);
    return context_copy_out(buffers->context, host, part, command->bytes);
}
