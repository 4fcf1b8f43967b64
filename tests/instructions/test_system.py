"""The forms that the reference tile leaves out, and the check that no form goes untested."""

from pathlib import Path

import numpy as np
import pytest

from ipusim import AssemblyError, assemble
from ipusim._base.target import find_target
from ipusim._encoding import Instruction, encode, forms
from ipusim._machine.tiles import CAUSES, REASONS, SUPERVISOR
from tests.support.bare_tiles import DATA, on_one_worker
from tests.support.instruction_cases import give_weights, random_cases, sample, seeded
from tests.support.instructions import (
    ENGINES,
    bundled,
    check,
    form_name,
    instruction,
    load_weights,
    run_cases,
)
from tests.support.reference_tile import BEHAVIOURS

BASE = 0x4C000
TESTED_HERE = set()


def covers(*mnemonics):
    """Gives a test each form of those instructions in turn."""
    chosen = [form for form in forms() if form.mnemonic in mnemonics]
    TESTED_HERE.update(chosen)
    return pytest.mark.parametrize("form", chosen, ids=form_name)


def test_every_form_has_a_test():
    """test_every_form.py runs each row that the reference tile has a behaviour for.

    tests/vertex/test_exchange_code.py runs the exchange's.
    """
    others = [f for f in forms() if f.mnemonic not in BEHAVIOURS and f.family != "Exchange"]
    missing = [form for form in others if form not in TESTED_HERE]
    assert [form_name(form) for form in missing] == []
    assert BEHAVIOURS.keys() <= {form.mnemonic for form in forms()}


def test_the_docs_explain_every_form_that_is_not_documented():
    page = (Path(__file__).parents[2] / "docs/reference/fidelity.md").read_text(encoding="utf-8")
    marked = {f.mnemonic for f in forms() if f.fidelity != "documented"}
    assert {mnemonic for mnemonic in marked if f"`{mnemonic}`" not in page} == set()


def test_the_engines_are_different():
    in_gangs = [each.tiles.ganged_cycles > 0 for each in run_cases(on_one_worker("nop"), 1)]
    assert in_gangs == [lockstep for _, lockstep in ENGINES]


def values(tiles, context, *names):
    return [tiles.get(context, name).tolist() for name in names]


def causes(tiles):
    return [None if reason is None else CAUSES[reason] for reason in tiles.reasons()]


def given(context, name, value):
    return lambda tiles: tiles.set(context, name, value)


def on_any_worker(body):
    """Runs `body`, at the address in $m0, on the worker that the start cycle chooses."""
    return f"run $m0, $mzero, 0\nsync 0\nsync 1\n.worker\n{body}\nexitz $mzero"


def repeat(count):
    return f"""
        {{ rpt {count}, 1; f32v2gina $a2:3, $azeros, 0 }}
        {{ add $m1, $m1, 1; fnop }}
        {{ add $m2, $m2, $m1; fnop }}
        add $m3, $m3, 1
        get $m4, $REPEAT_COUNT
        get $m5, $REPEAT_FIRST
        get $m6, $REPEAT_END
        get $m7, $PC
    """


