"""Bundles and runs of instructions: what each half sees, sticky flags, and what a trap cancels."""

import pytest

from ipusim._encoding import forms
from tests.support.instruction_cases import (
    choose_operands,
    data_type,
    give_weights,
    prepare,
    random_cases,
    seeded,
    some_idle,
)
from tests.support.instructions import check
from tests.support.reference_tile import BEHAVIOURS

BUNDLING = [f for f in forms() if f.exists_on("ipu2") and f.mnemonic in BEHAVIOURS and f.bundles]
MAIN = [form for form in BUNDLING if form.pipeline == "main"]
AUX = [form for form in BUNDLING if form.pipeline == "aux"]
# Only these main forms can meet the aux half in a register, or fault beside it.
MEETING = [form for form in MAIN if form.accesses or form.role or form.mnemonic == "atom"]
HIDDEN_STATE = [form for form in AUX if form.state and form.state != ("noise",) or form.role]


def pick(random, choices):
    return choose_operands(random, choices[random.integers(len(choices))])


def cases_for(random, kind):
    cases = random_cases(random, kind)
    give_weights(random, cases, kind)
    return cases


@pytest.mark.parametrize("seed", range(10))
def test_bundles(seed):
    random = seeded("bundles", seed)
    for _ in range(25):
        main, aux = pick(random, MEETING), pick(random, AUX if seed % 2 else HIDDEN_STATE)
        cases = cases_for(random, data_type(aux.form))
        prepare(random, cases, main)
        check(cases, [(main, aux)], idle=some_idle(random, cases.count))


@pytest.mark.parametrize("seed", range(10))
def test_runs(seed):
    random = seeded("runs", seed)
    plain = [form for form in MAIN if form not in MEETING]
    for kind in ("half", "single"):
        choices = [form for form in AUX + HIDDEN_STATE if data_type(form) in (kind, "integer")]
        issues = [(pick(random, plain), pick(random, choices)) for _ in range(12)]
        check(cases_for(random, kind), issues, context=random.integers(6))
        body = [issue for issue in issues if not issue[1].form.role][:4]
        check(cases_for(random, kind), body, passes=3)
