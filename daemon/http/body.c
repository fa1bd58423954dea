#include "daemon/http/body.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { EITHER_FORMAT = 32 + MAX_WBITS, STEP = 32 << 10 };

Status body_reserve(BodyBuffer *body, size_t capacity)
{
    if (capacity > body->limit)
        return status_error(
            STATUS_OUT_OF_RANGE,
            "the request is over the %zu bytes that this call may have; see limits.max_request", body->limit);
    if (capacity <= body->capacity)
        return OK;
    char *data = realloc(body->data, capacity);
    if (!data)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "there is no memory for a request of %zu bytes",
                            capacity);
    body->data = data;
    body->capacity = capacity;
    return OK;
}

Status body_append(BodyBuffer *body, const char *data, size_t size)
{
    size_t needed = body->size + size, roomy = 2 * needed < body->limit ? 2 * needed : body->limit;
    if (needed > body->capacity)
        TRY(body_reserve(body, needed > roomy ? needed : roomy));
    if (size > 0)
        memcpy(body->data + body->size, data, size);
    body->size = needed;
    return OK;
}

static Status inflate_all(z_stream *stream, const BodyBuffer *packed, BodyBuffer *plain)
{
    size_t given = 0;
    int result = Z_OK;
    while (result == Z_OK) {
        if (stream->avail_in == 0 && given < packed->size) {
            stream->next_in = (Bytef *)packed->data + given;
            stream->avail_in = packed->size - given < STEP ? (uInt)(packed->size - given) : STEP;
            given += stream->avail_in;
        }
        char part[STEP];
        stream->next_out = (Bytef *)part;
        stream->avail_out = sizeof part;
        result = inflate(stream, Z_NO_FLUSH);
        TRY(body_append(plain, part, sizeof part - stream->avail_out));
    }
    if (result != Z_STREAM_END || given - stream->avail_in != packed->size)
        return status_error(STATUS_INVALID_ARGUMENT, "the body is not what its Content-Encoding says: %s",
                            stream->msg ? stream->msg : "it is cut short, or has more after its end");
    return OK;
}

Status body_inflate(BodyBuffer *body)
{
    z_stream stream = {0};
    if (inflateInit2(&stream, EITHER_FORMAT) != Z_OK)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "there is no memory to inflate the request");
    BodyBuffer plain = {.limit = body->limit};
    Status failure = inflate_all(&stream, body, &plain);
    inflateEnd(&stream);
    body_free(body);
    *body = plain;
    return failure;
}

void body_free(BodyBuffer *body)
{
    free(body->data);
    *body = (BodyBuffer){.limit = body->limit};
}
