"""Each of the sanitizer's checks, with a faulty codelet and its clean twin."""

import pickle

import numpy as np
import pytest

import ipusim
from ipusim import InOut, Input, Output
from tests.support.vertices import source, supervisor, worker

u4, f2, f4 = np.uint32, np.float16, np.float32

WHO = "get $m1, $WSR\nand $m1, $m1, 7\n"
FIRST = "ld32 $m0, $mvertex_base, $mzero, 0\n"
SECOND = "ld32 $m2, $mvertex_base, $mzero, 1\n"
# Worker i waits 20i turns, so that the workers' accesses are far apart in time.
STAGGER = "mul $m5, $m1, 20\n9: brnzdec $m5, 9b\n"


def clean(program, state=None, **keywords):
    """Runs it, and sees that the sanitizer changes neither the values nor the cycles."""
    result = ipusim.run(program, state=state, sanitize=True, echo=False, **keywords)
    plain = ipusim.run(program, state=state, echo=False, **keywords)
    np.testing.assert_equal(
        (dict(result), result.cycles, result.registers, result.printed),
        (dict(plain), plain.cycles, plain.registers, plain.printed),
    )
    return result


def finding(cause, program, state=None, **keywords):
    with pytest.raises(ipusim.TileError) as caught:
        ipusim.run(program, state=state, sanitize=True, **keywords)
    assert caught.value.cause == cause, str(caught.value)
    assert f"[{cause}]" in str(caught.value)
    return caught.value


def words(count, kind=InOut):
    return kind(np.arange(count, dtype=u4))


# Writes


def store_at(index):
    return worker(f"{SECOND}add $m2, $m2, {4 * index}\nst32 $mzero, $m2, $mzero, 0")


@pytest.mark.parametrize("placement", ["packed", "hostile"])
@pytest.mark.parametrize("index", [4, 5, -1])
def test_a_write_outside_a_field_names_it(index, placement):
    state = {"x": words(4), "y": words(4), "z": words(4)}
    error = finding("overrun", store_at(index), state, placement=placement)
    assert (error.field, error.line, error.context) == ("y", 4, "worker 0")
    assert f"byte {4 * index} of 16" in str(error)
    assert clean(store_at(3), state, placement=placement)["y"].tolist() == [0, 1, 2, 0]


def test_a_wide_store_may_not_hang_over_the_end():
    program = worker(FIRST + "st64 $azeros, $m0, $mzero, 1")
    assert finding("overrun", program, {"x": words(3)}).field == "x"
    clean(program, {"x": words(4)})


def test_a_write_that_lands_in_an_input_is_blamed_on_its_pointer():
    state = {"x": InOut(np.zeros(4, u4), address=0x60000), "y": Input(u4([1]), address=0x60010)}
    error = finding("overrun", worker(FIRST + "st32 $mzero, $m0, $mzero, 4"), state)
    assert error.field == "x"
    assert "lands on byte 0 of field 'y'" in str(error)


def test_an_input_may_not_be_written_even_with_its_own_value():
    error = finding("input_write", store_at(0), {"x": words(4), "y": words(4, Input)})
    assert error.field == "y"
    clean(store_at(0), {"x": words(4, Input), "y": words(4)})


def test_the_last_half_of_an_odd_field_must_be_merged():
    state = {"x": InOut(np.ones(3, f2))}
    assert finding("overrun", worker(FIRST + "st32 $mzero, $m0, $mzero, 1"), state).field == "x"
    merged = worker(FIRST + "add $m0, $m0, 4\nsetzi $m1, 0\ncall $lr, __st16")
    assert clean(merged, state, fill="nan")["x"].tolist() == [1, 1, 0]


TAILS = {
    "copied": "ld32 $a0, $m2, $mzero, 0",
    "doubled": "ld32 $a0, $m0, $mzero, 0\nf16v2add $a0, $a0, $a0",
    "spilled": "ld32 $a1, $m2, $mzero, 0\nst32 $a1, $m12, $mzero, 0\nld32 $a0, $m12, $mzero, 0",
    "never set": "setzi $a0, 1\nsort4x16lo $a0, $a0, $a5",
}


