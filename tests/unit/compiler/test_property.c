/* Random ops, under random schedules, at ragged sizes, must compute what the reference interpreter does.
 *
 * PROPERTY_SEED=N PROPERTY_CASES=1 repeats one case. With PROPERTY_EXPLAIN set to graph, schedule, loops or
 * source, a failure also prints that. PROPERTY_BACKEND=cuda or opencl runs the cases on that back end's first
 * device. */
#include "tests/unit/compiler/checks.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "backends/backend.h"
#include "compiler/compile.h"
#include "compiler/graph/scalar.h"
#include "compiler/onnx/onnx.h"
#include "tests/unit/compiler/onnx_writer.h"
#include "tests/unit/compiler/op_calls.h"
#include "tests/unit/compiler/property/device_runner.h"
#include "tests/unit/compiler/property/plan_runner.h"
#include "tests/unit/compiler/property/random_op.h"
#include "tests/unit/compiler/property/random_schedule.h"

enum { USUAL_CASES = 150, OTHER_SHAPES = 3, MOST_FAILURES = 10, MOST_SIMULATED_POINTS = 30000 };

typedef struct {
    int64_t seed;
    Arena arena;
    Random random;
    RandomOp op;
    FunctionCall call;      /* of the op, with its first inputs */
    CompileRequest request; /* for that call, or for a model that makes it */
    bool has_schedule;
    const Plan *plan;
    PlanRunner runner;
    DeviceRunner device_runner;
    const Tensor *inputs; /* the op's, in the run in progress */
} Case;

/* How often the cases reached what only some of them can. */
static struct {
    int64_t reuses, prepared, faults, oversized, barriers, dots;
} seen;

/* Outside the test's frame, so that it can still be shown after a kernel has crashed. */
static Case current;

static TestDevice gpu; /* not open if the cases run on the CPU */

static Status choose_target(Random *random, Target *out_target)
{
    if (gpu.device) {
        *out_target = test_device_random_target(&gpu, random);
        return OK;
    }
    const Backend *backend;
    enum { ALL_INSTRUCTIONS = (1 << INSTRUCTION_COUNT) - 1 };
    Target native;
    TRY(backend_parse_target("cpu", &backend, &native));
    if (random_percent(random, 45)) { /* the C compiler can do any width on any machine */
        *out_target = target_for_isa(ISA_GENERIC);
        out_target->vector_lanes = 4 << random_below(random, 3);
    } else {
        bool steps_down = random_percent(random, 40);
        *out_target = target_for_isa(native.isa == ISA_AVX512 && steps_down ? ISA_AVX2 : native.isa);
    }
    out_target->threads = random_between(random, 1, 4);
    if ((out_target->isa == ISA_GENERIC || out_target->isa == native.isa) && random_percent(random, 60))
        out_target->instructions = out_target->isa == ISA_GENERIC ? ALL_INSTRUCTIONS : native.instructions;
    return OK;
}

/* Only a model has constants. Its first input stays an input. */
static FunctionCall call_through_model(Case *test)
{
    OpTensors inputs = test->op.inputs, outputs = test->op.outputs;
    bool *is_weight = NEW_ARRAY(&test->arena, bool, inputs.count);
    const char **names = NEW_ARRAY(&test->arena, const char *, outputs.count);
    for (int i = 1; i < inputs.count; i++)
        inputs.items[i]->is_weight = is_weight[i] = random_percent(&test->random, 75);
    for (int i = 0; i < outputs.count; i++)
        names[i] = outputs.items[i]->name;
    return onnx_model_calling(&test->arena, &test->call, is_weight, names, outputs.count);
}

