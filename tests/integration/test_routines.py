"""The operators that rest on routines: scatters, running totals, sorts, and those that keep some of a tensor.

Each case runs on the CPU. The long tests repeat them on the mock CUDA driver, and under Oclgrind.
"""

import numpy as np
import pytest
from test_operators import INF, NAN, Case, bools, case, floats, integers, normal, weights

from harness import assert_agrees, assert_near, parse_model, random_array, rejected
from harness.faults import worker_pid


def places(size, *shape, dtype=np.int64):
    """Indices into an axis of that size, some of which count from its end."""
    return np.random.default_rng(shape).integers(-size, size, shape).astype(dtype)


def few(*shape, dtype=np.float32):
    """Values that repeat often."""
    return (random_array(*shape, dtype=np.int64) % 7).astype(dtype)


def unique(values, **attributes):
    return case("Unique", values, outputs=4, **attributes)


def top(values, k, **attributes):
    return case("TopK", values, integers([k]), outputs=2, **attributes)


def suppression(images, classes, boxes, *options, **attributes):
    corners = np.abs(normal(images, boxes, 4))
    return case("NonMaxSuppression", corners, normal(images, classes, boxes), *options, **attributes)


def scatter_rows(table, updates, **attributes):
    return case("ScatterND", table, places(len(table), len(updates), 1), updates, **attributes)


# The convolutions want their channels in blocks, and the routines between them want plain rows.
CHAIN = Case(
    parse_model(
        """(float[n, 16, 9, 9] x) => (float[n, 16, 9, 3] y, int64[n, 16, 9, 3] at, float[n, 16, 9, 9] back) {
            a = Conv(x, w)  totals = CumSum(a, one)  b = Conv(totals, w)  best, at = TopK(b, three)
            y = Conv(best, w)  back = ScatterElements<axis=3>(b, at, y) }""",
        {"w": normal(16, 16, 1, 1), "one": 1, "three": [3]},
    ),
    {"x": normal(2, 16, 9, 9)},
)

