"""The CUDA back end: its declarations against NVIDIA's toolkit, and its host code on the mock libraries."""

import ctypes
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness import ROOT, assert_near, parse_model, random_array, rejected
from harness.mock_cuda import Card, MockCuda

TOOLKIT = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda")
needs_toolkit = pytest.mark.skipif(
    not (TOOLKIT / "include/cublasLt.h").exists(), reason=f"no CUDA toolkit in {TOOLKIT}"
)

OPS = '''
op twice(x: f32[n]) -> (y: f32[n]) { y[i] = 2 * x[i] }
op lookup(table: f32[v], ids: i64[n]) -> (y: f32[n]) { y[i] = table[ids[i]] }

op mistaken(x: f32[n]) -> (y: f32[n])
kernel mistaken on cuda grid(1) block(1) """
  y[0] = absent;
"""
'''
PRODUCTS = {
    "plain": ("[m, p]", "[p, n]", "[m, n]", "c[i, j] = sum[k < p](a[i, k] * b[k, j])", "ik,kj->ij"),
    "left": ("[p, m]", "[p, n]", "[m, n]", "c[i, j] = sum[k < p](a[k, i] * b[k, j])", "ki,kj->ij"),
    "right": ("[m, p]", "[n, p]", "[m, n]", "c[i, j] = sum[k < p](a[i, k] * b[j, k])", "ik,jk->ij"),
    "both": ("[p, m]", "[n, p]", "[m, n]", "c[i, j] = sum[k < p](a[k, i] * b[j, k])", "ki,jk->ij"),
    "batched": (
        "[s, m, p]",
        "[s, p, n]",
        "[s, m, n]",
        "c[h, i, j] = sum[k < p](a[h, i, k] * b[h, k, j])",
        "hik,hkj->hij",
    ),
    "shared": (
        "[m, p]",
        "[s, p, n]",
        "[s, m, n]",
        "c[h, i, j] = sum[k < p](a[i, k] * b[h, k, j])",
        "ik,hkj->hij",
    ),
}
EXTENTS = {"h": 3, "i": 13, "j": 24, "k": 37}
X = random_array(37)
CUDA = {"backend": "cuda"}
MIB = 2**20


def product_ops():
    ops = [
        f"op {name}(a: T{a}, b: T{b}) -> (c: T{c}) {{ {body} }}\n"
        f"schedule {name}.c on cuda {{ call cublaslt }}"
        for name, (a, b, c, body, _) in PRODUCTS.items()
    ]
    return "\n".join(ops)


def check_product(daemon, name, dtype=np.float32):
    formula = PRODUCTS[name][-1]
    a, b = (
        random_array(*(EXTENTS[axis] for axis in axes), seed=seed).astype(dtype)
        for seed, axes in enumerate(formula.split("->")[0].split(","))
    )
    got = daemon.infer(name, {"a": a, "b": b})["c"]
    assert got.dtype == dtype
    precision = 20 * np.finfo(dtype).eps if dtype != np.float16 else np.finfo(dtype).eps
    expected = np.einsum(formula, a.astype(float), b.astype(float))
    np.testing.assert_allclose(got, expected, rtol=0, atol=precision * abs(expected).max())


def check_twice(daemon, x=X, **parameters):
    np.testing.assert_array_equal(daemon.infer("twice", {"x": x}, **parameters)["y"], 2 * x)


def card(daemon, index=0):
    return next(device for device in daemon.query("devices") if device["name"] == f"cuda:{index}")


def loaded(device):
    return {library["name"]: library["loaded"] for library in device["libraries"]}


@pytest.fixture
def start(serve, tmp_path):
    """Gives a daemon on mock cards, and the mock, which must have no complaint when the test ends."""
    mocks = []

    def start(*cards, entry=CUDA, models=None, environment=None, **options):
        mocks.append(MockCuda(tmp_path, cards or [Card()], **options))
        files = {"ops.op": OPS, "products.op": product_ops(), **(models or {})}
        settings = {**mocks[-1].environment, **(environment or {})}
        return serve(files, environment=settings, devices=[entry, {"backend": "cpu"}]), mocks[-1]

    yield start
    assert not any(mock.complaints for mock in mocks)


@pytest.fixture(scope="module")
def shared(serve_for_module, tmp_path_factory):
    mock = MockCuda(tmp_path_factory.mktemp("cuda"))
    files = {"ops.op": OPS, "products.op": product_ops()}
    yield serve_for_module(files, environment=mock.environment, devices=[CUDA]), mock
    assert not mock.complaints


