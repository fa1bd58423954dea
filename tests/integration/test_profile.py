"""`bench --profile` and `--trace`: what is counted, and how it is judged."""

import getpass
import json

import numpy as np
import pytest

from harness import parse_model, random_array

LAYER = parse_model(
    """(float[n, 64] x) => (float[n, 48] y) {
        product = MatMul(x, w)  sum = Add(product, b)  y = Relu(sum) }""",
    {"w": random_array(64, 48), "b": random_array(48)},
)
LOOKUP = parse_model(
    "(int64[n] ids) => (float[n, 8] y) { y = Gather(table, ids) }", {"table": random_array(1000, 8)}
)
CHAIN = parse_model("(float[n] x) => (float[n] y) { a = Tanh(x)  b = Neg(a)  y = Abs(b) }")
LOOP = parse_model(
    """(float[n] x, int64 turns) => (float[n] y) {
        last = Loop<body = turn(int64 i, bool go, float[n] a) => (bool on, float[n] b) {
            on = Identity(go)  b = Tanh(a) }>(turns, , x)
        y = Neg(last) }"""
)


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    models = {"layer.onnx": LAYER, "lookup.onnx": LOOKUP, "chain.onnx": CHAIN, "loop.onnx": LOOP}
    # The bandwidth is measured in a quarter of a device's memory at most.
    return serve_for_module(models, devices=[{"backend": "cpu", "memory": "32MiB"}] * 2)


def profile(daemon, *arguments):
    return daemon.query("bench", *arguments, "-n", 3, "--profile")


@pytest.mark.parametrize("rows", [100, 200])
def test_a_fused_kernel_has_its_nodes_and_their_work(daemon, rows):
    [launch] = profile(daemon, "layer", f"x=f32[{rows},64]")["profile"]
    assert launch["nodes"] == ["product", "sum", "y"]
    assert launch["operations"] == rows * 48 * (2 * 64 + 2)
    assert launch["bytes"] == pytest.approx(4 * (rows * 64 + 64 * 48 + 48 + rows * 48), rel=0.1)
    assert launch["gflops"] == pytest.approx(launch["operations"] / launch["median_ms"] / 1e6)
    assert launch["gb_per_second"] == pytest.approx(launch["bytes"] / launch["median_ms"] / 1e6)


def test_a_lookup_counts_only_the_rows_that_it_reads(daemon):
    [launch] = profile(daemon, "lookup", "ids=i64[5]")["profile"]
    assert (launch["operations"], launch["bytes"]) == (0, 5 * 8 + 2 * 5 * 8 * 4)
    assert launch["bound_by"] == ("" if launch["in_cache"] else "memory")


def test_the_nearer_limit_binds_and_limits_are_measured_once(daemon):
    report = profile(daemon, "layer", "x=f32[100,64]")
    [limits], [launch] = report["limits"], report["profile"]
    fractions = {
        "arithmetic": launch["gflops"] / limits["gflops"],
        "memory": launch["gb_per_second"] / limits["gb_per_second"],
    }
    assert launch["in_cache"] == (fractions["memory"] > 1.1)
    if launch["in_cache"]:
        del fractions["memory"]
    assert launch["bound_by"] == max(fractions, key=fractions.get)
    assert launch["fraction_of_limit"] == pytest.approx(max(fractions.values()))
    assert profile(daemon, "layer", "x=f32[100,64]")["limits"] == [limits]


def test_the_table_and_the_trace_have_each_launch(daemon, tmp_path):
    arguments = ["bench", "chain", "x=f32[512]", "--no-fuse", "-n", 3]
    report = daemon.query(*arguments, "--trace", tmp_path / "trace.json")
    assert report["runs"] == 3 and 0 < report["min_ms"] <= report["median_ms"] <= report["max_ms"]
    stages = [launch["stage"] for launch in report["profile"]]
    assert len(stages) == report["launches"] == 3
    assert sum(launch["share"] for launch in report["profile"]) == pytest.approx(1)

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert [span["name"] for span in spans] == stages
    assert spans[2]["ts"] == pytest.approx(spans[0]["dur"] + spans[1]["dur"])

    lines = daemon.computectl(*arguments, "--profile").stdout.splitlines()
    assert [line.split()[-1] for line in lines[1:4]] == stages
    assert lines[5].startswith("limits of cpu:0")
    assert "--trace" in daemon.computectl(*arguments, "--trace", tmp_path / "no/t.json", expect=1).stderr


def test_a_loop_sums_its_turns(daemon):
    report = profile(daemon, "loop", *daemon.input_arguments({"x": random_array(40), "turns": np.array(20)}))
    assert sum(launch["calls"] for launch in report["profile"]) == report["launches"]
    turn = max(report["profile"], key=lambda launch: launch["operations"])
    assert (turn["calls"], turn["operations"], turn["nodes"]) == (20, 20 * 40, ["last"])
    assert report["profile"][-1]["nodes"][-1] == "y"


def test_pinned_nodes_are_judged_by_their_own_device(daemon):
    report = profile(daemon, "chain", "x=f32[512]", "--device", "cpu:0", "--place", "b=cpu:1")
    placed = [(launch["nodes"], launch["device"]) for launch in report["profile"]]
    assert placed == [(["a"], "cpu:0"), (["b"], "cpu:1"), (["y"], "cpu:0")]
    assert report["runs"] == 3
    assert [limits["device"] for limits in report["limits"] if limits["gflops"]] == ["cpu:0", "cpu:1"]


def test_a_quota_too_small_for_the_limits_still_gives_the_times(serve):
    daemon = serve({"chain.onnx": CHAIN}, clients={"me": {"users": [getpass.getuser()], "memory": "64KiB"}})
    report = profile(daemon, "chain", "x=f32[8]")
    [launch] = report["profile"]
    assert launch["median_ms"] > 0 and launch["bound_by"] == ""
    assert "limits could not be measured" in report["why_no_limits"]
