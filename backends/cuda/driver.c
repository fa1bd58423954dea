#include "backends/cuda/driver.h"

#include <stdlib.h>

#include "common/arena.h"

#define SONAME "libcuda.so.1"
#define ADVICE "install NVIDIA's driver, version 525 or later"

Status driver_check(const Driver *driver, CudaResult result, const char *action)
{
    if (result == CUDA_SUCCESS)
        return OK;
    bool exhausted = result == CUDA_ERROR_OUT_OF_MEMORY || result == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
    StatusCode code = exhausted ? STATUS_RESOURCE_EXHAUSTED : STATUS_INTERNAL;
    const char *name = NULL, *text = NULL;
    driver->cuGetErrorName(result, &name);
    driver->cuGetErrorString(result, &text);
    if (!name || !text)
        return status_error(code, "cannot %s: CUDA error %u", action, result);
    return status_error(code, "cannot %s: %s (%s)", action, text, name);
}

static Status no_card(void)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible)
        return status_error(STATUS_UNAVAILABLE,
                            "NVIDIA's driver shows no card, with CUDA_VISIBLE_DEVICES=\"%s\"", visible);
    return status_error(STATUS_UNAVAILABLE, "NVIDIA's driver shows no card");
}

static Status start(const Driver *driver)
{
    int count = 0;
    CudaResult result = driver->cuInit(0);
    if (result == CUDA_SUCCESS)
        result = driver->cuDeviceGetCount(&count);
    switch (result) {
    case CUDA_SUCCESS: return count > 0 ? OK : no_card();
    case CUDA_ERROR_NO_DEVICE: return no_card();
    case CUDA_ERROR_STUB_LIBRARY:
        return status_error(STATUS_UNAVAILABLE, SONAME " is the toolkit's stub, and not a driver: " ADVICE);
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
        return status_error(STATUS_UNAVAILABLE,
                            SONAME " and NVIDIA's kernel module are of different versions: "
                                   "reboot if the driver was upgraded");
    default: return driver_check(driver, result, "start NVIDIA's driver");
    }
}

Status driver_open(Driver *library)
{
    const LoaderSymbol symbols[] = {DRIVER_FUNCTIONS(LOADER_SYMBOL)};
    Status missing = loader_open(SONAME, false, symbols, COUNT_OF(symbols));
    if (missing) {
        Status status = status_error(STATUS_UNAVAILABLE, "%s: " ADVICE, status_message(missing));
        status_free(missing);
        return status;
    }
    TRY(start(library));
    TRY(driver_check(library, library->cuDriverGetVersion(&library->version), "read the driver's version"));
    if (MAJOR_OF(library->version) < OLDEST_CUDA)
        return status_error(STATUS_UNAVAILABLE,
                            "the driver is for CUDA %d.%d, and CUDA %d is needed: " ADVICE,
                            MAJOR_OF(library->version), MINOR_OF(library->version), OLDEST_CUDA);
    return OK;
}
