"""The built-in ops against NumPy, at sizes that fill no vector or tile."""

import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from harness import ROOT, assert_near, random_array, rejected

# Half a unit in the last place for f16, which is rounded once; a few for the types that sums are kept in.
TOLERANCES = {"float16": 6e-4, "float32": 1e-5, "float64": 1e-13}
FLOATS = list(TOLERANCES)
ANY_RANK = [((37,), "float16"), ((2, 3, 67), "float32"), ((5, 19), "float64")]


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    return serve_for_module()


def check(actual, expected, dtype):
    assert actual.dtype == dtype
    assert_near(actual, expected, TOLERANCES.get(dtype, 0))


def wide(array):
    return array.astype(np.float64) if array.dtype.kind == "f" else array


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def padded(x, fill, pad_left=0, pad_right=0, pad_top=0, pad_bottom=0, **_):
    return np.pad(x, [(0, 0), (0, 0), (pad_top, pad_bottom), (pad_left, pad_right)], constant_values=fill)


def windows(x, kh, kw, stride_h=1, stride_w=1, dilation_h=1, dilation_w=1, **_):
    spans = (kh - 1) * dilation_h + 1, (kw - 1) * dilation_w + 1
    return sliding_window_view(x, spans, (2, 3))[:, :, ::stride_h, ::stride_w, ::dilation_h, ::dilation_w]


