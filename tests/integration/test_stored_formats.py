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
    shutil.copytree(sample, daemon.folder / place, dirs_exist_ok=True)
    daemon.start()


@opens("uploads_version_1")
def uploads(daemon, sample):
    restart_with(daemon, sample, "state/uploads")
    alice = Member(daemon, "alice")
    for function in "my model", "triple":
        assert alice.infer(function, {"x": np.float32([1, 2])})["y"].tolist() == [3, 6]
    assert "ops.op:3" in alice.computectl("explain", "row_sum", "a=f32[4,4]", "--stage", "schedule").stdout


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
    assert admin.query("cache", "import", sample)["kernels_added"] == 2
    assert [kernel["label"] for kernel in admin.query("cache", "list")["kernels"]][-2:] == ["foreign"] * 2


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
