"""The inference protocol as Triton's clients use it, and what each kind of bad request is told."""

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
from tritonclient.grpc import model_config_pb2, service_pb2

from harness import assert_near, infer_request, parse_model, random_array, rejected, row_sum_model

INFER = "/inference.GRPCInferenceService/ModelInfer"
ROWS = {"a": np.float32([[1, 2], [3, 4], [5, 6]])}
PAIR = {"p": np.float32([[5, 7]]), "q": np.float32([[1, 2]])}
OPS = """
op copy(x: T[n]) -> (y: T[n]) { y[i] = x[i] }
op affine(x: f32[n]; scale = 1.0, shift = 0) -> (y: f32[n]) { y[i] = x[i] * scale + shift }
op fill(x: f32[]; count: i64) -> (y: f32[count]) { y[i] = x[] }
op pick(table: f32[v], ids: i64[n]) -> (y: f32[n]) { y[i] = table[ids[i]] }
"""


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    pair = "(float[n, 2] p, float[n, 2] q) => (float[n, 2] s, float[n, 2] d) { s = Add(p, q) d = Sub(p, q) }"
    models = {
        "rows/3/model.onnx": row_sum_model(),
        "pair.onnx": parse_model(pair),
        "ops.op": OPS,
        "junk.onnx": b"\x89PNG\xff\xfe",
    }
    return serve_for_module(models, limits={"max_request": "16MiB", "max_buffered": "64MiB"})


def typed_request(datatype, field, values, shape=None):
    request = service_pb2.ModelInferRequest(model_name="copy")
    tensor = request.inputs.add(name="x", datatype=datatype, shape=shape or [len(values)])
    getattr(tensor.contents, field).extend(values)
    return request


def test_server_and_model_descriptions(daemon):
    assert daemon.client.is_server_live()
    assert daemon.client.get_server_metadata().name == "computed"
    metadata = daemon.client.get_model_metadata("pair")
    assert [(t.name, t.datatype, t.shape) for t in metadata.outputs] == [
        ("s", "FP32", [-1, 2]),
        ("d", "FP32", [-1, 2]),
    ]
    config = daemon.client.get_model_config("pick").config
    assert [(t.name, t.data_type, t.dims) for t in [*config.input, *config.output]] == [
        ("table", model_config_pb2.TYPE_FP32, [-1]),
        ("ids", model_config_pb2.TYPE_INT64, [-1]),
        ("y", model_config_pb2.TYPE_FP32, [-1]),
    ]


def test_the_index_lists_failures_with_their_reason(daemon):
    index = {model.name: model for model in daemon.client.get_model_repository_index().models}
    built_in = [entry["name"] for entry in daemon.query("models") if entry["origin"] == "built_in"]
    assert list(index) == sorted(["affine", "copy", "fill", "junk", "pair", "pick", "rows", *built_in])
    assert (index["rows"].state, index["rows"].version) == ("READY", "3")
    assert index["junk"].state == "UNAVAILABLE"
    assert "ONNX" in index["junk"].reason
    ready = daemon.stub.RepositoryIndex(service_pb2.RepositoryIndexRequest(ready=True))
    assert "junk" not in [model.name for model in ready.models]


def test_versions(daemon):
    assert daemon.client.is_model_ready("rows", "3")
    assert not daemon.client.is_model_ready("rows", "1")
    assert not daemon.client.is_model_ready("absent")
    with rejected("NOT_FOUND", "version 3 is served"):
        daemon.client.get_model_metadata("rows", "1")


def test_the_reply_says_what_ran_and_where(daemon):
    request = infer_request("rows", ROWS)
    request.id = "receipt"
    reply = daemon.stub.ModelInfer(request)
    assert (reply.id, reply.model_name, reply.model_version) == ("receipt", "rows", "3")
    assert reply.parameters["device"].string_param == "cpu:0"
    assert reply.parameters["compute_launches"].int64_param == 1
    assert np.frombuffer(reply.raw_output_contents[0], np.float32).tolist() == [3, 7, 11]


@pytest.mark.parametrize("shape", [(0, 4), (4, 0), (1, 1), (1000, 3001)])
def test_tensors_from_empty_to_many_slices(daemon, shape):
    a = random_array(*shape)
    assert_near(daemon.infer("rows", {"a": a})["b"], a.sum(axis=1, dtype=np.float64))