def to_nc1hwc0(x):
    n, channels, height, width = x.shape
    whole = np.pad(x, [(0, 0), (0, -channels % 16), (0, 0), (0, 0)])
    return whole.reshape(n, whole.shape[1] // 16, 16, height, width).transpose(0, 1, 3, 4, 2)


def to_c1hwoc0(w):
    return to_nc1hwc0(w).transpose(1, 2, 3, 0, 4)


@pytest.mark.parametrize("dtype", [*FLOATS, "int64"])
def test_row_sum(daemon, dtype):
    a = random_array(7, 131, dtype=dtype)
    check(daemon.infer("row_sum", {"a": a})["b"], wide(a).sum(1), dtype)


@pytest.mark.parametrize(("shape", "dtype"), ANY_RANK)
def test_mse(daemon, shape, dtype):
    a, b = random_array(*shape, dtype=dtype), random_array(*shape, dtype=dtype, seed=1)
    check(daemon.infer("mse", {"a": a, "b": b})["out"], np.square(wide(a) - b).mean(-1), dtype)


@pytest.mark.parametrize("dtype", [*FLOATS, "int32"])
def test_matmul(daemon, dtype):
    a, b = random_array(29, 43, dtype=dtype), random_array(43, 71, dtype=dtype)
    check(daemon.infer("matmul", {"a": a, "b": b})["c"], wide(a) @ wide(b), dtype)


@pytest.mark.parametrize(("shape", "dtype"), ANY_RANK)
def test_softmax_of_scores_too_high_for_exp(daemon, shape, dtype):
    x = random_array(*shape, dtype=dtype) + 1000
    check(daemon.infer("softmax", {"x": x})["y"], softmax(wide(x)), dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("attributes", [{}, {"eps": 0.25}])
def test_layer_norm(daemon, dtype, attributes):
    x = random_array(2, 5, 77, dtype=dtype) + 10
    g, b = random_array(2, 77, dtype=dtype)
    centred = wide(x) - wide(x).mean(-1, keepdims=True)
    expected = centred / np.sqrt(centred.var(-1, keepdims=True) + attributes.get("eps", 1e-5)) * g + b
    check(daemon.infer("layer_norm", {"x": x, "g": g, "b": b}, **attributes)["y"], expected, dtype)


@pytest.mark.parametrize(
    ("heads", "n", "m", "dtype"),
    [((2, 3), 19, 19, "float32"), ((), 1, 23, "float32"), ((2,), 5, 21, "float16"), ((), 7, 9, "float64")],
)
def test_causal_attention(daemon, heads, n, m, dtype):
    q, v = random_array(*heads, n, 10, dtype=dtype), random_array(*heads, m, 13, dtype=dtype)
    k = random_array(*heads, m, 10, dtype=dtype, seed=1)
    scores = np.where(np.tri(n, m, m - n), wide(q) @ wide(k).swapaxes(-1, -2) / np.sqrt(10), -np.inf)
    check(daemon.infer("causal_attention", {"q": q, "k": k, "v": v})["y"], softmax(scores) @ wide(v), dtype)


@pytest.mark.parametrize("dtype", ["float16", "float32", "uint8"])
def test_argmax_gives_the_first_of_equals(daemon, dtype):
    x = (random_array(3, 5, 41, dtype=np.int64) // 10).astype(dtype)
    if dtype in FLOATS:
        x[1, 2, [17, 30]] = np.nan
    check(daemon.infer("argmax", {"x": x})["index"], x.argmax(-1), "int64")


@pytest.mark.parametrize(
    ("dtype", "attributes"),
    [
        ("float32", {"stride_h": 2, "stride_w": 3, "pad_left": 1, "pad_top": 2, "pad_bottom": 1}),
        ("float16", {}),
        ("int8", {"pad_right": 1}),
    ],
)
def test_max_pool_ignores_its_padding(daemon, dtype, attributes):
    x = random_array(2, 3, 11, 23, dtype=dtype) - 100
    expected = windows(padded(x, -128, **attributes), 3, 2, **attributes).max((4, 5))
    actual = daemon.infer("max_pool", {"x": x}, kernel_h=3, kernel_w=2, **attributes)["y"]
    check(actual, expected, dtype)


@pytest.mark.parametrize(("channels", "dtype"), [(3, "float16"), (32, "float32"), (37, "int8")])
def test_conversions(daemon, channels, dtype):
    x = random_array(2, channels, 5, 7, dtype=dtype)
    blocked = daemon.infer("nchw_to_nc1hwc0", {"x": x})["y"]
    restored = daemon.infer("nc1hwc0_to_nchw", {"x": blocked}, channels=channels)["y"]
    weights = daemon.infer("oihw_to_c1hwoc0", {"x": x})["y"]
    np.testing.assert_array_equal(blocked, to_nc1hwc0(x), strict=True)
    np.testing.assert_array_equal(restored, x, strict=True)
    np.testing.assert_array_equal(weights, to_c1hwoc0(x), strict=True)


@pytest.mark.parametrize(
    ("cin", "cout", "kernel", "attributes"),
    [
        (16, 16, (1, 1), {}),
        (3, 5, (3, 3), {"pad_left": 1, "pad_right": 1, "pad_top": 1, "pad_bottom": 1}),
        (35, 41, (2, 3), {"pad_left": 4, "pad_bottom": 2, "stride_h": 2, "dilation_w": 3}),
        (20, 64, (3, 2), {"pad_right": 3, "pad_top": 1, "stride_w": 3, "dilation_h": 4}),
    ],
)
def test_conv2d(daemon, cin, cout, kernel, attributes):
    x, w = random_array(2, cin, 9, 17, dtype=np.float16), random_array(cout, cin, *kernel, dtype=np.float16)
    patches = windows(padded(wide(x), 0, **attributes), *kernel, **attributes)
    actual = daemon.infer("conv2d_nc1hwc0", {"x": to_nc1hwc0(x), "w": to_c1hwoc0(w)}, **attributes)["y"]
    check(actual, to_nc1hwc0(np.einsum("ncijuv,ocuv->noij", patches, wide(w))), "float16")


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_conv2d_clears_spare_channels_whatever_x_holds(daemon, value):
    x, w = np.full((1, 1, 4, 5, 16), value, np.float16), np.ones((1, 3, 3, 21, 16), np.float16)
    expected = to_nc1hwc0(np.full((1, 21, 2, 3), value))
    check(daemon.infer("conv2d_nc1hwc0", {"x": x, "w": w})["y"], expected, "float16")


@pytest.mark.parametrize(
    ("op", "shapes", "expected"),
    [
        ("row_sum", {"a": (3, 0)}, np.zeros(3)),
        ("matmul", {"a": (2, 0), "b": (0, 3)}, np.zeros((2, 3))),
        ("softmax", {"x": (3, 0)}, np.zeros((3, 0))),
        ("causal_attention", {"q": (0, 4), "k": (0, 4), "v": (0, 4)}, np.zeros((0, 4))),
        ("conv2d_nc1hwc0", {"x": (0, 1, 3, 3, 16), "w": (1, 3, 3, 5, 16)}, np.zeros((0, 1, 1, 1, 16))),
    ],
)
def test_empty_tensors(daemon, op, shapes, expected):
    inputs = {name: np.zeros(shape, np.float16) for name, shape in shapes.items()}
    (actual,) = daemon.infer(op, inputs).values()
    check(actual, expected, "float16")


CONVOLUTION = "conv2d_nc1hwc0", {"x": (1, 1, 5, 5, 16), "w": (1, 3, 3, 4, 16)}
POOL = "max_pool", {"x": (1, 1, 5, 5)}


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "reason"),
    [
        (*CONVOLUTION, {"stride_w": 0}, "stride_w >= 1"),
        (*CONVOLUTION, {"dilation_h": 0}, "dilation_h >= 1"),
        (*CONVOLUTION, {"pad_top": -1}, "pad_top >= 0"),
        (*CONVOLUTION, {"dilation_w": 3}, "must fit in the padded image"),
        (*POOL, {"kernel_h": 2}, "kernel_w"),
        (*POOL, {"kernel_h": 2, "kernel_w": 2, "stride_h": 0}, "stride_h >= 1"),
        (*POOL, {"kernel_h": 6, "kernel_w": 2}, "must fit in the padded image"),
        (*POOL, {"kernel_h": 2, "kernel_w": 2, "pad_left": 2}, "only padding"),
        ("nc1hwc0_to_nchw", {"x": (1, 2, 3, 3, 16)}, {"channels": 33}, "last block"),
        ("nc1hwc0_to_nchw", {"x": (1, 2, 3, 3, 16)}, {"channels": 16}, "last block"),
        ("argmax", {"x": (3, 0)}, {}, "empty axis"),
        ("causal_attention", {"q": (3, 4), "k": (2, 4), "v": (2, 4)}, {}, "each query needs"),
    ],
)
def test_refusals_give_the_reason(daemon, op, shapes, attributes, reason):
    with rejected("INVALID_ARGUMENT", reason):
        daemon.infer(op, {name: np.zeros(shape, np.float16) for name, shape in shapes.items()}, **attributes)


def test_the_manual_lists_every_op():
    source = "".join(path.read_text() for path in (ROOT / "library").glob("*.op"))
    listed = re.findall(r"^\| \[`(\w+)`\]", (ROOT / "docs/library.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(re.findall(r"^op (\w+)", source, re.MULTILINE))
