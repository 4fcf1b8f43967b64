import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ipusim
from ipusim._toolchain import RULES, diagnose
from tests.support.assembly import COMPILED, HANDWRITTEN, data_of, refusal, unit_of, words_of


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("1 + 2 << 3", 17),
        ("4 + 1 & 3", 5),
        ("2 < 3", -1),
        ("2 < 3 && 1", 1),
        ("-7 / 2", -3),
        ("-7 % 2", -1),
        ("-1 >> 60", 15),
        ("!0 + ~0 + -(-3)", 3),
        ("0b101 + 010 + 0x10 + 7UL", 36),
        ("'a' + '\\n' + ',' + ';' + '#'", 97 + 10 + 44 + 59 + 35),
        ("1.0h << 16 | -2.0h", 0x3C00C000),
    ],
)
def test_expressions(expression, value):
    assert data_of(f".quad {expression}") == struct.pack("<q", value)


SUMS = st.recursive(
    st.integers(0, 99).map(str),
    lambda inner: st.tuples(inner, st.sampled_from("+-*&|^"), inner).map(
        "({0[0]}{0[1]}{0[2]})".format
    ),
    max_leaves=8,
)


@given(SUMS)
def test_both_layers_agree_with_python(expression):
    value = eval(expression)
    text = f"#if {expression} == {value}\n.quad {expression}\n#endif"
    assert data_of(text) == struct.pack("<q", value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (".byte 1, -1; .short 0x102; .half 1.0h", "01ff 0201 003c"),
        (".int -2; .word 3; .float 1.5; .double -2", "feffffff 03000000 0000c03f 00000000000000c0"),
        (r'.ascii "a\"\101\x42", "é"; .asciz ""', "61 22 41 42 c3a9 00"),
        (".uleb128 160, 0; .sleb128 -2, 64", "a001 00 7e c000"),
        (".space 2, 7; .zero 1; .fill 2, 2, 0x102", "0707 00 02010201"),
        (".byte 1; .align 8", "01000000 0000e019"),
        (".byte 1; .p2align 2, 0xff; .balign 16, , 4", "01ffffff"),
        (".byte 1; .org 3, 9; . = . + 1", "01090900"),
        (".byte 2f - 1f; 1: .byte 1b - .; 1: .byte 0; 2:", "02 00 00"),
        (".set n, 1; .byte n; .equ n, n + 1; .byte n; n = 7; .byte n", "010207"),
        (".byte size; a: .short 0; .set size, b - a; b:", "02 0000"),
        (".byte 1; .data; .byte 9; .previous; .byte 2", "0102"),
        (".pushsection .x; .byte 9; .popsection; .byte 2; .end; junk", "02"),
    ],
)
def test_data(text, expected):
    assert data_of(text) == bytes.fromhex(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (".macro m a b=5; .byte \\a, \\b; .endm; m 1; m 1 + 2 3; m b=7, a=6", [1, 5, 3, 3, 6, 7]),
        (".macro m, a, b; .byte 0\\a, \\b; .endm; m , (1 + 1)", [0, 2]),
        ('.macro m tail; .byte 1\\tail; .endm; m ",2"; m ""', [1, 2, 1]),
        (".macro m n, rest:vararg; \\rest; .endm; m 0, .byte 1, 2", [1, 2]),
        ('.macro m s; \\s; .endm; m; m ".byte 1; .byte 2"', [1, 2]),
        (".macro m a; .set x\\a\\()y, 4; .endm; m 1; .byte x1y", [4]),
        (".macro i; .endm; .macro o; i; .byte \\@; .endm; o; o", [0, 2]),
        (".macro o; .macro i; .byte 3; .endm; .endm; o; i; .purgem i; o; i", [3, 3]),
        (
            ".macro down n; .if \\n == 0; .exitm; .endif; .byte \\n; down \\n-1; .endm; down 2",
            [2, 1],
        ),
        (
            ".rept 2; .irp v, 3, 4; .byte \\v; .endr; .endr; .irpc c, 56; .byte \\c; .endr",
            [3, 4, 3, 4, 5, 6],
        ),
        (".rept 0; .byte 1; .endr; .rept 2; 1: .byte 1b - .; .endr", [0, 0]),
        ('.ifc "a", a; .byte 1; .elseif 1; .byte 2; .else; .byte 3; .endif', [2]),
        ('.if 0; .if ???; .error "no"; .else; .error "no"; .endif; .endif; .byte 1', [1]),
        ("a: .ifdef a; .ifndef b; .ifb; .ifnc x,y; .ifeq 0; .byte 1" + "; .endif" * 5, [1]),
        ("a: .byte 1, 2; .if (. - a) & 1; .byte 3; .endif # .if 1", [1, 2]),
    ],
)
def test_macros(text, expected):
    assert list(data_of(text)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#define A B\n#define B(x) x + 1\n.byte A(2), B(B(1))", [3, 3]),
        (".set x, 1\n#define x x + 1\n#define I(a) a\n.byte I(I(x))", [2]),
        ("#define J(a, b) a ## b\n.byte J(1, 2), J(, 3), J(4,)", [12, 3, 4]),
        ("#define S(x) #x\n.ascii S(a  b)", list(b"a b")),
        ("#define V(n, ...) .byte n, ## __VA_ARGS__\nV(1)\nV(2, 3,\n 4)", [1, 2, 3, 4]),
        ("#define L .byte 1; \\\n .byte 2\nL", [1, 2]),
        ("#define ONE 1\n#define P(x) x\n.byte P(ONE)0", [10]),  # no blank is invented
        ("#define N(t) v_##t\n.macro m t\n.set N(\\t), 5\n.endm\nm a\n.byte v_a", [5]),
        ("#define ONE a6\n.macro m ONE\n.byte \\ONE\n.endm\nm 4", [4]),
        ("#define f 9\n.byte 1f - .\n1:", [1]),
        ("#if 1 + 2 << 3 == 24 && !defined(X) && 0xFFFFFFFFU > 0\n.byte 1\n#endif", [1]),
        ("#if 0 && 1 / 0\n#error\n#elif X ? 0 : 2\n.byte 2\n#else\n.byte 3\n#endif", [2]),
        ("#define A\n#undef A\n# ifndef A\n.byte __LINE__\n# endif", [4]),
        ("# if it's zero, skip\n# else do this\n# error handling\n# include all\n.byte 1", [1]),
        ('/* a\n b */ .byte /* c */ 1 // d\n.ascii "/*#"', [1, *b"/*#"]),
        ('#if __has_include("absent.h")\n#error\n#endif\n.byte __IPU_ARCH_VERSION__', [2]),
    ],
)
def test_the_preprocessor(text, expected):
    assert list(data_of(text)) == expected


