"""What is compiled, and when it is not."""

import numpy as np
import pytest

from harness import assert_near, infer_request, random_array, rejected, row_sum_model

MODELS = {"rows.onnx": row_sum_model()}


def check_rows(daemon, *shape, **parameters):
    a = random_array(*shape)
    assert_near(daemon.infer("rows", {"a": a}, **parameters)["b"], a.sum(axis=1))


def counters(daemon, *names):
    status = daemon.query("status")
    return tuple(status[name] for name in names)


def test_a_plan_is_reused_for_other_sizes(serve):
    daemon = serve(MODELS)
    for shape in (40, 50), (40, 50), (41, 53):
        check_rows(daemon, *shape)
    assert counters(daemon, "plans_compiled", "plan_hits") == (1, 2)


def test_other_options_get_another_plan_but_share_kernels(serve):
    daemon = serve(MODELS)
    check_rows(daemon, 40, 50)
    (kernels,) = counters(daemon, "kernels_compiled")
    check_rows(daemon, 40, 50, compute_schedule="# changes nothing")
    assert counters(daemon, "plans_compiled", "kernels_compiled", "cache_hits") == (2, kernels, kernels)


def test_requests_that_arrive_together_share_one_compile(serve, toolchain):
    # Its rows are not independent, so the queue that forms asks for no plan for batches.
    columns = "op columns(a: f32[n, m]) -> (b: f32[m]) { b[j] = sum[i < n](a[i, j]) }"
    daemon = serve({"columns.op": columns}, environment=toolchain.environment)
    request = infer_request("columns", {"a": np.ones((50, 40), np.float32)})
    with toolchain.paused():
        calls = [daemon.stub.ModelInfer.future(request) for _ in range(12)]
        toolchain.await_call()
        assert calls[0].cancel()
    assert {call.result().raw_output_contents[0] for call in calls[1:]} == {np.full(40, 50, "f").tobytes()}
    assert counters(daemon, "plans_compiled") == (1,)


def test_one_bad_shape_among_waiters_fails_alone(serve):
    daemon = serve({"add.op": "op add(p: f32[n], q: f32[n]) -> (y: f32[n]) { y[i] = p[i] + q[i] }"})
    bad, *good = [
        daemon.stub.ModelInfer.future(infer_request("add", {"p": np.ones(p, "f"), "q": np.ones(q, "f")}))
        for p, q in [(2, 3), (1, 1), (5, 5), (0, 0)]
    ]
    with rejected("INVALID_ARGUMENT", 'input "q" of add'):
        bad.result()
    assert [list(call.result().outputs[0].shape) for call in good] == [[1], [5], [0]]


def test_a_restart_compiles_nothing(serve):
    daemon = serve(MODELS)
    check_rows(daemon, 40, 50)
    (kernels,) = counters(daemon, "kernels_compiled")
    check_rows(daemon.restart(), 40, 50)
    assert kernels > 0
    assert counters(daemon, "kernels_compiled", "cache_hits") == (0, kernels)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: data[:999] + bytes([data[999] ^ 1]) + data[1000:],
    ],
    ids=["emptied", "cut", "one bit"],
)
def test_a_damaged_entry_is_rebuilt(serve, damage):
    daemon = serve(MODELS)
    check_rows(daemon, 40, 50)
    entries = [path for path in (daemon.folder / "state/kernels").rglob("[!.]*") if path.is_file()]
    for path in entries:
        path.write_bytes(damage(path.read_bytes()))
    for expected in len(entries), 0:
        check_rows(daemon.restart(), 40, 50)
        assert counters(daemon, "kernels_compiled") == (expected,)


def test_clearing_forgets_plans_and_kernels(serve):
    daemon = serve(MODELS)
    check_rows(daemon, 40, 50)
    (kernels,) = counters(daemon, "kernels_compiled")
    daemon.computectl("cache", "clear")
    check_rows(daemon, 40, 50)
    assert counters(daemon, "plans_compiled", "kernels_compiled") == (2, 2 * kernels)


def test_devices_share_a_plan_only_if_they_are_alike(serve):
    cpu = {"backend": "cpu"}
    daemon = serve(MODELS, devices=[cpu, cpu, {**cpu, "isa": "generic"}])
    for device, plans in ("cpu:0", 1), ("cpu:1", 1), ("cpu:2", 2):
        check_rows(daemon, 40, 50, device=device)
        assert counters(daemon, "plans_compiled") == (plans,)


@pytest.mark.parametrize("how", ["restart", "reload"])
def test_a_lowered_bound_takes_effect_without_a_compile(serve, how):
    daemon = serve(MODELS)
    check_rows(daemon, 40, 50)
    entries = daemon.folder / "state/kernels"
    assert sum(path.stat().st_size for path in entries.iterdir()) > 100
    daemon.configure(cache={"max_size": "100B"})
    daemon.restart() if how == "restart" else daemon.computectl("reload")
    assert sum(path.stat().st_size for path in entries.iterdir()) <= 100
