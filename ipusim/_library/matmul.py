"""Describes the kernels that compute `x @ w.T` on one tile: shapes, vertex state and rough costs.

`_kernels/ops/product.h` gives the layouts of the three fields.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ipusim._abi.fields import InOut, Input, Output
from ipusim._base.arguments import check_dtype
from ipusim._base.arithmetic import ceil_div
from ipusim._base.fp8 import FORMAT_BITS, is_float, is_fp8
from ipusim._base.target import WORKERS, Target
from ipusim._library.checks import Checks
from ipusim._library.fp8 import require_fp8
from ipusim._library.kernel import (
    FLOAT16,
    FLOAT32,
    FLOATS,
    INTEGERS,
    NUMBERS,
    DType,
    Vertex,
    entry_name,
    word,
)

PANEL_BYTES = 32

# As far as a packed stride reaches: the longest row of x, and of the partial sums.
MAX_ROW_BYTES = 4096
_STRIDE_BITS = 10


class MatmulKernel(NamedTuple):
    """Describes the product kernel for one chip, operand dtype and dtype of partial sums.

    FP8 operands may have two formats. Then `operands` is that of x, and `weights` that of w.
    """

    target: Target
    operands: DType
    partials: DType
    weights: DType | None = None

    @classmethod
    def choose(cls, checks: Checks, target: Target, operands: Any, partials: Any) -> MatmulKernel:
        """Checks the user's dtypes, and returns the kernel for them."""
        if is_fp8(fp8 := check_dtype(operands)):
            require_fp8(checks, target, fp8)
            checks.dtype(partials, FLOATS)
            return cls(target, fp8, FLOAT16, fp8)  # The AMP unit has no other partials for FP8.
        operands, partials = checks.dtype(operands, NUMBERS), check_dtype(partials)
        if partials not in (FLOAT32, operands):
            choices = "float16 or float32" if operands == FLOAT16 else operands
            raise checks.error(f"{operands} needs {choices} partials, not {partials}")
        return cls(target, operands, operands if operands in INTEGERS else partials)

    @property
    def uses_amp(self) -> bool:
        """Returns whether the AMP unit multiplies. It takes floats only."""
        return is_float(self.operands)

    @property
    def result(self) -> DType:
        """Returns the dtype of a product, unless the user asks for another."""
        return FLOAT16 if is_fp8(self.operands) else self.operands

    @property
    def sets(self) -> int:
        """Counts the sets of AMP engines in use.

        No instruction drives both sets with halves in and floats out.
        """
        return self.target.amp_sets if self.result == self.partials else 1

    @property
    def depth(self) -> int:
        """Counts the elements in a panel of the summed axis."""
        return PANEL_BYTES // self.operands.itemsize

    @property
    def width(self) -> int:
        """Counts the columns in a group of the result."""
        return 8 * self.sets if self.uses_amp else 2

    @property
    def strip(self) -> int:
        """Counts the rows that the transposing kernel makes at a time."""
        return 8 // self.operands.itemsize

    @property
    def sum_unit(self) -> int:
        """Counts the partial sums that the summing kernel takes at a time."""
        return 4 if self.uses_amp else 1

    def product_vertex(
        self,
        x: Any,
        w: Any,
        out: Any,
        shape: tuple[int, int, int, int],
        *,
        x_in_panels: bool = False,
        accumulate: bool = False,
    ) -> Vertex:
        """Returns the vertex for a block of `shape` (batch, m, k, n), in whole panels and groups.

        The three fields are arrays, tensors or regions. x is row-major unless `x_in_panels`.
        """
        batches, rows, summed, columns = shape
        panels, words = summed // self.depth, PANEL_BYTES // 8
        row_stride, panel_stride = (words, words * rows) if x_in_panels else (words * panels, words)
        out_words, group_words = (n * self.partials.itemsize // 8 for n in (columns, self.width))
        strides = (row_stride - words + 1) | (out_words - group_words + 1) << _STRIDE_BITS
        amp = self.uses_amp
        state = {
            "x": Input(x),
            "w": Input(w, align=16, interleaved=amp),
            "out": (InOut if accumulate else Output)(
                out, interleaved=amp, apart=("x",) if amp else ()
            ),
            "batches": np.uint32(batches),
            "rows": np.uint32(rows),
            "panels": np.uint32(panels),
            "groups": np.uint32(columns // self.width),
            "row_stride": np.uint32(row_stride),
            "panel_stride": np.uint32(panel_stride),
            "accumulate": np.uint32(accumulate),
            "share": np.uint32(ceil_div(rows, WORKERS)),
            "x_row_bytes": np.uint32(8 * row_stride),
            "panel_bytes": np.uint32(8 * panel_stride),
            "out_row_bytes": np.uint32(8 * out_words),
            "packed_strides": np.uint32(strides),
        }
        if not amp:
            return Vertex("product_int.S", entry_name("product", "int32"), state)
        entry = entry_name("product", self.operands, self.partials)
        defines = {
            "NAME": entry,
            "INPUT_BYTES": self.operands.itemsize,
            "PARTIAL_BYTES": self.partials.itemsize,
            "SETS": self.sets,
        }
        if self.weights is not None:
            entry = entry_name("product", self.operands, self.weights)
            formats = FORMAT_BITS[self.operands.name] << 1 | FORMAT_BITS[self.weights.name]
            defines |= {"NAME": entry, "FORMATS": formats}
        return Vertex("product.S", entry, state, defines, kind="supervisor")

    def transpose_vertex(self, source: Any, out: Any, rows: Any) -> Vertex:
        """Returns the vertex that turns [depth, rows] into [rows, depth], in whole strips."""
        state = {"in": Input(source), "out": Output(out), "strips": word(rows // self.strip)}
        return Vertex(
            "transpose.S", entry_name("transpose_panel", 8 * self.operands.itemsize), state
        )

    def sum_vertex(self, terms: Any, out: Any, dtype: DType, parts: int, length: Any) -> Vertex:
        """Returns the vertex that adds `parts` lists of `length` partial sums, giving `dtype`."""
        types = (self.partials, dtype) if self.uses_amp else ("int32", "int32")
        state = {
            "in": Input(terms),
            "out": Output(out),
            "parts": word(parts),
            "units": word(length // self.sum_unit),
        }
        return Vertex("sum_partials.S", entry_name("sum_partials", *types), state)

    def estimate(self, batches: Any, rows: Any, summed: Any, columns: Any) -> Any:
        """Estimates the cycles of blocks of these sizes. The estimate only guides the planner."""
        share, panels = ceil_div(rows, WORKERS), summed // self.depth
        if not self.uses_amp:
            return WORKERS * batches * share * (columns * (32 * panels + 22) + 15)
        phases = 2 * self.result.itemsize
        streaming = WORKERS * (phases * (share + 2) + 7)
        loading = 16 * self.sets + 27
        return batches * (100 + panels * (columns // self.width) * (streaming + loading))

    def estimate_sum(self, parts: Any, elements: Any) -> Any:
        """Estimates the cycles to add up `parts` lists of partial sums."""
        turns = parts + 6 if self.partials == FLOAT16 else 2 * parts + 6
        return elements // self.sum_unit * turns
