/* The proof that a batch's rows are independent: what it must find, what it must refuse, and that whenever it
 * holds, the interpreter gives a batch the answers of its requests. */
#include "tests/unit/compiler/checks.h"

#include <inttypes.h>

#include "compiler/graph/interpret.h"
#include "compiler/graph/rows.h"
#include "tests/unit/compiler/onnx_writer.h"
#include "tests/unit/compiler/op_calls.h"
#include "tests/unit/compiler/property/random_op.h"

enum { USUAL_CASES = 200 };

static Status prove(Arena *arena, const FunctionCall *call, Graph **out_graph)
{
    TRY(call_import(arena, call, out_graph));
    return graph_prove_rows(*out_graph, call->batched);
}

static Tensor rows_of(Tensor tensor, int64_t first, int64_t count, int64_t rows)
{
    tensor.data = (char *)tensor.data + tensor_bytes(&tensor) / rows * first;
    tensor.shape[0] = tensor.shape[0] / rows * count;
    return tensor;
}

/* Runs some rows as a request of their own, which is imported afresh, with sizes of 1 as constants. */
static void check_part(Arena *arena, FunctionCall call, const Tensor *whole, int64_t first, int64_t count)
{
    int64_t rows = call.inputs[__builtin_ctzll(call.batched)].shape[0];
    Tensor *inputs = arena_copy(arena, call.inputs, sizeof *inputs * (size_t)call.input_count), *outputs;
    for (int i = 0; i < call.input_count; i++)
        if (input_set_has(call.batched, i))
            inputs[i] = rows_of(inputs[i], first, count, rows);
    call.inputs = inputs;
    call.batched = 0;
    Graph *graph;
    assert_ok(call_interpret(arena, &call, &graph, &outputs));
    for (int i = 0; i < graph->outputs.count; i++) {
        Tensor wanted = rows_of(whole[i], first, count, rows);
        if (strcmp(tensor_string(arena, &outputs[i]), tensor_string(arena, &wanted)) != 0)
            fail_msg("%" PRId64 " rows from %" PRId64 " differ in output %d of\n%s", count, first, i,
                     call.file.bytes);
    }
}

static void check_against_parts(Arena *arena, const FunctionCall *call, Graph *graph)
{
    Tensor *whole = NEW_ARRAY(arena, Tensor, graph->outputs.count);
    assert_ok(graph_interpret(graph, call->inputs, whole));
    int64_t rows = graph_value(graph->batch);
    check_part(arena, *call, whole, 0, 1);
    check_part(arena, *call, whole, 1, rows - 1);
    check_part(arena, *call, whole, rows - 1, 1);
}

typedef struct {
    const char *outputs, *body;
    const char *obstacle; /* NULL if it is to be proved */
} Example;

#define MIXES "may mix rows"
#define NOT_BY_ROW "is not made row by row"

