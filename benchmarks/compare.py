"""Runs ipusim and its peers side by side, and prints the table of docs/reference/performance.md.

python benchmarks/compare.py [WORD...] runs the rows whose function names hold a word, or all.
"""

from __future__ import annotations

import itertools
import math
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import branching
import numpy as np
import overheads
import peers
import scaling
import workloads
from peers import cpu_seconds, in_turns, timer
from threadpoolctl import threadpool_info, threadpool_limits
from workloads import Workload

from ipusim._machine.core import chosen_instruction_set, instruction_sets
from ipusim._machine.threads import thread_count
from ipusim._sweep import peak_flops as peak

WITH_TRANSFERS = "The same, with loading and reading back"


class Row(NamedTuple):
    work: str
    ours: str
    ratio: str
    ganged: float | None = None


def times(ratio: float, peer: str) -> str:
    return f"no {peer}" if math.isnan(ratio) else f"{ratio:.3g}x {peer}"


def gang_share(workload: Workload) -> float:
    """Also makes sure that the values are NumPy's, where it has any."""
    if workload.numpy and not workloads.agrees_with_numpy(workload):
        raise SystemExit("the simulator and NumPy disagree")
    return workload.simulate().gang_share


def against_qemu(work: str, workload: Workload, loop: str, unit: str) -> Row:
    with peers.qemu(loop) as qemu:
        ours, qemu_each = in_turns(timer(workload.simulate), qemu)
    rate = workload.work / ours
    ratio = times(rate * qemu_each, "QEMU")
    return Row(work, f"{rate / 1e6:,.0f} M {unit}/s", ratio, gang_share(workload))


def integer_loops() -> Iterator[Row]:
    loop = workloads.integer_loop
    for work, workload in (
        ("Integer loop", loop(10_000)),
        ("The same on one tile", loop(500_000, 1)),
        ("The same, every tile branching differently", loop(500, entry="branching")),
        ("The same on one tile, under the sanitizer", loop(100_000, 1, sanitize=True)),
    ):
        yield against_qemu(work, workload, "integer", "instructions")


def kernel_timers(workload: Workload) -> list[Callable[[], float]]:
    """The simulation alone, the same with its transfers, and NumPy in two precisions."""
    run = workload.simulate
    numpy = timer(workload.numpy), timer(workload.numpy_in_float32)
    return [run.simulating_seconds, timer(run, 2), *numpy]


def against_numpy(ours: float, half: float, single: float) -> str:
    return f"{times(half / ours, 'NumPy f16')}, {times(single / ours, 'NumPy f32')}"


def axpy() -> Iterator[Row]:
    workload = workloads.axpy()
    with peers.qemu("axpy") as qemu:
        alone, whole, *numpy, qemu_each = in_turns(*kernel_timers(workload), qemu)
    for work, ours in (("f16v4 axpy", alone), (WITH_TRANSFERS, whole)):
        rate = workload.work / ours
        ratios = f"{against_numpy(ours, *numpy)}, {times(rate * qemu_each, 'QEMU')}"
        yield Row(work, f"{rate / 1e6:,.0f} M elements/s", ratios, gang_share(workload))


def amp_matmul() -> Iterator[Row]:
    workload = workloads.amp_matmul()
    alone, whole, *numpy = in_turns(*kernel_timers(workload))
    for work, ours in (("AMP matmul", alone), (WITH_TRANSFERS, whole)):
        rate = f"{workload.work / ours / 1e9:.1f} G multiply-adds/s"
        yield Row(work, rate, against_numpy(ours, *numpy), gang_share(workload))


def amp_in_cache() -> Iterator[Row]:
    workload = workloads.amp_matmul(rows=240, tiles=32, passes=200)
    rate, limit = workload.work / in_turns(timer(workload.simulate))[0], peers.host_multiply_adds()
    ratio = f"{rate / limit:.0%} of the host's limit of {limit / 1e9:.0f} G"
    work = "The same on 32 tiles, in the host's cache"
    yield Row(work, f"{rate / 1e9:.1f} G multiply-adds/s", ratio, gang_share(workload))


def one_tile() -> Iterator[Row]:
    for work, unit, workload in (
        ("f16v4 axpy on one tile", "elements", workloads.repeated_axpy("float16")),
        ("f32v2 axpy on one tile", "elements", workloads.repeated_axpy("float32")),
        ("AMP matmul on one tile", "multiply-adds", workloads.amp_matmul(tiles=1, passes=200)),
    ):
        ours, numpy = in_turns(timer(workload.simulate), timer(workload.numpy, 20))
        rate = f"{workload.work / ours / 1e6:,.0f} M {unit}/s"
        yield Row(work, rate, times(200 * numpy / ours, "NumPy"), gang_share(workload))


