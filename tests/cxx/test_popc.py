from pathlib import Path

import pytest

import ipusim
from ipusim._cli.main import main

ADD = """
struct Pair { short a; float2 b; };
struct Add : MultiVertex {
  InOut<int> n;
  Pair unused;
  void compute(unsigned worker) { if (worker == 3) n += STEP; }
};"""
OTHER = "struct Other : Vertex { void compute() {} };"


def add(program, **options):
    return ipusim.run(program, "Add", state={"n": 10, "unused": 0}, **options)


@pytest.mark.parametrize("output", ["out.o", "out.gp"])
def test_objects_keep_the_classes_and_the_lines(write, output):
    assert main(["popc", write(ADD), "-DSTEP=2", "-o", output]) == 0
    source = ipusim.assemble("codelets.cpp", defines={"STEP": 2})
    assert ipusim.assemble(output).vertices == source.vertices
    result = add(output, profile=True)
    assert (result["n"], result.cycles) == (12, add(source).cycles)
    assert "n += STEP" in result.profile.listing()


@pytest.mark.parametrize("level", "0123s")
def test_assembly_runs_with_its_source(write, level):
    flags = [f"-O{level}", "-g", "-Wall", "-std=c++20", "-fno-builtin", "--target=cpu,ipu2"]
    assert main(["popc", write(ADD), "-D", "STEP=2", "-S", *flags]) == 0
    assert add(ipusim.assemble("codelets.cpp", "codelets.S", defines={"STEP": 0}))["n"] == 12


def test_werror_judges_the_file_as_it_is_written(write):
    text = """
    #define IS_ONE(x) ((x) == 1)
    struct [[poplar::constraint("elem(*a) != elem(*b)")]] V : SupervisorVertex {
      InOut<int> a, b;
      __attribute__((target("supervisor"))) void compute() { if (IS_ONE(*a)) asm("" ::: "$m0"); }
    };"""
    assert main(["popc", write(text), "-Wall", "-Werror"]) == 0


def test_a_gp_file_holds_several_sources_and_targets(write):
    sources = [write(ADD), write(OTHER, "other.cpp")]
    assert (
        main(["popc", *sources, "-DSTEP", "--target", "ipu1:tiles=2,clock_hz=1e9,ipu2:tiles=4"])
        == 0
    )
    for target in ("ipu1", "ipu2"):
        program = ipusim.assemble("codelets.gp", target=target)
        assert (list(program.vertices), add(program)["n"]) == (["Add", "Other"], 11)
    data = Path("codelets.gp").read_bytes()
    for damaged in (data[:-5], data[:12], data[:8] + b"\x02" + data[9:]):
        Path("bad.gp").write_bytes(damaged)
        with pytest.raises(ipusim.AssemblyError, match="compile it again"):
            ipusim.assemble("bad.gp")


@pytest.mark.parametrize(
    ("text", "flags", "status", "words"),
    [
        (ADD, [], 1, "codelets.cpp:7:57: error: use of undeclared identifier 'STEP'"),
        ("void f(int n) { __builtin_ipu_get(n); }", [], 1, "codelets.cpp:3:1: error: the builtin"),
        ("void f() { int n; }", ["-Wall", "-Werror"], 1, "unused variable 'n'"),
        (OTHER, ["-fnonsense"], 1, "unknown argument: '-fnonsense'"),
        (OTHER, ["-o", "codelets.cpp"], 2, "is the name of a source file"),
        (OTHER, ["-S", "--target=ipu1,ipu2"], 2, "one source for one target"),
        (OTHER, ["--target=cpu"], 2, "for the tile alone"),
    ],
)
def test_a_failure_writes_nothing(write, capsys, text, flags, status, words):
    assert main(["popc", write(text), *flags]) == status
    assert words in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["codelets.cpp"]


@pytest.mark.parametrize("command", ["asm", "disasm"])
def test_no_command_writes_a_file_that_lacks_a_function(write, capsys, command):
    assert main([command, write("void f(int n) { __builtin_ipu_get(n); }")]) == 1
    assert "[unsupported]" in capsys.readouterr().err
