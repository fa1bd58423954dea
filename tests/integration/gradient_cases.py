"""What test_gradients.py checks against finite differences, and what has no gradient."""

import numpy as np
from onnx import TensorProto

from harness import random_array
from harness.slopes import Case, Variable


def x(*shape, low=-2, high=2, zeros=0):
    return Variable(shape, low, high, zeros)


def positive(*shape):
    return x(*shape, low=0.3, high=2.5)


def small(*shape):
    return x(*shape, low=-0.9, high=0.9)


def case(operator, *operands, **attributes):
    settings = {key: attributes.pop(key) for key in ("outputs", "opset", "narrow") if key in attributes}
    return Case(operator, operands, attributes, **settings)


def each(operators, *operands, **attributes):
    return [case(operator, *operands, **attributes) for operator in operators.split()]


def like(values):
    """A constant of the variables' type."""
    return case("CastLike", values, x(1))


def filters(count, channels):
    return like(random_array(count, channels, 3, 3) / (3 * channels**0.5))


def codes(*shape):
    return (np.arange(np.prod(shape)) * 7 % 11).astype(np.int8).reshape(shape)


IMAGE, MATRIX, BLOCK, ROW = x(2, 4, 6, 7), x(3, 5), x(2, 3, 4), x(5)
SPATIAL = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}
SEQUENCE = case("SequenceConstruct", MATRIX, MATRIX)
FILTERS = filters(32, 32)
PLACES = [[2, 0, -1, 2, 1], [2, 1, 0, 0, 1]]

LANGUAGE = """
op functions(a: T[n], b: T[n]; gain = 1.5) -> (y: T[n]) {
  smooth[i < n] = sqrt(b[i]) * log(b[i]) + exp(-a[i]) / b[i] + tanh(a[i]) * erf(a[i]) + pow(b[i], a[i])
  waves[i < n] = sin(a[i]) * cos(b[i]) + sigmoid(a[i] * gain) + a[i] % b[i]
  kinks[i < n] = abs(a[i]) + min(a[i], b[i]) * max(a[i], 0.5) + clamp(a[i], -1, b[i])
  y[i] = smooth[i] + waves[i] * kinks[i] + a[i] * (floor(b[i]) + ceil(a[i]) + round(b[i]))
}
op choices(a: T[n]) -> (y: T[n]) {
  y[i] = a[i] > 0 && i != 2 ? sqrt(a[i]) : (i > 0 ? a[i - 1] * a[i] : pad(a[2 * i - 1], 3) + T(f64(a[0])))
}
op reductions(a: T[..., m]) -> (y: T[...]) {
  nested[...] = sum[k < m](a[..., k] * max[j < m](a[..., j] * a[..., k]))
  y[...] = nested[...] + prod[k < m](a[..., k]) * min[k < m](a[..., k])
}
op triangle(a: T[n]) -> (y: T[n]) { y[i] = sum[k < i + 1](a[k] * a[i - k]) }
op searched(a: T[m, n]) -> (y: T[m]) {
  best[i < m] = argmax[k < n](a[i, k])
  y[i] = a[i, best[i]] * a[i, argmin[k < n](abs(a[i, k]))]
}
op looked_up(table: T[m, n], ids: i64[p]) -> (y: T[p, n]) { y[i, j] = table[ids[i], j] * table[0, j] }
op indices(a: T[m, n]) -> (y: T[m * n]) {
  let last = n - 1
  y[i] = a[i / n, i % n] * a[i % m, last - i / m] + a[min(i, m - 1), abs(i % n - 1)]
}
op two_results(a: T[n], s: T[]) -> (y: T[n], total: T[]) {
  y[i] = a[i] * s[]
  total[] = sum[i < n](y[i] * y[i])
}

op scheduled(a: T[m, p], b: T[p, n]) -> (y: T[m, n]) {
  e[i < m, k < p] = tanh(a[i, k])
  y[i, j] = exp(sum[k < p](e[i, k] * b[k, j]) / 4)
}
schedule scheduled.y on cpu { reorder i, k, j; vectorize j }
schedule scheduled.e on cpu { compute_at y.i }

op both(a: T[n]) -> (y: T[n]) { y[i] = a[i] * a[i] }
kernel both on cpu \"\"\" for (long i = 0; i < n; i++) y[i] = a[i] * a[i]; \"\"\"
"""

