"""Types in the tutorial's commands. `make bench-tutorial ARGS=--write` brings the page up to date."""

import re
import shlex

import pytest

from harness import assert_agrees, assert_near, node_model, random_array
from harness.tutorial import EXAMPLES, EXCHANGE, PAGE, is_timed, type_command

OUTPUTS = dict(EXCHANGE.findall(PAGE.read_text()))
STEPS = [command for command in OUTPUTS if is_timed(command)]

# For each op, inputs that fill no tile, and the result's name and value.
A, B = random_array(37, 45), random_array(45, 53)
PROBLEMS = {"row_sum.op": ({"a": A}, "b", A.sum(1)), "product.op": ({"a": A, "b": B}, "c", A @ B)}


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    return serve_for_module({"convolution.op": EXAMPLES / "convolution.op"})


def without_numbers(text):
    return re.sub(r"[\d.]+", "N", text)


def test_the_page_has_steps_for_each_op():
    assert {command.split()[2] for command in STEPS} == set(PROBLEMS)


@pytest.mark.parametrize("command", [command for command in OUTPUTS if command not in STEPS])
def test_a_command_prints_what_the_page_shows(daemon, command):
    assert type_command(daemon, command) == OUTPUTS[command]


@pytest.mark.parametrize("command", STEPS)
def test_a_step_can_be_timed(daemon, command):
    assert without_numbers(type_command(daemon, f"{command} -n 1")) == without_numbers(OUTPUTS[command])


@pytest.mark.parametrize("command", STEPS)
def test_a_step_keeps_the_answer(daemon, command):
    _, _, op, *words = shlex.split(re.sub(r" -n \d+", "", command))
    options = [EXAMPLES / word if word.endswith(".op") else word for word in words if "=" not in word]
    inputs, name, expected = PROBLEMS[op]
    assert_near(daemon.run(EXAMPLES / op, inputs, *options)[name], expected)


def test_the_convolution_example(daemon):
    inputs = {"x": random_array(2, 5, 9, 11), "w": random_array(7, 5, 3, 2)}
    model = node_model("Conv", inputs, strides=[2, 2], pads=[1] * 4)
    assert_agrees(daemon.infer("convolution", inputs, stride=2, padding=1), model, inputs)
