"""libcompute as a C program meets it."""

import ctypes
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from harness import BUILD, ROOT, eventually, row_sum_model

LIBRARY = BUILD / "lib/libcompute.so"


def test_the_documented_example(serve, tmp_path):
    example = ROOT / "docs/examples/row_sum.c"
    assert example.read_text() in (ROOT / "docs/c-api.md").read_text()
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", f"-I{BUILD}/include", f"-L{BUILD}/lib"]
    link = ["-lcompute", f"-Wl,-rpath,{BUILD}/lib"]
    subprocess.run(["cc", example, *flags, *link, "-o", tmp_path / "row_sum"], check=True)
    environment = {**os.environ, "COMPUTED_ADDRESS": serve().address, "XDG_CONFIG_HOME": str(tmp_path)}
    assert subprocess.check_output(tmp_path / "row_sum", env=environment, text=True) == "6 15 24\n"


def test_it_exports_exactly_what_its_header_declares():
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", "-j", LIBRARY], text=True)
    assert set(symbols.split()) == set(
        re.findall(r"(compute_\w+)\(", (BUILD / "include/compute.h").read_text())
    )


@contextmanager
def row_summer(address):
    """Gives a function that sums a row through one client, or returns None if the call fails."""
    library, handle = ctypes.CDLL(LIBRARY), ctypes.c_void_p

    def call(name, *arguments):
        return handle(ctypes.CFUNCTYPE(handle)((f"compute_{name}", library))(*arguments))

    def row_sum(row):
        request, result = call("request_new", b"rows"), handle()
        shape = (ctypes.c_int64 * 2)(1, len(row))
        assert not call("request_set_input", request, b"a", b"f32", 2, shape, row.ctypes)
        call("error_free", call("run", client, request, ctypes.byref(result)))
        data = result and call("tensor_data", call("result_find", result, b"b"))
        total = ctypes.c_float.from_address(data.value).value if data else None
        call("result_free", result)
        call("request_free", request)
        return total

    client, setting = handle(), (ctypes.c_char_p * 2)(b"address", address.encode())
    assert not call("connect", setting, ctypes.c_size_t(1), ctypes.byref(client))
    try:
        yield row_sum
    finally:
        call("disconnect", client)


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
