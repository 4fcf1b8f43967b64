"""ipu21's conversions on every input, format and scale, and its control registers."""

import ml_dtypes
import numpy as np
import pytest

import ipusim
from ipusim import Input, Output, sharded

TYPES = ml_dtypes.float8_e5m2fnuz, ml_dtypes.float8_e4m3fnuz
SCALES = np.arange(-32, 32)
# Tile i has the scale SCALES[i]. The state is x, out, the passes, the format and the scale.
CONVERT = """
.globl f
f:  ld32 $m0, $mvertex_base, $mzero, 0
    ld32 $m1, $mvertex_base, $mzero, 1
    ld32 $m2, $mvertex_base, $mzero, 2
    ld32 $a0, $mvertex_base, $mzero, 3
    uput $FP_NFMT, $a0
    ld32 $a0, $mvertex_base, $mzero, 4
    uput $FP_SCL, $a0
    sub $m2, $m2, 1
1:  {}
    brnzdec $m2, 1b
    exitz $mzero
"""
LOAD_WORD, LOAD_PAIR = "ld32step $a0, $mzero, $m0+=, 1", "ld64step {}, $mzero, $m0+=, 1"
STORE_WORD, STORE_PAIR = "st32step $a4, $mzero, $m1+=, 1", "st64step $a4:5, $mzero, $m1+=, 1"


def convert(lines, x, out, passes, format_bit, **options):
    program = ipusim.assemble(text=CONVERT.format("\n".join(lines)), target="ipu21")
    state = {"x": Input(x), "out": Output(out), "passes": np.uint32(passes)}
    state |= {"format": np.uint32(format_bit << 1), "scale": sharded(SCALES.astype(np.int32))}
    return ipusim.run(program, state=state, tiles=len(SCALES), **options)["out"]


def scaled(values):
    with np.errstate(invalid="ignore"):
        return values.astype(np.float32) * np.ldexp(np.float32(1), SCALES)[:, None]


