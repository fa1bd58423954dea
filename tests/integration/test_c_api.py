"""libcompute as a C program meets it."""

import ctypes
import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

from harness import BUILD, ROOT, assert_near, eventually, parse_model, row_sum_model
from harness.kept import KeptTensors

LIBRARY = BUILD / "lib/libcompute.so"


def test_the_manual_shows_its_example_whole():
    assert (ROOT / "docs/examples/row_sum.c").read_text() in (ROOT / "docs/c-api.md").read_text()


def run_example(daemon, tmp_path, name):
    example = ROOT / f"docs/examples/{name}.c"
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", f"-I{BUILD}/include", f"-L{BUILD}/lib"]
    link = ["-lcompute", f"-Wl,-rpath,{BUILD}/lib"]
    subprocess.run(["cc", example, *flags, *link, "-o", tmp_path / name], check=True)
    environment = {**os.environ, "COMPUTED_ADDRESS": daemon.address, "XDG_CONFIG_HOME": str(tmp_path)}
    return subprocess.check_output(tmp_path / name, env=environment, text=True)


@pytest.mark.parametrize(("name", "printed"), [("row_sum", "6 15 24"), ("kept_chain", "1 256 6561")])
def test_the_documented_examples(serve, tmp_path, name, printed):
    assert run_example(serve(), tmp_path, name) == printed + "\n"


def test_the_example_of_training(serve, tmp_path):
    weights = {"w": np.zeros((1, 1), np.float32), "b": np.zeros(1, np.float32)}
    daemon = serve(
        {"line.onnx": parse_model("(float[n,1] x) => (float[n,1] y) { y = Gemm(x, w, b) }", weights)}
    )
    assert run_example(daemon, tmp_path, "fit_line") == "loss 0.000\n"
    x = {"x": np.array([[10], [0]], np.float32)}
    assert_near(daemon.infer("fitted", x)["y"], [[21.0], [1.0]])
    assert not daemon.infer("line", x)["y"].any()


def test_it_exports_exactly_what_its_header_declares():
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", "-j", LIBRARY], text=True)
    assert set(symbols.split()) == set(
        re.findall(r"(compute_\w+)\(", (BUILD / "include/compute.h").read_text())
    )


def call(name, *arguments):
    function = ctypes.CFUNCTYPE(ctypes.c_void_p)((f"compute_{name}", ctypes.CDLL(LIBRARY)))
    return ctypes.c_void_p(function(*arguments))


@contextmanager
def connected(address):
    client, setting = ctypes.c_void_p(), (ctypes.c_char_p * 2)(b"address", address.encode())
    assert not call("connect", setting, ctypes.c_size_t(1), ctypes.byref(client))
    try:
        yield client
    finally:
        call("disconnect", client)


def take_error(error):
    """Gives its message and its request id."""
    texts = [ctypes.c_char_p(call(name, error).value).value for name in ("error_message", "error_request_id")]
    call("error_free", error)
    return [text and text.decode() for text in texts]


def test_an_error_names_its_line_in_the_log(serve):
    daemon, request, out = serve(log={"format": "json"}), call("request_new", b"absent"), ctypes.c_void_p()
    visitor = ctypes.CFUNCTYPE(ctypes.c_bool)(bool)
    with connected(daemon.address) as client:
        errors = [
            call("run", client, request, ctypes.byref(out)),
            call("load", client, b"bad.op", b"op", ctypes.c_size_t(2), None, 0, None),
            call("dump", client, request, None, ctypes.c_size_t(0), 0, visitor, None, ctypes.byref(out)),
            call("get_tensor", client, b"absent", ctypes.byref(out)),
        ]
        lines = [line for line in map(json.loads, daemon.log.splitlines()) if "event" in line]
        assert list(map(take_error, errors)) == [[line["reason"], line["request_id"]] for line in lines]

        message, request_id = take_error(call("request_set_input", request, b"x", b"float", 0, None, None))
        assert "float" in message and request_id is None
        daemon.stop()
        message, request_id = take_error(call("run", client, request, ctypes.byref(out)))
        assert "no daemon answers" in message and request_id is None
    call("request_free", request)


def test_a_request_that_is_too_large_is_told_which_limit(serve):
    daemon = serve({"rows.onnx": row_sum_model()}, limits={"max_request": "1MiB"})
    assert "limits.max_request" in daemon.computectl("run", "rows", "a=f32[512,513]", expect=1).stderr


