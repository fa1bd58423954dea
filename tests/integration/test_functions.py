"""Where functions come from: model_dir, reloads and uploads."""

import os
import signal

import numpy as np
import pytest

from harness import eventually, infer_request, parse_model, rejected

X = {"x": np.float32([1, 2])}


def times(factor):
    return parse_model("(float[n] x) => (float[n] y) { y = Mul(x, k) }", {"k": np.float32(factor)})


def op_times(name, factor):
    return f"op {name}(x: f32[n]) -> (y: f32[n]) {{ y[i] = x[i] * {factor} }}\n"


def factor_of(daemon, name):
    return daemon.infer(name, X)["y"][0]


def listed(daemon):
    return {entry["name"]: entry for entry in daemon.query("models") if entry["origin"] != "built_in"}


def test_every_layout_loads_and_other_files_are_skipped(serve):
    daemon = serve(
        {
            "flat.onnx": times(2),
            "ops.op": op_times("three", 3) + op_times("four", 4),
            "versioned/9/model.onnx": times(9),
            "versioned/10/model.onnx": times(10),
            "versioned/11/notes.txt": "",
            "versioned/latest/model.onnx": times(0),
            ".hidden.onnx": times(0),
            "README.md": "",
            os.fsdecode(b"\xff.onnx"): times(0),
        }
    )
    factors = {name: factor_of(daemon, name) for name in listed(daemon)}
    assert factors == {"flat": 2, "three": 3, "four": 4, "versioned": 10}


@pytest.mark.parametrize(
    ("file", "content", "code", "phrases"),
    [
        ("bad.onnx", times(2).SerializeToString()[:-20], "INVALID_ARGUMENT", ["ONNX"]),
        ("bad.onnx", b"", "INVALID_ARGUMENT", []),
        (
            "bad.onnx",
            parse_model("(float x) => (float y) { t = Aa(x) y = Bb(t) }"),
            "UNIMPLEMENTED",
            ["Aa", "Bb"],
        ),
        ("bad.op", "op bad(x: f32[n]) ->\n oops", "INVALID_ARGUMENT", ["bad.op:2:"]),
        ("bad.op", "# nothing", "INVALID_ARGUMENT", ["defines no op"]),
    ],
    ids=["cut", "empty", "unknown operators", "syntax", "no ops"],
)
def test_a_bad_file_answers_with_its_reason_and_harms_no_other(serve, file, content, code, phrases):
    daemon = serve({file: content, "good.onnx": times(2)})
    assert listed(daemon)["bad"]["state"] == "failed"
    with rejected(code, listed(daemon)["bad"]["reason"], *phrases):
        daemon.infer("bad", X)
    assert factor_of(daemon, "good") == 2


def test_a_function_is_a_snapshot_of_its_file(serve):
    daemon = serve({"m.onnx": times(2)})
    daemon.write("models/m.onnx", b"")
    assert factor_of(daemon, "m") == 2


def test_reload_adds_replaces_removes_and_keeps(serve):
    daemon = serve({"kept.onnx": times(2), "changed.onnx": times(3), "gone.onnx": times(4)})
    assert [factor_of(daemon, name) for name in ["kept", "changed", "gone"]] == [2, 3, 4]
    daemon.write("models/changed.onnx", times(5))
    daemon.write("models/new.op", op_times("new", 6))
    (daemon.folder / "models/gone.onnx").unlink()
    daemon.computectl("reload")
    assert {name: factor_of(daemon, name) for name in listed(daemon)} == {"kept": 2, "changed": 5, "new": 6}
    assert daemon.query("status")["plan_hits"] == 1
    assert daemon.client.get_inference_statistics("kept").model_stats[0].inference_count == 2


def test_sighup_reloads(serve):
    daemon = serve()
    daemon.write("models/m.onnx", times(2))
    os.kill(daemon.pid, signal.SIGHUP)
    eventually(lambda: daemon.client.is_model_ready("m"))
    assert factor_of(daemon, "m") == 2


def test_a_replacement_that_fails_leaves_the_old_one_serving(serve):
    daemon = serve({"m/1/model.onnx": times(2), "ops.op": op_times("three", 3)})
    daemon.write("models/m/2/model.onnx", b"junk")
    daemon.write("models/ops.op", "op three(")
    for _ in range(2):
        daemon.computectl("reload")
        assert {name: factor_of(daemon, name) for name in listed(daemon)} == {"m": 2, "three": 3}
        assert all(function["reason"] for function in listed(daemon).values())
    daemon.write("models/m/2/model.onnx", times(4))
    daemon.computectl("reload")
    assert (factor_of(daemon, "m"), listed(daemon)["m"]["reason"]) == (4, "")


