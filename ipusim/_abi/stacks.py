"""Lays out the stacks and scratch areas of the seven contexts."""

from __future__ import annotations

from typing import NamedTuple

from ipusim._abi.contexts import CONTEXTS, SUPERVISOR, describe_context
from ipusim._abi.regions import Region

SCRATCH_BYTES = 64
MAX_STACK_BYTES = 0xFFF8  # the compiler's stack check holds the size in a 16-bit immediate


class Stacks(NamedTuple):
    """Seven stacks lie below `end`. Each grows down from its base, and has scratch above that."""

    end: int
    size: int
    is_chosen: bool = False  # the user gave the size

    @property
    def start(self) -> int:
        return self.end - len(CONTEXTS) * (self.size + SCRATCH_BYTES)

    def base(self, context: int) -> int:
        return self.start + context * (self.size + SCRATCH_BYTES) + self.size

    def symbols(self) -> dict[str, int]:
        """Returns the absolute symbols that the compiler's stack check needs from the linker."""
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
