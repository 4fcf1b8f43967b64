import codecs
import random
import re

import pytest

import ipusim
from ipusim._toolchain import RULES, diagnose
from tests.support.assembly import COMPILED, HANDWRITTEN, contents, refusal, unit_of

CLEAN = "// Größe × 2\n#define TWO \\\n 2\n" + HANDWRITTEN + '.ascii "é"\n.byte TWO\n'
SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-16 unmarked": lambda text: text.encode("utf-16-le"),
    "utf-32": lambda text: text.encode("utf-32"),
    "latin-1": lambda text: text.encode("latin-1").replace(b'"\xe9"', rb'"\303\251"'),
    "no last newline": lambda text: text.rstrip().encode(),
    "trailing blanks": lambda text: text.replace("\n", " \t\n").encode(),
    "pasted from a page": lambda text: text.replace("    ", "\xa0\xa0\u200b").encode(),
    "coloured": lambda text: text.replace("exitz", "\x1b[1;32mexitz\x1b[0m").encode(),
    "dos end mark": lambda text: text.encode() + b"\x1a",
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_source_gives_the_same_bytes_and_lines_however_it_was_saved(way, tmp_path):
    (tmp_path / "a.S").write_bytes(SAVED_AS[way](CLEAN))
    (unit,) = ipusim.assemble(tmp_path / "a.S")._units
    (included,) = ipusim.assemble(text='#include "a.S"', include=[tmp_path])._units
    assert contents(unit) == contents(included) == contents(unit_of(CLEAN))
    assert unit.sections[2].code[0].location.line == 15


@pytest.mark.parametrize("encoding", ["cp1251", "cp932", "koi8-r", "mac_cyrillic"])
def test_a_comment_may_be_in_any_code_page(encoding, tmp_path):
    source = "// сумма\nadd $m0, $m0, 1 /* да */ # нет\n"
    (tmp_path / "a.S").write_bytes(source.encode(encoding))
    (unit,) = ipusim.assemble(tmp_path / "a.S")._units
    assert contents(unit) == contents(unit_of("add $m0, $m0, 1"))


@pytest.mark.parametrize("line", ['.ascii "é"', ".byte 'é'", "add\xa0$m0, $m0, 1"])
def test_a_code_page_is_not_guessed_where_it_would_change_the_bytes(line, tmp_path):
    (tmp_path / "a.S").write_bytes(f"nop\n{line}\n".encode("latin-1"))
    with pytest.raises(ipusim.AssemblyError, match="save the file as UTF-8") as caught:
        ipusim.assemble(tmp_path / "a.S")
    assert caught.value.line == 2


PAST_A_LIMIT = {
    "recursion": (".macro a\na\n.endm\na", 100),
    "growing argument": (".macro a x\na \\x\\x\n.endm\na q", 65536),
    "doubling defines": (
        "".join(f"#define A{i} A{i + 1} A{i + 1}\n" for i in range(60)) + "A0",
        200_000,
    ),
    "doubling pastes": (
        "#define P(x) x##x\n#define D(x) P(x)\n" + "D(" * 40 + "a" + ")" * 40,
        65536,
    ),
    "doubling symbols": (".set a, x * y\n" + ".set a, a * a\n" * 60, 10_000),
    "rept": (".rept 1000000000\nnop\n.endr", 500_000),
    "nested rept": (".rept 1000\n" * 3 + "nop\n" + ".endr\n" * 3, 500_000),
    "long statements": (".rept 999\n.ident " + "x" * 60_000 + "\n.endr", 16 << 20),
    "doubling macros": (
        "".join(f".macro m{i}\nm{i + 1}\nm{i + 1}\n.endm\n" for i in range(40))
        + ".macro m40\n.endm\nm0",
        50_000,
    ),
    "long expressions": (".set a, 1\n.rept 999\n.set b, " + "a+" * 4000 + "a\n.endr", 1_000_000),
    "long constants": (".rept 999\n.long " + "1*" * 9999 + "1\n.endr", 1_000_000),
    "labels": (".rept 100\n" + "1:" * 30_000 + "\n.endr", 256),
    "space": (".space 1 << 40", 2 << 20),
    "many spaces": ("".join(f".section s{i}\n.space 1 << 20\n" for i in range(99)), 8 << 20),
    "alignment": (".p2align 40", 1 << 20),
    "parentheses": (".long " + "(" * 9999 + "1" + ")" * 9999, 256),
    "if": (".if 1\n" * 9999, 256),
    "#if": ("#if 1\n" * 9999, 256),
    "loops": (".rept 1\n" * 999 + ".endr\n" * 999, 100),
    "line": ("nop " + "x" * 70_000, 65536),
    "name": ("x" * 5000 + ":", 4096),
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_with_the_place_and_the_limit(case):
    text, limit = PAST_A_LIMIT[case]
    error = refusal(text)
    assert error.rule == "limit"
    assert error.line
    assert f"the limit is {limit:,}" in str(error)
    assert len(str(error)) < 1000


def test_the_limits_leave_room_to_fill_a_tile_with_code():
    (unit,) = ipusim.assemble(text=".rept 26624\n{ nop ; fnop }\n.endr")._units
    assert len(unit.sections[0].data) == 208 * 1024


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("ad $m0, $m0, 1", "did you mean add?"),
        ("setzi $M0, 1", "did you mean $m0?"),
        ("get $m0, $wsr", "did you mean $WSR?"),
        ("nop ; wait a while", "a comment begins with //"),
        (".supervisor\nsync TEXCH_SYNCZONE_LOCAL", "TileConstants.hpp"),
    ],
)
def test_a_common_slip_gets_its_cure(text, hint):
    assert hint in str(refusal(text))


