"""Reads and sets the control registers of a tile that is paused."""

from __future__ import annotations

from ipusim._base.errors import UsageError
from ipusim._encoding import control_registers
from ipusim._machine.tiles import SUPERVISOR, Tiles

# Where the core keeps each register that it stores.
_ROWS = {
    "VERTEX_BASE": "m13",
    "WORKER_BASE": "m12",
    "FP_INFMT": "fp_nfmt",
    "FP_ISCL": "fp_scl",
    **{f"PRNG_{n // 2}_{n % 2}": f"prng{n}" for n in range(4)},
    **{name: name.lower() for name in ("FP_STS", "FP_CTL", "FP_ICTL", "FP_NFMT", "FP_SCL", "TAS")},
    **{name: name.lower() for name in ("TILE_ID", "CCCSLOAD", "INCOMING_BASE", "OUTGOING_BASE")},
    "DBG_DATA": "dbg_data",
}
_READ_ONLY = ("VERTEX_BASE", "WORKER_BASE", "TILE_ID")
# The chip has one rounding mode, so this field reads as zero whatever is written.
_IGNORED_FIELD = "RND"


def read_control_registers(tiles: Tiles, tile: int, context: int) -> dict[str, int]:
    """Returns a context's control registers by name, but for those that the host cannot see."""
    words = {name: int(tiles.get(_holder(name, context), row)[tile]) for name, row in _ROWS.items()}
    words["PC"], words["WSR"] = int(tiles.pcs[tile, context]), context
    words["COUNT_U"], words["COUNT_L"] = divmod(int(tiles.clock[tile]), 1 << 32)
    owners = ("both", "supervisor" if context == SUPERVISOR else "worker")
    return {
        name: words[name]
        for name, register in control_registers(tiles.target.architecture).items()
        if register.context in owners and name in words
    }


def stored_at(name: str, context: int) -> tuple[int, str] | None:
    """Returns the context and the row that hold a control register, unless it is worked out."""
    return (_holder(name, context), _ROWS[name]) if name in _ROWS else None


def set_control_register(tiles: Tiles, tile: int, context: int, name: str, word: int) -> None:
    """Sets the fields of a register that `read_control_registers` gives."""
    place = stored_at(name, context)
    if place is None or name in _READ_ONLY:
        own = read_control_registers(tiles, tile, context)
        settable = ", ".join(f"${n}" for n in own if n in _ROWS and n not in _READ_ONLY)
        raise UsageError(f"${name} cannot be set; of the control registers, {settable} can")
    fields = control_registers(tiles.target.architecture)[name].fields
    mask = sum(field.mask << field.shift for field in fields if field.name != _IGNORED_FIELD)
    set_word(tiles, tile, *place, word & mask)


def set_word(tiles: Tiles, tile: int, context: int, row: str, word: int) -> None:
    """Sets a register on one tile."""
    on_each_tile = tiles.get(context, row)
    on_each_tile[tile] = word
    tiles.set(context, row, on_each_tile)


def _holder(name: str, context: int) -> int:
    return SUPERVISOR if name == "DBG_DATA" else context
