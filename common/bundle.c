#include "common/bundle.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/file.h"

#define MAGIC "computed bundle"

enum {
    ALIGNMENT = 64,
    TRAILER_BYTES = sizeof(int64_t) + sizeof MAGIC, /* where the index begins, and the magic */
    MAX_FILES = 1 << 16,
};

/* ---- Reading ---- */

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const BundleEntry *)a)->name, ((const BundleEntry *)b)->name);
}

static bool lies_before(int64_t offset, int64_t size, int64_t end)
{
    return offset >= 0 && size >= 0 && offset <= end && size <= end - offset;
}

static bool read_index(Arena *arena, Bytes whole, Bundle *bundle)
{
    const char *bytes = whole.data;
    int64_t end = (int64_t)whole.size - TRAILER_BYTES;
    int64_t start = bytes_get_integer(&(ByteReader){.rest = {bytes + end, TRAILER_BYTES}});
    if (!lies_before(start, 0, end))
        return false;
    ByteReader reader = {.rest = {bytes + start, (size_t)(end - start)}};
    int64_t first_size = bytes_get_integer(&reader);
    for (int left = bytes_get_index(&reader, MAX_FILES + 1); left > 0; left--) {
        BundleEntry entry = {.name = bytes_get_string(&reader)};
        entry.offset = bytes_get_integer(&reader);
        entry.size = bytes_get_integer(&reader);
        if (!entry.name || !lies_before(entry.offset, entry.size, start))
            return false;
        LIST_PUSH(arena, bundle->others, entry);
    }
    bundle->first.size = (size_t)first_size;
    return bytes_finished(&reader) && lies_before(0, first_size, start);
}

static Status sort_entries(BundleEntries entries)
{
    if (entries.count > 1)
        qsort(entries.items, (size_t)entries.count, sizeof *entries.items, compare_names);
    for (int i = 1; i < entries.count; i++)
        if (compare_names(&entries.items[i - 1], &entries.items[i]) == 0)
            return status_error(STATUS_INVALID_ARGUMENT, "the external file %s came twice",
                                entries.items[i].name);
    return OK;
}

Status bundle_open(Arena *arena, Bytes whole, Bundle *out_bundle)
{
    *out_bundle = (Bundle){.first = whole};
    if (whole.size < TRAILER_BYTES ||
        memcmp((const char *)whole.data + whole.size - sizeof MAGIC, MAGIC, sizeof MAGIC) != 0)
        return OK;
    if (!read_index(arena, whole, out_bundle))
        return status_error(STATUS_INVALID_ARGUMENT, "the index of its external files is damaged");
    return sort_entries(out_bundle->others);
}

const BundleEntry *bundle_find(const Bundle *bundle, const char *name)
{
    const BundleEntry key = {.name = name};
    return bundle->others.count
               ? bsearch(&key, bundle->others.items, (size_t)bundle->others.count, sizeof key, compare_names)
               : NULL;
}

/* ---- Writing ---- */

static Status end_file(BundleWriter *writer, int64_t *out_end)
{
    *out_end = lseek(writer->file, 0, SEEK_END);
    if (*out_end < 0)
        return status_from_errno(errno, "cannot hold the external files");
    if (writer->others.count == 0) {
        writer->first_size = *out_end;
    } else {
        BundleEntry *last = &writer->others.items[writer->others.count - 1];
        last->size = *out_end - last->offset;
    }
    return OK;
}

Status bundle_begin_file(BundleWriter *writer, const char *name)
{
    static const char zeros[ALIGNMENT];
    if (writer->others.count == MAX_FILES)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "a model may have %d external files; save its weights in one", MAX_FILES);
    int64_t end;
    TRY(end_file(writer, &end));
    int64_t padding = (ALIGNMENT - end % ALIGNMENT) % ALIGNMENT;
    LIST_PUSH(writer->arena, writer->others,
              (BundleEntry){arena_format(writer->arena, "%s", name), end + padding, 0});
    return file_write_open(writer->file, "the external files", (Bytes){zeros, (size_t)padding});
}

Status bundle_finish(BundleWriter *writer)
{
    if (writer->others.count == 0)
        return OK;
    int64_t end;
    TRY(end_file(writer, &end));
    Text index = {.arena = writer->arena};
    bytes_put_integer(&index, writer->first_size);
    bytes_put_integer(&index, writer->others.count);
    FOR_EACH (entry, writer->others) {
        bytes_put_string(&index, entry->name);
        bytes_put_integer(&index, entry->offset);
        bytes_put_integer(&index, entry->size);
    }
    bytes_put_integer(&index, end);
    text_append(&index, MAGIC, sizeof MAGIC);
    return file_write_open(writer->file, "the external files", bytes_of_text(&index));
}

int64_t bundle_overhead(const char *name)
{
    return (int64_t)(ALIGNMENT + strlen(name) + 1 + 5 * sizeof(int64_t) + TRAILER_BYTES);
}
