"""What is stored stays whole through a full disk, a lack of descriptors, a kill and an upgrade."""

import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import numpy as np
import pytest

from harness import BUILD, Daemon, eventually, rejected
from harness.faults import worker_pid
from harness.kept import KeptTensors, message_classes
from harness.pressure import limited_files, open_files

RECORDS = 100


def upload(daemon, edition):
    """Two functions in a file that takes a while to write. Both multiply by its edition."""
    ops = (f"op {name}(x: f32[n]) -> (y: f32[n]) {{ y[i] = x[i] * {edition} }}\n" for name in "ab")
    KeptTensors(daemon).upload("ops.op", "".join(ops).ljust(200_000).encode())


def factor(daemon, name):
    return int(KeptTensors(daemon).call(name, {"x": np.float32([1, 1])})["y"][0])


def uploaded_edition(daemon):
    [edition] = {factor(daemon, name) for name in "ab"}
    return edition


def records_file(edition, version=1):
    record = {"target": "cpu:other", "shape": "f32[2]", "picks": {"tile": f"{edition}x1/1"}, "speedup": 2}
    records = [record | {"op": f"{i + 1:016x}"} for i in range(RECORDS)]
    return json.dumps({"format": "computed tuning records", "version": version, "records": records}).encode()


def save_records(daemon, edition):
    request = message_classes()["compute.v1.ImportRecordsRequest"](file=records_file(edition))
    daemon.channel.unary_unary("/compute.v1.Compute/ImportRecords")(request.SerializeToString())


def saved_edition(daemon):
    records = json.loads(daemon.computectl("records", "export").stdout)["records"]
    [tile] = {record["picks"]["tile"] for record in records}
    assert len(records) == RECORDS
    return int(tile.partition("x")[0])


def store(daemon, edition):
    upload(daemon, edition)
    save_records(daemon, edition)


def editions(daemon):
    return uploaded_edition(daemon), saved_edition(daemon)


def stored_files(daemon):
    folders = (daemon.folder / daemon.settings["state_dir"] / name for name in ("uploads", "tuning"))
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "small", tmp_path]).returncode:
        pytest.skip("only root can mount a small disk")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_full_disk_keeps_the_old_and_takes_the_new_once_there_is_room(small_disk, serve):
    daemon = serve(state_dir=str(small_disk))
    store(daemon, 2)
    filler = small_disk / "filler"
    filler.write_bytes(bytes(shutil.disk_usage(small_disk).free))
    for write in upload, save_records:
        with rejected("RESOURCE_EXHAUSTED", "No space"):
            write(daemon, 3)
    assert editions(daemon) == editions(daemon.restart()) == (2, 2)
    filler.unlink()
    store(daemon, 4)
    assert editions(daemon.restart()) == (4, 4)
    assert len(stored_files(daemon)) == 2


def succeeds(work, *arguments):
    try:
        work(*arguments)
    except grpc.RpcError as error:
        assert error.code().name == "RESOURCE_EXHAUSTED" and "open files" in error.details()
        return False
    return True


def test_each_step_of_a_write_may_lack_a_descriptor(serve):
    daemon = serve()
    store(daemon, 1)
    kept = {upload: 1, save_records: 1}
    for room in itertools.count():
        edition, free = room + 2, sorted(set(range(1000)) - open_files(daemon))
        with limited_files(daemon, free[room]):
            kept |= {write: edition for write in kept if succeeds(write, daemon, edition)}
        assert saved_edition(daemon) == kept[save_records]
        if set(kept.values()) == {edition}:
            break
    assert room > 1 and editions(daemon) == editions(daemon.restart()) == (edition, edition)


@pytest.mark.long
def test_a_worker_that_dies_while_descriptors_are_short_comes_back(serve):
    daemon = serve()
    store(daemon, 2)
    assert factor(daemon, "a") == 2
    worker = worker_pid(daemon)
    with limited_files(daemon, 3):
        os.kill(worker, signal.SIGKILL)
        eventually(lambda: not daemon.client.is_server_ready())
        with rejected("UNAVAILABLE", "open files"):
            factor(daemon, "a")
    eventually(daemon.client.is_server_ready)
    assert editions(daemon) == (2, 2)


@pytest.mark.parametrize("kills", [2, pytest.param(30, marks=pytest.mark.long)])
def test_a_kill_at_any_moment_leaves_the_last_write_or_the_next(serve, kills):
    def keep_writing(write, edition):
        with suppress(grpc.RpcError):
            while True:
                write(daemon, edition + 1)
                edition += 1
        return edition

    daemon = serve()
    store(daemon, 1)
    found = 1, 1
    for _ in range(kills):
        with ThreadPoolExecutor() as pool:
            writers = pool.map(keep_writing, (upload, save_records), found)
            time.sleep(random.uniform(0.02, 0.3))
            daemon.process.kill()
            acknowledged = list(writers)
        assert daemon.stop() == -signal.SIGKILL
        found = editions(daemon.start())
        assert all(now - last in (0, 1) for now, last in zip(found, acknowledged, strict=True))
        assert len(stored_files(daemon)) == 2
    assert "passed over" not in daemon.log


def install(source, program):
    """As a package manager does: beside the old file, and then over it."""
    shutil.copy(source, program.with_suffix(".new"))
    program.with_suffix(".new").replace(program)


def test_an_upgrade_over_a_running_daemon(tmp_path):
    daemon = Daemon(limits={"tensor_lease": "77s"})
    daemon.program = tmp_path / "computed"
    install(BUILD / "bin/computed", daemon.program)
    with daemon:
        store(daemon, 2)
        install(shutil.which("false"), daemon.program)  # the old daemon must never start the new program
        store(daemon, 3)
        worker = worker_pid(daemon)
        os.kill(worker, signal.SIGKILL)
        daemon.computectl("reload")
        assert editions(daemon) == (3, 3) and worker_pid(daemon) != worker
        assert daemon.query("status")["kernels_compiled"] > 0

        before = stored_files(daemon), daemon.config_path.read_bytes()
        install(BUILD / "bin/computed", daemon.program)
        assert editions(daemon.restart()) == (3, 3)
        assert daemon.query("status")["kernels_compiled"] == 0
        assert (stored_files(daemon), daemon.config_path.read_bytes()) == before


def test_state_of_a_later_version_is_reported_and_left_untouched(serve):
    daemon = serve()
    store(daemon, 2)
    daemon.stop()
    for path, data in stored_files(daemon).items():
        path.write_bytes(
            records_file(2, version=2) if path.suffix == ".json" else data[:16] + b"\2" + data[17:]
        )
    daemon.write("state/uploads/of-a-later-kind", "kept")
    later = stored_files(daemon)
    assert "records are of version 2" in daemon.start().log
    assert "version 2" in daemon.computectl("models").stdout
    with rejected("FAILED_PRECONDITION", "later version"):
        save_records(daemon, 3)
    daemon.computectl("records", "clear")
    assert stored_files(daemon.restart()) == later
