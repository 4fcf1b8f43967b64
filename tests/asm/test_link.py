import pickle

import pytest

import ipusim
from ipusim._toolchain import find_entry, link, mangle
from tests.support.assembly import COMPILED

BASE = 0x4C000
LIMIT = {"__worker_stack_max_growth_plus_one": 1025}


def linked(*texts, entry="main", target="ipu2", **options):
    programs = [ipusim.assemble(text=text, target=target) for text in texts]
    return link(programs, [entry], target, **options)


def test_only_what_is_reachable_is_kept_and_data_gets_its_own_bank():
    image = linked(
        ".globl main\nmain: setzi $m0, table + 4\ncall $lr, helper",
        ".section .text.unused\nunused: bri missing\n"
        ".section .text.helper\n.globl helper\nhelper: br $lr\n"
        ".data\n.globl table\ntable: .long helper\n.short main@relative@16@s2",
    )
    assert image.symbols == {"main": BASE, "helper": BASE + 8, "table": 0x50000}
    assert [image.word(BASE), image.word(BASE + 4)] == [0x19050004, 0x18A13002]
    assert image.segments[1] == (0x50000, bytes.fromhex("08c00400 0000 0000"))
    assert image.end == 0x50008


@pytest.mark.parametrize(
    ("text", "target", "value", "word"),
    [
        ("bri x + 0x1ffffc", "ipu2", 0, 0x4087FFFF),
        ("setzi $m0, x + 0xfffff", "ipu2", 0, 0x190FFFFF),
        ("cmpult $m0, $m0, x", "ipu2", 1025, 0x2A000401),
        (".supervisor; run $m0, $m0, x + 0x3c3c0", "ipu1", 0x40000, 0x140F00F0),
        (".supervisor; run $m0, $m0, x", "ipu2", BASE, 0x14000000),
        (".long x@abs18@s2", "ipu2", BASE, 0x13000),
        (".long (x + 4)@abs@21", "ipu2", BASE, BASE + 4),
    ],
)
def test_relocations(text, target, value, word):
    image = linked(f"main: {text}", target=target, absolutes={"x": value})
    assert image.word(image.base) == word


@pytest.mark.parametrize(
    ("text", "reason"),
    [("bri x + 0x200000", "does not fit"), ("bri x + 2", "multiple of 4"), (".short main", "fit")],
)
def test_an_address_that_its_field_cannot_hold_is_refused(text, reason):
    with pytest.raises(ipusim.AssemblyError, match=f"<text>:2:.*{reason}"):
        linked(f"main:\n{text}", absolutes={"x": 0})


def test_a_missing_symbol_is_named_with_its_caller():
    with pytest.raises(ipusim.AssemblyError, match="'helpr', needed by main; did you mean helper"):
        linked(".globl main\nmain: nop\nloop: call $lr, helpr\nhelper: nop")
    with pytest.raises(ipusim.AssemblyError, match="without .globl"):
        linked("main: call $lr, helper", "helper: nop")


def test_the_runtime_comes_on_demand_and_the_user_wins():
    caller = "main: call $lr, __st16"
    assert "__st16" in linked(caller).runtime_symbols
    assert linked(caller, ".globl __st16\n__st16: br $lr").runtime_symbols == []


def test_weak_symbols_yield_and_globals_clash():
    weak, strong = ".weak f\nf: setzi $m0, 1", ".globl f\nf: setzi $m0, 2"
    image = linked("main: bri f\n.weak absent\n.long absent", weak, strong)
    assert image.word(image.symbols["f"]) == 0x19000002
    assert image.word(BASE + 4) == 0
    with pytest.raises(ipusim.AssemblyError, match="'f' is already defined"):
        linked("main: nop", strong, strong)


def test_one_copy_of_a_comdat_group_and_of_a_common_symbol_is_kept():
    shared = '.section .text.f,"axG",@progbits,f,comdat\n.globl f\nf: setzi $m0, c\n.comm c, 12, 4'
    image = linked(f"main: bri f\n{shared}", shared)
    assert [placed.section.name for placed in image.sections] == [".text", ".text.f", ".bss.c"]


def test_compiler_output_links_and_gives_its_lines():
    program = pickle.loads(pickle.dumps(ipusim.assemble(text=COMPILED)))
    entry = find_entry(program, "Scale<float>")
    assert entry == find_entry(program, None) == "__runCodelet_Scale___float"
    image = link([program], [entry], "gc200", absolutes=LIMIT)
    where = image.locate(image.symbols["_Z5scaleIfEvv"] + 4)
    assert (where.function, where.text) == ("_Z5scaleIfEvv", "rpt $m1, 0")
    assert where.origin.compiled_from == ("/src/scale.cpp", 40)
    assert image.segments[1][1] == b"a // b; #c\n\0"
    assert image.locate(image.end) is None


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        ("poprand::SetSeed", "poprand__SetSeed"),
        ("popops::Fill<unsigned long long>", "popops__Fill___unsigned_long_long"),
        (
            "a::B<a::Op::BITWISE_NOT, unsigned, true>",
            "a__B___a__Op__BITWISE___NOT_unsigned_int_true",
        ),
    ],
)
def test_vertex_names(name, symbol):
    assert mangle(name) == f"__runCodelet_{symbol}"


def test_an_entry_that_is_unclear_or_absent_is_a_usage_error():
    program = ipusim.assemble(text=".globl axpy, dot\naxpy: nop\ndot: nop")
    with pytest.raises(ipusim.UsageError, match="axpy, dot"):
        find_entry(program, None)
    with pytest.raises(ipusim.UsageError, match="did you mean axpy"):
        find_entry(program, "apxy")
    with pytest.raises(ipusim.UsageError, match="assembled for ipu2"):
        link([program], ["dot"], "ipu1")


def test_more_than_a_tile_holds_names_the_largest_section():
    with pytest.raises(ipusim.OutOfMemory, match=r"data takes 700,000 bytes.*\.bss"):
        linked("main: setzi $m0, big\n.bss\nbig: .space 700000")
    with pytest.raises(ipusim.OutOfMemory, match="code takes 300,000 bytes"):
        linked("main: .space 300000")


def test_an_entry_with_no_code_is_refused_at_its_label():
    with pytest.raises(ipusim.AssemblyError, match="no instruction follows") as caught:
        linked(".globl main\nnop\nmain:")
    assert caught.value.line == 3


@pytest.mark.parametrize("offset", [-4, -(1 << 31) - 1, 4, 1 << 30])
def test_an_entry_lies_in_its_section(offset):
    program = ipusim.assemble(text=f"f: exitz $m15\n.globl g\n.set g, f + {offset}")
    with pytest.raises(ipusim.AssemblyError, match="no instruction follows the entry g"):
        ipusim.run(program, "g")
