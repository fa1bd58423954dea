"""Resampling, transposed convolution, pooling, signals and quantisation, with every size left open."""

from itertools import product

import numpy as np
import pytest
from onnx import TensorProto, helper
from test_operators import Stored, case, floats, integers, normal, weights

from harness import assert_agrees, assert_near, rejected

IMAGES, LINES, VOLUMES = normal(2, 4, 7, 6), normal(2, 3, 11), normal(1, 2, 4, 5, 3)
GRID, OFFSETS = normal(2, 5, 3, 2, seed=1) * 1.3, normal(2, 24, 4, 5, seed=2) * 2
BOXES, OWNERS = (
    floats([[0, 0, 5, 6], [1.3, 2.2, 1.4, 2.9], [-4, -3, 9, 14], [2, 1, 4.5, 3]]),
    integers([1, 0, 0, 1]),
)
MAPPINGS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


def stored(values, dtype=np.float32):
    return np.array(values, dtype).view(Stored)


def octets(dtype, *shape, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def scaled(x, scales, mapping="half_pixel", **attributes):
    return case("Resize", x, None, stored(scales), coordinate_transformation_mode=mapping, **attributes)


def sized(x, sizes, mapping="half_pixel", **attributes):
    return case("Resize", x, None, None, sizes, coordinate_transformation_mode=mapping, **attributes)


def cropped(region, **attributes):
    attributes |= {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    return case("Resize", IMAGES, region, None, [2, 4, 5, 8], **attributes)


def narrow(code, values):
    return np.array(values).astype(helper.tensor_dtype_to_np_dtype(code)).view(Stored)


U8, I8 = np.uint8, np.int8
SCALE, STEP = np.float32(0.02), np.float32(1.7)
NIBBLES = narrow(TensorProto.INT4, [[-8, 7, -1], [0, 3, -4], [1, 2, 5]])

QUICK = {
    "Resize_cubic": scaled(IMAGES, [1, 1, 1.5, 0.6], mode="cubic"),
    "Resize_antialias": sized(IMAGES, [2, 4, 3, 4], mode="linear", antialias=1),
    "Upsample": case("Upsample", IMAGES, opset=7, scales=[1.0, 1.0, 2.0, 3.0]),
    "ConvTranspose": case("ConvTranspose", IMAGES, weights(4, 3, 3, 4), weights(6), strides=[2, 3], group=2),
    "Col2Im": case("Col2Im", normal(2, 12, 9), [5, 5], [2, 3], strides=[2, 1], pads=[1, 0, 0, 0]),
    "MaxPool_indices": case("MaxPool", IMAGES.round(), outputs=2, kernel_shape=[3, 2], pads=[1, 1, 1, 0]),
    "GridSample": case("GridSample", IMAGES, GRID),
    "RoiAlign": case("RoiAlign", IMAGES, BOXES, OWNERS, output_height=2, output_width=3, sampling_ratio=2),
    "STFT": case("STFT", normal(2, 50, 1), 7, weights(12)),
    "DequantizeLinear_4_bits": case(
        "DequantizeLinear", NIBBLES, normal(3), narrow(TensorProto.INT4, [0, -8, 7])
    ),
    "DynamicQuantizeLinear": case("DynamicQuantizeLinear", IMAGES, outputs=3),
    "MatMulInteger": case("MatMulInteger", octets(U8, 2, 5, 33), octets(U8, 33, 18), U8(7), octets(U8, 18)),
}

RESIZES = {
    **{
        f"nearest_{mapping}_{rounding}_{name}": scaled(IMAGES, scales, mapping, nearest_mode=rounding)
        for mapping, rounding in product(MAPPINGS, ROUNDINGS)
        for name, scales in {"whole": [1, 1, 2, 3], "broken": [1, 1, 0.64, 1.75]}.items()
    },
    **{
        f"{mode}_{mapping}_{name}": each
        for mode, mapping in product(("linear", "cubic"), MAPPINGS)
        for name, each in {
            "scales": scaled(IMAGES, [1, 1, 0.8, 2.5], mapping, mode=mode),
            "sizes": sized(IMAGES, [2, 4, 1, 13], mapping, mode=mode),
        }.items()
    },
    **{
        f"{mode}_antialias_{excludes}": scaled(
            IMAGES, [1, 1, 0.45, 1.5], mode=mode, antialias=1, exclude_outside=excludes
        )
        for mode, excludes in product(("linear", "cubic"), (0, 1))
    },
    **{
        policy: sized(IMAGES, [4, 9], axes=[3, 2], keep_aspect_ratio_policy=policy, mode="linear")
        for policy in ("not_larger", "not_smaller")
    },
    "cubic_excluding": scaled(IMAGES, [1, 1, 2, 2], mode="cubic", exclude_outside=1, cubic_coeff_a=-0.5),
    "trilinear": sized(VOLUMES, [1, 2, 7, 3, 5], mode="linear"),
    "channels_last": sized(IMAGES, [2, 9, 5, 6], mode="linear"),
    "integers": sized(octets(U8, 3, 5), [7, 2]),
    "to_nothing": scaled(IMAGES, [1, 1, 0.1, 1]),
    "of_nothing": scaled(normal(0, 2, 3, 3), [1, 1, 2, 2], mode="linear"),
    "for_tensorflow": scaled(IMAGES, [1, 1, 2, 0.7], "tf_half_pixel_for_nn", nearest_mode="floor"),
    "empty_operands": case("Resize", IMAGES, stored([]), stored([]), [2, 4, 9, 9], opset=11),
    "opset_10": case("Resize", IMAGES, floats([1, 1, 0.6, 1.6]), opset=10),
    "opset_10_linear": case("Resize", IMAGES, floats([1, 1, 0.6, 1.6]), opset=10, mode="linear"),
    "upsample_linear": case("Upsample", IMAGES, floats([1, 1, 2, 1.5]), opset=9, mode="linear"),
    "crop": cropped(floats([0, 0, -0.2, 0.9, 1, 1, 0.8, 0.1]), mode="linear"),
    "crop_nearest": cropped(stored([0, 0, 0.1, 0.3, 1, 1, 0.8, 1.4])),
}

TRANSPOSES = {
    "padded": {"strides": [2, 2], "pads": [1, 0, 2, 1], "output_padding": [1, 0]},
    "dilated": {"strides": [2, 3], "dilations": [2, 2]},
    "sparse": {"strides": [5, 4]},
    "same_upper": {"strides": [2, 1], "auto_pad": "SAME_UPPER"},
    "same_lower": {"strides": [2, 1], "auto_pad": "SAME_LOWER"},
    "shaped": {"strides": [2, 2], "output_shape": [14, 11]},
    "depthwise": {"strides": [2, 2], "group": 4},
}

THOROUGH = {
    **{f"Resize_{name}": each for name, each in RESIZES.items()},
    **{
        f"ConvTranspose_{name}": case("ConvTranspose", IMAGES, weights(4, 5, 3, 2), **attributes)
        for name, attributes in TRANSPOSES.items()
    },
    "ConvTranspose_wide": case(
        "ConvTranspose", normal(1, 40, 37), weights(40, 35, 16), strides=[8], pads=[4, 4]
    ),
    "ConvTranspose_volumes": case("ConvTranspose", VOLUMES, normal(2, 3, 2, 3, 2), strides=[2, 1, 2]),
    "Col2Im_dilated": case("Col2Im", normal(1, 8, 8), [6, 6], [2, 2], dilations=[2, 3], strides=[1, 2]),
    "MaxPool_indices_turned": case("MaxPool", VOLUMES, outputs=2, kernel_shape=[2, 2, 2], storage_order=1),
    "MaxPool_indices_dilated": case(
        "MaxPool", LINES, outputs=2, kernel_shape=[3], dilations=[2], strides=[4], ceil_mode=1
    ),
    "MaxUnpool": case(
        "MaxUnpool", normal(1, 2, 2), integers([[[1, 2], [7, 4]]]), kernel_shape=[2], strides=[2]
    ),
    **{f"LpPool_{p}": case("LpPool", IMAGES, p=p, kernel_shape=[2, 3], pads=[1, 0, 0, 1]) for p in (1, 2, 3)},
    "GlobalLpPool": case("GlobalLpPool", IMAGES, p=3),
    **{
        f"GridSample_{mode}_{padding}_{aligns}": case(
            "GridSample", IMAGES, GRID, mode=mode, padding_mode=padding, align_corners=aligns
        )
        for mode, padding, aligns in product(
            ("nearest", "linear", "cubic"), ("zeros", "border", "reflection"), (0, 1)
        )
    },
    "GridSample_opset_16": case("GridSample", IMAGES, GRID, opset=16, mode="bicubic"),
    "GridSample_volumes": case("GridSample", VOLUMES, normal(1, 3, 2, 4, 3)),
    "AffineGrid": case("AffineGrid", normal(2, 2, 3), [2, 3, 1, 5]),
    "AffineGrid_volumes": case("AffineGrid", normal(1, 3, 4), [1, 1, 2, 3, 4], align_corners=1),
    "DeformConv": case(
        "DeformConv",
        IMAGES,
        weights(6, 2, 3, 2),
        OFFSETS,
        weights(6),
        normal(2, 12, 4, 5),
        opset=22,
        group=2,
        offset_group=2,
        strides=[2, 1],
        pads=[1, 0, 1, 0],
    ),
    "RoiAlign_adaptive": case("RoiAlign", IMAGES, BOXES, OWNERS, output_height=2, output_width=3),
    "RoiAlign_opset_10": case(
        "RoiAlign", IMAGES, BOXES, OWNERS, opset=10, output_height=3, spatial_scale=0.5
    ),
    "RoiAlign_many": case("RoiAlign", IMAGES, np.tile(BOXES, (20, 1)), np.tile(OWNERS, 20), output_width=2),
    "RoiAlign_none": case("RoiAlign", IMAGES, BOXES[:0], OWNERS[:0]),
    "MaxRoiPool": case("MaxRoiPool", IMAGES, np.c_[floats(OWNERS), BOXES], pooled_shape=[3, 2]),
    **{f"DFT_{length}": case("DFT", normal(2, length, 2)) for length in (1, 13, 64, 330)},
    "DFT_padded": case("DFT", normal(5, 3, 1), 12, 0, onesided=1),
    "DFT_cut": case("DFT", normal(2, 9, 3, 2), 6, opset=17, inverse=1),
    "STFT_complex": case("STFT", normal(1, 40, 2), 5, None, 16, onesided=0),
    **{
        f"{window}_{periodic}": case(window, integers(9), periodic=periodic)
        for window, periodic in product(("HannWindow", "HammingWindow", "BlackmanWindow"), (0, 1))
    },
    "MelWeightMatrix": case("MelWeightMatrix", 80, 400, 16000, np.float32(20), np.float32(8000)),
    "QuantizeLinear": case("QuantizeLinear", floats([0.5, 1.5, -2.5, 300, -300]), np.float32(1), I8(3)),
    "QuantizeLinear_by_axis": case("QuantizeLinear", IMAGES, np.abs(normal(6)) / 50, octets(U8, 6), axis=-1),
    "QuantizeLinear_blocked": case(
        "QuantizeLinear",
        LINES,
        np.abs(normal(2, 3, 3)) / 999,
        axis=2,
        block_size=4,
        output_dtype=TensorProto.INT16,
    ),
    "DequantizeLinear_blocked": case(
        "DequantizeLinear", octets(I8, 7, 5), normal(3, 5), octets(I8, 3, 5), axis=0, block_size=3
    ),
    "DequantizeLinear_unsigned_4_bits": case(
        "DequantizeLinear", narrow(TensorProto.UINT4, [15, 0, 9]), floats(2)
    ),
    "DequantizeLinear_bias": case("DequantizeLinear", integers([-70000, 5], np.int32), normal(2), axis=0),
    "DynamicQuantizeLinear_zeros": case("DynamicQuantizeLinear", floats([0, 0]), outputs=3),
    "ConvInteger": case(
        "ConvInteger", octets(U8, 2, 4, 6, 5), octets(U8, 6, 2, 3, 3), U8(9), U8(130), group=2, pads=[1] * 4
    ),
    "QLinearMatMul": case(
        "QLinearMatMul", octets(U8, 5, 9), SCALE, U8(120), octets(U8, 9, 4), SCALE, U8(131), SCALE * 9, U8(99)
    ),
    "QLinearConv": case(
        "QLinearConv",
        octets(I8, 1, 3, 8, 8),
        SCALE,
        I8(-5),
        octets(I8, 4, 3, 3, 3).view(Stored),
        stored([0.1, 0.2, 0.05, 0.13]),
        stored([0] * 4, I8),
        STEP,
        I8(4),
        stored([900, -40, 0, 7], np.int32),
        pads=[1] * 4,
    ),
}


def parts(values):
    return np.stack([values.real, values.imag], -1).astype(np.float32)


LONG_SIGNAL, SPECTRUM = normal(1, 3 * 2**16, 1), np.fft.rfft(normal(2, 9))
ROWS, COLUMNS, ZEROS = octets(I8, 3, 4), octets(U8, 4, 2), octets(I8, 3)
DEEP = octets(U8, 3, 1001) | 0xF0

# What ONNX Runtime lacks, or gets wrong.
BY_THE_SPECIFICATION = {
    "DFT_long": (case("DFT", LONG_SIGNAL, onesided=1), parts(np.fft.rfft(LONG_SIGNAL[..., 0]))),
    "DFT_to_odd_reals": (case("DFT", parts(SPECTRUM), 9, inverse=1, onesided=1), normal(2, 9)[..., None]),
    "MatMulInteger_by_row": (
        case("MatMulInteger", ROWS, COLUMNS, ZEROS),
        (ROWS.astype(np.int32) - ZEROS[:, None]) @ COLUMNS,
    ),
    "MatMulInteger_beyond_f32": (
        case("MatMulInteger", stored(DEEP, U8), stored(DEEP.T, U8)),
        DEEP.astype(np.int32) @ DEEP.T,
    ),
    "RoiAlign_greatest_sample": (
        case("RoiAlign", floats([[[[-8, -4, -2]]]]), floats([[0.5, 0, 2.5, 1]]), integers([0]), mode="max"),
        [[[[-3]]]],
    ),
    "MaxUnpool_into_a_shape": (
        case("MaxUnpool", floats([[[5, 6]]]), integers([[[1, 4]]]), [1, 1, 5], kernel_shape=[2], strides=[2]),
        [[[0, 5, 0, 0, 6]]],
    ),
    "ConvTranspose_keeps_infinity_in_place": (
        case("ConvTranspose", floats([[[np.inf, 1]]]), floats([[[1, 2, 3]]]), strides=[2]),
        [[[np.inf, np.inf, np.inf, 2, 3]]],
    ),
}

INVALID = {
    "no_scales": (case("Resize", IMAGES), "a scale or a size"),
    "negative_scale": (scaled(LINES, [1, 1, -2]), "scales above 0"),
    "nothing_to_resize": (sized(normal(2, 0), [2, 3]), "axis 1 is empty"),
    "cropped_away": (case("ConvTranspose", LINES, normal(3, 1, 2), pads=[9, 9]), "negative size"),
    "wrong_grid": (case("GridSample", IMAGES, GRID[:1]), "expected the shape [2, 5, 3, 2]"),
    "short_signal": (case("STFT", normal(1, 8, 1), 2, None, 9), "cannot cut 8 samples"),
    "wrong_scales": (case("QuantizeLinear", IMAGES, normal(3)), "expected the shape [4]"),
}

CASES = QUICK | THOROUGH
UNSUPPORTED = {"to_4_bits": case("QuantizeLinear", LINES, STEP, NIBBLES[0, :1])}


def models_of(cases):
    return {f"{name}.onnx": each.model for name, each in cases.items()}


def all_models():
    return models_of(
        CASES | UNSUPPORTED | {name: each for name, (each, _) in (BY_THE_SPECIFICATION | INVALID).items()}
    )


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    return serve_for_module(all_models())


@pytest.fixture(scope="module")
def gpu_daemon(serve_on_gpu):
    return serve_on_gpu("mock", all_models())


def check(daemon, name):
    each = CASES[name]
    assert_agrees(daemon.infer(name, each.inputs), each.model, each.inputs, optimised=False)


@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(name, marks=pytest.mark.long) for name in THOROUGH)])
def test_agrees_with_onnx_runtime(daemon, name):
    check(daemon, name)