# `make test` runs these.
USUAL = {
    "scatter": case("ScatterElements", normal(5, 7), places(5, 9, 6), normal(9, 6), reduction="add"),
    "scatter_rows": scatter_rows(normal(4, 1031), normal(9, 1031)),
    "totals": case("CumSum", normal(3, 37, 5), 1, exclusive=1, reverse=1),
    "top": top(few(3, 1301), 70),
    "determinants": case("Det", normal(2, 3, 6, 6)),
    "nonzero": case("NonZero", few(3, 71, 59)),
}
OTHERS = {
    "chain": CHAIN,
    "scatter_old": case(
        "Scatter", normal(3, 5), places(5, 3, 2, dtype=np.int32), normal(3, 2), axis=-1, opset=9
    ),
    "scatter_products": case(
        "ScatterElements", few(9, dtype=np.int8), places(9, 40), few(40, dtype=np.int8) + 1, reduction="mul"
    ),
    "scatter_least": scatter_rows(normal(4, 3), normal(9, 3), reduction="min"),
    "scatter_greatest": scatter_rows(few(4, 3, dtype=np.uint64), few(9, 3, dtype=np.uint64), reduction="max"),
    "scatter_bools": scatter_rows(bools(6, 9), bools(5, 9), reduction="add"),
    "scatter_halves": scatter_rows(few(6, 9, dtype=np.float16), few(5, 9, dtype=np.float16)),
    "scatter_points": case("ScatterND", normal(3, 4, 3), places(3, 5, 7, 3), normal(5, 7), reduction="add"),
    "scatter_one": case("ScatterND", normal(3, 4), integers([2, -1]), floats(5)),
    "scatter_ones": case("ScatterElements", normal(1, 1), places(1, 3, 1), normal(3, 1), reduction="add"),
    "scatter_nothing": case("ScatterElements", normal(3, 4), places(3, 0, 4), normal(0, 4)),
    "scatter_into_nothing": case("ScatterElements", normal(0, 4), places(1, 0, 4), normal(0, 4)),
    "scatter_weights": case("ScatterND", weights(4, 3), [[2], [0]], weights(2, 3)),
    "totals_of_rows": case("CumSum", few(3, 50, dtype=np.int32), -1),
    "totals_of_columns": case("CumSum", normal(20, 1500), 0, exclusive=1),
    "totals_in_chunks": case("CumSum", few(3 * 4096 + 5, dtype=np.int64), 0, exclusive=1, reverse=1),
    "totals_in_whole_chunks": case("CumSum", few(1, 8192, dtype=np.int32), 1),
    "totals_of_nothing": case("CumSum", normal(0, 30), 1),
    "top_all": top(few(2100, dtype=np.int64), 2100, largest=0),
    "top_one": top(normal(2, 5000), 1),
    "top_few": top(few(2, 40001), 32),
    "top_none": top(normal(2, 50), 0),
    "top_of_columns": top(few(67, 3, 2, dtype=np.float64), 33, axis=0),
    "top_of_one": top(normal(4, 1), 1),
    "top_of_weights": case("TopK", weights(3, 65), [4], outputs=2),
    "top_old": case("TopK", normal(3, 40), k=5, outputs=2, opset=9),
    "determinant_of_one": case("Det", normal(3, 1, 1)),
    "determinant_with_exchanges": case("Det", floats([[0, 0, 2], [0, 3, 1], [4, 1, 1]])),
    "determinant_of_zero": case("Det", floats([[0, 1, 2], [0, 3, 1], [0, 1, 1]])),
    "nonzero_specials": case("NonZero", floats([0, NAN, -0.0, INF, 0.25])),
    "nonzero_none": case("NonZero", np.zeros((3, 4), bool)),
    "nonzero_one": case("NonZero", integers([[0, 0], [5, 0]])),
    "nonzero_of_nothing": case("NonZero", normal(3, 0)),
    "compress": case("Compress", normal(3, 40, 2), bools(31), axis=-2),
    "compress_flat": case("Compress", normal(5, 9), bools(45)),
    "unique": unique(few(9, 31)),
    "unique_unsorted": unique(few(300, dtype=np.int64), sorted=0),
    "unique_slices": unique(few(2, 150, 2, dtype=np.int8) % 2, axis=1),
    "unique_slices_unsorted": unique(few(70, 3) % 2, axis=0, sorted=0),
    "unique_one": unique(floats([4, 4, 4])),
    "suppression": suppression(2, 3, 150, integers([20]), floats([0.3]), floats([-0.5])),
    "suppression_centred": suppression(1, 2, 70, integers([2**62]), floats([0.1]), center_point_box=1),
    "suppression_of_all": suppression(1, 2, 9),
}
# Where ONNX Runtime lacks the operator or the type, or leaves the answer open.
SPECIFIED = {
    "top_with_nan": (top(floats([1, NAN, INF, NAN, -INF]), 4), [[NAN, NAN, INF, 1], [1, 3, 2, 0]]),
    "bottom_with_nan": (top(floats([NAN, 0, -0.0, INF]), 4, largest=0), [[0, 0, INF, NAN], [1, 2, 3, 0]]),
    "totals_of_halves": (
        case("CumSum", np.ones(4000, np.float16), 0),
        [np.arange(1, 4001).astype(np.float16)],
    ),
    "products": (case("CumProd", integers([2] * 20), 0, exclusive=1, opset=26), [2 ** np.arange(20)]),
    "determinant_of_nothing": (case("Det", normal(2, 0, 0)), [[1, 1]]),
    "nonzero_scalar": (case("NonZero", floats(3)), [np.zeros((0, 1))]),
    "unique_with_nan": (unique(floats([NAN, 1, NAN])), [[1, NAN], [1, 0], [1, 0, 1], [1, 2]]),
    "unique_of_nothing": (unique(normal(0)), [[]] * 4),
    "cache_wraps": (
        case(
            "TensorScatter",
            few(2, 3, 1) * 0,
            floats([[[1], [2]], [[3], [4]]]),
            integers([5, 1]),
            mode="circular",
            opset=24,
        ),
        [[[[2], [0], [1]], [[0], [3], [4]]]],
    ),
}
REFUSED = {
    "the index 5 is out of range": case("ScatterElements", normal(5, 2), integers([[1, 5]]), normal(1, 2)),
    "the index -2 is out of range": case("ScatterND", normal(1, 2), integers([[-2]]), normal(1, 2)),
    "the index 3 is out of range": case(
        "TensorScatter", normal(1, 4, 2), normal(1, 2, 2), integers([3]), opset=24
    ),
    "axis 0 is empty": case("ScatterND", normal(0, 2), integers([[0]]), normal(1, 2)),
    "expected the shape": case("ScatterND", normal(3, 2), integers([[0]]), normal(1, 3)),
    "k is 4, but the axis has 3": top(normal(3), 4),
    "expected square matrices": case("Det", normal(2, 3)),
}
CASES = USUAL | OTHERS
ALL = CASES | {name: each for name, (each, _) in SPECIFIED.items()}
LONG = pytest.mark.long


