"""`run --dump` and `verify`."""

import itertools
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from harness import BUILD, GraphBuilder, eventually, networks, parse_model, random_array, rejected
from harness.kept import call_request, open_dump

OPS = '''
op twice(x: f32[n]) -> (y: f32[n]) { y[i] = 2 * x[i] }
kernel twice on cpu """ for (long i = 0; i < n; i++) y[i] = (i % 2 ? 2 : 3) * x[i]; """

op bodiless(x: f32[n]) -> (y: f32[n], z: f32[n])
kernel bodiless on cpu """ for (long i = 0; i < n; i++) { y[i] = x[i]; z[i] = -x[i]; } """

op crash(x: f32[n]) -> (y: f32[n])
kernel crash on cpu """ __builtin_trap(); """

op fickle(x: f32[n]) -> (y: f32[n]) { y[i] = x[i] }
kernel fickle on cpu """ static int runs; runs++; for (long i = 0; i < n; i++) y[i] = runs * x[i]; """

op spill(x: f32[n]) -> (y: f32[n]) { y[i] = x[i] }
kernel spill on cpu """ for (long i = 0; i <= n; i++) y[i] = x[i]; """

op steps(x: T[n]) -> (y: T[n]) {
    t[i < n] = x[i] * x[i]
    y[i] = t[i] - x[i]
}
'''
LOOP = """(float[3] x, int64 n) => (float[3] y, float[?,3] rows) {
    ["before"] a = Neg(x)
    ["loop"] b, rows = Loop(n, , a) <body = turn (int64 i, bool go, float[3] s)
            => (bool on, float[3] t, float[3] r) {
        ["keep"] on = Identity(go)
        ["double"] t = Add(s, s)
        ["row"] r = Neg(t)
    }>
    ["find"] where = NonZero(b)
    ["after"] y = Abs(b)
}"""
ODD_NAMES = ["../../out", "/abs/olute", "..", "a/b", "a.b", "a.b", "new\nline", "é" * 300, "é" * 300 + "x"]
FOLDERS = (f"dump-{number}" for number in itertools.count())


def chain(operators, names=None):
    graph = GraphBuilder()
    value = graph.input("x", ["n"])
    for operator in operators:
        value = graph.node(operator, value, **({"domain": "computed"} if operator.islower() else {}))
    graph.output("y", value, None)
    model = graph.model()
    for node, name in zip(model.graph.node, names or [], strict=False):
        node.name = name
    return model


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    mixed = """(float[2,4] x) => (float[2,2] y) {
        ["same"] a = Identity(x)
        ["fixed"] c = Constant<value = float[2] {1, 2}>()
        ["net/split"] l, r = Split<axis = 1>(a)
        ["unused"] u = Less(l, r)
        ["none"] e = Slice(l, zero, zero)
        ["net/sum"] y = Add(r, c)
    }"""
    models = {
        "ops.op": OPS,
        "mixed.onnx": parse_model(mixed, {"zero": np.int64([0])}),
        "loop.onnx": parse_model(LOOP),
        "odd.onnx": chain(["Neg"] * len(ODD_NAMES), ODD_NAMES),
        "fifty.onnx": chain(["Neg"] * 25 + ["twice"] + ["Neg"] * 24),
        "sound.onnx": chain(
            ["Neg"] * 25 + ["plain_twice"] + ["Neg"] * 24, [f"neg_{i}" for i in range(25)] + ["twice_25"]
        ),
        "rooted.onnx": chain(["Abs", "Neg", "Sqrt", "Neg"]),
        "masked.onnx": chain(["Neg", "Softmax", "Neg"]),
        "crashing.onnx": chain(["Neg", "crash"]),
        "plain.op": "op plain_twice(x: f32[n]) -> (y: f32[n]) { y[i] = 2 * x[i] }",
    }
    return serve_for_module(models, devices=[{"backend": "cpu"}, {"backend": "cpu"}])


def dump(daemon, function, inputs, *options):
    """The files' paths by their names."""
    folder = next(FOLDERS)
    daemon.computectl("run", function, *daemon.input_arguments(inputs), "--dump", folder, *options)
    return {path.name: path for path in (daemon.folder / folder).iterdir()}


def numbers(path, dtype=np.float32):
    return np.array(path.read_text().split(), dtype)


def verify(daemon, *arguments, expect=0):
    return json.loads(daemon.computectl("verify", "--json", *arguments, expect=expect).stdout)


