"""GPUs as the daemon names, chooses and restarts them, on the mock CUDA driver and on OpenCL."""

import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness import assert_near, parse_model, random_array, rejected
from harness.faults import await_plan_hits, frozen_worker
from harness.kept import KeptTensors, call_request, outputs_of
from harness.mock_cuda import Card, MockCuda, card_uuid

OPS = '''
op twice(x: f32[n]) -> (y: f32[n]) { y[i] = 2 * x[i] }

op cpu_only(x: f32[n]) -> (y: f32[n])
kernel cpu_only on cpu """ for (i64 i = 0; i < n; i++) y[i] = 2 * x[i]; """

op opencl_only(x: f32[n]) -> (y: f32[n])
kernel opencl_only on opencl grid(1) block(1) """ """

op strays(x: f32[n]) -> (y: f32[n])
kernel strays on cuda grid(1) block(1) """ *(volatile float *)16 = x[0]; """
'''
X = random_array(37)
CPU, CUDA, OPENCL = {"backend": "cpu"}, {"backend": "cuda"}, {"backend": "opencl"}
MEBIBYTE = 2**20


def devices(daemon):
    return {device["name"]: device for device in daemon.query("devices")}


def states(daemon):
    return {name: device["state"] for name, device in devices(daemon).items()}


def checked_device(response, x=X):
    np.testing.assert_array_equal(outputs_of(response)["y"], 2 * x)
    return response.parameters["device"].string_param


def place(daemon, function="twice", x=X, **parameters):
    """Where a call ran."""
    return checked_device(daemon.stub.ModelInfer(call_request(function, {"x": x}, **parameters)), x)


def install_driver(folder, when_loaded):
    """Puts a libcuda in `folder` that runs those statements, and has no functions."""
    source = f"#include <unistd.h>\n__attribute__((constructor)) static void f(void) {{ {when_loaded} }}"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "libcuda.so.1"]
    subprocess.run(command, input=source, text=True, check=True)


class Machine:
    """Mock cards, and a folder whose libraries come before theirs."""

    def __init__(self, folder, *cards):
        self.mock = MockCuda(folder, cards)
        self.overrides = folder / "overrides"
        self.overrides.mkdir()
        search = f"{self.overrides}:{self.mock.environment['LD_LIBRARY_PATH']}"
        self.environment = {**self.mock.environment, "LD_LIBRARY_PATH": search}

    def serve(self, serve, listed, models=None, **settings):
        return serve(models or {"ops.op": OPS}, environment=self.environment, devices=listed, **settings)


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    return Machine(tmp_path_factory.mktemp("cuda"), Card(80, 64), Card(90, 128), Card(90, 128))


@pytest.fixture(scope="module")
def daemon(serve_for_module, machine):
    """cuda:0 is the last card, cuda:1 is missing, cuda:2 is the first, and the middle one is left alone."""
    listed = [CPU, {**CUDA, "cards": [card_uuid(2).lower(), 7]}, {**CUDA, "cards": [0], "memory": "8MiB"}]
    yield machine.serve(serve_for_module, listed)
    assert all("used an illegal address" in complaint for complaint in machine.mock.complaints)  # `strays`


# ---- Finding and naming ----


def test_cards_take_names_in_the_order_listed(daemon):
    found = devices(daemon)
    assert states(daemon) == {"cpu:0": "ready", "cuda:0": "ready", "cuda:1": "down", "cuda:2": "ready"}
    assert [device["uuid"] for device in found.values()] == ["", card_uuid(2), "", card_uuid(0)]
    assert "Mock GPU 2" in found["cuda:0"]["description"]
    assert found["cuda:0"]["memory_total"] == pytest.approx(0.9 * 128 * MEBIBYTE)
    assert found["cuda:2"]["memory_total"] == 8 * MEBIBYTE
    assert (found["cuda:1"]["backend"], found["cuda:1"]["pid"]) == ("cuda", 0)
    assert "there is no card 7" in found["cuda:1"]["reason"]