@pytest.fixture(scope="module")
def start(serve_for_module, serve_on_gpu, tmp_path_factory):
    models = {f"{name}.onnx": each.model for name, each in ALL.items()}
    models |= {f"refused{place}.onnx": each.model for place, each in enumerate(REFUSED.values())}
    daemons, folder = {}, tmp_path_factory.mktemp("stand_ins")

    def daemon_on(device):
        if device not in daemons:
            daemons[device] = (
                serve_for_module(models) if device == "cpu" else serve_on_gpu(device, models, folder)
            )
        return daemons[device]

    yield daemon_on
    reports = folder / "oclgrind.log"
    assert not reports.exists() or reports.read_text() == ""


def everywhere(names, usual=()):
    return [
        pytest.param(device, name, marks=[] if device == "cpu" and name in usual else LONG)
        for device in ("cpu", "mock", "oclgrind")
        for name in names
    ]


@pytest.mark.parametrize("device, name", everywhere(CASES, USUAL))
def test_agrees_with_onnx_runtime(start, device, name):
    each = CASES[name]
    assert_agrees(start(device).infer(name, each.inputs), each.model, each.inputs)


@pytest.mark.parametrize("device, name", everywhere(SPECIFIED, ["top_with_nan"]))
def test_follows_the_specification(start, device, name):
    each, expected = SPECIFIED[name]
    outputs = start(device).infer(name, each.inputs)
    for place, wanted in enumerate(expected):
        assert_near(outputs[f"y{place}"], wanted, 0)


@pytest.mark.parametrize("device, message", everywhere(REFUSED, list(REFUSED)[:1]))
def test_bad_operands_are_refused(start, device, message):
    with rejected("INVALID_ARGUMENT", message):
        start(device).infer(f"refused{list(REFUSED).index(message)}", REFUSED[message].inputs)


def test_a_new_length_compiles_nothing(start):
    daemon, counts = start("cpu"), set()
    for length in (1301, 70, 1024, 1025, 32 * 1024 + 1):
        for name, inputs in {
            "top": {"x0": few(2, length), "x1": integers([70])},
            "totals": {"x0": normal(2, length, 3)},
            "scatter_rows": scatter_rows(normal(length, 5), normal(length // 2, 5)).inputs,
        }.items():
            assert_agrees(daemon.infer(name, inputs), CASES[name].model, inputs)
        counts.add(daemon.query("status")["kernels_compiled"])
    assert len(counts) == 1


def test_explain_shows_a_scatter(start):
    arguments = ("explain", "scatter", "x0=f32[5,7]", "x1=i64[9,6]", "x2=f32[9,6]", "--stage")
    graph, loops = (start("cpu").computectl(*arguments, stage).stdout for stage in ("graph", "loops"))
    assert "y0 = routine scatter(x0, x1, x2)" in graph and "+= x2[k0, k1]" in graph
    assert loops.count("kernel y0") == 2 and "parallel for" in loops


@LONG
@pytest.mark.parametrize("pins", [["totals", "back"], ["b", "y"], ["best"]])
def test_routines_and_their_operands_cross_devices(serve, pins):
    daemon = serve({"chain.onnx": CHAIN.model}, devices=[{"backend": "cpu"}] * 2)
    places = "\n".join(f"{pin}=cpu:1" for pin in pins)
    assert_agrees(
        daemon.infer("chain", CHAIN.inputs, device="cpu:0", compute_place=places), CHAIN.model, CHAIN.inputs
    )


@LONG
def test_a_time_limit_stops_a_routine_within_its_one_task(serve):
    model = parse_model(
        "(float[n, 1] a, float[1, n] b) => (float y) { s = Mul(a, b)  m = Sin(s)  y = Det(m) }"
    )
    daemon = serve({"det.onnx": model}, limits={"max_run_time": "1s"})
    worker = worker_pid(daemon)
    with rejected("DEADLINE_EXCEEDED", "limits.max_run_time"):
        daemon.infer("det", {"a": 99 * normal(6000, 1), "b": normal(1, 6000)})
    inputs = {"a": 99 * normal(3, 1), "b": normal(1, 3)}
    assert_agrees(daemon.infer("det", inputs), model, inputs)
    assert worker_pid(daemon) == worker
