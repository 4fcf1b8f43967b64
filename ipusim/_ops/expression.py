"""Turns a user's Python expression over tensors into one vertex."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ipusim._base.text import suggestion
from ipusim._library.checks import Checks, dtype_of_numbers, either, is_number
from ipusim._library.compiled import constant, convert, dtype_of, spread
from ipusim._library.functions import FUNCTIONS, integer_power
from ipusim._library.fused import FusedKernel
from ipusim._library.kernel import BOOL, EVERY_DTYPE, DType
from ipusim._ops.context import OpContext
from ipusim._toolchain.codegen.tracing import Traced, where
from ipusim.graph import Graph, Sequence, Tensor

_MAX_MULTIPLIED_POWER = 64


def map(
    graph: Graph,
    function: Callable[..., Any],
    operands: Any,
    program: Sequence,
    name: str = "",
    *,
    out: Tensor | None = None,
) -> Any:
    """Computes `function(*operands)`, element by element, in one vertex.

    The function gets stand-ins that take Python's operators, NumPy's element-wise functions and
    `astype`. If it returns a tuple, so does this. `out` takes the first result.
    """
    op = OpContext("map", graph, program, name)
    if not callable(function):
        raise op.error(f"the function must be callable, as in lambda a, b: a + b, not {function!r}")
    given = list(operands) if isinstance(operands, list | tuple) else [operands]
    tensors = [op.tensor(each) for each in given if not is_number(each)]
    if not tensors:
        raise op.error("at least one operand must be a Tensor")
    traced = _TracedFunction(op, function, given)
    dtypes = FusedKernel.of(traced, [each.dtype for each in tensors]).results
    out = op.output(out, dtypes[0], op.result_shape(tensors, out))
    results = op.fuse("map", traced, *tensors, out=out)
    return tuple(results) if traced.gives_tuple else results[0]


class _TracedFunction:
    """Calls the user's function with an `Element` for each tensor, and the numbers as they are."""

    def __init__(self, checks: Checks, function: Callable[..., Any], operands: list[Any]) -> None:
        self._checks, self._function, self._operands = checks, function, operands
        self.gives_tuple = False

    def __call__(self, *values: Traced) -> list[Traced]:
        call = _Call(self._checks, values[0].type.count)
        elements = (Element(call, value) for value in values)
        returned = self._function(*(n if is_number(n) else next(elements) for n in self._operands))
        self.gives_tuple = isinstance(returned, tuple | list)
        results = returned if self.gives_tuple else [returned]
        if not results or not all(isinstance(each, Element) for each in results):
            raise self._checks.error(
                f"the function must return what it computes from the tensors, not {returned!r}"
            )
        return [call.traced(each) for each in results]


class _Call:
    """Checks and traces the steps of one call of the user's function."""

    def __init__(self, checks: Checks, lanes: int) -> None:
        self.checks, self._lanes = checks, lanes

    def apply(self, name: str, *operands: Any) -> Element:
        """Traces one of `FUNCTIONS`."""
        if name not in FUNCTIONS:
            raise self.checks.error(
                f"the tiles have no function {name}{suggestion(name, FUNCTIONS)}"
            )
        if name == "power" and is_number(operands[1]):
            base, exponent = operands
            if exponent in range(1, _MAX_MULTIPLIED_POWER + 1) and base.dtype != BOOL:
                return Element(self, integer_power(self.traced(base), int(exponent)))
        body, dtypes = FUNCTIONS[name]
        dtype = self._common_dtype(operands)
        if dtype not in dtypes:
            raise self.checks.error(f"{name} takes {either(dtypes)}, not {dtype}; use astype")
        return Element(self, body(*(self._as(each, dtype) for each in operands)))

    def where(self, condition: Any, *choices: Any) -> Element:
        if len(choices) != 2:
            raise self.checks.error("np.where needs a condition and two choices")
        dtype = self._common_dtype(choices)
        chosen = (self._as(each, dtype) for each in choices)
        return Element(self, where(self._as(condition, BOOL), *chosen))

    def clip(self, x: Any, low: Any, high: Any) -> Any:
        x = x if low is None else self.apply("maximum", x, low)
        return x if high is None else self.apply("minimum", x, high)

    def traced(self, element: Element) -> Traced:
        if element._call is not self:
            raise self.checks.error("the function kept a value from an earlier call of it")
        return element._value

    def _common_dtype(self, operands: tuple[Any, ...]) -> DType:
        """Returns the one dtype of the elements. Only Booleans and numbers are converted."""
        for each in operands:
            if not isinstance(each, Element) and not is_number(each):
                raise self.checks.error(
                    f"the function uses a {type(each).__name__}; it may use only numbers, and the"
                    " tensors that are listed as its operands"
                )
        dtypes = {each.dtype for each in operands if isinstance(each, Element)} - {BOOL}
        if len(dtypes) > 1:
            listed = " and ".join(sorted(dtype.name for dtype in dtypes))
            raise self.checks.error(f"the function mixes {listed}; convert one with astype")
        return dtypes.pop() if dtypes else dtype_of_numbers([True, *filter(is_number, operands)])

    def _as(self, operand: Any, dtype: DType) -> Traced:
        if isinstance(operand, Element):
            return convert(self.traced(operand), dtype)
        return spread(constant(self.checks.scalar(operand, dtype, "the number")), self._lanes)


class Element(NDArrayOperatorsMixin):
    """Stands for any one element of a tensor, while the function of an `ops.map` is compiled."""

    def __init__(self, call: _Call, value: Traced) -> None:
        self._call, self._value = call, value

    @property
    def dtype(self) -> DType:
        return dtype_of(self._value)

    def astype(self, dtype: Any) -> Element:
        """Converts as `ops.cast` does."""
        call = self._call
        return Element(call, convert(call.traced(self), call.checks.dtype(dtype, EVERY_DTYPE)))

    def clip(self, low: Any = None, high: Any = None) -> Any:
        """Limits the element as `np.clip` does."""
        return self._call.clip(self, low, high)

    def __repr__(self) -> str:
        return f"<an element of {self.dtype}>"

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Element:
        # `a += b` gives `a` as `out`, and then binds the name to the result.
        if options.get("out", [None])[0] is operands[0]:
            del options["out"]
        if method != "__call__" or options:
            raise self._call.checks.error(f"call {ufunc.__name__} with its operands alone")
        return self._call.apply(ufunc.__name__, *operands)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        if function is np.where:
            return self._call.where(*operands)
        if function is np.clip and len(operands) == 3 and not options:
            return self._call.clip(*operands)
        if function is np.round and len(operands) == 1 and not options:
            return self._call.apply("rint", self)
        raise self._call.checks.error(
            f"np.{function.__name__} has no such form here; the function sees one element at a time"
        )

    def __getattr__(self, name: str) -> Callable[..., Element]:
        if name not in FUNCTIONS:
            raise AttributeError(f"an element has no {name!r}{suggestion(name, FUNCTIONS)}")
        return partial(self._call.apply, name, self)

    def __bool__(self) -> bool:
        raise self._call.checks.error(
            "an element has no value while the graph is built; for if, and, or, max and min use"
            " np.where, &, |, np.maximum and np.minimum"
        )

    def __float__(self) -> float:
        raise self._call.checks.error(
            "an element has no value while the graph is built; use np.exp and the like, not math's"
        )
