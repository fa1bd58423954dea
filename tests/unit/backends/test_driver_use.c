/* The pool, and the pace of launches, on a make-believe driver that counts what it is asked. */
#include <stdlib.h>

#include "backends/worker/launcher.h"
#include "tests/unit/backends/plans.h"
#include "tests/unit/compiler/random.h"

#define MIB (INT64_C(1) << 20)

typedef struct {
    int64_t room; /* the memory that it has left */
    int allocations;
    int launches, launches_done, most_waiting, waits;
    int marks[LAUNCHER_MARKS]; /* the launches before each */
    int32_t faulty_tag;
    bool is_lost;
} Driver;

static Driver driver;

static Status allocate(Device *device, int64_t bytes, void **out_memory)
{
    (void)device;
    if (bytes > driver.room)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "the driver is out of memory");
    driver.room -= bytes;
    driver.allocations++;
    *out_memory = malloc(1);
    return OK;
}

static void release(Device *device, void *memory, int64_t bytes)
{
    (void)device;
    driver.room += bytes;
    free(memory);
}

static Status launch(Device *device, const DeviceLaunch *bound)
{
    (void)device, (void)bound;
    if (++driver.launches - driver.launches_done > driver.most_waiting)
        driver.most_waiting = driver.launches - driver.launches_done;
    return OK;
}

static Status mark(Device *device, int number)
{
    (void)device;
    driver.marks[number] = driver.launches;
    return OK;
}

static Status elapsed(Device *device, int first, int second, int64_t *out_time)
{
    (void)device, (void)first;
    driver.launches_done = driver.marks[second];
    assert_true(driver.launches_done < driver.launches); /* or else the device would go idle */
    *out_time = 0;
    return OK;
}

static Status wait_for_all(Device *device, GpuFault *out_fault)
{
    (void)device;
    driver.waits++;
    *out_fault = (GpuFault){{7, 5}, .tag = driver.faulty_tag};
    return driver.is_lost ? status_error(STATUS_DATA_LOSS, "the card fell out") : OK;
}

static const Backend backend = {
    .allocate = allocate,
    .release = release,
    .launch = launch,
    .mark = mark,
    .elapsed = elapsed,
    .wait = wait_for_all,
};

static MemoryPool make_pool(int64_t room, int64_t limit, int64_t largest_chunk)
{
    driver = (Driver){.room = room};
    return (MemoryPool){&backend, NULL, limit, .largest_chunk = largest_chunk};
}

static DeviceMemory take(MemoryPool *pool, int64_t bytes)
{
    DeviceMemory memory = {.bytes = bytes};
    assert_ok(memory_pool_take(pool, bytes, &memory.piece, &memory.address));
    return memory;
}

TEST(a_steady_stream_asks_the_driver_for_nothing)
{
    MemoryPool pool = make_pool(1024 * MIB, 1024 * MIB, 256 * MIB);
    for (int round = 0; round < 50; round++) {
        DeviceMemory each[] = {take(&pool, 100 + round), take(&pool, 5000), take(&pool, 30 * MIB - round)};
        for (int i = 0; i < COUNT_OF(each); i++)
            memory_pool_give_back(&pool, each[i].piece);
    }
    assert_int_equal(driver.allocations, 2);
    memory_pool_close(&pool);
    assert_int_equal(driver.room, 1024 * MIB);
}

TEST(idle_memory_goes_back_when_the_driver_is_short)
{
    MemoryPool pool = make_pool(41 * MIB, 1024 * MIB, 256 * MIB);
    memory_pool_give_back(&pool, take(&pool, 30 * MIB).piece);
    DeviceMemory small = take(&pool, 100), large = take(&pool, 39 * MIB), none;
    assert_int_equal(driver.room, 0);
    assert_fails(memory_pool_take(&pool, 2 * MIB, &none.piece, &none.address), STATUS_RESOURCE_EXHAUSTED,
                 "out of memory");
    memory_pool_give_back(&pool, small.piece);
    memory_pool_give_back(&pool, large.piece);
    assert_true(memory_pool_trim(&pool));
    assert_int_equal(driver.room, 41 * MIB);
}

static bool overlap(DeviceMemory a, DeviceMemory b)
{
    return a.address.memory == b.address.memory && a.address.offset < b.address.offset + b.bytes &&
           b.address.offset < a.address.offset + a.bytes;
}