def test_every_output_of_every_node_reads_back_exactly(daemon):
    x = random_array(2, 4)
    left, right = x[:, :2], x[:, 2:]
    expected = {
        "same_output_0_0": x,
        "fixed_output_0_1": np.float32([1, 2]),
        "net.split_output_0_2": left,
        "net.split_output_1_2": right,
        "unused_output_0_3": left < right,
        "none_output_0_4": left[:0],
        "net.sum_output_0_5": right + np.float32([1, 2]),
    }
    text = dump(daemon, "mixed", {"x": x}, "-o", "outputs")
    arrays = dump(daemon, "mixed", {"x": x}, "--dump-format", "npy")
    assert set(text) == set(expected) and len(arrays) == len(expected)
    for name, array in expected.items():
        np.testing.assert_array_equal(numbers(text[name]), array.ravel())
        np.testing.assert_array_equal(np.load(arrays[f"{name}.npy"]), array, strict=True)
    np.testing.assert_array_equal(np.load(daemon.folder / "outputs/y.npy"), expected["net.sum_output_0_5"])


def test_an_op_dumps_its_statements(daemon):
    x = random_array(5, dtype=np.float64)
    files = dump(daemon, "steps", {"x": x})
    assert set(files) == {"t_output_0_0", "y_output_0_1"}
    np.testing.assert_array_equal(numbers(files["t_output_0_0"], np.float64), x * x)
    assert set(dump(daemon, "bodiless", {"x": random_array(2)})) == {
        "bodiless_output_0_0",
        "bodiless_output_1_0",
    }


def test_a_filter_keeps_the_order_of_the_whole(daemon):
    files = dump(daemon, "mixed", {"x": random_array(2, 4)}, "--dump-only", "net/su*", "--dump-only", "u")
    assert set(files) == {"unused_output_0_3", "net.sum_output_0_5"}
    arguments = "run", "mixed", "x=f32[2,4]", "--dump", "nothing", "--dump-only", "absent"
    assert 'no node that matches "absent"' in daemon.computectl(*arguments, expect=1).stderr


def test_turns_are_repeats_in_rising_order(daemon):
    x = np.float32([1, 0, 3])
    inputs = {"x": x, "n": np.int64(3)}
    files = dump(daemon, "loop", inputs)
    in_order = sorted(files, key=lambda name: (int(name.split("_")[-1]), name))
    assert [name.split("_")[0] for name in in_order] == [
        "before", *["keep", "double", "row"] * 3, "loop", "loop", "find", "after",
    ]  # fmt: skip
    turns = [numbers(files[name]) for name in in_order if name.startswith("double")]
    np.testing.assert_array_equal(turns, [-2 * x, -4 * x, -8 * x])
    nodes = verify(daemon, "loop", *daemon.input_arguments(inputs))["nodes"]
    assert [f"{node['node']}_output_{node['port']}_{node['order']}" for node in nodes] == in_order
    assert {node["error_rate"] for node in nodes} == {0}


def test_names_stay_inside_the_folder_and_apart(daemon):
    files = dump(daemon, "odd", {"x": random_array(2)})
    assert len(files) == len(ODD_NAMES) and all(path.is_file() for path in files.values())
    assert {"......out_output_0_0", ".abs.olute_output_0_1", "new_line_output_0_6"} <= set(files)
    assert len({name.split("_output")[0] for name in files if name.startswith("é")}) == 2


def test_an_earlier_dump_is_refused(daemon):
    daemon.write("again/notes.txt", "not a dump")
    arguments = "run", "mixed", "x=f32[2,4]", "--dump", "again"
    assert daemon.query(*arguments)["dumped"] == 7
    assert "already holds a dump" in daemon.computectl(*arguments, "--dump-format=npy", expect=1).stderr
    assert len(list((daemon.folder / "again").iterdir())) == 8
    daemon.computectl("run", "mixed", "x=f32[2,4]", "--dump-only", "same", expect=2)
    daemon.computectl("run", "mixed", "x=f32[2,4]", "--dump", "other", "--dump-format", "csv", expect=2)


def test_large_tensors_come_in_steps_and_across_devices(daemon):
    x = random_array(700_001)
    files = dump(daemon, "odd", {"x": x}, "--dump-format", "npy", "--place", "a.b=cpu:1", "--device", "cpu:0")
    assert len(files) == len(ODD_NAMES)
    for name, path in files.items():
        np.testing.assert_array_equal(np.load(path), x if int(name[-5]) % 2 else -x)


