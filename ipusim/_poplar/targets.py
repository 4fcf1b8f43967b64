"""Serves `Target`, `DeviceManager` and `IPUModel`."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

import numpy as np

from ipusim._base.arguments import check_count
from ipusim._base.errors import UsageError
from ipusim._base.target import WORKERS, Target, find_target
from ipusim._control.exchange.fabric import WORD_BYTES
from ipusim._graph.ir.graph import MAX_IPUS
from ipusim._graph.runtime.options import ignore_options, warn_once
from ipusim._poplar.connection import program, serves

_DATA_PATH_BITS = 64
# The devices are those of the largest pod: each IPU alone, then each pair, and so on.
_DEVICE_SIZES = [
    1 << power for power in range(MAX_IPUS.bit_length()) for _ in range(MAX_IPUS >> power)
]


class Machine(NamedTuple):
    """Holds what Poplar calls a target: a chip, how many of them, and the tiles in use on each."""

    chip: Target
    ipus: int
    tiles_per_ipu: int

    def __str__(self) -> str:
        return f"{self.ipus} x {self.tiles_per_ipu} tiles of {self.chip.name}"

    def facts(self) -> list[int]:
        """Returns the figures in the order of `Target::Fact`."""
        chip = [WORKERS, self.chip.memory_bytes, round(self.chip.clock_hz)]
        return [self.ipus, self.tiles_per_ipu, *chip, WORD_BYTES, _DATA_PATH_BITS, WORD_BYTES]


def _hardware() -> Target:
    """Returns the chip that the user has chosen to stand in for the machine's."""
    try:
        return find_target(os.environ.get("IPUSIM_TARGET", "").strip() or "ipu2")
    except UsageError as error:
        raise UsageError(f"IPUSIM_TARGET: {error}") from None


@serves("Target.create")
def _create(name: str, ipus: int, tiles: int | None = None) -> Machine:
    chip = _hardware() if name == _hardware().architecture else find_target(name)
    return _machine(chip, ipus, chip.tiles if tiles is None else tiles)


def _machine(chip: Target, ipus: int, tiles: int) -> Machine:
    ipus = check_count(ipus, "the number of IPUs", 1, MAX_IPUS)
    return Machine(chip, ipus, check_count(tiles, "the tiles on each IPU", 1, chip.tiles))


@serves("Target.architecture")
def _architecture(machine: Machine) -> str:
    return machine.chip.architecture


@serves("DeviceManager.sizes")
def _device_sizes() -> list[int]:
    return _DEVICE_SIZES


@serves("DeviceManager.getDevice")
def _device(number: int) -> Machine:
    ipus = _DEVICE_SIZES[check_count(number, "a device's id", 0, len(_DEVICE_SIZES) - 1)]
    return _create(_hardware().name, ipus)


@serves("Device.createVirtualDevice")
def _virtual_device(machine: Machine, tiles: int) -> Machine:
    return _machine(machine.chip, machine.ipus, tiles)


@serves("IPUModel.createDevice")
def _model(
    name: str,
    ipus: int,
    tiles: int,
    memory_bytes: int,
    clock_hz: float,
    sets_sync: bool,
    options: dict[str, str],
) -> Machine:
    if sets_sync:
        warn_once("IPUModel's sync delays are ignored: a sync takes the cycles of the chip's")
    ignore_options("IPUModel", options)
    chip = _create(name, ipus).chip
    chip = Target(chip, tiles=max(tiles, chip.tiles), memory_bytes=memory_bytes, clock_hz=clock_hz)
    return _machine(chip, ipus, tiles)


@serves("convert")
def _convert(source: int, old: np.dtype[Any], destination: int, new: np.dtype[Any], n: int) -> None:
    with np.errstate(over="ignore"):
        program.write(destination, program.read(source, np.empty(n, old)).astype(new))
