"""The mock CUDA libraries catch the mistakes that they are there to catch."""

import ctypes
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from ctypes import byref, c_float, c_size_t, c_void_p

import numpy as np
import pytest

from harness.mock_cuda import LIBRARIES, Card, MockCuda

COUNT = 64
BYTES = c_size_t(4 * COUNT)
INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALIZED, INVALID_CONTEXT, NO_BINARY = 1, 2, 3, 201, 209
ILLEGAL_ADDRESS, MISALIGNED_ADDRESS, LAUNCH_FAILED = 700, 716, 719


def make(call, *arguments):
    handle = c_void_p()
    assert call(byref(handle), *arguments) == 0
    return handle


class Session:
    """A context with a stream, and COUNT floats both on the card and pinned."""

    def __init__(self):
        self.cuda = cuda = ctypes.CDLL(str(LIBRARIES / "libcuda.so.1"))
        assert cuda.cuInit(0) == 0
        assert cuda.cuCtxSetCurrent(make(cuda.cuDevicePrimaryCtxRetain, 0)) == 0
        self.stream = make(cuda.cuStreamCreate, 1)
        self.memory, self.pinned = make(cuda.cuMemAlloc_v2, BYTES), make(cuda.cuMemHostAlloc, BYTES, 0)
        self.values = np.ctypeslib.as_array((c_float * COUNT).from_address(self.pinned.value))

    def compile(self, body, architecture=90):
        nvrtc, size = ctypes.CDLL(str(LIBRARIES / "libnvrtc.so.13")), c_size_t()
        head = f'extern "C" __global__ void __launch_bounds__({COUNT}) k(float *y)'
        source = f"{head} {{ __shared__ float s[{COUNT}]; int t = threadIdx.x; {body} }}"
        program = make(nvrtc.nvrtcCreateProgram, source.encode(), None, 0, None, None)
        options = (ctypes.c_char_p * 1)(f"-arch=sm_{architecture}".encode())
        assert nvrtc.nvrtcCompileProgram(program, 1, options) == 0
        nvrtc.nvrtcGetCUBINSize(program, byref(size))
        cubin = ctypes.create_string_buffer(size.value)
        nvrtc.nvrtcGetCUBIN(program, cubin)
        return cubin

    def launch(self, body, grid=(1, 1, 1), threads=COUNT):
        module = make(self.cuda.cuModuleLoadData, self.compile(body))
        function = make(self.cuda.cuModuleGetFunction, module, b"k")
        arguments = (c_void_p * 1)(ctypes.addressof(self.memory))
        return self.cuda.cuLaunchKernel(function, *grid, threads, 1, 1, 0, self.stream, arguments, None)

    def download(self):
        self.cuda.cuMemcpyDtoHAsync_v2(self.pinned, self.memory, BYTES, self.stream)
        return self.cuda.cuStreamSynchronize(self.stream)


@pytest.fixture
def mock(tmp_path):
    return MockCuda(tmp_path, [Card(mebibytes=1)])


def apart(mock, scenario, *arguments):
    """Each scenario has a process, since an error may last as long as one."""
    fork = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(1, fork, os.environ.update, (mock.environment,)) as pool:
        return pool.submit(scenario, *arguments).result()


def run_kernel(body):
    session = Session()
    assert session.launch(body) == 0
    return session.download(), session.cuda.cuCtxSynchronize(), session.values.copy()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("s[t] = t; __syncthreads(); y[t] = s[63 - t];", np.arange(COUNT)[::-1]),
        ("y[t] = __shfl_xor_sync(0xffffffff, (double)t, 5);", np.arange(COUNT) ^ 5),
        ("s[t] = t; y[t] = s[63 - t];", [np.nan] * 32 + list(range(31, -1, -1))),
        ("", [np.nan] * COUNT),
        (
            'float r, a = 2048 + t; unsigned short h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(a));'
            'asm("cvt.f32.f16 %0, %1;" : "=f"(r) : "h"(h)); y[t] = r;',
            (2048 + np.arange(COUNT)).astype(np.float16),
        ),
    ],
    ids=["barrier", "shuffle", "missing barrier", "fresh memory", "half"],
)
def test_what_a_kernel_leaves(mock, body, expected):
    error, _, values = apart(mock, run_kernel, body)
    assert (error, mock.complaints) == (0, [])
    np.testing.assert_array_equal(values, expected)


@pytest.mark.parametrize(
    ("body", "error", "phrase"),
    [
        ("y[t + 1] = 0;", ILLEGAL_ADDRESS, "illegal address"),
        ("y[t - 1] = 0;", ILLEGAL_ADDRESS, "just outside"),
        ("s[t + 1] = 0;", ILLEGAL_ADDRESS, "illegal address"),
        ("if (t == 1) *(float4 *)(y + t) = make_float4(1, 2, 3, 4);", MISALIGNED_ADDRESS, "misaligned"),
        ("if (t) __syncthreads();", LAUNCH_FAILED, "divergent barrier"),
        ("if (t) __shfl_xor_sync(0xffffffff, t, 1); __syncthreads();", LAUNCH_FAILED, "divergent shuffle"),
    ],
)
def test_a_kernels_error_is_sticky(mock, body, error, phrase):
    assert apart(mock, run_kernel, body)[:2] == (error, error)
    assert phrase in mock.complaints[0]


def reuse_staging_early():
    session = Session()
    session.values[:] = 1
    session.cuda.cuMemcpyHtoDAsync_v2(session.memory, session.pinned, BYTES, session.stream)
    session.values[:] = 2
    assert session.download() == 0
    return session.values[0]


def test_a_copy_happens_only_when_it_is_waited_for(mock):
    assert apart(mock, reuse_staging_early) == 2


def misuse_the_driver():
    count, handle = ctypes.c_int(), c_void_p()
    assert ctypes.CDLL(str(LIBRARIES / "libcuda.so.1")).cuDeviceGetCount(byref(count)) == NOT_INITIALIZED
    session = Session()
    cuda = session.cuda
    assert cuda.cuMemAlloc_v2(byref(handle), c_size_t(1 << 20)) == OUT_OF_MEMORY
    assert cuda.cuMemsetD8Async(session.memory, 0, c_size_t(4 * COUNT + 1), None) == INVALID_VALUE
    assert cuda.cuModuleLoadData(byref(handle), session.compile("", architecture=80)) == NO_BINARY
    assert session.launch("", grid=(1, 65536, 1)) == INVALID_VALUE
    assert session.launch("", threads=COUNT + 1) == INVALID_VALUE
    assert session.download() == 0
    assert cuda.cuDevicePrimaryCtxRelease_v2(0) == 0
    assert cuda.cuMemAlloc_v2(byref(handle), BYTES) == INVALID_CONTEXT


def test_bad_calls_are_refused_and_leaks_are_reported(mock):
    apart(mock, misuse_the_driver)
    assert "leak: a device allocation outlived its context" in mock.complaints
