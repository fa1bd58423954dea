#include "backends/cuda/loader.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "common/file.h"
#include "common/prefix.h"

enum { OPEN_FLAGS = RTLD_NOW | RTLD_LOCAL };
enum { OLDEST_ARCHITECTURE_IN_13 = 75 };

static void *open_under(Arena *arena, const char *root, const char *soname)
{
    if (!root || !*root)
        return NULL;
    void *handle = dlopen(arena_format(arena, "%s/lib64/%s", root, soname), OPEN_FLAGS);
    return handle ? handle : dlopen(arena_format(arena, "%s/lib/%s", root, soname), OPEN_FLAGS);
}

static void *open_in_toolkit(Arena *arena, const char *soname)
{
    const char *home = getenv("CUDA_HOME"), *path = getenv("CUDA_PATH");
    if (!(home && *home) && !(path && *path))
        home = "/usr/local/cuda";
    void *handle = open_under(arena, home, soname);
    return handle ? handle : open_under(arena, path, soname);
}

static Status open_library(Arena *arena, const char *soname, bool is_in_toolkit, void **out_handle)
{
    *out_handle = dlopen(soname, OPEN_FLAGS);
    if (*out_handle)
        return OK;
    const char *reason = arena_format(arena, "%s", dlerror());
    if (is_in_toolkit)
        *out_handle = open_in_toolkit(arena, soname);
    if (*out_handle)
        return OK;
    if (starts_with(reason, soname) && strstr(reason, "cannot open shared object file"))
        return status_error(STATUS_FAILED_PRECONDITION, "%s is not installed", soname);
    return status_error(STATUS_FAILED_PRECONDITION, "%s", reason);
}

Status loader_open(const char *soname, bool is_in_toolkit, const LoaderSymbol *symbols, int count)
{
    Arena arena = {0};
    void *handle;
    Status status = open_library(&arena, soname, is_in_toolkit, &handle);
    arena_free(&arena);
    for (int i = 0; i < count && !status; i++) {
        void *function = dlsym(handle, symbols[i].name);
        memcpy(symbols[i].pointer, &function, sizeof function);
        if (!function)
            status = status_error(STATUS_FAILED_PRECONDITION, "%s has no %s", soname, symbols[i].name);
    }
    return status;
}

void loader_open_beside(const void *function, const char *soname)
{
    Dl_info holder;
    if (!dladdr(function, &holder))
        return;
    Arena arena = {0};
    dlopen(arena_format(&arena, "%s/%s", file_folder(&arena, holder.dli_fname), soname), OPEN_FLAGS);
    arena_free(&arena);
}

int loader_newest_version(int architecture, int driver_version)
{
    bool is_dropped = architecture < OLDEST_ARCHITECTURE_IN_13;
    return is_dropped || (driver_version && MAJOR_OF(driver_version) < NEWEST_CUDA) ? OLDEST_CUDA
                                                                                    : NEWEST_CUDA;
}
