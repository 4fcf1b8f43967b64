"""Each rule has inputs that break it on the marked line, and twins that one edit makes clean."""

from pathlib import Path

import pytest

import ipusim
from ipusim._check.rules import RULES
from tests.support.checks import compiled, marked_line, supervisor, vertex

HEADER = '#include "poplar/StackSizeDefs.hpp"\n'
EXIT = "\nexitz $m15"
WORKER = ".worker\nwork: ld32 $m0, $m13, 0\nexitz $m15"
BUNDLE = "{ add $m1, $m1, 1 ; fnop }"
PUSH, POP = "add $sp, $sp, -16\n", "\nadd $sp, $sp, 16\nbr $lr"


def straight(body):
    return vertex(body + EXIT)


def launching(body):
    return supervisor(f"setzi $m1, work\n{body}\nsync 0\nbr $lr", after=WORKER)


# rule: [(faulty source, text to replace, its replacement)]
DECLARES = '#include "poplar/StackSizeDefs.hpp"\n'
FLOW_CASES = {
    "preserved-register": [
        (compiled("setzi $m7, 1\nbr $lr # here"), "$m7", "$m6"),
        (compiled("zero $a6\nbr $lr # here"), "$a6", "$a5"),
        (compiled("brz $m0, 1f\nadd $m8, $m8, 1\n1: br $lr # here"), "$m8, $m8", "$m1, $m8"),
        (
            compiled(f"{PUSH}st32 $m9, $sp, 1\nzero $m9\nld32 $m9, $sp, 2{POP} # here"),
            "$sp, 2",
            "$sp, 1",
        ),
        (
            compiled(
                f"{PUSH}st64 $a6:7, $sp, 1\nzero $a7\nst32 $a0, $sp, 3\n"
                f"ld64 $a6:7, $sp, 1{POP} # here"
            ),
            "$sp, 3",
            "$sp, 1",
        ),
        (
            compiled(f"{PUSH}st32 $lr, $sp, 0\ncall $lr, memset\nnop{POP} # here"),
            "nop",
            "ld32 $lr, $sp, 0",
        ),
        (compiled("zero $m7\nbri memset # here"), "$m7", "$m1"),
        (supervisor("zero $m9\nbr $lr # here"), "$m9", "$m8"),
        (
            vertex(
                "call $m6, outer" + EXIT,
                after="outer: call $m6, inner\nbr $m6 # here\ninner: br $m6",
            ),
            "call $m6, inner\nbr $m6 # here\ninner: br $m6",
            "call $m5, inner\nbr $m6\ninner: br $m5",
        ),
        (
            compiled(f"{PUSH}st32 $lr, $sp, 0\ncall $lr, helper\nld32 $lr, $sp, 0{POP}")
            + ".text\n.globl helper\nhelper: zero $m7\nbr $lr # here",
            "zero $m7",
            "zero $m0",
        ),
        ("f: add $m8, $m8, 1\nbr $lr # here\n.Lfunc_end0:", "$m8, $m8", "$m0, $m8"),
        (".globl f\nf: setzi $m7, 1\nbr $lr # here", "$m7", "$m0"),
    ],
    "unbalanced-stack": [
        (compiled(f"{PUSH}add $sp, $sp, 8\nbr $lr # here"), "$sp, 8", "$sp, 16"),
        (supervisor(f"{PUSH}brz $m0, 1f\nadd $sp, $sp, 16\n1: br $lr # here"), "brz $m0, 1f", ""),
        (compiled("1: add $sp, $sp, -8\nbrnzdec $m0, 1b\nbr $lr # here"), "-8", "0"),
        (compiled("mov $sp, $m12\nbr $lr # here"), "$sp, $m12", "$m0, $m12"),
        (
            vertex("mov $sp, $m12\ncall $lr, f" + EXIT, after=f"f: {PUSH}nop\nbr $lr # here"),
            "nop",
            "add $sp, $sp, 16",
        ),
        (
            supervisor(
                f"{PUSH}bri tail", after=".globl tail\ntail: add $sp, $sp, 8\nbr $lr # here"
            ),
            "$sp, 8",
            "$sp, 16",
        ),
    ],
    "misaligned-stack": [
        (compiled("add $sp, $sp, -12 # here\nadd $sp, $sp, 12\nbr $lr"), "12", "16"),
        (straight("add $sp, $m12, -4 # here"), "-4", "-8"),
        (supervisor("add $sp, $sp, -4 # here\nadd $sp, $sp, 4\nbr $lr"), "4", "8"),
    ],
    "undeclared-stack": [
        (
            DECLARES + "DEF_STACK_USAGE 0 .text.__runCodelet_W # here\n" + straight("nop"),
            "Codelet_W",
            "Codelet_V",
        ),
        (
            DECLARES
            + "DEF_STACK_USAGE 8 g\n.text\ng: br $lr\n"
            + straight("add $sp, $m12, -8 # here"),
            "8 g",
            "8 __runCodelet_V",
        ),
    ],
    "frame-size": [
        (compiled("add $sp, $sp, -24 # here\nadd $sp, $sp, 24\nbr $lr"), ".byte 16", ".byte 24"),
        (
            compiled("add $sp, $m12, -160 # here" + EXIT, name="__runCodelet_V", frame=127),
            ".byte 127",
            '.ascii "\\240\\001"',
        ),
        (
            HEADER
            + "DEF_STACK_USAGE 8 __runCodelet_V\n"
            + straight("add $m0, $m12, -16\nst32 $m1, $m0, 0 # here"),
            "USAGE 8",
            "USAGE 16",
        ),
        (
            HEADER
            + "DEF_STACK_USAGE 16 .text.__runCodelet_V\n"
            + vertex(
                "add $sp, $m12, -8\ncall $lr, f # here" + EXIT, after=f".text\nf: {PUSH}{POP}"
            ),
            "USAGE",
            "SIZE_OWN",
        ),
    ],
    "stack-unset": [(straight("nop\nst32 $m0, $sp, 0 # here"), "nop", "add $sp, $m12, -8")],
    "falls-off-end": [
        (vertex("nop # here"), "nop", "exitz $m15"),
        (".globl f\n.type f, @function\nf: # here", "f: ", "f: br $lr "),
        (vertex("1: brnzdec $m0, 1b # here"), "brnzdec $m0,", "brz $m15,"),
        (vertex("call $lr, memset # here"), "memset", "abort"),
        (
            compiled("call $lr, _Z1fv # here", name="__runCodelet_V") + compiled("br $lr"),
            "br $lr",
            "trap 0",
        ),
        (vertex("zero $m0 # here", after="other: exitz $m15"), "zero $m0", "bri other"),
        (".globl f\nf: zero $m0 # here\n.align 16", "zero $m0", "trap 0"),
        (".globl f, g\nf: zero $m0 # here\ng: br $lr", "zero $m0", "bri g"),
        (vertex(f"{{ rpt $m0, 0 ; fnop }}\n{BUNDLE} # here"), "# here", EXIT),
    ],
    "entry-returns": [
        (vertex("br $lr # here"), "br $lr", "exitz $m15"),
        (compiled("br $m10 # here", name="__runCodelet_V"), ".worker", ".supervisor"),
        (vertex("call $lr, memset\nbr $lr # here"), "br $lr", "exitnz $m0"),
        (vertex("call $lr, f\nnop\nf: br $lr # here"), "nop", "exitz $m15"),
        (
            launching("runall $m1, $m0, 0").replace("exitz $m15", "br $lr # here"),
            "br $lr # here",
            "exitz $m15",
        ),
        (".globl axpy\naxpy: ld32 $m0, $m13, 0\nbr $lr # here", "br $lr", "exitz $m15"),
    ],
    "supervisor-exits": [
        (supervisor("bri done", after=".worker\ndone: exitz $m15 # here"), "exitz $m15", "br $lr")
    ],
    "wrong-context": [
        (supervisor("bri f", after=".worker\nf: zero $a0 # here\nbr $lr"), "$a0", "$m0"),
        (
            vertex("call $lr, f" + EXIT, after=".supervisor\nf: sync 0 # here\nbr $lr"),
            "sync 0",
            "nop",
        ),
    ],
    "misaligned-access": [
        (straight("setzi $m0, 0x60002\nld32 $m1, $m0, 0 # here"), "0x60002", "0x60004"),
        (straight("add $m0, $m12, 4\nst64 $a0:1, $m0, 0 # here"), "$m12, 4", "$m12, 8"),
        (straight("setzi $m0, 2\nld32 $m1, $m13, $m0, 0 # here"), "$m0, 2", "$m0, 4"),
        (
            straight("shl $m0, $m0, 3\nor $m0, $m0, 4\nld64 $a0:1, $m0, 0 # here"),
            "$m0, 4",
            "$m0, 8",
        ),
        (
            straight("ld32 $m1, $m0, 0\nadd $m0, $m0, 2\nld32 $m1, $m0, 0 # here"),
            "$m0, 2",
            "$m0, 4",
        ),
        (
            straight("setzi $m0, x + 4\n1: ld64step $a0:1, $m15, $m0+=, 1 # here\nbrnzdec $m1, 1b")
            + ".data\n.align 8\nx: .space 64",
            "x + 4",
            "x + 8",
        ),
        (
            straight(
                "{ rpt $m1, 1 ; fnop }\n{ ld64 $a0:1, $m0, 0 ; fnop } # here\n"
                "{ add $m0, $m0, 4 ; fnop }"
            ),
            "$m0, 4",
            "$m0, 8",
        ),
        (
            straight(
                "add $m1, $m12, 4\ntapack $m2:3, $m0, $m15, $m1\n"
                "st64pace $a0:1, $m2:3+=, $m15, 0 # here"
            ),
            "$m12, 4",
            "$m12, 8",
        ),
    ],
    "invalid-address": [
        (straight("setzi $m0, 0xe8000\nld32 $m1, $m0, 0 # here"), "0xe8000", "0xe7ffc"),
        (straight("setzi $m0, 0x7fff0\nld128 $a0:3, $m0, 0 # here"), "0x7fff0", "0x80000"),
    ],
    "memory-conflict": [
        (
            straight(
                "ld32 $m0, $m13, 0\nld32 $m1, $m13, 0\ntapack $m2:3, $m0, $m15, $m1\n"
                "ldst64pace $a0:1, $a2:3, $m2:3+=, $m15, 0 # here"
            ),
            "$m1, $m13, 0",
            "$m1, $m13, 1",
        ),
        (
            straight("setzi $m0, table\nld32 $m1, $m0, 0 # here") + "table: .long 1",
            "table:",
            ".data\ntable:",
        ),
    ],
    "branch-target": [
        (straight(f"brz $m0, 1f + 4 # here\n1: {BUNDLE}"), "+ 4", "+ 8"),
        (straight("brz $m0, 1f + 2 # here\n1: nop"), "+ 2", "+ 4"),
        (straight(f"brz $m0, 1f # here\nrpt 3, 1\n{BUNDLE}\n1: {BUNDLE}\n2:"), "1f", "2f"),
        (straight(f"0: nop\nrpt 3, 0\n1: {BUNDLE}\nbrnzdec $m0, 1b # here"), "1b", "0b"),
        (straight("brz $m0, x # here") + ".data\nx: .long 0", ", x", ", __runCodelet_V"),
        (straight("brz $m0, 4 # here"), "$m0, 4", "$m0, 0x13000"),
    ],
    "undefined-symbol": [
        (straight("call $lr, memsett # here"), "memsett", "memset"),
        (straight("brz $m0, .Lb # here\n.La:"), ".Lb", ".La"),
        (
            straight("setzi $m0, table") + ".data\ntable: .long hook # here",
            ".data",
            ".weak hook\n.data",
        ),
    ],
    "invalid-instruction": [
        (straight("nop # here\n.long 0x6fffffff"), "0x6fffffff", "0x19e00000"),
        (straight("ld2x64pace $a0:1, $a0:1, $m0:1+=, $m15, 0 # here"), "$a0:1, $m0", "$a2:3, $m0"),
    ],
    "launch-operand": [
        (launching("setzi $m0, 0x60002\nrunall $m1, $m0, 0 # here"), "0x60002", "0x60004"),
        (launching("add $m1, $m1, 2\nrunall $m1, $m0, 0 # here"), "$m1, 2", "$m1, 4"),
    ],
    "run-address": [
        (
            launching("mov $m2, $sp\nrun $m1, $m2, 0 # here"),
            "mov $m2, $sp",
            "setzi $m2, 0x4c000\nsub $m2, $sp, $m2",
        )
    ],
    "missing-sync": [
        (launching("runall $m1, $m0, 0\nnop\nrunall $m1, $m0, 0 # here"), "nop", "sync 0"),
        (launching("runall $m1, $m0, 0\nnop\nld64putcs 0 # here"), "nop", "sync 0"),
    ],
    "rpt-count": [(straight(f"setzi $m0, 65536\nrpt $m0, 0 # here\n{BUNDLE}"), "65536", "65535")],
    "unknown-control-register": [(straight("get $m0, 9 # here"), "$m0, 9", "$m0, 96")],
    "read-only-register": [(straight("add $m13, $m13, 4 # here"), "add $m13", "add $m0")],
    "unpopulated-register": [(straight("f32add $a0, $a8, $a1 # here"), "$a8", "$a7")],
    "unknown-rule": [
        (
            straight("mov $m0, $m14 # here ipusim: ignore[unpopulated-register, typo]"),
            ", typo",
            "",
        )
    ],
}

