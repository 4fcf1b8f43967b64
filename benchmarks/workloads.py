"""Codelets to time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from peers import LOOPS, best_seconds, cpu_seconds

import ipusim
from ipusim import ops
from ipusim._kernels import KERNELS
from ipusim._sweep import peak_flops as peak
from ipusim._vertex.device import loader_of
from ipusim.graph import Engine, Graph, Sequence

TILES = 1472
WORKERS = 6


class Runner:
    """Runs one vertex again and again on one device."""

    def __init__(self, source: Any, entry: str, state: dict[str, Any], tiles: int, **options: Any):
        self._device = ipusim.Device(source, tiles=tiles)
        self._vertex = entry, state
        self._options = {"kind": "multi", "threads": 1} | options
        self()  # maps the memory and loads numba

    def __call__(self) -> ipusim.Result:
        """What a user waits for: loading, simulating and reading back."""
        return self._device.run(*self._vertex, **self._options)

    def simulating_seconds(self, clock: Callable[[], float] = cpu_seconds) -> float:
        """The middle part alone."""
        launch = loader_of(self._device).load(*self._vertex, kind=self._options["kind"])
        return best_seconds(lambda: launch.run(self._options["threads"]), 1, clock)


class Workload(NamedTuple):
    simulate: Runner
    work: int  # instructions, elements or multiply-adds
    numpy: Callable[[], Any] | None = None  # the same values, with no timing
    output: str = ""
    numpy_in_float32: Callable[[], Any] | None = None  # NumPy's float16 is a slow peer


def integer_loop(
    passes: int, tiles: int = TILES, entry: str = "integer", **options: Any
) -> Workload:
    seeds = np.random.default_rng(0).integers(1, 1 << 32, tiles, np.uint32)
    state = {"seed": ipusim.sharded(seeds), "passes": np.uint32(passes)}
    simulate = Runner(LOOPS / "integer.S", entry, state, tiles, **options)
    return Workload(simulate, tiles * WORKERS * passes * 8)


def axpy(n: int = 8192, tiles: int = TILES, **options: Any) -> Workload:
    x, y = np.random.default_rng(0).standard_normal((2, tiles, n), np.float32).astype(np.float16)
    a = np.float16(0.75)
    state = {
        "x": ipusim.Input(ipusim.sharded(x)),
        "y": ipusim.sharded(y),
        "n": np.uint32(n),
        "a": a,
    }
    simulate = Runner(KERNELS / "axpy.S", "axpy", state, tiles, **options)
    wide_a, wide_x, wide_y = (each.astype(np.float32) for each in (a, x, y))
    return Workload(simulate, tiles * n, lambda: a * x + y, "y", lambda: wide_a * wide_x + wide_y)


def repeated_axpy(dtype: str, tiles: int = 1, groups: int = 340, passes: int = 200) -> Workload:
    """Makes an axpy that goes over the same 16 KB arrays again and again."""
    items = 8 // np.dtype(dtype).itemsize
    x, y = np.random.default_rng(0).random((2, tiles, WORKERS * groups * items)).astype(dtype)
    a = np.full(items, 0.75, dtype)
    state = {
        "x": ipusim.Input(ipusim.sharded(x)),
        "y": ipusim.Input(ipusim.sharded(y)),
        "out": ipusim.Output(ipusim.sharded(x)),
        "groups": np.uint32(groups),
        "passes": np.uint32(passes),
        "a": a.view(np.uint64)[0],
    }
    simulate = Runner(LOOPS / "axpy.S", dtype, state, tiles)
    return Workload(simulate, x.size * passes, lambda: a[0] * x + y, "out")


def numpy_matmul(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a.astype(np.float32) @ b.astype(np.float32)).astype(np.float16)


def amp_matmul(rows: int = 2048, tiles: int = TILES, passes: int = 1, **options: Any) -> Workload:
    x, w = peak.make_operands(tiles, rows)
    state = {
        "x": ipusim.Input(ipusim.sharded(x)),
        "w": ipusim.Input(ipusim.sharded(w), align=16, interleaved=True),
        "out": ipusim.Output(ipusim.sharded(x), apart="x"),
        "n": np.uint32(rows),
        "passes": np.uint32(passes),
    }
    sources = [LOOPS / "amp.S", KERNELS / "amp_matmul.S"]
    simulate = Runner(sources, "repeat_matmul", state, tiles, kind="supervisor", **options)
    columns = w.transpose(0, 2, 1).copy()
    wide_x, wide_columns = x.astype(np.float32), columns.astype(np.float32)
    work = x.size * peak.WIDTH * passes
    return Workload(
        simulate, work, lambda: numpy_matmul(x, columns), "out", lambda: wide_x @ wide_columns
    )


def stencil(n: int = 6144, sweeps: int = 10, tiles: int = TILES) -> Workload:
    values = np.random.default_rng(0).standard_normal((tiles, n + 2), np.float32)
    a, b = np.float32(0.25), np.float32(0.5)
    state = {
        "in": ipusim.Input(ipusim.sharded(values)),
        "out": ipusim.Output(np.empty(n, np.float32)),
        "share": np.uint32(n // WORKERS),
        "sweeps": np.uint32(sweeps),
        "a": a,
        "b": b,
    }
    return Workload(
        Runner(LOOPS / "stencil.S", "stencil", state, tiles),
        tiles * n * sweeps,
        lambda: a * (values[:, :-2] + values[:, 2:]) + b * values[:, 1:-1],
        "out",
    )


def agrees_with_numpy(workload: Workload) -> bool:
    assert workload.numpy
    return workload.simulate()[workload.output].tobytes() == workload.numpy().tobytes()


def square_matrices(size: int = 2048) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((2, size, size), np.float32).astype(np.float16)


def graph_matmul(a: np.ndarray, b: np.ndarray, **options: Any) -> Engine:
    """Builds, compiles, loads, runs and reads back a product on one chip, on one thread."""
    graph, program = Graph(), Sequence()
    operands = [graph.add_variable(array.dtype, array.shape) for array in (a, b)]
    for name, operand in zip("ab", operands, strict=True):
        ops.map_tensor_linearly(graph, operand)
        graph.create_host_write(name, operand)
    graph.create_host_read("product", ops.matmul(graph, *operands, program, **options))
    engine = Engine(graph, program)
    engine.write_tensor("a", a)
    engine.write_tensor("b", b)
    engine.run(threads=1)
    engine.read_tensor("product")
    return engine
