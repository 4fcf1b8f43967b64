"""The peak-FLOPS experiment: f16 [N,16] @ [16,16] on every tile, for a range of N.

A chip that has FP8 multiplies [N,32] @ [32,16] of that instead.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ipusim._base.arithmetic import ceil_div
from ipusim._base.errors import UsageError
from ipusim._base.fp8 import fp8_dtype
from ipusim._base.target import WORKERS, Target, find_target, includes
from ipusim._kernels import KERNELS
from ipusim._report.peak_flops import PeakFlops, PeakFlopsRow
from ipusim._toolchain import assemble
from ipusim._vertex import Device, Input, Output, Result, sharded

WIDTH = 16
MOST_ROWS = 8192
_ROW_BYTES = 32
SILICON_SIZES = range(16, 2049, 16)

# Keeps NumPy's temporaries in the cache, and each product too small for BLAS to start threads.
_ROWS_AT_ONCE = 32


class Operands(NamedTuple):
    """Operands holds different data for every tile.

    A size below the largest takes the first rows of `x`.
    """

    x: np.ndarray  # [tiles, rows, 32 bytes]
    w: np.ndarray  # [tiles, 16, 32 bytes], one row for each output column


def make_operands(tiles: int, rows: int, seed: int = 0, *, fp8: bool = False) -> Operands:
    """Makes random operands that are multiples of 1/64 in [-2, 2), or for FP8, of 1/8.

    Their sums of products are exact in f32 in any order, and round once to f16, so the simulator
    must equal NumPy bit for bit.
    """
    generator = np.random.default_rng(seed)
    values = (np.arange(-128, 128) / 64).astype(np.float16)
    if fp8:
        values = (np.floor(values * 8) / 8).astype(fp8_dtype("float8_e4m3fnuz"))
    depth = _ROW_BYTES // values.itemsize
    x, w = (
        values[generator.integers(256, size=(tiles, count, depth), dtype=np.uint8)]
        for count in (rows, WIDTH)
    )
    return Operands(x, w)


def numpy_products(operands: Operands) -> np.ndarray:
    products = np.empty((*operands.x.shape[:2], WIDTH), np.float16)
    w = np.ascontiguousarray(operands.w.transpose(0, 2, 1), np.float32)
    for first in range(0, products.shape[1], _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        products[:, rows] = operands.x[:, rows].astype(np.float32) @ w
    return products


def matmul_device(tiles: int, target: str | Target = "ipu2") -> Device:
    defines = {"FP8": 1} if _has_fp8(find_target(target)) else {}
    return Device(assemble(KERNELS / "amp_matmul.S", defines=defines, target=target), tiles=tiles)


def _has_fp8(chip: Target) -> bool:
    return includes(chip.architecture, "ipu21")


def simulate(device: Device, operands: Operands, n: int, threads: int | None = None) -> Result:
    """Loads the first n rows, runs the kernel, and reads back the products, as "out"."""
    x = operands.x[:, :n]
    state = {
        "x": Input(sharded(x)),
        "w": Input(sharded(operands.w), align=16, interleaved=True),
        "out": Output(sharded(x.view(np.float16)), apart="x"),
        "n": np.uint32(n),
    }
    # The fill keeps the products of an earlier size from passing for this one's.
    return device.run("amp_matmul", state, kind="supervisor", threads=threads, fill="nan")


def same_bits(products: np.ndarray, expected: np.ndarray) -> bool:
    # NumPy compares 64-bit integers far faster than it does halves.
    return np.array_equal(products.view(np.uint64), expected.view(np.uint64))


def silicon_cycles(n: int) -> float:
    """Returns the mean cycles that Graphcore's kernel took on a Bow chip, for n in SILICON_SIZES.

    This closed form is within 0.01 cycle of the figures in TessellateIPU's peak-FLOPS notebook. The
    fixed part is less where workers that finish early leave their slots to the supervisor.
    """
    fixed = 330 if n == 16 else {0: 332, 2: 317.348, 4: 320}[n % WORKERS]
    return 24 * ceil_div(n, WORKERS) + fixed


def peak_flops(
    sizes: Sequence[int],
    *,
    tiles: int | None = None,
    target: str | Target = "ipu2",
    threads: int | None = None,
    seed: int = 0,
    advance: Callable[[float], None] = lambda rows: None,
) -> PeakFlops:
    """Runs and checks each size in turn, and tells `advance` its rows."""
    chip = find_target(target)
    count = chip.tiles if tiles is None else tiles
    _check_arguments(sizes, count, chip, threads)

    fp8 = _has_fp8(chip)
    operands = make_operands(count, max(sizes), seed, fp8=fp8)
    depth: int = operands.x.shape[2]

    def tflops(n: int, cycles: float) -> float:
        return 2 * n * depth * WIDTH * count * chip.clock_hz / cycles / 1e12

    expected = numpy_products(operands)
    device = matmul_device(count, chip.name)
    rows = []
    for n in sizes:
        result = simulate(device, operands, n, threads)
        products, cycles = result["out"], int(result.cycles.max())
        rows.append(
            PeakFlopsRow(n, cycles, tflops(n, cycles), same_bits(products, expected[:, :n]))
        )
        advance(n)
    peak = count * chip.peak_flops_per_cycle * (depth // WIDTH) * chip.clock_hz / 1e12
    silicon = {} if fp8 else {n: tflops(n, silicon_cycles(n)) for n in SILICON_SIZES}
    return PeakFlops(chip.name, count, chip.clock_hz, peak, rows, silicon, fp8)


def _check_arguments(sizes: Sequence[int], tiles: int, chip: Target, threads: int | None) -> None:
    if threads is not None and threads < 1:
        raise UsageError(f"threads must be at least 1, not {threads}")
    if chip.amp_sets < 2:
        raise UsageError(
            f"the kernel needs two AMP sets and {chip.name} has one; use ipu2, ipu21 or gc200"
        )
    if not 1 <= tiles <= chip.tiles:
        raise UsageError(f"{chip.name} has {chip.tiles} tiles; choose from 1 to that, not {tiles}")
    for n in sizes:
        if not 1 <= n <= MOST_ROWS:
            raise UsageError(f"a size must be from 1 to {MOST_ROWS} rows, not {n}")
