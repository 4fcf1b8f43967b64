"""Accounts for exchange code: its bytes by tile and by instruction, and whether it would fit."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ipusim._base.arithmetic import round_up
from ipusim._base.text import counted
from ipusim._control.exchange.fabric import WORD_BYTES
from ipusim._control.steps import Integers
from ipusim._encoding import decode, forms
from ipusim._graph.compiler.allocation import tight_addresses
from ipusim._graph.compiler.driver import Compiled
from ipusim._graph.compiler.storage import MIN_ALIGNMENT, Storage

if TYPE_CHECKING:
    from ipusim._control.controller import Controller
    from ipusim._control.flatten import Action

# These are Poplar's names for the instructions. A sendpic is named by the control that it sets.
_POPLAR_NAMES = {
    "delay": "delay",
    "delaypic": "receiveAddress",
    "delayxpic": "receiveMux",
    "send": "send",
    "sendoff": "send",
    "sendpicp": "exchange",
    "sync": "other",
}
_EXCHANGE_INSTRUCTIONS = (
    "delay",
    "exchange",
    "other",
    "receiveAddress",
    "receiveFormat",
    "receiveMux",
    "send",
    "sendWithPutAddress",
    "sendWithPutFormat",
    "sendWithPutMux",
    "total",
)


def code_bytes_by_tile(controller: Controller) -> Integers:
    """Returns the bytes of all the exchange code that each tile needs."""
    flat, total = controller.flat, np.zeros_like(controller.clock)
    for action in flat.actions:
        if action.code_bytes is not None:
            total[flat.code.members["tile"][action.members]] += action.code_bytes
    return total


def code_pieces(storage: Storage, addresses: Integers, code_bytes: Integers) -> Integers:
    """Returns rows of (tile, address, bytes), for a layout whose chunks lie at `addresses`.

    Exchange code fills what is left of the banks that hold code. The rest counts as lying above
    everything else.
    """
    gaps = np.flatnonzero((np.array(storage.categories) == "gap")[storage.blocks])
    gap_starts, room = np.zeros((2, len(code_bytes)), np.int64)
    gap_starts[storage.tiles[gaps]], room[storage.tiles[gaps]] = (
        addresses[gaps],
        storage.sizes[gaps],
    )
    tops = np.full_like(room, storage.contents.target.memory_base)
    np.maximum.at(tops, storage.tiles, addresses + storage.sizes)
    tops = round_up(tops, MIN_ALIGNMENT)
    tiles, inside = np.arange(len(room)), np.minimum(code_bytes, room)
    pieces = np.hstack([[tiles, gap_starts, inside], [tiles, tops, code_bytes - inside]]).T
    found: Integers = pieces[pieces[:, 2] > 0]
    return found


def exchange_warnings(compiled: Compiled, controller: Controller) -> list[str]:
    """Returns a warning for each way in which a real chip could not run the graph's exchanges."""
    warnings = []
    if tiles := _too_full(compiled, code_bytes := code_bytes_by_tile(controller)):
        warnings.append(
            f"the exchange code would not fit on {counted(len(tiles), 'tile')} of a real chip: tile"
            f" {tiles[0]} needs {code_bytes[tiles[0]]:,} bytes for it. The graph runs all the same"
        )
    elif controller.fabric.has_routes and not compiled.fits_fabric:
        warnings.append(
            "the code and buffers of the exchanges would not fit on a real chip. The graph runs"
            " without them, and parts of words are timed as if the exchange could carry them"
        )
    if unexecuted := controller.flat.unexecuted:
        warnings.append(
            f"{counted(len(unexecuted), 'exchange')} will follow the schedule and not be executed,"
            f" for want of memory; the first is {unexecuted[0].name!r}"
        )
    return warnings


def _too_full(compiled: Compiled, code_bytes: Integers) -> list[int]:
    """Lists the tiles on which exchange code would overflow memory, or its executable part."""
    if not code_bytes.any():
        return []
    storage, target = compiled.storage, compiled.contents.target

    def overflowing(addresses: Integers) -> Integers:
        tiles, starts, sizes = code_pieces(storage, addresses, code_bytes).T
        found: Integers = tiles[starts + sizes > target.memory_end]
        return found

    tiles = overflowing(storage.addresses)
    if len(tiles):
        tiles = overflowing(tight_addresses(storage, compiled.lifetimes))
    too_long = np.flatnonzero(code_bytes > target.interleaved_base - target.memory_base)
    return list(map(int, np.union1d(tiles, too_long)))


def bytes_by_instruction(action: Action) -> dict[str, int]:
    """Returns the bytes of each kind of instruction on all tiles. A modelled exchange has none."""
    sizes = dict.fromkeys(_EXCHANGE_INSTRUCTIONS, 0)
    if action.code is None:
        return sizes
    words = action.code().words
    sizes["total"] = words.nbytes
    # Only a sendpicp has its top bit set, and the word after it is data.
    words = words[np.roll(words, 1) >> 31 == 0]
    for form in forms():
        if not form.is_timed and form.mnemonic != "sync":
            continue
        found = words[words & form.mask == form.match]
        if form.mnemonic in _POPLAR_NAMES:
            sizes[_POPLAR_NAMES[form.mnemonic]] += found.nbytes * (1 + form.has_inline_word)
        else:
            pointers = int(np.count_nonzero(found >> form.operands[1].bits[-1] & 1))
            sizes["sendWithPutAddress"] = pointers * WORD_BYTES
            sizes["sendWithPutMux"] = (len(found) - pointers) * WORD_BYTES
    return sizes


def code_listing(controller: Controller, tile: int) -> str:
    """Returns all of a tile's exchange code as assembly."""
    lines = []
    for action in controller.flat.actions:
        if action.code is None or action.code_bytes is None:
            continue
        if not action.code_bytes[
            controller.flat.code.members["tile"][action.members] == tile
        ].any():
            continue
        words, bounds = action.code()
        own = words[bounds[tile] : bounds[tile + 1]].tolist()
        name = action.step.name or f"{action.step.type_name}/Predicate"
        lines += [f"// {name!r}, {WORD_BYTES * len(own):,} bytes", ".p2align 3"]
        is_data = False
        for word in own:
            instruction = None if is_data else decode(word)
            lines.append(f"    {instruction or f'.long {word:#010x}'}")
            is_data = instruction is not None and instruction.form.has_inline_word
    return "".join(f"{line}\n" for line in lines)