def tools() -> Iterator[Row]:
    for name, make in (
        ("f16v4 axpy", workloads.axpy),
        ("AMP matmul", partial(workloads.amp_matmul, rows=600)),
    ):
        plain = make()
        for tool in ("profile", "sanitize"):
            watched = make(**{tool: True})
            base, ours = in_turns(timer(plain.simulate), timer(watched.simulate), rounds=5)
            ratio = times(ours / base, "the time of the plain run")
            yield Row(f"{name}, `{tool}=True`", f"{ours * 1e3:.0f} ms", ratio, gang_share(watched))


def branching_algorithms() -> Iterator[Row]:
    def describe(native: float, emulated: float) -> str:
        return f"{times(native, 'the time of `cc -O2`')}, {times(emulated, 'that of QEMU')}"

    ratios: dict[str, list[tuple[float, float]]] = {"assembly": [], "C++": []}
    for problem in branching.problems():
        runners = branching.codelets(problem)
        answer, compiled_answer = (run()["out"] for run in runners)
        if answer.tobytes() != compiled_answer.tobytes():
            raise SystemExit(f"the assembly and the C++ disagree about {problem.name}")
        with (
            branching.peer(problem, answer, *branching.NATIVE) as in_c,
            branching.peer(problem, answer, *branching.EMULATED) as in_qemu,
        ):
            *ours, native, emulated = in_turns(*map(timer, runners), in_c, in_qemu, rounds=4)
        for language, seconds, run in zip(ratios, ours, runners, strict=True):
            ratios[language].append((seconds / native, seconds / emulated))
            work, ratio = f"{problem.title}, in {language}", describe(*ratios[language][-1])
            yield Row(work, f"{seconds * 1e3:.0f} ms", ratio, run().gang_share)
    for language, pairs in ratios.items():
        means = map(statistics.geometric_mean, zip(*pairs, strict=True))
        yield Row(f"Geometric mean of the five, in {language}", "", describe(*means))


def branching_graph() -> Iterator[Row]:
    engines = branching.row_sums(spread=0), branching.row_sums(spread=16)
    equal, ragged = in_turns(*(timer(partial(engine.run, threads=1)) for engine in engines))
    work = "A graph with 12 worker vertices a tile, on rows of 48 to 80 items"
    ratio = times(ragged / equal, "the time of rows of 64")
    yield Row(work, f"{ragged * 1e3:.0f} ms", ratio, engines[1].gang_share)


def peak_flops_sweep() -> Iterator[Row]:
    operands = peak.make_operands(workloads.TILES, max(peak.SILICON_SIZES))
    columns = operands.w.transpose(0, 2, 1).copy()
    start = cpu_seconds()
    device = peak.matmul_device(workloads.TILES)
    for n in peak.SILICON_SIZES:
        result = peak.simulate(device, operands, n, threads=1)
    ours = cpu_seconds() - start
    for n in peak.SILICON_SIZES:
        workloads.numpy_matmul(operands.x[:, :n], columns)
    ratio = times((cpu_seconds() - start - ours) / ours, "NumPy")
    yield Row("The whole `peak-flops` sweep", f"{ours:.1f} s", ratio, result.gang_share)


def stencil() -> Iterator[Row]:
    yield against_qemu("Scalar f32 stencil", workloads.stencil(), "stencil", "elements")


def two_threads() -> Iterator[Row]:
    for name, make in (
        ("integer loop", lambda threads: workloads.integer_loop(20_000, threads=threads)),
        ("AMP matmul", lambda threads: workloads.amp_matmul(threads=threads)),
    ):
        alone, paired = make(1), make(2)
        timers = (
            partial(each.simulate.simulating_seconds, time.perf_counter) for each in (alone, paired)
        )
        one, two = in_turns(*timers, rounds=30)
        ratio = times(one / two, "one") if thread_count(None) > 1 else "one core"
        yield Row(f"Two threads, {name}", f"{two * 1e3:.0f} ms", ratio, gang_share(paired))


