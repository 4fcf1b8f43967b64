"""numba is loaded only when it pays, and whatever is wrong with its cache costs only time."""

import math
import os
import subprocess
import sys
from enum import IntEnum
from typing import NamedTuple

import numba
import numpy as np
import pytest

import ipusim
from ipusim._machine.drive import drive_gangs
from ipusim._machine.jit import compiled

LOOP = """
def step():
    return STEP

def loop():
    return step() + Colour.RED.value + Pair(100, 200).low
"""
CONSTANTS = {
    "STEP": 1,
    "Colour": IntEnum("Colour", {"RED": 10}),
    "Pair": NamedTuple("Pair", [("low", int), ("high", int)]),
}
GRAPH = """
import sys
import ipusim
from ipusim import ops
from ipusim.graph import Engine, Graph, Sequence
graph, main = Graph(), Sequence()
x = graph.add_constant("float32", (100,), 2)
ops.map_tensor_linearly(graph, x)
graph.create_host_read("y", ops.add(graph, x, x, main))
engine = Engine(graph, main)
engine.run()
assert (engine.read_tensor("y") == 4).all()
ipusim.run(ipusim.assemble(text=".globl f\\nf: exitz $mzero"), tiles=1472)
print(*{"numba", "numpy.ma", "ipusim._toolchain.codegen.pipeline"} & set(sys.modules))
"""


@pytest.fixture
def run(tmp_path):
    """Compiles LOOP as a new process would, and gives its value and whether the cache had it."""
    path = tmp_path / "loop.py"
    path.write_text(LOOP)

    def run(constants=CONSTANTS):
        namespace = {"__name__": __name__, **constants}
        exec(compile(LOOP, path, "exec"), namespace)
        loop = compiled(namespace["loop"])
        return loop(), bool(loop.stats.cache_hits)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
        yield run


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ({}, 111),
        ({"STEP": 2}, 112),
        ({"Colour": IntEnum("Colour", {"RED": 20})}, 121),
        ({"Pair": NamedTuple("Pair", [("high", int), ("low", int)])}, 211),
    ],
)
def test_a_cached_loop_is_compiled_again_only_when_a_constant_changes(run, changed, expected):
    assert run() == (111, False)
    assert run(CONSTANTS | changed) == (expected, not changed)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("kept", [0, 40])
def test_a_truncated_cache_is_written_anew(run, tmp_path, suffix, kept):
    run()
    (path,) = tmp_path.rglob(f"*.{suffix}")
    os.truncate(path, kept)
    assert [run(), run()] == [(111, False), (111, True)]


def test_a_cache_that_cannot_be_written_is_done_without(run, tmp_path):
    run()
    (path,) = tmp_path.rglob("*.nbi")
    path.unlink()
    path.mkdir()
    assert [run(), run()] == [(111, False), (111, False)]


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=os.environ | environment, text=True).strip()


def test_small_runs_load_neither_numba_nor_other_slow_modules():
    """`np.unique` and its relatives import numpy.ma, which costs a fifth of NumPy's own time."""
    assert python(GRAPH) == ""


def test_a_wide_graph_loads_numba_and_runs_even_if_that_is_disabled():
    assert "numba" in python(GRAPH.replace("(100,)", "(100_000,)"), NUMBA_DISABLE_JIT="1")


@pytest.mark.parametrize("patience", [0, 1e-9, math.inf])
def test_threads_share_the_gangs_whether_or_not_numba_drives_them(monkeypatch, patience):
    monkeypatch.setattr(drive_gangs, "patience", patience)
    program = ipusim.assemble(text=".globl f\nf: setzi $m0, 9999\n1: brnzdec $m0, 1b\nexitz $mzero")
    cycles = ipusim.run(program, tiles=200, threads=3).cycles
    assert np.array_equal(cycles, np.full(200, 6 * 10_002))