def test_includes_and_defines(tmp_path):
    (tmp_path / "inc").mkdir()
    (tmp_path / "inc" / "a.h").write_text('#pragma once\n#include "b.h"\n.byte N, FLAG')
    (tmp_path / "inc" / "b.h").write_text(".byte 7")
    (tmp_path / "inc" / "c.bin").write_bytes(bytes([1, 2, 3, 4]))
    text = '#include <a.h>\n#include "a.h"\n.include "b.h"\n.incbin "c.bin", 1, 2'
    options = {"include": tmp_path / "inc", "defines": {"N": 5, "FLAG": True}}
    assert list(data_of(text, **options)) == [7, 5, 1, 7, 2, 3]


@pytest.mark.parametrize(
    ("name", "on_ipu2", "on_ipu1"),
    [
        ("TMEM_REGION0_BASE_ADDR", 0x4C000, 0x40000),
        ("TMEM_SIZE", 624, 256),
        ("CSR_W_REPEAT_COUNT__VALUE__MASK", 0xFFFF, 0xFFF),
        ("CSR_W_FP_CLR__INDEX", 257, 257),
        ("CSR_S_FP_ICTL__ESR__SHIFT", 19, 19),
        ("TAMP_F32_E4_P7", 55, 55),
        ("TSLIC_F32_1x3_W1_P1", 35, 35),
        ("defined(VECTOR_AVAIL_SCALED_PTR64)", 0, 1),
    ],
)
def test_the_sdk_headers(name, on_ipu2, on_ipu1):
    headers = "poplar/TileConstants.hpp poplar/AvailableVTypes.h arch/gc_tile_defines.h"
    includes = "".join(f'#include "{header}"\n' for header in headers.split())
    for target, value in (("ipu2", on_ipu2), ("ipu1", on_ipu1)):
        assert words_of(f"{includes}#if {name} == {value}\nnop\n#endif", target=target)


def test_the_slips_of_real_code_are_accepted():
    unit = unit_of(
        ".section .text.f)\n.globl f, @function\n.type f @function\n.extern g\n"
        "f: nop\n.size f, . - never\n.size never, 4"
    )
    assert unit.symbols["f"][3:6] == ("global", "function", 0)


def test_declared_stack_sizes():
    text = '#include "poplar/StackSizeDefs.hpp"\nDEF_STACK_USAGE (200 + 8) f\n'
    text += 'DEF_STACK_SIZE_OWN LATER ".text.f"\n.section .text.f\nnop\nf: nop\n.set LATER, 16'
    found = [(*size[1:5], size.location.line) for size in unit_of(text).stack_sizes]
    assert found == [(4, 208, True, False, 2), (0, 16, False, True, 3)]
    assert [size.size for size in unit_of(COMPILED).stack_sizes] == [0, 160]


def test_an_instruction_keeps_its_line_through_both_macro_layers():
    section = next(s for s in unit_of(HANDWRITTEN).sections if s.name == ".text.copy_float")
    location = section.code[0].location
    assert (location.line, location.column, location.via, location.parent.line) == (
        12,
        5,
        "COPY",
        27,
    )
    assert "$pointer" in location.text


