"""ONNX Runtime as the reference, and what it means to agree with it."""

import numpy as np
import onnx
import onnxruntime
from numpy.typing import ArrayLike

from harness.models import Array, Arrays

TOLERANCE = 1e-4
FATAL_ONLY = 4  # an error is raised too, so it need not be logged


def reference_outputs(model: onnx.ModelProto, inputs: Arrays, optimised: bool = True) -> dict[str, Array]:
    options = onnxruntime.SessionOptions()
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = FATAL_ONLY
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    names = [output.name for output in model.graph.output]
    return dict(zip(names, session.run(names, dict(inputs)), strict=True))


def assert_near(actual: Array, expected: ArrayLike, tolerance: float = TOLERANCE, label: str = "") -> None:
    """Shapes, integers, NaNs and infinities must be equal.

    A float's error is measured against the tensor's largest magnitude, because a sum that cancels to almost
    nothing keeps the rounding error of its terms.
    """
    wanted = np.asarray(expected)
    np.testing.assert_equal(actual.shape, wanted.shape, f"shape of {label}")
    if actual.dtype.kind != "f":
        np.testing.assert_array_equal(actual, wanted, label)
        return
    wide = wanted.astype(np.float64)
    magnitude = np.max(np.abs(wide), where=np.isfinite(wide), initial=0)
    np.testing.assert_allclose(actual.astype(np.float64), wide, 0, tolerance * magnitude, err_msg=label)


def assert_agrees(
    outputs: Arrays,
    model: onnx.ModelProto,
    inputs: Arrays,
    tolerance: float = TOLERANCE,
    optimised: bool = True,
) -> None:
    """`outputs` has the names, types, shapes and values that ONNX Runtime gives for these inputs."""
    expected = reference_outputs(model, inputs, optimised)
    np.testing.assert_equal(sorted(outputs), sorted(expected), "names of the outputs")
    for name, wanted in expected.items():
        np.testing.assert_equal(outputs[name].dtype.name, wanted.dtype.name, f"type of {name}")
        assert_near(outputs[name], wanted, tolerance, name)
