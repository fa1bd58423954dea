"""`make bench`: our speed as a multiple of ONNX Runtime's, in f32, at batch 1, on the same cores."""

import statistics

import onnx
import onnxruntime

from bench.timing import (
    CORES,
    Comparison,
    Timer,
    compare,
    describe_machine,
    device_timer,
    parse_command_line,
    seconds_for,
)
from harness import Arrays, Daemon, assert_agrees
from harness.networks import NETWORKS


def onnx_runtime_timer(model: onnx.ModelProto, inputs: Arrays) -> Timer:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    # Otherwise its threads spin on through our turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return lambda: seconds_for(lambda: session.run(None, inputs))


def measure(name: str, rounds: int) -> Comparison:
    make_model, make_inputs = NETWORKS[name]
    model, inputs = make_model(), make_inputs()
    with Daemon({f"{name}.onnx": model}) as daemon:
        assert_agrees(daemon.infer(name, inputs), model, inputs)
        return compare(device_timer(daemon, name, inputs), onnx_runtime_timer(model, inputs), rounds)


def main() -> None:
    names, rounds = parse_command_line("bench", __doc__, NETWORKS)
    print(f"{describe_machine()}; ONNX Runtime {onnxruntime.__version__}; {rounds} alternating rounds")
    print(f"{'NETWORK':14}{'COMPUTED':>12}{'ONNX RUNTIME':>15}  OUR SPEED", flush=True)
    speeds = []
    for name in names:
        result = measure(name, rounds)
        times = f"{result.subject * 1e3:9.2f} ms{result.baseline * 1e3:12.2f} ms"
        print(f"{name:14}{times}  {result.describe_speed()}", flush=True)
        speeds.append(result.speed)
    print(f"{'geometric mean':41}  {statistics.geometric_mean(speeds):.2f}x")


if __name__ == "__main__":
    main()
