"""Executes a C++ program's calls, and reaches into its memory while it waits for one.

The other end is `include/ipusim/connection.hpp`. A call is its length in eight bytes, then a
MessagePack list: the function's name, where its result goes, whether the program waits, and the
arguments. Each request that goes back starts with three 64-bit words.
"""

from __future__ import annotations

import importlib
import io
import os
import struct
from collections.abc import Callable
from enum import IntEnum
from functools import cache
from typing import Any, BinaryIO, TypeVar

import msgspec
import numpy as np

from ipusim._base.errors import AssemblyError, Error, OutOfMemory, TileError, UsageError

# A program keeps the headers that it was built with, so a change to any call raises this number.
PROTOCOL = 2

FUNCTIONS: dict[str, Callable[..., Any]] = {}

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Head = tuple[str, int, bool, msgspec.Raw]
_RETURNED, _DISCARDED = 0, 1
_HANDLE, _TYPE = 1, 2
_FAILURES = {IndexError: 1, AssemblyError: 2, OutOfMemory: 3, TileError: 4}


class _Request(IntEnum):
    RETURN = 0
    THROW = 1
    READ = 2
    WRITE = 3
    PRINT = 4
    HOOK = 5


class Disconnected(BaseException):
    """Unwinds the server when the program exits."""


def serves(name: str) -> Callable[[_Function], _Function]:
    """Registers a function under the name by which the headers call it."""

    def register(function: _Function) -> _Function:
        FUNCTIONS[name] = function
        return function

    return register


class Connection:
    """Holds the objects that the program has handles to.

    late_error: the first error of a call that the program did not wait for, until it is thrown.
    """

    def __init__(self) -> None:
        self.late_error: tuple[int, str] | None = None
        self._objects: dict[int, Any] = {}
        self._decode = msgspec.msgpack.Decoder(ext_hook=self._extension).decode
        self._reader: io.BufferedIOBase = io.BytesIO()
        self._writer: BinaryIO = io.BytesIO()

    def open(self, reader: io.BufferedIOBase, writer: BinaryIO) -> None:
        self._reader, self._writer = reader, writer

    def serve(self) -> Any:
        """Executes calls until the program answers a hook, and returns that answer."""
        read, objects = self._reader.read, self._objects
        while True:
            size = int.from_bytes(read(8), "little")
            if not size or len(frame := read(size)) < size:
                raise Disconnected
            try:
                name, handle, waits, arguments = self._decode(frame)
            except (UnicodeDecodeError, msgspec.DecodeError):
                name, handle, waits, _ = msgspec.msgpack.decode(frame, type=_Head)
                self._fail(name, waits, UsageError(f"{name} was given text that is not UTF-8"))
                continue
            if name == "answer":
                return arguments[0]
            if waits and self.late_error:
                (failure, message), self.late_error = self.late_error, None
                self._request(_Request.THROW, failure, message)
                continue
            try:
                result = (FUNCTIONS.get(name) or _library_function(name))(*arguments)
            except Exception as error:
                self._fail(name, waits, error)
                continue
            if handle > _DISCARDED:
                objects[handle] = result
            if waits:
                self._request(_Request.RETURN, 0, result if handle == _RETURNED else None)

    def release(self, handles: list[int]) -> None:
        for handle in handles:
            self._objects.pop(handle, None)

    def read(self, address: int, array: np.ndarray) -> np.ndarray:
        """Fills a contiguous array from the program's memory, and returns it."""
        self._send(_Request.READ, address, array.nbytes)
        if self._reader.readinto(array.reshape(-1).view(np.uint8).data) < array.nbytes:
            raise Disconnected
        return array

    def write(self, address: int, array: np.ndarray) -> None:
        """Copies an array into the program's memory."""
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        self._send(_Request.WRITE, address, len(data), data)

    def print(self, text: str) -> None:
        """Has the program write to its `std::cout`."""
        self._request(_Request.PRINT, 0, text)

    def call_hook(self, address: int, purpose: int) -> bool:
        """Runs a function of the program's, which may itself make calls."""
        self._send(_Request.HOOK, address, purpose)
        answer: bool | None = self.serve()
        if answer is None:
            raise UsageError("a stream's callback threw an exception")
        return answer

    def _extension(self, code: int, data: memoryview) -> Any:
        if code == _HANDLE:
            # A handle has no object if the call that was to make it failed.
            return self._objects.get(int.from_bytes(data, "little"))
        if code == _TYPE:
            return _dtype(bytes(data))
        name, _, elements = bytes(data).partition(b":")
        return np.frombuffer(elements, _dtype(name))

    def _fail(self, name: str, waits: bool, error: Exception) -> None:
        failure = next((code for kind, code in _FAILURES.items() if isinstance(error, kind)), 0)
        message = str(error) if isinstance(error, Error) else _explain(name, error)
        if waits:
            self._request(_Request.THROW, failure, message)
        elif not self.late_error:
            advice = "set IPUSIM_WAIT_FOR_CALLS=1 to have the call itself throw"
            self.late_error = failure, f"{message}\n  in an earlier call of {name}; {advice}"

    def _request(self, request: _Request, operand: int, value: Any) -> None:
        """Sends text as UTF-8, and numbers as 64-bit integers."""
        if isinstance(value, str | None):
            data = (value or "").encode(errors="backslashreplace")
        else:
            data = np.asarray(value, np.int64).tobytes()
        self._send(request, operand, len(data), data)

    def _send(self, request: _Request, operand: int, size: int, data: Any = b"") -> None:
        try:
            self._writer.write(struct.pack("=3Q", request, operand, size))
            self._writer.write(data)
            self._writer.flush()
        except OSError:
            raise Disconnected from None


def _library_function(name: str) -> Callable[..., Any]:
    """Loads the operations, which a program that uses only its own vertices never needs."""
    importlib.import_module("ipusim._poplar.libraries")
    return FUNCTIONS[name]


@cache
def _dtype(name: bytes) -> np.dtype[Any]:
    return np.dtype(name.decode())


def _explain(name: str, error: Exception) -> str:
    """Words an exception that no check of ours raised."""
    if isinstance(error, MemoryError):
        return f"{name}: the host is out of memory"
    if "NoneType" in str(error):
        return f"{name} was given an object that has never been assigned, or has been moved from"
    return f"{name}: {type(error).__name__}: {error}"


program = Connection()
FUNCTIONS["release"] = program.release


@serves("start")
def _start(protocol: int) -> None:
    if protocol != PROTOCOL:
        raise UsageError("this program was built with another ipusim's headers; build it again")


@serves("surroundings")
def _follow_program(folder: str, engine_options: str) -> None:
    os.chdir(folder)
    os.environ["POPLAR_ENGINE_OPTIONS"] = engine_options