ASSEMBLER_CASES = {
    "alignment": [(".byte 1\nexitz $m15 # here", ".byte", ".long")],
    "architecture": [(straight("ldb8 $a0, $m0, 0 # here"), "ldb8", "ldb16")],
    "bundle": [(straight("{ fnop ; nop } # here"), "fnop ; nop", "nop ; fnop")],
    "bundle-clash": [(straight("{ ld32 $a0, $m0, 0 ; zero $a0 } # here"), "zero $a0", "zero $a1")],
    "conditional": [(straight("nop\n.endif # here"), "nop", ".if 1")],
    "context": [(supervisor("exitz $m15 # here"), "exitz $m15", "br $lr")],
    "directive": [(straight(".aling 4 # here"), "aling", "align")],
    "duplicate-symbol": [(straight("a: nop\na: nop # here"), "a: nop #", "b: nop #")],
    "encoding": [(straight("nop \0 # here"), "\0", "")],
    "expression": [(straight("setzi $m0, 4 / 0 # here"), "/ 0", "/ 2")],
    "include": [('#include "poplar/Stack.hpp" // # here', "Stack", "StackSizeDefs")],
    "limit": [(".data\n.space 1 << 40 # here", "40", "4")],
    "macro": [(straight(".macro m\nnop\n.endm\nm 1 # here"), "m 1", "m")],
    "not-constant": [(straight("nop\nld32 $m0, $m1, N # here"), "nop", ".equ N, 1")],
    "operands": [(straight("mov $a0, $m0 # here"), "$a0, $m0", "$m0, $a0")],
    "preprocessor": [(straight("nop\n#endif // # here"), "nop", "#if 1")],
    "range": [(straight("ld32 $m0, $m1, 4096 # here"), "4096", "4095")],
    "register": [(straight("ld64 $a1:2, $m0, 0 # here"), "$a1:2", "$a2:3")],
    "relocation": [(straight("setzi $m0, __runCodelet_V * 2 # here"), "* 2", "+ 2")],
    "rpt-alignment": [(straight(f"rpt 2, 0 # here\n{BUNDLE}"), "rpt", "nop\nrpt")],
    "rpt-body": [(straight("nop\nrpt 2, 0\nzero $m1 # here"), "zero $m1", BUNDLE)],
    "section": [(".text\n.popsection # here", ".text", ".pushsection .data")],
    "syntax": [(straight("setzi $m0, (1 # here"), "(1", "(1)")],
    "unknown-mnemonic": [(straight("ad $m0, $m0, 1 # here"), "ad ", "add ")],
    "user-error": [('.if 1\n.error "no" # here\n.endif', ".if 1", ".if 0")],
    "user-warning": [('.if 1\n.warning "no" # here\n.endif', ".if 1", ".if 0")],
}
# These need a file, or cannot carry the marking comment. Each has a test of its own below.
OTHER_RULES = {"compile", "unsupported", "not-assembly", "object", "wrapped-comment"}

