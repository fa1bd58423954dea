/* Turns a call's answer into an HTTP response. */
#include <stdio.h>

#include "daemon/http/request.h"
#include "proto/inference.pb-c.h"

enum { RAW_OUTPUTS_FIELD = 6 };

/* Tensors stay where they were packed, which is in one slice. */
static Status encode_response(HttpRequest *request)
{
    const grpc_slice_buffer *slices = &request->packed_response->data.raw.slice_buffer;
    bool is_infer = request->response_type == &inference__model_infer_response__descriptor;
    RpcMessageType type = {request->response_type, is_infer ? RAW_OUTPUTS_FIELD : 0};
    RpcMessage response;
    TRY(rpc_message_unpack(&request->arena, (RpcSpan){slices->slices, 0, slices->length}, type, RPC_TRUSTED,
                           &response));
    if (is_infer) {
        Inference__ModelInferResponse *fields = (Inference__ModelInferResponse *)response.fields;
        fields->raw_output_contents = NEW_ARRAY(&request->arena, ProtobufCBinaryData, response.raw.count);
        FOR_EACH (span, response.raw)
            fields->raw_output_contents[fields->n_raw_output_contents++] = (ProtobufCBinaryData){
                span->size, (uint8_t *)GRPC_SLICE_START_PTR(*span->slice) + span->offset};
    }
    return request->route->encode(request->message, response.fields, &request->reply);
}

static void encode(HttpRequest *request)
{
    Status failure = request->failure ? request->failure : encode_response(request);
    request->failure = OK;
    if (failure)
        reply_fail(&request->reply, failure);
    if (request->failure_status)
        request->reply.status = request->failure_status;
}

static void after_encoding(HttpRequest *request)
{
    if (request->call)
        rpc_carried_hold_reply(request->call, request->reply.size);
    request->has_reply = true;
    request_wake(request);
}

void request_encode(HttpRequest *request)
{
    body_free(&request->body);
    bool is_small = request->failure || grpc_byte_buffer_length(request->packed_response) <= SMALL_MESSAGE;
    request_perform(request, is_small, encode, after_encoding);
}

static Status pack_response(void *context, const ProtobufCMessage *response, grpc_byte_buffer **out_packed)
{
    ((HttpRequest *)context)->response_type = response->descriptor;
    return rpc_message_pack(response, "reply", out_packed);
}

static void on_answer(void *context, Status failure, grpc_byte_buffer *packed)
{
    HttpRequest *request = context;
    request->is_answered = true;
    request->failure = failure;
    request->packed_response = packed;
    if (!request->job && !request->is_abandoned)
        request_encode(request);
}

const RpcCarrier request_carrier = {pack_response, on_answer};

void request_refuse(HttpRequest *request, unsigned status, Status failure)
{
    request->failure_status =
        status_code(failure) == STATUS_OUT_OF_RANGE ? MHD_HTTP_CONTENT_TOO_LARGE : status;
    if (request->call)
        rpc_carried_refuse(request->call, failure);
    else
        on_answer(request, failure, NULL);
}

static void add_headers(const HttpRequest *request, struct MHD_Response *response)
{
    const HttpReply *reply = &request->reply;
    char json_size[24];
    snprintf(json_size, sizeof json_size, "%zu", reply->json_size);
    MHD_add_response_header(response, "Content-Type",
                            reply->content_type ? reply->content_type : "application/json");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (request->call)
        MHD_add_response_header(response, REQUEST_ID_HEADER, rpc_call_id(request->call));
    if (reply->json_size)
        MHD_add_response_header(response, "Inference-Header-Content-Length", json_size);
    if (reply->status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    if (reply->status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, "Allow", request->route->verb);
}

enum MHD_Result request_send_reply(HttpRequest *request)
{
    const HttpReply *reply = &request->reply;
    struct MHD_IoVec *pieces = NEW_ARRAY(&request->arena, struct MHD_IoVec, reply->pieces.count);
    for (int i = 0; i < reply->pieces.count; i++)
        pieces[i] = (struct MHD_IoVec){reply->pieces.items[i].data, reply->pieces.items[i].size};
    struct MHD_Response *response =
        MHD_create_response_from_iovec(pieces, (unsigned)reply->pieces.count, NULL, NULL);
    if (!response)
        return MHD_NO;
    add_headers(request, response);
    request->is_sent = true;
    bool is_known = request->call && rpc_call_identity(request->call);
    connection_set_state(request->connection, is_known ? CONNECTION_SENDING : CONNECTION_STRANGER);
    enum MHD_Result result = MHD_queue_response(request->connection->handle,
                                                reply->status ? reply->status : MHD_HTTP_OK, response);
    MHD_destroy_response(response);
    return result;
}
