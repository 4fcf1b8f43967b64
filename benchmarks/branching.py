"""Work whose control flow depends on its data: five algorithms, and a graph of ragged rows."""

from __future__ import annotations

import math
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from peers import LOOPS
from workloads import TILES, WORKERS, Runner

from ipusim import InOut, Input, Output, sharded
from ipusim.graph import Engine, Execute, Graph, Repeat

# Contraction would change the answers.
_FLAGS = ["-O2", "-ffp-contract=off", "-fno-strict-aliasing", "-static"]
NATIVE = ("cc",)
EMULATED = ("aarch64-linux-gnu-gcc", "qemu-aarch64")


class Problem(NamedTuple):
    """The arrays have a row for each tile, and each worker makes `n` items of `out`."""

    name: str
    title: str
    a: np.ndarray
    b: np.ndarray
    out: np.ndarray

    @property
    def n(self) -> int:
        return self.out.shape[1] // WORKERS


def problems() -> Iterator[Problem]:
    random = np.random.default_rng(0)

    def words(count: int, limit: int = 1 << 32) -> np.ndarray:
        return random.integers(limit, size=(TILES, count), dtype=np.uint32)

    def zeros(n: int, dtype: type = np.uint32) -> np.ndarray:
        return np.zeros((TILES, WORKERS * n), dtype)

    yield Problem("sort", "Insertion sort", words(1), words(1), words(WORKERS * 64))
    yield Problem("search", "Binary search", np.sort(words(2000)), words(WORKERS * 64), zeros(64))
    a, b = (words(WORKERS * 24, 4).astype(np.uint8) for _ in range(2))
    yield Problem("align", "Smith-Waterman", a, b, zeros(24, np.int32))

    lengths = random.geometric(0.1, (TILES, WORKERS * 64)).clip(max=60)
    ends = lengths.cumsum(axis=1)
    data = random.standard_normal((TILES, 512 + 2 * ends.max()), np.float32).view(np.uint32)
    data[:, 512::2] = words(ends.max(), 512)
    rows = np.dstack([ends - lengths, lengths]).reshape(TILES, -1).astype(np.uint32)
    yield Problem("spmv", "Sparse matrix times a vector", data, rows, zeros(64, np.float32))

    # Each tile has one line of the picture, and its workers take the points in turn.
    along = np.linspace(-2, 0.6, 16 * WORKERS).reshape(-1, WORKERS).T.ravel()
    x, y = np.array(np.meshgrid(along, np.linspace(-1.2, 1.2, TILES)), np.float32)
    yield Problem("mandelbrot", "Mandelbrot", x, y, zeros(16))


def codelets(problem: Problem) -> tuple[Runner, Runner]:
    """Returns the algorithm in assembly, and in C++."""
    state = {
        "a": Input(sharded(problem.a)),
        "b": Input(sharded(problem.b)),
        "out": InOut(sharded(problem.out)),
        "n": np.uint32(problem.n),
    }
    return (
        Runner(LOOPS / "branching.S", problem.name, state, TILES),
        Runner(LOOPS / "branching.cpp", f"Vertex_{problem.name}", state, TILES),
    )


@contextmanager
def peer(
    problem: Problem, answer: np.ndarray, compiler: str, *emulator: str
) -> Iterator[Callable[[], float]]:
    """Gives a timer of the algorithm in C, and makes sure that its answer is the simulator's."""
    if not all(map(shutil.which, (compiler, *emulator))):
        yield lambda: math.nan
        return
    with tempfile.TemporaryDirectory() as folder:
        program, arrays = Path(folder, "peer"), Path(folder, "arrays")
        subprocess.run([compiler, *_FLAGS, LOOPS / "branching.c", "-o", program], check=True)
        arrays.write_bytes(b"".join([problem.a, problem.b, problem.out, problem.out]))
        sizes = TILES, problem.n, problem.a[0].nbytes, problem.b[0].nbytes
        command = [*emulator, program, arrays, problem.name, *map(str, sizes)]
        yield lambda: float(subprocess.check_output(command))
        if not arrays.read_bytes().endswith(answer.tobytes()):
            raise SystemExit(f"the simulator and {compiler} disagree about {problem.name}")


def row_sums(spread: int, rows: int = 12, mean: int = 64, steps: int = 10) -> Engine:
    """Compiles a graph with a worker vertex for each row. Lengths vary by `spread`."""
    random = np.random.default_rng(0)
    lengths = mean + random.integers(-spread, spread + 1, (TILES, rows))
    values = random.integers(9, size=(TILES, rows, 2 * mean)).astype(np.float32)
    graph = Graph()
    graph.add_codelets(LOOPS / "ragged.S")
    matrix, totals = (graph.add_variable(np.float32, each.shape) for each in (values, lengths))
    for tensor in (matrix, totals):
        graph.set_tile_mapping(tensor, np.arange(TILES))
    graph.set_initial_value(matrix, values)
    graph.create_host_read("totals", totals)
    compute_set = graph.add_compute_set("add up")
    for (tile, row), length in np.ndenumerate(lengths):
        state = {
            "row": Input(matrix[tile, row, :length], layout="span"),
            "total": Output(totals[tile, row], align=4),
        }
        graph.add_vertex(compute_set, "add_up", tile, state=state)
    engine = Engine(graph, Repeat(steps, Execute(compute_set)))
    engine.run(threads=1)
    expected = values.sum(axis=2, where=np.arange(2 * mean) < lengths[..., None])
    if not np.array_equal(engine.read_tensor("totals"), expected):
        raise SystemExit("the simulator and NumPy disagree")
    return engine
