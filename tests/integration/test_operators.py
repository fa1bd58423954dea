"""ONNX operators through a real daemon, against ONNX Runtime or, where that strays, the specification.

Every size of every input is left open, so that each case goes through the importer's symbolic arithmetic.
"""

from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from harness import assert_agrees, assert_near, parse_model, random_array, rejected

INF, NAN = np.inf, np.nan
LARGEST, SMALLEST = np.iinfo(np.int64).max, np.iinfo(np.int64).min


@dataclass
class Case:
    model: onnx.ModelProto
    inputs: dict


class Stored(np.ndarray):
    """An array that the model holds."""


def case(operator, *operands, opset=21, outputs=1, **attributes):
    """One node. A plain array arrives with the request, None is left out, and the rest are constants."""
    graph, inputs = onnx.GraphProto(name="case"), {}
    names = ["" if operand is None else f"x{place}" for place, operand in enumerate(operands)]
    for name, operand in zip(names, operands, strict=True):
        if type(operand) is np.ndarray:
            inputs[name] = operand
            element_type = helper.np_dtype_to_tensor_dtype(operand.dtype)
            graph.input.append(helper.make_tensor_value_info(name, element_type, [None] * operand.ndim))
        elif operand is not None:
            value = np.asarray(operand, getattr(operand, "dtype", np.int64))
            graph.initializer.append(numpy_helper.from_array(value, name))
    results = [f"y{place}" for place in range(outputs)]
    graph.node.append(helper.make_node(operator, names, results, "subject", **attributes))
    graph.output.extend(helper.make_empty_tensor_value_info(name) for name in results)
    return Case(
        helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)]), inputs
    )


def normal(*shape, seed=0):
    return random_array(*shape, seed=seed)


def weights(*shape):
    return normal(*shape).view(Stored)


def floats(values):
    return np.array(values, np.float32)


def integers(values, dtype=np.int64):
    return np.array(values, dtype)


def bools(*shape):
    return random_array(*shape, dtype=bool)


MATRIX, ROW, CUBE, IMAGES = normal(5, 19), normal(19), normal(3, 4, 5), normal(2, 4, 9, 8)
WITHIN_ONE, POSITIVE = np.tanh(MATRIX), np.abs(MATRIX) + 1
SPECIAL = floats([NAN, INF, -INF, 0, -1.5, 2.5])
DIVIDENDS, DIVISORS = integers([7, -7, 7, -7, 6, -6, 0]), integers([2, 2, -2, -2, -3, 3, 5])
TIES = floats([[1, 3, 3, 0], [2, 0, 0, 2]])

UNARY = "Abs Neg Sign Floor Ceil Reciprocal Exp Erf Sin Cos Tanh Atan Sinh Cosh Asinh Relu Selu Sigmoid"
UNARY += " HardSigmoid HardSwish Softplus Softsign Mish Gelu"
COMBINERS = "Sum Prod Max Min Mean L1 L2 SumSquare LogSum LogSumExp"

