import io
import itertools
import json
import random

import pytest
from elftools.elf.elffile import ELFFile

import ipusim
from ipusim._cli.main import main
from ipusim._encoding import forms
from ipusim._toolchain import diagnose
from ipusim._toolchain.asm.disassembly import disassemble
from ipusim._toolchain.objects.elf_writer import elf_bytes
from tests.support.assembly import COMPILED, HANDWRITTEN, contents, unit_of

AWKWARD = """
.section "odd name", "ax"
.globl "a b", outside
"a b": .supervisor
    run $m0, $m1, state + 8
    addz $m0, $m0, 1
.worker
    { bri 1f; 1: fnop }
    .long 0x52008000, 0xffffffff, "a b" + 4
    .reloc 20, R_COLOSSUS_20, outside - 1
.set state, 0x50000
.set outside, "a b" + 1001
.comm shared, 100
"""
SOURCES = {"compiled": COMPILED, "handwritten": HANDWRITTEN, "awkward": AWKWARD}


def foreign(text, target="ipu2"):
    """An object as another assembler would write it: without our notes."""
    return elf_bytes(unit_of(text, target=target)).replace(b".ipusim\0", b".others\0")


def packed(message):
    """Cap'n Proto's packing, with both kinds of run."""
    words = [message[at : at + 8].ljust(8, b"\0") for at in range(0, len(message), 8)]
    output = b""
    for zeros, run in itertools.groupby(words, key=lambda word: word.count(0)):
        first, *others = run
        if zeros in (0, 8) and len(others) < 256:
            count = bytes([len(others)])
            output += b"\0" + count if zeros else b"\xff" + first + count + b"".join(others)
        else:
            for word in (first, *others):
                tag = sum(1 << index for index, byte in enumerate(word) if byte)
                output += bytes([tag]) + word.replace(b"\0", b"") + b"\0" * (tag in (0, 255))
    return output


def graph_program(objects):
    """A message with each object after its target's name, and no architecture in its header."""
    message = b"\0\0\0\0\1\0\0\0"
    for name, data in objects.items():
        message += name.encode().ljust(8, b"\0") + data[:36] + b"\0" + data[37:]
        message += bytes(-len(message) % 8)
    return message


def test_the_object_is_graphcore_elf():
    file = ELFFile(io.BytesIO(elf_bytes(unit_of(COMPILED))))
    assert (file["e_machine"], file["e_flags"], file["e_type"]) == (248, 2, "ET_REL")
    symbols = file.get_section_by_name(".symtab")
    table = file.get_section_by_name(".rela.text.__runCodelet_Scale___float")
    found = [
        (r["r_offset"], r["r_info_type"], symbols.get_symbol(r["r_info_sym"]).name, r["r_addend"])
        for r in table.iter_relocations()
    ]
    assert found == [(4, 3, ".L.str", 1), (8, 8, "_Z5scaleIfEvv", 0)]
    (weak,) = symbols.get_symbol_by_name("_Z5scaleIfEvv")
    assert (weak["st_info"]["bind"], weak["st_size"]) == ("STB_WEAK", 20)
    assert file.get_section(weak["st_shndx"])["sh_flags"] == 0x206


@pytest.mark.parametrize("name", SOURCES)
def test_an_object_reads_back_with_its_source_lines(name, tmp_path):
    unit = unit_of(SOURCES[name])
    (tmp_path / "a.o").write_bytes(elf_bytes(unit))
    (again,) = ipusim.assemble(tmp_path / "a.o")._units
    assert contents(again) == contents(unit)
    assert [section.code for section in again.sections] == [s.code for s in unit.sections]
    assert again.stack_sizes == unit.stack_sizes


@pytest.mark.parametrize("name", SOURCES)
def test_disassembly_reassembles(name):
    for unit in (unit_of(SOURCES[name]), unit_of(foreign(SOURCES[name]))):
        assert contents(unit_of(disassemble(unit))) == contents(unit)


def test_any_words_disassemble_and_reassemble():
    generator = random.Random(2)
    shaped = [form.match | generator.getrandbits(32) & ~form.mask for form in forms() * 4]
    words = shaped + [generator.getrandbits(32) for _ in range(200)]
    generator.shuffle(words)
    unit = unit_of(foreign("".join(f".long {word}\n" for word in words)))
    text = disassemble(unit)
    assert contents(unit_of(text)) == contents(unit)
    assert text.count("{ ") > 50


