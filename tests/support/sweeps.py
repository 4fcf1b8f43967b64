"""A codelet to sweep, tasks that misbehave, and ways to watch a sweep from outside."""

import csv
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from ipusim import InOut, sweep
from ipusim._base.target import find_target
from ipusim._sweep.dispatch import Dispatch, Operation, Outcome

# x[i] += STEP on one worker. It issues 4 + (4 + PAUSE) * n times.
COUNT = """
#include "step.h"
.text
.globl count
.worker
count:
    ld32 $m0, $mvertex_base, $mzero, 0
    ld32 $m1, $mvertex_base, $mzero, 1
    add $m1, $m1, -1
1:  ld32 $m2, $m0, $mzero, $m1
    add $m2, $m2, STEP
.rept PAUSE
    nop
.endr
    stm32 $m2, $m0, $m1
    brnzdec $m1, 1b
    exitz $mzero
"""


def count_cycles(n, pause=0):
    return 6 * (4 + (4 + pause) * n)


def write_count(folder):
    (folder / "step.h").write_text("#define STEP 1\n")
    (folder / "count.S").write_text(COUNT)
    return folder / "count.S"


def counting(path, sizes, **options):
    usual = {
        "state": lambda n: {"x": InOut(np.arange(n, dtype=np.int32), layout="span")},
        "expect": lambda fields: {"x": fields["x"] + 1},
        "defines": {"PAUSE": 0},
    }
    return sweep.codelet(path, sizes=sizes, **{**usual, **options})


def special(name, task):
    operation = Operation(name, "test", find_target("ipu2"), 1, None)
    return Dispatch(operation, "default", lambda verify: task)


class Dying:
    def run(self, threads):
        print("last words", flush=True)
        os.kill(os.getpid(), 9)


class Held(NamedTuple):
    """Says which process has it, and finishes once the folder has a file named go."""

    folder: Path

    def run(self, threads):
        (self.folder / f"{os.getpid()}.pid").touch()
        wait_for((self.folder / "go").exists)
        return Outcome("ok", 42)


def holder(folder):
    return psutil.Process(int(wait_for(lambda: next(folder.glob("*.pid"), None)).stem))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def python(*arguments, **options):
    """Starts an interpreter that can import this module."""
    path = os.pathsep.join([str(Path(__file__).parents[2]), *filter(os.path.isabs, sys.path)])
    environment = {**os.environ, "PYTHONPATH": path, **options.pop("env", {})}
    return subprocess.Popen([sys.executable, *arguments], env=environment, text=True, **options)