ELEMENTWISE = {
    **{operator: case(operator, MATRIX * 3) for operator in UNARY.split()},
    **{operator: case(operator, WITHIN_ONE) for operator in ("Tan", "Asin", "Acos", "Atanh")},
    **{operator: case(operator, POSITIVE) for operator in ("Sqrt", "Log", "Acosh")},
    **{
        operator: case(operator, MATRIX, alpha=0.7)
        for operator in ("LeakyRelu", "ThresholdedRelu", "Elu", "Celu")
    },
    **{operator: case(operator, MATRIX, ROW) for operator in ("Sub", "Mul", "Div", "PRelu")},
    **{operator: case(operator, MATRIX, ROW, normal(5, 1)) for operator in ("Sum", "Mean", "Max", "Min")},
    **{
        operator: case(operator, floats([1, 2, 3, NAN]), floats(2))
        for operator in ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
    },
    **{operator: case(operator, bools(4, 5), bools(5)) for operator in ("And", "Or", "Xor")},
    "Add_stretches_both_sides": case("Add", normal(3, 1, 5), normal(4, 1)),
    "Add_of_nothing": case("Add", normal(0, 3), normal(3)),
    "Add_f16": case("Add", MATRIX.astype(np.float16), ROW.astype(np.float16)),
    "Div_truncates_integers": case("Div", DIVIDENDS, DIVISORS),
    "Mod_takes_the_divisors_sign": case("Mod", DIVIDENDS, DIVISORS),
    "Mod_takes_the_dividends_sign": case("Mod", DIVIDENDS, DIVISORS, fmod=1),
    "Mod_of_floats": case("Mod", MATRIX, ROW, fmod=1),
    "Pow": case("Pow", POSITIVE, ROW),
    "Pow_cube": case("Pow", MATRIX, np.float32(3)),
    "Pow_root": case("Pow", POSITIVE, np.float32(0.5)),
    "Pow_root_of_infinity": case("Pow", np.float32([-np.inf, np.inf, 4]), np.float32(0.5)),
    "Pow_keeps_a_large_exponents_parity": case("Pow", np.float32([-1, -1]), np.int64([2**24 + 1, 2**24])),
    "Pow_of_integers": case("Pow", DIVIDENDS, np.abs(DIVISORS)),
    "Round_ties_to_even": case("Round", floats([0.5, 1.5, 2.5, -2.5, 2.6])),
    "Clip": case("Clip", MATRIX, floats(-0.5), np.float32(0.25)),
    "Clip_above_only": case("Clip", DIVIDENDS, None, 3),
    "Clip_by_attributes": case("Clip", MATRIX, opset=10, min=-0.5, max=0.25),
    "Gelu_by_tanh": case("Gelu", MATRIX, approximate="tanh"),
    "Shrink": case("Shrink", MATRIX, lambd=0.4, bias=0.1),
    "Not": case("Not", bools(7)),
    "IsNaN": case("IsNaN", SPECIAL),
    "IsInf": case("IsInf", SPECIAL, detect_negative=0),
    "Where": case("Where", bools(5, 1), MATRIX, ROW),
    "Cast_truncates": case("Cast", MATRIX * 9, to=TensorProto.INT32),
    "Cast_to_bool": case("Cast", DIVIDENDS, to=TensorProto.BOOL),
    "CastLike": case("CastLike", MATRIX, np.float64(0)),
}

REDUCTIONS = {
    **{
        f"Reduce{kind}": case(f"Reduce{kind}", np.abs(CUBE), [0, -1], keepdims=place % 2)
        for place, kind in enumerate(COMBINERS.split())
    },
    "ReduceMean_by_attribute": case("ReduceMean", CUBE, opset=13, axes=[1]),
    "ReduceMean_of_integers": case("ReduceMean", integers([[-3, -4], [3, 4]], np.int32), [1]),
    "ReduceSum_of_all": case("ReduceSum", CUBE, keepdims=0),
    "ReduceSum_of_no_axes": case("ReduceSum", CUBE, [], noop_with_empty_axes=1),
    "ReduceSum_of_an_empty_axis": case("ReduceSum", normal(2, 0), [1]),
    "ReduceMax_of_bools": case("ReduceMax", bools(6, 2), [1]),
    "ArgMax_takes_the_first": case("ArgMax", TIES, axis=1),
    "ArgMin_takes_the_last": case("ArgMin", TIES, axis=-1, keepdims=0, select_last_index=1),
    "CumSum": case("CumSum", integers([[1, 2, 3], [4, 5, 6]]), 1),
    "CumSum_backwards": case("CumSum", CUBE, -2, exclusive=1, reverse=1),
    "Softmax": case("Softmax", MATRIX * 50),
    "Softmax_of_a_middle_axis": case("Softmax", CUBE, axis=1),
    "Softmax_flattens_before_opset_13": case("Softmax", CUBE, opset=11),
    "Softmax_with_a_mask": case("Softmax", floats([-INF, 1, 2])),
    "LogSoftmax": case("LogSoftmax", MATRIX * 50),
    "LayerNormalization": case(
        "LayerNormalization", CUBE, normal(4, 5), normal(4, 5, seed=1), axis=1, outputs=3
    ),
    "RMSNormalization": case("RMSNormalization", MATRIX, ROW, opset=23),
    "InstanceNormalization": case("InstanceNormalization", IMAGES, normal(4), normal(4, seed=1), epsilon=0.1),
    "BatchNormalization": case(
        "BatchNormalization", IMAGES, *(normal(4, seed=seed) for seed in range(3)), np.abs(normal(4, seed=3))
    ),
}

