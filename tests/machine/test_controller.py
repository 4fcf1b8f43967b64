"""Control programs on real tiles, with small supervisor routines as their compute steps."""

import _thread
import math
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ipusim
from ipusim._base.target import find_target
from ipusim._control import control_loop, controller, steps
from ipusim._control.controller import Controller
from ipusim._control.steps import (
    ComputeStep,
    ExchangeStep,
    HostCopyStep,
    RepeatStep,
    Scalar,
    SequenceStep,
    Transfer,
)
from ipusim._machine.tiles import Status, Tiles
from ipusim._toolchain import link

TARGET = find_target("ipu2")
A, B, C = 0x60000, 0x70000, 0x80000
BODIES = {
    "increment": "ld32 $m1, $m0, $mzero, 0\n add $m1, $m1, 1\n st32 $m1, $m0, $mzero, 0",
    "decrement": "ld32 $m1, $m0, $mzero, 0\n add $m1, $m1, -1\n st32 $m1, $m0, $mzero, 0",
    "spin": "1: brnzdec $m0, 1b",
    "pause": "trap 1",
}


@pytest.fixture(scope="module")
def image():
    text = "".join(f".globl {name}\n{name}:\n{body}\n sync 1\n" for name, body in BODIES.items())
    return link([ipusim.assemble(text=".supervisor\n" + text)], list(BODIES), TARGET)


@pytest.fixture
def machine(image, monkeypatch):
    monkeypatch.setattr(control_loop.advance, "patience", 0)
    return lambda *shape, **options: Machine(image, *shape, **options)


class Machine:
    def __init__(self, image, count=4, ipus=1, io_tiles=()):
        self.image = image
        self.system = steps.System(TARGET, ipus, count, io_tiles)
        self.tiles = Tiles(TARGET, self.system.tiles)
        for address, data in image.segments:
            self.tiles.write(address, data)

    def compute(self, name, argument=A, tiles=None):
        tiles = np.arange(self.system.tiles) if tiles is None else np.array(tiles)
        return ComputeStep(tiles, self.image.symbols[name], argument)

    def load(self, *programs, channels=0):
        self.controller = Controller(self.tiles, self.system, programs, channels)
        return self.controller

    def run(self, program=None, **options):
        if program is not None:
            self.load(program)
        return self.controller.run(**{"on_stop": self.refuse, **options})

    def refuse(self, step):
        raise RuntimeError(self.tiles.status[step.tiles].tolist())

    def put(self, address, words):
        self.tiles.write(address, np.array(words, np.int32).reshape(-1, 1).view(np.uint8))

    def words(self, address=A):
        return self.tiles.read(address, 4).view(np.int32)[:, 0].tolist()


def rows(*columns):
    return np.stack(np.broadcast_arrays(*map(np.atleast_1d, columns)), axis=1).astype(np.int64)


def rotation(count, source, target, size=4):
    return ExchangeStep(
        rows(np.arange(count), source, (np.arange(count) + 1) % count, target, size)
    )


def test_a_long_repeat_computes_and_exchanges_without_python(machine, monkeypatch):
    chip = machine(70)
    chip.put(A, np.arange(70))
    body = SequenceStep([chip.compute("increment"), rotation(70, A, B), rotation(70, B, A)])
    returns, advance = [], Controller._advance
    monkeypatch.setattr(Controller, "_advance", lambda self: returns.append(1) or advance(self))
    chip.run(RepeatStep(10_000, body))
    assert chip.words() == (np.roll(np.arange(70), 20_000) + 10_000).tolist()
    assert len(returns) < 100


