"""The functions of <cstdlib> that divide, sort and search."""

from __future__ import annotations

from ipusim._toolchain.codegen.tracing import (
    Local,
    Traced,
    builder,
    constant,
    give_back,
    load,
    loop,
    repeat,
    store,
    when,
    where,
)
from ipusim._toolchain.codegen.types import I8, I32, I64


def div(dividend: Traced, divisor: Traced) -> Traced:
    """Returns a struct of two words, which passes as one integer."""
    quotient, remainder = (
        each.unsigned.to(I64) for each in (dividend / divisor, dividend % divisor)
    )
    return quotient | remainder << 32


def lldiv(result: Traced, dividend: Traced, divisor: Traced) -> None:
    store(result, dividend / divisor)
    store(result + 8, dividend % divisor)


def bsearch(key: Traced, base: Traced, count: Traced, size: Traced, compare: Traced) -> Traced:
    low, high = Local(constant(I32, 0)), Local(count)
    with loop() as halving:
        halving.leave_if(low == high)
        middle = (low + high) >> 1
        order = _order(compare, key, base + middle * size)
        with when(order == 0):
            give_back(base + middle * size)
        low.set(where(order > 0, middle + 1, low))
        high.set(where(order < 0, middle, high))
    return constant(I32, 0)


def qsort(base: Traced, count: Traced, size: Traced, compare: Traced) -> None:
    """Is a Shell sort, which needs no recursion and so little stack."""
    gap = Local(count)
    with loop() as passes:
        passes.leave_if(gap <= 1)
        gap.set((gap + 1) / 3)
        stride = gap * size
        with repeat(count - gap) as index:
            earlier = Local(base + index * size)
            with loop() as sinking:
                sinking.leave_if(_order(compare, earlier, earlier + stride) <= 0)
                _swap(earlier, earlier + stride, size)
                earlier.set(earlier - stride)
                sinking.leave_if(earlier < base)


def _order(compare: Traced, first: Traced, second: Traced) -> Traced:
    args = [compare.value, first.value, second.value]
    return Traced(builder().append("call", [I32], args).result)


def _swap(first: Traced, second: Traced, size: Traced) -> None:
    with repeat(size) as index:
        kept = load(I8, first + index)
        store(first + index, load(I8, second + index))
        store(second + index, kept)
