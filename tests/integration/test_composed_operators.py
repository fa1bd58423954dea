"""Attention, losses, norms, bits, random numbers, and ONNX Runtime's fused operators."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from test_operators import CUBE, IMAGES, MATRIX, ROW, bools, case, floats, integers, normal, weights

from harness import assert_agrees, assert_near, parse_model, random_array, rejected


def fused(operator, *operands, **attributes):
    each = case(operator, *operands, domain="com.microsoft", **attributes)
    each.model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return each


def whole(*shape, below, dtype=np.int64, seed=0):
    return random_array(*shape, dtype=dtype, seed=seed) % below


def self_attention(*more, **attributes):
    return fused("Attention", normal(2, 5, 8), weights(8, 24), weights(24), *more, num_heads=2, **attributes)


def vectorizer(tokens, mode):
    pool = {
        "pool_int64s": [0, 2, 1, 2, 0, 0, 2, 1, 0],
        "ngram_counts": [0, 2, 6],
        "weights": [0.5, 2, 3, 4, 5],
    }
    lengths = {"min_gram_length": 1, "max_gram_length": 3, "max_skip_count": 2}
    return case("TfIdfVectorizer", tokens, mode=mode, ngram_indexes=[1, 0, 4, 2, 3], **pool, **lengths)


BYTES, LABELS = integers([0, 1, 129, 255], np.uint8), whole(3, 5, below=4)
STATISTICS = [normal(4, seed=1), normal(4, seed=2), normal(4, seed=3), np.abs(normal(4))]
KEYS, VALUES = normal(2, 2, 5, 4), normal(2, 2, 5, 3)
WORDS = whole(2, 5, below=2, dtype=np.int32)
SMALL_INTEGERS = whole(19, 4, below=99, dtype=np.int8) - 50
EMBEDDINGS = [weights(3, 8), weights(7, 8), weights(2, 8), weights(8), weights(8) + 1]

COMMON = {
    "grouped_attention_with_past": case(
        "Attention",
        normal(2, 4, 5, 4),
        KEYS,
        VALUES,
        normal(5, 8),
        normal(2, 2, 3, 4),
        normal(2, 2, 3, 3),
        is_causal=1,
        softcap=2.0,
        outputs=3,
        opset=23,
    ),
    "rotary": case(
        "RotaryEmbedding",
        normal(2, 3, 12),
        normal(9, 2),
        normal(9, 2, seed=1),
        whole(2, 3, below=9),
        num_heads=2,
        rotary_embedding_dim=4,
        opset=23,
    ),
    "cross_entropy": case("SoftmaxCrossEntropyLoss", CUBE, LABELS, STATISTICS[3], ignore_index=1, outputs=2),
    "group_norm": case("GroupNormalization", IMAGES, *STATISTICS[:2], num_groups=2),
    "xor": case("BitwiseXor", integers([[-1], [5]]), integers([3, -(2**40)])),
    "chain_of_products": case("Einsum", normal(3, 4), normal(5, 6), normal(4, 5), equation="ij,kl,jk->li"),
    "tf_idf": vectorizer(whole(2, 30, below=3), "TFIDF"),
    "masked_self_attention": self_attention(integers([5, 3], np.int32)),
    "embeddings": fused(
        "EmbedLayerNormalization", WORDS + 1, WORDS, *EMBEDDINGS, -np.sort(-WORDS), outputs=3
    ),
}
CORNERS = {
    "packed_attention": case(
        "Attention",
        normal(2, 3, 16),
        normal(2, 5, 8),
        normal(2, 5, 6),
        bools(3, 5) | (np.arange(5) == 0),
        q_num_heads=4,
        kv_num_heads=2,
        opset=23,
    ),
    "attention_to_counted_keys": case(
        "Attention", normal(2, 2, 1, 4), KEYS, VALUES, None, None, None, integers([2, 5]), opset=24
    ),
    "interleaved_rotary": case(
        "RotaryEmbedding", KEYS, normal(2, 5, 2), normal(2, 5, 2, seed=1), interleaved=1, opset=23
    ),
    "ring_cache": case(
        "TensorScatter", KEYS, normal(2, 2, 2, 4), integers([4, 11]), mode="circular", opset=24
    ),
    "likelihood": case("NegativeLogLikelihoodLoss", CUBE, LABELS, reduction="none"),
    "training_batch_norm": case("BatchNormalization", IMAGES, *STATISTICS, training_mode=1, outputs=3),
    "batch_norm_by_element": case(
        "BatchNormalization", CUBE, *[np.abs(normal(4, 5))] * 4, spatial=0, opset=7
    ),
    "mean_variance": case("MeanVarianceNormalization", IMAGES),
    "l1_norm": case("LpNormalization", floats([[0, 0], [1, -3]]), p=1),
    "response_norm": case("LRN", IMAGES, size=3, alpha=0.5),
    "hardmax": case("Hardmax", CUBE, axis=1),
    "old_hardmax": case("Hardmax", CUBE, opset=11),
    "one_hot": case("OneHot", integers([[0, -1], [7, 2]]), 3, floats([-1, 5]), axis=1),
    "eye": case("EyeLike", MATRIX, k=-2, dtype=TensorProto.INT64),
    "crop_and_pad": case("CenterCropPad", CUBE, [8, 1], axes=[-1, 1]),
    "depth_to_space": case("DepthToSpace", normal(2, 8, 3, 2), blocksize=2),
    "pixel_shuffle": case("DepthToSpace", normal(2, 8, 3, 2), blocksize=2, mode="CRD"),
    "space_to_depth": case("SpaceToDepth", normal(2, 3, 4, 6), blocksize=2),
    "reverse": case("ReverseSequence", CUBE, integers([3, 0, 1, 2])),
    "and": case("BitwiseAnd", BYTES, BYTES[::-1].copy()),
    "or": case("BitwiseOr", BYTES.astype(np.int8), BYTES[::-1].astype(np.int8)),
    "not": case("BitwiseNot", BYTES),
    "idf_of_one_row": vectorizer(whole(9, below=3, dtype=np.int32), "IDF"),
    "tf_of_one_token": vectorizer(integers([2]), "TF"),
    "gelu": fused("Gelu", MATRIX),
    "bias_gelu": fused("BiasGelu", MATRIX, ROW),
    "fast_gelu": fused("FastGelu", MATRIX, ROW),
    "quick_gelu": fused("QuickGelu", MATRIX),
    "fused_matmul": fused("FusedMatMul", CUBE, normal(6, 4), transA=1, transB=1, alpha=0.5),
    "fused_gemm": fused("FusedGemm", MATRIX, MATRIX, transB=1, activation="LeakyRelu", activation_alpha=0.3),
    "fused_conv": fused(
        "FusedConv",
        IMAGES,
        weights(4, 2, 3, 3),
        weights(4),
        IMAGES,
        group=2,
        pads=[1] * 4,
        activation="Clip",
        activation_params=[0.0, 6.0],
    ),
    "integer_product": fused(
        "MatMulIntegerToFloat",
        whole(3, 19, below=99, dtype=np.uint8),
        SMALL_INTEGERS,
        np.float32(0.5),
        np.abs(weights(4)),
        np.uint8(7),
        None,
        weights(4),
    ),
    "quantizing_product": fused("DynamicQuantizeMatMul", MATRIX, SMALL_INTEGERS, np.float32(0.1), np.int8(3)),
    "skip_norm": fused("SkipLayerNormalization", CUBE, normal(4, 5), *[normal(5, seed=k) for k in range(3)]),
    "bare_embeddings": fused(
        "EmbedLayerNormalization",
        WORDS,
        None,
        *EMBEDDINGS[:2],
        None,
        *EMBEDDINGS[3:],
        None,
        WORDS * 6,
        outputs=2,
    ),
    "self_attention_to_a_range": self_attention(integers([5, 4, 1, 2], np.int32), scale=0.1),
    "self_attention_by_flags": self_attention(WORDS | (np.arange(5) == 0), None, normal(1, 2, 5, 5)),
    "self_attention_by_pairs": self_attention(
        whole(2, 5, 5, below=2, dtype=np.int32), mask_filter_value=-3.0
    ),
    "self_attention_with_past": self_attention(None, normal(2, 2, 2, 3, 4), unidirectional=1, outputs=2),
    "self_attention_of_unequal_parts": self_attention(qkv_hidden_sizes=[6, 6, 12]),
}
EXACT = {
    "shift": (case("BitShift", BYTES, integers([1, 8, 1, 200], np.uint8), direction="LEFT"), [0, 0, 2, 0]),
    "float_bits": (
        case("BitCast", floats([1, -0.0, 1e-45]), to=TensorProto.INT32, opset=26),
        [0x3F800000, -(2**31), 1],
    ),
    "double_from_bits": (case("BitCast", integers([2**62, 0]), to=TensorProto.DOUBLE, opset=26), [2, 0]),
    "half_bits": (case("BitCast", np.float16([1, -2]), to=TensorProto.UINT16, opset=26), [0x3C00, 0xC000]),
    "old_group_norm": (
        case(
            "GroupNormalization",
            floats([[1, 3, 0, 8]]),
            floats([1, 2]),
            floats([0, 9]),
            num_groups=2,
            opset=18,
        ),
        [[-1, 1, 7, 11]],
    ),
    "causal_convolution": (
        case(
            "CausalConvWithState",
            floats([[[1, 2]]]),
            floats([[[100, 10, 1]]]),
            None,
            floats([[[3, 4]]]),
            opset=27,
        ),
        [[[341, 412]]],
    ),
    "delta_rule": (
        case(
            "LinearAttention",
            floats([[[1], [2]]]),
            floats([[[1], [1]]]),
            floats([[[4], [6]]]),
            None,
            np.log(floats([[[1], [0.5]]])),
            floats([[[0.5], [0.5]]]),
            q_num_heads=1,
            kv_num_heads=1,
            opset=27,
        ),
        [[[2], [7]]],
    ),
    "hardmax_of_nothing": (case("Hardmax", normal(2, 0)), normal(2, 0)),
    "attention_with_every_key_hidden": (
        case(
            "Attention",
            np.zeros((1, 1, 3, 4), np.float32),
            normal(1, 1, 2, 4),
            floats([[[[2], [6]]]]),
            np.array([[True, True], [False, False], [False, True]]),
            opset=23,
        ),
        [[[[4], [0], [6]]]],
    ),
    "attention_to_nothing": (
        case("Attention", normal(1, 1, 2, 4), normal(1, 1, 0, 4), normal(1, 1, 0, 3), opset=23),
        np.zeros((1, 1, 2, 3)),
    ),
}
INVALID = {
    "label": (case("NegativeLogLikelihoodLoss", MATRIX, integers([0, 1, 2, 3, 19])), "19"),
    "cache_overrun": (case("TensorScatter", KEYS, normal(2, 2, 2, 4), integers([0, 4]), opset=24), "index 4"),
    "long_sequence": (case("ReverseSequence", CUBE, integers([4, 0, 1, 2])), "index 4"),
    "heads": (case("Attention", normal(2, 3, 5, 4), KEYS, VALUES, opset=23), "3 heads of queries"),
    "groups": (case("GroupNormalization", IMAGES, *STATISTICS[:2], num_groups=3), "a divisor of 4"),
    "inner_operator": (fused("FusedMatMul", MATRIX, MATRIX), 'node "subject" (FusedMatMul)'),
}

LIKE_THE_REFERENCE = COMMON | CORNERS
DRAWS = 40_000
RANDOM = parse_model(
    f"""(float[n] x, float[1, 3] logits) => (float[n] u, float[n] v, float[n] again, double[n] z, float[n] w,
        float[n] coin, int32[1, n] pick, float[n] dropped, bool[n] kept) {{
        u = RandomUniform<shape=[{DRAWS}], low=-1.0, high=3.0, seed=7.0>()
        again = RandomUniformLike<low=-1.0, high=3.0, seed=7.0>(x)
        v = RandomUniformLike(x)
        z = RandomNormal<shape=[{DRAWS}], dtype=11>()
        w = RandomNormalLike<mean=5.0, scale=2.0>(x)
        coin = Bernoulli(x)
        pick = Multinomial<sample_size={DRAWS}>(logits)
        dropped, kept = Dropout(x, ratio, training)
    }}""",
    {"ratio": np.float32(0.2), "training": True},
)
RANDOM_INPUTS = {"x": np.full(DRAWS, 0.25, np.float32), "logits": floats([[0, -np.inf, np.log(3)]])}
RANDOM_IN_LOOPS = parse_model(
    """(int64 n) => (float[?, ?, 2] y) {
        y = Loop(n, "") <body = outer (int64 i, bool c) => (bool d, float[?, 2] rows) {
            d = Identity(c)
            rows = Loop(n, "") <body = inner (int64 j, bool e) => (bool f, float[2] row) {
                f = Identity(e)
                row = RandomUniform<shape=[2], seed=1.0>()
            }>
        }>
    }"""
)


def model_files():
    models = {name: each.model for name, each in LIKE_THE_REFERENCE.items()}
    models |= {name: each.model for name, (each, _) in (EXACT | INVALID).items()}
    return {
        f"{name}.onnx": model
        for name, model in (models | {"random": RANDOM, "random_in_loops": RANDOM_IN_LOOPS}).items()
    }


@pytest.fixture(scope="module")
def cpu(serve_for_module):
    return serve_for_module(model_files())


@pytest.fixture(
    scope="module",
    params=["cpu", *(pytest.param(each, marks=pytest.mark.gpu) for each in ("mock", "opencl"))],
)
def daemon(request, cpu, serve_on_gpu):
    return cpu if request.param == "cpu" else serve_on_gpu(request.param, model_files())


@pytest.mark.parametrize("name", [*COMMON, *(pytest.param(name, marks=pytest.mark.long) for name in CORNERS)])
def test_agrees_with_onnx_runtime(daemon, name):
    each = LIKE_THE_REFERENCE[name]
    assert_agrees(daemon.infer(name, each.inputs), each.model, each.inputs)


@pytest.mark.parametrize("name", EXACT)
def test_follows_the_specification(daemon, name):
    each, expected = EXACT[name]
    assert_near(daemon.infer(name, each.inputs)["y0"], expected)


@pytest.mark.parametrize("name", INVALID)
def test_bad_operands_are_refused(daemon, name):
    each, phrase = INVALID[name]
    with rejected("INVALID_ARGUMENT", phrase):
        daemon.infer(name, each.inputs)


def test_a_composed_operator_is_one_node(cpu):
    arguments = cpu.input_arguments(COMMON["cross_entropy"].inputs)
    placed = cpu.computectl("run", "cross_entropy", *arguments, "--log-placement")
    assert (placed.stdout + placed.stderr).count("subject") == 1


def test_random_numbers_have_their_distributions(daemon):
    drawn = daemon.infer("random", RANDOM_INPUTS)
    quartiles = [0.25, 0.5, 0.75]
    assert drawn["u"].min() >= -1 and drawn["u"].max() < 3
    assert np.quantile(drawn["u"], quartiles) == pytest.approx([0, 1, 2], abs=0.04)
    assert np.quantile(drawn["z"], [*quartiles, 0.975]) == pytest.approx([-0.674, 0, 0.674, 1.96], abs=0.05)
    assert (drawn["w"].mean(), drawn["w"].std()) == pytest.approx((5, 2), abs=0.05)
    assert drawn["coin"].mean() == pytest.approx(0.25, abs=0.01)
    assert np.bincount(drawn["pick"][0])[[0, 2]] / DRAWS == pytest.approx([0.25, 0.75], abs=0.01)
    assert 1 not in drawn["pick"]
    assert drawn["kept"].mean() == pytest.approx(0.8, abs=0.01)
    assert_near(drawn["dropped"], drawn["kept"] * 0.25 / 0.8)


def test_only_equal_seeds_give_related_numbers(daemon, cpu):
    drawn = daemon.infer("random", RANDOM_INPUTS)
    assert_near(drawn["again"], drawn["u"])
    assert_near(drawn["v"], cpu.infer("random", RANDOM_INPUTS)["v"])
    streams = [drawn["u"], np.roll(drawn["u"], 1), drawn["v"], drawn["z"], drawn["w"], drawn["coin"]]
    assert np.abs(np.corrcoef(streams) - np.eye(len(streams))).max() < 0.025


def test_each_turn_of_a_loop_draws_afresh(daemon):
    drawn = daemon.infer("random_in_loops", {"n": integers(3)})["y"]
    assert len(set(drawn.flat)) == 3 * 3 * 2