CASES = [
    pytest.param(rule, *case, id=f"{rule}-{number}")
    for rule, cases in (FLOW_CASES | ASSEMBLER_CASES).items()
    for number, case in enumerate(cases)
]


@pytest.mark.parametrize(("rule", "source", "old", "new"), CASES)
def test_the_fault_is_found_and_its_twin_is_clean(rule, source, old, new):
    found = ipusim.check(text=source)
    assert [(finding.rule, finding.line) for finding in found] == [(rule, marked_line(source))]
    assert old in source
    assert ipusim.check(text=source.replace(old, new)) == []


@pytest.mark.parametrize(("rule", "source", "old", "new"), CASES)
def test_a_comment_silences_it(rule, source, old, new):
    assert ipusim.check(text=source.replace("# here", f"# ipusim: ignore[{rule}]")) == []


@pytest.mark.parametrize(
    ("rule", "name", "content"),
    [
        ("not-assembly", "codelet.ll", b"declare i32 @f()"),
        ("compile", "codelet.cpp", b"int f() { return g(); }"),
        ("unsupported", "codelet.cpp", b"void f(unsigned n) { __builtin_ipu_get(n); }"),
        ("object", "codelet.o", b"\x7fELF\x01\x01"),
        ("wrapped-comment", "pasted.S", b"exitz $m15 # 4-byte Folded\nReload\n"),
    ],
)
def test_rules_about_whole_files(tmp_path, rule, name, content):
    (tmp_path / name).write_bytes(content)
    assert [finding.rule for finding in ipusim.check(tmp_path / name)] == [rule]
    assert ipusim.check(tmp_path / name, ignore=rule) == []
    (tmp_path / "twin.S").write_text("exitz $m15 # 4-byte Folded Reload\n")
    assert ipusim.check(tmp_path / "twin.S") == []


def test_every_rule_has_a_case():
    assert {*FLOW_CASES, *ASSEMBLER_CASES, *OTHER_RULES} == RULES


def test_the_manual_explains_exactly_the_rules_that_exist():
    page = (Path(__file__).parents[2] / "docs/guides/checks.md").read_text(encoding="utf-8")
    tables = page.partition("\n## Rules\n")[2].partition("\n## ")[0]
    rows = [line.split("|")[1:-1] for line in tables.splitlines() if line.startswith("| `")]
    assert sorted(row[0].strip(" `") for row in rows) == sorted(RULES)
    assert all(len(row[-1].split()) > 3 for row in rows)
