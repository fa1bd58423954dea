"""Far past a limit of docs/limits.md, the refusal names the cause, and takes little memory.
test_limits.py has the limits of the language."""

import gzip
import json
import resource
import subprocess

import grpc
import numpy as np
import onnx
import pytest
from onnx import helper
from tritonclient.grpc import service_pb2

from harness import BUILD, Daemon, infer_request, parse_model
from harness.kept import KeptTensors, call_request, open_dump
from harness.pressure import ANYONE, peak_memory, reset_peak_memory
from harness.repository import ensemble, step, tensor, times
from harness.rest import ANY_PORT, dial, fetch, read_reply, start_post

MEMORY_CAP = 256 << 20
LIMITS = {"max_request": "4MiB", "max_buffered": "16MiB", "max_compile_memory": "512MiB"}
Input = service_pb2.ModelInferRequest.InferInputTensor
X = {"x": np.float32([1, 2])}
INFER = "/v2/models/m/infer"
SPREAD = "op spread(x: f32[n]) -> (y: f32[n, n]) { y[i, j] = x[i] }"


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    served = serve_for_module(
        {"m.onnx": times(2), "s.op": SPREAD}, clients=ANYONE, http=ANY_PORT, limits=LIMITS
    )
    yield served
    assert served.stop() == 0


def lines(count, line):
    return "".join(line.replace("@", str(i)) + "\n" for i in range(count))


# ---- Calls. Each of these gives the message of its refusal. ----


def refusal(call, *arguments, **keywords):
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **keywords)
    return caught.value.details()


def infer(daemon, function="m", inputs=X, **parameters):
    return refusal(daemon.stub.ModelInfer, call_request(function, inputs, **parameters))


def with_more(daemon, field, items):
    request = infer_request("m", X)
    getattr(request.inputs[0] if field == "shape" else request, field).extend(items)
    return refusal(daemon.stub.ModelInfer, request)


def post(daemon, body, **headers):
    status, reply = fetch(daemon, INFER, body, {key.replace("_", "-"): text for key, text in headers.items()})
    return f"{status} {reply['error']}"


def announce(daemon, size):
    with start_post(daemon, INFER, size) as connection:
        return "{} {[error]}".format(*read_reply(connection))


def send_header(daemon, size):
    with dial(daemon) as connection:
        connection.sendall(b"GET /v2 HTTP/1.1\r\nPadding: ".ljust(size, b"a"))
        return connection.recv(100).decode()


def json_input(data, shape="[1]", datatype="FP32"):
    return f'{{"inputs": [{{"name": "x", "datatype": "{datatype}", "shape": {shape}, "data": {data}}}]}}'


def upload(daemon, model):
    return refusal(KeptTensors(daemon).upload, "extreme.onnx", model.SerializeToString())


def doubling_functions(depth, calls):
    """Each function calls the next that many times."""
    model = parse_model("(float[n] x) => (float[n] y) { y = own.f0(x) }")
    model.opset_import.append(helper.make_opsetid("own", 1))
    for level in range(depth + 1):
        name, domain = (f"f{level + 1}", "own") if level < depth else ("Neg", "")
        nodes = [helper.make_node(name, [f"t{i}"], [f"t{i + 1}"], domain=domain) for i in range(calls)]
        function = helper.make_function("own", f"f{level}", ["t0"], [f"t{calls}"], nodes, model.opset_import)
        model.functions.append(function)
    return model


def nested_graphs(depth):
    model = times(2)
    graph = model.graph
    for _ in range(depth):
        graph = (
            graph.node.add(op_type="If").attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
        )
    return model


def sparse_weight(size):
    model = parse_model("(float[n] x) => (float[n] y) { y = Add(x, w) }")
    values = helper.make_tensor("w", onnx.TensorProto.FLOAT, [1], [1])
    indices = helper.make_tensor("i", onnx.TensorProto.INT64, [1], [0])
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [size]))
    return model


def import_records(daemon, count):
    record = {"target": "cpu:other", "shape": "f32[2]", "picks": {"tile": "1x1/1"}}
    records = [record | {"op": f"{i + 1:016x}"} for i in range(count)]
    text = json.dumps({"format": "computed tuning records", "version": 1, "records": records})
    return daemon.computectl("records", "import", daemon.write("records.json", text), expect=1).stderr


def dump(daemon, **fields):
    return refusal(next, open_dump(daemon, infer_request("m", X), **fields))


