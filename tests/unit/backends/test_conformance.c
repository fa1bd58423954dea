/* What every back end must do, shown through a real worker process. */
#include <math.h>
#include <unistd.h>

#include "backends/worker/protocol.h"
#include "backends/worker/worker.h"
#include "daemon/cache/kernel_cache.h"
#include "tests/unit/backends/plans.h"

enum { DEVICE_MEMORY = 64 << 20 };

static const char *const backend_names[] = {"cpu"};
static const char *backend_name;
static DeviceInfo device;
static Worker worker;
static RegionPool regions;
static int64_t memory_used;

typedef struct {
    WorkerCommand command;
    Region *region;
    float *x, *y;
} Call;

static WorkerReply receive(void)
{
    WorkerReply reply;
    assert_ok(worker_receive_reply(scratch_arena(), worker.socket, &reply));
    memory_used = reply.memory_used;
    return reply;
}

static WorkerReply ask(WorkerCommand command)
{
    assert_ok(worker_send_command(worker.socket, &command));
    return receive();
}

static int start_worker(void **state)
{
    assert_int_equal(scratch_create(state), 0);
    assert_ok(discover_first(&(DeviceSpec){.backend = backend_name, .memory = DEVICE_MEMORY}, &device));
    assert_ok(worker_start(&device, &worker));
    assert_ok(receive().status);
    regions = (RegionPool){.limit = DEVICE_MEMORY};
    return 0;
}

static int end_worker(void **state)
{
    status_free(worker_end(&worker));
    region_pool_trim(&regions);
    return scratch_remove(state);
}

