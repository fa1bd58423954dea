/* A dump from the reference interpreter. It runs in a compile process, and so takes turns with compiles and
 * has their limits. The daemon only passes its pieces on. */
#include "common/channel.h"
#include "common/file.h"
#include "daemon/service/dump.h"
#include "daemon/service/wire.h"
#include "proto/compute.pb-c.h"

typedef struct {
    DumpStream stream;
    Function *function;
    Compilation *compilation;
    int channel[2]; /* our end, and the process's */
    Watch *watch;
    Alarm *timeout;
} ReferenceDump;

static void release(ReferenceDump *dump)
{
    watch_end(&dump->watch);
    alarm_free(dump->timeout);
    file_close(&dump->channel[0]);
    file_close(&dump->channel[1]);
    function_release(dump->function);
}

static void abort_if_failed(ReferenceDump *dump, Status failure)
{
    if (failure) {
        watch_end(&dump->watch);
        rpc_call_abort(dump->stream.call, failure);
    }
}

static void ask_for_more(void *owner)
{
    ReferenceDump *dump = owner;
    abort_if_failed(dump, channel_send(dump->channel[0], (Bytes){0}, -1));
}

static void pass_on(void *context)
{
    ReferenceDump *dump = context;
    Arena arena = {0};
    DumpPiece piece;
    Status failure = piece_receive(&arena, dump->channel[0], &piece);
    abort_if_failed(dump, failure ? failure : dump_send(&dump->stream, &piece, ask_for_more));
    arena_free(&arena);
}

static void on_interpreted(void *owner, TaskResult *result)
{
    ReferenceDump *dump = owner;
    release(dump);
    Status failure = result->status
                         ? status_context(task_result_take_status(result), "in the reference interpreter")
                         : dump_check_matched(&dump->stream);
    if (failure) {
        rpc_fail(dump->stream.call, failure);
        return;
    }
    Inference__ModelInferResponse outcome = INFERENCE__MODEL_INFER_RESPONSE__INIT;
    outcome.model_name = wire_text(dump->stream.function);
    Compute__V1__DumpResponse response = COMPUTE__V1__DUMP_RESPONSE__INIT;
    response.result = &outcome;
    rpc_reply(dump->stream.call, &response.base);
}

static void on_cancel(void *owner)
{
    ReferenceDump *dump = owner;
    compile_pool_cancel(dump->compilation);
    release(dump);
    rpc_fail(dump->stream.call, rpc_cancelled());
}

static void on_timeout(void *context)
{
    abort_if_failed(context,
                    status_error(STATUS_DEADLINE_EXCEEDED, "the request's timeout parameter has passed"));
}

/* The small ones are in the task. */
static Status send_large_inputs(const Invocation *invocation, int channel)
{
    Arena arena = {0};
    Text all = {.arena = &arena};
    for (int i = 0; i < invocation->call.input_count; i++) {
        const Tensor *input = &invocation->inputs[i];
        size_t size = (size_t)tensor_bytes(input);
        if (size <= SMALL_TENSOR_BYTES)
            continue;
        void *data = input->data ? input->data : arena_alloc(&arena, size);
        if (!input->data)
            rpc_span_copy(invocation->raw[i], data);
        text_append(&all, data, size);
    }
    Status status = channel_send(channel, bytes_of_text(&all), -1);
    arena_free(&arena);
    return status;
}

static Status start(Daemon *daemon, const Invocation *invocation, ReferenceDump *dump)
{
    /* It uses no device, but is not for a client that has none. */
    const Station *station;
    DeviceSet alike;
    TRY(placement_choose(&daemon->fleet, invocation->placement, &station, &alike));
    TRY(channel_open(dump->channel));
    TRY(send_large_inputs(invocation, dump->channel[0]));
    CompileTask task = invocation_task(invocation, NULL, &station->info.target);
    task.kind = TASK_INTERPRET;
    task.channel = dump->channel[1];
    CompileClaim claim = {.client = invocation->caller->client, .priority = invocation->placement.priority};
    dump->compilation = compile_pool_submit(&daemon->compiles, &task, claim, on_interpreted, dump);
    dump->watch = watch_start(&daemon->loop, dump->channel[0], pass_on, dump);
    if (invocation->timeout) {
        dump->timeout = alarm_create(&daemon->loop, on_timeout, dump);
        alarm_set(dump->timeout, invocation->timeout);
    }
    rpc_call_set_owner(dump->stream.call, dump, on_cancel);
    rpc_call_free_raw(dump->stream.call);
    return OK;
}

Status dump_from_reference(Daemon *daemon, const Invocation *invocation, DumpStream stream)
{
    ReferenceDump *dump = NEW(rpc_call_arena(stream.call), ReferenceDump);
    *dump = (ReferenceDump){stream, function_retain(invocation->function), .channel = {-1, -1}};
    Status failure = start(daemon, invocation, dump);
    if (failure)
        release(dump);
    return failure;
}
