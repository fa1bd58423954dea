/* What ops compute, and the stages that they become. */
#include "tests/unit/compiler/checks.h"

#include "common/file.h"
#include "compiler/graph/interpret.h"
#include "compiler/graph/print.h"
#include "tests/unit/compiler/op_calls.h"

static Arena arena;

static Graph *assert_call_gives(const FunctionCall *call, const char *expected)
{
    Graph *graph;
    Tensor *outputs;
    assert_ok(call_interpret(&arena, call, &graph, &outputs));
    Text results = {.arena = &arena};
    for (int i = 0; i < graph->outputs.count; i++)
        text_format(&results, "%s%s", i ? " | " : "", tensor_string(&arena, &outputs[i]));
    assert_string_equal(text_string(&results), expected);
    return graph;
}

static Graph *assert_gives(const char *source, const char *arguments, const char *expected)
{
    FunctionCall call = call_of(&arena, source, arguments);
    return assert_call_gives(&call, expected);
}

/* An op from x to y, which have the same type and length. */
static Graph *assert_maps(const char *value, const char *x, const char *y)
{
    return assert_gives(arena_format(&arena, "op f(x: T[n]) -> (y: T[n]) { y[i] = %s }", value), x, y);
}

static const char *graph_string(const Graph *graph)
{
    Text text = {.arena = &arena};
    graph_print(&text, graph);
    return text_string(&text);
}

static Status run_again(Graph *graph, const char *input)
{
    Tensor tensor = tensor_of(&arena, input), output;
    return graph_interpret(graph, &tensor, &output);
}

TEST(one_reduction_is_one_stage)
{
    const char *source = "op f(a: T[n, m]) -> (b: T[n]) { b[i] = sum[k < m](a[i, k]) / m }";
    Graph *graph = assert_gives(source, "f32[2, 3] 1", "f32[2] 2 5");
    assert_string_equal(graph_string(graph), "op f(a: f32[n, m]) -> (b: f32[n]) {\n"
                                             "  b[i < n] = sum[k < m](a[i, k]) / f32(m)\n"
                                             "}\n");
    assert_string_equal(graph->inputs.items[0]->axes[1]->name, "m");
    assert_gives(source, "i8[1, 2] -3 -4", "i8[1] -4");
    assert_gives(source, "u64[0, 3]", "u64[0]");
}

TEST(dots_stand_for_any_axes)
{
    const char *source = "op f(a: T[..., m], b: T[..., m]) -> (out: T[...]) {\n"
                         "  d[..., k < m] = a[..., k] - b[..., k]\n"
                         "  out[...] = sum[k < m](d[..., k] * d[..., k]) / m\n"
                         "}";
    assert_gives(source, "f32[2] 1 4 | f32[2] 0 1", "f32[] 5");
    assert_gives(source, "f32[2, 1] 1 4 | f32[2, 1] 0 1", "f32[2] 1 9");
    assert_gives(source, "f32[2, 0, 3] | f32[2, 0, 3]", "f32[2, 0]");
    Graph *graph = assert_gives(source, "f16[2, 3, 1] | f16[2, 3, 1] 0 0 0 0 0 0", "f16[2, 3] 0 1 4 9 16 25");
    assert_string_equal(graph_find(graph, "out")->axes[0]->name, "rest");
    assert_int_equal(graph_find(graph, "d")->type, DTYPE_F32);
    assert_gives("op f(x: i32[n, ..., m]) -> (y: i32[m, ...], all: i32[]) {\n"
                 "  y[j, ...] = x[n - 1, ..., j]; all[] = sum[..., j < m](y[j, ...]) }",
                 "i32[2, 2, 1, 2, 2]", "i32[2, 2, 1, 2] 8 10 12 14 9 11 13 15 | i32[] 92");
}

TEST(rest_is_the_product_of_the_dots)
{
    const char *source = "op f(x: f32[..., m]) -> (y: f32[m], z: i64[rest]) {\n"
                         "  y[j] = sum[...](x[..., j]) / rest; z[i] = i }";
    assert_gives(source, "f32[2, 2, 1] 1", "f32[1] 2.5 | i64[4] 0 1 2 3");
    assert_gives(source, "f32[2] 1", "f32[2] 1 2 | i64[1] 0");
}

