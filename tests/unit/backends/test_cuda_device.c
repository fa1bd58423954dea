/* The calls that a worker makes, on the mock libraries of tests/mock_cuda. Each test ends by checking that
 * the mock saw no rule broken and nothing leaked. */
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/file.h"
#include "tests/unit/backends/plans.h"

/* It has one buffer and one size. */
#define KERNEL(body)                                  \
    "extern \"C\" __global__ void " GPU_KERNEL_SYMBOL \
    "(long long *y, long long n, long long *fault, int tag) {\n" body "\n}\n"

#define CARD_TEST(name) cmocka_unit_test_setup_teardown(name, open_card, close_card)

enum { MIB = 1 << 20, CARD_BYTES = 128 * MIB, BUFFER_BYTES = 32 * MIB };

static const Backend *cuda;
static DeviceInfo info;
static Device *device;
static DeviceAddress buffer;
static DeviceKernel *kernel;

/* A library that is open already is what the loader gives for its soname. */
static int use_mock(void **state)
{
    (void)state;
    static const char *const names[] = {"libcuda.so.1", "libnvrtc.so.13", "libcublasLt.so.13"};
    Arena arena = {0};
    char *program = realpath("/proc/self/exe", NULL);
    const char *folder = arena_format(&arena, "%s/../../mock_cuda", file_folder(&arena, program));
    free(program);
    setenv("MOCK_CUDA_CARDS", "80:128", true);
    setenv("MOCK_CUDA_CACHE", arena_format(&arena, "%s/cache", folder), true);
    for (int i = 0; i < COUNT_OF(names); i++)
        if (!dlopen(arena_format(&arena, "%s/%s", folder, names[i]), RTLD_NOW))
            fail_msg("%s: run `make mock-cuda`", dlerror());
    arena_free(&arena);
    cuda = backend_find("cuda");
    return 0;
}

static int open_card(void **state)
{
    assert_int_equal(scratch_create(state), 0);
    setenv("MOCK_CUDA_JOURNAL", scratch_write("journal", ""), true);
    setenv("MOCK_CUDA_TRIP", scratch_path("trip"), true);
    assert_ok(discover_first(&(DeviceSpec){.backend = "cuda"}, &info));
    assert_ok(cuda->open(&info, &device));
    assert_ok(cuda->allocate(device, BUFFER_BYTES, &buffer.memory));
    kernel = NULL;
    return 0;
}

static int close_card(void **state)
{
    if (kernel)
        cuda->unload(device, kernel);
    cuda->release(device, buffer.memory, BUFFER_BYTES);
    cuda->close(device);
    Bytes journal;
    assert_ok(file_read(scratch_arena(), scratch_path("journal"), SIZE_MAX, &journal));
    assert_null(strstr(journal.data, "complaint"));
    assert_null(strstr(journal.data, "pageable_copy"));
    return scratch_remove(state);
}

static void load(PlanKernel source)
{
    Bytes binary;
    assert_ok(cuda->compile(scratch_arena(), &info.target,
                            &(KernelBatch){(const PlanKernel *[]){&source}, 1, kernel_batch_keep, &binary}));
    char *unaligned = (char *)arena_alloc(scratch_arena(), binary.size + 1) + 1;
    memcpy(unaligned, binary.data, binary.size);
    assert_ok(cuda->load(device, (Bytes){unaligned, binary.size}, &kernel));
}

static DeviceLaunch launch_of(const int64_t *size, int32_t tag)
{
    return (DeviceLaunch){.kernel = kernel,
                          .buffers = &buffer,
                          .sizes = size,
                          .buffer_count = 1,
                          .size_count = 1,
                          .tag = tag,
                          .grid = {1, 1, 1},
                          .block = {1, 1, 1}};
}

static Status launch(int64_t size, int32_t tag)
{
    DeviceLaunch call = launch_of(&size, tag);
    return cuda->launch(device, &call);
}

static GpuFault wait_for_card(void)
{
    GpuFault fault;
    assert_ok(cuda->wait(device, &fault));
    return fault;
}