# ---- Against the real toolkit ----


@needs_toolkit
def test_our_declarations_are_nvidias(tmp_path):
    source, program = ROOT / "tests/integration/cuda_declarations.c", tmp_path / "declarations"
    subprocess.run(["cc", "-I", ROOT, "-isystem", TOOLKIT / "include", source, "-o", program], check=True)
    rows = [line.split() for line in subprocess.check_output([program], text=True).splitlines()]
    assert len(rows) > 50
    # Its successor is missing from drivers before CUDA 12.8.
    assert {ours for _, ours, theirs in rows if ours != theirs} <= {"cuEventElapsedTime"}
    for library, name, _ in rows:
        assert hasattr(ctypes.CDLL(TOOLKIT / "lib64" / library), name), name


@needs_toolkit
def test_nvrtc_compiles_within_a_limit_on_memory_and_names_the_authors_line(serve):
    daemon = serve({"ops.op": OPS}, limits={"max_compile_memory": "512MiB"})
    options = ["x=f32[37]", "--target", "cuda:sm_90", "--compile"]
    daemon.computectl("explain", "twice", *options)
    assert daemon.query("status")["kernels_compiled"] == 1
    error = daemon.computectl("explain", "mistaken", *options, expect=1).stderr
    assert 'ops.op:7: error: identifier "absent" is undefined' in error


@needs_toolkit
def test_nvrtc_short_of_memory_says_so(serve):
    source = 'op waves(x: f32[n]) -> (y: f32[n])\nkernel waves on cuda grid(1) block(1) """\n'
    source += "".join(f"y[{i}] = sinf(y[{i} + 1]);\n" for i in range(200)) + '"""'
    daemon = serve({"waves.op": source}, limits={"max_compile_memory": "24MiB"})
    result = daemon.computectl("explain", "waves", "x=f32[201]", "--target", "cuda", "--compile", expect=1)
    assert "out of memory" in result.stderr or "limits.max_compile_memory" in result.stderr


@needs_toolkit
def test_the_toolkits_stub_is_no_driver(serve, tmp_path):
    (tmp_path / "libcuda.so.1").symlink_to(TOOLKIT / "lib64/stubs/libcuda.so")
    daemon = serve(environment={"LD_LIBRARY_PATH": str(tmp_path)}, devices=[CUDA, {"backend": "cpu"}])
    assert "stub" in card(daemon)["reason"]


# ---- Drivers, libraries and cards ----


@pytest.mark.parametrize(
    ("architecture", "options", "reason"),
    [
        (90, {"driver_version": 11080}, "the driver is for CUDA 11.8"),
        (90, {"init_result": 803}, "reboot"),
        (90, {"init_result": 100, "environment": {"CUDA_VISIBLE_DEVICES": ""}}, 'CUDA_VISIBLE_DEVICES=""'),
        (90, {"without": ["nvrtc"]}, "install CUDA 13's"),
        (90, {"without": ["nvrtc"], "driver_version": 12040}, "NVRTC 13 needs a newer driver"),
        (70, {}, "has dropped sm_70"),
        (120, {"driver_version": 12020, "nvrtc_version": 12040}, "its PTX needs a newer driver"),
    ],
)
def test_what_is_missing_is_said_in_one_line(start, architecture, options, reason):
    daemon, _ = start(Card(architecture), **options)
    device = card(daemon)
    assert device["state"] == "down"
    assert reason in device["reason"] and "\n" not in device["reason"]
    check_twice(daemon)


@pytest.mark.parametrize(
    ("architecture", "driver", "nvrtc"),
    [
        pytest.param(61, 12000, 12090, id="cubins from a later minor version"),
        pytest.param(70, 13000, 12040, id="a card that 13 has dropped"),
        pytest.param(120, 12080, 12040, id="PTX for a card that NVRTC does not know"),
    ],
)
def test_versions_that_work_together(start, architecture, driver, nvrtc):
    daemon, _ = start(Card(architecture), driver_version=driver, nvrtc_version=nvrtc)
    assert loaded(card(daemon))["NVRTC"] == f"12.{nvrtc % 1000 // 10}"
    check_twice(daemon, device="cuda:0")
    check_product(daemon, "plain")


def test_cards_that_cannot_be_used_keep_their_places(start):
    flaws = {"prohibited": "Prohibited", "taken": "one process at a time", "no_pinned_memory": "cannot pin"}
    daemon, mock = start(*(Card(flaw=flaw) for flaw in flaws), Card(70), Card())
    for index, reason in enumerate([*flaws.values(), "has dropped sm_70"]):
        assert reason in card(daemon, index)["reason"]
    launches = mock.count("launch", card=4)
    check_twice(daemon)
    assert mock.count("launch", card=4) == launches + 1