def test_what_came_before_a_crash_is_kept(daemon):
    daemon.computectl("run", "crashing", "x=f32[3]", "--dump", "crashed", expect=1)
    assert [path.name for path in (daemon.folder / "crashed").iterdir()] == ["neg_0_output_0_0"]


def test_what_came_before_a_nan_is_kept(daemon):
    options = ["--check-numerics", "--dump", "stopped"]
    assert "sqrt_2" in daemon.computectl("run", "rooted", "x=f32[3]", *options, expect=1).stderr
    kept = sorted(path.name for path in (daemon.folder / "stopped").iterdir())
    assert kept == ["abs_0_output_0_0", "neg_1_output_0_1"]
    assert len(dump(daemon, "masked", {"x": np.float32([np.inf, 1])}, "--check-numerics")) == 3


@pytest.mark.parametrize("reference", [False, True])
def test_the_stream_has_pieces_and_may_be_abandoned(daemon, reference):
    x = random_array(300_000)
    *pieces, last = open_dump(daemon, call_request("odd", {"x": x}), nodes=[".."], reference=reference)
    assert [(piece.node, piece.order, piece.offset) for piece in pieces] == [("..", 2, 0), ("..", 2, 1 << 20)]
    assert b"".join(piece.data for piece in pieces) == (-x).tobytes()
    assert list(last.result.raw_output_contents) == ([] if reference else [(-x).tobytes()])

    stream = open_dump(
        daemon, call_request("loop", {"x": x[:3], "n": np.int64(1 << 40)}), reference=reference
    )
    assert next(stream).node == "before"
    stream.cancel()
    eventually(lambda: daemon.query("queue") == [])
    with rejected("UNIMPLEMENTED", "kept tensors"):
        next(open_dump(daemon, call_request("odd", {"x": x[:2]}, compute_keep=True), reference=reference))


def test_a_wrong_kernel_is_the_first_node_named(daemon):
    report = verify(daemon, "fifty", "x=f32[64]", expect=1)
    assert report["first_bad"] == "twice_25" and report["against"] == "reference"
    assert [node["verdict"] for node in report["nodes"]] == ["right"] * 25 + ["wrong"] * 25
    table = daemon.computectl("verify", "fifty", "x=f32[64]", expect=1)
    assert re.findall(r"(\S+) .*first bad", table.stdout.replace("25  twice", "twice")) == ["twice_25"]
    assert "twice_25" in table.stderr

    daemon.computectl("run", "sound", "x=f32[64]", "--dump", "truth")
    daemon.computectl("run", "fifty", "x=f32[64]", "--dump", "test")
    compared = daemon.computectl("compare", "--truth_value_dir=truth", "--test_value_dir=test", expect=1)
    assert re.findall(r"(?:neg|twice)_\d+", compared.stdout + compared.stderr)[0] == "twice_25"


def test_verify_judges_a_kernel_by_its_body_or_by_another_device(daemon):
    assert verify(daemon, "twice", "x=f32[200]", expect=1)["first_bad"] == "y"
    assert verify(daemon, "twice", "x=f32[200]", "--threshold", "1")["first_bad"] is None
    assert "--against" in daemon.computectl("verify", "bodiless", "x=f32[2]", expect=1).stderr
    report = verify(daemon, "bodiless", "x=f32[2]", "--device", "cpu:0", "--against", "cpu:1")
    assert (report["device"], report["against"], len(report["nodes"])) == ("cpu:0", "cpu:1", 2)
    assert "precision" in daemon.computectl("verify", "twice", "x=f32[2]", "--precision=f8", expect=1).stderr


def test_verify_judges_an_ordinary_run_too(daemon):
    (fused,) = verify(daemon, "steps", "x=f32[9]")["fused"]
    assert (fused["output"], fused["verdict"]) == ("y", "right")
    assert verify(daemon, "steps", "x=f32[9]", "--no-fuse")["fused"] == []

    result = daemon.computectl("verify", "fickle", "x=f32[9]", "--json", expect=1)
    report = json.loads(result.stdout)
    assert report["first_bad"] is None and report["fused"][0]["error_rate"] == 1
    assert 'an ordinary run gives another "y"' in result.stderr


def test_verify_may_be_guarded(daemon):
    assert (
        'footer of output "y"' in daemon.computectl("verify", "spill", "x=f32[5]", "--guard", expect=1).stderr
    )
    assert verify(daemon, "steps", "x=f32[9]", "--guard")["first_bad"] is None


