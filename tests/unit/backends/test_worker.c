/* The worker's own rules, and the CPU's, shown with plans that the compiler would not make. */
#include <math.h>
#include <unistd.h>

#include "tests/unit/backends/rig.h"

enum { DEVICE_MEMORY = 64 << 20 };

typedef struct {
    WorkerCommand command;
    Region *region;
    float *x, *y;
} Call;

static int start_worker(void **state)
{
    DeviceInfo device;
    assert_int_equal(scratch_create(state), 0);
    assert_ok(discover_first(&(DeviceSpec){.backend = "cpu", .memory = DEVICE_MEMORY}, &device));
    rig_start(&device);
    return 0;
}

static int end_worker(void **state)
{
    rig_end();
    return scratch_remove(state);
}

/* `function` names the source, which holds `weight` four times and then a bias of 100. */
static Status load_weighted(uint64_t id, Plan *plan, const char *function, float weight)
{
    float values[] = {weight, weight, weight, weight, 100};
    char source[1 + sizeof values] = {0};
    memcpy(source + 1, values, sizeof values);
    return rig_load(id, plan, function, (Bytes){source, sizeof source});
}

static Plan *load(Plan *plan)
{
    assert_ok(load_weighted(1, plan, "f", 3));
    return plan;
}

static Plan *one_launch(const char *body)
{
    Plan *plan = vector_plan();
    add_launch(plan, &plan->launches, body, IDS(VECTOR_Y, VECTOR_X), VECTOR_LENGTH);
    return plan;
}

/* x counts up from 0, and y starts as NaN. The region is idle again at once, so it lasts until the next call.
 */
static Call call_of(uint64_t id, const Plan *plan, int64_t length)
{
    int64_t *sizes = NEW_ARRAY(scratch_arena(), int64_t, plan->sizes.count);
    int64_t *offsets = NEW_ARRAY(scratch_arena(), int64_t, 2), end = 0;
    assert_true(plan_bind(plan, &(Tensor){.type = DTYPE_F32, .rank = 1, .shape = {length}}, sizes));
    for (int i = 0; i < 2; i++)
        offsets[i] = region_place(&end, sizes[VECTOR_BYTES]);
    Call call = {.command = {.kind = COMMAND_RUN, .plan = id}, .region = rig_region(end)};
    call.command.run =
        (RunCommand){sizes, plan->sizes.count, call.region, offsets, 2, .last = plan->launches.count};
    call.x = call.region->memory.data;
    call.y = call.x + offsets[1] / 4;
    for (int64_t i = 0; i < length; i++) {
        call.x[i] = (float)i;
        call.y[i] = NAN;
    }
    return call;
}

static void assert_line(Call call, int64_t length, float slope, float intercept)
{
    assert_ok(rig_ask(call.command).status);
    for (int64_t i = 0; i < length; i++)
        if (call.y[i] != slope * (float)i + intercept)
            fail_msg("y[%ld] is %g", (long)i, call.y[i]);
}

TEST(buffers_of_every_home_reach_the_kernels)
{
    Plan *plan = load(weighted_plan());
    int64_t lengths[] = {0, 1, 2, 37, 600000, 5};
    for (int i = 0; i < COUNT_OF(lengths); i++)
        assert_line(call_of(1, plan, lengths[i]), lengths[i], 7, 100.5f);
}

TEST(plans_of_one_function_share_their_constants)
{
    Plan *plan = load(weighted_plan());
    int64_t one_plan = rig.memory_used;
    assert_int_equal(one_plan, 3 * BUFFER_ALIGNMENT); /* the scales, the bias and the literal */

    /* Were the weights read again, the slope would change. */
    assert_ok(load_weighted(2, plan, "f", 50));
    assert_int_equal(rig.memory_used, one_plan);
    assert_ok(load_weighted(3, plan, "g", 50));
    assert_int_equal(rig.memory_used, 2 * one_plan);
    rig_drop(1);
    assert_line(call_of(2, plan, 9), 9, 7, 100.5f);
    assert_line(call_of(3, plan, 9), 9, 101, 100.5f);
    rig_drop(2);
    rig_drop(3);
    assert_int_equal(rig.memory_used, 0);
    assert_fails(rig_ask(call_of(2, plan, 9).command).status, STATUS_INTERNAL, "not loaded");
}

TEST(a_load_that_yields_goes_on_where_it_left_off)
{
    Plan *plan = vector_plan();
    SizeId sixteen = add_constant(plan, 16);
    int32_t weights = add_buffer(plan, (PlanBuffer){.home = BUFFER_SOURCE, .index = 1, .bytes = sixteen});
    int32_t packed[2];
    for (uint8_t i = 0; i < 2; i++) {
        packed[i] = add_buffer(plan, (PlanBuffer){.home = BUFFER_PREPARED, .bytes = sixteen, .key = {{i}}});
        add_launch(plan, &plan->prepare, "y[i] = IN(1)[i];", IDS(packed[i], weights), VECTOR_FOUR);
    }
    add_launch(plan, &plan->launches, "y[i] = IN(1)[i] * IN(2)[0] + IN(3)[0];",
               IDS(VECTOR_Y, VECTOR_X, packed[0], packed[1]), VECTOR_LENGTH);

    /* Each load has other weights, which tell what it made. */
    worker_set_yield(&rig.worker, true);
    assert_ok(load_weighted(1, plan, "f", 3));
    assert_fails(rig_ask(call_of(1, plan, 9).command).status, STATUS_INTERNAL, "not loaded");
    assert_ok(load_weighted(1, plan, "f", 50));
    worker_set_yield(&rig.worker, false);
    assert_line(call_of(1, plan, 9), 9, 3, 50);
    rig_drop(1);
    assert_int_equal(rig.memory_used, 0);
}

