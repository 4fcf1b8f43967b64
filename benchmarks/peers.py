"""What ipusim is measured against, apart from NumPy: QEMU, and the host's own limit."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

LOOPS = Path(__file__).parent / "loops"

_TOOLS = ("qemu-aarch64", "aarch64-linux-gnu-as", "aarch64-linux-gnu-ld")
# For each loop: its number in aarch64.s, the passes to time, and the work in a pass.
_QEMU_LOOPS = {
    "integer": (0, 200_000_000, 9),
    "axpy": (1, 4000, 6144),
    "stencil": (2, 6000, 6144),
}


def best_seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The least of several timings: on a noisy machine, the rest measure the noise."""
    timings = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        timings.append(time.perf_counter() - start)
    return min(timings)


def qemu_is_missing() -> str:
    """Says what to install, or nothing."""
    missing = [tool for tool in _TOOLS if not shutil.which(tool)]
    packages = "qemu-user and binutils-aarch64-linux-gnu"
    return f"{', '.join(missing)} not found; install Debian's {packages}" if missing else ""


@cache
def qemu_rate(loop: str) -> float:
    """Instructions a second for the integer loop, and elements a second for the others."""
    number, passes, work = _QEMU_LOOPS[loop]
    start_up = _qemu_seconds(number, 1)
    return passes * work / (_qemu_seconds(number, passes) - start_up)


def _qemu_seconds(number: int, passes: int) -> float:
    emulator, assembler, linker = _TOOLS
    with tempfile.TemporaryDirectory() as folder:
        unit, program = Path(folder, "loop.o"), Path(folder, "loop")
        symbols = [f"--defsym=LOOP={number}", f"--defsym=PASSES={passes}"]
        subprocess.run([assembler, *symbols, LOOPS / "aarch64.s", "-o", unit], check=True)
        subprocess.run([linker, unit, "-o", program], check=True)
        return best_seconds(lambda: subprocess.run([emulator, program], check=True), 3)


def host_multiply_adds() -> float:
    """The fused multiply-adds that one core can do in a second."""
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "limit")
        flags = ["-O2", "-march=native", "-ffp-contract=fast"]
        subprocess.run(["cc", *flags, LOOPS / "fma_limit.c", "-o", program], check=True)
        return max(float(subprocess.check_output([program])) for _ in range(3))
