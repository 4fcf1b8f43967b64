"""Takes one step of an LSTM or a GRU: products, and then one vertex for all the gates."""

from __future__ import annotations

from collections.abc import Callable

from ipusim._library.functions import sigmoid
from ipusim._library.kernel import FLOAT32, FLOATS
from ipusim._ops.context import OpContext
from ipusim._ops.matmul import matmul
from ipusim._toolchain.codegen.tracing import Traced, apply
from ipusim._toolchain.codegen.types import F32
from ipusim.graph import Graph, Sequence, Tensor, concat


def lstm_cell(
    graph: Graph,
    x: Tensor,
    hidden: Tensor,
    cell: Tensor,
    weights: Tensor,
    biases: Tensor,
    program: Sequence,
    name: str = "",
) -> tuple[Tensor, Tensor]:
    """Returns the next hidden state and cell state, each [batch, units].

    `weights[inputs + units, 4 * units]` has the rows for `x` and then those for `hidden`. Its
    columns, and `biases`, are the input gate, the forget gate, the candidate and the output gate.
    """
    op = OpContext("lstm_cell", graph, program, name)
    units = _check(op, x, hidden, weights, 4)
    _require_shape(op, "cell", cell, x, hidden.shape)
    _require_shape(op, "biases", biases, x, (4 * units,))
    sums = matmul(graph, concat([x, hidden], 1), weights, program, op.name, dtype=FLOAT32)

    def step(cell: Traced, *terms: Traced) -> tuple[Traced, Traced]:
        write, keep, candidate, show = _biased(terms)
        cell = sigmoid(keep) * cell + sigmoid(write) * apply("tanh", candidate)
        return sigmoid(show) * apply("tanh", cell), cell

    hidden, cell = _gates(op, step, cell, [sums, biases], units)
    return hidden, cell


def gru_cell(
    graph: Graph,
    x: Tensor,
    hidden: Tensor,
    weights: Tensor,
    biases: Tensor,
    program: Sequence,
    name: str = "",
) -> Tensor:
    """Returns the next hidden state, [batch, units]. The reset gate acts after the product.

    `weights[inputs + units, 3 * units]` has the rows for `x` and then those for `hidden`, and
    `biases[2, 3 * units]` a row for each. The columns are the reset gate, the update gate and the
    candidate.
    """
    op = OpContext("gru_cell", graph, program, name)
    units, inputs = _check(op, x, hidden, weights, 3), x.shape[1]
    _require_shape(op, "biases", biases, x, (2, 3 * units))
    sums = [
        matmul(graph, source, part, program, op.name, dtype=FLOAT32)
        for source, part in ((x, weights[:inputs]), (hidden, weights[inputs:]))
    ]

    def step(hidden: Traced, *terms: Traced) -> tuple[Traced]:
        reset, update, candidate, old_reset, old_update, old_candidate = _biased(terms)
        candidate = apply("tanh", candidate + sigmoid(reset + old_reset) * old_candidate)
        return (candidate + sigmoid(update + old_update) * (hidden - candidate),)

    return _gates(op, step, hidden, [*sums, *biases], units)[0]


def _gates(
    op: OpContext,
    step: Callable[..., tuple[Traced, ...]],
    state: Tensor,
    terms: list[Tensor],
    units: int,
) -> list[Tensor]:
    """Applies `step`, in single precision, to the state and to each gate's part of each term."""

    def widened(*values: Traced) -> list[Traced]:
        results = step(*(each.to(F32) for each in values))
        return [each.to(values[0].type.scalar) for each in results]

    parts = [each[..., at : at + units] for each in terms for at in range(0, each.shape[-1], units)]
    return op.fuse("gates", widened, state, *parts)


def _biased(terms: tuple[Traced, ...]) -> list[Traced]:
    """Adds the second half of the terms, which are biases, to the first."""
    half = len(terms) // 2
    return [total + bias for total, bias in zip(terms[:half], terms[half:], strict=True)]


def _check(op: OpContext, x: Tensor, hidden: Tensor, weights: Tensor, gates: int) -> int:
    """Checks what both cells take, and counts the units."""
    op.tensor(hidden, [op.tensor(x, FLOATS).dtype])
    if x.ndim != 2 or hidden.ndim != 2 or len(x) != len(hidden) or not hidden.shape[1]:
        raise op.error(
            f"x is [batch, inputs] and hidden [batch, units], unlike {x!r} and {hidden!r}"
        )
    units = hidden.shape[1]
    _require_shape(op, "weights", weights, x, (x.shape[1] + units, gates * units))
    return units


def _require_shape(
    op: OpContext, name: str, tensor: Tensor, x: Tensor, shape: tuple[int, ...]
) -> None:
    if op.tensor(tensor, [x.dtype]).shape != shape:
        raise op.error(f"{name} needs the shape {shape}, unlike {tensor!r}")
