"""A second tile, written from the Tile Vertex ISA manual in NumPy, gfloat and mpmath.

It shares nothing with the C core but the operand lists of the table. Every array has one column for
each test case; the rows are an operand's words, or its lanes.
"""

from tests.support.reference_tile import (
    accumulators,
    amp,
    control,
    floats,
    fp8,
    generator,
    integers,
    memory,
)
from tests.support.reference_tile.machine import BEHAVIOURS, Cases

__all__ = [
    "BEHAVIOURS",
    "Cases",
    "accumulators",
    "amp",
    "control",
    "floats",
    "fp8",
    "generator",
    "integers",
    "memory",
]
