"""Fits moves between tiles to Mk2's exchange, which carries whole aligned words.

A move is *staged* if the words that cover it go to a buffer on the receiving tile, and the copy
codelet takes it from there. Parts of words must be staged. Small moves are staged where blocks of
them cost less than their messages would.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ipusim._base.arithmetic import round_up
from ipusim._graph.compiler.storage import Moves, Storage
from ipusim._graph.ir.runs import OFFSET_BITS, OFFSET_MASK, Flags, Integers, Runs, starts_of

_WORD = 4
_SMALL_BYTES = 8
# From this size on, only the two ends of a move are staged, if its words line up.
_LONG_BYTES = 64
# These weigh the choice, in cycles. A word of exchange code counts as one cycle.
_MESSAGE_COST = 4
_COPIED_WORD_COST = 2
_CHANGE_OF_STRIDE_COST = 10
_COPY_STEP_COST = 1000
# An exchange that keeps a tile busy for fewer bytes than this loses little to a bank clash.
_CLASHING_BYTES = 256
_CLASHING_BLOCKS = 4


class Staged(NamedTuple):
    """Holds the moves of the exchange, those on the tiles after it, and the buffers between."""

    exchanged: Moves
    copied: Moves
    buffers: list[int]


class _Cover(NamedTuple):
    """Lists the ranges of whole words that cover some moves, once for each receiving tile."""

    sources: Integers
    sizes: Integers
    tiles: Integers
    of_move: Integers
    offsets: Integers  # where each move begins in its range


def stage(storage: Storage, name: str, remote: Moves, local: Moves, *, is_padded: bool) -> Staged:
    """Turns the `remote` moves into moves of whole words, and adds to the `local` ones.

    With `is_padded`, nothing needs the bytes of the destinations' words that no move writes.
    """
    if _is_ragged(remote).any():
        remote = _split_ends(_pad_tails(storage, remote, local, is_padded))
    is_staged = _is_ragged(remote) | _repays_blocks(storage, remote)
    if storage.contents.ipus > 1:
        per_ipu = storage.contents.tiles_per_ipu
        sender, receiver = storage.tile_at(remote.sources), storage.tile_at(remote.destinations)
        is_staged &= sender // per_ipu == receiver // per_ipu
    if not is_staged.any():
        return Staged(remote, local, [])
    moves = remote.where(is_staged)
    cover = _cover(storage, moves)
    block, places = storage.add_block(f"{name}/staging", "rearrangement", cover.tiles, cover.sizes)
    return Staged(
        Moves.joined([remote.where(~is_staged), Moves(cover.sources, places, cover.sizes)]),
        Moves.joined([local, moves._replace(sources=places[cover.of_move] + cover.offsets)]),
        [block],
    )


def clashing_blocks(storage: Storage, moves: Moves) -> set[tuple[int, int]]:
    """Pairs the main blocks that tiles send from with those that the same tiles receive into.

    A tile can do both at once only if they lie in different memory elements.
    """
    senders, receivers = storage.tile_at(moves.sources), storage.tile_at(moves.destinations)
    sent, received = (
        np.bincount(tiles, moves.sizes, storage.contents.tiles) for tiles in (senders, receivers)
    )
    does_both = (sent > 0) & (received > 0) & (sent + received >= _CLASHING_BYTES)
    if not does_both.any():
        return set()

    def main_blocks(places: Integers, tiles: Integers) -> list[int]:
        weights = np.bincount(storage.block_at(places), moves.sizes * does_both[tiles])
        used = np.flatnonzero(weights)
        return list(map(int, used[np.argsort(-weights[used], kind="stable")[:_CLASHING_BLOCKS]]))

    sources = main_blocks(moves.sources, senders)
    destinations = main_blocks(moves.destinations, receivers)
    return {(a, b) for a in sources for b in destinations if a != b}


def _is_ragged(moves: Moves) -> Flags:
    is_ragged: Flags = (moves.sources | moves.destinations | moves.sizes) & _WORD - 1 != 0
    return is_ragged


def _pad_tails(storage: Storage, remote: Moves, local: Moves, is_padded: bool) -> Moves:
    """Lengthens aligned moves to a whole word, where the rest of that word is padding."""
    sources, destinations, sizes = remote
    ends = destinations + sizes
    if is_padded:
        is_last = ~(np.isin(ends, destinations) | np.isin(ends, local.destinations))
    else:
        is_last = ends & OFFSET_MASK == storage.sizes[destinations >> OFFSET_BITS]
    is_aligned = (sources | destinations) % _WORD == 0
    return remote._replace(sizes=np.where(is_aligned & is_last, round_up(sizes, _WORD), sizes))


def _split_ends(moves: Moves) -> Moves:
    """Cuts the parts of words off long moves, so that the rest can go straight to its place."""
    lines_up = (moves.sources - moves.destinations) % _WORD == 0
    is_long = _is_ragged(moves) & lines_up & (moves.sizes >= _LONG_BYTES)
    if not is_long.any():
        return moves
    sources, destinations, sizes = moves.where(is_long)
    head = -destinations % _WORD
    body = (sizes - head) & -_WORD
    parts = [
        Moves(sources + skip, destinations + skip, size).where(size > 0)
        for skip, size in ((0, head), (head, body), (head + body, sizes - head - body))
    ]
    return Moves.joined([moves.where(~is_long), *parts])


def _repays_blocks(storage: Storage, moves: Moves) -> Flags:
    """Marks the small moves to those tiles for which blocks and a copy would cost less."""
    is_small, tiles = moves.sizes <= _SMALL_BYTES, storage.contents.tiles
    receivers = storage.tile_at(moves.destinations)
    direct = _MESSAGE_COST * np.bincount(receivers[is_small], minlength=tiles)
    is_small &= (direct > _COPY_STEP_COST)[receivers]
    if not is_small.any():
        return is_small
    small, owners = moves.where(is_small), receivers[is_small]
    cover = _cover(storage, small)
    staged_at = starts_of(cover.sizes)[cover.of_move] + cover.offsets
    order = np.argsort(owners, kind="stable")
    bends = (np.diff(staged_at[order], 2) != 0) | (np.diff(small.destinations[order], 2) != 0)
    staged = (
        _COPY_STEP_COST
        + _MESSAGE_COST * np.bincount(cover.tiles, minlength=tiles)
        + _COPIED_WORD_COST * np.bincount(owners, small.sizes / _WORD, tiles)
        + _CHANGE_OF_STRIDE_COST * np.bincount(owners[order][2:][bends], minlength=tiles)
    )
    repays: Flags = is_small & (staged < direct)[receivers]
    return repays


def _cover(storage: Storage, moves: Moves) -> _Cover:
    """Covers the moves' sources. Ranges one word apart are joined, as a change costs as much."""
    chunks, offsets = moves.sources >> OFFSET_BITS, moves.sources & OFFSET_MASK
    first, end = offsets // _WORD, (offsets + moves.sizes + _WORD - 1) // _WORD
    # A key is a word of one chunk, as one tile receives it.
    chunk_words, chunk_count = int(end.max()) + 2, len(storage.sizes)
    keys = (storage.tile_at(moves.destinations) * chunk_count + chunks) * chunk_words + first
    starts, words, _ = Runs.of(keys, end - first + 1).union()
    of_move = np.searchsorted(starts, keys, "right") - 1
    owners, first_words = np.divmod(starts, chunk_words)
    tiles, source_chunks = np.divmod(owners, chunk_count)
    sources = (source_chunks << OFFSET_BITS) + first_words * _WORD
    return _Cover(sources, (words - 1) * _WORD, tiles, of_move, moves.sources - sources[of_move])
