"""Reads and changes the registers and the memory of a paused tile, by the names that users give."""

from __future__ import annotations

from typing import Any

import numpy as np

from ipusim._abi.contexts import CONTEXTS
from ipusim._base.arguments import check_count, is_integer
from ipusim._base.errors import UsageError
from ipusim._base.tables import TextTable
from ipusim._base.text import counted
from ipusim._debug import names, source
from ipusim._debug.control_registers import read_control_registers, set_control_register, set_word
from ipusim._debug.debuggee import Debuggee
from ipusim._encoding import control_registers
from ipusim._host.code import describe_location, instruction_text
from ipusim._host.trace import events_of
from ipusim._machine.tiles import SUPERVISOR
from ipusim._records.trace import Event
from ipusim._vertex.registers import register_names, register_words, value_words


class Inspector:
    """This is the part of a debugger that looks at the tile, and changes it, without running it."""

    def _inspect(self, debuggee: Debuggee) -> None:
        executor = debuggee.executor
        assert executor.tools is not None
        self._debuggee, self._executor, self._tools = debuggee, executor, executor.tools
        self._tiles, self._tile, self._image = executor.tiles, debuggee.tile, executor.image
        self._context = SUPERVISOR

    @property
    def cycle(self) -> int:
        """Gives the tile's counter, which is the first cycle that has not run."""
        return int(self._tiles.clock[self._tile])

    @property
    def printed(self) -> str:
        """Gives all that the vertex has printed so far."""
        return self._executor.console.text()

    def register(self, name: str, dtype: Any = "u32", context: int | str | None = None) -> Any:
        """Reads a register, a control register, or a group such as "a0:1", which gives an array."""
        words = list(self._words(self._expand(name), self._number(context)).values())
        values = np.array(words, "<u4").view(names.element_type(dtype))
        return values if len(values) > 1 else values[0]

    def registers(self, dtype: Any = "u32", context: int | str | None = None) -> dict[str, Any]:
        """Reads the general registers, as `register` gives them."""
        is_worker = self._number(context) != SUPERVISOR
        shown = [f"m{number}" for number in range(14 if is_worker else 12)]
        if is_worker:
            shown += [f"a{number}" for number in range(8)]
        return {name: self.register(name, dtype, context) for name in shown}

    def memory(self, field: str | int, dtype: Any = None, count: int | None = None) -> Any:
        """Reads a field, or `count` elements at a field, a data symbol, an address or "$m0"."""
        if dtype is None and count is None and self._is_field(field):
            return self._field(str(field))
        element = names.element_type("u32" if dtype is None else dtype)
        start, size, _ = self._extent(field, element.itemsize)
        if count is not None:
            most = (self._tiles.target.memory_end - start) // element.itemsize
            size = check_count(count, "the count", 0, most) * element.itemsize
        return self._read(start, size - size % element.itemsize).view(element)

    def set_register(self, name: str, value: Any, context: int | str | None = None) -> None:
        """Changes a register, a control register or a group, as `registers=` of `run` does."""
        self._debuggee.require_current()
        number, name = self._number(context), self._expand(name)
        arrays = {
            name: field.rows[0][0] for name, field in self._debuggee.fields.items() if field.rows
        }
        if control := self._control_register(name, number):
            (word,) = value_words(name, value, 1, arrays)
            set_control_register(self._tiles, self._tile, number, control, word)
            return
        for register, word in register_words({name: value}, number, arrays).items():
            set_word(self._tiles, self._tile, number, register, word)

    def set_memory(self, field: str | int, values: Any, index: int = 0) -> None:
        """Writes a NumPy scalar or array at a place that `memory` takes, `index` values in."""
        self._debuggee.require_current()
        if not isinstance(values, np.ndarray | np.generic) or values.dtype.kind not in "biuf":
            raise UsageError(f"memory takes a NumPy scalar or array, not {values!r}")
        data = np.frombuffer(values.astype(values.dtype.newbyteorder("<")).tobytes(), np.uint8)
        offset = check_count(index, "the index", 0) * values.itemsize
        start, size, _ = self._extent(field, offset + data.size)
        if offset + data.size > size:
            raise UsageError(
                f"{field} has {size} bytes, and this would write up to {offset + data.size}"
            )
        spans = np.array([[self._tile, start + offset, data.size, 0]])
        self._tiles.write_spans(spans, data)

    def history(self, count: int = 16, context: int | str | None = None) -> list[Event]:
        """Returns the last issues of all contexts, or of one, oldest first. A tile keeps 256."""
        count, records = check_count(count, "the count", 1), self._tools.watch.history()
        keeps = [self._is_vertex_code(pc) for pc in records["pc"].tolist()]
        records = records[np.array(keeps, bool)]
        if context is not None:
            records = records[records["context"] == names.context_number(context)]
        return events_of(records[-min(count, len(records) + 1) :], self._image)

    def backtrace(self, context: int | str | None = None) -> list[str]:
        """Returns where a context is, and then each call that led there."""
        number = self._number(context)
        places = [self._pc(number), *self._tools.calls(self._tile, number)[0]]
        return [describe_location(self._image, pc) for pc in places] if places[0] else []

    def _table(self) -> TextTable:
        """Returns where each context is."""
        rows = []
        for number, name in enumerate(CONTEXTS):
            pc, place, instruction = self._pc(number), "idle", ""
            if pc:
                place, instruction = (
                    describe_location(self._image, pc),
                    instruction_text(self._image, pc),
                )
                place += "" if self._debuggee.owns(number) else ", in another vertex"
            rows.append((">" if number == self._context else "", name, place, instruction))
        return TextTable(("", "context", "place", "next"), rows, left=(0, 1, 2, 3))

    def _number(self, context: int | str | None) -> int:
        return self._context if context is None else names.context_number(context)

    def _is_vertex_code(self, pc: int) -> bool:
        return pc not in self._executor.launcher_code

    def _pc(self, context: int) -> int:
        """Returns a context's PC, or 0 if it is not running a vertex."""
        pc = int(self._tiles.pcs[self._tile, context])
        return pc if self._is_vertex_code(pc) else 0

    def _addresses(self, place: str | int) -> list[int]:
        return names.code_addresses(self._image, place, self._debuggee.entry)

    def _expand(self, name: Any) -> Any:
        """Resolves a name that the source defines, as the present context sees it."""
        pc = self._pc(self._context) or self._image.symbols[self._debuggee.entry]
        return source.expand(self._image, pc, name) if isinstance(name, str) else name

    def _control_register(self, name: Any, context: int) -> str | None:
        """Returns the canonical name if this is a control register, which must be readable."""
        upper = str(name).removeprefix("$").upper()
        register = control_registers(self._tiles.target.architecture).get(upper)
        if register is None:
            return None
        if upper in read_control_registers(self._tiles, self._tile, context):
            return upper
        if register.context in ("both", "supervisor" if context == SUPERVISOR else "worker"):
            raise UsageError(f"the debugger cannot read or set ${upper}")
        owner = "a worker" if context == SUPERVISOR else "the supervisor"
        raise UsageError(f"{CONTEXTS[context]} has no register {name!r}, which belongs to {owner}")

    def _words(self, name: Any, context: int) -> dict[str, int]:
        if control := self._control_register(name, context):
            return {control: read_control_registers(self._tiles, self._tile, context)[control]}
        registers = register_names(name, context)
        return {each: int(self._tiles.get(context, each)[self._tile]) for each in registers}

    def _is_field(self, name: Any) -> bool:
        return isinstance(name, str) and name in self._debuggee.fields

    def _field(self, name: str) -> Any:
        field = self._debuggee.fields[name]
        dtype = field.dtype.newbyteorder("<")
        rows = [
            self._read(address, field.size_of(shape)).view(dtype).reshape(shape)[()]
            for address, shape in field.rows
        ]
        return rows if field.is_nested else rows[0]

    def _read(self, address: int, size: int) -> np.ndarray:
        data = np.empty(size, np.uint8)
        if size:
            self._tiles.read_spans(np.array([[self._tile, address, size, 0]]), data)
            self._executor.discard_own_reads()
        return data

    def _extent(self, name: str | int, size: int) -> tuple[int, int, int]:
        """Returns the address, size and element size of a field, a data symbol or an address."""
        target, fields = self._tiles.target, self._debuggee.fields
        if self._is_field(name):
            field = fields[str(name)]
            if field.is_scattered:
                rows = ", ".join(f"{address:#x}" for address, _ in field.rows[:8])
                raise UsageError(f"the rows of {name} lie apart; give an address, from {rows}")
            rows_or_none = field.rows or [(target.memory_base, (0,))]
            (start, _), (last, shape) = rows_or_none[0], rows_or_none[-1]
            return start, last + field.size_of(shape) - start, field.dtype.itemsize
        name = names.find_symbol(self._image, name) if isinstance(name, str) else name
        address = self._image.symbols.get(name) if isinstance(name, str) else name
        if isinstance(name, str) and (name.startswith("*") or self._expand(name).startswith("$")):
            address = int(np.ravel(self.register(name.removeprefix("*")))[0])
        if not is_integer(address) or address is None:
            known = ", ".join(fields) or "none"
            raise UsageError(
                f"there is no field or linked symbol {name!r}; the fields are: {known}"
            )
        if not target.memory_base <= address <= target.memory_end - size:
            raise UsageError(
                f"an access of {counted(size, 'byte')} at {address:#x} is outside tile memory"
            )
        return int(address), size, size


def select_context(inspector: Inspector, context: int) -> None:
    """Makes the debugger step and inspect this context by default."""
    inspector._context = context


def expand_name(inspector: Inspector, name: str) -> str:
    """Returns what the source defines a name as, or else the name."""
    return str(inspector._expand(name))


def register_words_of(inspector: Inspector, name: str) -> dict[str, int]:
    """Returns the word of each register that a name stands for, in the present context."""
    return inspector._words(inspector._expand(name), inspector._context)


def control_registers_of(inspector: Inspector) -> dict[str, int]:
    """Returns the control registers of the present context."""
    return read_control_registers(inspector._tiles, inspector._tile, inspector._context)


def listing_of(inspector: Inspector, place: str | None) -> str:
    """Returns the source around a place, or around the present context's next instruction."""
    pc = inspector._pc(inspector._context) if place is None else inspector._addresses(place)[0]
    return source.listing(inspector._image, pc)


def debuggee_of(inspector: Inspector) -> Debuggee:
    """Returns what the debugger is stepping through."""
    return inspector._debuggee
