/* The gRPC channel to a daemon, and blocking calls over it. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "client/compute.h"
#include "common/arena.h"

/* enumerator, service, name */
#define METHODS(X)                                           \
    X(INFER, "inference.GRPCInferenceService", "ModelInfer") \
    X(GET_STATUS, "compute.v1.Compute", "GetStatus")         \
    X(LIST_DEVICES, "compute.v1.Compute", "ListDevices")     \
    X(LIST_FUNCTIONS, "compute.v1.Compute", "ListFunctions") \
    X(UPLOAD, "compute.v1.Compute", "Upload")                \
    X(UNLOAD, "compute.v1.Compute", "Unload")                \
    X(EXPLAIN, "compute.v1.Compute", "Explain")              \
    X(BENCH, "compute.v1.Compute", "Bench")                  \
    X(LIST_CACHE, "compute.v1.Compute", "ListCache")         \
    X(CLEAR_CACHE, "compute.v1.Compute", "ClearCache")       \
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