@pytest.mark.parametrize("fill", ["zero", "nan"])
@pytest.mark.parametrize("tail", TAILS)
def test_junk_overruns_an_odd_field_even_if_it_equals_what_lay_there(tail, fill):
    state, start = {"y": f2([1]), "x": Input(f2([2]))}, FIRST + SECOND + TAILS[tail]
    store = "\nst32 $a0, $m0, $mzero, 0"
    assert finding("overrun", worker(start + store), state, fill=fill).field == "y"
    merge = "\nldb16 $a1, $m0, $mzero, 1\nsort4x16lo $a0, $a0, $a1"
    clean(worker(start + merge + store), state, fill=fill)


def test_junk_may_be_merged_into_an_odd_field_and_then_replaced():
    twice = f"{FIRST}call $lr, __st16\n{FIRST}setzi $m1, 5\ncall $lr, __st16"
    assert clean(worker(twice), {"y": Output(np.zeros(1, np.uint16))})["y"].tolist() == [5]


def test_a_row_of_a_list_ends_where_it_ends():
    def row_store(index):
        return worker(FIRST + f"ld32 $m0, $m0, $mzero, 0\nst32 $mzero, $m0, $mzero, {index}")

    state = {"rows": InOut([np.ones(2, u4), np.ones(2, u4)], layout="one_ptr")}
    assert "rows[0]" in str(finding("overrun", row_store(2), state))
    clean(row_store(1), state)


@pytest.mark.parametrize(
    ("section", "is_legal"), [(".data", True), (".bss", True), (".rodata", False)]
)
def test_only_writable_sections_may_be_written(section, is_legal):
    body = "setzi $m0, thing\nld32 $m1, $m0, $mzero, 0\nst32 $m0, $m0, $mzero, 0\nexitz $m1"
    program = ipusim.assemble(text=source(body) + f".section {section}\nthing: .space 4")
    clean(program) if is_legal else finding("overrun", program)


def test_scratch_ends_after_64_bytes():
    finding("overrun", worker("st32 $mzero, $mworker_base, $mzero, 16"))
    clean(worker("st32 $mzero, $mworker_base, $mzero, 15"))


# Reads


@pytest.mark.parametrize("pointer", ["$mvertex_base", "$m4"])
def test_a_read_past_the_state(pointer):
    def read(index):
        return worker(f"mov $m4, $mvertex_base\nld32 $m0, {pointer}, $mzero, {index}")

    state = {"x": words(4), "n": u4(4)}
    assert finding("state_overrun", read(2), state).line == 3
    clean(read(1), state)


def test_a_wide_load_may_not_hang_over_the_end_of_the_state():
    program = worker("ld64 $a0:1, $mvertex_base, $mzero, 0")
    finding("state_overrun", program, {"n": u4(1)})
    clean(program, {"n": u4(1), "m": np.uint16(2)})


@pytest.mark.parametrize("rest", [{}, {"m": u4(2)}])
def test_the_padding_of_the_state_holds_no_value(rest):
    program = worker(FIRST + "exitz $m0")
    assert "of the vertex state" in str(
        finding("uninitialised", program, {"n": np.uint16(0), **rest})
    )
    clean(program, {"n": u4(0), **rest})


def test_a_supervisor_and_its_workers_may_not_read_past_the_state():
    finding(
        "state_overrun",
        supervisor("ld32 $m1, $m0, $mzero, 1\nbr $lr"),
        {"n": u4(1)},
        kind="supervisor",
    )
    start = "setzi $m1, w\nrunall $m1, $m0, 0\nsync 0\nbr $lr\n.worker\n"
    program = supervisor(start + "w: ld32 $m0, $mvertex_base, $mzero, 1\nexitz $mzero")
    finding("state_overrun", program, {"n": u4(1)}, kind="supervisor")
    clean(program, {"n": u4(1), "m": u4(2)}, kind="supervisor")


def test_junk_lanes_of_an_over_read_are_a_finding_only_where_they_are_kept():
    program = worker(
        FIRST + SECOND + "ld64 $a0:1, $m0, $mzero, 0\nf16v4mul $a0:1, $a0:1, $a0:1\n"
        "ld32 $a2, $m2, $mzero, 1\nswap16 $a2, $a2\nsort4x16lo $a1, $a1, $a2\n"
        "st64 $a0:1, $m2, $mzero, 0"
    )
    out = Output(np.zeros(3, f2))
    assert clean(program, {"x": Input(f2([1, 2, 3])), "out": out})["out"].tolist() == [1, 4, 9]
    error = finding("uninitialised", program, {"x": Input(f2([1, 2])), "out": out})
    assert (error.field, error.line) == ("out", 9)
    assert "byte 4 of field 'out'" in str(error)
    assert "<text>:4" in str(error) and "outside its fields" in str(error)


