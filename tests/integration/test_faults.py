"""A broken toolchain, disk, compile process or worker costs at most the request that met it."""

import os
import resource
import signal

import numpy as np
import pytest

from harness import eventually, infer_request, parse_model, rejected, row_sum_model
from harness.faults import await_plan_hits, frozen_worker, is_running, worker_pid

# Each turn depends on no other, so the worker can stop between two elements.
SLOW = """
op slow(x: f32[n]; turns: i64) -> (y: f32[n]) { y[i] = sum[k < turns](tanh(x[i] + k)) }
schedule slow.y on cpu { parallel i }
"""
MODELS = {"rows.onnx": row_sum_model(), "slow.op": SLOW}
ROWS = {"a": np.float32([[1, 2], [3, 4]])}
HOURS_OF_WORK = {"x": np.zeros(2**22, np.float32)}


def assert_serves(daemon):
    assert daemon.infer("rows", ROWS)["b"].tolist() == [3, 7]


def send_rows(daemon, **options):
    return daemon.stub.ModelInfer.future(infer_request("rows", ROWS), **options)


def answer(call):
    return np.frombuffer(call.result().raw_output_contents[0], np.float32).tolist()


def test_no_c_compiler(serve, toolchain):
    aside = toolchain.path.rename(toolchain.path.with_suffix(".aside"))
    daemon = serve(MODELS, environment=toolchain.environment)
    with rejected("FAILED_PRECONDITION", "C compiler"):
        daemon.infer("rows", ROWS)
    aside.rename(toolchain.path)
    daemon.computectl("reload")
    assert_serves(daemon)


def test_a_failure_is_remembered(serve, toolchain):
    daemon = serve(MODELS, environment=toolchain.environment)
    toolchain.run_when_loaded("not C")
    calls = [send_rows(daemon) for _ in range(8)]
    assert len({call.exception().details() for call in calls}) == 1
    assert daemon.log.count("did not compile") == 1


def test_a_state_dir_that_cannot_be_made(serve):
    daemon = serve(MODELS, state_dir="computed.yaml/state")
    assert_serves(daemon)
    assert "computed.yaml" in daemon.log


@pytest.mark.skipif(os.geteuid() == 0, reason="permissions do not bind root")
def test_a_read_only_state_dir(serve):
    daemon = serve(MODELS)
    (daemon.folder / "state").chmod(0o500)
    assert_serves(daemon.restart())
    assert list((daemon.folder / "state").iterdir()) == []


def test_a_cache_that_stops_taking_writes(serve):
    daemon = serve(MODELS)
    daemon.write("state/kernels", "a file where the folder should be")
    assert_serves(daemon)
    assert "state/kernels" in daemon.log


def test_a_compile_process_that_dies(serve, toolchain):
    daemon = serve(MODELS, environment=toolchain.environment)
    with toolchain.paused():
        call = send_rows(daemon)
        c_compiler, compile_process = toolchain.await_call()
        assert os.getpriority(os.PRIO_PROCESS, compile_process) > os.getpriority(os.PRIO_PROCESS, daemon.pid)
        assert resource.prlimit(compile_process, resource.RLIMIT_DATA)[0] != resource.RLIM_INFINITY
        os.kill(compile_process, signal.SIGKILL)
        with rejected("INTERNAL", "compile process", "signal 9"):
            call.result()
        eventually(lambda: not is_running(c_compiler))
    daemon.computectl("reload")
    assert_serves(daemon)


def test_max_compile_time(serve, toolchain):
    daemon = serve(MODELS, environment=toolchain.environment)
    daemon.configure(limits={"max_compile_time": "1s"})
    daemon.computectl("reload")
    with toolchain.paused(), rejected("DEADLINE_EXCEEDED", "limits.max_compile_time"):
        daemon.infer("rows", ROWS)


def test_max_compile_memory(serve):
    steps = "".join(f"t{i + 1} = Neg(t{i})\n" for i in range(50_000))
    long = parse_model(f"(float[n] t0) => (float[n] y) {{\n{steps} y = Neg(t50000) }}")
    daemon = serve({"long.onnx": long}, limits={"max_compile_memory": "8MiB"})
    with rejected("RESOURCE_EXHAUSTED", "limits.max_compile_memory"):
        daemon.infer("long", {"t0": np.zeros(2, np.float32)})