static Status choose_schedule(Case *test)
{
    CompileRequest *request = &test->request;
    Graph *graph = graph_new(&test->arena, request->call.name);
    TRY(request->call.kind == FUNCTION_OP
            ? lang_import(graph, &request->call)
            : onnx_import(graph, &request->call,
                          &(OpSchedules){.target = target_kind_name(request->target.kind)}, &(Part){0}));
    const char *schedule = random_schedule(&test->random, graph, &request->target);
    if (request->call.kind == FUNCTION_OP && random_percent(&test->random, 25))
        request->call.file = source_of(arena_format(&test->arena, "%s%s", test->op.source, schedule));
    else
        request->schedule = source_of(schedule);
    test->has_schedule = true;
    request->no_automatic_schedule = random_percent(&test->random, 50);
    return OK;
}

static void choose_op(Case *test)
{
    test->op = random_op(&test->arena, &test->random);
    test->inputs = random_inputs(&test->arena, &test->random, &test->op, &test->op.sizes);
    test->call = (FunctionCall){.kind = FUNCTION_OP,
                                .file = source_of(test->op.source),
                                .name = "f",
                                .inputs = test->inputs,
                                .input_count = test->op.inputs.count,
                                .attributes = test->op.attributes.items,
                                .attribute_count = test->op.attributes.count};
}

/* Oclgrind would take minutes over the larger products and convolutions. */
static Status is_too_slow(Case *test, bool *out_is_slow)
{
    *out_is_slow = false;
    if (!test->op.is_dense || !getenv("OCLGRIND_LOG"))
        return OK;
    Graph *graph;
    TRY(call_import(&test->arena, &test->call, &graph));
    FOR_EACH (stage, graph->stages) {
        const Expr *sum = (*stage)->kind == STAGE_COMPUTED ? stage_reduction(*stage) : NULL;
        int64_t points = graph_value(stage_count(*stage, graph->pool));
        for (int i = 1; sum && i < sum->count; i++)
            points *= graph_value(sum->args[i]->extent);
        *out_is_slow |= points > MOST_SIMULATED_POINTS;
    }
    return OK;
}

static Status choose_request(Case *test)
{
    CompileRequest *request = &test->request;
    for (bool is_slow = true; is_slow;) {
        choose_op(test);
        TRY(is_too_slow(test, &is_slow));
    }
    request->call =
        random_percent(&test->random, test->op.is_dense ? 50 : 20) ? call_through_model(test) : test->call;
    TRY(choose_target(&test->random, &request->target));
    request->mixes_precision = test->op.is_whole && test->seed % 3 == 0;
    if (!random_percent(&test->random, test->op.is_dense ? 65 : 35))
        return choose_schedule(test);
    request->op_by_op = random_percent(&test->random, 25);
    return OK;
}

/* What `explain` prints is the whole schedule: given back, with nothing left to the automatic one, it makes
 * the same kernels. */
static Status check_handing_back(Case *test)
{
    Text schedule = {.arena = &test->arena}, first = schedule, second = schedule;
    TRY(explain_function(&test->arena, &test->request, EXPLAIN_SCHEDULE, &schedule));
    TRY(explain_function(&test->arena, &test->request, EXPLAIN_SOURCE, &first));
    CompileRequest again = test->request;
    again.schedule = source_of(text_string(&schedule));
    again.no_automatic_schedule = true;
    TRY(status_context(explain_function(&test->arena, &again, EXPLAIN_SOURCE, &second),
                       "its schedule, handed back"));
    if (strcmp(text_string(&first), text_string(&second)) != 0)
        return status_error(STATUS_INTERNAL, "its schedule, handed back, gives other source");
    return OK;
}

static bool agrees(DType type, Scalar got, Scalar wanted, double error)
{
    if (!dtype_is_float(type))
        return got.integer == wanted.integer;
    /* Either side may be off by the error. */
    return got.real == wanted.real || fabs(got.real - wanted.real) <= 2 * error ||
           (isnan(got.real) && isnan(wanted.real));
}

