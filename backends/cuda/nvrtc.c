#include "backends/cuda/nvrtc.h"

#include "common/text.h"

static Status load(Arena *arena, int major, Nvrtc *library)
{
    const LoaderSymbol symbols[] = {NVRTC_FUNCTIONS(LOADER_SYMBOL)};
    TRY(loader_open(arena_format(arena, "libnvrtc.so.%d", major), true, symbols, COUNT_OF(symbols)));
    int minor = 0;
    library->nvrtcVersion(&major, &minor);
    library->version = VERSION_OF(major, minor);
    /* NVRTC opens this by name as it compiles, and does not look in its own folder. */
    loader_open_beside((const void *)library->nvrtcVersion,
                       arena_format(arena, "libnvrtc-builtins.so.%d.%d", major, minor));
    return OK;
}

/* The newest architecture that it knows, up to `limit`; or 0. */
static int newest_known(Arena *arena, const Nvrtc *nvrtc, int limit)
{
    int count = 0, newest = 0;
    nvrtc->nvrtcGetNumSupportedArchs(&count);
    int *known = NEW_ARRAY(arena, int, count);
    nvrtc->nvrtcGetSupportedArchs(known);
    for (int i = 0; i < count; i++)
        if (known[i] <= limit && known[i] > newest)
            newest = known[i];
    return newest;
}

/* A driver loads the cubins of any NVRTC up to its own major version, but PTX only up to its minor one. */
static Status try_version(Arena *arena, int major, int architecture, int driver_version, Nvrtc *nvrtc)
{
    if (driver_version && major > MAJOR_OF(driver_version))
        return status_error(STATUS_FAILED_PRECONDITION,
                            "NVRTC %d needs a newer driver than this, for CUDA %d.%d", major,
                            MAJOR_OF(driver_version), MINOR_OF(driver_version));
    TRY(load(arena, major, nvrtc));
    nvrtc->architecture = newest_known(arena, nvrtc, architecture);
    nvrtc->makes_ptx = nvrtc->architecture != architecture;
    if (nvrtc->architecture == 0)
        return status_error(STATUS_FAILED_PRECONDITION, "NVRTC %d.%d has dropped sm_%d", major,
                            MINOR_OF(nvrtc->version), architecture);
    if (nvrtc->makes_ptx && driver_version && nvrtc->version > driver_version)
        return status_error(STATUS_FAILED_PRECONDITION,
                            "NVRTC %d.%d does not know sm_%d, and its PTX needs a newer driver", major,
                            MINOR_OF(nvrtc->version), architecture);
    return OK;
}

static Status choose(Arena *arena, int architecture, int driver_version, Nvrtc *out_nvrtc)
{
    Text reasons = {.arena = arena};
    bool found = false;
    for (int major = NEWEST_CUDA; major >= OLDEST_CUDA && (!found || out_nvrtc->makes_ptx); major--) {
        Nvrtc candidate = {0};
        Status unfit = try_version(arena, major, architecture, driver_version, &candidate);
        if (unfit) {
            text_format(&reasons, "%s%s", reasons.length ? "; " : "", status_message(unfit));
            status_free(unfit);
        } else if (!found || !candidate.makes_ptx) {
            *out_nvrtc = candidate;
            found = true;
        }
    }
    if (found)
        return OK;
    return status_error(STATUS_FAILED_PRECONDITION,
                        "no NVRTC can compile for sm_%d (%s): install CUDA %d's, or set CUDA_HOME in the "
                        "daemon's environment",
                        architecture, text_string(&reasons),
                        loader_newest_version(architecture, driver_version));
}

Status nvrtc_open(int architecture, int driver_version, Nvrtc *out_nvrtc)
{
    Arena arena = {0};
    Status status = choose(&arena, architecture, driver_version, out_nvrtc);
    arena_free(&arena);
    return status;
}
