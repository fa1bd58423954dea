/* Modules, their functions, and launches. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/mock_cuda/driver/driver.h"
#include "tests/mock_cuda/image.h"

enum { MAX_PARAMETER_BYTES = 4096 };

typedef struct {
    Resource resource;
    void *library;
    int file; /* stays open, or a later library would have this one's path, and be taken for it */
} Module;

typedef struct {
    Resource resource;
    const Module *module;
    const MockKernel *kernel;
} Function;

typedef struct {
    const Function *function;
    MockIndex grid, block;
    _Alignas(16) char parameters[MAX_PARAMETER_BYTES];
} Launch;

/* A cubin runs on later cards of its major version, and PTX on any later card. */
static CUresult check_compatible(bool is_ptx, int architecture, int version)
{
    int card = mock_architecture();
    REQUIRE(architecture <= card && (is_ptx || architecture / 10 == card / 10), NO_BINARY_FOR_GPU,
            "code for architecture %d was loaded on an sm_%d card", architecture, card);
    REQUIRE(!is_ptx || version <= driver_version(), UNSUPPORTED_PTX_VERSION,
            "the PTX is newer than the driver");
    REQUIRE(version / 1000 <= driver_version() / 1000, INVALID_IMAGE,
            "the cubin is from a later major version of CUDA than the driver");
    return CUDA_SUCCESS;
}

static int unpack(const char *contents, size_t size, bool is_ptx)
{
    char *bytes = mock_allocate(size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)(is_ptx ? strtol((char[]){contents[2 * i], contents[2 * i + 1], 0}, NULL, 16)
                                 : contents[i]);
    int file = memfd_create("mock cubin", MFD_CLOEXEC);
    if (write(file, bytes, size) != (ssize_t)size)
        mock_complain(0, "the mock cannot write a module to a memfd");
    free(bytes);
    return file;
}

EXPORT CUresult cuModuleLoadData(Module **out_module, const void *image)
{
    ENTER();
    bool is_ptx = strncmp(image, PTX_HEADER, strlen(PTX_HEADER)) == 0;
    if (!is_ptx && strncmp(image, CUBIN_HEADER, strlen(CUBIN_HEADER)) != 0)
        return CUDA_ERROR_INVALID_IMAGE;
    char *rest = (char *)image + strlen(is_ptx ? PTX_HEADER : CUBIN_HEADER);
    int architecture = (int)strtol(rest, &rest, 10), version = (int)strtol(rest, &rest, 10);
    size_t size = strtoull(rest, &rest, 10);
    TRY(check_compatible(is_ptx, architecture, version));

    int file = unpack(rest + 1, size, is_ptx);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    void *library = dlopen(path, RTLD_NOW);
    if (!library) {
        close(file);
        return mock_complain(CUDA_ERROR_INVALID_IMAGE, "%s: %s", __func__, dlerror());
    }
    Module *module = *out_module = resource_create(MODULE, sizeof *module);
    module->library = library;
    module->file = file;
    mock_note("load");
    return CUDA_SUCCESS;
}

void module_release(Resource *resource)
{
    Module *module = (Module *)resource;
    if (!module->library)
        return;
    dlclose(module->library);
    close(module->file);
    module->library = NULL;
}

