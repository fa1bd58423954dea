/* Unary calls that are not gRPC calls of their own: a message of a stream, or an HTTP request. They meet the
 * same gate, limits and handlers. Everything here is for the loop. */
#pragma once

#include "daemon/rpc/server.h"

typedef struct {
    /* Packs the handler's response, in the form that `answer` wants. */
    Status (*pack)(void *context, const ProtobufCMessage *response, grpc_byte_buffer **out_packed);

    /* Runs once at most, maybe from within the functions below, and takes `failure` or `packed`. It may be
     * deep in a handler, so it must not end or deliver another call. */
    void (*answer)(void *context, Status failure, grpc_byte_buffer *packed);
} RpcCarrier;

/* Each call that is opened is closed once. Until then it and its arena last, and the server is not drained.
 */
RpcCall *rpc_carried_open(RpcServer *server, const RpcMethod *method, const RpcCarrier *carrier,
                          void *context);

/* Admits or refuses it, before any of its request is read. What `peer` points to is in the call's arena. */
void rpc_carried_admit(RpcCall *call, const RpcPeer *peer);

/* Charges it for this many bytes of a request that is still arriving. It is answered if there is no room. */
void rpc_carried_reserve(RpcCall *call, size_t bytes);

/* Hands it to its handler, unless it has been answered. It takes `request`. */
void rpc_carried_deliver(RpcCall *call, grpc_byte_buffer *request);

/* In place of delivering it. Consumes `failure`. */
void rpc_carried_refuse(RpcCall *call, Status failure);

/* Charges it for a reply of this many bytes, in place of the packed one. */
void rpc_carried_hold_reply(RpcCall *call, size_t bytes);

/* Unless its client was given the answer, the call is cancelled, though never from within this. */
void rpc_carried_close(RpcCall *call, bool was_heard);

/* ---- For a method of the kind RPC_CARRIER ---- */

/* Opens and admits a call with the stream's peer and deadline. */
RpcCall *rpc_carried_open_within(RpcCall *stream, const RpcMethod *method, const RpcCarrier *carrier,
                                 void *context);

/* Gives away the stream's latest message. */
grpc_byte_buffer *rpc_call_take_message(RpcCall *stream);

/* As `rpc_call_send`. It empties `response`, which the caller still frees. */
MUST_USE Status rpc_call_send_packed(RpcCall *stream, grpc_byte_buffer *response,
                                     void (*on_sent)(void *owner));
