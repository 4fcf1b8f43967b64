"""Models the exchanges whose instructions are not public: Mk1's, IPU-Links and the host link.

A schedule is worked out once, with a few sorts and passes over the messages.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ipusim._base.arithmetic import ceil_div
from ipusim._control.control_code import SPAN, as_records
from ipusim._control.exchange.fabric import WORD_BYTES, Fabric
from ipusim._control.exchange.schedule import (
    ADDRESS_BITS,
    Schedule,
    changes,
    schedule_of,
    sort_key,
    sync_groups,
)
from ipusim._control.steps import (
    DESTINATION,
    SIZE,
    SOURCE,
    SOURCE_ADDRESS,
    Integers,
)

_TIME_BITS = 40
_BATCH_ROWS = 1 << 14


class _Blocks(NamedTuple):
    """A block is a stretch of a sender's memory that messages cover. Each byte is sent once."""

    first_row: Integers
    of_row: Integers
    start: Integers
    size: Integers


class _Sending(NamedTuple):
    """This times each block. `arrivals` has (receiver and cycle as one key, cycles) by move."""

    senders: Integers
    sizes: Integers
    lengths: Integers
    reaches_all: Integers  # when its first word would be at every receiver, if it were sent first
    sent_by: Integers
    arrivals: Integers


def schedule_on_chip(fabric: Fabric, moves: Integers) -> Schedule:
    """Schedules messages that stay on their chips.

    Each sender and each receiver handles one message at a time. A message leaves once both ends
    are out of the sync and the sender is free, and is taken in once the receiver is. A compiler
    may cut and reorder messages, so no tile ends later than the busiest port of its group must.
    """
    tiles = fabric.system.tiles
    group, release = sync_groups(fabric, moves[:, SOURCE], moves[:, DESTINATION])
    received = _totals(moves[:, DESTINATION], moves[:, SIZE], tiles)
    sent, finish, opens, sending_for, receiving_for = np.zeros((5, tiles), np.int64)
    arrivals = []
    order = np.argsort(
        sort_key(moves[:, SOURCE], moves[:, SOURCE_ADDRESS]) * tiles + moves[:, DESTINATION]
    )
    head_starts = _head_starts(moves, order, tiles)
    for batch in _batches(moves[:, SOURCE]):
        sending = _send(fabric, moves.take(order[batch], axis=0), release, received, head_starts)
        np.add.at(sent, sending.senders, sending.sizes)
        np.add.at(sending_for, sending.senders, sending.lengths)
        np.maximum.at(opens, sending.senders, sending.reaches_all)
        np.maximum.at(finish, sending.senders, sending.sent_by)
        arrivals.append(sending.arrivals)
    for receiver, arrives, length in _by_receiver(np.concatenate(arrivals, axis=1)):
        np.maximum.at(finish, receiver, _queue(receiver, arrives, length))
        np.add.at(receiving_for, receiver, length)
    busiest = _greatest_in_group(group, np.maximum(sending_for, receiving_for))
    finish = np.minimum(finish, _greatest_in_group(group, opens) + busiest)
    return schedule_of(group, release, finish, sent, received)


def schedule_links(fabric: Fabric, moves: Integers) -> Schedule:
    """Schedules messages between IPUs. Data cross once for each chip that receives them.

    A message is in when its sender, its receiver and the busiest link on its way have each
    carried all that they must, and the latency of the way has passed.
    """
    tiles, ipus = fabric.system.tiles, fabric.system.ipus
    source, address, destination, _, size = moves.T
    group, release = sync_groups(fabric, source, destination)
    start = sort_key(source * ipus + fabric.ipu[destination], address)
    order = np.argsort(start)
    blocks = _blocks(start[order], size[order])
    bytes_to_ipu = _totals(blocks.start >> ADDRESS_BITS, blocks.size, tiles * ipus)
    bytes_to_ipu = bytes_to_ipu.reshape(tiles, ipus)
    sent, received = bytes_to_ipu.sum(axis=1), _totals(destination, size, tiles)

    latency, busiest = _link_times(fabric, bytes_to_ipu.reshape(ipus, -1, ipus))
    way = fabric.ipu[source], fabric.ipu[destination]
    rate = WORD_BYTES * fabric.parameters.packet_payload
    leaves = np.maximum(release[source], release[destination])
    sending = np.maximum(sent[source] / rate, busiest[way])
    receiving = np.maximum(sending, received[destination] / rate) + latency[way]
    finish = np.zeros_like(release)
    np.maximum.at(finish, source, leaves + _ceil(sending))
    np.maximum.at(
        finish, destination, leaves + _ceil(receiving) + fabric.latency(source, destination)
    )
    return schedule_of(group, release, finish, sent, received)


