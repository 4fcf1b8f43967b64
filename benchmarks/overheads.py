"""What the host spends around a simulation: starting up, calling on tile arrays, and memory.

Each of PROCESSES runs in a process of its own: python overheads.py NAME prints its peak memory.
"""

from __future__ import annotations

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SMALL_GRAPH = """
from ipusim import ops
from ipusim.graph import Engine, Graph, Sequence
graph, main = Graph(tiles_per_ipu=4), Sequence()
x = graph.add_constant("float32", (100,), 2)
ops.map_tensor_linearly(graph, x)
graph.create_host_read("y", ops.add(graph, x, x, main))
engine = Engine(graph, main)
engine.run(threads=1)
assert (engine.read_tensor("y") == 4).all()
"""
TWO_GANGS = """
import ipusim
program = ipusim.assemble(text=".globl f\\nf: exitz $mzero")
assert (ipusim.run(program, tiles=33, threads=1).cycles == 6).all()
"""
CXX_CODELET = f"""
import numpy as np, ipusim
x = np.zeros(100, np.float32)
source = {str(Path(__file__).parent.parent / "examples" / "codelets.cpp")!r}
assert np.allclose(ipusim.run(source, "Softmax", state={{"x": x, "y": x}})["y"], 0.01)
"""


def first_run_seconds(code: str, *, earlier_runs: int = 0) -> float:
    """The CPU time of a new process whose caches are empty, or hold what earlier runs left."""

    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    with tempfile.TemporaryDirectory() as empty:
        caches = dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "IPUSIM_CACHE_DIR"), empty)
        environment = os.environ | caches | {"OPENBLAS_NUM_THREADS": "1"}
        for _ in range(earlier_runs + 1):
            before = spent()
            subprocess.run([sys.executable, "-c", code], env=environment, check=True)
        return spent() - before


def tile_map_seconds(tiles: int, alive: int, *, keeps_results: bool) -> float:
    """The CPU time of one more `y = x + y`, with `alive` other arrays on the same tiles."""
    import numpy as np

    from ipusim.tessellate import tile_map, tile_put_sharded, use_device

    use_device()
    ones = np.ones((tiles, 64), np.float32)
    kept = [tile_put_sharded(ones[:, :2], range(tiles)) for _ in range(alive)]
    x = y = tile_put_sharded(ones, range(tiles))
    seconds = []
    for _ in range(30):
        began = time.process_time()
        y = tile_map("add", x, y)
        seconds.append(time.process_time() - began)
        if keeps_results:
            kept.append(y)
    assert (y.array == 31).all()
    return float(np.median(seconds))


def _compile_products() -> None:
    from ipusim import ops
    from ipusim.graph import Engine, Graph, Sequence

    graph, main = Graph(), Sequence()
    x = graph.add_variable("float16", (128, 768))
    ops.map_tensor_linearly(graph, x)
    for _ in range(30):
        weights = graph.add_variable("float16", (768, 768))
        ops.map_tensor_linearly(graph, weights)
        x = ops.matmul(graph, x, weights, main)
    Engine(graph, main)


def _report_on_a_pod() -> None:
    from ipusim import ops
    from ipusim.graph import Engine, Graph, Sequence

    graph, main = Graph(ipus=64), Sequence()
    x = graph.add_variable("float32", (graph.num_tiles, 32))
    graph.set_tile_mapping(x, list(range(graph.num_tiles)))
    ops.add(graph, x, x, main)
    engine = Engine(graph, main)
    engine.run()
    with tempfile.TemporaryDirectory() as folder:
        engine.save_report(Path(folder, "report.html"))


PROCESSES = {
    "Compiling 30 chained `[128,768] @ [768,768]` products": _compile_products,
    "One `add` on 64 IPUs, and `save_report`": _report_on_a_pod,
}


def peak_megabytes(name: str) -> float:
    return float(subprocess.check_output([sys.executable, __file__, name])) / 1024


if __name__ == "__main__":
    from scaling import peak_kilobytes

    PROCESSES[sys.argv[1]]()
    print(peak_kilobytes())
