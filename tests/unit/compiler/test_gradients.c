/* Gradients of ops in f64, through the reference interpreter, against central differences. */
#include <math.h>

#include "compiler/gradient/differentiate.h"
#include "compiler/graph/interpret.h"
#include "compiler/graph/routine.h"
#include "compiler/graph/verify.h"
#include "compiler/schedule/automatic/contraction.h"
#include "compiler/schedule/passes.h"
#include "tests/unit/compiler/checks.h"
#include "tests/unit/compiler/op_calls.h"

typedef enum { ANY_FORM, NO_SCATTER, CONTRACTIONS } Form;

/* Each result is `sin(v)`, so that the elements of `v` get different gradients. */
static const struct {
    const char *signature, *statements, *arguments;
    Form form;
} cases[] = {
    {"(a: f64[m, p], b: f64[p, n]) -> (y: f64[m, n])", "v[i < m, j < n] = sum[k < p](a[i, k] * b[k, j])",
     "f64[3, 4] | f64[4, 5]", CONTRACTIONS},
    {"(x: f64[n], w: f64[r]) -> (y: f64[n])", "v[i < n] = sum[k < r](pad(x[i + k - 1], 0) * w[k])",
     "f64[9] | f64[3]", CONTRACTIONS},
    {"(x: f64[n], w: f64[r]) -> (y: f64[n / 2])",
     "v[i < n / 2] = sum[k < r](pad(x[2 * i + k - 1], 0) * w[k])", "f64[11] | f64[5]", CONTRACTIONS},
    {"(x: f64[n], w: f64[3]) -> (y: f64[n / 3])",
     "v[i < n / 3] = sum[k < 3](pad(x[3 * i + 2 * k - 2], 0.5) * w[k])", "f64[13] | f64[3]", NO_SCATTER},
    {"(x: f64[n], w: f64[3]) -> (y: f64[n / 2])",
     "p[i < n + 3] = pad(x[i - 2], 0)\nv[i < n / 2] = sum[k < 3](p[2 * i + k] * w[k])", "f64[11] | f64[3]",
     CONTRACTIONS},
    {"(x: f64[6, n], w: f64[4, 3, 2]) -> (y: f64[4, n - 1])",
     "v[o < 4, i < n - 1] = sum[c < 3, k < 2](x[o / 2 * 3 + c, i + k] * w[o, c, k])",
     "f64[6, 5] | f64[4, 3, 2]", NO_SCATTER},
    {"(x: f64[n]) -> (y: f64[n / 2])", "v[i < n / 2] = max[k < 3](pad(x[2 * i + k], -inf))", "f64[11]",
     NO_SCATTER},
    {"(x: f64[n]) -> (y: f64[n / 2])", "v[i < n / 2] = min[k < 2](x[2 * i + k] * x[2 * i + k])", "f64[9]",
     NO_SCATTER},
    {"(x: f64[m, n]) -> (y: f64[m])", "v[i < m] = prod[k < n](k == i ? 0 * x[i, k] : x[i, k])", "f64[5, 3]",
     NO_SCATTER},
    {"(x: f64[m, n]) -> (y: f64[m * n])", "v[i < m * n] = x[i / n, i % n]", "f64[3, 4]", NO_SCATTER},
    {"(x: f64[2, 3, 4]) -> (y: f64[4, 6])",
     "v[i < 4, j < 6] = x[(i * 6 + j) / 12, (i * 6 + j) / 4 % 3, (i * 6 + j) % 4]", "f64[2, 3, 4]",
     NO_SCATTER},
    {"(x: f64[n]) -> (y: f64[3 * n])", "v[i < 3 * n] = x[i % n] * x[i / 3] + x[(i + 1) % n]", "f64[4]",
     NO_SCATTER},
    {"(x: f64[n, n]) -> (y: f64[n])", "v[i < n] = x[i, i] * x[n - 1 - i, 0] + x[1, 1]", "f64[4, 4]",
     NO_SCATTER},
    {"(a: f64[m], b: f64[n]) -> (y: f64[m + n])", "v[i < m + n] = i < m ? a[i] * a[i] : exp(b[i - m])",
     "f64[3] | f64[4]", NO_SCATTER},
    {"(x: f64[n]) -> (y: f64[n])", "v[i < n] = x[i] > 0 ? sqrt(x[i]) + log(x[i]) : erf(x[i]) * cos(x[i])",
     "f64[12]", NO_SCATTER},
    {"(a: f64[n], b: f64[n]) -> (y: f64[n])",
     "v[i < n] = pow(abs(a[i]), b[i]) / (2 + tanh(b[i])) - max(a[i], b[i]) + a[i] % b[i] + "
     "sigmoid(floor(a[i]) + b[i])",
     "f64[9] | f64[9]", NO_SCATTER},
    {"(x: f64[m, n]) -> (y: f64[m])", "v[i < m] = sqrt(sum[k < n](x[i, k] * x[i, k])) * x[i, 0]", "f64[3, 4]",
     NO_SCATTER},
    {"(x: f64[n]) -> (y: f64[n])", "v[i < n] = sum[k < n](k <= i ? x[i - k] * x[k] : 0)", "f64[5]",
     NO_SCATTER},
    {"(x: f64[n]) -> (y: f64[n + 4])", "v[i < n + 4] = x[clamp(i - 2, 0, n - 1)]", "f64[5]", ANY_FORM},
    {"(x: f64[m, n], ids: i64[p]) -> (y: f64[p, n])", "v[i < p, j < n] = x[ids[i], j]",
     "f64[4, 3] | i64[5] 3 0 3 1 3", ANY_FORM},
    {"(x: f64[m, n]) -> (y: f64[m])", "v[i < m] = sum[k < n](x[i, k])", "f64[3, 0]", NO_SCATTER},
};