/* The mock copies as late as it may, so this fails if pinned memory is used again too soon. */
TEST(copies_of_every_size_arrive_whole)
{
    static const int64_t pieces[] = {1, 63, 3 * MIB, MIB + 5, 4 * MIB, 7, 9 * MIB + 1, 4 * MIB + 1, 100};
    uint32_t *sent = arena_alloc(scratch_arena(), BUFFER_BYTES);
    char *passing = arena_alloc(scratch_arena(), BUFFER_BYTES);
    for (uint32_t i = 0; i < BUFFER_BYTES / sizeof *sent; i++)
        sent[i] = i * 2654435761u;
    int64_t end = 0;
    for (int i = 0; i < COUNT_OF(pieces); end += pieces[i++]) {
        memcpy(passing, (char *)sent + end, pieces[i]);
        assert_ok(cuda->copy_in(device, device_address_plus(buffer, end), passing, pieces[i]));
        memset(passing, 0, pieces[i]);
    }
    for (int i = COUNT_OF(pieces); i-- > 0;) {
        end -= pieces[i];
        assert_ok(cuda->copy_out(device, passing, device_address_plus(buffer, end), pieces[i]));
        assert_int_equal(memcmp(passing, (char *)sent + end, pieces[i]), 0);
    }
}

TEST(a_kernel_sees_its_arguments_and_its_place)
{
    load((PlanKernel){.source = KERNEL("y[0] = n; y[1] = tag;"
                                       "y[2] = gridDim.x * 100 + gridDim.y * 10 + gridDim.z;"
                                       "y[3] = blockDim.x * 100 + blockDim.y * 10 + blockDim.z;")});
    int64_t size = INT64_C(1) << 40, got[4];
    DeviceAddress place = device_address_plus(buffer, BUFFER_ALIGNMENT);
    DeviceLaunch call = {kernel, &place, &size, 1, 1, .tag = 9, .grid = {2, 3, 4}, .block = {5, 6, 7}};
    assert_ok(cuda->launch(device, &call));
    assert_ok(cuda->copy_out(device, got, place, sizeof got));
    assert_memory_equal(got, ((int64_t[]){size, 9, 234, 567}), sizeof got);
}

TEST(a_fault_is_reported_once)
{
    load((PlanKernel){.source =
                          KERNEL("if (n && !fault[2]) { fault[0] = n; fault[1] = 4; fault[2] = tag; }")});
    for (int tag = 1; tag <= 3; tag++)
        assert_ok(launch((tag - 1) * 10, tag));
    GpuFault fault = wait_for_card();
    assert_memory_equal(&fault, (&(GpuFault){{10, 4}, .tag = 2}), sizeof fault);
    assert_ok(launch(0, 1));
    assert_int_equal(wait_for_card().tag, 0);
}

TEST(asking_too_much_leaves_the_card_sound)
{
    static const struct {
        int64_t grid[3], block[3];
        const char *complaint;
    } cases[] = {{{(INT64_C(1) << 32) + 1, 1, 1}, {1, 1, 1}, "4294967297 blocks along x"},
                 {{1, 65536, 1}, {1, 1, 1}, "65536 blocks along y"},
                 {{1, 1, 1}, {1, 1, 65}, "65 threads along z"},
                 {{1, 1, 1}, {64, 32, 1}, "2048 threads in a block"}};
    load((PlanKernel){.source = KERNEL("*y = n;")});
    int64_t size = 0;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        DeviceLaunch call = launch_of(&size, 1);
        memcpy(call.grid, cases[i].grid, sizeof call.grid);
        memcpy(call.block, cases[i].block, sizeof call.block);
        assert_fails(cuda->launch(device, &call), STATUS_RESOURCE_EXHAUSTED, cases[i].complaint);
    }
    void *memory;
    assert_fails(cuda->allocate(device, CARD_BYTES, &memory), STATUS_RESOURCE_EXHAUSTED, "out of memory");
    assert_ok(launch(5, 1));
    assert_ok(cuda->copy_out(device, &size, buffer, sizeof size));
    assert_int_equal(size, 5);
}

TEST(marks_may_come_in_any_order)
{
    static const int numbers[] = {700, 3, 700};
    for (int i = 0; i < COUNT_OF(numbers); i++) {
        assert_ok(cuda->fill(device, buffer, 1, MIB));
        assert_ok(cuda->mark(device, numbers[i]));
    }
    int64_t time = -1;
    assert_ok(cuda->elapsed(device, 3, 700, &time));
    assert_true(time >= 0);
}

typedef struct {
    int64_t batch, outer, inner;
} Steps;

static float element(const float *values, Steps steps, int64_t batch, int64_t outer, int64_t inner)
{
    return values[batch * steps.batch + outer * steps.outer + inner * steps.inner];
}

