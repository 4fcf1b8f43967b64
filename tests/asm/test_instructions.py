import random
import struct

import pytest

import ipusim
from ipusim._encoding import decode, forms
from tests.support.assembly import refusal, unit_of, words_of

# The opcode bytes of the signed and the unsigned form, from Graphcore's assembler tests.
SIGNS = {"add": (0x22, 0x20), "cmpeq": (0x28, 0x26), "max": (0x30, 0x2E), "min": (0x33, 0x31)}


@pytest.mark.parametrize("name", [*SIGNS, "sub"])
def test_the_signed_form_wins_where_both_fit(name):
    signed, unsigned = SIGNS.get(name, (0x39, 0x37))
    operands = "$m0, {}, $m0" if name == "sub" else "$m0, $m0, {}"
    cases = [("", 7, signed), ("", -7, signed), ("", 40000, unsigned)]
    for suffix, value, opcode in [*cases, ("s", 7, signed), ("z", 7, unsigned)]:
        text = f"{name}{suffix} {operands.format(value)}"
        assert words_of(text) == [opcode << 24 | value & 0xFFFF]


def test_every_form_assembles_from_its_own_printing():
    generator = random.Random(1)
    for form in forms():
        if form.exists_on("ipu2"):
            found = None
            while not found or not found.values[-1]:
                word = form.match | generator.getrandbits(31) & ~form.mask
                found = decode(word)
            context = "supervisor" if form.context == "supervisor" else "worker"
            assert words_of(f".allow_invalid_repeat\n.{context}\n{found}") == [word]


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("ld128 $a8:11, $m0, $m0, $m0", 0x4D000885),
        ("st64 $ap2, $m2, 0", 0x5F20F040),
        ("st64 $ap11, $m2, 0", 0x5F20F0E0),
        ("st64 $a0:1, $m2, 0x321", 0x5F22F301),  # the offset is split three ways
        ("st64step $a0:1, $m2, $m3+=, -2", 0x5C2E310F),
        ("cmpult $m0, $m0, 1 + 100 - 2", 0x2A000063),
        ("or $a1, $azero, 1056964608", 0x52F1D3F0),
        ("bri 5", 0x40800005),  # a number is a word address
        ("bri later\n.set later, 20", 0x40800005),  # and a symbol that comes later is in bytes
        (".supervisor\nsync 0", 0x41800000),
        (".supervisor\nrun $m0, $m0, state + 0x48d0\n.set state, 0x4c000", 0x14010234),
    ],
)
def test_words(text, word):
    assert words_of(text) == [word]


@pytest.mark.parametrize(
    ("alias", "meaning"),
    [
        ("nop; fnop", "setzi $m14, 0; setzi $a13, 0"),
        ("mov $m3, $a2", "atom $m3, $a2"),
        ("mov $a2:3, $a4:5", "or64 $a2:3, $a4:5, $a14:15"),
        ("zero $m1; zero $a1", "or $m1, $m15, $m15; or $a1, $a15, $a15"),
        ("zero $a4:5", "or64 $a4:5, $azeros, $apzero"),
        ("movnz $m0, $m1, $m2", "movz $m0, $m1, $m2"),
        ("swap16 $a0, $a1", "roll16 $a0, $a1, $a1"),
        ("get $a1, $FP_STS; put $TAS, $a1", "uget $a1, 0; uput 8, $a1"),
        ("get $m0, $WSR + 1", "get $m0, 2"),
        (
            ".supervisor; put $CR, $m0; ld64putcs $CWEI_2_1",
            ".supervisor; put 254, $m0; ld64putcs 9",
        ),
        ("strap", "put 255, $m15"),
        ("sub $m1, $m2, 32767", "adds $m1, $m2, -32767"),
        ("ldconst $m1, 0xfffff", "setzi $m1, 0xfffff"),
        ("ldconst $a1, -1", "setzi $a1, 0xfffff; or $a1, $a1, 0xfff00000"),
        ("lds8 $m0, $m1, $m2; st32 $m0, $m1, 9", "lds8 $m0, $m1, $m15, $m2; st32 $m0,$m1,$m15,9"),
        ("ld32 $a0, $m1, $azero, 0", "ld32 $a0, $m1, $m15, 0"),
        ("f16v4sisov2amp $a0:1, $a2:3, $a4:5, 48", "f16v4sisoamp $a0:1, $a2:3, $a4:5, 48"),
        ("add $bp, $fp, $lr; mov $sp, $mworker_base", "add $m8, $m9, $m10; mov $m11, $m12"),
        ("ld64step $a0: 1, $mvertex_base, $m1 +=, 1", "ld64step $ap0, $m13, $m1+=, 1"),
        ("f32v4acc $aq1; ADD $m0, $m0, 1", "f32v4acc $a4:7; add $m0, $m0, 1"),
        (".set $mine, 50; get $m1, $mine", "get $m1, 50"),
    ],
)
def test_aliases(alias, meaning):
    assert words_of(alias) == words_of(meaning)


