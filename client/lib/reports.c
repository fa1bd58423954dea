/* The calls of compute.v1, which answer in JSON or plain text. */
#include "client/lib/reports.h"

#include <stdlib.h>
#include <string.h>

#include "client/lib/error.h"
#include "client/lib/request.h"
#include "client/lib/upload.h"
#include "common/file.h"
#include "proto/message_json.h"

void compute_text_free(char *text)
{
    free(text);
}

static Status check_flags(unsigned flags, unsigned known)
{
    return flags & ~known ? status_error(STATUS_INVALID_ARGUMENT, "this call has no flag %#x", flags & ~known)
                          : OK;
}

static Status check_allocated(const char *text)
{
    return text ? OK : status_error(STATUS_RESOURCE_EXHAUSTED, "out of memory");
}

Status report_copy_text(ProtobufCBinaryData text, char **out_text)
{
    *out_text = strndup(text.len ? (const char *)text.data : "", text.len);
    return check_allocated(*out_text);
}

ComputeError *report_give(Arena *arena, Status status, const void *response, char **out_json)
{
    if (out_json)
        *out_json = NULL;
    if (!status && out_json) {
        json_t *object = message_to_json(response);
        *out_json = json_dumps(object, JSON_COMPACT);
        json_decref(object);
        status = check_allocated(*out_json);
    }
    arena_free(arena);
    return error_from_status(status);
}

/* Makes the call, unless preparing it has failed already, and frees `arena`. */
static ComputeError *finish_report(ComputeClient *client, Arena *arena, Status status, const Rpc *rpc,
                                   char **out_json)
{
    void *response = NULL;
    if (!status)
        status = client_call(client, rpc, arena, &response);
    return report_give(arena, status, response, out_json);
}

ComputeError *report_fetch(ComputeClient *client, Method method, const void *request,
                           const ProtobufCMessageDescriptor *response_type, char **out_json)
{
    return finish_report(client, &(Arena){0}, OK, &(Rpc){method, request, 1, response_type}, out_json);
}

static Status parse_stage(const char *name, Compute__V1__ExplainRequest__Stage *out_stage)
{
    static const char *const NAMES[] = {
        [COMPUTE__V1__EXPLAIN_REQUEST__STAGE__STAGE_GRAPH] = "graph",
        [COMPUTE__V1__EXPLAIN_REQUEST__STAGE__STAGE_SCHEDULE] = "schedule",
        [COMPUTE__V1__EXPLAIN_REQUEST__STAGE__STAGE_LOOPS] = "loops",
        [COMPUTE__V1__EXPLAIN_REQUEST__STAGE__STAGE_SOURCE] = "source",
    };
    for (int stage = 0; stage < COUNT_OF(NAMES); stage++) {
        if (NAMES[stage] && !strcmp(NAMES[stage], name)) {
            *out_stage = stage;
            return OK;
        }
    }
    return status_error(STATUS_INVALID_ARGUMENT, "no stage \"%s\"; expected graph, schedule, loops or source",
                        name);
}

static Status explain(Arena *arena, ComputeClient *client, const ComputeRequest *request, const char *stage,
                      const char *target, unsigned flags, char **out_text)
{
    Compute__V1__ExplainRequest message = COMPUTE__V1__EXPLAIN_REQUEST__INIT;
    message.target = (char *)target;
    message.compile = (flags & COMPUTE_EXPLAIN_COMPILE) != 0;
    if (flags & COMPUTE_EXPLAIN_DOT)
        message.format = COMPUTE__V1__EXPLAIN_REQUEST__FORMAT__FORMAT_DOT;
    TRY(check_flags(flags, COMPUTE_EXPLAIN_COMPILE | COMPUTE_EXPLAIN_DOT));
    TRY(parse_stage(stage, &message.stage));
    TRY(request_to_message(arena, request, SEND_DECIDING_DATA, &message.call));

    void *response = NULL;
    TRY(client_call(client, &(Rpc){METHOD_EXPLAIN, &message, 1, &compute__v1__explain_response__descriptor},
                    arena, &response));
    return report_copy_text(((Compute__V1__ExplainResponse *)response)->text, out_text);
}

