#include "common/bytes.h"

#include <endian.h>
#include <limits.h>
#include <string.h>

Bytes bytes_of_text(const Text *text)
{
    return (Bytes){text_string(text), text->length};
}

void bytes_put_integer(Text *out, int64_t value)
{
    uint64_t stored = htole64((uint64_t)value);
    text_append(out, &stored, sizeof stored);
}

void bytes_put_hash(Text *out, Hash hash)
{
    text_append(out, hash.bytes, HASH_BYTES);
}

void bytes_put_blob(Text *out, Bytes blob)
{
    bytes_put_integer(out, (int64_t)blob.size);
    if (blob.size)
        text_append(out, blob.data, blob.size);
}

/* The terminator is stored, so that a reader need not copy. */
void bytes_put_string(Text *out, const char *string)
{
    bytes_put_blob(out, (Bytes){string, string ? strlen(string) + 1 : 0});
}

void bytes_put_status(Text *out, Status status)
{
    bytes_put_integer(out, status_code(status));
    if (status)
        bytes_put_string(out, status_message(status));
}

/* NULL if there are not that many bytes. */
static const void *take(ByteReader *reader, size_t size)
{
    if (size > reader->rest.size)
        reader->failed = true;
    if (reader->failed)
        return NULL;
    const char *taken = reader->rest.data;
    reader->rest = (Bytes){taken + size, reader->rest.size - size};
    return taken;
}

int64_t bytes_get_integer(ByteReader *reader)
{
    uint64_t stored = 0;
    const void *data = take(reader, sizeof stored);
    if (data)
        memcpy(&stored, data, sizeof stored);
    return (int64_t)le64toh(stored);
}

Hash bytes_get_hash(ByteReader *reader)
{
    Hash hash = {0};
    const void *data = take(reader, HASH_BYTES);
    if (data)
        memcpy(hash.bytes, data, HASH_BYTES);
    return hash;
}

int bytes_get_index(ByteReader *reader, int limit)
{
    int64_t index = bytes_get_integer(reader);
    if (index < 0 || index >= limit)
        reader->failed = true;
    return reader->failed ? 0 : (int)index;
}

/* No item is shorter than an integer. */
int bytes_get_count(ByteReader *reader)
{
    size_t room = reader->rest.size / sizeof(int64_t);
    return bytes_get_index(reader, room < INT_MAX ? (int)room : INT_MAX);
}

Bytes bytes_get_blob(ByteReader *reader)
{
    size_t size = (size_t)bytes_get_integer(reader);
    const void *data = take(reader, size);
    return data ? (Bytes){data, size} : (Bytes){"", 0};
}

const char *bytes_get_string(ByteReader *reader)
{
    Bytes blob = bytes_get_blob(reader);
    const char *string = blob.data;
    if (blob.size == 0)
        return NULL;
    if (string[blob.size - 1] != '\0')
        reader->failed = true;
    return reader->failed ? NULL : string;
}

Status bytes_get_status(ByteReader *reader)
{
    StatusCode code = (StatusCode)bytes_get_index(reader, STATUS_UNAUTHENTICATED + 1);
    if (code == STATUS_OK)
        return OK;
    const char *message = bytes_get_string(reader);
    if (!message)
        reader->failed = true;
    return message ? status_error(code, "%s", message) : OK;
}

bool bytes_finished(const ByteReader *reader)
{
    return !reader->failed && reader->rest.size == 0;
}
