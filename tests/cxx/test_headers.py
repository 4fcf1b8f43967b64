"""Our stand-ins for the SDK's headers give the values that NumPy and gfloat do."""

import math
from pathlib import Path

import gfloat
import gfloat.formats
import numpy as np
import pytest

import ipusim
from ipusim._cli.main import main
from ipusim._kernels import HEADERS
from tests.support.macros import USUAL_MACROS

EXAMPLE = Path(__file__).parents[2] / "examples" / "codelets.cpp"
RANDOM = np.random.default_rng(0)


def test_the_example():
    program = ipusim.assemble(EXAMPLE)
    assert program.warnings == ()
    assert ipusim.check(program) == []
    device = ipusim.Device(program)
    x = RANDOM.standard_normal(23).astype(np.float32)
    y = device.run("Softmax", state={"x": x, "y": x}, sanitize=True)["y"]
    assert np.allclose(y, np.exp(x) / np.exp(x).sum(), rtol=1e-5)
    a, b = x.astype(np.float16), x[::-1].astype(np.float16)
    scaled = device.run("Scale<half>", state={"x": a, "factor": 3}, sanitize=True)["x"]
    assert (scaled == a * np.float16(3)).all()
    distance = device.run("Distance", state={"a": a, "b": b, "distance": 0})["distance"]
    assert np.isclose(distance, np.linalg.norm(np.float64(a) - b), rtol=1e-3)
    grid = RANDOM.random((9, 7), np.float32)
    after = np.array(
        device.run("Heat", state={"before": grid, "after": grid, "rate": 0.25})["after"]
    )
    mean = (grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]) / 4
    assert np.allclose(after[1:-1, 1:-1], mean, atol=1e-6)


def test_no_header_clashes_with_a_users_macro(write):
    text = "".join(
        f"#include <{path.relative_to(HEADERS)}>\n"
        for path in [*HEADERS.glob("*"), *HEADERS.glob("poplar/*")]
        if path.is_file()
    )
    text += "struct Add : Vertex { InOut<int> x; void compute() { *x += A + N + T + SIZE; } };"
    program = ipusim.assemble(write(text), defines=dict.fromkeys(USUAL_MACROS, 64))
    assert ipusim.run(program, state={"x": 1})["x"] == 257


@pytest.mark.parametrize("target", ["ipu2", "ipu1"])
def test_every_layout_reads_what_the_host_wrote(write, target):
    text = """
    template <typename R> int sum(const R &r) { int s = 0; for (int x : r) s += x; return s; }
    struct V : Vertex {
      Input<Vector<int, VectorLayout::SHORT_SPAN>> shortSpan;
      Input<Vector<int, VectorLayout::SCALED_PTR128, 16>> scaled;
      Input<Vector<int, VectorLayout::COMPACT_PTR, 4>> compact4;
      Input<Vector<int, VectorLayout::COMPACT_PTR, 8>> compact8;
      Input<VectorList<short, VectorListLayout::COMPACT_DELTAN>> list;
      Vector<Input<int>> scalars;
      Input<int> given;
      InOut<int> first, second;
      Output<Vector<int>> out;
      void compute() {
        int weighted = 0;
        for (auto row : list) weighted = 10 * weighted + sum(row);
        const int values[] = {sum(shortSpan), scaled[1], compact4[1], compact8[1],
                              weighted, sum(scalars)};
        memcpy(out.data(), values, sizeof values);
        first += given;
        second = first;
      }
    };"""
    state = {"shortSpan": [1, 2, 3], "scaled": [0, 7], "compact4": [0, 8], "compact8": [0, 9]}
    state |= {"list": [[1], [1, 1, 1], [2]], "scalars": [4, 6], "out": np.empty(6, np.int32)}
    state |= {"given": 2, "first": 3, "second": 0}
    result = ipusim.run(write(text), state=state, target=target)
    assert result["out"].tolist() == [6, 7, 8, 9, 132, 10]
    assert (result["first"], result["second"]) == (5, 5)


MATHS = {
    **{name: getattr(np, name) for name in ("exp", "log", "sqrt", "tanh", "sin", "floor", "fabs")},
    "erf": np.vectorize(math.erf),
    "rsqrt": lambda x: x**-0.5,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}


