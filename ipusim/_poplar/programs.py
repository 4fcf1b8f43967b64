"""Serves the control programs. The headers copy a sequence before they change a shared one."""

from __future__ import annotations

from typing import Any

from ipusim._graph.ir.programs import is_empty
from ipusim._graph.ir.tensor import every_replica
from ipusim._poplar.connection import FUNCTIONS, serves
from ipusim.graph import (
    Call,
    ComputeSet,
    Copy,
    Execute,
    If,
    PrintTensor,
    Program,
    Repeat,
    RepeatWhileFalse,
    RepeatWhileTrue,
    Sequence,
    Switch,
    Sync,
    Tensor,
    WriteUndef,
)


def snapshot(program: Program | None) -> Program:
    """Returns a program that later additions do not reach. None is an empty program."""
    match program:
        case None:
            return Sequence()
        case Sequence(steps):
            return Sequence(steps)
    return program


FUNCTIONS |= {
    "Sequence": lambda steps: Sequence(map(snapshot, steps)),
    "Sequence.copy": snapshot,
    "Sequence.add": lambda sequence, step: sequence.add(snapshot(step)),
    "Program.isEmpty": lambda program: isinstance(program, Sequence) and is_empty(program),
    "Repeat": lambda count, body: Repeat(count, snapshot(body)),
    "If": lambda predicate, then, otherwise: If(predicate, snapshot(then), snapshot(otherwise)),
    "Switch": lambda control, default: Switch(control, default=snapshot(default)),
    "Call": Call,
    "Sync": Sync,
    "WriteUndef": WriteUndef,
    "PrintTensor": lambda title, tensor: PrintTensor(title, tensor, brackets=True),
}


@serves("Execute")
def _execute(compute_set: ComputeSet | Sequence) -> Program:
    """A library call that returns compute sets gives one handle, to all of its steps."""
    return compute_set if isinstance(compute_set, Sequence) else Execute(compute_set)


@serves("Copy")
def _copy(source: Any, destination: Any, offset: Tensor | None, name: str) -> Copy:
    """Poplar asks only that two tensors have as many elements."""
    are_tensors = isinstance(source, Tensor) and isinstance(destination, Tensor)
    if are_tensors and source.shape != destination.shape and source.size == destination.size:
        source = source.reshape(destination.shape)
    return Copy(source, destination, offset, name=name)


@serves("CrossReplicaCopy")
def _cross_replica_copy(source: Tensor, destination: Tensor, pairs: list[list[int]]) -> Copy:
    """Each pair is a replica that sends, and one that receives."""
    senders, receivers = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    return _copy(every_replica(source)[senders], every_replica(destination)[receivers], None, "")


@serves("RepeatWhile")
def _repeat_while(value: bool, condition: Program, predicate: Tensor, body: Program) -> Program:
    loop = RepeatWhileTrue if value else RepeatWhileFalse
    return loop(snapshot(condition), predicate, snapshot(body))


@serves("Switch.add")
def _with_case(switch: Switch, value: int, body: Program) -> Switch:
    match switch:
        case Switch(control, cases, default):
            return Switch(control, [*cases.items(), (value, snapshot(body))], default)
