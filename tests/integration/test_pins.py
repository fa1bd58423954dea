"""Nodes pinned to another device: how a function is cut, and that its answers stay right."""

import random

import numpy as np
import pytest

from harness import GraphBuilder, assert_agrees, assert_near, parse_model, random_array, rejected
from harness.gpus import gpu_environment
from harness.kept import call_request, message_classes
from harness.mock_cuda import MockCuda
from harness.networks import image_inputs, minilm, resnet18, token_inputs

TWO_CPUS = [{"backend": "cpu"}, {"backend": "cpu"}]
X = random_array(5, 6)

DIAMOND = parse_model(
    """(float[n, m] x) => (float[n, m] y, float[n, m] right, float[n, m] x, float[k, m] stacked) {
        top = Relu(x)  left = Neg(top)  right = Tanh(top)  y = Add(left, right)
        both = Concat<axis=0>(left, x)  stacked = Abs(both) }"""
)
# Taken in the order written, these would change device five times.
BRAID = parse_model(
    """(float[n, m] x) => (float[n, m] y) {
        a1 = Relu(x)  b1 = Neg(x)  a2 = Tanh(a1)  b2 = Abs(b1)
        a3 = Neg(a2)  b3 = Add(b2, a3)  y = Tanh(b3) }"""
)
SIDE = parse_model(
    """(float[n, m] x) => (float[n, m] y) {
        early = Relu(x)  side = Tanh(x)  far = Neg(early)  y = Add(side, far) }"""
)
WEIGHTED = parse_model(
    """(float[n, 6] x) => (float[n, 6] y) { v = Tanh(w)  a = Mul(x, v)  b = Add(a, v)  y = Sub(b, v) }""",
    {"w": random_array(6)},
)
OPS = """
op centre(x: f32[n, m]) -> (y: f32[n, m]) {
  square[i < n, j < m] = x[i, j] * x[i, j]
  total[i < n] = sum[k < m](square[i, k])
  y[i, j] = x[i, j] - total[i]
}

op spread(x: T[..., m]; scale = 1.0) -> (top: T[...], y: T[..., m]) {
  top[...] = max[k < m](x[..., k])
  y[..., j] = (top[...] - x[..., j]) * scale
}

op which(x: f32[n, m]) -> (y: f32[n, m], unused: f32[n], z: f32[n, m])
kernel which on cpu \"\"\"
  for (long i = 0; i < n * m; i++) y[i] = x[i] + 100, z[i] = -x[i];
\"\"\"
kernel which on cuda grid(1) block(1) \"\"\"
  for (long i = 0; i < n * m; i++) y[i] = x[i] + 200, z[i] = -x[i];
\"\"\"

op host_only(x: f32[n, m]) -> (y: f32[n, m])
kernel host_only on cpu \"\"\"
  for (long i = 0; i < n * m; i++) y[i] = 2 * x[i];
\"\"\"
"""
CENTRED = X - (X * X).sum(1, keepdims=True)
KERNELS = parse_model(
    """(float[n, m] x) => (float[n, m] y) {
        a = Abs(x)  b, none, c = computed.which(a)  d = computed.host_only(c)  y = Add(b, d) }"""
)
RESHAPED = parse_model(
    """(float[n, m] x, int64[2] shape) => (int64[a] y) {
        t = Tanh(x)  r = Reshape(t, shape)  y = ArgMax<axis=1, keepdims=0>(r) }"""
)
MODELS = {
    "reshaped.onnx": RESHAPED,
    "diamond.onnx": DIAMOND,
    "braid.onnx": BRAID,
    "side.onnx": SIDE,
    "weighted.onnx": WEIGHTED,
    "kernels.onnx": KERNELS,
    "ops.op": OPS,
}


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    return serve_for_module(MODELS, devices=TWO_CPUS)


def assert_agrees_pinned(daemon, name, model, inputs, *pins, device="cpu:0"):
    outputs = daemon.infer(name, inputs, device=device, compute_place="\n".join(pins))
    assert_agrees(outputs, model, inputs)


