#include "backends/opencl/pocl.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"

/* NULL unless the variable names a folder under which `name` can be written. */
static const char *folder_under(Arena *arena, const char *variable, const char *name)
{
    const char *parent = getenv(variable);
    if (!parent || parent[0] != '/')
        return NULL;
    const char *folder = arena_format(arena, "%s/%s", parent, name);
    status_free(file_make_folders(folder, 0700));
    return access(folder, W_OK | X_OK) == 0 ? folder : NULL;
}

/* PoCL runs the code that it finds there, so the folder must be ours alone. */
static const char *temporary_folder(Arena *arena)
{
    const char *parent = getenv("TMPDIR");
    char *folder = arena_format(arena, "%s/computed-pocl-%u", parent ? parent : "/tmp", geteuid());
    struct stat about;
    mkdir(folder, 0700);
    if (lstat(folder, &about) == 0 && S_ISDIR(about.st_mode) && about.st_uid == geteuid() &&
        (about.st_mode & (S_IRWXG | S_IRWXO)) == 0)
        return folder;
    return mkdtemp(arena_format(arena, "%s-XXXXXX", folder));
}

/* It lists no device unless it can write its cache, and a service may have no home. */
static void choose_cache_folder(Arena *arena)
{
    static const struct {
        const char *variable, *name;
    } places[] = {
        {"CACHE_DIRECTORY", "pocl"}, /* systemd's */
        {"XDG_CACHE_HOME", "pocl/kcache"},
        {"HOME", ".cache/pocl/kcache"},
    };
    const char *folder = getenv("POCL_CACHE_DIR");
    for (int i = 0; i < COUNT_OF(places) && !folder; i++)
        folder = folder_under(arena, places[i].variable, places[i].name);
    if (!folder)
        folder = temporary_folder(arena);
    if (folder)
        setenv("POCL_CACHE_DIR", folder, false);
}

void pocl_configure(void)
{
    Arena arena = {0};
    choose_cache_folder(&arena);
    arena_free(&arena);

    /* Otherwise a worker compiles each kernel again when it first runs it, within the run's time limit. */
    setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", false);

    /* Each of its threads takes tens of megabytes from a compile process's allowance, and would sit idle. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_DATA, &limit) == 0 && limit.rlim_cur != limit.rlim_max)
        setenv("POCL_MAX_PTHREAD_COUNT", "1", false);
}