@pytest.mark.parametrize(
    ("settings", "phrase"),
    [
        ({"modle_dir": "x"}, "computed.yaml:"),
        ({"model_dir": "absent"}, "absent"),
        ({"state_dir": "elsewhere"}, "state_dir has changed, which takes a restart"),
        ({"devices": [{"backend": "cpu", "cores": [1000]}]}, "gives the name cpu:0 to other hardware"),
    ],
)
def test_a_reload_that_fails_changes_nothing(serve, settings, phrase):
    daemon = serve({"m.onnx": times(2)})
    daemon.write("models/m.onnx", times(3))
    daemon.configure(**settings)
    assert phrase in daemon.computectl("reload", expect=1).stderr
    assert factor_of(daemon, "m") == 2


def test_an_upload_hides_a_public_function_until_it_is_unloaded(serve):
    daemon = serve({"m.onnx": times(2)})
    for factor in 3, 4:
        daemon.computectl("load", daemon.write("m.onnx", times(factor)))
        assert factor_of(daemon, "m") == factor
    daemon.computectl("load", daemon.write("m.onnx", b"junk"), expect=1)
    daemon.computectl("reload")
    assert (list(listed(daemon)), factor_of(daemon, "m")) == (["m"], 4)
    daemon.computectl("unload", "m")
    assert factor_of(daemon, "m") == 2
    assert "model_dir" in daemon.computectl("unload", "m", expect=1).stderr


def test_a_built_in_op_is_hidden_by_model_dir_and_that_by_an_upload(serve):
    def origins():
        return [entry["origin"] for entry in daemon.query("models") if entry["name"] == "row_sum"]

    daemon = serve()
    assert (origins(), daemon.infer("row_sum", {"a": np.int32([[1, 2]])})["b"]) == (["built_in"], [3])
    assert "built in" in daemon.computectl("unload", "row_sum", expect=1).stderr
    daemon.write("models/row_sum.onnx", times(2))
    daemon.computectl("reload")
    assert (origins(), factor_of(daemon, "row_sum")) == (["model_dir"], 2)
    daemon.computectl("load", daemon.write("mine.op", op_times("row_sum", 3)))
    assert (origins(), factor_of(daemon, "row_sum")) == (["upload"], 3)
    daemon.computectl("unload", "row_sum")
    (daemon.folder / "models/row_sum.onnx").unlink()
    daemon.computectl("reload")
    assert origins() == ["built_in"]


def test_a_request_finishes_on_the_function_that_admitted_it(serve, toolchain):
    daemon = serve(environment=toolchain.environment)
    daemon.computectl("load", daemon.write("m.onnx", times(2)))
    with toolchain.paused():
        call = daemon.stub.ModelInfer.future(infer_request("m", X))
        toolchain.await_call()
        daemon.computectl("load", daemon.write("m.onnx", times(3)))
    assert np.frombuffer(call.result().raw_output_contents[0], np.float32).tolist() == [2, 4]
    assert factor_of(daemon, "m") == 3


def test_unloading_frees_the_weights(serve):
    daemon = serve()
    model = parse_model("(float[n] x) => (float[n] y) { y = Mul(x, w) }", {"w": np.arange(2**18, dtype="f")})
    daemon.computectl("load", daemon.write("m.onnx", model))
    daemon.infer("m", {"x": np.ones(2**18, np.float32)})
    loaded = daemon.query("devices")[0]["memory_used"]
    daemon.computectl("unload", "m")
    eventually(lambda: daemon.query("devices")[0]["memory_used"] <= loaded - 2**20)


def test_an_upload_that_is_abandoned_leaves_nothing(serve):
    daemon = serve(clients={"me": {"anonymous": True, "upload_quota": "1MiB"}})
    upload = daemon.channel.stream_unary("/compute.v1.Compute/Upload")
    name, half_a_mebibyte = b"\x0a\x06m.onnx", b"\x12\x80\x80\x20" + bytes(2**19)
    for _ in range(3):
        with rejected("INVALID_ARGUMENT", "not a valid"):
            upload(iter([name, half_a_mebibyte, b"\xff"]))
    with rejected("RESOURCE_EXHAUSTED", "upload_quota"):
        upload(iter([name, *[half_a_mebibyte] * 3]))
    with rejected("INVALID_ARGUMENT", "NAME.onnx"):
        upload(iter([b"\x0a\x09../m.onnx"]))
    assert listed(daemon) == {}
