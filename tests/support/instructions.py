"""Runs instructions on every engine of the core, one case to a tile, against the reference tile."""

import copy
import os
from functools import cache
from unittest import mock

import numpy as np

from ipusim._base.target import find_target
from ipusim._encoding import FNOP, NOP, Instruction, decode, encode, forms
from ipusim._machine.core import instruction_sets
from ipusim._machine.tiles import CAUSES, GANG, ROW, SUPERVISOR, Status, Tiles
from tests.support.bare_tiles import image_of, load
from tests.support.reference_tile.machine import INDEX, OUTCOMES, REGISTERS

ENGINES = [(name, lockstep) for name in instruction_sets() for lockstep in (False, True)]

# Offsets from the base of memory. Every word of code that a test leaves free is a `trap 0`.
ENTRY, LANDING, CODE_BYTES = 16, 176, 192
WEIGHTS = 0x9000

_LAST_FORMS = {form.mnemonic: form for form in forms()}
_ROWS = np.array([ROW[name] for name in REGISTERS])
# No case expects "running", so it stands for the causes that the reference tile never gives.
_OUTCOME_OF_REASON = np.array([OUTCOMES.index(c) if c in OUTCOMES else 0 for c in CAUSES])


def form_name(form):
    def written(operand):
        return f"{operand.kind}{operand.words or len(operand.bits)}{operand.broadcast}"

    return "-".join([form.mnemonic, *map(written, form.operands)])


def instruction(mnemonic, *values):
    """Takes the last form of that name, which is the one with an immediate where there are two."""
    return Instruction(_LAST_FORMS[mnemonic], values)


def bundled(alone):
    return (alone, decode(FNOP)) if alone.form.pipeline == "main" else (decode(NOP), alone)


def on_engine(engine, make, *arguments):
    instruction_set, lockstep = engine
    with mock.patch.dict(os.environ, IPUSIM_INSTRUCTION_SET=instruction_set):
        return make(*arguments, lockstep=lockstep)


def run_everywhere(source, count, *, prepare, target="ipu2", argument=0, cycle=0):
    """Yields the tiles of each engine after a run of a supervisor program."""
    image = image_of(source, target)
    for engine in ENGINES:
        tiles = on_engine(engine, load, image, count, target)
        prepare(tiles)
        tiles.start(image.symbols["main"], cycle, argument)
        tiles.run(deadline=np.max(cycle) + 10**7, threads=1)
        yield tiles


class Copies:
    """Tiles seen as cases. A case has many tiles, since a few would not be run as a gang."""

    EACH = GANG // 2

    def __init__(self, tiles):
        self.tiles = tiles

    @classmethod
    def spread(cls, values):
        return np.repeat(values, cls.EACH, axis=0) if np.ndim(values) else values

    def _agreed(self, values):
        assert (values == self.spread(values[:: self.EACH])).all()
        return values[:: self.EACH]

    def get(self, context, name):
        return self._agreed(self.tiles.get(context, name))

    def set(self, context, name, values):
        self.tiles.set(context, name, self.spread(values))

    def write(self, address, rows):
        self.tiles.write(address, self.spread(rows))

    def reasons(self):
        """Indices into CAUSES and REASONS, or None for a case that came to its last sync."""
        is_synced = self._agreed(self.tiles.status) == Status.SYNCED
        return np.where(is_synced, None, self._agreed(self.tiles.faults().reason)).tolist()


def run_cases(source, count=3, *, argument=0, prepare=lambda cases: None, **options):
    for tiles in run_everywhere(
        source,
        count * Copies.EACH,
        argument=Copies.spread(argument),
        prepare=lambda new: prepare(Copies(new)),
        **options,
    ):
        yield Copies(tiles)


@cache
def _tiles(engine, target, count):
    return on_engine(engine, Tiles, find_target(target), count)


def _words(issues):
    return [encode(form, values, len(issue) > 1) for issue in issues for form, values, _ in issue]