WINDOWS = {
    "Conv": case("Conv", IMAGES, weights(5, 4, 3, 2), weights(5), pads=[1, 0, 2, 1], strides=[2, 1]),
    "Conv_1d_dilated": case("Conv", normal(2, 3, 17), normal(4, 3, 3), dilations=[3]),
    "Conv_3d": case("Conv", normal(1, 2, 4, 5, 6), weights(3, 2, 2, 3, 2), pads=[1] * 6),
    "Conv_grouped": case("Conv", IMAGES, weights(6, 2, 3, 3), group=2, auto_pad="SAME_LOWER", strides=[2, 2]),
    "Conv_depthwise": case(
        "Conv", IMAGES, weights(4, 1, 3, 3), group=4, auto_pad="SAME_UPPER", strides=[2, 2]
    ),
    "Conv_of_no_images": case("Conv", normal(0, 4, 5, 5), weights(3, 4, 3, 3)),
    "MaxPool": case("MaxPool", IMAGES - 9, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2]),
    "MaxPool_rounding_up": case(
        "MaxPool", IMAGES, kernel_shape=[2, 2], strides=[2, 3], pads=[1] * 4, ceil_mode=1
    ),
    "MaxPool_of_bytes": case("MaxPool", (IMAGES * 9).astype(np.int8), kernel_shape=[2, 2], dilations=[2, 1]),
    "AveragePool": case("AveragePool", IMAGES, kernel_shape=[3, 3], pads=[1, 0, 2, 1]),
    "AveragePool_counting_padding": case(
        "AveragePool", IMAGES, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2], count_include_pad=1
    ),
    "GlobalAveragePool": case("GlobalAveragePool", IMAGES),
    "GlobalMaxPool": case("GlobalMaxPool", CUBE),
}

PRODUCTS = {
    "MatMul_stretches_batches": case("MatMul", normal(2, 1, 5, 7), normal(3, 7, 4)),
    "MatMul_by_a_vector": case("MatMul", CUBE, normal(5)),
    "MatMul_of_a_vector": case("MatMul", normal(4), CUBE),
    "MatMul_of_integers": case("MatMul", DIVIDENDS, DIVISORS),
    "Gemm": case("Gemm", MATRIX, normal(19, 6)),
    "Gemm_in_full": case(
        "Gemm", MATRIX, normal(6, 5), normal(19, 1), transA=1, transB=1, alpha=0.5, beta=2.0
    ),
    "Einsum": case("Einsum", CUBE, normal(3, 6, 5), equation="bid, bjd -> bij"),
    "Einsum_implicit": case("Einsum", MATRIX, normal(19, 2), equation="zk,ka"),
    "Einsum_diagonal": case("Einsum", normal(2, 4, 4), equation="...ii->...i"),
}

MOVEMENT = {
    "Reshape": case("Reshape", IMAGES, [0, 6, -1, 4]),
    "Reshape_to_nothing": case("Reshape", normal(0, 3), [3, 0], allowzero=1),
    "Flatten": case("Flatten", IMAGES, axis=-1),
    "Squeeze": case("Squeeze", normal(1, 3, 1, 2)),
    "Squeeze_by_attribute": case("Squeeze", normal(1, 3, 1, 2), opset=11, axes=[-2]),
    "Unsqueeze": case("Unsqueeze", MATRIX, [-1, 0]),
    "Identity": case("Identity", bools(3, 2)),
    "Dropout": case("Dropout", MATRIX, np.float32(0.5), outputs=2),
    "Transpose": case("Transpose", IMAGES, perm=[2, 0, 3, 1]),
    "Transpose_reverses": case("Transpose", CUBE),
    "Expand": case("Expand", normal(3, 1), [2, 1, 4]),
    "Tile": case("Tile", CUBE, [2, 1, 3]),
    "Concat": case("Concat", normal(2, 3), normal(2, 0), normal(2, 1), normal(2, 18), axis=-1),
    "Trilu": case("Trilu", CUBE, integers(-1), upper=0),
    "Slice": case("Slice", IMAGES, [1, -7], [LARGEST, 100], [1, -1], [2, 1]),
    "Slice_backwards": case("Slice", CUBE, [-1, 9], [SMALLEST, 0], None, [-1, -2]),
    "Slice_to_nothing": case("Slice", CUBE, [2], [1]),
    "Slice_by_attributes": case("Slice", CUBE, opset=9, starts=[1], ends=[-1], axes=[2]),
    "Split": case("Split", CUBE, [1, 0, 4], axis=2, outputs=3),
    "Split_unevenly": case("Split", ROW, num_outputs=3, outputs=3),
    "Pad": case("Pad", CUBE, [1, -1, 0, 2], np.float32(7), [0, -1]),
    "Pad_by_attributes": case("Pad", MATRIX, opset=10, pads=[1, 0, 0, 2], value=1.5),
    **{f"Pad_{mode}": case("Pad", MATRIX, [2, 1, 0, 3], mode=mode) for mode in ("edge", "reflect", "wrap")},
    "Gather": case("Gather", CUBE, integers([[0, -1], [2, -4]], np.int32), axis=1),
    "GatherElements": case("GatherElements", MATRIX, integers([[0, -1], [18, 3]]), axis=1),
    "GatherND": case("GatherND", CUBE, integers([[[3, -1]], [[0, 0]], [[1, 2]]]), batch_dims=1),
    "Shape": case("Shape", IMAGES, start=1, end=-1),
    "Size": case("Size", IMAGES),
    "Constant": case("Constant", value_floats=[1.5, -2.0]),
    "ConstantOfShape": case(
        "ConstantOfShape", integers([2, 3]), value=numpy_helper.from_array(integers([7]))
    ),
    "Range": case("Range", integers(10), integers(-3), integers(-4)),
    "Range_of_floats": case("Range", floats(0.5), floats(2.1), floats(0.25)),
}

