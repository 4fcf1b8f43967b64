"""The stacks and scratch areas of the seven contexts."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ipusim._abi.regions import Region
from ipusim._base.arguments import is_integer
from ipusim._base.arithmetic import round_up
from ipusim._base.errors import UsageError
from ipusim._base.target import WORKERS
from ipusim._machine.tiles import SUPERVISOR, Tiles
from ipusim._toolchain import Program, units_of

SCRATCH_BYTES = 64
CONTEXTS = (*(f"worker {worker}" for worker in range(WORKERS)), "supervisor")

_LEAST_DEFAULT, _MOST_DEFAULT = 1024, 16384
_LIKELY_CALL_DEPTH = 8
_RUNTIME_FRAMES = 256
MAX_STACK_BYTES = 0xFFF8  # the compiler's stack check holds the size in a 16-bit immediate


class Stacks(NamedTuple):
    """Seven stacks below `end`. Each grows down from its base, and has scratch above that."""

    end: int
    size: int
    is_chosen: bool = False  # the user gave the size

    @property
    def start(self) -> int:
        return self.end - len(CONTEXTS) * (self.size + SCRATCH_BYTES)

    def base(self, context: int) -> int:
        return self.start + context * (self.size + SCRATCH_BYTES) + self.size

    def symbols(self) -> dict[str, int]:
        """What the compiler's stack check needs from the linker."""
        return {
            "__worker_stack_max_growth_plus_one": self.size + 1,
            "__supervisor_stack_max_growth_plus_one": self.size + 1,
            "__supervisor_base": self.base(SUPERVISOR),
        }

    def regions(self) -> list[Region]:
        return [
            Region(f"the {kind} of {describe_context(context)}", address, size, kind)
            for context in range(len(CONTEXTS))
            for kind, address, size in (
                ("stack", self.base(context) - self.size, self.size),
                ("scratch", self.base(context), SCRATCH_BYTES),
            )
        ]

    def install(self, tiles: Tiles) -> None:
        """Sets each $WORKER_BASE and the supervisor's $sp."""
        for worker in range(WORKERS):
            tiles.set(worker, "m12", self.base(worker))
        tiles.set(SUPERVISOR, "m11", self.base(SUPERVISOR))


def stack_bytes(asked: int | None, programs: Iterable[Program]) -> int:
    """The size of each stack: what was asked, or else room for the largest declared frames."""
    if asked is None:
        frames = sorted(s.size for p in programs for unit in units_of(p) for s in unit.stack_sizes)
        likely = sum(frames[-_LIKELY_CALL_DEPTH:]) + _RUNTIME_FRAMES
        return min(max(round_up(likely, 8), _LEAST_DEFAULT), _MOST_DEFAULT)
    if not is_integer(asked) or not 0 <= asked <= MAX_STACK_BYTES:
        raise UsageError(
            f"the stack size must be from 0 to {MAX_STACK_BYTES:,} bytes, not {asked!r}"
        )
    return round_up(int(asked), 8)


def describe_context(context: int) -> str:
    return "the supervisor" if context == SUPERVISOR else CONTEXTS[context]