TEST(preallocated_pieces_never_overlap_and_all_join_up_again)
{
    MemoryPool pool = make_pool(100 * MIB, 100 * MIB, 40 * MIB);
    assert_ok(memory_pool_preallocate(&pool));
    DeviceMemory held[40] = {0};
    Random random = {1};
    for (int step = 0; step < 5000; step++) {
        DeviceMemory *slot = &held[random_below(&random, COUNT_OF(held))];
        if (slot->piece)
            memory_pool_give_back(&pool, slot->piece);
        *slot = take(&pool, 1 + random_below(&random, MIB));
        assert_int_equal(slot->address.offset % BUFFER_ALIGNMENT, 0);
        assert_true(buffer_fits(slot->address.offset, slot->bytes, 40 * MIB));
        for (int i = 0; i < COUNT_OF(held); i++)
            assert_true(&held[i] == slot || !overlap(held[i], *slot));
    }
    for (int i = 0; i < COUNT_OF(held); i++)
        memory_pool_give_back(&pool, held[i].piece);
    assert_false(memory_pool_trim(&pool));
    assert_int_equal(driver.allocations, 3);
    memory_pool_close(&pool);
    assert_int_equal(driver.room, 100 * MIB);
}

static WorkerFlags flags;

/* Its plan has two launches, over a vector of `length`. */
static Launcher make_launcher(int64_t length)
{
    static Held kernel, *kernels[] = {&kernel, &kernel};
    static DeviceAddress addresses[2], arguments[2];
    static int64_t argument_sizes[1], sizes[VECTOR_BYTES + 1];
    static DeviceContext context;
    static LoadedPlan loaded;
    Plan *plan = vector_plan();
    for (int i = 0; i < 2; i++)
        add_launch(plan, &plan->launches, "", IDS(VECTOR_Y, VECTOR_X), VECTOR_LENGTH);
    assert_true(plan_bind(plan, &(Tensor){.type = DTYPE_F32, .rank = 1, .shape = {length}}, sizes));
    driver = (Driver){0};
    flags.stop = flags.yield = false;
    context = (DeviceContext){.backend = &backend, .target = target_for_opencl(), .flags = &flags};
    loaded = (LoadedPlan){.plan = plan,
                          .kernels = kernels,
                          .addresses = addresses,
                          .argument_buffers = arguments,
                          .argument_sizes = argument_sizes};
    return (Launcher){&context, &loaded, &plan->launches, .sizes = sizes};
}

TEST(few_launches_wait_on_the_device_and_fewer_if_they_are_large)
{
    static const struct {
        int64_t length;
        int launches, most_waiting;
    } cases[] = {{0, 0, 0}, {10, 100, 16}, {100 * MIB, 100, 2}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Launcher launcher = make_launcher(cases[i].length);
        for (int sent = 0; sent < 100; sent++)
            assert_ok(launcher_send(&launcher, sent % 2));
        flags.stop = true;
        assert_fails(launcher_finish(&launcher, launcher_send(&launcher, 1)), STATUS_CANCELLED, "stage1");
        assert_int_equal(driver.launches, cases[i].launches);
        assert_int_equal(driver.most_waiting, cases[i].most_waiting);
        assert_int_equal(driver.waits, 1);
    }
}

TEST(a_fault_is_known_by_its_tag_and_a_loss_outranks_all_else)
{
    Launcher launcher = make_launcher(1);
    driver.faulty_tag = 2;
    assert_fails(launcher_finish(&launcher, OK), STATUS_INVALID_ARGUMENT, "stage1: the index 7");
    driver.faulty_tag = 3;
    assert_fails(launcher_finish(&launcher, OK), STATUS_DATA_LOSS, "outside its buffers");
    driver.is_lost = true;
    assert_fails(launcher_finish(&launcher, status_error(STATUS_CANCELLED, "stopped")), STATUS_DATA_LOSS,
                 "fell out");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_steady_stream_asks_the_driver_for_nothing),
        cmocka_unit_test(idle_memory_goes_back_when_the_driver_is_short),
        cmocka_unit_test(preallocated_pieces_never_overlap_and_all_join_up_again),
        SCRATCH_TEST(few_launches_wait_on_the_device_and_fewer_if_they_are_large),
        SCRATCH_TEST(a_fault_is_known_by_its_tag_and_a_loss_outranks_all_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
