/* The life of a request: it is admitted by its headers, received, decoded, carried to its handler, and
 * encoded. Its connection is suspended while it waits, so libmicrohttpd cannot end it under a thread that is
 * using it. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/clock.h"
#include "daemon/http/request.h"
#include "daemon/http/triton_json.h"
#include "daemon/owned.h"
#include "daemon/service/methods.h"
#include "daemon/service/wire.h"

/* ---- Decoding ---- */

static Status pack_request(HttpRequest *request, Arena *scratch)
{
    if (request->is_compressed)
        TRY(body_inflate(&request->body));
    HttpBody body = {{request->body.data, request->body.size}, request->json_size};
    TRY(route_decode(&request->arena, scratch, request->route, request->path, body, request->message));
    /* JSON can be shorter than the tensors that it stands for. */
    if (protobuf_c_message_get_packed_size(request->message) > request->body.limit)
        return status_error(STATUS_OUT_OF_RANGE,
                            "the request's tensors are over limits.max_request (%zu bytes)",
                            request->body.limit);
    return rpc_message_pack(request->message, "request", &request->packed_request);
}

static void decode(HttpRequest *request)
{
    Arena scratch = {0};
    request->unreadable = pack_request(request, &scratch);
    arena_free(&scratch);
    body_free(&request->body);
}

static void after_decoding(HttpRequest *request)
{
    Status unreadable = request->unreadable;
    grpc_byte_buffer *packed = request->packed_request;
    if (request->is_answered) {
        request_encode(request);
        return;
    }
    request->unreadable = OK;
    request->packed_request = NULL;
    if (unreadable)
        request_refuse(request, 0, unreadable);
    else
        rpc_carried_deliver(request->call, packed);
}

/* ---- Receiving ---- */

static Status read_size(const HttpRequest *request, const char *header, size_t *out_size)
{
    const char *text = sender_header(request->connection, header);
    if (!text)
        return OK;
    size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > 18 || text[digits + strspn(text + digits, " \t")])
        return status_error(STATUS_INVALID_ARGUMENT, "expected %s to be a number of bytes", header);
    *out_size = strtoull(text, NULL, 10);
    return OK;
}

static Status read_encoding(HttpRequest *request)
{
    const char *encoding = sender_header(request->connection, "Content-Encoding");
    if (!encoding || strcasecmp(encoding, "identity") == 0)
        return OK;
    request->is_compressed = strcasecmp(encoding, "gzip") == 0 || strcasecmp(encoding, "deflate") == 0;
    return request->is_compressed
               ? OK
               : status_error(STATUS_UNIMPLEMENTED, "expected Content-Encoding to be gzip or deflate");
}

static Status prepare_body(HttpRequest *request)
{
    size_t size = 0, limit = (size_t)request->connection->server->config->limits.max_request;
    bool is_charged = rpc_method_may_wait(rpc_call_method(request->call));
    request->body.limit = is_charged || limit < MAX_JSON_BYTES ? limit : MAX_JSON_BYTES;
    request->json_size = ALL_JSON;
    TRY(read_size(request, "Inference-Header-Content-Length", &request->json_size));
    TRY(read_size(request, "Content-Length", &size));
    TRY(body_reserve(&request->body, size));
    rpc_carried_reserve(request->call, size);
    return OK;
}

static bool has_body(const HttpConnection *connection)
{
    const char *size = sender_header(connection, "Content-Length");
    return (size && strcmp(size, "0") != 0) || sender_header(connection, "Transfer-Encoding");
}

static void admit(HttpRequest *request, const RpcMethod *method)
{
    HttpConnection *connection = request->connection;
    request->message = wire_message(&request->arena, method->request.descriptor);
    request->call = rpc_carried_open(connection->server->calls, method, &request_carrier, request);
    RpcPeer peer = sender_describe(rpc_call_arena(request->call), connection);
    Status refusal = method->kind == RPC_PROBE ? OK : sender_check_not_web_page(connection, &peer);
    if (!refusal)
        rpc_carried_admit(request->call, &peer);
    if (!refusal && !request->is_answered)
        refusal = prepare_body(request);
    if (refusal)
        request_refuse(request, 0, refusal);
    else if (!request->is_answered && (refusal = read_encoding(request)))
        request_refuse(request, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, refusal);
}