@pytest.mark.parametrize("store", [bytes, packed])
def test_a_gp_file_gives_the_object_of_the_target(store, tmp_path):
    objects = {name: foreign(f"setzi $m0, {name[-1]}", name) for name in ("ipu1", "ipu2")}
    (tmp_path / "a.gp").write_bytes(store(graph_program(objects)))
    for target, number in (("ipu1", 1), ("ipu2", 2), ("gc200", 2)):
        (unit,) = ipusim.assemble(tmp_path / "a.gp", target=target)._units
        assert unit.sections[0].word(0) == 0x19000000 + number


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda data: data[:-9], "damaged"),
        (lambda data: data[:20], "damaged"),
        (lambda data: b"", "not an ELF object"),
        (lambda data: b"!<arch>\n" + data, "archive"),
        (lambda data: data[:18] + b"\x3e" + data[19:], "not for the IPU"),
        (lambda data: data[:16] + b"\2" + data[17:], "linked"),
        (lambda data: data[:36] + b"\1" + data[37:], "is for ipu1"),
        (lambda data: data[:36] + b"\x21" + data[37:], "choose the target ipu21"),
        (lambda data: data.replace(b"\1\0\0\0x\x9c", b"\2\0\0\0x\x9c"), "format version 2"),
    ],
)
def test_unusable_objects_are_refused(change, reason, tmp_path):
    (tmp_path / "a.o").write_bytes(change(elf_bytes(unit_of("nop"))))
    with pytest.raises(ipusim.AssemblyError, match=f"a.o: error: .*{reason}"):
        ipusim.assemble(tmp_path / "a.o")


def test_damaged_objects_never_crash_the_reader():
    generator = random.Random(3)
    plain = foreign(COMPILED)
    seeds = [plain, elf_bytes(unit_of(AWKWARD)), packed(graph_program({"ipu2": plain}))]
    outcomes = set()
    for _ in range(400):
        data = bytearray(generator.choice(seeds))
        for _ in range(generator.choice([1, 1, 3, 20])):
            data[generator.randrange(len(data))] = generator.choice([0, 1, 4, 0x80, 0xFF])
        program = diagnose(text=bytes(data), name="fuzzed.gp")
        outcomes.add(bool(program._diagnostics))
        for unit in program._units:
            disassemble(unit)
    assert outcomes == {False, True}


