#include "daemon/http/routes.h"

#include <string.h>

#include "daemon/http/infer_json.h"
#include "daemon/http/triton_json.h"
#include "proto/compute.pb-c.h"

/* ---- Spellings ---- */

static Status decode_fields(Arena *arena, Arena *scratch, HttpBody body, ProtobufCMessage *request)
{
    (void)scratch;
    if (body.bytes.size == 0)
        return OK;
    json_t *object = NULL;
    TRY(triton_json_parse(body.bytes.data, body.bytes.size, &object));
    Status failure = triton_json_read(arena, object, request);
    json_decref(object);
    return failure;
}

static Status encode_fields(const ProtobufCMessage *request, const ProtobufCMessage *response,
                            HttpReply *reply)
{
    (void)request;
    reply_write_json(reply, triton_json_write(response), 0);
    return OK;
}

/* A new reference. */
static json_t *first_field(const ProtobufCMessage *response)
{
    json_t *object = triton_json_write(response);
    json_t *value = json_incref(json_object_get(object, response->descriptor->fields[0].name));
    json_decref(object);
    return value;
}

/* The response's one field, as an array even if it is a map. */
static Status encode_list(const ProtobufCMessage *request, const ProtobufCMessage *response, HttpReply *reply)
{
    (void)request;
    json_t *field = first_field(response), *list = json_is_array(field) ? json_incref(field) : json_array();
    for (void *at = json_object_iter(field); at; at = json_object_iter_next(field, at))
        json_array_append(list, json_object_iter_value(at));
    json_decref(field);
    reply_write_json(reply, list, 0);
    return OK;
}

static Status encode_first(const ProtobufCMessage *request, const ProtobufCMessage *response,
                           HttpReply *reply)
{
    (void)request;
    reply_write_json(reply, first_field(response), 0);
    return OK;
}

/* The status alone says yes or no. */
static Status encode_verdict(const ProtobufCMessage *request, const ProtobufCMessage *response,
                             HttpReply *reply)
{
    (void)request;
    (void)reply;
    json_t *verdict = first_field(response);
    bool is_ready = json_is_true(verdict);
    json_decref(verdict);
    return is_ready ? OK : status_error(STATUS_FAILED_PRECONDITION, "not ready");
}

static Status encode_nothing(const ProtobufCMessage *request, const ProtobufCMessage *response,
                             HttpReply *reply)
{
    (void)request;
    (void)response;
    (void)reply;
    return OK;
}

static Status encode_metrics(const ProtobufCMessage *request, const ProtobufCMessage *response,
                             HttpReply *reply)
{
    (void)request;
    const char *text = ((const Compute__V1__GetMetricsResponse *)response)->text;
    reply->content_type = "text/plain; version=0.0.4; charset=utf-8";
    reply_lend(reply, text, strlen(text));
    return OK;
}

/* ---- The table ---- */

#define GET(path, method, encode)                            \
    {                                                        \
        "GET", path, #method, decode_fields, encode_##encode \
    }
#define POST(path, method, encode)                            \
    {                                                         \
        "POST", path, #method, decode_fields, encode_##encode \
    }
#define INFER(path)                                                \
    {                                                              \
        "POST", path, "ModelInfer", infer_from_json, infer_to_json \
    }

/* The first that matches wins. */
static const HttpRoute routes[] = {
    INFER("/v2/models/{model_name}/infer"),
    INFER("/v2/models/{model_name}/versions/{model_version}/infer"),
    GET("/v2/health/live", ServerLive, verdict),
    GET("/v2/health/ready", ServerReady, verdict),
    GET("/metrics", GetMetrics, metrics),
    GET("/v2", ServerMetadata, fields),
    GET("/v2/models/stats", ModelStatistics, fields),
    GET("/v2/models/{name}", ModelMetadata, fields),
    GET("/v2/models/{name}/ready", ModelReady, verdict),
    GET("/v2/models/{name}/config", ModelConfig, first),
    GET("/v2/models/{name}/stats", ModelStatistics, fields),
    GET("/v2/models/{name}/versions/{version}", ModelMetadata, fields),
    GET("/v2/models/{name}/versions/{version}/ready", ModelReady, verdict),
    GET("/v2/models/{name}/versions/{version}/config", ModelConfig, first),
    GET("/v2/models/{name}/versions/{version}/stats", ModelStatistics, fields),
    POST("/v2/repository/index", RepositoryIndex, list),
    POST("/v2/repository/models/{model_name}/load", RepositoryModelLoad, nothing),
    POST("/v2/repository/models/{model_name}/unload", RepositoryModelUnload, nothing),
    GET("/v2/systemsharedmemory/status", SystemSharedMemoryStatus, list),
    POST("/v2/systemsharedmemory/unregister", SystemSharedMemoryUnregister, nothing),
    GET("/v2/systemsharedmemory/region/{name}/status", SystemSharedMemoryStatus, list),
    POST("/v2/systemsharedmemory/region/{name}/register", SystemSharedMemoryRegister, nothing),
    POST("/v2/systemsharedmemory/region/{name}/unregister", SystemSharedMemoryUnregister, nothing),
    GET("/v2/cudasharedmemory/status", CudaSharedMemoryStatus, list),
    POST("/v2/cudasharedmemory/unregister", CudaSharedMemoryUnregister, nothing),
    GET("/v2/cudasharedmemory/region/{name}/status", CudaSharedMemoryStatus, list),
    POST("/v2/cudasharedmemory/region/{name}/register", CudaSharedMemoryRegister, nothing),
    POST("/v2/cudasharedmemory/region/{name}/unregister", CudaSharedMemoryUnregister, nothing),
};

/* ---- Matching ---- */

static void set_field(Arena *arena, ProtobufCMessage *request, HttpBytes name, HttpBytes value)
{
    const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field_by_name(
        request->descriptor, arena_string(arena, name.data, name.size));
    *(char **)((char *)request + field->offset) = arena_string(arena, value.data, value.size);
}

/* Sets the fields that the pattern names, unless `request` is NULL. A path may end with a spare slash. */
static bool match(const char *pattern, const char *path, Arena *arena, ProtobufCMessage *request)
{
    while (*pattern == '/' && *path == '/') {
        size_t wanted = strcspn(++pattern, "/"), given = strcspn(++path, "/");
        if (*pattern == '{' ? given == 0 : wanted != given || memcmp(pattern, path, given) != 0)
            return false;
        if (*pattern == '{' && request)
            set_field(arena, request, (HttpBytes){pattern + 1, wanted - 2}, (HttpBytes){path, given});
        pattern += wanted;
        path += given;
    }
    return !*pattern && (!*path || strcmp(path, "/") == 0);
}

const HttpRoute *route_find(const char *verb, const char *path)
{
    const HttpRoute *nearest = NULL;
    for (const HttpRoute *route = routes; route < routes + COUNT_OF(routes); route++) {
        if (!match(route->path, path, NULL, NULL))
            continue;
        if (strcmp(route->verb, verb) == 0)
            return route;
        nearest = route;
    }
    return nearest;
}

Status route_decode(Arena *arena, Arena *scratch, const HttpRoute *route, const char *path, HttpBody body,
                    ProtobufCMessage *request)
{
    TRY(route->decode(arena, scratch, body, request));
    match(route->path, path, arena, request);
    return OK;
}