TEST(attributes_set_sizes)
{
    const char *source = "op f(x: f32[n], w: f32[r]; stride = 1, left = 0) -> (y: f32[len]) {\n"
                         "  require stride > 0\n"
                         "  let len = (n + 2 * left - r) / stride + 1\n"
                         "  y[i] = sum[k < r](pad(x[i * stride + k - left], 0) * w[k])\n"
                         "}";
    assert_gives(source, "f32[4] 1 | f32[2] 1 10", "f32[3] 21 32 43");
    assert_gives(source, "f32[4] 1 | f32[2] 1 10 | stride=2 | left=1", "f32[3] 10 32 4");
    assert_gives(source, "f32[1] | f32[2]", "f32[0]");
    assert_gives("op f(x: i8[c]; c: i64, twice = false) -> (y: i8[twice ? 2 * c : c]) { y[i] = x[i % c] }",
                 "i8[2] | c=2 | twice=true", "i8[4] 0 1 0 1");
    assert_gives("op f(x: f32[n]) -> (y: i64[n > 2 ? i64(sqrt(n)) : 1]) { y[i] = i }", "f32[10]",
                 "i64[3] 0 1 2");
}

TEST(a_float_attribute_stays_out_of_the_stages)
{
    const char *source = "op f(x: T[n]; by = -0.5) -> (y: T[n]) { require by != 0; y[i] = x[i] * (by * 2) }";
    const char *usual = graph_string(assert_gives(source, "f32[2] 1", "f32[2] -1 -2"));
    assert_string_equal(graph_string(assert_gives(source, "f32[2] 1 | by=3", "f32[2] 6 12")), usual);
    assert_gives(source, "f64[1] 1 | by=1.0e100", "f64[1] 2e+100");
}

TEST(weak_values_take_the_type_that_they_meet)
{
    assert_maps("x[i] + i / 2", "f32[3] 0 0 0", "f32[3] 0 0 1");
    assert_maps("x[i] + i / 2.0", "f32[3] 0 0 0", "f32[3] 0 0.5 1");
    assert_maps("x[i] * 100 + n", "i8[2] 1", "i8[2] 102 -54");
    assert_maps("(x[i] + 0.1) - x[i] > 0 ? 1 : 0", "f64[1] 1e10", "f64[1] 1");
    assert_maps("(x[i] + 0.1) - x[i] > 0 ? 1 : 0", "f32[1] 1e10", "f32[1] 0");
    assert_maps("T(f32(x[i]) * 1.5)", "u8[2] 3 200", "u8[2] 4 255");
}

TEST(sizes_and_indices_are_compared_exactly)
{
    assert_maps("x[i] < n * 150 ? 1 : 0", "u8[2] 200 3", "u8[2] 1 1");
    assert_maps("sum[b < 300](b == x[i] ? 1 : 0)", "u8[2] 200 3", "u8[2] 1 1");
    assert_maps("x[i] > i - 1 ? 1 : 0", "u32[2] 0 0", "u32[2] 1 0");
    assert_maps("i - 1 >= x[i] ? 1 : 0", "u64[3] 0 0 1e19", "u64[3] 0 1 0");
}

TEST(the_ends_of_integer_types_are_numbers)
{
    assert_maps("clamp(x[i], lowest(i8), highest(i8))", "f32[3] -300 0.5 300", "f32[3] -128 0.5 127");
    assert_maps("x[i] / (highest(i8) - lowest(i8))", "f32[1] 510", "f32[1] 2");
    assert_maps("x[i] * 11400714819323198485 / 4294967296", "u64[1] 1", "u64[1] 2654435769");
    assert_maps("highest(T) == 18446744073709551615 ? 1 : 0", "u64[1]", "u64[1] 1");
}

TEST(bools_have_extremes)
{
    assert_maps("max[k < i](x[k])", "bool[3] 0 1 0", "bool[3] 0 0 1");
    assert_maps("min[k < i](x[k])", "bool[3] 1 0 1", "bool[3] 1 1 0");
    assert_maps("min(max(x[i], i == 0), i < 3)", "bool[4] 0 0 1 1", "bool[4] 1 0 1 0");
    assert_maps("argmax[k < n](x[k] > 1)", "i64[3] 1 2 3", "i64[3] 1 1 1");
}