ComputeError *compute_explain(ComputeClient *client, const ComputeRequest *request, const char *stage,
                              const char *target, unsigned flags, char **out_text)
{
    Arena arena = {0};
    *out_text = NULL;
    Status status = explain(&arena, client, request, stage, target, flags, out_text);
    arena_free(&arena);
    return error_from_status(status);
}

ComputeError *compute_bench(ComputeClient *client, const ComputeRequest *request, uint32_t runs,
                            unsigned flags, char **out_json)
{
    Arena arena = {0};
    Compute__V1__BenchRequest message = COMPUTE__V1__BENCH_REQUEST__INIT;
    message.runs = runs;
    message.profile = (flags & COMPUTE_BENCH_PROFILE) != 0;
    Status status = check_flags(flags, COMPUTE_BENCH_PROFILE);
    if (!status)
        status = request_to_message(&arena, request, SEND_ALL_DATA, &message.call);
    Rpc rpc = {METHOD_BENCH, &message, 1, &compute__v1__bench_response__descriptor};
    return finish_report(client, &arena, status, &rpc, out_json);
}

static Compute__V1__UploadRequest upload_heading(const char *file_name, const char *only, unsigned flags)
{
    Compute__V1__UploadRequest heading = COMPUTE__V1__UPLOAD_REQUEST__INIT;
    heading.file_name = (char *)file_name;
    heading.only = (char *)only;
    heading.temporary = (flags & COMPUTE_LOAD_TEMPORARY) != 0;
    return heading;
}

ComputeError *compute_load(ComputeClient *client, const char *file_name, const void *data, size_t size,
                           const char *only, unsigned flags, char **out_json)
{
    Arena arena = {0};
    void *response = NULL;
    Status status = check_flags(flags, COMPUTE_LOAD_TEMPORARY);
    if (!status)
        status = upload_send(&arena, client, upload_heading(file_name, only, flags), (Bytes){data, size},
                             NULL, &response);
    return report_give(&arena, status, response, out_json);
}

ComputeError *compute_load_file(ComputeClient *client, const char *path, const char *only, unsigned flags,
                                char **out_json)
{
    Arena arena = {0};
    Bytes file;
    void *response = NULL;
    Status status = check_flags(flags, COMPUTE_LOAD_TEMPORARY);
    if (!status)
        status = file_read(&arena, path, INT32_MAX, &file);
    if (!status)
        status = upload_send(&arena, client, upload_heading(basename(path), only, flags), file,
                             file_folder(&arena, path), &response);
    return report_give(&arena, status, response, out_json);
}

ComputeError *compute_unload(ComputeClient *client, const char *function)
{
    Compute__V1__UnloadRequest message = COMPUTE__V1__UNLOAD_REQUEST__INIT;
    message.name = (char *)function;
    return report_fetch(client, METHOD_UNLOAD, &message, &compute__v1__unload_response__descriptor, NULL);
}

ComputeError *compute_list_functions(ComputeClient *client, const char *function, char **out_json)
{
    Compute__V1__ListFunctionsRequest message = COMPUTE__V1__LIST_FUNCTIONS_REQUEST__INIT;
    message.name = (char *)function;
    return report_fetch(client, METHOD_LIST_FUNCTIONS, &message,
                        &compute__v1__list_functions_response__descriptor, out_json);
}

ComputeError *compute_list_devices(ComputeClient *client, char **out_json)
{
    Compute__V1__ListDevicesRequest message = COMPUTE__V1__LIST_DEVICES_REQUEST__INIT;
    return report_fetch(client, METHOD_LIST_DEVICES, &message,
                        &compute__v1__list_devices_response__descriptor, out_json);
}

