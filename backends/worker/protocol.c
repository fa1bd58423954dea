#include "backends/worker/protocol.h"

#include <limits.h>

#include "common/channel.h"
#include "common/file.h"

static void put_integers(Text *out, const int64_t *values, int count)
{
    bytes_put_integer(out, count);
    for (int i = 0; i < count; i++)
        bytes_put_integer(out, values[i]);
}

static int64_t *get_integers(Arena *arena, ByteReader *in, int *out_count)
{
    *out_count = bytes_get_count(in);
    int64_t *values = NEW_ARRAY(arena, int64_t, *out_count);
    for (int i = 0; i < *out_count; i++)
        values[i] = bytes_get_integer(in);
    return values;
}

static void put_buffer(Text *out, KeptBuffer buffer)
{
    bytes_put_integer(out, buffer.id);
    bytes_put_integer(out, buffer.bytes);
}

static KeptBuffer get_buffer(ByteReader *in)
{
    int64_t id = bytes_get_integer(in);
    return (KeptBuffer){id, bytes_get_integer(in)};
}

static const Region *get_region(Arena *arena, ByteReader *in, int file)
{
    Region *region = NEW(arena, Region);
    *region = (Region){.id = (uint64_t)bytes_get_integer(in), .memory.file = file};
    return region;
}

static void put_run(Text *out, const RunCommand *run)
{
    put_integers(out, run->sizes, run->size_count);
    bytes_put_integer(out, (int64_t)run->region->id);
    put_integers(out, run->offsets, run->offset_count);
    bytes_put_integer(out, run->first);
    bytes_put_integer(out, run->last);
    bytes_put_integer(out, run->priority);
    bytes_put_integer(out, run->repeats);
    bytes_put_integer(out, run->profile);
    bytes_put_integer(out, run->checks);
    bytes_put_integer(out, run->time_limit);
    bytes_put_integer(out, run->turn_time);
    bytes_put_integer(out, run->loop.turns);
    put_integers(out, run->loop.feeds, run->loop.feed_count);
    bytes_put_integer(out, run->kept != NULL);
    for (int i = 0; run->kept && i < run->offset_count; i++)
        put_buffer(out, run->kept[i]);
}

static RunCommand get_run(Arena *arena, ByteReader *in, int file)
{
    RunCommand run = {0};
    run.sizes = get_integers(arena, in, &run.size_count);
    run.region = get_region(arena, in, file);
    run.offsets = get_integers(arena, in, &run.offset_count);
    run.first = bytes_get_index(in, INT_MAX);
    run.last = bytes_get_index(in, INT_MAX);
    run.priority = (Priority)bytes_get_index(in, PRIORITY_COUNT);
    run.repeats = bytes_get_index(in, MAX_REPEATS + 1);
    run.profile = bytes_get_integer(in) != 0;
    run.checks = (Checks)bytes_get_index(in, CHECK_ALL + 1);
    run.time_limit = bytes_get_integer(in);
    run.turn_time = bytes_get_integer(in);
    run.loop.turns = bytes_get_index(in, MAX_TURNS + 1);
    run.loop.feeds = get_integers(arena, in, &run.loop.feed_count);
    KeptBuffer *kept = bytes_get_integer(in) ? NEW_ARRAY(arena, KeptBuffer, run.offset_count) : NULL;
    for (int i = 0; kept && i < run.offset_count; i++)
        kept[i] = get_buffer(in);
    run.kept = kept;
    return run;
}

static void put_copy(Text *out, const CopyCommand *copy)
{
    put_buffer(out, copy->buffer);
    bytes_put_integer(out, (int64_t)copy->region->id);
    bytes_put_integer(out, copy->offset);
    bytes_put_integer(out, copy->bytes);
    bytes_put_integer(out, copy->to_device);
    bytes_put_integer(out, copy->region_offset);
}

static CopyCommand get_copy(Arena *arena, ByteReader *in, int file)
{
    CopyCommand copy = {.buffer = get_buffer(in)};
    copy.region = get_region(arena, in, file);
    copy.offset = bytes_get_integer(in);
    copy.bytes = bytes_get_integer(in);
    copy.to_device = bytes_get_integer(in) != 0;
    copy.region_offset = bytes_get_integer(in);
    return copy;
}