@pytest.mark.gpu
@pytest.mark.parametrize("name", [name for name in CASES if name.removeprefix("Resize_") not in RESIZES])
def test_agrees_on_a_gpu(gpu_daemon, name):
    check(gpu_daemon, name)


@pytest.mark.long
@pytest.mark.parametrize("name", BY_THE_SPECIFICATION)
def test_follows_the_specification(daemon, name):
    each, expected = BY_THE_SPECIFICATION[name]
    assert_near(daemon.infer(name, each.inputs)["y0"], expected)


@pytest.mark.parametrize("name", INVALID)
def test_invalid_node_is_named(daemon, name):
    each, phrase = INVALID[name]
    with rejected("INVALID_ARGUMENT", 'node "subject"', phrase):
        daemon.infer(name, each.inputs)


def test_quantising_to_4_bits_is_refused(daemon):
    with rejected("UNIMPLEMENTED", "element type 22"):
        daemon.infer("to_4_bits", {"x0": LINES})


def test_box_of_an_absent_image_is_refused(daemon):
    with rejected("INVALID_ARGUMENT"):
        daemon.infer("RoiAlign", QUICK["RoiAlign"].inputs | {"x2": OWNERS + 1})


@pytest.mark.parametrize("name", ["Upsample", "ConvTranspose"])
def test_one_plan_serves_other_sizes(daemon, name):
    check(daemon, name)
    compiled, inputs = daemon.query("status")["kernels_compiled"], {"x0": normal(3, 4, 9, 11)}
    assert_agrees(daemon.infer(name, inputs), CASES[name].model, inputs)
    assert daemon.query("status")["kernels_compiled"] == compiled
