/* An entry is KEY.kernel, holding a magic string, the format's version, the key, a label, the binary, and the
 * SHA-256 of all those. The time that its file was last modified is the time that it was last used. */
#include "daemon/cache/entry.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/file.h"

#define MAGIC "computed kernel"
#define SUFFIX ".kernel"

enum { FORMAT_VERSION = 1, MAX_ENTRY_BYTES = 1 << 28, HEX_DIGITS = 2 * HASH_BYTES };

const char *entry_path(Arena *arena, const KernelCache *cache, Hash key)
{
    char hex[HASH_HEX_SIZE];
    hash_to_hex(key, hex);
    return arena_format(arena, "%s/%s" SUFFIX, cache->folder, hex);
}

bool entry_key_from_name(const char *name, Hash *out_key)
{
    static const char digits[] = "0123456789abcdef";
    if (strspn(name, digits) != HEX_DIGITS || strcmp(name + HEX_DIGITS, SUFFIX) != 0)
        return false;
    *out_key = (Hash){0};
    for (int i = 0; i < HEX_DIGITS; i++)
        out_key->bytes[i / 2] = (uint8_t)(out_key->bytes[i / 2] << 4 | (strchr(digits, name[i]) - digits));
    return true;
}

static bool decode(Bytes contents, Hash key, const char **out_label, Bytes *out_binary)
{
    ByteReader in = {.rest = contents};
    const char *magic = bytes_get_string(&in);
    if (!magic || strcmp(magic, MAGIC) != 0 || bytes_get_integer(&in) != FORMAT_VERSION ||
        !hash_equal(bytes_get_hash(&in), key))
        return false;
    const char *label = bytes_get_string(&in);
    Bytes binary = bytes_get_blob(&in);
    Hash checksum = hash_bytes(contents.data, contents.size - in.rest.size);
    if (!hash_equal(bytes_get_hash(&in), checksum) || !bytes_finished(&in) || !label)
        return false;
    *out_label = label;
    *out_binary = binary;
    return true;
}

Status entry_read(Arena *arena, const KernelCache *cache, Hash key, const char **out_label, Bytes *out_binary)
{
    const char *path = entry_path(arena, cache, key);
    Bytes contents;
    TRY(file_read(arena, path, MAX_ENTRY_BYTES, &contents));
    return decode(contents, key, out_label, out_binary)
               ? OK
               : status_error(STATUS_DATA_LOSS, "%s is damaged", path);
}

static void encode(Text *out, Hash key, const char *label, Bytes binary)
{
    bytes_put_string(out, MAGIC);
    bytes_put_integer(out, FORMAT_VERSION);
    bytes_put_hash(out, key);
    bytes_put_string(out, label ? label : "");
    bytes_put_blob(out, binary);
    bytes_put_hash(out, hash_bytes(out->data, out->length));
}

int64_t entry_size(const char *label, Bytes binary)
{
    Arena arena = {0};
    Text frame = {.arena = &arena};
    encode(&frame, (Hash){0}, label, (Bytes){"", 0});
    arena_free(&arena);
    return (int64_t)(frame.length + binary.size);
}

/* Nothing is synced to the disk: after a power cut, the checksum finds what was lost. */
Status entry_write(const KernelCache *cache, Hash key, const char *label, Bytes binary)
{
    Arena arena = {0};
    Text out = {.arena = &arena};
    encode(&out, key, label, binary);
    Status status = file_publish(entry_path(&arena, cache, key), bytes_of_text(&out));
    arena_free(&arena);
    return status;
}

void entry_touch(Arena *arena, const KernelCache *cache, Hash key)
{
    utimensat(AT_FDCWD, entry_path(arena, cache, key), NULL, 0);
}

void entry_set_used_at(Arena *arena, const KernelCache *cache, Hash key, int64_t time)
{
    struct timespec at = {time / SECOND, time % SECOND};
    utimensat(AT_FDCWD, entry_path(arena, cache, key), (struct timespec[]){at, at}, 0);
}