TEST(halves_round_only_where_told)
{
    assert_maps("x[i] + 1 + 1", "f16[1] 2048", "f16[1] 2050");
    assert_maps("f16(x[i] + 1) + 1", "f16[1] 2048", "f16[1] 2048");
    assert_gives("op f(x: bf16[]) -> (y: bf16[]) { t[] = x[] + 1; y[] = t[] + 1 }", "bf16[] 256",
                 "bf16[] 258");
}

TEST(operators_and_functions)
{
    assert_maps("-x[i] / 2 * 10 + x[i] % 3 - 1 - 1", "i32[2] 7 -7", "i32[2] -41 30");
    assert_maps("x[i] >= 1 && x[i] != 2 || !(x[i] > 0) ? 1 : x[i] == 2 ? 5 : 9", "i16[4]", "i16[4] 1 1 5 1");
    assert_maps("clamp(x[i], -1, 1) + abs(x[i]) + min(x[i], 0)", "f32[3] -3 0.5 3", "f32[3] -1 1 4");
    assert_maps("floor(x[i]) + ceil(x[i]) * 10 + round(x[i]) * 100", "f32[1] 2.5", "f32[1] 232");
    assert_maps("floor(x[i]) + ceil(x[i]) * 10 + round(x[i]) * 100", "i32[1] -2", "i32[1] -222");
    assert_maps("sqrt(pow(x[i], 2)) + log(exp(x[i]))", "f64[1] 3", "f64[1] 6");
    assert_maps("sigmoid(x[i]) + tanh(x[i]) + erf(x[i]) + sin(x[i]) + cos(x[i])", "f32[1] 0", "f32[1] 1.5");
    assert_maps("i == 0 ? lowest(T) : highest(T)", "i8[2]", "i8[2] -128 127");
    assert_maps("i == 0 ? lowest(T) : max(nan, -inf)", "f16[2]", "f16[2] -inf nan");
}

TEST(empty_reductions_give_their_identities)
{
    assert_maps("sum[k < 0](x[k + 9]) + prod[k < n - 5](x[k])", "f32[2]", "f32[2] 1 1");
    assert_maps("max[k < 0](x[k])", "f32[1]", "f32[1] -inf");
    assert_maps("min[k < 0](x[k])", "u8[1]", "u8[1] 255");
}

TEST(further_reductions_get_stages)
{
    Graph *graph = assert_maps("max[k < n](x[k] * i) - min[k < n](x[k])", "i32[3] 1", "i32[3] -1 2 5");
    assert_int_equal(graph_find(graph, "y/min")->rank, 0);
    assert_maps("sum[u < n](x[u] * max[v < n](x[v] * u + i))", "i32[2] 1", "i32[2] 4 7");
    assert_maps("i + 2 < n ? sum[k < 3](x[i + k]) : -1", "i32[4] 1", "i32[4] 6 9 -1 -1");
    assert_maps("sum[k < n](x[k]) > i ? max[k < n](x[k]) : 0", "i32[3] 0 1 1", "i32[3] 1 1 0");
    assert_maps("pad(x[sum[k < n](x[k]) + i], min[k < n](x[k]) - 1)", "i32[3] 0 1 1", "i32[3] 1 -1 -1");
    assert_maps("sum[k < i + 1](x[i - k])", "i32[4] 1", "i32[4] 1 3 6 10");
}

TEST(argmax_gives_the_first_extreme)
{
    const char *source = "op f(x: T[n, m]) -> (high: i64[n], low: i64[n]) {\n"
                         "  high[i] = argmax[k < m](x[i, k]); low[i] = argmin[k < m](x[i, k]) }";
    assert_gives(source, "f32[3, 3] 1 5 5  -inf -inf -inf  2 nan nan", "i64[3] 1 0 1 | i64[3] 0 0 1");
    assert_gives(source, "u8[1, 4] 3 255 0 0", "i64[1] 1 | i64[1] 2");
    assert_maps("x[argmax[k < i + 1](x[k])]", "f32[4] 2 1 4 3", "f32[4] 2 2 4 4");
}