/* The operands start at different places in one run of small numbers. */
static void check_product(int64_t batches, int64_t rows, int64_t columns, int64_t depth, Steps a, Steps b)
{
    enum { B_START = BUFFER_ALIGNMENT / sizeof(float) };
    int64_t count = B_START + batches * (a.batch + b.batch) + 1000, results = batches * rows * columns;
    float *values = NEW_ARRAY(scratch_arena(), float, count), *c = NEW_ARRAY(scratch_arena(), float, results);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)(i * i % 23 - 11);
    const int64_t sizes[GEMM_SIZE_COUNT] = {DTYPE_F32, DTYPE_F32, batches, rows,    columns, depth,
                                            a.batch,   a.outer,   a.inner, b.batch, b.outer, b.inner};
    DeviceAddress buffers[] = {device_address_plus(buffer, BUFFER_BYTES / 2 + BUFFER_ALIGNMENT), buffer,
                               device_address_plus(buffer, BUFFER_ALIGNMENT)};
    assert_ok(cuda->copy_in(device, buffer, values, count * (int64_t)sizeof *values));
    assert_ok(cuda->fill(device, buffers[0], 0xff, results * (int64_t)sizeof *c));
    assert_ok(cuda->launch(device, &(DeviceLaunch){kernel, buffers, sizes, 3, GEMM_SIZE_COUNT, .tag = 1}));
    assert_ok(cuda->copy_out(device, c, buffers[0], results * (int64_t)sizeof *c));
    for (int64_t at = 0; at < results; at++) {
        int64_t batch = at / columns / rows, i = at / columns % rows, j = at % columns;
        float sum = 0;
        for (int64_t k = 0; k < depth; k++)
            sum += element(values, a, batch, i, k) * element(values + B_START, b, batch, k, j);
        assert_true(c[at] == sum);
    }
}

static Steps steps_for(int64_t batch, int64_t outer, int64_t inner, bool is_transposed, int64_t padding)
{
    return is_transposed ? (Steps){batch, 1, outer + padding} : (Steps){batch, inner + padding, 1};
}

/* These are more problems than there is room to remember, and each comes twice. */
TEST(products_have_any_layout_and_axes_of_one)
{
    load((PlanKernel){.source = "", .routine = VENDOR_GEMM});
    for (int turn = 0; turn < 1024; turn++) {
        int64_t batches = turn & 1 ? 3 : 1, rows = turn & 2 ? 5 : 1, columns = turn & 4 ? 8 : 1;
        int64_t depth = turn & 8 ? 7 : 1, padding = turn & 16 ? 3 : 0;
        check_product(batches, rows, columns, depth,
                      steps_for(turn & 32 ? 0 : 81, rows, depth, turn & 64, padding),
                      steps_for(turn & 128 ? 0 : 96, depth, columns, turn & 256, padding));
    }
}

TEST(products_may_have_more_batches_than_a_grid)
{
    load((PlanKernel){.source = "", .routine = VENDOR_GEMM});
    check_product(70001, 1, 3, 2, (Steps){2, 2, 1}, (Steps){7, 3, 1});
}

TEST(after_a_sticky_error_every_call_says_that_the_card_is_lost)
{
    load((PlanKernel){.source = KERNEL("*y = n;")});
    scratch_write("trip", "");
    assert_ok(launch(1, 1));
    GpuFault fault;
    void *memory;
    assert_fails(cuda->wait(device, &fault), STATUS_DATA_LOSS, "CUDA_ERROR_ILLEGAL_ADDRESS");
    assert_fails(cuda->allocate(device, 1, &memory), STATUS_DATA_LOSS, "illegal memory access");
    assert_fails(launch(1, 1), STATUS_DATA_LOSS, "illegal memory access");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CARD_TEST(copies_of_every_size_arrive_whole),
        CARD_TEST(a_kernel_sees_its_arguments_and_its_place),
        CARD_TEST(a_fault_is_reported_once),
        CARD_TEST(asking_too_much_leaves_the_card_sound),
        CARD_TEST(marks_may_come_in_any_order),
        CARD_TEST(products_have_any_layout_and_axes_of_one),
        CARD_TEST(products_may_have_more_batches_than_a_grid),
        CARD_TEST(after_a_sticky_error_every_call_says_that_the_card_is_lost),
    };
    return cmocka_run_group_tests(tests, use_mock, NULL);
}
