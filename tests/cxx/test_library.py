"""The C library from C++, and what is said when a library fails or lacks something."""

import string

import numpy as np
import pytest

import ipusim
from ipusim._cli.main import main

SOURCE = """#include <poplar/Vertex.hpp>
#include <algorithm>
#include <cctype>
#include <cmath>
#include <complex>
#include <cstdlib>
#include <functional>
using namespace poplar;
#define VERTEX(name) struct name : Vertex { InOut<Vector<int>> x; void compute(); }; \\
  void name::compute()

int order(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }
VERTEX(Sort) { qsort(&x[0], x.size(), sizeof(int), order); }
VERTEX(Search) {
  int *found = (int *)bsearch(&x[0], &x[1], x.size() - 1, sizeof(int), order);
  x[0] = found ? found - &x[0] : 0;
}
VERTEX(Divide) {
  const auto narrow = std::div(x[0], x[1]);
  const auto wide = std::lldiv(x[0] * 10000000000, x[1]);
  x[0] = narrow.quot, x[1] = narrow.rem, x[2] = wide.quot >> 8, x[3] = wide.rem;
}
int (*tests[])(int) = {isalnum, isalpha, isblank, iscntrl, isdigit, isgraph, islower,
                       isprint, ispunct, isspace, isupper, isxdigit, tolower, toupper, abs};
VERTEX(Classify) { for (unsigned i = 0; i < x.size(); ++i) x[i] = tests[i / 257](x[i]); }
struct Rotate : Vertex {
  InOut<Vector<std::complex<float>>> z;
  std::complex<float> by;
  void compute() { for (auto &each : z) each *= by; }
};
struct Halves : Vertex {
  Input<half> a;
  Input<float> b;
  InOut<Vector<half>> x;
  void compute() {
    const half h = x[0];
    static_assert(sizeof(a * h) == 2 && sizeof(b * h) == 4);
    x[0] = a * h + a, x[1] = h / b - a * a, x[2] = a < h ? -a : 2 * a, x[3] = std::pow(h, 2);
    x[4] = std::fma(h, h, *a), x[5] = std::ldexp(h, 2), x[6] = std::lround(h) + 10 * std::lrint(h);
    x[7] *= a, x[7] -= b;
  }
};
VERTEX(Overrun) { std::sort(&x[0], &x[x[0]], std::greater<int>()); }
[[gnu::noinline]] int factorial(int n) { return n < 2 ? 1 : factorial(n - 1) * n % 1000; }
VERTEX(Recurse) { x[0] = factorial(x[0]); }
namespace stats { unsigned passes; }
namespace { template <class T> [[gnu::noinline]] void count(T n) { stats::passes += n; } }
VERTEX(Count) { count(x[0]); }
VERTEX(Random) { x[0] = rand(); }
VERTEX(Heap) { std::function<int(int)> f = tests[x[0]]; x[0] = f(x[1]); }
"""


def line_of(words):
    return next(n for n, line in enumerate(SOURCE.splitlines(), 1) if words in line)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "library.cpp"
    path.write_text(SOURCE)
    assert main(["popc", str(path), "-o", str(path.with_suffix(".gp"))]) == 0
    return ipusim.assemble(path.with_suffix(".gp"))


def run(program, vertex, x):
    return ipusim.run(program, vertex, state={"x": np.int32(x)})["x"].tolist()


@pytest.mark.parametrize("size", [0, 1, 2, 3, 4, 5, 14, 200])
def test_qsort(program, size):
    x = np.random.default_rng(size).integers(-50, 50, size).tolist()
    assert run(program, "Sort", x) == sorted(x)


def test_bsearch(program):
    found = [run(program, "Search", [key, 1, 3, 5])[0] for key in range(7)]
    assert found == [0, 1, 0, 2, 0, 3, 0]


def test_div_rounds_towards_zero(program):
    assert run(program, "Divide", [-7, 3, 0, 0]) == [-2, -1, -23333333333 >> 8, -1]