# Uninitialised values


USES = {
    "an output": FIRST + "st32 $m3, $m0, $mzero, 0",
    "an address": FIRST + "ld32 $m1, $m0, $m3, 0",
    "a branch": "brz $m3, 1f\n1:",
    "a sign": "brneg $m3, 1f\n1:",
    "a count": "nop\n.p2align 3\nnop\nrpt $m3, 0\n{ nop; fnop }",
    "an exit": "exitz $m3",
}
ORIGINS = {
    "$m4, which nothing had set": ("", "setzi $m4, 0\n", "add $m3, $m4, 0\n"),
    "the scratch of worker 0": (
        "",
        "st32 $mzero, $mworker_base, $mzero, 0\n",
        "ld32 $m3, $mworker_base, $mzero, 0\n",
    ),
    "accumulators": (
        "",
        "setzi $a0, 8\nuput $FP_CLR, $a0\n",
        "f32v2gina $a0:1, $azeros, 0\nmov $m3, $a0\n",
    ),
}


@pytest.mark.parametrize("origin", ORIGINS)
@pytest.mark.parametrize("use", USES)
def test_an_uninitialised_value_is_traced_to_its_origin(use, origin):
    _, setting, getting = ORIGINS[origin]
    state = {"x": words(1)}
    assert origin in str(finding("uninitialised", worker(getting + USES[use]), state))
    clean(worker(setting + getting + USES[use]), state)


def test_an_output_starts_uninitialised():
    program = worker(FIRST + "ld32 $m1, $m0, $mzero, 0\nadd $m1, $m1, 1\nst32 $m1, $m0, $mzero, 0")
    assert finding("uninitialised", program, {"x": words(1, Output)}).field == "x"
    clean(program, {"x": words(1)})


def test_junk_may_be_stored_if_it_is_overwritten():
    stores = "st32 $m3, $m0, $mzero, 0\nst32 $mzero, $m0, $mzero, 0"
    clean(worker(FIRST + stores), {"x": words(1, Output)})


def test_an_output_must_be_written_in_full():
    program = worker(FIRST + "st64 $azeros, $m0, $mzero, 0")
    error = finding("unwritten", program, {"out": words(5, Output)})
    assert error.field == "out"
    assert "12 bytes of its 20 unwritten, from byte 8" in str(error)
    clean(program, {"out": words(2, Output)})
    clean(program, {"out": words(5)})


def test_merging_one_half_leaves_the_other_unwritten():
    half = FIRST + "setzi $m1, 7\ncall $lr, __st16\n"
    state = {"out": Output(np.zeros(2, np.uint16))}
    assert "from byte 2" in str(finding("unwritten", worker(half), state))
    both = worker(half + FIRST + "add $m0, $m0, 2\ncall $lr, __st16")
    assert clean(both, state)["out"].tolist() == [7, 7]


def test_junk_that_a_runtime_routine_stores_is_blamed_on_its_call():
    program = worker(
        FIRST + "call $lr, __st16\n" + FIRST + "add $m0, $m0, 2\nsetzi $m1, 1\ncall $lr, __st16"
    )
    error = finding("uninitialised", program, {"out": Output(np.zeros(2, np.uint16))})
    assert error.file == "<text>"
    assert "$m1, which nothing had set" in str(error)


def test_packed_pointers_may_carry_junk_that_is_not_used():
    def pace(pointers):
        return worker(FIRST + f"tapack $m2:3, {pointers}\nst64pace $azeros, $m2:3+=, $m7, 0")

    clean(pace("$m5, $m6, $m0"), {"x": words(2)})
    finding("uninitialised", pace("$m0, $m0, $m6"), {"x": words(2)})


def test_a_device_remembers_what_earlier_vertices_have_set():
    text = source("setzi $m4, 5\nexitz $mzero", "set") + source("exitnz $m4", "use")
    for earlier in ({"sanitize": True}, {}):
        device = ipusim.Device(ipusim.assemble(text=text))
        device.run("set", **earlier)
        assert device.run("use", sanitize=True).exit_status.all()
    with pytest.raises(ipusim.TileError, match="uninitialised"):
        ipusim.Device(ipusim.assemble(text=text)).run("use", sanitize=True)


# Races


