"""`ipusim check` as a user meets it: inputs, output, exit status and silencing."""

import io
import json
import re
import subprocess
import sys

import pytest

import ipusim
from ipusim._cli.main import main
from tests.support.checks import compiled, rules, vertex

FAULTY = vertex("add $m0, $m12, 2\nld32 $m1, $m0, 0\nmov $m0, $m14\nbr $lr")
WARNED = vertex("mov $m0, $m14\nexitz $m15")


@pytest.fixture(autouse=True)
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return name

    return write


def json_findings(capsys, *words):
    main(["check", "--json", *words])
    report = json.loads(capsys.readouterr().out)
    assert report["version"] == 1
    return report["findings"]


def test_diagnostics_come_in_order_in_the_usual_format(write, capsys):
    assert main(["check", write("a.S", FAULTY)]) == 1
    out = capsys.readouterr().out
    assert re.findall(r"(?m)^a\.S:(\d+):(\d+): (error|warning): .+ \[([a-z-]+)\]$", out) == [
        ("8", "1", "error", "misaligned-access"),
        ("9", "1", "warning", "unpopulated-register"),
        ("10", "1", "error", "entry-returns"),
    ]
    assert out.endswith("2 errors, 1 warning\n")
    assert str(ipusim.check("a.S")[0]) == out.splitlines()[0]


def test_json(write, capsys):
    assert json_findings(capsys, write("a.S", WARNED)) == [
        {
            "file": "a.S",
            "line": 7,
            "column": 1,
            "severity": "warning",
            "rule": "unpopulated-register",
            "message": "$m14 does not exist, so the value read from it is undefined",
        }
    ]


def test_exit_statuses(write, capsys):
    assert main(["check", write("a.S", WARNED)]) == 0
    assert main(["check", "--strict", "a.S"]) == 1
    assert main(["check", "--strict", "--ignore", "range,unpopulated-register", "a.S"]) == 0
    assert main(["check", write("empty.S", "")]) == 0
    capsys.readouterr()
    assert main(["check", "--ignore", "rnge", "a.S"]) == 2
    assert "did you mean range?" in capsys.readouterr().err
    assert main(["check", "missing.S"]) == 2
    assert main(["check", "."]) == 2


def test_files_are_checked_as_one_program(write):
    write("a.S", vertex("call $lr, helper\nexitz $m15"))
    write("b.S", ".globl helper\nhelper: br $lr")
    assert [finding.rule for finding in ipusim.check("a.S")] == ["undefined-symbol"]
    assert ipusim.check("a.S", "b.S") == []
    assert ipusim.check([ipusim.assemble("a.S"), "b.S"]) == []


def test_includes_and_defines(write, tmp_path):
    (tmp_path / "inc").mkdir()
    write("inc/body.h", "add $m0, $m12, OFFSET\nld32 $m1, $m0, 0\n")
    write("a.S", vertex('#include "body.h"\nexitz $m15'))
    assert main(["check", "a.S", "-I", "inc", "-DOFFSET=4"]) == 0
    (finding,) = ipusim.check("a.S", include=["inc"], defines={"OFFSET": 2})
    assert (finding.file, finding.line) == ("inc/body.h", 2)


def test_standard_input(monkeypatch, capsys):
    source = FAULTY.replace("$m14", "$m14 // ipusim: ignore")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(source.encode("utf-16"))))
    found = json_findings(capsys, "-")
    assert [(each["file"], each["line"]) for each in found] == [("<stdin>", 8), ("<stdin>", 10)]


def test_an_object_gives_the_findings_of_its_source(write, capsys):
    write("a.S", FAULTY + compiled("add $sp, $sp, -24\nzero $m7\nadd $sp, $sp, 24\nbr $lr"))
    assert main(["asm", "a.S", "-o", "a.o"]) == 0
    from_source, from_object = json_findings(capsys, "a.S"), json_findings(capsys, "a.o")
    assert len(from_source) == 5
    assert [each["rule"] for each in from_object] == [each["rule"] for each in from_source]


