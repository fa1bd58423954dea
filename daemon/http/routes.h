/* Which call a path stands for, and how its messages are spelled over HTTP. These functions touch nothing but
 * their arguments, so any thread may call them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "daemon/http/reply.h"
#include "proto/message.h"

#define ALL_JSON SIZE_MAX

typedef struct {
    HttpBytes bytes;
    size_t json_size; /* the header Inference-Header-Content-Length, or ALL_JSON */
} HttpBody;

/* Fills a fresh message in `arena`. Its raw contents are in `scratch` or in the body. */
typedef Status HttpDecoder(Arena *arena, Arena *scratch, HttpBody body, ProtobufCMessage *request);

/* `request` is as it was decoded, but its raw contents have gone. The reply may borrow the response's. */
typedef Status HttpEncoder(const ProtobufCMessage *request, const ProtobufCMessage *response,
                           HttpReply *reply);

typedef struct {
    const char *verb;
    const char *path;   /* a step such as {name} sets that field of the request */
    const char *method; /* as `service_find_method` takes it */
    HttpDecoder *decode;
    HttpEncoder *encode;
} HttpRoute;

/* The route for a verb and a path; failing that, one for the path; failing that, NULL. */
const HttpRoute *route_find(const char *verb, const char *path);

/* Gives the request that the path and the body stand for. */
MUST_USE Status route_decode(Arena *arena, Arena *scratch, const HttpRoute *route, const char *path,
                             HttpBody body, ProtobufCMessage *request);
