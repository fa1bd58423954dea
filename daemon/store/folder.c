#include "daemon/store/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/file.h"
#include "daemon/functions/function.h"
#include "daemon/rpc/utf8.h"
#include "daemon/store/escape.h"

#define SUFFIX ".upload"

enum { NUMBER_DIGITS = 12 };

const char *folder_next_label(const Folder *folder, const char *file_name)
{
    return arena_format(folder->arena, "%0*" PRId64 "-%s" SUFFIX, NUMBER_DIGITS, folder->last_number + 1,
                        escape_name(folder->arena, file_name));
}

Status folder_open_record(const Folder *folder, const char *label, RecordHeader *out_header, int *out_file)
{
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    *out_file = openat(folder->file, label, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (*out_file < 0 && errno != EACCES && errno != ENOENT)
        return status_from_errno(errno, "cannot read %s", label);
    if (*out_file < 0)
        return status_error(STATUS_FAILED_PRECONDITION, "cannot read its stored copy, %s: %s", label,
                            strerror(errno));
    return record_read_header(folder->arena, *out_file, label, out_header);
}

Status folder_read_source(const Folder *folder, const char *label, int *out_memfd)
{
    int file;
    RecordHeader header;
    *out_memfd = -1;
    Status failure = folder_open_record(folder, label, &header, &file);
    if (!failure)
        failure = record_read_source(file, label, &header, out_memfd);
    file_close(&file);
    return failure;
}

static int is_numbered(const struct dirent *entry)
{
    return strspn(entry->d_name, "0123456789") == NUMBER_DIGITS && entry->d_name[NUMBER_DIGITS] == '-';
}

/* A record that was set aside has another ending, but keeps its number. */
static void add_entry(Folder *folder, const char *label)
{
    folder->last_number = strtoll(label, NULL, 10);
    const char *ending = strrchr(label, '.');
    if (!ending || strcmp(ending, SUFFIX) != 0)
        return;
    StoredFile stored = {.label = arena_format(folder->arena, "%s", label), .source = -1};
    int file;
    stored.failure = folder_open_record(folder, label, &stored.header, &file);
    stored.has_header = !stored.failure;
    file_close(&file);
    LIST_PUSH(folder->arena, folder->files, stored);
}

static bool is_named_by_another(const Folder *folder, const StoredFile *stored, const char *name)
{
    FOR_EACH (other, folder->files)
        if (other < stored && names_contain(other->header.names, name))
            return true;
    return false;
}

/* A guess must never take a name from an earlier record, which would then be deleted. */
static void guess_header(const Folder *folder, StoredFile *stored)
{
    Arena *arena = folder->arena;
    const char *start = stored->label + NUMBER_DIGITS + 1;
    const char *file_name = unescape_name(arena, arena_string(arena, start, strlen(start) - strlen(SUFFIX)));
    FunctionFile file;
    bool is_usable = file_name && function_file_from_name(arena, utf8_for_reply(arena, file_name), &file) &&
                     !is_named_by_another(folder, stored, file.name);
    const char *label = utf8_for_reply(arena, stored->label);
    stored->header = (RecordHeader){.file_name = is_usable ? file.file_name : label};
    LIST_PUSH(arena, stored->header.names, is_usable ? file.name : label);
}

static void give_names_to_latest(Folder *folder)
{
    Names taken = {0};
    for (int i = folder->files.count - 1; i >= 0; i--) {
        StoredFile *stored = &folder->files.items[i];
        FOR_EACH (name, stored->header.names) {
            if (!names_contain(taken, *name)) {
                LIST_PUSH(folder->arena, stored->names, *name);
                LIST_PUSH(folder->arena, taken, *name);
            }
        }
        if (stored->header.replaces_schedules)
            LIST_PUSH(folder->arena, taken, stored->header.file_name);
    }
}

Status folder_open(Arena *arena, const char *path, Folder *out_folder)
{
    *out_folder = (Folder){.arena = arena, .file = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    struct dirent **entries;
    int count = out_folder->file < 0 ? -1 : scandir(path, &entries, is_numbered, alphasort);
    if (count < 0)
        return status_from_errno(errno, "cannot read the folder %s", path);
    for (int i = 0; i < count; i++) {
        add_entry(out_folder, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    for (int i = 0; i < out_folder->files.count; i++) {
        StoredFile *stored = &out_folder->files.items[i];
        /* A lack of descriptors or memory says nothing of the record. */
        if (status_code(stored->failure) == STATUS_RESOURCE_EXHAUSTED)
            return status_copy(stored->failure);
        if (!stored->has_header)
            guess_header(out_folder, stored);
    }
    give_names_to_latest(out_folder);
    return OK;
}

void folder_close(Folder *folder)
{
    FOR_EACH (stored, folder->files)
        status_free(stored->failure);
    file_close(&folder->file);
}
