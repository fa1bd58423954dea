#include "daemon/store/record.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "common/file.h"
#include "common/shared_memory.h"

#define MAGIC "computed upload"

enum {
    FORMAT_VERSION = 1,
    PREAMBLE_BYTES = sizeof MAGIC + 2 * sizeof(int64_t), /* the magic, the version and the header's length */
    MAX_HEADER_BYTES = 1 << 24,
};

static Status damaged(const char *label, const char *how)
{
    return status_error(STATUS_DATA_LOSS, "its stored copy, %s, is damaged: %s; load it again", label, how);
}

static Status read_exactly(int file, const char *label, char *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(file, data + done, size - done));
        if (got < 0)
            return status_from_errno(errno, "cannot read %s", label);
        if (got == 0)
            return damaged(label, "it is cut short");
        done += (size_t)got;
    }
    return OK;
}

static Status decode_preamble(const char *preamble, const char *label, size_t *out_length)
{
    if (memcmp(preamble, MAGIC, sizeof MAGIC) != 0)
        return damaged(label, "it does not begin as an upload does");
    ByteReader reader = {.rest = {preamble + sizeof MAGIC, PREAMBLE_BYTES - sizeof MAGIC}};
    int64_t version = bytes_get_integer(&reader);
    if (version > FORMAT_VERSION)
        return status_error(
            STATUS_FAILED_PRECONDITION,
            "its stored copy, %s, has version %" PRId64
            " of the format, and this daemon reads up to %d; upgrade the daemon, or load it again",
            label, version, FORMAT_VERSION);
    *out_length = (size_t)bytes_get_index(&reader, MAX_HEADER_BYTES);
    return version < 1 || reader.failed ? damaged(label, "its version or length is impossible") : OK;
}

static bool decode_header(Arena *arena, Bytes bytes, RecordHeader *header)
{
    ByteReader reader = {.rest = bytes};
    *header = (RecordHeader){.client = bytes_get_string(&reader)};
    header->file_name = bytes_get_string(&reader);
    for (int left = bytes_get_count(&reader); left > 0; left--) {
        const char *name = bytes_get_string(&reader);
        reader.failed |= !name;
        LIST_PUSH(arena, header->names, name);
    }
    header->replaces_schedules = bytes_get_index(&reader, 2);
    header->size = bytes_get_integer(&reader);
    header->hash = bytes_get_hash(&reader);
    return bytes_finished(&reader) && header->client && header->file_name && header->size >= 0;
}

Status record_read_header(Arena *arena, int file, const char *label, RecordHeader *out_header)
{
    char preamble[PREAMBLE_BYTES];
    size_t length = 0;
    TRY(read_exactly(file, label, preamble, sizeof preamble));
    TRY(decode_preamble(preamble, label, &length));
    char *all = memcpy(arena_alloc(arena, PREAMBLE_BYTES + length), preamble, PREAMBLE_BYTES);
    Hash checksum;
    TRY(read_exactly(file, label, all + PREAMBLE_BYTES, length));
    TRY(read_exactly(file, label, (char *)checksum.bytes, HASH_BYTES));
    if (!hash_equal(checksum, hash_bytes(all, PREAMBLE_BYTES + length)) ||
        !decode_header(arena, (Bytes){all + PREAMBLE_BYTES, length}, out_header))
        return damaged(label, "its header fails its checksum");
    return OK;
}

static Status copy_rest(int from, int64_t offset, int to, const char *label)
{
    char block[64 << 10];
    for (;;) {
        ssize_t got = TEMP_FAILURE_RETRY(pread(from, block, sizeof block, offset));
        if (got <= 0)
            return got == 0 ? OK : status_from_errno(errno, "cannot read %s", label);
        TRY(file_write_open(to, label, (Bytes){block, (size_t)got}));
        offset += got;
    }
}

Status record_measure(int memfd, RecordHeader *header)
{
    SharedMemory source;
    TRY(shared_memory_map(memfd, false, &source));
    header->size = (int64_t)source.size;
    header->hash = hash_bytes(source.data, source.size);
    shared_memory_close(&source);
    return OK;
}

static Status fill_and_check(int file, const char *label, const RecordHeader *header, int memfd)
{
    int64_t start = lseek(file, 0, SEEK_CUR);
    if (lseek(file, 0, SEEK_END) - start != header->size)
        return damaged(label, "it has the wrong length");
    TRY(copy_rest(file, start, memfd, label));
    TRY(status_context(shared_memory_seal(memfd), "%s", label));
    RecordHeader found;
    TRY(record_measure(memfd, &found));
    return hash_equal(found.hash, header->hash) ? OK : damaged(label, "its contents fail their checksum");
}

Status record_read_source(int file, const char *label, const RecordHeader *header, int *out_memfd)
{
    TRY(shared_memory_begin("upload", out_memfd));
    Status failure = fill_and_check(file, label, header, *out_memfd);
    if (failure)
        file_close(out_memfd);
    return failure;
}

static Bytes encode_header(Arena *arena, const RecordHeader *header)
{
    Text fields = {.arena = arena}, out = {.arena = arena};
    bytes_put_string(&fields, header->client);
    bytes_put_string(&fields, header->file_name);
    bytes_put_integer(&fields, header->names.count);
    FOR_EACH (name, header->names)
        bytes_put_string(&fields, *name);
    bytes_put_integer(&fields, header->replaces_schedules);
    bytes_put_integer(&fields, header->size);
    bytes_put_hash(&fields, header->hash);

    text_append(&out, MAGIC, sizeof MAGIC);
    bytes_put_integer(&out, FORMAT_VERSION);
    bytes_put_blob(&out, bytes_of_text(&fields));
    bytes_put_hash(&out, hash_bytes(out.data, out.length));
    return bytes_of_text(&out);
}

Status record_write(int file, const char *label, const RecordHeader *header, int source, int64_t offset)
{
    Arena arena = {0};
    Status failure = file_write_open(file, label, encode_header(&arena, header));
    arena_free(&arena);
    return failure ? failure : copy_rest(source, offset, file, label);
}
