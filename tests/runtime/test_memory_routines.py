import itertools

import numpy as np
import pytest

import ipusim
from tests.support.runtime import call

STORES = {
    "__st8": (1, 1),
    "__st16": (2, 2),
    "__st16f": (2, 2),
    "__st16_misaligned": (2, 1),
    "__st16f_misaligned": (2, 1),
    "__st32_align1": (4, 1),
    "__st32f_align1": (4, 1),
    "__st32_align2": (4, 2),
    "__st32f_align2": (4, 2),
    "__supervisor_st16_misaligned": (2, 1),
    "__supervisor_st32_align1": (4, 1),
    "__supervisor_st32_align2": (4, 2),
}


def noise(tiles, size):
    return np.random.default_rng(0).integers(256, size=(tiles, size), dtype=np.uint8)


def store(routine, offsets, supervisor=False):
    value = {"a0" if "f" in routine else "m1": np.full(len(offsets), 0x84838281, np.uint32)}
    memory = noise(len(offsets), 16)
    offsets = np.array(offsets, np.uint32)
    return call(routine, m0=offsets, **value, memory=memory, pointers=["m0"], supervisor=supervisor)


@pytest.mark.parametrize(
    ("routine", "supervisor"),
    [(name, "supervisor" in name) for name in STORES] + [("__st8", True), ("__st16", True)],
)
def test_a_store_changes_its_own_bytes_only(routine, supervisor):
    size, alignment = STORES[routine]
    offsets = range(0, 9, alignment)
    expected = noise(len(offsets), 16)
    for row, offset in zip(expected, offsets, strict=True):
        row[offset : offset + size] = [0x81, 0x82, 0x83, 0x84][:size]
    np.testing.assert_array_equal(store(routine, offsets, supervisor).result["memory"], expected)


@pytest.mark.parametrize(
    ("routine", "turns"), [("__st16", [8, 7]), ("__st16f", [8, 7]), ("__st8", [12, 12])]
)
def test_sub_word_stores_take_their_published_turns(routine, turns):
    stored = store(routine, [0, 2])
    assert stored.turns.tolist() == turns
    assert stored.result.estimated == ()


def test_a_float_store_adds_two_turns_to_the_integer_one():
    floats, integers = store("__st32f_align2", [0, 2]), store("__st32_align2", [0, 2])
    assert (floats.turns - integers.turns).tolist() == [2, 2]
    assert floats.result.estimated == ("__st32_align2",)


@pytest.mark.parametrize(
    ("routine", "spared"),
    [("__st16", "m1 m4 m5 a0 a1"), ("__st16f", "m2 m3 m4 m5 a2"), ("__st8", "m4 m5 a0 a1")],
)
def test_sub_word_stores_spare_the_registers_that_the_compiler_keeps(routine, spared):
    values = {name: np.array([5, 5], np.uint32) for name in spared.split()}
    offsets = np.array([0, 2], np.uint32)
    memory = noise(2, 8)
    stored = call(routine, m0=offsets, **values, memory=memory, pointers=["m0"])
    assert all((stored[name] == 5).all() for name in values if name != "m5")
    assert (stored["m5"] == stored.result.addresses["memory"]).all()


@pytest.mark.parametrize("phase", range(6))
@pytest.mark.parametrize(
    ("shift", "expected"),
    [(1, [1, 0, 3, 0, 5, 0, 0, 0, 0, 0, 0, 0]), (2, [1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0])],
)
def test_workers_that_share_a_word_lose_a_write(shift, expected, phase):
    program = ipusim.assemble(
        text=f"""
        .globl number
        number:
          get $m1, $WSR
          and $m1, $m1, 7
          shl $m2, $m1, {shift}
          ld32 $m0, $m13, $m15, 0
          add $m0, $m0, $m2
          add $m1, $m1, 1
          call $m10, __st16
          exitz $m15
        """
    )
    state = {"out": np.zeros(12, np.uint16)}
    result = ipusim.run(program, state=state, kind="multi", start_cycle=phase)
    assert result["out"].tolist() == expected


def test_a_half_stored_at_an_odd_address_faults_at_the_call():
    source = ".globl f\nf:\n ld32 $m0, $m13, 0\n add $m0, $m0, 1\n call $lr, __st16\n exitz $m15"
    with pytest.raises(ipusim.TileError) as caught:
        ipusim.run(ipusim.assemble(text=source), state={"out": np.zeros(4, np.uint16)})
    assert (caught.value.cause, caught.value.line) == ("invalid_addr", 5)


def copies(targets, sources):
    cases = np.array(list(itertools.product(targets, sources, [*range(10), 23])), np.uint32)
    memory = noise(len(cases), 64)
    expected = memory.copy()
    for row, (target, source, size) in zip(expected, cases, strict=True):
        row[target : target + size] = row[source : source + size].copy()
    return *cases.T, memory, expected


@pytest.mark.parametrize("supervisor", [False, True])
@pytest.mark.parametrize(
    ("routine", "sources"), [("memcpy", range(32, 36)), ("memmove", range(14))]
)
def test_copies_at_every_alignment_and_overlap(routine, sources, supervisor):
    target, source, size, memory, expected = copies(range(4, 8), sources)
    arguments = {"m0": target, "m1": source, "m2": size, "pointers": ["m0", "m1"]}
    copied = call(routine, **arguments, memory=memory, supervisor=supervisor)
    np.testing.assert_array_equal(copied.result["memory"], expected)
    np.testing.assert_array_equal(copied["m0"], copied.result.addresses["memory"] + target)
    assert copied.result.estimated == (routine,)


def test_the_poplibs_copy_takes_source_target_and_m8():
    target, source, size, memory, expected = copies(range(4), range(32, 36))
    arguments = {"m0": source, "m1": target, "m8": size, "pointers": ["m0", "m1"]}
    copied = call("_Longmemcpy_entry", **arguments, memory=memory)
    np.testing.assert_array_equal(copied.result["memory"], expected)


@pytest.mark.parametrize("supervisor", [False, True])
def test_memset_fills_with_the_low_byte(supervisor):
    target, _, size, memory, _ = copies(range(4), [0])
    expected = memory.copy()
    for row, start, count in zip(expected, target, size, strict=True):
        row[start : start + count] = 0xA7
    arguments = {"m0": target, "m1": np.full_like(size, 0x123456A7), "m2": size}
    filled = call("memset", **arguments, memory=memory, pointers=["m0"], supervisor=supervisor)
    np.testing.assert_array_equal(filled.result["memory"], expected)
    np.testing.assert_array_equal(filled["m0"], filled.result.addresses["memory"] + target)