@covers("rpt")
@pytest.mark.parametrize("target, bits", [("ipu2", 16), ("gc200", 16), ("ipu1", 12)])
def test_rpt_counts(form, target, bits):
    in_register = form.operands[0].kind == "m"
    for counts in [[0, 1, 3, 3, 4097, 65536, 2**31 + 2]] if in_register else [[0], [1], [4095]]:
        source = on_one_worker(repeat("$m0" if in_register else counts[0]))
        passes = np.array(counts) % 2**bits
        for tiles in run_cases(source, len(counts), target=target, prepare=given(0, "m0", counts)):
            m0, m1, m2, m3, left, first, end, pc = np.array(
                values(tiles, 0, *(f"m{i}" for i in range(8)))
            )
            assert (m0 == counts).all() and (m3 == 1).all() and (left == 0).all()
            assert (m1 == passes).all() and (m2 == passes * (passes + 1) // 2).all()
            assert (end == (pc - 16) * (passes > 0)).all() and (
                first == (pc - 32) * (passes > 0)
            ).all()


def test_the_longest_rpt_body():
    body = "{ rpt 3, 255; fnop }\n.rept 257\n{ add $m1, $m1, 1; fnop }\n.endr"
    for tiles in run_cases(on_one_worker(body)):
        assert values(tiles, 0, "m1") == [[3 * 256 + 1] * 3]


@pytest.mark.parametrize(
    "form",
    [form for form in forms() if form.role and form.context != "supervisor"],
    ids=form_name,
)
def test_barred_from_a_rpt_body(form):
    issue = bundled(plain(form)) if form.bundles else [plain(form)] * 2
    words = ", ".join(str(encode(each.form, each.values, form.bundles)) for each in issue)
    body = f".allow_invalid_repeat\n{{ rpt 2, 0; fnop }}\n.long {words}"
    for tiles in run_cases(on_one_worker(body)):
        assert causes(tiles) == ["invalid_instr"] * 3
        assert "rpt body" in REASONS[tiles.reasons()[0]]


@covers("run", "runall")
def test_a_launch(form):
    source = f"""
            setzi $m1, worker
            put $FP_ICTL, $m3
            {form.mnemonic} $m1, $m0, 0xffff
            sync 0
            sync 1
        .worker
        worker:
            get $m0, $VERTEX_BASE
            get $m1, $WSR
            uget $a0, $FP_CTL
            uget $a1, $FP_STS
            exitz $mzero
    """
    states, kept = np.array([0, 0x12344, 0xFFFFFFF0]), ("m2", "a2", "acc31", "prng3")

    def prepare(tiles):
        tiles.set(SUPERVISOR, "m3", [0xFFFFFFFF, 0xFFFFFFFF, 1 << 19])
        for worker in range(6):
            for name in (*kept, "fp_sts"):
                tiles.set(worker, name, 7)

    for tiles in run_cases(source, argument=states, prepare=prepare):
        started = [worker for worker in range(6) if tiles.get(worker, "launches").all()]
        assert len(started) == (6 if form.mnemonic == "runall" else 1)
        for worker in started:
            offset = 4 * 0xFFFF * worker if form.mnemonic == "runall" else BASE + 4 * 0xFFFF
            base = ((states + offset) % 2**20).tolist()
            assert values(tiles, worker, "m0", "m13", "m1") == [base, base, [worker] * 3]
            assert values(tiles, worker, "a0", "a1") == [[0x180007, 0x180007, 1 << 19], [0] * 3]
            assert values(tiles, worker, *kept) == [[7] * 3] * len(kept)


@covers("run", "runall")
def test_bad_launches(form):
    source = f"{form.mnemonic} $m1, $m0, 0\nsync 0\nsync 1\n.worker\nexitz $mzero"
    entries = [BASE + 12, BASE + 14, BASE - 4, 0x80000, BASE + 12 + 2**21, BASE + 12, BASE + 12]
    states = [0, 0, 0, 0, 0, DATA + 2, DATA + 1]
    for tiles in run_cases(source, 7, argument=states, prepare=given(SUPERVISOR, "m1", entries)):
        assert causes(tiles) == [None] + ["invalid_op"] * 6
        assert sum(tiles.get(worker, "launches")[1:].sum() for worker in range(6)) == 0


@covers("sync")
def test_sync(form):
    """Zone 0 waits for the workers; any but it and the exchange's hands the tile back."""
    worker = "1: brnzdec $m0, 1b\nput $DBG_DATA, $m1\nexitz $mzero"
    for zone in (1, 7, 15):
        source = f"""
            setzi $m1, 1f
            runall $m1, $mzero, 0
            sync 0
            get $m2, $DBG_DATA
            sync {zone}
            setzi $m2, 0
        .worker
        {worker}"""

        def prepare(tiles):
            tiles.set(4, "m0", [50, 50, 9])
            tiles.set(4, "m1", 77)

        for tiles in run_cases(source, prepare=prepare):
            assert causes(tiles) == [None] * 3
            assert values(tiles, SUPERVISOR, "m2") == [[77] * 3]


WORKER_REGISTERS = {0, 1, 2, 3, 4, 5, 6, 96, 97, 112, 113}
SUPERVISOR_REGISTERS = {0, 3, 32, 80, 96, 97, 112, 113, 114, 164, 167, 254}


@covers("get", "put")
@pytest.mark.parametrize("context", [0, SUPERVISOR])
def test_which_control_registers_exist(form, context):
    """Each case has its own number in the instruction."""
    operands = {"get": lambda number: (3, number), "put": lambda number: (number, 3)}[form.mnemonic]
    words = np.array([[encode(form, operands(number))] for number in range(256)], np.uint32)
    if context == SUPERVISOR:
        source, address = "nop\nsync 1", BASE
        known = SUPERVISOR_REGISTERS - ({0} if form.mnemonic == "put" else set())
        expected = [None if number in known else "unsupported" for number in range(256)]
    else:
        source, address = on_any_worker("nop"), BASE + 12
        expected = [None if number in WORKER_REGISTERS else "invalid_op" for number in range(255)]
        expected.append("unsupported")  # the number that `strap` writes

    def prepare(tiles):
        tiles.write(address, words.view(np.uint8))

    for tiles in run_cases(source, 256, argument=address, prepare=prepare):
        assert causes(tiles) == expected


@pytest.mark.parametrize("worker", range(6))
def test_a_worker_can_change_only_the_debug_word(worker):
    numbers = [1, 2, 3, 4, 113, 112, 97, 96, 0]
    body = "".join(f"put {number}, $m11\nget $m{i}, {number}\n" for i, number in enumerate(numbers))
    start = 6 * 2**32 + worker

    def prepare(tiles):
        tiles.set(worker, "m11", [0xFFFFFFFF, 5, 6])
        tiles.set(worker, "m12", DATA)

    for tiles in run_cases(on_any_worker(body), argument=BASE + 12, cycle=start, prepare=prepare):
        # The worker starts a turn after `run`. A put takes one turn and a get two.
        same = [worker, BASE, DATA, 0, 0, 6, worker + 6 * (1 + 7 * 3 + 1), BASE + 12 + 17 * 4]
        expected = [[value] * 3 for value in same]
        expected.insert(5, [0xFFFFFFFF, 5, 6])
        assert values(tiles, worker, *(f"m{i}" for i in range(9))) == expected


def test_the_supervisors_control_registers():
    numbers = ["$FP_ICTL", "$CCCSLOAD", "$DBG_DATA", "$DBG_BRK_ID", "$CTXT_STS", "3"]
    source = "".join(f"put {name}, $m0\nget $m{i}, {name}\n" for i, name in enumerate(numbers, 1))
    source += "setzi $m8, 1f\nrun $m8, $mzero, 0\nget $m7, $CTXT_STS\ntrap 0\n.worker\n1: bri 1b"
    prepare = given(SUPERVISOR, "tile_id", [0, 1471])
    for tiles in run_cases(source, 2, argument=[0xFFFFFFFF, 4], prepare=prepare):
        expected = [[0x180007, 4], [0xFFFFF, 4], [0xFFFFFFFF, 4], [0, 0], [1, 1], [0, 1471]]
        assert values(tiles, SUPERVISOR, *(f"m{i}" for i in range(1, 7))) == expected
        (worker,) = (worker for worker in range(6) if tiles.get(worker, "launches").all())
        assert values(tiles, SUPERVISOR, "m7") == [[1 | 4 << 2 * worker] * 2]


def check_weights(cases):
    """Weights cannot be read, so this uses every one of them, as halves and as singles."""
    cases["fp_ctl"] = 0
    for mnemonic, phases in [("f16v4hihov4amp", 4), ("f32sisov2amp", 8)]:
        for phase in range(phases):
            check(cases, [(instruction(mnemonic, 4, 0, 2, 48 + phase),)])


@covers("ld64putcs", "ld128putcs")
def test_weight_loads_in_any_order(form):
    random, registers = seeded(form.mnemonic), form.accesses[0].size // 8
    cases = random_cases(random, "half")
    give_weights(random, cases, "half")
    firsts = random.permutation(range(0, 64, registers))[:24].tolist()
    words = sample(random, "half", 2 * registers * len(firsts), cases.count)
    load_weights(cases, [Instruction(form, (first,)) for first in firsts], words)
    rows = [2 * first + word for first in firsts for word in range(2 * registers)]
    cases.weights.reshape(128, -1)[rows] = words
    check_weights(cases)


def test_bit_2_of_cr_clears_the_weights():
    random = seeded("cr")
    cases = random_cases(random, "half")
    give_weights(random, cases, "half")
    request = random.integers(16, size=cases.count)
    load_weights(cases, [instruction("put", 254, 0)], np.zeros((0, cases.count)), request)
    cases.weights[:, :, request & 4 != 0] = 0
    check_weights(cases)


@pytest.mark.parametrize(
    "load, target, expected",
    [
        ("ld64putcs 63", "ipu2", [None, None, None, "invalid_addr", "invalid_addr", "conflict"]),
        ("ld128putcs 62", "ipu2", [None] + ["invalid_addr"] * 5),
        ("ld64putcs 64", "ipu2", ["invalid_op"] * 6),
        ("ld128putcs 3", "ipu2", ["invalid_op"] * 6),
        ("ld128putcs 32", "ipu1", ["invalid_op"] * 6),
    ],
)
def test_bad_weight_loads(load, target, expected):
    addresses = np.array([0x80000, 0x80008, DATA, 0x80004, 0xE8000, BASE + 0x100])
    size = 8 if "64putcs" in load else 16
    source = f"put $CCCSLOAD, $m0\n{load}\nsync 1"
    for tiles in run_cases(source, 6, target=target, argument=addresses):
        assert causes(tiles) == expected
        moved = [size * (outcome is None) for outcome in expected]
        assert (tiles.get(SUPERVISOR, "cccsload") == addresses + moved).all()


def test_the_low_bits_of_a_register_group_are_ignored():
    words = [
        encode(instruction("or64").form, (5, 1, 15)),
        encode(instruction("f32v4acc").form, (3,)),
    ]
    body = f"setzi $a0, 1\nor $a1, $azero, 0x3f800000\n.long {words[0]}, {words[1]}"
    for tiles in run_cases(on_one_worker(body), 2):
        assert values(tiles, 0, "a4", "a5", "acc2") == [[1] * 2, *[[0x3F800000] * 2] * 2]


def plain(form):
    numbers = {"d": 4, "e": 2, "p": 6, "l": 1, "o": 2}
    operands = (numbers.get(operand.letter, 0) * bool(operand.words) for operand in form.operands)
    return Instruction(form, tuple(operands))


def causes_of_words(chosen, source, offset, target="ipu2"):
    """Gives each case one of the forms."""
    words = np.array([[encode(*plain(form)[:2])] for form in chosen], np.uint32).view(np.uint8)
    address = find_target(target).memory_base + offset

    def prepare(tiles):
        tiles.write(address, words)
        tiles.set(SUPERVISOR, "m1", address)

    for tiles in run_cases(source, len(chosen), target=target, prepare=prepare):
        yield set(causes(tiles)), {REASONS[reason] for reason in tiles.reasons()}


IN_A_WORKER = "run $m1, $mzero, 0\nsync 0\nsync 1\n.worker\nnop\nexitz $mzero", 12


@pytest.mark.parametrize("target, since", [("ipu2", "ipu21"), ("ipu1", "ipu21"), ("ipu1", "ipu2")])
def test_later_forms_are_refused_by_name(target, since):
    later = [form for form in forms() if form.since == since]
    # To a chip without the form, bit 31 of a sendpicp begins a bundle.
    single = [form for form in later if not form.has_inline_word]
    for found, reasons in causes_of_words(single, *IN_A_WORKER, target):
        assert found == {"invalid_instr"}
        assert all("later architecture" in reason for reason in reasons)
    for form in later:
        with pytest.raises(AssemblyError, match=f"{form.mnemonic}.*{since}"):
            assemble(text=str(plain(form)), target=target)


@pytest.mark.parametrize(
    "context, program", [("worker", ("nop\nsync 1", 0)), ("supervisor", IN_A_WORKER)]
)
def test_a_context_cannot_issue_the_others_forms(context, program):
    chosen = [form for form in forms() if form.exists_on("ipu2") and form.context == context]
    for found, _ in causes_of_words(chosen, *program):
        assert found == {"invalid_instr"}
