/* Every method that the daemon serves. A handler's context is the `Daemon`. */
#pragma once

#include "daemon/rpc/call.h"

extern const RpcMethod service_methods[];
extern const int service_method_count;

/* By the last part of its path, such as "ModelInfer". NULL if there is none. */
const RpcMethod *service_find_method(const char *name);

/* The full name of each service, such as "compute.v1.Compute". */
typedef LIST(const char *) ServiceNames;
ServiceNames service_names(Arena *arena);

/* daemon/watch/ */
RpcHandler handle_health_check, handle_health_watch, handle_reflection, handle_get_metrics;

/* cache_transfer.c */
RpcHandler handle_export_cache, handle_import_cache;

/* infer_stream.c */
RpcHandler handle_model_stream_infer;

/* infer.c, bench.c, dump.c and explain.c */
RpcHandler handle_model_infer, handle_bench, handle_dump, handle_explain;

/* daemon/training/stream.c */
RpcHandler handle_train;

/* tune.c and records.c */
RpcHandler handle_tune, handle_watch_tune;
RpcHandler handle_list_records, handle_remove_records, handle_export_records, handle_import_records;

/* models.c and listing.c */
RpcHandler handle_model_ready, handle_model_metadata, handle_model_config, handle_model_statistics;
RpcHandler handle_repository_index, handle_list_functions;

/* shared_memory.c */
RpcHandler handle_system_shared_memory_status, handle_system_shared_memory_register,
    handle_system_shared_memory_unregister;
RpcHandler handle_cuda_shared_memory_status, handle_cuda_shared_memory_register,
    handle_cuda_shared_memory_unregister;

/* repository.c */
RpcHandler handle_repository_model_load, handle_repository_model_unload;

/* upload.c */
RpcHandler handle_upload, handle_unload;

/* put.c and kept.c */
RpcHandler handle_put_tensor, handle_get_tensor, handle_free_tensor, handle_renew_tensors,
    handle_list_tensors;

/* status.c */
RpcHandler handle_server_live, handle_server_ready, handle_server_metadata, handle_get_status;

/* devices.c and drain.c */
RpcHandler handle_list_devices, handle_drain, handle_resume;

/* clients.c and queue.c */
RpcHandler handle_get_caller, handle_list_clients, handle_list_queue, handle_cancel;

/* admin.c */
RpcHandler handle_list_cache, handle_clear_cache, handle_reload;