static void read_headers(HttpRequest *request, const char *verb)
{
    const HttpRoute *route = request->route = route_find(verb, request->path);
    const RpcMethod *method = route ? service_find_method(route->method) : NULL;
    if (!method)
        request_refuse(request, 0,
                       status_error(STATUS_NOT_FOUND, "this server has no path %.200s", request->path));
    else if (strcmp(route->verb, verb) != 0)
        request_refuse(request, MHD_HTTP_METHOD_NOT_ALLOWED,
                       status_error(STATUS_INVALID_ARGUMENT, "this path takes %s", route->verb));
    else if (strcmp(verb, "GET") == 0 && has_body(request->connection))
        request_refuse(request, 0, status_error(STATUS_INVALID_ARGUMENT, "this path takes no body"));
    else
        admit(request, method);
}

static HttpRequest *create_request(struct MHD_Connection *handle, const char *path)
{
    HttpRequest *request = NEW_OWNED(HttpRequest);
    request->connection = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    request->path = arena_string(&request->arena, path, strlen(path));
    HttpServer *server = request->connection->server;
    request->reply = (HttpReply){&request->arena, &server->reply_text,
                                 .most_text = (size_t)server->config->limits.max_buffered};
    connection_set_state(request->connection, CONNECTION_RECEIVING);
    return request;
}

/* libmicrohttpd cannot answer in the middle of a body, so the rest of a refused one is thrown away. */
static void receive(HttpRequest *request, const char *data, size_t size)
{
    request->connection->heard_at = clock_now();
    if (request->is_answered)
        return;
    size_t capacity = request->body.capacity;
    Status failure = body_append(&request->body, data, size);
    if (failure)
        request_refuse(request, 0, failure);
    else if (request->body.capacity > capacity)
        rpc_carried_reserve(request->call, request->body.capacity);
}

static void on_hangup(void *context)
{
    HttpRequest *request = context;
    request->is_abandoned = true;
    watch_end(&request->hangup);
    request_wake(request);
}

static enum MHD_Result await_reply(HttpRequest *request)
{
    HttpConnection *connection = request->connection;
    if (!request->is_received && !request->is_answered)
        request_perform(request, request->body.size <= SMALL_MESSAGE && !request->is_compressed, decode,
                        after_decoding);
    request->is_received = true;
    if (request->has_reply)
        return request_send_reply(request);
    connection_set_state(connection, CONNECTION_WAITING);
    MHD_suspend_connection(connection->handle);
    request->is_suspended = true;
    request->hangup = watch_for_hangup(connection->server->loop, connection->socket, on_hangup, request);
    return MHD_YES;
}

enum MHD_Result request_advance(void *server, struct MHD_Connection *handle, const char *path,
                                const char *verb, const char *version, const char *data, size_t *size,
                                void **slot)
{
    (void)server;
    (void)version;
    HttpRequest *request = *slot;
    if (!request) {
        request = *slot = create_request(handle, path);
        read_headers(request, strcmp(verb, "HEAD") == 0 ? "GET" : verb);
        /* Answering now closes the connection, which is worth it only to be spared a body. */
        request->connection->must_linger = request->has_reply && has_body(request->connection);
        return request->connection->must_linger ? request_send_reply(request) : MHD_YES;
    }
    if (*size == 0)
        return request->is_abandoned ? MHD_NO : await_reply(request);
    receive(request, data, *size);
    *size = 0;
    return MHD_YES;
}

void request_end(void *server, struct MHD_Connection *handle, void **slot,
                 enum MHD_RequestTerminationCode outcome)
{
    (void)server;
    (void)handle;
    HttpRequest *request = *slot;
    if (!request)
        return;
    if (request->call)
        rpc_carried_close(request->call, request->is_sent && outcome == MHD_REQUEST_TERMINATED_COMPLETED_OK);
    connection_set_state(request->connection, CONNECTION_IDLE);
    body_free(&request->body);
    status_free(request->unreadable);
    status_free(request->failure);
    grpc_byte_buffer_destroy(request->packed_request);
    grpc_byte_buffer_destroy(request->packed_response);
    reply_end(&request->reply);
    owned_free(request);
    *slot = NULL;
}
