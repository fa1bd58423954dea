#include "daemon/doctor/folders.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"

static Status check_folder(const char *path, int mode)
{
    struct stat about;
    if (stat(path, &about) == 0 && !S_ISDIR(about.st_mode))
        return status_error(STATUS_FAILED_PRECONDITION, "%s is not a folder", path);
    return access(path, mode | X_OK) == 0
               ? OK
               : status_from_errno(errno, "cannot %s %s", mode == W_OK ? "write in" : "read", path);
}

static bool is_absent(const char *path)
{
    return access(path, F_OK) != 0 && errno == ENOENT;
}

/* The daemon makes what is absent. Returns whether it can be written. */
static bool examine_writable(Examination *examination, const char *setting, const char *path)
{
    Arena *arena = examination->arena;
    const char *existing = path, *user = examination->user;
    while (is_absent(existing) && strcmp(existing, "/") != 0 && strcmp(existing, ".") != 0)
        existing = file_folder(arena, existing);
    Status failure = check_folder(existing, W_OK);
    if (!failure)
        return true;
    examination_fail(examination, "permissions", status_context(failure, "%s, as user %s", setting, user),
                     arena_format(arena,
                                  "give `%s` a folder of that user's; to make one: install -d -o %s %s",
                                  setting, user, path));
    return false;
}

/* A daemon that root once ran by hand leaves folders of root's inside. */
static void examine_state(Examination *examination, const char *folder)
{
    static const char *const parts[] = {"kernels", "tuning", "uploads"};
    Arena *arena = examination->arena;
    bool is_sound = examine_writable(examination, "state_dir", folder);
    for (int i = 0; is_sound && i < COUNT_OF(parts); i++) {
        const char *part = arena_format(arena, "%s/%s", folder, parts[i]);
        Status failure = is_absent(part) ? OK : check_folder(part, W_OK);
        is_sound = !failure;
        if (failure)
            examination_fail(examination, "permissions", failure,
                             arena_format(arena, "chown -R %s %s", examination->user, folder));
    }
    if (is_sound)
        examination_add(examination, "permissions", FINDING_OK,
                        arena_format(arena, "user %s can write in %s", examination->user, folder), "");
}

static void examine_models(Examination *examination, const char *folder)
{
    Arena *arena = examination->arena;
    const char *user = examination->user;
    Status failure = status_context(check_folder(folder, R_OK), "model_dir, as user %s", user);
    if (failure)
        examination_fail(examination, "permissions", failure,
                         is_absent(folder) ? arena_format(arena, "mkdir -p %s", folder)
                                           : arena_format(arena, "setfacl -R -m u:%s:rX %s", user, folder));
    else
        examination_add(examination, "permissions", FINDING_OK,
                        arena_format(arena, "user %s can read %s", user, folder), "");
}

void examine_folders(Examination *examination, const Config *config)
{
    examine_state(examination, config->state_dir);
    if (config->model_dir)
        examine_models(examination, config->model_dir);
    /* A socket that is there already may be systemd's. */
    FOR_EACH (listener, config->listeners)
        if (listener->unix_path && access(listener->unix_path, F_OK) != 0)
            examine_writable(examination, "listen", file_folder(examination->arena, listener->unix_path));
}