/* The batched inputs are x and at. */
static const Example examples[] = {
    {"y: f32[n, m]", "y[i, j] = x[i, j] * w[j]", NULL},
    {"y: f32[n]", "y[i] = sum[j < m](x[i, j])", NULL},
    {"y: f32[n]", "y[i] = x[i, at[i]] + w[at[i]]", NULL},
    {"y: f32[n, m]", "y[i, j] = x[i, m - 1 - j] + f32(j) / f32(m)", NULL},
    {"y: f32[n]", "y[i] = 2.0", NULL},
    {"y: f32[n * m]", "y[k] = x[k / m, k % m]", NULL},
    {"y: f32[n, m]", "t[j < m, i < n] = x[i, j]\n y[i, j] = t[j, i]", NULL},
    {"y: f32[n]", "t[k < n * m] = x[k / m, k % m]\n y[i] = sum[j < m](t[i * m + j])", NULL},
    {"y: f32[n]", "t[k < m * n] = sum[j < m](x[k % n, j] * w[k / n])\n y[i] = sum[j < m](t[j * n + i])",
     NULL},
    {"y: f32[n]", "t[k < 2 * n * 3] = sum[j < m](x[k / 3 % n, j])\n y[i] = t[(n + i) * 3 + 2]", NULL},
    {"y: f32[n]", "start[i < n] = i * m\n t[k < n * m] = x[k / m, k % m]\n y[i] = t[start[i] + 1]", NULL},
    {"y: f32[n]", "require n <= 8\n y[i] = x[i, 0]", NULL},

    {"y: f32[n, m]", "s[j < m] = sum[i < n](x[i, j])\n y[i, j] = x[i, j] - s[j]", MIXES},
    {"y: f32[n]", "y[i] = sum[k < n](x[i, 0])", MIXES},
    {"y: f32[n]", "y[i] = x[at[i], 0]", MIXES},
    {"y: f32[n]", "t[k < n * m] = x[k / m, k % m]\n y[i] = t[at[i]]", MIXES},
    {"y: f32[n]", "t[k < n * m] = x[k / m, k % m]\n y[i] = sum[j < m](t[j * n + i])", MIXES},
    {"y: f32[n]", "t[k < n] = f32(n)\n y[i] = t[at[i]]", MIXES},
    {"y: f32[n]", "y[i] = x[0, 0]", NOT_BY_ROW},
    {"y: f32[n]", "y[i] = x[n - 1 - i, 0]", NOT_BY_ROW},
    {"y: f32[n]", "y[i] = x[(i + 1) % n, 0]", NOT_BY_ROW},
    {"y: f32[n]", "y[i] = x[i, 0] + f32(i)", NOT_BY_ROW},
    {"y: f32[n]", "y[i] = x[i, 0] / f32(n)", NOT_BY_ROW},
    {"y: f32[n]", "y[i] = x[i, 0] * f32(min(n, 2))", NOT_BY_ROW},
    {"y: f32[n]", "y[i] = x[i, i % m]", NOT_BY_ROW},
    {"y: f32[n, n]", "y[i, k] = x[i, 0] * x[k, 0]", NOT_BY_ROW},
    {"y: f32[m, n]", "y[j, i] = x[i, j]", NOT_BY_ROW},
    {"y: f32[m * n]", "y[k] = x[k % n, k / n]", NOT_BY_ROW},
    {"y: f32[n + 1]", "y[i] = 1.0", NOT_BY_ROW},
    {"y: f32[n], z: f32[m]", "y[i] = x[i, 0]\n z[j] = w[j]", NOT_BY_ROW},
    {"y: f32[n]", "require n > 1\n y[i] = x[i, 0]", "relies on"},
    {"y: f32[n]", "require n % 2 == 0\n y[i] = x[i, 0]", "relies on"},
};

TEST(examples_are_judged_rightly)
{
    for (const Example *example = examples; example < examples + COUNT_OF(examples); example++) {
        Arena arena = {0};
        const char *source =
            arena_format(&arena, "op f(x: f32[n, m], at: i64[n], w: f32[m]) -> (%s) {\n%s\n}",
                         example->outputs, example->body);
        FunctionCall call = call_of(&arena, source, "f32[4, 3] | i64[4] 2 0 1 0 | f32[3] 5");
        call.batched = 3;
        Graph *graph;
        Status failure = prove(&arena, &call, &graph);
        const char *outcome = failure ? status_message(failure) : "proved";
        if (!strstr(outcome, example->obstacle ? example->obstacle : "proved"))
            fail_msg("%s\n%s", source, outcome);
        if (!failure)
            check_against_parts(&arena, &call, graph);
        status_free(failure);
        arena_free(&arena);
    }
}

TEST(leading_axes_may_hold_the_batch)
{
    Arena arena = {0};
    FunctionCall call = call_of(
        &arena, "op f(x: T[..., m]) -> (y: T[...]) { y[...] = sum[j < m](x[..., j]) }", "f32[3, 2, 4]");
    call.batched = 1;
    Graph *graph;
    assert_ok(prove(&arena, &call, &graph));
    check_against_parts(&arena, &call, graph);
    arena_free(&arena);
}

TEST(a_hand_written_kernel_is_never_proved)
{
    Arena arena = {0};
    FunctionCall call = call_of(
        &arena, "op f(x: f32[n]) -> (y: f32[n])\nkernel f on cpu \"\"\" y[0] = x[0]; \"\"\"", "f32[3]");
    call.batched = 1;
    Graph *graph = graph_new(&arena, "f");
    graph->kernel_target = "cpu";
    assert_ok(lang_import(graph, &call));
    assert_fails(graph_prove_rows(graph, call.batched), STATUS_UNIMPLEMENTED, "hand-written");
    arena_free(&arena);
}

