"""Turns a stop into a TileError that says where it happened, to which buffer, and what to do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ipusim._abi.contexts import CONTEXTS, describe_context
from ipusim._abi.memory import bank_of
from ipusim._abi.regions import Region, region_at
from ipusim._base.errors import TileError
from ipusim._base.target import Target
from ipusim._base.text import printable
from ipusim._encoding import Instruction, decode
from ipusim._host.code import instruction_at, instruction_text
from ipusim._host.stops import Stop, describe_tiles
from ipusim._machine.tiles import ROW, SUPERVISOR, Tiles
from ipusim._toolchain import AddressInfo, Image
from ipusim._toolchain.objects.demangling import cpp_names

_NEAR_BYTES = 64
_MAX_FRAME_BYTES = 1 << 18
_SHOWN_PRINTED_LINES = 10
_SHOWN_WIDTH = 200
_ABORT_REASONS = {
    "abort": "the program called abort",
    "exit": "the program called exit",
    "_ZSt9terminatev": "the program called std::terminate",
    "__cxa_pure_virtual": "the program called a pure virtual function",
    **dict.fromkeys(("_ZdlPv", "_ZdlPvj"), "the program used delete, but a tile has no heap"),
    "__assert_fail": "an assertion failed",
}


def tile_error(
    stop: Stop,
    tiles: Tiles,
    image: Image,
    *,
    regions: Sequence[Region] = (),
    notes: Sequence[str] = (),
    printed: str = "",
    shows_registers: bool = True,
) -> TileError:
    """Returns the error for a stop. `regions` are its tile's, and each note becomes a line."""
    target, registers = tiles.target, tiles.registers()[stop.tile, stop.context]
    here = image.locate(stop.pc)
    if stop.pc == image.symbols.get("_stackoverflow") and stop.cause.startswith("pbrk"):
        stop = stop._replace(
            cause="stack_overflow", reason=_describe_overflow(stop, image, registers)
        )
    elif here and here.is_runtime and stop.cause.startswith("pbrk"):
        stop = stop._replace(reason=_ABORT_REASONS.get(here.function, stop.reason))
    blamed = here
    if here and here.is_runtime:
        blamed = _call_site(image, stop.pc, int(registers[ROW["m10"]])) or here
    elif here:
        blamed = image.library_entry(stop.pc) or here

    written = None if here else _exchange_instruction(stop, tiles)
    lines = _heading(stop, here, blamed)
    if written:
        lines[-1] = "  that is exchange code which the tile wrote or was given"
    lines += _other_tiles(stop)
    if text := str(written or instruction_text(image, stop.pc)):
        lines.append(f"  instruction: {text}")
    lines += [f"  {_describe_address(a, regions, image, target)}" for a in stop.addresses]
    lines += [
        f"  {line}" for line in (*stop.details, *_advice(stop, regions, image, target), *notes)
    ]
    lines += _call_of_worker_code(stop, image, int(registers[ROW["m10"]]))
    if stop.cause == "cycle_limit":
        lines += _contexts(image, tiles.pcs[stop.tile])
    lines += [f"  {line}" for line in cpp_names(lines)]
    if shows_registers:
        lines += _register_dump(stop.context, registers)
    lines += _last_printed(printed, stop.tile)

    owners = [region_at(regions, address, _NEAR_BYTES) for address in stop.addresses]
    return TileError(
        "\n".join(map(printable, lines)),
        cause=stop.cause,
        tile=stop.tile,
        context=CONTEXTS[stop.context],
        cycle=stop.cycle,
        pc=stop.pc,
        file=blamed.file if blamed else None,
        line=blamed.line if blamed else None,
        field=next((owner.field for owner in owners if owner and owner.field), None),
        tiles=stop.tiles,
    )


