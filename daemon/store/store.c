#include "daemon/store/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/file.h"
#include "common/log.h"
#include "daemon/store/escape.h"
#include "daemon/store/folder.h"

static const char *uploads_path(Arena *arena, const char *state_dir)
{
    return arena_format(arena, "%s/uploads", state_dir);
}

static const char *client_path(Arena *arena, const char *state_dir, const char *client)
{
    return arena_format(arena, "%s/%s", uploads_path(arena, state_dir), escape_name(arena, client));
}

/* ---- Reading ---- */

/* A long name is cut in the folder's, so then only the records have it. */
static const char *find_client(const Folder *folder, const char *folder_name)
{
    FOR_EACH (stored, folder->files)
        if (stored->has_header && strcmp(escape_name(folder->arena, stored->header.client), folder_name) == 0)
            return stored->header.client;
    return unescape_name(folder->arena, folder_name);
}

static StoredFiles read_sources(const Folder *folder)
{
    StoredFiles files = {0};
    FOR_EACH (stored, folder->files) {
        if (stored->names.count == 0)
            continue;
        StoredFile file = *stored;
        file.failure = stored->failure ? status_copy(stored->failure)
                                       : folder_read_source(folder, file.label, &file.source);
        LIST_PUSH(folder->arena, files, file);
    }
    return files;
}

static void read_client(Arena *arena, const char *uploads, const char *folder_name, StoredClients *clients)
{
    Folder folder;
    Status failure = folder_open(arena, arena_format(arena, "%s/%s", uploads, folder_name), &folder);
    const char *client = failure ? NULL : find_client(&folder, folder_name);
    if (client && folder.files.count > 0)
        LIST_PUSH(arena, *clients, (StoredClient){client, read_sources(&folder)});
    if (client)
        unlinkat(folder.file, FOLDER_DRAFT, 0);
    else if (!failure)
        log_warning("%s/%s is not the folder of any client's name", uploads, folder_name);
    log_failure(failure);
    folder_close(&folder);
}

StoredClients store_read_all(Arena *arena, const char *state_dir)
{
    StoredClients clients = {0};
    const char *uploads = uploads_path(arena, state_dir);
    struct dirent **entries = NULL;
    int count = scandir(uploads, &entries, NULL, alphasort);
    if (count < 0 && errno != ENOENT)
        log_failure(status_from_errno(errno, "cannot read the folder %s", uploads));
    for (int i = 0; i < count; i++) {
        if (entries[i]->d_name[0] != '.')
            read_client(arena, uploads, entries[i]->d_name, &clients);
        free(entries[i]);
    }
    free(entries);
    return clients;
}

/* ---- Steps, each of which is on the disk before the next ---- */

static Status sync_file(int file, const char *label)
{
    return fsync(file) == 0 ? OK : status_from_errno(errno, "cannot write %s", label);
}

static Status sync_path(const char *path)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    Status failure = file < 0 ? status_from_errno(errno, "cannot open %s", path) : sync_file(file, path);
    file_close(&file);
    return failure;
}

static Status rename_record(const Folder *folder, const char *from, const char *to)
{
    if (renameat(folder->file, from, folder->file, to) != 0)
        return status_from_errno(errno, "cannot write %s", to);
    return sync_file(folder->file, to);
}

