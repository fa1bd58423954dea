"""ONNX nodes in the domain `computed`, which call ops."""

import numpy as np
import pytest

from harness import assert_near, infer_request, parse_model, random_array, rejected

X = {"x": np.float32([1, 2])}

OPS = """\
op affine(x: T[...]; scale = 1.0, shift = 0, negate = false) -> (y: T[...]) {
  y[...] = (negate ? -x[...] : x[...]) * scale + shift
}
op extremes(x: f32[n, m]) -> (low: f32[n], high: f32[n]) {
  low[i] = min[k < m](x[i, k])
  high[i] = max[k < m](x[i, k])
}
schedule extremes.low on cpu {
  parallel i
}
op differences(x: f32[n]; lag = 1) -> (y: f32[n - lag]) {
  require lag > 0
  y[i] = x[i + lag] - x[i]
}
op product(a: f32[m, p], b: f32[p, n]) -> (c: f32[m, n]) {
  doubled[i < m, k < p] = 2 * a[i, k]
  c[i, j] = sum[k < p](doubled[i, k] * b[k, j])
}
schedule product.c on cpu when n >= 8 {
  layout b as n / 8, p, n % 8
  split j by 8 into panel, lane
  reorder i, panel, k, lane
  vectorize lane
}
schedule product.doubled on cpu when n >= 8 {
  compute_at c.i
}
schedule product."b.packed" on cpu when n >= 8 {
  compute_root
}
"""


def vector_model(nodes):
    return parse_model(f"(float[n] x) => (float[m] y) {{ {nodes} }}")


def op_times(name, factor):
    return f"op {name}(x: f32[n]) -> (y: f32[n]) {{ y[i] = x[i] * {factor} }}\n"


def factor_of(daemon, name):
    return daemon.infer(name, X)["y"][0]


def listing(daemon, name):
    return daemon.query("models", name)[0]


CALLS_F = vector_model("y = computed.f(x)")


def test_one_plan_serves_every_size_of_a_call_of_any_rank(serve):
    model = parse_model(
        "(float[b, n, m] p, float[c, k, l] q) => (float[b, n] y)"
        "{ r = Relu(p)  e = computed.mse(r, q)  y = Sqrt(e) }"
    )
    daemon = serve({"distance.onnx": model})
    for shape in (2, 3, 9), (5, 4, 33):
        p, q = random_array(*shape), random_array(*shape, seed=1)
        expected = np.sqrt(((p.clip(0) - q) ** 2).mean(-1))
        assert_near(daemon.infer("distance", {"p": p, "q": q})["y"], expected)
    assert daemon.query("status")["plans_compiled"] == 1
    for other in (5, 4, 32), (5, 3, 33):
        with rejected("INVALID_ARGUMENT", 'node "e" (mse)', "mse.op:", 'input "b" of mse'):
            daemon.infer("distance", {"p": p, "q": random_array(*other)})
    for shape in (1, 1, 1), (0, 2, 3):
        ones = np.ones(shape, np.float32)
        assert_near(daemon.infer("distance", {"p": ones, "q": -ones})["y"], np.full(shape[:2], 2, np.float32))


def test_a_call_fuses_with_its_neighbours_or_is_one_node(serve):
    op = "op f(x: f32[n]) -> (y: f32[n]) { d[i < n] = x[i] + 1; y[i] = d[i] * 3 }"
    daemon = serve({"f.op": op, "m.onnx": vector_model("r = Relu(x)  s = computed.f(r)  y = Neg(s)")})
    assert daemon.query("run", "m", "x=f32[100]")["kernels"] == 1
    assert daemon.query("run", "m", "x=f32[100]", "--no-fuse")["kernels"] == 3
    for fuse in True, False:
        assert daemon.infer("m", X, fuse=fuse)["y"].tolist() == [-6, -9]


def test_each_node_sets_its_own_attributes(serve):
    nodes = """a = computed.affine<scale=0.5, shift=3>(x)
               b = computed.affine<negate=1, scale=2>(a)
               y = computed.differences<lag=2>(b)"""
    daemon = serve({"ops.op": OPS, "m.onnx": vector_model(nodes)})
    for length in 2, 3, 40:
        x = random_array(length)
        assert_near(daemon.infer("m", {"x": x})["y"], x[:-2] - x[2:])


