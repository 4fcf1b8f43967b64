"""Arguments and oracles for libm. `python -m tests.support.libm` measures every function."""

import ctypes
import ctypes.util
import math

import mpmath
import numpy as np

import ipusim

# The most ulp that the manual allows each function, for floats and for doubles.
ULPS = {
    **dict.fromkeys(["exp", "exp2", "log", "log2", "log10", "pow", "exp10"], (None, 1)),
    **dict.fromkeys(["sin", "cos"], (None, 2)),
    **dict.fromkeys(["tan", "tanh"], (None, 4)),
    **dict.fromkeys(["asin", "acos", "atan", "atan2", "sinh", "cosh"], (3, 3)),
    **dict.fromkeys(["asinh", "acosh", "atanh", "erf"], (3, 3)),
    **dict.fromkeys(["expm1", "log1p", "cbrt", "hypot"], (2, 2)),
    "erfc": (6, 6),
    "tgamma": (8, 16),
    "lgamma": (8, 8),
}
BINARY = ("pow", "atan2", "hypot")
# Below zero, lgamma is the difference of two terms, so its error is taken in ulp of at least this.
_LGAMMA_FLOOR = 4

_EXACT = {
    "exp2": lambda x: 2**x,
    "exp10": lambda x: 10**x,
    "log2": lambda x: mpmath.log(x, 2),
    "pow": mpmath.power,
    "cbrt": lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)),
    "tgamma": mpmath.gamma,
    "lgamma": lambda x: mpmath.loggamma(x).real,
}


def host(name, *args, dtype=np.float64):
    """Calls the host's own libm, which is the oracle for C's special cases."""
    function = getattr(ctypes.CDLL(ctypes.util.find_library("m")), name)
    function.restype = np.ctypeslib.as_ctypes_type(dtype)
    function.argtypes = [function.restype] * len(args)
    return np.array([function(*row) for row in zip(*(a.tolist() for a in args), strict=True)])


def corners(dtype):
    info = np.finfo(dtype)
    values = [0, 0.5, 1, 1 - info.epsneg, 1 + info.eps, 1.5, 2, 2.5, 3, 8, 20, 2 / info.eps + 2]
    values += [0.5 / info.eps + 0.5, info.max, info.tiny, np.inf]
    if dtype is np.float64:
        values += [info.smallest_subnormal, info.tiny / 3]
    return np.array([*values, *(-v for v in map(float, values)), np.nan], dtype)


def spread(dtype, count, lowest=None, highest=None, seed=0):
    """Of both signs, spread evenly over the exponents."""
    info, generator = np.finfo(dtype), np.random.default_rng(seed)
    exponents = generator.integers(lowest or info.minexp, highest or info.maxexp, count)
    significands = generator.choice([-1, 1], count) * generator.uniform(1, 2, count)
    return np.ldexp(significands, exponents).astype(dtype)


def arguments(name, dtype, count):
    """Returns the corners, and `count` seeded arguments from each of five ranges."""

    def seeded(seed):
        uniform = np.random.default_rng(seed).uniform
        ranges = [spread(dtype, count, seed=seed), spread(dtype, count, -4, 10, seed + 1)]
        ranges += [uniform(-1, 1, count), uniform(-10, 10, count)]
        return np.concatenate([*ranges, 1 + spread(dtype, count, -24, -1, seed + 2)]).astype(dtype)

    edges, x = corners(dtype), seeded(0)
    if name not in BINARY:
        return [np.concatenate([edges, x])]
    y = seeded(10)
    if name == "pow":
        limit = np.finfo(dtype).maxexp + 60
        x, y = abs(x), np.random.default_rng(1).uniform(-limit, limit, len(x)) / np.log2(abs(x))
    columns = np.repeat(edges, len(edges)), np.tile(edges, len(edges))
    return [np.concatenate(each).astype(dtype) for each in zip(columns, (x, y), strict=True)]


