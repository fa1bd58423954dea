#include "client/computectl/gzip.h"

#include <limits.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

enum { WITH_GZIP_WRAPPER = 16, PIECE_BYTES = 1 << 16 };

bool gzip_is_one(Bytes file)
{
    return file.size >= 2 && memcmp(file.data, "\x1f\x8b", 2) == 0;
}

static Status expand(z_stream *stream, size_t limit, Text *contents)
{
    uint8_t piece[PIECE_BYTES];
    for (;;) {
        stream->next_out = piece;
        stream->avail_out = sizeof piece;
        int result = inflate(stream, Z_NO_FLUSH);
        if (result != Z_OK && result != Z_STREAM_END)
            return status_error(STATUS_INVALID_ARGUMENT, "cannot gunzip it (%s); fetch it again",
                                stream->msg ? stream->msg : "it is cut short");
        text_append(contents, piece, sizeof piece - stream->avail_out);
        if (contents->length > limit)
            return status_error(STATUS_RESOURCE_EXHAUSTED, "it expands to over %zu bytes; gunzip it first",
                                limit);
        if (result == Z_STREAM_END && !gzip_is_one((Bytes){stream->next_in, stream->avail_in}))
            return OK;
        if (result == Z_STREAM_END)
            inflateReset(stream);
    }
}

Status gzip_expand(Arena *arena, Bytes file, size_t limit, Bytes *out_contents)
{
    z_stream stream = {.next_in = file.data, .avail_in = (uInt)file.size};
    if (file.size > UINT_MAX || inflateInit2(&stream, MAX_WBITS + WITH_GZIP_WRAPPER) != Z_OK)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "it is too large to expand here; gunzip it first");
    Arena scratch = {0};
    Text contents = {.arena = &scratch};
    Status status = expand(&stream, limit, &contents);
    inflateEnd(&stream);
    if (!status)
        *out_contents = (Bytes){arena_copy(arena, contents.data, contents.length), contents.length};
    arena_free(&scratch);
    return status;
}
