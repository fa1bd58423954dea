/* Flat encodings for what crosses between our processes or rests on disk. Numbers are little-endian. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/hash.h"
#include "common/text.h"

/* It owns nothing. */
typedef struct {
    const void *data;
    size_t size;
} Bytes;

Bytes bytes_of_text(const Text *text);

void bytes_put_integer(Text *out, int64_t value);
void bytes_put_hash(Text *out, Hash hash);
void bytes_put_blob(Text *out, Bytes blob);
void bytes_put_string(Text *out, const char *string); /* which may be NULL */
void bytes_put_status(Text *out, Status status);      /* borrowed */

/* Start one as `ByteReader reader = {.rest = bytes}`. A read that the input cannot satisfy sets `failed`, and
 * from then on every read gives a harmless value, so a decoder need only ask at its end. */
typedef struct {
    Bytes rest;
    bool failed;
} ByteReader;

int64_t bytes_get_integer(ByteReader *reader);
Hash bytes_get_hash(ByteReader *reader);
Status bytes_get_status(ByteReader *reader);

/* An integer in [0, limit). */
int bytes_get_index(ByteReader *reader, int limit);

/* The length of a list whose items follow. It is bounded by the input's size, and so is safe to allocate. */
int bytes_get_count(ByteReader *reader);

/* These point into the input. */
Bytes bytes_get_blob(ByteReader *reader);
const char *bytes_get_string(ByteReader *reader); /* NULL if NULL was put, or on failure */

/* Whether every read succeeded and nothing is left. */
bool bytes_finished(const ByteReader *reader);