def test_an_error_shows_its_line_a_caret_and_the_way_there(tmp_path):
    (tmp_path / "bad.h").write_text(".macro BUMP by\n\tadd $m0, $m0, \\by\n.endm\nBUMP 70000\n")
    (tmp_path / "main.S").write_text('nop\n#include "bad.h"\n')
    with pytest.raises(ipusim.AssemblyError) as caught:
        ipusim.assemble(tmp_path / "main.S")
    assert str(caught.value).replace(f"{tmp_path}/", "").splitlines() == [
        "bad.h:2:16: error: 70000 is out of range: this operand of add takes"
        " -32768 to 32767 or 0 to 65535 [range]",
        "        add $m0, $m0, \\by",
        "                      ^",
        "  ldconst loads any 32-bit number into a register",
        "  in macro BUMP, called at bad.h:4:1",
        "  included from main.S:2:1",
    ]
    assert (caught.value.line, caught.value.column) == (2, 16)


def test_every_error_is_reported_and_the_layout_is_kept():
    program = diagnose(text="bogus\n{ add $m0; fnop }\nf: bri 1f\nf:")
    found = [(entry.location.line, entry.rule) for entry in program._diagnostics]
    assert sorted(found) == [
        (1, "unknown-mnemonic"),
        (2, "operands"),
        (3, "undefined-symbol"),
        (4, "duplicate-symbol"),
    ]
    assert program._units[0].symbols["f"].value == 12


def test_a_wrapped_comment_is_passed_over_with_a_warning():
    text = (
        "1: # =>This Inner Loop\n\nHeader: Depth=1\nld32 $a7, $m11, 1 # 4-byte Folded\n\nReload\n"
    )
    program = ipusim.assemble(text=text)
    assert [warning.split(":")[1] for warning in program.warnings] == ["3", "6"]
    assert refusal("nop\nReload").rule == "unknown-mnemonic"


@pytest.mark.parametrize(
    ("text", "line", "rule"),
    [
        ("nop\n.macro m\nnop", 2, "macro"),
        ("nop\n.rept 2\nnop", 2, "macro"),
        (".endm", 1, "macro"),
        (".macro m a\n.endm\nm 1 2", 3, "macro"),
        (".macro m a:req\n.endm\nm", 3, "macro"),
        (".macro m\n.endm\n.macro m\n.endm", 3, "macro"),
        ("nop\n.if 1\nnop", 2, "conditional"),
        (".if 1\n.else\n.else\n.endif", 3, "conditional"),
        (".if later\n.endif", 1, "not-constant"),
        ("nop\n#ifdef A\nnop", 2, "preprocessor"),
        ("#endif", 1, "preprocessor"),
        ("#define F(a, b)\nF(1)", 2, "preprocessor"),
        ("#define F(a)\nF(1\nnop", 2, "preprocessor"),
        ('#include "absent.h"', 1, "include"),
        ("#error stop", 1, "user-error"),
        ('.error "stop"', 1, "user-error"),
        ("nop\n/* open\nnop", 2, "syntax"),
        (".long 1 / 0", 1, "expression"),
        (".set a, a + 1", 1, "expression"),
        (".long (1", 1, "syntax"),
        (".long 09", 1, "syntax"),
        (".byte 256", 1, "range"),
        (".align 3", 1, "range"),
        (".space -1", 1, "range"),
        (".size f .-f", 1, "syntax"),
        (".globel f", 1, "directive"),
        (".set count, $m0", 1, "register"),
        (".bss\n.long 1", 2, "section"),
        ("bri 1b", 1, "undefined-symbol"),
        ("bri .Lnowhere", 1, "undefined-symbol"),
        ("a: setzi $m0, a * 2", 1, "relocation"),
        ("a: nop\n.data\nb: .long b - a", 3, "relocation"),
    ],
)
def test_malformed_sources(text, line, rule):
    error = refusal(text)
    assert (error.line, error.rule) == (line, rule)
    assert rule in RULES


@pytest.mark.parametrize(
    "truth",
    [
        "-1 < 0",
        "-1 > 0U",
        "0xFFFFFFFFFFFFFFFF > 0",
        "~0u >> 63 == 1",
        "-2 >> 1U == -1",
        "-1U / 2 == 0x7FFFFFFFFFFFFFFF",
        "(1 ? -1 : 0U) > 0",
        "(0U < 1) - 2 < 0",
        "__LINE__ == 1 && defined __FILE__",
    ],
)
def test_conditions_of_the_preprocessor_follow_c(truth):
    unit = unit_of(f"#if {truth}\n.byte 1\n#else\n.byte 2\n#endif")
    assert unit.sections[0].data == b"\1"


def test_line_and_file_are_those_of_a_macros_use():
    unit = unit_of("#define HERE .byte __LINE__; .ascii __FILE__\nHERE\n\nHERE")
    assert unit.sections[0].data == b"\2<text>\4<text>"
