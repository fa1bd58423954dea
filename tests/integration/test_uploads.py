"""Uploads: whose they are, what rights and room they need, and how they last."""

import getpass
import hashlib
import queue
import threading

import numpy as np
import pytest

from harness import eventually, parse_model, rejected
from harness.faults import frozen_worker
from harness.team import Member, entries

X = {"x": np.float32([1, 2])}
NATIVE = 'op native(x: f32[n]) -> (y: f32[n])\nkernel native on cpu """ y[0] = y[1] = 7; """\n'


def times(factor):
    return parse_model("(float[n] x) => (float[n] y) { y = Mul(x, k) }", {"k": np.float32(factor)})


def calling(*names):
    nodes = " ".join(f"t{i + 1} = computed.{name}(t{i})" for i, name in enumerate(names))
    nodes = nodes.replace("t0", "x").replace(f"t{len(names)}", "y")
    return parse_model(f"(float[n] x) => (float[n] y) {{ {nodes} }}")


def op(name, factor=2):
    return f"op {name}(x: f32[n]) -> (y: f32[n]) {{ y[i] = x[i] * {factor} }}\n"


def block(function):
    return f"schedule {function}.y on cpu {{ split i by 2 into outer, inner }}\n"


def field(number, content):
    """A protobuf field of under 16 KiB."""
    return bytes([number << 3 | 2, len(content) & 127 | 128, len(content) >> 7]) + content


class Uploader(Member):
    def load(self, name, content, *, only="", temporary=False):
        data = content.encode() if isinstance(content, str) else content.SerializeToString()
        part = field(1, name.encode()) + field(2, data) + bytes([24, temporary]) + field(4, only.encode())
        self.stream(iter([part])).result()

    def stream(self, parts):
        upload = self.daemon.channel.stream_unary("/compute.v1.Compute/Upload")
        return upload.future(parts, metadata=self.metadata)

    def factor(self, function):
        return self.infer(function, X)["y"][0]

    def uploads(self):
        return {entry["name"]: entry for entry in self.query("models") if entry["origin"] == "upload"}

    def states(self):
        return {name: entry["state"] for name, entry in self.uploads().items()}

    def schedules(self, function):
        return self.computectl("explain", function, "x=f32[8]", "--stage", "schedule").stdout

    def records(self):
        return sorted((self.daemon.folder / "state/uploads" / self.name).iterdir())


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    models = {"ops.op": op("secret", 3) + op("open"), "front.onnx": calling("secret")}
    return serve_for_module(models | {"tuned.op": block("secret") + block("open")}, clients=team())


def team(**clients):
    return entries(boss={"admin": True, "users": [getpass.getuser()]}, **clients)


def reload_with(daemon, **clients):
    daemon.configure(clients=team(**clients))
    Member(daemon, "boss").computectl("reload")


@pytest.fixture
def client(daemon, request):
    """`client(weight=2)` gives, or changes, a client that is this test's alone."""

    def configure(**settings):
        reload_with(daemon, **{request.node.name: settings})
        return Uploader(daemon, request.node.name)

    return configure


def test_a_hidden_function_is_as_one_that_does_not_exist(client):
    me = client(models=["front"])
    assert [entry["name"] for entry in me.query("models")] == ["front"]
    assert me.factor("front") == 3
    for command in ["run", "NAME", "x=f32[2]"], ["unload", "NAME"], ["load", "m.onnx"]:
        refusals = set()
        for name in "secret", "absent", "row_sum":
            me.daemon.write("m.onnx", calling(name))
            refusals.add(me.refusal(*(word.replace("NAME", name) for word in command)).replace(name, "NAME"))
        assert len(refusals) == 1


def test_an_upload_stops_calling_an_op_that_is_hidden_later(client):
    me = client()
    me.load("m.onnx", calling("secret"))
    assert me.factor("m") == 3
    with frozen_worker(me.daemon):
        in_flight = me.send("m", X)
        eventually(lambda: me.query("queue"))
        client(models=[])
        for call in in_flight, me.send("m", X):
            with rejected("UNIMPLEMENTED", "computed.secret"):
                call.result()
    assert client().factor("m") == 3


def test_public_schedules_reach_only_the_public_callees(client):
    me = client()
    me.load("mine.op", op("secret", 5))
    me.load("m.onnx", calling("secret", "open"))
    printed = me.schedules("m")
    assert "tuned.op:2" in printed and "tuned.op:1" not in printed