def test_inputs_in_any_order_and_outputs_as_requested(daemon):
    request = infer_request("pair", dict(reversed(PAIR.items())))
    request.outputs.add(name="d")
    result = triton.InferResult(daemon.stub.ModelInfer(request))
    assert result.as_numpy("d").tolist() == [[4, 5]]
    assert result.as_numpy("s") is None
    request.outputs.add(name="e")
    with rejected("INVALID_ARGUMENT", 'output "e" of pair', '"s", "d"'):
        daemon.stub.ModelInfer(request)


def test_requests_in_flight_together_keep_their_own_data(daemon):
    arrays = [random_array(1 + index % 7, 200, seed=index) for index in range(300)]
    calls = [daemon.stub.ModelInfer.future(infer_request("rows", {"a": a})) for a in arrays]
    for a, call in zip(arrays, calls, strict=True):
        assert_near(triton.InferResult(call.result()).as_numpy("b"), a.sum(axis=1), 1e-3)


@pytest.mark.parametrize(
    ("datatype", "field", "values"),
    [
        ("INT8", "int_contents", [-128, 127]),
        ("UINT16", "uint_contents", [0, 65535]),
        ("INT64", "int64_contents", [-(2**63), 5]),
        ("FP32", "fp32_contents", [0.5] * 200),
    ],
)
def test_typed_contents(daemon, datatype, field, values):
    reply = daemon.stub.ModelInfer(typed_request(datatype, field, values))
    assert triton.InferResult(reply).as_numpy("y").tolist() == values


@pytest.mark.parametrize(
    ("message", "phrase"),
    [
        (typed_request("INT8", "int_contents", [0, 128]), "element 1 is 128"),
        (typed_request("FP32", "fp64_contents", [1]), "belong in fp32_contents"),
        (typed_request("FP16", "fp32_contents", [1]), "raw contents"),
        (typed_request("FP32", "fp32_contents", [1], [2]), "expected 2 values"),
        (typed_request("BYTES", "bytes_contents", [b"a"]), '"BYTES"'),
    ],
)
def test_bad_typed_contents(daemon, message, phrase):
    with rejected("INVALID_ARGUMENT", phrase):
        daemon.stub.ModelInfer(message)


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"q": None}, 'input "q" of pair: expected f32[n, 2], got nothing'),
        ({"r": PAIR["q"]}, 'input "r" of pair: no such name (it has "p", "q")'),
        ({"q": random_array(1, 3)}, 'input "q" of pair: expected f32[n, 2], got f32[1, 3]'),
        ({"q": random_array(2)}, "got f32[2]"),
        ({"q": random_array(1, 2, dtype=np.int32)}, "got i32[1, 2]"),
        ({"p": random_array(2, 2), "q": random_array(3, 2)}, "3"),
    ],
)
def test_inputs_that_do_not_fit_the_signature(daemon, changes, phrase):
    inputs = {name: array for name, array in (PAIR | changes).items() if array is not None}
    with rejected("INVALID_ARGUMENT", phrase):
        daemon.infer("pair", inputs)


@pytest.mark.parametrize(
    ("shape", "phrase"),
    [
        ([3, 3], "expected 36 bytes for f32[3, 3], got 24"),
        ([-3, -2], "got f32[-3, -2]"),
        ([2**40, 2**40], "too many elements"),
        ([1] * 40, "40 axes"),
    ],
)
def test_shapes_that_do_not_fit_the_data(daemon, shape, phrase):
    request = infer_request("rows", ROWS)
    request.inputs[0].shape[:] = shape
    with rejected("INVALID_ARGUMENT", phrase):
        daemon.stub.ModelInfer(request)


def test_an_input_given_twice_or_without_its_contents(daemon):
    request = infer_request("rows", ROWS)
    request.inputs.append(request.inputs[0])
    with rejected("INVALID_ARGUMENT", "each of 2 inputs, got 1"):
        daemon.stub.ModelInfer(request)
    request.raw_input_contents.append(request.raw_input_contents[0])
    with rejected("INVALID_ARGUMENT", "given twice"):
        daemon.stub.ModelInfer(request)


def test_an_index_out_of_range_fails_only_its_request(daemon):
    table = np.float32([10, 20])
    with rejected("INVALID_ARGUMENT", "77"):
        daemon.infer("pick", {"table": table, "ids": np.int64([0, 77])})
    assert daemon.infer("pick", {"table": table, "ids": np.int64([1, 0])})["y"].tolist() == [20, 10]


