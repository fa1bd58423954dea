"""Outputs that are asked for as their highest classes, through tritonclient."""

import os

import numpy as np
import pytest
import tritonclient.grpc as triton
import tritonclient.http as triton_http
from tritonclient.utils import np_to_triton_dtype

from harness import parse_model, random_array, rejected
from harness.repository import ensemble, step, tensor
from harness.rest import ANY_PORT, http_address

TYPES = {"int8": np.int8, "int64": np.int64, "uint64": np.uint64, "float16": np.float16, "bool": np.bool_}
ROWS = parse_model("(float[n, m] x) => (float[n, m] y, float[n, m] z) { y = Identity(x) z = Neg(x) }")
LABELLED = 'output { name: "y" data_type: TYPE_FP32 dims: %s label_filename: "labels.txt" }'
X = tensor("input", "x", [-1, -1])
MODELS = {
    **{
        f"{name}.onnx": parse_model(f"({name}[n] x) => ({name}[n] y) {{ y = Identity(x) }}") for name in TYPES
    },
    "rows/1/model.onnx": ROWS,
    "plain.onnx": ROWS,
    "product/1/model.onnx": parse_model(
        "(float[m, k] a, float[k, n] b) => (float[m, n] y) { y = MatMul(a, b) }"
    ),
    "batched/1/model.onnx": ROWS,
    "batched/config.pbtxt": "max_batch_size: 8\n" + LABELLED % "[-1]",
    "batched/labels.txt": "plum\npickle\napple\n",
    "whole/1/model.onnx": ROWS,
    "whole/config.pbtxt": LABELLED % "[-1, -1]",
    "whole/labels.txt": "plum\npickle\napple\n",
    "chain/config.pbtxt": ensemble(
        step("whole", {"x": "x"}, {"y": "y"}), tensors=X + tensor("output", "y", [-1, -1])
    ),
    "outer/config.pbtxt": ensemble(
        step("chain", {"x": "x"}, {"y": "y"}), tensors=X + tensor("output", "y", [-1, -1])
    ),
    "own/config.pbtxt": ensemble(step("whole", {"x": "x"}, {"y": "y"}), tensors=X + LABELLED % "[-1, -1]"),
    "own/labels.txt": "a\nb\nc\n",
}
SCORES = np.float32([[1, 5, 10, 4], [3, -2, 0.5, 7]])


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    return serve_for_module(
        MODELS,
        http=ANY_PORT,
        clients={"me": {"users": [os.geteuid()], "admin": True}, "guest": {"anonymous": True}},
    )


def classify(daemon, model, x, count, *others):
    given = triton.InferInput("x", x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(x)
    return daemon.client.infer(model, [given], outputs=[*others, triton.InferRequestedOutput("y", count)])


def classes(daemon, model, x, count):
    return classify(daemon, model, x, count).as_numpy("y").astype(str).tolist()


def test_each_row_of_a_batch_has_its_classes_and_labels(daemon):
    assert classes(daemon, "batched", SCORES, 2) == [
        ["10.000000:2:apple", "5.000000:1:pickle"],
        ["7.000000:3", "3.000000:0:plum"],
    ]


def test_a_model_that_does_not_batch_is_one_row(daemon):
    assert classes(daemon, "plain", SCORES, 2) == ["10.000000:2", "7.000000:7"]
    assert classes(daemon, "whole", SCORES, 2) == ["10.000000:2:apple", "7.000000:7"]


@pytest.mark.parametrize(
    ("model", "size", "dims"), [("rows", 4, [-1]), ("plain", 0, [-1, -1]), ("product", 0, [-1, -1])]
)
def test_the_configuration_says_whether_there_are_rows(daemon, model, size, dims):
    config = daemon.client.get_model_config(model).config
    assert (config.max_batch_size, list(config.output[0].dims)) == (size, dims)


def test_an_ensemble_with_no_labels_has_its_steps(daemon):
    def best(model):
        return classes(daemon, model, SCORES, 1)[0].split(":")[2]

    assert [best(model) for model in ("chain", "outer", "own")] == ["apple", "apple", "c"]
    daemon.write("models/whole/labels.txt", "plum\npickle\npear\n")
    daemon.client.load_model("whole")
    assert [best(model) for model in ("chain", "outer", "own")] == ["pear", "pear", "c"]
    daemon.write("models/whole/labels.txt", MODELS["whole/labels.txt"])
    daemon.client.load_model("whole")


def test_a_filled_in_batch_size_is_no_bound(daemon):
    assert len(classes(daemon, "rows", np.tile(SCORES, (5, 1)), 1)) == 10


def test_with_no_configuration_an_open_first_axis_is_a_batch(daemon):
    result = classify(daemon, "rows", SCORES, 1, triton.InferRequestedOutput("z"))
    assert result.as_numpy("y").tolist() == [[b"10.000000:2"], [b"7.000000:3"]]
    np.testing.assert_array_equal(result.as_numpy("z"), -SCORES)


@pytest.mark.parametrize(
    ("model", "values", "expected"),
    [
        ("int8", [-128, 127, -1, 127], ["127:1", "127:3", "-1:2", "-128:0"]),
        ("int64", [2**62, 2**62 + 1, -5], [f"{2**62 + 1}:1", f"{2**62}:0", "-5:2"]),
        ("uint64", [1, 2**64 - 1], [f"{2**64 - 1}:1", "1:0"]),
        ("float16", [np.nan, -np.inf, -1.5, np.inf], ["inf:3", "-1.500000:2", "-inf:1", "nan:0"]),
        ("int8", [], []),
    ],
)
def test_order_in_each_type_with_more_classes_asked_for_than_there_are(daemon, model, values, expected):
    assert classes(daemon, model, np.array(values, TYPES[model]), 9) == expected


@pytest.mark.parametrize("count", [1, 7, 3000])
def test_long_rows_agree_with_a_sort(daemon, count):
    x = random_array(3, 20_000).round(2)
    indices = [[int(text.split(":")[1]) for text in row] for row in classes(daemon, "rows", x, count)]
    np.testing.assert_array_equal(indices, np.argsort(-x, kind="stable")[:, :count])


@pytest.mark.parametrize("binary", [True, False])
def test_over_http(daemon, binary):
    x = triton_http.InferInput("x", SCORES.shape, "FP32").set_data_from_numpy(SCORES)
    with triton_http.InferenceServerClient(http_address(daemon)) as client:
        result = client.infer("batched", [x], outputs=[triton_http.InferRequestedOutput("y", binary, 1)])
    assert result.as_numpy("y").astype(str).tolist() == [["10.000000:2:apple"], ["7.000000:3"]]


def test_refusals(daemon):
    with rejected("INVALID_ARGUMENT", '"classification"'):
        classes(daemon, "rows", SCORES, -1)
    with rejected("INVALID_ARGUMENT", "bool"):
        classes(daemon, "bool", np.array([True]), 1)
    with rejected("RESOURCE_EXHAUSTED", "ask for fewer"):
        classes(daemon, "int8", np.zeros(2**20 + 1, np.int8), 2**40)
