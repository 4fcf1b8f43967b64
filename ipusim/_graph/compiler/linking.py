"""Links the codelets that a graph runs with the dispatcher and the copy codelet."""

from __future__ import annotations

from functools import lru_cache

from ipusim._abi.stacks import Stacks
from ipusim._base.errors import UsageError
from ipusim._base.target import BANK_BYTES, Target
from ipusim._graph.ir.contents import Contents
from ipusim._graph.ir.vertices import Batch
from ipusim._host.stacks import stack_bytes
from ipusim._library.kernel import assemble_kernel
from ipusim._toolchain import (
    Image,
    Program,
    compiled_together,
    find_class,
    find_entry,
    link,
    parts_of,
)

DISPATCH = "__ipusim_dispatch"
COPY = "__ipusim_copy"


class Linker:
    """Collects the codelets that a program runs, and makes one image of them for all tiles."""

    def __init__(self, contents: Contents) -> None:
        self._target = contents.target
        self._users = Program([u for p in contents.codelets for u in parts_of(p)], self._target)
        self._programs = dict.fromkeys(contents.codelets)
        self._entries: dict[str, None] = {}
        self._symbols: dict[str, str] = {}

    def entry(self, batch: Batch, compute_set: str) -> str:
        """Returns the symbol of a batch's codelet."""
        symbol = batch.codelet
        if batch.program is not None:
            self._programs[batch.program] = None
        elif symbol in self._symbols:
            symbol = self._symbols[symbol]
        else:
            try:
                symbol = self._symbols[batch.codelet] = find_entry(self._users, batch.codelet)
            except UsageError as error:
                why = str(error) if parts_of(self._users) else "call add_codelets"
                raise UsageError(
                    f"compute set {compute_set!r} runs the unknown codelet {batch.codelet!r}: {why}"
                ) from None
        if batch.program is None and not batch.vertex and find_class(self._users, symbol):
            raise UsageError(
                f"compute set {compute_set!r} got a vertex of {batch.codelet!r} before the graph"
                " knew its class; call add_codelets before add_vertex"
            )
        self._entries[symbol] = None
        return symbol

    def use_copies(self) -> None:
        """Asks for the copy codelet to be linked."""
        self._programs[assemble_kernel("graph/copy.S", self._target)] = None
        self._entries[COPY] = None

    def link(self, stack_size: int | None) -> tuple[Image, Stacks]:
        """Returns the image of all the codelets asked for, and the stacks that follow it."""
        programs = (assemble_kernel("graph/dispatch.S", self._target), *self._programs)
        entries = (DISPATCH, *self._entries)
        linked = compiled_together(programs, entries)
        return _link(linked, entries, self._target, stack_bytes(stack_size, linked))


@lru_cache(maxsize=32)
def _link(
    programs: tuple[Program, ...], entries: tuple[str, ...], target: Target, stack_size: int
) -> tuple[Image, Stacks]:
    """Links until the image's end is stable: the stacks follow it, and it holds their addresses."""
    end = target.memory_base + BANK_BYTES
    while True:
        stacks = Stacks(end - Stacks(0, stack_size).start, stack_size)
        image = link(programs, entries, target, absolutes=stacks.symbols())
        if image.end == end:
            return image, stacks
        end = image.end
