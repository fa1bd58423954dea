/* What is particular to OpenCL: its limits, and the surroundings that its driver must start in. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "backends/opencl/opencl.h"
#include "tests/unit/backends/plans.h"

enum { MANY = 600 };

static DeviceInfo info;
static Device *device;

/* The kernel has one buffer, `y`. */
static Status compile(const Target *target, const char *body, Bytes *out_binary)
{
    const char *source = arena_format(scratch_arena(),
                                      "__kernel void " GPU_KERNEL_SYMBOL
                                      "(__global int *y, long offset, __global void *fault, int tag) { %s }",
                                      body);
    const PlanKernel *kernel = &(PlanKernel){.source = source, .label = "sample"};
    return opencl_backend.compile(scratch_arena(), target,
                                  &(KernelBatch){&kernel, 1, kernel_batch_keep, out_binary});
}

static Status load(const char *body, DeviceKernel **out_kernel)
{
    Bytes binary;
    TRY(compile(&info.target, body, &binary));
    return opencl_backend.load(device, binary, out_kernel);
}

TEST(a_target_finds_its_own_kind_of_device)
{
    Target any, other = info.target;
    Hash first, own;
    assert_ok(opencl_backend.parse_target(NULL, &any));
    assert_ok(opencl_backend.identify_toolchain(&any, &first));
    assert_ok(opencl_backend.identify_toolchain(&info.target, &own));
    assert_true(hash_equal(first, own));
    other.gpu.model++;
    assert_fails(opencl_backend.identify_toolchain(&other, &own), STATUS_FAILED_PRECONDITION, "restart");
    assert_fails(opencl_backend.parse_target("sm_90", &any), STATUS_INVALID_ARGUMENT, "opencl alone");
}

TEST(an_error_in_a_generated_kernel_is_ours_and_quotes_the_log)
{
    assert_fails(compile(&info.target, "y[0] = missing;", &(Bytes){0}), STATUS_INTERNAL, "missing");
}

TEST(a_launch_past_the_limits_says_which)
{
    static const DeviceAddress buffers[MANY];
    int threads = info.target.gpu.block_threads;
    DeviceLaunch launch = {
        .buffers = buffers, .buffer_count = 1, .tag = 1, .grid = {1, 1, 1}, .block = {1, 1, 1}};
    assert_ok(load("", &launch.kernel));
    assert_ok(opencl_backend.launch(device, &launch));

    DeviceLaunch wide = launch, large = launch, long_grid = launch, crowded = launch;
    wide.block[1] = threads + 1;
    assert_fails(opencl_backend.launch(device, &wide), STATUS_INVALID_ARGUMENT, "threads along y");
    large.block[0] = large.block[1] = threads / 2;
    assert_fails(opencl_backend.launch(device, &large), STATUS_INVALID_ARGUMENT,
                 "threads, and the device allows");
    long_grid.grid[2] = INT64_MAX;
    assert_fails(opencl_backend.launch(device, &long_grid), STATUS_INVALID_ARGUMENT, "blocks along z");
    crowded.buffer_count = MANY;
    assert_fails(opencl_backend.launch(device, &crowded), STATUS_INVALID_ARGUMENT, "fewer tensors");

    assert_ok(opencl_backend.wait(device, &(GpuFault){0}));
    opencl_backend.unload(device, launch.kernel);
}

/* A driver may refuse it sooner, as it compiles. */
TEST(a_kernel_with_too_much_shared_memory_is_refused)
{
    DeviceKernel *kernel;
    const char *body =
        arena_format(scratch_arena(), "volatile __local char a[%d]; a[tag] = 1; y[0] = a[offset];",
                     info.target.gpu.shared_bytes + 1024);
    Status failure = load(body, &kernel);
    assert_non_null(failure);
    if (info.is_processor)
        assert_contains(status_message(failure), "use smaller tiles");
    status_free(failure);
}

TEST(a_binary_of_another_kind_is_refused)
{
    static const char junk[64] = "not a program";
    DeviceKernel *kernel;
    assert_fails(opencl_backend.load(device, (Bytes){junk, sizeof junk}, &kernel), STATUS_INTERNAL,
                 "a kernel");
}

static int open_device(void **state)
{
    assert_int_equal(scratch_create(state), 0);
    assert_ok(opencl_backend.open(&info, &device));
    return 0;
}

static int close_device(void **state)
{
    opencl_backend.close(device);
    return scratch_remove(state);
}

/* Every test runs as a service's compile process might: with nowhere of its own to write, and little memory.
 */
static void confine(void)
{
    unsetenv("POCL_CACHE_DIR");
    unsetenv("CACHE_DIRECTORY");
    unsetenv("XDG_CACHE_HOME");
    setenv("HOME", "/dev/null", true);
#ifndef __SANITIZE_ADDRESS__ /* whose shadow memory counts as data */
    struct rlimit limit;
    getrlimit(RLIMIT_DATA, &limit);
    limit.rlim_cur = 1 << 30;
    setrlimit(RLIMIT_DATA, &limit);
#endif
}

int main(void)
{
    confine();
    Status absent = discover_first(&(DeviceSpec){.backend = "opencl"}, &info);
    if (absent) {
        bool is_installed = strstr(status_message(absent), "no OpenCL driver lists");
        printf("%s: %s\n", is_installed ? "FAILED" : "Skipped", status_message(absent));
        status_free(absent);
        return is_installed;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_target_finds_its_own_kind_of_device),
        cmocka_unit_test(an_error_in_a_generated_kernel_is_ours_and_quotes_the_log),
        cmocka_unit_test(a_launch_past_the_limits_says_which),
        cmocka_unit_test(a_kernel_with_too_much_shared_memory_is_refused),
        cmocka_unit_test(a_binary_of_another_kind_is_refused),
    };
    return cmocka_run_group_tests(tests, open_device, close_device);
}