def ran_off_the_end(stop: Stop, image: Image, launcher_code: range) -> Stop | None:
    """Returns the same stop at the vertex's last instruction, if the vertex went on past it."""
    # What follows the vertices' code is a launcher that starts with a trap, or empty memory.
    first = instruction_at(image, launcher_code.start)
    guard = launcher_code.start if first and first.form.mnemonic == "trap" else image.code_end
    ends = [p.address + len(p.section.data) for p in image.sections if p.address < guard]
    end = max(ends, default=guard)
    if stop.cause == "cycle_limit" or not end <= stop.pc <= guard:
        return None
    last = instruction_at(image, end - 4)
    ending = "br $lr" if stop.context == SUPERVISOR else "an exit"
    reason = f"execution ran off the end of the code; a vertex ends with {ending}"
    pc = max(end - 8 if last and last.bundled else end - 4, image.base)
    return stop._replace(cause="invalid_pc", reason=reason, pc=pc)


def stray_branch(stop: Stop, tiles: Tiles, image: Image) -> Stop | None:
    """Returns the same stop at the `br` that took control out of the code, if one did."""
    placed = image.section_at(stop.pc)
    if stop.cause == "cycle_limit" or (placed and placed.section.is_code):
        return None
    if _exchange_instruction(stop, tiles):
        return None
    pc = int(tiles.faults().last_br[stop.tile])
    branch = instruction_at(image, pc)
    if branch is None or branch.form.mnemonic != "br":
        return None
    register = f"m{branch.values[0]}"
    target = int(tiles.get(stop.context, register)[stop.tile])
    if not image.code_end <= target <= stop.pc:
        return None
    reason = f"the branch through ${register} goes to {target:#x}, which is not code"
    return stop._replace(reason=reason, pc=pc, addresses=(target,))


def _exchange_instruction(stop: Stop, tiles: Tiles) -> Instruction | None:
    """Returns the exchange instruction or sync that a supervisor stopped at, from its memory."""
    is_executable = tiles.target.memory_base <= stop.pc < tiles.target.interleaved_base
    if stop.context != SUPERVISOR or not is_executable:
        return None
    word = np.zeros(1, "<u4")
    tiles.read_spans(np.array([[stop.tile, stop.pc, 4, 0]]), word.view(np.uint8))
    found = decode(int(word[0]))
    is_exchange = found and (found.form.family == "Exchange" or found.form.mnemonic == "sync")
    return found if is_exchange else None


def wrong_kind(stop: Stop, image: Image, entry: str, kind: str) -> list[str]:
    """Returns advice if the stop suggests that the vertex was run as the wrong kind."""
    # The kinds find their state in different registers, so the first load may be what fails.
    if stop.cause not in ("invalid_instr", "invalid_pc") and not _is_near_null(stop):
        return []
    written_for = image.context_at(image.symbols[entry])
    if written_for == "supervisor" and kind != "supervisor":
        return [f'{entry} is supervisor code: run it with kind="supervisor"']
    if written_for == "worker" and stop.context == SUPERVISOR:
        return [f'if {entry} is worker code, run it with kind="worker" or "multi"']
    if stop.cause == "invalid_pc" and kind != "supervisor":
        return ['a worker vertex ends with an exit; one that returns needs kind="supervisor"']
    return []


def wrong_state(stop: Stop, regions: Sequence[Region]) -> list[str]:
    """Returns advice if the stop suggests that a pointer was read from a field that holds none."""
    if not _is_near_null(stop):
        return []
    size = sum(region.size for region in regions if region.kind == "state")
    given = f"the vertex state has {size:,} bytes" if size else "the vertex was given no fields"
    return [f"{given}: is a field missing, out of order or in the wrong layout?"]


def _is_near_null(stop: Stop) -> bool:
    return stop.cause == "invalid_addr" and 0 <= max(stop.addresses, default=-1) < 4096


