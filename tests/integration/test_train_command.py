"""`computectl train`: its data, its files, and what it survives."""

import gzip
import json
import os
import pty
import signal
import subprocess
from contextlib import contextmanager, suppress

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from harness import BUILD, Daemon, assert_near, eventually, parse_model, random_array, reference_outputs
from harness.faults import worker_pid

ROWS = 40
WEIGHTS = {"w": random_array(12, 3) / 4, "b": np.zeros(3, np.float32)}
PIXELS = np.random.default_rng(0).integers(0, 256, (ROWS, 3, 4), np.uint8)
IMAGES = PIXELS.reshape(ROWS, 1, 3, 4).astype(np.float32) / 255
LABELS = np.arange(ROWS) % 3
SIGNATURE = "(float[n,1,3,4] x) => (float[n,3] y)"
LINEAR = parse_model(SIGNATURE + "{ f = Flatten(x) y = Gemm(f, w, b) }", WEIGHTS)
DROPPING = parse_model(
    SIGNATURE + "{ f = Flatten(x) d = Dropout(f, ratio) y = Gemm(d, w, b) }",
    WEIGHTS | {"ratio": np.float32(0.25)},
)
COMMAND = ["train", "m.onnx", "x=x.npy", "--labels", "y.npy", "-o", "out.onnx", "--batch", "16"]


@pytest.fixture(scope="module")
def shared(serve_for_module):
    return serve_for_module(limits={"shutdown_grace": "200ms"})


@pytest.fixture
def daemon(shared):
    for path in shared.folder.glob("out.*"):
        path.unlink()
    shared.write("m.onnx", LINEAR)
    save(shared, x=IMAGES, y=LABELS)
    return shared


def save(daemon, **arrays):
    for name, array in arrays.items():
        np.save(daemon.folder / f"{name}.npy", array)


def output(daemon):
    return (daemon.folder / "out.onnx").read_bytes()


def train(daemon, *options):
    daemon.computectl(*COMMAND, *options)
    return output(daemon)


def refusal(daemon, *options, expect=1):
    return daemon.computectl(*COMMAND, *options, expect=expect).stderr


def weights_of(file):
    return {each.name: numpy_helper.to_array(each) for each in onnx.load_from_string(file).graph.initializer}


def cross_entropy(logits, labels):
    return np.mean(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(labels)), labels])


