"""The events of a trace."""

from __future__ import annotations

from typing import NamedTuple

from ipusim._base.text import printable


class Event(NamedTuple):
    """An Event is one issue or one stall in a trace. `registers` holds the values that it wrote."""

    cycle: int
    cycles: int
    tile: int
    context: str
    pc: int
    file: str | None
    line: int | None
    label: str
    instruction: str
    stall: str
    addresses: tuple[int, ...]
    registers: dict[str, int]

    def __str__(self) -> str:
        cycle, tile, context, source, instruction, effect = event_cells(self)
        line = f"{cycle:>8} {tile:>4}  {context:<10}  {source:<16}  {instruction:<44}  {effect}"
        return printable(line.rstrip())


def event_cells(event: Event) -> tuple[str, ...]:
    """Returns an event's cycle, tile, context, source, instruction and effect, as text."""
    name = (event.file or "").rpartition("/")[2]
    source = f"{name}:{event.line}" if event.line else f"{event.pc:#x}"
    effects = [f"[{address:#x}]" for address in event.addresses]
    effects += [f"${name}={value:#x}" for name, value in event.registers.items()]
    what = f"(stall of {event.cycles}: {event.stall})" if event.stall else event.instruction
    return str(event.cycle), str(event.tile), event.context, source, what, " ".join(effects)
