"""The compiler's property test, on each stand-in for a GPU."""

import os
import subprocess

import pytest

from harness import BUILD
from harness.gpus import BACKENDS, gpu_environment

MANY = pytest.mark.gpu


@pytest.mark.parametrize(
    "stand_in, first, cases",
    [
        ("mock", 0, 6),
        ("oclgrind", 6, 3),
        pytest.param("mock", 1000, 300, marks=MANY),
        pytest.param("opencl", 2000, 40, marks=MANY),
        pytest.param("opencl", 3083, 1, marks=MANY),  # a ragged test at the end of a loop with barriers
        pytest.param("oclgrind", 3000, 80, marks=MANY),
    ],
)
def test_kernels_agree_with_the_interpreter(tmp_path, stand_in, first, cases):
    chosen = {"PROPERTY_SEED": str(first), "PROPERTY_CASES": str(cases)}
    device = gpu_environment(stand_in, tmp_path) | {"PROPERTY_BACKEND": BACKENDS[stand_in]}
    subprocess.run([BUILD / "unit/compiler/test_property"], env=chosen | os.environ | device, check=True)