def test_uploads_need_their_rights_at_every_use(client):
    me = client(native_kernels=True)
    files = {"n.op": NATIVE, "m.onnx": calling("native"), "p.op": op("plain"), "s.op": block("open")}
    for name, content in files.items():
        me.load(name, content)
    assert me.factor("m") == 7

    client()
    for function in "native", "m":
        with rejected("PERMISSION_DENIED", "native_kernels"):
            me.factor(function)
        assert "native_kernels" in me.refusal("explain", function, "x=f32[2]", "--compile")
    for content, name in (NATIVE, "n.op"), (calling("native"), "other.onnx"):
        with rejected("PERMISSION_DENIED", "native_kernels"):
            me.load(name, content, temporary=True)
    me.computectl("unload", "native")
    with rejected("UNIMPLEMENTED", "computed.native"):
        me.factor("m")
    assert "s.op:1" in me.schedules("open")

    client(upload=False)
    with rejected("PERMISSION_DENIED", "`upload"):
        me.factor("plain")
    assert "s.op:1" not in me.schedules("open")
    assert client().factor("plain") == 2


def test_a_schedule_brings_no_kernel(client):
    me = client()
    kernel = NATIVE.replace("native", "open")
    assert me.infer("open", X, compute_schedule=kernel)["y"][0] == 2
    me.load("both.op", kernel + op("mine", 4), only="mine")
    assert (me.factor("mine"), me.factor("open")) == (4, 2)


def test_names_are_counted_for_each_client(client):
    me = client(max_uploads=2)
    me.load("two.op", op("a") + op("b"))
    me.load("two.op", op("a", 3) + op("b"))
    for temporary in False, True:
        with rejected("RESOURCE_EXHAUSTED", "max_uploads"):
            me.load("c.op", op("c"), temporary=temporary)
    with rejected("RESOURCE_EXHAUSTED", "max_uploads"):
        me.load("two.op", op("c"))
    Uploader(me.daemon, "boss").load("c.op", op("c"))
    me.computectl("unload", "a")
    me.load("c.op", op("c"), temporary=True)
    with rejected("RESOURCE_EXHAUSTED", "max_uploads"):
        me.load("d.op", op("d"))


def test_arriving_bytes_count(client):
    me = client(upload_quota="4KiB")
    queues = [queue.Queue(), queue.Queue()]
    calls = [me.stream(iter(parts.get, None)) for parts in queues]
    for parts in queues:
        parts.put(field(1, b"f.op") + field(2, op("f").encode() + b"#" * 3000))
    eventually(lambda: any(call.done() for call in calls))
    for parts in queues:
        parts.put(None)
    (refusal,) = filter(None, [call.exception() for call in calls])
    assert "upload_quota" in refusal.details()


def test_a_file_counts_once_and_gives_its_room_to_its_replacement(client):
    me = client(upload_quota="4KiB")
    for _ in range(2):
        me.load("large.op", op("a") + op("b") + "#" * 3000)
    me.load("small.op", op("c"))
    with rejected("RESOURCE_EXHAUSTED", "upload_quota"):
        me.load("other.op", op("d") + "#" * 1500)


def test_a_disk_that_takes_no_write_keeps_the_old(client):
    me = client()
    me.load("m.onnx", times(2))
    (record,) = me.records()
    (record.parent / ".draft").symlink_to("/dev/full")
    with rejected("RESOURCE_EXHAUSTED", "state_dir", "No space"):
        me.load("m.onnx", times(3))
    (record.parent / ".draft").mkdir()
    with rejected("FAILED_PRECONDITION", "state_dir"):
        me.load("m.onnx", times(3))
    me.load("m.onnx", times(3), temporary=True)
    assert (me.factor("m"), me.records()[1:]) == (2, [record])


