"""Multiplies matrices on the AMP unit."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ipusim._base.arguments import check_count
from ipusim._base.errors import OutOfMemory
from ipusim._base.log import log
from ipusim._graph.ir.runs import Integers
from ipusim._graph.ir.tensor import label_of
from ipusim._graph.ir.tiling import (
    bytes_by_tile,
    target_of,
)
from ipusim._library.checks import Checks, is_number
from ipusim._library.kernel import FLOAT32, NUMBERS, DType
from ipusim._library.matmul import MatmulKernel
from ipusim._ops.context import OpContext
from ipusim._ops.fp8 import fp8_tensor
from ipusim._ops.matmul_operands import MatrixOperand
from ipusim._ops.matmul_passes import Product
from ipusim._ops.matmul_plan import MatmulDims, MatmulPlan, Problem, best_plans, check_plan
from ipusim.graph import Graph, Program, Sequence, Tensor

MEMORY_SHARE = 0.6

# Each interval of an operand becomes a message, and takes some hundred bytes of the host's memory.
MAX_MESSAGES = 2**24


def matmul(
    graph: Graph,
    a: Tensor,
    b: Tensor,
    program: Sequence,
    name: str = "",
    *,
    partials: Any = np.float32,
    dtype: Any = None,
    plan: MatmulPlan | None = None,
    memory: float = MEMORY_SHARE,
) -> Tensor:
    """Computes `a @ b`, with NumPy's rules for vectors and for batches.

    partials: the type in which halves are summed; float16 is faster and less exact.
        FP8 is always summed in float16.
    dtype: of the result; the operands' unless told, or float32 from halves. FP8 gives halves.
    plan: how to split the work, in place of the planner's choice.
    memory: the share of each tile's memory that the planner may use for scratch.
    """
    op = OpContext("matmul", graph, program, name)
    options = MatmulOptions.check(op, a, b, partials, dtype, plan, memory)
    if not a.ndim or not b.ndim:
        raise op.error(f"{a!r} @ {b!r}: to scale by a scalar, use ops.mul")
    left, right = a if a.ndim > 1 else a[None], b if b.ndim > 1 else b[:, None]
    (m, k), (summed, n) = left.shape[-2:], right.shape[-2:]
    if k != summed:
        raise op.error(f"{a!r} @ {b!r}: the summed lengths {k} and {summed} differ")
    try:
        batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    except ValueError:
        raise op.error(f"{a!r} @ {b!r}: the batch axes do not broadcast") from None

    if math.prod(right.shape[:-2]) == 1:  # With one b for the whole batch, a is one tall matrix.
        x, w = MatrixOperand.of(left, 0), MatrixOperand.of(right.reshape(k, n).T, 0)
    else:
        axes = len(batch)
        x = MatrixOperand.of(left.broadcast_to((*batch, m, k)), axes)
        swapped = right.broadcast_to((*batch, k, n)).transpose(*range(axes), axes + 1, axes)
        w = MatrixOperand.of(swapped, axes)
    rows = [m] if a.ndim > 1 else []
    columns = [n] if b.ndim > 1 else []
    return multiply(op, x, w, options).reshape(*batch, *rows, *columns)


def matmul_plans(
    graph: Graph,
    dtype: Any,
    m: int,
    k: int,
    n: int,
    *,
    batch: int = 1,
    partials: Any = np.float32,
    memory: float = MEMORY_SHARE,
    count: int = 8,
) -> list[MatmulPlan]:
    """Returns up to `count` plans for row-major [batch, m, k] @ [batch, k, n], best first."""
    checks = Checks("ops.matmul_plans")
    if not isinstance(graph, Graph):
        raise checks.error(f"the first argument must be a Graph, not {type(graph).__name__}")
    kernel = MatmulKernel.choose(checks, target_of(graph), dtype, partials)
    given = {"batch": batch, "m": m, "k": k, "n": n, "count": count}
    batch, m, k, n, count = (
        check_count(value, f"{checks.label}: {key}", 1) for key, value in given.items()
    )
    problem = _problem(graph, kernel, (batch, m, k, n), (k == 1 < m, n > 1))
    _require_room(checks, problem, batch * max(m * n, k * n) * kernel.operands.itemsize)
    held = batch * (m + n) * k * kernel.operands.itemsize // graph.num_tiles
    return best_plans(problem, _check_memory(checks, memory), held, count)


class MatmulOptions(NamedTuple):
    """Holds the checked keywords that `matmul` and `conv2d` share."""

    kernel: MatmulKernel
    dtype: DType
    plan: MatmulPlan | None
    memory: float

    @classmethod
    def check(
        cls, op: OpContext, a: Tensor, b: Tensor, partials: Any, dtype: Any, plan: Any, memory: Any
    ) -> MatmulOptions:
        """Checks the operands' dtypes and the keywords, and chooses the kernel."""
        are_fp8 = op.operation == "matmul" and all(fp8_tensor(op, t) is not None for t in (a, b))
        if not are_fp8:
            op.tensor(b, [op.tensor(a, NUMBERS).dtype])
        kernel = MatmulKernel.choose(op, op.target, a.dtype, partials)
        if are_fp8:
            kernel = kernel._replace(weights=b.dtype)
        results = dict.fromkeys([kernel.result, FLOAT32 if kernel.uses_amp else a.dtype])
        dtype = kernel.result if dtype is None else op.dtype(dtype, results)
        if plan is not None and not isinstance(plan, MatmulPlan):
            raise op.error(f"plan must be a MatmulPlan, not {type(plan).__name__}")
        return cls(kernel, dtype, plan, _check_memory(op, memory))


