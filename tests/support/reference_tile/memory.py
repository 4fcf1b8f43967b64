"""Loads and stores."""

import itertools

import numpy as np

from tests.support.reference_tile.formats import WORD, join, signed, split
from tests.support.reference_tile.machine import behaviour

BANK = 16 * 1024
POINTER = (1 << 21) - 1


class Windows:
    """The parts of memory that the cases use, as bytes[case, window, offset]. The rest is zero."""

    def __init__(self, starts, contents):
        self.starts, self.contents, self.size = np.array(starts), contents, contents.shape[-1]
        self.strayed = np.zeros(len(contents), bool)  # the cases that stored elsewhere

    def _find(self, address, size):
        window = np.maximum(np.searchsorted(self.starts, address, "right") - 1, 0)
        offset = address - self.starts[window]
        is_inside = (offset >= 0) & (offset + size <= self.size)
        places = offset * is_inside + np.arange(size)[:, None]
        return is_inside, (np.arange(len(address)), window, places)

    def load(self, address, size):
        is_inside, index = self._find(address, size)
        return join(self.contents[index] * is_inside, 8)

    def store(self, address, words, where):
        is_inside, index = self._find(address, 4 * len(words))
        self.strayed |= where & ~is_inside
        self.contents[index] = np.where(where, split(words, 8), self.contents[index])


def _bank(target, address):
    pair = (address - target.interleaved_base) // (2 * BANK)
    interleaved = -1 - 2 * pair - address // 8 % 2
    return np.where(address < target.interleaved_base, address // BANK, interleaved)


def _access(step, *loads, store=None):
    """Makes the loads (address, size) and the store (address, words). Returns the loaded data."""
    cases, target = step.cases, step.cases.target
    accesses = [*loads, (store[0], 4 * len(store[1]))] if store else loads
    accesses = [(address.reshape(-1) & WORD, size) for address, size in accesses]
    for address, size in accesses:
        lowest = target.interleaved_base if size == 16 else target.memory_base
        is_valid = (address >= lowest) & (address < target.memory_end) & (address % size == 0)
        step.fault("invalid_addr", ~is_valid)
        step.addresses.append(address)
    # All the code of a case lies well inside one bank.
    banks = [_bank(target, address) for address in (cases.pc, *step.addresses)]
    for first, second in itertools.combinations(banks, 2):
        step.fault("conflict", first == second)
    if store:
        step.stores.append((address, store[1], is_valid))
    return [cases.memory.load(address, size) for address, size in accesses[: len(loads)]]


def _twice(half):
    return half * 0x10001


# The size, and what becomes of the bytes.
_LOADS = {
    "ldz8": (1, np.positive),
    "lds8": (1, lambda byte: signed(byte, 8)),
    "ldz16": (2, np.positive),
    "lds16": (2, lambda half: signed(half, 16)),
    "ldb8": (1, lambda byte: byte * 0x01010101),
    "ldb16": (2, _twice),
    "ld32": (4, np.positive),
    "ld64": (8, np.positive),
    "ld128": (16, np.positive),
}


def _address(step, base, delta, offset, size):
    if step.instruction.form.mnemonic.endswith("step"):
        step.write("l", delta + offset * size)
        return base + delta
    return base + delta + offset * size


@behaviour(*_LOADS, *(f"{name}step" for name in _LOADS))
def _load(step, base, delta, offset):
    size, extend = _LOADS[step.instruction.form.mnemonic.removesuffix("step")]
    return extend(*_access(step, (_address(step, base, delta, offset, size), size)))


@behaviour("st32", "st64", "st32step", "st64step")
def _store(step, source, base, delta, offset):
    _access(step, store=(_address(step, base, delta, offset, 4 * len(source)), source))


@behaviour("stm32")
def _store_at_offset(step, source, base, offset):
    _access(step, store=(base + 4 * offset, source))


@behaviour("stm32step")
def _store_and_step(step, source, base, offset):
    step.write("b", base + 4 * offset)
    _access(step, store=(base, source))


# Which half of the delta register is used, the size of the data, and that of the next delta.
_DELTA_LOADS = {
    "ldd16a32": (0, 4, 2),
    "ldd16a64": (0, 8, 2),
    "ldd16b16": (0, 2, 2),
    "ldd16v2a32": (1, 4, 4),
}


@behaviour(*_DELTA_LOADS)
def _delta_load(step, pointer, base, deltas):
    half, size, delta_size = _DELTA_LOADS[step.instruction.form.mnemonic]
    data, delta = _access(step, (base + split(deltas, 16)[half], size), (pointer, delta_size))
    step.write("l", delta)
    step.write("p", pointer + delta_size)
    return _twice(data) if size == 2 else data


@behaviour("ld64a32")
def _dense_and_sparse_load(step, pointer, base, deltas):
    sparse, dense = _access(step, (base + deltas % (1 << 16), 4), (pointer, 8))
    step.write("p", pointer + 8)
    _, *others = step.names("d")
    step.writes.update(zip(others, [*sparse, *dense], strict=True))


@behaviour("ldb16b16")
def _two_broadcast_loads(step, base, deltas, mini_deltas):
    low, high = split(deltas, 16)
    first, second = _access(step, (base + high, 2), (base + low, 2))
    advanced = np.array([low + 2 * (mini_deltas[0] % 16 + 1), high + 2])
    step.write("l", join(advanced % (1 << 16), 16))
    step.write("o", mini_deltas >> 4)
    return _twice(np.concatenate([first, second]))


def pack(first, second, third):
    third = third & POINTER
    return np.array([first & POINTER | third % 2048 << 21, second & POINTER | third // 2048 << 21])


@behaviour("tapack")
def _pack(step, first, second, third):
    return pack(first[0], second[0], third[0])


def _pace(step, packed, strides, selectors, sizes):
    """Steps the pointers that have a size, and returns them as they were."""
    pointers = [*(packed & POINTER), packed[0] >> 21 | (packed[1] >> 21) % 1024 << 11]
    choices = [1, *(signed(strides[0] >> shift, 10) for shift in (0, 10, 20))]
    stepped = list(pointers)
    for position, (index, size) in enumerate(sizes.items()):
        stepped[index] = pointers[index] + size * choices[selectors >> 2 * position & 3]
    step.write("p", pack(*stepped))
    return [pointers[index] for index in sizes]


_SECOND_SIZES = {"ld2x64pace": 8, "ld64a32pace": 4, "ld64b16pace": 2}


@behaviour(*_SECOND_SIZES)
def _two_loads(step, *pace):
    size = _SECOND_SIZES[step.instruction.form.mnemonic]
    first, second = _pace(step, *pace, {0: 8, 1: size})
    wide, other = _access(step, (first, 8), (second, size))
    step.write("e", _twice(other) if size == 2 else other)
    return wide


@behaviour("ldst64pace")
def _load_and_store(step, source, *pace):
    first, third = _pace(step, *pace, {0: 8, 2: 8})
    return _access(step, (first, 8), store=(third, source))[0]


@behaviour("ld2xst64pace")
def _two_loads_and_store(step, source, *pace):
    first, second, third = _pace(step, *pace, {0: 8, 1: 8, 2: 8})
    step.fault("invalid_addr", second < step.cases.target.interleaved_base)
    return np.concatenate(_access(step, (first, 8), (second, 8), store=(third, source)))


@behaviour("st64pace")
def _paced_store(step, source, *pace):
    _access(step, store=(*_pace(step, *pace, {2: 8}), source))