def _run(tiles, words, pc, cycle=0, argument=0):
    trap = encode(*instruction("trap", 0)[:2])
    code = np.array(words + [trap] * (CODE_BYTES // 4 - len(words)), np.uint32)
    tiles.write(tiles.target.memory_base, code.view(np.uint8))
    tiles.start(pc, cycle, argument)
    tiles.run(deadline=10_000, threads=1)


def load_weights(cases, loads, words, argument=0):
    """Has every engine execute `loads` with $CCCSLOAD pointing at words[index, case]."""
    base = cases.target.memory_base
    data = np.ascontiguousarray(words.T, np.uint32).view(np.uint8)
    for engine in ENGINES:
        tiles = _tiles(engine, cases.target.name, cases.count)
        start = cases.target.interleaved_base + WEIGHTS
        tiles.write(start, data)
        tiles.set(SUPERVISOR, "cccsload", start)
        _run(tiles, _words((each,) for each in loads), base, 0, argument)
        assert (tiles.get(SUPERVISOR, "cccsload") == start + data.shape[1]).all()
        tiles.write(start, np.zeros_like(data[0]))


def _predict(cases, issues, passes, idle):
    expected = copy.deepcopy(cases)
    expected.stop("exited", idle)
    for _ in range(passes or 1):
        expected.pc[expected.outcome == 0] = cases.target.memory_base + ENTRY + 8 * bool(passes)
        for issue in issues:
            expected.issue(*issue)
    expected.stop("pbrk0")
    return expected


def check(cases, issues, *, context=0, passes=None, idle=False):
    """Runs instructions and bundles, then compares every register, the memory and how it ended.

    With `passes`, they are a `rpt` body. The `idle` tiles are not started, and must not change.
    """
    base = cases.target.memory_base
    program = list(issues)
    if passes:
        program.insert(0, bundled(instruction("rpt", passes, len(issues) - 1)))
    expected = _predict(cases, issues, passes, idle)
    if cases.memory and expected.memory.strayed.any():
        idle = idle | expected.memory.strayed  # later cases need the rest of memory to be zero
        expected = _predict(cases, issues, passes, idle)

    launcher = [instruction("run", 1, 2, 0), instruction("sync", 0), instruction("sync", 1)]
    words = [*_words((each,) for each in launcher), NOP, *_words(program)]
    pc = np.where(idle, 0, base + ENTRY * (context == SUPERVISOR))
    compared = 16 if context == SUPERVISOR else len(REGISTERS)
    before, after = (_by_gang(state.registers[:compared]) for state in (cases, expected))
    is_idle = np.broadcast_to(idle, cases.count)
    has_exited = expected.outcome == OUTCOMES.index("exited")
    for engine in ENGINES:
        tiles = _tiles(engine, cases.target.name, cases.count)
        tiles._rows[:, context, _ROWS[:compared]] = before
        if context != SUPERVISOR:
            tiles.set(SUPERVISOR, "m1", base + ENTRY)
            tiles.set(SUPERVISOR, "m2", (cases["m13"] - base) % 2**32)
            tiles.set(SUPERVISOR, "fp_ictl", cases["fp_ctl"])
            for name in ("fp_nfmt", "fp_scl"):
                tiles.set(SUPERVISOR, name, cases[name])
        if cases.memory:
            tiles.write_spans(_spans(cases), cases.memory.contents.reshape(-1))
        _run(tiles, words, pc, context % SUPERVISOR, cases["m0"])

        faults, is_synced = tiles.faults(), tiles.status == Status.SYNCED
        outcome = np.where(is_synced, OUTCOMES.index("exited"), _OUTCOME_OF_REASON[faults.reason])
        rows = tiles._rows[:, context, _ROWS[:compared]]
        wrong = {
            "outcome": (outcome != expected.outcome) & ~is_idle,
            "pc": (faults.pc != expected.pc) & ~has_exited,
            "registers": (rows != after).any(axis=1).reshape(-1),
        }
        if cases.memory:
            contents = np.empty_like(cases.memory.contents)
            tiles.read_spans(_spans(cases), contents.reshape(-1))
            wrong["memory"] = (contents != expected.memory.contents).any(axis=(1, 2))
        for what, where in wrong.items():
            if where.any():
                case = where.argmax()
                raise AssertionError(
                    f"{engine}: wrong {what} in {where.sum()} cases of"
                    f" {[[str(each) for each in issue] for issue in program]}; case {case} is"
                    f" {OUTCOMES[outcome[case]]} at {faults.pc[case]:#x}, and should be"
                    f" {OUTCOMES[expected.outcome[case]]} at {expected.pc[case]:#x}\n"
                    + _describe(issues, case, cases, expected, rows[case // GANG, :, case % GANG])
                )
    return expected


def _by_gang(registers):
    return registers.reshape(len(registers), -1, GANG).swapaxes(0, 1).astype(np.uint32, order="C")


def _spans(cases):
    memory = cases.memory
    window, case = np.indices((len(memory.starts), cases.count)).reshape(2, -1)
    offsets = (case * len(memory.starts) + window) * memory.size
    return np.stack([case, memory.starts[window], np.full_like(case, memory.size), offsets], axis=1)


def _describe(issues, case, before, expected, actual):
    read = {name for issue in issues for each in issue for name in each.reads} | {"fp_ctl", "tas"}
    inputs = " ".join(f"{name}={before[name][case]:#x}" for name in sorted(read))
    return inputs + "".join(
        f"\n{name} was {before[name][case]:#x}, is {value:#x}, should be {expected[name][case]:#x}"
        for name, value in zip(REGISTERS, actual, strict=False)
        if value != expected.registers[INDEX[name], case]
    )