def test_a_restart_brings_back_just_what_there_was(serve):
    odd_name = "Ünï%41" + "é" * 100
    daemon = serve({"f.op": op("f")}, clients=team(alice={}, **{"%" * 64: {}}))
    alice, odd = Uploader(daemon, "alice"), Uploader(daemon, "%" * 64)
    alice.load("ops.op", op("a") + op("b") + op("c") + op("d") + block("f"))
    alice.load("m.onnx", calling("a"))
    alice.load("ops.op", op("a", 5) + op("c", 5), only="a")
    alice.computectl("unload", "b")
    for name in "z.op", "y.op", "gone.op":
        alice.load(name, block("f"))
    alice.load("gone.op", op("e"))
    alice.computectl("unload", "e")
    alice.load("t.op", op("t"), temporary=True)
    odd.load(f"{odd_name}.onnx", times(6))
    before = alice.uploads()
    assert list(before) == ["a", "c", "d", "m", "ops.op", "y.op", "z.op"]

    daemon.configure(clients=team(alice={}))
    daemon.restart()
    assert alice.uploads() == before and len(alice.records()) == 5
    assert (alice.factor("m"), alice.factor("c")) == (5, 2)
    assert "y.op:1" in alice.schedules("f")
    reload_with(daemon, **{odd.name: {}})
    assert (list(odd.uploads()), odd.factor(odd_name)) == ([odd_name], 6)


def test_a_kill_leaves_the_old_or_the_new(serve):
    daemon = serve(clients=team(alice={}))
    alice = Uploader(daemon, "alice")
    alice.load("first.op", op("a", 1) + op("b", 1))
    (first,) = alice.records()
    replaced = first.read_bytes()
    acknowledged = [1]

    def keep_loading():
        with rejected("UNAVAILABLE"):
            while True:
                factor = acknowledged[-1] + 1
                alice.load("ops.op", op("a", factor) + op("b", factor))
                acknowledged.append(factor)

    loader = threading.Thread(target=keep_loading)
    loader.start()
    eventually(lambda: len(acknowledged) > 3)
    daemon.process.kill()
    loader.join()
    daemon.stop()
    first.write_bytes(replaced)  # as if the kill had come before it was tidied away
    (first.parent / ".draft").write_bytes(replaced[:50])
    daemon.start()
    assert alice.factor("a") == alice.factor("b") in (acknowledged[-1], acknowledged[-1] + 1)
    alice.computectl("unload", "a")
    daemon.restart()
    assert (list(alice.uploads()), len(alice.records())) == (["b"], 1)


def test_a_record_that_cannot_be_read_is_listed_and_never_deleted(serve):
    damages = {
        "source": (lambda data: data[:-1] + b"?", "contents fail their checksum"),
        "header": (lambda data: data[:42] + b"?" + data[43:], "header fails its checksum"),
        "short": (lambda data: data[:-1], "wrong length"),
        "empty": (lambda data: b"", "cut short"),
        "newer": (lambda data: data[:16] + b"\2" + data[17:], "version 2"),
    }
    daemon = serve({"source.onnx": times(9)}, clients=team(alice={}))
    alice = Uploader(daemon, "alice")
    damaged = []
    for name, (damage, _) in damages.items():
        alice.load(f"{name}.onnx", times(2))
        record = alice.records()[-1]
        damaged.append((record, damage(record.read_bytes())))
    alice.load("whole.onnx", times(3))
    for record, data in damaged:
        record.write_bytes(data)

    daemon.restart()
    listed = alice.uploads()
    for name, (_, reason) in damages.items():
        assert listed[name]["state"] == "failed" and reason in listed[name]["reason"]
    with rejected("DATA_LOSS", "load it again"):
        alice.factor("source")
    alice.load("newer.onnx", times(4))
    for name in "source", "header":
        alice.computectl("unload", name)

    daemon.restart()
    assert alice.states() == {"short": "failed", "empty": "failed", "newer": "ready", "whole": "ready"}
    assert {data for _, data in damaged} <= {record.read_bytes() for record in alice.records()}


def test_a_record_is_laid_out_as_the_manual_says(client):
    def integer(value):
        return value.to_bytes(8, "little")

    def string(text):
        return integer(len(text) + 1) + text.encode() + b"\0"

    me = client()
    me.load("f.op", op("f"))
    source = op("f").encode()
    header = string(me.name) + string("f.op") + integer(1) + string("f") + integer(1)
    header += integer(len(source)) + hashlib.sha256(source).digest()
    start = b"computed upload\0" + integer(1) + integer(len(header)) + header
    (record,) = me.records()
    assert record.name == "000000000001-f.op.upload"
    assert record.read_bytes() == start + hashlib.sha256(start).digest() + source
