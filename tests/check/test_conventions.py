"""Unusual but legal code gives no finding, and one fault gives no more than one."""

import pytest

import ipusim
from tests.support.checks import compiled, marked_line, rules, supervisor, vertex

BUNDLE = "{ add $m1, $m1, 1 ; fnop }"

LEGAL = {
    "link and frame registers as variables": vertex("""
        setzi $lr, 0
        ld32 $fp, $m13, 0
    1:  st32step $lr, $mzero, $fp+=, 1
        add $lr, $lr, 1
        cmpult $m0, $lr, 8
        brnz $m0, 1b
        exitz $mzero"""),
    "a store to address zero as a breakpoint": vertex("st32 $m15, $m15, $m15, 0\nexitz $m15"),
    "a worker whose state is on the supervisor's stack": supervisor(
        """
        add $sp, $sp, -8
        st32 $m0, $sp, 0
        setzi $m1, divide
        setzi $m2, 0x4c000
        sub $m2, $sp, $m2
        run $m1, $m2, 0
        sync 0
        add $sp, $sp, 8
        br $lr""",
        after=".worker\ndivide: ld32 $a0, $m13, 0\nf32oox $a0, $a0\nexitz $m15",
    ),
    "a supervisor that overwrites $m7 and $m8": supervisor("zero $m7\nzero $m8\nbr $lr"),
    "$m11 as a pointer in a subroutine": vertex(
        "ld32 $m11, $m13, 0\ncall $m3, fill\nexitz $m15",
        after="fill: st32step $m0, $m15, $m11+=, -1\nzero $m7\nbr $m3",
    ),
    "a private subroutine linked through $lr": vertex(
        "call $lr, helper\nexitz $m15", after=".globl helper\nhelper: zero $m7\nzero $a6\nbr $lr"
    ),
    "a function pointer handed to a subroutine": vertex(
        "setzi $m4, kernel\ncall $m5, loop\nexitz $m15",
        after="loop: setzi $m6, 1f\nbr $m4\n1: br $m5\nkernel: zero $m9\nbr $m6",
    ),
    "a shared epilogue": supervisor(
        "add $sp, $sp, -8\nst32 $m9, $sp, 0\nst32 $lr, $sp, 1\nzero $m9\nzero $lr\nbri leave",
        after=".globl leave\nleave: ld32 $m9, $sp, 0\nld32 $lr, $sp, 1\nadd $sp, $sp, 8\nbr $lr",
    ),
    "a second entry that a supervisor launches": """
        .globl __runCodelet_V, first, again
        .supervisor
    __runCodelet_V:
        setzi $m1, first
        runall $m1, $m0, 0
        setzi $m1, again
        sync 0
        runall $m1, $m0, 0
        br $lr
        .worker
    first: ld32 $m11, $m13, 0
    again: st32 $m0, $m11, 0
        exitz $m15""",
    "padding in the previous function's mode": """
        .supervisor
        .align 8
        nop
        .worker
        .globl work
    work: zero $a0
        exitz $m15""",
    "a pipelined loop that runs its body without the rpt": vertex(f"""
        nop
        bri first
    steady:
        zero $m2
        rpt $m0, 1
        {BUNDLE}
    first:
        {BUNDLE}
        brnz $m2, steady
        exitz $m15"""),
    "an indirect call": compiled("""
        add $m11, $m11, -8
        st32 $m10, $m11, $m15, 1
        ld32 $m3, $m0, $m15, 0
        setzi $m10, .Ltmp0
        br $m3
    .Ltmp0:
        ld32 $m10, $m11, $m15, 1
        add $m11, $m11, 8
        br $m10"""),
    "a frame of run-time size": compiled("""
        add $sp, $sp, -8
        st32 $fp, $sp, 0
        mov $fp, $sp
        sub $sp, $sp, $m0
        andc $sp, $sp, 15
        st32 $m7, $sp, 0
        zero $m7
        ld32 $m7, $sp, 0
        mov $sp, $fp
        ld32 $fp, $sp, 0
        add $sp, $sp, 8
        br $lr"""),
    "a save in a scratch register": compiled("mov $m4, $m7\nzero $m7\nmov $m7, $m4\nbr $lr"),
    "recursion": compiled("""
        brz $m0, 1f
        add $sp, $sp, -8
        st32 $lr, $sp, 0
        call $lr, _Z1fv
        ld32 $lr, $sp, 0
        add $sp, $sp, 8
    1:  br $lr"""),
    "the stack check": compiled("""
        add $m11, $m11, -8
        sub $m6, $m12, $m11
        cmpult $m6, $m6, __worker_stack_max_growth_plus_one
        brz $m6, _stackoverflow
        add $m11, $m11, 8
        br $m10"""),
    "a call that never returns": compiled("call $lr, _Z4failv")
    + compiled("trap 0", name="_Z4failv"),
    "an old listing's supervisor vertex": compiled(
        "ld32 $m0, $m0, 0\nbr $m10", name="__runCodelet_S", mode=""
    ),
    "code for both contexts": supervisor(
        "bri both", after=".worker\nboth: brz $m12, 1f\nzero $a0\n1: br $lr"
    ),
    "an undefined symbol in data that nothing uses": vertex("exitz $m15") + ".data\n.long missing",
    "alignment that only one path lacks": vertex(
        "mov $m0, $m12\nbrz $m1, 1f\nadd $m0, $m0, 2\n1: brnz $m1, 2f\n"
        "ld32 $m2, $m0, 0\n2: exitz $m15"
    ),
}