def report(daemon, function, *pins, options=("--device", "cpu:0")):
    """What `run --log-placement` says, with the placement as a dictionary."""
    places = [f"--place={pin}" for pin in pins]
    result = daemon.query("run", function, "x=f32[5,6]", *options, *places, "--log-placement")
    return result | {"placement": {node["node"]: node["device"] for node in result["placement"]}}


def pinned_nodes(result, device="cpu:1"):
    return [node for node, place in result["placement"].items() if place == device]


# ---- The cut ----


@pytest.mark.parametrize("pins", [["left"], ["top", "right"], ["both"], ["*"]])
def test_a_diamond_with_several_outputs(daemon, pins):
    assert_agrees_pinned(daemon, "diamond", DIAMOND, {"x": X}, *(f"{pin}=cpu:1" for pin in pins))


def test_a_new_size_compiles_nothing(daemon):
    assert_agrees_pinned(daemon, "diamond", DIAMOND, {"x": X}, "both=cpu:1")
    before = daemon.query("status")["plans_compiled"]
    for shape in [(7, 6), (3, 5)]:
        assert_agrees_pinned(daemon, "diamond", DIAMOND, {"x": random_array(*shape)}, "both=cpu:1")
    assert daemon.query("status")["plans_compiled"] == before


def test_empty_tensors_cross(daemon):
    assert_agrees_pinned(daemon, "diamond", DIAMOND, {"x": random_array(0, 6)}, "left=cpu:1")


def test_there_are_few_segments_and_each_is_fused(daemon):
    assert report(daemon, "braid", "b?=cpu:1")["kernels"] == 3
    assert report(daemon, "braid", "b?=cpu:0")["kernels"] == 1
    assert_agrees_pinned(daemon, "braid", BRAID, {"x": X}, "b?=cpu:1")


def test_a_stage_waits_to_be_fused_with_its_reader(daemon):
    assert report(daemon, "side", "far=cpu:1")["kernels"] == 3


def test_what_depends_only_on_weights_goes_where_it_is_read(daemon):
    result = report(daemon, "weighted", "v=cpu:1")
    assert (result["kernels"], pinned_nodes(result)) == (1, [])
    assert report(daemon, "weighted", "b=cpu:1")["kernels"] == 3
    assert_agrees_pinned(daemon, "weighted", WEIGHTED, {"x": X}, "b=cpu:1")


def test_an_ops_statements_are_its_nodes(daemon):
    assert pinned_nodes(report(daemon, "centre", "total=cpu:1")) == ["total"]
    assert_near(daemon.run("centre", {"x": X}, "--place", "total=cpu:1")["y"], CENTRED)


def test_an_output_with_any_rank_crosses(daemon):
    x = random_array(2, 3, 4)
    outputs = daemon.infer("spread", {"x": x}, scale=3.0, compute_place="top=cpu:1")
    assert_near(outputs["top"], x.max(2))
    assert_near(outputs["y"], (x.max(2, keepdims=True) - x) * 3)


def test_an_input_may_decide_a_later_segments_shape(daemon):
    for shape in [(3, 10), (10, 3)]:
        assert_agrees_pinned(daemon, "reshaped", RESHAPED, {"x": X, "shape": np.array(shape)}, "r=cpu:1")


def test_there_is_a_limit_to_the_segments(daemon):
    graph = GraphBuilder()
    value = graph.input("x", [2])
    for _ in range(513):
        value = graph.node("Neg", graph.node("Tanh", value))
    graph.output("y", value, [2])
    path = daemon.write("long.onnx", graph.model())
    assert "1024 times" in daemon.computectl("run", path, "x=f32[2]", "--place=neg*=cpu:1", expect=1).stderr


def test_hand_written_kernels_cross(daemon):
    assert_near(daemon.infer("kernels", {"x": X}, compute_place="b=cpu:1")["y"], 100 - abs(X))
    assert pinned_nodes(report(daemon, "which", "z=cpu:1")) == ["which"]


# ---- Schedules ----


@pytest.mark.parametrize("directive", ["inline", "compute_at total.i"])
def test_a_block_that_the_cut_rules_out_is_passed_over(daemon, directive):
    schedule = f"schedule centre.square on cpu {{\n{directive}\n}}\nschedule centre.total on cpu {{\n}}\n"
    outputs = daemon.infer("centre", {"x": X}, compute_place="total=cpu:1", compute_schedule=schedule)
    assert_near(outputs["y"], CENTRED)


