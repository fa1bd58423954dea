/* What every back end must do, shown through a real worker with kernels from the real compiler.
 *
 *     test_conformance [BACKEND...]
 *
 * A back end that is named must have a device. With no names it runs all, skips those that have none, and
 * tries fewer cases where kernels are slow to compile. */
#include <math.h>
#include <stdio.h>

#include "tests/unit/backends/trial.h"
#include "tests/unit/compiler/onnx_writer.h"
#include "tests/unit/compiler/op_calls.h"

#define DOUBLED "op f(x: f32[n]) -> (y: f32[n]) { y[i] = 2 * x[i] }"
#define PRODUCT "op f(a: T[m, p], b: T[p, n]) -> (c: T[m, n]) { c[i, j] = sum[k < p](a[i, k] * b[k, j]) }"

/* The reduction is a stage of its own, so there are two launches with the slab between them. */
#define CENTRED                                                                \
    "op f(x: f32[n, m]) -> (y: f32[n, m]) {\n"                                 \
    "  top[j < m] = max[k < n](x[k, j])\n"                                     \
    "  y[i, j] = x[i, j] - top[j]\n"                                           \
    "}\n"                                                                      \
    "schedule f.top on cpu { compute_root }\n"                                 \
    "schedule f.top on gpu { compute_root; split j by 64 into block, thread\n" \
    "  bind block to block.x; bind thread to thread.x }\n"

static DeviceInfo device; /* with all of TRIAL_MEMORY preallocated */
static bool is_brief;

static void assert_doubled(const Trial *trial)
{
    for (int64_t i = 0; i < tensor_count(&trial->inputs[0]); i++)
        assert_element(&trial->outputs[0], i, 2 * element_at(&trial->inputs[0], i));
}

static void assert_product(const Tensor *a, const Tensor *b, const Tensor *c)
{
    int64_t depth = a->shape[1], width = b->shape[1];
    for (int64_t i = 0; i < a->shape[0]; i++)
        for (int64_t j = 0; j < width; j++) {
            double total = 0;
            for (int64_t k = 0; k < depth; k++)
                total += element_at(a, i * depth + k) * element_at(b, k * width + j);
            assert_element(c, i * width + j, total);
        }
}

static void assert_centred(const Trial *trial)
{
    const Tensor *x = &trial->inputs[0];
    for (int64_t j = 0; j < x->shape[1]; j++) {
        double top = -INFINITY;
        for (int64_t at = j; at < tensor_count(x); at += x->shape[1])
            top = fmax(top, element_at(x, at));
        for (int64_t at = j; at < tensor_count(x); at += x->shape[1])
            assert_element(&trial->outputs[0], at, element_at(x, at) - top);
    }
}

/* ---- Answers ---- */

static bool is_tried(DType type)
{
    if (is_brief)
        return type == DTYPE_BOOL || type == DTYPE_I64 || type == DTYPE_BF16;
    const Target *target = &rig.device.target;
    return type != DTYPE_F64 || !target_is_gpu(target) || target->gpu.features & GPU_HAS_F64;
}

TEST(every_type_is_read_and_written)
{
    enum { LENGTH = 67 };
    for (DType type = 0; type < DTYPE_COUNT; type++) {
        if (!is_tried(type))
            continue;
        const char *source = arena_format(
            scratch_arena(), "op f(a: %1$s[n], b: %1$s[n]) -> (c: %1$s[n]) { c[i] = a[i] %2$s b[n - 1 - i] }",
            dtype_name(type), type == DTYPE_BOOL ? "&&" : "*");
        Trial trial = trial_run(OP_CALL(source, TENSOR(type, LENGTH), TENSOR(type, LENGTH)));
        for (int i = 0; i < LENGTH; i++)
            assert_element(&trial.outputs[0], i,
                           element_at(&trial.inputs[0], i) * element_at(&trial.inputs[1], LENGTH - 1 - i));
    }
}

TEST(ragged_and_empty_tensors_are_covered)
{
    static const int64_t lengths[] = {0, 1, 1027, 300001};
    for (int i = 0; i < COUNT_OF(lengths); i++) {
        Trial trial = trial_run(OP_CALL(DOUBLED, TENSOR(DTYPE_F32, lengths[i])));
        assert_doubled(&trial);
    }
}

