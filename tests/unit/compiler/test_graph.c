/* The printer, the verifier and the interpreter, on graphs that no front end would make. */
#include "tests/unit/compiler/checks.h"

#include "compiler/graph/interpret.h"
#include "compiler/graph/print.h"
#include "compiler/graph/verify.h"
#include "tests/unit/compiler/op_calls.h"

static Arena arena;

/* A graph with the input x: f32[3], and y[i < 3] declared but not yet defined. */
typedef struct {
    Graph *graph;
    Tensor input;
    Stage *x, *y;
    const Expr *i;
} Draft;

static Draft draft_new(void)
{
    Draft draft = {.graph = graph_new(&arena, "f"), .input = tensor_of(&arena, "f32[3] 10")};
    draft.input.name = "x";
    const Expr *size = graph_dim(draft.graph, "n", 3);
    draft.x = graph_input(draft.graph, &draft.input, &size, NULL);
    draft.y = graph_declare(draft.graph, "y", DTYPE_F32, 1, &size, (const char *[]){"i"});
    draft.i = draft.y->axes[0];
    return draft;
}

static const Expr *x_at(const Draft *draft, const Expr *index)
{
    return expr_load(draft->x, &index);
}

static Graph *finish(Draft *draft, const Expr *body)
{
    graph_define(draft->graph, draft->y, body);
    graph_output(draft->graph, "y", draft->y);
    return draft->graph;
}

static const char *printed(const char *value)
{
    const char *source = arena_format(&arena, "op f(x: f32[n]) -> (y: f32[n, n]) { y[i, j] = %s }", value);
    FunctionCall call = call_of(&arena, source, "f32[3]");
    Graph *graph;
    assert_ok(call_import(&arena, &call, &graph));
    return expr_string(graph->outputs.items[0].stage->body);
}

TEST(expressions_print_as_they_are_written)
{
    static const char *const values[] = {
        "x[i] - (x[j] - 1.0) * 0.1",
        "x[i] / (x[j] * x[i]) / -(x[j] + inf)",
        "x[n - i - 1]",
        "f32(j * 3 - i * 2 - 7)",
        "f32(-(i / 2) * 3)",
        "f32((i + j) / 2)",
        "(i < j || x[i] != x[j]) && !(x[i] < 1e+20) ? x[i] : j == 2 ? nan : max(x[i], x[j])",
        "prod[u < n, v < 2](x[u] + f32(v))",
    };
    for (int i = 0; i < COUNT_OF(values); i++)
        assert_string_equal(printed(values[i]), values[i]);
    assert_string_equal(printed("x[i64(x[i])]"), "x[checked(i64(x[i]), n)]");
}

TEST(heavy_sharing_is_neither_printed_nor_evaluated_in_full)
{
    Draft draft = draft_new();
    const Expr *value = x_at(&draft, draft.i);
    for (int i = 0; i < 100; i++)
        value = expr_max(value, expr_unary(EXPR_NEG, value));
    assert_in_range(strlen(expr_string(value)), 1, 50000);
    assert_contains(expr_string(value), "...");
    Tensor output;
    assert_ok(graph_verify(finish(&draft, value)));
    assert_ok(graph_interpret(draft.graph, &draft.input, &output));
    assert_string_equal(tensor_string(&arena, &output), "f32[3] 10 11 12");
}

TEST(the_verifier_names_the_broken_rule)
{
    Draft draft = draft_new();
    assert_fails(graph_verify(finish(&draft, expr_load(draft.y, &draft.i))), STATUS_INTERNAL,
                 "stage \"y\": a load must be of an earlier stage: y[i]");

    draft = draft_new();
    assert_fails(graph_verify(finish(&draft, expr_add(x_at(&draft, draft.i), draft.i))), STATUS_INTERNAL,
                 "operands must have one type");

    draft = draft_new();
    const Expr *k = expr_var("k", draft.i->extent), *sum = expr_reduce(EXPR_ADD, x_at(&draft, k), &k, 1);
    assert_fails(graph_verify(finish(&draft, expr_add(sum, x_at(&draft, k)))), STATUS_INTERNAL,
                 "outside its scope: k");

    draft = draft_new();
    k = expr_var("k", draft.i->extent);
    sum = expr_reduce(EXPR_ADD, x_at(&draft, k), &k, 1);
    assert_fails(graph_verify(finish(&draft, expr_add(sum, expr_reduce(EXPR_MAX, x_at(&draft, k), &k, 1)))),
                 STATUS_INTERNAL, "only one reduction");
}

TEST(the_interpreter_catches_a_stray_load)
{
    Draft draft = draft_new();
    Tensor output;
    finish(&draft, x_at(&draft, expr_add_by(draft.i, 1)));
    assert_fails(graph_interpret(draft.graph, &draft.input, &output), STATUS_INTERNAL,
                 "x[i + 1] reads index 3 of 3");
}

TEST(a_checked_index_may_count_from_the_end)
{
    Draft draft = draft_new();
    Tensor output, shorter = tensor_of(&arena, "f32[2]");
    finish(&draft,
           x_at(&draft, expr_checked(expr_add_by(expr_mul_by(draft.i, 2), -3), draft.i->extent, true)));
    assert_ok(graph_interpret(draft.graph, &draft.input, &output));
    assert_string_equal(tensor_string(&arena, &output), "f32[3] 10 12 11");
    assert_fails(graph_interpret(draft.graph, &shorter, &output), STATUS_INVALID_ARGUMENT,
                 "index -3 is out of range for a size of 2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(expressions_print_as_they_are_written),
        cmocka_unit_test(heavy_sharing_is_neither_printed_nor_evaluated_in_full),
        cmocka_unit_test(the_verifier_names_the_broken_rule),
        cmocka_unit_test(the_interpreter_catches_a_stray_load),
        cmocka_unit_test(a_checked_index_may_count_from_the_end),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&arena);
    return failures;
}
