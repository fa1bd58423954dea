"""What `make gpu-check` runs on a card, run on the mock."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT
from harness.mock_cuda import Card, MockCuda

HEADERS = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda") / "include"


def run(mock, *command):
    environment = {**os.environ, **mock.environment}
    return subprocess.run(command, env=environment, cwd="/", capture_output=True, text=True)


def test_the_cuda_back_end_conforms(tmp_path):
    mock = MockCuda(tmp_path)
    result = run(mock, BUILD / "unit/backends/test_conformance", "cuda")
    assert result.returncode == 0, result.stdout + result.stderr
    assert mock.count("launch") > 0
    assert mock.complaints == []


@pytest.mark.skipif(not (HEADERS / "cudnn.h").exists(), reason=f"no cudnn.h in {HEADERS}")
def test_the_peers_declarations_are_nvidias():
    source = ROOT / "tests/gpu_check/declarations.c"
    subprocess.run(["cc", "-fsyntax-only", "-I", ROOT, "-isystem", HEADERS, source], check=True)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("another place")
    subprocess.run(["tar", "-C", folder, "-xf", BUILD / "gpu-check.tar.gz"], check=True)
    return folder / "gpu-check"


@pytest.mark.gpu
def test_the_bundle_is_small_and_needs_only_glibc(bundle):
    assert (BUILD / "gpu-check.tar.gz").stat().st_size < 60 << 20
    listing = subprocess.check_output(["ldd", *(bundle / "bin").iterdir()], text=True)
    outside = {name for name, path in re.findall(r"(\S+) => (.*)", listing) if str(bundle) not in path}
    assert outside == {"libc.so.6", "libm.so.6"}


@pytest.mark.gpu
def test_the_bundle_checks_and_compares(bundle, tmp_path):
    mock = MockCuda(tmp_path)
    result = run(mock, bundle / "gpu-check", "--small")
    assert result.returncode == 0, result.stdout
    assert "Mock GPU 0, sm_90" in result.stdout
    assert "cuBLASLt absent (generated kernels only)" in result.stdout
    assert result.stdout.count("our speed is") == 6
    assert mock.complaints == []


@pytest.mark.gpu
def test_absent_peers_are_skipped(bundle, tmp_path):
    result = run(MockCuda(tmp_path, without=["cublas", "cudnn"]), bundle / "bin/compare", "cuda", "--small")
    assert result.returncode == 0, result.stdout
    assert "cuBLAS is skipped: libcublas" in result.stdout
    assert "cuDNN is skipped: libcudnn.so.9 is not installed" in result.stdout
    assert result.stdout.count("  computed ") == 6


@pytest.mark.gpu
def test_a_wrong_answer_fails_the_check(bundle, tmp_path):
    result = run(MockCuda(tmp_path, [Card(flaw="wrong_gemm")]), bundle / "bin/compare", "cuda", "--small")
    assert result.returncode == 1
    assert "FAILED: cuBLAS: wrong answer" in result.stdout


@pytest.mark.gpu
def test_a_machine_with_no_card_is_told_so(bundle, tmp_path):
    result = run(MockCuda(tmp_path, []), bundle / "gpu-check")
    assert result.returncode == 1
    assert "NVIDIA's driver shows no card" in result.stdout
