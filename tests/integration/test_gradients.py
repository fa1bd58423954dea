"""Gradients of operators, built-in ops and the language against finite differences, and refusals."""

import itertools
import re

import numpy as np
import pytest
from gradient_cases import CASES, CHECKED_APART, LANGUAGE, WITHOUT_GRADIENT

from harness import ROOT, assert_near, parse_model, random_array, rejected
from harness.slopes import Batch, find_wrong_gradients

LIBRARY = {path.name: path.read_text() for path in (ROOT / "library").glob("*.op")}
FORMS = {"f32": (np.float32, False, 1e-4), "open": (np.float32, True, 1e-4), "f16": (np.float16, False, 1e-2)}
SAMPLE = [
    ("cpu", "gathers", "f32"),
    ("cpu", "transposed_convolutions", "f32"),
    ("opencl", "structures", "f16"),
]

KERNEL_ONLY = '''
op opaque(x: f32[n]) -> (y: f32[n])
kernel opaque on cpu """ for (long i = 0; i < n; i++) y[i] = 3 * x[i]; """
'''


def runs():
    """PoCL takes half a second over each kernel, so only a few families run there in every form."""
    for run in itertools.product(["cpu", "opencl"], CASES, FORMS):
        backend, family, form = run
        has_every_form = backend == "cpu" or family in ("transposed_convolutions", "products", "structures")
        if form == "f16" if family == "f16_only" else form == "f32" or has_every_form:
            yield pytest.param(*run, marks=[] if run in SAMPLE else [pytest.mark.long])


@pytest.fixture(scope="module")
def interpreter(serve_for_module):
    """Its convolution takes f64 too."""
    wide = LIBRARY["conv2d_nc1hwc0.op"].replace("f16[", "T[")
    return serve_for_module({"language.op": LANGUAGE, "conv2d_nc1hwc0.op": wide})


@pytest.fixture(scope="module")
def cpu(serve_for_module):
    return serve_for_module({"language.op": LANGUAGE, "opaque.op": KERNEL_ONLY})


@pytest.fixture(scope="module")
def opencl(serve_for_module):
    hasty = {"POCL_EXTRA_BUILD_FLAGS": "-cl-opt-disable", "POCL_WORK_GROUP_METHOD": "loops"}
    return serve_for_module({"language.op": LANGUAGE}, devices=[{"backend": "opencl"}], environment=hasty)


@pytest.mark.parametrize(("backend", "family", "form"), list(runs()))
def test_gradients_match_differences(request, interpreter, backend, family, form):
    dtype, is_open, tolerance = FORMS[form]
    wrong = []
    for opset in {case.opset for case in CASES[family]}:
        batch = Batch([case for case in CASES[family] if case.opset == opset], dtype, is_open)
        wrong += find_wrong_gradients(request.getfixturevalue(backend), interpreter, batch, tolerance)
    assert not wrong, "\n".join(wrong)


def test_every_operator_is_checked_or_excused():
    table = (ROOT / "docs/operators.md").read_text().split("<!--")[1]
    known = set(re.findall(r"^\|[^|]*\| ([\w.]+) \|", table, re.MULTILINE)) - {"Operator"}
    known |= {
        f"computed.{name}"
        for name in re.findall(r"^op (\w+)", "\n".join([LANGUAGE, *LIBRARY.values()]), re.M)
    }
    checked = set(CHECKED_APART.split()).union(
        *(case.operators() for cases in CASES.values() for case in cases)
    )
    excused = set(" ".join(WITHOUT_GRADIENT.values()).split())
    assert checked | excused == known
    assert not checked & excused


def differentiate(daemon, graph, names, inputs, weights=None):
    daemon.computectl("load", daemon.write("m.onnx", parse_model(graph, weights)))
    return daemon.infer("m", inputs, compute_gradients="\n".join(names))


@pytest.mark.parametrize("condition", [False, True])
def test_only_the_branch_that_is_taken_has_a_gradient(cpu, condition):
    graph = """(float[n] a, float[n] b, bool c) => (float[n] y) {
        y = If(c) <then_branch = yes () => (t) { t = Mul(a, a) },
                   else_branch = no () => (e) { e = Mul(a, b) }>
    }"""
    a, b = random_array(5), random_array(5, seed=1)
    got = differentiate(cpu, graph, ["a", "b"], {"a": a, "b": b, "c": np.array(condition)})
    assert_near(got["a.grad"], 2 * a if condition else b)
    assert_near(got["b.grad"], 0 * a if condition else a)