def test_vector_maths(write):
    calls = [f"ipu::{name}(x[0])" for name in MATHS] + [
        "ipu::pow(x[0], x[0])",
        "ipu::fmin(x[0], -x[0])",
    ]
    text = f"""
    #include <ipu_vector_math>
    template <typename T> struct V : Vertex {{
      Input<Vector<T>> x;
      Output<Vector<T>> y;
      void compute() {{ {"".join(f"y[{i}] = {call};" for i, call in enumerate(calls))} }}
    }};
    template struct V<half>; template struct V<half4>; template struct V<float2>;
    """
    device = ipusim.Device(write(text))
    for type, dtype, lanes in (("half", "f2", 1), ("half4", "f2", 4), ("float2", "f4", 2)):
        x = np.array([0.5, 1.25, 2.5, 3][:lanes])
        state = {"x": x.astype(dtype), "y": np.empty((len(calls), lanes), dtype)}
        expected = [function(x) for function in MATHS.values()] + [x**x, -x]
        y = device.run(f"V<{type}>", state=state)["y"]
        assert np.allclose(y, expected, rtol=4 * np.finfo(dtype).eps, atol=0), type


def test_builtins_and_intrinsics(write):
    text = """
    #include <cmath>
    #include <ipu_intrinsics>
    #include <ipu_memory_intrinsics>
    struct V : Vertex {
      Input<Vector<float2>> x;
      Output<Vector<float2>> y;
      Output<Vector<int>> n;
      void compute() {
        const float2 *in = x.data();
        float2 *out = y.data();
        const float2 a = ipu::load_postinc(&in, 2), b = ipu::load_postinc(&in, 1);
        __builtin_ipu_uputf(3, CSR_W_TAS__INDEX & CSR_UPPER_MASK);
        __builtin_ipu_f32v2axpy(b, a);
        ipu::store_postinc(&out, __builtin_ipu_f32v2axpy(a, a), 1);
        ipu::store_postinc(&out, ipu::absmax(a, b), 1);
        ipu::store_postinc(&out, ipu::clamp(a, float2{-1, 1.5}), 1);
        ipu::store_postinc(&out, ipu::andc(a, float2{-0.0f, -0.0f}), 1);
        *out = {ipu::sum(half2{half(a[0]), half(b[0])}), std::exp2(half(a[1]))};
        n[0] = __builtin_ipu_popc(__builtin_bit_cast(uint2, a)[1]);
        n[1] = __builtin_ipu_isnan(float2{a[0], a[0] * 0 / 0})[1];
        n[2] = __builtin_ipu_f32v2class(a)[0] == TFPU_CLASS_NEG_NORM;
        n[3] = __builtin_ipu_get_vertex_base() == this;
        n[4] = std::numeric_limits<half>::max();
      }
    };"""
    x = np.float32([[-7, 2], [0, 0], [5, -3]])
    state = {"x": x, "y": np.empty((5, 2), np.float32), "n": np.empty(5, np.int32)}
    result = ipusim.run(write(text), state=state)
    assert result["y"].tolist() == [[-16, 3], [7, 3], [-1, 1.5], [7, 2], [-2, 4]]
    assert result["n"].tolist() == [1, -1, 1, 1, 65504]


def test_inline_assembly_keeps_what_it_clobbers_out_of_use(write):
    clobbers = ", ".join(f'"$m{n}"' for n in range(2, 9)) + ', "$m0:1", "$a0:3", "$lr"'
    wipe = "".join(f"setzi $m{n}, 0; " for n in (*range(9), 10)) + "zero $a0:1; zero $a2:3"
    text = f"""
    struct V : Vertex {{
      InOut<int> n;
      InOut<float> x;
      void compute() {{
        const int m = n * 3;
        const float y = x * 3;
        asm volatile("{wipe}" ::: {clobbers}, "memory");
        n = m + (sizeof("asm(::: \\"$m0\\")") == 15);
        x = y;
      }}
    }};"""
    result = ipusim.run(write(text), state={"n": 2, "x": 0.5})
    assert (result["n"], result["x"]) == (7, 1.5)


@pytest.mark.parametrize("padding", ["", "nop"])
def test_a_rpt_in_inline_assembly_is_aligned_wherever_it_lands(write, padding):
    text = """
    struct V : Vertex {
      InOut<int> n;
      void compute() {
        asm(R"(%s
               rpt 5, (2f - 1f) / 8 - 1  // five times
            1: { add %%0, %%0, 2
                 fnop }
            2:)" : "+r"(*n));
      }
    };"""
    assert ipusim.run(write(text % padding), state={"n": 1})["n"] == 11