EXPORT CUresult cuModuleUnload(Module *module)
{
    ENTER();
    TRY(resource_check(__func__, module, MODULE));
    for (Resource *resource = current_card()->live, *next; resource; resource = next) {
        next = resource->next;
        if (resource->kind == FUNCTION && ((Function *)resource)->module == module)
            resource_destroy(resource);
    }
    module_release(&module->resource);
    resource_destroy(module);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuModuleGetFunction(Function **out_function, Module *module, const char *name)
{
    ENTER();
    TRY(resource_check(__func__, module, MODULE));
    char symbol[256];
    snprintf(symbol, sizeof symbol, KERNEL_PREFIX "%s", name);
    const MockKernel *kernel = dlsym(module->library, symbol);
    if (!kernel)
        return CUDA_ERROR_NOT_FOUND;
    Function *function = *out_function = resource_create(FUNCTION, sizeof *function);
    function->module = module;
    function->kernel = kernel;
    return CUDA_SUCCESS;
}

/* A flawed card spoils the first value that a kernel's first parameter points to. */
static void spoil(const MockKernel *kernel, const char *parameters)
{
    bool has_pointer = kernel->parameter_count > 0 && kernel->parameters[0].is_pointer;
    uint32_t *first = has_pointer ? mock_resolve(*(const CUdeviceptr *)parameters, sizeof *first) : NULL;
    if (first)
        *first ^= 0x41004100;
}

static CUresult run_launch(void *data)
{
    const Launch *launch = data;
    REQUIRE(!launch->function->resource.is_destroyed, LAUNCH_FAILED,
            "a module was unloaded while a launch was waiting to use it");
    if (trip_is_set())
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    const MockKernel *kernel = launch->function->kernel;
    Launch resolved;
    memcpy(resolved.parameters, launch->parameters, kernel->parameter_bytes);
    const MockParameter *first = kernel->parameters, *end = first + kernel->parameter_count;
    for (const MockParameter *at = first; at < end; at++)
        if (at->is_pointer)
            *(void **)(resolved.parameters + at->offset) =
                kernel_pointer(*(const CUdeviceptr *)(launch->parameters + at->offset));

    TRY(grid_run(kernel, launch->grid, launch->block, resolved.parameters));
    for (const MockParameter *at = first; at < end; at++)
        REQUIRE(
            !at->is_pointer || margins_are_intact(*(const CUdeviceptr *)(launch->parameters + at->offset)),
            ILLEGAL_ADDRESS, "a kernel wrote just outside the allocation of parameter %d", (int)(at - first));
    if (mock_has_flaw("wrong_kernels"))
        spoil(kernel, launch->parameters);
    return CUDA_SUCCESS;
}

static bool is_within(MockIndex size, unsigned x, unsigned y, unsigned z)
{
    return size.x && size.y && size.z && size.x <= x && size.y <= y && size.z <= z;
}

static CUresult check_limits(const MockKernel *kernel, MockIndex grid, MockIndex block, unsigned shared_bytes)
{
    REQUIRE(is_within(grid, INT32_MAX, 65535, 65535), INVALID_VALUE, "cuLaunchKernel: a grid of %u x %u x %u",
            grid.x, grid.y, grid.z);
    REQUIRE(is_within(block, 1024, 1024, 64) && block.x * block.y * block.z <= 1024, INVALID_VALUE,
            "cuLaunchKernel: a block of %u x %u x %u", block.x, block.y, block.z);
    REQUIRE(block.x * block.y * block.z <= kernel->most_threads, INVALID_VALUE,
            "cuLaunchKernel: the block exceeds the kernel's launch bounds of %u", kernel->most_threads);
    REQUIRE(kernel->shared_end - kernel->shared_start + shared_bytes <= MAX_SHARED_BYTES, INVALID_VALUE,
            "cuLaunchKernel: too much shared memory");
    REQUIRE(kernel->parameter_bytes <= MAX_PARAMETER_BYTES, INVALID_VALUE,
            "cuLaunchKernel: too many parameters");
    return CUDA_SUCCESS;
}

EXPORT CUresult cuLaunchKernel(Function *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                               unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                               CUstream stream, void **parameters, void **extra)
{
    ENTER();
    TRY(resource_check(__func__, function, FUNCTION));
    const MockKernel *kernel = function->kernel;
    Launch launch = {function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, {0}};
    TRY(check_limits(kernel, launch.grid, launch.block, shared_bytes));
    REQUIRE(!extra, NOT_SUPPORTED, "%s: the mock takes no `extra`", __func__);
    REQUIRE(parameters || kernel->parameter_count == 0, INVALID_VALUE, "%s: no parameters", __func__);
    for (unsigned i = 0; i < kernel->parameter_count; i++)
        memcpy(launch.parameters + kernel->parameters[i].offset, parameters[i], kernel->parameters[i].size);
    mock_note("launch");
    return mock_enqueue(stream, run_launch, &launch, sizeof launch);
}
