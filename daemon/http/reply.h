/* An HTTP response, built as pieces that are sent without being joined. */
#pragma once

#include <jansson.h>
#include <stdatomic.h>

#include "common/arena.h"

typedef struct {
    const char *data;
    size_t size;
} HttpBytes;

/* Start one by setting the first three fields. */
typedef struct {
    Arena *arena;
    atomic_size_t *all_text; /* the bytes that all replies have taken for text */
    size_t most_text;        /* the most that those may come to */
    size_t own_text;

    unsigned status;          /* 0 for 200 */
    const char *content_type; /* NULL for JSON */
    size_t json_size;         /* 0 unless binary data follows the JSON */
    LIST(HttpBytes) pieces;
    size_t size;

    char *free_space; /* it follows the latest text */
    size_t free_size;
} HttpReply;

/* The bytes must outlive the reply. */
void reply_lend(HttpReply *reply, const void *data, size_t size);

/* These copy. */
void reply_write(HttpReply *reply, const char *text, size_t size);
void reply_write_text(HttpReply *reply, const char *text);

/* Whether more of a tensor may be written. */
MUST_USE Status reply_check_room(const HttpReply *reply);

/* Takes the reference. `flags` are Jansson's. */
void reply_write_json(HttpReply *reply, json_t *value, size_t flags);

/* Replaces what it holds with {"error": MESSAGE}, and consumes `failure`. */
void reply_fail(HttpReply *reply, Status failure);

/* Just before its arena is freed. */
void reply_end(HttpReply *reply);