def test_a_supervisor_starts_workers_on_another_vertex(write):
    text = r"""
    #include <print.h>
    struct Work : MultiVertex {
      Output<Vector<unsigned>> out;
      void compute(unsigned worker) { out[worker] = worker * worker; }
    };
    struct Boss : SupervisorVertex {
      Output<Vector<unsigned>> out;
      __attribute__((target("supervisor"))) void compute() {
        asm volatile(R"(setzi $m1, __runCodelet_Work
                        runall $m1, %0, 0
                        sync 0)" :: "r"(this) : "$m1", "memory");
        printf("last %u\n", out[5]);
      }
    };"""
    result = ipusim.run(write(text), "Boss", state={"out": np.empty(6, np.uint32)}, echo=False)
    assert result["out"].tolist() == [0, 1, 4, 9, 16, 25]
    assert "last 25" in result.printed


def test_a_supervisor_calls_into_another_file_only_with_the_attribute(write, tmp_path):
    text = """
    extern "C" int halve(int);
    struct Boss : SupervisorVertex {
      int n;
      __attribute__((target("supervisor"))) void compute() { n = halve(n); }
    };"""
    files = [write(text), tmp_path / "halve.c"]
    files[1].write_text("MARK int halve(int n) { return n * 0.5f; }")
    marked = ipusim.assemble(files, defines={"MARK": '__attribute__((target("supervisor")))'})
    assert ipusim.run(marked, "Boss", state={"n": 14})["n"] == 7
    with pytest.raises(ipusim.TileError, match=r"halve, in .*halve.c, was compiled for a worker"):
        ipusim.run(ipusim.assemble(files, defines={"MARK": ""}), "Boss", state={"n": 14})


def test_a_crc_loop(write):
    text = """
    struct V : Vertex {
      unsigned char byte;
      InOut<unsigned short> sum;
      void compute() {
        unsigned short crc = sum;
        unsigned char data = byte;
        for (unsigned char i = 0; i < 8; ++i, data >>= 1) {
          const bool isOdd = (data ^ crc) & 1;
          crc = isOdd ? (crc ^ 0x4002) >> 1 | 0x8000 : crc >> 1;
        }
        sum = crc;
      }
    };"""
    # CRC-16/ARC of the one byte "A".
    assert ipusim.run(write(text), state={"byte": 0x41, "sum": 0})["sum"] == 0x30C0


def test_quarters_agree_with_gfloat(write):
    text = """
    struct V : Vertex {
      Vector<Input<Vector<quarter>>> codes;
      Output<Vector<float>> decoded;
      Input<Vector<float>> values;
      Output<Vector<quarter>> encoded;
      void compute() {
        for (unsigned i = 0; i < 256; ++i) {
          decoded[i] = toFloat(codes[i / 128][i % 128], unpackMetadata(codes.getMetadata()));
          encoded[i] = toQuarter(values[i], unpackMetadata(encoded.getMetadata()), false);
        }
      }
    };"""
    program, codes = ipusim.assemble(write(text)), np.arange(256, dtype=np.uint8)
    values = np.float32(RANDOM.integers(-64, 64, 256) * 2.0 ** RANDOM.integers(-24, 14, 256))
    for format, precision, scale in ((0, 3, -2), (1, 4, 3)):
        info = gfloat.formats.format_info_p3109(8, precision, domain=gfloat.Domain.Finite)
        metadata = format << 7 | scale & 0x3F
        state = {
            "codes": codes.reshape(2, -1),
            "decoded": values,
            "values": values,
            "encoded": codes,
        }
        state |= {"codes_metadata": metadata, "encoded_metadata": metadata}
        result = ipusim.run(program, state=state)
        table = gfloat.decode_ndarray(info, codes.astype(int)) * 2.0**scale
        assert np.array_equal(result["decoded"], table, equal_nan=True)
        rounded = gfloat.round_ndarray(info, np.float64(values) / 2.0**scale, sat=True)
        assert np.array_equal(table[result["encoded"]], rounded * 2.0**scale)


def test_assert_stops_the_tile_unless_ndebug_is_defined(write):
    name = write(
        "#include <cassert>\nstruct V : Vertex { int n; void compute() { assert(n > 0); } };"
    )
    with pytest.raises(ipusim.TileError, match="n > 0"):
        ipusim.run(name, state={"n": 0})
    assert ipusim.run(ipusim.assemble(name, defines={"NDEBUG": 1}), state={"n": 0}).cycles > 0