TEST(each_thread_has_aligned_scratch_of_its_own)
{
    Plan *plan =
        one_launch("volatile float *own = scratch; for (int k = 0; k < 25; k++) own[k] = IN(1)[i];"
                   "y[i] = (unsigned long)scratch % 64; for (int k = 0; k < 25; k++) y[i] += own[k];");
    plan->launches.items[0].scratch_bytes = add_constant(plan, 100);
    assert_line(call_of(1, load(plan), 100000), 100000, 25, 0);
}

TEST(kernels_can_call_the_math_library)
{
    Plan *plan = load(one_launch("y[i] = __builtin_fmodf(IN(1)[i], 64) + __builtin_cosf(IN(1)[0]);"));
    assert_line(call_of(1, plan, 50), 50, 1, 1);
}

TEST(denormals_are_flushed_in_every_thread)
{
    Plan *plan = load(one_launch("volatile float tiny = 1e-40f, small = 1e-20f;"
                                 "volatile float product = small * small;"
                                 "y[i] = tiny * 1e30f + product * 1e30f;"));
    assert_line(call_of(1, plan, 500000), 500000, 0, 0);
}

TEST(a_bad_index_names_its_stage_and_harms_nothing)
{
    Plan *plan = load(one_launch("i64 at = IN(1)[i];"
                                 "if (at >= sizes[0]) { fault[0] = at; fault[1] = sizes[0]; return 1; }"
                                 "y[i] = IN(1)[at];"));
    Call call = call_of(1, plan, 50000);
    call.x[49000] = 70000;
    assert_fails(rig_ask(call.command).status, STATUS_INVALID_ARGUMENT,
                 "stage0: the index 70000 is out of range for an axis of size 50000");
    assert_line(call_of(1, plan, 50000), 50000, 1, 0);
}

TEST(what_does_not_fit_is_refused)
{
    Plan *plan = one_launch("y[i] = IN(1)[i];");
    plan->slab_bytes = add_size(plan, SIZE_MUL, VECTOR_LENGTH, add_constant(plan, DEVICE_MEMORY / 8));
    load(plan);
    assert_fails(rig_ask(call_of(1, plan, 9).command).status, STATUS_RESOURCE_EXHAUSTED, "`memory`");
    assert_line(call_of(1, plan, 2), 2, 1, 0);

    Plan *heavy = weighted_plan();
    heavy->buffers.items[heavy->prepare.items[1].buffers.items[0]].bytes = add_constant(heavy, INT64_MAX);
    assert_fails(load_weighted(2, heavy, "g", 1), STATUS_RESOURCE_EXHAUSTED, "device memory");
    rig_drop(1);
    assert_int_equal(rig.memory_used, 0);
}

TEST(constants_are_divided_among_allocations)
{
    DeviceInfo device = rig.device;
    device.largest_allocation = 2 * (int64_t)BUFFER_ALIGNMENT;
    rig_end();
    rig_start(&device);
    assert_line(call_of(1, load(weighted_plan()), 9), 9, 7, 100.5f);
    rig_drop(1);
    assert_int_equal(rig.memory_used, 0);
}

TEST(a_buffer_outside_its_home_is_refused)
{
    Plan *plan = weighted_plan();
    plan->slab_bytes = VECTOR_FOUR;
    assert_fails(rig_ask(call_of(1, load(plan), 9).command).status, STATUS_INTERNAL, "outside the slab");
    plan->buffers.items[2].index = 6;
    assert_fails(load_weighted(2, plan, "g", 1), STATUS_INTERNAL, "outside the bytes");
}

/* Its tasks would go on for many minutes. */
TEST(the_stop_flag_ends_a_launch)
{
    Plan *plan = vector_plan();
    add_launch(plan, &plan->launches, "*(volatile float *)y = 1;", IDS(VECTOR_Y),
               add_constant(plan, INT64_C(1) << 40));
    Call call = call_of(1, load(plan), 1);
    assert_ok(worker_send_command(rig.worker.socket, &call.command));
    while (isnan(*(volatile float *)call.y))
        usleep(100);
    worker_set_stop(&rig.worker, true);
    assert_fails(rig_receive().status, STATUS_CANCELLED, "stage0");
    worker_set_stop(&rig.worker, false);
    assert_line(call_of(1, load(weighted_plan()), 3), 3, 7, 100.5f);
}

