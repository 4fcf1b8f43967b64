"""<cmath> from C++, whichever of instruction, expansion or routine each name becomes."""

import math

import numpy as np
import pytest

from tests.support.cpp_bodies import run_checked, write_vertex
from tests.support.libm import host

X, Y = 0.625, -2.75
UNARY = """acos asin atan cos sin tan asinh atanh cosh sinh tanh exp exp2 expm1 log log10 log1p log2
    logb cbrt fabs sqrt erf erfc lgamma tgamma ceil floor nearbyint rint round trunc"""
BINARY = "atan2 hypot pow fmod remainder copysign fdim fmax fmin"
CALLS = {
    **{f"{name}(x)": (name, X) for name in UNARY.split()},
    **{f"{name}(x, y)": (name, X, Y) for name in BINARY.split()},
    "acosh(-y)": ("acosh", -Y),
    "fma(x, y, x)": ("fma", X, Y, X),
}
OTHERS = {
    "ldexp(x, std::ilogb(y))": 2 * X,
    "scalbn(x, std::lround(y))": X / 8,
    "scalbln(x, std::lrint(x))": 2 * X,
    "llround(y) + std::llrint(x)": -2,
    "frexp(y, &n); *out++ = n": [Y / 4, 2],
    "modf(y, &whole); *out++ = whole": [-0.75, -2],
    "remquo(y, x, &n); *out++ = n": [math.remainder(Y, X), -4],
    "nextafter(x, y) < x": 1,
    "nexttoward(x, 1.0L) > x": 1,
    'isnan(std::nan("") + x) + std::signbit(y) + (std::fpclassify(y) == FP_NORMAL)': 3,
}


@pytest.mark.parametrize("base", ["Vertex", "SupervisorVertex"])
@pytest.mark.parametrize(("type", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_every_function(base, type, dtype, tmp_path):
    expected = [host(name, *(np.array([each]) for each in args)) for name, *args in CALLS.values()]
    expected = np.hstack([*expected, *OTHERS.values()])
    fields = f"Input<Vector<{type}>> given; Output<Vector<{type}>> results;"
    body = f"{type} x = given[0], y = given[1], whole, *out = results.data(); int n;"
    body += "".join(f"\n*out++ = std::{call};" for call in (*CALLS, *OTHERS))
    path = write_vertex(tmp_path, fields, body, "#include <cmath>", base)
    result = run_checked(path, {"given": dtype([X, Y]), "results": np.zeros(len(expected), dtype)})
    np.testing.assert_allclose(result["results"], expected, rtol=8 * np.finfo(dtype).eps)
