"""Serves the forward passes of popnn's LSTM and GRU, as loops over one cell."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ipusim import ops
from ipusim._base.errors import UsageError
from ipusim._poplar.connection import serves
from ipusim._poplar.libraries.popops import loop_index
from ipusim.graph import Copy, Graph, Repeat, Sequence, Tensor, concat

# These are the gates in the order that `ops` takes them, by their numbers in the headers.
_LSTM_GATES = 1, 0, 2, 3
_GRU_GATES = 0, 1, 2


@serves("popnn.lstmFwd")
def _lstm(
    graph: Graph,
    inputs: Tensor,
    initial: list[Tensor],
    parameters: list[Tensor],
    order: list[int],
    is_full: bool,
    program: Sequence,
    name: str,
) -> list[Tensor]:
    weights, biases = _by_gate(parameters, order, _LSTM_GATES)
    weights, biases = concat(list(weights), 1), biases.flatten()

    def cell(body: Sequence, x: Tensor, hidden: Tensor, state: Tensor) -> list[Tensor]:
        return list(ops.lstm_cell(graph, x, hidden, state, weights, biases, body, name))

    return _loop(graph, cell, inputs, initial, is_full, program, name)


@serves("popnn.gruFwd")
def _gru(
    graph: Graph,
    inputs: Tensor,
    initial: Tensor,
    parameters: list[Tensor],
    order: list[int],
    resets_after: bool,
    is_full: bool,
    program: Sequence,
    name: str,
) -> Tensor:
    weights, biases = _by_gate(parameters, order, _GRU_GATES)

    def reset_after(body: Sequence, x: Tensor, hidden: Tensor) -> list[Tensor]:
        all_weights, all_biases = concat(list(weights), 1), concat(list(biases), 1)
        return [ops.gru_cell(graph, x, hidden, all_weights, all_biases, body, name)]

    def reset_before(body: Sequence, x: Tensor, hidden: Tensor) -> list[Tensor]:
        def gate(index: int, state: Tensor) -> list[Tensor]:
            product = ops.matmul(graph, concat([x, state], 1), weights[index], body, name)
            return [product, biases[index]]

        kept = ops.map(graph, _reset, [hidden, *gate(0, hidden)], body, name)
        return [ops.map(graph, _update, [hidden, *gate(1, hidden), *gate(2, kept)], body, name)]

    cell = reset_after if resets_after else reset_before
    return _loop(graph, cell, inputs, [initial], is_full, program, name)[0]


def _reset(hidden: Any, product: Any, bias: Any) -> Any:
    return hidden * (product + bias).sigmoid()


def _update(hidden: Any, product: Any, bias: Any, new_product: Any, new_bias: Any) -> Any:
    candidate = np.tanh(new_product + new_bias)
    return candidate + (product + bias).sigmoid() * (hidden - candidate)


def _by_gate(
    parameters: list[Tensor], order: list[int], gates: tuple[int, ...]
) -> tuple[Tensor, Tensor]:
    """Returns weights[gates, inputs + outputs, outputs] and the biases, with the gates in order."""
    if sorted(order) != sorted(gates):
        raise UsageError(f"cellOrder must name each of the {len(gates)} gates once")
    *weights, biases = parameters
    places = [order.index(gate) for gate in gates]
    return concat(weights, 1)[places], biases[places]


def _loop(
    graph: Graph,
    cell: Callable[..., list[Tensor]],
    inputs: Tensor,
    initial: list[Tensor],
    is_full: bool,
    program: Sequence,
    name: str,
) -> list[Tensor]:
    """Returns the last states. If `is_full`, the first is instead its value after every step."""
    states = [graph.clone(each, name) for each in initial]
    program.add(Copy(concat(initial), concat(states)))
    step, body = loop_index(graph, 0, 1, program, name), Sequence()
    x = ops.dynamic_slice(graph, inputs, step, [0], [1], body, name)[0]
    body.add(Copy(concat(cell(body, x, *states)), concat(states)))
    if is_full:
        outputs = graph.add_variable(inputs.dtype, (len(inputs), *states[0].shape), name)
        ops.map_tensor_linearly(graph, outputs)
        states[0] = ops.dynamic_update(graph, outputs, states[0][None], step, [0], body, name)
    ops.add(graph, step, 1, body, name, out=step)
    program.add(Repeat(len(inputs), body))
    return states
