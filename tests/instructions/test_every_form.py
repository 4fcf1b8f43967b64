"""Every row of the table, on seeded states, against the reference tile."""

import itertools

import numpy as np
import pytest

from ipusim._encoding import forms
from ipusim._machine.tiles import SUPERVISOR
from tests.support.instruction_cases import (
    CORNERS,
    FEW,
    MANY,
    MODES,
    amp_flags,
    by_gang,
    choose_operands,
    data_type,
    give_weights,
    prepare,
    random_cases,
    seeded,
    some_idle,
    styles,
)
from tests.support.instructions import bundled, check, form_name
from tests.support.reference_tile import BEHAVIOURS
from tests.support.reference_tile.formats import single_words
from tests.support.reference_tile.machine import ESR, NANOO

MODELLED = [form for form in forms() if form.mnemonic in BEHAVIOURS]
DATA_FORMS = [form for form in MODELLED if not form.role and not form.accesses]


def each_of(chosen):
    return pytest.mark.parametrize("form", chosen, ids=form_name)


def target_of(form):
    return "ipu2" if form.exists_on("ipu2") else form.since


def placements(subject):
    """Alone, in a bundle, and in a rpt body."""
    yield {"issues": [(subject,)]}
    if subject.form.bundles:
        yield {"issues": [bundled(subject)]}
        if not subject.form.role:
            yield {"issues": [bundled(subject)], "passes": 2}


def check_in_worker(random, subject, placement, target=None, count=FEW):
    cases = random_cases(random, data_type(subject.form), target or target_of(subject.form), count)
    if "weights" in subject.form.state:
        give_weights(random, cases, data_type(subject.form))
    prepare(random, cases, subject)
    check(cases, **placement, context=random.integers(6), idle=some_idle(random, cases.count))


@each_of(MODELLED)
def test_in_a_worker(form):
    random = seeded(form_name(form))
    subject = choose_operands(random, form)
    alone, *others = placements(subject)
    check_in_worker(random, subject, alone, count=MANY if form.is_float else FEW)
    for placement in others:
        check_in_worker(random, subject, placement)


@each_of([form for form in MODELLED if len(styles(form)) > 1])
def test_with_shared_and_fixed_registers(form):
    random = seeded(form_name(form), "styles")
    for style in styles(form)[1:]:
        subject = choose_operands(random, form, style)
        choices = list(placements(subject))
        check_in_worker(random, subject, choices[random.integers(len(choices))])


@each_of([form for form in MODELLED if form.context == "both"])
def test_in_the_supervisor(form):
    random = seeded(form_name(form), "supervisor")
    for style in styles(form)[:3]:
        subject = choose_operands(random, form, style)
        cases = random_cases(random, "integer")
        cases.group("m12", 2)[:] = 0
        prepare(random, cases, subject)
        check(cases, [(subject,)], context=SUPERVISOR)


@each_of(
    [
        form
        for form in MODELLED
        if form.exists_on("ipu1") and (form.accesses or form.state or form.role)
    ]
)
def test_on_mk1(form):
    random = seeded(form_name(form), "ipu1")
    subject = choose_operands(random, form, target="ipu1")
    check_in_worker(random, subject, {"issues": [(subject,)]}, "ipu1")


@each_of([form for form in DATA_FORMS if form.mnemonic in ("f16v4hihov4amp", "f16v4sihoslic")])
def test_that_ipu21_rounds_no_product_stochastically(form):
    random = seeded(form_name(form), "ipu21")
    subject = choose_operands(random, form)
    check_in_worker(random, subject, {"issues": [(subject,)]}, "ipu21")


@each_of([form for form in DATA_FORMS if form.operands[-1].words and len(form.operands) > 1])
def test_corners_crossed(form):
    """All lanes of a case hold the same pair, so that no lane's flags hide another's."""
    random, corners = seeded(form_name(form), "corners"), CORNERS[data_type(form)]
    subject = choose_operands(random, form)
    sources = [
        [f"{operand.kind}{first + index}" for index in range(operand.words)]
        for operand, first in zip(form.operands, subject.values, strict=True)
        if operand.letter != "d"
    ]
    if "tas" in form.state:
        sources[1] = ["tas"]
    crossed = np.array(list(itertools.product(corners, repeat=2))).T
    for mode in MODES[1:5] if "noise" in form.state else [0]:
        cases = random_cases(random, data_type(form), target_of(form), MANY)
        cases["fp_ctl"] = mode
        for names, values in zip(sources, crossed, strict=False):
            for name in names:
                cases[name] = values
        check(cases, [(subject,)])


@each_of([form for form in DATA_FORMS if "noise" in form.state])
def test_stochastic_rounding_at_every_exponent(form):
    random = seeded(form_name(form), "noise")
    cases = random_cases(random, data_type(form), target_of(form), MANY)
    cases["fp_ctl"] = ESR | NANOO * by_gang(random, [0, 1], MANY)
    singles = single_words(
        random.normal(size=(40, MANY)) * 2.0 ** random.integers(-28, 18, (40, MANY))
    )
    cases.group("acc0", 32)[:] = singles[:32]
    is_cast = data_type(form) == "single"
    cases.group("a0", 8)[:] = singles[32:] if is_cast else random.integers(1 << 32, size=(8, MANY))
    if "weights" in form.state:
        give_weights(random, cases, "half")
    check(cases, [(choose_operands(random, form),)])


def immediates(form):
    name, last = form.mnemonic, form.operands[-1]
    top = 1 << len(last.bits)
    if "weights" in form.state:
        return amp_flags(form)
    if last.letter == "j":
        return [0, 0x4C000 // 4 - 1, 0x80000 // 4, (1 << 19) - 1]  # none is executable
    if name in ("uget", "uput"):
        return [*range(12), 255]
    if name.endswith(("gina", "stacc", "aop")) or name == "st64pace":
        return range(4)
    if name == "ld2xst64pace":
        return range(0, 64, 3)
    if last.letter == "f":
        return range(16)
    edges = [0, top // 2 - 1, top // 2, top - 1]
    return [{"s": edge - top // 2, "hi": edge << 20}.get(last.kind, edge) for edge in edges]


@each_of([form for form in MODELLED if not form.operands[-1].words])
def test_immediates(form):
    """Every phase, engine count, stride, mode and register number, and the ends of other ranges."""
    random = seeded(form_name(form), "immediates")
    for value in immediates(form):
        subject = choose_operands(random, form)
        subject = subject._replace(values=(*subject.values[:-1], value))
        for target in ["ipu2", "ipu21"] if form.mnemonic in ("uget", "uput") else [None]:
            check_in_worker(random, subject, {"issues": [(subject,)]}, target)