TEST(rows_of_any_length_are_summed)
{
    static const int64_t shapes[][2] = {{3, 20011}, {131, 7}, {5, 0}};
    for (int shape = 0; shape < COUNT_OF(shapes); shape++) {
        int64_t rows = shapes[shape][0], length = shapes[shape][1];
        Trial trial = trial_run(OP_CALL("op f(a: f32[n, m]) -> (b: f32[n]) { b[i] = sum[k < m](a[i, k]) }",
                                        TENSOR(DTYPE_F32, rows, length)));
        for (int64_t row = 0; row < rows; row++) {
            double total = 0;
            for (int64_t k = 0; k < length; k++)
                total += element_at(&trial.inputs[0], row * length + k);
            assert_element(&trial.outputs[0], row, total);
        }
    }
}

TEST(matrices_are_multiplied)
{
    Trial trial = trial_run(OP_CALL(PRODUCT, TENSOR(DTYPE_F32, 131, 45), TENSOR(DTYPE_F32, 45, 70)));
    assert_product(&trial.inputs[0], &trial.inputs[1], &trial.outputs[0]);
}

enum { CHANNELS = 5, SIDE = 13, FILTERS = 19, STRIDE = 2, RESULT_SIDE = 7 };

static double convolve(const Trial *trial, int filter, int row, int column)
{
    double total = 0;
    for (int tap = 0; tap < CHANNELS * 9; tap++) {
        int y = row * STRIDE + tap / 3 % 3 - 1, x = column * STRIDE + tap % 3 - 1;
        if (y >= 0 && y < SIDE && x >= 0 && x < SIDE)
            total += element_at(&trial->inputs[0], (tap / 9 * SIDE + y) * SIDE + x) *
                     element_at(&trial->inputs[1], filter * CHANNELS * 9 + tap);
    }
    return total;
}

TEST(a_convolution_is_padded_and_strided)
{
    const char *source =
        "op f(x: f16[c, s, s], w: f16[n, c, 3, 3]) -> (y: f16[n, (s + 1) / 2, (s + 1) / 2]) {\n"
        "  y[o, i, j] = sum[k < c, u < 3, v < 3](\n"
        "    pad(x[k, 2 * i + u - 1, 2 * j + v - 1], 0) * w[o, k, u, v])\n"
        "}";
    Trial trial = trial_run(
        OP_CALL(source, TENSOR(DTYPE_F16, CHANNELS, SIDE, SIDE), TENSOR(DTYPE_F16, FILTERS, CHANNELS, 3, 3)));
    for (int at = 0; at < FILTERS * RESULT_SIDE * RESULT_SIDE; at++)
        assert_element(&trial.outputs[0], at,
                       convolve(&trial, at / RESULT_SIDE / RESULT_SIDE, at / RESULT_SIDE % RESULT_SIDE,
                                at % RESULT_SIDE));
}

/* The square of one weight is prepared at load, and the other is used as it is. */
TEST(weights_are_uploaded_and_prepared)
{
    enum { LENGTH = 1027 };
    const char *source = "op f(x: f32[n], w: f32[r], b: f32[r]) -> (y: f32[n]) {\n"
                         "  square[i < r] = w[i] * w[i]\n"
                         "  y[i] = x[i] * square[r - 1 - i % r] + b[i % r]\n"
                         "}";
    Tensor x = TENSOR(DTYPE_F32, LENGTH), w = TENSOR(DTYPE_F32, LENGTH), b = TENSOR(DTYPE_F32, LENGTH);
    x.name = "x", w.name = "w", b.name = "b";
    FunctionCall op = OP_CALL(source, x, w, b);
    Trial trial = trial_run(
        onnx_model_calling(scratch_arena(), &op, (bool[]){false, true, true}, (const char *[]){"y"}, 1));
    assert_true(trial.plan->prepare.count > 0);
    for (int i = 0; i < LENGTH; i++)
        assert_element(&trial.outputs[0], i,
                       element_at(&x, i) * pow(element_at(&w, LENGTH - 1 - i), 2) + element_at(&b, i));
    rig_drop(TRIAL_PLAN);
    assert_int_equal(rig.memory_used, 0);
}