@pytest.mark.parametrize("command", ["devices", "status"])
def test_reports_give_each_card_and_its_libraries(daemon, command):
    report = daemon.query(command)
    card = (report["devices"] if command == "status" else report)[1]
    libraries = {library["name"]: library for library in card["libraries"]}
    assert libraries.keys() == {"CUDA driver", "NVRTC", "cuBLASLt"}
    assert all(library["built_against"] and library["loaded"] for library in libraries.values())

    lines = daemon.computectl(command).stdout.splitlines()
    assert any(line.startswith("cuda:0") and card_uuid(2) in line and "Mock GPU 2" in line for line in lines)
    (row,) = (line for line in lines if line.startswith("NVRTC"))
    assert row.split()[1:] == [libraries["NVRTC"]["built_against"], "13.0", "cuda:0,", "cuda:2"]


def test_only_workers_load_a_driver(daemon):
    place(daemon)
    assert "libcuda" in Path(f"/proc/{devices(daemon)['cuda:0']['pid']}/maps").read_text()
    mapped = Path(f"/proc/{daemon.pid}/maps").read_text()
    assert not any(name in mapped for name in ("libcuda", "libnvrtc", "libcublas", "libOpenCL"))


def test_with_no_list_each_gpu_is_served(serve, tmp_path):
    daemon = Machine(tmp_path, Card(), Card()).serve(serve, None)
    found = devices(daemon)
    assert list(found)[:3] == ["cpu:0", "cuda:0", "cuda:1"]
    assert [found["cuda:0"]["uuid"], found["cuda:1"]["uuid"]] == [card_uuid(0), card_uuid(1)]
    assert "Portable Computing Language" not in str(found)  # whose device is a CPU


def test_with_no_driver_the_cpu_is_served(serve, tmp_path):
    environment = {**MockCuda(tmp_path, without=["cuda"]).environment, "OCL_ICD_VENDORS": str(tmp_path)}
    daemon = serve({"ops.op": OPS}, environment=environment, devices=None)
    assert states(daemon) == {"cpu:0": "ready"}
    (line,) = (line for line in daemon.log.splitlines() if "libcuda" in line)
    assert "no cuda device" in line
    assert place(daemon) == "cpu:0"


@pytest.mark.parametrize(
    ("when_loaded", "limit", "reason"),
    [("__builtin_trap();", "60s", "ended by signal"), ("for (;;) pause();", "1s", "limits.max_start_time")],
)
def test_a_broken_driver_leaves_its_device_down(serve, tmp_path, when_loaded, limit, reason):
    machine = Machine(tmp_path, Card())
    install_driver(machine.overrides, when_loaded)
    daemon = machine.serve(serve, [CUDA, CPU], limits={"max_start_time": limit})
    assert states(daemon) == {"cuda:0": "down", "cpu:0": "ready"}
    assert place(daemon) == "cpu:0"
    with rejected("UNAVAILABLE", "cuda:0 is down", reason):
        place(daemon, device="cuda")


def test_a_list_of_cpus_asks_no_driver(serve, tmp_path):
    machine = Machine(tmp_path, Card())
    install_driver(machine.overrides, f'symlink("it", "{tmp_path}/loaded");')
    machine.serve(serve, [CPU])
    assert not (tmp_path / "loaded").is_symlink()
    machine.serve(serve, [CPU, CUDA])
    assert (tmp_path / "loaded").is_symlink()


def test_a_reload_gives_no_name_to_another_card(daemon):
    listed, before = daemon.settings["devices"], devices(daemon)
    for changed in ([*listed[:2], {**listed[2], "cards": [1]}], [CPU, listed[2], listed[1]], None):
        daemon.configure(devices=changed)
        assert "takes a restart" in daemon.computectl("reload", expect=1).stderr
    daemon.configure(devices=listed)
    daemon.computectl("reload")
    assert devices(daemon) == before


# ---- Placement ----


def test_a_request_runs_on_a_gpu_unless_it_asks_for_a_cpu(daemon, machine):
    assert place(daemon) == place(daemon, device="cuda") == "cuda:0"
    assert place(daemon, device="cpu") == "cpu:0"
    launches = machine.mock.count("launch", card=0)
    assert place(daemon, device="/device:CUDA:2") == "cuda:2"
    assert machine.mock.count("launch", card=0) == launches + 1
    assert machine.mock.count("launch", card=1) == 0