def test_tiles_keep_their_own_clocks_until_a_sync(machine):
    chip = machine(2)
    first, second = chip.compute("spin", [1000, 0]), chip.compute("spin", [0, 1000])
    alone = chip.run(first)
    assert alone >= 6000
    assert alone < chip.run(SequenceStep([first, second])) < alone + 30
    # Tiles 0 and 1 leave a sync 114 cycles after the last arrives, and start on a multiple of six.
    expected = -(-(alone + 114) // 6) * 6 + alone
    assert chip.run(SequenceStep([first, steps.SyncStep(), second])) == expected
    assert chip.controller.stats.waits["syncs"].tolist() == [1, 1]


def test_every_run_takes_the_same_cycles(machine):
    chip = machine()
    cycles = chip.run(SequenceStep([chip.compute("increment"), rotation(4, A, B)]))
    assert [chip.run(), chip.run()] == [cycles, cycles]
    assert chip.controller.total_cycles == 3 * cycles


def test_ipus_run_side_by_side_until_they_talk(machine):
    pod = machine(2, ipus=2)
    work = [
        RepeatStep(
            5, SequenceStep([pod.compute("spin", 100, [t]), ExchangeStep(rows(t, A, t + 1, B, 4))])
        )
        for t in (0, 2)
    ]
    alone = pod.run(work[0])
    assert pod.run(SequenceStep(work)) == alone
    assert pod.run(SequenceStep([work[0], ExchangeStep(rows(0, A, 2, C, 4)), work[1]])) > 2 * alone


@pytest.mark.parametrize(("io_tiles", "overlaps"), [([3], True), ([], False)])
def test_io_tiles_transfer_while_the_others_compute(machine, io_tiles, overlaps):
    chip = machine(io_tiles=io_tiles)
    fetch, work = (
        HostCopyStep([Transfer(0, True, rows(3, A, 4, 0))]),
        chip.compute("spin", 3000, [0]),
    )
    chip.load(work, SequenceStep([work, fetch]), channels=1).connect(0, np.zeros((1, 4), np.uint8))
    assert (chip.run(index=0) == chip.run(index=1)) == overlaps


@pytest.mark.parametrize("count", [0, 1, 7])
def test_a_while_loop_follows_a_value_on_a_tile(machine, count):
    chip = machine()
    chip.put(B, [0, 0, count, 0])
    body = SequenceStep([chip.compute("increment"), chip.compute("decrement", B, [2])])
    chip.run(steps.WhileStep(chip.compute("increment", C), Scalar(2, B), body))
    assert (chip.words(A), chip.words(C)) == ([count] * 4, [count + 1] * 4)


def test_a_loop_can_go_on_while_false(machine):
    chip = machine(1)
    chip.run(
        steps.WhileStep(SequenceStep([]), Scalar(0, A + 1, 1), chip.compute("increment"), False)
    )
    assert chip.words() == [256]


@pytest.mark.parametrize(("value", "taken"), [(-2, A), (5, B), (0, C), (0x1FFFE, A)])
def test_switch_takes_one_case(machine, value, taken):
    chip = machine(1)
    chip.put(A + 8, [value])
    cases = [(-2, chip.compute("increment", A)), (5, chip.compute("increment", B))]
    chip.run(steps.SwitchStep(Scalar(0, A + 8, 2, True), cases, chip.compute("increment", C)))
    assert [chip.words(address)[0] for address in (A, B, C)] == [x == taken for x in (A, B, C)]


def test_a_branch_that_changes_its_predicate_does_not_fall_into_the_other(machine):
    chip = machine(1)
    chip.put(A, [1])
    chip.run(steps.IfStep(Scalar(0, A), chip.compute("decrement"), chip.compute("increment", B)))
    assert chip.words(A) + chip.words(B) == [0, 0]


def test_shared_and_deeply_nested_steps_are_stored_once(machine):
    chip = machine(1)
    step = chip.compute("increment")
    for _ in range(10):
        step = SequenceStep([steps.CallStep(step), step])
    for _ in range(3000):
        step = SequenceStep([step])
    chip.run(SequenceStep([step, RepeatStep(0, step), RepeatStep(10**30, SequenceStep([]))]))
    assert chip.words() == [1024]
    assert len(chip.controller.flat.actions) == 1


def test_replicas_that_disagree_take_their_own_paths(machine):
    pod = machine(2, ipus=3)
    pod.put(B, [3, 0, 0, 0, 5, 0])
    own = Scalar(np.array([0, 2, 4]), B, governs=np.arange(6) // 2)
    outputs = [Transfer(replica, False, rows(2 * replica + 1, C, 4, 0)) for replica in range(3)]
    body = [
        pod.compute("decrement", B, [0, 2, 4]),
        steps.IfStep(own, pod.compute("increment"), pod.compute("increment", A + 4)),
        ExchangeStep(rows([0, 2, 4], B, [1, 3, 5], C, 4)),
        HostCopyStep(outputs),
    ]
    loop = steps.WhileStep(SequenceStep([]), own, SequenceStep(body))
    pod.load(SequenceStep([loop, pod.compute("increment", A + 8)]), channels=3)
    seen = [[], [], []]
    for replica, values in enumerate(seen):
        slot = np.zeros((1, 4), np.uint8)
        pod.controller.connect(replica, slot, lambda slot, to=values: to.append(slot[0]))
    pod.run()
    assert seen == [[2, 1, 0], [], [4, 3, 2, 1, 0]]
    assert pod.words(A) == [2, 2, 0, 0, 4, 4]
    assert pod.words(A + 4) == [1, 1, 0, 0, 1, 1]
    assert pod.words(A + 8) == [1] * 6


WORDS = st.integers(0, 2)
TREES = st.recursive(
    st.tuples(st.just("add"), WORDS),
    lambda inner: st.tuples(
        st.sampled_from(["both", "if", "switch", "while"]), WORDS, inner, inner
    ),
    max_leaves=8,
)


def interpret(tree, words):
    kind, word, *inner = tree
    if kind == "add":
        words[word] += 1
    elif kind == "both":
        interpret(inner[0], words)
        interpret(inner[1], words)
    elif kind == "while":
        while words[3 + word]:
            words[3 + word] -= 1
            interpret(inner[0], words)
    else:
        first = words[word] != 0 if kind == "if" else words[word] == 2
        interpret(inner[0 if first else 1], words)


@given(TREES, st.lists(st.lists(WORDS, min_size=6, max_size=6), min_size=3, max_size=3))
@settings(max_examples=80)
def test_each_replica_does_what_it_would_do_alone(image, tree, memories):
    pod = Machine(image, 1, ipus=3)

    def build(kind, word, *inner):
        if kind == "add":
            return pod.compute("increment", A + 4 * word)
        first, second = (build(*child) for child in inner)
        address = A + 4 * (word + 3 * (kind == "while"))
        own = Scalar(np.arange(3), address, governs=np.arange(3))
        return {
            "both": SequenceStep([first, second]),
            "if": steps.IfStep(own, first, second),
            "switch": steps.SwitchStep(own, [(2, first)], second),
            "while": steps.WhileStep(
                SequenceStep([]), own, SequenceStep([pod.compute("decrement", address), first])
            ),
        }[kind]

    pod.tiles.write(A, np.array(memories, np.int32).view(np.uint8))
    pod.run(build(*tree))
    for words in memories:
        interpret(tree, words)
    assert pod.tiles.read(A, 24).view(np.int32).tolist() == memories


def test_replicas_on_different_paths_cannot_exchange(machine):
    pod = machine(1, ipus=2)
    pod.put(A, [1, 0])
    own = Scalar(np.arange(2), A, governs=np.arange(2))
    with pytest.raises(ipusim.Error, match=r"different branches.*'sum'"):
        pod.run(steps.IfStep(own, ExchangeStep(rows(0, B, 1, B, 4), name="sum")))


def test_streams_go_round_their_buffers(machine):
    chip = machine(2)
    spans = rows([0, 1], A, 4, [0, 4])
    inward, outward = np.arange(6, dtype=np.int32).reshape(3, 2), np.zeros((4, 2), np.int32)
    copy_in, copy_out = (HostCopyStep([Transfer(i, i == 0, spans)]) for i in range(2))
    chip.load(
        RepeatStep(4, SequenceStep([copy_in, chip.compute("increment"), copy_out])), channels=2
    )
    chip.controller.connect(0, inward.view(np.uint8))
    chip.controller.connect(1, outward.view(np.uint8))
    chip.run()
    assert outward.tolist() == [[1, 2], [3, 4], [5, 6], [1, 2]]


@pytest.mark.parametrize("row", [2, 3, -1])
def test_a_tile_chooses_the_row_of_a_remote_buffer(machine, row):
    chip = machine(1)
    chip.put(B, [row])
    chip.load(
        HostCopyStep([Transfer(0, True, rows(0, A, 4, 0), Scalar(0, B, 4, True))]), channels=1
    )
    chip.controller.connect(0, np.array([[7], [8], [9]], np.int32).view(np.uint8), name="table")
    if row == 2:
        chip.run()
        assert chip.words() == [9]
    else:
        with pytest.raises(ipusim.Error, match=f"row {row} is outside 'table', which has 3 rows"):
            chip.run()


def test_a_missing_or_short_buffer_is_refused(machine):
    chip = machine(1)
    chip.load(HostCopyStep([Transfer(0, False, rows(0, A, 8, 0))]), channels=1)
    with pytest.raises(ipusim.Error, match="rows of 8 bytes"):
        chip.controller.connect(0, np.zeros((1, 4), np.uint8))
    with pytest.raises(ipusim.Error, match="not connected"):
        chip.run()


@pytest.mark.parametrize("threads", [1, 3])
def test_big_steps_give_the_same_on_any_number_of_threads(machine, threads):
    chip, size = machine(100), 40_000
    data = np.random.default_rng(1).integers(0, 256, (100, size), np.uint8)
    result, spans = np.zeros_like(data), rows(np.arange(100), 0, size, size * np.arange(100))
    program = [
        HostCopyStep([Transfer(0, True, spans + np.array([0, A, 0, 0]))]),
        chip.compute("spin", 20_000),
        rotation(100, A, B, size),
        HostCopyStep([Transfer(1, False, spans + np.array([0, B, 0, 0]))]),
    ]
    chip.load(SequenceStep(program), channels=2)
    chip.controller.connect(0, data.reshape(1, -1))
    chip.controller.connect(1, result.reshape(1, -1))
    chip.run(threads=threads)
    np.testing.assert_array_equal(result, np.roll(data, 1, axis=0))
    spun = chip.controller.stats.cycles["busy"][chip.controller.flat.actions[1].members]
    assert ((spun >= 120_000) & (spun < 120_020)).all()


def test_a_trap_comes_back_to_python_and_goes_on(machine):
    chip, stops = machine(), []

    def serve(step):
        stops.append(step)
        chip.tiles.resume(chip.tiles.status == Status.FAULTED)

    pause = chip.compute("pause", tiles=[1, 2])
    chip.run(RepeatStep(3, SequenceStep([pause, chip.compute("increment")])), on_stop=serve)
    assert (stops, chip.words()) == ([pause] * 3, [3] * 4)


def test_each_step_can_be_announced_before_it_runs(machine):
    chip, seen = machine(2), []
    leaves = [chip.compute("increment"), steps.WriteUndefStep(), rotation(2, A, B)]
    chip.run(SequenceStep(leaves), on_step=lambda step: seen.append((step, chip.words()[0])))
    assert seen == list(zip(leaves, [0, 1, 1], strict=True))


def test_an_endless_program_meets_the_cycle_limit(machine):
    chip = machine(1)
    forever = steps.WhileStep(SequenceStep([]), Scalar(0, A), SequenceStep([]), False, name="poll")
    with pytest.raises(ipusim.TileError, match=r"100,000 cycles, at While 'poll'") as caught:
        chip.run(forever, max_cycles=100_000)
    assert caught.value.cause == "cycle_limit"
    with pytest.raises(RuntimeError, match=rf"\[{Status.TIMED_OUT:d}\]"):
        chip.run(RepeatStep(10**12, chip.compute("increment")), max_cycles=100_000)


@pytest.mark.parametrize("patience", [0, math.inf])
@pytest.mark.parametrize("turns", [10, 2**30])
def test_an_interrupted_run_leaves_the_controller_fit_for_another(machine, turns, patience):
    control_loop.advance.patience = patience
    chip = machine()
    chip.load(
        RepeatStep(10**12, chip.compute("spin", turns, [0])), chip.compute("increment", A, [1])
    )
    chip.run(index=1)  # so that the interrupt does not come while numba compiles
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, _thread.interrupt_main).start()
        chip.run(max_cycles=None)
    assert chip.run(index=1) < 100
    assert chip.words() == [0, 2, 0, 0]


def test_the_trace_is_bounded_and_the_totals_are_not(machine, monkeypatch):
    monkeypatch.setattr(controller, "TRACE_STEPS", 20)
    monkeypatch.setattr(controller, "TIMELINE_BARS", 30)
    chip = machine()
    chip.run(RepeatStep(100, chip.compute("increment")))
    stats = chip.controller.stats
    assert list(stats.filled[0].item())[:3] == [20, 28, 7]
    assert stats.runs.tolist() == [100]
    assert (stats.cycles["busy"] == 100 * stats.trace[0]["longest"]).all()


def test_the_loop_means_the_same_as_plain_python(machine, monkeypatch):
    def run():
        pod = machine(2, ipus=2)
        pod.put(B, [1, 0, 3, 0])
        own = Scalar(np.array([0, 2]), B, 2, True, governs=np.array([0, 0, 1, 1]))
        body = [
            pod.compute("decrement", B, [0, 2]),
            RepeatStep(2, pod.compute("increment")),
            ExchangeStep(rows([0, 2], A, [1, 3], C, 4)),
            HostCopyStep([Transfer(0, False, rows([1, 3], C, 4, [0, 4]))]),
        ]
        output = np.zeros((1, 2), np.int32)
        pod.load(steps.WhileStep(SequenceStep([]), own, SequenceStep(body)), channels=1)
        pod.controller.connect(0, output.view(np.uint8))
        cycles, stats = pod.run(), pod.controller.stats
        assert output.tolist() == [[2, 6]]
        return cycles, stats.trace[: stats.filled[0]["trace"]].tolist(), stats.waits.tolist()

    compiled = run()
    monkeypatch.setattr(control_loop.advance, "patience", math.inf)
    assert run() == compiled


def test_numba_takes_over_in_the_middle_of_a_run(machine):
    def run():
        chip = machine(70)
        body = SequenceStep([chip.compute("increment"), rotation(70, A, B)])
        return chip.run(RepeatStep(1000, body)), chip.words(B), chip.controller.stats.waits.tolist()

    compiled = run()
    control_loop.advance.patience = 1e-9
    assert run() == compiled
    assert control_loop.advance.patience < 0


def test_two_threads_can_run_controllers_at_once(machine):
    chips = [machine(64), machine(64)]
    for chip in chips:
        chip.load(
            RepeatStep(20, SequenceStep([chip.compute("increment"), chip.compute("spin", 10_000)]))
        )
    threads = [threading.Thread(target=chip.run) for chip in chips]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [chip.words() for chip in chips] == [[20] * 64] * 2