def halves_of_words(shift, delay=""):
    """Worker i stores i + 1 with __st16."""
    return worker(
        f"{WHO}{delay}shl $m2, $m1, {shift}\n{FIRST}add $m0, $m0, $m2\nadd $m1, $m1, 1\n"
        "call $m10, __st16"
    )


def test_workers_that_write_halves_of_one_word_race():
    state = {"out": np.zeros(12, np.uint16)}
    lost = ipusim.run(halves_of_words(1), state=state, kind="multi")
    assert lost["out"][:6].tolist() == [1, 0, 3, 0, 5, 0]
    error = finding("race", halves_of_words(1), state, kind="multi")
    assert (error.field, error.file, error.line) == ("out", "<text>", 8)
    assert clean(halves_of_words(2), state, kind="multi")["out"][::2].tolist() == [1, 2, 3, 4, 5, 6]


def test_a_race_is_found_though_timing_hides_it():
    program, state = halves_of_words(1, STAGGER), {"out": np.zeros(6, np.uint16)}
    assert ipusim.run(program, state=state, kind="multi")["out"].tolist() == [1, 2, 3, 4, 5, 6]
    finding("race", program, state, kind="multi")


@pytest.mark.parametrize("delay", ["", STAGGER])
def test_workers_may_store_one_value_but_not_update_it(delay):
    state = {"x": words(1)}
    clean(
        worker(WHO + delay + FIRST + "setzi $m3, 9\nst32 $m3, $m0, $mzero, 0"), state, kind="multi"
    )
    update = "ld32 $m3, $m0, $mzero, 0\nadd $m3, $m3, 1\nst32 $m3, $m0, $mzero, 0"
    finding("race", worker(WHO + delay + FIRST + update), state, kind="multi")


def neighbours(step, kept, before=""):
    """Worker i reads x[i + 1 + step] and x[i + 1], and stores one, plus 9, to the latter."""
    return worker(
        f"{WHO}{STAGGER}{before}{FIRST}shl $m1, $m1, 2\nadd $m0, $m0, $m1\n"
        f"ld32 $m2, $m0, $mzero, {1 + step}\nld32 $m3, $m0, $mzero, 1\n"
        f"add $m4, {kept}, 9\nst32 $m4, $m0, $mzero, 1"
    )


@pytest.mark.parametrize("step", [1, -1], ids=["read first", "written first"])
def test_a_read_of_a_neighbours_word_races_only_if_it_is_used(step):
    error = finding("race", neighbours(step, "$m2"), {"x": words(8)}, kind="multi", tiles=3)
    assert (error.field, error.tiles) == ("x", (0, 1, 2))
    result = clean(neighbours(step, "$m3"), {"x": words(8)}, kind="multi", tiles=3)
    assert result["x"][2].tolist() == [0, 10, 11, 12, 13, 14, 15, 7]


def test_a_replay_prints_and_counts_nothing_twice():
    printing = "mov $m7, $m1\nadd $m0, $m1, 65\ncall $lr, putchar\nadd $m1, $m0, -65\n"
    program = neighbours(1, "$m3", printing)
    result = clean(program, {"x": words(8)}, kind="multi", profile=True, trace=True)
    assert [line[-1] for line in result.printed.splitlines()] == list("ABCDEF")
    plain = ipusim.run(
        program, state={"x": words(8)}, kind="multi", profile=True, trace=True, echo=False
    )
    assert (result.profile.lines, result.trace.events) == (plain.profile.lines, plain.trace.events)
    finding("race", neighbours(1, "$m2", printing), {"x": words(8)}, kind="multi", echo=False)


def two_phases(between):
    """Worker i writes x[i], and then, in a second launch, copies x[5 - i] to out[i]."""
    return supervisor(
        f"setzi $m1, fill\nsetzi $m2, copy\nrunall $m1, $m0, 0\n{between}\nsync 0\nbr $lr\n"
        f".worker\nfill: {WHO}{FIRST}shl $m3, $m1, 2\nadd $m4, $m1, 50\n"
        "st32 $m4, $m0, $m3, 0\nexitz $mzero\n"
        f"copy: {WHO}{FIRST}{SECOND}sub $m4, 5, $m1\nld32 $m4, $m0, $mzero, $m4\n"
        "shl $m3, $m1, 2\nst32 $m4, $m2, $m3, 0\nexitz $mzero"
    )