def graph_matmul() -> Iterator[Row]:
    a, b = workloads.square_matrices()
    wide_a, wide_b = a.astype(np.float32), b.astype(np.float32)
    ganged = workloads.graph_matmul(a, b).gang_share
    ours, numpy = in_turns(
        timer(lambda: workloads.graph_matmul(a, b)), timer(lambda: wide_a @ wide_b), rounds=5
    )
    ratio = times(ours / numpy, "the time of NumPy's f32 product")
    work = "f16 2048³ graph matmul: build, compile, run"
    yield Row(work, f"{ours:.2f} s", ratio, ganged)


def start_up() -> Iterator[Row]:
    def python(*arguments: str | Path) -> Callable[[], float]:
        command = [sys.executable, *arguments]
        return timer(lambda: subprocess.run(command, check=True, capture_output=True))

    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "codelet.S")
        source.write_text(scaling.source_of(200))
        for command in ("check", "run"):
            ours, numpy = in_turns(
                python("-m", "ipusim", command, source), python("-c", "import numpy")
            )
            ratio = times(ours / numpy, "the time of `import numpy`")
            yield Row(f"`ipusim {command}`, 200 lines", f"{ours * 1e3:.0f} ms", ratio)


def overhead_of_a_first_run() -> Iterator[Row]:
    for work, code in (
        ("A four-tile graph in a new process, with empty caches", overheads.SMALL_GRAPH),
        ("A vertex on 33 tiles, likewise", overheads.TWO_GANGS),
    ):
        timers = [partial(overheads.first_run_seconds, each) for each in (code, "import numpy")]
        ours, numpy = in_turns(*timers)
        yield Row(work, f"{ours * 1e3:.0f} ms", times(ours / numpy, "the time of `import numpy`"))


def overhead_of_cxx() -> Iterator[Row]:
    numpy_timer = partial(overheads.first_run_seconds, "import numpy")
    for work, runs in (
        ("A 100-line C++ file, compiled and run", 0),
        ("The same, from the cache", 1),
    ):
        timer = partial(overheads.first_run_seconds, overheads.CXX_CODELET, earlier_runs=runs)
        ours, numpy = in_turns(timer, numpy_timer)
        yield Row(work, f"{ours * 1e3:.0f} ms", times(ours / numpy, "the time of `import numpy`"))


def overhead_of_tile_map() -> Iterator[Row]:
    for tiles, alive in itertools.product((4, workloads.TILES), (0, 300)):
        repeated = overheads.tile_map_seconds(tiles, alive, keeps_results=False)
        compiled = overheads.tile_map_seconds(tiles, alive, keeps_results=True)
        work = f"A repeated `tile_map` on {tiles:,} tiles, beside {alive} other arrays"
        yield Row(work, f"{repeated * 1e3:.2f} ms", times(compiled / repeated, "one that compiles"))


def overhead_in_memory() -> Iterator[Row]:
    for work in overheads.PROCESSES:
        yield Row(work, f"{overheads.peak_megabytes(work):,.0f} MB at the peak", "")


def growth() -> Iterator[Row]:
    for kind in scaling.KINDS:
        seconds, memory = scaling.growth(kind)
        ratios = f"{seconds:.1f}x the time, {memory:.1f}x the memory"
        yield Row(f"Ten times the {kind}", "", ratios)


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    kernels = {pool.get("architecture") for pool in threadpool_info()} - {None}
    return (
        f"{models[0] if models else platform.machine()}, {os.cpu_count()} cores,"
        f" {instruction_sets()[chosen_instruction_set()]};"
        f" NumPy {np.__version__} (BLAS kernel: {', '.join(kernels) or 'unknown'})"
    )


GROUPS = (integer_loops, axpy, amp_matmul, amp_in_cache, one_tile, tools, peak_flops_sweep, stencil)
GROUPS += (two_threads, graph_matmul, start_up, growth, branching_algorithms, branching_graph)
GROUPS += (overhead_of_a_first_run, overhead_of_cxx)
GROUPS += (overhead_of_tile_map, overhead_in_memory)


def main(words: list[str]) -> None:
    if missing := peers.qemu_is_missing():
        print(f"Skipping QEMU: {missing}", file=sys.stderr)
    print(f"{machine()}\n\n| Work | ipusim | Ratio | In gangs |\n|---|---|---|---|")
    with threadpool_limits(1):
        for group in GROUPS:
            if words and not any(word in group.__name__ for word in words):
                continue
            for *cells, ganged in group():
                share = "" if ganged is None else f"{ganged:.0%}"
                print(f"| {' | '.join(cells)} | {share} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