/* Sends the text, and frees its arena. */
static Status send_text(int socket, Text *text, int file)
{
    Status status = channel_send(socket, bytes_of_text(text), file);
    arena_free(text->arena);
    return status;
}

Status worker_send_command(int socket, const WorkerCommand *command)
{
    Arena arena = {0};
    Text out = {.arena = &arena};
    int file = -1;
    bytes_put_integer(&out, command->kind);
    bytes_put_integer(&out, (int64_t)command->plan);
    if (command->kind == COMMAND_LOAD) {
        bytes_put_blob(&out, command->load.executable);
        bytes_put_hash(&out, command->load.function);
        file = command->load.source;
    } else if (command->kind == COMMAND_RUN) {
        put_run(&out, &command->run);
        file = command->run.region->memory.file;
    } else if (command->kind == COMMAND_COPY) {
        put_copy(&out, &command->copy);
        file = command->copy.region->memory.file;
    } else if (command->kind == COMMAND_FREE) {
        put_integers(&out, command->free.ids, command->free.count);
        bytes_put_integer(&out, command->free.paused_runs);
    }
    return send_text(socket, &out, command->region_is_mapped ? -1 : file);
}

Status worker_receive_command(Arena *arena, int socket, WorkerCommand *out_command, int *out_file)
{
    ByteReader in = {0};
    TRY(channel_receive(arena, socket, &in.rest, out_file));
    WorkerCommand command = {.kind = (CommandKind)bytes_get_index(&in, COMMAND_DROP + 1)};
    command.plan = (uint64_t)bytes_get_integer(&in);
    if (command.kind == COMMAND_LOAD) {
        command.load.executable = bytes_get_blob(&in);
        command.load.function = bytes_get_hash(&in);
        command.load.source = *out_file;
    } else if (command.kind == COMMAND_RUN) {
        command.run = get_run(arena, &in, *out_file);
    } else if (command.kind == COMMAND_COPY) {
        command.copy = get_copy(arena, &in, *out_file);
    } else if (command.kind == COMMAND_FREE) {
        command.free.ids = get_integers(arena, &in, &command.free.count);
        command.free.paused_runs = (unsigned)bytes_get_index(&in, 1 << PRIORITY_COUNT);
    }
    if (!bytes_finished(&in)) {
        file_close(out_file);
        return status_error(STATUS_INTERNAL, "the daemon sent a malformed command");
    }
    *out_command = command;
    return OK;
}

Status worker_send_reply(int socket, const WorkerReply *reply)
{
    Arena arena = {0};
    Text out = {.arena = &arena};
    bytes_put_status(&out, reply->status);
    bytes_put_integer(&out, reply->paused_at);
    bytes_put_integer(&out, reply->turns);
    bytes_put_integer(&out, reply->held_time);
    bytes_put_integer(&out, reply->memory_used);
    put_integers(&out, reply->repeat_times.items, reply->repeat_times.count);
    put_integers(&out, reply->launch_times.items, reply->launch_times.count);
    bytes_put_blob(&out, reply->device ? (Bytes){reply->device, sizeof *reply->device} : (Bytes){"", 0});
    return send_text(socket, &out, -1);
}

Status worker_receive_reply(Arena *arena, int socket, WorkerReply *out_reply)
{
    ByteReader in = {0};
    TRY(channel_receive(arena, socket, &in.rest, NULL));
    WorkerReply reply = {.status = bytes_get_status(&in)};
    reply.paused_at = bytes_get_index(&in, INT_MAX);
    reply.turns = bytes_get_index(&in, MAX_TURNS + 1);
    reply.held_time = bytes_get_integer(&in);
    reply.memory_used = bytes_get_integer(&in);
    reply.repeat_times.items = get_integers(arena, &in, &reply.repeat_times.count);
    reply.launch_times.items = get_integers(arena, &in, &reply.launch_times.count);
    reply.repeat_times.capacity = reply.repeat_times.count;
    reply.launch_times.capacity = reply.launch_times.count;
    Bytes device = bytes_get_blob(&in);
    if (device.size == sizeof *reply.device)
        reply.device = arena_copy(arena, device.data, device.size);
    if (!bytes_finished(&in)) {
        status_free(reply.status);
        return status_error(STATUS_INTERNAL, "the worker sent a malformed reply");
    }
    *out_reply = reply;
    return OK;
}
