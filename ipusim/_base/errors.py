"""The errors that users can catch."""

from __future__ import annotations

from typing import Any

from ipusim._base.text import printable


class Error(Exception):
    """Every error that ipusim raises derives from this class."""

    # Where this is set, the message is a diagnostic that begins with a location in that file.
    file: str | None = None

    def __str__(self) -> str:
        # Messages quote users' names, which a terminal must not obey.
        return printable(super().__str__(), keep="\n\t")

    def __reduce__(self) -> tuple[Any, ...]:
        # Errors cross process boundaries in sweeps, and subclasses take keyword arguments.
        return _rebuild, (type(self), self.args), self.__dict__


def _rebuild(kind: type[Error], args: tuple[Any, ...]) -> Error:
    error = kind.__new__(kind)
    error.args = args
    return error


class UsageError(Error, ValueError):
    """An argument is wrong, or a file cannot be read. The command line exits with status 2."""


class AssemblyError(Error):
    """A source or an object cannot be assembled or linked.

    The message holds every error. `file`, `line`, `column` and `rule` describe the first.
    """

    def __init__(
        self,
        message: str,
        *,
        file: str | None = None,
        line: int | None = None,
        column: int | None = None,
        rule: str = "syntax",
    ) -> None:
        super().__init__(message)
        self.file = file
        self.line = line
        self.column = column
        self.rule = rule


class OutOfMemory(Error):
    """The code and data need more memory than `tile` has, which is the fullest of `tiles`.

    Where a graph does not fit, `engine` cannot run, but gives its profile, summary and report.
    """

    engine: Any = None

    def __init__(self, message: str, *, tile: int = 0, tiles: tuple[int, ...] = ()) -> None:
        super().__init__(message)
        self.tile = tile
        self.tiles = tiles or (tile,)

    def __reduce__(self) -> tuple[Any, ...]:
        rebuild, arguments, attributes = super().__reduce__()
        return rebuild, arguments, attributes | {"engine": None}


class TileError(Error):
    """A tile stopped at a hardware exception, the cycle limit or a sanitizer finding."""

    # In a graph: the compute set's name, and the vertex's number in the order of adding.
    compute_set: str | None = None
    vertex: int | None = None
    passes: tuple[int, ...] = ()  # of each Repeat around it, from 1 and outermost first
    trace: Any = None  # up to the fault, if the run was traced

    def __init__(
        self,
        message: str,
        *,
        cause: str,
        tile: int,
        context: str,
        cycle: int,
        pc: int,
        file: str | None = None,
        line: int | None = None,
        field: str | None = None,
        tiles: tuple[int, ...] = (),
    ) -> None:
        super().__init__(message)
        self.cause = cause
        self.tile = tile
        self.context = context
        self.cycle = cycle
        self.pc = pc
        self.file = file
        self.line = line
        self.field = field
        self.tiles = tiles or (tile,)
