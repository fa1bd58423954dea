"""What a request costs in copies and fresh memory, and what reused memory may show."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness import BUILD, ROOT, parse_model
from harness.daemon import infer_request

RELU = {"relu.onnx": parse_model("(float[n] x) => (float[n] y) { y = Relu(x) }")}
SOURCES = Path(__file__).parent / "request_path"
REQUESTS = 8

# gRPC receives into many small blocks. Whether their pages are kept is up to the client's program.
KEEP_PAGES = {"MALLOC_TRIM_THRESHOLD_": str(128 << 20), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    if "san.so" in subprocess.check_output(["ldd", BUILD / "bin/computed"], text=True):
        pytest.skip("a sanitizer replaces the same functions as the meter")
    folder = tmp_path_factory.mktemp("meter")
    meter = ["-shared", "-fPIC", "-fno-builtin", SOURCES / "meter.c", "-o", folder / "meter.so"]
    link = [f"-L{BUILD}/lib", "-lcompute", f"-Wl,-rpath,{BUILD}/lib"]
    subprocess.run(["cc", *meter], check=True)
    subprocess.run(["cc", f"-I{ROOT}", SOURCES / "caller.c", *link, "-o", folder / "caller"], check=True)
    return folder


def costs(folder, pid):
    """So far, in bytes: copied, allocated in large blocks, and faulted in."""
    faults = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[7])
    return [*np.fromfile(folder / str(pid), np.int64), faults * os.sysconf("SC_PAGE_SIZE")]


@pytest.mark.parametrize("size", [4 << 20, 40 << 20])
def test_a_tensor_is_copied_once_each_way_into_memory_that_is_reused(serve, tools, size):
    metered = {"LD_PRELOAD": str(tools / "meter.so"), "METER_FOLDER": str(tools)}
    daemon = serve(RELU, environment=metered)
    settings = {"COMPUTED_ADDRESS": daemon.address, "XDG_CONFIG_HOME": str(tools)}
    environment = os.environ | metered | settings | KEEP_PAGES
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([tools / "caller", str(size // 4)], env=environment, **pipes) as caller:
        pids = caller.pid, daemon.pid, daemon.query("devices")[0]["pid"]

        def costs_after_requests():
            for value in range(REQUESTS):
                print(value, file=caller.stdin, flush=True)
                assert float(caller.stdout.readline()) == value
            return np.array([costs(tools, pid) for pid in pids])

        warm = costs_after_requests()
        copied, allocated, faulted = ((costs_after_requests() - warm) / (REQUESTS * size)).T
    # In tensors a request, for the client, the daemon and the worker.
    assert copied == pytest.approx([2, 2, 0], abs=0.1)
    assert max(allocated) < 0.2
    assert max(faulted) < 0.2


def test_a_reply_shows_nothing_of_an_earlier_one(serve):
    daemon = serve(RELU)
    secret = np.full(1 << 20, 1234.5678, np.float32)
    for length in len(secret), len(secret) - 1, len(secret) * 2 // 3:
        assert (daemon.infer("relu", {"x": secret})["y"] == secret).all()
        request = infer_request("relu", {"x": np.zeros(length, np.float32)}).SerializeToString()
        with daemon.connect() as other:
            reply = other.unary_unary("/inference.GRPCInferenceService/ModelInfer")(request)
        assert len(reply) > 4 * length
        assert secret[0].tobytes() not in reply
