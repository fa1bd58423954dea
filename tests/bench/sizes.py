"""`make bench-sizes`: how a cost grows when a request, a file or a daemon is ten times as large."""

import json
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack

import numpy as np
import onnx

from bench.timing import Comparison, describe_machine, parse_command_line, seconds_for
from harness import BUILD, Daemon, GraphBuilder, infer_request, row_sum_model
from harness.kept import KeptTensors, call_request
from harness.pressure import ANYONE
from harness.repository import tensor, times
from harness.rest import ANY_PORT, fetch
from harness.team import Member, entries

Work = Callable[[], object]
X = np.ones(2, np.float32)


def wide_model(count: int) -> onnx.ModelProto:
    graph = GraphBuilder()
    for i in range(count):
        graph.output(f"y{i}", graph.node("Relu", graph.input(f"x{i}", [2])), [2])
    return graph.model()


def calling(daemon: Daemon, model: onnx.ModelProto, request: object) -> Work:
    daemon.write("models/m.onnx", model)
    daemon.start()
    return lambda: daemon.stub.ModelInfer(request)


def posting(daemon: Daemon, model: onnx.ModelProto, inputs: Sequence[Mapping[str, object]]) -> Work:
    daemon.write("models/m.onnx", model)
    daemon.start()
    body = json.dumps({"inputs": inputs})

    def post() -> None:
        status, reply = fetch(daemon, "/v2/models/m/infer", body)
        if status != 200:
            raise RuntimeError(reply)

    return post


def loading(daemon: Daemon, source: str) -> Work:
    daemon.start()
    return lambda: KeptTensors(daemon).upload("m.op", source.encode())


def checking(daemon: Daemon) -> Work:
    command = [str(BUILD / "bin/computed"), "--check-config", "--config", str(daemon.config_path)]
    return lambda: subprocess.run(command, check=True, capture_output=True)


def op(name: str, body: str = "y[i] = x[i] * 2") -> str:
    return f"op {name}(x: f32[n]) -> (y: f32[n]) {{\n{body}\n}}\n"


def elements(daemon: Daemon, count: int) -> Work:
    return calling(daemon, times(2), infer_request("m", {"x": np.ones(count, np.float32)}))


def inputs(daemon: Daemon, count: int) -> Work:
    request = infer_request("m", {f"x{i}": X for i in range(count)})
    for i in range(count):
        request.outputs.add(name=f"y{i}")
    return calling(daemon, wide_model(count), request)


def parameters(daemon: Daemon, count: int) -> Work:
    return calling(daemon, times(2), call_request("m", {"x": X}, **{f"p{i}": i for i in range(count)}))


def json_numbers(daemon: Daemon, count: int) -> Work:
    data = {
        "name": "a",
        "datatype": "FP32",
        "shape": [count // 10, 10],
        "data": [[0.25] * 10] * (count // 10),
    }
    return posting(daemon, row_sum_model(), [data])


def json_inputs(daemon: Daemon, count: int) -> Work:
    tensors = [{"name": f"x{i}", "datatype": "FP32", "shape": [2], "data": [1, 2]} for i in range(count)]
    return posting(daemon, wide_model(count), tensors)


def ops(daemon: Daemon, count: int) -> Work:
    return loading(daemon, "".join(op(f"f{i}") for i in range(count)))


def statements(daemon: Daemon, count: int) -> Work:
    steps = "".join(f"t{i + 1}[i < n] = t{i}[i] + 1\n" for i in range(count))
    return loading(daemon, op("f", f"t0[i < n] = x[i]\n{steps}y[i] = t{count}[i]"))


def configured_clients(daemon: Daemon, count: int) -> Work:
    daemon.configure(clients=ANYONE | entries(**{f"c{i}": {"weight": 2} for i in range(count)}))
    return checking(daemon)


def known_clients(daemon: Daemon, count: int) -> Work:
    """A reload and a listing, once each has called."""
    configured_clients(daemon, count)
    daemon.start()
    for i in range(count):
        daemon.client.get_server_metadata(headers=dict(Member(daemon, f"c{i}").metadata))
    return lambda: [KeptTensors(daemon).ask(method) for method in ("Reload", "ListClients")]


def pbtxt_tensors(daemon: Daemon, count: int) -> Work:
    pairs = (tensor("input", f"x{i}", [2]) + tensor("output", f"y{i}", [2]) for i in range(count // 2))
    daemon.write("models/m/config.pbtxt", "".join(pairs))
    daemon.write("models/m/1/model.onnx", wide_model(count // 2))
    return checking(daemon)


def models(daemon: Daemon, count: int) -> Work:
    """A reload and a listing."""
    for i in range(count):
        daemon.write(f"models/m{i}.onnx", times(i))
    daemon.start()
    return lambda: [KeptTensors(daemon).ask(method) for method in ("Reload", "ListFunctions")]


def records(daemon: Daemon, count: int) -> Work:
    record = {"target": "cpu:other", "shape": "f32[2]", "picks": {"tile": "1x1/1"}, "speedup": 2}
    listed = [record | {"op": f"{i + 1:016x}"} for i in range(count)]
    file = daemon.write(
        "records.json", json.dumps({"format": "computed tuning records", "version": 1, "records": listed})
    )
    daemon.start()
    return lambda: daemon.computectl("records", "import", file)


CASES: dict[str, tuple[Callable[[Daemon, int], Work], int]] = {
    "elements": (elements, 1_000_000),
    "inputs": (inputs, 300),
    "parameters": (parameters, 1_000),
    "json-numbers": (json_numbers, 100_000),
    "json-inputs": (json_inputs, 300),
    "ops": (ops, 100),
    "statements": (statements, 99),
    "configured-clients": (configured_clients, 800),
    "known-clients": (known_clients, 800),
    "pbtxt-tensors": (pbtxt_tensors, 100),
    "models": (models, 100),
    "records": (records, 400),
}


def measure(name: str, rounds: int) -> Comparison:
    prepare, usual = CASES[name]
    with ExitStack() as stack:
        works = []
        for count in usual, 10 * usual:
            daemon = Daemon(clients=ANYONE, http=ANY_PORT, cache={"specialise_after": "10000h"})
            stack.callback(daemon.close)
            works.append(prepare(daemon, count))
            works[-1]()
        return Comparison.of([[seconds_for(work) for work in works] for _ in range(rounds)])


def main() -> None:
    names, rounds = parse_command_line("bench-sizes", __doc__, CASES, rounds=7)
    print(f"{describe_machine()}; {rounds} alternating rounds; linear growth is 10x or less")
    print(f"{'':20}{'COUNT':>9}{'TIME':>12}{'AT TEN TIMES':>14}  GROWTH")
    for name in names:
        result = measure(name, rounds)
        taken = f"{result.subject * 1e3:9.1f} ms{result.baseline * 1e3:11.1f} ms"
        print(f"{name:20}{CASES[name][1]:9}{taken}  {result.describe_speed()}", flush=True)


if __name__ == "__main__":
    main()
