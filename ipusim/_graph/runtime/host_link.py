"""Provides the host's ends of streams, remote buffers and printed tensors."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from itertools import cycle
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ipusim._base.arguments import check_count
from ipusim._base.errors import UsageError
from ipusim._graph.compiler.host_copies import Port
from ipusim._graph.ir.contents import Contents
from ipusim._graph.ir.host_data import exact, look_up, require_dtype
from ipusim._graph.ir.programs import PrintTensor, print_arguments, prints_brackets
from ipusim._graph.ir.streams import Channel, DataStream, RemoteBuffer, channel_kind, channel_spec
from ipusim._graph.ir.variables import replicas_of
from ipusim._report.run import echo
from ipusim._report.tensors import tensor_text

if TYPE_CHECKING:
    from ipusim._control.controller import Controller

Callback = Callable[[np.ndarray], Any]

_AnyChannel = TypeVar("_AnyChannel", bound=Channel)


class HostLink:
    """Gives each of the controller's channels its host memory and its callback."""

    def __init__(self, contents: Contents, ports: Mapping[Port, int], controller: Controller):
        self._channels, self._ports, self._controller = dict(contents.channels), ports, controller
        self._connected: set[Port] = set()
        self._remote: dict[Channel, np.ndarray] = {}
        self.printed: list[str] = []
        for channel in self._channels.values():
            if isinstance(channel, RemoteBuffer):
                self._allocate_remote(channel)
        for port in ports:
            if isinstance(port.channel, PrintTensor):
                self._print(port, port.channel)

    def require_connected(self, used: set[int]) -> None:
        """Raises UsageError unless the user has connected all of these channels."""
        for port, number in self._ports.items():
            if number in used and port not in self._connected:
                assert isinstance(port.channel, Channel)
                spec = channel_spec(port.channel)
                which = f" for replica {port.replica}" if spec.ends > 1 else ""
                raise UsageError(
                    f"{spec.label} is not connected{which};"
                    " call connect_stream or connect_stream_to_callback"
                )

    def connect_buffer(self, name: str, buffer: Any, replica: int | None) -> None:
        stream = self._find(name, DataStream)
        spec = channel_spec(stream)
        what = spec.label
        if not isinstance(buffer, np.ndarray):
            hint = "; use connect_stream_to_callback" if callable(buffer) else ""
            raise UsageError(f"{what} needs a NumPy array, not {type(buffer).__name__}{hint}")
        require_dtype(buffer, stream.dtype, what)
        if replica is None and spec.ends > 1:
            if buffer.ndim < 2 or len(buffer) != spec.ends:
                raise UsageError(
                    f"{what} has {spec.ends} replicas: give a buffer with that first axis,"
                    f" not one of shape {buffer.shape}, or connect each with replica="
                )
            for index, part in enumerate(buffer):
                self.connect_buffer(name, part, index)
            return
        if not buffer.size or buffer.size % stream.size:
            raise UsageError(
                f"{what} carries {stream.size:,} elements at a time; a buffer of shape"
                f" {buffer.shape} does not hold a whole number of such transfers"
            )
        if not (spec.to_device or buffer.flags.writeable):
            raise UsageError(f"{what} writes to its buffer, which must be writable")
        if buffer.flags.c_contiguous and buffer.dtype.isnative:
            slots = buffer.reshape(-1, stream.size).view(np.uint8)
            self._connect(Port(stream, _replica(stream, replica)), slots)
        else:
            self.connect_callback(name, _strided_access(stream, buffer), replica, False)

    def connect_callback(
        self, name: str, callback: Callable[..., Any], replica: int | None, prefetch: bool
    ) -> None:
        stream = self._find(name, DataStream)
        spec = channel_spec(stream)
        if not callable(callback):
            raise UsageError(f"{spec.label} needs a function, not {type(callback).__name__}")
        if not _accepts(callback, 1) and not (spec.to_device and _accepts(callback, 0)):
            raise UsageError(f"the callback of {spec.label} must take one argument, the array")
        if prefetch and not spec.to_device:
            raise UsageError(f"{spec.label} goes to the host, so there is nothing to prefetch")

        def deliver(slot: np.ndarray) -> None:
            callback(slot.view(stream.dtype).reshape(spec.shape).copy())

        serve = _CallbackSource(stream, callback, prefetch).fill if spec.to_device else deliver
        slot = np.zeros((1, stream.size * stream.dtype.itemsize), np.uint8)
        self._connect(Port(stream, _replica(stream, replica)), slot, serve)

    def remote_slot(self, name: str, index: int, replica: int | None) -> np.ndarray:
        buffer = self._find(name, RemoteBuffer)
        spec = channel_spec(buffer)
        index = check_count(index, f"an index of {spec.label}", 0, spec.repeats - 1)
        slot: np.ndarray = self._remote[buffer][_replica(buffer, replica), index]
        return slot.view(buffer.dtype).reshape(spec.shape)

    def _find(self, name: str, kind: type[_AnyChannel]) -> _AnyChannel:
        alike = {n: c for n, c in self._channels.items() if isinstance(c, kind)}
        return look_up(alike, name.name if isinstance(name, kind) else name, channel_kind(kind))

    def _connect(self, port: Port, slots: np.ndarray, callback: Callback | None = None) -> None:
        self._connected.add(port)
        if port in self._ports:
            name = port.channel.name if isinstance(port.channel, Channel) else "PrintTensor"
            self._controller.connect(self._ports[port], slots, callback, name)

    def _allocate_remote(self, buffer: RemoteBuffer) -> None:
        spec = channel_spec(buffer)
        shape = (spec.replicas, spec.repeats, buffer.size * buffer.dtype.itemsize)
        try:
            self._remote[buffer] = np.zeros(shape, np.uint8)
        except (MemoryError, ValueError):
            raise UsageError(f"{spec.label} is too large for this host's memory") from None
        for replica, slots in enumerate(self._remote[buffer]):
            self._connect(Port(buffer, replica), slots)
            self._connect(Port(buffer, replica, first_slot=True), slots[:1])

    def _print(self, port: Port, program: PrintTensor) -> None:
        title, tensor = print_arguments(program)
        if replicas_of(tensor) > 1:
            title = f"{title} (replica {port.replica})".lstrip()
        size = tensor.size * tensor.dtype.itemsize

        def show(slot: np.ndarray) -> None:
            values = slot[:size].view(tensor.dtype).reshape(tensor.shape)
            text = tensor_text(title, values, brackets=prints_brackets(program))
            self.printed.append(text)
            echo(text)

        self._connect(port, np.zeros((1, max(size, 1)), np.uint8), show)


