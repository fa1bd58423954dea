#include "proto/message.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "common/spares.h"

enum {
    MAX_RAW_FIELDS = 1 << 16,
    MAX_EXPANSION = 9,        /* a one-byte varint unpacks to eight, beside its own copy */
    STRUCTURE_BYTES = 4 << 20 /* for names, shapes and parameters, whose structs dwarf their encoding */
};

typedef struct {
    Arena *arena;
    size_t bytes_left;
    bool exceeded;
} Budget;

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

void rpc_span_take(RpcSpan *span, size_t size, void *destination)
{
    span->size -= size;
    while (size > 0) {
        size_t available = GRPC_SLICE_LENGTH(*span->slice) - span->offset;
        if (available == 0) {
            span->slice++;
            span->offset = 0;
            continue;
        }
        size_t part = smaller(size, available);
        if (destination) {
            memcpy(destination, GRPC_SLICE_START_PTR(*span->slice) + span->offset, part);
            destination = (char *)destination + part;
        }
        span->offset += part;
        size -= part;
    }
}

void rpc_span_copy(RpcSpan span, void *destination)
{
    rpc_span_take(&span, span.size, destination);
}

static bool take_varint(RpcSpan *span, uint64_t *out_value)
{
    *out_value = 0;
    for (int shift = 0; shift < 64 && span->size > 0; shift += 7) {
        uint8_t byte = 0;
        rpc_span_take(span, 1, &byte);
        *out_value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* Consumes one field. `out_payload` is what follows the tag and any length or varint. */
static bool take_field(RpcSpan *span, uint64_t *out_tag, RpcSpan *out_payload)
{
    uint64_t size = 0, ignored;
    bool valid = take_varint(span, out_tag);
    switch (*out_tag & 7) {
    case PROTOBUF_C_WIRE_TYPE_VARINT: valid = valid && take_varint(span, &ignored); break;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED: valid = valid && take_varint(span, &size); break;
    case PROTOBUF_C_WIRE_TYPE_64BIT: size = 8; break;
    case PROTOBUF_C_WIRE_TYPE_32BIT: size = 4; break;
    default: valid = false;
    }
    if (!valid || size > span->size)
        return false;
    *out_payload = (RpcSpan){span->slice, span->offset, size};
    rpc_span_take(span, size, NULL);
    return true;
}

RpcSpan rpc_span_find_field(RpcSpan message, uint32_t number)
{
    RpcSpan found = {0}, payload;
    for (uint64_t tag; message.size > 0 && take_field(&message, &tag, &payload);)
        if (tag == ((uint64_t)number << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED))
            found = payload;
    return found;
}

static Status malformed(RpcMessageType type)
{
    return status_error(STATUS_INVALID_ARGUMENT, "the request is not a valid %s", type.descriptor->name);
}

/* Sorts the top-level fields into the raw ones' payloads and the runs of other fields between them. */
static Status split_fields(Arena *arena, RpcSpan bytes, RpcMessageType type, RpcSpans *raw, RpcSpans *rest)
{
    uint64_t raw_tag = (uint64_t)type.raw_field << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    RpcSpan run = bytes;
    while (type.raw_field && bytes.size > 0) {
        size_t left = bytes.size;
        uint64_t tag;
        RpcSpan payload;
        if (!take_field(&bytes, &tag, &payload))
            return malformed(type);
        if (tag != raw_tag)
            continue;
        if (raw->count == MAX_RAW_FIELDS)
            return status_error(STATUS_RESOURCE_EXHAUSTED, "the request has more than %d raw contents",
                                MAX_RAW_FIELDS);
        run.size -= left;
        LIST_PUSH(arena, *rest, run);
        LIST_PUSH(arena, *raw, payload);
        run = bytes;
    }
    LIST_PUSH(arena, *rest, run);
    return OK;
}

static void *budget_allocate(void *context, size_t size)
{
    Budget *budget = context;
    if (size > budget->bytes_left) {
        budget->exceeded = true;
        return NULL;
    }
    budget->bytes_left -= size;
    return arena_alloc(budget->arena, size);
}

static void budget_release(void *context, void *pointer)
{
    (void)context;
    (void)pointer;
}

Status rpc_message_unpack(Arena *arena, RpcSpan bytes, RpcMessageType type, size_t max_bytes,
                          RpcMessage *out_message)
{
    *out_message = (RpcMessage){0};
    RpcSpans rest = {0};
    TRY(split_fields(arena, bytes, type, &out_message->raw, &rest));

    size_t size = 0;
    FOR_EACH (run, rest)
        size += run->size;
    uint8_t *joined = arena_alloc(arena, size), *end = joined;
    FOR_EACH (run, rest) {
        rpc_span_copy(*run, end);
        end += run->size;
    }

    Budget budget = {.arena = arena, .bytes_left = max_bytes};
    if (max_bytes != RPC_TRUSTED)
        budget.bytes_left = smaller(size * MAX_EXPANSION, max_bytes) + STRUCTURE_BYTES;
    ProtobufCAllocator allocator = {budget_allocate, budget_release, &budget};
    out_message->fields = protobuf_c_message_unpack(type.descriptor, &allocator, size, joined);
    if (budget.exceeded)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "the request is too large once unpacked; send tensors as raw contents");
    return out_message->fields ? OK : malformed(type);
}

/* gRPC orders the packing of a block before its release, which may be on another thread. This says so again
 * where ThreadSanitizer can see it. */
static atomic_uint handovers;

static void release_block(void *block)
{
    (void)atomic_load(&handovers);
    spare_give_back(block);
}

/* The slice ends where the message does, so nothing that an earlier one left in the block is sent. */
Status rpc_message_pack(const ProtobufCMessage *message, const char *role, grpc_byte_buffer **out_buffer)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    if (size > INT32_MAX)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "the %s would be %zu bytes, and a message holds under 2 GiB", role, size);
    uint8_t *block = spare_take(size);
    if (!block)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "there is no memory for a %s of %zu bytes", role,
                            size);
    grpc_slice packed = grpc_slice_new(block, protobuf_c_message_pack(message, block), release_block);
    atomic_fetch_add(&handovers, 1);
    *out_buffer = grpc_raw_byte_buffer_create(&packed, 1);
    grpc_slice_unref(packed);
    return OK;
}
