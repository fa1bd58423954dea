"""Op files as their users meet them: in model_dir, uploaded, and named on the command line."""

import numpy as np
import pytest

from harness import assert_near, infer_request, random_array, rejected, row_sum_model

OPS = """\
op leaky(x: T[..., n]; slope = 0.25, shift = 0, negate = false) -> (y: T[..., n]) {
  z[..., j < n] = x[..., j] < 0 ? x[..., j] * slope : x[..., j]
  y[..., j] = (negate ? -z[..., j] : z[..., j]) + shift
}
op totals(x: T[n, 3]) -> (y: T[n]) {
  y[i] = sum[k < 3](x[i, k])
}
op head(x: f32[n]; share: f32) -> (y: f32[length]) {
  require share <= 1
  let length = i64(n * share)
  y[i] = x[i]
}
op native(x: f32[n]; gain = 1.0) -> (y: f32[n])
kernel native on cpu \"\"\"for (long i = 0; i < n; i++) y[i] = gain * x[i];\"\"\"
"""

X = {"x": np.float32([-4, 2, 6, 8])}


@pytest.fixture(params=["model_dir", "upload"])
def daemon(request, serve):
    if request.param == "model_dir":
        return serve({"mine.op": OPS})
    daemon = serve()
    daemon.computectl("load", daemon.write("mine.op", OPS))
    return daemon


def leaky(x, slope):
    return np.where(x < 0, x * slope, x).astype(x.dtype)


def test_any_type_and_rank_with_attributes(daemon):
    for shape, dtype in ((5,), np.float64), ((2, 3, 20), np.float32), ((3, 4), np.float16):
        x = random_array(*shape, dtype=dtype)
        assert_near(daemon.infer("leaky", {"x": x})["y"], leaky(x, 0.25))
    got = daemon.infer("leaky", X, slope=0.5, shift=3, negate=True)["y"]
    assert got.tolist() == [5, 1, -3, -5]
    whole = random_array(4, 3, dtype=np.int16)
    assert daemon.infer("totals", {"x": whole})["y"].tolist() == whole.sum(1).tolist()


def test_metadata_and_configuration(daemon):
    for name, shape in ("leaky", [-1]), ("totals", [-1, 3]):
        (described,) = daemon.client.get_model_metadata(name).inputs
        assert (described.name, described.datatype, described.shape) == ("x", "FP32", shape)
        (configured,) = daemon.client.get_model_config(name, as_json=True)["config"]["input"]
        assert (configured["data_type"], list(map(int, configured["dims"]))) == ("TYPE_FP32", shape)
    (listed,) = daemon.query("models", "leaky")
    assert (listed["inputs"][0]["datatype"], listed["inputs"][0]["any_rank"]) == ("", True)
    assert [attribute["key"] for attribute in listed["attributes"]] == ["slope", "shift", "negate"]


def test_errors_carry_the_files_name(daemon):
    with rejected("INVALID_ARGUMENT", "mine.op:9:"):
        daemon.infer("head", X, share=2.0)
    with rejected("INVALID_ARGUMENT", "mine.op:2:"):
        daemon.infer("leaky", {"x": np.int32([1, 2])})


def test_a_file_on_the_command_line(serve):
    daemon = serve()
    daemon.write("work/mine.op", OPS)
    x = random_array(2, 3, 4, dtype=np.float64)
    assert_near(daemon.run("work/mine.op:leaky", {"x": x}, "slope=0.1", "negate=true")["y"], -leaky(x, 0.1))
    refusal = daemon.computectl("run", "work/mine.op:head", "x=f32[4]", "share=2", expect=1).stderr
    assert "mine.op:9:" in refusal and "temporary" not in refusal


def test_one_plan_serves_every_value_of_a_float_attribute(serve):
    daemon = serve({"mine.op": OPS})
    assert (daemon.infer("leaky", X)["y"][0], daemon.infer("native", X)["y"][0]) == (-1, -4)
    before = daemon.query("status")
    for value in 0.5, 3, -0.125, np.inf:
        assert daemon.infer("leaky", X, slope=value)["y"][0] == -4 * value
        assert daemon.infer("native", X, gain=value)["y"][0] == -4 * value
    after = daemon.query("status")
    assert (after["plans_compiled"], after["kernels_compiled"]) == (2, before["kernels_compiled"])