def test_given_blocks_apply_in_each_segment(daemon):
    stored = daemon.write("stored.schedule", "schedule braid.b1 on cpu {\ncompute_root\n}\n")
    options = ("--device", "cpu:0", "--schedule", stored)
    assert report(daemon, "braid", "b?=cpu:1", options=options)["kernels"] == 4
    for block, phrase in [("b3 on cpu {\nunroll nothing\n}", "nothing"), ("b9 on cpu {\n}", 'no stage "b9"')]:
        with rejected("INVALID_ARGUMENT", phrase):
            daemon.infer(
                "braid", {"x": X}, compute_place="b?=cpu:1", compute_schedule=f"schedule braid.{block}"
            )


# ---- Pins ----


def test_placement_is_listed_without_pins(daemon):
    result = report(daemon, "side", options=("--device", "cpu:1"))
    assert pinned_nodes(result) == ["early", "side", "far", "y"]
    assert "placement" not in daemon.query("run", "side", "x=f32[5,6]")
    printed = daemon.computectl("run", "side", "x=f32[5,6]", "--place", "far=cpu:1", "--log-placement").stdout
    assert ["far", "cpu:1"] in [line.split() for line in printed.splitlines()]


def test_later_pins_win_and_the_main_device_is_reported(daemon):
    result = report(daemon, "braid", "*=/device:CPU:1", "a?=cpu:0", "y=cpu:0")
    assert (result["device"], pinned_nodes(result)) == ("cpu:0", ["b1", "b2", "b3"])


def test_a_node_is_found_by_its_name_or_else_by_its_output(daemon):
    graph = GraphBuilder()
    graph.output("y", graph.node("Neg", graph.node("Relu", graph.input("x", ["n", "m"]))), None)
    path = daemon.write("named.onnx", graph.model())
    assert pinned_nodes(report(daemon, path, "neg_*=cpu:1")) == ["neg_1"]
    assert pinned_nodes(report(daemon, path, "y=cpu:1")) == ["neg_1"]


def test_bad_pins_are_refused(daemon):
    with rejected("INVALID_ARGUMENT", 'no node matches "erly"', 'nearest is "early"'):
        daemon.infer("side", {"x": X}, compute_place="erly=cpu:1")
    with rejected("NOT_FOUND", 'no device "cpu:7"'):
        daemon.infer("side", {"x": X}, compute_place="far=cpu:7")
    for pin in ["far", "=cpu:1", "far="]:
        with rejected("INVALID_ARGUMENT", "GLOB=DEVICE"):
            daemon.infer("side", {"x": X}, compute_place=pin)
        assert "GLOB=DEVICE" in daemon.computectl("run", "side", "--place", pin, expect=2).stderr
    with rejected("UNIMPLEMENTED", "kept tensors"):
        daemon.stub.ModelInfer(call_request("side", {"x": X}, compute_place="far=cpu:1", compute_keep=True))


def test_explain_refuses_pins(daemon):
    assert "--place" in daemon.computectl("explain", "side", "--place", "far=cpu:1", expect=2).stderr
    request = message_classes()["compute.v1.ExplainRequest"]()
    request.call.ParseFromString(
        call_request("side", {"x": X}, compute_place="far=cpu:1").SerializeToString()
    )
    with rejected("UNIMPLEMENTED", "compute_place"):
        daemon.channel.unary_unary("/compute.v1.Compute/Explain")(request.SerializeToString())


def test_a_soft_pin_falls_back_to_the_main_device(daemon):
    result = report(daemon, "side", "far=cuda", options=("--device", "cpu:1", "--soft-placement"))
    assert (result["kernels"], len(pinned_nodes(result))) == (1, 4)


# ---- Other kinds of device ----


@pytest.fixture(scope="module")
def mock(tmp_path_factory):
    return MockCuda(tmp_path_factory.mktemp("mock"))


@pytest.fixture(scope="module")
def with_card(serve_for_module, mock):
    devices = [{"backend": "cpu"}, {"backend": "cuda"}]
    return serve_for_module(MODELS, devices=devices, environment=mock.environment)