def errors_in_ulp(name, got, args):
    """Returns each result's error against mpmath, once the special cases have matched the host."""
    dtype, tiny = got.dtype.type, np.finfo(got.dtype).tiny
    expected = host(name, *args).astype(dtype)
    if dtype is np.float32:
        # The tile flushes these.
        got, expected = (np.where(abs(v) < tiny, v * 0, v) for v in (got, expected))
    is_ordinary = np.isfinite(expected) & (expected != 0)
    is_ordinary &= np.all([np.isfinite(each) & (each != 0) for each in args], axis=0)
    wrong = ~is_ordinary & ~np.isnan(expected) & (np.signbit(got) != np.signbit(expected))
    wrong |= ~is_ordinary & ~np.isclose(got, expected, 4 * np.finfo(dtype).eps, 0, equal_nan=True)
    assert not wrong.any(), [each[wrong][:5] for each in (*args, got, expected)]
    function, errors = _EXACT.get(name) or getattr(mpmath, name), np.zeros(len(got))
    with mpmath.workprec(80):
        for index in np.flatnonzero(is_ordinary):
            row, size = [float(each[index]) for each in args], abs(expected[index])
            exact = float(expected[index])
            if name not in ("erf", "erfc", "tanh") or abs(row[0]) < 30:
                exact = function(*map(mpmath.mpf, row)).real
            if name == "lgamma" and row[0] < 0:
                size = max(size, dtype(_LGAMMA_FLOOR))
            ulp = np.spacing(min(size, np.finfo(dtype).max / 2 * dtype(1.5)))
            errors[index] = abs(float(got[index]) - mpmath.mpf(exact)) / float(ulp)
    return np.nan_to_num(errors, nan=math.inf)


def evaluate(name, *args, result=None, supervisor=False, stored=None, **options):
    """Calls a routine on each row of its arguments, by the calling convention.

    With `stored`, a dtype, the routine also gets a pointer to one. Returns the results, or with
    `stored` both, and leaves the run in `evaluate.last`.
    """
    dtype, tiles = np.dtype(result or args[0].dtype), min(len(args[0]), 1472)
    rows = -(-len(args[0]) // tiles)
    table = np.zeros((rows * tiles, 10), np.uint32)
    lines, taken, column = [], {"m": 0, "a": 0}, 0
    spilled = 0
    for values in args:
        words = np.ascontiguousarray(values).view(np.uint32).reshape(len(values), -1)
        file = "a" if values.dtype == np.float32 and not supervisor else "m"
        for word in np.resize(words, (len(table), words.shape[1])).T:
            table[:, column] = word
            if file == "m" and taken["m"] == 4:
                lines += [f"ld32 $m4, $m7, $mzero, {column}", f"st32 $m4, $sp, $mzero, {spilled}"]
                spilled += 1
            else:
                lines.append(f"ld32 ${file}{taken[file]}, $m7, $mzero, {column}")
                taken[file] += 1
            column += 1
    if stored and taken["m"] == 4:
        lines += ["add $m4, $m7, 32", "st32 $m4, $sp, $mzero, 0"]
    elif stored:
        lines.append(f"add $m{taken['m']}, $m7, 32")
    lines.append(f"call $lr, {'__supervisor_' + name.removeprefix('__') if supervisor else name}")
    file = "a" if dtype == np.float32 and not supervisor else "m"
    lines += [f"st32 ${file}{w}, $m7, $mzero, {6 + w}" for w in range(dtype.itemsize // 4)]
    if supervisor:
        start = [".supervisor", "add $sp, $sp, -16", "st32 $lr, $sp, $mzero, 3", "mov $m7, $m0"]
        end = ["ld32 $lr, $sp, $mzero, 3", "add $sp, $sp, 16", "br $lr"]
    else:
        start, end = ["add $sp, $mworker_base, -8", "mov $m7, $mvertex_base"], ["exitz $mzero"]
    start += ["ld32 $m7, $m7, $mzero, 0", f"setzi $m8, {rows - 1}", "1:"]
    lines = [
        ".globl caller",
        "caller:",
        *start,
        *lines,
        "add $m7, $m7, 40",
        "brnzdec $m8, 1b",
        *end,
    ]
    evaluate.last = ipusim.run(
        ipusim.assemble(text="\n".join(lines)),
        "caller",
        state={"table": ipusim.sharded(table.reshape(tiles, -1))},
        tiles=tiles,
        kind="supervisor" if supervisor else "worker",
        **options,
    )
    table = evaluate.last["table"].reshape(-1, 10)[: len(args[0])]
    results = table[:, 6:8].copy().view(dtype)[:, 0]
    return (results, table[:, 8:].copy().view(stored)[:, 0]) if stored else results


def symbol(name, dtype):
    return name + "f" * (dtype is np.float32)


if __name__ == "__main__":
    np.seterr(all="ignore")
    for name, bounds in ULPS.items():
        for dtype, bound in zip((np.float32, np.float64), bounds, strict=True):
            if bound:
                args = arguments(name, dtype, 2000)
                errors = errors_in_ulp(name, evaluate(symbol(name, dtype), *args), args)
                evaluate(
                    symbol(name, dtype), *[dtype([1.7 if name == "acosh" else 0.7])] * len(args)
                )
                worst = [each[errors.argmax()].item() for each in args]
                turns = evaluate.last.cycles[0] // 6
                print(f"{symbol(name, dtype)}: {errors.max():.2f} ulp at {worst}; {turns} turns")
