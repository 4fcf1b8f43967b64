"""Implements the commands of `ipusim debug`. Each takes words and returns text."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ipusim._base.errors import UsageError
from ipusim._base.tables import TextTable
from ipusim._base.text import printable, suggestion
from ipusim._cli.state import read_register_value, read_values
from ipusim._debug import names
from ipusim._debug.debuggee import Debuggee
from ipusim._debug.debugger import Debugger, Halt
from ipusim._debug.inspector import (
    control_registers_of,
    debuggee_of,
    expand_name,
    listing_of,
    register_words_of,
    select_context,
)
from ipusim._encoding import control_registers
from ipusim._report.registers import register_table
from ipusim._vertex.result import Result

_SHORT = {"s": "step", "c": "continue", "b": "break", "r": "registers", "x": "memory", "p": "print"}
_SHORT |= {"q": "quit", "h": "help", "bt": "backtrace", "regs": "registers", "run": "continue"}
_SHORT |= {"n": "next", "u": "until", "l": "list", "fin": "finish", "d": "delete"}
_SHORT |= {"si": "step", "stepi": "step", "breakpoints": "points", "watchpoints": "points"}
_BREAK_OPTIONS = re.compile(r"(?:(\S+) )??(?:after (\S+) )?(?:if (.+) )?")
_HALT_PREFIXES = {"exit": "the worker has exited; ", "start": "stopped at the start; "}
_SHOWN_VALUES = 64
_VALUES_ON_A_LINE = 8
_LAST_BEFORE_A_FAULT = 8


class Commands:
    """A method `do_NAME` is a command. Its docstring is its arguments, a colon, and its help."""

    def __init__(self, debugger: Debugger) -> None:
        self._debugger = debugger
        self._pieces_shown = 0
        self._commands: dict[str, Callable[..., str]] = {
            name.removeprefix("do_"): getattr(self, name)
            for name in vars(Commands)
            if name.startswith("do_")
        }
        self.has_quit = False

    @property
    def _debuggee(self) -> Debuggee:
        return debuggee_of(self._debugger)

    def execute(self, line: str) -> str:
        """Runs one line and returns its output. Raises UsageError for a wrong command."""
        words = line.partition("#")[0].split()
        if not words:
            return ""
        if words[0] == "info" and words[1:]:  # gdb's `info registers` is our `registers`.
            del words[0]
        name = self._full_name(words[0])
        command = self._commands[name]
        try:
            inspect.signature(command).bind(*words[1:])
        except TypeError:
            raise UsageError(f"use: {name} {_help(command)[0]}".rstrip()) from None
        return printable(command(*words[1:]), keep="\n\t")

    def describe(self, halt: Halt) -> str:
        """Returns what was printed since the last halt, and then why this one happened."""
        debugger = self._debugger
        lines = self._newly_printed()
        if isinstance(debugger.result, Result):
            return "\n".join([*lines, repr(debugger.result)])
        if debugger.result is not None:
            return "\n".join(
                [*lines, f"the program has ended, after {debugger.result.cycles:,} cycles"]
            )
        if debugger.error is not None:
            before = debugger.history(_LAST_BEFORE_A_FAULT, halt.context)
            lines.append(str(debugger.error))
            if before:
                lines += ["before that:", *map(str, before)]
            return "\n".join(lines)
        place = f"{halt.file}:{halt.line}" if halt.line else f"{halt.pc:#x}"
        why = _HALT_PREFIXES.get(halt.reason, "")
        if halt.point is not None:
            why = f"{halt.reason} {halt.point}; "
        verb = "has issued" if halt.reason == "watchpoint" else "is at"
        now = f"{halt.context} {verb} {place}: {halt.instruction}" if halt.pc else "no context runs"
        lines.append(printable(f"{why}cycle {halt.cycle}, {now}"))
        info = self._debuggee.executor.image.locate(halt.pc)
        if info and info.origin.is_cpp:
            lines.append(printable(f"    {info.text}"))
        return "\n".join(lines)

    def do_step(self, count: str = "1") -> str:
        """[COUNT]: issue so many instructions or bundles of the present context"""
        return self.describe(self._debugger.step(_integer(count)))

    def do_line(self) -> str:
        """: step the present context to its next source line"""
        return self.describe(self._debugger.step_line())

    def do_next(self) -> str:
        """: step the present context to its next source line, over any call"""
        return self.describe(self._debugger.step_over())

    def do_finish(self) -> str:
        """: step the present context until its function returns"""
        return self.describe(self._debugger.finish())

    def do_until(self, place: str | None = None) -> str:
        """[PLACE]: step the present context to a place, or to a later line, as out of a loop"""
        return self.describe(self._debugger.run_until(place))

    def do_restart(self) -> str:
        """: start again, with the same breakpoints and watchpoints"""
        halt = self._debugger.restart()
        self._pieces_shown = len(self._debuggee.executor.console.printed)
        return self.describe(halt)

    def do_cycle(self, count: str = "1") -> str:
        """[COUNT]: run for so many cycles"""
        return self.describe(self._debugger.step_cycles(_integer(count)))

    def do_continue(self) -> str:
        """: run to a breakpoint, a watchpoint, a fault or the end"""
        return self.describe(self._debugger.run())

    def do_break(self, place: str, *words: str) -> str:
        """PLACE [CONTEXT] [after N] [if TEST]: stop before a label, LINE, FILE:LINE or 0xADDRESS"""
        found = _BREAK_OPTIONS.fullmatch("".join(f"{word} " for word in words))
        if not found:
            raise UsageError(f"use: break {_help(self.do_break)[0]}")
        context, skip, condition = found.groups()
        point = self._debugger.break_at(
            place, context, condition=condition, skip=_integer(skip or "0")
        )
        return self._point(point)

    def do_watch(self, what: str, on: str = "write") -> str:
        """FIELD [write|read|access]: stop after a use of memory, or a change of $REGISTER"""
        name, index = _element(what)
        return self._point(self._debugger.watch(name, index, on=on))

    def do_points(self) -> str:
        """: list the breakpoints and watchpoints"""
        return "\n".join(map(self._point, self._debugger.points)) or "there are none"

    def do_delete(self, *numbers: str) -> str:
        """[NUMBER...]: remove those breakpoints and watchpoints, or all"""
        for number in list(map(_integer, numbers)) or self._debugger.points:
            self._debugger.delete(number)
        return ""

    def do_context(self, context: str, number: str = "") -> str:
        """CONTEXT: look at, and step, worker 0 to 5 or the supervisor"""
        select_context(self._debugger, names.context_number(context + number))
        return self.do_where()

    def do_where(self) -> str:
        """: show where each context is"""
        return repr(self._debugger)

    def do_list(self, place: str | None = None) -> str:
        """[PLACE]: show the source around the next instruction, or around a place"""
        return listing_of(self._debugger, place)

    def do_backtrace(self) -> str:
        """: show the calls that led here"""
        return "\n".join(map(printable, self._debugger.backtrace())) or "the context is idle"

    def do_registers(self, kind: str | None = None) -> str:
        """[TYPE]: show the general registers, in every form or as one type, such as f16"""
        return _registers(self._debugger.registers(), kind)

    def do_control(self) -> str:
        """: show the control registers, with their fields"""
        rows = []
        for name, word in control_registers_of(self._debugger).items():
            fields = control_registers()[name].fields
            shown = [f"{f.name}={word >> f.shift & f.mask}" for f in fields if len(fields) > 1]
            rows.append((f"${name}", f"{word:#010x}", " ".join(shown)))
        return TextTable((), rows, left=(0, 2)).text()

    def do_print(self, name: str, kind: str | None = None) -> str:
        """$REGISTER [TYPE]: show a register, a group such as $a0:1, or a name that is #defined"""
        if self._is_field(name.partition("[")[0]) or name.startswith("*"):
            return self.do_memory(name, kind)
        meaning = expand_name(self._debugger, name)
        if meaning != name and not re.match(r"\$|[ma]\d", meaning):
            return f"{name} is {meaning}"
        try:
            return _registers(register_words_of(self._debugger, name), kind)
        except UsageError as error:
            if meaning.startswith("$"):
                raise
            raise UsageError(
                f"{error}, and no field or #define has that name;"
                " for a C++ local, print the register that holds it"
            ) from None

    def do_set(self, *words: str) -> str:
        """WHAT = VALUE: change $REGISTER, FIELD[INDEX], *$REGISTER or 0xADDRESS, as to f16:1,2"""
        what, _, text = "".join(words).partition("=")
        if not what or not text:
            raise UsageError(f"use: set {_help(self.do_set)[0]}")
        debugger, text = self._debugger, expand_name(self._debugger, text)
        if expand_name(debugger, what).startswith("$") and not self._is_field(what):
            debugger.set_register(what, read_register_value(text))
            return self.do_print(what)
        name, index = _element(what)
        if isinstance(self._debugger.memory(name), list):
            raise UsageError(f"{name} is a list of rows, so set an element by its address")
        if self._is_field(name):
            element = self._elements(name).dtype
        else:
            element = np.dtype("<i4" if text.startswith("-") else "<u4")
        debugger.set_memory(name, read_values(text, element), index or 0)
        return ""

    def do_memory(self, what: str, kind: str | None = None, count: str | None = None) -> str:
        """FIELD [TYPE [COUNT]]: show a field, FIELD[INDEX], a symbol, 0xADDRESS or at $REGISTER"""
        name, index = _element(what)
        first, wanted = index or 0, None if count is None else _integer(count)
        if wanted is not None and wanted >= 0:
            wanted += first
        elif index is not None and not self._is_field(name):
            wanted = first + 1  # A symbol or an address has no size of its own.
        values = self._elements(name, kind, wanted)
        if index is not None and index >= len(values):
            raise UsageError(f"{name} has {len(values)} elements")
        if count:
            shown = values[first:]
        elif index is None:
            shown = values[:_SHOWN_VALUES]
        else:
            shown = values[index : index + 1]
        lines = [
            f"[{first + at}] {_values(shown[at : at + _VALUES_ON_A_LINE])}"
            for at in range(0, len(shown), _VALUES_ON_A_LINE)
        ]
        if index is None and len(shown) < len(values):
            lines.append(f"and {len(values) - len(shown):,} more; give a type and a count")
        return "\n".join(lines)

    def do_history(self, count: str = "16", context: str | None = None) -> str:
        """[COUNT [CONTEXT]]: show the last instructions"""
        events = self._debugger.history(_integer(count), context)
        return "\n".join(map(str, events)) or "nothing has issued"

    def do_help(self, command: str | None = None) -> str:
        """[COMMAND]: show this"""
        short = {name: letters for letters, name in reversed(_SHORT.items())}
        shown = [self._full_name(command)] if command else self._commands
        rows = [(name, short.get(name, ""), *_help(self._commands[name])) for name in shown]
        return TextTable(("command", "or", "arguments", ""), rows, left=(0, 1, 2, 3)).text()

    def do_quit(self) -> str:
        """: leave"""
        self.has_quit = True
        return ""

    def _full_name(self, word: str) -> str:
        name = _SHORT.get(word, word)
        if name not in self._commands:
            hint = suggestion(name, self._commands) or "; try help"
            raise UsageError(f"unknown command {name!r}{hint}")
        return name

    def _is_field(self, name: str | int) -> bool:
        return name in self._debuggee.fields

    def _elements(self, name: str | int, kind: str | None = None, count: int | None = None) -> Any:
        found = self._debugger.memory(name, kind, count)
        rows = found if isinstance(found, list) else [found]
        return np.concatenate([np.ravel(row) for row in rows] or [np.zeros(0)])

    def _point(self, number: int) -> str:
        return printable(f"{number}: {self._debugger.points[number]}")

    def _newly_printed(self) -> list[str]:
        pieces = self._debuggee.executor.console.printed
        fresh, self._pieces_shown = pieces[self._pieces_shown :], len(pieces)
        text = b"".join(piece.text for piece in fresh).decode("utf-8", "replace")
        return [printable(line) for line in text.splitlines()]


def _registers(words: dict[str, int], kind: str | None) -> str:
    if kind:
        return register_table(words, {kind: names.element_type(kind)}).text()
    return register_table(words).text()


def _help(command: Callable[..., str]) -> tuple[str, str]:
    arguments, _, meaning = (command.__doc__ or "").partition(": ")
    return arguments, meaning


def _integer(text: str) -> int:
    try:
        return int(text, 0)
    except ValueError:
        raise UsageError(f"{text!r} is not a whole number") from None


def _element(text: str) -> tuple[str | int, int | None]:
    found = re.fullmatch(r"(.+)\[([0-9]{1,9})\]", text)
    name, index = (found[1], int(found[2])) if found else (text, None)
    return _integer(name) if name[0].isdecimal() else name, index


def _values(values: Any) -> str:
    return " ".join(str(value) for value in np.ravel(values))
