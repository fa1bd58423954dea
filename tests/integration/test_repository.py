"""Model folders in Triton's layout: config.pbtxt, versions, warm-up, and loading by name."""

import json
import os
import subprocess

import numpy as np
import pytest
import tritonclient.grpc as triton
from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2

from harness import BUILD, infer_request, rejected
from harness.mock_cuda import Card, MockCuda
from harness.models import parse_model, random_array
from harness.repository import index, tensor, times

ONE = {"x": np.ones(1, np.float32)}
TWO_OUTPUTS = parse_model("(float[n, m] x) => (float[n, m] y, float[n, m] z) { y = Neg(x) z = Abs(x) }")
BATCHED = """
name: "batched" platform: "onnxruntime_onnx" backend: "onnxruntime" max_batch_size: 4
input [{ name: "x" data_type: TYPE_FP32 dims: [3] format: FORMAT_NCHW }]
output [
  { name: "z" data_type: TYPE_FP32 dims: [3] label_filename: "labels.txt" },
  { name: "y" data_type: TYPE_FP32 dims: [-1] }
]
default_model_filename: "net.onnx"
version_policy { latest { num_versions: 1 } }
instance_group [{ kind: KIND_CPU }]
"""
HABITS = (
    "\ufeff# saved on Windows\r\nname: 'hab' \"\\x69ts\"; max_batch_size: 0x4,\r\n"
    "input < name: 'x'; data_type: 11, dims: - 1 > # open\r\n"
    "dynamic_batching { preferred_batch_size: [2, 4] }\r\n"
    'parameters: { key: \'a}\' value: { string_value: "#\\"" } }\r\n'
    "instance_group [ { count: 2 }, ]"
)
WARM_UP = """
max_batch_size: 4
model_warmup [
  { name: "zeros" batch_size: 1 inputs { key: "x" value { data_type: TYPE_FP32 dims: 3 zero_data: true } } },
  { name: "file" batch_size: 2 count: 3
    inputs { key: "x" value { data_type: TYPE_FP32 dims: 3 input_data_file: "row" } } },
  { name: "random" batch_size: 4
    inputs { key: "x" value { data_type: TYPE_FP32 dims: 3 random_data: true } } }
]
"""
REFUSALS = {
    "python": ('backend: "python"', '"python"', "in the client"),
    "engine": ('platform: "tensorrt_plan"', "TensorRT", "ONNX"),
    "misspelt": ('platform: "onnxruntime"', 'write `backend: "onnxruntime"`'),
    "script": ('platform: "pytorch_libtorch"', "TorchScript", "torch.onnx.export"),
    "text": (tensor("input", "x", [1], data_type="STRING"), 'input "x"', "BYTES", "in the client"),
    "stateful": ("sequence_batching {}", "sequence_batching", "inputs and outputs"),
    "syntax": ("\n\ninput {\n  dims: [1 2]\n}", "syntax/config.pbtxt:4: dims: expected a comma or ], got 2"),
    "misnamed": ('name: "other"', '"other"', '"misnamed"'),
    "type": (tensor("input", "x", [-1], data_type="INT32"), "has i32[-1], but the model has f32[-1]"),
    "rank": ("max_batch_size: 2" + "\n" + tensor("input", "x", [3]), "f32[-1, 3] with its batch axis"),
    "unbatched": ('input { name: "x" reshape {} dims: 1 }', "set max_batch_size"),
    "stranger": (tensor("output", "q", [-1]), 'output "q": the model has no output of that name'),
    "count": (tensor("input", "x", [2, 3], "reshape { shape: 5 }"), "as many elements"),
    "labels": (tensor("output", "y", [-1], 'label_filename: "../batched/labels.txt"'), "label_filename"),
    "file": ('default_model_filename: "net.onnx"', "put it at file/1/net.onnx"),
    "none": ("version_policy { latest {} }", "serves no version"),
    "cold": ('model_warmup { name: "a" }', 'model_warmup "a": it lacks the input "x"'),
    "gpu": ("instance_group { kind: KIND_GPU }", "instance_group does not allow any of your devices"),
}


def versions(name, policy):
    return {f"{name}/{number}/model.onnx": times(number) for number in (2, 9, 10)} | {
        f"{name}/config.pbtxt": policy
    }


