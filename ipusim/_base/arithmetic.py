"""Integer rounding, for Python's integers and for NumPy's arrays of them."""

from __future__ import annotations

from typing import Any, overload


@overload
def ceil_div(dividend: int, divisor: int) -> int: ...
@overload
def ceil_div(dividend: Any, divisor: Any) -> Any: ...
def ceil_div(dividend: Any, divisor: Any) -> Any:
    """Divides, and rounds the quotient up."""
    return -(-dividend // divisor)


@overload
def round_up(value: int, multiple: int) -> int: ...
@overload
def round_up(value: Any, multiple: Any) -> Any: ...
def round_up(value: Any, multiple: Any) -> Any:
    """Returns the least multiple of `multiple` that is not below `value`."""
    return ceil_div(value, multiple) * multiple
