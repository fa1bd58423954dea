"""Stored things keep opening: a sample of each format, as an earlier release wrote it."""

import json
import shutil

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from compute_client import connect
from contracts import STORED
from harness import assert_near
from harness.team import Member, entries

OPENERS = {}


def opens(sample):
    def register(function):
        OPENERS[sample] = function
        return function

    return register


@pytest.fixture(scope="module")
def daemon(serve_for_module, no_client_settings):
    return serve_for_module(clients=entries(alice={}, admin={"admin": True}))


def restart_with(daemon, sample, place):
    daemon.stop()
    shutil.rmtree(daemon.folder / place, ignore_errors=True)
    shutil.copytree(sample, daemon.folder / place)
    daemon.start()


@opens("uploads_version_1")
def uploads(daemon, sample):
    restart_with(daemon, sample, "state/uploads")
    alice = Member(daemon, "alice")
    for function in "my model", "triple":
        assert alice.infer(function, {"x": np.float32([1, 2])})["y"].tolist() == [3, 6]
    assert "ops.op:3" in alice.computectl("explain", "row_sum", "a=f32[4,4]", "--stage", "schedule").stdout


@opens("bundle_version_1")
def upload_with_external_files(daemon, sample):
    restart_with(daemon, sample, "state/uploads")
    assert Member(daemon, "alice").infer("bundled", {"x": np.float32([1, 2])})["y"].tolist() == [111, 222]


@opens("records_version_1.json")
def tuning_records(daemon, sample):
    """The daemon keeps them in the format that it exports."""
    daemon.stop()
    daemon.write("state/tuning/client-alice.json", sample.read_text())
    daemon.start()
    admin = Member(daemon, "admin")
    admin.computectl("records", "import", sample)
    for member in Member(daemon, "alice"), admin:
        exported = json.loads(member.computectl("records", "export").stdout)
        assert exported["records"] == json.loads(sample.read_text())["records"]


@opens("cache_version_1.bin")
def exported_cache(daemon, sample):
    admin = Member(daemon, "admin")
    admin.computectl("cache", "clear")
    assert admin.query("cache", "import", sample)["kernels_added"] == 2
    assert [kernel["label"] for kernel in admin.query("cache", "list")["kernels"]][-2:] == ["foreign"] * 2


@opens("kernels_version_1")
def kernel_cache(daemon, sample):
    """These are the export's kernels. An import would replace any that the daemon could not read."""
    restart_with(daemon, sample, "state/kernels")
    report = Member(daemon, "admin").query("cache", "import", STORED / "cache_version_1.bin")
    assert (report["kernels_added"], report["kernels_present"]) == (0, 2)


def texts(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@opens("dump_version_1")
def dump_and_reports(daemon, sample):
    """Other programs read these too, so they are also written as they were."""
    folder, x = daemon.folder, np.float32([1, -0.2, 3e10])
    inputs = daemon.input_arguments({"x": x})
    Member(daemon, "alice").computectl("run", sample / "steps.op", *inputs, "--dump", "dump")
    assert texts(folder / "dump") == texts(sample / "dump")
    shutil.copytree(sample / "other", folder / "other")
    sides = ["--truth_value_dir", "dump", "--test_value_dir", "other"]
    daemon.computectl("compare", *sides, "-o", "reports", expect=1)
    assert texts(folder / "reports") == texts(sample / "reports")


def weights(path):
    return numpy_helper.to_array(onnx.load(path).graph.initializer[0])


@opens("training_version_1")
def checkpoint(daemon, sample):
    """It was made after one epoch, and trained.onnx after two. Each client goes on from it."""
    folder = shutil.copytree(sample, daemon.folder / "training")
    files = [folder / "model.onnx", f"x={folder}/x.npy", "--labels", folder / "labels.npy"]
    options = ["--batch", 4, "--lr", 0.1, "--epochs", 2, "--checkpoint", folder / "checkpoint"]
    report = Member(daemon, "alice").query("train", *files, *options, "-o", folder / "out.onnx")
    assert [epoch["epoch"] for epoch in report["epochs"]] == [2]
    assert_near(weights(folder / "out.onnx"), weights(sample / "trained.onnx"))

    shutil.copy(sample / "checkpoint", folder)
    with (
        connect(daemon.address, token="alice") as client,
        client.load(folder / "model.onnx").trainer(
            learning_rate=0.1, checkpoint=folder / "checkpoint"
        ) as trainer,
    ):
        history = trainer.fit(
            np.load(folder / "x.npy"), np.load(folder / "labels.npy"), epochs=2, batch_size=4
        )
        trainer.save(folder / "python.onnx")
    assert [epoch.number for epoch in history] == [2]
    assert_near(weights(folder / "python.onnx"), weights(sample / "trained.onnx"))


@pytest.mark.parametrize("sample", sorted(OPENERS))
def test_a_sample_opens(daemon, sample):
    OPENERS[sample](daemon, STORED / sample)


def test_no_sample_is_left_out():
    opened_by_unit_tests = {"state_version_1.checkpoint"}
    assert {path.name for path in STORED.iterdir()} == OPENERS.keys() | opened_by_unit_tests