TEST(what_a_hand_written_kernel_leaves_unwritten_is_zero)
{
    const char *source =
        "op f(x: f32[n]) -> (y: f32[n])\n"
        "kernel f on cpu \"\"\" for (long i = 0; i < n / 2; i++) y[i] = x[i]; \"\"\"\n"
        "kernel f on cuda grid(n / 2) block(1) \"\"\" y[blockIdx.x] = x[blockIdx.x]; \"\"\"\n"
        "kernel f on opencl grid(n / 2) block(1) \"\"\"\n"
        "  y[get_global_id(0)] = x[get_global_id(0)]; \"\"\"\n";
    for (int length = 1; length < 100; length += 66) { /* the first has no blocks */
        Trial trial = trial_run(OP_CALL(source, TENSOR(DTYPE_F32, length)));
        for (int i = 0; i < length; i++)
            assert_element(&trial.outputs[0], i, i < length / 2 ? element_at(&trial.inputs[0], i) : 0);
    }
}

/* ---- Routines ---- */

#define NODE_CALL(name, weights_from, ...)                                   \
    onnx_model_of_node(scratch_arena(), name, NULL, (Tensor[]){__VA_ARGS__}, \
                       COUNT_OF(((Tensor[]){__VA_ARGS__})), weights_from)

static void assert_as_interpreted(FunctionCall call)
{
    Trial trial = trial_run(call);
    Graph *graph;
    Tensor *expected;
    assert_ok(call_interpret(scratch_arena(), &call, &graph, &expected));
    for (int64_t i = 0; i < tensor_count(expected); i++)
        assert_element(&trial.outputs[0], i, element_at(expected, i));
}

TEST(a_scatter_takes_its_updates_in_order_and_checks_them)
{
    FunctionCall call = NODE_CALL("ScatterElements", 3, TENSOR(DTYPE_F32, 5, 1031),
                                  TENSOR(DTYPE_I32, 13, 1027), TENSOR(DTYPE_F32, 13, 1027));
    assert_as_interpreted(call);
    element_set(&call.inputs[1], 7000, 5);
    Trial trial = trial_ready(call);
    assert_fails(trial_ask(&trial), STATUS_INVALID_ARGUMENT, "node \"y\": the index 5 is out of range");
}

TEST(long_rows_are_scanned_and_sorted)
{
    Arena *arena = scratch_arena();
    assert_as_interpreted(NODE_CALL("TopK", 1, TENSOR(DTYPE_F32, 2, 301), tensor_of(arena, "i64[1] 170")));
    if (is_brief)
        return;
    assert_as_interpreted(NODE_CALL("CumSum", 1, TENSOR(DTYPE_I32, 12301), tensor_of(arena, "i64[] 0")));
    assert_as_interpreted(NODE_CALL("Det", 1, tensor_of(arena, "f32[3, 3] 0 1 3 2 1 1 4 4 2")));
}

/* ---- Failures ---- */

TEST(an_error_in_a_hand_written_kernel_is_its_authors)
{
    const char *shape = target_is_gpu(&device.target) ? "grid(1) block(1)" : "";
    const char *source = arena_format(
        scratch_arena(), "op f(x: f32[n]) -> (y: f32[n])\nkernel f on %s %s \"\"\"\ny[0] = missing;\n\"\"\"",
        device.backend, shape);
    assert_fails(trial_load(OP_CALL(source, TENSOR(DTYPE_F32, 1)), &(Trial){0}), STATUS_INVALID_ARGUMENT,
                 "missing");
}

TEST(a_bad_index_names_its_node_and_harms_nothing)
{
    const char *source = "op f(x: f32[n], ids: u32[n]) -> (doubled: f32[n], picked: f32[n]) {\n"
                         "  doubled[i] = 2 * x[i]\n"
                         "  picked[i] = x[ids[i]]\n"
                         "}";
    Trial trial = trial_ready(OP_CALL(source, TENSOR(DTYPE_F32, 1027), TENSOR(DTYPE_U32, 1027)));
    element_set(&trial.inputs[1], 1000, 70000);
    for (int repeats = 0; repeats <= MAX_REPEATS; repeats += MAX_REPEATS) {
        trial.command.run.repeats = repeats;
        assert_fails(trial_ask(&trial), STATUS_INVALID_ARGUMENT,
                     "node \"picked\" reads \"x\": the index 70000 is out of range for an axis of size 1027");
    }
    element_set(&trial.inputs[1], 1000, 1026);
    trial.command.run.repeats = 0;
    assert_ok(trial_ask(&trial));
    for (int i = 0; i < 1027; i++)
        assert_element(&trial.outputs[1], i,
                       element_at(&trial.inputs[0], (int64_t)element_at(&trial.inputs[1], i)));
}