def _call_site(image: Image, pc: int, link: int) -> AddressInfo | None:
    """Returns where the user's code entered the runtime routine that holds `pc`.

    Runtime routines keep $lr. One reached by a plain branch is traced to that branch.
    """
    last = instruction_at(image, link - 4)
    call = link - 8 if last and last.bundled else link - 4
    found, info = instruction_at(image, call), image.locate(call)
    if found and found.form.role == "control" and info and not info.is_runtime:
        return info
    routine = image.section_at(pc)
    for placed in image.sections:
        if placed.is_runtime:
            continue
        for offset in placed.section.code:
            branch = instruction_at(image, placed.address + offset)
            if branch and image.section_at(4 * (branch.value("j") or 0)) is routine:
                return image.locate(placed.address + offset)
    return None


def _call_of_worker_code(stop: Stop, image: Image, link: int) -> list[str]:
    """Returns advice if the supervisor's last call was of C++ that was compiled for a worker."""
    if stop.context != SUPERVISOR or stop.cause not in ("stack_overflow", "invalid_instr"):
        return []
    call = instruction_at(image, link - 4)
    callee = image.locate(4 * (call.value("j") or 0)) if call else None
    if not (callee and callee.origin.is_cpp and callee.origin.context == "worker"):
        return []
    return [
        f"  {callee.function}, in {callee.file}, was compiled for a worker; to call it from a"
        ' supervisor in another file, give it __attribute__((target("supervisor")))'
    ]


def _describe_overflow(stop: Stop, image: Image, registers: np.ndarray) -> str:
    is_worker = stop.context != SUPERVISOR
    base = int(registers[ROW["m12"]]) if is_worker else image.symbols["__supervisor_base"]
    size = image.symbols["__worker_stack_max_growth_plus_one"] - 1
    depth = base - int(registers[ROW["m11"]])
    if is_worker and not size < depth < _MAX_FRAME_BYTES:
        depth = max(_entry_frames(image), default=0)
    if depth <= size:
        return "the stack check failed: the stack pointer is not in this context's stack"
    return (
        f"stack overflow by {depth - size:,} bytes: {depth:,} are needed and the stack has"
        f" {size:,}; raise stack_size"
    )


def _entry_frames(image: Image) -> Iterator[int]:
    """Yields the frame sizes that workers' entries check as constants, before they set $sp."""
    handler = image.symbols["_stackoverflow"]
    for placed in image.sections:
        for address in (placed.address + offset for offset in placed.section.code):
            branch, first = instruction_at(image, address), instruction_at(image, address - 8)
            is_check = branch and 4 * (branch.value("j") or 0) == handler
            if is_check and first and first.form.mnemonic == "setzi":
                yield first.value("i") or 0


def _heading(stop: Stop, here: AddressInfo | None, blamed: AddressInfo | None) -> list[str]:
    """Returns an error's first lines. `blamed` is `here`, or the call of a library's routine."""
    headline = f"error: {stop.reason.rstrip('.')} [{stop.cause}]"
    position = f"  tile {stop.tile}, {CONTEXTS[stop.context]}, cycle {stop.cycle}, pc {stop.pc:#x}"
    if here is None or blamed is None:
        return [headline, position, "  that is outside the linked code: a branch has gone astray"]
    lines = [f"{blamed.origin.location}: {headline}"]
    if blamed.text:
        lines.append(f"    {blamed.text[:_SHOWN_WIDTH]}")
    position += f" in {here.function}"
    if blamed is not here:
        position += f", called from {blamed.function}"
    return [*lines, *_expansions(blamed), position]


def _expansions(info: AddressInfo) -> list[str]:
    """Returns a line for each macro call, and for the C++ line, that an instruction comes from."""
    calls = [location for location in info.origin.location.chain()[:-1] if location.via]
    if len(calls) > 4:
        calls = calls[:2] + calls[-2:]
    lines = [f"  in macro {call.via}, called at {call.parent}" for call in calls]
    if (compiled := info.origin.compiled_from) and not info.origin.is_cpp:
        lines.append(f"  compiled from {compiled[0]}:{compiled[1]}")
    return lines