CALLS = {
    "request": (lambda d: infer(d, inputs={"x": np.ones(10 << 20, np.float32)}), "larger than max"),
    "outputs": (lambda d: infer(d, "spread", {"x": np.ones(500_000, np.float32)}), "limits.max_buffered"),
    "axes": (lambda d: with_more(d, "shape", [1] * 100_000), "12"),
    "elements": (lambda d: with_more(d, "shape", [1 << 62] * 3), "expected f32[n]"),
    "raw contents": (lambda d: with_more(d, "raw_input_contents", [b""] * 1_000_000), "more than 65536"),
    "inputs": (lambda d: with_more(d, "inputs", [Input()] * 300_000), "too large once unpacked"),
    "pins": (lambda d: infer(d, compute_place=lines(100_000, "n@=cpu")), "at most 4096 lines"),
    "long pin": (lambda d: infer(d, compute_place="*" * 1_000_000 + "=cpu"), "at most 1024 bytes"),
    "gradients": (lambda d: infer(d, compute_gradients=lines(100_000, "w@")), "at most 4096 names"),
    "metadata": (
        lambda d: refusal(d.stub.ModelInfer, infer_request("m", X), metadata=[("a", "a" * 9000)]),
        "metadata",
    ),
    "patterns": (lambda d: dump(d, nodes=["*"] * 10_000), "at most 256 patterns"),
    "records": (lambda d: import_records(d, 20_000), "4096 records"),
    "body": (lambda d: announce(d, 1 << 50), "413 the request is over"),
    "headers": (lambda d: send_header(d, 128 << 10), "431"),
    "inflation": (
        lambda d: post(d, gzip.compress(bytes(1 << 25), 1), Content_Encoding="gzip"),
        "413 the req",
    ),
    "json": (lambda d: post(d, {"id": "a" * (3 << 20)}), "JSON is over 1048576 bytes"),
    "json nesting": (lambda d: post(d, '{"id": ' + "[" * 500_000), "depth"),
    "json shape": (lambda d: post(d, json_input([1], [1 << 40])), "400"),
    "json tensor": (lambda d: post(d, json_input([0] * 10**6, [10**6], "FP64")), "limits.max_request"),
    "subgraphs": (lambda d: upload(d, nested_graphs(1000)), "nested too deeply"),
    "function depth": (lambda d: upload(d, doubling_functions(1000, 1)), "at most 100 deep"),
    "function nodes": (lambda d: upload(d, doubling_functions(60, 2)), "too many nodes"),
    "sparse weights": (lambda d: upload(d, sparse_weight(1 << 40)), "128 MiB"),
}


@pytest.mark.parametrize("case", CALLS)
def test_a_call(daemon, case):
    make, cause = CALLS[case]
    reset_peak_memory(daemon)
    assert cause in make(daemon)
    assert peak_memory(daemon) < MEMORY_CAP
    assert daemon.infer("m", X)["y"].tolist() == [2, 4]


# ---- An operator's files ----


def aliases(depth):
    """Each level lists the one before ten times."""
    levels = (f"  - &a{i + 1} [{', '.join([f'*a{i}'] * 10)}]\n" for i in range(depth))
    return "devices:\n  - &a0 x\n" + "".join(levels)


CONFIG, PBTXT = "computed.yaml", "models/m/config.pbtxt"
FILES = {
    "size": (CONFIG, lambda: "#" * (10 << 20), "larger than"),
    "nesting": (CONFIG, lambda: "devices: " + "[" * 100_000 + "]" * 100_000, "at most 32 deep"),
    "anchors": (CONFIG, lambda: "listen:\n" + lines(50_000, "- &a@ x"), "at most 4096 anchors"),
    "aliases": (CONFIG, lambda: aliases(20), "100000"),
    "values": (CONFIG, lambda: f"listen: {[1] * 300_000}", "100000"),
    "devices": (CONFIG, lambda: "devices:\n" + lines(1000, "- {backend: cpu}"), "at most 64 devices"),
    "cores": (CONFIG, lambda: "devices: [{backend: cpu, cores: 0-999999999}]", "numbers below 1024"),
    "name": (CONFIG, lambda: f"clients: {{{'a' * 640}: {{anonymous: true}}}}", "64"),
    "pbtxt size": (PBTXT, lambda: "#" * (10 << 20), "larger than"),
    "pbtxt nesting": (PBTXT, lambda: "a {" * 100_000, "at most 32 deep"),
    "pbtxt tensors": (PBTXT, lambda: lines(10_000, tensor("input", "x@", [1])), "at most 1024 inputs"),
    "pbtxt steps": (PBTXT, lambda: ensemble(*[step("n", {"x": "x"}, {"y": "y"})] * 2560), "1 to 256 steps"),
}


@pytest.mark.parametrize("case", FILES)
def test_a_file(case):
    name, make, cause = FILES[case]
    daemon = Daemon({"m/1/model.onnx": times(2)}, limits={"max_compile_memory": MEMORY_CAP})
    try:
        daemon.write(name, make())
        result = subprocess.run(
            [BUILD / "bin/computed", "--check-config", "--config", daemon.config_path],
            capture_output=True,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP)),
        )
    finally:
        daemon.close()
    assert result.returncode == (name == CONFIG) and cause in result.stdout + result.stderr
