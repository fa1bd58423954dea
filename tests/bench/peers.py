"""Other engines, set up for the lowest latency in f32 on all of our cores."""

import importlib.metadata
import sys
from collections.abc import Callable
from pathlib import Path

import onnxruntime

from bench.timing import CORES
from harness import Arrays

Engine = Callable[[Arrays], Arrays]

ONNX_RUNTIME, OPENVINO, TVM = "ONNX Runtime", "OpenVINO", "TVM"
PACKAGES = {ONNX_RUNTIME: "onnxruntime", OPENVINO: "openvino", TVM: "apache-tvm"}


def describe_peers() -> str:
    return ", ".join(f"{name} {importlib.metadata.version(package)}" for name, package in PACKAGES.items())


def onnx_runtime(path: Path) -> Engine:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    # Otherwise its threads spin on through our turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def open_vino(path: Path) -> Engine:
    # Importing it would otherwise report to its maker.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": CORES,
    }
    model = openvino.Core().compile_model(path, "CPU", settings)
    request, names = model.create_infer_request(), [output.any_name for output in model.outputs]

    def run(inputs: Arrays) -> Arrays:
        outputs = request.infer(inputs, share_inputs=True, share_outputs=True)
        return dict(zip(names, outputs.values(), strict=True))

    return run
