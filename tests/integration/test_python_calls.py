"""The Python client: loading functions, calling them, and tensors that stay on a device."""

import asyncio
import gc
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import pytest

import compute_client
from compute_client import InvalidArgumentError, NotFoundError, Parameter
from harness import ROOT, assert_near, eventually, parse_model, random_array
from harness.kept import KeptTensors
from harness.python_client import EXAMPLES, client_environment, run_python

pytestmark = pytest.mark.usefixtures("no_client_settings")

OPS = """
op scale(x: f32[n]; by = 2.0, negate = false, keep = 0) -> (y: f32[n]) {
  y[i] = x[i] * (negate ? -by : by) + keep
}
op pair(a: f32[n], device: i32[n]) -> (index: f32[n], total: i32[]) {
  index[i] = a[i] * a[i]
  total[] = sum[k < n](device[k])
}
"""
X = np.float32([1, 2, 3])


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    return serve_for_module({"ops.op": OPS, "broken.op": "op broken("}, devices=[{"backend": "cpu"}] * 2)


@pytest.fixture
def client(daemon):
    with compute_client.connect(daemon.address) as connected:
        yield connected


def handles(daemon):
    return set(KeptTensors(daemon).listing())


class Foreign:
    """An array of another library, which offers nothing but DLPack."""

    def __init__(self, source, device=(1, 0)):
        self.__dlpack__, self.__dlpack_device__ = source.__dlpack__, lambda: device


# ---- Calls ----


def test_from_source_to_a_kept_tensor(daemon, monkeypatch):
    monkeypatch.setenv("COMPUTED_ADDRESS", daemon.address)
    x, g, b = random_array(4, 8), random_array(8), random_array(8, seed=1)
    centred = x - x.mean(1, keepdims=True)

    c = compute_client.connect()
    f = c.load(source=(ROOT / "library/layer_norm.op").read_text())["layer_norm"]
    assert_near(f(x=x, g=g, b=b, eps=0.5), centred / np.sqrt(x.var(1, keepdims=True) + 0.5) * g + b)
    with c.device("cpu:1"):
        t = f.run({"x": c.put(x), "g": g, "b": b}, keep=True)
    assert (t.device, t.shape, t.dtype) == ("cpu:1", (4, 8), np.float32)
    assert_near(t.numpy(), centred / np.sqrt(x.var(1, keepdims=True) + 1e-5) * g + b)
    t.free()
    eventually(lambda: not handles(daemon))


def test_the_custom_op_example(daemon):
    example = EXAMPLES / "custom_op.py"
    printed = run_python(client_environment(daemon), example)
    assert np.allclose(np.float32(printed.replace("[", " ").replace("]", " ").split()), [0.2, 14, 1, -10])
    assert example.read_text() in (ROOT / "docs/python.md").read_text()


def test_inputs_and_attributes_in_every_spelling(client):
    scale = client.function("scale")
    assert scale(X).tolist() == scale(x=X).tolist() == scale([1, 2, 3]).tolist() == [2, 4, 6]
    assert scale(X, by=np.float32(3), negate=np.True_).tolist() == [-3, -6, -9]
    assert scale.run({"x": X}, by=3).tolist() == scale.run({"x": X, "by": 3}).tolist() == [3, 6, 9]
    assert scale(X, keep=1).tolist() == scale.run({"x": X, "keep": 1}).tolist() == [3, 5, 7]
    assert scale(np.arange(6, dtype=">f4")[::-2]).tolist() == [10, 6, 2]
    assert scale([]).shape == (0,)
    assert scale(X).flags.writeable


def test_every_option_reaches_the_daemon(client):
    scale = client.function("scale")
    options = {"precision": "f32", "timeout": 60, "priority": "low", "fuse": False, "guard": True}
    assert scale.run({"x": X}, keep=True, device="cuda:7", soft_placement=True, **options).device[:3] == "cpu"
    assert scale(X, place={"*": "cpu:1"}).tolist() == [2, 4, 6]
    with pytest.raises(NotFoundError, match="cpu:9"):
        scale(X, place={"*": "cpu:9"})
    with pytest.raises(InvalidArgumentError, match="infinity"):
        scale([3e38], check_numerics=True)
    with pytest.raises(InvalidArgumentError, match=r":1:\d+"):
        scale(X, schedule="schedule {")
    with pytest.raises(compute_client.DeadlineExceededError):
        client.function("softmax")(random_array(3, 5), timeout=1e-6)


