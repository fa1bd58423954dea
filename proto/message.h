/* Packs a message for gRPC, and unpacks a received one within a budget, leaving its large fields where gRPC
 * put them. */
#pragma once

#include <grpc/byte_buffer.h>
#include <grpc/slice.h>
#include <protobuf-c/protobuf-c.h>

#include "common/arena.h"

/* A run of bytes that may cross from one of gRPC's slices into those after it. It owns nothing. */
typedef struct {
    const grpc_slice *slice;
    size_t offset; /* in that slice */
    size_t size;
} RpcSpan;

typedef LIST(RpcSpan) RpcSpans;

typedef struct {
    const ProtobufCMessageDescriptor *descriptor;
    uint32_t raw_field; /* the number of a top-level field to leave unpacked, or 0 */
} RpcMessageType;

typedef struct {
    const void *fields; /* the generated struct, in which the raw field is empty */
    RpcSpans raw;       /* each occurrence of the raw field */
} RpcMessage;

/* Consumes `size` bytes, which the span must have, copying them unless `destination` is NULL. */
void rpc_span_take(RpcSpan *span, size_t size, void *destination);
void rpc_span_copy(RpcSpan span, void *destination);

/* The payload of a message's last string, bytes or message field of this number. Empty if it has none. */
RpcSpan rpc_span_find_field(RpcSpan message, uint32_t number);

#define RPC_TRUSTED SIZE_MAX

/* The result lives in `arena`, and takes no more than about `max_bytes` of it, unless that is RPC_TRUSTED.
 * There is no bound on depth, so `type` must not contain itself. */
MUST_USE Status rpc_message_unpack(Arena *arena, RpcSpan bytes, RpcMessageType type, size_t max_bytes,
                                   RpcMessage *out_message);

/* Copies it once, into memory that is reused. `role` is "request" or "reply", for the error. */
MUST_USE Status rpc_message_pack(const ProtobufCMessage *message, const char *role,
                                 grpc_byte_buffer **out_buffer);