@contextmanager
def row_summer(address):
    """Gives a function that sums a row through one client, or returns None if the call fails."""

    def row_sum(row):
        request, result = call("request_new", b"rows"), ctypes.c_void_p()
        shape = (ctypes.c_int64 * 2)(1, len(row))
        assert not call("request_set_input", request, b"a", b"f32", 2, shape, row.ctypes)
        call("error_free", call("run", client, request, ctypes.byref(result)))
        data = result and call("tensor_data", call("result_find", result, b"b"))
        total = ctypes.c_float.from_address(data.value).value if data else None
        call("result_free", result)
        call("request_free", request)
        return total

    with connected(address) as client:
        yield row_sum


def test_threads_share_a_client(serve):
    daemon = serve({"rows.onnx": row_sum_model()})
    with row_summer(daemon.address) as row_sum, ThreadPoolExecutor(16) as threads:
        totals = threads.map(row_sum, [np.full(4, value, np.float32) for value in range(200)])
        assert list(totals) == [4 * value for value in range(200)]


def test_a_client_outlives_a_restart(serve):
    daemon, row = serve({"rows.onnx": row_sum_model()}), np.ones(4, np.float32)
    with row_summer(daemon.address) as row_sum:
        assert row_sum(row) == 4
        daemon.restart()
        assert row_sum(row) == 4
        daemon.stop()
        assert row_sum(row) is None
        daemon.start()
        eventually(lambda: row_sum(row) == 4)


def put(client, array):
    handle, shape = ctypes.create_string_buffer(64), (ctypes.c_int64 * array.ndim)(*array.shape)
    assert not call("put_tensor", client, None, b"f32", array.ndim, shape, array.ctypes, handle)
    return handle.value


def run(client, request):
    result = ctypes.c_void_p()
    assert not call("run", client, request, ctypes.byref(result))
    return result


def take_bytes(result):
    tensor = call("result_output", result, ctypes.c_size_t(0))
    data = ctypes.string_at(call("tensor_data", tensor), call("tensor_bytes", tensor).value or 0)
    call("result_free", result)
    return data


def listed(client):
    text = ctypes.c_char_p()
    assert not call("list_tensors", client, ctypes.byref(text))
    handles = {tensor["handle"].encode() for tensor in json.loads(text.value)["tensors"]}
    call("text_free", text)
    return handles


@pytest.mark.parametrize("length", [0, 5, 5_000_003])
def test_a_kept_tensor_of_any_size_comes_back(serve, length):
    array, result = np.arange(length, dtype=np.float32), ctypes.c_void_p()
    with connected(serve(limits={"max_request": "1MiB"}).address) as client:
        assert not call("get_tensor", client, put(client, array), ctypes.byref(result))
    assert take_bytes(result) == array.tobytes()


def test_data_and_a_handle_replace_one_another(serve):
    row, shape = np.float32([[1, 2, 3, 4]]), (ctypes.c_int64 * 2)(1, 4)
    request = call("request_new", b"rows")
    with connected(serve({"rows.onnx": row_sum_model()}).address) as client:
        for _ in range(2):
            assert not call("request_set_input", request, b"a", b"f32", 2, shape, row.ctypes)
            assert take_bytes(run(client, request)) == np.float32(10).tobytes()
            call("request_set_kept_input", request, b"a", put(client, 2 * row))
            assert take_bytes(run(client, request)) == np.float32(20).tobytes()
    call("request_free", request)


def test_a_client_renews_its_tensors_while_it_lives(serve):
    daemon, row = serve({"rows.onnx": row_sum_model()}, limits={"tensor_lease": "2s"}), np.float32([[1, 2]])
    daemon.infer("rows", {"a": row})
    other = KeptTensors(daemon)
    with connected(daemon.address) as client:
        made, adopted, request = put(client, row), other.put(row).encode(), call("request_new", b"rows")
        assert not call("renew_tensor", client, adopted)
        call("request_set_kept_input", request, b"a", made)
        call("request_keep_output", request, None, True)
        result = run(client, request)
        computed = ctypes.string_at(call("tensor_handle", call("result_find", result, b"b")))
        call("result_free", result)
        call("request_free", request)
        latest = other.put(row).encode()
        eventually(lambda: latest not in listed(client))
        assert listed(client) == {made, adopted, computed}
    eventually(lambda: not other.listing())
