"""Serves the runtime routines: prints for them, and notes which of unknown cost have run."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ipusim._abi.contexts import CONTEXTS
from ipusim._abi.routines import USED_PREFIX
from ipusim._host.stops import Stop, Stopped
from ipusim._machine.tiles import Status, Tiles
from ipusim._toolchain import Image

MAX_PRINTS_ON_A_TILE = 20_000
MAX_PRINTS = 200_000
MAX_PRINTED_BYTES = 32 << 20

_SERVICES = ("printf", "puts", "putchar")
_STRING_CHUNK = 256


class Printed(NamedTuple):
    """Holds the text of one call."""

    tile: int
    context: int
    text: bytes


class _Unmapped(Exception):
    """A routine was given an address, the only argument, outside tile memory."""


class Console:
    """Serves the traps of printf, puts and putchar, and keeps the text of one run."""

    def __init__(self, tiles: Tiles, image: Image, loaded_tiles: np.ndarray) -> None:
        self._tiles, self._target, self._loaded_tiles = tiles, tiles.target, loaded_tiles
        linked = set(image.runtime_symbols)
        self._services = {image.symbols[name]: name for name in _SERVICES if name in linked}
        self._flags = {
            name.removeprefix(USED_PREFIX): image.symbols[name]
            for name in linked
            if name.startswith(USED_PREFIX)
        }
        self._served: set[str] = set()
        self._calls = np.zeros(tiles.count, np.int64)
        self._bytes = 0
        self.printed: list[Printed] = []

    def clear(self) -> None:
        """Forgets the text, and the flags that a run leaves set if it faults."""
        self.take_estimated()
        self._calls[:] = 0
        self._bytes = 0
        self.printed = []

    def serve(self) -> np.ndarray:
        """Prints for the tiles that wait to, and returns their mask for `tiles.resume`.

        Raises `Stopped` for a bad pointer or too much text.
        """
        tiles = self._tiles
        waiting: np.ndarray = tiles.status == Status.FAULTED
        if not self._services or not waiting.any():
            return np.zeros(tiles.count, bool)
        faults = tiles.faults()
        waiting &= np.isin(faults.pc, list(self._services))
        for context in sorted(set(faults.context[waiting].tolist())):
            results, pointers = tiles.get(context, "m0"), tiles.get(context, "m11")
            for tile in np.flatnonzero(waiting & (faults.context == context)).tolist():
                stop = Stop("", tile, context, int(tiles.clock[tile]), int(faults.pc[tile]), "")
                results[tile] = self._print(stop, int(results[tile]), int(pointers[tile]))
            tiles.set(context, "m0", results)
        return waiting

    def text(self) -> str:
        """Returns all the text, tile by tile. Each line starts with its tile and context."""
        lines: list[tuple[int, int, bytearray]] = []
        unfinished: dict[tuple[int, int], bytearray] = {}
        for tile, context, text in sorted(self.printed, key=lambda printed: printed.tile):
            for piece in text.splitlines(keepends=True):
                if (tile, context) not in unfinished:
                    unfinished[tile, context] = bytearray()
                    lines.append((tile, context, unfinished[tile, context]))
                unfinished[tile, context] += piece.removesuffix(b"\n")
                if piece.endswith(b"\n"):
                    del unfinished[tile, context]
        return "".join(
            f"[tile {tile}, {CONTEXTS[context]}] {line.decode('utf-8', 'replace')}\n"
            for tile, context, line in lines
        )

    def take_estimated(self) -> tuple[str, ...]:
        """Returns the routines of unknown cost that have run, and clears their flags."""
        loaded = self._loaded_tiles
        flags = np.empty(4 * len(loaded), np.uint8)
        used, self._served = self._served, set()
        for name, address in self._flags.items():
            columns = np.broadcast_arrays(loaded, address, 4, 4 * np.arange(len(loaded)))
            spans = np.stack(columns, axis=1)
            self._tiles.read_spans(spans, flags)
            if flags.any():
                used.add(name)
                self._tiles.write_spans(spans, np.zeros_like(flags))
        return tuple(sorted(used))

    def _print(self, stop: Stop, first_argument: int, stack: int) -> int:
        service = self._services[stop.pc]
        try:
            if service == "printf":
                text = self._printf(stop.tile, stack)
            elif service == "puts":
                text = self._string(stop.tile, first_argument) + b"\n"
            else:
                text = bytes([first_argument & 0xFF])
        except _Unmapped as unmapped:
            reason = f"{service} was given an address outside tile memory"
            stop = stop._replace(cause="invalid_addr", reason=reason, addresses=unmapped.args)
            raise Stopped(stop) from None
        self._served.add(service)
        self.printed.append(Printed(stop.tile, stop.context, text))
        self._calls[stop.tile] += 1
        self._bytes += len(text)
        if (
            self._calls[stop.tile] > MAX_PRINTS_ON_A_TILE
            or len(self.printed) > MAX_PRINTS
            or self._bytes > MAX_PRINTED_BYTES
        ):
            reason = (
                f"a run may print {MAX_PRINTS_ON_A_TILE:,} times on a tile, and {MAX_PRINTS:,}"
                f" times or {MAX_PRINTED_BYTES >> 20} MiB in all"
            )
            raise Stopped(stop._replace(cause="print_limit", reason=reason))
        return text[0] if service == "putchar" else len(text)

    def _printf(self, tile: int, stack: int) -> bytes:
        def argument(size: int) -> bytes:
            nonlocal stack
            stack += size  # the compiler packs variadic arguments word by word, doubles too
            return self._read(tile, stack - size, size)

        template = self._string(tile, int.from_bytes(argument(4), "little"))
        from ipusim._host.printf import format_printf

        return format_printf(template, argument, lambda address: self._string(tile, address))

    def _string(self, tile: int, address: int) -> bytes:
        pieces = []
        while True:
            size = max(1, min(_STRING_CHUNK, self._target.memory_end - address))
            piece, ended, _ = self._read(tile, address, size).partition(b"\0")
            pieces.append(piece)
            if ended:
                return b"".join(pieces)
            address += size

    def _read(self, tile: int, address: int, size: int) -> bytes:
        if not self._target.memory_base <= address <= self._target.memory_end - size:
            raise _Unmapped(address)
        buffer = np.empty(size, np.uint8)
        self._tiles.read_spans(np.array([[tile, address, size, 0]], np.int64), buffer)
        return buffer.tobytes()
