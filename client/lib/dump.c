/* Running a function for its nodes' outputs. */
#include "client/lib/client.h"
#include "client/lib/error.h"
#include "client/lib/request.h"
#include "client/lib/result.h"
#include "client/lib/run.h"
#include "proto/compute.pb-c.h"

typedef struct {
    ComputeClient *client;
    ComputeDumpVisitor *visitor;
    void *context;
    ComputeResult *result;
    bool has_ended;
} Reader;

static Status take_result(Reader *reader, Arena *arena, const Inference__ModelInferResponse *response)
{
    RawField raw = {0};
    for (size_t index = 0; index < response->n_raw_output_contents; index++) {
        ProtobufCBinaryData contents = response->raw_output_contents[index];
        LIST_PUSH(arena, raw.items, (Bytes){contents.data, contents.len});
    }
    reader->has_ended = true;
    reader->result->reply_arena = *arena;
    *arena = (Arena){0};
    return run_read_response(reader->client, response, &raw, reader->result);
}

static Status take_response(void *context, Arena *arena, const void *message)
{
    Reader *reader = context;
    const Compute__V1__DumpResponse *response = message;
    if (reader->has_ended)
        return status_error(STATUS_INTERNAL, "the dump goes on after its result");
    if (response->result)
        return take_result(reader, arena, response->result);
    Tensor tensor = {.name = response->node};
    TRY(result_read_type(&tensor, response->datatype, response->shape, response->n_shape));
    size_t total = (size_t)tensor_bytes(&tensor), element = (size_t)dtype_size(tensor.type);
    if (response->offset > total || response->data.len > total - response->offset ||
        response->offset % element || response->data.len % element)
        return status_error(STATUS_INTERNAL, "a piece of \"%s\" does not fit its shape", tensor.name);
    ComputeDumpPiece piece = {.node = response->node,
                              .port = (int)response->port,
                              .order = (int64_t)response->order,
                              .type = dtype_name(tensor.type),
                              .rank = tensor.rank,
                              .shape = tensor.shape,
                              .total_bytes = total,
                              .offset = response->offset,
                              .bytes = response->data.len,
                              .data = response->data.data};
    return reader->visitor(&piece, reader->context)
               ? OK
               : status_error(STATUS_CANCELLED, "the visitor stopped the dump");
}

static Status dump(Reader *reader, const ComputeRequest *request, const char *const *nodes, size_t node_count,
                   unsigned flags)
{
    if (flags & ~COMPUTE_DUMP_REFERENCE)
        return status_error(STATUS_INVALID_ARGUMENT, "a dump takes no flag but COMPUTE_DUMP_REFERENCE");
    Compute__V1__DumpRequest message = COMPUTE__V1__DUMP_REQUEST__INIT;
    message.nodes = (char **)nodes;
    message.n_nodes = node_count;
    message.reference = flags != 0;
    TRY(request_to_message(&reader->result->arena, request, SEND_ALL_DATA, &message.call));
    TRY(client_read_stream(reader->client,
                           &(Rpc){METHOD_DUMP, &message, 1, &compute__v1__dump_response__descriptor},
                           (ResponseReader){take_response, reader}));
    return reader->has_ended ? OK : status_error(STATUS_INTERNAL, "the dump ended with no result");
}

ComputeError *compute_dump(ComputeClient *client, const ComputeRequest *request, const char *const *nodes,
                           size_t node_count, unsigned flags, ComputeDumpVisitor *visitor, void *context,
                           ComputeResult **out_result)
{
    Reader reader = {client, visitor, context, .result = result_new()};
    return result_finish(reader.result, dump(&reader, request, nodes, node_count, flags), out_result);
}