/* The repeats would go on for a long time. */
TEST(the_stop_flag_ends_a_run)
{
    Trial trial = trial_ready(OP_CALL(DOUBLED, TENSOR(DTYPE_F32, 300001)));
    trial.command.run.repeats = MAX_REPEATS;
    assert_ok(worker_send_command(rig.worker.socket, &trial.command));
    worker_set_stop(&rig.worker, true);
    assert_fails(rig_receive().status, STATUS_CANCELLED, "stopped");
    trial.command.run.repeats = 0;
    assert_fails(trial_ask(&trial), STATUS_CANCELLED, "stopped");
    worker_set_stop(&rig.worker, false);
    assert_ok(trial_ask(&trial));
    assert_doubled(&trial);
}

/* ---- Parts and times ---- */

TEST(a_run_can_go_in_parts)
{
    Trial trial = trial_ready(OP_CALL(CENTRED, TENSOR(DTYPE_F32, 3, 131)));
    assert_true(trial.plan->launches.count > 1);
    for (int i = 0; i < trial.plan->launches.count; i++) {
        assert_true(isnan(element_at(&trial.outputs[0], 0)));
        trial.command.run.first = i;
        trial.command.run.last = i + 1;
        assert_ok(trial_ask(&trial));
    }
    assert_centred(&trial);
    assert_fails(trial_ask(&trial), STATUS_ABORTED, "to be continued");
}

TEST(repeats_and_launches_are_timed)
{
    Trial trial = trial_ready(OP_CALL(CENTRED, TENSOR(DTYPE_F32, 3, 131)));
    trial.command.run.repeats = 300;
    for (int profile = 0; profile < 2; profile++) {
        trial.command.run.profile = profile;
        WorkerReply reply = rig_ask(trial.command);
        assert_ok(reply.status);
        assert_int_equal(reply.repeat_times.count, 300);
        assert_int_equal(reply.launch_times.count, profile ? trial.plan->launches.count : 0);
        int64_t total = 0;
        FOR_EACH (time, reply.repeat_times)
            total += *time;
        assert_in_range(total, 1, reply.held_time);
        assert_centred(&trial);
    }
    trial.command.run.time_limit = 1;
    assert_fails(trial_ask(&trial), STATUS_DEADLINE_EXCEEDED, "max_run_time");
}

/* ---- Yielding ---- */

/* Sends the next part with the yield flag set, and says whether there is more. */
static bool step(Trial *trial)
{
    worker_set_yield(&rig.worker, true);
    WorkerReply reply = rig_ask(trial->command);
    worker_set_yield(&rig.worker, false);
    assert_ok(reply.status);
    if (reply.paused_at)
        assert_int_equal(reply.paused_at, trial->command.run.first + 1);
    trial->command.run.first = reply.paused_at;
    return reply.paused_at;
}

static Trial paused_trial(void)
{
    Trial trial = trial_ready(OP_CALL(CENTRED, TENSOR(DTYPE_F32, 3, 131)));
    trial.command.run.priority = PRIORITY_LOW;
    assert_true(step(&trial));
    return trial;
}

TEST(a_run_of_each_priority_pauses_and_goes_on)
{
    Trial trials[PRIORITY_COUNT];
    Trial first = trial_ready(OP_CALL(CENTRED, TENSOR(DTYPE_F32, 3, 131)));
    for (int priority = PRIORITY_LOW; priority >= 0; priority--) {
        trials[priority] = trial_beside(&first, (Tensor[]){TENSOR(DTYPE_F32, 3, 131 + priority)});
        trials[priority].command.run.priority = (Priority)priority;
        assert_true(step(&trials[priority]));
    }
    for (int priority = 0; priority < PRIORITY_COUNT; priority++) {
        while (step(&trials[priority]))
            continue;
        assert_centred(&trials[priority]);
        trial_end_beside(&trials[priority]);
    }
    rig_drop(TRIAL_PLAN);
    assert_int_equal(rig.memory_used, 0);
}

TEST(a_paused_run_outlasts_loads_drops_and_its_mapping)
{
    Trial trial = paused_trial();
    Bytes no_weights = {"", 1};
    assert_ok(rig_load(TRIAL_PLAN + 1, (Plan *)trial.plan, "other", no_weights));
    Trial urgent = trial_beside(&trial, (Tensor[]){TENSOR(DTYPE_F32, 3, 1031)});
    urgent.command.plan = TRIAL_PLAN + 1;
    Region renamed = *urgent.command.run.region;
    WorkerCommand command = urgent.command;
    command.run.region = &renamed;
    for (int i = 0; i < 3 * MAX_IDLE_REGIONS; i++) {
        renamed.id = ++rig.regions.last_id;
        assert_ok(rig_ask(command).status);
    }
    assert_centred(&urgent);
    trial_end_beside(&urgent);
    rig_drop(TRIAL_PLAN + 1);
    assert_ok(trial_ask(&trial));
    assert_centred(&trial);
}