CASES = {
    "arithmetic": [
        *each("Add Sub Mul", x(3, 1, 5), x(4, 1)),
        case("Mul", MATRIX, x()),
        case("Div", MATRIX, positive(5)),
        case("Mod", MATRIX, positive(3, 1), fmod=1),
        case("Pow", positive(3, 5), ROW),
        case("Pow", MATRIX, 3),
        case("Pow", positive(5), 0.5),
        *each("Sum Mean Max Min", MATRIX, ROW, x(3, 1)),
        case("Clip", MATRIX, x(low=-1, high=-0.5), x(low=0.5, high=1)),
        *each("Neg Abs Identity", MATRIX),
        *each("Sqrt Reciprocal Log", positive(9)),
        case("CastLike", case("Cast", MATRIX, to=TensorProto.DOUBLE), x(1)),
        case("Where", [True, False, False, True, True], MATRIX, x(3, 1)),
    ],
    "transcendental": [
        *each("Exp Erf Sin Cos Tanh Atan Sinh Cosh Asinh", x(19)),
        *each("Tan Asin Acos Atanh", small(19)),
        case("Acosh", x(19, low=1.2, high=4)),
    ],
    "activations": [
        *each("Relu ThresholdedRelu Selu Sigmoid HardSigmoid HardSwish Softplus Mish Softsign",
              x(19, low=-5, high=5)),
        *each("LeakyRelu Elu Celu Swish com.microsoft.QuickGelu", x(19), alpha=0.7),
        *each("Gelu com.microsoft.Gelu", x(19)),
        case("Gelu", x(19), approximate="tanh"),
        *each("PRelu com.microsoft.BiasGelu com.microsoft.FastGelu", MATRIX, ROW),
        case("Shrink", x(19), bias=0.2),
        case("Dropout", MATRIX),
        case("Dropout", x(19), 0.5, True, seed=3),
    ],
    "extremes": [
        *each("Erf Tanh Tan Atan Asin Acos Sinh Cosh Asinh Atanh", x(5, low=-0.9, high=0.9, zeros=1)),
        *each("Sigmoid Swish HardSwish Softplus Mish Softsign Gelu Celu", x(19, low=-150, high=150, zeros=1)),
        *each("Tanh Atan Asinh Elu Selu Softmax LogSoftmax", x(19, low=-150, high=150)),
        case("Gelu", x(19, low=-150, high=150, zeros=1), approximate="tanh"),
        case("Pow", x(5, zeros=1), 4),
        case("Mod", x(5, zeros=1), positive(5), fmod=1),
        case("ReduceLogSumExp", x(3, 5, low=-150, high=150), [1]),
        case("Softmax", case("Add", MATRIX, like([0, -np.inf, 0, 0, -np.inf]))),
        case("MatMul", x(3, 0), x(0, 2)),
        case("MatMul", x(1, 1), x(1, 5)),
        case("Gather", x(3, 2), np.zeros(0, np.int64)),
        case("Conv", x(0, 2, 3, 3), x(1, 2, 3, 3), x(1)),
        case("Det", x(2, 1, 1)),
    ],
    "reductions": [
        *each("ReduceSum ReduceProd ReduceMax ReduceMin ReduceMean", BLOCK, [0, 2]),
        *each("ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSumExp", BLOCK, [1], keepdims=0),
        case("ReduceLogSum", positive(3, 4)),
        case("ReduceProd", x(4, 3, zeros=3), [1]),
        case("ReduceMax", case("Sin", x(3, 40)), [1]),
    ],
    "normalisations": [
        *each("Softmax LogSoftmax LpNormalization", BLOCK, axis=1),
        case("LpNormalization", MATRIX, p=1),
        case("LayerNormalization", BLOCK, x(3, 4), x(3, 4), axis=1),
        case("RMSNormalization", BLOCK, x(4)),
        case("InstanceNormalization", IMAGE, x(4), x(4)),
        case("GroupNormalization", IMAGE, x(4), x(4), num_groups=2),
        case("BatchNormalization", IMAGE, x(4), x(4), x(4), positive(4)),
        case("BatchNormalization", IMAGE, x(4), x(4), x(4), positive(4), training_mode=1, outputs=[0, 1, 2]),
        case("MeanVarianceNormalization", IMAGE),
        case("LRN", IMAGE, size=3, alpha=0.5),
        case("com.microsoft.SkipLayerNormalization", BLOCK, BLOCK, x(4), x(4), x(4)),
        case("com.microsoft.EmbedLayerNormalization", np.int32([[1, 4, 1]]), np.int32([[0, 1, 1]]),
             x(5, 4), x(3, 4), x(2, 4), x(4), x(4)),
    ],
    "convolutions": [
        case("Conv", IMAGE, x(5, 4, 3, 3), x(5), pads=[1, 1, 1, 1]),
        case("Conv", IMAGE, x(3, 4, 3, 2), **SPATIAL),
        case("Conv", IMAGE, x(6, 2, 2, 3), group=2, dilations=[2, 2], strides=[1, 3], pads=[0, 2, 1, 0]),
        case("Conv", IMAGE, x(4, 1, 3, 3), group=4, strides=[2, 2], auto_pad="SAME_LOWER"),
        case("Conv", IMAGE, x(8, 1, 1, 1), group=4, strides=[2, 2]),
        case("Conv", x(1, 16, 6, 6), x(32, 16, 3, 3), pads=[1, 1, 1, 1]),
        case("Conv", x(2, 2, 11), x(3, 2, 5), strides=[3], pads=[6, 1]),
        case("Conv", x(1, 2, 4, 5, 4), x(2, 2, 2, 3, 2), strides=[1, 2, 2]),
        case("com.microsoft.FusedConv", IMAGE, small(2, 4, 2, 2), x(2), activation="Tanh"),
        case("CausalConvWithState", BLOCK, x(3, 1, 3), x(3), x(2, 3, 2), activation="silu", outputs=[0, 1]),
    ],
    "transposed_convolutions": [
        case("ConvTranspose", x(2, 3, 3, 4), x(3, 2, 3, 2), x(2), **SPATIAL, output_padding=[1, 0]),
        case("ConvTranspose", x(1, 4, 3, 4), x(4, 3, 2, 3), group=2, strides=[2, 3], dilations=[1, 2]),
        case("ConvTranspose", x(2, 2, 5), x(2, 3, 3)),
        case("Col2Im", x(1, 8, 12), [5, 5], [2, 2], strides=[2, 1], pads=[1, 0, 0, 0]),
    ],
    "layers": [
        case("Conv", case("MaxPool", case("Relu", case("Conv", x(2, 32, 16, 16), FILTERS, pads=[1] * 4)),
                          kernel_shape=[3, 3], strides=[2, 2]), x(48, 32, 3, 3, low=-0.1, high=0.1)),
        case("Conv", case("Tanh", case("Conv", x(1, 32, 9, 9), filters(32, 1), group=32, strides=[2, 2])),
             filters(32, 8), group=4, pads=[1] * 4),
        case("MatMul", case("Softmax", case("MatMul", small(2, 40, 32), small(2, 32, 50))), x(2, 50, 32)),
    ],
    "pools": [
        *each("MaxPool AveragePool LpPool", IMAGE, **SPATIAL),
        case("MaxPool", IMAGE, kernel_shape=[2, 2], strides=[2, 2]),
        case("MaxPool", IMAGE, kernel_shape=[2, 3], strides=[3, 2], dilations=[2, 1], ceil_mode=1),
        case("AveragePool", IMAGE, **SPATIAL, count_include_pad=1, ceil_mode=1),
        case("LpPool", BLOCK, kernel_shape=[2], p=3),
        *each("GlobalMaxPool GlobalAveragePool GlobalLpPool", IMAGE),
        case("MaxUnpool", x(1, 1, 2, 2), [[[[5, 2], [13, 15]]]], kernel_shape=[2, 2], strides=[2, 2]),
    ],
    "resampling": [
        case("Resize", IMAGE, None, [1, 1, 2.0, 1.5]),
        case("Resize", IMAGE, None, None, [2, 4, 9, 4], mode="linear"),
        case("Resize", x(1, 2, 5, 4), None, None, [1, 2, 7, 9], mode="cubic",
             coordinate_transformation_mode="align_corners"),
        case("Resize", x(1, 1, 9, 8), None, [1, 1, 0.5, 0.4], mode="linear", antialias=1),
        case("Upsample", x(1, 2, 3, 3), [1, 1, 2.0, 2], mode="linear", opset=9),
        case("AffineGrid", x(2, 2, 3), [2, 1, 3, 4]),
        case("GridSample", x(2, 2, 4, 5), x(2, 3, 3, 2, low=-1.3, high=1.3)),
        case("GridSample", x(1, 2, 4, 5), x(1, 2, 3, 2), mode="cubic", padding_mode="reflection"),
        case("GridSample", x(1, 2, 4, 5), x(1, 2, 3, 2), padding_mode="border", align_corners=1),
        case("DeformConv", x(1, 2, 4, 4), x(3, 2, 2, 2), small(1, 8, 3, 3), x(3), positive(1, 4, 3, 3)),
    ],
    "regions": [
        *(case("RoiAlign", IMAGE, case("Add", small(2, 4), like([1, 1, 4, 4])), [1, 0],
               output_height=2, output_width=2, sampling_ratio=2, mode=mode) for mode in ("avg", "max")),
        case("MaxRoiPool", IMAGE, like([[0, 1, 1, 5, 4], [1, 0, 2, 3, 5]]), pooled_shape=[2, 2]),
    ],
    "signals": [
        case("DFT", x(2, 6, 1), None, 1, onesided=1),
        case("DFT", x(1, 20, 2), None, 1, inverse=1),
        case("STFT", x(1, 12, 1), 3, x(4)),
    ],
    "products": [
        case("MatMul", x(2, 1, 3, 4), x(3, 4, 5)),
        case("MatMul", x(19, 33), x(33, 40)),
        case("MatMul", ROW, x(2, 5, 3)),
        case("MatMul", ROW, ROW),
        case("Gemm", x(4, 3), x(5, 4), ROW, transA=1, transB=1, alpha=0.5, beta=2.0),
        case("Einsum", BLOCK, x(4, 5), x(5, 2), equation="abc,cd,da->bd"),
        case("Einsum", x(2, 4, 4), equation="...ii->...i"),
        case("com.microsoft.FusedMatMul", BLOCK, x(5, 4), transB=1, alpha=0.5),
        case("com.microsoft.FusedGemm", MATRIX, x(5, 2), x(2), activation="Sigmoid"),
    ],
    "attention": [
        case("Attention", x(1, 4, 3, 4), x(1, 2, 5, 4), x(1, 2, 5, 3), MATRIX, softcap=2.0),
        case("Attention", x(2, 3, 8), x(2, 3, 8), x(2, 3, 8), None, x(2, 2, 2, 4), x(2, 2, 2, 4),
             q_num_heads=2, kv_num_heads=2, is_causal=1, outputs=[0, 1, 2]),
        case("RotaryEmbedding", x(1, 2, 3, 4), x(5, 2), x(5, 2), [[4, 0, 4]], interleaved=1),
        case("TensorScatter", x(2, 2, 5, 3), x(2, 2, 2, 3), [1, 4], mode="circular"),
        case("com.microsoft.Attention", BLOCK, small(4, 12), small(12), num_heads=2),
        case("NegativeLogLikelihoodLoss", BLOCK, [[0, 2, 1, 1], [2, 2, 0, 1]], positive(3), ignore_index=0),
        case("SoftmaxCrossEntropyLoss", MATRIX, [4, 0, 4], outputs=[0, 1]),
        case("SoftmaxCrossEntropyLoss", MATRIX, [1, 3, 2], positive(5), reduction="none"),
    ],
    "views": [
        case("Reshape", BLOCK, [4, 0, -1]),
        case("Flatten", IMAGE, axis=2),
        case("Squeeze", x(3, 1, 2), [1]),
        case("Unsqueeze", MATRIX, [0, 2]),
        case("Reshape", case("Transpose", IMAGE, perm=[2, 0, 3, 1]), [-1, 8]),
        case("Expand", x(3, 1), [2, 3, 4]),
        case("Tile", MATRIX, [2, 3]),
        case("Concat", MATRIX, x(3, 0), x(3, 2), axis=1),
        case("Trilu", BLOCK, 1),
        *(case("DepthToSpace", x(1, 8, 2, 3), blocksize=2, mode=mode) for mode in ("DCR", "CRD")),
        case("SpaceToDepth", x(1, 2, 4, 6), blocksize=2),
    ],
    "slices": [
        case("CenterCropPad", MATRIX, [6, 2]),
        case("ReverseSequence", BLOCK, [2, 1, 2]),
        case("Slice", IMAGE, [1, -1], [6, -9], [2, 3], [2, -3]),
        case("Split", MATRIX, [1, 2, 2], axis=1, outputs=[0, 2]),
        case("Pad", MATRIX, [1, -1, 0, 2], x()),
        *(case("Pad", MATRIX, [2, 1, 1, 3], mode=mode) for mode in ("reflect", "edge", "wrap")),
        case("OneHot", [2, 0, 2], 4, x(2)),
    ],
    "gathers": [
        case("Gather", BLOCK, PLACES, axis=1),
        case("Gather", MATRIX, 1),
        case("GatherElements", MATRIX, PLACES),
        case("GatherND", BLOCK, [[[2], [2]], [[0], [1]]], batch_dims=1),
        case("Scatter", MATRIX, PLACES, x(2, 5), opset=9),
        *(case("ScatterElements", MATRIX, PLACES, x(2, 5), reduction=how)
          for how in ("none", "add", "max", "min")),
        case("ScatterElements", x(3, 5, zeros=3), PLACES, x(2, 5, zeros=2), reduction="mul"),
        *(case("ScatterND", MATRIX, [[2], [0], [2]], MATRIX, reduction=how) for how in ("none", "mul")),
    ],
    "routines": [
        *each("CumSum CumProd", MATRIX, 1, exclusive=1),
        *each("CumSum CumProd", x(12, 3, zeros=4), 0, reverse=1),
        *each("CumSum CumProd", x(2, 11), 1, exclusive=1),
        case("TopK", BLOCK, [2], axis=1),
        case("Det", x(2, 3, 3)),
        case("Det", x(2, 2, zeros=3)),
    ],
    "structures": [
        case("SequenceAt", case("SequenceErase", SEQUENCE, 0), 0),
        case("ConcatFromSequence", case("SequenceInsert", SEQUENCE, x(3, 2), 1), axis=1),
        case("ConcatFromSequence", case("SplitToSequence", MATRIX, keepdims=0), axis=1, new_axis=1),
        case("OptionalGetElement", case("Optional", MATRIX)),
    ],
    "scales": [
        case("DequantizeLinear", codes(3, 5), positive(3), codes(3), axis=0, narrow=True),
        case("com.microsoft.MatMulIntegerToFloat", codes(3, 4), codes(4, 5), positive(), positive(5),
             None, None, ROW, narrow=True),
        case("com.microsoft.DynamicQuantizeMatMul", like(codes(3, 4)), codes(4, 5), positive(5),
             None, ROW, narrow=True),
    ],
    "library": [
        case("computed.causal_attention", x(2, 3, 4), x(2, 5, 4), x(2, 5, 3)),
        case("computed.layer_norm", BLOCK, x(4), x(4)),
        case("computed.matmul", MATRIX, x(5, 4)),
        case("computed.max_pool", IMAGE, kernel_h=3, kernel_w=2, stride_h=2, pad_top=1, pad_right=1),
        case("computed.mse", BLOCK, BLOCK),
        *each("computed.nchw_to_nc1hwc0 computed.oihw_to_c1hwoc0", x(2, 19, 2, 2)),
        case("computed.nc1hwc0_to_nchw", x(1, 2, 2, 2, 16), channels=19),
        *each("computed.row_sum computed.softmax", MATRIX),
    ],
    "language": [
        case("computed.functions", x(19), positive(19)),
        *each("computed.choices computed.triangle computed.both", x(9)),
        case("computed.reductions", BLOCK),
        *each("computed.searched computed.indices", MATRIX),
        case("computed.looked_up", MATRIX, [2, 0, 2, 1]),
        case("computed.two_results", ROW, x(), outputs=[0, 1]),
        case("computed.scheduled", MATRIX, x(5, 4)),
    ],
    "recurrences": [
        case("RNN", BLOCK, small(2, 3, 4), small(2, 3, 3), small(2, 6), np.int32([2, 1, 2]), hidden_size=3,
             direction="bidirectional", outputs=[0, 1]),
        case("GRU", x(3, 2, 4), small(1, 6, 4), small(1, 6, 2), small(1, 12), hidden_size=2),
        case("LSTM", x(3, 2, 4), small(1, 8, 4), small(1, 8, 2), small(1, 16), hidden_size=2, outputs=[0, 2]),
        case("LinearAttention", *[small(1, 3, 4)] * 3, q_num_heads=2, kv_num_heads=2,
             update_rule="linear", opset=27),
    ],
    "f16_only": [
        case("computed.conv2d_nc1hwc0", small(1, 2, 4, 5, 16), small(2, 2, 3, 19, 16),
             pad_left=1, pad_top=1, stride_w=2, dilation_h=2),
    ],
}  # fmt: skip

# Operators that have a test of their own in test_gradients.py.
CHECKED_APART = "If Loop Scan"

WITHOUT_GRADIENT = {
    "it is flat between its steps": "Sign Floor Ceil Round Hardmax BitCast",
    "it takes only integers or bools": """And Or Xor Not BitwiseAnd BitwiseOr BitwiseXor BitwiseNot BitShift
        MatMulInteger ConvInteger HannWindow HammingWindow BlackmanWindow ConstantOfShape TfIdfVectorizer""",
    "it gives integers or bools": """Equal Less LessOrEqual Greater GreaterOrEqual IsNaN IsInf ArgMax ArgMin
        QuantizeLinear DynamicQuantizeLinear QLinearMatMul QLinearConv NonZero NonMaxSuppression Shape Size
        OptionalHasElement SequenceLength computed.argmax""",
    "it reads no values": """Constant EyeLike SequenceEmpty
        RandomUniform RandomUniformLike RandomNormal RandomNormalLike""",
    "it draws from a few values": "Bernoulli Multinomial",
    "its floats decide sizes or bins": "Range MelWeightMatrix",
    "it is refused, since its size depends on data": "Compress Unique",
}  # fmt: skip
