"""The classes that C++ declares. Offsets are worked out on paper, from C's rules."""

import re

import numpy as np
import pytest

import ipusim

CLASSES = """
#include <poplar/Vertex.hpp>
#include <array>
using namespace poplar;

struct Particle { float mass; short cell[3]; float2 place; };
union Either { int i; float f; };
enum class Mode : unsigned char { FAST, VERY_EXACT };
enum Plain { ZERO, ONE };
using Row = Input<Vector<half, VectorLayout::SHORT_SPAN, 8, true>>;

struct Base : MultiVertex { unsigned short count; };

class [[poplar::constraint("elem(*span) != elem(**rows)",
                           "elem(*span)!=elem(*one)")]] Fields : public Base {
  static constexpr int notAField = 1;
  bool flag;
  InOut<Vector<float>> span;
  Output<Vector<int, VectorLayout::ONE_PTR, 16>> one;
  Input<Vector<float, VectorLayout::SCALED_PTR128, 16>> scaled;
  Mode mode;
  Input<Vector<float, VectorLayout::COMPACT_PTR, 8>> compact;
  Vector<Row, VectorLayout::ONE_PTR> rows;
  Input<VectorList<unsigned short, VectorListLayout::COMPACT_DELTAN>> list;
  Vector<Output<float>> scalars;
  Input<Particle> particle;
  Either either;
  std::array<half, 3> halves;
  Vector<Input<Vector<quarter>>> narrow;
  void compute(unsigned);
};

namespace outer::inner {
template <typename T, Mode M, Plain P, int I, unsigned U, bool B = true>
struct Named : SupervisorVertexIf<B> {
  static const bool isExternalCodelet = B;
  void compute() {}
};
template struct Named<unsigned, Mode::VERY_EXACT, ONE, 2, 4000000000>;
template struct Named<half4, Mode::FAST, ZERO, 0, 1, false>;
}

template <typename T> struct Shared : Vertex { T value; void compute() { value = 1; } };
namespace { struct Derived : Shared<int> {}; }
struct Overloaded : MultiVertex { void compute(); static void compute(unsigned) {} };
template <typename T> struct NeverInstantiated : Vertex { void compute() {} };
"""


@pytest.fixture(scope="module")
def vertices():
    return ipusim.assemble(text=CLASSES).vertices


def test_names_kinds_and_symbols(vertices):
    first = "outer::inner::Named<unsigned int, Mode::VERY_EXACT, ONE, 2, 4000000000, true>"
    assert {name: (each.kind, each.is_external) for name, each in vertices.items()} == {
        "Fields": ("multi", True),
        first: ("supervisor", True),
        "outer::inner::Named<half4, Mode::FAST, ZERO, 0, 1, false>": ("worker", False),
        "Derived": ("worker", False),
        "Overloaded": ("multi", False),
    }
    assert vertices[first].symbol == (
        "__runCodelet_outer__inner__Named___unsigned_int_Mode__VERY___EXACT_ONE_2_4000000000_true"
    )


def test_fields(vertices):
    described = [
        (f.name, f.offset, f.direction, f.layouts, f.align) for f in vertices["Fields"].fields
    ]
    assert described == [
        ("count", 0, "", (), None),
        ("flag", 2, "", (), None),
        ("span", 4, "inout", ("span",), 4),
        ("one", 12, "output", ("one_ptr",), 16),
        ("scaled", 16, "input", ("scaled_ptr128",), 16),
        ("mode", 18, "", (), None),
        ("compact", 20, "input", ("one_ptr",), 8),
        ("rows", 24, "input", ("one_ptr", "short_span"), 8),
        ("list", 28, "input", ("delta_n_elements", "entry"), 2),
        ("scalars", 36, "output", ("span", "one_ptr"), 4),
        ("particle", 44, "input", ("one_ptr",), 8),
        ("either", 48, "", (), None),
        ("halves", 52, "", (), None),
        ("narrow", 60, "input", ("span", "span"), 1),
        ("narrow_metadata", 68, "input", ("one_ptr",), 1),
    ]
    assert vertices["Fields"].size == 72


def test_types_and_demands(vertices):
    fields = {field.name: field for field in vertices["Fields"].fields}
    assert fields["span"].type == "InOut<Vector<float>>"
    assert fields["rows"].type == "Vector<Input<Vector<half, SHORT_SPAN, 8, true>>, ONE_PTR>"
    assert fields["span"].apart == ("one", "rows")
    assert [name for name, field in fields.items() if field.interleaved] == ["rows"]
    assert fields["particle"].dtype == np.dtype(
        {
            "names": ["mass", "cell", "place"],
            "formats": ["f4", "(3,)i2", "(2,)f4"],
            "offsets": [0, 4, 16],
        }
    )
    plain = {"flag": "?", "mode": "u1", "either": "V4", "halves": "(3,)f2", "narrow": "u1"}
    assert {name: fields[name].dtype for name in plain} == plain


def test_compact_layouts_are_shorter_on_ipu1():
    fields = ipusim.assemble(text=CLASSES, target="ipu1").vertices["Fields"].fields
    assert [(f.offset, f.layouts[0]) for f in fields[6:10]] == [
        (20, "scaled_ptr64"),
        (24, "one_ptr"),
        (28, "delta_n"),
        (36, "span"),
    ]


def test_what_cannot_be_honoured_gets_a_warning(write):
    text = """
    struct Tail { double d; int n; };
    struct Even { double d[2]; int m, n; };
    struct [[poplar::constraint("elem(*a) == elem(*b)", "elem(*a) != elem(*c)")]] V : Vertex {
      Input<float> a, b;
      int n;
      double d;
      Input<Vector<Tail>> tails;
      Even even;
      void compute() {}
    };"""
    warnings = "\n".join(ipusim.assemble(write(text)).warnings)
    assert "'elem(*a) == elem(*b)' is ignored" in warnings
    assert "the class has no field c" in warnings
    assert re.findall(r"the layout of (\w+) is not popc's", warnings) == ["Tail", "V"]


def test_odd_template_arguments_run(write):
    text = """
    namespace { struct Hidden { static const int n = 5; }; }
    template <typename T, int I, char C, typename... Rest> struct V : Vertex {
      Output<int> n;
      int compute() { return n = T::n + I + C + sizeof...(Rest); }
    };
    template struct V<Hidden, -1, 'a', const char *, uint2>;"""
    name = "V<Hidden, -1, 97, const char *, uint2>"
    assert ipusim.run(write(text), name, state={"n": 0})["n"] == 5 - 1 + 97 + 2
