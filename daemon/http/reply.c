#include "daemon/http/reply.h"

#include <string.h>

#include "proto/json_text.h"

enum { FIRST_PIECE = 512, LARGEST_PIECE = 1 << 20 };

/* A reply this small is never refused for the sake of others. */
enum { ASSURED_TEXT = 256 << 10 };

void reply_lend(HttpReply *reply, const void *data, size_t size)
{
    HttpBytes *last = reply->pieces.count ? &reply->pieces.items[reply->pieces.count - 1] : NULL;
    if (last && last->data + last->size == data)
        last->size += size;
    else if (size > 0)
        LIST_PUSH(reply->arena, reply->pieces, (HttpBytes){data, size});
    reply->size += size;
}

void reply_write(HttpReply *reply, const char *text, size_t size)
{
    if (size >= reply->free_size) {
        reply->free_size = size + (reply->size < LARGEST_PIECE ? reply->size + FIRST_PIECE : LARGEST_PIECE);
        reply->free_space = arena_alloc(reply->arena, reply->free_size);
        reply->own_text += reply->free_size;
        atomic_fetch_add(reply->all_text, reply->free_size);
    }
    reply_lend(reply, memcpy(reply->free_space, text, size), size);
    reply->free_space += size;
    reply->free_size -= size;
}

Status reply_check_room(const HttpReply *reply)
{
    if (reply->size > reply->most_text)
        return status_error(
            STATUS_INVALID_ARGUMENT,
            "as JSON, the outputs are over limits.max_buffered; ask for them with `binary_data`");
    size_t others = atomic_load(reply->all_text) - reply->own_text;
    if (reply->size > ASSURED_TEXT && others + reply->size > reply->most_text)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "the JSON replies in progress fill limits.max_buffered; try again later, or ask "
                            "for the outputs with `binary_data`");
    return OK;
}

void reply_write_text(HttpReply *reply, const char *text)
{
    reply_write(reply, text, strlen(text));
}

static int write_part(const char *text, size_t size, void *reply)
{
    reply_write(reply, text, size);
    return 0;
}

void reply_write_json(HttpReply *reply, json_t *value, size_t flags)
{
    json_dump_callback(value, write_part, reply, JSON_COMPACT | JSON_ENCODE_ANY | flags);
    json_decref(value);
}

/* Triton's, and then the usual ones for the outcomes that it lacks. */
static unsigned status_for(StatusCode code)
{
    switch (code) {
    case STATUS_NOT_FOUND: return 404;
    case STATUS_INTERNAL:
    case STATUS_DATA_LOSS: return 500;
    case STATUS_UNIMPLEMENTED: return 501;
    case STATUS_UNAVAILABLE: return 503;
    case STATUS_UNAUTHENTICATED: return 401;
    case STATUS_PERMISSION_DENIED: return 403;
    case STATUS_RESOURCE_EXHAUSTED: return 429;
    case STATUS_DEADLINE_EXCEEDED: return 504;
    default: return 400;
    }
}

void reply_fail(HttpReply *reply, Status failure)
{
    *reply = (HttpReply){reply->arena, reply->all_text, reply->most_text, reply->own_text,
                         .status = status_for(status_code(failure))};
    const char *message = status_message(failure);
    reply_write_json(reply, json_pack("{so}", "error", json_c_string(message)), 0);
    status_free(failure);
}

void reply_end(HttpReply *reply)
{
    atomic_fetch_sub(reply->all_text, reply->own_text);
}
