"""Weights that are not plain arrays in the model's own file: external ones, and sparse ones."""

import os
import shutil

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from harness import parse_model, rejected
from harness.kept import message_classes

X = {"x": np.float32([1, 2, 3, 4])}
W = np.float32([10, 20, 30, 40])
ADD = "(float[4] x) => (float[4] y) { y = Add(x, w) }"


def external(name, location, dims=(4,), **place):
    tensor = onnx.TensorProto(name=name, dims=dims, data_type=1, data_location=onnx.TensorProto.EXTERNAL)
    for key, value in {"location": location, **place}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def adding(location, **place):
    model = parse_model(ADD)
    model.graph.initializer.append(external("w", location, **place))
    return model


def scattered():
    """Files that make y = x + 111 W, from an initializer, a Constant and an odd offset in a sub-folder."""
    model = parse_model("(float[4] x) => (float[4] y) { y = Sum(x, a, b, c) }")
    model.graph.initializer.append(external("a", "a.bin"))
    model.graph.initializer.append(external("b", "./more/b c.bin", offset=3, length=16))
    constant = helper.make_node("Constant", [], ["c"], value=external("", "more/b c.bin", offset=19))
    model.graph.node.insert(0, constant)
    rest = b"pad" + (10 * W).tobytes() + (100 * W).tobytes() + b"tail"
    return {"model.onnx": model, "a.bin": W.tobytes(), "more/b c.bin": rest}


def sparse(name, values, indices, dims):
    values, indices = numpy_helper.from_array(np.float32(values), name), np.int64(indices)
    return helper.make_sparse_tensor(values, numpy_helper.from_array(indices), dims)


def adding_sparse(tensor):
    model = parse_model(ADD)
    model.graph.sparse_initializer.append(tensor)
    return model


def added(daemon, function):
    return (daemon.infer(function, X)["y"] - X["x"]).tolist()


def write_all(daemon, folder, files):
    for name, content in files.items():
        daemon.write(f"{folder}/{name}", content)


def upload(daemon, *parts):
    request = message_classes()["compute.v1.UploadRequest"]
    method = daemon.channel.stream_unary("/compute.v1.Compute/Upload")
    method(iter(request(**part).SerializeToString() for part in parts))


REFUSALS = {
    "parent": (adding("../../w.bin"), "inside the model's folder"),
    "detour": (adding("sub/../w.bin"), "inside the model's folder"),
    "absolute": (adding("/w.bin"), "inside the model's folder"),
    "link": (adding("out.bin"), "out.bin leads out"),
    "linked_folder": (adding("up/w.bin"), "up/w.bin leads out"),
    "pipe": (adding("pipe"), "not a regular file"),
    "folder": (adding("."), "not a regular file"),
    "missing": (adding("none.bin"), "cannot read none.bin"),
    "unnamed": (adding(""), "names no file"),
    "short": (adding("w.bin", offset=4), "16 bytes from offset 4 of w.bin, which has only 16"),
    "far": (adding("w.bin", offset=2**63 - 1, length=16), "which has only 16"),
    "negative": (adding("w.bin", offset=-4), "a number of bytes for its offset"),
    "wrong_length": (adding("w.bin", length=12), "needs 16 bytes"),
    "sparse_index": (adding_sparse(sparse("w", [1], [4], [4])), "index 4 is out of range"),
    "sparse_count": (adding_sparse(sparse("w", [1, 2], [0], [4])), "expected indices of i64[2]"),
}


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    daemon = serve_for_module({"flat.onnx": adding("w.bin"), "w.bin": W.tobytes()})
    write_all(daemon, "models/scattered/1", scattered())
    write_all(daemon, "models/alias/1", {"model.onnx": adding("link"), "w.bin": W.tobytes()})
    (daemon.folder / "models/alias/1/link").symlink_to(daemon.folder / "models/alias/1/w.bin")
    for name, (model, _) in REFUSALS.items():
        write_all(daemon, f"models/{name}/1", {"model.onnx": model, "w.bin": W.tobytes()})
    (daemon.folder / "models/link/1/out.bin").symlink_to("../../w.bin")
    (daemon.folder / "models/linked_folder/1/up").symlink_to("../..")
    os.mkfifo(daemon.folder / "models/pipe/1/pipe")
    daemon.computectl("reload")
    return daemon


def test_external_files_are_found_in_the_models_folder(daemon):
    assert added(daemon, "flat") == added(daemon, "alias") == W.tolist()
    assert added(daemon, "scattered") == (111 * W).tolist()


@pytest.mark.parametrize("name", REFUSALS)
def test_the_daemon_and_computectl_refuse_alike(daemon, name):
    phrase = REFUSALS[name][1]
    with rejected("INVALID_ARGUMENT", phrase):
        daemon.infer(name, X)
    assert phrase in daemon.computectl("load", f"models/{name}/1/model.onnx", expect=1).stderr