class _CallbackSource:
    """Asks a callback for each transfer to the device; with prefetch, one transfer ahead."""

    def __init__(self, stream: DataStream, callback: Callable[..., Any], prefetch: bool) -> None:
        self._stream, self._callback, self._prefetch = stream, callback, prefetch
        self._spec = channel_spec(stream)
        self._buffer = np.zeros(self._spec.shape, stream.dtype)
        self._arguments = [self._buffer] if _accepts(callback, 1) else []
        self._prefetched: np.ndarray | Exception | None = None

    def fill(self, slot: np.ndarray) -> None:
        prefetched, self._prefetched = self._prefetched, None
        data = self._ask() if prefetched is None else prefetched
        if isinstance(data, Exception):
            raise data
        if data is None:
            raise UsageError(f"the callback of {self._spec.label} has no more data")
        slot[:] = data
        if self._prefetch:
            try:
                self._prefetched = self._ask()
            except Exception as error:  # it matters only if that transfer is ever needed
                self._prefetched = error

    def _ask(self) -> np.ndarray | None:
        try:
            answer = self._callback(*self._arguments)
        except StopIteration:
            return None
        if answer is False or (answer is None and not self._arguments):
            return None
        data = self._buffer if answer is None or answer is True else answer
        return exact(data, self._stream.dtype, self._spec.shape, self._spec.label).copy()


def _accepts(function: Callable[..., Any], arguments: int) -> bool:
    try:
        signature = inspect.signature(function)
    except ValueError:  # some built-in functions do not say
        return True
    try:
        signature.bind(*[None] * arguments)
    except TypeError:
        return False
    return True


def _strided_access(stream: DataStream, buffer: np.ndarray) -> Callback:
    """Returns a callback that uses, in place, a buffer that the controller cannot address."""
    spec = channel_spec(stream)
    starts = cycle(range(0, buffer.size, stream.size))

    def transfer(data: np.ndarray) -> None:
        start = next(starts)
        if spec.to_device:
            data.flat[:] = buffer.flat[start : start + stream.size]
        else:
            buffer.flat[start : start + stream.size] = data.ravel()

    return transfer


def _replica(channel: Channel, replica: int | None) -> int:
    spec = channel_spec(channel)
    if replica is None and spec.ends > 1:
        raise UsageError(f"{spec.label} has {spec.ends} replicas; choose one with replica=")
    return check_count(replica or 0, f"a replica of {spec.label}", 0, spec.ends - 1)
