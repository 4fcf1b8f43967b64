"""The exchange model's rules. Expected cycles follow by arithmetic from the manual's account."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ipusim._base.target import find_target
from ipusim._control.exchange import model as exchange
from ipusim._control.exchange.fabric import Fabric
from ipusim._control.exchange.schedule import join_adjacent, schedule_sync
from ipusim._control.steps import System

HERE, THERE = 0x60000, 0x70000


def fabric(ipus=1, target="ipu1", tiles=None, io_tiles=()):
    chip = find_target(target)
    return Fabric(System(chip, ipus, tiles or chip.tiles, io_tiles))


def rows(*columns):
    return np.stack(np.broadcast_arrays(*map(np.atleast_1d, columns)), axis=1).astype(np.int64)


def busy(schedule):
    return dict(zip(schedule.tiles.tolist(), schedule.finish - schedule.release, strict=True))


def on_chip(*columns):
    return exchange.schedule_on_chip(fabric(), rows(*columns))


def test_tiles_lie_as_published():
    chip = fabric()
    assert np.flatnonzero(chip.island[:76] == 0).tolist() == [0, 1, 74, 75]
    assert chip.column[[0, 7 * 76, 8 * 76, 15 * 76]].tolist() == [0, 7, 7, 0]
    assert (chip.island.max(), fabric(target="ipu2").island.max()) == (18, 22)
    assert fabric(target="ipu2").sync_delay.max() == 150
    assert len(set(zip(*chip.floor_plan(), strict=True))) == 1216


def test_one_word_takes_the_later_release_and_the_latency():
    # Tile 80 is in island 2 of the second column.
    assert on_chip(0, HERE, 80, THERE, 4).finish[80] == (60 + 2 * 3 + 5) + (59 + 2 * 2 + 5) + 1
    assert on_chip(80, HERE, 0, THERE, 4).finish[0] == (60 + 2 * 3 + 5) + (59 + 10) + 1


@pytest.mark.parametrize(("size", "words"), [(1, 1), (4, 1), (5, 2), (4000, 1000)])
def test_a_tile_sends_and_receives_a_word_a_cycle(size, words):
    cycles = busy(on_chip(0, HERE, 1, THERE, size))
    assert (cycles[0], cycles[1], cycles[2]) == (words, 59 + words, 0)


def test_a_tile_sends_and_receives_at_once():
    assert busy(on_chip([0, 1], HERE, [1, 0], THERE, 4000))[0] == 59 + 1000


def test_multicast_and_overlapping_ranges_are_sent_once():
    schedule = on_chip(0, HERE + np.array([0, 0, 2000]), [1, 74, 76], THERE, 4000)
    assert schedule.sent[0] == 6000
    assert schedule.received[[1, 74, 76]].tolist() == [4000] * 3
    assert schedule.finish[0] == 65 + 1500


@pytest.mark.parametrize(
    ("receivers", "target", "cycles"),
    [
        ([74, 75], THERE, 500),
        ([1, 74, 75], THERE, 500),
        ([1, 74], THERE, 1000),
        ([74, 75], THERE + 4, 1000),
    ],
)
def test_neighbours_that_receive_the_same_aligned_data_share_buses(receivers, target, cycles):
    assert busy(on_chip(0, HERE, receivers, target, 4000))[74] == 59 + cycles


def test_a_receiver_cannot_borrow_the_bus_of_a_busy_neighbour():
    assert busy(on_chip([0, 0, 0, 75], HERE, [1, 74, 75, 0], THERE, 4000))[74] == 59 + 1000


@pytest.mark.parametrize("first_receiver", [0, 300])
def test_all_to_all_keeps_every_port_busy(first_receiver):
    source, receiver = np.divmod(np.arange(64 * 64), 64)
    moves = source, HERE + 400 * receiver, receiver + first_receiver, THERE + 400 * source, 400
    assert 6400 < on_chip(*moves).finish.max() < 6400 + 500


@given(st.integers(0, 2**32), st.integers(1, 200))
@settings(max_examples=60)
def test_random_messages_obey_both_ends_and_ignore_the_order_of_rows(seed, count):
    random = np.random.default_rng(seed)
    tiles = random.choice(1216, 12, replace=False)
    source, receiver = random.choice(tiles, (2, count))
    size, start = 4 * random.integers(1, 100, count), 400 * np.arange(count)
    moves = rows(source, HERE + start, receiver, THERE + start, size)
    schedule = exchange.schedule_on_chip(fabric(), moves)
    out, into = (np.bincount(ends, size // 4, 1216) for ends in (source, receiver))
    cycles = schedule.finish - schedule.release
    assert (cycles >= out).all()
    assert (cycles >= into + 59 * (into > 0)).all()
    assert schedule.finish.max() <= 149 + 165 + max(out.max(), into.max())
    again = exchange.schedule_on_chip(fabric(), random.permutation(moves))
    np.testing.assert_array_equal(again.finish, schedule.finish)


def test_the_size_of_a_batch_changes_no_cycle(monkeypatch):
    source, receiver = np.random.default_rng(0).integers(0, 50, (2, 3000))
    moves = source, HERE + 8 * (np.arange(3000) % 40), receiver, THERE + 16 * np.arange(3000), 16
    whole = on_chip(*moves)
    monkeypatch.setattr(exchange, "_BATCH_ROWS", 25)
    np.testing.assert_equal(on_chip(*moves), whole)


def test_rows_that_carry_on_are_joined():
    moves = rows(0, HERE + np.array([2, 0, 4, 8]), 1, THERE + np.array([2, 0, 6, 8]), [2, 2, 2, 0])
    joined = [[0, HERE, 1, THERE, 4], [0, HERE + 4, 1, THERE + 6, 2]]
    assert join_adjacent(moves).tolist() == joined


def test_only_zones_that_talk_wait_for_each_other():
    system = fabric(3, tiles=4, io_tiles=[3, 7])

    def groups(schedule):
        return sorted(part.tolist() for part in np.split(schedule.tiles, schedule.groups[1:-1]))

    inside = exchange.schedule_on_chip(system, rows([0, 4], HERE, [1, 7], THERE, 4))
    assert groups(inside) == [[0, 1, 2], [4, 5, 6, 7]]
    across = exchange.schedule_links(system, rows(0, HERE, 8, THERE, 4))
    assert groups(across) == [[0, 1, 2, 8, 9, 10, 11]]
    assert groups(schedule_sync(system, np.array([3, 7]), False)) == [[3], [7]]
    assert groups(schedule_sync(system, np.array([3, 7]), True)) == [[3, 7]]


def test_routes_follow_the_ladder():
    ladder = fabric(8, tiles=2)
    assert ladder.route(2, 3) == [(2, 3)]
    assert ladder.route(0, 5) == [(0, 2), (2, 4), (4, 5)]
    assert ladder.route(7, 3) == [(7, 5), (5, 3)]
    assert ladder.route(3, 3) == []


def test_data_cross_a_link_once_for_a_whole_chip():
    def time(receivers):
        return exchange.schedule_links(fabric(2), rows(0, HERE, receivers, THERE, 40_000))

    one, many = time(1216), time(1216 + np.arange(1216))
    assert many.sent[0] == 40_000
    assert 0 < many.finish.max() - one.finish.max() < 200


def test_four_mk2_chips_share_a_host_link():
    def microseconds(ipus):
        spans = rows(np.arange(100 * ipus), HERE, 12_500, 0)
        schedule = exchange.schedule_host(fabric(8, "ipu2", 100), spans, spans[:0])
        return schedule.finish.max() / 1850

    assert [round(microseconds(ipus)) for ipus in (1, 4, 8)] == [109, 409, 409]


@pytest.mark.parametrize("tiles", [3, 5, 8])
def test_a_few_long_messages_between_all_tiles_leave_no_port_idle(tiles):
    source, receiver = np.nonzero(1 - np.eye(tiles))
    schedule = on_chip(source, HERE + 4000 * receiver, receiver, THERE + 4000 * source, 4000)
    assert 59 <= (schedule.finish - schedule.release).max() - 1000 * (tiles - 1) < 80
