"""Lists the architectures, what each supports, and the chips that implement them."""

from __future__ import annotations

from typing import NamedTuple

from ipusim._base.errors import UsageError

WORKERS = 6
BANK_BYTES = 16 * 1024


class Architecture(NamedTuple):
    """An architecture is one version of the instruction set. It includes all those before it."""

    name: str
    number: int  # its place in the order of release, as the core knows it
    title: str  # its name in messages
    elf_flags: int
    fabric: str  # the generation of its exchange fabric
    is_simulated: bool  # if not, its instructions are only decoded and named


ARCHITECTURES = {
    architecture.name: architecture
    for architecture in (
        Architecture("ipu1", 0, "ipu1", elf_flags=0x01, fabric="mk1", is_simulated=True),
        Architecture("ipu2", 1, "ipu2", elf_flags=0x02, fabric="mk2", is_simulated=True),
        Architecture("ipu21", 2, "ipu21 (FP8)", elf_flags=0x21, fabric="mk2", is_simulated=False),
    )
}
OLDEST, *_, NEWEST = ARCHITECTURES
NEWEST_SIMULATED = [name for name, entry in ARCHITECTURES.items() if entry.is_simulated][-1]


def includes(architecture: str, other: str) -> bool:
    """Returns whether `architecture` has everything that `other` has."""
    return ARCHITECTURES[other].number <= ARCHITECTURES[architecture].number


class Target(NamedTuple):
    """A target is one chip. Its memory is executable below `interleaved_base`."""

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
        """Returns the peak rate of one tile, with f16 inputs and f16 partial sums."""
        return 64 * self.amp_sets


_BOW = Target("ipu2", "ipu2", 1472, 1.85e9, 0x4C000, 0x80000, 0xE8000, amp_sets=2, repeat_bits=16)
_GC200 = _BOW._replace(name="gc200", clock_hz=1.325e9)
_MK1 = Target("ipu1", "ipu1", 1216, 1.6e9, 0x40000, 0x60000, 0x80000, amp_sets=1, repeat_bits=12)

TARGETS = {target.name: target for target in (_BOW, _GC200, _MK1)}


def find_target(name: str | Target) -> Target:
    """Returns the target of that name, or raises a UsageError that lists the choices."""
    if isinstance(name, Target):
        return name
    if isinstance(name, str) and name in TARGETS:
        return TARGETS[name]
    if isinstance(name, str) and name in ARCHITECTURES:
        why = f"{ARCHITECTURES[name].title} is not simulated"
    else:
        why = f"unknown target {name!r}"
    raise UsageError(f"{why}; choose one of {', '.join(TARGETS)}")