def test_a_constant_of_the_sdk_that_reaches_the_linker_names_its_header():
    text = ".globl f\nf: setzi $m0, TMEM_REGION0_BASE_ADDR\nexitz $m15"
    assert "TileConstants.hpp" in ipusim.check(text=text)[0].message
    with pytest.raises(ipusim.AssemblyError, match="TileConstants"):
        ipusim.run(ipusim.assemble(text=text))


def test_an_include_cycle_is_named(tmp_path):
    (tmp_path / "a.h").write_text('#include "b.h"')
    (tmp_path / "b.h").write_text('#include "a.h"')
    assert "includes itself" in str(refusal('#include "a.h"', include=[tmp_path]))


def test_a_flood_of_errors_stops():
    program = diagnose(text="add $m0\n" * 5000)
    assert len(program._diagnostics) == 1001
    assert program._diagnostics[-1].rule == "limit"


def test_binary_files_and_control_characters(tmp_path):
    (tmp_path / "a.S").write_bytes(b"\x89PNG\0\0\0\rIHDR\0")
    with pytest.raises(ipusim.AssemblyError, match="not a text file"):
        ipusim.assemble(tmp_path / "a.S")
    assert "\x1b" not in str(refusal("bogus \x1b[2J"))


@pytest.mark.parametrize(
    ("paths", "options", "reason"),
    [
        ([], {}, "nothing to assemble"),
        (["absent.S"], {}, "cannot read absent.S"),
        (["."], {}, "cannot read"),
        (["nop\nnop"], {}, "text="),
        ([3], {}, "not by int"),
        ([], {"text": 3}, "takes a string"),
        ([], {"text": "", "defines": ["A"]}, "takes a dict"),
        ([], {"text": "", "defines": {"1 A": 1}}, "cannot define"),
        ([], {"text": "", "target": "mk9"}, "unknown target"),
    ],
)
def test_wrong_arguments(paths, options, reason):
    with pytest.raises(ipusim.UsageError, match=reason):
        ipusim.assemble(*paths, **options)


def mutate(text, generator):
    """Drops, swaps and inserts tokens."""
    tokens = re.findall(r"[\w.]+|\s+|.", text)
    extras = [*"{};:,()\"'\\#$@=-\n\0é", "/*", "##", "1f", "-1", "1<<63", ".if", ".endm", ".rept"]
    for _ in range(generator.choice([1, 2, 5, 15])):
        index = generator.randrange(len(tokens))
        other = generator.choice(generator.choice([tokens, extras]))
        tokens[index] = generator.choice(["", other, other + tokens[index]])
    return "".join(tokens)


def test_mangled_sources_never_crash_the_assembler():
    generator = random.Random(4)
    rules = set()
    for _ in range(400):
        program = diagnose(text=mutate(generator.choice([COMPILED, HANDWRITTEN]), generator))
        assert all(f"[{entry.rule}]" in str(entry) for entry in program._diagnostics)
        rules |= {entry.rule for entry in program._diagnostics}
    assert len(rules) > 10
    assert rules <= set(RULES)
