"""The routines that are compiled from Python, against mpmath, NumPy and exact fractions."""

import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest

from ipusim._abi.routines import supervisor_name
from ipusim._toolchain import runtime_index
from ipusim._toolchain.codegen import tracing
from ipusim._toolchain.codegen.legalise.libm import LIBM, libm_name
from ipusim._toolchain.codegen.types import F32, F32X2, F64, I32
from ipusim._toolchain.libc import elementary, special
from tests.support import polynomials
from tests.support.libm import (
    ULPS,
    arguments,
    corners,
    errors_in_ulp,
    evaluate,
    host,
    spread,
    symbol,
)
from tests.support.runtime import assert_same_floats, call, pairs
from tests.support.tracing import run_traced

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
both_types = pytest.mark.parametrize("dtype", [np.float32, np.float64])
both_contexts = pytest.mark.parametrize("supervisor", [False, True], ids=["worker", "supervisor"])
BOUNDED = [
    (name, dtype, bound)
    for name, bounds in ULPS.items()
    for dtype, bound in zip((np.float32, np.float64), bounds, strict=True)
    if bound
]


def samples(dtype, seed=0):
    halves = np.arange(-9, 10, dtype=dtype) / 2
    return np.concatenate([corners(dtype), halves, spread(dtype, 60, seed=seed)])


def operand_pairs(dtype):
    edges, near = pairs(corners(dtype)), [spread(dtype, 100, -8, 8, seed) for seed in (1, 2)]
    far = [spread(dtype, 30, seed=seed) for seed in (3, 4)]
    return [np.concatenate(each) for each in zip(edges, near, far, strict=True)]


@pytest.mark.parametrize(("name", "dtype", "bound"), BOUNDED)
def test_accuracy_and_special_cases(name, dtype, bound):
    args = arguments(name, dtype, 40)
    assert errors_in_ulp(name, evaluate(symbol(name, dtype), *args), args).max() <= bound
    assert symbol(name, dtype) in evaluate.last.estimated


@pytest.mark.parametrize("name", [name for name, (bound, _) in ULPS.items() if bound])
def test_floats_raise_a_flag_only_at_a_pole_an_overflow_or_outside_the_domain(name):
    args = arguments(name, np.float32, 20)
    args = [each[-1472:] for each in args]
    expected = host(name, *args).astype(np.float32)
    is_quiet = np.isfinite(expected) | np.isnan(args).any(axis=0) & (name != "hypot")
    flags = call(f"{name}f", **{f"a{i}": each for i, each in enumerate(args)})["fp_sts"]
    assert not flags[is_quiet].any(), [each[is_quiet & (flags != 0)] for each in args]
    assert flags[~is_quiet & np.isfinite(args).all(axis=0)].all()