def schedule_host(fabric: Fabric, inward: Integers, outward: Integers) -> Schedule:
    """Schedules transfers of spans with the host. Those on one host link share its rate."""
    parameters, tiles = fabric.parameters, fabric.system.tiles
    writes, reads = as_records(inward, SPAN), as_records(outward, SPAN)
    received = _totals(writes["tile"], writes["size"], tiles)
    sent = _totals(reads["tile"], reads["size"], tiles)
    busy = np.flatnonzero(sent + received)
    size = (sent + received)[busy]
    group, release = sync_groups(fabric, busy, busy)
    link = fabric.ipu[busy] // parameters.ipus_per_host_link
    on_link = np.bincount(link, size)[link] / fabric.bytes_per_cycle(parameters.host)
    moving = np.maximum(on_link, size / WORD_BYTES)
    finish = np.zeros_like(release)
    finish[busy] = release[busy] + _ceil(fabric.cycles(parameters.host.nanoseconds) + moving)
    return schedule_of(group, release, finish, sent, received)


def _by_receiver(arrivals: Integers) -> Iterator[tuple[Integers, Integers, Integers]]:
    """Yields receivers, cycles of arrival and lengths, in order, in batches of whole receivers."""
    order = np.argsort(arrivals[0])
    for batch in _batches(arrivals[0] >> _TIME_BITS):
        key, length = arrivals.take(order[batch], axis=1)
        yield key >> _TIME_BITS, key & (1 << _TIME_BITS) - 1, length


def _batches(tiles: Integers) -> Iterator[slice]:
    """Cuts rows that will be sorted by tile, so that the work arrays stay in the cache."""
    ends = np.cumsum(np.bincount(tiles))
    cuts = ends[np.searchsorted(ends, np.arange(_BATCH_ROWS, len(tiles), _BATCH_ROWS))]
    return (slice(*bounds) for bounds in pairwise(sorted({0, *cuts.tolist(), len(tiles)})))


def _send(
    fabric: Fabric,
    moves: Integers,
    release: Integers,
    received: Integers,
    head_starts: NDArray[np.float64],
) -> _Sending:
    """Times all the moves of some senders, given in order of source and receiver."""
    source, address, destination, target, size = moves.T
    start = sort_key(source, address)
    blocks = _blocks(start, size)
    aligned = (address | target) % (2 * WORD_BYTES) == 0
    shared = _shares_buses(fabric, blocks, start, size, destination, aligned, received)
    width = np.where(shared, 2 * WORD_BYTES, WORD_BYTES)
    sender = source[blocks.first_row]
    length = ceil_div(blocks.size, width)
    ready = np.maximum(release[sender], np.maximum.reduceat(release[destination], blocks.first_row))
    order = _sending_order(sender, length, head_starts)
    sent_by = np.empty_like(length)
    sent_by[order] = _queue(sender[order], ready[order], length[order])

    width = width[blocks.of_row]
    leaves = (sent_by - length)[blocks.of_row] + (start - blocks.start[blocks.of_row]) // width
    latency = fabric.latency(source, destination)
    arrivals = np.stack([(destination << _TIME_BITS) + leaves + latency, ceil_div(size, width)])
    reaches_all = ready + np.maximum.reduceat(latency, blocks.first_row)
    return _Sending(sender, blocks.size, length, reaches_all, sent_by, arrivals)