def test_characters(program):
    letters, digits, marks = string.ascii_letters, string.digits, string.punctuation
    controls, visible = "".join(map(chr, [*range(32), 127])), letters + digits + marks
    classes = [letters + digits, letters, " \t", controls, digits, visible, string.ascii_lowercase]
    classes += [visible + " ", marks, string.whitespace, string.ascii_uppercase, string.hexdigits]
    codes = list(range(-1, 256))
    got = np.reshape(run(program, "Classify", codes * 15), (15, -1))
    assert [np.flatnonzero(row).tolist() for row in got[:12]] == [
        sorted(ord(each) + 1 for each in members) for members in classes
    ]
    every = bytes(range(256))
    assert got[12:].tolist() == [[-1, *every.lower()], [-1, *every.upper()], [1, *every]]


def test_complex_fields_take_complex_numbers(program):
    z = np.complex64([1 + 2j, 3])
    assert (ipusim.run(program, "Rotate", state={"z": z, "by": 2j})["z"] == z * 2j).all()
    with pytest.raises(ipusim.UsageError, match="not complex128"):
        ipusim.run(program, "Rotate", state={"z": z.astype(complex), "by": 2j})


def test_halves_mix_with_scalar_fields_and_integers(program):
    result = ipusim.run(program, "Halves", state={"a": 1.5, "b": 2, "x": [2.5] * 8})
    assert result["x"].tolist() == [5.25, -1, -1.5, 6.25, 7.75, 10, 23, 1.75]


def test_a_fault_within_the_library_names_the_users_line(program):
    with pytest.raises(ipusim.TileError, match="called from Overrun") as caught:
        run(program, "Overrun", [10**6])
    assert caught.value.line == line_of("Overrun")


def test_a_profile_counts_a_recursive_function_once_under_its_own_name(program):
    (call,) = ipusim.run(program, "Recurse", state={"x": [9]}, profile=True).profile.calls
    assert (call.function, call.calls) == ("factorial(int)", 9)
    assert 0.5 < call.share < 1


def test_the_debugger_takes_the_names_of_templates_and_variables(program):
    debugger = ipusim.Debugger(program, "Count", {"x": [5]})
    debugger.break_at("count")
    debugger.watch("stats::passes")
    assert [debugger.run().reason for _ in range(2)] == ["breakpoint", "watchpoint"]
    assert debugger.memory("stats::passes", "u32", 1) == 5


@pytest.mark.parametrize(
    ("vertex", "words"),
    [("Random", "'rand', needed by Random; use"), ("Heap", "'operator new.*by Heap; .*no heap")],
)
def test_what_a_tile_lacks_is_refused_at_the_users_line(program, vertex, words):
    with pytest.raises(ipusim.AssemblyError, match=words) as caught:
        run(program, vertex, [0, 0])
    assert caught.value.line == line_of(f"({vertex})")


def test_pi_is_a_constant(write):
    name = write("""
#include <cmath>
const double pi = acos(-1);
const float quarter_turns = std::asin(1.0f) + std::atan2(1.0f, 0.0f);
struct V : Vertex { InOut<float> x; void compute() { *x = pi + quarter_turns; } };""")
    assert ipusim.run(name, state={"x": 0})["x"] == pytest.approx(2 * np.pi)


def test_a_table_that_an_initialiser_fills_is_not_left_as_zeros(write):
    name = write("""
float table[4], entry();
[[gnu::noinline]] bool fill() { return table[1] = entry(); }
bool is_filled = fill();
struct V : Vertex { InOut<float> x; void compute() { *x = table[1]; } };
struct W : Vertex { Input<float> pair[2]; void compute() {} };""")
    program = ipusim.assemble(name)
    assert "the fields within 'pair' cannot be connected" in program.warnings[0]
    with pytest.raises(ipusim.AssemblyError, match="the variable table needs code"):
        ipusim.run(program, "V", state={"x": 0})
