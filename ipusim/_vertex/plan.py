"""Decides where a launch's state and buffers lie, and what the state's bytes are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ipusim._abi import layout as layouts
from ipusim._abi.classes import VertexClass
from ipusim._abi.fields import FieldSpec
from ipusim._abi.layout import Column, Layout
from ipusim._abi.memory import element_bounds
from ipusim._abi.regions import Region
from ipusim._base.arithmetic import round_up
from ipusim._base.errors import OutOfMemory, UsageError
from ipusim._base.target import Target
from ipusim._vertex.members import Member
from ipusim._vertex.placement import AllocationRequest, NoRoom, Placement, Range, place

DEFAULT_ALIGNMENT = 8

_STATE = "\0state"  # no field can have these names
_TABLE = "\0table "
_ROW_GAP = 8
_SHOWN_FIELDS = 5


class BufferRow(NamedTuple):
    """Locates one array within a buffer."""

    offset: int
    shape: tuple[int, ...]
    size: int


class Buffer(NamedTuple):
    """A buffer is a field's data in tile memory: one array, or rows with gaps between them."""

    address: int
    dtype: np.dtype
    rows: tuple[BufferRow, ...]
    nested: bool
    is_sharded: bool

    @property
    def size(self) -> int:
        return self.rows[-1].offset + self.rows[-1].size if self.rows else 0

    @property
    def extent(self) -> Range:
        return self.address, self.address + self.size


