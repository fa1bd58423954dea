"""Whole networks for CUDA: compiled by NVIDIA's toolkit, and run on the mock."""

import ctypes
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from harness import assert_agrees
from harness.mock_cuda import Card, MockCuda
from harness.networks import NETWORKS

pytestmark = pytest.mark.gpu

TOOLKIT = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda")
NVRTC, PTXAS = TOOLKIT / "lib64/libnvrtc.so", TOOLKIT / "bin/ptxas"
# Those of backends/cuda/toolchain.c that bear on the code.
OPTIONS = ["--std=c++17", "--ftz=true", "--prec-div=true", "--prec-sqrt=true", "--fmad=true"]

needs_toolkit = pytest.mark.skipif(
    not (NVRTC.exists() and PTXAS.exists()), reason=f"no NVRTC and ptxas in {TOOLKIT}"
)
each_architecture = pytest.mark.parametrize("architecture", [75, 80, 90])


def compile_to_ptx(source, architecture):
    nvrtc, program, size = ctypes.CDLL(NVRTC), ctypes.c_void_p(), ctypes.c_size_t()
    options = [option.encode() for option in [f"--gpu-architecture=compute_{architecture}", *OPTIONS]]
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), None, 0, None, None) == 0
    assert nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options)) == 0
    nvrtc.nvrtcGetPTXSize(program, ctypes.byref(size))
    ptx = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetPTX(program, ptx)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return ptx.value


def local_bytes(folder, architecture, number, source):
    """What `ptxas -v` says of a kernel: its stack frame, its spill stores and its spill loads."""
    path = folder / f"{number}.ptx"
    path.write_bytes(compile_to_ptx(source, architecture))
    command = [PTXAS, "-v", f"-arch=sm_{architecture}", path, "-o", path.with_suffix(".cubin")]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    found = re.search(r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads", report)
    return tuple(map(int, found.groups()))


def generated_kernels(text):
    sources = re.split(r"^/\* kernel \d+ \*/$", text, flags=re.MULTILINE)[1:]
    return {number: source for number, source in enumerate(sources) if "__global__" in source}


def spills(folder, architecture, text):
    """The kernels in what `explain --stage source` printed that keep anything in local memory."""
    kernels = generated_kernels(text)
    assert kernels
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        usage = pool.map(partial(local_bytes, folder, architecture), kernels, kernels.values())
    return {number: used for number, used in zip(kernels, usage, strict=True) if any(used)}


@needs_toolkit
@each_architecture
@pytest.mark.parametrize("name", NETWORKS)
def test_compiles_and_keeps_everything_in_registers(serve, tmp_path, name, architecture):
    make_model, make_inputs = NETWORKS[name]
    daemon = serve({f"{name}.onnx": make_model()})
    options = ["--stage", "source", "--target", f"cuda:sm_{architecture}", "--compile"]
    text = daemon.computectl("explain", name, *daemon.input_arguments(make_inputs()), *options).stdout
    assert daemon.query("status")["kernels_compiled"] >= len(generated_kernels(text)) > 5
    assert spills(tmp_path, architecture, text) == {}


@needs_toolkit
@each_architecture
def test_a_large_product_of_any_size_keeps_everything_in_registers(serve, tmp_path, architecture):
    mock = MockCuda(tmp_path, [Card(architecture)], without=["cublasLt"])
    daemon = serve(environment=mock.environment, devices=[{"backend": "cuda"}])
    inputs = ["a=f32[4096,4096]", "b=f32[4096,4096]"]
    source = daemon.computectl("explain", "matmul", *inputs, "--stage", "source").stdout
    assert "__shared__" in source
    assert spills(tmp_path, architecture, source) == {}


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2", "minilm"])
def test_runs_on_the_mock(serve, tmp_path, name):
    make_model, make_inputs = NETWORKS[name]
    model, inputs, mock = make_model(), make_inputs(), MockCuda(tmp_path)
    daemon = serve(
        {f"{name}.onnx": model},
        environment=mock.environment,
        devices=[{"backend": "cuda"}],
        limits={"max_run_time": "10m"},
    )
    assert_agrees(daemon.infer(name, inputs), model, inputs)
    assert daemon.stop() == 0
    assert mock.complaints == []
