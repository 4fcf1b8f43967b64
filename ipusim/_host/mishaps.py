"""Words what went wrong in an exchange: which tiles, and by how many cycles."""

from __future__ import annotations

from ipusim._base.text import counted
from ipusim._host.stops import Stop
from ipusim._machine.exchange import (
    NO_SOURCE,
    EventKind,
    Mishap,
    MishapKind,
    PortEvent,
    Route,
    physical_tiles,
    route,
)
from ipusim._machine.tiles import SUPERVISOR, Tiles

_MEMORY_FAULTS = {
    MishapKind.UNMAPPED: ("invalid_addr", "the exchange reaches outside tile memory"),
    MishapKind.BANK_CLASH: (
        "conflict",
        "the tile stores a word into a memory bank in the same cycle as it sends from that bank",
    ),
    MishapKind.FETCH_CLASH: (
        "conflict",
        "the exchange moves a word in the memory bank that its code is fetched from",
    ),
}
_DIRECTIONS = {1: "east", 2: "west"}


def explain_mishap(mishap: Mishap, tiles: Tiles, chip_tiles: int) -> Stop:
    """Returns the stop for a mishap, while the ports still hold the exchange's events."""
    ports, tile, kind = tiles.ports, mishap.tile, MishapKind(mishap.kind)
    assert ports is not None
    cycle = ports.origin(tile) + mishap.cycle
    stop = Stop("exchange", tile, SUPERVISOR, cycle, mishap.pc, "", tiles=(tile,))
    if kind in _MEMORY_FAULTS:
        cause, reason = _MEMORY_FAULTS[kind]
        count = 2 if kind == MishapKind.BANK_CLASH else 1
        addresses = (mishap.address, mishap.other_address)[:count]
        return stop._replace(cause=cause, reason=reason, addresses=addresses)

    events = ports.events(tile)
    selection = events[mishap.selection]
    if kind == MishapKind.NO_SUCH_SOURCE:
        return stop._replace(reason=_no_such_source(tile, selection.value))
    sender = mishap.sender
    way = route(sender % chip_tiles, tile % chip_tiles)
    if kind == MishapKind.NOTHING_SENT:
        reason = _mistimed(mishap, way, events, ports.events(sender))
    elif kind == MishapKind.WRONG_DIRECTION:
        reason = (
            f"tile {tile} listens to tile {sender}, which sends the other way;"
            f" this route needs direction {way.direction} ({_DIRECTIONS[way.direction]}) or 3"
        )
    elif kind == MishapKind.NO_POINTER:
        reason = _pointer_not_set(mishap, events)
    else:
        left = int(tiles.clock[tile]) - ports.origin(tile)
        reason = (
            f"tile {tile} leaves the exchange in cycle {left}, while words from tile {sender} are"
            f" still on their way; delay until the last is stored, {way.store - way.select} cycles"
            " after it passes the multiplexer"
        )
    details = (
        f"a word that tile {sender} sends in its cycle t needs source {way.source} selected in"
        f" tile {tile}'s cycle t {_signed(way.select)}, and is stored in t {_signed(way.store)}",
        "those cycles count from 0, the first after each tile leaves the sync",
    )
    return stop._replace(reason=reason, details=details)


def _no_such_source(tile: int, source: int) -> str:
    where = "is not in use" if source in physical_tiles() else "does not exist"
    return (
        f"tile {tile} selects source {source}, and the tile with that physical number {where};"
        f" a source is a physical number, or {NO_SOURCE} for none"
    )


def _mistimed(mishap: Mishap, way: Route, events: list[PortEvent], sent: list[PortEvent]) -> str:
    """Compares the receiver's selection with the sender's nearest message."""
    listening = f"tile {mishap.tile} listens to tile {mishap.sender}"
    messages = _messages(sent)
    if not messages:
        return f"{listening}, which sends nothing; {way.source} is that tile's physical number"
    selected = events[mishap.selection].cycle
    start, words = min(messages, key=lambda message: abs(message[0] + way.select - selected))
    due = start + way.select
    if selected == due:
        return (
            f"{listening} for longer than it sends: the message ends after"
            f" {counted(words, 'word')}, so select another source, or {NO_SOURCE} for none, in"
            f" cycle {due + words}"
        )
    when = "early" if selected < due else "late"
    return (
        f"{listening}, {counted(abs(selected - due), 'cycle')} too {when}: it selects the source in"
        f" cycle {selected}, and the first word passes in cycle {due}"
    )


def _pointer_not_set(mishap: Mishap, events: list[PortEvent]) -> str:
    pointer = next((event for event in events if event.kind == EventKind.POINT), None)
    what = "never sets its receive pointer"
    if pointer is not None:
        late = counted(pointer.cycle - mishap.cycle, "cycle")
        what = f"sets its receive pointer {late} too late"
    return (
        f"tile {mishap.tile} {what}: the first word from tile {mishap.sender} is stored in cycle"
        f" {mishap.cycle}"
    )


def _messages(events: list[PortEvent]) -> list[tuple[int, int]]:
    """Lists the first cycle and the length of each unbroken run of sends."""
    messages: list[tuple[int, int]] = []
    for event in events:
        if event.kind != EventKind.SEND:
            continue
        if messages and sum(messages[-1]) == event.cycle:
            messages[-1] = messages[-1][0], messages[-1][1] + event.words
        else:
            messages.append((event.cycle, event.words))
    return messages


def _signed(cycles: int) -> str:
    return f"- {-cycles}" if cycles < 0 else f"+ {cycles}"
