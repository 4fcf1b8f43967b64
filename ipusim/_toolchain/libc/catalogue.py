"""Names every routine, gives its parameters, and says how each context computes it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial, reduce
from operator import add, or_
from typing import NamedTuple

from ipusim._abi.routines import supervisor_name
from ipusim._toolchain.codegen.tracing import (
    Traced,
    apply,
    call,
    constant,
    from_lanes,
    give_back,
    store,
    when,
)
from ipusim._toolchain.codegen.types import F16, F16X2, F16X4, F32, F32X2, F64, I32, I64, Type
from ipusim._toolchain.libc import characters, doubles, elementary, exact, special, stdlib, strings
from ipusim._toolchain.libc.formats import is_nan

Body = Callable[..., Traced | None]


class Routine(NamedTuple):
    """What to trace for one symbol."""

    parameters: Sequence[Type]
    body: Body
    is_supervisor: bool = False
    is_marked: bool = True  # A routine that only calls another leaves the mark to that one.


def _passing_nans(body: Body) -> Body:
    """Returns a NaN at once for a NaN, so that no comparison raises a flag for a quiet one."""

    def guarded(*args: Traced) -> Traced | None:
        with when(reduce(or_, map(is_nan, args))):
            give_back(reduce(add, args))
        return body(*args)

    return guarded


def _sincos(x: Traced, sine_address: Traced, cosine_address: Traced) -> None:
    store(sine_address, apply("sin", x), exact.POINTER_ALIGNMENT)
    store(cosine_address, apply("cos", x), exact.POINTER_ALIGNMENT)


# In a signature, `f` is the function's own float type, `d` a double, and `i` a word.
# These have one body for floats and doubles.
_GENERIC: dict[str, tuple[str, Body]] = {
    **{
        body.__name__: ("f", _passing_nans(body))
        for body in (
            *(elementary.asin, elementary.acos, elementary.atan, elementary.cbrt),
            *(elementary.sinh, elementary.cosh, elementary.expm1, elementary.log1p),
            *(elementary.asinh, elementary.acosh, elementary.atanh),
            *(special.erf, special.erfc, special.tgamma, special.lgamma),
        )
    },
    "atan2": ("ff", _passing_nans(elementary.atan2)),
    "hypot": ("ff", elementary.hypot),
    "exp10": ("f", partial(apply, "pow", 10)),
    "sincos": ("fii", _sincos),
    "fabs": ("f", abs),
    "copysign": ("ff", partial(apply, "copysign")),
    "fdim": ("ff", _passing_nans(exact.fdim)),
    "remainder": ("ff", exact.remainder),
    "remquo": ("ffi", exact.remquo),
    "modf": ("fi", exact.modf),
    "frexp": ("fi", exact.frexp),
    "ldexp": ("fi", exact.ldexp),
    "scalbn": ("fi", exact.ldexp),
    "scalbln": ("fi", exact.ldexp),
    "logb": ("f", exact.logb),
    "ilogb": ("f", exact.ilogb),
    "nextafter": ("ff", _passing_nans(exact.nextafter)),
    "nexttoward": ("fd", exact.nexttoward),
    "lround": ("f", lambda x: apply("round", x).to(I32)),
    "llround": ("f", lambda x: apply("round", x).to(I64)),
    "lrint": ("f", lambda x: apply("rint", x).to(I32)),
    "llrint": ("f", lambda x: apply("rint", x).to(I64)),
}
# A worker has these for floats already: as this operation of the IR, or else in assembly.
_BASIC: dict[str, tuple[str, Body, str | None]] = {
    "sqrt": ("f", exact.sqrt, "sqrt"),
    "exp": ("f", _passing_nans(doubles.exp), "exp"),
    "exp2": ("f", _passing_nans(doubles.exp2), "exp2"),
    "log": ("f", doubles.log, "log"),
    "log2": ("f", doubles.log2, "log2"),
    "tanh": ("f", doubles.tanh, "tanh"),
    "trunc": ("f", exact.trunc, "ftrunc"),
    "floor": ("f", exact.floor, "floor"),
    "ceil": ("f", exact.ceil, "ceil"),
    "round": ("f", exact.round_half_away, "round"),
    "rint": ("f", exact.rint, "rint"),
    "nearbyint": ("f", exact.rint, "rint"),
    "fmin": ("ff", exact.fmin, "minnum"),
    "fmax": ("ff", exact.fmax, "maxnum"),
    "log10": ("f", doubles.log10, None),
    "sin": ("f", doubles.sin, None),
    "cos": ("f", doubles.cos, None),
    "tan": ("f", doubles.tan, None),
    "pow": ("ff", doubles.power, None),
    "fmod": ("ff", exact.fmod, None),
    "fma": ("fff", exact.fma, None),
}
_INTEGER_RESULTS = ("ilogb", "lround", "llround", "lrint", "llrint")
_LANE_PREFIXES = {"half": F16, "half2": F16X2, "half4": F16X4, "float2": F32X2}

_STRINGS: tuple[Body, ...] = (
    *(strings.memcmp, strings.memchr, strings.strlen, strings.strnlen, strings.strcmp),
    *(strings.strncmp, strings.strchr, strings.strrchr, strings.strstr, strings.strspn),
    *(strings.strcspn, strings.strpbrk, strings.stpcpy, strings.strcpy, strings.strncpy),
    *(strings.strcat, strings.strncat),
)


@cache
def routines() -> dict[str, Routine]:
    """Returns every routine by its symbol."""
    found = {}
    for name, routine in (*_libm(), *_compiler_support(), *_string_functions(), *_utilities()):
        found[name] = routine
        found[supervisor_name(name)] = routine._replace(is_supervisor=True)
    return found | dict(_basic_for_floats()) | dict(_lane_by_lane())


def _parameters(signature: str, type: Type) -> list[Type]:
    return [{"f": type, "d": F64, "i": I32}[letter] for letter in signature]


def _libm() -> Iterator[tuple[str, Routine]]:
    # A long double is a double.
    for suffix, type in (("f", F32), ("", F64), ("l", F64)):
        for name, (signature, body) in _GENERIC.items():
            yield name + suffix, Routine(_parameters(signature, type), body)
        yield f"nan{suffix}", Routine([I32], partial(_quiet_nan, type))
    for name, (signature, body, _) in _BASIC.items():
        for suffix in ("", "l"):
            yield name + suffix, Routine(_parameters(signature, F64), body)


def _quiet_nan(type: Type, payload: Traced) -> Traced:
    return constant(type, math.nan)


def _basic_for_floats() -> Iterator[tuple[str, Routine]]:
    for name, (signature, body, op) in _BASIC.items():
        parameters = _parameters(signature, F32)
        if op:
            yield f"{name}f", Routine(parameters, partial(apply, op))
        # Only `fma` would come out wrong if it were rounded to a double first.
        soft = body if name == "fma" else partial(_through, name, F64)
        yield supervisor_name(f"{name}f"), Routine(parameters, soft, is_supervisor=True)
    yield supervisor_name("__powisf2"), Routine([F32, I32], exact.powi, is_supervisor=True)


def _lane_by_lane() -> Iterator[tuple[str, Routine]]:
    signatures = {name: entry[0] for name, entry in (_GENERIC | _BASIC).items()}
    for name, signature in signatures.items():
        if set(signature) == {"f"} and name not in _INTEGER_RESULTS:
            for prefix, type in _LANE_PREFIXES.items():
                body = partial(_through, f"{name}f", F32)
                yield f"{prefix}_{name}", Routine([type] * len(signature), body, is_marked=False)


def _through(name: str, type: Type, *args: Traced) -> Traced:
    """Calls the routine for another float type on each lane, and rounds what it gives."""
    rows = zip(*(each.lanes() for each in args), strict=True)
    results = [call(name, type, *(lane.to(type) for lane in row)) for row in rows]
    return from_lanes(results).to(args[0].type.scalar)


def _compiler_support() -> Iterator[tuple[str, Routine]]:
    for mode, type in (("sf", F32), ("df", F64)):
        yield f"__floatdi{mode}", Routine([I64], partial(exact.from_signed, type))
        yield f"__floatundi{mode}", Routine([I64], partial(exact.from_unsigned, type))
        yield f"__fix{mode}di", Routine([type], exact.to_integer)
        yield f"__fixuns{mode}di", Routine([type], exact.to_integer)
    yield "__truncdfhf2", Routine([F64], partial(exact.narrowed_bits, F16))
    yield "__powidf2", Routine([F64, I32], exact.powi)


def _string_functions() -> Iterator[tuple[str, Routine]]:
    for body in _STRINGS:
        yield body.__name__, Routine([I32] * body.__code__.co_argcount, body)
    yield "bcmp", Routine([I32] * 3, strings.memcmp)


def _utilities() -> Iterator[tuple[str, Routine]]:
    for name, function in characters.FUNCTIONS.items():
        yield name, Routine([I32], function)
    for prefix, type in (("", I32), ("l", I32), ("ll", I64)):
        yield f"{prefix}abs", Routine([type], abs)
    for name in ("div", "ldiv"):
        yield name, Routine([I32] * 2, stdlib.div)
    yield "lldiv", Routine([I32, I64, I64], stdlib.lldiv)
    yield "bsearch", Routine([I32] * 5, stdlib.bsearch)
    yield "qsort", Routine([I32] * 4, stdlib.qsort)
