"""What every command shares: the order of its words, and output that cannot be written."""

import gc
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import ipusim
from ipusim._cli.main import main

CLEAN = ".globl f\nf: exitz $mzero\n"


@pytest.fixture(autouse=True)
def sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.S").write_text(CLEAN)
    (tmp_path / "b.S").write_text("setzi $m0, é\n", encoding="utf-8")


def shell(words, **environment):
    return subprocess.run(
        ["sh", "-c", f'"$0" -m ipusim {words}', sys.executable],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | environment,
        capture_output=True,
        text=True,
    )


def test_flags_may_stand_between_files(capsys):
    assert main(["check", "a.S", "--json", "b.S", "-DX"]) == 1
    assert json.loads(capsys.readouterr().out)["findings"][0]["file"] == "b.S"


def test_a_file_after_two_dashes_may_begin_with_one(tmp_path):
    (tmp_path / "-a.S").write_text(CLEAN)
    assert main(["check", "--", "-a.S"]) == 0


def test_the_listing_flag_may_come_before_the_source(capsys):
    assert main(["asm", "--listing", "a.S", "-o", "a.o"]) == 0
    assert "exitz" in capsys.readouterr().out
    assert main(["asm", "--listing"]) == 2


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk():
    done = shell("check a.S >/dev/full")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "No space left" in done.stderr


def test_closed_output_leaves_the_exit_status():
    done = shell("check b.S >&-")
    assert (done.returncode, done.stderr) == (1, "")


def test_a_source_is_quoted_in_any_locale():
    done = shell("check b.S", PYTHONIOENCODING="ascii")
    assert (done.returncode, done.stderr) == (1, "")
    assert r"setzi $m0, \xe9" in done.stdout


@pytest.mark.parametrize("flag", ["--save", "--trace", "--save-profile"])
def test_a_run_does_not_write_over_its_source(flag, tmp_path):
    assert main(["run", "a.S", flag, "a.S"]) == 2
    assert (tmp_path / "a.S").read_text() == CLEAN


@pytest.mark.parametrize(
    ("words", "cause"), [(["b.S"], "assembly"), (["a.S", "-f", "x=u8[999999]"], "out_of_memory")]
)
def test_a_run_that_cannot_start_still_prints_json(words, cause, capsys):
    assert main(["run", "--json", *words]) == 1
    assert json.loads(capsys.readouterr().out)["error"]["cause"] == cause


def test_only_the_command_line_touches_the_collector(monkeypatch):
    switches = []
    for name in ("disable", "enable"):
        monkeypatch.setattr(gc, name, lambda name=name: switches.append(name))
    ipusim.check(ipusim.assemble("a.S"))
    assert switches == []
    assert main(["check", "a.S"]) == 0
    assert switches == ["disable", "enable"] * 2  # while it loads, and while it checks

    package = Path(ipusim.__file__).parent
    sources = {path: path.read_text(encoding="utf-8") for path in package.rglob("*.py")}
    users = [
        path
        for path, text in sources.items()
        if re.search(r"gc\.(disable|enable|freeze|set_)", text)
    ]
    # The server of a C++ program is a process of its own, as a command is.
    assert sorted(path.name for path in users) == ["collector.py", "server.py"]


def test_only_a_diagnostic_goes_without_the_prefix(capsys):
    assert main(["asm", "b.S"]) == 1
    assert capsys.readouterr().err.startswith("b.S:1:")
    assert main(["asm", "a: error: .S"]) == 2
    assert capsys.readouterr().err.startswith("ipusim: error: cannot read a: error: .S")


def test_no_command_lists_the_commands(capsys):
    assert main([]) == 2
    assert "count the cycles of each loop" in capsys.readouterr().err


def test_the_flags_that_a_message_suggests_for_a_class_run_it(capsys):
    Path("v.cpp").write_text("""
        #include <poplar/Vertex.hpp>
        using namespace poplar;
        struct V : Vertex {
          float a; Input<int> b; Output<Vector<half>> c;
          Vector<Input<float>> d; Vector<Input<Vector<float>>> e;
          void compute() {}
        };""")
    assert main(["run", "v.cpp"]) == 2
    flags = shlex.split(capsys.readouterr().err.partition("such as")[2])
    assert main(["run", "v.cpp", *flags]) == 0
    assert main(["run", "v.cpp", "-f", "c=8"]) == 2
    assert "give a shape" in capsys.readouterr().err


def test_a_shape_without_a_type_needs_a_class(capsys):
    assert main(["run", "a.S", "-f", "x=[8]"]) == 2
    assert "as in f32[8]" in capsys.readouterr().err