def test_cubins_outlast_the_daemon_but_not_their_compiler(start):
    daemon, _ = start()

    def compiled():
        check_twice(daemon, device="cuda:0")
        return daemon.query("status")["kernels_compiled"]

    assert compiled() == 1
    daemon.restart()
    assert compiled() == 0
    daemon.environment["MOCK_CUDA_NVRTC_VERSION"] = "13010"
    daemon.restart()
    assert compiled() == 1


# ---- Running ----


def test_large_and_empty_tensors_pass_through_pinned_memory(shared):
    daemon, mock = shared
    check_twice(daemon, random_array(MIB + 5))
    check_twice(daemon, random_array(0))
    assert mock.count("pageable_copy") == 0


def test_an_index_out_of_range_costs_only_its_request(shared):
    daemon, _ = shared
    with rejected("INVALID_ARGUMENT", "99", "37"):
        daemon.infer("lookup", {"table": X, "ids": np.int64([3, 99, 4])})
    np.testing.assert_array_equal(daemon.infer("lookup", {"table": X, "ids": np.int64([3, 4])})["y"], X[3:5])
    assert daemon.query("status")["worker_restarts"] == 0


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("name", PRODUCTS)
def test_a_product_is_one_call_of_cublaslt(shared, name, dtype):
    daemon, mock = shared
    products, launches = mock.count("gemm"), mock.count("launch")
    check_product(daemon, name, dtype)
    assert (mock.count("gemm"), mock.count("launch")) == (products + 1, launches)


@pytest.mark.parametrize(
    ("flaw", "without", "logged"),
    [
        ("", ["cublasLt"], None),
        ("wrong_gemm", [], "should be"),
        ("no_gemm", [], "CUBLAS_STATUS_NOT_SUPPORTED"),
    ],
)
def test_a_cublaslt_that_is_absent_or_wrong_is_not_used(start, flaw, without, logged):
    source = (
        "op product(a: f32[m, p], b: f32[p, n]) -> (c: f32[m, n]) { c[i, j] = sum[k < p](a[i, k] * b[k, j]) }"
    )
    daemon, mock = start(Card(flaw=flaw), without=without, models={"product.op": source})
    if logged:
        assert any("failed its self-test" in line and logged in line for line in daemon.log.splitlines())
    else:
        assert loaded(card(daemon))["cuBLASLt"] == ""
    products = mock.count("gemm")
    a, b = random_array(130, 128), random_array(128, 129)
    assert_near(daemon.infer("product", {"a": a, "b": b}, device="cuda:0")["c"], a @ b)
    assert mock.count("gemm") == products
    with rejected("INVALID_ARGUMENT", "cublaslt"):
        check_product(daemon, "plain")


# ---- Memory ----


def test_preallocated_memory_is_all_that_is_taken(start):
    daemon, mock = start(entry={**CUDA, "memory": "16MiB", "preallocate": True})
    allocations = mock.count("allocate")
    for length in 37, 100_000:
        check_twice(daemon, random_array(length))
    with rejected("RESOURCE_EXHAUSTED"):
        check_twice(daemon, random_array(3 * MIB))
    assert mock.count("allocate") == allocations


def test_preallocation_leaves_room_for_the_libraries(start):
    daemon, _ = start(Card(90, 64), entry={**CUDA, "preallocate": True})
    assert 16 * MIB < card(daemon)["memory_total"] < 32 * MIB
    assert "has room for only" in daemon.log
    check_product(daemon, "plain")


def test_cold_weights_give_way_when_the_driver_has_no_more_memory(start):
    """cuBLASLt's workspace takes 32 MiB of this card, which the daemon's own account does not know."""
    weights = {name: random_array(3 * MIB, seed=seed) for seed, name in enumerate("ab")}
    graph = "(int64[n] at) => (float[n] y) { y = Gather(w, at) }"
    daemon, _ = start(
        Card(90, 54), models={f"{n}.onnx": parse_model(graph, {"w": w}) for n, w in weights.items()}
    )
    at = np.int64([5, 70000])
    for name in "aba":
        np.testing.assert_array_equal(daemon.infer(name, {"at": at})["y"], weights[name][at])
    with rejected("RESOURCE_EXHAUSTED"):
        check_twice(daemon, random_array(4 * MIB))
    check_twice(daemon)
    assert daemon.query("status")["worker_restarts"] == 0
