/* A request's body, in memory that is not an arena's, since running out of it must not end the daemon. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/status.h"

/* Start one as `{.limit = bytes}`. */
typedef struct {
    size_t limit;
    char *data;
    size_t size, capacity;
} BodyBuffer;

/* These fail with OUT_OF_RANGE if the body would pass its limit. */
MUST_USE Status body_reserve(BodyBuffer *body, size_t capacity);
MUST_USE Status body_append(BodyBuffer *body, const char *data, size_t size);

/* Replaces a body in gzip's or zlib's format with what it stands for. */
MUST_USE Status body_inflate(BodyBuffer *body);

/* Leaves it empty. */
void body_free(BodyBuffer *body);