static Status compare(const Tensor *got, const Tensor *wanted, double error)
{
    if (got->type != wanted->type || got->rank != wanted->rank ||
        memcmp(got->shape, wanted->shape, sizeof got->shape) != 0)
        return status_error(STATUS_INTERNAL, "\"%s\" has the wrong type or shape", wanted->name);
    for (int64_t i = 0; i < tensor_count(wanted); i++) {
        Scalar ours = scalar_read(got->type, got->data, i), theirs = scalar_read(got->type, wanted->data, i);
        if (!agrees(got->type, ours, theirs, error))
            return status_error(STATUS_INTERNAL,
                                "element %" PRId64 " of \"%s\" is %.17g, and should be %.17g", i,
                                wanted->name, scalar_cast(DTYPE_F64, got->type, ours).real,
                                scalar_cast(DTYPE_F64, got->type, theirs).real);
    }
    return OK;
}

/* The reference is the op itself, imported afresh for these inputs, so it owes nothing to the plan's guards.
 */
static Status interpret(Case *test, const Tensor *inputs, Tensor **out_wanted)
{
    FunctionCall call = test->call;
    call.inputs = inputs;
    Graph *graph;
    return status_context(call_interpret(&test->arena, &call, &graph, out_wanted), "the reference");
}

static const Tensor *without_weights(Case *test, const Tensor *inputs)
{
    LIST(Tensor) kept = {0};
    for (int i = 0; i < test->op.inputs.count; i++)
        if (!test->op.inputs.items[i]->is_weight)
            LIST_PUSH(&test->arena, kept, inputs[i]);
    return kept.items;
}

/* The ops' sums are of small whole numbers, and exact in any order. Winograd's larger tiles divide them, so
 * there a result may be a little off, or round the other way in 16 bits. A wrong term is off by at least 1.
 */
static double winograd_error(Case *test, const Tensor *wanted)
{
    Text schedule = {.arena = &test->arena};
    if (test->op.is_dense)
        status_free(explain_function(&test->arena, &test->request, EXPLAIN_SCHEDULE, &schedule));
    if (!strstr(text_string(&schedule), "rewrite winograd4"))
        return 0;
    double largest = 0, last_bit = wanted->type == DTYPE_F16    ? 0x1p-11
                                   : wanted->type == DTYPE_BF16 ? 0x1p-8
                                                                : 0;
    for (int64_t i = 0; i < tensor_count(wanted); i++)
        largest = fmax(largest, fabs(scalar_read(wanted->type, wanted->data, i).real));
    return 1e-3 + largest * last_bit;
}

static Status run_and_compare(Case *test, const Tensor *inputs, const int64_t *sizes, const Tensor *wanted)
{
    Tensor *got = NEW_ARRAY(&test->arena, Tensor, test->op.outputs.count);
    inputs = without_weights(test, inputs);
    TRY(gpu.device ? device_runner_run(&test->arena, &test->random, &test->device_runner, inputs, sizes, got)
                   : plan_runner_run(&test->arena, &test->random, &test->runner, inputs, sizes, got));
    for (int i = 0; i < test->op.outputs.count; i++)
        TRY(compare(&got[i], &wanted[i],
                    test->op.outputs.items[i]->error + winograd_error(test, &wanted[i])));
    return OK;
}

/* Where the reference meets an index that is out of range, the kernels must too, unless they have no need of
 * that read. Then the answer is as it was. */
static Status check_stray_index(Case *test, const OpSizes *op_sizes, const int64_t *sizes, Tensor *wanted)
{
    const Tensor *inputs = random_stray_index(&test->arena, &test->random, &test->op, op_sizes, test->inputs);
    if (!inputs)
        return OK;
    Tensor *changed;
    Status refusal = interpret(test, inputs, &changed);
    if (!refusal)
        return run_and_compare(test, inputs, sizes, changed);
    if (status_code(refusal) != STATUS_INVALID_ARGUMENT)
        return refusal;
    status_free(refusal);
    Status status = run_and_compare(test, inputs, sizes, wanted);
    if (status_code(status) != STATUS_INVALID_ARGUMENT)
        return status_context(status, "with an index out of range");
    seen.faults++;
    status_free(status);
    return OK;
}

