"""Integer arithmetic, logic and permutes."""

import numpy as np

from tests.support.reference_tile.formats import WORD, join, signed, split
from tests.support.reference_tile.machine import behaviour


def _length(words):
    return np.frexp(words)[1]


_OPERATIONS = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: signed(a) * signed(b),
    "abs": lambda a: abs(signed(a)) % (1 << 31),  # the most negative number gives 0
    "max": lambda a, b: np.maximum(signed(a), signed(b)),
    "min": lambda a, b: np.minimum(signed(a), signed(b)),
    "clz": lambda a: 32 - _length(a),
    "cms": lambda a: 31 - _length(np.where(signed(a) < 0, a ^ WORD, a)),
    "popc": lambda a: split(a, 1).sum(axis=0, keepdims=True),
    "cmpeq": lambda a, b: a == b,
    "cmpne": lambda a, b: a != b,
    "cmpslt": lambda a, b: signed(a) < signed(b),
    "cmpult": lambda a, b: a < b,
    "shl": lambda a, b: a << b % 32,
    "shr": lambda a, b: a >> b % 32,
    "shrs": lambda a, b: signed(a) >> b % 32,
    "and and64": lambda a, b: a & b,
    "andc andc64": lambda a, b: a & ~b,
    "or or64": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "xnor": lambda a, b: ~(a ^ b),
    "not not64": lambda a: ~a,
    "setzi atom": lambda a: a,
    "bitrev8": lambda a: join(split(a, 1)[np.arange(32) ^ 7], 1),
}

# The lane width, and the result from its lowest lane; a is the first source and b the second.
_PERMUTES = {
    "roll16": (16, "a1 b0"),
    "sort4x16lo": (16, "a0 b0"),
    "sort4x16hi": (16, "a1 b1"),
    "roll32": (32, "a1 b0"),
    "sort4x32lo": (32, "a0 b0"),
    "sort4x32hi": (32, "a1 b1"),
    "shuf8x8lo": (8, "a0 b0 a1 b1"),
    "shuf8x8hi": (8, "a2 b2 a3 b3"),
    "sort8x8lo": (8, "a0 a2 b0 b2"),
    "sort8x8hi": (8, "a1 a3 b1 b3"),
    "roll8r": (8, "a1 a2 a3 b0"),
    "roll8l": (8, "a3 b0 b1 b2"),
    "swap8": (8, "a1 a0 a3 a2"),
    "sort8": (8, "a0 a2 a1 a3"),
}

for _names, _operation in _OPERATIONS.items():

    @behaviour(*_names.split())
    def _integer(step, *sources, operation=_operation):
        shape = (step.width, step.cases.count)
        return operation(*(np.broadcast_to(source & WORD, shape) for source in sources))


@behaviour(*_PERMUTES)
def _permute(step, *sources):
    bits, order = _PERMUTES[step.instruction.form.mnemonic]
    lanes = [split(source, bits) for source in sources]
    return join([lanes["ab".index(source)][int(lane)] for source, lane in order.split()], bits)


@behaviour("movz")
def _move_if_not_zero(step, condition, value):
    return np.where(condition != 0, value, step.read("d"))
