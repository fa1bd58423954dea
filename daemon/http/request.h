/* A request, as request.c, answer.c and jobs.c share it. Private to this folder. */
#pragma once

#include "daemon/http/body.h"
#include "daemon/http/routes.h"
#include "daemon/http/state.h"
#include "daemon/rpc/carrier.h"

enum { SMALL_MESSAGE = 16 << 10 }; /* a larger one is converted on another thread */

typedef void RequestStep(HttpRequest *request);

struct HttpRequest {
    Arena arena;
    HttpConnection *connection;
    const HttpRoute *route;
    const char *path;
    RpcCall *call; /* NULL if the path stands for none */

    BodyBuffer body;
    size_t json_size;
    bool is_compressed, is_received;

    ProtobufCMessage *message;
    grpc_byte_buffer *packed_request;
    Status unreadable;

    /* A reload can answer it while a thread decodes it, so answering leaves the arena alone. */
    bool is_answered;
    Status failure;
    unsigned failure_status; /* 0 unless HTTP has a more exact one than the failure's code gives */
    grpc_byte_buffer *packed_response;
    const ProtobufCMessageDescriptor *response_type;

    HttpReply reply;
    bool has_reply, is_sent, is_suspended, is_abandoned;
    Watch *hangup;

    RequestStep *job, *after_job; /* NULL unless it has one */
    uv_work_t work;
    TAILQ_ENTRY(HttpRequest) link;
};

/* Resumes its connection, unless a thread is using the request. */
void request_wake(HttpRequest *request);

/* `after_job` follows on the loop, unless the client has gone by then. */
void request_perform(HttpRequest *request, bool is_small, RequestStep *job, RequestStep *after_job);

extern const RpcCarrier request_carrier;

/* For a request that has not been delivered or answered. `status` may be 0. */
void request_refuse(HttpRequest *request, unsigned status, Status failure);

/* Makes the reply from the answer, and then wakes the request. */
void request_encode(HttpRequest *request);
enum MHD_Result request_send_reply(HttpRequest *request);
