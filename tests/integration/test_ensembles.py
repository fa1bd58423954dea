"""Triton's ensembles, each of which is compiled as one graph."""

import os

import numpy as np
import onnx
import pytest

from harness import infer_request, rejected
from harness.models import parse_model, random_array
from harness.repository import chain, ensemble, index, step, tensor, times

X = {"x": np.array([1, 2, 3], np.float32)}
W = random_array(3, 4)
XY = ({"x": "x"}, {"y": "y"})
BRANCH = """(float[n] x) => (float[n] y) {
    sum = ReduceSum<keepdims=0>(x)
    is_large = Greater(sum, w)
    y = If(is_large) <then_branch = a () => (float[n] r) { r = Mul(x, w) },
                      else_branch = b () => (float[n] r) { r = Neg(x) }>
}"""
OLD_SOFTMAX = parse_model("(float[n, 2, 2] x) => (float[n, 2, 2] y) { y = Softmax(x) }", opset=11)
CUBES = tensor("input", "x", [-1, 2, 2]) + tensor("output", "y", [-1, 2, 2])
REFUSALS = {
    "missing": (chain("two", "absent"), "step 2 (absent): model_dir has no such model"),
    "version": (ensemble(step("two", *XY, version=7)), "no version 7"),
    "foreign": (chain("python"), "step 1 (python)", '"python"', "in the client"),
    "outer": (chain("foreign"), "step 1 (foreign)", '"python"'),
    "ping": (chain("pong"), "cycle"),
    "pong": (chain("two", "ping"), "cycle"),
    "knot": (ensemble(step("two", {"x": "y"}, {"y": "t"}), step("two", {"x": "t"}, {"y": "y"})), "cycle"),
    "typo": (ensemble(step("two", {"x": "xx"}, {"y": "y"})), '"xx" is neither an input'),
    "key": (ensemble(step("two", {"q": "x"}, {"y": "y"})), 'the key "q"'),
    "unmapped": (ensemble(step("two", {}, {"y": "y"})), 'input "x": expected one entry'),
    "twice": (ensemble(step("two", *XY), step("three", *XY)), '"y" has two sources'),
    "unmade": (ensemble(step("two", {"x": "x"}, {"y": "t"})), 'output "y"'),
    "shape": (chain("old"), 'expected f32[-1, 2, 2], but the tensor "x" is f32[-1]'),
    "large": ("max_batch_size: 9\n" + chain("dense"), "max_batch_size is 8"),
}
CONFIGS = {
    "six": chain("two", "three"),
    "nested": chain("six", "two", "six"),
    "diamond": ensemble(
        step("plus", {"a": "left", "b": "right"}, {"c": "y"}),
        step("two", {"x": "x"}, {"y": "left"}),
        step("six", {"x": "x"}, {"y": "right"}),
    ),
    "branching": chain("two", "branch", "three"),
    "inner_old": ensemble(step("old", *XY), tensors=CUBES),
    "outer_old": ensemble(step("inner_old", *XY), tensors=CUBES),
    "one_row": ensemble(step("dense", *XY), tensors=tensor("input", "x", [3]) + tensor("output", "y", [4])),
    "one_bare_row": ensemble(
        step("bare", *XY), tensors=tensor("input", "x", [3]) + tensor("output", "y", [3])
    ),
    "rows": "max_batch_size: 4\n"
    + ensemble(step("dense", *XY), tensors=tensor("input", "x", [3]) + tensor("output", "y", [4])),
    "python": 'backend: "python"',
    "dense": "max_batch_size: 8\n" + tensor("input", "x", [3]) + tensor("output", "y", [4]),
} | {name: config for name, (config, *_) in REFUSALS.items()}
SMALL = {"two/1/model.onnx": times(2), "three.onnx": times(3)}
SMALL |= {f"{name}/config.pbtxt": CONFIGS[name] for name in ("six", "nested")}


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    dense = parse_model("(float[n, 3] x) => (float[n, 4] y) { y = MatMul(x, w) }", {"w": W})
    onnx.external_data_helper.set_external_data(dense.graph.initializer[0], "weights")
    dense.graph.initializer[0].ClearField("raw_data")
    return serve_for_module(
        {
            **SMALL,
            "plus.op": "op plus(a: f32[n], b: f32[n]) -> (c: f32[n]) { c[i] = a[i] + b[i] }",
            "branch.onnx": parse_model(BRANCH, {"w": np.float32(10)}),
            "bare/1/model.onnx": times(2, "[n, 3]"),
            "old.onnx": OLD_SOFTMAX,
            "dense/1/model.onnx": dense,
            "dense/1/weights": W.tobytes(),
            **{f"{name}/config.pbtxt": config for name, config in CONFIGS.items()},
        }
    )


@pytest.mark.parametrize("name, factor", [("six", 6), ("nested", 72), ("diamond", 8)])
def test_the_steps_fuse_into_one_kernel(daemon, name, factor):
    response = daemon.stub.ModelInfer(infer_request(name, X))
    assert response.raw_output_contents[0] == (factor * X["x"]).tobytes()
    assert response.parameters["compute_launches"].int64_param == 1


