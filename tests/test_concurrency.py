"""Threads that meet ipusim's caches cold, and a forked child. Each needs a fresh interpreter."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from ipusim._base.once import made_once

WORK = """
import os, sys
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import ipusim
from ipusim import ops
from ipusim.graph import Engine, Graph, Sequence
from ipusim.tessellate import tile_map, tile_put_sharded

def work(seed):
    x = np.random.default_rng(seed).integers(-3, 4, (40, 40)).astype(np.float32)
    graph, main = Graph(tiles_per_ipu=40), Sequence()
    a = graph.add_constant(x.dtype, x.shape, x)
    ops.map_tensor_linearly(graph, a)
    graph.create_host_read("out", ops.matmul(graph, a, ops.sin(graph, a, main), main))
    engine = Engine(graph, main)
    engine.run(threads=2)
    assert np.allclose(engine.read_tensor("out"), x @ np.sin(x), atol=1e-4)
    shards = tile_put_sharded(x, range(40))
    assert (tile_map("add", shards, shards).array == 2 * x).all()
    result = ipusim.run(ipusim.assemble(text=".globl f\\nf: exitz $mzero"), tiles=40, threads=2)
    assert (result.cycles == 6).all()
    return engine.cycles

sys.setswitchinterval(1e-4)
with ThreadPoolExecutor(2) as pool:
    first, second = pool.map(work, (0, 0))
assert first == second

ones = tile_put_sharded(np.ones((1, 4), np.float32), [0])
if not (child := os.fork()):
    tile_map("add_inplace", ones, ones)
    os._exit(work(0) != first)
assert os.waitpid(child, 0)[1] == 0
assert (ones.array == 1).all()
"""


def test_two_threads_and_then_a_fork():
    done = subprocess.run([sys.executable, "-c", WORK], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


def test_threads_that_race_for_a_value_get_the_same_one():
    both_inside = threading.Barrier(2, timeout=60)

    @made_once
    def make(key):
        both_inside.wait()
        return object()

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(make, "aa")
    assert first is second is make("a")
