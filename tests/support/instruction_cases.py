"""Seeded states and operands for `instructions.check`.

The core has quick paths for gangs with no special value, one mode and one address. So each gang
has its own rate of corner cases, from none to most, and its own mix of modes and addresses.
"""

import zlib
from functools import cache

import numpy as np

from ipusim._base.target import find_target
from ipusim._encoding import Instruction
from ipusim._machine.tiles import GANG
from tests.support.instructions import LANDING, instruction, load_weights
from tests.support.reference_tile import Cases
from tests.support.reference_tile.formats import join
from tests.support.reference_tile.machine import DIV0, ESR, INV, NANOO, OFLO, Step
from tests.support.reference_tile.memory import BANK, Windows, pack

FEW, MANY = 256, 1024  # cases in one run
WINDOW = 64
ZERO = 15
MODES = (0, 0, NANOO, ESR, ESR | NANOO, INV | DIV0 | OFLO, OFLO, INV | NANOO, ESR | OFLO, DIV0)


def _both_signs(magnitudes, sign):
    return np.array([*magnitudes, *(magnitude | sign for magnitude in magnitudes)], np.int64)


def _singles(*values):
    return np.array(values, np.float32).view(np.uint32).tolist()


# Zero, subnormals, neighbours of one and ties with it, what takes the largest number to the brink
# of overflow and over it, infinity and both kinds of NaN.
HALF_CORNERS = _both_signs(
    [0, 1, 0x3FF, 0x400, 0x1000, 0x3800, 0x3BFF, 0x3C00, 0x3C01, 0x4BFF, 0x4C00, 0x7BFF]
    + [0x7C00, 0x7C01, 0x7E00, 0x7FFF],
    0x8000,
)
SINGLE_CORNERS = _both_signs(
    [0, 1, 0x7FFFFF, 0x800000, 0x800001, 0x33800000, 0x3F000000, 0x3F7FFFFF, 0x3F800000]
    + [0x3F800001, 0x73000000, 0x7F7FFFFF, 0x7F800000, 0x7F800001, 0x7FC00000, 0x7FFFFFFF],
    1 << 31,
)
# Where a cast or a function changes its behaviour. Tests take the neighbours too.
SINGLE_EDGES = _both_signs(
    _singles(2**-26, 2**-25, 2**-24, 1.5 * 2**-24, 2**-14, 0.5, 1, 1.5, 2.5, 65504, 65520, 65536)
    + _singles(2**22 + 0.5, 2**23, 2**24, 2**31, 2**32, 2**63, 2**126, 2**127, 2**-12, 9.0109)
    + _singles(16.6355, 17.3287, 18, 87.33655, 88.72284, 103.97208, 104, 126, 127, 128, 149, 150),
    1 << 31,
)
INTEGER_CORNERS = _both_signs(
    [0, 1, 2, 31, 32, 33, 0xFF, 0x7FFF, 0x8000, 0xFFFF, 0x10000, 0x1000001, 0x1000003]
    + [0x7FFF8000, 0x7FFFFFC0, 0x7FFFFFFF],
    1 << 31,
)
# Zero, the ends of each format's subnormals, ones, the largest and, as -0, the error code.
QUARTER_CORNERS = _both_signs(
    [0, 1, 2, 3, 4, 5, 7, 8, 9, 0x3F, 0x40, 0x41, 0x78, 0x7C, 0x7E, 0x7F], 0x80
)
CORNERS = {
    "half": HALF_CORNERS * 0x10001,
    "single": SINGLE_CORNERS,
    "quarter": QUARTER_CORNERS * 0x01010101,
    "integer": INTEGER_CORNERS,
}


