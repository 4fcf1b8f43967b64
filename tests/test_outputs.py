"""No output replaces an input, a source or data, and a killed write leaves nothing for good."""

import fcntl
import os
from pathlib import Path

import numpy as np
import pytest

import ipusim
from ipusim._base.files import write_atomically
from ipusim._cli.main import main
from ipusim.graph import Engine, Graph, Sequence

SOURCE = '#include "defs.txt"\n.globl f\nf: exitz $mzero\n'


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"a.S": SOURCE, "b.S": "nop", "k.cpp": "int k;", "defs.txt": "\n"}.items():
        Path(name).write_text(text)
    np.savez("state.npz", x=np.ones(2, "f4"))
    np.savez("more.npz", x=np.ones(2, "f4"))
    np.save("x.npy", np.ones(2, "f4"))
    os.symlink("b.S", "link.json")
    os.link("a.S", "twin.txt")
    assert main(["asm", "a.S"]) == main(["run", "a.S", "--save-profile", "p.json"]) == 0


@pytest.mark.parametrize(
    "command",
    [
        *(
            f"run a.S {flag} {name}"
            for flag in ("--trace", "--save", "--save-profile")
            for name in ("b.S", "k.cpp", "a.o", "x.npy", "defs.txt", "link.json", "twin.txt")
        ),
        "run a.S --trace state.npz",
        "run a.S state.npz -o state.npz",
        "run a.S -f y=more.npz:x,align=8 -o more.npz",
        "run a.S --compare p.json --save-profile p.json",
        "run a.S --trace new.json --save-profile ./new.json",
        "asm a.S -o x.npy",
        "asm a.S -l a.o",
        "disasm a.o -o a.S",
        "disasm a.S -o a.o",
    ],
)
def test_a_command_refuses_and_changes_nothing(command, capsys):
    before = contents()
    assert main(command.split()) == 2
    assert "would be lost" in capsys.readouterr().err and contents() == before


@pytest.mark.parametrize(
    "command",
    ["run a.S --trace t.txt -o out.npz --save-profile p.json", "asm a.S", "disasm a.o -o d.S"],
)
def test_a_command_replaces_its_own_earlier_output(command):
    assert main(command.split()) == main(command.split()) == 0


def test_no_save_replaces_a_source():
    result, before = ipusim.run("a.S", trace=True, profile=True), contents()
    engine = Engine(Graph(tiles_per_ipu=1), Sequence())
    for save in (result.trace.save, result.profile.save, engine.save_report):
        with pytest.raises(ipusim.UsageError, match="would be lost"):
            save("b.S")
    with pytest.raises(ipusim.UsageError, match="would be lost"):
        ipusim.run("a.S", trace="defs.txt")
    assert contents() == before


def test_the_next_write_removes_a_dead_draft_and_no_other():
    dead, living, users = (Path(f".r[1].txt.{tag}.tmp") for tag in ("0" * 12, "1" * 12, "mine"))
    dead.touch()
    users.touch()
    with living.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        write_atomically("r[1].txt", "text")
    assert set(Path().glob(".*")) == {living, users}


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("-f x=u8[1000000000]:random", 1),
        ("-f x=u8[2,500000000]:random,sharded --tiles 2", 1),
        ("-f x=u8[10000000,100]:random,sharded", 2),
    ],
)
def test_a_field_that_cannot_fit_is_never_made(words, status, monkeypatch, capsys):
    monkeypatch.setattr("ipusim._cli.state._make_values", None)
    assert main(["run", "a.S", *words.split()]) == status
    assert "field 'x'" in capsys.readouterr().err
