#include "daemon/functions/model_dir.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/file.h"
#include "common/log.h"
#include "daemon/rpc/utf8.h"

typedef LIST(const char *) FileNames;

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* Numbers in names sort by value. */
static Status list_folder(Arena *arena, const char *folder, FileNames *out_names)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, versionsort);
    if (count < 0)
        return status_from_errno(errno, "cannot read the folder %s", folder);
    for (int i = 0; i < count; i++) {
        LIST_PUSH(arena, *out_names, arena_format(arena, "%s", entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    return OK;
}

static bool is_version(const char *name)
{
    return name[strspn(name, "0123456789")] == '\0' && (name[0] != '0' || name[1] == '\0');
}

static bool find_highest_version(Arena *arena, const char *folder, const char *name, FunctionFile *out_file)
{
    FileNames versions = {0};
    log_failure(list_folder(arena, arena_format(arena, "%s/%s", folder, name), &versions));
    for (int i = versions.count - 1; i >= 0; i--) {
        const char *file_name = arena_format(arena, "%s/%s/model.onnx", name, versions.items[i]);
        struct stat about;
        if (is_version(versions.items[i]) &&
            lstat(arena_format(arena, "%s/%s", folder, file_name), &about) == 0) {
            *out_file = (FunctionFile){FUNCTION_ONNX, name, file_name, versions.items[i]};
            return true;
        }
    }
    return false;
}

Status model_dir_scan(Arena *arena, const char *folder, FunctionFiles *out_files)
{
    FileNames names = {0};
    TRY(list_folder(arena, folder, &names));
    FOR_EACH (name, names) {
        struct stat about;
        bool is_folder =
            stat(arena_format(arena, "%s/%s", folder, *name), &about) == 0 && S_ISDIR(about.st_mode);
        FunctionFile file;
        if (is_folder ? !find_highest_version(arena, folder, *name, &file)
                      : !function_file_from_name(arena, *name, &file))
            continue;
        const char *shown = utf8_for_reply(arena, *name);
        if (strcmp(shown, *name) == 0)
            LIST_PUSH(arena, *out_files, file);
        else
            log_warning("%s/%s is skipped: no client could name it, as it is not UTF-8", folder, shown);
    }
    return OK;
}
