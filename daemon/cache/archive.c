#include "daemon/cache/archive.h"

#include <inttypes.h>
#include <string.h>

#include "common/clock.h"
#include "common/file.h"
#include "daemon/cache/entry.h"

#define MAGIC "computed cache\r\n"

enum {
    FORMAT_VERSION = 1,
    MAGIC_BYTES = sizeof MAGIC - 1,
    INTEGER_BYTES = 8,
    LONGEST_LABEL = 4096,
    LARGEST_RECORD = 255 << 20, /* so that its entry can be read back */
};

/* ---- Writing ---- */

static void put_record(Text *out, Hash key, const char *label, Bytes binary)
{
    size_t label_size = strnlen(label, LONGEST_LABEL);
    size_t size = HASH_BYTES + INTEGER_BYTES + label_size + binary.size;
    bytes_put_integer(out, (int64_t)size);
    text_append(out, key.bytes, HASH_BYTES);
    bytes_put_integer(out, (int64_t)label_size);
    text_append(out, label, label_size);
    text_append(out, binary.data, binary.size);
    bytes_put_hash(out, hash_bytes(out->data + out->length - size, size));
}

/* One that is damaged, or has gone since it was listed, is passed over. */
static Status export_entry(CacheExport *export, Hash key, Text *out)
{
    const char *label;
    Bytes binary;
    Status failure = entry_read(&export->part_arena, &export->cache, key, &label, &binary);
    if (failure && status_code(failure) != STATUS_NOT_FOUND && status_code(failure) != STATUS_DATA_LOSS)
        return failure;
    if (!failure && binary.size <= LARGEST_RECORD - 2 * LONGEST_LABEL) {
        put_record(out, key, label, binary);
        export->kernels++;
    }
    status_free(failure);
    return OK;
}

Status cache_export_next(CacheExport *export, size_t size, Bytes *out_bytes)
{
    arena_free(&export->part_arena);
    Text out = {.arena = &export->part_arena};
    if (export->stage == EXPORT_UNSTARTED) {
        TRY(kernel_cache_scan(&export->arena, &export->cache, &export->entries));
        export->stage = EXPORT_LISTED;
        text_append(&out, MAGIC, MAGIC_BYTES);
        bytes_put_integer(&out, FORMAT_VERSION);
    }
    while (out.length < size && export->next < export->entries.count)
        TRY(export_entry(export, export->entries.items[export->next++].key, &out));
    if (export->stage == EXPORT_LISTED && export->next == export->entries.count) {
        export->stage = EXPORT_ENDED;
        bytes_put_integer(&out, 0);
        bytes_put_integer(&out, export->kernels);
    }
    *out_bytes = bytes_of_text(&out);
    return OK;
}

void cache_export_free(CacheExport *export)
{
    arena_free(&export->part_arena);
    arena_free(&export->arena);
}

/* ---- Reading. A step that takes nothing from `rest` needs more bytes. ---- */

static int64_t count_read(const CacheImport *import)
{
    return import->added + import->present + import->left_out;
}

static Status refuse_damage(const CacheImport *import, const char *fault)
{
    return status_error(STATUS_INVALID_ARGUMENT,
                        "the file %s after %" PRId64 " kernels; export or copy it again", fault,
                        count_read(import));
}

static Status refuse_other_file(void)
{
    return status_error(STATUS_INVALID_ARGUMENT, "expected a file from `computectl cache export`");
}

static Bytes take(Bytes *rest, size_t size)
{
    Bytes taken = {rest->data, size};
    *rest = (Bytes){(const char *)rest->data + size, rest->size - size};
    return taken;
}

static int64_t take_integer(Bytes *rest)
{
    return bytes_get_integer(&(ByteReader){.rest = take(rest, INTEGER_BYTES)});
}

static Hash take_hash(Bytes *rest)
{
    return bytes_get_hash(&(ByteReader){.rest = take(rest, HASH_BYTES)});
}

/* What is imported counts as older than all that is there, so that kernels of no use here are the first to
 * go.
 */
static Status survey_cache(CacheImport *import)
{
    Arena arena = {0};
    CacheEntries entries = {0};
    Status failure = kernel_cache_scan(&arena, &import->cache, &entries);
    import->room = import->cache.max_size;
    import->used_at = clock_calendar();
    FOR_EACH (entry, entries) {
        import->room -= entry->bytes;
        import->used_at = entry->used_at;
    }
    arena_free(&arena);
    return failure ? failure : file_make_folders(import->cache.folder, 0700);
}

