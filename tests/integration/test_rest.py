"""The inference protocol over REST: its calls, its spellings and its errors."""

import asyncio
import gzip
import json
from multiprocessing.shared_memory import SharedMemory

import numpy as np
import pytest
import tritonclient.http as triton
import tritonclient.http.aio as triton_aio
from tritonclient.utils import np_to_triton_dtype

from harness import rejected
from harness.models import parse_model, random_array, row_sum_model
from harness.rest import ANY_PORT, fetch, http_address
from harness.team import entries

TYPES = ["bool", "int8", "int64", "uint8", "uint64", "float16", "float", "double"]
MODELS = {
    "rows/3/model.onnx": row_sum_model(),
    "pair.onnx": parse_model(
        "(float[n] a, float[n] b) => (float[n] s, float[n] d) { s = Add(a, b) d = Sub(a, b) }"
    ),
    "same.onnx": parse_model(
        "({}) => ({}) {{ {} }}".format(
            ", ".join(f"{t}[n_{t}] x_{t}" for t in TYPES),
            ", ".join(f"{t}[n_{t}] y_{t}" for t in TYPES),
            " ".join(f"y_{t} = Identity(x_{t})" for t in TYPES),
        )
    ),
}
INFER = "/v2/models/rows/infer"
A = np.float32([[1, 2], [3, 4]])
OPS = {"Authorization": "Bearer ops"}


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    clients = entries(ops={"admin": True}) | {"guest": {"anonymous": True}}
    served = serve_for_module(MODELS, http=ANY_PORT, clients=clients, limits={"max_request": "8MiB"})
    yield served
    assert served.stop() == 0


@pytest.fixture
def client(daemon):
    with triton.InferenceServerClient(http_address(daemon)) as connected:
        yield connected


def tensor(name, value, binary=True):
    return triton.InferInput(name, value.shape, np_to_triton_dtype(value.dtype)).set_data_from_numpy(
        value, binary
    )


def rows(**changes):
    return {"inputs": [{"name": "a", "datatype": "FP32", "shape": [2, 2], "data": [1, 2, 3, 4]} | changes]}


