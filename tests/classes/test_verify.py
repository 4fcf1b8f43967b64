from pathlib import Path

import pytest

CPP = """
#include <poplar/Vertex.hpp>
using namespace poplar;
struct Shift : Vertex {
  Input<Vector<float>> x;
  Output<Vector<float, VectorLayout::ONE_PTR>> y;
  float by;
#ifdef EXTERNAL
  static const bool isExternalCodelet = EXTERNAL;
#endif
  void compute() {
    for (unsigned i = 0; i < x.size(); ++i) y[i] = x[i] + by;
  }
};
"""
ASSEMBLY = """
.globl __runCodelet_Shift
__runCodelet_Shift:
  ld32 $m0, $mvertex_base, $mzero, 0
  ld32 $m1, $mvertex_base, $mzero, 1
  ld32 $m2, $mvertex_base, $mzero, 2
  ld32 $a2, $mvertex_base, $mzero, 3
  bri 2f
1:ld32step $a0, $mzero, $m0+=, 1
  f32add $a0, $a0, $a2
  st32step $a0, $mzero, $m2+=, 1
2:brnzdec $m1, 1b
  exitz $mzero
"""


@pytest.fixture
def verify(command):
    def run(flags="", old="", new="", fields="-f x=[9] -f y=[9] -f by=0.25"):
        Path("shift.cpp").write_text(CPP)
        Path("shift.S").write_text(ASSEMBLY.replace(old, new))
        return command(f"verify shift.cpp shift.S {fields} {flags}")

    return run


def test_equal_forms_agree(verify):
    status, out, err = verify()
    assert (status, err) == (0, "")
    # The assembly issues 7 times, and 4 more for each element.
    assert "agree on 4 states" in out and str(6 * (7 + 4 * 9)) in out


def test_the_first_difference_is_named(verify):
    fields = "-f x=1,2,3 -f y=[3] -f by=0.25"
    status, out, err = verify("", "f32add", "f32sub", fields)
    assert status == 1 and "differ, with seed 0" in out
    assert (
        "y differs in 3 of 3 values; the first is y[0]: the C++ gives 1.25, the assembly 0.75"
        in err
    )


def test_json_has_the_cycles_and_the_difference(verify):
    status, report, _ = verify("--json", "f32add", "f32sub", "-f x=1,2 -f y=[2] -f by=1")
    assert (status, report["agree"], report["trials"][0]["assembly_cycles"]) == (1, False, 90)
    found = report["differences"][0]
    assert [found[key] for key in ("field", "element", "cpp", "assembly")] == ["y", "y[0]", 2, 0]


def test_rows_of_structs_are_one_field(command):
    Path("a.cpp").write_text("""
        #include <poplar/Vertex.hpp>
        using namespace poplar;
        struct Item { char tag; int count; };
        struct Bump : Vertex {
          Vector<InOut<Vector<Item>>> items;
          void compute() { items[1][2].count++; items[2][0].count++; }
        };""")
    Path("a.S").write_text(".globl __runCodelet_Bump\n__runCodelet_Bump: exitz $mzero")
    status, _, err = command("verify a.cpp a.S -f items=[3,4]:5")
    assert status == 1 and err.count("\n") == 1
    assert "items differs in 2 of 24 values; the first is items[1].count[2]" in err


def test_an_array_is_random_unless_told(verify):
    assert verify("", "$a0, $a0, $a2", "$a0, $azero, $a2")[0] == 1
    assert verify("", "$a0, $a0, $a2", "$a0, $azero, $a2", "-f x=[9]:0 -f y=[9] -f by=1")[0] == 0


def test_tolerances(verify):
    assert verify("--atol 0.51", "f32add", "f32sub")[0] == 0
    assert verify("--atol 0.49", "f32add", "f32sub")[0] == 1


def test_a_missed_tail_is_found_at_an_odd_size(verify):
    fields = "-f x=[N] -f y=[N] -f by=1"
    status, out, err = verify("--sizes 2:5:1", "bri 2f", "andc $m1, $m1, 1\nbri 2f", fields)
    assert status == 1 and "size 3" in out
    assert "y[2]" in err and "the assembly did not write it" in err


def test_what_neither_writes_is_equal(verify):
    assert verify(fields="-f x=[3] -f y=[9] -f by=1")[0] == 0


def test_an_alignment_that_the_class_does_not_promise_is_found(verify):
    status, _, err = verify("", "bri 2f", "ld64 $a0:1, $m0, $mzero, 0\nbri 2f")
    assert status == 1 and "shift.S:8" in err and "in the assembly of Shift, with seed 0" in err


def test_a_write_to_an_input_is_a_difference(verify):
    status, _, err = verify("", "bri 2f", "st32 $mzero, $m0, $mzero, 0\nbri 2f")
    assert status == 1 and "x differs in 1 of 9" in err


def test_an_external_vertex_is_compared_with_its_body(verify):
    assert verify("-D EXTERNAL=true --cpp-define EXTERNAL=false", "f32add", "f32sub")[0] == 1


def test_the_assembly_may_be_an_object_and_come_first(verify, command):
    verify("", "f32add", "f32sub")
    assert command("asm shift.S -o shift.o")[0] == 0
    assert command("verify shift.o shift.cpp -f x=[9] -f y=[9] -f by=1")[0] == 1


@pytest.mark.parametrize(
    ("flags", "new", "words"),
    [
        ("", "Other", "no vertex of the C++"),
        ("-e Shift", "Other", "shift.S does not define Shift"),
        ("-e Other", "Shift", "those in both forms: Shift"),
        ("--trials 0", "Shift", "--trials must be"),
        ("--sizes 1:4:1", "Shift", "a field that uses N"),
    ],
)
def test_what_cannot_be_compared_is_refused(verify, flags, new, words):
    status, _, err = verify(flags, "Shift", new)
    assert status == 2 and words in err