@pytest.mark.parametrize(
    "body",
    [
        ".warn_on_invalid_bundles\n{ fnop ; nop }",
        ".warn_on_invalid_bundles\n{ ld32 $a0, $m0, 0 ; zero $a0 }",
        ".allow_invalid_repeat\nrpt 1, 0\n{ nop ; fnop }",
        ".allow_invalid_repeat\nnop\nrpt 1, 0\nnop\nnop",
    ],
)
def test_an_object_is_held_to_the_assembler_s_rules(write, body):
    assert main(["asm", write("a.S", vertex(f"{body}\nexitz $m15")), "-o", "a.o"]) == 0
    program = ipusim.assemble("a.o")
    program._units[0].checks_repeats = True  # only our own objects remember the directive
    assert [finding.rule for finding in ipusim.check(program)] == ["invalid-instruction"]


@pytest.mark.parametrize(
    ("lines", "left"),
    [
        ("mov $m0, $m14 /* ipusim: ignore */", 0),
        ("# ipusim: ignore[unpopulated-register]\n\n// why\nmov $m0, $m14", 0),
        ("# ipusim: ignore[unpopulated-register]\nnop\nmov $m0, $m14", 1),
        ("nop # ipusim: ignore\nmov $m0, $m14", 1),
        ("mov $m0, $m14 # ipusim: ignore[range]", 1),
        ("mov $m0, $m14\nmov $m1, $m14\n# ipusim: ignore-file[unpopulated-register]", 0),
        (".macro m\nmov $m0, $m14 # ipusim: ignore\n.endm\nm\nm", 0),
        (".macro m\nmov $m0, $m14\n.endm\nm # ipusim: ignore", 0),
        (".macro m\nmov $m0, $m14\n.endm\nm # ipusim: ignore\nm", 1),
        (".macro m\nmov $m0, $m14\n.endm\nm\nm", 1),
    ],
)
def test_where_a_comment_reaches(lines, left):
    assert rules(vertex(f"{lines}\nexitz $m15")) == ["unpopulated-register"] * left


def test_silencing_survives_windows_encodings(write):
    source = WARNED.replace("mov", "// ipusim: ignore\nmov").replace("\n", "\r\n")
    assert ipusim.check(write("a.S", source.encode("utf-16"))) == []


@pytest.mark.parametrize("command", ["check", "analyze"])
def test_nothing_heavy_is_imported(write, command):
    script = (
        f"import sys; from ipusim._cli.main import main; main([{command!r}, 'a.S']);"
        "print({'numpy', 'numba', 'rich', 'elftools', 'cffi'} & set(sys.modules))"
    )
    write("a.S", FAULTY)
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.endswith("set()\n"), done.stderr


SILENCED = "// ipusim: ignore-file[unpopulated-register]\n" + WARNED


def test_silencing_comments_outlive_their_file(write, tmp_path):
    program = ipusim.assemble(write("a.S", SILENCED))
    assert main(["asm", "a.S"]) == 0
    (tmp_path / "a.S").unlink()
    assert ipusim.check(program) == ipusim.check("a.o") == []
    assert ipusim.check(ipusim.assemble(text=SILENCED)) == []


def test_an_object_on_standard_input(write, tmp_path, monkeypatch, capsys):
    assert main(["asm", write("a.S", WARNED)]) == 0
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((tmp_path / "a.o").read_bytes())))
    assert [finding["rule"] for finding in json_findings(capsys, "-")] == ["unpopulated-register"]


def test_a_call_of_a_weak_function_goes_to_the_one_that_the_linker_keeps(write):
    caller = vertex("call $lr, hook\nld32 $m1, $m0, 0\nexitz $m15")
    hook = '.section .text.hook, "ax"\n{} hook\nhook: add $m0, $m12, {}\nbr $lr\n'
    write("weak.S", caller + hook.format(".weak", 2))
    write("strong.S", hook.format(".globl", 4))
    assert [finding.rule for finding in ipusim.check("weak.S")] == ["misaligned-access"]
    assert ipusim.check("weak.S", "strong.S") == []


def test_a_list_of_programs_keeps_their_target():
    program = ipusim.assemble(text=vertex("exitz $m15"), target="ipu1")
    assert ipusim.check([program]) == []
    assert ipusim.assemble([program]).target == "ipu1"