def test_a_step_may_branch_on_its_data(daemon):
    assert daemon.infer("branching", X)["y"].tolist() == [60, 120, 180]
    assert daemon.infer("branching", {"x": X["x"][:2]})["y"].tolist() == [-6, -12]


def test_each_step_keeps_its_opset(daemon):
    y = daemon.infer("outer_old", {"x": np.zeros((1, 2, 2), np.float32)})["y"]
    assert y.ravel().tolist() == [0.25] * 4


def test_a_step_that_batches_has_external_weights(daemon):
    x = random_array(4, 3)
    np.testing.assert_allclose(daemon.infer("rows", {"x": x})["y"], x @ W, atol=1e-5, strict=True)
    np.testing.assert_allclose(daemon.infer("one_row", {"x": x[0]})["y"], x[0] @ W, atol=1e-5, strict=True)


def test_a_step_with_no_configuration_may_batch(daemon):
    assert daemon.infer("one_bare_row", X)["y"].tolist() == [2, 4, 6]


def test_its_configuration_lists_its_steps(daemon):
    config = daemon.client.get_model_config("six").config
    assert config.platform == daemon.client.get_model_metadata("six").platform == "ensemble"
    steps = [(one.model_name, dict(one.input_map)) for one in config.ensemble_scheduling.step]
    assert steps == [("two", {"x": "x"}), ("three", {"x": "t0"})]


@pytest.mark.parametrize("name", REFUSALS)
def test_what_cannot_be_joined_says_why(daemon, name):
    ((_, state, reason),) = index(daemon, name)
    assert state == "UNAVAILABLE" and all(phrase in reason for phrase in REFUSALS[name][1:]), reason


def test_steps_count_an_ensembles_requests_but_not_its_time(serve):
    daemon = serve(SMALL)
    daemon.infer("nested", X)
    records = {record.name: record for record in daemon.client.get_inference_statistics().model_stats}
    assert records["nested"].inference_stats.queue.count == 1 and records["nested"].inference_stats.success.ns
    for name, uses in {"six": 2, "two": 3, "three": 2}.items():
        queue = records[name].inference_stats.queue
        assert (records[name].inference_count, queue.count, queue.ns) == (uses, uses, 0)


def test_an_ensemble_follows_its_steps(serve):
    daemon = serve(SMALL)
    daemon.write("models/two/2/model.onnx", times(1))
    daemon.write("models/three.onnx", times(5))
    daemon.client.load_model("two")
    assert daemon.infer("nested", X)["y"][0] == 9
    daemon.computectl("reload")
    assert daemon.infer("nested", X)["y"][0] == 25
    daemon.write("models/three.onnx", b"junk")
    daemon.computectl("reload")
    assert daemon.infer("nested", X)["y"][0] == 25 and "three" in index(daemon, "nested")[0][2]

    daemon.write("models/three.onnx", times(3))
    daemon.client.unload_model("three")
    assert index(daemon, "nested") == [("1", "UNAVAILABLE", "its step three is unloaded")]
    daemon.client.load_model("three")
    assert daemon.infer("nested", X)["y"][0] == 9

    def ready():
        return [name for name in ("two", "three", "six", "nested") if daemon.client.is_model_ready(name)]

    daemon.client.unload_model("nested", unload_dependents=True)
    assert ready() == []
    daemon.client.load_model("six")
    assert ready() == ["two", "three", "six"]


def test_an_ensemble_shows_nothing_of_steps_that_its_caller_may_not_see(serve):
    me = {"users": [os.getuid()], "models": ["six", "two", "broken"]}
    daemon = serve(SMALL | {"broken/config.pbtxt": chain("secret")}, clients={"me": me})
    daemon.computectl("load", daemon.write("two.onnx", times(100)))
    assert daemon.infer("six", X)["y"][0] == 6
    steps = daemon.client.get_model_config("six").config.ensemble_scheduling.step
    assert [one.model_name for one in steps] == ["two"]
    with rejected("NOT_FOUND"):
        daemon.infer("three", X)
    for key, value in {
        "gradients": "step2/w",
        "place": "step2/*=cpu:0",
        "schedule": "x",
        "guard": True,
    }.items():
        with rejected("PERMISSION_DENIED", "only run it"):
            daemon.infer("six", X, **{f"compute_{key}": value})
    for command in ["explain"], ["bench", "--profile"]:
        assert (
            "only run it" in daemon.computectl(*command, "six", *daemon.input_arguments(X), expect=1).stderr
        )
    daemon.computectl("bench", "six", *daemon.input_arguments(X))
    with rejected("NOT_FOUND", "the daemon's log has it"):
        daemon.infer("broken", X)
    assert "secret" not in str(daemon.query("models")) + str(index(daemon, "broken"))
    assert "secret" in daemon.log