TEST(a_paused_run_gives_way_to_what_needs_its_memory)
{
    Trial trial = paused_trial();
    assert_ok(rig_copy((KeptBuffer){1, TRIAL_MEMORY}, trial.command.run.region, 0, 0, true));
    rig_free((int64_t[]){1}, 1);
    assert_fails(trial_ask(&trial), STATUS_ABORTED, "lost its memory");
    trial.command.run.first = 0;
    assert_ok(trial_ask(&trial));
    assert_centred(&trial);
}

TEST(a_paused_run_goes_when_it_is_freed_or_its_plan_is)
{
    Trial trial = paused_trial();
    assert_true(rig.memory_used > 0);
    assert_ok(rig_ask((WorkerCommand){.kind = COMMAND_FREE, .free.paused_runs = 1 << PRIORITY_LOW}).status);
    assert_int_equal(rig.memory_used, 0);
    assert_fails(trial_ask(&trial), STATUS_ABORTED, "lost its memory");

    trial = paused_trial();
    rig_drop(TRIAL_PLAN);
    assert_int_equal(rig.memory_used, 0);
    assert_fails(trial_ask(&trial), STATUS_ABORTED, "lost its memory");
}

TEST(timed_runs_pause_and_keep_to_their_turn)
{
    for (int profile = 0; profile < 2; profile++) {
        Trial trial = trial_ready(OP_CALL(CENTRED, TENSOR(DTYPE_F32, 3, 131)));
        trial.command.run.repeats = MAX_REPEATS;
        trial.command.run.profile = profile;
        assert_true(step(&trial));
        for (int turn = 0; turn < 2; turn++) { /* the rest of that repeat, and then a turn of one */
            WorkerReply reply = rig_ask(trial.command);
            assert_ok(reply.status);
            assert_int_equal(reply.repeat_times.count, 1);
            assert_int_equal(reply.launch_times.count, profile ? trial.plan->launches.count : 0);
            assert_centred(&trial);
            trial.command.run.first = 0;
            trial.command.run.turn_time = 1;
        }
    }
}

/* ---- Memory ---- */

TEST(kept_buffers_carry_a_chain_of_runs)
{
    enum { LENGTH = 1027, BYTES = 4 * LENGTH };
    Tensor x = TENSOR(DTYPE_F32, LENGTH);
    Trial trial = trial_ready(OP_CALL(DOUBLED, x));
    const Region *region = trial.command.run.region;
    int64_t copy_of_y = trial.offsets[1];
    assert_ok(rig_copy((KeptBuffer){1, BYTES}, region, 0, BYTES, true));
    memset(trial.inputs[0].data, 0, BYTES);
    for (int id = 1; id <= 2; id++) {
        assert_true(isnan(element_at(&trial.outputs[0], 0)));
        trial.kept[0] = (KeptBuffer){id, BYTES};
        trial.kept[1] = (KeptBuffer){id + 1, BYTES};
        trial.offsets[0] = NOT_IN_REGION;
        trial.offsets[1] = id == 2 ? copy_of_y : NOT_IN_REGION;
        assert_ok(trial_ask(&trial));
    }
    for (int i = 0; i < LENGTH; i++)
        assert_element(&trial.outputs[0], i, 4 * element_at(&x, i));

    assert_ok(rig_copy((KeptBuffer){2, BYTES}, region, 400, BYTES - 400, false));
    for (int i = 100; i < LENGTH; i++)
        assert_element(&trial.inputs[0], i - 100, 2 * element_at(&x, i));
    rig_free((int64_t[]){1, 2, 3}, 3);
    assert_fails(trial_ask(&trial), STATUS_FAILED_PRECONDITION, "lost");
    rig_free((int64_t[]){3}, 1);
    assert_int_equal(rig.memory_used, 0);
}

