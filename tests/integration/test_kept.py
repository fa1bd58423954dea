"""Tensors kept on a device between calls."""

import os
import queue
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import numpy_helper

from harness import eventually, parse_model, random_array, rejected
from harness.daemon import CHANNEL_OPTIONS
from harness.faults import frozen_worker, worker_pid
from harness.kept import KeptTensors, call_request, outputs_of

MIB = 1 << 20
OPS = """
op add(a: T[n], b: T[n]) -> (c: T[n]) { c[i] = a[i] + b[i] }
op both(a: T[n], b: T[n]) -> (total: T[n], gap: T[n]) {
  total[i] = a[i] + b[i]
  gap[i] = a[i] - b[i]
}
"""
MODELS = {
    "ops.op": OPS,
    "same.onnx": parse_model("(float[n] x) => (float[n] y) { y = Identity(x) }"),
    "pick.onnx": parse_model("(float[n] x, int64[m] at) => (float[m] y) { y = Gather(x, at) }"),
    "fold.onnx": parse_model("(float[n] x, int64[2] shape) => (float[a, b] y) { y = Reshape(x, shape) }"),
}
TWO_DEVICES = [{"backend": "cpu"}, {"backend": "cpu"}]
X = random_array(1000)


@pytest.fixture
def start(serve):
    """Like `serve`, with the models above and a client. Each daemon must also stop cleanly."""
    daemons = []

    def start(models=MODELS, **settings):
        daemons.append(serve(models, **settings))
        return daemons[-1], KeptTensors(daemons[-1])

    yield start
    assert not any(daemon.stop() for daemon in daemons)


def memory_used(daemon):
    return daemon.query("devices")[0]["memory_used"]


def start_call(daemon, function, inputs, **parameters):
    """Gives the future of a call whose plan exists, once the call is queued or running."""
    kept = KeptTensors(daemon)
    hits = kept.ask("GetStatus").plan_hits
    future = daemon.stub.ModelInfer.future(call_request(function, inputs, **parameters))
    while kept.ask("GetStatus").plan_hits == hits:
        assert not future.done()
    return future