def _link_times(
    fabric: Fabric, traffic: Integers
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Returns, for each pair of IPUs, the route's latency and the load on its busiest link.

    `traffic` is bytes by source IPU, tile and destination IPU.
    """
    parameters = fabric.parameters
    pairs = np.argwhere(traffic.any(axis=1)).tolist()
    routes = {(source, target): fabric.route(source, target) for source, target in pairs}
    load: dict[tuple[int, int], float] = defaultdict(float)
    for (source, target), route in routes.items():
        sizes = traffic[source, :, target]
        further = (len(route) - 1) * parameters.turn_nanoseconds_per_further_hop
        turn = fabric.cycles(parameters.turn_nanoseconds + further)
        for hop in route:
            carrying = sizes[sizes > 0] / fabric.bytes_per_cycle(fabric.link(hop))
            load[hop] += np.maximum(carrying, turn).sum()
    latency, busiest = np.zeros((2, len(traffic), len(traffic)))
    for pair, route in routes.items():
        hops = sum(fabric.link(hop).nanoseconds for hop in route)
        latency[pair] = fabric.cycles(parameters.crossing_nanoseconds + hops)
        busiest[pair] = max(load[hop] for hop in route)
    return latency, busiest


def _blocks(start: Integers, size: Integers) -> _Blocks:
    """Gathers overlapping ranges, whose starts ascend."""
    reach = np.maximum.accumulate(start + size)
    begins = np.append(True, start[1:] >= reach[:-1])
    first = np.flatnonzero(begins)
    end = reach[np.append(first[1:], len(start)) - 1]
    return _Blocks(first, np.cumsum(begins) - 1, start[first], end - start[first])


def _shares_buses(
    fabric: Fabric,
    blocks: _Blocks,
    start: Integers,
    size: Integers,
    destination: Integers,
    aligned: NDArray[np.bool_],
    received: Integers,
) -> NDArray[np.bool_]:
    """Returns which blocks go at twice the rate, over the buses of two neighbours.

    Two neighbours must receive the block, and each other receiver must have its neighbour's bus to
    itself.
    """
    if len(blocks.start) == len(start):
        return np.zeros(len(start), bool)
    same_data = ~(changes(start) | changes(size))
    distinct = ~same_data | changes(destination)
    receivers = destination[distinct]
    second = same_data[distinct] & (fabric.neighbour[receivers] == np.roll(receivers, 1))
    paired = (second | np.roll(second, -1))[np.cumsum(distinct) - 1]
    bus_is_free = (fabric.neighbour >= 0) & (received[fabric.neighbour] == 0)
    able = aligned & (paired | bus_is_free[destination])
    rows = blocks.first_row
    shared: NDArray[np.bool_] = np.logical_and.reduceat(able, rows)
    return shared & np.logical_or.reduceat(paired, rows)


def _head_starts(moves: Integers, order: Integers, tiles: int) -> NDArray[np.float64]:
    """Returns how far through its data each tile begins to send, from 0 to 1.

    Senders that would all begin with one receiver begin evenly far apart instead.
    """
    rows = np.bincount(moves[:, SOURCE], minlength=tiles)
    senders = np.flatnonzero(rows)
    first_receiver = moves[order[(np.cumsum(rows) - rows)[senders]], DESTINATION]
    rivals = np.bincount(first_receiver)
    rank = np.argsort(np.argsort(first_receiver, kind="stable"))
    rank -= (np.cumsum(rivals) - rivals)[first_receiver]
    shares = np.zeros(tiles)
    shares[senders] = rank / rivals[first_receiver]
    return shares


def _sending_order(
    sender: Integers, length: Integers, head_starts: NDArray[np.float64]
) -> Integers:
    """Orders each sender's blocks by address, from its head start and round to it again."""
    begins = changes(sender)
    first, of_sender = np.flatnonzero(begins), np.cumsum(begins) - 1
    ends = np.cumsum(length)
    skipped = np.rint(np.add.reduceat(length, first) * head_starts[sender[first]])
    cut = (ends - length)[first] + skipped
    return np.argsort(2 * sender + (ends <= cut[of_sender]), kind="stable")


def _queue(port: Integers, ready: Integers, length: Integers) -> Integers:
    """Returns when each job ends, if every port does its own in order. The ports ascend."""
    total = np.cumsum(length)
    apart = port << _TIME_BITS
    ends: Integers = total + np.maximum.accumulate(ready - total + length + apart) - apart
    return ends


def _greatest_in_group(group: Integers, values: Integers) -> Integers:
    """Returns, for each tile, the greatest value among the tiles of its sync group."""
    greatest = np.zeros(group.max() + 2, np.int64)
    np.maximum.at(greatest, group, values)
    return greatest.take(group)


def _totals(index: Integers, size: Integers, count: int) -> Integers:
    return np.bincount(index, size, count).astype(np.int64)


def _ceil(cycles: NDArray[np.float64]) -> Integers:
    return np.ceil(cycles).astype(np.int64)