static Status read_header(CacheImport *import, Bytes *rest)
{
    if (rest->size < MAGIC_BYTES + INTEGER_BYTES)
        return OK;
    if (memcmp(take(rest, MAGIC_BYTES).data, MAGIC, MAGIC_BYTES) != 0)
        return refuse_other_file();
    int64_t version = take_integer(rest);
    if (version < 1)
        return refuse_other_file();
    if (version > FORMAT_VERSION)
        return status_error(STATUS_FAILED_PRECONDITION,
                            "the file has format version %" PRId64
                            ", and this daemon reads up to %d; upgrade it",
                            version, FORMAT_VERSION);
    import->stage = IMPORT_KERNELS;
    return survey_cache(import);
}

static Status store_kernel(Arena *arena, CacheImport *import, Hash key, const char *label, Bytes binary)
{
    Status absence = entry_read(arena, &import->cache, key, &(const char *){0}, &(Bytes){0});
    int64_t size = entry_size(label, binary);
    if (!absence) {
        import->present++;
        return OK;
    }
    status_free(absence);
    if (size > import->room) {
        import->left_out++;
        return OK;
    }
    TRY(entry_write(&import->cache, key, label, binary));
    entry_set_used_at(arena, &import->cache, key, import->used_at -= MILLISECOND);
    import->room -= size;
    import->added++;
    return OK;
}

static Status read_kernel(CacheImport *import, Bytes record)
{
    Hash key = take_hash(&record);
    int64_t label_size = take_integer(&record);
    if (label_size < 0 || label_size > LONGEST_LABEL || (size_t)label_size > record.size)
        return refuse_damage(import, "is damaged");
    Arena arena = {0};
    Bytes label = take(&record, (size_t)label_size);
    Status failure = store_kernel(&arena, import, key, arena_string(&arena, label.data, label.size), record);
    arena_free(&arena);
    return failure;
}

static Status read_record(CacheImport *import, Bytes *rest)
{
    Bytes ahead = *rest;
    if (ahead.size < 2 * (size_t)INTEGER_BYTES)
        return OK;
    int64_t size = take_integer(&ahead);
    if (size == 0) {
        import->stage = IMPORT_ENDED;
        bool has_all = take_integer(&ahead) == count_read(import);
        *rest = ahead;
        return has_all ? OK : refuse_damage(import, "is damaged");
    }
    if (size < HASH_BYTES + INTEGER_BYTES || size > LARGEST_RECORD)
        return refuse_damage(import, "is damaged");
    if (ahead.size < (size_t)size + HASH_BYTES)
        return OK;
    Bytes record = take(&ahead, (size_t)size);
    if (!hash_equal(take_hash(&ahead), hash_bytes(record.data, record.size)))
        return refuse_damage(import, "is damaged");
    *rest = ahead;
    return read_kernel(import, record);
}

static void keep_only(CacheImport *import, Bytes rest)
{
    Arena old = import->arena;
    import->arena = (Arena){0};
    import->unread = (Text){.arena = &import->arena};
    text_append(&import->unread, rest.data, rest.size);
    arena_free(&old);
}

Status cache_import_feed(CacheImport *import, Bytes bytes)
{
    if (bytes.size == 0)
        return OK;
    import->unread.arena = &import->arena;
    text_append(&import->unread, bytes.data, bytes.size);
    Bytes rest = bytes_of_text(&import->unread);
    for (size_t before = 0; rest.size > 0 && rest.size != before;) {
        before = rest.size;
        if (import->stage == IMPORT_ENDED)
            return refuse_damage(import, "goes on past its end");
        TRY((import->stage == IMPORT_HEADER ? read_header : read_record)(import, &rest));
    }
    if (rest.size < import->unread.length)
        keep_only(import, rest);
    return OK;
}

Status cache_import_finish(const CacheImport *import)
{
    if (import->stage == IMPORT_HEADER)
        return refuse_other_file();
    return import->stage == IMPORT_ENDED ? OK : refuse_damage(import, "is cut short");
}

void cache_import_free(CacheImport *import)
{
    arena_free(&import->arena);
}