def test_parameters_set_an_ops_attributes(daemon):
    x = {"x": np.float32([1, 2])}
    assert daemon.infer("affine", x)["y"].tolist() == [1, 2]
    assert daemon.infer("affine", x, scale=0.5, shift=3)["y"].tolist() == [3.5, 4]
    assert daemon.infer("affine", x, scale=2)["y"].tolist() == [2, 4]
    with rejected("INVALID_ARGUMENT", '"size"', "it has scale, shift"):
        daemon.infer("affine", x, size=1)
    with rejected("INVALID_ARGUMENT", '"shift"', "expected an integer"):
        daemon.infer("affine", x, shift=0.5)
    with rejected("INVALID_ARGUMENT", '"count"'):
        daemon.infer("fill", {"x": np.array(1, np.float32)})


@pytest.mark.parametrize(
    "parameters",
    [
        {"unheard_of": 1},
        {"precision": "f32"},
        {"precision": "mixed"},
        {"device": "cpu"},
        {"device": "/device:CPU:0"},
        {"device": "cuda:0", "soft_placement": True},
        {"compute_automatic_schedule": False},
    ],
)
def test_parameters_that_a_model_accepts(daemon, parameters):
    assert daemon.infer("rows", ROWS, **parameters)["b"].tolist() == [3, 7, 11]


@pytest.mark.parametrize(
    ("parameters", "code", "phrase"),
    [
        ({"device": "cpu:1"}, "NOT_FOUND", 'no device "cpu:1" (there is cpu:0)'),
        ({"fuse": "no"}, "INVALID_ARGUMENT", 'parameter "fuse": expected a bool, got a string'),
        ({"precision": "f8"}, "INVALID_ARGUMENT", "f8"),
        ({"compute_magic": True}, "INVALID_ARGUMENT", "compute_magic"),
        ({"compute_schedule": "\nschedule", "compute_schedule_name": "s.op"}, "INVALID_ARGUMENT", "s.op:2:"),
    ],
)
def test_bad_parameters(daemon, parameters, code, phrase):
    with rejected(code, phrase):
        daemon.infer("rows", ROWS, **parameters)


def test_extensions_that_we_lack_say_so(daemon):
    with rejected("UNIMPLEMENTED", "TraceSetting"):
        daemon.client.get_trace_settings()


def test_size_limits(daemon):
    with rejected("RESOURCE_EXHAUSTED"):
        daemon.infer("rows", {"a": np.zeros((5, 2**20), np.float32)})
    with rejected("RESOURCE_EXHAUSTED", "limits.max_buffered"):
        daemon.infer("fill", {"x": np.array(1, np.float32)}, count=2**40)
    assert daemon.infer("rows", ROWS)["b"].tolist() == [3, 7, 11]


def test_messages_that_are_not_requests(daemon):
    whole = infer_request("rows", ROWS).SerializeToString()
    with rejected("INVALID_ARGUMENT", "not a valid"):
        daemon.channel.unary_unary(INFER)(whole[:-1])
    with rejected("INVALID_ARGUMENT", "no request"):
        daemon.channel.stream_unary(INFER)(iter([]))
    with rejected("UNIMPLEMENTED", "gzip"):
        daemon.channel.unary_unary(INFER)(whole * 100, compression=grpc.Compression.Gzip)


def test_a_message_is_short_and_valid_whatever_it_quotes(daemon):
    with rejected("NOT_FOUND", "éé..."):
        daemon.infer("é" * 20_000, ROWS)
    with rejected("NOT_FOUND", '"a?b"'):
        daemon.channel.unary_unary(INFER)(b"\x0a\x03a\xffb")


def test_statistics(serve):
    daemon = serve({"rows.onnx": row_sum_model()})
    for _ in range(3):
        daemon.infer("rows", ROWS)
    with rejected("INVALID_ARGUMENT"):
        daemon.infer("rows", {})
    (statistics,) = [
        each for each in daemon.client.get_inference_statistics().model_stats if each.name == "rows"
    ]
    times = statistics.inference_stats
    assert (statistics.name, statistics.inference_count, statistics.execution_count) == ("rows", 3, 3)
    assert (times.success.count, times.fail.count, times.queue.count) == (3, 1, 3)
    parts = [times.queue, times.compute_input, times.compute_infer, times.compute_output]
    assert all(part.ns > 0 for part in parts)
    assert sum(part.ns for part in parts) <= times.success.ns
