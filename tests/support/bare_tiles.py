"""Runs supervisor programs on bare tiles, with no launcher and no vertex state."""

import numpy as np

from ipusim import assemble
from ipusim._base.target import find_target
from ipusim._machine.tiles import CAUSES, SUPERVISOR, Status, Tiles
from ipusim._toolchain import link

DATA = 0x60000
INTERLEAVED = 0x80000


def image_of(source, target="ipu2"):
    """`source` begins as the supervisor, at the first address of memory."""
    program = assemble(text=f".globl main\n.supervisor\n.align 8\nmain:\n{source}\n", target=target)
    return link([program], ["main"], find_target(target))


def load(image, count=1, target="ipu2", **options):
    tiles = Tiles(find_target(target), count, **options)
    for address, data in image.segments:
        tiles.write(address, data)
    return tiles


def run_bare(source, count=1, *, target="ipu2", cycle=0, argument=0, deadline=10**6, **options):
    image = image_of(source, target)
    tiles = load(image, count, target, **options)
    tiles.start(image.symbols["main"], cycle, argument)
    tiles.run(deadline=deadline)
    return tiles


def on_one_worker(body):
    """A program that runs `body` on worker 0, with $m13 pointing at DATA."""
    return f"""
        setzi $m1, worker
        setzi $m2, {DATA - 0x4C000}
        .rept 10
        nop
        .endr
        run $m1, $m2, 0
        sync 0
        sync 1
    .worker
    .align 8
    worker:
        {body}
        exitz $mzero
    """


def words(tiles, address, count):
    return tiles.read(address, 4 * count).view(np.uint32)


def cause(tiles, tile=0):
    is_faulted = tiles.status[tile] == Status.FAULTED
    return CAUSES[tiles.faults().reason[tile]] if is_faulted else None


def supervisor(tiles, name):
    return int(tiles.get(SUPERVISOR, name)[0])
