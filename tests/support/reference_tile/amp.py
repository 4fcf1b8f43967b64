"""The AMP unit. A set is a chain of units in pairs; partial sums enter at the last enabled pair."""

import numpy as np

from tests.support.reference_tile import fp8
from tests.support.reference_tile.accumulators import (
    EVEN,
    ODD,
    add,
    chain,
    half_dot,
    multiply,
    read_out,
    write_chain,
)
from tests.support.reference_tile.formats import single_values, single_words, split
from tests.support.reference_tile.machine import behaviour
from tests.support.reference_tile.operands import halves, singles


class _Set:
    """The enabled units of one set. Each step returns the two words that leave it."""

    def __init__(self, step, number, flags):
        self.step, self.number, units = step, number, 2 * (flags // 16 + 1)
        self.even, self.odd = (chain(step, parity, number)[:units] for parity in (EVEN, ODD))
        self.weights = step.cases.weights[8 * number : 8 * number + units]

    def half_terms(self, x, column):
        words = self.weights[:, 2 * column : 2 * column + 2]
        weights = halves(self.step, words.reshape(-1, words.shape[-1]))
        return half_dot([weights[lane::4] for lane in range(4)], x)

    def quarter_terms(self, x, column):
        words = self.weights[:, 2 * column : 2 * column + 2]
        weights = fp8.quarters(self.step, split(words.reshape(-1, words.shape[-1]), 8), fp8.WEIGHTS)
        return half_dot([weights[lane::8] for lane in range(8)], x)

    def single_terms(self, x, word):
        return multiply(self.step, x, singles(self.step, self.weights[:, word]))

    def accumulate(self, addends, terms):
        sums = add(single_values(np.asarray(addends)), terms)
        write_chain(self.step, EVEN, single_words(sums), self.number)

    def amp(self, terms, partials, phase, shifts=True):
        addends, leaving = (self.odd, self.even) if phase == 0 else (self.even, self.odd)
        self.accumulate(addends, terms)
        if shifts:
            write_chain(self.step, ODD, [*leaving[2:], *partials], self.number)
        return leaving[:2]

    def slic(self, terms, partials, shifts=True):
        self.accumulate([*self.even[2:], *partials] if shifts else self.even, terms)
        return self.even[:2]


@behaviour(
    *(
        f"f16v4{types}{kind}"
        for types in ("siso", "hiho", "siho", "hihov4")
        for kind in ("amp", "slic")
    ),
    *("f8v8hihov4amp", "f8v8hihov4slic"),
)
def _narrow_inputs(step, source, partials, flags):
    name = step.instruction.form.mnemonic
    if name.startswith("f8"):
        x = fp8.quarters(step, split(source, 8), fp8.REGISTERS) * fp8.scale(step)
        terms = _Set.quarter_terms
    else:
        x, terms = halves(step, source), _Set.half_terms
    partials = single_words(halves(step, partials) if "hi" in name else singles(step, partials))
    leaving = []
    for number in range(len(partials) // 2):
        units, entering = _Set(step, number, flags), partials[2 * number : 2 * number + 2]
        if name.endswith("amp"):
            leaving.extend(units.amp(terms(units, x, flags % 4), entering, flags % 4))
        else:
            leaving.extend(units.slic(terms(units, x, flags // 2 % 4), entering))
    return read_out(step, np.array(leaving), as_halves="ho" in name)


@behaviour("f32sisoamp", "f32sisov2amp", "f32sisoslic", "f32sisov2slic")
def _single_inputs(step, source, partials, flags):
    """The second set runs one phase behind the first, on the input that $TAS has kept."""
    name = step.instruction.form.mnemonic
    inputs, partials = [singles(step, source)], single_words(singles(step, partials))
    if "v2" in name:
        inputs.append(singles(step, step.cases.group("tas", 1)))
        step.writes["tas"] = np.where(inputs[0] == 0, source & 1 << 31, source)[0]
    leaving = []
    for lag, x in enumerate(inputs):
        units = _Set(step, lag, flags)
        phase = (flags - lag) % (8 if name.endswith("amp") else 2)
        if name.endswith("amp"):
            leaving.append(units.amp(units.single_terms(x, phase), partials, phase, phase % 2 == 0))
        else:
            terms = units.single_terms(x, flags // 2 % 4 * 2 + phase)
            leaving.append(units.slic(terms, partials, phase == 0))
    return read_out(step, leaving[flags % len(leaving)], as_halves=False)
