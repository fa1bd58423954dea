"""computectl as its users meet it."""

import io
import json
import os
import subprocess

import numpy as np
import pytest

from harness import BUILD, GraphBuilder, assert_agrees, assert_near, parse_model, random_array, row_sum_model

OPS = """
op copy(x: T[a, b, c]) -> (y: T[a, b, c]) { y[i, j, k] = x[i, j, k] }
op affine(x: f32[n]; scale = 1.0, shift = 0, negate = false) -> (y: f32[n]) {
  y[i] = (negate ? -x[i] : x[i]) * scale + shift
}
"""
CHAIN = parse_model("(float[n, 8] x) => (float[n, 8] y) { s = Mul(x, x)  t = Add(s, x)  y = Relu(t) }")
NINE = {"a": np.arange(1, 10, dtype=np.float32).reshape(3, 3)}


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    models = {"rows.onnx": row_sum_model(), "chain.onnx": CHAIN, "ops.op": OPS, "broken.onnx": b"not a model"}
    return serve_for_module(models)


def computectl_alone(home, *arguments, **environment):
    """Runs it with nothing of ours in its environment but what is given."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("COMPUTE", "XDG_"))}
    command = [BUILD / "bin/computectl", *arguments]
    return subprocess.run(
        command, env={**kept, "HOME": str(home), **environment}, capture_output=True, text=True
    )


def names(daemon):
    return [function["name"] for function in daemon.query("models") if function["origin"] != "built_in"]


def test_run_prints_small_outputs_whole(daemon):
    printed = daemon.computectl("run", "rows", *daemon.input_arguments(NINE)).stdout
    assert printed == "b  f32[3]  [6, 15, 24]\nran 1 kernel on cpu:0\n"


def test_run_reports_in_json(daemon):
    assert daemon.query("run", "chain", "x=f32[5,8]", "--no-fuse", "-o", "deep/er", "--device", "cpu:0") == {
        "device": "cpu:0",
        "kernels": 3,
        "outputs": [{"name": "y", "type": "f32", "shape": [5, 8], "file": "deep/er/y.npy"}],
    }
    assert np.load(daemon.folder / "deep/er/y.npy").shape == (5, 8)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">i8", "<f2", "u1"])
def test_reads_what_numpy_writes(daemon, version, order, dtype):
    array = np.array(random_array(2, 3, 4, dtype=dtype), order=order)
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    result = daemon.run("copy", {}, f"x={daemon.write('x.npy', file.getvalue())}")["y"]
    assert result.dtype == array.dtype.newbyteorder("=")
    np.testing.assert_array_equal(result, array)


def test_empty_tensors_and_scalars(daemon):
    assert daemon.run("copy", {"x": random_array(2, 0, 3)})["y"].shape == (2, 0, 3)
    daemon.write("negate.op", "op negate(x: f32[]) -> (y: f32[]) { y[] = -x[] }")
    assert_near(daemon.run("negate.op", {"x": np.array(2, np.float32)})["y"], -2)


def test_random_inputs_repeat_and_spread(daemon):
    first, second = (daemon.run("copy", {}, "x=f32[10,10,10]")["y"] for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert -1 <= first.min() < -0.9 and 0.9 < first.max() < 1
    assert set(daemon.run("copy", {}, "x=i64[4,4,4]")["y"].flat) == {0, 1}


def test_attributes(daemon):
    x = random_array(7)
    assert_near(daemon.run("affine", {"x": x}, "scale=0.5", "shift=-3", "negate=true")["y"], -x * 0.5 - 3)


def test_a_file_is_run_without_replacing_or_leaving_anything(daemon):
    before, inputs = names(daemon), {"x": random_array(3, 8)}
    daemon.write("rows.onnx", CHAIN)
    assert_agrees(daemon.run("rows.onnx", inputs), CHAIN, inputs)
    assert names(daemon) == before
    assert_near(daemon.run("rows", NINE)["b"], [6, 15, 24])


def test_a_file_of_several_ops_needs_a_name(daemon):
    assert "copy affine" in daemon.computectl("run", "models/ops.op", "x=f32[2]", expect=1).stderr
    assert daemon.run("models/ops.op:affine", {}, "x=f32[2]")["y"].shape == (2,)
    assert "absent" in daemon.computectl("run", "models/ops.op:absent", "x=f32[2]", expect=1).stderr


def test_outputs_stay_inside_their_folder(daemon, tmp_path):
    graph = GraphBuilder()
    x = graph.input("x", [2])
    for name in "../escaped", "a/b", "a_b", "linked":
        graph.output(name, graph.node("Relu", x), [2])
    folder, bystander = tmp_path / "out", tmp_path / "bystander"
    folder.mkdir()
    bystander.write_text("untouched")
    (folder / "linked.npy").symlink_to(bystander)
    daemon.computectl("run", daemon.write("names.onnx", graph.model()), "x=f32[2]", "-o", folder)
    assert {path.name for path in folder.iterdir()} == {
        "_._escaped.npy",
        "a_b.npy",
        "a_b_2.npy",
        "linked.npy",
    }
    assert {path.name for path in tmp_path.iterdir()} == {"out", "bystander"}
    assert bystander.read_text() == "untouched"


def test_load_and_unload_a_model_of_many_parts(daemon):
    model = parse_model(
        "(float[1, 900] x) => (float[1, 900] y) { y = MatMul(x, w) }", {"w": random_array(900, 900)}
    )
    inputs = {"x": random_array(1, 900)}
    assert [function["name"] for function in daemon.query("load", daemon.write("in/large.onnx", model))] == [
        "large"
    ]
    assert_agrees(daemon.run("large", inputs), model, inputs)
    assert daemon.query("unload", "large") == {"name": "large"}
    assert "large" not in names(daemon)


def test_an_upload_that_is_refused_midway_gives_the_reason(serve):
    daemon = serve(clients={"me": {"anonymous": True, "upload_quota": "4MiB"}})
    assert (
        "upload_quota" in daemon.computectl("load", daemon.write("m.onnx", bytes(30 << 20)), expect=1).stderr
    )


def test_an_ops_signature_is_shown_as_written(serve):
    source = """op f(  # rows
      x: T[..., m], w: T[m, 2];
      width: i64, eps = 1e-5
    )
    -> (y: T[..., m / width]) { y[..., i] = 0 }"""
    daemon = serve({"f.op": source})
    written = "(x: T[..., m], w: T[m, 2]; width: i64, eps = 1e-5) -> (y: T[..., m / width])\n"
    assert written in daemon.computectl("models", "f").stdout
    defaults = {entry["key"]: entry["value"] for entry in daemon.query("models", "f")[0]["attributes"]}
    assert defaults == {"width": None, "eps": {"double_param": 1e-5}}
    refusal = daemon.computectl("run", "f", "x=f32[4]", "w=f32[4]", "width=2", expect=1).stderr
    assert "expected T[m, 2], got f32[4]" in refusal


def test_models_shows_signatures_and_reasons(daemon):
    listed = {function["name"]: function for function in daemon.query("models")}
    assert listed["rows"]["state"] == "ready" and listed["broken"]["state"] == "failed"
    printed = daemon.computectl("models").stdout
    assert "(a: f32[n, m]) -> (b: f32[n])" in printed and "; scale = 1.0, shift = 0, " in printed
    assert f"broken: {listed['broken']['reason']}" in printed


def test_explain_prints_each_stage_without_needing_data(daemon):
    call = ["explain", "rows", "a=f32[100000,100000]", "--stage"]
    texts = [daemon.computectl(*call, stage).stdout for stage in ("graph", "schedule", "loops", "source")]
    assert all(texts) and len(set(texts)) == 4
    assert daemon.query(*call, "loops") == {"stage": "loops", "text": texts[2]}


def test_explain_for_other_targets(daemon):
    call = ["explain", "chain", "x=f32[64,8]", "--stage", "source", "--target"]
    assert daemon.computectl(*call, "cpu:avx512").stdout != daemon.computectl(*call, "cpu:neon").stdout
    assert "sparc" in daemon.computectl(*call, "cpu:sparc", expect=1).stderr


def test_a_printed_schedule_can_be_handed_back(daemon):
    call = ["explain", "rows", "a=f32[512,512]", "--stage"]
    daemon.write("printed.op", daemon.computectl(*call, "schedule").stdout)
    source = daemon.computectl(*call, "source").stdout
    assert (
        daemon.computectl(*call, "source", "--no-auto-schedule", "--schedule", "printed.op").stdout == source
    )
    assert daemon.computectl(*call, "source", "--no-auto-schedule").stdout != source
    daemon.write("wrong.op", "\nschedule nonsense")
    assert "wrong.op:2:" in daemon.computectl(*call, "source", "--schedule", "wrong.op", expect=1).stderr


def test_status_devices_cache_and_reload(serve):
    daemon = serve()
    daemon.write("models/rows.onnx", row_sum_model())
    assert daemon.query("reload") == {}
    daemon.run("rows", NINE)
    compiled = daemon.query("status")["kernels_compiled"]
    assert f"kernels compiled {compiled}" in " ".join(daemon.computectl("status").stdout.split())

    (device,) = daemon.query("devices")
    assert (device["name"], device["backend"], device["state"]) == ("cpu:0", "cpu", "ready")
    assert str(device["pid"]) in daemon.computectl("devices").stdout

    kernels = daemon.query("cache", "list")["kernels"]
    assert (
        len(kernels) == compiled > 0 and kernels[0]["key"][:16] in daemon.computectl("cache", "list").stdout
    )
    assert daemon.query("cache", "clear")["kernels_removed"] == compiled
    assert daemon.query("cache", "list")["kernels"] == []


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ("run absent", "absent"),
        ("run absent.onnx", "absent.onnx: No such file"),
        ("run rows a=absent.npy", "absent.npy: No such file"),
        ("run rows a=computed.yaml", "not a .npy file"),
        ("run rows a=f32[3]", "f32[3]"),
        ("run rows a=f32[100000,100000]", "2 GiB"),
        ("run rows a=f32[2,2] --device cpu:7", "cpu:7"),
        ("run rows a=f32[2,2] -o computed.yaml", "computed.yaml"),
        ("unload absent", "absent"),
    ],
)
def test_failures_exit_1_and_print_nothing_else(daemon, arguments, phrase):
    result = daemon.computectl("--json", *arguments.split(), expect=1)
    assert phrase in result.stderr and result.stdout == ""


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ("", "expected a command"),
        ("walk", '"walk"'),
        ("run", "F INPUT..."),
        ("run f x", "name=file.npy"),
        ("run f x=1 x=2", "twice"),
        ("run f --profile", "run has no option --profile"),
        ("bench f -n 0", "count"),
        ("explain f --stage assembly", "loops or source"),
        ("load name", "FILE.onnx"),
        ("cache prune", "list, clear, export FILE"),
        ("run f --priority urgent", "high, normal or low"),
        ("run f --timeout soon", "500ms"),
        ("cancel", "either an ID or --client"),
        ("cancel 1 --client a", "either an ID or --client"),
        ("cancel 1x", '"1x"'),
        ("token a:b", '"a:b"'),
        ("status now", '"now"'),
    ],
)
def test_bad_usage_exits_2(tmp_path, arguments, phrase):
    result = computectl_alone(tmp_path, *arguments.split(), COMPUTED_ADDRESS=f"unix:{tmp_path}/none")
    assert result.returncode == 2 and phrase in result.stderr and "--help" in result.stderr


@pytest.mark.parametrize(
    "command", ["", "run", "bench", "explain", "conv2d", "models", "load", "cache", "status"]
)
def test_help_has_examples(tmp_path, command):
    result = computectl_alone(tmp_path, *command.split(), "--help")
    assert result.returncode == 0 and f"Examples:\n  computectl {command}" in result.stdout


def test_the_option_beats_the_environment_which_beats_the_file(tmp_path):
    def address_tried(*arguments, **environment):
        result = computectl_alone(tmp_path, "status", *arguments, **environment)
        assert result.returncode == 1
        return result.stderr.removeprefix(f"computectl: no daemon answers at unix:{tmp_path}/").split(";")[0]

    file = tmp_path / ".config/computed/client.yaml"
    file.parent.mkdir(parents=True)
    file.write_text(f"# mine\naddress: unix:{tmp_path}/file\n")
    variable = {"COMPUTED_ADDRESS": f"unix:{tmp_path}/variable"}
    assert address_tried() == "file"
    assert address_tried(**variable) == "variable"
    assert address_tried("--address", f"unix:{tmp_path}/option", **variable) == "option"
    file.write_text("\nadress: here\n")
    assert 'client.yaml:2: no setting "adress"' in address_tried(**variable)


def test_a_socket_may_have_any_name(daemon, tmp_path):
    link = daemon.folder / "a b?#%41.sock"
    link.symlink_to(daemon.socket)
    assert json.loads(computectl_alone(tmp_path, "--json", "status", "--address", f"unix:{link}").stdout)[
        "ready"
    ]