TEST(indices_from_data_are_checked)
{
    const char *source = "op f(table: f32[v], ids: I[n]) -> (y: f32[n]) { y[i] = table[ids[i]] }";
    assert_gives(source, "f32[3] 10 | u8[2] 2 0", "f32[2] 12 10");
    const char *const bad[] = {"f32[3] | i64[1] 3", "f32[3] | i8[1] -1", "f32[0] | i32[1] 0"};
    for (int i = 0; i < COUNT_OF(bad); i++) {
        FunctionCall call = call_of(&arena, source, bad[i]);
        Graph *graph;
        Tensor *outputs;
        assert_fails(call_interpret(&arena, &call, &graph, &outputs), STATUS_INVALID_ARGUMENT,
                     "out of range");
    }
    assert_maps("pad(x[x[i]], 7)", "i32[3] -1 0 3", "i32[3] 7 -1 7");
    assert_maps("x[i] < n ? sum[k < 2](x[x[i]]) : 0", "i32[2] 1 9", "i32[2] 18 0");
}

TEST(proofs_use_conditions)
{
    assert_maps("i > 0 ? x[i - 1] : 0", "f32[3] 1", "f32[3] 0 1 2");
    assert_maps("i > 0 ? x[i - 1] : 0", "f32[1] 1", "f32[1] 0");
    assert_maps("i == 0 || i == n - 1 ? 0 : x[i - 1] + x[i + 1]", "f32[4] 1", "f32[4] 0 4 6 0");
    assert_maps("x[n - 1 - i] + x[min(i + 1, n - 1)] * 10 + x[(i + 1) % n] * 100", "f32[2] 1",
                "f32[2] 222 121");
    assert_gives("op f(a: i8[n], b: i8[m]) -> (y: i8[n + m]) { y[i] = i < n ? a[i] : b[i - n] }",
                 "i8[2] | i8[3] 7", "i8[5] 0 1 7 8 9");
    assert_gives("op f(x: i8[n, m]) -> (y: i8[n * m]) { y[i] = x[i / m, i % m] }", "i8[2, 2]",
                 "i8[4] 0 1 2 3");
}

TEST(an_index_that_is_neither_proved_nor_refuted_is_checked)
{
    assert_maps("i % 2 == 1 ? x[i - 1] : 0", "f32[4] 1", "f32[4] 0 1 0 3");
    assert_maps("i % 2 == 1 && x[i] > 2 ? x[i - 1] : 0", "f32[4] 1", "f32[4] 0 0 0 3");
    assert_maps("x[n - 1 - abs(n - 1 - abs(i - 2))]", "f32[5]", "f32[5] 2 1 0 1 2");
    Graph *graph = assert_maps("i % 2 == 0 ? x[i + 1] : x[i - 1]", "f32[4]", "f32[4] 1 0 3 2");
    assert_ok(run_again(graph, "f32[6]"));
    assert_fails(run_again(graph, "f32[5]"), STATUS_INVALID_ARGUMENT, "out of range");
}

TEST(a_proof_that_needs_sizes_records_them)
{
    Graph *graph = assert_maps("x[3]", "f32[5]", "f32[5] 3 3 3 3 3");
    assert_ok(run_again(graph, "f32[4]"));
    assert_fails(run_again(graph, "f32[3]"), STATUS_INVALID_ARGUMENT, "the graph needs");

    graph = assert_maps("i < 2 ? x[i * 3] : 0", "f32[4]", "f32[4] 0 3 0 0");
    assert_fails(run_again(graph, "f32[3]"), STATUS_INVALID_ARGUMENT, "the graph needs");

    graph = assert_maps("i > 0 ? x[i - 1] : 0", "f32[2] 1", "f32[2] 0 1");
    assert_ok(run_again(graph, "f32[100]"));
}

TEST(files_read_the_same_however_they_were_typed)
{
    assert_gives(
        "\xef\xbb\xbf# caf\xc3\xa9\r\nop\tf(\r\n  x: f32[n], # the input\r\n)\r\n-> (y: f32[n])\r\n{\r\n"
        "\u00a0\r\n\u00a0\tlet\u00a0half = .5;; y[i] = (x[i]\r\n * half) # halved\r\n}",
        "f32[1] 3", "f32[1] 1.5");
    assert_gives("op f(w: f32[w], let: f32[w]) -> (sum: f32[]) { sum[] = sum[op < w](w[op] * let[op]) }",
                 "f32[2] 1 | f32[2] 3", "f32[] 11");
}