ComputeError *compute_list_tensors(ComputeClient *client, char **out_json)
{
    Compute__V1__ListTensorsRequest message = COMPUTE__V1__LIST_TENSORS_REQUEST__INIT;
    return report_fetch(client, METHOD_LIST_TENSORS, &message,
                        &compute__v1__list_tensors_response__descriptor, out_json);
}

ComputeError *compute_get_status(ComputeClient *client, char **out_json)
{
    Compute__V1__GetStatusRequest message = COMPUTE__V1__GET_STATUS_REQUEST__INIT;
    return report_fetch(client, METHOD_GET_STATUS, &message, &compute__v1__get_status_response__descriptor,
                        out_json);
}

ComputeError *compute_get_caller(ComputeClient *client, char **out_json)
{
    Compute__V1__GetCallerRequest message = COMPUTE__V1__GET_CALLER_REQUEST__INIT;
    return report_fetch(client, METHOD_GET_CALLER, &message, &compute__v1__get_caller_response__descriptor,
                        out_json);
}

ComputeError *compute_list_clients(ComputeClient *client, char **out_json)
{
    Compute__V1__ListClientsRequest message = COMPUTE__V1__LIST_CLIENTS_REQUEST__INIT;
    return report_fetch(client, METHOD_LIST_CLIENTS, &message,
                        &compute__v1__list_clients_response__descriptor, out_json);
}

ComputeError *compute_list_queue(ComputeClient *client, char **out_json)
{
    Compute__V1__ListQueueRequest message = COMPUTE__V1__LIST_QUEUE_REQUEST__INIT;
    return report_fetch(client, METHOD_LIST_QUEUE, &message, &compute__v1__list_queue_response__descriptor,
                        out_json);
}

ComputeError *compute_cancel(ComputeClient *client, uint64_t id, char **out_json)
{
    Compute__V1__CancelRequest message = COMPUTE__V1__CANCEL_REQUEST__INIT;
    message.id = id;
    return report_fetch(client, METHOD_CANCEL, &message, &compute__v1__cancel_response__descriptor, out_json);
}

ComputeError *compute_cancel_client(ComputeClient *client, const char *name, char **out_json)
{
    Compute__V1__CancelRequest message = COMPUTE__V1__CANCEL_REQUEST__INIT;
    message.client = (char *)name;
    return report_fetch(client, METHOD_CANCEL, &message, &compute__v1__cancel_response__descriptor, out_json);
}

ComputeError *compute_drain(ComputeClient *client, const char *device, char **out_json)
{
    Compute__V1__DrainRequest message = COMPUTE__V1__DRAIN_REQUEST__INIT;
    message.device = (char *)device;
    return report_fetch(client, METHOD_DRAIN, &message, &compute__v1__drain_response__descriptor, out_json);
}

ComputeError *compute_resume(ComputeClient *client, const char *device, char **out_json)
{
    Compute__V1__ResumeRequest message = COMPUTE__V1__RESUME_REQUEST__INIT;
    message.device = (char *)device;
    return report_fetch(client, METHOD_RESUME, &message, &compute__v1__resume_response__descriptor, out_json);
}

ComputeError *compute_list_cache(ComputeClient *client, char **out_json)
{
    Compute__V1__ListCacheRequest message = COMPUTE__V1__LIST_CACHE_REQUEST__INIT;
    return report_fetch(client, METHOD_LIST_CACHE, &message, &compute__v1__list_cache_response__descriptor,
                        out_json);
}

ComputeError *compute_clear_cache(ComputeClient *client, char **out_json)
{
    Compute__V1__ClearCacheRequest message = COMPUTE__V1__CLEAR_CACHE_REQUEST__INIT;
    return report_fetch(client, METHOD_CLEAR_CACHE, &message, &compute__v1__clear_cache_response__descriptor,
                        out_json);
}

ComputeError *compute_reload(ComputeClient *client)
{
    Compute__V1__ReloadRequest message = COMPUTE__V1__RELOAD_REQUEST__INIT;
    return report_fetch(client, METHOD_RELOAD, &message, &compute__v1__reload_response__descriptor, NULL);
}