def test_a_sync_orders_two_launches_and_waiting_does_not():
    state = {"x": words(6), "out": words(6)}
    result = clean(two_phases("sync 0\nrunall $m2, $m0, 0"), state, kind="supervisor")
    assert result["out"].tolist() == [55, 54, 53, 52, 51, 50]
    waiting = "setzi $m3, 50\n1: brnzdec $m3, 1b\nrunall $m2, $m0, 0"
    finding("race", two_phases(waiting), state, kind="supervisor")


@pytest.mark.parametrize("is_late", [False, True])
def test_the_supervisor_must_write_before_it_launches(is_late):
    write = "st32 $m1, $m0, $mzero, 1\n"
    start = "run $m1, $m2, 0\n"
    program = supervisor(
        "setzi $m1, w\nsetzi $m2, 0x4c000\nsub $m2, $m0, $m2\n"
        + (start + write if is_late else write + start)
        + f"sync 0\nbr $lr\n.worker\nw: {FIRST}{SECOND}st32 $m2, $m0, $mzero, 0\nexitz $mzero"
    )
    state = {"out": words(1, Output), "n": u4(0)}
    if is_late:
        assert "supervisor" in str(finding("race", program, state, kind="supervisor"))
    else:
        clean(program, state, kind="supervisor")


# Stacks and calls


INDIRECT = """
.globl f
f:  mov $m11, $m12
    setzi $m1, big
    setzi $m10, 1f
    br $m1
1:  exitz $mzero
.type big, @function
big:
    add $sp, $sp, -256
    CHECK
    st32 $mzero, $sp, $mzero, 0
    add $sp, $sp, 256
    br $lr
"""
COMPILERS_CHECK = (
    "sub $m6, $m12, $m11;"
    " cmpult $m6, $m6, __worker_stack_max_growth_plus_one; brz $m6, _stackoverflow"
)


@pytest.mark.parametrize("check", ["", COMPILERS_CHECK])
def test_an_indirect_call_overflows_the_stack(check):
    declared = '#include "poplar/StackSizeDefs.hpp"\nDEF_STACK_USAGE 32 f\n'
    program = ipusim.assemble(text=INDIRECT.replace("CHECK", check) + declared)
    message = str(finding("stack_overflow", program, stack_size=64))
    assert "overflow by 192 bytes" in message
    assert "called from <text>:6:5 in f" in message
    result = clean(program, stack_size=256)
    assert result.stack_use.tolist() == [256, 0, 0, 0, 0, 0, 0]
    assert "256 of 256 bytes in a worker; f declares 32" in repr(result)


@pytest.mark.parametrize("kind", ["worker", "multi"])
@pytest.mark.parametrize("check", ["", COMPILERS_CHECK])
def test_a_vertex_is_held_to_the_stack_that_it_declares(check, kind):
    def declaring(size):
        declared = f'#include "poplar/StackSizeDefs.hpp"\nDEF_STACK_USAGE {size} f\n'
        return ipusim.assemble(text=INDIRECT.replace("CHECK", check) + declared)

    message = str(finding("stack_overflow", declaring(64), kind=kind))
    assert "overflow by 192 bytes" in message and "DEF_STACK_USAGE" in message
    assert "called from <text>:6:5 in f" in message
    clean(declaring(256), kind=kind)


@pytest.mark.parametrize("sanitize", [False, True])
def test_an_entry_checks_its_frame_before_it_has_a_stack_pointer(sanitize):
    check = COMPILERS_CHECK.replace("sub $m6, $m12, $m11", "setzi $m6, 112")
    with pytest.raises(ipusim.TileError, match="overflow by 48 bytes"):
        ipusim.run(worker(check + "\nadd $sp, $m12, -112"), stack_size=64, sanitize=sanitize)


def test_endless_recursion_gives_a_short_chain():
    program = worker("mov $sp, $m12\nagain: add $sp, $sp, -8\ncall $lr, again")
    message = str(finding("stack_overflow", program, stack_size=1024))
    assert message.count("called from") == 12
    assert "and 116 calls before those" in message


def test_a_store_below_the_stack_overflows_it():
    def store(depth):
        return worker(f"add $m3, $mworker_base, -{depth}\nst32 $mzero, $m3, $mzero, 0")

    assert "by 4 bytes" in str(finding("stack_overflow", store(68), stack_size=64))
    clean(store(64), stack_size=64)


