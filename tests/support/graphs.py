"""Small codelets and shortcuts for the tests of graphs."""

from functools import cache

import numpy as np

import ipusim
from ipusim import InOut, Input, Output
from ipusim.graph import Engine, Execute, Graph

CODELETS = """
.macro FUNCTION name
    .section .text.\\name, "ax", @progbits
    .globl \\name
    \\name:
.endm

.worker
// (x, n, amount): adds to n words.
FUNCTION add_to
    ld32 $m0, $m13, $mzero, 0
    ld32 $m1, $m13, $mzero, 1
    ld32 $m2, $m13, $mzero, 2
    bri 2f
1:  ld32 $m3, $m0, $mzero, 0
    add $m3, $m3, $m2
    st32step $m3, $mzero, $m0+=, 1
2:  brnzdec $m1, 1b
    exitz $mzero

// (x as a span, out): the sum of words.
FUNCTION total
    ld32 $m0, $m13, $mzero, 0
    ld32 $m1, $m13, $mzero, 1
    ld32 $m2, $m13, $mzero, 2
    setzi $m4, 0
    bri 2f
1:  ld32step $m3, $mzero, $m0+=, 1
    add $m4, $m4, $m3
2:  brnzdec $m1, 1b
    st32 $m4, $m2, $mzero, 0
    exitz $mzero

// (x, out, words): copies whole words, so it also overwrites what follows a shorter `out`.
FUNCTION copy_words
    ld32 $m0, $m13, $mzero, 0
    ld32 $m1, $m13, $mzero, 1
    ld32 $m2, $m13, $mzero, 2
    bri 2f
1:  ld32step $m3, $mzero, $m0+=, 1
    st32step $m3, $mzero, $m1+=, 1
2:  brnzdec $m2, 1b
    exitz $mzero

// (out, words, anything): writes out the rest of its own state.
FUNCTION show_state
    ld32 $m0, $m13, $mzero, 0
    ld32 $m1, $m13, $mzero, 1
    add $m2, $m13, 8
    bri 2f
1:  ld32step $m3, $mzero, $m2+=, 1
    st32step $m3, $mzero, $m0+=, 1
2:  brnzdec $m1, 1b
    exitz $mzero

// (rows as a span of spans, out): the sum of the words in all rows.
FUNCTION total_rows
    ld32 $m5, $m13, $mzero, 0
    ld32 $m6, $m13, $mzero, 1
    setzi $m4, 0
    bri 4f
1:  ld32step $m0, $mzero, $m5+=, 1
    ld32step $m1, $mzero, $m5+=, 1
    bri 3f
2:  ld32step $m3, $mzero, $m0+=, 1
    add $m4, $m4, $m3
3:  brnzdec $m1, 2b
4:  brnzdec $m6, 1b
    ld32 $m2, $m13, $mzero, 2
    st32 $m4, $m2, $mzero, 0
    exitz $mzero

// (out): each worker writes its id plus one to its own word.
FUNCTION number_workers
    get $m1, $WSR
    and $m1, $m1, 7
    add $m2, $m1, 1
    ld32 $m0, $m13, $mzero, 0
    stm32 $m2, $m0, $m1
    exitz $mzero

// (out): the cycle counter.
FUNCTION stamp
    get $m1, $COUNT_L
    ld32 $m0, $m13, $mzero, 0
    st32 $m1, $m0, $mzero, 0
    exitz $mzero

// (out): a random word.
FUNCTION draw
    urand32 $a0
    ld32 $m0, $m13, $mzero, 0
    st32 $a0, $m0, $mzero, 0
    exitz $mzero

// (x, offset): loads a word.
FUNCTION peek
    ld32 $m0, $m13, $mzero, 0
    ld32 $m1, $m13, $mzero, 1
    ld32 $m2, $m0, $m1, 0
    exitz $mzero

FUNCTION spin
    bri spin

// (out): runs number_workers on a state of its own making.
FUNCTION supervise
.supervisor
    add $sp, $sp, -8
    ld32 $m1, $m0, $mzero, 0
    st32 $m1, $sp, $mzero, 0
    setzi $m2, number_workers
    runall $m2, $sp, 0
    sync 0
    add $sp, $sp, 8
    br $lr
"""


@cache
def codelets(target):
    return ipusim.assemble(text=CODELETS, target=target)


def small_graph(tiles=8, ipus=1, target="ipu2", **options):
    graph = Graph(target, ipus, tiles_per_ipu=tiles, **options)
    graph.add_codelets(codelets(target))
    return graph


def variable(graph, name, shape=(), tile=0, dtype=np.int32, values=None, read=True):
    tensor = graph.add_variable(dtype, shape, name)
    graph.set_tile_mapping(tensor, tile)
    if values is not None:
        graph.set_initial_value(tensor, values)
    if read:
        graph.create_host_read(name, tensor)
    return tensor


def vertex(graph, codelet, state, tile=0, kind="worker", name=None):
    """A program that runs one vertex."""
    step = graph.add_compute_set(name or codelet)
    graph.add_vertex(step, codelet, tile=tile, kind=kind, state=state)
    return Execute(step)


def add_to(graph, tensor, amount, tile=0):
    state = {"x": InOut(tensor), "n": np.uint32(tensor.size), "amount": np.int32(amount)}
    return vertex(graph, "add_to", state, tile)


def total(graph, source, out, tile=0):
    return vertex(graph, "total", {"x": Input(source, layout="span"), "out": Output(out)}, tile)


def run(graph, program, **options):
    engine = Engine(graph, program, **options)
    engine.run()
    return engine


def step_types(engine):
    return [step["type"] for step in engine.execution_profile()["simulation"]["steps"]]