def test_asm_and_disasm(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.S").write_text("f: setzi $m0, N // the count\nbri f\n")
    assert main(["asm", "a.S", "-DN=7", "--target", "ipu1", "--listing"]) == 0
    listed = " ".join(capsys.readouterr().out.split())
    assert "0 19000007 setzi $m0, 7 a.S:1: f: setzi $m0, N // the count" in listed
    assert main(["disasm", "a.o"]) == 0
    assert "bri f " in capsys.readouterr().out
    assert main(["asm", "a.S", "-o", "b.o", "--strip"]) == 0
    (unit,) = ipusim.assemble("b.o")._units
    assert unit.sections[0].code[0].location[:2] == ("b.o", 0)


def test_a_failed_command_loses_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    files = {"a.S": '#include "a.h"', "a.h": "nop", "bad.S": "bogus", "a.o": "old", "a.ll": ""}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert main(["asm", "bad.S", "-o", "a.o"]) == 1
    assert main(["asm", "a.S", "-o", "a.h"]) == 2
    assert main(["disasm", "a.S", "-o", "a.S"]) == 2
    assert main(["asm", "--listing", "bad.S", "a.S"]) == 2
    assert main(["asm", "absent.S"]) == 2
    assert main(["asm", "a.ll"]) == 1
    assert "LLVM IR" in capsys.readouterr().err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_isa(capsys):
    assert main(["isa", "F32DIV"]) == 0
    assert "3 turns" in capsys.readouterr().out
    assert main(["isa", "--json"]) == 0
    listed = json.loads(capsys.readouterr().out)["instructions"]
    assert sum(not form["alias_of"] for entry in listed for form in entry["forms"]) == 368
    assert main(["isa", "--markdown"]) == 0
    assert "| `xor $mD, $mS, $mT` | D = S ^ T. |" in capsys.readouterr().out
    assert main(["isa"]) == main(["isa", "$FP_CTL"]) == main(["isa", "f8*"]) == 0
    assert "NANOO: bit 20" in capsys.readouterr().out
    assert main(["isa", "f32dvi"]) == 2
    assert "did you mean f32div?" in capsys.readouterr().err


def test_every_object_of_a_gp_file_is_linked(tmp_path):
    parts = [".globl f\nf: bri g", ".globl g\ng: exitz $m15"]
    message = b"".join(graph_program({"ipu2": foreign(part)}) for part in parts)
    (tmp_path / "a.gp").write_bytes(message)
    assert ipusim.run(tmp_path / "a.gp", "f").cycles == 12
    assert main(["disasm", str(tmp_path / "a.gp")]) == 0


def test_a_common_symbol_is_stored_as_elf_has_it():
    data = elf_bytes(unit_of(".comm c, 4, 32\n.comm c, 40, 4\n.globl c\n.data\n.long c"))
    file = ELFFile(io.BytesIO(data))
    (c,) = file.get_section_by_name(".symtab").get_symbol_by_name("c")
    assert (c["st_shndx"], c["st_value"], c["st_size"]) == ("SHN_COMMON", 32, 40)
    assert c["st_info"]["bind"] == "STB_GLOBAL" and not file.get_section_by_name(".bss.c")


@pytest.mark.parametrize("load", [str, foreign, lambda text: disassemble(unit_of(foreign(text)))])
@pytest.mark.parametrize("order", [1, -1])
def test_common_symbols_follow_elfs_rules(load, order, tmp_path):
    texts = [
        ".comm c, 4, 256\n.comm set, 8\n.data\n.weak weak\nweak: .long 9",
        ".data\n.globl set\nset: .long 7\n.comm c, 64, 4\n.comm d, 4\n.comm weak, 4",
    ]
    paths = [tmp_path / "a", tmp_path / "b"]
    for path, content in zip(paths, map(load, texts), strict=True):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    reads = "setzi $m2, set\nld32 $m2, $m2, 0\nsetzi $m3, weak\nld32 $m3, $m3, 0"
    code = f".globl f\nf: setzi $m0, c\nsetzi $m1, d\n{reads}\nexitz $m15"
    registers = ipusim.run(ipusim.assemble(paths[::order], text=code), "f").registers
    c, d, defined, weak = (int(registers[f"m{n}"][0]) for n in range(4))
    assert (c % 256, defined, weak) == (0, 7, 0) and not c <= d < c + 64


def test_disasm_shows_the_context_that_each_function_has(tmp_path, capsys):
    text = """
        .globl __runCodelet_S, helper, w
        .supervisor
    __runCodelet_S: call $m1, helper; br $lr
    helper: br $m1
        .worker
    w:  zero $m0; exitz $m0
    """
    (tmp_path / "a.o").write_bytes(foreign(text))
    assert main(["disasm", str(tmp_path / "a.o")]) == 0
    words = [line.split()[0] for line in capsys.readouterr().out.splitlines() if line]
    assert words[words.index("__runCodelet_S:") :][:10] == [
        *("__runCodelet_S:", ".supervisor", "call", "br", "helper:", "br"),
        *("w:", ".worker", "or", "exitz"),
    ]


@pytest.mark.parametrize("window", ["17", "0, 17", "12, 8", "1000, 0"])
def test_incbin_stops_at_the_end_of_its_file(window, tmp_path):
    (tmp_path / "a.bin").write_bytes(bytes(16))
    with pytest.raises(ipusim.AssemblyError, match='"a.bin" has 16'):
        ipusim.assemble(text=f'.data\n.incbin "a.bin", {window}', include=tmp_path)


def test_an_included_file_is_read_once(tmp_path, monkeypatch):
    (tmp_path / "a.bin").write_bytes(b"")
    reads = []
    monkeypatch.setattr(
        "ipusim._toolchain.source.text.read_bytes", lambda path: reads.append(path) or b"abc"
    )
    program = ipusim.assemble(text='.rept 4\n.incbin "a.bin", 2\n.endr', include=tmp_path)
    assert (program._units[0].sections[0].data, len(reads)) == (b"cccc", 1)