TEST(a_routine_is_proved_only_if_it_keeps_to_its_row)
{
    static const struct {
        const char *name, *operands;
        int64_t axis;      /* an attribute, unless it is 0 */
        int batched_count; /* the other operands are weights */
        bool is_proved;
    } nodes[] = {
        {"CumSum", "f32[4, 12] | i64[] 1", .batched_count = 1, .is_proved = true},
        {"CumSum", "f32[4, 12] | i64[] 0", .batched_count = 1},
        {"CumSum", "i64[4] | i64[] 0", .batched_count = 1},
        {"TopK", "f32[4, 70] 900 800 1 | i64[1] 3", 1, 1, true},
        {"TopK", "f32[4, 3] | i64[1] 1", -2, 1, false},
        {"Det", "f32[4, 2, 2] 9 1", .batched_count = 1, .is_proved = true},
        {"ScatterElements", "f32[4, 3] | i64[4, 1] 2 0 1 0 | f32[4, 1] 50", 1, 3, true},
        {"ScatterElements", "f32[4, 3] | i64[4, 1] 2 0 1 0 | f32[4, 1] 50", 0, 3, false},
        {"ScatterElements", "f32[4, 3] | i64[1, 1] 2 | f32[1, 1] 50", 1, 1, false},
        {"ScatterND", "f32[4] | i64[4, 1] 2 0 1 0 | f32[4] 50", .batched_count = 3},
    };
    for (int i = 0; i < COUNT_OF(nodes); i++) {
        Arena arena = {0};
        FunctionCall given = call_of(&arena, "", nodes[i].operands);
        Attribute axis = {"axis", .integer = nodes[i].axis};
        FunctionCall call = onnx_model_of_node(&arena, nodes[i].name, axis.integer ? &axis : NULL,
                                               given.inputs, given.input_count, nodes[i].batched_count);
        call.batched = ((InputSet)1 << nodes[i].batched_count) - 1;
        Graph *graph;
        if (nodes[i].is_proved) {
            assert_ok(prove(&arena, &call, &graph));
            check_against_parts(&arena, &call, graph);
        } else {
            assert_fails(prove(&arena, &call, &graph), STATUS_UNIMPLEMENTED, MIXES);
        }
        arena_free(&arena);
    }
}

/* Each input that starts with the same extent as the one at `place`. */
static InputSet starting_like(const RandomOp *op, const Tensor *inputs, int place)
{
    InputSet set = 0;
    if (inputs[place].rank == 0 || inputs[place].shape[0] < 2)
        return 0;
    Extent first = op->inputs.items[place]->shape[0];
    for (int i = 0; i < op->inputs.count; i++) {
        Extent other = op->inputs.items[i]->shape[0];
        if (inputs[i].rank && other.kind == first.kind && other.number == first.number)
            set |= (InputSet)1 << i;
    }
    return set;
}

static int check_random_op(int64_t seed)
{
    Arena arena = {0};
    Random random = {(uint64_t)seed};
    RandomOp op = random_op(&arena, &random);
    FunctionCall call = {.kind = FUNCTION_OP,
                         .file = source_of(op.source),
                         .name = "f",
                         .inputs = random_inputs(&arena, &random, &op, &op.sizes),
                         .input_count = op.inputs.count,
                         .attributes = op.attributes.items,
                         .attribute_count = op.attributes.count};
    int proofs = 0;
    for (int place = 0; place < op.inputs.count; place++) {
        call.batched = starting_like(&op, call.inputs, place);
        if (!call.batched || __builtin_ctzll(call.batched) != place)
            continue;
        Graph *graph;
        Status failure = prove(&arena, &call, &graph);
        if (!failure)
            check_against_parts(&arena, &call, graph);
        proofs += !failure;
        status_free(failure);
    }
    arena_free(&arena);
    return proofs;
}

TEST(a_proved_batch_equals_its_requests)
{
    Seeds seeds = seeds_from_environment(USUAL_CASES);
    int proofs = 0;
    for (int64_t seed = seeds.first; seed < seeds.end; seed++)
        proofs += check_random_op(seed);
    print_message("%d proofs\n", proofs);
    assert_true(proofs >= (seeds.end - seeds.first) / 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(examples_are_judged_rightly),
        cmocka_unit_test(leading_axes_may_hold_the_batch),
        cmocka_unit_test(a_hand_written_kernel_is_never_proved),
        cmocka_unit_test(a_routine_is_proved_only_if_it_keeps_to_its_row),
        cmocka_unit_test(a_proved_batch_equals_its_requests),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