def test_the_interpreter_takes_convolutions_and_products(daemon):
    text = """(float[1,4,7,7] x) => (float[1,5] y) {
        c = Conv<group = 2, pads = [1, 0, 1, 2], strides = [2, 1], dilations = [1, 2]>(x, w)
        f = Flatten(c)
        y = Gemm<transB = 1>(f, m)
    }"""
    daemon.write("conv.onnx", parse_model(text, {"w": random_array(6, 2, 3, 3), "m": random_array(5, 120)}))
    assert len(verify(daemon, "conv.onnx", "x=f32[1,4,7,7]", "--threshold", "1e-5")["nodes"]) == 3


@pytest.mark.parametrize("command", [("run", "--dump", "endless"), ("verify", "--dump-only", "after")])
def test_a_dump_can_be_cancelled(daemon, command):
    arguments = daemon.input_arguments({"x": random_array(3), "n": np.int64(1 << 40)})
    process = start(daemon, *command, "loop", *arguments)
    eventually(lambda: daemon.query("queue"))
    daemon.computectl("cancel", daemon.query("queue")[0]["id"])
    assert process.wait() == 1
    assert daemon.query("queue") == []


def start(daemon, *arguments):
    command = [BUILD / "bin/computectl", "--address", daemon.address, *arguments]
    return subprocess.Popen(command, cwd=daemon.folder, stdout=subprocess.DEVNULL)


def peak_of_command(daemon, *arguments):
    """In MiB. A small process stands between, since a child of this process would inherit its peak."""
    script = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[1:3])"
    command = [sys.executable, "-S", "-c", script, BUILD / "bin/computectl", "--address", daemon.address]
    result = subprocess.run([*command, *arguments], cwd=daemon.folder, capture_output=True, text=True)
    assert result.stdout.splitlines()[-1].startswith("(0,"), result.stdout + result.stderr
    return int(re.search(r"ru_maxrss=(\d+)", result.stdout)[1]) / 1024


def peak_of_process(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


@pytest.mark.long
@pytest.mark.parametrize("stand_in", ["mock", "opencl"])
def test_a_gpu_agrees_with_the_interpreter(serve_on_gpu, stand_in):
    daemon = serve_on_gpu(stand_in, {"loop.onnx": parse_model(LOOP)})
    arguments = daemon.input_arguments({"x": random_array(3), "n": np.int64(3)})
    assert len(verify(daemon, "loop", *arguments)["nodes"]) == 14


@pytest.mark.long
def test_memory_stays_flat(serve):
    daemon = serve({"m.onnx": chain(["Neg"] * 100)}, devices=[{"backend": "cpu"}])
    arguments = "m", "x=f32[1000000]"  # 400 MB in all
    peaks = [
        peak_of_command(daemon, "run", *arguments, "--dump", "dump", "--dump-format", "npy"),
        peak_of_command(daemon, "verify", *arguments),
        peak_of_process(daemon.pid),
        peak_of_process(daemon.query("devices")[0]["pid"]),
    ]
    print(peaks)
    assert max(peaks) < 100


@pytest.mark.long
def test_the_interpreter_has_the_limits_of_a_compile(serve):
    op = "op slow(x: f32[n]) -> (y: f32[n]) { y[i] = max[j < n](x[i] * x[j]) }"
    daemon = serve({"slow.op": op}, devices=[{"backend": "cpu"}], limits={"max_compile_time": "5s"})
    message = daemon.computectl("verify", "slow", "x=f32[50000]", expect=1).stderr
    assert "reference interpreter" in message and "max_compile_time" in message


@pytest.mark.long
def test_resnet18_agrees_with_the_interpreter(serve):
    daemon = serve({"m.onnx": networks.resnet18()}, devices=[{"backend": "cpu"}])
    assert len(verify(daemon, "m", "image=f32[1,3,224,224]", "--threshold", "1e-4")["nodes"]) > 40


@pytest.mark.long
def test_resnet50_on_the_cpu_and_on_opencl_compare_right(serve):
    model = networks.resnet50()
    daemon = serve({"m.onnx": model}, devices=[{"backend": "cpu"}, {"backend": "opencl"}])
    for device in "cpu", "opencl":
        report = daemon.query("run", "m", "image=f32[1,3,224,224]", "--device", device, "--dump", device)
        assert report["dumped"] == len(model.graph.node)
    peak = peak_of_command(
        daemon, "compare", "--truth_value_dir=cpu", "--test_value_dir=opencl", "--threshold=1e-4"
    )
    print(peak)
    assert peak < 100