static Status check_inputs(Case *test, const OpSizes *op_sizes, const int64_t *sizes)
{
    Tensor *wanted;
    TRY(interpret(test, test->inputs, &wanted));
    TRY(run_and_compare(test, test->inputs, sizes, wanted));
    return check_stray_index(test, op_sizes, sizes, wanted);
}

/* A plan that took sizes which the op does not allow would show here, as a refusal by the reference. */
static Status check_other_shape(Case *test, int64_t *sizes)
{
    OpSizes nearby = random_nearby_sizes(&test->random, &test->op);
    Tensor *inputs = random_inputs(&test->arena, &test->random, &test->op, &nearby);
    for (int i = 0; i < test->op.inputs.count; i++)
        if (test->op.inputs.items[i]->is_weight)
            inputs[i] = test->call.inputs[i];
    test->inputs = inputs;
    if (!plan_bind(test->plan, without_weights(test, inputs), sizes))
        return OK;
    seen.reuses++;
    return check_inputs(test, &nearby, sizes);
}

/* A random schedule cannot know beforehand that it passes one of these limits. */
static bool is_oversized(const Case *test, Status refusal)
{
    static const char *const gpu_limits[] = {"threads", "shared memory", "local memory"};
    const char *message = status_message(refusal);
    for (int i = 0; gpu.device && test->has_schedule && i < COUNT_OF(gpu_limits); i++) {
        if (status_code(refusal) == STATUS_INVALID_ARGUMENT && strstr(message, gpu_limits[i]))
            return true;
    }
    return strstr(message, "is too large once unrolled");
}

static Status load_plan(Case *test, const Plan *plan)
{
    const CompileRequest *request = &test->request;
    test->plan = plan;
    if (!gpu.device)
        return plan_runner_open(&test->arena, plan, request->call.file, &request->target, &test->runner);
    test->device_runner = (DeviceRunner){&gpu, &request->target, plan, .file = request->call.file};
    return device_runner_open(&test->arena, &test->device_runner);
}

static Status run_case(Case *test)
{
    Plan *plan;
    TRY(choose_request(test));
    Status refusal = compile_function(&test->arena, &test->request, &plan);
    if (refusal && is_oversized(test, refusal)) {
        seen.oversized++;
        status_free(refusal);
        return OK;
    }
    TRY(refusal);
    TRY(check_handing_back(test));
    seen.prepared += plan->prepare.count > 0;
    FOR_EACH (kernel, plan->kernels)
        seen.barriers += strstr(kernel->source, "barrier(") || strstr(kernel->source, "__syncthreads(");
    FOR_EACH (kernel, plan->kernels)
        seen.dots += strstr(kernel->source, "= dot_") != NULL;
    TRY(load_plan(test, plan));
    int64_t *sizes = NEW_ARRAY(&test->arena, int64_t, plan->sizes.count);
    if (!plan_bind(plan, test->request.call.inputs, sizes))
        return status_error(STATUS_INTERNAL, "the plan does not serve the request that it was made for");
    TRY(check_inputs(test, &test->op.sizes, sizes));
    for (int i = 0; i < (test->op.is_dense ? 1 : OTHER_SHAPES); i++)
        TRY(check_other_shape(test, sizes));
    return OK;
}

static void print_inputs(Text *text, const char *title, const Case *test, const Tensor *inputs)
{
    text_format(text, "# %s", title);
    for (int i = 0; i < test->op.inputs.count; i++) {
        text_format(text, " %s%s=", test->op.inputs.items[i]->is_weight ? "constant " : "", inputs[i].name);
        tensor_print_type(text, &inputs[i]);
    }
    FOR_EACH (attribute, test->op.attributes)
        text_format(text, " %s=%g", attribute->name,
                    attribute->kind == ATTRIBUTE_FLOAT ? attribute->real : (double)attribute->integer);
    text_format(text, "\n");
}

