"""The files that `computectl run` reads tensors from, as NumPy and ONNX save them."""

import io
import zipfile

import numpy as np
import pytest
from numpy.lib import format as npy
from onnx import TensorProto, helper, numpy_helper

from harness import parse_model, random_array

A, B = random_array(2, 3, 4), random_array(2, 3, 4, seed=1)
MIXED = {"flag": np.bool_([True, False]), "half": np.float16([0.5, -3]), "count": np.array(-7, np.int64)}


@pytest.fixture(scope="module")
def daemon(serve_for_module):
    difference = "(float[2,3,4] a, float[2,3,4] b) => (float[2,3,4] y) { y = Sub(a, b) }"
    mixed = """(bool[2] flag, float16[2] half, int64 count) => (float16[2] y) {
        other = Cast<to=10>(count)
        y = Where(flag, half, other)
    }"""
    daemon = serve_for_module({"sub.onnx": parse_model(difference), "mixed.onnx": parse_model(mixed)})
    np.save(daemon.folder / "b.npy", B)
    return daemon


def run(daemon, function, *operands):
    daemon.computectl("run", function, *operands, "-o", "out")
    return np.load(daemon.folder / "out/y.npy")


def npy_bytes(array, version=None):
    file = io.BytesIO()
    npy.write_array(file, array, version, allow_pickle=True)
    return file.getvalue()


def npz_bytes(save=np.savez, **arrays):
    file = io.BytesIO()
    save(file, **arrays)
    return file.getvalue()


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_in_every_version_and_order(daemon, version):
    daemon.write("a.npy", npy_bytes(np.asfortranarray(A.astype(">f4")), version))
    assert (run(daemon, "sub", "a=a.npy", "b=b.npy") == A - B).all()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_gives_inputs_by_name(daemon, save):
    daemon.write("both.npz", npz_bytes(save, b=np.asfortranarray(B), a=A.astype(">f4")))
    daemon.write("one.npz", npz_bytes(save, arr_0=A))
    assert (run(daemon, "sub", "both.npz") == A - B).all()
    assert (run(daemon, "sub", "a=one.npz", "b=both.npz") == A - B).all()
    assert (run(daemon, "sub", "a=both.npz:b", "b=both.npz:a") == B - A).all()


def test_npz_with_zip64_records_throughout(daemon, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1)
    archive = npz_bytes(np.savez_compressed, **MIXED)
    assert b"PK\6\6" in archive
    assert run(daemon, "mixed", daemon.write("large.npz", archive)).tolist() == [0.5, -7]


@pytest.mark.parametrize("is_raw", [True, False])
def test_onnx_tensors(daemon, is_raw):
    for name, array in MIXED.items():
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        typed = helper.make_tensor(name, kind, array.shape, array.flatten())
        daemon.write(
            f"{name}.pb", (numpy_helper.from_array(array, name) if is_raw else typed).SerializeToString()
        )
    assert run(daemon, "mixed", "flag.pb", "half=half.pb", "count.pb").tolist() == [0.5, -7]


def flipped(archive):
    place = archive.index(A.tobytes())
    return archive[:place] + bytes([archive[place] ^ 1]) + archive[place + 1 :]


BAD_FILES = {
    "a=objects.npy": (npy_bytes(np.array([{}, []], object)), "Python objects"),
    "a=words.npy": (npy_bytes(np.array(["cat"])), "strings"),
    "a=records.npy": (npy_bytes(np.zeros(2, [("shape", "f4")])), "named fields"),
    "a=others.npz": (npz_bytes(x=A, y=B), "one of: x, y"),
    "a=one.npz:z": (npz_bytes(x=A), 'no array "z"'),
    "flipped.npz": (flipped(npz_bytes(a=A)), "CRC"),
    "cut.npz": (npz_bytes(a=A)[:-30], "cannot unzip"),
    "empty.npz": (npz_bytes(), "no arrays"),
    "again.npz": (npz_bytes(a=A, b=B), '"b" is given twice'),
    "nameless.pb": (numpy_helper.from_array(A).SerializeToString(), "NAME=nameless.pb"),
    "a=cut.pb": (numpy_helper.from_array(A).SerializeToString()[:-1], "not an ONNX tensor"),
    "a=words.pb": (helper.make_tensor("a", TensorProto.STRING, [1], [b"cat"]).SerializeToString(), "strings"),
}


@pytest.mark.parametrize("operand", BAD_FILES)
def test_a_bad_file_is_refused_with_its_reason(daemon, operand):
    content, phrase = BAD_FILES[operand]
    daemon.write(operand.split("=")[-1].split(":")[0], content)
    assert phrase in daemon.computectl("run", "sub", operand, "b=b.npy", expect=1).stderr
