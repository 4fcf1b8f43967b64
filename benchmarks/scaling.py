"""How time and memory grow with tiles, cycles, source lines and vertices.

Each size runs in a process of its own: python scaling.py KIND SIZE prints its seconds and memory.
"""

from __future__ import annotations

import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from peers import LOOPS, best_seconds

import ipusim

Work = Callable[[], object]


def _integer_loop(tiles: int, passes: int) -> Work:
    program = ipusim.assemble(LOOPS / "integer.S")
    state = {"seed": np.uint32(1), "passes": np.uint32(passes)}
    return lambda: ipusim.run(program, "integer", state, kind="multi", tiles=tiles, threads=1)


def source_of(lines: int) -> str:
    """A worker of about that many lines, in short loops."""
    loop = "setzi $m0, 3\n1:\n{{ add $m1, $m1, {}\nf32add $a0, $a0, $a1 }}\nbrnzdec $m0, 1b\n"
    body = "".join(loop.format(index % 1000) for index in range(lines // 5 - 1))
    return f".globl f\n.type f, @function\nf:\n{body}exitz $mzero\n"


def _assemble_and_check(lines: int) -> Work:
    text = source_of(lines)
    return lambda: ipusim.check(text=text)


def _build_and_compile(vertices: int) -> Work:
    from ipusim.graph import Engine, Execute, Graph

    program = ipusim.assemble(LOOPS / "integer.S")

    def work() -> Engine:
        graph = Graph()
        graph.add_codelets(program)
        values = graph.add_variable(np.float32, (vertices, 4), "values")
        step = graph.add_compute_set("step")
        for index in range(vertices):
            tile = index % graph.num_tiles
            graph.set_tile_mapping(values[index], tile)
            state = {"seed": ipusim.InOut(values[index]), "passes": np.uint32(1)}
            graph.add_vertex(step, "integer", tile=tile, state=state)
        return Engine(graph, Execute(step))

    return work


# For each kind: what makes the work, and the smaller of the two sizes.
KINDS: dict[str, tuple[Callable[[int], Work], int]] = {
    "tiles": (lambda tiles: _integer_loop(tiles, 10_000), 128),
    "cycles": (lambda passes: _integer_loop(128, passes), 10_000),
    "source lines": (_assemble_and_check, 2000),
    "vertices": (_build_and_compile, 10_000),
}


def growth(kind: str) -> tuple[float, float]:
    """The factors by which time and peak memory grow, for ten times the size."""

    def measure(size: int) -> np.ndarray:
        printed = subprocess.check_output([sys.executable, __file__, kind, str(size)])
        return np.array(printed.split(), float)

    size = KINDS[kind][1]
    small, large = np.min([(measure(size), measure(10 * size)) for _ in range(3)], axis=0)
    seconds, memory = large / small
    return seconds, memory


def peak_kilobytes() -> float:
    """getrusage would give the parent's peak, which a process inherits."""
    status = Path("/proc/self/status")
    found = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    return float(found[1]) if found else float("nan")


if __name__ == "__main__":
    (make_work, smaller), size = KINDS[sys.argv[1]], int(sys.argv[2])
    work, repeats = make_work(size), max(10 * smaller // size, 1)

    def equally_long() -> None:
        """A short timing fits into a quiet spell of the machine more often than a long one."""
        for _ in range(repeats):
            work()

    print(best_seconds(equally_long, 2) / repeats)
    print(peak_kilobytes())
