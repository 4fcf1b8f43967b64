"""Reading C++ files: errors, what is compiled when, several files, and the cache."""

import pickle
import subprocess
from pathlib import Path

import pytest

import ipusim
from ipusim._toolchain.cxx import clang

ADD = "struct Add : Vertex { InOut<int> n; void compute() { n += STEP; } };\n"
ONE = ADD.replace("STEP", "1")
UNSUPPORTED = "struct Bad : Vertex { int n; void compute() { __builtin_ipu_get(n); } };\n"
MISSPELT = 'struct Typo : Vertex { void compute() { asm("f32ad $a0, $a0, $a0"); } };\n'


def error_of(*sources, **options):
    with pytest.raises(ipusim.AssemblyError) as caught:
        ipusim.assemble(*sources, **options)
    return caught.value


def add(program, entry="Add"):
    return ipusim.run(program, entry, state={"n": 10})["n"]


@pytest.fixture
def clang_runs(monkeypatch):
    runs, run = [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda *a, **k: runs.append(a[0]) or run(*a, **k))
    return runs


def test_an_error_reads_as_clangs(write):
    text = """
#define TWICE(x) (x + y)
void f() { asm("" ::: "$m0"); }
int g()   { /* é */ return   missing; }
int h() { return TWICE(1); }"""
    error = error_of(write(text))
    assert (error.file, error.line, error.column, error.rule) == ("codelets.cpp", 5, 30, "compile")
    assert str(error).splitlines()[:3] == [
        "codelets.cpp:5:30: error: use of undeclared identifier 'missing' [compile]",
        "    int g()   { /* é */ return   missing; }",
        "    " + " " * 29 + "^",
    ]
    assert "codelets.cpp:3:23: note: expanded from macro 'TWICE'" in str(error)
    assert "$m0" not in str(error)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("#include <nowhere.h>", "'nowhere.h' file not found"),
        ("int f(Vector<int, VectorLayout::ONE_PTR> v) { return v.size(); }", "know their size"),
        ("void f(Input<Vector<int>> v) { v[0] = 1; }", "cannot assign"),
        ("struct V : MultiVertex { void compute() {} };", "takes the worker's number"),
        ("struct V : Vertex { void compute(unsigned) {} };", "takes no argument"),
        ('void f() { asm("" ::: "$m16"); }', "unknown register name '$m16'"),
        ("struct V : Vertex { virtual void compute() {} };", "virtual functions"),
        ("struct V : Vertex { int n : 3; void compute() {} };", "bit-field"),
        ("void f() { throw 1; }", "exceptions disabled"),
    ],
)
def test_errors_name_the_users_line(write, text, words):
    error = error_of(write(text))
    assert (error.file, error.line) == ("codelets.cpp", 3)
    assert words in str(error)


@pytest.mark.parametrize(
    ("limit", "value", "text"),
    [
        ("_MEMORY_MIB", 256, "#define D(x) x x\n" + "D(" * 40 + "x" + ")" * 40),
        ("_OUTPUT_MIB", 1, "".join(f"#define M{n} M{n + 1} M{n + 1}\n" for n in range(40)) + "M0"),
    ],
    ids=["memory", "output"],
)
def test_a_source_cannot_exhaust_the_host(write, monkeypatch, limit, value, text):
    monkeypatch.setattr(clang, limit, value)
    assert f"{value} MiB" in str(error_of(write(text)))


def test_code_for_the_first_sdks_may_point_at_its_inputs(write):
    text = "struct V : Vertex { Input<Vector<int>> v; void compute() { int *p = &v[0]; } };"
    (warning,) = ipusim.assemble(write(text)).warnings
    assert warning.startswith("codelets.cpp:3:") and "not const" in warning


def test_a_vertex_that_cannot_be_compiled_costs_the_file_no_other(write):
    program = ipusim.assemble(write(UNSUPPORTED + MISSPELT + ONE))
    device = ipusim.Device(program)
    assert add(program) == device.run("Add", state={"n": 10})["n"] == 11
    for entry, state, line in (("Bad", {"n": 1}, 3), ("Typo", {}, 4)):
        for run in (device.run, lambda *given, **named: ipusim.run(program, *given, **named)):
            with pytest.raises(ipusim.AssemblyError) as caught:
                run(entry, state=state)
            assert (caught.value.file, caught.value.line) == ("codelets.cpp", line)
    found = [(each.line, each.rule) for each in ipusim.check(program)]
    assert found == [(3, "unsupported"), (4, "unknown-mnemonic")]


