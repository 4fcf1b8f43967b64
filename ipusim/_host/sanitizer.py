"""Tells the sanitizer what a vertex may touch, and puts its findings into words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ipusim._abi.contexts import describe_context
from ipusim._abi.memory import READ_AHEAD_BYTES
from ipusim._abi.regions import Region, region_at
from ipusim._abi.routines import USED_PREFIX
from ipusim._abi.stacks import SCRATCH_BYTES, Stacks
from ipusim._base.text import counted
from ipusim._host.code import describe_location, instruction_at
from ipusim._host.stops import Stop
from ipusim._machine.tiles import ROW, SUPERVISOR, Status, Tiles
from ipusim._machine.watch import CAUSE_BITS, Check, RangeFlag, TaintSource, Watch
from ipusim._toolchain import Image

_RANGE_FLAGS = {
    "input": RangeFlag.INPUT,
    "table": RangeFlag.INPUT,
    "state": RangeFlag.WRITABLE,
    "inout": RangeFlag.WRITABLE | RangeFlag.CHECKED,
    "output": RangeFlag.WRITABLE | RangeFlag.CHECKED | RangeFlag.FRESH | RangeFlag.WHOLE,
}

_REGISTER_NAMES = {row: name for name, row in ROW.items() if name[0] in "ma" and name[1].isdigit()}
_REGISTER_NAMES[ROW["cccsload"]] = "CCCSLOAD"
# Loops run off the end of a buffer far more often than off its start.
_UNDERRUN_PENALTY = 4
_DELIBERATE_RACE = "if the race is meant, put `ipusim: ignore[race]` in a comment on either line"


class Diagnosis(NamedTuple):
    """Holds a sanitizer finding in words."""

    stop: Stop
    notes: list[str]
    field: str | None
    is_after_vertex: bool  # it was made at the end, so the registers and calls say nothing


def range_flags(watch: Watch, image: Image, entry: str) -> dict[str, RangeFlag]:
    """Returns the access map's flags for each kind of region of a vertex."""
    first_word = watch.silenced.take((image.symbols[entry] - image.base) // 4, mode="clip")
    if first_word & CAUSE_BITS["unwritten"]:
        return _RANGE_FLAGS | {"output": _RANGE_FLAGS["output"] & ~RangeFlag.WHOLE}
    return _RANGE_FLAGS


def far_read_note(read: np.void, image: Image, regions: Sequence[Region]) -> str | None:
    """Words a load that lies far from every field, and so works only by luck of placement."""
    address, pc = int(read["address"]), int(read["pc"])
    if region_at(regions, address, READ_AHEAD_BYTES):
        return None  # The core does not know of empty fields, which have padding too.
    buffers = [region for region in regions if region.kind != "state"]
    found = (region_at(buffers, pointer, READ_AHEAD_BYTES) for pointer in _pointers(read, image))
    meant = next(filter(None, found), None) or region_at(regions, address, address)
    where = f"{address:#x}, in no field"
    if meant and address < meant.address:
        where = f"{meant.address - address:,} bytes before {_name(meant)}"
    elif meant:
        where = f"{address - meant.end:,} bytes past the end of {_name(meant)}"
    return (
        f"the load at {describe_location(image, pc)} reads {where}; only {READ_AHEAD_BYTES} bytes"
        " after a field are sure to be memory, so it can fault in another placement [far_read]"
    )


def _pointers(read: np.void, image: Image) -> Iterator[int]:
    """Yields a far load's base registers, and then where its pointer was one step earlier."""
    instruction = instruction_at(image, int(read["pc"]))
    if instruction is None or not instruction.form.accesses:
        return
    registers = read["registers"].astype(np.int32).tolist() + [0] * 4
    for operand, value in zip(instruction.form.operands, instruction.values, strict=True):
        if operand.letter in "bl" and operand.kind == "m":
            yield registers[value]
        elif operand.letter in "oi":
            step = registers[value] if operand.kind == "m" else value
            yield int(read["address"]) - step * instruction.form.accesses[0].size


def common_ranges(image: Image) -> Iterator[tuple[int, int, int, int]]:
    """Yields the access map's ranges for the code and data sections, which all vertices share."""
    for placed in image.sections:
        section, flags = placed.section, RangeFlag.READABLE
        if "w" in section.flags:
            flags = RangeFlag.WRITABLE
            if USED_PREFIX in section.name:
                flags |= RangeFlag.SHARED
        yield -1, placed.address, placed.address + len(section.data), flags


class SanitizerFinding:
    """Reads one tile's finding from the core. `vertex` is its vertex's index in the access map.

    Each `Check` has a method of its name, which returns the error's cause and reason.
    """

    def __init__(self, watch: Watch, tiles: Tiles, tile: int, image: Image, stacks: Stacks) -> None:
        self._tiles, self._tile, self._findings = tiles, tile, watch.findings
        self._image, self._stacks = image, stacks
        self._regions: Sequence[Region] = ()
        found = watch.findings[tile]
        self._found: dict[str, int] = dict(zip(found.dtype.names, found.item(), strict=True))
        self.vertex = self._found["vertex"]
        self._notes: list[str] = []
        self._field: str | None = None

    def diagnose(self, entry: str, regions: Sequence[Region]) -> Diagnosis:
        """Puts the finding into words, given the vertex's entry and its regions and stacks."""
        self._regions = regions
        found, check = self._found, Check(self._found["check"])
        cause, reason = getattr(self, f"_{check.name.lower()}")()
        stopped = self._tiles.status == Status.FAULTED
        alike = stopped & (self._findings["check"] == check) & (self._findings["pc"] == found["pc"])
        context, pc = found["context"], found["pc"]
        if check == Check.UNWRITTEN:
            pc = self._image.symbols[entry]  # no instruction is to blame
            context = SUPERVISOR if self._image.context_at(pc) == "supervisor" else 0
        stop = Stop(cause, self._tile, context, found["cycle"], pc, reason)
        stop = stop._replace(
            tiles=tuple(np.flatnonzero(alike).tolist()), others=int(stopped.sum() - alike.sum())
        )
        return Diagnosis(stop, self._notes, self._field, check in (Check.OUTPUT, Check.UNWRITTEN))

    def _stray_write(self) -> tuple[str, str]:
        address = self._found["address"]
        hit, placed = region_at(self._regions, address), self._image.section_at(address)
        if hit and hit.kind in ("stack", "scratch") and not self._pointed_at():
            self._notes.append(f"a worker has {SCRATCH_BYTES} bytes of scratch from $m12 up")
            return "overrun", f"write to {self._describe(address)}"
        meant = self._pointed_at() or hit or (None if placed else self._nearest(address))
        if meant is None:
            what = "is read-only" if placed else "is in no field"
            return "overrun", f"write to {self._describe(address)}, which {what}"
        self._field = meant.field
        if meant is hit:
            self._notes.append("declare the field InOut if the vertex is meant to change it")
            return "input_write", f"write to {self._describe(address)}, which is an Input"
        if address & ~3 < meant.end and meant.address < (address | 3) + 1:
            self._notes.append(
                "a store is a whole word: load it and merge the part that is the field's, as"
                " __st16 does"
            )
        if hit:
            self._notes.append(f"it lands on {self._describe(address)}")
        side = "before the start" if address < meant.address else "past the end"
        return "overrun", f"write {side} of {_name(meant)}, at {_offset(meant, address)}"

    def _past_state(self) -> tuple[str, str]:
        state = next(region for region in self._regions if region.kind == "state")
        self._notes.append("check the fields' order, types and layouts against the code's offsets")
        offset = _offset(state, self._found["address"])
        return "state_overrun", f"read past the end of the vertex state, at {offset}"

    def _two_writers(self) -> tuple[str, str]:
        found = self._found
        first, second = (describe_context(found[key]) for key in ("other_context", "context"))
        self._field = self._field_at(found["address"]) or self._field_at(found["address"] + 3)
        self._notes.append(
            f"{first} wrote it at {describe_location(self._image, found['other_pc'])}"
        )
        if self._holds_parts_of_words(found["address"]):
            self._notes.append(
                "a store is always a whole 32-bit word, so give each worker whole words of its own"
            )
        self._notes.append(_DELIBERATE_RACE)
        word = self._describe(found["address"])
        return "race", f"{first} and {second} both write the word at {word}, with no sync between"

    def _address(self) -> tuple[str, str]:
        return self._tainted("an address depends on {}")

    def _branch(self) -> tuple[str, str]:
        return self._tainted("control flow depends on {}")

    def _output(self) -> tuple[str, str]:
        address, count = self._found["address"], self._found["detail"]
        described = self._tainted("{} is stored to", f" {self._describe(address)}")
        self._field = self._field_at(address)
        self._notes.append(
            f"when the vertex ended, {counted(count, 'byte')} of it held such values"
        )
        return described

    def _unwritten(self) -> tuple[str, str]:
        address, count = self._found["address"], self._found["detail"]
        region = region_at(self._regions, address)
        assert region is not None
        self._field = region.field
        self._notes.append("declare the field InOut if the vertex is meant to write only a part")
        return "unwritten", (
            f"{_name(region)} is an Output, but the vertex left {counted(count, 'byte')} of its"
            f" {region.size:,} unwritten, from byte {address - region.address}"
        )

    def _stack(self) -> tuple[str, str]:
        depth, size = self._found["detail"], self._found["value"]
        remedy = "stack_size" if size == self._stacks.size else "the entry's DEF_STACK_USAGE"
        return "stack_overflow", (
            f"stack overflow by {depth - size:,} bytes: {depth:,} are needed and the stack has"
            f" {size:,}; raise {remedy}"
        )

    def _preserved(self) -> tuple[str, str]:
        found = self._found
        callee = self._image.locate(found["other_pc"])
        return "preserved_register", (
            f"{callee.label if callee else 'the function'} must preserve"
            f" ${_REGISTER_NAMES[found['detail']]}, but it was {found['old_value']:#x} at the call"
            f" and is {found['value']:#x} at the return"
        )

    def _repeat_count(self) -> tuple[str, str]:
        count, target = self._found["value"], self._tiles.target
        if count >> 31:
            self._notes.append(f"as a signed number the count is {count - (1 << 32)}")
        return "rpt_count", (
            f"the rpt count is {count:,}, but {target.name} keeps only {target.repeat_bits} bits of"
            f" it and would make {count % (1 << target.repeat_bits):,} passes"
        )

    def _tainted(self, sentence: str, ending: str = "") -> tuple[str, str]:
        found = self._found
        source, address = found["source"], found["source_address"]
        reader = describe_context(found["source_context"])
        load = f"{reader} loaded it at {describe_location(self._image, found['source_pc'])}, from"
        if source == TaintSource.RACE:
            self._field = self._field_at(address)
            writer = describe_context(found["other_context"])
            written_at = describe_location(self._image, found["other_pc"])
            self._notes += [
                f"{load} {self._describe(address)}",
                f"{writer} writes that at {written_at}, and no sync says which comes first",
                _DELIBERATE_RACE,
            ]
            return "race", sentence.format(f"a value that races with {writer}") + ending
        if source == TaintSource.DAMAGED:
            register, callee = _REGISTER_NAMES[address], self._image.locate(found["source_pc"])
            assert callee is not None
            self._notes.append(
                f"{callee.routine} must preserve ${register}, but had changed it"
                f" when it returned at {callee.origin.location}"
            )
            return "preserved_register", sentence.format(f"the damaged ${register}") + ending
        if source == TaintSource.REGISTER:
            self._notes.append(f"it comes from ${_REGISTER_NAMES[address]}, which nothing had set")
        elif source in (TaintSource.MEMORY, TaintSource.RESULT):
            self._field = self._field_at(address)
            self._notes.append(f"{load} {self._describe(address)}, which held no value")
        elif source == TaintSource.OUTSIDE:
            self._notes.append(f"{load} outside its fields: {self._describe(address)}")
        else:
            self._notes.append(
                "it comes from accumulators or a $TAS that nothing had set;"
                " ZAACC in $FP_CLR clears the accumulators"
            )
        return "uninitialised", sentence.format("an uninitialised value") + ending

    def _holds_parts_of_words(self, address: int) -> bool:
        """Says whether two contexts may each have meant only their own part of a word."""
        first, last = (region_at(self._regions, at) for at in (address & ~3, address | 3))
        return first is not last or (first is not None and 0 < first.element_size < 4)

    def _buffers(self) -> list[Region]:
        return [r for r in self._regions if r.kind not in ("stack", "scratch")]

    def _pointed_at(self) -> Region | None:
        """Returns the buffer that one of the store's own pointers lies in, or just after."""
        instruction = instruction_at(self._image, self._found["pc"])
        pointers = [
            int(
                self._tiles.get(self._found["context"], f"m{instruction.value(letter)}")[self._tile]
            )
            for letter in "bl"
            if instruction and instruction.value(letter) is not None
        ]
        found = (region_at(self._buffers(), pointer, 1) for pointer in pointers)
        return next(filter(None, found), None)

    def _nearest(self, address: int) -> Region | None:
        def distance(region: Region) -> int:
            return max((region.address - address) * _UNDERRUN_PENALTY, address - region.end)

        return min(self._buffers(), key=distance, default=None)

    def _field_at(self, address: int) -> str | None:
        region = region_at(self._regions, address)
        return region.field if region else None

    def _describe(self, address: int) -> str:
        region, placed = region_at(self._regions, address), self._image.section_at(address)
        if region:
            return f"byte {address - region.address} of {_name(region)}"
        if placed:
            return f"byte {address - placed.address} of section {placed.section.name}"
        near = self._nearest(address)
        return f"{_offset(near, address)}, beside {_name(near)}" if near else f"{address:#x}"


def _name(region: Region) -> str:
    return f"field {region.name!r}" if region.field and region.kind != "table" else region.name


def _offset(region: Region, address: int) -> str:
    return f"byte {address - region.address:,} of {region.size:,} ({address:#x})"