def _other_tiles(stop: Stop) -> list[str]:
    lines = []
    if len(stop.tiles) > 1:
        lines.append(f"  the same on {len(stop.tiles)} tiles: {describe_tiles(stop.tiles)}")
    if stop.others:
        lines.append(f"  tiles that stopped for another cause, or elsewhere: {stop.others}")
    return lines


def _describe_address(address: int, regions: Sequence[Region], image: Image, target: Target) -> str:
    if not target.memory_base <= address < target.memory_end:
        span = f"{target.memory_base:#x} to {target.memory_end - 1:#x}"
        return f"address {address:#x} is outside tile memory ({span})"
    region = region_at(regions, address, _NEAR_BYTES)
    placed = image.section_at(address)
    if region:
        name = f"field {region.name!r}" if region.field and region.kind != "table" else region.name
        side = "byte" if address < region.end else "past the end, at byte"
        what = f"{side} {address - region.address} of {name}"
        what += f" ({region.size:,} bytes at {region.address:#x})"
    elif placed:
        what = f"byte {address - placed.address} of section {placed.section.name}"
    else:
        what = "in no buffer"
    return f"address {address:#x}, in bank {bank_of(target, address)}, is {what}"


def _advice(stop: Stop, regions: Sequence[Region], image: Image, target: Target) -> list[str]:
    owners = [region_at(regions, address, _NEAR_BYTES) for address in stop.addresses]
    fields = list(dict.fromkeys(r.field for r in regions if r.field and r in owners))
    if stop.cause == "conflict" and len(fields) == 2:
        first, second = fields
        return [
            f"keep them in different memory elements: give {first!r} apart={second!r};"
            f" in C++ that is the constraint elem(*{first}) != elem(*{second})"
        ]
    if stop.cause == "conflict" and len(owners) == 2 and fields and all(owners):
        return [
            "within one memory element, accesses can be paired only in interleaved memory"
            " (interleaved=True), an odd number of 8-byte words apart"
        ]
    instruction = instruction_at(image, stop.pc)
    if stop.cause != "invalid_addr" or not fields or instruction is None:
        return []
    address, advice = stop.addresses[0], []
    size = max((access.size for access in instruction.form.accesses), default=1)
    if address % size and owners[0] and owners[0].address % size:
        advice.append(f"the access needs {size}-byte alignment: give {fields[0]!r} align={size}")
    is_wide = size == 16 or (len(instruction.form.accesses) == 3 and not address % size)
    if is_wide and address < target.interleaved_base:
        advice.append(f"the access needs interleaved memory: give {fields[0]!r} interleaved=True")
    return advice


def _contexts(image: Image, pcs: np.ndarray) -> list[str]:
    lines = ["  where each context is:"]
    for context, pc in enumerate(pcs.tolist()):
        info = image.locate(pc)
        if not pc or info is None:
            where = f"at {pc:#x}" if pc else "idle"
        elif info.function.startswith("__ipusim_launch"):
            where = "waits for the workers"
        else:
            where = f"{info.origin.location} in {info.function}: {instruction_text(image, pc)}"
        lines.append(f"    {CONTEXTS[context]:<10}  {where}")
    return lines


def _register_dump(context: int, registers: np.ndarray) -> list[str]:
    names = [f"m{index}" for index in range(12)]
    if context != SUPERVISOR:
        names += [*(f"a{index}" for index in range(8)), "m12", "m13", "fp_sts", "fp_ctl"]
    cells = [f"{'$' + name:>7} {int(registers[ROW[name]]):#010x}" for name in names]
    rows = ["  " + " ".join(cells[start : start + 4]) for start in range(0, len(cells), 4)]
    return [f"  registers of {describe_context(context)}:", *rows]


def _last_printed(printed: str, tile: int) -> list[str]:
    own = [line for line in printed.splitlines() if line.startswith(f"[tile {tile},")]
    shown = [f"    {line[:_SHOWN_WIDTH]}" for line in own[-_SHOWN_PRINTED_LINES:]]
    return ["  printed last:", *shown] if shown else []
