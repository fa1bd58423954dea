"""Finds ONNX's test cases, and judges a daemon's answers to them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import grpc
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from tritonclient.grpc import service_pb2

from harness import Arrays, Daemon
from harness.models import Array

DATA = Path(onnx.__file__).parent / "backend/test/data"
SUITES = ("node", "simple", "pytorch-converted", "pytorch-operator")

WIRE_TYPES = {
    TensorProto.BOOL: "BOOL",
    TensorProto.INT8: "INT8",
    TensorProto.INT16: "INT16",
    TensorProto.INT32: "INT32",
    TensorProto.INT64: "INT64",
    TensorProto.UINT8: "UINT8",
    TensorProto.UINT16: "UINT16",
    TensorProto.UINT32: "UINT32",
    TensorProto.UINT64: "UINT64",
    TensorProto.FLOAT16: "FP16",
    TensorProto.BFLOAT16: "BF16",
    TensorProto.FLOAT: "FP32",
    TensorProto.DOUBLE: "FP64",
}
DTYPES = {name: helper.tensor_dtype_to_np_dtype(code) for code, name in WIRE_TYPES.items()}
WIRE_NAMES = {dtype: name for name, dtype in DTYPES.items()}
RELATIVE_ERRORS = {"FP16": 4e-3, "BF16": 2e-2, "FP32": 1e-3, "FP64": 1e-3}

# Their expected outputs do not follow from the specification.
UNDECIDED = (
    "test_bernoulli",  # NumPy's random numbers
    "test_training_dropout(?!_zero_ratio)",
    "test_image_decoder_decode_jpeg_",  # one decoder's rounding
    "test_maxunpool_export_with_output_shape",  # indices that ignore output_shape
    "test_resize_downsample_scales_(cubic|linear)_align_corners",  # an output length that is not whole
    "test_roialign_mode_max",  # the maximum taken before the interpolation is summed
)


class Verdict(Enum):
    PASSED = "passed"
    REFUSED = "refused"
    FAULT = "faults"


@dataclass(frozen=True)
class Case:
    folder: Path
    model: onnx.ModelProto

    @property
    def name(self) -> str:
        return self.folder.name

    def can_travel(self) -> bool:
        """Whether it is of the default domain, and the protocol has types for its inputs and outputs."""
        graph = self.model.graph
        types = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
        return types <= WIRE_TYPES.keys() and all(not node.domain for node in graph.node)

    def examples(self) -> Iterator[tuple[Arrays, Arrays]]:
        """Inputs, and the outputs that they should give."""
        graph = self.model.graph
        weights = {tensor.name for tensor in graph.initializer}
        inputs = [value.name for value in graph.input if value.name not in weights]
        outputs = [value.name for value in graph.output]
        for example in sorted(self.folder.glob("test_data_set_*")):
            yield _read_arrays(example, "input", inputs), _read_arrays(example, "output", outputs)


def _read_arrays(folder: Path, stem: str, names: Sequence[str]) -> Arrays:
    tensors = (onnx.load_tensor(folder / f"{stem}_{place}.pb") for place in range(len(names)))
    return dict(zip(names, map(numpy_helper.to_array, tensors), strict=True))


def find_cases(suite: str, pattern: str = "") -> list[Case]:
    folders = [
        folder
        for folder in sorted((DATA / suite).glob("test_*"))
        if re.search(pattern, folder.name) and not any(re.match(each, folder.name) for each in UNDECIDED)
    ]
    return [
        case for folder in folders if (case := Case(folder, onnx.load(folder / "model.onnx"))).can_travel()
    ]


def _infer(daemon: Daemon, model: str, inputs: Arrays) -> Arrays:
    """Without tritonclient, which would turn bf16 into f32."""
    request = service_pb2.ModelInferRequest(model_name=model)
    for name, array in inputs.items():
        request.inputs.add(name=name, datatype=WIRE_NAMES[array.dtype], shape=array.shape)
        request.raw_input_contents.append(array.tobytes())
    reply = daemon.stub.ModelInfer(request)
    return {
        output.name: np.frombuffer(raw, DTYPES[output.datatype]).reshape(tuple(output.shape))
        for output, raw in zip(reply.outputs, reply.raw_output_contents, strict=True)
    }


def _compare(name: str, actual: Array, expected: Array) -> None:
    np.testing.assert_equal((actual.dtype.name, actual.shape), (expected.dtype.name, expected.shape), name)
    relative = RELATIVE_ERRORS.get(WIRE_NAMES[expected.dtype])
    if relative is None:
        np.testing.assert_array_equal(actual, expected, name)
        return
    wide = expected.astype(np.float64)
    magnitude = np.max(np.abs(wide), where=np.isfinite(wide), initial=1)
    np.testing.assert_allclose(
        actual.astype(np.float64), wide, relative, relative * magnitude / 100, err_msg=name
    )


def judge(daemon: Daemon, case: Case) -> tuple[Verdict, str]:
    """The verdict and its reason. The daemon serves the case's model under the case's name."""
    try:
        for inputs, expected in case.examples():
            actual = _infer(daemon, case.name, inputs)
            np.testing.assert_equal(sorted(actual), sorted(expected))
            for name, wanted in expected.items():
                _compare(name, actual[name], wanted)
    except grpc.RpcError as error:
        is_lacking = error.code() == grpc.StatusCode.UNIMPLEMENTED
        return Verdict.REFUSED if is_lacking else Verdict.FAULT, error.details()
    except AssertionError as error:
        return Verdict.FAULT, " ".join(str(error).split())
    return Verdict.PASSED, ""
