#include "daemon/service/methods.h"

#include <string.h>

#include "daemon/service/invocation.h"
#include "proto/compute.pb-c.h"
#include "proto/health.pb-c.h"
#include "proto/reflection.pb-c.h"

enum {
    WRAPPED_CALL_FIELD = 1,
    UPLOAD_DATA_FIELD = 2,
    PUT_DATA_FIELD = 3,
    TRAIN_CONTENTS_FIELD = 5,
    CACHE_DATA_FIELD = 1
};

#define INFERENCE(Method, name, kind, raw_field, access)                                          \
    {                                                                                             \
        "/inference.GRPCInferenceService/" #Method, kind,                                         \
            {&inference__##name##_request__descriptor, raw_field}, handle_##name, ACCESS_##access \
    }
#define COMPUTE(Method, name, kind, raw_field, access)                                                 \
    {                                                                                                  \
        "/compute.v1.Compute/" #Method, kind, {&compute__v1__##name##_request__descriptor, raw_field}, \
            handle_##name, ACCESS_##access                                                             \
    }
#define HEALTH(Method, name)                                                                              \
    {                                                                                                     \
        "/grpc.health.v1.Health/" #Method, RPC_PROBE,                                                     \
            {&grpc__health__v1__health_check_request__descriptor, 0}, handle_health_##name, ACCESS_ANYONE \
    }
#define REFLECTION(version)                                                                       \
    {                                                                                             \
        "/grpc.reflection." #version ".ServerReflection/ServerReflectionInfo", RPC_CLIENT_STREAM, \
            {&grpc__reflection__v1__server_reflection_request__descriptor, 0}, handle_reflection, \
            ACCESS_CLIENT                                                                         \
    }

const RpcMethod service_methods[] = {
    INFERENCE(ModelInfer, model_infer, RPC_WORK, RAW_INPUTS_FIELD, CLIENT),
    {"/inference.GRPCInferenceService/ModelStreamInfer",
     RPC_CARRIER,
     {0},
     handle_model_stream_infer,
     ACCESS_CLIENT},
    INFERENCE(ServerLive, server_live, RPC_PROBE, 0, ANYONE),
    INFERENCE(ServerReady, server_ready, RPC_PROBE, 0, ANYONE),
    INFERENCE(ServerMetadata, server_metadata, RPC_UNARY, 0, CLIENT),
    INFERENCE(ModelReady, model_ready, RPC_UNARY, 0, CLIENT),
    INFERENCE(ModelMetadata, model_metadata, RPC_UNARY, 0, CLIENT),
    INFERENCE(ModelConfig, model_config, RPC_UNARY, 0, CLIENT),
    INFERENCE(ModelStatistics, model_statistics, RPC_UNARY, 0, CLIENT),
    INFERENCE(RepositoryIndex, repository_index, RPC_UNARY, 0, CLIENT),
    INFERENCE(RepositoryModelLoad, repository_model_load, RPC_WORK, 0, CLIENT),
    INFERENCE(RepositoryModelUnload, repository_model_unload, RPC_WORK, 0, CLIENT),
    INFERENCE(SystemSharedMemoryStatus, system_shared_memory_status, RPC_UNARY, 0, CLIENT),
    INFERENCE(SystemSharedMemoryRegister, system_shared_memory_register, RPC_UNARY, 0, CLIENT),
    INFERENCE(SystemSharedMemoryUnregister, system_shared_memory_unregister, RPC_UNARY, 0, CLIENT),
    INFERENCE(CudaSharedMemoryStatus, cuda_shared_memory_status, RPC_UNARY, 0, CLIENT),
    INFERENCE(CudaSharedMemoryRegister, cuda_shared_memory_register, RPC_UNARY, 0, CLIENT),
    INFERENCE(CudaSharedMemoryUnregister, cuda_shared_memory_unregister, RPC_UNARY, 0, CLIENT),

    COMPUTE(GetStatus, get_status, RPC_UNARY, 0, CLIENT),
    COMPUTE(ListDevices, list_devices, RPC_UNARY, 0, CLIENT),
    COMPUTE(ListFunctions, list_functions, RPC_UNARY, 0, CLIENT),
    COMPUTE(Upload, upload, RPC_CLIENT_STREAM, UPLOAD_DATA_FIELD, UPLOAD),
    COMPUTE(Unload, unload, RPC_UNARY, 0, CLIENT),
    COMPUTE(PutTensor, put_tensor, RPC_CLIENT_STREAM, PUT_DATA_FIELD, CLIENT),
    COMPUTE(GetTensor, get_tensor, RPC_WORK, 0, CLIENT),
    COMPUTE(FreeTensor, free_tensor, RPC_UNARY, 0, CLIENT),
    COMPUTE(RenewTensors, renew_tensors, RPC_UNARY, 0, CLIENT),
    COMPUTE(ListTensors, list_tensors, RPC_UNARY, 0, CLIENT),
    COMPUTE(Explain, explain, RPC_WORK, WRAPPED_CALL_FIELD, CLIENT),
    COMPUTE(Bench, bench, RPC_WORK, WRAPPED_CALL_FIELD, CLIENT),
    COMPUTE(Dump, dump, RPC_WORK, WRAPPED_CALL_FIELD, CLIENT),
    COMPUTE(Train, train, RPC_CLIENT_STREAM, TRAIN_CONTENTS_FIELD, CLIENT),
    COMPUTE(Tune, tune, RPC_WORK, WRAPPED_CALL_FIELD, CLIENT),
    COMPUTE(WatchTune, watch_tune, RPC_UNARY, 0, CLIENT),
    COMPUTE(ListRecords, list_records, RPC_UNARY, 0, CLIENT),
    COMPUTE(RemoveRecords, remove_records, RPC_WORK, 0, CLIENT),
    COMPUTE(ExportRecords, export_records, RPC_WORK, 0, CLIENT),
    COMPUTE(ImportRecords, import_records, RPC_WORK, 0, UPLOAD),
    COMPUTE(GetCaller, get_caller, RPC_UNARY, 0, CLIENT),
    COMPUTE(ListClients, list_clients, RPC_UNARY, 0, CLIENT),
    COMPUTE(ListQueue, list_queue, RPC_UNARY, 0, CLIENT),
    COMPUTE(Cancel, cancel, RPC_UNARY, 0, CLIENT),
    COMPUTE(GetMetrics, get_metrics, RPC_UNARY, 0, CLIENT),
    COMPUTE(Drain, drain, RPC_UNARY, 0, ADMIN),
    COMPUTE(Resume, resume, RPC_UNARY, 0, ADMIN),
    COMPUTE(ListCache, list_cache, RPC_UNARY, 0, ADMIN),
    COMPUTE(ClearCache, clear_cache, RPC_UNARY, 0, ADMIN),
    COMPUTE(ExportCache, export_cache, RPC_WORK, 0, ADMIN),
    COMPUTE(ImportCache, import_cache, RPC_CLIENT_STREAM, CACHE_DATA_FIELD, ADMIN),
    COMPUTE(Reload, reload, RPC_UNARY, 0, ADMIN),

    HEALTH(Check, check),
    HEALTH(Watch, watch),
    REFLECTION(v1),
    REFLECTION(v1alpha),
};

const int service_method_count = COUNT_OF(service_methods);

const RpcMethod *service_find_method(const char *name)
{
    for (int i = 0; i < service_method_count; i++)
        if (strcmp(strrchr(service_methods[i].path, '/') + 1, name) == 0)
            return &service_methods[i];
    return NULL;
}

ServiceNames service_names(Arena *arena)
{
    ServiceNames names = {0};
    for (int i = 0; i < service_method_count; i++) {
        const char *path = service_methods[i].path;
        size_t length = (size_t)(strrchr(path, '/') - path);
        if (i == 0 || strncmp(path, service_methods[i - 1].path, length + 1) != 0)
            LIST_PUSH(arena, names, arena_string(arena, path + 1, length - 1));
    }
    return names;
}
