"""`tune`, and the records that it keeps."""

import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from contracts import STORED
from harness import BUILD, assert_near, eventually, parse_model, random_array
from harness.faults import Toolchain
from harness.gpus import BACKENDS
from harness.team import Member, devices_held, entries

# It applies to CALL. Its tile is the slowest there is.
VERSION_1 = STORED / "records_version_1.json"
CALL = ["matmul", "a=f32[48,256]", "b=f32[256,64]"]
INPUTS = {"a": random_array(48, 256), "b": random_array(256, 64)}
MODELS = {
    "layer.onnx": parse_model(
        "(float[48, 256] p, float[256, 64] q) => (float[48, 64] r) { s = MatMul(p, q) r = Relu(s) }"
    ),
    "counted.onnx": parse_model("(float[n] x) => (int64[1, k] y) { found = NonZero(x) y = Neg(found) }"),
}


@pytest.fixture(scope="module")
def compiler(tmp_path_factory):
    return Toolchain(tmp_path_factory.mktemp("toolchain"))


@pytest.fixture(scope="module")
def shared_daemon(serve_for_module, compiler):
    clients = entries(admin={"admin": True}, alice={}, bob={"upload": False}, small={"memory": "1KiB"})
    return serve_for_module(MODELS, clients=clients, environment=compiler.environment)


@pytest.fixture
def team(shared_daemon):
    admin, alice, bob = (Member(shared_daemon, name) for name in ("admin", "alice", "bob"))
    yield admin, alice, bob
    admin.computectl("records", "clear")
    alice.computectl("records", "clear")


@pytest.fixture(scope="module")
def target(shared_daemon):
    """The name of the device in records. One element leaves nothing to try."""
    return Member(shared_daemon, "admin").query("tune", "row_sum", "a=f32[1,1]")["target"]


def give_record(member, target, **picks):
    file = json.loads(VERSION_1.read_text())
    file["records"][0] |= {"target": target} | ({"picks": picks} if picks else {})
    member.computectl("records", "import", member.daemon.write("given.json", json.dumps(file)))


def origins(member, *call):
    printed = member.computectl("explain", *(call or CALL)).stdout
    return "\n".join(line for line in printed.splitlines() if line.startswith("#"))