def test_several_outputs_are_a_named_tuple(client):
    pair = client.function("pair")
    index, total = outputs = pair(X, device=[4, 5, 6])
    assert (index.tolist(), total.shape, total) == ([1, 4, 9], (), 15)
    assert outputs.index is outputs["index"] is outputs[0] is index
    assert outputs._fields == tuple(pickle.loads(pickle.dumps(outputs))._asdict()) == ("index", "total")
    assert pair(X, [4, 5, 6], outputs="total") == 15
    mixed = pair(X, [4, 5, 6], keep=["index"])
    assert (type(mixed.index), type(mixed.total)) == (compute_client.Tensor, np.ndarray)


def test_any_output_name_gives_a_field():
    outputs = compute_client.Outputs({"a/b": 0, "a_b": 1, "class": 2, "12": 3, "_fields": 4})
    assert outputs._fields == ("a_b_", "a_b", "class_", "output_12", "output__fields")
    assert (outputs.a_b, outputs["a/b"], outputs.output_12) == (1, 0, 3)


@pytest.mark.parametrize(
    ("inputs", "named", "message"),
    [
        ([np.float64(X)], {}, r'input "x" of scale: expected f32\[n\], got f64\[3\]'),
        ([], {}, '"x"'),
        ([X], {"z": X}, '"z"'),
        ([X], {"bye": 3}, r'no input or attribute "bye" \(it has x, by, negate, keep\)'),
        ([X], {"x": X}, '"x" is given twice'),
        ([X, X], {}, "takes 1 inputs, got 2"),
        ([X], {"by": X}, 'parameter "by": expected one plain value'),
        ([X], {"by": 1 << 70}, 'parameter "by"'),
        ([X], {"priority": 1}, "priority: expected one of high, normal, low"),
        ([X], {"timeout": -1}, "timeout: expected a positive number"),
        ([X.astype(complex)], {}, 'input "x": expected one of .* got complex128'),
        ([None], {}, 'input "x": expected one of'),
        ([Foreign(X, device=(2, 0))], {}, "copy it to the host first"),
    ],
)
def test_a_bad_call_says_what_to_change(client, inputs, named, message):
    with pytest.raises(InvalidArgumentError, match=message):
        client.function("scale")(*inputs, **named)


def test_a_list_never_loses_a_value_to_its_input_type(client):
    with pytest.raises(InvalidArgumentError, match="got f64"):
        client.function("pair")([1], [1.5])
    with pytest.raises(InvalidArgumentError, match="does not fit in int32"):
        client.function("pair")([1], [1 << 40])


def test_an_error_carries_the_daemons_message(client, daemon):
    with pytest.raises(NotFoundError) as caught:
        client.function("absent")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.code, copy.message) == ("NOT_FOUND", str(caught.value))
    assert copy.message in daemon.computectl("models", "absent", expect=1).stderr
    with pytest.raises(InvalidArgumentError, match=r"broken\.op:1:"):
        client.function("broken")
    with pytest.raises(InvalidArgumentError, match=r"mine\.op:1:"):
        client.load(source="op (", name="mine")


def test_gradients(client):
    pair, inputs = client.function("pair"), {"a": X, "device": np.int32([4, 5, 6])}
    assert {name: value.tolist() for name, value in pair.gradients(inputs).items()} == {"a": [2, 4, 6]}
    outputs = pair.run(inputs, grad="a")
    assert (outputs.total, outputs.a_grad.tolist()) == (15, [2, 4, 6])
    assert pair.gradients(inputs, ["a"], keep=True)["a"].numpy().tolist() == [2, 4, 6]
    with pytest.raises(InvalidArgumentError, match="device"):
        pair.gradients(inputs, "device")
    weighted = parse_model("(float[3] x) => (float[3] y) { y = Mul(x, w) }", {"w": 5 * X})
    assert client.load(weighted, name="weighted").gradients({"x": X}, "w")["w"].tolist() == [1, 2, 3]


