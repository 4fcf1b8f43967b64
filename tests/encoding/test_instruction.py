import pytest
from hypothesis import given
from hypothesis import strategies as st

from ipusim._encoding import control_register_name, control_registers, decode, encode, forms
from ipusim._encoding.aliases import mnemonics
from ipusim._encoding.descriptions import descriptions


@pytest.mark.parametrize(
    ("word", "text"),
    [
        (0x44506041, "add $m4, $m5, $m6"),
        (0x44102602, "sub $m0, $m2, $m1"),
        (0x2200FFD6, "add $m0, $m0, -42"),
        (0x2000002A, "addz $m0, $m0, 42"),
        (0x5F20F060, "st64 $a6:7, $m2, $m15, 0"),
        (0x58E0E003, "f32v2add $a0:1, $a14:15, $a14:15"),
        (0x14010234, "run $m0, $m0, 4660"),
        (0x19F00000, "setzi $m15, 0"),
        (0x19E00000, "nop"),
        (0x1AD00000, "fnop"),
    ],
)
def test_words_that_graphcore_states(word, text):
    assert str(decode(word)) == text


@pytest.mark.parametrize("word", [0x5F20F010, 0x5F20F0F0, 0x4D000825, 0x56422800, 0xC3F04000, 0])
def test_misaligned_groups_and_bundled_exits_do_not_decode(word):
    assert decode(word) is None


def test_registers_read_and_written():
    paced = decode(0x56442800)
    assert str(paced) == "ld2xst64pace $a4:7, $a0:1, $m2:3+=, $m4, 0"
    assert paced.reads == {"a0", "a1", "m2", "m3", "m4"}
    assert paced.writes == {"a4", "a5", "a6", "a7", "m2", "m3"}


@given(st.sampled_from(forms()), st.integers(0, 2**32 - 1))
def test_decoding_and_encoding_undo_each_other(form, noise):
    word = form.match | noise & ~form.mask
    if instruction := decode(word):
        assert instruction.form == form
        assert encode(*instruction) == word


def test_control_registers_differ_by_architecture():
    assert control_registers("ipu2")["CWEI_15_3"].number == 63
    assert "CWEI_8_0" not in control_registers("ipu1")
    assert control_registers("ipu1")["REPEAT_COUNT"].fields[0].mask == 0xFFF
    assert control_register_name("aux", 5) == "$PRNG_1_0"
    assert control_register_name("main", 80, "worker") is None


def test_every_mnemonic_has_a_description():
    assert sorted(descriptions()) == mnemonics()