LIKE_THE_REFERENCE = ELEMENTWISE | REDUCTIONS | WINDOWS | PRODUCTS | MOVEMENT

# ONNX Runtime refuses these, or departs from the specification on them.
BY_THE_SPECIFICATION = {
    "Relu_passes_nan": (case("Relu", SPECIAL), [NAN, INF, 0, 0, 0, 2.5]),
    "Swish": (case("Swish", ROW, opset=24, alpha=2.0), ROW / (1 + np.exp(-2 * ROW))),
    "Add_aligns_at_an_axis_in_opset_6": (
        case("Add", CUBE, normal(4), opset=6, broadcast=1, axis=1),
        CUBE + normal(4)[:, None],
    ),
    "CumProd": (case("CumProd", integers([2, 3, 4]), 0, opset=26), [2, 6, 24]),
    "ReduceLogSumExp_does_not_overflow": (
        case("ReduceLogSumExp", floats([[900, 900], [-INF, -INF]]), [1], keepdims=0),
        [900 + np.log(2), -INF],
    ),
    "LayerNormalization_far_from_zero": (
        case("LayerNormalization", floats([[65535, 65537]]), floats([1, 1])),
        [[-1, 1]],
    ),
    "Conv_pads_for_the_dilated_kernel": (
        case(
            "Conv", floats([[[1, 10, 100, 1000]]]), floats([[[1, 2]]]), dilations=[3], auto_pad="SAME_LOWER"
        ),
        [[[20, 200, 2001, 10]]],
    ),
    "AveragePool_never_counts_past_the_padding": (
        case(
            "AveragePool",
            floats([[[3, 6, 9, 12]]]),
            kernel_shape=[3],
            strides=[2],
            ceil_mode=1,
            count_include_pad=1,
        ),
        [[[6, 10.5]]],
    ),
}

INVALID = {
    "shapes_that_do_not_broadcast": (case("Add", MATRIX, normal(5)), "[5, 19] and [5]"),
    "mixed_types": (case("Add", MATRIX, DIVIDENDS), "expected f32, got i64"),
    "an_axis_out_of_range": (case("Softmax", MATRIX, axis=2), "axis 2"),
    "a_repeated_axis": (case("Transpose", MATRIX, perm=[1, 1]), "twice"),
    "another_count_of_elements": (case("Reshape", MATRIX, [-1, 4]), "cannot reshape [5, 19] to [-1, 4]"),
    "unequal_depths": (case("MatMul", MATRIX, MATRIX), "cannot multiply"),
    "weights_for_other_channels": (
        case("Conv", IMAGES, normal(5, 3, 1, 1)),
        "expected the shape [5, 4, 1, 1]",
    ),
    "a_short_bias": (case("Conv", IMAGES, normal(5, 4, 1, 1), normal(4)), "expected the shape [5]"),
    "a_kernel_larger_than_the_image": (case("MaxPool", IMAGES, kernel_shape=[10, 1]), "kernel spans 10"),
    "pieces_that_differ": (case("Concat", MATRIX, normal(4, 2), axis=1), "expected the shape [5, 2]"),
    "parts_that_are_too_long": (case("Split", ROW, [10, 10], outputs=2), "add up to 20"),
    "a_step_of_zero": (case("Slice", ROW, [0], [3], [0], [0]), "step"),
    "a_negative_size": (case("Expand", ROW, [-2, 1]), "negative"),
    "more_indices_than_rows": (
        case("GatherElements", MATRIX, np.zeros((6, 1), np.int64), axis=1),
        "do not fit",
    ),
    "an_unknown_label": (case("Einsum", MATRIX, equation="ij->k"), "label k"),
}