def test_explain_and_bench(client, daemon):
    scale, huge = client.function("scale"), np.broadcast_to(np.float32(0), (1 << 32,))
    printed = daemon.query("explain", "scale", f"x=f32[{1 << 32}]", "--stage", "loops")["text"]
    assert scale.explain({"x": huge}, stage="loops") == printed
    assert "__global__" in scale.explain({"x": X}, stage="source", target="cuda:sm_90")
    assert "digraph" in scale.explain({"x": X}, stage="graph", format="dot")
    with pytest.raises(compute_client.ResourceExhaustedError, match=r"put\(\)"):
        scale(huge)
    timed = scale.bench({"x": X}, runs=5, device="cpu:1")
    assert (timed.runs, timed.device, timed.launches, timed.profile) == (5, "cpu:1", 1, ())
    assert timed.min_ms <= timed.median_ms <= timed.max_ms


@pytest.mark.long
def test_a_profile(client):
    (launch,) = client.function("scale").bench({"x": X}, runs=5, profile=True).profile
    assert (launch.nodes, launch.calls, launch.share) == (("y",), 1, 1)


# ---- Loading ----


def test_a_file_of_several_ops(client, daemon):
    module = client.load(daemon.write("two.op", OPS), temporary=True)
    assert list(module) == ["scale", "pair"]
    assert module["scale"].inputs == {"x": Parameter("x", np.dtype("f4"), ("n",))}
    assert module["scale"].attributes == {"by": 2, "negate": False, "keep": 0}
    assert client.function("softmax").inputs["x"] == Parameter("x", None, None)
    assert module["scale"].name not in client.functions()
    assert module["scale"](X).tolist() == [2, 4, 6]
    with pytest.raises(InvalidArgumentError, match="defines scale, pair; pick one"):
        module(X)
    with pytest.raises(NotFoundError, match="it has scale, pair"):
        module["absent"]


def test_uploads_last_until_unloaded(client):
    first = client.load(source="op first(x: f32[n]) -> (y: f32[n]) { y[i] = -x[i] }")
    client.load(source="op second(x: f32[n]) -> (y: f32[n]) { y[i] = x[i] }")
    assert {"first", "second"} <= set(client.functions())
    client.unload(first)
    with pytest.raises(NotFoundError):
        first(X)
    with pytest.raises(InvalidArgumentError, match="source="):
        client.load(OPS)


def save_with_external_weights(folder, weights):
    model = parse_model(
        "(float[n] x) => (float[n] y) { y = Sum(x, a, b) }", {"a": weights, "b": -2 * weights}
    )
    folder.mkdir()
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False)
    return folder / "m.onnx"


def test_a_model_takes_its_external_files_along(client, tmp_path):
    weights = random_array(300_000)
    model = client.load(save_with_external_weights(tmp_path / "model", weights))
    assert model.name == model["m"].name == "m"
    assert not model(weights).any()


def test_a_files_ending_may_be_in_capitals(client, tmp_path):
    weights = random_array(1000)
    path = save_with_external_weights(tmp_path / "model", weights)
    assert not client.load(path.rename(path.with_suffix(".ONNX")))(weights).any()


def test_external_files_must_be_in_the_models_folder(client, tmp_path):
    path = save_with_external_weights(tmp_path / "model", random_array(1000))
    with pytest.raises(InvalidArgumentError, match="give the model's path"):
        client.load(path.read_bytes(), name="m")
    (path.parent / "a").rename(tmp_path / "outside")
    with pytest.raises(InvalidArgumentError, match="a is not in the model's folder"):
        client.load(path)
    (path.parent / "a").symlink_to(tmp_path / "outside")
    with pytest.raises(InvalidArgumentError, match="a leads out of the model's folder"):
        client.load(path)


# ---- Devices ----


def test_device_scopes_nest_and_give_way(client):
    first, second = client.devices()
    assert (second.name, second.backend, second.state) == ("cpu:1", "cpu", "ready")
    with client.device(second):
        with client.device(None):
            assert client.put(X).device == "cpu:0"
        assert (client.put(X).device, client.put(X, device=first).device) == ("cpu:1", "cpu:0")
        assert client.function("softmax")(X, keep=True, device="/CPU:0").device == "cpu:0"
    assert client.put(X).device == "cpu:0"