@pytest.mark.parametrize("real", ["1.0", "-2.5", "65504.0", "6.1e-5", "6e-8", "-0.0", "-inf"])
def test_half_literals(real):
    (bits,) = struct.unpack("<H", struct.pack("<e", float(real)))
    assert words_of(f"setzi $a0, {real}h") == [0x1A000000 | bits]


@pytest.mark.parametrize(
    ("text", "rule", "reason"),
    [
        ("f16v4ad $a0:1, $a0:1, $a0:1", "unknown-mnemonic", "did you mean f16v4add?"),
        ("ld46 $a0:1, $m0, 0", "unknown-mnemonic", "did you mean ld64?"),
        ("add $m1, $m2", "operands", "add $mD, $mS, s16"),
        ("add $m16, $m1, $m2", "register", "the last is $m15"),
        ("add m1, m1, m2", "register", "starts with $"),
        ("add $m1, $mzer, $m2", "register", "did you mean $mzero?"),
        ("add $m1, $m2, 65536", "range", "-32768 to 32767 or 0 to 65535"),
        ("sub $m0, $m0, -32768", "range", "-32767 to 32767"),
        ("and $m0, $m0, 0xfff00000", "range", "0 to 4095"),
        ("ld32step $m0, $mzero, $m1+=, 128", "range", "-128 to 127"),
        ("brz $m0, 1 << 19", "range", "word address"),
        ("ldconst $m0, 1 << 32", "range", "32 bits"),
        ("here: ldconst $m0, here", "not-constant", "is an address"),
        ("ld32 $m0, $m1, OFFSET\n.set OFFSET, 1", "not-constant", "not defined yet"),
        ("xor $m0, $m0, 1", "operands", "must be one $m register"),
        ("mov $a0, $m0", "operands", "only memory"),
        ("st32 $m0, $m1, $m2, $m3", "operands", "stm32"),
        ("ld32step $m0, $m1, $m2, 1", "operands", "needs the suffix +="),
        ("ld32 $m0, $m1, $m2+=, 1", "operands", "takes no suffix"),
        ("setzi $m0<<, 1", "syntax", "the suffixes are"),
        ("ld32 $m0, $sp $mzero, 0", "syntax", "comma"),
        ("f32v2max $a0:1, $a2:B, $a4:5", "operands", "broadcast"),
        ("ld64 $a1:2, $m0, 0", "register", "even register"),
        ("f32v4acc $a2:5", "register", "multiple of 4"),
        ("ld64 $a0:5, $m0, 0", "register", "no group"),
        ("setzi $a0, 1.5", "syntax", "ends in h"),
        ("setzi $a0, 1e9h", "range", "65504"),
        (".supervisor\nf32add $a0, $a0, $a0", "context", "worker code only"),
        (".supervisor\nget $m0, $WSR", "context", "only worker code"),
        ("runall $m0, $m1, 0", "context", "supervisor code only"),
        ("f8v4class $a0, $a1", "architecture", "f8v4class needs ipu21"),
        ("swap8 $a0, $a1", "architecture", "this form of swap8 needs ipu21"),
        ("uget $a0, $FP_SCL", "architecture", "ipu21"),
        ("{ nop }", "bundle", "not 1"),
        ("{ nop; fnop; fnop }", "bundle", "not 3"),
        ("{ fnop; nop }", "bundle", "main instruction and then an aux"),
        ("{ exitz $m0; fnop }", "bundle", "exitz cannot"),
        ("{ ldconst $m0, 1; fnop }", "bundle", "ldconst cannot"),
        ("{ nop; .long 0; fnop }", "bundle", "inside a bundle"),
        ("{ nop; fnop", "bundle", "no closing }"),
        ("{ nop\n{ nop; fnop }", "bundle", "still open"),
        ("nop }", "bundle", "no {"),
        ("{ ld64 $a14:15, $m0, 0; setzi $a15, 4 }", "bundle-clash", "$a15"),
        (".align 8; rpt 1, 0; { nop; fnop }", "rpt-alignment", "bundle it with fnop"),
        ("nop; rpt 1, 0; { nop; fnop }", "rpt-alignment", ".align 8"),
        (".align 8; nop; rpt 1, 0; nop; nop", "rpt-body", "only bundles"),
        (".align 8; nop; rpt 1, 0; 1: { bri 1b; fnop }", "rpt-body", "control instruction"),
        (".align 8; nop; rpt 1, 0; { nop; uget $a0, 0 }", "rpt-body", "system instruction"),
        (".align 8; nop; rpt 1, (2f - 1f) / 8 - 1; 1: 2:", "rpt-body", "would have 0"),
        (".byte 1; nop", "alignment", ".align 4"),
    ],
)
def test_refusals(text, rule, reason):
    error = refusal(text)
    assert error.rule == rule
    assert reason in str(error)
    assert str(error).count(": error: ") == 1


