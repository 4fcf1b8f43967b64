"""Defines the control programs that an `Engine` runs.

The compiler takes a program apart with a `match` statement, in the order of `__match_args__`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ipusim._base.arguments import check_count, check_name
from ipusim._base.errors import UsageError
from ipusim._graph.ir.streams import Channel, DataStream, RemoteBuffer
from ipusim._graph.ir.tensor import Tensor, require_same_graph, require_tensor
from ipusim._graph.ir.vertices import ComputeSet


class Program:
    """Serves as the base class of every control program."""


class Sequence(Program):
    """Runs programs one after another."""

    __match_args__ = ("_steps",)

    def __init__(self, *programs: Program | Iterable[Program]) -> None:
        self._steps: list[Program] = []
        self.add(*programs)

    def add(self, *programs: Program | Iterable[Program]) -> None:
        """Appends programs, or lists of them."""
        lists = [item if isinstance(item, list | tuple | Iterator) else [item] for item in programs]
        self._steps += [require_program(step, "Sequence") for steps in lists for step in steps]


class Execute(Program):
    """Runs a compute set, with the exchanges and copies that its vertices need."""

    __match_args__ = ("_compute_set",)

    def __init__(self, compute_set: ComputeSet) -> None:
        if not isinstance(compute_set, ComputeSet):
            raise UsageError(f"Execute needs a compute set, not {type(compute_set).__name__}")
        self._compute_set = compute_set


class Copy(Program):
    """Copies between two tensors, or between a tensor and a stream or a remote buffer.

    `offset` is a scalar integer tensor that picks one of a remote buffer's repeats.
    """

    __match_args__ = ("_source", "_destination", "_offset", "_name")

    def __init__(
        self,
        source: Tensor | DataStream | RemoteBuffer,
        destination: Tensor | DataStream | RemoteBuffer,
        offset: Tensor | None = None,
        *,
        name: str = "",
    ) -> None:
        self._source, self._destination, self._offset = source, destination, offset
        self._name = check_name(name, "a Copy")
        what = "Copy"
        if isinstance(source, Channel):
            _check_channel(source, require_tensor(destination, what), offset, to_device=True)
        elif isinstance(destination, Channel):
            _check_channel(destination, require_tensor(source, what), offset, to_device=False)
        else:
            _check_tensors(require_tensor(source, what), require_tensor(destination, what))
        if offset is not None and RemoteBuffer not in (type(source), type(destination)):
            raise UsageError("only a Copy to or from a remote buffer takes an offset")
        if source.dtype != destination.dtype:
            raise UsageError(
                f"cannot copy {source._label} ({source.dtype}) to {destination._label}"
                f" ({destination.dtype}): the dtypes differ; convert with ops.cast"
            )


class Repeat(Program):
    """Runs `body` a fixed number of times."""

    __match_args__ = ("_count", "_body")

    def __init__(self, count: int, body: Program) -> None:
        self._count = check_count(count, "the count of a Repeat", 0, 2**32 - 1)
        self._body = require_program(body, "Repeat")


class RepeatWhile(Program):
    """Runs a loop whose predicate is tested before each pass."""

    _continue_if: bool

    __match_args__ = ("_condition", "_predicate", "_body", "_continue_if")

    def __init__(self, condition: Program, predicate: Tensor, body: Program) -> None:
        kind = type(self).__name__
        self._condition = require_program(condition, kind)
        self._predicate = _require_scalar(predicate, f"the predicate of {kind}")
        self._body = require_program(body, kind)


class RepeatWhileTrue(RepeatWhile):
    """Runs `condition`, then `body` if the predicate is not zero, until it is zero."""

    _continue_if = True


class RepeatWhileFalse(RepeatWhile):
    """Runs `condition`, then `body` if the predicate is zero, until it is not."""

    _continue_if = False


class If(Program):
    """Runs `true_body` if the predicate is not zero, and otherwise `false_body`."""

    __match_args__ = ("_predicate", "_then", "_otherwise")

    def __init__(
        self, predicate: Tensor, true_body: Program, false_body: Program | None = None
    ) -> None:
        self._predicate = _require_scalar(predicate, "the predicate of If")
        self._then = require_program(true_body, "If")
        self._otherwise = None if false_body is None else require_program(false_body, "If")


class Switch(Program):
    """Runs the case whose value equals `control`, and otherwise `default`."""

    __match_args__ = ("_control", "_cases", "_default")

    def __init__(
        self,
        control: Tensor,
        cases: Mapping[int, Program] | Iterable[tuple[int, Program]] = (),
        default: Program | None = None,
    ) -> None:
        self._control = _require_scalar(control, "the control of Switch")
        self._cases: dict[int, Program] = {}
        self._default = None if default is None else require_program(default, "Switch")
        pairs = cases.items() if isinstance(cases, Mapping) else cases
        for pair in pairs if isinstance(pairs, Iterable) else [pairs]:
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise UsageError("the cases of a Switch are a dict, or (value, program) pairs")
            self.add(*pair)

    def add(self, value: int, body: Program) -> None:
        """Adds a case."""
        dtype = self._control.dtype
        least, greatest = (
            (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        )
        value = int(value) if isinstance(value, bool | np.bool_) else value
        value = check_count(value, f"a case for {self._control!r}", least, greatest)
        if value in self._cases:
            raise UsageError(f"the Switch on {self._control._label} has two cases for {value}")
        self._cases[value] = require_program(body, "Switch")


class Call(Program):
    """Runs a function: a program whose code all of its calls share."""

    __match_args__ = ("_function",)

    def __init__(self, function: Program) -> None:
        self._function = require_program(function, "Call")


class Sync(Program):
    """Makes tiles wait for each other: within each IPU ("internal") or across all ("external")."""

    __match_args__ = ("_external",)

    def __init__(self, kind: str = "internal") -> None:
        if not isinstance(kind, str) or kind.lower() not in ("internal", "external"):
            raise UsageError(f"a Sync is 'internal' or 'external', not {kind!r}")
        self._external = kind.lower() == "external"


class WriteUndef(Program):
    """Declares the tensor's contents dead, so that its memory can serve others until here."""

    __match_args__ = ("_tensor",)

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = require_tensor(tensor, "WriteUndef")


