"""Every one of Triton's calls, through each of tritonclient's four clients."""

import asyncio
import inspect
import json
from functools import partial

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.grpc.aio
import tritonclient.http
import tritonclient.http.aio
from google.protobuf.json_format import MessageToDict
from tritonclient.utils import InferenceServerException

from harness import parse_model
from harness.certificates import tcp_addresses
from harness.regions import SharedObject, shared_input, shared_output
from harness.repository import chain, tensor, times
from harness.rest import ANY_PORT, http_address
from harness.team import entries

APIS = [tritonclient.grpc, tritonclient.grpc.aio, tritonclient.http, tritonclient.http.aio]
OPS, BOB = ({"authorization": f"Bearer {name}"} for name in ("ops", "bob"))
X = np.float32([[1, 3, 2], [6, 5, 4]])
REPOSITORY = {
    "net/1/model.onnx": parse_model(
        "(float[n, 3] x) => (float[n, 3] y, float[n, 3] z) { y = Neg(x) z = Neg(x) }"
    ),
    "net/2/model.onnx": parse_model(
        "(float[n, 3] x) => (float[n, 3] y, float[n, 3] z) { y = Abs(x) z = Neg(x) }"
    ),
    "net/labels.txt": "ant\nbee\ncat\n",
    "net/config.pbtxt": "max_batch_size: 2 version_policy { all {} } dynamic_batching {}\n"
    + tensor("output", "y", [3], 'label_filename: "labels.txt"')
    + tensor("output", "z", [3]),
    "two/1/model.onnx": times(2),
    "four/config.pbtxt": chain("two", "two"),
}


class Client:
    """Any of the four, with calls that wait, and that give dictionaries in place of messages."""

    def __init__(self, api, address):
        self.api, self.loop = api, asyncio.new_event_loop()
        self.is_grpc = "grpc" in api.__name__
        self.stock = self.wait(lambda: api.InferenceServerClient(address))

    def wait(self, call):
        async def run():
            result = call()
            return await result if inspect.isawaitable(result) else result

        result = self.loop.run_until_complete(run())
        return (
            MessageToDict(result, preserving_proto_field_name=True)
            if hasattr(result, "DESCRIPTOR")
            else result
        )

    def __getattr__(self, name):
        return lambda *given, **named: self.wait(partial(getattr(self.stock, name), *given, **named))

    def inputs(self, x):
        return [self.api.InferInput("x", list(x.shape), "FP32").set_data_from_numpy(x)]

    def regions(self, **options):
        status = self.get_system_shared_memory_status(**options)
        return list(status.get("regions", {}).values()) if self.is_grpc else status


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    served = serve_for_module(
        REPOSITORY,
        listen=[{"unix": "computed.sock"}, {"tcp": ANY_PORT}],
        http=ANY_PORT,
        clients=entries(ops={"admin": True}, bob={}) | {"guest": {"anonymous": True}},
    )
    yield served
    assert served.stop() == 0


@pytest.fixture(params=APIS, ids=lambda api: api.__name__)
def client(daemon, request):
    is_grpc = "grpc" in request.param.__name__
    connected = Client(request.param, tcp_addresses(daemon)[0] if is_grpc else http_address(daemon))
    yield connected
    connected.close()
    connected.loop.close()


def refused(phrase):
    return pytest.raises(InferenceServerException, match=phrase)


def test_descriptions(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("net", "1") and not client.is_model_ready("net", "3")
    assert {"classification", "system_shared_memory"} <= set(client.get_server_metadata()["extensions"])
    assert client.get_model_metadata("net")["versions"] == ["1", "2"]
    config = client.get_model_config("net", "1")
    assert config.get("config", config)["max_batch_size"] == 2
    index = client.get_model_repository_index()
    models = index["models"] if client.is_grpc else index
    assert [(one["version"], one["state"]) for one in models if one["name"] == "net"] == [
        ("1", "READY"),
        ("2", "READY"),
    ]


def test_versions_outputs_classes_and_statistics(client):
    def count():
        return int(client.get_inference_statistics("net", "1")["model_stats"][0].get("inference_count", 0))

    before = count()
    old = client.infer(
        "net",
        client.inputs(X),
        "1",
        [client.api.InferRequestedOutput("y")],
        "mine",
        priority=2,
        timeout=10**8,
    )
    assert old.as_numpy("y").tolist() == (-X).tolist() and old.as_numpy("z") is None
    assert client.wait(old.get_response)["id"] == "mine" and count() == before + len(X)
    best = client.infer(
        "net", client.inputs(X), outputs=[client.api.InferRequestedOutput("y", class_count=1)]
    )
    assert best.as_numpy("y").tolist() == [[b"3.000000:1:bee"], [b"6.000000:0:ant"]]
    with refused("max_batch_size is 2"):
        client.infer("net", client.inputs(np.tile(X, (2, 1))))


def test_loading_and_unloading(client):
    for call in client.load_model, client.unload_model:
        with refused("admin"):
            call("four")
    client.unload_model("four", OPS, unload_dependents=True)
    assert not client.is_model_ready("four") and not client.is_model_ready("two")
    client.load_model("two", OPS, config=json.dumps({"maxBatchSize": 2}))
    with refused("max_batch_size is 2"):
        client.infer("two", client.inputs(X[0]))
    client.load_model("four", OPS)
    assert client.infer("four", client.inputs(X[0])).as_numpy("y").tolist() == [4, 12, 8]


def test_system_shared_memory(client):
    x = [shared_input("x", X, "io", api=client.api)]
    z = [shared_output("z", "io", X.nbytes, X.nbytes, api=client.api)]
    with SharedObject(2 * X.nbytes) as memory:
        memory.put(X)
        client.register_system_shared_memory("io", memory.key, 2 * X.nbytes)
        client.unregister_system_shared_memory(headers=BOB)
        assert [region["key"] for region in client.regions()] == [memory.key] and not client.regions(
            headers=BOB
        )
        with refused("register it first"):
            client.infer("net", x, outputs=z, headers=BOB)
        client.infer("net", x, outputs=z)
        assert memory.floats()[X.size :].tolist() == (-X).ravel().tolist()
        client.unregister_system_shared_memory("io")
        assert not client.regions()


def test_cuda_shared_memory(client):
    assert not client.get_cuda_shared_memory_status()
    client.unregister_cuda_shared_memory()
    client.unregister_cuda_shared_memory("io")
    with refused("use system shared memory"):
        client.register_cuda_shared_memory("io", b"AAAA" if client.is_grpc else "AAAA", 0, 4)