def seeded(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def data_type(form):
    if form.mnemonic.startswith("f8"):
        return "quarter"
    if form.mnemonic[:3] not in ("f16", "f32") or "from" in form.mnemonic:
        return "integer"
    return "half" if form.mnemonic.startswith("f16") else "single"


def by_gang(random, choices, count):
    return random.choice(choices, count // GANG).repeat(GANG)


@cache
def _pool(kind, count):
    """Rows of words to choose from."""
    random, shape = seeded(kind), (512, count)
    gang = np.arange(count) // GANG
    rate = np.array([0, 0.001, 0.01, 0.1, 0.6])[gang % 5]
    normal = random.normal(size=shape) * np.array([1, 4, 150, 0.002, 1, 30000])[gang % 6]
    normal = np.where(gang % 6 == 1, np.rint(normal), normal).clip(-65504, 65504)
    anything = random.integers(1 << 32, size=shape)
    if kind == "half":
        ordinary = normal.astype(np.float16).view(np.uint16)
        corners, anything = HALF_CORNERS, anything & 0xFFFF
    elif kind == "quarter":
        ordinary = anything >> 8 & 0xFF
        ordinary, anything = ordinary + (ordinary == 0x80), anything & 0xFF
        corners = QUARTER_CORNERS
    elif kind == "single":
        ordinary = normal.astype(np.float32).view(np.uint32)
        corners = np.concatenate([SINGLE_CORNERS, SINGLE_CORNERS, SINGLE_EDGES])
    else:
        ordinary, corners = anything >> random.integers(32, size=shape), INTEGER_CORNERS
    lanes = np.where(gang % 7 >= (2 if kind == "integer" else 6), anything, ordinary)
    lanes = np.where(random.random(shape) < rate, random.choice(corners, shape), lanes)
    return join(lanes, {"half": 16, "quarter": 8}.get(kind, 32))


def sample(random, kind, rows, count):
    pool = _pool(kind, count)
    return pool[random.choice(len(pool), rows, replace=False)]


def random_cases(random, kind, target="ipu2", count=FEW):
    """A worker's state, with data of that kind in its $a registers."""
    cases = Cases(find_target(target), count)
    cases.group("m0", 12)[:] = sample(random, "integer", 12, count)
    cases.group("m12", 2)[:] = 4 * random.integers(1 << 18, size=(2, count))
    cases.group("a0", 8)[:] = sample(random, kind, 8, count)
    cases.group("tas", 1)[:] = sample(random, kind, 1, count)
    cases.group("acc0", 32)[:] = sample(random, "single", 32, count)
    cases.group("prng0", 4)[:] = random.integers(1 << 32, size=(4, count))
    modes = by_gang(random, [*MODES, -1, -1], count)
    cases["fp_ctl"] = np.where(modes < 0, random.choice(MODES, count), modes)
    if target == "ipu21":
        cases["fp_nfmt"] = random.integers(4, size=count)
        cases["fp_scl"] = random.integers(64, size=count) * by_gang(random, [0, 1], count)
    return cases


def some_idle(random, count):
    return random.random(count) < by_gang(random, [0, 0, 0, 0.3], count)


def give_weights(random, cases, kind):
    units = 8 * cases.target.amp_sets
    words = sample(random, kind, 8 * units, cases.count)
    load_weights(cases, [instruction("ld128putcs", 2 * i) for i in range(2 * units)], words)
    cases.weights = words.reshape(units, 8, -1)


def _immediate(random, form, operand, target):
    name, top = form.mnemonic, 1 << len(operand.bits)
    if operand.letter == "j":
        ignored = int(random.integers(2)) << 19 if name == "call" else 0
        return (target.memory_base + LANDING) // 4 | ignored
    if name.endswith(("amp", "slic")):
        return int(random.choice(amp_flags(form)))
    if name.endswith("gina"):
        return int(random.integers(2 * target.amp_sets))
    if name in ("uget", "uput"):
        return int(random.integers(9))
    value = int(
        random.choice([0, 1, top // 2 - 1, top // 2, top - 1, *random.integers(top, size=5)])
    )
    return {"s": value - top // 2, "hi": value << 20}.get(operand.kind, value)


def amp_flags(form):
    if form.mnemonic.startswith("f32"):
        low_bits = range(8)
    else:
        low_bits = range(4) if form.mnemonic.endswith("amp") else range(0, 8, 2)
    return [16 * engines + low for engines in range(4) for low in low_bits]


def choose_operands(random, form, style="apart", target="ipu2"):
    """Registers are all `apart`; or one `alias` is the destination, or `fixed` ones stand in."""
    taken, values = set(), {}
    for operand in sorted(form.operands, key=lambda operand: -operand.words):
        if not operand.words:
            values[operand.letter] = _immediate(random, form, operand, find_target(target))
            continue
        firsts = range(0, {"m": 12, "a": 8}[operand.kind], operand.words)
        first = int(
            random.choice([first for first in firsts if (operand.kind, first) not in taken])
        )
        taken |= {(operand.kind, first + index) for index in range(operand.words)}
        values[operand.letter] = first
    if style != "apart":
        _restyle(random, form, values, *style)
    return Instruction(form, tuple(values[operand.letter] for operand in form.operands))


def _restyle(random, form, values, how, letter):
    operands = {operand.letter: operand for operand in form.operands}
    operand = operands[letter]
    if how == "fixed":
        firsts = range({"m": 12, "a": 8}[operand.kind], 16, operand.words)
        values[letter] = int(random.choice([firsts[-1], random.choice(firsts)]))
    else:
        other = operands[how]
        narrow, wide = sorted((operand, other), key=lambda each: each.words)
        values[narrow.letter] = values[wide.letter] + int(
            random.choice(range(0, wide.words, narrow.words))
        )


def styles(form):
    """Registers apart, each one zero or unpopulated, and each written one shared with another."""
    registers = [operand for operand in form.operands if operand.words]
    return [
        "apart",
        *(("fixed", operand.letter) for operand in registers),
        *(
            (written.letter, other.letter)
            for index, written in enumerate(registers)
            for place, other in enumerate(registers)
            if written.writes and written.kind == other.kind
            if place > index or not other.writes
        ),
    ]


def prepare(random, cases, subject):
    """Gives an instruction operands that mean something to it."""
    form, name = subject.form, subject.form.mnemonic
    if form.accesses:
        _aim(random, cases, subject)
    elif name == "br":
        base = cases.target.memory_base
        good = base + LANDING + by_gang(random, [0, 4], cases.count)
        others = [base + LANDING + 8, base + LANDING + 2, base - 4, cases.target.interleaved_base]
        mixed = random.choice([*others, base + LANDING + (1 << 21)], cases.count)
        is_mixed = by_gang(random, [False, True], cases.count)
        _set(cases, subject, "s", [np.where(is_mixed, mixed, good)])
        cases.group("m12", 2)[:] %= base  # they would be wild jumps
    elif form.role == "control" or name == "movz":
        if subject.value("s") is not None:
            zeros = random.random(cases.count) < by_gang(random, [0, 0.5, 1], cases.count)
            _set(cases, subject, "s", [cases[f"m{subject.value('s')}"] * ~zeros])
    elif "siso" in name or "siho" in name:
        _set(cases, subject, "t", sample(random, "single", 2, cases.count))
    elif name.startswith("f8v8"):
        _set(cases, subject, "t", sample(random, "half", 2, cases.count))
    elif name.endswith("rmask"):
        _set(cases, subject, "t", sample(random, "integer", 1, cases.count))


def _set(cases, subject, letter, words):
    (operand,) = (each for each in subject.form.operands if each.letter == letter)
    if subject.value(letter) < {"m": 12, "a": 8}[operand.kind]:
        for index, word in enumerate(words):
            cases[f"{operand.kind}{subject.value(letter) + index}"] = word


def give_memory(random, cases):
    """Both sides of the edges of the code's bank, a region and a pair of banks, and the end."""
    target = cases.target
    edges = [target.memory_base + BANK, target.interleaved_base, target.interleaved_base + 2 * BANK]
    starts = [edge + offset for edge in edges for offset in (-WINDOW, 0)]
    starts.append(target.memory_end - WINDOW)
    contents = random.integers(256, size=(cases.count, len(starts), WINDOW), dtype=np.uint8)
    cases.memory = Windows(starts, contents)


def _addresses(random, cases, size, home):
    """Mostly in the `home` window. A gang shares one address, or one window, or nothing."""
    count, starts, target = cases.count, cases.memory.starts, cases.target
    offsets = np.arange(0, WINDOW, size)
    variety = np.arange(count) // GANG % 4
    shared = by_gang(random, [starts[home]] * 8 + list(starts), count)
    window = np.where(variety == 3, random.choice(starts, count), shared)
    offset = np.where(variety < 2, by_gang(random, offsets, count), random.choice(offsets, count))
    address = window + offset
    outside = [0, target.memory_base - size, target.memory_end, 2**32 - size]
    bad = [address + size // 2, address + (size > 1), address | 1 << 20, address | 1 << 21]
    bad = np.choose(random.integers(5, size=count), [*bad, random.choice(outside, count)])
    return np.where(random.random(count) < np.array([0, 0.02, 0, 0.3])[variety], bad, address)


def _aim(random, cases, subject):
    """Sets the pointers, and leaves the other terms of each address as wild as they are."""
    form = subject.form
    if cases.memory is None:
        give_memory(random, cases)
    homes = [3] if form.accesses[0].size == 16 else [2, 3, 5]
    wanted = [
        _addresses(random, cases, access.size, home)
        for access, home in zip(form.accesses, homes, strict=False)
    ]
    if form.addressing.startswith("pace"):
        pointers = random.integers(1 << 21, size=(3, cases.count))
        pointers[[int(digit) for digit in form.addressing[4:]]] = wanted
        _set(
            cases,
            subject,
            "p",
            pack(*pointers) | random.integers(2, size=cases.count) * [[0], [1 << 31]],
        )
        return
    if form.addressing == "both_deltas":
        # The larger delta is often about to wrap.
        base = np.maximum(*wanted) - by_gang(random, [0xFFFE, 0xFFF0, 0x8000], cases.count)
        _set(cases, subject, "b", [base])
        _set(cases, subject, "l", join((np.array(wanted[::-1]) - base) & 0xFFFF, 16))
        return
    if len(wanted) == 2:
        _set(cases, subject, "p", wanted[1:])
    step = Step(cases, subject, cases.pc)
    step.execute()
    letter = "b" if subject.value("b") < 12 or subject.value("l") is None else "l"
    _set(cases, subject, letter, step.read(letter) + wanted[0] - step.addresses[0])
