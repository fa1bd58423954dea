#include "backends/cpu/library.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <stdatomic.h>
#include <unistd.h>

#include "common/shared_memory.h"

/* Given a path that it has seen, dlopen returns the earlier library, and file numbers are reused. Keeping the
 * files open would run out of them, so each load spells its path anew: a counter's bits, as "./" and "/". */
static const char *unused_path(Arena *arena, int file)
{
    static atomic_uint_fast64_t loads;
    Text path = {.arena = arena};
    text_format(&path, "/proc/self/fd/");
    for (uint64_t bits = loads++; bits; bits >>= 1)
        text_format(&path, "%s", bits & 1 ? "./" : "/");
    text_format(&path, "%d", file);
    return text_string(&path);
}

static Status load_failure(void)
{
    return status_error(STATUS_INTERNAL, "cannot load a kernel: %s", dlerror());
}

/* Kernels are linked against nothing, which saves time on each, and find libm's functions in this process. */
static Status expose_math_library(void)
{
    static void *_Atomic handle;
    if (!handle)
        handle = dlopen(LIBM_SO, RTLD_NOW | RTLD_GLOBAL);
    return handle ? OK : load_failure();
}

Status library_open(Bytes binary, KernelLibrary *out_library)
{
    TRY(expose_math_library());
    int file;
    TRY(shared_memory_from_bytes("kernel", binary, &file));
    Arena arena = {0};
    void *handle = dlopen(unused_path(&arena, file), RTLD_NOW | RTLD_LOCAL);
    arena_free(&arena);
    close(file);
    if (!handle)
        return load_failure();

    KernelFunction *function = (KernelFunction *)dlsym(handle, KERNEL_SYMBOL);
    if (!function) {
        Status status = load_failure();
        dlclose(handle);
        return status;
    }
    *out_library = (KernelLibrary){handle, function};
    return OK;
}

void library_close(KernelLibrary *library)
{
    dlclose(library->handle);
    *library = (KernelLibrary){0};
}
