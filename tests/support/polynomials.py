"""Derives libm's coefficients: `python -m tests.support.polynomials` rewrites their file.

Each polynomial interpolates its function at Chebyshev nodes, in 60 digits. It has the fewest terms
that keep its error, times its weight in the result, under an eighth of the type's epsilon.
"""

import textwrap
from pathlib import Path

import mpmath as mp
import numpy as np

import ipusim

PATH = Path(ipusim.__file__).parent / "_toolchain/libc/coefficients.py"
TWO_OVER_PI_PLACES = 1184


def odd_tail(function):
    """Returns P, where function(x) = x + x^3 P(x^2)."""
    return lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def scaled_erfc(t):
    x = 2 * (1 + t) / (1 - t)
    return (x + 2) * mp.erfc(x) * mp.exp(x * x)


def stirling(z):
    x = 1 / mp.sqrt(z)
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


# The name, the bits of the types, the function, its interval, and its weight.
FITS = [
    ("expm1", (32, 64), lambda x: (mp.expm1(x) - x) / x**2, (-0.7, 0.701), 1),
    ("asin", (32, 64), odd_tail(mp.asin), (0, 0.25), 0.5),
    ("atan", (32, 64), odd_tail(mp.atan), (0, 1), 1),
    ("erf", (32, 64), lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, (0, 1), 1),
    ("erfc", (32,), scaled_erfc, (-0.6, 0.67), 1),
    ("erfc", (64,), scaled_erfc, (-0.6, 0.864), 1),
    ("lgamma", (32, 64), lambda x: mp.loggamma(2 + x) / x, (-0.5, 0.501), 2),
    ("stirling", (32, 64), stirling, (0, 1 / 64), 1 / 64),
    ("atanh", (64,), lambda z: (3 * odd_tail(mp.atanh)(z) - 1) / z, (0, 0.0295), 1),
    ("sin", (64,), odd_tail(mp.sin), (0, 0.617), 1),
    ("cos", (64,), lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2, (0, 0.617), 1),
]


def fit(function, interval, terms):
    """Returns the coefficients, the highest first, and the largest error."""
    low, high = map(mp.mpf, interval)

    def nodes(count):
        cosines = (mp.cospi((k + mp.mpf(0.5)) / count) for k in range(count))
        return [(low + high + (high - low) * cosine) / 2 for cosine in cosines]

    powers = mp.matrix([[x**k for k in reversed(range(terms))] for x in nodes(terms)])
    found = list(mp.lu_solve(powers, [function(x) for x in nodes(terms)]))
    errors = (sum(c * x**k for k, c in enumerate(found[::-1])) - function(x) for x in nodes(64))
    return found, max(map(abs, errors))


def module_text():
    lines = [
        '"""Coefficients, the highest first. `python -m tests.support.polynomials` writes this."""',
        "",
        "# fmt: off",
        "POLYNOMIALS: dict[tuple[str, int], tuple[float, ...]] = {",
    ]
    for name, widths, function, interval, weight in FITS:
        for bits in widths:
            dtype = np.dtype(f"f{bits // 8}").type
            with mp.workdps(60):
                fits = (fit(function, interval, terms) for terms in range(2, 40))
                found = next(c for c, error in fits if error * weight < np.finfo(dtype).eps / 8)
            numbers = " ".join(str(dtype(float(each))) + "," for each in found)
            lines += [f'    ("{name}", {bits}): (', *indented(numbers, 8), "    ),"]
    with mp.workprec(2 * TWO_OVER_PI_PLACES):
        digits = f"{int(mp.ldexp(2 / mp.pi, TWO_OVER_PI_PLACES)):x}"
    lines += ["}", "# fmt: on", "", f"TWO_OVER_PI_PLACES = {TWO_OVER_PI_PLACES}"]
    lines += ["TWO_OVER_PI = int(", *(f'    "{part}"' for part in textwrap.wrap(digits, 74))]
    return "\n".join([*lines[:-1], lines[-1] + ",", "    16,", ")", ""])


def indented(text, spaces):
    return textwrap.wrap(text, 100, initial_indent=" " * spaces, subsequent_indent=" " * spaces)


if __name__ == "__main__":
    PATH.write_text(module_text())