@pytest.mark.parametrize("name", LEGAL)
def test_legal_code_is_clean(name):
    assert ipusim.check(text=LEGAL[name]) == []


def test_a_jump_table_is_followed():
    source = compiled("""
        setzi $m1, .LJTI
        ld32 $m1, $m1, $m15, $m0
        br $m1
    .Lcase0: br $m10
    .Lcase1: zero $m8
        br $m10 # here""")
    (finding,) = ipusim.check(text=source + ".section .rodata\n.LJTI: .long .Lcase0, .Lcase1")
    assert (finding.rule, finding.line) == ("preserved-register", marked_line(source))


def test_a_callee_s_fault_is_not_blamed_on_its_caller():
    caller = (
        "add $sp, $sp, -8\nst32 $lr, $sp, 0\ncall $lr, _Z1gv\n"
        "ld32 $lr, $sp, 0\nadd $sp, $sp, 8\nbr $lr"
    )
    source = compiled(caller) + compiled("add $sp, $sp, -8\nbr $lr", name="_Z1gv")
    (finding,) = ipusim.check(text=source)
    assert finding.message == "_Z1gv returns with $sp 8 bytes below where it began"


@pytest.mark.parametrize(
    "body",
    [
        "add $sp, $sp, -8\nadd $sp, $sp, 8, 8\nbr $lr",
        "add $sp, $sp, -8\nst32 $m7, $sp, 0\nzero $m7\nld23 $m7, $sp, 0\nadd $sp, $sp, 8\nbr $lr",
        "add $sp, $sp, -8\nst23 $m7, $sp, 0\nzero $m7\nld32 $m7, $sp, 0\nadd $sp, $sp, 8\nbr $lr",
        "brr $lr",
        "{ br $lr ; fnop ; fnop }",
    ],
)
def test_a_refused_statement_causes_no_further_finding(body):
    assert len(rules(compiled(body))) == 1


def test_flow_rules_go_on_past_a_refused_statement():
    source = compiled("ad $m0, $m0, 1\nzero $m7\nld32 $m0, $m1, 9999\nbr $lr")
    assert rules(source) == ["unknown-mnemonic", "range", "preserved-register"]


def test_an_entry_can_be_named():
    source = ".globl f, g\nf: br $lr\n.section .text.g\ng: bri missing"
    assert rules(source) == ["undefined-symbol"]
    assert rules(source, entries="f") == ["entry-returns"]
    with pytest.raises(ipusim.UsageError, match="no function 'h'"):
        ipusim.check(text=source, entries=["h"])


def test_severity_follows_the_harm():
    frame = "add $sp, $sp, -4\nst32 $lr, $sp, 0\n{}\nld32 $lr, $sp, 0\nadd $sp, $sp, 4\nbr $lr"
    assert ipusim.check(text=supervisor(frame.format("nop")))[0].severity == "warning"
    assert ipusim.check(text=supervisor(frame.format("call $lr, memset")))[0].severity == "error"


