"""The single kernels in TVM.

Its automatic CPU schedules need a search of many minutes to be good. So each kernel has the schedule that
TVM's own guides teach (packed operands, a register tile, vectors and threads), and the fastest of a few tile
sizes is taken.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tvm
from tvm import s_tir, te

from bench.peers import Engine
from bench.timing import CORES, seconds_for
from harness.models import Array, Arrays

# It would take half of the cores, and pin this process to one of them.
os.environ.update(TVM_NUM_THREADS=str(CORES), TVM_BIND_THREADS="0")
TRIAL_CALLS = 5


@dataclass
class Candidate:
    """Its function takes the inputs, then the constants, and then the result."""

    schedule: Any
    result_shape: tuple[int, ...]
    constants: list[Array] = field(default_factory=list)


def _start(*tensors: Any) -> Any:
    return s_tir.Schedule(te.create_prim_func(list(tensors)))


def _sum_rows(inputs: Arrays, term: Callable[..., Any], scale: float) -> Iterator[Candidate]:
    rows, length = next(iter(inputs.values())).shape
    operands = [te.placeholder((rows, length), name=name) for name in inputs]

    def candidate(lanes: int) -> Candidate:
        step, lane = te.reduce_axis((0, length // lanes)), te.reduce_axis((0, lanes))
        parts = te.compute(
            (rows, lanes),
            lambda i, j: te.sum(term(*(operand[i, step * lanes + j] for operand in operands)), step),
            "parts",
        )
        total = te.compute((rows,), lambda i: te.sum(parts[i, lane] * scale, lane), "total")
        schedule = _start(*operands, total)
        row, block = schedule.get_loops("total")[0], schedule.get_sblock("parts")
        schedule.compute_at(block, row)
        columns, steps = schedule.get_loops(block)[-2:]
        schedule.reorder(steps, columns)
        schedule.parallel(row)
        schedule.vectorize(columns)
        schedule.decompose_reduction(block, steps)
        return Candidate(schedule, (rows,))

    return map(candidate, (32, 64))


def row_sum(inputs: Arrays, _: Arrays) -> Iterator[Candidate]:
    return _sum_rows(inputs, lambda a: a, 1)


def mse(inputs: Arrays, _: Arrays) -> Iterator[Candidate]:
    return _sum_rows(inputs, lambda a, b: (a - b) * (a - b), 1 / inputs["a"].shape[1])


def matmul(inputs: Arrays, _: Arrays) -> Iterator[Candidate]:
    (height, depth), width = inputs["a"].shape, inputs["b"].shape[1]
    a, b = te.placeholder((height, depth), name="a"), te.placeholder((depth, width), name="b")

    def candidate(rows: int, columns: int) -> Candidate:
        k = te.reduce_axis((0, depth))
        panels = te.compute(
            (width // columns, depth, columns), lambda p, q, j: b[q, p * columns + j], "panels"
        )
        y = te.compute(
            (height, width), lambda i, j: te.sum(a[i, k] * panels[j // columns, k, j % columns], k), "y"
        )
        schedule = _start(a, b, y)
        schedule.parallel(schedule.get_loops("panels")[0])
        schedule.vectorize(schedule.get_loops("panels")[-1])
        block = schedule.get_sblock("y")
        stored = schedule.cache_write(block, 0, "local")
        i, j, terms = schedule.get_loops(block)
        band, tile, row = schedule.split(i, [None, 128 // rows, rows])
        panel, column = schedule.split(j, [None, columns])
        schedule.reorder(band, panel, tile, terms, row, column)
        schedule.reverse_compute_at(stored, tile)
        schedule.vectorize(schedule.get_loops(stored)[-1])
        schedule.parallel(schedule.fuse(band, panel))
        schedule.unroll(row)
        schedule.vectorize(column)
        schedule.decompose_reduction(block, terms)
        return Candidate(schedule, (height, width))

    return (candidate(*tile) for tile in ((4, 64), (8, 32), (4, 16), (2, 32)))


def conv2d(inputs: Arrays, weights: Arrays) -> Iterator[Candidate]:
    """Padded so that every overlap counts. The image goes to NHWC and back. The filters are packed once."""
    (batch, channels, height, width), (filters, _, size, _) = inputs["x"].shape, weights["w"].shape
    pad = size - 1
    shape = (batch, filters, height + pad, width + pad)
    x = te.placeholder(inputs["x"].shape, name="x")

    def pixel(n: Any, h: Any, w: Any, c: Any) -> Any:
        is_inside = te.all(h >= pad, h < height + pad, w >= pad, w < width + pad)
        return te.if_then_else(is_inside, x[n, c, h - pad, w - pad], 0.0)

    def candidate(points: int, lanes: int) -> Candidate:
        packed = weights["w"].reshape(-1, lanes, channels, size, size).transpose(0, 3, 4, 2, 1).copy()
        panels = te.placeholder(packed.shape, name="panels")
        padded = te.compute((batch, height + 2 * pad, width + 2 * pad, channels), pixel, "padded")
        u, v, c = (te.reduce_axis((0, extent)) for extent in (size, size, channels))
        sums = te.compute(
            (batch, filters // lanes, *shape[2:], lanes),
            lambda n, p, h, w, f: te.sum(padded[n, h + u, w + v, c] * panels[p, u, v, c, f], [u, v, c]),
            "sums",
        )
        y = te.compute(shape, lambda n, f, h, w: sums[n, f // lanes, h, w, f % lanes], "y")
        schedule = _start(x, panels, y)
        schedule.parallel(schedule.fuse(*schedule.get_loops("padded")[:2]))
        block = schedule.get_sblock("sums")
        *outer, along, lane = schedule.get_loops(block)[:5]
        terms = schedule.get_loops(block)[5:]
        tile, point = schedule.split(along, [None, points])
        schedule.reorder(tile, *terms, point, lane)
        schedule.reverse_compute_at("y", tile)
        schedule.parallel(schedule.fuse(*outer))
        schedule.unroll(point)
        schedule.vectorize(lane)
        schedule.decompose_reduction(block, terms[0])
        return Candidate(schedule, shape, [packed])

    return (candidate(*tile) for tile in ((5, 80), (15, 16), (5, 16), (9, 8)))


def _build(candidate: Candidate, inputs: Arrays) -> Engine:
    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
    function = tvm.compile(candidate.schedule.mod, target).jit().main
    arrays = [*inputs.values(), *candidate.constants, np.empty(candidate.result_shape, np.float32)]
    tensors = [tvm.runtime.tensor(array) for array in arrays]
    outputs = {"y": np.from_dlpack(tensors[-1])}

    def run(_: Arrays) -> Arrays:
        function(*tensors)
        return outputs

    return run


def fastest(name: str, inputs: Arrays, weights: Arrays) -> Engine:
    """It has its own aligned copy of these inputs, and reads no others."""

    def best_time(engine: Engine) -> float:
        return min(seconds_for(lambda: engine(inputs)) for _ in range(TRIAL_CALLS))

    candidates = {"row_sum": row_sum, "mse": mse, "conv2d": conv2d, "matmul": matmul}[name](inputs, weights)
    return min((_build(candidate, inputs) for candidate in candidates), key=best_time)