REPOSITORY = {
    "batched/1/net.onnx": TWO_OUTPUTS,
    "batched/config.pbtxt": BATCHED,
    "batched/labels.txt": "a\nb\nc\n",
    "habits/1/model.onnx": times(2, "[n, m]"),
    "habits/config.pbtxt": HABITS.encode(),
    "subset/1/model.onnx/model.onnx": TWO_OUTPUTS,
    "subset/config.pbtxt": 'output { name: "z" }',
    "scalars/1/model.onnx": times(2),
    "scalars/config.pbtxt": "max_batch_size: 8\n"
    + tensor("input", "x", [1], "reshape { shape: [] }")
    + tensor("output", "y", [1], "reshape {}"),
    "open/1/model.onnx": parse_model(
        "(float[a, b, 2] x) => (float[b, a, 2] y) { y = Transpose<perm=[1,0,2]>(x) }"
    ),
    "open/config.pbtxt": tensor("input", "x", [1, -1, -1, 2], "reshape { shape: [-1, -1, 2] }")
    + tensor("output", "y", [-1, 1, -1, 2], "reshape { shape: [-1, -1, 2] }"),
    "scalar/1/model.onnx": times(3, ""),
    "scalar/config.pbtxt": tensor("input", "x", [1]) + tensor("output", "y", [1]),
    "bare/1/model.plan": "",
    "strings/1/model.onnx": parse_model("(string[n] x) => (string[n] y) { y = Identity(x) }"),
    **versions("latest", "version_policy { latest { num_versions: 2 } }"),
    **versions("all", "version_policy: { all: {} }"),
    **versions("specific", "version_policy { specific { versions: [9, 2, 11] } }"),
    **{f"{name}/1/model.onnx": times(2) for name in REFUSALS},
    **{f"{name}/config.pbtxt": config for name, (config, *_) in REFUSALS.items()},
}


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    return serve_for_module(REPOSITORY)


def scale(daemon, name, version=""):
    x = triton.InferInput("x", [1], "FP32").set_data_from_numpy(ONE["x"])
    result = daemon.client.infer(name, [x], model_version=version)
    return result.get_response().model_version, result.as_numpy("y")[0]


def test_the_configuration_comes_back_as_it_was_written(daemon):
    expected = text_format.Parse(BATCHED, model_config_pb2.ModelConfig())
    assert daemon.client.get_model_config("batched").config == expected
    metadata = daemon.client.get_model_metadata("batched")
    shapes = [(item.name, list(item.shape)) for item in [*metadata.inputs, *metadata.outputs]]
    assert shapes == [("x", [-1, 3]), ("z", [-1, 3]), ("y", [-1, -1])]
    assert metadata.platform == "onnxruntime_onnx"


def test_what_a_configuration_leaves_out_is_filled_in(daemon):
    config = daemon.client.get_model_config("habits").config
    assert (config.max_batch_size, config.backend, config.version_policy.latest.num_versions) == (
        4,
        "onnxruntime",
        1,
    )
    assert [(item.name, list(item.dims)) for item in [*config.input, *config.output]] == [
        ("x", [-1]),
        ("y", [-1]),
    ]


def test_dims_and_max_batch_size_bound_a_request(daemon):
    x = random_array(4, 3)
    np.testing.assert_array_equal(daemon.infer("batched", {"x": x})["y"], -x)
    with rejected("INVALID_ARGUMENT", "batch size is 5", "max_batch_size is 4"):
        daemon.infer("batched", {"x": random_array(5, 3)})
    with rejected("INVALID_ARGUMENT", "expected f32[n, 3], got f32[1, 2]"):
        daemon.infer("batched", {"x": random_array(1, 2)})
    (statistics,) = daemon.client.get_inference_statistics("batched").model_stats
    assert (statistics.inference_count, statistics.execution_count) == (4, 1)


def test_only_the_listed_outputs_are_served(daemon):
    outputs = daemon.infer("subset", {"x": -np.ones((1, 2), np.float32)})
    assert {name: value.tolist() for name, value in outputs.items()} == {"z": [[1, 1]]}


