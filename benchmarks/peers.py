"""What ipusim is measured against, apart from NumPy: QEMU, and the host's own limit."""

from __future__ import annotations

import math
import resource
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

LOOPS = Path(__file__).parent / "loops"

_TOOLS = ("qemu-aarch64", "aarch64-linux-gnu-as", "aarch64-linux-gnu-ld")
# For each loop: its number in aarch64.s, the passes to time, and the work in a pass.
_QEMU_LOOPS = {
    "integer": (0, 100_000_000, 9),
    "axpy": (1, 2000, 6144),
    "stencil": (2, 1000, 6144),
}


def cpu_seconds() -> float:
    """Returns the CPU time of this process and its finished children, which others' load spares."""
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def best_seconds(
    work: Callable[[], object], repeats: int = 5, clock: Callable[[], float] = cpu_seconds
) -> float:
    """The least of several timings: on a noisy machine, the rest measure the noise."""
    timings = []
    for _ in range(repeats):
        start = clock()
        work()
        timings.append(clock() - start)
    return min(timings)


def in_turns(*timers: Callable[[], float], rounds: int = 7) -> list[float]:
    """The best seconds of each. They take turns, so that a slow spell falls on all of them."""
    timings = [[timer() for timer in timers] for _ in range(rounds)]
    return [min(column) for column in zip(*timings, strict=True)]


def timer(work: Callable[[], object], repeats: int = 1) -> Callable[[], float]:
    return lambda: best_seconds(work, repeats)


def qemu_is_missing() -> str:
    """Says what to install, or nothing."""
    missing = [tool for tool in _TOOLS if not shutil.which(tool)]
    packages = "qemu-user and binutils-aarch64-linux-gnu"
    return f"{', '.join(missing)} not found; install Debian's {packages}" if missing else ""


@contextmanager
def qemu(loop: str) -> Iterator[Callable[[], float]]:
    """A timer of one instruction of the integer loop, or one element of the others."""
    if qemu_is_missing():
        yield lambda: math.nan
        return
    emulator, assembler, linker = _TOOLS
    number, passes, work = _QEMU_LOOPS[loop]
    with tempfile.TemporaryDirectory() as folder:

        def timer_of(count: int) -> Callable[[], float]:
            unit, program = Path(folder, "loop.o"), Path(folder, f"loop{count}")
            symbols = [f"--defsym=LOOP={number}", f"--defsym=PASSES={count}"]
            subprocess.run([assembler, *symbols, LOOPS / "aarch64.s", "-o", unit], check=True)
            subprocess.run([linker, unit, "-o", program], check=True)
            return timer(lambda: subprocess.run([emulator, program], check=True))

        (start_up,), whole = in_turns(timer_of(1)), timer_of(passes)
        yield lambda: (whole() - start_up) / (passes * work)


def host_multiply_adds() -> float:
    """The fused multiply-adds that one core can do in a second."""
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "limit")
        flags = ["-O2", "-march=native", "-ffp-contract=fast"]
        subprocess.run(["cc", *flags, LOOPS / "fma_limit.c", "-o", program], check=True)
        return max(float(subprocess.check_output([program])) for _ in range(3))