def test_a_node_may_leave_outputs_unused(serve):
    header = "(float[n, m] x) => (float[n] y)"
    daemon = serve(
        {
            "ops.op": OPS,
            "both.onnx": parse_model(header + "{ a, b = computed.extremes(x)  y = Sub(b, a) }"),
            "first.onnx": parse_model(header + "{ y = computed.extremes(x) }"),
            "second.onnx": parse_model(header + "{ a, y = computed.extremes(x) }"),
        }
    )
    x = random_array(5, 7)
    for name, expected in {"both": np.ptp(x, 1), "first": x.min(1), "second": x.max(1)}.items():
        assert_near(daemon.infer(name, {"x": x})["y"], expected)


def test_the_ops_own_schedule_follows_it_into_the_model(serve):
    weights = {"w": random_array(6, 20), "v": random_array(20, 4)}
    nodes = "{ h = computed.product(x, w)  y = computed.product(h, v) }"
    daemon = serve(
        {"ops.op": OPS, "m.onnx": parse_model("(float[n, 6] x) => (float[n, 4] y)" + nodes, weights)}
    )
    x = random_array(5, 6)
    expected = 4 * x @ weights["w"] @ weights["v"]
    assert_near(daemon.infer("m", {"x": x})["y"], expected)
    explain = ["explain", "m", "x=f32[5,6]", "--stage", "schedule"]
    printed = daemon.computectl(*explain).stdout
    assert "# from ops.op:19\nschedule m.h on cpu {\n  layout w as i1 / 8, i0, i1 % 8\n" in printed
    assert 'schedule m."h.doubled" on cpu {\n  compute_at h.i\n' in printed
    assert "# automatic\nschedule m.y on" in printed

    daemon.write("again.op", printed)
    assert "ops.op" not in daemon.computectl(*explain, "--schedule", "again.op").stdout
    assert_near(daemon.run("m", {"x": x}, "--schedule", "again.op")["y"], expected)


@pytest.mark.parametrize(
    ("nodes", "phrases"),
    [
        ("y = computed.differences<lag=0>(x)", ["ops.op:12:", "lag is 0"]),
        ("y = computed.differences<lag=3>(x)", ["ops.op:11:", "negative"]),
        ("y = computed.differences<lag=1.5>(x)", ["ops.op:11:", "expected an integer"]),
        ("y = computed.differences<gap=1>(x)", ["ops.op:11:", 'no attribute "gap"']),
        ("y = computed.differences(x, x)", ["ops.op:11:", "takes 1 input, not 2"]),
        ("y, z = computed.differences(x)", ["ops.op:11:", "gives 1 output, not 2"]),
        ('y = computed.differences<lag="one">(x)', ["did not load", "expected int or float"]),
    ],
)
def test_an_error_names_the_node_and_the_ops_line(serve, nodes, phrases):
    daemon = serve({"ops.op": OPS, "m.onnx": vector_model(nodes)})
    with rejected("INVALID_ARGUMENT", 'node "y" (differences)', *phrases):
        daemon.infer("m", X)


def test_missing_ops_are_named_when_the_model_loads(serve):
    model = vector_model("t = computed.f(x)  y = computed.g(t)")
    daemon = serve({"a.onnx": model})
    assert listing(daemon, "a")["state"] == "failed"
    with rejected("UNIMPLEMENTED", "computed.f", "computed.g"):
        daemon.infer("a", X)
    assert "computed.g" in daemon.computectl("load", daemon.write("mine.onnx", model), expect=1).stderr
    daemon.write("models/z.op", op_times("f", 2) + op_times("g", 3))
    daemon.computectl("reload")
    assert factor_of(daemon, "a") == 6


