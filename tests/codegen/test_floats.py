"""Each operation on each type of float and vector, on edge values, against NumPy."""

import itertools

import numpy as np
import pytest

from tests.support.llvm_ir import for_each, run_ir

DTYPES = {"half": np.float16, "float": np.float32, "double": np.float64}
SHAPES = [(name, lanes) for name in ("half", "float") for lanes in (1, 2, 3, 4, 8)]
SHAPES += [("double", 1), ("double", 2)]
FINITE = [0.0, -0.0, 1.0, -1.5, 0.3, 2.5, -7.75, 100.0]
# The tile's arithmetic on halves gives no infinity, so only comparisons and moves see these.
SPECIAL = [np.inf, -np.inf, np.nan, -np.nan]

ARITHMETIC = {
    "fadd T %a, %b": np.add,
    "fsub T %a, %b": np.subtract,
    "fmul T %a, %b": np.multiply,
    "fdiv T %a, %b": np.divide,
    "frem T %a, %b": np.fmod,
    "call T @llvm.sqrt(T %a)": lambda a, b: np.sqrt(a),
    "call T @llvm.floor(T %a)": lambda a, b: np.floor(a),
    "call T @llvm.ceil(T %a)": lambda a, b: np.ceil(a),
    "call T @llvm.trunc(T %a)": lambda a, b: np.trunc(a),
    "call T @llvm.rint(T %a)": lambda a, b: np.rint(a),
    "call T @llvm.round(T %a)": lambda a, b: np.trunc(a + np.copysign(0.5, a)),
    "call T @llvm.minnum(T %a, T %b)": np.fmin,
    "call T @llvm.maxnum(T %a, T %b)": np.fmax,
    "call T @llvm.fmuladd(T %a, T %b, T %a)": lambda a, b: a * b + a,
}
SIGNS = {
    "fneg T %a": lambda a, b: -a,
    "call T @llvm.fabs(T %a)": lambda a, b: np.abs(a),
    "call T @llvm.copysign(T %a, T %b)": np.copysign,
}
ORDERED = {
    "eq": np.equal,
    "ne": lambda a, b: (a < b) | (a > b),
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
PREDICATES = {f"o{name}": test for name, test in ORDERED.items()}
PREDICATES |= {
    f"u{n}": lambda a, b, f=f: f(a, b) | np.isnan(a) | np.isnan(b) for n, f in ORDERED.items()
}
PREDICATES["uno"] = lambda a, b: np.isnan(a) | np.isnan(b)
PREDICATES["ord"] = lambda a, b: ~PREDICATES["uno"](a, b)


def spelled(element, lanes):
    return element if lanes == 1 else f"<{lanes} x {element}>"


def results_of(texts, name, lanes, values, kind="worker"):
    """Runs each text, which makes `%r` of type T, on all pairs. Returns the pairs and results."""
    a, b = np.array(list(itertools.product(values, repeat=2)), DTYPES[name]).T
    count = len(a) // lanes
    a, b = a[: count * lanes], b[: count * lanes]
    bits = 8 * a.itemsize
    align = min(a.itemsize * (lanes & -lanes), 8)
    lines = [f"  %{v}.p = getelementptr [{lanes} x {name}], ptr %{v}s, i32 %i" for v in "ab"]
    lines += [f"  %{v} = load T, ptr %{v}.p, align {align}" for v in "ab"]
    for index, text in enumerate(texts):
        lines += ["  " + line for line in text.replace("%r", f"%r{index}_").split(";")]
        row = f"[{count} x [{lanes} x {name}]]"
        lines += [
            f"  %p{index} = getelementptr {row}, ptr %out, i32 {index}, i32 %i",
            f"  store T %r{index}_, ptr %p{index}, align {align}",
        ]
    body = "\n".join(lines)
    elements = {"T": name, "BOOL": "i1", "INT": f"i{bits}", "SHORT": "i16", "LONG": "i64"}
    elements |= {"HALF": "half", "FLOAT": "float", "DOUBLE": "double"}
    for word in sorted(elements, key=len, reverse=True):
        body = body.replace(word, spelled(elements[word], lanes))
    state = {"as": a.copy(), "bs": b.copy(), "out": np.zeros((len(texts), len(a)), a.dtype)}
    return a, b, run_ir(for_each(count, body), state, kind)["out"]


def bits_of(array):
    return array.view(f"u{array.itemsize}")


CONTEXTS = [(*shape, "worker") for shape in SHAPES]
CONTEXTS += [("half", 1, "supervisor"), ("float", 2, "supervisor"), ("double", 1, "supervisor")]
every_type = pytest.mark.parametrize(("name", "lanes", "kind"), CONTEXTS)


@every_type
def test_arithmetic(name, lanes, kind):
    a, b, out = results_of([f"%r = {text}" for text in ARITHMETIC], name, lanes, FINITE, kind)
    for (text, oracle), got in zip(ARITHMETIC.items(), out, strict=True):
        with np.errstate(all="ignore"):
            wanted = oracle(a, b).astype(a.dtype)
        defined = np.isfinite(wanted) | (name != "half")
        np.testing.assert_array_equal(got[defined], wanted[defined], text)


@every_type
def test_signs_change_no_other_bit(name, lanes, kind):
    values = [*FINITE[:4], *SPECIAL, np.finfo(DTYPES[name]).smallest_subnormal]
    a, b, out = results_of([f"%r = {text}" for text in SIGNS], name, lanes, values, kind)
    for (text, oracle), got in zip(SIGNS.items(), out, strict=True):
        np.testing.assert_array_equal(bits_of(got), bits_of(oracle(a, b)), text)


@every_type
def test_comparisons_select_and_make_masks(name, lanes, kind):
    uses = [
        "%r = select BOOL %rc, T %a, T %b",
        "%rm = sext BOOL %rc to INT;%r = bitcast INT %rm to T",
    ]
    texts = [f"%rc = fcmp {predicate} T %a, %b;{use}" for predicate in PREDICATES for use in uses]
    a, b, out = results_of(texts, name, lanes, FINITE[:4] + SPECIAL[:3], kind)
    for (predicate, test), chosen, mask in zip(
        PREDICATES.items(), out[::2], out[1::2], strict=True
    ):
        np.testing.assert_array_equal(
            bits_of(chosen), bits_of(np.where(test(a, b), a, b)), predicate
        )
        assert (mask.view(f"i{a.itemsize}") == -test(a, b).astype(int)).all(), predicate


@every_type
def test_conversions(name, lanes, kind):
    cases = {}
    for whole in ("SHORT", "INT", "LONG"):
        cases[f"%ri = fptosi T %a to {whole};%r = sitofp {whole} %ri to T"] = np.trunc
        text = f"%rp = call T @llvm.fabs(T %a);%ri = fptoui T %rp to {whole}"
        cases[f"{text};%r = uitofp {whole} %ri to T"] = lambda a: np.trunc(np.abs(a))
    order = list(DTYPES)
    for other in (each for each in order if each != name):
        there, back = ("fpext", "fptrunc")[:: 1 if order.index(other) > order.index(name) else -1]
        text = f"%ro = {there} T %a to {other.upper()};%r = {back} {other.upper()} %ro to T"
        cases[text] = lambda a, other=other: a.astype(DTYPES[other]).astype(a.dtype)
    a, _, out = results_of(list(cases), name, lanes, FINITE, kind)
    for (text, oracle), got in zip(cases.items(), out, strict=True):
        np.testing.assert_array_equal(got, oracle(a), text)


@pytest.mark.parametrize(("name", "lanes"), [shape for shape in SHAPES if shape[1] > 1])
def test_shuffles(name, lanes):
    orders = np.random.default_rng(lanes).integers(0, 2 * lanes, (12, lanes))
    masks = [", ".join(f"i32 {lane}" for lane in order) for order in orders]
    texts = [f"%r = shufflevector T %a, T %b, <{lanes} x i32> <{mask}>" for mask in masks]
    texts.append(
        f"%rk = urem i32 %i, {lanes};%re = extractelement T %b, i32 %rk"
        f";%r = insertelement T %a, {name} %re, i32 %rk"
    )
    a, b, out = results_of(texts, name, lanes, FINITE[2:])
    a, b = a.reshape(-1, lanes), b.reshape(-1, lanes)
    for order, got in zip(orders, out, strict=False):
        np.testing.assert_array_equal(got, np.hstack([a, b])[:, order].ravel())
    is_chosen = np.arange(len(a))[:, None] % lanes == np.arange(lanes)
    np.testing.assert_array_equal(out[-1], np.where(is_chosen, b, a).ravel())


@pytest.mark.parametrize("name", DTYPES)
def test_classes(name):
    info, one = np.finfo(DTYPES[name]), DTYPES[name](1)
    magnitudes = [0 * one, info.smallest_subnormal, info.max, np.inf]
    values = [np.nan, *(-each for each in reversed(magnitudes)), *magnitudes]
    texts = [
        f"%rc = call i1 @llvm.is.fpclass(T %a, i32 {2 << index});%r = uitofp i1 %rc to T"
        for index in range(len(values))
    ]
    _, _, out = results_of(texts, name, 1, values)
    np.testing.assert_array_equal(out[:, :: len(values)], np.eye(len(values)))


@pytest.mark.parametrize(
    ("type", "size"),
    [("i16", 2), ("half", 2), ("i32", 4), ("float", 4), ("<2 x half>", 4), ("i24", 3)]
    + [("i64", 8), ("double", 8), ("<2 x float>", 8), ("<4 x half>", 8), ("<4 x i8>", 4)],
)
def test_copies_at_every_alignment(type, size):
    source, lines = np.arange(1, 17, dtype=np.uint8), []
    wanted = np.full((8, 16), 0xEE, np.uint8)
    for offset in range(8):
        align = offset & -offset or 8
        lines += [
            f"  %s{offset} = getelementptr i8, ptr %source, i32 {offset}",
            f"  %t{offset} = getelementptr i8, ptr %target, i32 {17 * offset}",
            f"  %v{offset} = load {type}, ptr %s{offset}, align {align}",
            f"  store {type} %v{offset}, ptr %t{offset}, align {align}",
        ]
        wanted[offset, offset : offset + size] = source[offset : offset + size]
    result = run_ir("\n".join(lines), {"source": source, "target": np.full_like(wanted, 0xEE)})
    np.testing.assert_array_equal(result["target"], wanted)