def test_a_frame_reached_through_a_pointer_counts():
    source = '#include "poplar/StackSizeDefs.hpp"\nDEF_STACK_USAGE 64 __runCodelet_V\n' + vertex(
        "mov $m11, $m12\nsetzi $m1, big\nsetzi $m10, 1f\nbr $m1\n1: exitz $m15",
        after="big: add $sp, $sp, -256\nst32 $m0, $sp, 0\nadd $sp, $sp, 256\nbr $lr",
    )
    (finding,) = ipusim.check(text=source)
    assert finding.rule == "frame-size"
    assert "uses 256 bytes of stack, its callees included, but declares 64" in finding.message


def test_an_edit_that_shifts_a_repeat_body():
    loop = f".p2align 3\nsetzi $m0, 5\n{{ rpt $m0, 0 ; fnop }}\n{BUNDLE}\nexitz $m15"
    relaxed = f".allow_optimizations\n{loop}"
    assert rules(loop) == ["rpt-alignment"]
    assert rules(relaxed) == []
    assert rules(relaxed.replace(BUNDLE, "add $m1, $m1, 1\nnop")) == ["rpt-body"]
    assert rules(relaxed.replace(BUNDLE, "1: { bri 1b ; fnop }")) == ["rpt-body"]


def test_a_missing_routine_is_named_with_its_caller():
    (finding,) = ipusim.check(text=vertex("call $m10, __addtf3\nexitz $m15"))
    assert finding.message.startswith("__runCodelet_V uses __addtf3, which none of the files")


def test_the_repeat_counter_is_the_target_s():
    source = vertex(f"setzi $m0, 4096\nrpt $m0, 0\n{BUNDLE}\nexitz $m15")
    assert rules(source) == []
    assert rules(source, target="ipu1") == ["rpt-count"]


def test_a_compilers_stack_sizes_record_binds_a_function_to_the_convention():
    source = compiled("add $m7, $m7, 1\nbr $lr", name="plain").replace(".ident", "// ")
    assert [(f.severity, f.rule) for f in ipusim.check(text=source)] == [
        ("error", "preserved-register")
    ]


@pytest.mark.parametrize(("offset", "found"), [(4, ["misaligned-access"]), (8, [])])
def test_a_global_function_is_given_an_aligned_stack(offset, found):
    assert rules(f".globl f\nf: add $m0, $sp, {offset}\nld64 $a0:1, $m0, 0\nbr $lr") == found


@pytest.mark.parametrize(
    ("use", "callee", "severity"),
    [
        ("st32 $m1, $sp, 0", "", "warning"),
        ("call $lr, g", "g: st32 $m1, $sp, 0\nbr $lr", "warning"),
        ("add $sp, $sp, -4\ncall $lr, __divsi3", "", "warning"),
        ("call $lr, __divsi3", "", "error"),
        (
            "call $lr, g",
            "g: add $sp, $sp, -8\nst64 $a0:1, $sp, 0\nadd $sp, $sp, 8\nbr $lr",
            "error",
        ),
        ("call $lr, _Z1fv", compiled("br $lr"), "error"),
    ],
)
def test_an_odd_frame_is_an_error_only_if_a_callee_can_suffer(use, callee, severity):
    found = ipusim.check(text=vertex(f"add $sp, $m12, -4\n{use}\nexitz $m15", after=callee))
    assert [(each.rule, each.severity) for each in found] == [("misaligned-stack", severity)]


@pytest.mark.parametrize("trap", ["trap 0", "trap 2", "{ trap 0 ; fnop }", "call $lr, abort"])
def test_no_path_goes_on_past_a_failed_assertion(trap):
    body = f"brnz $m2, 1f\nsetzi $m0, 1235\nzero $m7\n{trap}\nld32 $m2, $m0, 0\n1: br $lr"
    assert rules(compiled(body)) == []


def test_code_after_a_breakpoint_is_still_checked():
    assert rules(compiled("trap 1\nzero $m7\nbr $lr")) == ["preserved-register"]
