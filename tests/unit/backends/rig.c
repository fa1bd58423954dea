#include "tests/unit/backends/rig.h"

#include <unistd.h>

#include "daemon/cache/kernel_cache.h"

enum { ROOM = 256 << 20 }; /* for regions, and for the kernel cache */

Rig rig;

void rig_start(const DeviceInfo *device)
{
    rig = (Rig){.regions.limit = ROOM};
    assert_ok(worker_start(device, &rig.worker));
    WorkerReply greeting = rig_receive();
    assert_ok(greeting.status);
    rig.device = *greeting.device;
}

void rig_end(void)
{
    if (rig.worker.control.data)
        status_free(worker_end(&rig.worker));
    region_pool_trim(&rig.regions);
    rig = (Rig){0};
}

WorkerReply rig_receive(void)
{
    WorkerReply reply;
    assert_ok(worker_receive_reply(scratch_arena(), rig.worker.socket, &reply));
    rig.memory_used = reply.memory_used;
    return reply;
}

WorkerReply rig_ask(WorkerCommand command)
{
    assert_ok(worker_send_command(rig.worker.socket, &command));
    return rig_receive();
}

Region *rig_region(int64_t bytes)
{
    Region *region;
    assert_ok(region_take(&rig.regions, bytes, &region));
    region_give_back(&rig.regions, region);
    return region;
}

Status rig_load(uint64_t id, Plan *plan, const char *function, Bytes source)
{
    KernelCache cache = kernel_cache_in(scratch_arena(), scratch_path("state"), ROOM);
    Executable executable;
    TRY(kernel_cache_build(scratch_arena(), &cache, backend_find(rig.device.backend), &rig.device.target,
                           plan, &executable, &(CacheCounts){0}));
    LoadCommand command = {executable_encode(scratch_arena(), &executable),
                           hash_bytes(function, strlen(function)), -1};
    assert_ok(shared_memory_from_bytes("source", source, &command.source));
    Status status = rig_ask((WorkerCommand){.kind = COMMAND_LOAD, .plan = id, .load = command}).status;
    close(command.source);
    return status;
}

void rig_drop(uint64_t id)
{
    assert_ok(rig_ask((WorkerCommand){.kind = COMMAND_DROP, .plan = id}).status);
}

Status rig_copy(KeptBuffer buffer, const Region *region, int64_t offset, int64_t bytes, bool to_device)
{
    return rig_ask((WorkerCommand){.kind = COMMAND_COPY, .copy = {buffer, region, offset, bytes, to_device}})
        .status;
}

void rig_free(const int64_t *ids, int count)
{
    assert_ok(rig_ask((WorkerCommand){.kind = COMMAND_FREE, .free = {ids, count}}).status);
}