def test_health_metadata_and_statistics(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("rows") and client.is_model_ready("rows", "3")
    assert not client.is_model_ready("rows", "4") and not client.is_model_ready("absent")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    metadata = client.get_model_metadata("rows", "3")
    assert metadata["versions"] == ["3"]
    assert metadata["inputs"] == [{"name": "a", "datatype": "FP32", "shape": [-1, -1]}]
    (output,) = client.get_model_config("rows")["output"]
    assert (output["name"], output["data_type"], output["dims"]) == ("b", "TYPE_FP32", [-1])

    before = client.get_inference_statistics("rows", "3")["model_stats"][0]["inference_count"]
    assert client.infer("rows", [tensor("a", A)], model_version="3").as_numpy("b").tolist() == [3, 7]
    counts = {
        model["name"]: model["inference_count"] for model in client.get_inference_statistics()["model_stats"]
    }
    assert counts["rows"] == before + 1
    assert {
        "name": "rows",
        "version": "3",
        "state": "READY",
        "reason": "",
    } in client.get_model_repository_index()


def test_binary_and_json_tensors_mix(client):
    inputs = [tensor("b", A[0], binary=False), tensor("a", A[1])]
    outputs = [triton.InferRequestedOutput("d", binary_data=False), triton.InferRequestedOutput("s")]
    result = client.infer(
        "pair", inputs, outputs=outputs, request_id="é", priority=3, parameters={"fuse": False}
    )
    response = result.get_response()
    assert response["id"] == "é" and response["parameters"]["device"] == "cpu:0"
    assert response["outputs"] == [
        {"name": "d", "datatype": "FP32", "shape": [2], "data": [2, 2]},
        {"name": "s", "datatype": "FP32", "shape": [2], "parameters": {"binary_data_size": 8}},
    ]
    assert result.as_numpy("s").tolist() == [4, 6]


def extremes(name):
    dtype = np.dtype("float32" if name == "float" else name)
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        return np.array([np.nan, np.inf, -np.inf, -0.0, 0.1, limits.max, limits.smallest_subnormal], dtype)
    return np.array([False, True] if dtype.kind == "b" else [np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("length", [None, 0])
def test_every_value_survives(daemon, client, binary, length):
    values = {name: extremes(name)[:length] for name in TYPES}
    inputs = [tensor(f"x_{name}", value, binary) for name, value in values.items()]
    outputs = [triton.InferRequestedOutput(f"y_{name}", binary_data=binary) for name in TYPES]
    result = client.infer("same", inputs, outputs=outputs)
    for name, value in values.items():
        assert result.as_numpy(f"y_{name}").tobytes() == value.tobytes(), name


def test_what_is_not_finite_is_a_string_either_way(daemon):
    status, reply = fetch(daemon, INFER, rows(shape=[3, 1], data=["NaN", "Infinity", -np.inf]))
    assert (status, reply["outputs"][0]["data"]) == (200, ["NaN", "Infinity", "-Infinity"])


@pytest.mark.parametrize(
    "body",
    [
        rows(data=[[1, 2.0], [3e0, 4]]),
        json.dumps(rows(), indent="\t").replace("\n", "\r\n"),
        {"id": '"data": [', "note": [{"data": [9]}], "outputs": None, "parameters": {"data": "]"}} | rows(),
        {
            "inputs": [
                {"data": [1, 2, 3, 4], "parameters": {}, "shape": [2, 2], "datatype": "FP32", "name": "a"}
            ]
        },
        iter([json.dumps(rows()).encode()[:30], json.dumps(rows()).encode()[30:]]),
    ],
)
def test_json_as_people_write_it(daemon, body):
    status, reply = fetch(daemon, INFER + "?unused=1", body)
    assert (status, reply["outputs"][0]["data"]) == (200, [3, 7])


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
@pytest.mark.parametrize("binary", [True, False])
def test_large_and_compressed_bodies(client, compression, binary):
    a = random_array(50_000, 1)
    result = client.infer(
        "rows",
        [tensor("a", a, binary)],
        outputs=[triton.InferRequestedOutput("b", binary_data=binary)],
        request_compression_algorithm=compression,
        response_compression_algorithm=compression,
    )
    np.testing.assert_array_equal(result.as_numpy("b"), a[:, 0])


def test_a_kept_output_has_no_data(daemon):
    _, reply = fetch(daemon, INFER, rows() | {"parameters": {"compute_keep": True}})
    assert "data" not in reply["outputs"][0]
    handle = reply["parameters"]["compute_handle:b"]
    _, reply = fetch(
        daemon,
        "/v2/models/pair/infer",
        {"parameters": {"compute_handle:a": handle, "compute_handle:b": handle}},
    )
    assert reply["outputs"][0]["data"] == [6, 14]


def test_loading_and_unloading(daemon, client):
    daemon.write("models/late/1/model.onnx", row_sum_model())
    daemon.write(
        "models/chain/config.pbtxt",
        """platform: "ensemble"
        input { name: "IN" data_type: TYPE_FP32 dims: [-1, -1] }
        output { name: "OUT" data_type: TYPE_FP32 dims: [-1] }
        ensemble_scheduling { step { model_name: "late" model_version: -1
            input_map { key: "a" value: "IN" } output_map { key: "b" value: "OUT" } } }""",
    )
    daemon.write("models/chain/1/.keep", "")
    with rejected("403", "admin"):
        client.load_model("late")
    client.load_model("late", OPS)
    client.load_model("chain", OPS)
    assert client.infer("chain", [tensor("IN", A)]).as_numpy("OUT").tolist() == [3, 7]
    config = client.get_model_config("chain")
    assert config["max_batch_size"] == 0
    assert config["ensemble_scheduling"]["step"][0]["input_map"] == {"a": "IN"}
    client.unload_model("chain", OPS, unload_dependents=True)
    assert not client.is_model_ready("chain") and not client.is_model_ready("late")

    client.load_model("late", OPS, config=json.dumps({"backend": "onnxruntime", "max_batch_size": 4}))
    assert client.get_model_config("late")["max_batch_size"] == 4
    with rejected("501", "file"):
        client.load_model("late", OPS, config="{}", files={"file:1/model.onnx": b"x"})


def test_classification(client):
    for binary in [True, False]:
        best = triton.InferRequestedOutput("b", binary_data=binary, class_count=2)
        classes = client.infer("rows", [tensor("a", A)], outputs=[best]).as_numpy("b")
        assert [[float(part) for part in text.split(":")] for text in classes.astype(str)] == [[7, 1], [3, 0]]


def test_shared_memory(client):
    memory = SharedMemory(create=True, size=64)
    try:
        memory.buf[8:16] = A[1].tobytes()
        client.register_system_shared_memory("io", f"/{memory.name}", 32, offset=8)
        status = [{"name": "io", "key": f"/{memory.name}", "offset": 8, "byte_size": 32}]
        assert (
            client.get_system_shared_memory_status() == client.get_system_shared_memory_status("io") == status
        )
        a, d = triton.InferInput("a", [2], "FP32"), triton.InferRequestedOutput("d")
        a.set_shared_memory("io", 8)
        d.set_shared_memory("io", 8, offset=16)
        result = client.infer("pair", [a, tensor("b", A[0])], outputs=[d, triton.InferRequestedOutput("s")])
        assert np.frombuffer(bytes(memory.buf[24:32]), np.float32).tolist() == [2, 2]
        # Triton's C++ client wants a binary_data_size in any output that has parameters.
        assert set(result.get_output("d")) == {"name", "datatype", "shape"}
        assert result.as_numpy("s").tolist() == [4, 6]
        client.unregister_system_shared_memory("io")
        assert client.get_system_shared_memory_status() == []
        client.unregister_system_shared_memory()
    finally:
        memory.close()
        memory.unlink()


def test_cuda_shared_memory(client):
    with rejected("501"):
        client.register_cuda_shared_memory("card", b"AAAA", 0, 16)
    assert client.get_cuda_shared_memory_status() == []
    client.unregister_cuda_shared_memory()
    client.unregister_cuda_shared_memory("card")


def with_data(text):
    return json.dumps(rows(data="@")).replace('"@"', text)


def binary_rows(size, tail):
    head = json.dumps(rows(data=None, parameters={"binary_data_size": size})).encode()
    return head + bytes(tail), {"Inference-Header-Content-Length": str(len(head))}


GZIP = {"Content-Encoding": "gzip"}
MISTAKES = {
    "empty": (b"", {}, 400, "expected JSON"),
    "cut short": (json.dumps(rows())[:-6], {}, 400, "not valid JSON"),
    "not UTF-8": (b'{"id": "\xff"}', {}, 400, "not valid JSON"),
    "deep": (b"[" * 100_000, {}, 400, "not valid JSON"),
    "array": (b"[]", {}, 400, "JSON object"),
    "shape": (rows(shape=[2, "2"]), {}, 400, "inputs: item 0: shape: item 1: expected an integer"),
    "huge shape": (rows(shape=[2**30, 2**20]), {}, 400, "values in `data`, got 4"),
    "negative shape": (rows(shape=[-2, -2]), {}, 400, "got f32[-2, -2]"),
    "few": (rows(data=[1]), {}, 400, "expected 4 values"),
    "many": (rows(data=[1] * 5), {}, 400, "got 5"),
    "no data": (rows(data=None), {}, 400, "exactly one of"),
    "string": (rows(data=[1, 2, 3, "4"]), {}, 400, 'element 3 is "4"'),
    "overflow": (rows(data=[1e39] * 4), {}, 400, "not a value of FP32"),
    "range": (rows(datatype="UINT8", data=[0, 256, 0, 0]), {}, 400, "element 1 is 256"),
    "sign": (rows(datatype="UINT64", data=[-1] * 4), {}, 400, "element 0 is -1"),
    "fraction": (rows(datatype="INT32", data=[1.5] * 4), {}, 400, "element 0 is 1.5"),
    "type": (rows(datatype="INT32"), {}, 400, "expected f32"),
    "comma": (with_data("[1, 2, 3, 4,]"), {}, 400, "after 4 elements"),
    "no comma": (with_data("[1, 2 3, 4]"), {}, 400, "after 2 elements"),
    "hexadecimal": (with_data("[1, 2, 3, 0x4]"), {}, 400, "0x4"),
    "parameter": (rows() | {"parameters": {"fuse": []}}, {}, 400, "parameters: fuse: expected"),
    "flag": (rows() | {"parameters": {"binary_data_output": 1}}, {}, 400, "true or false"),
    "short binary": (*binary_rows(16, 15), 400, "15 bytes left"),
    "long binary": (*binary_rows(16, 17), 400, "ends with 1 bytes"),
    "negative binary": (*binary_rows(-1, 0), 400, "from 0 up"),
    "header length": (rows(), {"Inference-Header-Content-Length": "9999"}, 400, "9999"),
    "header word": (rows(), {"Inference-Header-Content-Length": "-1"}, 400, "number of bytes"),
    "not gzip": (rows(), GZIP, 400, "Content-Encoding"),
    "cut gzip": (gzip.compress(json.dumps(rows()).encode())[:-9], GZIP, 400, "cut short"),
    "encoding": (rows(), {"Content-Encoding": "br"}, 415, "gzip or deflate"),
    "large": (bytes(9 << 20), {}, 413, "limits.max_request"),
    "large in chunks": ([bytes(1 << 20)] * 9, {}, 413, "limits.max_request"),
    "large inflated": (gzip.compress(bytes(9 << 20)), GZIP, 413, "limits.max_request"),
    "large decoded": (
        rows(datatype="FP64", shape=[1100, 1000], data=[0] * 1_100_000),
        {},
        413,
        "max_request",
    ),
    "large outline": ({"id": "x" * (2 << 20)}, {}, 413, "tensors' data aside"),
    "token": (rows(), {"Authorization": "Bearer wrong"}, 401, "token is not known"),
    "hidden device": (rows() | {"parameters": {"device": "cpu:1"}}, {}, 404, "cpu:1"),
    "web page": (rows(), {"Origin": "http://site.example"}, 403, "web page"),
    "embedded": (rows(), {"Sec-Fetch-Site": "cross-site"}, 403, "web page"),
    "rebound name": (rows(), {"Host": "site.example:8000"}, 403, "site.example"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_mistakes(daemon, name):
    body, headers, expected, phrase = MISTAKES[name]
    status, reply = fetch(daemon, INFER, body, headers)
    assert status == expected and phrase in reply["error"], reply


def test_a_token_vouches_for_a_page_and_probes_need_nothing(daemon):
    page = {"Origin": "http://site.example", "Host": "site.example"}
    assert fetch(daemon, INFER, rows(), page | OPS)[0] == 200
    assert fetch(daemon, "/v2/health/ready", None, page | {"Authorization": "Bearer wrong"}) == (200, None)


def test_paths(daemon, client):
    assert fetch(daemon, "/v2/")[0] == 200
    assert fetch(daemon, INFER)[0] == 405
    assert fetch(daemon, "/v1/models")[0] == fetch(daemon, "/v2/models/%ff")[0] == 404
    with rejected("404", "absent"):
        client.infer("absent", [tensor("a", A)])


def test_asyncio_client(daemon):
    async def call():
        async with triton_aio.InferenceServerClient(http_address(daemon)) as client:
            assert await client.is_server_ready() and await client.is_model_ready("rows")
            assert (await client.get_model_config("rows"))["name"] == "rows"
            assert "rows" in [model["name"] for model in await client.get_model_repository_index()]
            with rejected("404", "absent"):
                await client.get_model_metadata("absent")
            calls = [client.infer("rows", [tensor("a", A * i, i % 2 == 0)]) for i in range(40)]
            return [result.as_numpy("b").tolist() for result in await asyncio.gather(*calls)]

    assert asyncio.run(call()) == [[3 * i, 7 * i] for i in range(40)]