def test_the_vertices_of_a_device_share_variables(write):
    text = """
    static int kept;
    struct Put : Vertex { int n; void compute() { kept = n; } };
    struct Get : Vertex { Output<int> n; void compute() { n = kept; } };
    """
    device = ipusim.Device(write(text))
    device.run("Put", state={"n": 5})
    assert device.run("Get", state={"n": 0})["n"] == 5


def test_cxx_c_and_assembly_call_one_another(write):
    main = write('extern "C" int twice(int);\n' + ADD.replace("STEP", "twice(n)"))
    Path("twice.S").write_text(".globl twice\ntwice: shl $m0, $m0, 1\nbri offset\n")
    Path("offset.c").write_text("extern int bias; int offset(int new) { return new + bias; }")
    data = write("int bias = 100;", "data.cpp")
    assert add([main, "twice.S", "offset.c", data]) == 130
    with pytest.raises(ipusim.AssemblyError, match="codelets.cpp:4:.*undefined symbol 'twice'"):
        add(main)


def test_a_class_may_be_defined_in_another_file(write):
    shape = "struct Shape { Shape(int); virtual int area(); int side; };\n"
    members = "Shape::Shape(int n) : side(n) {} int Shape::area() { return side * side; }"
    files = [write(shape + ADD.replace("STEP", "Shape(n).area()")), write(shape + members, "b.cpp")]
    assert add(files) == 110


def test_a_vertex_is_defined_once(write):
    write(ONE, "shared.hpp")
    both = [write('#include "shared.hpp"', name) for name in ("a.cpp", "b.cpp")]
    assert add(both) == 11
    assert "already defined, at" in str(error_of("a.cpp", write(ONE)))


def test_a_missing_vertex_is_explained(write):
    name = write("template <typename T> struct V : Vertex { void compute() {} };")
    with pytest.raises(ipusim.UsageError, match="template class"):
        ipusim.run(name, "V<float>")
    name = write("struct V : Vertex { void compute(); };" + ONE)
    with pytest.raises(ipusim.UsageError, match="only declares the vertex V"):
        ipusim.run(name, "V")
    with pytest.raises(ipusim.UsageError, match="did you mean Add"):
        ipusim.run(name, "Adds")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ['-a b/é "x".cpp', "@flags.cpp"])
def test_files_as_people_save_them(write, encoding, name):
    path = Path(write('#include "step.h"  // café\n' + ADD + UNSUPPORTED, name))
    path.write_bytes(path.read_text("utf-8").replace("\n", "\r\n").encode(encoding))
    path.with_name("step.h").write_text("#define STEP 2")
    assert add(name) == 12
    (finding,) = ipusim.check(name)
    assert (finding.file, finding.line) == (name, 5)


def test_a_program_outlives_its_files(write):
    program = ipusim.assemble(write(ADD), defines={"STEP": 4})
    Path("codelets.cpp").unlink()
    assert add(pickle.loads(pickle.dumps(program))) == 14


def test_the_cache_follows_the_preprocessed_text(write, clang_runs, monkeypatch):
    monkeypatch.setenv("IPUSIM_CACHE_DIR", "cache")
    name, header = write('#include "step.h"\n' + ADD), Path("step.h")
    for step, runs in ((1, 3), (1, 1), (2, 3), (1, 1)):
        header.write_text(f"#define STEP {step}")
        clang_runs.clear()
        assert (add(name), len(clang_runs)) == (10 + step, runs)
    for entry in Path("cache").glob("*/*"):
        entry.write_bytes(entry.read_bytes()[:-9])
    assert add(name) == 11


def test_without_the_extra_the_message_names_it(write, monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    monkeypatch.setattr(clang, "_zig_folder", clang._zig_folder.__wrapped__)
    with pytest.raises(ipusim.UsageError, match=r"\.\[cxx\]"):
        ipusim.assemble(write(ONE))