/* `function` names the source, which holds `weight` four times and then a bias of 100. */
static Status load_weighted(uint64_t id, Plan *plan, const char *function, float weight)
{
    KernelCache cache = kernel_cache_in(scratch_arena(), scratch_path("state"), DEVICE_MEMORY);
    Executable executable;
    assert_ok(kernel_cache_build(scratch_arena(), &cache, backend_find(backend_name), &device.target, plan,
                                 &executable, &(CacheCounts){0}));
    float values[] = {weight, weight, weight, weight, 100};
    char source[1 + sizeof values] = {0};
    memcpy(source + 1, values, sizeof values);
    LoadCommand command = {executable_encode(scratch_arena(), &executable),
                           hash_bytes(function, strlen(function)), -1};
    assert_ok(shared_memory_from_bytes("source", (Bytes){source, sizeof source}, &command.source));
    Status status = ask((WorkerCommand){.kind = COMMAND_LOAD, .plan = id, .load = command}).status;
    close(command.source);
    return status;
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

static void drop(uint64_t id)
{
    assert_ok(ask((WorkerCommand){.kind = COMMAND_DROP, .plan = id}).status);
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
    Call call = {.command = {.kind = COMMAND_RUN, .plan = id}};
    assert_ok(region_take(&regions, end, &call.region));
    region_give_back(&regions, call.region);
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
    assert_ok(ask(call.command).status);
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
    int64_t one_plan = memory_used;
    assert_int_equal(one_plan, 3 * BUFFER_ALIGNMENT); /* the scales, the bias and the literal */

    /* Were the weights read again, the slope would change. */
    assert_ok(load_weighted(2, plan, "f", 50));
    assert_int_equal(memory_used, one_plan);
    assert_ok(load_weighted(3, plan, "g", 50));
    assert_int_equal(memory_used, 2 * one_plan);
    drop(1);
    assert_line(call_of(2, plan, 9), 9, 7, 100.5f);
    assert_line(call_of(3, plan, 9), 9, 101, 100.5f);
    drop(2);
    drop(3);
    assert_int_equal(memory_used, 0);
    assert_fails(ask(call_of(2, plan, 9).command).status, STATUS_INTERNAL, "not loaded");
}

TEST(a_run_can_go_in_parts)
{
    Call call = call_of(1, load(weighted_plan()), 9);
    call.command.run.last = 1;
    assert_ok(ask(call.command).status);
    assert_true(isnan(call.y[0]));
    call.command.run.first = 1;
    call.command.run.last = 2;
    assert_line(call, 9, 7, 100.5f);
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
    assert_fails(ask(call.command).status, STATUS_INVALID_ARGUMENT,
                 "stage0: the index 70000 is out of range for an axis of size 50000");
    assert_line(call_of(1, plan, 50000), 50000, 1, 0);
}

TEST(what_does_not_fit_is_refused)
{
    Plan *plan = one_launch("y[i] = IN(1)[i];");
    plan->slab_bytes = add_size(plan, SIZE_MUL, VECTOR_LENGTH, add_constant(plan, DEVICE_MEMORY / 8));
    load(plan);
    assert_fails(ask(call_of(1, plan, 9).command).status, STATUS_RESOURCE_EXHAUSTED, "`memory`");
    assert_line(call_of(1, plan, 2), 2, 1, 0);

    Plan *heavy = weighted_plan();
    heavy->buffers.items[heavy->prepare.items[1].buffers.items[0]].bytes = add_constant(heavy, INT64_MAX);
    assert_fails(load_weighted(2, heavy, "g", 1), STATUS_RESOURCE_EXHAUSTED, "device memory");
    drop(1);
    assert_int_equal(memory_used, 0);
}

TEST(a_buffer_outside_its_home_is_refused)
{
    Plan *plan = weighted_plan();
    plan->slab_bytes = VECTOR_FOUR;
    assert_fails(ask(call_of(1, load(plan), 9).command).status, STATUS_INTERNAL, "outside the slab");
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
    assert_ok(worker_send_command(worker.socket, &call.command));
    while (isnan(*(volatile float *)call.y))
        usleep(100);
    worker_set_stop(&worker, true);
    assert_fails(receive().status, STATUS_CANCELLED, "stage0");
    worker_set_stop(&worker, false);
    assert_line(call_of(1, load(weighted_plan()), 3), 3, 7, 100.5f);
}

TEST(repeats_and_launches_are_timed)
{
    Call call = call_of(1, load(weighted_plan()), 1000);
    call.command.run.repeats = 300;
    call.command.run.profile = true;
    WorkerReply reply = ask(call.command);
    assert_ok(reply.status);
    assert_int_equal(reply.repeat_times.count, 300);
    assert_int_equal(reply.launch_times.count, 2);
    int64_t total = 0;
    FOR_EACH (time, reply.repeat_times)
        total += *time;
    assert_in_range(total, 1, reply.held_time);
    call.command.run.time_limit = 1;
    assert_fails(ask(call.command).status, STATUS_DEADLINE_EXCEEDED, "max_run_time");
}

static Status copy(KeptBuffer buffer, const Region *region, int64_t offset, int64_t bytes, bool to_device)
{
    return ask((WorkerCommand){.kind = COMMAND_COPY, .copy = {buffer, region, offset, bytes, to_device}})
        .status;
}

static void free_kept(const int64_t *ids, int count)
{
    assert_ok(ask((WorkerCommand){.kind = COMMAND_FREE, .free = {ids, count}}).status);
}

static WorkerCommand with_kept(Call call, KeptBuffer x, KeptBuffer y, int64_t copy_of_y)
{
    call.command.run.kept = arena_copy(scratch_arena(), (KeptBuffer[]){x, y}, 2 * sizeof x);
    call.command.run.offsets =
        arena_copy(scratch_arena(), (int64_t[]){x.id ? NOT_IN_REGION : 0, copy_of_y}, 2 * sizeof copy_of_y);
    return call.command;
}

TEST(kept_buffers_carry_a_chain_of_runs)
{
    Call call = call_of(1, load(one_launch("y[i] = 2 * IN(1)[i];")), 100);
    KeptBuffer first = {1, 400}, second = {2, 400}, third = {3, 400};
    assert_ok(copy(first, call.region, 0, 400, true));
    memset(call.x, 0, 400);
    assert_ok(ask(with_kept(call, first, second, NOT_IN_REGION)).status);
    assert_true(isnan(call.y[0]));
    call.command = with_kept(call, second, third, call.command.run.offsets[1]);
    assert_line(call, 100, 4, 0);

    for (int id = 1; id <= 3; id++) {
        assert_ok(copy((KeptBuffer){id, 400}, call.region, 396, 4, false));
        assert_int_equal(call.x[0], 99 << (id - 1));
    }
}

TEST(kept_buffers_count_until_they_are_freed)
{
    Call call = call_of(1, load(one_launch("y[i] = IN(1)[i];")), DEVICE_MEMORY / 16);
    KeptBuffer half = {1, DEVICE_MEMORY / 2}, x = {2, DEVICE_MEMORY / 4}, y = {3, DEVICE_MEMORY / 4};
    assert_ok(copy(half, call.region, 0, 0, true));
    assert_ok(copy(x, call.region, 0, x.bytes, true));
    assert_fails(ask(call.command).status, STATUS_RESOURCE_EXHAUSTED, "free kept tensors");
    assert_ok(ask(with_kept(call, x, y, NOT_IN_REGION)).status);
    assert_int_equal(memory_used, DEVICE_MEMORY);
    assert_fails(copy((KeptBuffer){4, 1}, call.region, 0, 1, true), STATUS_RESOURCE_EXHAUSTED,
                 "device memory");
    free_kept((int64_t[]){4, 3, 2, 1, 1}, 5);
    assert_int_equal(memory_used, 0);
}

TEST(a_kept_buffer_that_is_missing_or_too_small_is_refused)
{
    Call call = call_of(1, load(one_launch("y[i] = IN(1)[i];")), 100);
    KeptBuffer buffer = {1, 400}, none = {0};
    WorkerCommand run = with_kept(call, buffer, none, call.command.run.offsets[1]);
    assert_fails(ask(run).status, STATUS_FAILED_PRECONDITION, "lost");
    assert_fails(copy(buffer, call.region, 0, 4, false), STATUS_FAILED_PRECONDITION, "lost");
    assert_fails(copy(buffer, call.region, 4, 4, true), STATUS_FAILED_PRECONDITION, "lost");
    assert_fails(copy(buffer, call.region, 0, 401, true), STATUS_INTERNAL, "outside");
    assert_ok(copy((KeptBuffer){1, 4}, call.region, 0, 4, true));
    assert_fails(ask(run).status, STATUS_INTERNAL, "smaller");
}

TEST(a_mapped_region_needs_no_file)
{
    Plan *plan = load(weighted_plan());
    Call call = call_of(1, plan, 9);
    call.command.region_is_mapped = true;
    assert_fails(ask(call.command).status, STATUS_INTERNAL, "cannot map");
    assert_line(call_of(1, plan, 9), 9, 7, 100.5f);
    call = call_of(1, plan, 9);
    call.command.region_is_mapped = true;
    assert_line(call, 9, 7, 100.5f);
}

TEST(a_crash_closes_the_socket)
{
    Call call = call_of(1, load(one_launch("__builtin_trap();")), 1);
    WorkerReply reply;
    assert_ok(worker_send_command(worker.socket, &call.command));
    assert_fails(worker_receive_reply(scratch_arena(), worker.socket, &reply), STATUS_UNAVAILABLE,
                 "has gone");
}

TEST(more_regions_than_a_worker_keeps_mapped_still_work)
{
    Plan *plan = load(weighted_plan());
    for (int i = 0; i < 5 * MAX_IDLE_REGIONS; i++) {
        assert_line(call_of(1, plan, 10), 10, 7, 100.5f);
        region_pool_trim(&regions);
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
        WORKER_TEST(a_run_can_go_in_parts),
        WORKER_TEST(each_thread_has_aligned_scratch_of_its_own),
        WORKER_TEST(kernels_can_call_the_math_library),
        WORKER_TEST(denormals_are_flushed_in_every_thread),
        WORKER_TEST(a_bad_index_names_its_stage_and_harms_nothing),
        WORKER_TEST(what_does_not_fit_is_refused),
        WORKER_TEST(a_buffer_outside_its_home_is_refused),
        WORKER_TEST(the_stop_flag_ends_a_launch),
        WORKER_TEST(repeats_and_launches_are_timed),
        WORKER_TEST(kept_buffers_carry_a_chain_of_runs),
        WORKER_TEST(kept_buffers_count_until_they_are_freed),
        WORKER_TEST(a_kept_buffer_that_is_missing_or_too_small_is_refused),
        WORKER_TEST(a_mapped_region_needs_no_file),
        WORKER_TEST(a_crash_closes_the_socket),
        WORKER_TEST(more_regions_than_a_worker_keeps_mapped_still_work),
    };
    int failures = 0;
    for (int i = 0; i < COUNT_OF(backend_names); i++) {
        backend_name = backend_names[i];
        failures += cmocka_run_group_tests_name(backend_name, tests, NULL, NULL);
    }
    return failures;
}