def test_the_first_chip_lacks_the_later_forms():
    assert "needs ipu2" in str(refusal("f32sisov2amp $a0:1, $a2, $a4:5, 0", target="ipu1"))


def test_a_bundle_sets_the_top_bit_of_both_words():
    expected = [0x99E00000, 0x9AD00000]
    assert words_of("{ nop; fnop }") == words_of("{\n nop\n fnop;}") == expected
    assert words_of(".allow_optimizations\n{ fnop; nop }") == expected


def test_optimizations_drop_the_fnop_that_would_misalign_a_loop():
    loop = "{ rpt $m0, (2f - 1f) / 8 - 1; fnop }\n1: { nop; fnop }; { nop; fnop }\n2:"
    assert words_of(f".allow_optimizations\nnop\n{loop}")[:3] == [
        0x19E00000,
        0x4300A001,
        0x99E00000,
    ]
    assert words_of(f".allow_optimizations\n{loop}")[:2] == [0xC300A001, 0x9AD00000]
    assert unit_of(f".allow_optimizations\n{loop}").sections[0].alignment == 8


def test_each_check_can_be_turned_off_and_on():
    assert len(words_of(".allow_invalid_repeat\nrpt 1, 0\nnop")) == 2
    assert words_of(".allow_invalid_operands\nf32v4acc $a5:8") == words_of("f32v4acc $a4:7")
    assert words_of(".allow_invalid_execution_mode\nsync 0") == [0x41800000]
    program = ipusim.assemble(text=".warn_on_invalid_bundles\n{ nop; nop }")
    assert "warning: a bundle is" in program.warnings[0]
    again = ".allow_invalid_operands; not64 $a1:2, $a0:1; .error_on_invalid_operands\n"
    assert refusal(again + "not64 $a1:2, $a0:1").line == 2


def test_a_loop_longer_than_its_section_is_only_a_warning():
    program = ipusim.assemble(text=".align 8\n{ rpt 1, 9; fnop }")
    assert "past the end" in program.warnings[0]