def test_each_thread_and_task_has_its_own_scope(client):
    names, all_inside = ["cpu:1", "cpu:0"], threading.Barrier(2)

    def put_with_the_other():
        all_inside.wait()
        device = client.put(X).device
        all_inside.wait()
        return device

    def in_thread(name):
        with client.device(name):
            return put_with_the_other()

    async def in_task(name):
        with client.device(name):
            await asyncio.sleep(0)
            return await asyncio.to_thread(put_with_the_other)

    async def both_tasks():
        return await asyncio.gather(*map(in_task, names))

    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(in_thread, names)) == names
    assert asyncio.run(both_tasks()) == names


def test_visible_devices_are_numbered_afresh(daemon, monkeypatch):
    monkeypatch.setenv("COMPUTE_VISIBLE_DEVICES", "cpu:1")
    with compute_client.connect(daemon.address) as narrow, narrow.put(X) as tensor:
        assert [device.name for device in narrow.devices()] == [tensor.device] == ["cpu:0"]
        assert KeptTensors(daemon).listing()[tensor.handle].device == "cpu:1"
    assert compute_client.connect(daemon.address, visible_devices=[]).devices() == []


# ---- Tensors ----


@pytest.mark.parametrize("dtype", [*"?bhiqBHIQefd", ml_dtypes.bfloat16])
def test_every_type_comes_back_as_it_went(client, dtype):
    for shape in [(), (2, 0), (3, 5)]:
        array = random_array(*shape, dtype=np.int8).astype(dtype).T
        tensor = client.put(array)
        through_dlpack = client.put(Foreign(tensor))
        for back in (tensor.numpy(), np.asarray(tensor), through_dlpack.numpy()):
            np.testing.assert_array_equal(back, array, strict=True)


def test_a_tensor_of_many_parts(client):
    array = random_array(1_300_001)
    np.testing.assert_array_equal(np.from_dlpack(client.put(array)), array)
    assert client.put([1, 2], np.float16).dtype == np.float16
    with pytest.raises(BufferError):
        np.from_dlpack(client.put(X), copy=False)


def test_tensors_go_when_freed_dropped_or_closed(client, daemon):
    freed, dropped, stolen, left = (client.put(X) for _ in range(4))
    freed.free()
    freed.free()
    with pytest.raises(NotFoundError):
        freed.numpy()
    del dropped
    gc.collect()
    eventually(lambda: handles(daemon) == {stolen.handle, left.handle})
    KeptTensors(daemon).free(stolen.handle)
    client.close()
    assert handles(daemon) == set()
    with pytest.raises(compute_client.FailedPreconditionError, match="closed"):
        left.numpy()


def test_closing_frees_a_dropped_tensor_whose_call_is_under_way(client, daemon, monkeypatch):
    tensor, channel = client.put(X), client._session.channel
    call, stalled, closed = channel.call, threading.Event(), threading.Event()

    def stall_in_the_background(*arguments):
        if threading.current_thread().name == "compute_client leases":
            stalled.set()
            closed.wait()
        return call(*arguments)

    monkeypatch.setattr(channel, "call", stall_in_the_background)
    del tensor
    stalled.wait()
    client.close()
    closed.set()
    assert handles(daemon) == set()


def test_a_program_frees_its_tensors_as_it_exits(daemon):
    program = "import compute_client; tensor = compute_client.connect().put([1]); print(tensor.numpy())"
    assert run_python(client_environment(daemon), "-c", program) == "[1]\n"
    assert handles(daemon) == set()


def test_leases_are_renewed_and_a_restart_is_survived(serve):
    daemon = serve(limits={"tensor_lease": "1s"})
    client, others = compute_client.connect(daemon.address), KeptTensors(daemon)
    tensor = client.put(X)
    time.sleep(0.1)  # so that the next lease would end after this one
    unrenewed = others.put(X)
    eventually(lambda: unrenewed not in others.listing())
    assert tensor.numpy().tolist() == [1, 2, 3]

    daemon.restart()
    with pytest.raises(NotFoundError):
        tensor.numpy()
    tensor.free()
    assert client.put(X).numpy().tolist() == [1, 2, 3]
