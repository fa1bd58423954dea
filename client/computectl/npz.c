#include "client/computectl/npz.h"

#include <string.h>
#include <zip.h>

#include "client/computectl/npy.h"

#define ENDING ".npy"

bool npz_is_one(Bytes file)
{
    return file.size >= 2 && memcmp(file.data, "PK", 2) == 0;
}

static Status damaged(zip_error_t *error)
{
    return status_error(STATUS_INVALID_ARGUMENT, "cannot unzip it (%s); write it again with numpy.savez",
                        zip_error_strerror(error));
}

static Status open_archive(Bytes file, zip_t **out_archive)
{
    zip_error_t error;
    zip_error_init(&error);
    zip_source_t *source = zip_source_buffer_create(file.data, file.size, 0, &error);
    *out_archive = source ? zip_open_from_source(source, ZIP_RDONLY, &error) : NULL;
    Status failure = *out_archive ? OK : damaged(&error);
    if (failure)
        zip_source_free(source);
    zip_error_fini(&error);
    return failure;
}

Status npz_list(Arena *arena, Bytes file, ArrayNames *out_names)
{
    zip_t *archive;
    TRY(open_archive(file, &archive));
    *out_names = (ArrayNames){0};
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); i++) {
        const char *member = zip_get_name(archive, (zip_uint64_t)i, 0);
        const char *ending = member ? strrchr(member, '.') : NULL;
        if (ending && strcmp(ending, ENDING) == 0)
            LIST_PUSH(arena, *out_names, arena_string(arena, member, (size_t)(ending - member)));
    }
    zip_discard(archive);
    return out_names->count ? OK : status_error(STATUS_INVALID_ARGUMENT, "it holds no arrays");
}

static Status read_member(Arena *arena, zip_t *archive, const char *member, Bytes *out_bytes)
{
    zip_stat_t about;
    if (zip_stat(archive, member, 0, &about) != 0)
        return damaged(zip_get_error(archive));
    if (about.size > INT32_MAX)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "it has %zu bytes; a request holds 2 GiB",
                            (size_t)about.size);
    zip_file_t *contents = zip_fopen_index(archive, about.index, 0);
    if (!contents)
        return damaged(zip_get_error(archive));
    char *data = arena_alloc(arena, about.size), beyond;
    zip_int64_t got = zip_fread(contents, data, about.size);
    /* The checksum is compared only by a read that finds the end. */
    Status failure =
        got < 0 || zip_fread(contents, &beyond, 1) != 0 ? damaged(zip_file_get_error(contents)) : OK;
    zip_fclose(contents);
    *out_bytes = (Bytes){data, (size_t)got};
    return failure;
}

Status npz_decode(Arena *arena, Bytes file, const char *name, Tensor *out_tensor)
{
    zip_t *archive;
    Bytes member = {0};
    TRY(open_archive(file, &archive));
    Status failure = read_member(arena, archive, arena_format(arena, "%s" ENDING, name), &member);
    zip_discard(archive);
    return status_context(failure ? failure : npy_decode(arena, member, out_tensor), "array \"%s\"", name);
}
