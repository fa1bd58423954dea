"""The functions that an ONNX model defines for itself."""

import numpy as np
import onnx.parser
import pytest

from harness import assert_agrees, assert_near, random_array, rejected

X = random_array(2, 3, 4)


def function(text, opset=18, overload=""):
    header = f'domain: "my", overload: "{overload}", opset_import: ["": {opset}, "my": 1]'
    return f"<{header}>\n{text}\n"


def model(nodes, *functions, opsets='"": 18, "my": 1'):
    graph = f"main (float[a, b, c] x) => (float[a, b, c] y) {{ {nodes} }}"
    return onnx.parser.parse_model(
        f"<ir_version: 10, opset_import: [{opsets}]>\n{graph}\n{''.join(functions)}"
    )


LEAK = function("Leak <slope: float = 0.5> (x) => (y) { t = Neg(x) y = LeakyRelu<alpha: float = @slope>(t) }")
BLOCK = function(
    """Block <first, second> (x) => (y, t) {
        t = my.Leak<slope: float = @first>(x)
        u = my.Leak<slope: float = @second>(t)
        y = Add(t, u)
    }"""
)
DOUBLINGS = [function(f"F{k} (x) => (y) {{ t = my.F{k + 1}(x) y = my.F{k + 1}(t) }}") for k in range(60)]

LIKE_THE_REFERENCE = {
    "nested": model(
        "t, u = my.Block<first=0.1>(x) v, w = my.Block<second=3.0>(t) y = Sum(u, v, w)", LEAK, BLOCK
    ),
    "overloads": model(
        "t = my.F:one(x) y = my.F:two(t)",
        function("F (x) => (y) { y = Exp(x) }", overload="one"),
        function("F (x) => (y) { y = Neg(x) }", overload="two"),
    ),
    "inside_and_around_subgraphs": model(
        """go = Constant<value=bool {1}>()
        y = If(go) <then_branch = a () => (float[a, b, c] p) { t = my.Choose<slope=0.1>(x) p = my.Choose(t) },
                    else_branch = b () => (float[a, b, c] q) { q = Neg(x) }>""",
        LEAK,
        function(
            """Choose <slope> (x) => (y) {
                total = ReduceSum<keepdims=0>(x) zero = Constant<value_float=0.0>() go = Less(total, zero)
                y = If(go) <then_branch = a () => (float[?,?,?] t) { t = my.Leak<slope: float = @slope>(x) },
                            else_branch = b () => (float[a, b, c] t) { u = Abs(x) t = Neg(u) }>
            }"""
        ),
    ),
    "optional_input": model(
        "high = Constant<value_float=0.5>() y = my.Bound(x, high)",
        function("Bound (x, high, low) => (y) { y = Clip(x, low, high) }"),
    ),
}
OTHERS = {
    "old_opset": model("y = my.Old(x)", function("Old (x) => (y) { y = Softmax(x) }", opset=11)),
    "only_functions": model("y = my.Block(x)", LEAK, BLOCK, opsets='"my": 1'),
    "mismatch": model("y = my.Square(x)", function("Square (x) => (z) { z = MatMul(x, x) }")),
}
REFUSED = {
    "recursion": (
        model(
            "y = my.A(x)", function("A (x) => (y) { y = my.B(x) }"), function("B (x) => (y) { y = my.A(x) }")
        ),
        "INVALID_ARGUMENT",
        "calls itself",
    ),
    "blow_up": (model("y = my.F0(x)", *DOUBLINGS), "RESOURCE_EXHAUSTED", "too many nodes"),
    "twice": (model("y = my.Leak(x)", LEAK, LEAK), "INVALID_ARGUMENT", "Leak is defined twice"),
    "extra_input": (model("y = my.Leak(x, x)", LEAK), "INVALID_ARGUMENT", "only 1 inputs"),
    "lacking": (model("y = my.F(x)", function("F (x) => (y) { y = Whirl(x) }")), "UNIMPLEMENTED", "Whirl"),
}


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    models = LIKE_THE_REFERENCE | OTHERS | {name: each for name, (each, _, _) in REFUSED.items()}
    return serve_for_module({f"{name}.onnx": each for name, each in models.items()})


@pytest.mark.parametrize("name", LIKE_THE_REFERENCE)
def test_agrees_with_onnx_runtime(daemon, name):
    assert_agrees(daemon.infer(name, {"x": X}), LIKE_THE_REFERENCE[name], {"x": X})


def test_a_function_keeps_its_opset(daemon):
    assert_near(daemon.infer("old_opset", {"x": X})["y"], np.exp(X) / np.exp(X).sum((1, 2), keepdims=True))


def test_the_graph_may_name_no_opset_and_leave_outputs_out(daemon):
    first = np.maximum(-X, -X / 2)
    assert_near(daemon.infer("only_functions", {"x": X})["y"], first + np.maximum(-first, -first / 2))


def test_a_message_names_the_call_and_the_node(daemon):
    with rejected("INVALID_ARGUMENT", 'node "y/z" (MatMul)'):
        daemon.infer("mismatch", {"x": X})


@pytest.mark.parametrize("name", REFUSED)
def test_refused_when_it_loads(daemon, name):
    _, code, phrase = REFUSED[name]
    with rejected(code, "did not load", phrase):
        daemon.infer(name, {"x": X})
