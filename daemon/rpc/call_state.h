/* A call, as this folder's files share it. Private to this folder. */
#pragma once

#include "daemon/rpc/carrier.h"
#include "daemon/rpc/exchange.h"

/* A wait for the client to send a message, or to take one. */
typedef struct Transfer {
    RpcCall *call;
    int64_t started_at; /* 0 unless it is under way */
    TAILQ_ENTRY(Transfer) link;
} Transfer;

struct RpcCall {
    Arena arena;
    Exchange *exchange;
    Endpoint *endpoint;
    grpc_call *handle;
    grpc_call_details details;
    grpc_metadata_array headers;
    const RpcMethod *method;
    RpcPeer peer;
    char made_id[17]; /* "" until it is needed */
    grpc_metadata id_trailer;
    const ProtobufCMessage *request;
    RpcTab *tab; /* NULL unless the gate has admitted it */
    bool holds_exchange, is_unread;

    /* For a call that has no `handle`, and never leaves the loop. */
    const RpcCarrier *carrier;
    void *carrier_context;
    bool is_closed;  /* the context has gone */
    RpcCall *stream; /* a reference to the call whose peer it shares, or NULL */

    /* One until it is ended, and one for each operation or inbox item that is pending. */
    atomic_int references;
    atomic_bool ended;
    Completion arrived, read, closed, sent, streamed;
    InboxItem review_item, message_item, cancel_item, abort_item, streamed_item;
    Transfer reading, sending, streaming;

    /* Written on gRPC's thread before the matching item is posted. */
    grpc_byte_buffer *message;
    bool read_failed, stream_failed;
    int closed_by_cancel;

    /* The loop's alone. */
    size_t buffered_bytes;
    Arena stream_arena; /* a stream's latest message */
    enum { WATCHING_NOT, WATCHING_SOON, WATCHING_NOW } watching;
    TAILQ_ENTRY(RpcCall) link;
    bool cancelled, answered, has_left;
    void *identity, *owner;
    void (*on_cancel)(void *owner);
    void (*on_sent)(void *owner); /* set once a stream of responses has begun */

    /* Set on the loop, before the answer is sent. */
    size_t reply_bytes;
    void (*undo)(void *context);
    void *undo_context;
};

/* With one reference, and nothing from gRPC yet. */
RpcCall *call_create(Exchange *exchange);
void call_retain(RpcCall *call);
void call_release(RpcCall *call);

/* Fails if the daemon is stopping. */
MUST_USE Status call_hold_exchange(RpcCall *call);
MUST_USE Status call_make_room(RpcCall *call, size_t bytes);
void call_count_as_unread(RpcCall *call);
void call_handle_message(RpcCall *call);
void carried_answer(RpcCall *call, StatusCode code, const char *message, grpc_byte_buffer *response);

MUST_USE Status exchange_refuse_bytes(const Exchange *exchange);

/* From any thread. Ending one that is not under way is harmless. */
void transfer_start(Transfer *transfer);
void transfer_end(Transfer *transfer);
