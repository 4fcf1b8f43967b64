"""Legalisation: leaves only the types and operations that the tile has.

Afterwards an integer is an i32, which lives in a $m register. One that stood for a narrower type
has zeros above it. Floats, and vectors of them of up to 64 bits, live in $a registers, and a half
lies in both lanes of its register, so that no lane holds junk. These operations come in:

- `part` takes some words of a vector, from the word that its second argument gives, and `combine`
  joins parts. `half_lane` takes one half of a pair, and `pack_halves` joins two.
- `and`, `andc`, `or` and `not` work on floats too, and `bitcast` from a half gives both lanes.
- `extend` copies the sign of as many low bits as its second argument gives.
- `load8`, `load16`, `store8` and `store16` move narrow integers.
"""

from __future__ import annotations

from ipusim._toolchain.codegen.ir import Function
from ipusim._toolchain.codegen.legalise.aggregates import split_aggregates
from ipusim._toolchain.codegen.legalise.expansions import expand_integer_operations
from ipusim._toolchain.codegen.legalise.floats import lower_floats
from ipusim._toolchain.codegen.legalise.integers import split_integers
from ipusim._toolchain.codegen.legalise.libm import expand_float_operations
from ipusim._toolchain.codegen.legalise.memory import lower_accesses
from ipusim._toolchain.codegen.legalise.register_files import choose_register_files
from ipusim._toolchain.codegen.legalise.soft_floats import soften_floats
from ipusim._toolchain.codegen.legalise.vectors import split_vectors


def legalise(function: Function) -> None:
    """Runs the steps, each of which may emit what a later one takes away."""
    split_aggregates(function)
    split_vectors(function)
    expand_float_operations(function)
    soften_floats(function)
    lower_floats(function)
    expand_integer_operations(function)
    choose_register_files(function)
    split_integers(function)
    lower_accesses(function)