@pytest.mark.parametrize(
    "sort, element, dtype, flag",
    [
        ("sort", "float", "f4", "-std=c++11"),
        ("sort", "int", "i4", "-O0"),
        ("stable_sort", "int", "i4", "-O2"),
    ],
)
def test_sorting_plain_numbers(write, sort, element, dtype, flag):
    name = write(f"""
#include <algorithm>
struct V : Vertex {{
  InOut<Vector<{element}>> x;
  void compute() {{ std::{sort}(x.begin(), x.end()); }}
}};""")
    x = np.random.default_rng(0).integers(0, 500, 300).astype(dtype)
    assert main(["popc", flag, name, "-o", "sort.gp"]) == 0
    assert (ipusim.run("sort.gp", state={"x": x}, stack_size=4096)["x"] == np.sort(x)).all()


def test_a_scalar_field_takes_compound_assignments_of_halves(write):
    name = write("""
#include <poplar/VectorLayout.hpp>
struct V : Vertex { InOut<float> x; half h; void compute() { x += h, x *= h, x -= h, x /= h; } };
""")
    assert ipusim.run(name, state={"x": 5, "h": 2})["x"] == ((5 + 2) * 2 - 2) / 2


def test_what_would_throw_aborts(write):
    name = write("""
#include <array>
struct V : Vertex { InOut<int> n; void compute() { *n = std::array<int, 2>{5, 6}.at(n); } };""")
    assert ipusim.run(name, state={"n": 1})["n"] == 6
    with pytest.raises(ipusim.TileError, match="abort") as caught:
        ipusim.run(name, state={"n": 2})
    assert caught.value.line == 4


def test_abstract_classes_with_virtual_destructors(write):
    name = write("""
struct Shape { virtual int area(int) = 0; virtual ~Shape() {} };
struct Line : Shape { int area(int) override { return 0; } };
struct Square : Shape { int area(int side) override { return side * side; } };
[[gnu::noinline]] int measure(Shape &shape, int side) { return shape.area(side); }
struct V : Vertex {
  InOut<int> n;
  void compute() { Line line; Square square; *n = measure(line, n) + measure(square, n); }
};""")
    assert ipusim.run(name, state={"n": 7}, stack_size=256)["n"] == 49


def test_complex_numbers(write):
    name = write("""
#include <complex>
struct V : Vertex {
  InOut<Vector<float>> z;
  void compute() {
    const std::complex<float> a(z[0], z[1]), b(z[2], z[3]), product = a * b, quotient = a / b;
    z[0] = product.real(), z[1] = product.imag(), z[2] = quotient.real(), z[3] = quotient.imag();
  }
};""")
    for a, b in np.complex64([[1 + 2j, 3 - 4j], [1e-9 + 3e-9j, 2e20 + 5e20j]]):
        result = ipusim.run(name, state={"z": np.array([a, b]).view(np.float32)})
        np.testing.assert_allclose(result["z"].view(np.complex64), [a * b, a / b], rtol=1e-6)


def test_the_heap_and_late_initialisers_are_refused_by_name(write):
    name = write("""
int seed();
static int late = seed();
struct Late : Vertex { InOut<int> n; void compute() { *n = late; } };
struct Heap : Vertex { InOut<int> n; void compute() { *n = (int)new int; } };""")
    for vertex, message in (("Late", "the variable late needs code"), ("Heap", "has no heap")):
        with pytest.raises(ipusim.AssemblyError, match=message):
            ipusim.run(name, vertex, state={"n": 0})


def test_exit_stops_the_tile(write):
    name = write("#include <cstdlib>\nstruct V : Vertex { void compute() { exit(1); } };")
    with pytest.raises(ipusim.TileError, match="called exit"):
        ipusim.run(name)


def test_a_declared_stack_makes_room_for_recursion(write):
    text = """
    #include <poplar/StackSizeDefs.hpp>
    __attribute__((noinline)) int depth(int n) {
      volatile int own = n;
      return n ? depth(n - 1) + own : 0;
    }
    struct V : Vertex { InOut<int> n; void compute() { n = depth(n); } };
    DEF_STACK_USAGE(8000, "__runCodelet_V");
    """
    assert ipusim.run(write(text), state={"n": 200})["n"] == 200 * 201 // 2