def test_reshapes(daemon):
    x = random_array(3, 1)
    np.testing.assert_array_equal(daemon.infer("scalars", {"x": x})["y"], 2 * x, strict=True)
    x = random_array(1, 3, 5, 2)
    np.testing.assert_array_equal(daemon.infer("open", {"x": x})["y"], x.transpose(2, 0, 1, 3), strict=True)
    assert daemon.infer("scalar", ONE)["y"].tolist() == [3]
    (given,) = daemon.client.get_model_config("scalars").config.input
    assert list(given.dims) == [1] and given.HasField("reshape")


@pytest.mark.parametrize("name, served", [("latest", [9, 10]), ("all", [2, 9, 10]), ("specific", [2, 9])])
def test_version_policies(daemon, name, served):
    assert [int(version) for version in daemon.client.get_model_metadata(name).versions] == served
    assert [int(version) for version, state, _ in index(daemon, name) if state == "READY"] == served
    for number in (2, 9, 10, 11):
        assert daemon.client.is_model_ready(name, str(number)) == (number in served)
    assert scale(daemon, name) == (str(served[-1]), served[-1])
    assert [scale(daemon, name, str(number))[1] for number in served] == served
    counts = [item.inference_count for item in daemon.client.get_inference_statistics(name).model_stats]
    assert counts == [1] * (len(served) - 1) + [2]
    assert len(daemon.client.get_inference_statistics(name, "9").model_stats) == 1
    with rejected("NOT_FOUND", "11"):
        scale(daemon, name, "11")


@pytest.mark.parametrize("name", [*REFUSALS, "bare", "strings"])
def test_what_cannot_serve_says_why(daemon, name):
    others = {"bare": ("", "model.plan", "TensorRT"), "strings": ("", "BYTES", "in the client")}
    _, *phrases = (REFUSALS | others)[name]
    ((_, state, reason),) = index(daemon, name)
    assert state == "UNAVAILABLE" and all(phrase in reason for phrase in phrases), reason
    assert not daemon.client.is_model_ready(name)
    with pytest.raises(triton.InferenceServerException) as refusal:
        daemon.infer(name, ONE)
    assert phrases[-1] in refusal.value.message()


def verdicts(daemon):
    command = [BUILD / "bin/computed", "--config", daemon.config_path, "--check-config"]
    return subprocess.check_output(command, env=daemon.environment, text=True).splitlines()


def test_check_config_gives_verdicts_and_ignored_fields(daemon):
    lines = verdicts(daemon)
    assert "batched, version 1: READY" in lines
    assert any(line.startswith("gpu, version 1: UNAVAILABLE: instance_group allows none") for line in lines)
    assert "habits, version 1: READY; ignores dynamic_batching, parameters, instance_group.count" in lines
    for name in ("python", "strings", "type"):
        assert f"{name}, version 1: UNAVAILABLE: {index(daemon, name)[0][2]}" in lines


def test_instance_group_narrows_placement(serve, tmp_path):
    mock = MockCuda(tmp_path, [Card(90), Card(90)])
    groups = {"on_cpu": "kind: KIND_CPU", "second": "kind: KIND_GPU gpus: 1", "auto": "count: 2"}
    models = {f"{name}/1/model.onnx": times(2) for name in groups}
    models |= {f"{name}/config.pbtxt": f"instance_group {{ {group} }}" for name, group in groups.items()}
    daemon = serve(models, devices=[{"backend": "cpu"}, {"backend": "cuda"}], environment=mock.environment)

    def device(name):
        return daemon.stub.ModelInfer(infer_request(name, ONE)).parameters["device"].string_param

    assert (device("on_cpu"), device("second"), device("auto")[:4]) == ("cpu:0", "cuda:1", "cuda")
    assert "second, version 1: READY, on GPUs only" in verdicts(daemon)
    with rejected("FAILED_PRECONDITION", "instance_group does not allow cuda:0"):
        daemon.infer("second", ONE, device="cuda:0")
    daemon.configure(clients={"me": {"users": [os.getuid()], "admin": True, "devices": ["cpu:0", "cuda:0"]}})
    daemon.computectl("reload")
    assert not daemon.client.is_model_ready("second")
    with rejected("FAILED_PRECONDITION", "any of your devices"):
        daemon.infer("second", ONE, soft_placement=True)