static WorkerCommand with_kept(Call call, KeptBuffer x, KeptBuffer y, int64_t copy_of_y)
{
    call.command.run.kept = arena_copy(scratch_arena(), (KeptBuffer[]){x, y}, 2 * sizeof x);
    call.command.run.offsets =
        arena_copy(scratch_arena(), (int64_t[]){x.id ? NOT_IN_REGION : 0, copy_of_y}, 2 * sizeof copy_of_y);
    return call.command;
}

TEST(kept_buffers_count_until_they_are_freed)
{
    Call call = call_of(1, load(one_launch("y[i] = IN(1)[i];")), DEVICE_MEMORY / 16);
    KeptBuffer half = {1, DEVICE_MEMORY / 2}, x = {2, DEVICE_MEMORY / 4}, y = {3, DEVICE_MEMORY / 4};
    assert_ok(rig_copy(half, call.region, 0, 0, true));
    assert_ok(rig_copy(x, call.region, 0, x.bytes, true));
    assert_fails(rig_ask(call.command).status, STATUS_RESOURCE_EXHAUSTED, "free kept tensors");
    assert_ok(rig_ask(with_kept(call, x, y, NOT_IN_REGION)).status);
    assert_int_equal(rig.memory_used, DEVICE_MEMORY);
    assert_fails(rig_copy((KeptBuffer){4, 1}, call.region, 0, 1, true), STATUS_RESOURCE_EXHAUSTED,
                 "device memory");
    rig_free((int64_t[]){4, 3, 2, 1, 1}, 5);
    assert_int_equal(rig.memory_used, 0);
}

TEST(a_kept_buffer_that_is_missing_or_too_small_is_refused)
{
    Call call = call_of(1, load(one_launch("y[i] = IN(1)[i];")), 100);
    KeptBuffer buffer = {1, 400}, none = {0};
    WorkerCommand run = with_kept(call, buffer, none, call.command.run.offsets[1]);
    assert_fails(rig_ask(run).status, STATUS_FAILED_PRECONDITION, "lost");
    assert_fails(rig_copy(buffer, call.region, 0, 4, false), STATUS_FAILED_PRECONDITION, "lost");
    assert_fails(rig_copy(buffer, call.region, 4, 4, true), STATUS_FAILED_PRECONDITION, "lost");
    assert_fails(rig_copy(buffer, call.region, 0, 401, true), STATUS_INTERNAL, "outside");
    assert_ok(rig_copy((KeptBuffer){1, 4}, call.region, 0, 4, true));
    assert_fails(rig_ask(run).status, STATUS_INTERNAL, "smaller");
}

TEST(a_mapped_region_needs_no_file)
{
    Plan *plan = load(weighted_plan());
    Call call = call_of(1, plan, 9);
    call.command.region_is_mapped = true;
    assert_fails(rig_ask(call.command).status, STATUS_INTERNAL, "cannot map");
    assert_line(call_of(1, plan, 9), 9, 7, 100.5f);
    call = call_of(1, plan, 9);
    call.command.region_is_mapped = true;
    assert_line(call, 9, 7, 100.5f);
}

TEST(a_crash_closes_the_socket)
{
    Call call = call_of(1, load(one_launch("__builtin_trap();")), 1);
    WorkerReply reply;
    assert_ok(worker_send_command(rig.worker.socket, &call.command));
    assert_fails(worker_receive_reply(scratch_arena(), rig.worker.socket, &reply), STATUS_UNAVAILABLE,
                 "has gone");
}

TEST(more_regions_than_a_worker_keeps_mapped_still_work)
{
    Plan *plan = load(weighted_plan());
    for (int i = 0; i < 5 * MAX_IDLE_REGIONS; i++) {
        assert_line(call_of(1, plan, 10), 10, 7, 100.5f);
        region_pool_trim(&rig.regions);
    }
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], WORKER_ROLE) == 0)
        return worker_main();
#define WORKER_TEST(name) cmocka_unit_test_setup_teardown(name, start_worker, end_worker)
    const struct CMUnitTest tests[] = {
        WORKER_TEST(buffers_of_every_home_reach_the_kernels),
        WORKER_TEST(plans_of_one_function_share_their_constants),
        WORKER_TEST(a_load_that_yields_goes_on_where_it_left_off),
        WORKER_TEST(each_thread_has_aligned_scratch_of_its_own),
        WORKER_TEST(kernels_can_call_the_math_library),
        WORKER_TEST(denormals_are_flushed_in_every_thread),
        WORKER_TEST(a_bad_index_names_its_stage_and_harms_nothing),
        WORKER_TEST(what_does_not_fit_is_refused),
        WORKER_TEST(constants_are_divided_among_allocations),
        WORKER_TEST(a_buffer_outside_its_home_is_refused),
        WORKER_TEST(the_stop_flag_ends_a_launch),
        WORKER_TEST(kept_buffers_count_until_they_are_freed),
        WORKER_TEST(a_kept_buffer_that_is_missing_or_too_small_is_refused),
        WORKER_TEST(a_mapped_region_needs_no_file),
        WORKER_TEST(a_crash_closes_the_socket),
        WORKER_TEST(more_regions_than_a_worker_keeps_mapped_still_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
