/* One call, as its handler sees it. Everything here is for the loop.
 *
 * Each call is ended exactly once, by `rpc_reply` or `rpc_fail`, even if it was cancelled. The call and its
 * arena are gone after that. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "daemon/rpc/peer.h"
#include "proto/message.h"

typedef struct RpcCall RpcCall;

/* Returning a failure ends the call with it; returning OK promises that the call is, or will be, ended. The
 * request lives until the call ends or reads on, but see `rpc_call_free_raw`. */
typedef Status RpcHandler(void *context, RpcCall *call, const RpcMessage *request);

typedef enum {
    RPC_UNARY,
    RPC_WORK,          /* unary, and may wait for a compile or a device, so it counts against `max_queued` */
    RPC_PROBE,         /* anyone may call it at any time; it is handled with NULL, and may read on once */
    RPC_CLIENT_STREAM, /* handled once for each message, and then with NULL; see `rpc_call_read_next` */

    /* A stream of calls, whose handler bounds its idling; see carrier.h. It is handled with NULL when it
     * opens, and then as a client stream whose messages are left packed, each as the request's one raw span.
     */
    RPC_CARRIER,
} RpcMethodKind;

/* What a caller needs. The strictest is first, so that a method that says nothing is closed. */
typedef enum { ACCESS_ADMIN, ACCESS_NATIVE_KERNELS, ACCESS_UPLOAD, ACCESS_CLIENT, ACCESS_ANYONE } Access;

typedef struct {
    const char *path; /* "/package.Service/Method" */
    RpcMethodKind kind;
    RpcMessageType request;
    RpcHandler *handle;
    Access access; /* ACCESS_ANYONE goes with RPC_PROBE */
} RpcMethod;

static inline bool rpc_method_may_wait(const RpcMethod *method)
{
    return method->kind == RPC_WORK || method->kind == RPC_CLIENT_STREAM;
}

/* What one client's calls hold in the server, which keeps it up to date from either thread. */
typedef struct {
    atomic_int unread_calls; /* admitted, and waiting for their first message; or open streams of calls */
    _Atomic int64_t request_bytes, reply_bytes;
} RpcTab;

Arena *rpc_call_arena(RpcCall *call);
const RpcMethod *rpc_call_method(const RpcCall *call);
const RpcPeer *rpc_call_peer(const RpcCall *call);

/* What the log and the client know it by: the header x-request-id if that is fit to be shown, or else a new
 * one. */
const char *rpc_call_id(RpcCall *call);

/* The generated struct of a unary call's request. NULL until that has been read. */
const ProtobufCMessage *rpc_call_request(const RpcCall *call);

/* What the gate's `enter` gave. NULL for a probe. */
void *rpc_call_identity(const RpcCall *call);

/* Unpacks a message that is nested in the request's raw field. */
MUST_USE Status rpc_call_unpack(RpcCall *call, RpcSpan bytes, RpcMessageType type, RpcMessage *out_message);

/* Frees what the request's raw spans point to, once it has been copied. */
void rpc_call_free_raw(RpcCall *call);

/* Gives the call its one owner, which a handler must do if it returns before ending the call. `on_cancel`,
 * unless NULL, runs at most once: if the client gives up, its deadline passes, a stream breaks or the call is
 * aborted. */
void rpc_call_set_owner(RpcCall *call, void *owner, void (*on_cancel)(void *owner));
void *rpc_call_owner(const RpcCall *call);

/* For a reply that is about to give the client something to own. `undo` runs if the call fails instead, or
 * turns out to have been cancelled before the reply was sent. The call's arena lasts until then. */
void rpc_call_set_undo(RpcCall *call, void (*undo)(void *context), void *context);

/* Asks for a stream's next message, which replaces this one. The call must have an owner. */
void rpc_call_read_next(RpcCall *call);

/* Sends a copy of one of a stream's responses, of which `rpc_reply` sends the last. The call must have an
 * owner. `on_sent` runs when there is room for the next, unless the call is cancelled or ended first, and
 * never from within this. */
MUST_USE Status rpc_call_send(RpcCall *call, const ProtobufCMessage *response, void (*on_sent)(void *owner));

/* Answers the client with `reason` at once, unless it has gone or been answered, and consumes that. The
 * owner's `on_cancel` runs soon, but never from within this. It must still end the call, and nobody hears
 * how. */
void rpc_call_abort(RpcCall *call, Status reason);

/* Fails once the call has been cancelled or aborted, or its deadline has passed. It may know before
 * `on_cancel` runs. */
MUST_USE Status rpc_call_check_awaited(const RpcCall *call);

/* Until its deadline. INT64_MAX if it has none, or that is years away. */
int64_t rpc_call_time_left(const RpcCall *call);

/* The failure with which to end a call that was cancelled. Nobody hears it. */
MUST_USE Status rpc_cancelled(void);

void rpc_reply(RpcCall *call, const ProtobufCMessage *response);

/* Ends a stream whose responses have all been sent. */
void rpc_finish(RpcCall *call);

/* Consumes `failure`. */
void rpc_fail(RpcCall *call, Status failure);