def test_missing_ops_and_operators_are_named_together(serve):
    model = vector_model("s = computed.softmax(x)  t = Absent(s)  y = computed.f(t)")
    daemon = serve({"m.onnx": model})
    with rejected("UNIMPLEMENTED", "not implemented: operator Absent, operator computed.f"):
        daemon.infer("m", X)
    daemon.computectl("load", daemon.write("f.op", op_times("f", 2)))
    refusal = daemon.computectl("load", daemon.write("m.onnx", model), expect=1).stderr
    assert refusal.endswith("not implemented: operator Absent\n")


def test_only_an_uploaded_model_sees_uploaded_ops(serve):
    daemon = serve({"public.onnx": CALLS_F, "f.op": op_times("f", 2)})
    daemon.computectl("load", daemon.write("mine.onnx", CALLS_F))
    daemon.computectl("load", daemon.write("f.op", op_times("f", 3)))
    daemon.computectl("reload")
    assert (factor_of(daemon, "public"), factor_of(daemon, "mine")) == (2, 3)
    assert daemon.run("mine.onnx", X)["y"][0] == 3
    daemon.computectl("unload", "f")
    assert factor_of(daemon, "mine") == 2


def test_model_dir_hides_a_built_in_op_from_models(serve):
    model = vector_model("y = computed.row_sum(x)")
    assert factor_of(serve({"m.onnx": model, "z.op": op_times("row_sum", 5)}), "m") == 5


def test_a_model_that_loses_its_op_keeps_serving_and_says_why(serve):
    daemon = serve({"public.onnx": CALLS_F, "f.op": op_times("f", 2)})
    daemon.computectl("load", daemon.write("mine.onnx", CALLS_F))
    (daemon.folder / "models/f.op").unlink()
    daemon.computectl("reload")
    for name in "public", "mine":
        assert factor_of(daemon, name) == 2 and "computed.f" in listing(daemon, name)["reason"]
    daemon.write("models/f.op", op_times("f", 4))
    daemon.computectl("reload")
    for name in "public", "mine":
        assert (factor_of(daemon, name), listing(daemon, name)["reason"]) == (4, "")


def test_a_call_finishes_on_the_op_that_admitted_it(serve, toolchain):
    daemon = serve({"m.onnx": CALLS_F, "f.op": op_times("f", 2)}, environment=toolchain.environment)
    with toolchain.paused():
        call = daemon.stub.ModelInfer.future(infer_request("m", X))
        toolchain.await_call()
        daemon.write("models/f.op", op_times("f", 3))
        daemon.computectl("reload")
    assert np.frombuffer(call.result().raw_output_contents[0], np.float32).tolist() == [2, 4]
    assert factor_of(daemon, "m") == 3
    daemon.computectl("reload")
    assert (factor_of(daemon, "m"), daemon.query("status")["plans_compiled"]) == (3, 2)


def test_a_node_calls_a_hand_written_kernel(serve):
    op = '''op f(x: T[..., n]; gain = 1.0) -> (y: T[..., n])
            kernel f on cpu """for (long i = 0; i < rest * n; i++) y[i] = gain * x[rest * n - 1 - i];"""'''
    nodes = "r = Relu(x)  s = computed.f<gain=2.0>(r)  t = computed.f<gain=3.0>(s)  y = Add(s, t)"
    daemon = serve({"f.op": op, "m.onnx": vector_model(nodes)})
    for length in 3, 50:
        x = random_array(length)
        assert_near(daemon.infer("m", {"x": x})["y"], 2 * x.clip(0)[::-1] + 6 * x.clip(0))


def test_an_ops_body_or_kernel_can_decide_a_shape(serve):
    model = parse_model("(float[n] x) => (float[n] y) { s = Shape(x)  t = computed.f(s)  y = Reshape(x, t) }")
    header = "op f(x: i64[n]) -> (y: i64[n])"
    daemon = serve({"m.onnx": model, "f.op": header + " { y[i] = x[i] }"})
    assert factor_of(daemon, "m") == 1
    daemon.write("models/f.op", header + '\nkernel f on cpu """y[0] = x[0];"""')
    daemon.computectl("reload")
    assert factor_of(daemon, "m") == 1