@pytest.mark.parametrize("format_bit", [0, 1])
@pytest.mark.parametrize("lanes", [2, 8])
@pytest.mark.parametrize("saturates", [False, True])
def test_every_half_is_narrowed_as_ml_dtypes_does(format_bit, lanes, saturates):
    x, dtype = np.arange(1 << 16, dtype=np.uint16).view(np.float16), TYPES[format_bit]
    if lanes == 2:
        lines, size = [LOAD_WORD, "f16v2tof8 $a4, $a0", STORE_WORD], 2 * len(x)
    else:
        loads = map(LOAD_PAIR.format, ["$a0:1", "$a2:3"])
        lines, size = [*loads, "f16v8tof8 $a4:5, $a0:3", STORE_PAIR], len(x)
    mode = [] if saturates else ["nan_on_overflow"]
    got = convert(lines, x, np.zeros(size, dtype), len(x) // lanes, format_bit, float_mode=mode)
    exact, largest = scaled(x), float(ml_dtypes.finfo(dtype).max)
    if saturates:
        exact = np.where(np.isfinite(exact), exact.clip(-largest, largest), exact)
    expected = exact.astype(dtype).view(np.uint8)
    if lanes == 2:
        expected = np.tile(expected.reshape(len(SCALES), -1, 2), 2).reshape(got.shape)
    assert got.dtype == dtype
    assert np.array_equal(got.view(np.uint8), expected)


@pytest.mark.parametrize("format_bit", [0, 1])
@pytest.mark.parametrize("lanes", [2, 4])
def test_every_quarter_is_widened_as_ml_dtypes_does(format_bit, lanes):
    x = np.arange(256, dtype=np.uint8).view(TYPES[format_bit])
    lines = ["ldb16step $a0, $mzero, $m0+=, 1", "f8v2tof16 $a4, $a0", STORE_WORD]
    if lanes == 4:
        lines = [LOAD_WORD, "f8v4tof16 $a4:5, $a0", STORE_PAIR]
    got = convert(lines, x, np.zeros(256, np.float16), 256 // lanes, format_bit, float_mode=[])
    expected = scaled(x).clip(-65504, 65504).astype(np.float16).view(np.uint16)
    expected[:, 0x80] = 0x7ECE
    assert np.array_equal(got.view(np.uint16), expected)


def test_stochastic_rounding_is_unbiased():
    x = np.full(4096, 1 + 1 / 32, np.float16)
    loads = map(LOAD_PAIR.format, ["$a0:1", "$a2:3"])
    lines = [*loads, "f16v8tof8 $a4:5, $a0:3", STORE_PAIR]
    out = np.zeros(len(x), TYPES[1])
    got = convert(lines, x, out, len(x) // 8, 1, float_mode=["stochastic"])[32]
    assert set(got.astype(float)) == {1, 1.125}
    assert got.astype(float).mean() == pytest.approx(1 + 1 / 32, abs=0.003)


def test_a_launch_copies_the_supervisors_formats_and_scale():
    text = """
    #include "poplar/TileConstants.hpp"
    .globl f
    .supervisor
    f:  setzi $m1, 0xFFFFD
        put CSR_S_FP_INFMT__INDEX, $m1
        put CSR_S_FP_ISCL__INDEX, $m1
        get $m4, $FP_INFMT
        get $m5, $FP_ISCL
        setzi $m1, w
        runall $m1, $m0, 0
        sync 0
        br $lr
    .worker
    w:  uget $a0, $FP_NFMT
        uget $a1, $FP_SCL
        setzi $a2, 0xFFFFE
        uput $FP_NFMT, $a2
        uget $a2, $FP_NFMT
        exitz $mzero
    """
    result = ipusim.run(ipusim.assemble(text=text, target="ipu21"), kind="supervisor")
    assert [result.supervisor_registers[name] for name in ("m4", "m5")] == [1, 0x3D]
    workers = [set(result.registers[name].tolist()) for name in ("a0", "a1", "a2")]
    assert workers == [{1}, {0x3D}, {3}]


@pytest.mark.parametrize("name", ["CSR_S_FP_INFMT__INDEX", "TAMP_F8V8_E4_P0"])
def test_a_headers_name_for_ipu21_is_not_blamed_on_a_missing_include(name):
    text = f".supervisor\nput {name}, $m0\nbr $lr"
    with pytest.raises(ipusim.AssemblyError, match="needs ipu21, and the target is ipu2"):
        ipusim.assemble(text=f'#include "poplar/TileConstants.hpp"\n{text}')
    with pytest.raises(ipusim.AssemblyError, match="#include"):
        ipusim.assemble(text=text, target="ipu21")


def test_a_cpp_vertex_takes_fp8_arrays_and_puts_the_bits_of_a_float():
    text = """
    #include <poplar/Vertex.hpp>
    #include <poplar/TileConstants.hpp>
    struct Widen : poplar::Vertex {
      poplar::Input<poplar::Vector<quarter>> x;
      poplar::Output<poplar::Vector<half>> out;
      void compute() {
        const MetadataType metadata = *x.getMetadata();
        __builtin_ipu_uput(metadata >> 6, CSR_W_FP_NFMT__INDEX & CSR_UPPER_MASK);
        __builtin_ipu_uput(__builtin_bit_cast(float, +metadata), CSR_W_FP_SCL__INDEX & 0xff);
        asm volatile("f8v4tof16 %0, %1"
                     : "=r"(*(half4 *)&out[0])
                     : "r"(*(const float *)&x[0]), [TAMP_F8V8_E4_P0] "i"(TAMP_F8V8_E4_P0));
      }
    };
    """
    x = np.array([0.5, -1.25, 3, 240], TYPES[1])
    state = {"x": x, "x_metadata": 0x83, "out": np.zeros(4, np.float16)}
    result = ipusim.run(ipusim.assemble(text=text, target="ipu21"), state=state)
    assert result["out"].tolist() == [4, -10, 24, 1920]