def start_tuning(member, *arguments):
    command = [BUILD / "bin/computectl", "--address", member.daemon.address, "--token", member.name, "--json"]
    return subprocess.Popen(
        [*command, "tune", *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def test_version_1_is_read_applied_and_written_back(team, target):
    admin = team[0]
    typed = b"\xef\xbb\xbf" + VERSION_1.read_bytes().replace(b"\n", b"\r\n")
    assert admin.query("records", "import", admin.daemon.write("typed.json", typed)) == {"records": 1}
    assert admin.computectl("records", "export").stdout == VERSION_1.read_text()
    assert admin.query("records", "list")[0]["id"] == "53d2fe4eeb33"
    give_record(admin, target)
    printed = admin.computectl("explain", *CALL).stdout
    assert ": tile 1x1/1\nschedule matmul.c" in printed and "split i by 1 " in printed
    assert "tuned" not in origins(admin, *CALL, "--target", "cuda:sm_90")


def test_an_interrupted_tuning_keeps_its_winner_through_a_restart(team, target):
    _, alice, _ = team
    give_record(alice, target)
    (given,) = alice.query("records", "list")
    with start_tuning(alice, *CALL, "--budget", "5m") as tuning:
        assert "won" in tuning.stderr.readline()
        tuning.send_signal(signal.SIGINT)
        report = json.loads(tuning.stdout.read())
    assert tuning.returncode == 0 and report["state"] in ("stopped", "finished")
    assert report["wrong"] == report["failed"] == 0
    team[0].computectl("cache", "clear")
    alice.daemon.restart()
    expected = {given["id"]: {"tile": "1x1/1"}}
    for win in report["wins"]:  # the copy that packs b is a stage too, and may win a record of its own
        expected.setdefault(win["record"], {})[win["decision"]] = win["after"]
    records = alice.query("records", "list")
    kept = {one["id"]: {pick["decision"]: pick["value"] for pick in one["picks"]} for one in records}
    assert kept == expected
    assert f"from tuned record {given['id']}" in origins(alice)
    assert_near(alice.infer("matmul", INPUTS)["c"], INPUTS["a"] @ INPUTS["b"])


def test_a_record_serves_the_same_layer_elsewhere_and_loses_to_a_written_schedule(team, target):
    admin = team[0]
    give_record(admin, target)
    assert "tile 1x1/1" in origins(admin, "layer", "p=f32[48,256]", "q=f32[256,64]")
    assert "tuned" not in origins(admin, "matmul", "a=f32[49,256]", "b=f32[256,64]")
    written = admin.daemon.write("mine.op", "schedule matmul.c on cpu {\n parallel i\n}\n")
    assert origins(admin, *CALL, "--schedule", written) == f"# from {written}:1"


def test_only_an_admins_records_reach_other_clients(team, target):
    admin, alice, bob = team
    give_record(alice, target, tile="2x1/1")
    (record,) = admin.query("records", "list")
    assert record["client"] == "alice" and "2x1/1" in origins(alice)
    assert "tuned" not in origins(bob) + origins(admin)
    assert "no record" in bob.refusal("records", "remove", record["id"])
    assert "admin" in bob.refusal("records", "export", "--client", "alice")
    assert "upload" in bob.refusal("records", "import", VERSION_1)

    give_record(admin, target, tile="3x1/1")
    assert "3x1/1" in origins(bob) and "2x1/1" in origins(alice)
    assert bob.query("records", "list") == bob.query("records", "export")["records"] == []
    assert bob.query("records", "clear") == {"records": 0}
    assert admin.query("records", "remove", record["id"], "--client", "alice") == {"records": 1}
    assert "3x1/1" in origins(alice)


def test_what_cannot_be_applied_is_passed_over_with_a_reason(team, target, compiler):
    admin = team[0]
    give_record(admin, target, tile="999x9/1", from_a_later_release="yes")
    printed = origins(admin)
    assert "tile 999x9/1, since that is not among" in printed and "yes, since that decision" in printed
    assert_near(admin.infer("matmul", INPUTS)["c"], INPUTS["a"] @ INPUTS["b"])

    give_record(admin, target, tile="1x2/1")
    with compiler.editing("1i #error no new kernels"):
        assert_near(admin.infer("matmul", INPUTS)["c"], INPUTS["a"] @ INPUTS["b"])
    assert "compiles only without the tuned records" in admin.daemon.log


@pytest.mark.parametrize(
    ("edit", "count"),
    [("1i #error no new kernels", "failed"), (r"/^int kernel/,/{/s/{/{ return 0;/", "wrong")],
)
def test_a_broken_candidate_is_refused(team, compiler, edit, count):
    admin = team[0]
    call = ["row_sum", f"a=f32[3,{256 if count == 'failed' else 320}]"]
    with compiler.paused():
        assert admin.query("tune", *call, "--budget", "1ms")["state"] == "out_of_time"
    with devices_held(admin), start_tuning(admin, *call) as first:  # which compiles only the holder
        eventually(lambda: any(request["state"] != "compiling" for request in admin.query("queue")))
        assert [request["priority"] for request in admin.query("queue")] == ["low"]
        admin.computectl("cancel", "--client", "admin")
    assert first.returncode == 1
    with compiler.editing(edit):
        report = admin.query("tune", *call)
    assert report["state"] == "finished" and report[count] == report["candidates"] > 0
    assert admin.query("records", "list") == []


@pytest.mark.parametrize(
    ("old", "new", "phrase"),
    [
        ('"version": 1', '"version": 2', "version 2"),
        ('"format"', '"kind"', "records export"),
        ("1x1/1", r"1x1\nschedule", "record 1: a pick's value"),
        ("c6b0", "", 'record 1: "op"'),
        ("]}\n]}", "", "line 3"),
    ],
)
def test_a_bad_file_changes_nothing(team, old, new, phrase):
    admin = team[0]
    path = admin.daemon.write("bad.json", VERSION_1.read_text().replace(old, new))
    assert phrase in admin.refusal("records", "import", path)
    assert admin.query("records", "list") == []


def test_a_stored_file_that_is_damaged_is_kept_aside(team):
    admin = team[0]
    damaged = VERSION_1.read_text()[:-20]
    folder = admin.daemon.write("state/tuning/shared.json", damaged).parent
    assert "shared.json are passed over" in admin.daemon.restart().log
    admin.computectl("records", "import", VERSION_1)
    assert [path.read_text() for path in folder.glob("*.aside")] == [damaged]
    assert (folder / "shared.json").read_text() == VERSION_1.read_text()


def test_a_drain_ends_it(team, compiler):
    admin = team[0]
    with ThreadPoolExecutor() as pool:
        with compiler.paused():
            tuning = pool.submit(admin.query, "tune", "matmul", "a=f32[9,33]", "b=f32[33,70]")
            compiler.await_call()
            drain = pool.submit(admin.computectl, "drain", "cpu:0")
            eventually(lambda: admin.query("devices")[0]["state"] == "draining")
        drain.result()
    admin.computectl("resume", "cpu:0")
    assert tuning.result()["state"] == "stopped"


def test_refusals(team):
    admin = team[0]
    assert "--budget needs" in admin.computectl("tune", *CALL, "--budget", "soon", expect=2).stderr
    assert "24 hours" in admin.refusal("tune", *CALL, "--budget", "25h")
    assert "records needs" in admin.computectl("records", "remove", expect=2).stderr
    assert "memory" in Member(admin.daemon, "small").refusal("tune", *CALL)
    assert "several parts" in admin.refusal("tune", "counted", "x=f32[4]")


@pytest.mark.long
@pytest.mark.parametrize("stand_in", ["mock", "opencl"])
def test_a_gpus_candidates_are_all_right(serve_on_gpu, stand_in):
    daemon = serve_on_gpu(stand_in)
    report = daemon.query("tune", *CALL, "--budget", "10m")
    assert report["target"].startswith(BACKENDS[stand_in]) and report["state"] == "finished"
    assert report["candidates"] > 0 == report["failed"] == report["wrong"]
    assert_near(daemon.infer("matmul", INPUTS)["c"], INPUTS["a"] @ INPUTS["b"])
    for call in ["row_sum", "a=f32[37,300]"], ["row_sum", "a=f32[3,5000]"]:
        report = daemon.query("tune", *call)
        assert report["candidates"] > 0 == report["failed"] == report["wrong"]