def test_a_busy_card_is_passed_over(serve, tmp_path):
    daemon = Machine(tmp_path, Card(), Card()).serve(serve, [CUDA, CPU])
    place(daemon)
    with frozen_worker(daemon):
        waiting = daemon.stub.ModelInfer.future(call_request("twice", {"x": X}))
        await_plan_hits(daemon, 1)
        assert place(daemon) == "cuda:1"
    assert checked_device(waiting.result()) == "cuda:0"
    assert daemon.query("status")["plans_compiled"] == 1


@pytest.mark.parametrize(
    ("call", "refusal", "instead"),
    [
        ({"device": "opencl:0"}, ["NOT_FOUND"], "cuda:0"),
        ({"device": "cuda:1"}, ["UNAVAILABLE", "there is no card 7"], "cuda:0"),
        ({"device": "cuda:2", "x": random_array(2 * MEBIBYTE)}, ["RESOURCE_EXHAUSTED"], "cuda:0"),
        ({"function": "cpu_only"}, ["UNIMPLEMENTED", "no kernel for cuda"], "cpu:0"),
    ],
)
def test_soft_placement_moves_what_a_device_cannot_take(daemon, call, refusal, instead):
    with rejected(*refusal):
        place(daemon, **call)
    assert place(daemon, **call, soft_placement=True) == instead


def test_soft_placement_gives_up_when_every_device_refuses(daemon):
    with rejected("UNIMPLEMENTED", "no kernel for cpu"):
        place(daemon, "opencl_only", soft_placement=True)


def test_tensors_are_kept_on_a_card(daemon):
    kept = KeptTensors(daemon)
    first = kept.put(X)
    second = kept.call("twice", {"x": first}, compute_keep=True)["y"]
    assert {kept.listing()[handle].device for handle in (first, second)} == {"cuda:0"}
    np.testing.assert_array_equal(kept.get(second), 2 * X)
    with rejected("INVALID_ARGUMENT", "kept on cuda:0"):
        kept.call("twice", {"x": first}, device="cuda:2")


def test_bench_times_a_card(daemon):
    report = daemon.query("bench", "twice", "x=f32[37]", "-n", 3, "--profile", "--device", "cuda:2")
    assert (report["device"], report["runs"], len(report["profile"])) == ("cuda:2", 3, 1)


def test_explain_needs_no_such_device(serve, daemon):
    def source(daemon, *options):
        return daemon.computectl("explain", "twice", "x=f32[37]", "--stage", "source", *options).stdout

    no_gpus = serve({"ops.op": OPS}, environment=daemon.environment)
    assert "__global__" in source(no_gpus, "--target", "cuda:sm_90", "--compile")
    assert "__global__" in source(no_gpus, "--target", "cuda")
    assert "get_group_id" in source(no_gpus, "--target", "opencl", "--compile")
    assert "get_group_id" in source(daemon, "--target", "opencl", "--device", "cuda:0")
    assert no_gpus.query("status")["kernels_compiled"] == 2


def test_explain_uses_the_record_of_the_card_that_it_names(serve, tmp_path):
    daemon = Machine(tmp_path, Card(75), Card(90)).serve(serve, [CUDA])
    daemon.computectl("explain", "twice", "x=f32[37]", "--compile", "--device", "cuda:1")
    for device, kernels in ("cuda:1", 1), ("cuda:0", 2):
        place(daemon, device=device)
        assert daemon.query("status")["kernels_compiled"] == kernels


def test_opencl_serves_every_kind_of_call(serve):
    daemon = serve({"ops.op": OPS}, devices=[CPU, OPENCL])
    assert devices(daemon)["opencl:0"]["libraries"], devices(daemon)
    assert place(daemon) == "opencl:0"
    assert daemon.query("bench", "twice", "x=f32[37]", "-n", 3)["device"] == "opencl:0"
    kept = KeptTensors(daemon)
    np.testing.assert_array_equal(
        kept.get(kept.call("twice", {"x": kept.put(X)}, compute_keep=True)["y"]), 2 * X
    )


