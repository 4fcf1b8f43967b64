"""The figures of each chip."""

from __future__ import annotations

from typing import NamedTuple

from ipusim._base.errors import UsageError

WORKERS = 6
BANK_BYTES = 16 * 1024


class Target(NamedTuple):
    """One chip. Its memory is executable below `interleaved_base`."""

    name: str
    architecture: str
    tiles: int
    clock_hz: float
    memory_base: int
    interleaved_base: int
    memory_end: int
    amp_sets: int
    repeat_bits: int

    @property
    def memory_bytes(self) -> int:
        return self.memory_end - self.memory_base

    @property
    def peak_flops_per_cycle(self) -> int:
        """Of one tile, with f16 inputs and f16 partial sums."""
        return 64 * self.amp_sets


_BOW = Target("ipu2", "ipu2", 1472, 1.85e9, 0x4C000, 0x80000, 0xE8000, amp_sets=2, repeat_bits=16)
_GC200 = _BOW._replace(name="gc200", clock_hz=1.325e9)
_MK1 = Target("ipu1", "ipu1", 1216, 1.6e9, 0x40000, 0x60000, 0x80000, amp_sets=1, repeat_bits=12)

TARGETS = {target.name: target for target in (_BOW, _GC200, _MK1)}


def find_target(name: str | Target) -> Target:
    """The target of that name."""
    if isinstance(name, Target):
        return name
    if isinstance(name, str) and name in TARGETS:
        return TARGETS[name]
    why = "ipu21 (FP8) is not simulated" if name == "ipu21" else f"unknown target {name!r}"
    raise UsageError(f"{why}; choose one of {', '.join(TARGETS)}")
