"""A convolution whose groups are not whole vectors is a dense product within each group."""

import pytest

from harness import GraphBuilder, assert_agrees, random_array


def block(size, stride):
    builder = GraphBuilder()
    channels = 5 * size
    wide = builder.node("Conv", builder.input("x", [2, 8, 9, 11]), builder.weight(channels, 8, 1, 1))
    window = {"group": 5, "pads": [1] * 4, "strides": [stride] * 2}
    grouped = builder.node("Conv", wide, builder.weight(channels, size, 3, 3), **window)
    result = builder.node("Conv", builder.node("Relu", grouped), builder.weight(16, channels, 1, 1))
    builder.output("y", result, None)
    return builder.model()


MODELS = {"four": block(4, 2), "eight": block(8, 1), "twenty": block(20, 1), "whole": block(16, 1)}


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    return serve_for_module({f"{name}.onnx": model for name, model in MODELS.items()})


@pytest.mark.parametrize("name", MODELS)
def test_groups_are_separated_unless_they_fill_vectors(daemon, name):
    inputs = {"x": random_array(2, 8, 9, 11)}
    assert_agrees(daemon.infer(name, inputs), MODELS[name], inputs)
    call = [name, *daemon.input_arguments(inputs), "--stage", "schedule", "--target", "cpu:avx512"]
    assert ("separate_groups" in daemon.computectl("explain", *call).stdout) == (name != "whole")