def test_a_float_attribute_that_decides_a_size_is_guarded(serve):
    daemon = serve({"mine.op": OPS})
    assert [len(daemon.infer("head", X, share=share)["y"]) for share in (0.5, 0.75, 0.5)] == [2, 3, 2]
    assert daemon.query("status")["plans_compiled"] == 2
    with rejected("INVALID_ARGUMENT", '"share"', "expected a float, got none"):
        daemon.infer("head", X)
    with rejected("INVALID_ARGUMENT", '"share"', "expected a float, got a bool"):
        daemon.infer("head", X, share=True)


def test_float_attributes_beside_kept_tensors(serve):
    daemon = serve({"mine.op": OPS})
    request = infer_request("leaky", X)
    request.parameters["compute_keep"].bool_param = True
    request.parameters["slope"].double_param = 0.5
    handle = {"compute_handle:x": daemon.stub.ModelInfer(request).parameters["compute_handle:y"].string_param}
    assert daemon.infer("leaky", {}, slope=3.0, **handle)["y"].tolist() == [-6, 2, 6, 8]


def test_reads_that_have_no_proof_are_checked_as_they_run(serve):
    source = """op f(x: f32[n]) -> (odd: f32[n], swapped: f32[n], mirrored: f32[n]) {
      odd[i] = i % 2 == 1 ? x[i - 1] : 0
      swapped[i] = i % 2 == 0 ? x[i + 1] : x[i - 1]
      mirrored[i] = x[n - 1 - abs(n - 1 - abs(i - 2))]
    }"""
    daemon = serve({"f.op": source})
    for length in 4, 38, 5000:
        x, i = random_array(length), np.arange(length)
        got = daemon.infer("f", {"x": x})
        np.testing.assert_array_equal(got["odd"], np.where(i % 2, x[i - 1], 0))
        np.testing.assert_array_equal(got["swapped"], x[i ^ 1])
        np.testing.assert_array_equal(got["mirrored"], x[abs(i - 2)])
    with rejected("INVALID_ARGUMENT"):
        daemon.infer("f", {"x": random_array(39)})


def test_kernels_compare_exactly_and_reduce_bools(serve):
    source = """op f(x: u8[n]) -> (counts: i64[300], seen: bool[300], hashed: u64[n]) {
      counts[b] = sum[k < n](x[k] == b ? 1 : 0)
      seen[b] = max[k < n](x[k] == b)
      hashed[i] = u64(x[i]) > i - 1 ? u64(x[i]) * 11400714819323198485 : 0
    }"""
    x = (np.arange(100) * 7 % 90).astype(np.uint8)
    got = serve({"f.op": source}).infer("f", {"x": x})
    np.testing.assert_array_equal(got["counts"], np.bincount(x, minlength=300))
    np.testing.assert_array_equal(got["seen"], got["counts"] > 0)
    hashed = x.astype(np.uint64) * np.uint64(11400714819323198485)
    np.testing.assert_array_equal(got["hashed"], np.where(x >= np.arange(100), hashed, 0))


def test_a_files_ending_may_be_in_capitals(serve):
    source = "op {}(x: f32[n]) -> (y: f32[n]) {{ y[i] = 2 * x[i] }}"
    daemon = serve({"SERVED.OP": source.format("served"), "ROWS.ONNX": row_sum_model()})
    daemon.computectl("load", daemon.write("kept.Op", source.format("kept")))
    daemon.restart()
    for function in "served", "kept", daemon.write("RUN.OP", source.format("once")):
        assert daemon.run(function, {"x": np.float32([1, 2])})["y"].tolist() == [2, 4]
    assert daemon.infer("ROWS", {"a": np.float32([[1, 2]])})["b"].tolist() == [3]