static double total_of(Graph *graph, const Tensor *inputs)
{
    Tensor output;
    assert_ok(graph_interpret(graph, inputs, &output));
    double total = 0;
    for (int64_t i = 0; i < tensor_count(&output); i++)
        total += ((const double *)output.data)[i];
    return total;
}

static Graph *gradient_graph(Arena *arena, const FunctionCall *call)
{
    Graph *graph;
    assert_ok(call_import(arena, call, &graph));
    Stages wanted = {0};
    FOR_EACH (input, graph->inputs)
        if ((*input)->type == DTYPE_F64)
            LIST_PUSH(arena, wanted, *input);
    Stage *gradients[2];
    assert_ok(graph_differentiate(graph, graph->outputs.items[0].stage, wanted, gradients));
    graph->outputs.count = 0;
    for (int i = 0; i < wanted.count; i++)
        graph_output(graph, gradients[i]->name, gradients[i]);
    settle_outputs(graph);
    assert_ok(graph_verify(graph));
    return graph;
}

static void check_form(const Graph *graph, Form form)
{
    FOR_EACH (stage, graph->stages) {
        const Expr *loads[2];
        assert_true(form == ANY_FORM || !(*stage)->call);
        assert_true(form != CONTRACTIONS || !stage_reduction(*stage) || find_operands(*stage, loads));
    }
}

static void check_case(Arena *arena, int number)
{
    const double step = 1e-6;
    const char *axes =
        strstr(cases[number].statements, ", j <") || strstr(cases[number].statements, "[o <") ? "i, j" : "i";
    const char *source = arena_format(arena, "op f%s {\n%s\ny[%s] = sin(v[%s])\n}", cases[number].signature,
                                      cases[number].statements, axes, axes);
    FunctionCall call = call_of(arena, source, cases[number].arguments);
    for (int input = 0; input < call.input_count && call.inputs[input].type == DTYPE_F64; input++)
        for (int64_t i = 0; i < tensor_count(&call.inputs[input]); i++)
            ((double *)call.inputs[input].data)[i] = 1.5 * sin(7.3 * (double)(i * i + 1) + input);
    Graph *forward, *backward = gradient_graph(arena, &call);
    assert_ok(call_import(arena, &call, &forward));
    check_form(backward, cases[number].form);
    Tensor gradients[2];
    assert_ok(graph_interpret(backward, call.inputs, gradients));
    for (int input = 0; input < backward->outputs.count; input++) {
        for (int64_t i = 0; i < tensor_count(&call.inputs[input]); i++) {
            double *element = (double *)call.inputs[input].data + i, middle = *element;
            *element = middle + step;
            double above = total_of(forward, call.inputs);
            *element = middle - step;
            double slope = (above - total_of(forward, call.inputs)) / (2 * step),
                   got = ((const double *)gradients[input].data)[i];
            *element = middle;
            if (!(fabs(got - slope) <= 1e-6 * (1 + fabs(slope))))
                fail_msg("%s\nelement %d of input %d: got %g, and the slope is %g", source, (int)i, input,
                         got, slope);
        }
    }
}

static void gradients_match_differences(void **state)
{
    (void)state;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Arena arena = {0};
        check_case(&arena, i);
        arena_free(&arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(gradients_match_differences)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