def test_short_loops_have_gradients(cpu):
    graph = """(float[3] a, float[4, 3] b) => (float[3] y) {
        turns = Constant<value_int=2>()
        power = Loop(turns, , a) <body = turn (int64 i, bool on, p) => (bool again, q) {
            again = Identity(on) q = Mul(p, a) }>
        last, all = Scan(power, b) <num_scan_inputs = 1, body = step (s, row) => (t, seen) {
            t = Mul(s, row) seen = Identity(t) }>
        y = Einsum<equation="ij->j">(all)
    }"""
    a, b = random_array(3), random_array(4, 3)
    got, products = differentiate(cpu, graph, ["a", "b"], {"a": a, "b": b}), b.cumprod(0)
    assert_near(got["a.grad"], 3 * a**2 * products.sum(0))
    assert_near(got["b.grad"], a**3 * products[::-1].cumsum(0)[::-1] / b)


def test_a_loop_that_may_end_early_has_none(cpu):
    graph = """(float a) => (float y) {
        turns = Constant<value_int=2>()
        on = Constant<value = bool {1}>()
        y = Loop(turns, on, a) <body = turn (int64 i, bool c, p) => (bool again, q) {
            q = Mul(p, a) again = Less(q, a) }>
    }"""
    with rejected("UNIMPLEMENTED", "loops that may end early"):
        differentiate(cpu, graph, ["a"], {"a": np.array(2, np.float32)})


def test_run_gives_the_gradient_of_a_weight(cpu):
    x, w = random_array(4, 3), random_array(3, 2)
    model = parse_model("(float[n, 3] x) => (float[n, 2] y) { y = MatMul(x, w) }", {"w": w})
    got = cpu.run(str(cpu.write("dense.onnx", model)), {"x": x}, "--grad", "w,x")
    assert_near(got["y"], x @ w)
    assert_near(got["w.grad"], x.T @ np.ones((4, 2)))
    assert_near(got["x.grad"], np.ones((4, 2)) @ w.T)


@pytest.mark.long
def test_a_kernel_off_the_path_and_an_op_with_a_schedule_run(cpu):
    graph = "(float[n] a, float[n] b) => (float[n] y) { t = computed.opaque(a) y = Mul(t, b) }"
    a = random_array(5)
    assert_near(differentiate(cpu, graph, ["b"], {"a": a, "b": a})["b.grad"], 3 * a)
    a, b = random_array(3, 5), random_array(5, 4)
    got = cpu.infer("scheduled", {"a": a, "b": b}, compute_gradients="b")
    assert_near(got["b.grad"], np.tanh(a).T @ np.exp(np.tanh(a) @ b / 4) / 4)


STEPS = 'reaches "y" only through steps'
LOOPS = "no gradient through long loops"
REFUSALS = [
    ("y = Neg(x)", "absent", "INVALID_ARGUMENT", 'no input or weight "absent"'),
    ("t = Neg(x) y = Neg(t)", "t", "INVALID_ARGUMENT", 'no input or weight "t"'),
    ("y = Gather(x, k)", "k", "INVALID_ARGUMENT", '"k" is i64'),
    ("y = Neg(x)", "x\nx", "INVALID_ARGUMENT", "each once"),
    ("y = ArgMax(x)", "x", "INVALID_ARGUMENT", '"y" is i64'),
    *((f"y = {name}(x)", "x", "INVALID_ARGUMENT", STEPS) for name in ("Floor", "Round", "Sign", "Hardmax")),
    ("t = Cast<to=6>(x) y = Cast<to=1>(t)", "x", "INVALID_ARGUMENT", STEPS),
    ("t = Reshape(x, k) y = computed.opaque(t)", "x", "INVALID_ARGUMENT", "give it a body"),
    ("y = Unique(x)", "x", "UNIMPLEMENTED", LOOPS),
    (
        "r = Constant<value_ints=[43, 1, 1]>() t = Tile(x, r) y = RNN<hidden_size=2>(t, w, w)",
        "w",
        "UNIMPLEMENTED",
        LOOPS,
    ),
]


@pytest.mark.parametrize(("nodes", "name", "code", "phrase"), REFUSALS)
def test_a_gradient_that_does_not_exist_is_an_error(cpu, nodes, name, code, phrase):
    graph = f"(float[3, 1, 2] x, int64[1] k) => (y) {{ {nodes} }}"
    with rejected(code, phrase):
        differentiate(
            cpu,
            graph,
            [name],
            {"x": random_array(3, 1, 2), "k": np.int64([-1])},
            {"w": random_array(1, 2, 2)},
        )
