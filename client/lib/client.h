/* The gRPC channel to a daemon, and blocking calls over it. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "client/compute.h"
#include "client/lib/leases.h"
#include "common/bytes.h"

/* enumerator, service, name */
#define METHODS(X)                                           \
    X(INFER, "inference.GRPCInferenceService", "ModelInfer") \
    X(GET_STATUS, "compute.v1.Compute", "GetStatus")         \
    X(LIST_DEVICES, "compute.v1.Compute", "ListDevices")     \
    X(LIST_FUNCTIONS, "compute.v1.Compute", "ListFunctions") \
    X(UPLOAD, "compute.v1.Compute", "Upload")                \
    X(UNLOAD, "compute.v1.Compute", "Unload")                \
    X(PUT_TENSOR, "compute.v1.Compute", "PutTensor")         \
    X(GET_TENSOR, "compute.v1.Compute", "GetTensor")         \
    X(FREE_TENSOR, "compute.v1.Compute", "FreeTensor")       \
    X(RENEW_TENSORS, "compute.v1.Compute", "RenewTensors")   \
    X(LIST_TENSORS, "compute.v1.Compute", "ListTensors")     \
    X(EXPLAIN, "compute.v1.Compute", "Explain")              \
    X(BENCH, "compute.v1.Compute", "Bench")                  \
    X(DUMP, "compute.v1.Compute", "Dump")                    \
    X(TRAIN, "compute.v1.Compute", "Train")                  \
    X(TUNE, "compute.v1.Compute", "Tune")                    \
    X(WATCH_TUNE, "compute.v1.Compute", "WatchTune")         \
    X(LIST_RECORDS, "compute.v1.Compute", "ListRecords")     \
    X(REMOVE_RECORDS, "compute.v1.Compute", "RemoveRecords") \
    X(EXPORT_RECORDS, "compute.v1.Compute", "ExportRecords") \
    X(IMPORT_RECORDS, "compute.v1.Compute", "ImportRecords") \
    X(GET_CALLER, "compute.v1.Compute", "GetCaller")         \
    X(LIST_CLIENTS, "compute.v1.Compute", "ListClients")     \
    X(LIST_QUEUE, "compute.v1.Compute", "ListQueue")         \
    X(CANCEL, "compute.v1.Compute", "Cancel")                \
    X(DRAIN, "compute.v1.Compute", "Drain")                  \
    X(RESUME, "compute.v1.Compute", "Resume")                \
    X(LIST_CACHE, "compute.v1.Compute", "ListCache")         \
    X(CLEAR_CACHE, "compute.v1.Compute", "ClearCache")       \
    X(EXPORT_CACHE, "compute.v1.Compute", "ExportCache")     \
    X(IMPORT_CACHE, "compute.v1.Compute", "ImportCache")     \
    X(RELOAD, "compute.v1.Compute", "Reload")

typedef enum {
#define X(id, service, name) METHOD_##id,
    METHODS(X)
#undef X
        METHOD_COUNT
} Method;

typedef struct {
    Method method;
    const void *requests; /* an array of messages of one type */
    size_t request_count; /* 1, unless the method takes a stream */
    const ProtobufCMessageDescriptor *response_type;
} Rpc;

/* The response lives in `arena`. */
MUST_USE Status client_call(ComputeClient *client, const Rpc *rpc, Arena *arena, void **out_response);

/* The occurrences of a repeated `bytes` field of a response, each copied just once. */
typedef struct {
    uint32_t number;
    LIST(Bytes) items;
    void *block; /* holds their contents. It is for `spare_give_back`, even after a failure */
} RawField;

/* As `client_call`, but that field is left empty in the response. */
MUST_USE Status client_call_raw(ComputeClient *client, const Rpc *rpc, RawField *raw, Arena *arena,
                                void **out_response);

/* As `client_call`, but it gives up after that many nanoseconds. 0 is no limit. */
MUST_USE Status client_call_within(ComputeClient *client, const Rpc *rpc, int64_t time_limit, Arena *arena,
                                   void **out_response);

/* The rest of a stream that is too long to hold. `next` gives NULL at its end. If it fails, the call is
 * cancelled. */
typedef struct {
    Status (*next)(void *context, const ProtobufCMessage **out_request);
    void *context;
} MoreRequests;

MUST_USE Status client_stream(ComputeClient *client, const Rpc *rpc, MoreRequests more, Arena *arena,
                              void **out_response);

/* Hears each of a stream's responses. That lies in `arena`, which is freed afterwards, so to keep it, take
 * the arena and leave an empty one. A failure cancels the call. */
typedef struct {
    Status (*take)(void *context, Arena *arena, const void *response);
    void *context;
} ResponseReader;

MUST_USE Status client_read_stream(ComputeClient *client, const Rpc *rpc, ResponseReader reader);

/* A call on which both sides go on sending, for one thread at a time. It lives in `arena`. */
typedef struct ClientStream ClientStream;
ClientStream *client_stream_open(Arena *arena, ComputeClient *client, Method method);

/* If the call has ended, the request is dropped, and `client_stream_receive` says why in its turn. */
MUST_USE Status client_stream_send(ClientStream *stream, const ProtobufCMessage *request);

/* The end of the call is a failure, which is given from then on. */
MUST_USE Status client_stream_receive(ClientStream *stream, const ProtobufCMessageDescriptor *type,
                                      Arena *arena, void **out_response);

/* Waits for the daemon to end the call if that `is_idle`, and otherwise cancels it. */
void client_stream_close(ClientStream *stream, bool is_idle);

Leases *client_leases(const ComputeClient *client);
