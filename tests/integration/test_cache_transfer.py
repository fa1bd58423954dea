"""computectl cache export and import."""

import hashlib
import random
import struct

import numpy as np

from contracts import STORED
from harness import parse_model, rejected
from harness.team import Member, entries

MODELS = {"m.onnx": parse_model("(float[n,8] x) => (float[n,8] y) { s = Softmax(x)\n y = Relu(s) }")}
X = {"x": np.ones((3, 8), np.float32)}
SAMPLE = STORED / "cache_version_1.bin"


def archive(binaries, version=1):
    """As docs/monitoring.md describes it."""
    file = b"computed cache\r\n" + struct.pack("<q", version)
    for binary in binaries:
        record = hashlib.sha256(binary).digest() + struct.pack("<q", 7) + b"foreign" + binary
        file += struct.pack("<q", len(record)) + record + hashlib.sha256(record).digest()
    return file + struct.pack("<qq", 0, len(binaries))


def import_bytes(daemon, contents):
    return tuple(daemon.query("cache", "import", daemon.write("in.cache", contents)).values())


def test_a_second_daemon_compiles_no_kernel(serve):
    first, second = serve(MODELS), serve(MODELS)
    answer = first.infer("m", X)["y"]
    kernels = first.query("status")["kernels_compiled"]
    assert kernels > 0 and first.query("cache", "export", "warm.cache") == {"kernels": kernels}
    assert import_bytes(second, SAMPLE) == (2, 0, 0)
    assert import_bytes(second, first.folder / "warm.cache") == (kernels, 0, 0)
    assert (second.infer("m", X)["y"] == answer).all()
    assert second.query("status")["kernels_compiled"] == 0
    assert import_bytes(second, first.folder / "warm.cache") == (0, kernels, 0)
    assert "did ImportCache" in second.log


def test_kernels_for_another_target_are_not_used(serve):
    first, second = serve(MODELS), serve(MODELS, devices=[{"backend": "cpu", "isa": "generic"}])
    answer = first.infer("m", X)["y"]
    first.computectl("cache", "export", "warm.cache")
    assert import_bytes(second, first.folder / "warm.cache")[0] > 0
    assert np.allclose(second.infer("m", X)["y"], answer)
    assert second.query("status")["cache_hits"] == 0


def test_a_file_comes_back_the_same_however_it_is_cut(serve):
    daemon = serve()
    assert archive([b"one", b"two"]) == SAMPLE.read_bytes()
    send = daemon.channel.stream_unary("/compute.v1.Compute/ImportCache")
    assert send(b"\x0a\x01" + bytes([byte]) for byte in SAMPLE.read_bytes()) == b"\x08\x02"
    daemon.computectl("cache", "clear")
    large = archive([random.Random(size).randbytes(size) for size in (3 << 20, 0, 700_000, 1 << 20)])
    assert import_bytes(daemon, large) == (4, 0, 0)
    stream = daemon.channel.unary_stream("/compute.v1.Compute/ExportCache")(b"")
    assert len(next(stream)) < (1 << 20) + 16
    stream.cancel()
    daemon.computectl("cache", "export", "out.cache")
    assert (daemon.folder / "out.cache").read_bytes() == large


def test_an_import_displaces_nothing(serve):
    daemon = serve(MODELS, cache={"max_size": "1MiB"})
    daemon.infer("m", X)
    own = [kernel["key"] for kernel in daemon.query("cache", "list")["kernels"]]
    assert import_bytes(daemon, archive([bytes([byte]) * 400_000 for byte in range(4)])) == (2, 0, 2)
    assert [kernel["key"] for kernel in daemon.query("cache", "list")["kernels"]][:-2] == own


def test_bad_files_are_refused(serve):
    daemon = serve()
    good = SAMPLE.read_bytes()
    for contents, phrase, kernels in [
        (b"", "expected a file from", 0),
        (b"x" * 100, "expected a file from", 0),
        (archive([b"one"], version=2), "format version 2", 0),
        (good.replace(b"one", b"One"), "is damaged after 0 kernels", 0),
        (good[:24] + b"\xff" * 16, "is damaged", 0),
        (good[:-30], "is cut short after 1 kernels", 1),
        (good[:24] + good[-16:], "is damaged", 1),
        (good + b"\n", "past its end", 2),
    ]:
        assert phrase in daemon.computectl("cache", "import", daemon.write("bad", contents), expect=1).stderr
        assert len(daemon.query("cache", "list")["kernels"]) == kernels


def test_it_is_for_admins_and_a_failure_leaves_the_old_file(serve):
    alice = Member(serve(clients=entries(alice={"native_kernels": True})), "alice")
    old = alice.daemon.write("out/old.cache", "old")
    assert "admin: true" in alice.refusal("cache", "export", old)
    assert old.read_text() == "old" and list(old.parent.iterdir()) == [old]
    with rejected("PERMISSION_DENIED"):
        alice.daemon.channel.stream_unary("/compute.v1.Compute/ImportCache")(
            iter([b""]), metadata=alice.metadata
        )