TEST(what_does_not_fit_is_refused_until_there_is_room)
{
    Trial trial = trial_ready(OP_CALL(DOUBLED, TENSOR(DTYPE_F32, 300001)));
    const Region *region = trial.command.run.region;
    assert_ok(rig_copy((KeptBuffer){1, TRIAL_MEMORY - TRIAL_PART}, region, 0, 0, true));
    assert_fails(trial_ask(&trial), STATUS_RESOURCE_EXHAUSTED, "free kept tensors");
    assert_fails(rig_copy((KeptBuffer){2, TRIAL_PART + 1}, region, 0, 0, true), STATUS_RESOURCE_EXHAUSTED,
                 "`memory`");
    rig_free((int64_t[]){1}, 1);
    assert_ok(trial_ask(&trial));
    assert_doubled(&trial);
    assert_int_equal(rig.memory_used, 0);
}

/* It leaves a worker of another kind, and so comes last. */
TEST(memory_can_grow_on_demand_in_limited_allocations)
{
    DeviceInfo growing = device;
    growing.preallocate = false;
    growing.largest_allocation = TRIAL_PART;
    growing.is_processor = is_brief; /* a processor skips the self-test */
    rig_end();
    rig_start(&growing);
    Trial trial = trial_run(OP_CALL(DOUBLED, TENSOR(DTYPE_F32, 300001)));
    assert_doubled(&trial);
    assert_fails(rig_copy((KeptBuffer){1, TRIAL_PART + 1}, trial.command.run.region, 0, 0, true),
                 STATUS_RESOURCE_EXHAUSTED, "at most 2.0 MiB at once");
    trial = trial_run(OP_CALL(CENTRED, TENSOR(DTYPE_F32, 3, 131)));
    assert_centred(&trial);
}

/* One worker and one kernel cache serve all of a back end's tests, since both are slow to start. */
static int start(void **state)
{
    assert_int_equal(scratch_create(state), 0);
    rig_start(&device);
    return 0;
}

static int end(void **state)
{
    rig_end();
    return scratch_remove(state);
}

static int test_backend(const char *backend, bool is_required)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_is_read_and_written),
        cmocka_unit_test(ragged_and_empty_tensors_are_covered),
        cmocka_unit_test(rows_of_any_length_are_summed),
        cmocka_unit_test(matrices_are_multiplied),
        cmocka_unit_test(a_convolution_is_padded_and_strided),
        cmocka_unit_test(weights_are_uploaded_and_prepared),
        cmocka_unit_test(what_a_hand_written_kernel_leaves_unwritten_is_zero),
        cmocka_unit_test(a_scatter_takes_its_updates_in_order_and_checks_them),
        cmocka_unit_test(long_rows_are_scanned_and_sorted),
        cmocka_unit_test(an_error_in_a_hand_written_kernel_is_its_authors),
        cmocka_unit_test(a_bad_index_names_its_node_and_harms_nothing),
        cmocka_unit_test(the_stop_flag_ends_a_run),
        cmocka_unit_test(a_run_can_go_in_parts),
        cmocka_unit_test(repeats_and_launches_are_timed),
        cmocka_unit_test(a_run_of_each_priority_pauses_and_goes_on),
        cmocka_unit_test(a_paused_run_outlasts_loads_drops_and_its_mapping),
        cmocka_unit_test(a_paused_run_gives_way_to_what_needs_its_memory),
        cmocka_unit_test(a_paused_run_goes_when_it_is_freed_or_its_plan_is),
        cmocka_unit_test(timed_runs_pause_and_keep_to_their_turn),
        cmocka_unit_test(kept_buffers_carry_a_chain_of_runs),
        cmocka_unit_test(what_does_not_fit_is_refused_until_there_is_room),
        cmocka_unit_test(memory_can_grow_on_demand_in_limited_allocations),
    };
    Status absent = discover_first(&(DeviceSpec){.backend = backend}, &device);
    if (absent) {
        printf("%s %s: %s\n", is_required ? "FAILED" : "Skipped", backend, status_message(absent));
        status_free(absent);
        return is_required;
    }
    printf("%s: %s\n", backend, device.description);
    device.memory = TRIAL_MEMORY;
    device.preallocate = true;
    is_brief = !is_required && device.is_processor;
    return cmocka_run_group_tests_name(backend, tests, start, end);
}

int main(int argc, char **argv)
{
    static const char *const all[] = {"cpu", "opencl", "cuda"};
    if (argc == 2 && strcmp(argv[1], WORKER_ROLE) == 0)
        return worker_main();
    int failures = 0;
    for (int i = 1; i < argc; i++)
        failures += test_backend(argv[i], true);
    for (int i = 0; argc == 1 && i < COUNT_OF(all); i++)
        failures += test_backend(all[i], false);
    return failures != 0;
}