def test_the_daemon_is_ready_once_its_models_are_warm(serve):
    files = {"1/model.onnx": times(2, "[n, m]"), "config.pbtxt": WARM_UP, "warmup/row": bytes(12)}
    daemon = serve({f"first/{name}": content for name, content in files.items()})
    for name, content in files.items():
        daemon.write(f"models/later/{name}", content)
    for model in ("first", "later"):
        if model == "later":
            daemon.client.load_model(model)
        assert index(daemon, model) == [("1", "READY", "")]
        assert daemon.client.get_inference_statistics(model).model_stats[0].inference_count == 0
        compiled = daemon.query("status")["plans_compiled"]
        for rows in (1, 3):
            assert daemon.infer(model, {"x": np.ones((rows, 3), np.float32)})["y"].sum() == 6 * rows
        assert daemon.query("status")["plans_compiled"] == compiled


def test_a_daemon_stops_in_the_middle_of_a_warm_up(serve, toolchain):
    daemon = serve(environment=toolchain.environment)
    daemon.write("models/m/1/model.onnx", times(2, "[n, m]"))
    daemon.write("models/m/config.pbtxt", WARM_UP)
    daemon.write("models/m/warmup/row", bytes(12))
    with toolchain.paused():
        daemon.computectl("reload")
        toolchain.await_call()
        assert index(daemon, "m") == [("1", "LOADING", "")] and not daemon.client.is_model_ready("m")
        assert daemon.stop() == 0


def test_load_and_unload_touch_only_their_model(serve):
    daemon = serve({"m/1/model.onnx": times(2), "other.onnx": times(3)})
    daemon.write("models/m/2/model.onnx", times(4))
    daemon.write("models/other.onnx", times(5))
    daemon.client.load_model("m")
    assert (scale(daemon, "m"), scale(daemon, "other")) == (("2", 4), ("1", 3))

    daemon.client.unload_model("m")
    assert index(daemon, "m") == [("2", "UNAVAILABLE", "unloaded")]
    with rejected("NOT_FOUND", "unloaded"):
        scale(daemon, "m")
    config = {
        "backend": "onnxruntime",
        "versionPolicy": {"specific": {"versions": ["1"]}},
        "dynamic_batching": {},
    }
    config["input"] = [{"name": "x", "data_type": "TYPE_FP32", "dims": [1]}]
    daemon.client.load_model("m", config=json.dumps(config))
    assert scale(daemon, "m") == ("1", 2)
    assert list(daemon.client.get_model_config("m").config.input[0].dims) == [1]

    daemon.write("models/m/config.pbtxt", "}")
    with rejected("INVALID_ARGUMENT", "m/config.pbtxt:1:"):
        daemon.client.load_model("m")
    assert scale(daemon, "m") == ("1", 2)
    for code, phrase, name, options in [
        ("NOT_FOUND", "absent", "absent", {}),
        ("NOT_FOUND", "no model", "../models/m", {}),
        ("INVALID_ARGUMENT", "JSON", "m", {"config": "{"}),
        ("INVALID_ARGUMENT", "other/1/model.onnx", "other", {"config": "{}"}),
        ("UNIMPLEMENTED", "computectl load", "m", {"config": "{}", "files": {"file:1/model.onnx": b""}}),
    ]:
        with rejected(code, phrase):
            daemon.client.load_model(name, **options)
    assert scale(daemon, "other") == ("1", 3)
    with rejected("FAILED_PRECONDITION", "built in"):
        daemon.client.unload_model("matmul")


def test_unload_lets_an_accepted_request_finish(serve, toolchain):
    daemon = serve({"m.onnx": times(2)}, environment=toolchain.environment)
    with toolchain.paused():
        call = daemon.stub.ModelInfer.future(infer_request("m", ONE))
        toolchain.await_call()
        daemon.client.unload_model("m")
    assert call.result().raw_output_contents[0] == np.float32(2).tobytes()


def test_only_admins_change_public_models(serve):
    daemon = serve({"m.onnx": times(2)}, clients={"me": {"users": [os.getuid()]}})
    for change in (daemon.client.load_model, daemon.client.unload_model):
        for name in ("m", "absent"):
            with rejected("PERMISSION_DENIED", "admin"):
                change(name)
    daemon.computectl("load", daemon.write("m.onnx", times(3)))
    daemon.client.load_model("m")
    assert scale(daemon, "m") == ("1", 3)
    daemon.client.unload_model("m")
    assert scale(daemon, "m") == ("1", 2)