def multiply(
    op: OpContext, x: MatrixOperand, w: MatrixOperand, options: MatmulOptions, *before: Program
) -> Tensor:
    """Adds `x @ w.T`, which is [batch, m, n]. The steps `before` wait until it has a plan."""
    kernel, dtype, plan, memory = options
    (batch, m, k), n = x.shape, w.shape[1]
    if not batch * m * k * n:
        return op.fill(dtype.type(0), (batch, m, n))
    problem = _problem(op.graph, kernel, (batch, m, k, n), (x.transposed, w.transposed))
    _require_room(op, problem, batch * m * n * dtype.itemsize)
    for operand in (x, w):
        if operand.intervals > MAX_MESSAGES:
            raise op.error(
                f"gathering {label_of(operand.tensor)} takes about {operand.intervals:,}"
                f" messages, and the limit is {MAX_MESSAGES:,}; work on a part of it at a time,"
                " in a Repeat"
            )
    if plan is None:
        op, held = _avoid_full_tiles(op, bytes_by_tile(op.graph, [x.tensor, w.tensor]))
        problem = _problem(op.graph, kernel, problem.sizes, problem.transposed)
        plan = best_plans(problem, memory, held, 1)[0]
    else:
        plan = check_plan(op, problem, plan)
    block = problem.block(plan)
    log.info("%s: (batch, m, k, n) = %s, blocks of %s, %r", op.name, problem.sizes, block, plan)
    op.program.add(*before)
    return Product(op, problem, dtype, block, plan.tiles).of(x, w)


def _problem(
    graph: Graph, kernel: MatmulKernel, sizes: MatmulDims, transposed: tuple[bool, bool]
) -> Problem:
    return Problem(kernel, sizes, transposed, graph.num_tiles, graph.tiles_per_ipu)


def _avoid_full_tiles(op: OpContext, held: Integers) -> tuple[OpContext, int]:
    """Returns a context without the few half-full tiles, which would cramp every plan.

    It also returns the most bytes that the operands take on any tile of that context.
    """
    roomy = held <= op.target.memory_bytes // 2
    if roomy.all() or roomy.mean() < 0.5:
        return op, int(held.max())
    return op.on(op.graph.create_virtual_graph(np.flatnonzero(roomy))), int(held[roomy].max())


def _require_room(checks: Checks, problem: Problem, size: int) -> None:
    available = problem.tiles * problem.kernel.target.memory_bytes
    if size > available:
        raise OutOfMemory(
            f"{checks.label}: a product of (batch, m, k, n) = {problem.sizes} has a matrix of"
            f" {size} bytes, and {problem.tiles} tiles hold {available}"
        )


def _check_memory(checks: Checks, memory: Any) -> float:
    if not is_number(memory) or not 0 < memory <= 1:
        raise checks.error(f"memory is a share of a tile, above 0 and up to 1, not {memory!r}")
    return float(memory)
