"""What passes between two products is computed a band of rows at a time, and never stored whole."""

import os

import pytest

from harness import GraphBuilder, assert_agrees, parse_model, random_array

ATTENTION = """(float[1,6,{0},32] q, float[1,6,32,{0}] k, float[1,6,{0},32] v, float[{0}] mask)
=> (float[1,6,{0},32] y) {{
  scores = MatMul(q, k)
  masked = Add(scores, mask)
  weights = Softmax(masked)
  y = MatMul(weights, v)
}}"""


def bottleneck(stride):
    builder = GraphBuilder()
    wide = builder.node("Conv", builder.input("x", [1, 16, 75, 70]), builder.weight(144, 16, 1, 1, scale=0.2))
    window = {"group": 144, "pads": [1] * 4, "strides": [stride] * 2}
    filtered = builder.node("Conv", builder.node("Relu", wide), builder.weight(144, 1, 3, 3), **window)
    builder.output("y", builder.node("Conv", filtered, builder.weight(24, 144, 1, 1, scale=0.1)), None)
    return builder.model()


MODELS = {
    "fixed": parse_model(ATTENTION.format(301)),
    "long": parse_model(ATTENTION.format(2000)),
    "open": parse_model(ATTENTION.format("n")),
    "stride1": bottleneck(1),
    "stride2": bottleneck(2),
}


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    """With many threads, bands of these sizes would leave some idle."""
    devices = [{"backend": "cpu", "cores": sorted(os.sched_getaffinity(0))[:2]}]
    return serve_for_module({f"{name}.onnx": model for name, model in MODELS.items()}, devices=devices)


def count_kernels_with_sums(daemon, name, inputs, *options):
    call = [name, *daemon.input_arguments(inputs), *options]
    loops = daemon.computectl("explain", *call, "--stage", "loops").stdout
    return sum("acc[" in kernel for kernel in loops.split("\n\n"))


@pytest.mark.parametrize(("name", "length"), [("fixed", 301), ("open", 301), ("open", 5), ("open", 48)])
def test_attention(daemon, name, length):
    shapes = {"q": (1, 6, length, 32), "k": (1, 6, 32, length), "v": (1, 6, length, 32), "mask": (length,)}
    inputs = {key: random_array(*shape, seed=seed) for seed, (key, shape) in enumerate(shapes.items())}
    assert_agrees(daemon.infer(name, inputs), MODELS[name], inputs)
    assert count_kernels_with_sums(daemon, name, inputs) == 1


@pytest.mark.parametrize("name", ["stride1", "stride2"])
def test_pointwise_and_depthwise_convolutions(daemon, name):
    inputs = {"x": random_array(1, 16, 75, 70)}
    assert_agrees(daemon.infer(name, inputs), MODELS[name], inputs)
    assert count_kernels_with_sums(daemon, name, inputs) == 1
    assert count_kernels_with_sums(daemon, name, inputs, "--no-fuse") == 3


def test_long_attention_needs_only_one_heads_keys_in_cache(daemon):
    inputs = ["q=f32[1,6,2000,32]", "k=f32[1,6,32,2000]", "v=f32[1,6,2000,32]", "mask=f32[2000]"]
    loops = daemon.computectl("explain", "long", *inputs, "--stage", "loops", "--target", "cpu:avx512").stdout
    assert sum("acc[" in kernel for kernel in loops.split("\n\n")) == 1