def test_conv2d_checks_a_card(daemon):
    report = daemon.query("conv2d", 1, 5, 6, 3, 17, 3, 3, 1, 1, 1, 1, 1, 1, 1, 1, 3)
    assert (report["device"], report["success"]) == ("cuda:2", True)


# ---- Memory ----


def test_the_coldest_weights_make_room(serve, tmp_path):
    """Memory in use tells which are resident: no two sets of them have the same size."""
    weights = {
        name: random_array(mebibytes, 256, 1024) for name, mebibytes in {"a": 4, "b": 5, "c": 6}.items()
    }
    graph = "(float[1] x) => (float[n] y) { t = Mul(x, w) y = ReduceMax<keepdims=0, axes=[1, 2]>(t) }"
    models = {f"{name}.onnx": parse_model(graph, {"w": w}) for name, w in weights.items()}
    daemon = Machine(tmp_path, Card()).serve(serve, [{**CUDA, "memory": "13MiB"}], models)

    def mebibytes_after(name):
        assert_near(daemon.infer(name, {"x": np.ones(1, np.float32)})["y"], weights[name].max((1, 2)))
        return devices(daemon)["cuda:0"]["memory_used"] // MEBIBYTE

    assert [mebibytes_after(name) for name in "abacb"] == [4, 4 + 5, 4 + 5, 4 + 6, 6 + 5]


# ---- Failures ----


def test_a_lost_card_restarts_alone(daemon, machine):
    kept = KeptTensors(daemon)
    lost, safe = kept.put(X, "cuda:2"), kept.put(X, "cuda:0")
    before = devices(daemon)
    machine.mock.trip()
    assert place(daemon, device="cuda:2") == "cuda:2"
    assert [name for name, device in devices(daemon).items() if device["pid"] != before[name]["pid"]] == [
        "cuda:2"
    ]
    np.testing.assert_array_equal(kept.get(safe), X)
    with rejected("FAILED_PRECONDITION", "lost with the worker of cuda:2"):
        kept.get(lost)


def test_a_request_that_loses_its_card_twice_gets_the_cause(daemon):
    restarts = daemon.query("status")["worker_restarts"]
    with rejected("INTERNAL", "two workers of cuda:2", "CUDA_ERROR_ILLEGAL_ADDRESS"):
        place(daemon, "strays", device="cuda:2")
    assert daemon.query("status")["worker_restarts"] == restarts + 2
    assert place(daemon, device="cuda:2") == "cuda:2"


def test_a_card_that_fails_its_self_test_is_down(serve, tmp_path):
    daemon = Machine(tmp_path, Card(flaw="wrong_kernels"), Card()).serve(serve, [CUDA])
    assert states(daemon) == {"cuda:0": "down", "cuda:1": "ready"}
    assert "self-test" in devices(daemon)["cuda:0"]["reason"]
    assert place(daemon) == "cuda:1"


def kill_worker_under_a_request(daemon):
    """Gives the request's response. The first device is the one that it was sent to."""
    with frozen_worker(daemon) as pid:
        waiting = daemon.stub.ModelInfer.future(call_request("twice", {"x": X}))
        await_plan_hits(daemon, 1)
        os.kill(pid, signal.SIGKILL)
    return waiting.result()


def test_a_waiting_request_is_planned_for_what_the_new_worker_can_do(serve, tmp_path):
    machine = Machine(tmp_path, Card())
    daemon = machine.serve(serve, [CUDA])
    place(daemon)
    for major in 12, 13:
        (machine.overrides / f"libcublasLt.so.{major}").touch()
    assert checked_device(kill_worker_under_a_request(daemon)) == "cuda:0"
    assert daemon.query("status")["plans_compiled"] == 2


def test_a_waiting_request_leaves_a_card_that_hangs_while_it_opens(serve, tmp_path):
    machine = Machine(tmp_path, Card())
    daemon = machine.serve(serve, [CUDA, CPU])
    place(daemon)
    install_driver(machine.overrides, "for (;;) pause();")
    daemon.configure(limits={"max_start_time": "1s"})
    daemon.computectl("reload")
    assert checked_device(kill_worker_under_a_request(daemon)) == "cpu:0"
    assert "limits.max_start_time" in devices(daemon)["cuda:0"]["reason"]