def test_what_is_put_comes_back(start):
    daemon, kept = start(limits={"max_request": "1MiB"})
    arrays = [
        X,
        np.float16([[1, 2, 3]]),
        np.array(True),
        np.zeros((3, 0), np.int64),
        random_array(9 * MIB + 1),
    ]
    handles = [kept.put(array) for array in arrays]
    for handle, array in zip(handles, arrays, strict=True):
        assert_array_equal(kept.get(handle), array, strict=True)
    listed = kept.listing()[handles[1]]
    assert (listed.device, listed.datatype, listed.shape, listed.bytes) == ("cpu:0", "FP16", [1, 3], 6)
    assert listed.state == "ready"
    assert 0 < listed.seconds_left <= 600
    assert memory_used(daemon) == sum(-(-array.nbytes // 64) * 64 for array in arrays)
    for handle in handles:
        kept.free(handle)
    assert not kept.listing()
    eventually(lambda: memory_used(daemon) == 0)


def test_a_tensor_can_be_got_in_parts(start):
    _, kept = start()
    handle = kept.put(X)
    for offset, most in (0, 7), (13, 0), (3990, 100), (4000, 0):
        data = kept.ask("GetTensor", handle=handle, offset=offset, max_bytes=most).data
        assert data == X.tobytes()[offset:][: most or None]
    with rejected("INVALID_ARGUMENT", "at most 4000"):
        kept.ask("GetTensor", handle=handle, offset=4001)


@pytest.mark.parametrize("length", [0, 3, MIB])
def test_a_chain_needs_no_room_in_messages_and_leaves_its_inputs_alone(start, length):
    _, kept = start(limits={"max_request": "1MiB", "max_buffered": "2MiB"})
    x = np.arange(length, dtype=np.float32)
    handles = [kept.put(x)]
    for _ in range(3):
        handles.append(kept.call("add", {"a": handles[-1], "b": handles[-1]}, compute_keep=True)["c"])
    handles.append(kept.call("same", {"x": handles[-1]}, compute_keep=True)["y"])
    kept.free(handles.pop(-2))
    for step, handle in enumerate(handles):
        parts = [
            kept.ask("GetTensor", handle=handle, offset=at, max_bytes=MIB).data
            for at in range(0, x.nbytes + 1, MIB)
        ]
        assert b"".join(parts) == (x * 2**step).tobytes()


def test_handles_mix_with_data_and_kept_outputs_with_sent_ones(start):
    daemon, kept = start()
    b = X[::-1].copy()
    inputs = {"a": kept.put(X), "b": b}
    for choices in {"compute_keep:gap": True}, {"compute_keep": True, "compute_keep:total": False}:
        outputs = kept.call("both", inputs, **choices)
        assert_array_equal(outputs["total"], X + b)
        assert_array_equal(kept.get(outputs["gap"]), X - b)
    assert_array_equal(daemon.infer("add", {"b": b}, **{"compute_handle:a": inputs["a"]})["c"], X + b)

    request = call_request("both", inputs, compute_keep=True)
    request.outputs.add(name="gap")
    assert list(outputs_of(daemon.stub.ModelInfer(request))) == ["gap"]
    assert len(kept.listing()) == 4


def test_the_values_of_a_small_kept_tensor_decide_a_shape(start):
    _, kept = start()
    x = kept.put(X)
    for shape in (10, 100), (250, 4):
        half = np.int64(shape) // 2
        computed = kept.call("add", {"a": half, "b": half}, compute_keep=True)["c"]
        for handle in kept.put(np.int64(shape)), computed:
            assert_array_equal(
                kept.call("fold", {"x": x, "shape": handle})["y"], X.reshape(shape), strict=True
            )


def test_explain_and_bench_take_handles_and_keep_nothing(start):
    _, kept = start()
    handle = kept.put(X)
    request = call_request("add", {"a": handle, "b": handle}, compute_keep=True)
    entries = [
        {"key": key, "value": {field.name: held for field, held in value.ListFields()}}
        for key, value in request.parameters.items()
    ]
    call = {"model_name": "add", "parameters": entries}
    assert b"c[" in kept.ask("Explain", call=call, stage="STAGE_LOOPS").text
    assert kept.ask("Bench", call=call, runs=3).runs == 3
    assert list(kept.listing()) == [handle]


def test_bad_calls_are_told_what_is_wrong(start):
    _, kept = start()
    x, square = kept.put(X), kept.put(X.reshape(10, 100))
    for inputs, parameters, phrase in [
        ({"x": square}, {}, "expected f32[n], got f32[10, 100]"),
        ({"z": x}, {}, 'input "z" of same: no such name'),
        ({"x": X}, {"compute_handle:x": x}, "given twice"),
        ({}, {"compute_handle:x": 3}, "expected a string"),
        ({"x": x}, {"compute_keep": "y"}, "expected a bool"),
        ({"x": x}, {"compute_keep:z": True}, 'output "z" of same: no such name'),
    ]:
        with rejected("INVALID_ARGUMENT", phrase):
            kept.call("same", inputs, **parameters)
    request = call_request("both", {"a": x, "b": x}, **{"compute_keep:gap": True})
    request.outputs.add(name="total")
    with rejected("INVALID_ARGUMENT", "not among those asked for"):
        kept.stub.ModelInfer(request)


def test_bad_puts_keep_nothing(start):
    daemon, kept = start()
    pair, large = {"datatype": "FP32", "shape": [2]}, {"datatype": "UINT8", "shape": [40 * MIB]}
    for parts, code, phrase in [
        ([], "INVALID_ARGUMENT", "no parts"),
        ([{"datatype": "f32"}], "INVALID_ARGUMENT", "such as FP32"),
        ([{**pair, "shape": [1] * 13}], "INVALID_ARGUMENT", "at most 12 axes"),
        ([{**pair, "shape": [-2]}], "INVALID_ARGUMENT", "negative"),
        ([{**pair, "shape": [1 << 40] * 2}], "INVALID_ARGUMENT", "too large"),
        ([pair, {"data": bytes(7)}], "INVALID_ARGUMENT", "expected 8 bytes for f32[2], got 7"),
        ([{**pair, "data": bytes(8)}, {"data": bytes(1)}], "INVALID_ARGUMENT", "got at least 9"),
        ([large, {"data": bytes(39 * MIB)}], "INVALID_ARGUMENT", "expected 41943040 bytes"),
        ([{**large, "shape": [1 << 60]}, {"data": bytes(17 * MIB)}], "RESOURCE_EXHAUSTED", "device memory"),
        ([{**pair, "device": "cpu:1"}], "NOT_FOUND", 'no device "cpu:1"'),
    ]:
        with rejected(code, phrase):
            kept.start_put(parts).result()
    assert not kept.listing()
    eventually(lambda: memory_used(daemon) == 0)


def assert_unknown(kept, handle):
    """Gives what each use of the handle is told, with the handle left out."""
    assert kept.ask("RenewTensors", handles=[handle]).not_found == [handle]
    messages = []
    for use in kept.get, kept.free, lambda x: kept.call("same", {"x": x}):
        with pytest.raises(grpc.RpcError) as caught:
            use(handle)
        assert caught.value.code() == grpc.StatusCode.NOT_FOUND
        messages.append(caught.value.details().replace(handle, ""))
    return messages


def test_a_handle_is_never_used_again(start):
    daemon, kept = start()
    freed = kept.put(X)
    kept.free(freed)
    left = kept.put(X)
    assert_unknown(kept, freed)
    kept = KeptTensors(daemon.restart())
    assert len({freed, left, kept.put(X), kept.put(X)}) == 4
    for handle in freed, left, "", "é" * 5000:
        assert_unknown(kept, handle)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can call as another user")
def test_a_handle_belongs_to_its_client(start):
    daemon, roots = start(user="nobody")
    with grpc.insecure_channel(daemon.address, CHANNEL_OPTIONS) as channel:
        os.seteuid(daemon.uid)
        try:
            grpc.channel_ready_future(channel).result(60)
        finally:
            os.seteuid(0)
        nobodys = KeptTensors(daemon, channel)
        handles = {client: client.put(X) for client in (roots, nobodys)}
        for owner, other in (roots, nobodys), (nobodys, roots):
            assert assert_unknown(other, handles[owner]) == assert_unknown(other, "f" * len(handles[owner]))
            assert list(owner.listing()) == [handles[owner]]
            assert_array_equal(owner.get(handles[owner]), X)


def test_a_call_runs_where_its_tensors_are(start):
    daemon, kept = start(devices=TWO_DEVICES)
    first, second = kept.put(X), kept.put(X, "/device:CPU:1")
    for parameters in {}, {"device": "cpu"}, {"device": "cpu:0", "soft_placement": True}:
        response = daemon.stub.ModelInfer(
            call_request("same", {"x": second}, compute_keep=True, **parameters)
        )
        assert response.parameters["device"].string_param == "cpu:1"
        assert kept.listing()[outputs_of(response)["y"]].device == "cpu:1"
    asked = kept.call("same", {"x": X}, compute_keep=True, device="cpu:1")["y"]
    assert_array_equal(kept.call("add", {"a": asked, "b": second})["c"], X + X)
    with rejected("INVALID_ARGUMENT", "cpu:0", "cpu:1", "one device"):
        kept.call("add", {"a": first, "b": second})
    with rejected("INVALID_ARGUMENT", "kept on cpu:1", "asks for cpu:0"):
        kept.call("same", {"x": second}, device="cpu:0")
    with rejected("NOT_FOUND", 'no device "cpu:2"'):
        kept.call("same", {"x": second}, device="cpu:2")


def test_cold_plans_make_room_and_then_memory_runs_out(start):
    heavy = parse_model("(int64[n] at) => (float[n] y) { y = Gather(w, at) }")
    weights = random_array(2 * MIB)
    heavy.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    daemon, kept = start({**MODELS, "heavy.onnx": heavy}, devices=[{"backend": "cpu", "memory": "16MiB"}])
    at = np.int64([5, 70000])
    kept.call("heavy", {"at": at})
    assert memory_used(daemon) >= 8 * MIB
    array = random_array(3 * MIB)
    handle = kept.put(array)
    assert memory_used(daemon) == 12 * MIB
    for attempt in (
        lambda: kept.put(array),
        lambda: kept.call("same", {"x": handle}, compute_keep=True),
        lambda: kept.call("heavy", {"at": at}),
    ):
        with rejected("RESOURCE_EXHAUSTED", "free kept tensors"):
            attempt()
    assert list(kept.listing()) == [handle]
    assert_array_equal(kept.get(handle), array)
    kept.free(handle)
    assert_array_equal(kept.call("heavy", {"at": at})["y"], weights[at])


def test_a_lease_ends_unless_it_is_renewed(start):
    daemon, kept = start(limits={"tensor_lease": "2s"})
    kept.call("same", {"x": X})
    idle = memory_used(daemon)
    renewed, read, used, forgotten = (kept.put(X) for _ in range(4))

    def only_the_forgotten_one_goes():
        assert kept.ask("RenewTensors", handles=[renewed]).lease_seconds == 2
        kept.get(read)
        kept.call("same", {"x": used})
        return forgotten not in kept.listing()

    eventually(only_the_forgotten_one_goes)
    assert set(kept.listing()) == {renewed, read, used}
    eventually(lambda: memory_used(daemon) == idle)
    assert_unknown(kept, used)


def test_a_reload_shortens_only_new_leases(start):
    daemon, kept = start()
    old = kept.put(X)
    daemon.configure(limits={"tensor_lease": "50ms"})
    daemon.computectl("reload")
    kept.get(old)
    kept.put(X)
    eventually(lambda: list(kept.listing()) == [old])


def test_a_run_outlasts_a_free_and_a_lease(start):
    daemon, kept = start(devices=TWO_DEVICES, limits={"tensor_lease": "2s"})
    kept.call("add", {"a": X, "b": X}, device="cpu:0")
    idle = memory_used(daemon)
    freed, leased = kept.put(X), kept.put(2 * X)
    with frozen_worker(daemon):
        future = start_call(daemon, "add", {"a": freed, "b": leased})
        kept.free(freed)
        assert_unknown(kept, freed)
        later = kept.put(X, "cpu:1")
        eventually(lambda: later not in kept.listing())
        assert list(kept.listing()) == [leased]
    assert_array_equal(outputs_of(future.result())["c"], X + 2 * X)
    eventually(lambda: memory_used(daemon) == idle)


def test_a_failed_or_cancelled_call_keeps_nothing(start):
    daemon, kept = start()
    inputs = {"x": kept.put(X), "at": np.arange(1000)}
    kept.call("pick", inputs)
    idle = memory_used(daemon)
    with rejected("INVALID_ARGUMENT", "out of range"):
        kept.call("pick", {**inputs, "at": np.arange(1000) + 1}, compute_keep=True)
    eventually(lambda: memory_used(daemon) == idle)
    with frozen_worker(daemon):
        futures = [start_call(daemon, "pick", inputs, compute_keep=True) for _ in range(2)]
        assert all(future.cancel() for future in futures)
        eventually(lambda: daemon.query("status")["requests_failed"] == 2)
    eventually(lambda: daemon.query("status")["requests_failed"] == 3)
    eventually(lambda: memory_used(daemon) == idle)
    assert list(kept.listing()) == [inputs["x"]]


def test_deadlines_that_race_the_reply_take_back_nothing_that_arrived(start):
    daemon, kept = start()
    request = call_request("same", {"x": kept.put(X)}, compute_keep=True)
    arrived = [outputs_of(daemon.stub.ModelInfer(request))["y"]]
    for step in range(300):
        try:
            arrived.append(outputs_of(daemon.stub.ModelInfer(request, timeout=step * 1e-5))["y"])
        except grpc.RpcError as error:
            assert error.code() in (grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED)
    for handle in arrived:
        assert_array_equal(kept.get(handle), X)


def test_a_call_that_was_given_up_at_once_keeps_nothing(start):
    """In a call's first moments, the daemon learns of a cancel only as it replies."""
    daemon, kept = start()
    handle = kept.put(X)
    kept.call("same", {"x": handle})
    for _ in range(20):
        with frozen_worker(daemon):
            assert start_call(daemon, "same", {"x": handle}, compute_keep=True).cancel()
            kept.listing()  # follows the cancel on the same connection
        kept.get(handle)  # follows the call in the device's queue
    eventually(lambda: list(kept.listing()) == [handle])


def test_a_cancelled_put_keeps_nothing(start):
    daemon, kept = start()
    parts = queue.Queue()
    parts.put({"datatype": "UINT8", "shape": [20 * MIB], "data": bytes(17 * MIB)})
    future = kept.start_put(iter(parts.get, None))
    eventually(lambda: memory_used(daemon) == 20 * MIB)
    assert not kept.listing()
    future.cancel()
    eventually(lambda: memory_used(daemon) == 0)
    parts.put(None)


def test_tensors_are_lost_with_their_worker(start):
    daemon, kept = start(devices=TWO_DEVICES)
    lost, safe = kept.put(X), kept.put(X, "cpu:1")
    kept.call("same", {"x": lost})
    with frozen_worker(daemon) as pid:
        retried = start_call(daemon, "same", {"x": X}, compute_keep=True)
        queued = start_call(daemon, "same", {"x": lost})
        os.kill(pid, signal.SIGKILL)
    assert_array_equal(kept.get(outputs_of(retried.result())["y"]), X)
    for use in queued.result, lambda: kept.get(lost), lambda: kept.call("same", {"x": lost}):
        with rejected("FAILED_PRECONDITION", "lost with", "again"):
            use()
    assert kept.listing()[lost].state == "lost"
    assert_array_equal(kept.get(safe), X)
    kept.free(lost)
    assert_unknown(kept, lost)


def test_many_chains_at_once(start):
    daemon, kept = start()

    def chain(seed):
        handle = kept.put(np.full(200, seed, np.float32))
        for _ in range(10):
            following = kept.call("add", {"a": handle, "b": np.ones(200, np.float32)}, compute_keep=True)["c"]
            kept.free(handle)
            handle = following
        return set(kept.get(handle))

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(chain, range(16))) == [{seed + 10} for seed in range(16)]
    assert len(kept.listing()) == 16
    assert len(list(Path(f"/proc/{worker_pid(daemon)}/fd").iterdir())) < 16
