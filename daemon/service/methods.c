#include "daemon/service/methods.h"

#include "daemon/service/invocation.h"
#include "proto/compute.pb-c.h"

enum { WRAPPED_CALL_FIELD = 1, UPLOAD_DATA_FIELD = 2, PUT_DATA_FIELD = 3 };

#define INFERENCE(Method, name, kind, raw_field)                                 \
    {                                                                            \
        "/inference.GRPCInferenceService/" #Method, kind,                        \
            {&inference__##name##_request__descriptor, raw_field}, handle_##name \
    }
#define COMPUTE(Method, name, kind, raw_field)                                                         \
    {                                                                                                  \
        "/compute.v1.Compute/" #Method, kind, {&compute__v1__##name##_request__descriptor, raw_field}, \
            handle_##name                                                                              \
    }

const RpcMethod service_methods[] = {
    INFERENCE(ModelInfer, model_infer, RPC_UNARY, RAW_INPUTS_FIELD),
    INFERENCE(ServerLive, server_live, RPC_PROBE, 0),
    INFERENCE(ServerReady, server_ready, RPC_PROBE, 0),
    INFERENCE(ServerMetadata, server_metadata, RPC_UNARY, 0),
    INFERENCE(ModelReady, model_ready, RPC_UNARY, 0),
    INFERENCE(ModelMetadata, model_metadata, RPC_UNARY, 0),
    INFERENCE(ModelConfig, model_config, RPC_UNARY, 0),
    INFERENCE(ModelStatistics, model_statistics, RPC_UNARY, 0),
    INFERENCE(RepositoryIndex, repository_index, RPC_UNARY, 0),

    COMPUTE(GetStatus, get_status, RPC_UNARY, 0),
    COMPUTE(ListDevices, list_devices, RPC_UNARY, 0),
    COMPUTE(ListFunctions, list_functions, RPC_UNARY, 0),
    COMPUTE(Upload, upload, RPC_CLIENT_STREAM, UPLOAD_DATA_FIELD),
    COMPUTE(Unload, unload, RPC_UNARY, 0),
    COMPUTE(PutTensor, put_tensor, RPC_CLIENT_STREAM, PUT_DATA_FIELD),
    COMPUTE(GetTensor, get_tensor, RPC_UNARY, 0),
    COMPUTE(FreeTensor, free_tensor, RPC_UNARY, 0),
    COMPUTE(RenewTensors, renew_tensors, RPC_UNARY, 0),
    COMPUTE(ListTensors, list_tensors, RPC_UNARY, 0),
    COMPUTE(Explain, explain, RPC_UNARY, WRAPPED_CALL_FIELD),
    COMPUTE(Bench, bench, RPC_UNARY, WRAPPED_CALL_FIELD),
    COMPUTE(ListCache, list_cache, RPC_UNARY, 0),
    COMPUTE(ClearCache, clear_cache, RPC_UNARY, 0),
    COMPUTE(Reload, reload, RPC_UNARY, 0),
};

const int service_method_count = COUNT_OF(service_methods);
