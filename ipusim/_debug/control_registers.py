"""Reads the control registers of a tile that is paused."""

from __future__ import annotations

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
}


def read_control_registers(tiles: Tiles, tile: int, context: int) -> dict[str, int]:
    """Returns a context's control registers by name, but for those that the host cannot see."""
    cycle = int(tiles.clock[tile])
    words = {name: int(tiles.get(context, row)[tile]) for name, row in _ROWS.items()}
    words["PC"], words["WSR"] = int(tiles.pcs[tile, context]), context
    words["COUNT_U"], words["COUNT_L"] = divmod(cycle, 1 << 32)
    words["DBG_DATA"] = int(tiles.get(SUPERVISOR, "dbg_data")[tile])
    owners = ("both", "supervisor" if context == SUPERVISOR else "worker")
    return {
        name: words[name]
        for name, register in control_registers(tiles.target.architecture).items()
        if register.context in owners and name in words
    }