def idx(array, code):
    return bytes([0, 0, code, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


# ---- Learning ----


@pytest.mark.parametrize(("optimizer", "loss"), [("adam", "cross-entropy"), ("sgd", "mse")])
def test_it_takes_the_steps_that_numpy_does(daemon, optimizer, loss):
    x, targets = IMAGES.reshape(ROWS, -1).astype(float), np.eye(3)[LABELS]
    save(daemon, y=targets if loss == "mse" else LABELS)
    options = ["--optimizer", optimizer, "--loss", loss, "--lr", 0.05, "--batch", ROWS, "--epochs", 3]
    epochs = daemon.query(*COMMAND, *options)["epochs"]

    x, both = np.c_[x, np.ones(ROWS)], np.r_[WEIGHTS["w"], [WEIGHTS["b"]]].astype(float)
    first = second = 0
    for step, epoch in enumerate(epochs, 1):
        y = x @ both
        if loss == "mse":
            assert epoch["loss"] == pytest.approx(np.mean((y - targets) ** 2), 1e-4)
            assert "accuracy" not in epoch
            first = 0.9 * first + x.T @ (2 * (y - targets) / y.size)
            both -= 0.05 * first
        else:
            assert epoch["loss"] == pytest.approx(cross_entropy(y, LABELS), 1e-4)
            assert epoch["accuracy"] == pytest.approx(np.mean(y.argmax(1) == LABELS))
            gradient = x.T @ (np.exp(y) / np.exp(y).sum(1, keepdims=True) - targets) / ROWS
            first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
            both -= 0.05 * first / (1 - 0.9**step) / (np.sqrt(second / (1 - 0.999**step)) + 1e-8)
    assert len(epochs) == 3
    assert_near(weights_of(output(daemon))["w"], both[:-1])


def test_an_epoch_takes_each_row_once_in_the_seeds_order(daemon):
    [epoch] = daemon.query(*COMMAND, "--lr", 1e-12)["epochs"]
    logits = reference_outputs(LINEAR, {"x": IMAGES})["y"]
    assert epoch["loss"] == pytest.approx(cross_entropy(logits, LABELS), 1e-5)
    assert train(daemon, "--seed", 1) == train(daemon, "--seed", 1) != train(daemon, "--seed", 2)


def test_the_test_data_measures_the_saved_model(daemon):
    daemon.write("m.onnx", DROPPING)
    save(daemon, tx=IMAGES[:21], ty=LABELS[:21])
    options = ["--epochs", 2, "--test", "x=tx.npy", "--test-labels", "ty.npy"]
    report = daemon.query(*COMMAND, *options)
    tested = output(daemon)
    logits = reference_outputs(onnx.load_from_string(tested), {"x": IMAGES[:21]})["y"]
    assert report["epochs"][1]["test_loss"] == pytest.approx(cross_entropy(logits, LABELS[:21]), 1e-4)
    assert report["epochs"][1]["test_accuracy"] == pytest.approx(np.mean(logits.argmax(1) == LABELS[:21]))
    assert (report["devices"], report["weights"]) == (["cpu:0"], 39)
    assert train(daemon, "--epochs", 2) == tested


def test_a_terminal_shows_progress(daemon):
    keyboard, screen = pty.openpty()
    with running(daemon, stderr=screen) as process:
        printed, _ = process.communicate()
    os.close(screen)
    shown = b""
    with suppress(OSError):
        while True:
            shown += os.read(keyboard, 65536)
    os.close(keyboard)
    assert b"\repoch 1 of 1: 16 of 40 rows, loss " in shown
    assert printed.startswith("epoch 1 of 1  loss ")
    assert printed.endswith("saved out.onnx: 39 weights, trained on cpu:0\n")


# ---- Data ----


def test_each_form_of_the_data_trains_alike(daemon):
    expected = train(daemon)
    for images, labels in [
        (PIXELS, LABELS.astype(np.uint8)),
        (IMAGES.reshape(ROWS, 12).astype(">f8"), LABELS.astype(np.int16)[:, None]),
        (np.asfortranarray(IMAGES), LABELS.astype(float)),
    ]:
        save(daemon, x=images, y=labels)
        assert train(daemon) == expected

    pixels = idx(PIXELS, 8)
    daemon.write("x.npy", gzip.compress(pixels[:100]) + gzip.compress(pixels[100:]))
    daemon.write("y.npy", idx(LABELS.astype(">i4"), 12))
    assert "divided by 255" in daemon.computectl(*COMMAND).stderr
    assert output(daemon) == expected


def test_several_inputs_from_one_archive(daemon):
    graph = """(float[n,12] a, int32[n] row) => (float[n,3] y) {
        p = MatMul(a, w) e = Gather(t, row) y = Add(p, e) }"""
    daemon.write("m.onnx", parse_model(graph, {"w": WEIGHTS["w"], "t": np.zeros((3, 3), np.float32)}))
    np.savez(daemon.folder / "d.npz", a=IMAGES, row=(LABELS + 1) % 3, labels=LABELS)
    command = [
        "train",
        "m.onnx",
        "row=d.npz",
        "--labels",
        "d.npz",
        "-o",
        "out.onnx",
        "--lr",
        0.2,
        "--epochs",
        8,
    ]
    assert '"a" has no data' in daemon.computectl(*command, expect=1).stderr
    assert daemon.query(*command, "a=d.npz", "--batch", 20)["epochs"][-1]["accuracy"] == 1


def changed(array, row, value):
    array = array.astype(type(value) if array.ndim == 1 else array.dtype)
    array[row] = value
    return array


@pytest.mark.parametrize(
    ("name", "content", "phrase"),
    [
        (
            "y",
            changed(LABELS, 17, 3),
            "y.npy: row 17 (counting from 0) holds 3; expected a label in the range 0 to 2",
        ),
        ("y", changed(LABELS, 39, -1), "row 39 (counting from 0) holds -1"),
        ("y", changed(LABELS, 5, 0.5), "or --loss mse"),
        ("y", np.eye(3)[LABELS], "argmax"),
        ("y", LABELS[1:], "y.npy has 39 rows, but x.npy has 40"),
        ("x", changed(IMAGES, 23, np.nan), "x.npy: row 23 (counting from 0) holds a NaN"),
        ("x", IMAGES.swapaxes(2, 3), 'expected f32[any, 1, 3, 4] for the input "x", got f32[40, 1, 4, 3]'),
        ("x", IMAGES[:0], "a row for each example"),
        ("x", idx(PIXELS, 8)[:-1], "needs 480 bytes, but it holds 479"),
        ("x", idx(PIXELS, 8)[:9], "inside its header"),
        ("x", gzip.compress(idx(PIXELS, 8))[:-3], "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_is_named_and_overwrites_nothing(daemon, name, content, phrase):
    daemon.write("out.onnx", "earlier")
    if isinstance(content, bytes):
        daemon.write(f"{name}.npy", content)
    else:
        save(daemon, **{name: content})
    assert phrase in refusal(daemon)
    assert [path.read_text() for path in daemon.folder.glob("out.*")] == ["earlier"]


def test_labels_are_checked_where_the_model_does_not_count_its_classes(daemon):
    model = onnx.ModelProto.FromString(LINEAR.SerializeToString())
    model.graph.output[0].type.tensor_type.ClearField("shape")
    daemon.write("m.onnx", model)
    save(daemon, y=changed(LABELS, 17, 3))
    assert "row 17 " in refusal(daemon)


def test_a_model_that_fixes_its_batch_trains_alike(daemon):
    expected = weights_of(train(daemon))
    model = onnx.ModelProto.FromString(LINEAR.SerializeToString())
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = 1
    daemon.write("m.onnx", model)
    assert_near(weights_of(train(daemon))["w"], expected["w"])


def test_a_diverging_training_keeps_its_checkpoint(daemon):
    save(daemon, y=np.eye(3)[LABELS])
    options = [
        "--optimizer",
        "sgd",
        "--loss",
        "mse",
        "--batch",
        ROWS,
        "--lr",
        1e6,
        "--checkpoint",
        "out.kept",
    ]
    earlier, checkpoint = train(daemon, *options), (daemon.folder / "out.kept").read_bytes()
    assert "the loss is" in refusal(daemon, *options, "--epochs", 50)
    assert (output(daemon), (daemon.folder / "out.kept").read_bytes()) == (earlier, checkpoint)


@pytest.mark.parametrize(
    "options",
    ["--epochs 0", "--batch 1.5", "--lr 0", "--lr fast", "--momentum 0.5", "--loss hinge", "--test x=x.npy",
     "--optimizer sgd --momentum 1", "--checkpoint-every often", "--device cpu:0 --devices cpu:0"],
)  # fmt: skip
def test_bad_options(daemon, options):
    assert options.split()[-2] in refusal(daemon, *options.split(), expect=2)


# ---- Files ----


@pytest.mark.parametrize(
    ("option", "path", "phrase"),
    [
        ("-o", "absent/out.onnx", "cannot write absent/out.onnx"),
        ("-o", "models", "it is a folder"),
        ("-o", "./y.npy", "holds data"),
        ("--checkpoint", "absent/c", "cannot write absent/c"),
        ("--checkpoint", "./out.onnx", "different files"),
    ],
)
def test_a_bad_destination_is_found_before_the_daemon_is_asked(daemon, option, path, phrase):
    assert phrase in refusal(daemon, option, path, "--address", f"unix:{daemon.folder}/absent.sock")


def test_the_saved_model_differs_only_in_its_weights(daemon):
    model = onnx.ModelProto.FromString(DROPPING.SerializeToString())
    model.doc_string = model.graph.initializer[0].doc_string = "kept"
    onnx.helper.set_model_props(model, {"author": "someone"})
    daemon.write("m.onnx", model)
    whole = train(daemon)
    trained = onnx.load_from_string(whole)
    for old, new in zip(model.graph.initializer[:2], trained.graph.initializer, strict=False):
        assert old.raw_data != new.raw_data
        new.raw_data = old.raw_data
    assert trained == model
    assert (daemon.folder / "out.onnx").stat().st_mode == (daemon.folder / "m.onnx").stat().st_mode

    onnx.save(
        model, daemon.folder / "m.onnx", save_as_external_data=True, location="out.data", size_threshold=0
    )
    assert onnx.load_from_string(train(daemon)) == onnx.load_from_string(whole)


# ---- Resuming ----

LONG = ["--epochs", 200]  # a pipe that nobody reads holds it up before the end


@contextmanager
def running(daemon, *options, stderr=subprocess.PIPE):
    command = [BUILD / "bin/computectl", *COMMAND, *map(str, options), "--address", daemon.address]
    environment = {**os.environ, "XDG_CONFIG_HOME": str(daemon.folder)}
    with subprocess.Popen(
        command,
        cwd=daemon.folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
        pipesize=4096,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def interrupt(daemon):
    with running(daemon, *LONG) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        _, complaint = process.communicate()
    assert process.returncode == 1
    assert "the same command resumes from out.onnx.checkpoint" in complaint
    assert not (daemon.folder / "out.onnx").exists()
    return daemon.folder / "out.onnx.checkpoint"


def test_an_interrupted_training_ends_as_an_unbroken_one(daemon):
    daemon.write("m.onnx", DROPPING)
    checkpoint = interrupt(daemon)
    resumed, ending = daemon.query(*COMMAND, *LONG), output(daemon)
    assert not checkpoint.exists()
    unbroken = daemon.query(*COMMAND, *LONG)
    assert resumed["resumed_at_step"] > unbroken["resumed_at_step"] == 0
    assert output(daemon) == ending
    first = resumed["epochs"][0]
    assert first["loss"] == unbroken["epochs"][first["epoch"] - 1]["loss"]


def test_a_kept_checkpoint_takes_more_epochs(daemon):
    train(daemon, "--epochs", 2, "--checkpoint", "out.kept")
    assert "past --epochs 1" in refusal(daemon, "--checkpoint", "out.kept")
    assert train(daemon, "--epochs", 3, "--checkpoint", "out.kept") == train(daemon, "--epochs", 3)


def test_another_trainings_checkpoint_is_refused_and_kept(daemon):
    checkpoint = interrupt(daemon)
    saved = checkpoint.read_bytes()

    def assert_refused(phrase, *options):
        before = checkpoint.read_bytes()
        complaint = refusal(daemon, *LONG, *options)
        assert "cannot resume from out.onnx.checkpoint" in complaint
        assert phrase in complaint
        assert checkpoint.read_bytes() == before

    assert_refused("--lr 0.001", "--lr", 0.002)
    assert_refused("--batch 16", "--batch", 8)
    assert_refused("--seed 0", "--seed", 1)
    assert_refused("adam", "--optimizer", "sgd")
    save(daemon, y=changed(LABELS, 0, 1))
    assert_refused("other data")
    daemon.write("m.onnx", DROPPING)
    assert_refused("another model")
    for damaged, phrase in [
        (saved[:-1], "damaged"),
        (b"", "not made by"),
        (saved[:20] + b"\2" + saved[21:], "version 2"),
    ]:
        checkpoint.write_bytes(damaged)
        assert_refused(phrase)


def kill_worker(daemon):
    os.kill(worker_pid(daemon), signal.SIGKILL)


def kill_daemon(daemon):
    daemon.process.kill()
    daemon.stop()
    daemon.start()


@pytest.mark.parametrize(
    "upset",
    [
        kill_worker,
        pytest.param(kill_daemon, marks=pytest.mark.long),
        pytest.param(Daemon.restart, marks=pytest.mark.long),
    ],
)
def test_it_resumes_by_itself(daemon, upset):
    daemon.write("m.onnx", DROPPING)
    checkpoint = daemon.folder / "out.onnx.checkpoint"
    with running(daemon, *LONG, "--json", "--checkpoint-every", "5ms") as process:
        eventually(checkpoint.exists)
        upset(daemon)
        printed, said = process.communicate()
    assert process.returncode == 0, said[-500:]
    assert "resuming from out.onnx.checkpoint" in said
    assert [epoch["epoch"] for epoch in json.loads(printed)["epochs"]] == list(range(1, LONG[1] + 1))
    assert output(daemon) == train(daemon, *LONG)