@pytest.mark.parametrize(
    "name", [name for name, (bound, _) in ULPS.items() if bound and "gamma" not in name]
)
def test_vectors_in_line_give_what_the_routine_gives(name):
    function = getattr(elementary, name, None) or getattr(special, name)
    args = [each[len(each) % 2 :] for each in arguments(name, np.float32, 20)]

    def body(*pointers):
        with tracing.repeat(tracing.constant(I32, len(args[0]) // 2)) as index:
            operands = (tracing.load(F32X2, each + 8 * index) for each in pointers)
            tracing.store(pointers[0] + 8 * index, function(*operands))

    result = run_traced(body, **dict(zip("xy", args, strict=False)))
    assert_same_floats(result["x"], evaluate(f"{name}f", *args))
    assert not result.estimated


def test_exact_results_are_exact():
    n = np.arange(1.0, 23)
    np.testing.assert_array_equal(
        evaluate("pow", n * 0 + 10, n), [10 ** int(k) for k in range(1, 23)]
    )
    np.testing.assert_array_equal(evaluate("pow", n, n * 0 + 3), n**3)
    np.testing.assert_array_equal(evaluate("log10", 10**n), n)
    np.testing.assert_array_equal(evaluate("log2", 2**n), n)
    np.testing.assert_array_equal(evaluate("cbrt", n**3), n)
    np.testing.assert_array_equal(evaluate("cbrtf", np.float32(n**3)), n)
    np.testing.assert_array_equal(evaluate("tgamma", n), np.cumprod(n) / n)


def test_the_double_that_is_nearest_to_a_quarter_turn():
    x = np.array([6381956970095103 * 2.0**797, *(np.arange(1, 30) * np.pi / 2)])
    for name in ("sin", "cos"):
        assert errors_in_ulp(name, evaluate(name, x), [x]).max() <= 1


@both_types
@pytest.mark.parametrize(
    "name", ["sqrt", "trunc", "floor", "ceil", "round", "rint", "nearbyint", "fabs", "logb"]
)
def test_exact_functions_of_one_argument(name, dtype):
    x = samples(dtype)
    assert_same_floats(evaluate(symbol(name, dtype), x), host(name, x).astype(dtype))


@pytest.mark.parametrize("name", ["exp", "exp2", "log", "log2", "tanh"])
def test_instructions_have_their_names_too(name):
    x = np.float32([0.3, 1, 7.5])
    np.testing.assert_allclose(evaluate(f"{name}f", x), host(name, x), rtol=2e-7)


@both_types
@pytest.mark.parametrize("name", ["fmod", "remainder", "copysign", "fdim", "fmin", "fmax"])
def test_exact_functions_of_two_arguments(name, dtype):
    x, y = operand_pairs(dtype)
    got, expected = evaluate(symbol(name, dtype), x, y), host(name, x, y).astype(dtype)
    if name in ("fmin", "fmax"):
        # C leaves open which zero is the lesser.
        got, expected = got + 0, expected + 0
    assert_same_floats(got, expected)


@both_types
def test_remquo(dtype):
    x = np.concatenate([spread(dtype, 100, -2, 20), dtype([5, 7, -7, 1])])
    y = np.concatenate([spread(dtype, 100, -2, 4, seed=1), dtype([2, 2, 2, 8])])
    rest, quotient = evaluate(symbol("remquo", dtype), x, y, stored=np.int32)
    assert_same_floats(rest, host("remainder", x, y).astype(dtype))
    exact = [round(Fraction(a) / Fraction(b)) for a, b in zip(x.tolist(), y.tolist(), strict=True)]
    assert quotient.tolist() == exact


@both_types
def test_neighbours(dtype):
    x, y = operand_pairs(dtype)
    assert_same_floats(evaluate(symbol("nextafter", dtype), x, y), np.nextafter(x, y))
    targets = np.array([1 + 1e-12, 1 - 1e-12, 1, np.nan])
    got = evaluate(symbol("nexttoward", dtype), np.ones(4, dtype), targets)
    assert_same_floats(got, np.nextafter(dtype(1), dtype([2, 0, 1, np.nan])))


@both_types
@both_contexts
def test_taking_apart_and_scaling(dtype, supervisor):
    info, x = np.finfo(dtype), samples(dtype)
    for name, stored in (("frexp", np.int32), ("modf", dtype)):
        got = evaluate(symbol(name, dtype), x, stored=stored, supervisor=supervisor)
        for part, expected in zip(got, getattr(np, name)(x), strict=True):
            assert_same_floats(part, expected)
    powers = np.int32([0, 1, -3, info.maxexp, info.minexp - 3, info.minexp - info.nmant - 1])
    powers = np.append(powers, np.int32([2**31 - 1, -(2**31)]))
    x, powers = np.repeat(x, len(powers)), np.tile(powers, len(x))
    got = evaluate(symbol("ldexp", dtype), x, powers, supervisor=supervisor)
    assert_same_floats(got, np.ldexp(x, powers))


@both_types
def test_integer_results(dtype):
    x = dtype([0.5, 1.5, 2.5, -2.5, -0.3, 1e9, 0, np.inf, np.nan])
    for name, result, expected in (
        ("lround", np.int32, [1, 2, 3, -3, 0, 10**9]),
        ("llround", np.int64, [1, 2, 3, -3, 0, 10**9]),
        ("lrint", np.int32, [0, 2, 2, -2, 0, 10**9]),
        ("llrint", np.int64, [0, 2, 2, -2, 0, 10**9]),
        ("ilogb", np.int32, [-1, 0, 1, 1, -2, 29, -(2**31), 2**31 - 1, -(2**31)]),
    ):
        assert evaluate(symbol(name, dtype), x[: len(expected)], result=result).tolist() == expected


@pytest.mark.parametrize(("dtype", "supervisor"), [(np.float64, False), (np.float32, True)])
def test_fma_rounds_once(dtype, supervisor):
    a, b, c = (spread(dtype, 300, -30, 30, seed) for seed in range(3))
    c[:100] = -(a * b)[:100]
    a[200:], c[200:] = (each[200:] * np.finfo(dtype).tiny for each in (a, c))
    edges = np.meshgrid(*[dtype([0, -0.0, 1, -3, np.finfo(dtype).max, -np.inf, np.nan])] * 3)
    args = [np.append(*each) for each in zip((a, b, c), edges, strict=True)]
    name = symbol("fma", dtype)
    assert_same_floats(evaluate(name, *args, supervisor=supervisor), host(name, *args, dtype=dtype))


@both_types
@both_contexts
def test_conversions_of_64_bit_integers(dtype, supervisor):
    generator, mode = np.random.default_rng(0), "sf" if dtype is np.float32 else "df"
    numbers = generator.integers(0, 2**64, 200, np.uint64) >> generator.integers(0, 64, 200, "u8")
    ties = [(2**bits + odd << 8) + extra for bits in (24, 53) for odd in (1, 3) for extra in (0, 1)]
    numbers = np.append(numbers, np.array([0, 1, 2**63, 2**64 - 1, *ties], np.uint64))
    for to_float, to_integer, whole in (
        (f"__floatundi{mode}", f"__fixuns{mode}di", numbers),
        (f"__floatdi{mode}", f"__fix{mode}di", np.append(numbers, -numbers).view(np.int64)),
    ):
        got = evaluate(to_float, whole, result=dtype, supervisor=supervisor)
        assert_same_floats(got, whole.astype(dtype))
        x = got * dtype(0.99)
        got = evaluate(to_integer, x, result=whole.dtype, supervisor=supervisor)
        assert got.tolist() == [int(each) for each in x]


def test_a_double_is_rounded_to_a_half_once():
    ties = np.float16([1, 1.001, 6e-8, 0, 65504]).astype(float) + [
        2**-11,
        2**-11,
        2**-25,
        2**-25,
        16,
    ]
    x = np.concatenate([corners(np.float64), spread(np.float64, 200, -27, 17), ties])
    x = np.concatenate([x, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    got = evaluate("__truncdfhf2", x, result=np.uint32)
    assert_same_floats(got.astype(np.uint16).view(np.float16), x.astype(np.float16))


@pytest.mark.parametrize(("name", "dtype"), [("__powidf2", np.float64), ("__powisf2", np.float32)])
def test_integer_powers(name, dtype):
    x, n = np.repeat(dtype([3, -2, 0.5]), 20), np.tile(np.arange(-6, 14, dtype=np.int32), 3)
    got = evaluate(name, x, n, supervisor=dtype is np.float32)
    assert_same_floats(got, (x.astype(float) ** n).astype(dtype))


@both_types
@pytest.mark.parametrize("name", ["sin", "pow", "log", "asinh", "erfc"])
def test_the_supervisor_has_libm_in_software(name, dtype):
    args = [each[-25:] for each in arguments(name, dtype, 5)]
    got = evaluate(symbol(name, dtype), *args, supervisor=True)
    assert errors_in_ulp(name, got, args).max() <= ULPS[name][1]


def test_sincos():
    memory, x = np.zeros((2, 8), np.uint8), np.float32([0.5, -4])
    offsets = {"m0": np.uint32([0, 0]), "m1": np.uint32([4, 4])}
    called = call("sincosf", a0=x, memory=memory, pointers=["m0", "m1"], **offsets)
    got = called.result["memory"].view(np.float32)
    np.testing.assert_allclose(got.T, [np.sin(x), np.cos(x)], rtol=3e-7)


def test_all_workers_may_leave_the_mark_at_once():
    def body(xs):
        address = xs + 4 * (tracing.emit("ipu.get", I32, tracing.constant(I32, 1)) & 7)
        tracing.store(address, tracing.call("acosf", F32, tracing.load(F32, address)))

    x = np.linspace(-1, 1, 6, dtype=np.float32)
    result = run_traced(body, {"kind": "multi", "sanitize": True}, x=x)
    np.testing.assert_allclose(result["x"], np.arccos(x), rtol=3e-7)
    assert result.estimated == ("acosf",)


def test_every_call_that_the_compiler_makes_has_a_routine():
    for op in (*LIBM, "powi", "frexp", "modf"):
        for name in (libm_name(op, F32), libm_name(op, F64)):
            assert {name, supervisor_name(name)} <= runtime_index()


def test_the_coefficients_are_those_that_their_script_derives():
    assert polynomials.PATH.read_text() == polynomials.module_text()


def test_a_program_without_these_routines_does_not_import_the_compiler():
    script = (
        "import sys, ipusim;"
        "ipusim.run(ipusim.assemble(text='.globl f\\nf: call $lr, log10f\\nexitz $mzero'));"
        "sys.exit('ipusim._toolchain.libc.catalogue' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
