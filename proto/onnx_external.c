#include "proto/onnx_external.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proto/outline.h"

typedef struct {
    Arena *arena;
    ExternalFiles all;
} Collector;

static Status parse_bytes(const Onnx__Entry *entry, int64_t *out_bytes)
{
    char *end = NULL;
    errno = 0;
    *out_bytes = strtoll(entry->value, &end, 10);
    if (errno || end == entry->value || *end || *out_bytes < 0)
        return status_error(STATUS_INVALID_ARGUMENT, "expected a number of bytes for its %s, got \"%s\"",
                            entry->key, entry->value);
    return OK;
}

static bool may_lead_out(const char *location)
{
    for (const char *part = location; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 0 || (length == 2 && part[0] == '.' && part[1] == '.'))
            return true;
        part += length;
    }
    return false;
}

Status onnx_external_place(const Onnx__Tensor *stored, ExternalPlace *out_place)
{
    *out_place = (ExternalPlace){.location = ""};
    for (size_t i = 0; i < stored->n_external_data; i++) {
        const Onnx__Entry *entry = stored->external_data[i];
        if (strcmp(entry->key, "location") == 0)
            out_place->location = entry->value;
        else if (strcmp(entry->key, "offset") == 0)
            TRY(parse_bytes(entry, &out_place->offset));
        else if (strcmp(entry->key, "length") == 0)
            TRY(parse_bytes(entry, &out_place->length));
    }
    if (!out_place->location[0])
        return status_error(STATUS_INVALID_ARGUMENT, "it is external, but names no file");
    if (may_lead_out(out_place->location))
        return status_error(STATUS_INVALID_ARGUMENT,
                            "its external file must be inside the model's folder, by a relative path with no "
                            "\"..\"; got %s",
                            out_place->location);
    return OK;
}

static Status collect(void *context, void *message)
{
    Collector *collector = context;
    const Onnx__Tensor *stored = message;
    if (!stored->is_external)
        return OK;
    ExternalPlace place;
    TRY(status_context(onnx_external_place(stored, &place), "tensor \"%s\"", stored->name));
    LIST_PUSH(collector->arena, collector->all, place.location);
    return OK;
}

static int compare_locations(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static ExternalFiles copy_distinct(Arena *arena, ExternalFiles all)
{
    ExternalFiles distinct = {0};
    if (all.count > 1)
        qsort(all.items, (size_t)all.count, sizeof *all.items, compare_locations);
    FOR_EACH (location, all)
        if (location == all.items || strcmp(location[-1], *location) != 0)
            LIST_PUSH(arena, distinct, arena_format(arena, "%s", *location));
    return distinct;
}

Status onnx_external_files(Arena *arena, Bytes model, ExternalFiles *out_files)
{
    Arena scratch = {0};
    Collector collector = {.arena = &scratch};
    Onnx__Model *unpacked = NULL;
    Status unreadable = outline_unpack_model(&scratch, model, &unpacked);
    Status failure =
        unreadable ? OK : outline_visit(&unpacked->base, &onnx__tensor__descriptor, collect, &collector);
    *out_files = copy_distinct(arena, collector.all);
    status_free(unreadable);
    arena_free(&scratch);
    return failure;
}