class MemoryPlan:
    """Lays out the memory of one launch.

    `resident` holds the buffers that earlier launches left. They keep their places, unless a field
    of the same name brings new data or the room is needed.
    """

    def __init__(
        self,
        members: Sequence[Member],
        resident: Mapping[str, Buffer],
        free: Sequence[Range],
        target: Target,
        hostile_seed: int | None,
        vertex: VertexClass | None = None,
    ) -> None:
        self.members, self.target, self.vertex = members, target, vertex
        self._is_hostile = hostile_seed is not None
        self._pointers = {m.name: m.field for m in members if m.field is not None}
        self._fresh = {m.name: m for m in members if m.field is not None and m.alias is None}
        self._resident = {name: b for name, b in resident.items() if name not in self._fresh}
        by_name = {member.name: member for member in members}
        self.owners = {name: self._find_owner(name, by_name) for name in self._pointers}
        self._users: dict[str, dict[str, FieldSpec]] = {}
        for name, owner in self.owners.items():
            self._users.setdefault(owner, {})[name] = self._pointers[name]
        self._layouts = {name: self._resolve(name) for name in self._pointers}
        shapes = [self._shape(member) for member in members]
        self.offsets, self.state_size = layouts.state_offsets(shapes, vertex)

        self.buffers = {name: self._arrange(member) for name, member in self._fresh.items()}
        placement = self._place(self._requests(free), free, hostile_seed)
        self._addresses, self.claimed = placement
        self.state_address = self._addresses[_STATE]
        self.buffers = self._resident | {
            name: buffer._replace(address=self._addresses[name])
            for name, buffer in self.buffers.items()
        }
        self.tables: list[tuple[int, np.ndarray]] = []
        columns = [self._column(member) for member in members]
        instances = max((len(column.data) for column in columns), default=1)
        self.states = layouts.pack_state(columns, instances, vertex)

    def buffer_of(self, name: str) -> Buffer:
        """Returns the buffer that a field points at, which may be another field's."""
        return self.buffers[self.owners[name]]

    def is_written(self, name: str) -> bool:
        """Says whether any field may write the buffer that this field points at."""
        return any(field.writes for field in self._users[self.owners[name]].values())

    def bare_pointers(self) -> list[str]:
        """Returns the fields that are one pointer only because no layout was given."""
        return [
            name
            for name, field in self._pointers.items()
            if field.layout == "one_ptr" and not self._layouts[name].inner
        ]

    def state_padding(self) -> list[Range]:
        """Returns the bytes of the state that belong to no field."""
        ends = [at + self._shape(m)[0] for m, at in zip(self.members, self.offsets, strict=True)]
        gaps = zip([0, *ends], [*self.offsets, self.state_size], strict=True)
        return [(self.state_address + a, self.state_address + b) for a, b in gaps if a < b]

    def regions(self) -> list[Region]:
        """Returns the state, the tables and every buffer that the state leads to."""
        found = [Region("the vertex state", self.state_address, self.state_size, "state")]
        for owner in self._users:
            buffer, name = self.buffers[owner], next(iter(self._users[owner]))
            name = owner if owner in self._fresh else name
            is_read = owner not in self._fresh or self._pointers[owner].reads
            if not is_read:
                kind = "output"
            elif self.is_written(name):
                kind = "inout"
            else:
                kind = "input"
            for index, row in enumerate(buffer.rows):
                label = f"{name}[{index}]" if buffer.nested else name
                address = buffer.address + row.offset
                found.append(Region(label, address, row.size, kind, name, buffer.dtype.itemsize))
        for name, layout in self._layouts.items():
            if layout.inner:
                size = layout.entry_size * len(self.buffer_of(name).rows)
                address = self._addresses[_TABLE + name]
                found.append(Region(f"the table of {name!r}", address, size, "table", name))
        return found

    def _find_owner(self, name: str, members: Mapping[str, Member]) -> str:
        seen = [name]
        while (alias := members[seen[-1]].alias) is not None:
            if alias in self._pointers and alias not in seen:
                seen.append(alias)
            elif alias in self._resident:
                return alias
            else:
                known = ", ".join(map(repr, [*self._fresh, *self._resident])) or "none"
                raise UsageError(
                    f"field {name!r} points at the buffer of {alias!r}, but neither this state nor"
                    f" an earlier run on the device has one; the buffers are: {known}"
                )
        return seen[-1]

    def _resolve(self, name: str) -> Layout:
        field, owner = self._pointers[name], self.owners[name]
        source = self._fresh.get(owner) or self._resident[owner]
        dtype = source.dtype if isinstance(source, Buffer) else _dtype_of(source)
        return layouts.resolve_layout(
            name,
            field.layout,
            nested=source.nested,
            align=field.align,
            itemsize=1 if self.vertex else dtype.itemsize,  # A class has declared the alignment.
            target=self.target,
        )

    def _shape(self, member: Member) -> tuple[int, int]:
        if member.field is None:
            (piece,) = member.pieces
            return piece.size, layouts.c_alignment(piece.array.dtype)
        size = self._layouts[member.name].size
        return size, min(size, 4)

    def _alignment(self, owner: str) -> int:
        """Returns a buffer's alignment: 8, unless it is declared or the address is fixed.

        Every field of a class declares one, and only a hostile placement goes below 8 for those.
        """
        users = self._users[owner]
        is_fixed = owner not in self._fresh or any(f.address is not None for f in users.values())
        is_declared = all(f.align for f in users.values()) and (self._is_hostile or not self.vertex)
        least = 1 if is_declared or is_fixed else DEFAULT_ALIGNMENT
        return max(least, *(self._layouts[name].align for name in users))

    def _arrange(self, member: Member) -> Buffer:
        users = self._users[member.name]
        align = self._alignment(member.name)
        if not any(field.align for field in users.values()):
            align = max(align, DEFAULT_ALIGNMENT)
        # Rows of a tight list abut word by word; gaps would waste too much of a tile.
        is_roomy = sum(p.size + _ROW_GAP for p in member.pieces) < self.target.memory_bytes // 4
        gap = _ROW_GAP if is_roomy else 0
        rows, end = [], 0
        for piece in member.pieces:
            rows.append(BufferRow(round_up(end, max(align, 4)), piece.shape, piece.size))
            end = rows[-1].offset + piece.size + gap
        is_sharded = any(piece.is_sharded for piece in member.pieces)
        return Buffer(0, _dtype_of(member), tuple(rows), member.nested, is_sharded)

    def _requests(self, free: Sequence[Range]) -> list[AllocationRequest]:
        target, apart = self.target, self._apart()
        base, end = target.memory_base, target.memory_end
        requests = [AllocationRequest(_STATE, self.state_size, layouts.STATE_ALIGNMENT, base, end)]
        for owner in self._users:
            users = self._users[owner]
            buffer = self.buffers.get(owner) or self._resident[owner]
            pins = {field.address for field in users.values() if field.address is not None}
            if owner not in self._fresh:
                pins.add(buffer.address)
            if len(pins) > 1:
                places = " and ".join(f"{pin:#x}" for pin in sorted(pins))
                raise UsageError(f"the buffer of {owner!r} cannot be at both {places}")
            last_row = buffer.rows[-1].offset if buffer.rows else 0
            request = AllocationRequest(
                owner,
                buffer.size,
                self._alignment(owner),
                target.interleaved_base if any(f.interleaved for f in users.values()) else base,
                min(self._layouts[name].data_limit(target) for name in users),
                frozenset(apart[owner]),
                min(pins, default=None),
            )
            if request.limit < end:
                request = request._replace(limit=request.limit - last_row)
            if any(field.executable for field in users.values()):
                request = request._replace(limit=min(request.limit, target.interleaved_base))
            _require_possible(request, free, target)
            if owner in self._fresh:
                requests.append(request)
        for name, layout in self._layouts.items():
            if layout.inner:
                owner = self.owners[name]
                rows = len((self.buffers.get(owner) or self._resident[owner]).rows)
                size, limit = rows * layout.entry_size, layout.table_limit(target)
                requests.append(
                    AllocationRequest(_TABLE + name, size, max(layout.table_align, 8), base, limit)
                )
        return requests

    def _apart(self) -> dict[str, set[str]]:
        apart: dict[str, set[str]] = {owner: set() for owner in self.owners.values()}
        for name, field in self._pointers.items():
            for other in field.apart:
                if other not in self.owners:
                    known = ", ".join(repr(n) for n in self.owners if n != name) or "none"
                    raise UsageError(
                        f"field {name!r} has apart={other!r}, but the other buffers are: {known}"
                    )
                first, second = self.owners[name], self.owners[other]
                if first == second or self._share_element(first, second):
                    raise UsageError(
                        f"fields {name!r} and {other!r} cannot be apart: they"
                        f" {'are one buffer' if first == second else 'already share an element'}"
                    )
                apart[first].add(second)
                apart[second].add(first)
        return apart

    def _share_element(self, first: str, second: str) -> bool:
        if first in self._fresh or second in self._fresh:
            return False
        low, high = element_bounds(self.target, *self._resident[first].extent)
        start, end = self._resident[second].extent
        return start < high and low < end

    def _place(
        self, requests: list[AllocationRequest], free: Sequence[Range], hostile_seed: int | None
    ) -> Placement:
        """Allocates, and evicts the resident buffers that no field needs if memory is short."""
        needed = set(self.owners.values())
        pins = [(b.pinned, b.pinned + b.size) for b in requests if b.pinned is not None]
        undisturbed = {
            name: buffer
            for name, buffer in self._resident.items()
            if name in needed
            or not any(a < buffer.extent[1] and buffer.address < b for a, b in pins)
        }
        essential = {name: buffer for name, buffer in undisturbed.items() if name in needed}
        for survivors in (undisturbed, essential):
            self._resident = survivors
            extents = {name: buffer.extent for name, buffer in self._resident.items()}
            try:
                return place(requests, free, extents, self.target, hostile_seed)
            except NoRoom as no_room:
                unmet = no_room.request
        sizes = {request.name: request.size for request in requests}
        sizes |= {name: buffer.size for name, buffer in essential.items()}
        raise _out_of_memory(unmet, sizes, free, self.target)

    def _column(self, member: Member) -> Column:
        name = member.name
        if member.field is None:
            (piece,) = member.pieces
            return Column(np.atleast_2d(piece.as_bytes()), self._shape(member)[1])
        buffer, layout = self.buffer_of(name), self._layouts[name]
        element_size = member.field.element_size or buffer.dtype.itemsize
        counts = np.array([row.size // element_size for row in buffer.rows], np.int64)
        if not buffer.nested:
            return layouts.vector_column(name, layout, buffer.address, counts, self.target)
        addresses = buffer.address + np.array([row.offset for row in buffer.rows], np.int64)
        if (addresses % layout.align).any():
            raise UsageError(f"field {name!r}: its rows are not {layout.align}-byte aligned")
        table, starts = self._addresses[_TABLE + name], np.array([0, len(counts)])
        column, entries = layouts.nested_column(
            name, layout, table, starts, addresses, counts, self.target
        )
        self.tables.append((table, entries.reshape(-1)))
        return column


def _dtype_of(member: Member) -> np.dtype:
    return member.pieces[0].array.dtype.newbyteorder("<") if member.pieces else np.dtype("<u4")


def _require_possible(request: AllocationRequest, free: Sequence[Range], target: Target) -> None:
    address, problem = request.pinned, ""
    if request.limit <= request.lowest and request.lowest > target.memory_base:
        problem = "its scaled pointer, or its class, keeps it out of interleaved memory"
    elif address is None:
        return
    elif not any(start <= address <= end - request.size for start, end in free):
        spans = " and ".join(f"{start:#x} to {end:#x}" for start, end in free if start < end)
        problem = (
            f"{request.size:,} bytes at {address:#x} do not lie in the memory that code and stacks"
            f" leave free: {spans or 'none'}"
        )
    elif address % request.align:
        problem = f"its address {address:#x} is not {request.align}-byte aligned"
    elif address < request.lowest:
        problem = f"its address {address:#x} is below interleaved memory, {request.lowest:#x}"
    if problem:
        raise UsageError(f"field {request.name!r}: {problem}")


def _out_of_memory(
    request: AllocationRequest, sizes: dict[str, int], free: Sequence[Range], target: Target
) -> OutOfMemory:
    def label(name: str) -> str:
        if name.startswith(_TABLE):
            return f"the table of {name.removeprefix(_TABLE)!r}"
        return "the vertex state" if name == _STATE else repr(name)

    room, total = sum(max(end - start, 0) for start, end in free), sum(sizes.values())
    if total > room:
        problem = f"the fields need {total:,} bytes"
    else:
        constraints = [f"aligned to {request.align:,}"]
        if request.lowest > target.memory_base:
            constraints.append("in interleaved memory")
        if request.limit < target.memory_end:
            constraints.append(f"below {request.limit:#x}")
        constraints += [f"apart from {name!r}" for name in sorted(request.apart)]
        problem = f"there is no place for {label(request.name)} ({', '.join(constraints)})"
    largest = sorted(sizes.items(), key=lambda item: -item[1])[:_SHOWN_FIELDS]
    return OutOfMemory(
        f"out of memory on tile 0: {problem}; code, data sections and stacks leave {room:,} of the"
        f" tile's {target.memory_bytes:,} bytes. The largest:"
        + "".join(f"\n  {size:>11,}  {label(name)}" for name, size in largest)
    )