class PrintTensor(Program):
    """Prints a tensor on the host's standard output.

    It prints {1,1.5}, as Poplar 2 does, or with `brackets` [1.0000000 1.5000000], as Poplar 3 does.
    """

    def __init__(
        self, title: str | Tensor, tensor: Tensor | None = None, *, brackets: bool = False
    ) -> None:
        self._brackets = bool(brackets)
        alone = tensor is None and isinstance(title, Tensor)
        self._title = "" if alone else check_name(title, "a PrintTensor")
        self._tensor = require_tensor(title if alone else tensor, "PrintTensor")


def is_empty(sequence: Sequence) -> bool:
    """Returns whether nothing has been added to a sequence."""
    return not sequence._steps


def print_arguments(program: PrintTensor) -> tuple[str, Tensor]:
    """Returns the title and the tensor that a `PrintTensor` prints."""
    return program._title, program._tensor


def prints_brackets(program: PrintTensor) -> bool:
    """Returns whether a `PrintTensor` has the format of Poplar 3."""
    return program._brackets


def require_program(value: Any, user: str) -> Program:
    """Returns `value` if it is a control program. An error begins with `user`."""
    if not isinstance(value, Program):
        hint = "; wrap it in Execute" if isinstance(value, ComputeSet) else ""
        raise UsageError(f"{user} needs a control program, not {type(value).__name__}{hint}")
    return value


def _require_scalar(value: Any, role: str) -> Tensor:
    tensor = require_tensor(value, role)
    if tensor.size != 1 or tensor.dtype.kind not in "biu" or tensor.dtype.itemsize > 4:
        raise UsageError(f"{role} must be one bool or integer of up to 32 bits, not {tensor!r}")
    return tensor


def _check_tensors(source: Tensor, destination: Tensor) -> None:
    require_same_graph(source, destination)
    shapes = [[length for length in t.shape if length != 1] for t in (source, destination)]
    if source.size != destination.size or (shapes[0] != shapes[1] and min(map(len, shapes)) > 1):
        raise UsageError(
            f"cannot copy {source._label}, of shape {source.shape}, to {destination._label},"
            f" of shape {destination.shape}"
        )


def _check_channel(channel: Channel, tensor: Tensor, offset: Any, *, to_device: bool) -> None:
    if channel._contents is not tensor._contents or channel._replicas != tensor._replicas:
        raise UsageError(f"{channel._label} and {tensor._label} belong to different graphs")
    if isinstance(channel, DataStream) and channel._to_device != to_device:
        way = "to" if channel._to_device else "from"
        raise UsageError(f"{channel._label} only carries data {way} the device")
    if channel.size != tensor.size:
        raise UsageError(
            f"{channel._label} carries {channel.size:,} elements at a time,"
            f" but {tensor._label} has shape {tensor.shape}"
        )
    if offset is not None:
        require_same_graph(tensor, _require_scalar(offset, "the offset of a Copy"))