def test_a_function_keeps_its_weights_until_a_reload_finds_new_ones(serve):
    daemon = serve({"m.onnx": adding("w.bin"), "w.bin": W.tobytes()})
    with (daemon.folder / "models/w.bin").open("r+b") as file:
        file.write((2 * W).tobytes())
    assert added(daemon, "m") == W.tolist()
    daemon.computectl("reload")
    assert added(daemon, "m") == (2 * W).tolist()


def test_an_upload_brings_its_files_keeps_them_and_pays_for_them(serve):
    daemon = serve(clients={"all": {"anonymous": True, "upload_quota": "1MiB"}})
    write_all(daemon, "mine", scattered() | {"a.bin": W.tobytes() + bytes(600_000)})
    assert (daemon.run("mine/model.onnx", X)["y"] == X["x"] + 111 * W).all()
    daemon.computectl("load", "mine/model.onnx")
    shutil.copy(daemon.folder / "mine/model.onnx", daemon.folder / "mine/twin.onnx")
    assert "upload_quota" in daemon.computectl("load", "mine/twin.onnx", expect=1).stderr
    shutil.rmtree(daemon.folder / "mine")
    assert added(daemon.restart(), "model") == (111 * W).tolist()


def test_an_upload_has_only_the_files_that_came_with_it(daemon):
    model = {"file_name": "sent.onnx", "data": adding("w.bin").SerializeToString()}
    halves = [{"external_file": "w.bin", "data": W[:1].tobytes()}, {"data": (-W[1:]).tobytes()}]
    with rejected("INVALID_ARGUMENT", "w.bin did not come with the model"):
        upload(daemon, model)
    with rejected("INVALID_ARGUMENT", "w.bin came twice"):
        upload(daemon, model, *halves, *halves)
    with rejected("INVALID_ARGUMENT", "only a model"):
        upload(daemon, {"file_name": "ops.op"}, *halves)
    with rejected("INVALID_ARGUMENT", "index of its external files is damaged"):
        upload(daemon, model, {"data": b"\xff" * 8 + b"computed bundle\0"})
    upload(daemon, model, *halves)
    assert added(daemon, "sent") == [10, -20, -30, -40]


def test_a_subgraph_may_have_external_and_sparse_weights(daemon):
    model = parse_model(
        """(bool which, float[4] x) => (float[4] y) {
            y = If(which) <then_branch = yes () => (float[4] a) { a = Add(x, far) },
                           else_branch = no () => (float[4] b) { b = Add(x, few) }>
        }"""
    )
    yes, no = (attribute.g for attribute in model.graph.node[0].attribute)
    yes.initializer.append(external("far", "w.bin"))
    no.sparse_initializer.append(sparse("few", [7], [2], [4]))
    path = daemon.write("models/branches.onnx", model)
    for which, weights in (True, W), (False, [0, 0, 7, 0]):
        assert (daemon.run(path, X | {"which": np.array(which)})["y"] == X["x"] + weights).all()


def test_sparse_weights_are_filled_in(daemon):
    model = parse_model("(float[4] x) => (float[2,4] y) { y = Sum(x, flat, rows, none, c) }")
    model.graph.sparse_initializer.append(sparse("flat", [10, 20], [1, 6], [2, 4]))
    model.graph.sparse_initializer.append(sparse("rows", [300], [[1, 3]], [2, 4]))
    model.graph.sparse_initializer.append(sparse("none", [], [], [4]))
    model.graph.node.insert(
        0, helper.make_node("Constant", [], ["c"], sparse_value=sparse("", [5], [0], [4]))
    )
    daemon.computectl("load", daemon.write("sparse.onnx", model))
    assert added(daemon, "sparse") == [[5, 10, 0, 0], [5, 0, 20, 300]]
    vast = daemon.write("vast.onnx", adding_sparse(sparse("w", [1], [0], [2**40])))
    assert "save them as dense" in daemon.computectl("load", vast, expect=1).stderr


@pytest.mark.long
def test_a_model_past_2_gib_is_served_uploaded_and_stored(serve):
    rows, width = 600_000, 1024
    model = parse_model(
        f"(int64[n] ids) => (float[n,{width}] y) {{ row = Gather(table, ids) y = Add(row, bias) }}"
    )
    table_bytes = rows * width * 4
    model.graph.initializer.append(external("table", "w.bin", (rows, width), length=table_bytes))
    model.graph.initializer.append(external("bias", "w.bin", (width,), offset=table_bytes))
    daemon = serve()
    path = daemon.write("models/large/1/model.onnx", model)
    ids, ramp = np.int64([0, 300_000, rows - 1]), np.arange(width, dtype=np.float32)
    with (path.parent / "w.bin").open("wb") as file:  # with holes, to spare the disk
        for row in [*ids, rows]:
            file.seek(row * width * 4)
            file.write((ramp + np.float32(row)).tobytes())
    expected = 2 * ramp + ids[:, None] + rows

    daemon.computectl("reload")
    assert (daemon.infer("large", {"ids": ids})["y"] == expected).all()
    folder = path.parents[1].rename(daemon.folder / "large")
    daemon.computectl("reload")
    daemon.computectl("load", folder / "1/model.onnx")
    shutil.rmtree(folder)
    assert (daemon.restart().infer("model", {"ids": ids})["y"] == expected).all()