def test_a_compile_that_nobody_waits_for_is_stopped(serve, toolchain):
    daemon = serve(MODELS, environment=toolchain.environment)
    with toolchain.paused():
        call = send_rows(daemon)
        processes = toolchain.await_call()
        call.cancel()
        eventually(lambda: not any(map(is_running, processes)))
    assert_serves(daemon)


def test_other_requests_flow_while_one_compiles(serve, toolchain):
    daemon = serve(MODELS, environment=toolchain.environment)
    assert_serves(daemon)
    request = infer_request("slow", {"x": np.zeros(2, np.float32)})
    request.parameters["turns"].int64_param = 1
    with toolchain.paused():
        call = daemon.stub.ModelInfer.future(request)
        toolchain.await_call()
        assert_serves(daemon)
        assert not call.done()
    assert answer(call) == [0, 0]


def test_requests_outlive_a_worker(serve):
    daemon = serve(MODELS)
    assert_serves(daemon)
    with frozen_worker(daemon) as worker:
        calls = [send_rows(daemon) for _ in range(3)]
        await_plan_hits(daemon, 3)
        os.kill(worker, signal.SIGKILL)
    assert [answer(call) for call in calls] == [[3, 7]] * 3
    assert worker_pid(daemon) != worker
    assert daemon.query("status")["plans_compiled"] == 1


def test_a_request_that_kills_workers_is_tried_twice(serve, toolchain):
    daemon = serve(MODELS, environment=toolchain.environment)
    assert_serves(daemon)
    toolchain.run_when_loaded("extern int raise(int); raise(9);")
    with rejected("INTERNAL", "two workers", "signal 9"):
        daemon.infer("slow", {"x": np.zeros(2, np.float32)}, turns=1)
    assert_serves(daemon)
    assert daemon.query("status")["worker_restarts"] == 2


def test_max_run_time_stops_the_run_and_spares_the_worker(serve):
    daemon = serve(MODELS, limits={"max_run_time": "1s"})
    worker = worker_pid(daemon)
    with rejected("DEADLINE_EXCEEDED", "limits.max_run_time"):
        daemon.infer("slow", HOURS_OF_WORK, turns=20_000)
    assert_serves(daemon)
    assert worker_pid(daemon) == worker


def test_a_worker_that_ignores_the_limit_is_replaced(serve):
    daemon = serve(MODELS, limits={"max_run_time": "1s"})
    assert_serves(daemon)
    with frozen_worker(daemon) as worker, rejected("DEADLINE_EXCEEDED", "limits.max_run_time"):
        daemon.infer("rows", ROWS)
    assert_serves(daemon)
    assert not is_running(worker)


def test_requests_that_expire_in_the_queue_never_run(serve):
    daemon = serve(MODELS)
    assert_serves(daemon)
    with frozen_worker(daemon):
        running = send_rows(daemon)
        await_plan_hits(daemon, 1)
        with rejected("DEADLINE_EXCEEDED"):
            send_rows(daemon, timeout=0.5).result()
        request = infer_request("rows", ROWS)
        request.parameters["timeout"].int64_param = 1000
        with rejected("DEADLINE_EXCEEDED", "timeout parameter"):
            daemon.stub.ModelInfer(request)
        eventually(lambda: daemon.query("status")["requests_failed"] == 2)
    assert answer(running) == [3, 7]
    assert daemon.client.get_inference_statistics("rows").model_stats[0].execution_count == 2


def test_max_buffered_refuses_and_then_recovers(serve):
    daemon = serve(MODELS, limits={"max_request": "1MiB", "max_buffered": "1MiB"})
    large = {"a": np.ones((150, 1000), np.float32)}
    daemon.infer("rows", large)
    with frozen_worker(daemon):
        first = daemon.stub.ModelInfer.future(infer_request("rows", large))
        await_plan_hits(daemon, 1)
        with rejected("RESOURCE_EXHAUSTED", "limits.max_buffered"):
            daemon.infer("rows", large)
    assert answer(first) == daemon.infer("rows", large)["b"].tolist() == [1000] * 150


def test_a_device_that_is_missing_is_down_and_the_rest_serve(serve):
    absent_core = max(os.sched_getaffinity(0)) + 500
    daemon = serve(MODELS, devices=[{"backend": "cpu", "cores": [absent_core]}, {"backend": "cpu"}])
    assert [device["state"] for device in daemon.query("devices")] == ["down", "ready"]
    assert send_rows(daemon).result().parameters["device"].string_param == "cpu:1"
    with rejected("UNAVAILABLE", "cpu:0 is down", str(absent_core)):
        daemon.infer("rows", ROWS, device="cpu:0")