TEST(signatures_are_listed)
{
    Signatures list;
    assert_ok(
        lang_describe(&arena,
                      source_of("op f(a: T[..., m], b: i8[m, 3]; eps = 1e-5, on = true) -> (y: i8[m + 1]) {\n"
                                "  y[i] = 0\n}\n"
                                "op g(x: f32[n]) -> (y: f32[n])\n"
                                "kernel g on cuda grid((n + 7) / 8) block(8) \"\"\" y[0] = '\"'; \"\"\"\n"
                                "schedule other.t on gpu { inline }"),
                      &list));
    assert_int_equal(list.count, 2);
    const Parameter *a = &list.items[0].inputs.items[0], *b = a + 1;
    assert_true(a->any_type && a->rank == ANY_RANK);
    assert_true(!b->any_type && b->type == DTYPE_I8 && b->shape[0] == ANY_SIZE && b->shape[1] == 3);
    assert_string_equal(b->size_names[0], "m");
    assert_null(list.items[0].outputs.items[0].size_names[0]);
    const Attribute *eps = &list.items[0].attributes.items[0], *on = eps + 1;
    assert_true(eps->kind == ATTRIBUTE_FLOAT && eps->real == 1e-5 && on->kind == ATTRIBUTE_BOOL &&
                on->integer);
}

/* Its examples are the blocks that name no language. Tests run from the repository's root. */
static const char *manual_examples(void)
{
    Bytes manual;
    assert_ok(file_read(&arena, "docs/language.md", 1 << 20, &manual));
    Text examples = {.arena = &arena};
    const char *open = strstr(manual.data, "```"), *close;
    for (; open && (close = strstr(open + 3, "```")); open = strstr(close + 3, "```")) {
        if (open[3] == '\n')
            text_append(&examples, open + 3, (size_t)(close - open - 3));
    }
    return text_string(&examples);
}

TEST(the_manuals_examples_run)
{
    static const char *const calls[][3] = {
        {"softmax", "f32[1, 2] 7 7", "f32[1, 2] 0.5 0.5"},
        {"window_sums", "f32[5] | width=3 | stride=2", "f32[2] 3 9"},
        {"mean_square", "f32[2] 1 3", "f32[] 5"},
        {"running_total", "i8[3] 1 4 -2", "i8[3] 1 5 3 | i64[] 1"},
        {"three_reads", "f32[2] 5 | i64[2] 1 0", "f32[2] 0 5 | f32[2] -inf 6 | f32[2] 6 5"},
        {"product", "f32[1, 2] 1 | f32[2, 1] 3", "f32[1, 1] 11"},
    };
    const char *source = manual_examples();
    Signatures signatures;
    assert_ok(lang_describe(&arena, source_of(source), &signatures));
    int with_kernels = 0; /* tests/integration/test_kernels.py runs those */
    FOR_EACH (signature, signatures)
        with_kernels += signature->has_kernels;
    assert_int_equal(signatures.count - with_kernels, COUNT_OF(calls));
    for (int i = 0; i < COUNT_OF(calls); i++) {
        FunctionCall call = call_of(&arena, source, calls[i][1]);
        call.name = calls[i][0];
        assert_call_gives(&call, calls[i][2]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_reduction_is_one_stage),
        cmocka_unit_test(dots_stand_for_any_axes),
        cmocka_unit_test(rest_is_the_product_of_the_dots),
        cmocka_unit_test(attributes_set_sizes),
        cmocka_unit_test(a_float_attribute_stays_out_of_the_stages),
        cmocka_unit_test(weak_values_take_the_type_that_they_meet),
        cmocka_unit_test(sizes_and_indices_are_compared_exactly),
        cmocka_unit_test(the_ends_of_integer_types_are_numbers),
        cmocka_unit_test(bools_have_extremes),
        cmocka_unit_test(halves_round_only_where_told),
        cmocka_unit_test(operators_and_functions),
        cmocka_unit_test(empty_reductions_give_their_identities),
        cmocka_unit_test(further_reductions_get_stages),
        cmocka_unit_test(argmax_gives_the_first_extreme),
        cmocka_unit_test(indices_from_data_are_checked),
        cmocka_unit_test(proofs_use_conditions),
        cmocka_unit_test(an_index_that_is_neither_proved_nor_refuted_is_checked),
        cmocka_unit_test(a_proof_that_needs_sizes_records_them),
        cmocka_unit_test(files_read_the_same_however_they_were_typed),
        cmocka_unit_test(signatures_are_listed),
        cmocka_unit_test(the_manuals_examples_run),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&arena);
    return failures;
}
