/* Random ops, under random schedules, at ragged sizes, must compute what the reference interpreter does.
 *
 * PROPERTY_SEED=N PROPERTY_CASES=1 repeats one case. With PROPERTY_EXPLAIN set to graph, schedule, loops or
 * source, a failure also prints that. */
#include "tests/unit/compiler/checks.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "backends/backend.h"
#include "compiler/compile.h"
#include "compiler/graph/scalar.h"
#include "tests/unit/compiler/op_calls.h"
#include "tests/unit/compiler/plan_runner.h"
#include "tests/unit/compiler/random_op.h"
#include "tests/unit/compiler/random_schedule.h"

enum { USUAL_CASES = 150, OTHER_SHAPES = 3, MOST_FAILURES = 10 };

typedef struct {
    int64_t seed;
    Arena arena;
    Random random;
    RandomOp op;
    CompileRequest request;
    PlanRunner runner;
    const Tensor *inputs; /* of the run in progress */
} Case;

/* Outside the test's frame, so that it can still be shown after a kernel has crashed. */
static Case current;

static Status choose_target(Random *random, Target *out_target)
{
    const Backend *backend;
    TRY(backend_parse_target("cpu", &backend, out_target));
    if (random_percent(random, 45)) { /* the C compiler can do any width on any machine */
        *out_target = target_for_isa(ISA_GENERIC);
        out_target->vector_lanes = 4 << random_below(random, 3);
    } else {
        bool steps_down = random_percent(random, 40);
        *out_target =
            target_for_isa(out_target->isa == ISA_AVX512 && steps_down ? ISA_AVX2 : out_target->isa);
    }
    out_target->threads = random_between(random, 1, 4);
    return OK;
}

static Status choose_request(Case *test)
{
    CompileRequest *request = &test->request;
    test->op = random_op(&test->arena, &test->random);
    test->inputs = random_inputs(&test->arena, &test->random, &test->op, &test->op.sizes);
    request->call = (FunctionCall){.kind = FUNCTION_OP,
                                   .file = source_of(test->op.source),
                                   .name = "f",
                                   .inputs = test->inputs,
                                   .input_count = test->op.inputs.count};
    TRY(choose_target(&test->random, &request->target));
    if (random_percent(&test->random, 35)) {
        request->op_by_op = random_percent(&test->random, 25);
        return OK;
    }
    Graph *graph;
    TRY(call_import(&test->arena, &request->call, &graph));
    request->schedule = source_of(random_schedule(&test->random, graph));
    request->no_automatic_schedule = random_percent(&test->random, 50);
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

/* The reference is imported afresh for these inputs, so it owes nothing to the plan's guards. */
static Status run_and_compare(Case *test, const int64_t *sizes)
{
    FunctionCall call = test->request.call;
    call.inputs = test->inputs;
    Graph *graph;
    Tensor *wanted, *got = NEW_ARRAY(&test->arena, Tensor, test->op.outputs.count);
    TRY(status_context(call_interpret(&test->arena, &call, &graph, &wanted), "the reference"));
    TRY(plan_runner_run(&test->arena, &test->random, &test->runner, test->inputs, sizes, got));
    for (int i = 0; i < test->op.outputs.count; i++)
        TRY(compare(&got[i], &wanted[i], test->op.outputs.items[i]->error));
    return OK;
}

static Status run_case(Case *test, int64_t *reuses)
{
    Plan *plan;
    TRY(choose_request(test));
    TRY(compile_function(&test->arena, &test->request, &plan));
    TRY(plan_runner_open(&test->arena, plan, &test->request.target, &test->runner));
    int64_t *sizes = NEW_ARRAY(&test->arena, int64_t, plan->sizes.count);
    if (!plan_bind(plan, test->inputs, sizes))
        return status_error(STATUS_INTERNAL, "the plan does not serve the request that it was made for");
    TRY(run_and_compare(test, sizes));
    for (int i = 0; i < OTHER_SHAPES; i++) {
        OpSizes nearby = random_nearby_sizes(&test->random, test->op.sizes);
        test->inputs = random_inputs(&test->arena, &test->random, &test->op, &nearby);
        if (plan_bind(plan, test->inputs, sizes)) {
            ++*reuses;
            TRY(run_and_compare(test, sizes));
        }
    }
    return OK;
}

static void print_inputs(Text *text, const char *title, const Tensor *inputs, int count)
{
    text_format(text, "# %s", title);
    for (int i = 0; i < count; i++) {
        text_format(text, " %s=", inputs[i].name);
        tensor_print_type(text, &inputs[i]);
    }
    text_format(text, "\n");
}

static void print_case(Case *test)
{
    static const char *const stages[] = {"graph", "schedule", "loops", "source"};
    const CompileRequest *request = &test->request;
    Text text = {.arena = &test->arena};
    text_format(&text, "# PROPERTY_SEED=%" PRId64 ": %s with %d lanes%s%s\n", test->seed,
                isa_name(request->target.isa), request->target.vector_lanes,
                request->op_by_op ? ", op by op" : "",
                request->no_automatic_schedule ? ", no automatic schedule" : "");
    print_inputs(&text, "compiled for", request->call.inputs, request->call.input_count);
    if (test->inputs != request->call.inputs)
        print_inputs(&text, "reused for", test->inputs, request->call.input_count);
    fprintf(stderr, "%s%s%s", text_string(&text), test->op.source,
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
    arena_free(&test->arena);
    *test = (Case){0};
}

static int show_crashed_case(__attribute__((unused)) void **state)
{
    if (current.op.source)
        print_case(&current);
    end_case(&current);
    return 0;
}

TEST(kernels_agree_with_the_interpreter)
{
    Seeds seeds = seeds_from_environment(USUAL_CASES);
    int64_t failures = 0, reuses = 0;
    for (int64_t seed = seeds.first; seed < seeds.end && failures < MOST_FAILURES; seed++) {
        current = (Case){.seed = seed, .random = {(uint64_t)seed}};
        Status status = run_case(&current, &reuses);
        if (status) {
            failures++;
            print_case(&current);
            fprintf(stderr, "# seed %" PRId64 " failed: %s\n\n", seed, status_message(status));
            status_free(status);
        }
        end_case(&current);
    }
    assert_int_equal(failures, 0);
    /* Plans are meant to be general: most must serve other shapes. */
    assert_true(seeds.end - seeds.first < USUAL_CASES ||
                reuses > (seeds.end - seeds.first) * OTHER_SHAPES / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(kernels_agree_with_the_interpreter, show_crashed_case),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