# Each is called at several shapes in turn: a plan with too few guards would answer a later call wrongly.
CHANGING_SHAPES = {
    "broadcast": ("y = Add(x, z)", [((3, 4), (3, 4)), ((3, 4), (1, 4)), ((5, 1), (5, 6)), ((2, 9), (2, 9))]),
    "clamped_slice": (
        "s = Constant<value_ints=[-4]>() e = Constant<value_ints=[6]>() y = Slice(x, s, e)",
        [((rows, 2), (1, 1)) for rows in (5, 3, 8, 12, 6)],
    ),
    "reshape_like_another": (
        "s = Shape(z) y = Reshape(x, s)",
        [((4, 6), (4, 6)), ((4, 6), (6, 4)), ((2, 6), (3, 4)), ((3, 5), (3, 5))],
    ),
    "halved_size": (
        "s = Shape<end=1>(x) t = Constant<value_ints=[2]>() h = Div(s, t) y = Slice(x, h, s)",
        [((rows, 3), (1, 1)) for rows in (8, 7, 2, 1)],
    ),
    "size_through_floats": (
        "s = Shape(x) f = Cast<to=1>(s) r = Sqrt(f) e = Cast<to=7>(r) y = Tile(z, e)",
        [((4, 9), (2, 2)), ((16, 9), (2, 2))],
    ),
}

OTHER_MODELS = {
    "reshape_by_input": case("Reshape", CUBE, integers([6, 10])).model,
    "lookup": case("Gather", ROW, integers([0])).model,
    "fixed_image": parse_model("(float[batch, 3, 8, 8] x) => (float[batch, 3, 8, 8] y) { y = Relu(x) }"),
    "unknown": parse_model(
        "(float[2] x) => (float[2] y) { a = Whirl(x) b = Relu<twist=1>(a) y = acme.Spin(b) }"
    ),
}


def changing_model(nodes):
    return parse_model(f"(float[a, b] x, float[c, d] z) => (float[?, ?] y) {{ {nodes} }}")


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    models = {name: each.model for name, each in LIKE_THE_REFERENCE.items()}
    models |= {name: each.model for name, (each, _) in (BY_THE_SPECIFICATION | INVALID).items()}
    models |= {name: changing_model(nodes) for name, (nodes, _) in CHANGING_SHAPES.items()}
    return serve_for_module({f"{name}.onnx": model for name, model in (models | OTHER_MODELS).items()})


@pytest.mark.parametrize("name", LIKE_THE_REFERENCE)
def test_agrees_with_onnx_runtime(daemon, name):
    each = LIKE_THE_REFERENCE[name]
    assert_agrees(daemon.infer(name, each.inputs), each.model, each.inputs)


@pytest.mark.parametrize("name", BY_THE_SPECIFICATION)
def test_follows_the_specification(daemon, name):
    each, expected = BY_THE_SPECIFICATION[name]
    assert_near(daemon.infer(name, each.inputs)["y0"], expected)


@pytest.mark.parametrize("name", INVALID)
def test_invalid_node_is_named(daemon, name):
    each, phrase = INVALID[name]
    with rejected("INVALID_ARGUMENT", 'node "subject"', phrase):
        daemon.infer(name, each.inputs)


@pytest.mark.parametrize("name", CHANGING_SHAPES)
def test_plans_serve_only_the_shapes_that_they_fit(daemon, name):
    nodes, calls = CHANGING_SHAPES[name]
    for first, second in calls:
        inputs = {"x": normal(*first), "z": normal(*second, seed=1)}
        assert_agrees(daemon.infer(name, inputs), changing_model(nodes), inputs)


def test_input_values_that_decide_a_shape_are_guarded(daemon):
    for shape in [6, 10], [10, 6], [6, 10]:
        assert_near(
            daemon.infer("reshape_by_input", {"x0": CUBE, "x1": integers(shape)})["y0"], CUBE.reshape(shape)
        )


@pytest.mark.parametrize("index", [19, -20, 2**40])
def test_index_out_of_range_is_refused(daemon, index):
    with rejected("INVALID_ARGUMENT"):
        daemon.infer("lookup", {"x0": ROW, "x1": integers([index])})
    assert_near(daemon.infer("lookup", {"x0": ROW, "x1": integers([-19])})["y0"], ROW[:1])


def test_index_is_checked_on_an_axis_of_one_element(daemon):
    with rejected("INVALID_ARGUMENT", "index 1 "):
        daemon.infer("lookup", {"x0": ROW[:1], "x1": integers([0, 1])})


def test_wrong_input_shows_both_shapes(daemon):
    with rejected("INVALID_ARGUMENT", 'input "x"', "expected f32[batch, 3, 8, 8], got f32[1, 8, 8, 3]"):
        daemon.infer("fixed_image", {"x": normal(1, 8, 8, 3)})


def test_everything_unimplemented_is_named_at_once(daemon):
    with rejected("UNIMPLEMENTED", "Whirl", "twist", "acme.Spin"):
        daemon.infer("unknown", {"x": normal(2)})