static void print_target(Text *text, const Target *target)
{
    const GpuTarget *limits = &target->gpu;
    if (target_is_gpu(target))
        text_format(
            text, "%s with %d units, warps of %d, blocks of %d, %d shared bytes, %d registers, features %#x",
            target_kind_name(target->kind), limits->units, limits->warp, limits->block_threads,
            limits->shared_bytes, limits->thread_registers, limits->features);
    else
        text_format(text, "%s with %d lanes, instructions %#x", isa_name(target->isa), target->vector_lanes,
                    target->instructions);
}

static void print_case(Case *test)
{
    static const char *const stages[] = {"graph", "schedule", "loops", "source"};
    const CompileRequest *request = &test->request;
    Text text = {.arena = &test->arena};
    text_format(&text, "# PROPERTY_SEED=%" PRId64 ": ", test->seed);
    print_target(&text, &request->target);
    text_format(&text, "%s%s%s\n", request->op_by_op ? ", op by op" : "",
                request->mixes_precision ? ", mixed" : "",
                request->no_automatic_schedule ? ", no automatic schedule" : "");
    print_inputs(&text, request->call.kind == FUNCTION_OP ? "compiled for" : "compiled in a model for", test,
                 test->call.inputs);
    if (test->inputs != test->call.inputs)
        print_inputs(&text, "reused for", test, test->inputs);
    fprintf(stderr, "%s%s%s", text_string(&text),
            request->call.kind == FUNCTION_OP ? request->call.file.bytes : test->op.source,
            request->schedule.size ? request->schedule.bytes : "");

    const char *wanted = getenv("PROPERTY_EXPLAIN");
    for (int stage = 0; wanted && stage < COUNT_OF(stages); stage++) {
        Text explained = {.arena = &test->arena};
        if (strstr(wanted, stages[stage]))
            status_free(explain_function(&test->arena, request, (ExplainStage)stage, &explained));
        fputs(text_string(&explained), stderr);
    }
}

static void end_case(Case *test)
{
    plan_runner_close(&test->runner);
    device_runner_close(&test->device_runner);
    arena_free(&test->arena);
    *test = (Case){0};
}

static int show_crashed_case(__attribute__((unused)) void **state)
{
    if (current.op.source)
        print_case(&current);
    end_case(&current);
    test_device_close(&gpu);
    return 0;
}

TEST(kernels_agree_with_the_interpreter)
{
    Seeds seeds = seeds_from_environment(USUAL_CASES);
    const char *backend = getenv("PROPERTY_BACKEND");
    if (backend && strcmp(backend, "cpu") != 0)
        assert_ok(test_device_open(backend, &gpu));
    int64_t failures = 0;
    bool is_lost = false;
    for (int64_t seed = seeds.first; seed < seeds.end && failures < MOST_FAILURES && !is_lost; seed++) {
        current = (Case){.seed = seed, .random = {(uint64_t)seed}};
        Status status = run_case(&current);
        if (status) {
            failures++;
            is_lost = status_code(status) == STATUS_DATA_LOSS;
            print_case(&current);
            fprintf(stderr, "# seed %" PRId64 " failed: %s\n\n", seed, status_message(status));
            status_free(status);
        }
        end_case(&current);
    }
    assert_int_equal(failures, 0);
    int64_t cases = seeds.end - seeds.first;
    if (cases >= USUAL_CASES) {
        assert_true(seen.reuses > cases); /* plans are meant to be general */
        assert_true(gpu.device || seen.prepared > cases / 50);
        assert_true(!gpu.device || seen.barriers > cases / 4);
        assert_true(gpu.device || seen.dots > cases / 200);
        assert_true(seen.faults > cases / 50);
        assert_true(seen.oversized <= cases / (gpu.device ? 10 : 100));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(kernels_agree_with_the_interpreter, show_crashed_case),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