static Status publish(const Folder *folder, const char *label, const RecordHeader *header, int source,
                      int64_t offset)
{
    int draft = openat(folder->file, FOLDER_DRAFT, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (draft < 0)
        return status_from_errno(errno, "cannot write %s", label);
    Status failure = record_write(draft, label, header, source, offset);
    if (!failure)
        failure = sync_file(draft, label);
    file_close(&draft);
    if (!failure)
        failure = rename_record(folder, FOLDER_DRAFT, label);
    if (failure)
        unlinkat(folder->file, FOLDER_DRAFT, 0);
    return failure;
}

/* The source is copied as it is, with its checksum, so any damage is neither lost nor hidden. */
static Status rewrite(const Folder *folder, const StoredFile *stored, Names names)
{
    int old;
    RecordHeader header;
    Status failure = folder_open_record(folder, stored->label, &header, &old);
    header.names = names;
    if (!failure)
        failure = publish(folder, stored->label, &header, old, lseek(old, 0, SEEK_CUR));
    file_close(&old);
    return failure;
}

static Status discard(const Folder *folder, const char *label)
{
    int source;
    Status unreadable = folder_read_source(folder, label, &source);
    file_close(&source);
    if (unreadable) {
        status_free(unreadable);
        return rename_record(folder, label, arena_format(folder->arena, "%s.aside", label));
    }
    if (unlinkat(folder->file, label, 0) != 0)
        return status_from_errno(errno, "cannot remove %s", label);
    return sync_file(folder->file, label);
}

/* ---- Changing ---- */

/* Leaves each record with only the names that are still its own, less `removed` unless that is NULL. The
 * earliest goes first, so that a name which a record gives up never falls to one that it had replaced. */
static Status tidy_records(const Folder *folder, const char *removed)
{
    FOR_EACH (stored, folder->files) {
        Names kept = {0};
        FOR_EACH (name, stored->names)
            if (!removed || strcmp(*name, removed) != 0)
                LIST_PUSH(folder->arena, kept, *name);
        if (kept.count == 0)
            TRY(discard(folder, stored->label));
        else if (kept.count < stored->header.names.count)
            TRY(rewrite(folder, stored, kept));
    }
    return OK;
}

static Status tidy(Arena *arena, const char *path, const char *removed)
{
    Folder folder;
    Status failure = folder_open(arena, path, &folder);
    if (!failure)
        failure = tidy_records(&folder, removed);
    folder_close(&folder);
    return failure;
}

static Status make_folders(Arena *arena, const char *state_dir, const char *path)
{
    TRY(file_make_folders(path, 0700));
    TRY(sync_path(uploads_path(arena, state_dir)));
    return sync_path(state_dir);
}

static Status append(const Folder *folder, RecordHeader *header, int source)
{
    TRY(record_measure(source, header));
    const char *label = folder_next_label(folder, header->file_name);
    Status failure = publish(folder, label, header, source, 0);
    if (failure)
        unlinkat(folder->file, label, 0); /* it is there if only the last sync failed */
    return failure;
}

/* It is the daemon that lacks a permission or a folder, which the client must not take for its own fault. */
static Status blame_state_dir(Status failure, const char *action)
{
    if (!failure)
        return OK;
    StatusCode code = status_code(failure) == STATUS_RESOURCE_EXHAUSTED ? STATUS_RESOURCE_EXHAUSTED
                                                                        : STATUS_FAILED_PRECONDITION;
    Status blamed =
        status_error(code, "cannot %s the daemon's state_dir: %s", action, status_message(failure));
    log_warning("%s", status_message(blamed));
    status_free(failure);
    return blamed;
}

Status store_add(const char *state_dir, RecordHeader header, int source)
{
    Arena arena = {0};
    Folder folder = {.file = -1};
    const char *path = client_path(&arena, state_dir, header.client);
    Status failure = make_folders(&arena, state_dir, path);
    if (!failure)
        failure = folder_open(&arena, path, &folder);
    if (!failure)
        failure = append(&folder, &header, source);
    folder_close(&folder);
    if (!failure)
        log_failure(status_context(tidy(&arena, path, NULL), "a replaced upload stays in %s for now", path));
    arena_free(&arena);
    return blame_state_dir(failure, "keep the upload in");
}

Status store_remove(const char *state_dir, const char *client, const char *name)
{
    Arena arena = {0};
    const char *path = client_path(&arena, state_dir, client);
    bool is_gone = access(path, F_OK) != 0 && errno == ENOENT;
    Status failure = is_gone ? OK : tidy(&arena, path, name);
    arena_free(&arena);
    return blame_state_dir(failure, "remove the upload from");
}