@pytest.mark.gpu
def test_each_node_has_its_own_devices_kernel(with_card, mock):
    launches = mock.count("launch")
    outputs = with_card.infer("kernels", {"x": X}, device="cpu:0", compute_place="b=cuda")
    assert_near(outputs["y"], 200 - abs(X))
    assert mock.count("launch") == launches + 1
    assert_near(with_card.infer("kernels", {"x": X}, compute_place="d=cpu")["y"], 200 - abs(X))
    assert not mock.complaints


@pytest.mark.gpu
def test_soft_placement_moves_only_the_device_that_cannot_compile_it(with_card):
    with rejected("UNIMPLEMENTED", "no kernel for cuda"):
        with_card.infer("kernels", {"x": X}, device="cpu", compute_place="d=cuda")
    soft = ("--soft-placement", "--device")
    assert not pinned_nodes(report(with_card, "kernels", "d=cuda", options=(*soft, "cpu")), "cuda:0")
    result = report(with_card, "kernels", "a=cpu", options=(*soft, "cuda"))
    assert (result["device"], pinned_nodes(result, "cuda:0")) == ("cpu:0", [])


@pytest.mark.gpu
@pytest.mark.long
@pytest.mark.parametrize("shape", [(5, 6), (0, 6)])
def test_a_cpu_and_opencl(serve, shape):
    daemon = serve(MODELS, devices=[{"backend": "cpu"}, {"backend": "opencl"}])
    inputs = {"x": random_array(*shape)}
    assert_agrees_pinned(daemon, "diamond", DIAMOND, inputs, "left=opencl")
    assert_agrees_pinned(daemon, "weighted", WEIGHTED, inputs, "b=cpu", device="opencl")


# ---- At length ----


@pytest.mark.long
def test_whole_networks(serve, tmp_path):
    models = {"resnet": resnet18(), "minilm": minilm("batch", "length")}
    daemon = serve(
        {f"{name}.onnx": model for name, model in models.items()},
        devices=[*TWO_CPUS, {"backend": "cuda"}],
        environment=gpu_environment("mock", tmp_path),
    )
    assert_agrees_pinned(daemon, "resnet", models["resnet"], image_inputs(), "conv_2?=cpu:1", "gemm_*=cuda")
    assert_agrees_pinned(daemon, "minilm", models["minilm"], token_inputs(1, 16), "softmax_*=cpu:1")
    compiled = daemon.query("status")["kernels_compiled"]
    assert_agrees_pinned(daemon, "minilm", models["minilm"], token_inputs(1, 19), "softmax_*=cpu:1")
    assert daemon.query("status")["kernels_compiled"] == compiled


def random_model(chance):
    graph = GraphBuilder()
    values = [graph.input("x", ["n", 6]), graph.weight(1, 6)]
    for _ in range(12):
        a, b = chance.choice(values[-4:]), chance.choice(values)
        match chance.randrange(5):
            case 0:
                values.append(graph.node("MatMul", a, graph.weight(6, 6, scale=0.3)))
            case 1:
                values.append(graph.node(chance.choice(["Softmax", "Tanh", "Relu"]), a))
            case 2:
                values.append(graph.node("ReduceMax", a, axes=[0]))
            case _:
                values.append(graph.node(chance.choice(["Add", "Sub", "Max"]), a, b))
    for number, value in enumerate([values[-1], *chance.sample(values[2:-1], 2)]):
        graph.output(f"y{number}", value, None)
    return graph.model()


@pytest.mark.long
def test_random_graphs_on_three_devices(serve):
    models = {f"m{seed}": random_model(random.Random(seed)) for seed in range(25)}
    devices = [*TWO_CPUS, {"backend": "cpu", "isa": "generic"}]
    daemon = serve({f"{name}.onnx": model for name, model in models.items()}, devices=devices)
    chance = random.Random(0)
    for name, model in models.items():
        pins = [f"{node.name}=cpu:{chance.randrange(3)}" for node in model.graph.node]
        for rows in (5, 9):
            assert_agrees_pinned(daemon, name, model, {"x": random_array(rows, 6)}, *pins)
