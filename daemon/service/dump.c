/* Dump: runs a function in steps, and after each, holds it while that step's values go to the client. */
#include "daemon/service/dump.h"

#include <string.h>

#include "common/clock.h"
#include "daemon/service/cargo.h"
#include "daemon/service/driver.h"
#include "daemon/service/infer.h"
#include "daemon/service/methods.h"
#include "daemon/service/wire.h"
#include "proto/compute.pb-c.h"

enum { MAX_GLOBS = 256, LONGEST_GLOB = 1024 };

typedef struct {
    Execution execution; /* first, so that one can be taken for the other */
    DumpStream stream;
    int64_t part, earlier_nodes, part_nodes;
    int next_value; /* of the part; a run that starts again elsewhere sends none twice */
    int64_t next_offset;
} DeviceDump;

Status dump_send(DumpStream *stream, const DumpPiece *piece, void (*on_sent)(void *owner))
{
    Arena arena = {0};
    Compute__V1__DumpResponse response = COMPUTE__V1__DUMP_RESPONSE__INIT;
    response.node = utf8_for_reply(&arena, piece->label.node);
    response.port = (uint32_t)piece->label.port;
    response.order = (uint64_t)piece->label.order;
    response.datatype = wire_text(dtype_wire_name(piece->tensor.type));
    response.n_shape = (size_t)piece->tensor.rank;
    response.shape = (int64_t *)piece->tensor.shape;
    response.offset = (uint64_t)piece->offset;
    response.data = (ProtobufCBinaryData){piece->data.size, (uint8_t *)piece->data.data};
    stream->has_sent = true;
    Status status = rpc_call_send(stream->call, &response.base, on_sent);
    arena_free(&arena);
    return status;
}

Status dump_check_matched(const DumpStream *stream)
{
    if (stream->has_sent || stream->globs.count == 0)
        return OK;
    return status_error(STATUS_INVALID_ARGUMENT,
                        "%s ran no node that matches \"%s\"%s; `computectl run --log-placement` lists them",
                        stream->function, stream->globs.items[0],
                        stream->globs.count > 1 ? " or the other patterns" : "");
}

/* NULL once all that the segments so far have made is sent. */
static const DumpedValue *next_value(const DeviceDump *dump)
{
    const Dump *planned = &execution_program(&dump->execution)->dump;
    if (dump->next_value >= planned->values.count)
        return NULL;
    const DumpedValue *value = &planned->values.items[dump->next_value];
    return value->ready_after <= dump->execution.segment ? value : NULL;
}

static void send_next(void *owner)
{
    DeviceDump *dump = owner;
    const DumpedValue *value = next_value(dump);
    if (!value) {
        driver_resume(&dump->execution);
        return;
    }
    Tensor tensor = cargo_segment_output(&dump->execution, value->segment, value->output);
    DumpPiece piece = piece_at(value->label, &tensor, dump->next_offset);
    piece.label.order += dump->earlier_nodes;
    dump->next_offset = piece_next_offset(&piece);
    dump->next_value += dump->next_offset == 0;
    Status failure = dump_send(&dump->stream, &piece, send_next);
    if (failure)
        execution_fail(&dump->execution, failure);
}

static void on_held(Execution *execution)
{
    DeviceDump *dump = (DeviceDump *)execution;
    if (dump->part != execution->earlier_parts.count) {
        dump->part = execution->earlier_parts.count;
        dump->earlier_nodes += dump->part_nodes;
        dump->next_value = 0;
    }
    dump->part_nodes = execution_program(execution)->dump.node_count;
    send_next(dump);
}

static void on_ran(Execution *execution, const WorkerReply *reply)
{
    (void)reply;
    Status failure = dump_check_matched(&((DeviceDump *)execution)->stream);
    if (failure) {
        execution_fail(execution, failure);
        return;
    }
    Inference__ModelInferResponse result = infer_response(execution);
    Compute__V1__DumpResponse response = COMPUTE__V1__DUMP_RESPONSE__INIT;
    response.result = &result;
    execution_reply(execution, &response.base);
}

static Status read_globs(const Compute__V1__DumpRequest *request, Names *out_globs)
{
    bool fits = request->n_nodes <= MAX_GLOBS;
    for (size_t i = 0; i < request->n_nodes; i++)
        fits &= strlen(request->nodes[i]) <= LONGEST_GLOB;
    if (!fits)
        return status_error(STATUS_INVALID_ARGUMENT, "expected at most %d patterns, of at most %d bytes",
                            MAX_GLOBS, LONGEST_GLOB);
    *out_globs = (Names){.items = (const char **)request->nodes, .count = (int)request->n_nodes};
    return OK;
}

Status handle_dump(void *context, RpcCall *call, const RpcMessage *request)
{
    const Compute__V1__DumpRequest *message = request->fields;
    DeviceDump *dump = NEW(rpc_call_arena(call), DeviceDump);
    dump->execution = (Execution){
        .daemon = context, .call = call, .on_ran = on_ran, .on_held = on_held, .arrived_at = clock_now()};
    Invocation *invocation = &dump->execution.invocation;
    RpcMessage wrapped;
    TRY(invocation_unwrap(call, request, &wrapped));
    TRY(invocation_read(context, call, &wrapped, DATA_REQUIRED, invocation));
    TRY(invocation_permit_looking_inside(invocation));
    TRY(read_globs(message, &invocation->dump_globs));
    if (invocation->home)
        return status_error(STATUS_UNIMPLEMENTED, "a dump cannot use or make kept tensors; send their data");
    if (invocation->routes.owner.client || invocation->routes.outputs.count)
        return status_error(STATUS_UNIMPLEMENTED, "a dump cannot use shared memory or classification");
    invocation->dumps = true;
    invocation->fuse = false;
    dump->stream = (DumpStream){call, invocation->caller->function, .globs = invocation->dump_globs};
    if (message->reference)
        return dump_from_reference(context, invocation, dump->stream);
    execution_start_invoked(&dump->execution);
    return OK;
}