def test_m11_may_be_an_ordinary_register():
    clean(
        worker(FIRST + "sub $m11, $mworker_base, $m0\nadd $m11, $m11, -4000\nsetzi $m10, 1"),
        {"x": words(1)},
    )


def calling(name, body, register="sp"):
    """Calls a routine, and then branches on a register unless that is None."""
    known = "zero $m7\nzero $m8\nzero $m9\nzero $a6:7\nmov $sp, $m12"
    use = (
        f"{'atom' if register[0] == 'a' else 'mov'} $m0, ${register}\nbrz $m0, 1f"
        if register
        else ""
    )
    return worker(f"{known}\ncall $lr, {name}\n{use}\n1: exitz $mzero\n{name}: {body}\nbr $lr")


@pytest.mark.parametrize("register", ["m7", "m8", "m9", "m11", "a6", "a7"])
def test_a_function_that_cpp_calls_must_preserve_registers(register):
    damage = f"setzi ${register}, 8"
    error = finding("preserved_register", calling("_Z1gv", damage, register))
    assert f"_Z1gv must preserve ${register}," in str(error)
    assert "returned at <text>:12" in str(error)
    clean(calling("_Z1gv", damage, None))
    slot = f"${register}, $mworker_base, $mzero, 0"
    clean(calling("_Z1gv", f"st32 {slot}\n{damage}\nld32 {slot}", register))
    clean(calling("private_helper", damage, register))


def test_any_routine_must_give_back_its_frame():
    lower = "add $sp, $sp, -8"
    assert "$m11" in str(finding("preserved_register", calling("private_helper", lower)))
    clean(calling("private_helper", lower + "\nadd $sp, $sp, 8"))


def test_compiled_code_expects_the_convention_of_all_that_it_calls():
    caller = ipusim.assemble(text=source("call $m10, g\nexitz $m7") + '.ident "clang version 16"')
    callee = ipusim.assemble(text=source("setzi $m7, 1\nbr $lr", "g"))
    finding("preserved_register", [caller, callee], entry="f")


@pytest.mark.parametrize("register", ["m9", "sp"])
def test_a_supervisor_vertex_must_preserve_registers(register):
    finding("preserved_register", supervisor(f"setzi ${register}, 8\nbr $lr"), kind="supervisor")
    clean(supervisor("setzi $m7, 8\nsetzi $m8, 8\nbr $lr"), kind="supervisor")


# The rest


@pytest.mark.parametrize(("target", "most"), [("ipu2", 65535), ("ipu1", 4095)])
def test_a_rpt_count_that_would_be_cut(target, most):
    program = worker(FIRST + "rpt $m0, 0\n{ nop; fnop }", target=target)
    assert "make 2 passes" in str(finding("rpt_count", program, {"n": u4(most + 3)}))
    assert "count is -1" in str(finding("rpt_count", program, {"n": np.int32(-1)}))
    assert clean(program, {"n": u4(most)}).cycles == 6 * (most + 3)


def test_a_hardware_exception_keeps_its_cause():
    finding("invalid_addr", worker("st32 $mzero, $mzero, $mzero, 0"))


def test_only_the_faulty_tiles_are_named():
    program = worker(FIRST + SECOND + "st32 $mzero, $m0, $m2, 0")
    offsets = np.where(np.arange(70) % 33 == 2, 16, 0).astype(u4)
    error = finding("overrun", program, {"x": words(4), "at": ipusim.sharded(offsets)}, tiles=70)
    assert pickle.loads(pickle.dumps(error)).tiles == (2, 35, 68)


def test_a_device_goes_on_after_a_finding():
    device = ipusim.Device(store_at(4), tiles=40)
    with pytest.raises(ipusim.TileError):
        device.run(state={"x": words(4), "y": words(4)}, sanitize=True)
    assert device.run(state={"x": words(4), "y": words(5)}, sanitize=True).gang_share > 0.5
    assert device.run(state={"x": words(4), "y": words(4)}).gang_share > 0.5


@pytest.mark.parametrize("count", [0, 1, 2, 3, 27, 100])
def test_our_axpy_is_clean(count):
    from ipusim._kernels import KERNELS

    x = np.arange(count, dtype=f2)
    state = {"x": Input(x), "y": x, "n": u4(count), "a": f2(2)}
    result = clean(KERNELS / "axpy.S", state, kind="multi", placement="hostile", fill="nan")
    np.testing.assert_array_equal(result["y"], 3 * x)
