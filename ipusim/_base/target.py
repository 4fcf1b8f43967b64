"""Lists the architectures, what each supports, the chips that have them, and their variants."""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any, NamedTuple

from ipusim._base.errors import UsageError

WORKERS = 6
BANK_BYTES = 16 * 1024


class Architecture(NamedTuple):
    """An architecture is one version of the instruction set. It includes all those before it."""

    name: str
    number: int  # its place in the order of release, as the core knows it
    elf_flags: int
    fabric: str  # the generation of its exchange fabric


ARCHITECTURES = {
    architecture.name: architecture
    for architecture in (
        Architecture("ipu1", 0, elf_flags=0x01, fabric="mk1"),
        Architecture("ipu2", 1, elf_flags=0x02, fabric="mk2"),
        Architecture("ipu21", 2, elf_flags=0x21, fabric="mk2"),
    )
}
OLDEST, *_, NEWEST = ARCHITECTURES


def includes(architecture: str, other: str) -> bool:
    """Returns whether `architecture` has everything that `other` has."""
    return ARCHITECTURES[other].number <= ARCHITECTURES[architecture].number


class _Chip(NamedTuple):
    """A chip is one that was built. Its memory is executable below `interleaved_base`."""

    architecture: str
    tiles: int
    clock_hz: float
    memory_base: int
    interleaved_base: int
    memory_end: int
    address_bits: int  # what a pointer in a vertex's state, or a packed address, can hold
    amp_sets: int
    repeat_bits: int
    link_bytes_per_second: float = 27.8e9  # Jia et al., table 4.6


_BOW = _Chip("ipu2", 1472, 1.85e9, 0x4C000, 0x80000, 0xE8000, 21, amp_sets=2, repeat_bits=16)
_CHIPS = {
    "ipu2": _BOW,
    "ipu21": _BOW._replace(architecture="ipu21", clock_hz=1.5e9),
    "gc200": _BOW._replace(clock_hz=1.325e9),
    "ipu1": _Chip("ipu1", 1216, 1.6e9, 0x40000, 0x60000, 0x80000, 20, amp_sets=1, repeat_bits=12),
}
_VARIABLE = ("tiles", "memory_bytes", "clock_hz", "link_bytes_per_second")
_MOST_TILES = 8192
_RATES = 1e6, 1e13
_KIB = 1024


class Target:
    """Describes a chip, or a variant of one. Every `target=` takes it, or its `name`.

    name: "ipu2", "ipu21", "gc200", "ipu1", or the name of a variant.
    tiles: on each IPU.
    memory_bytes: on each tile. The interleaved region grows or shrinks.
    clock_hz: of the tiles. Links and the host keep their speed, and so take other cycles.
    link_bytes_per_second: from one IPU to the next along a rail. A rung keeps its ratio to that.
    """

    __slots__ = ("_chip", "_name")

    def __init__(
        self,
        name: str | Target = "ipu2",
        *,
        tiles: int | None = None,
        memory_bytes: int | None = None,
        clock_hz: float | None = None,
        link_bytes_per_second: float | None = None,
    ) -> None:
        original, changes = _parse_name(name.name if isinstance(name, Target) else name)
        given = zip(_VARIABLE, (tiles, memory_bytes, clock_hz, link_bytes_per_second), strict=True)
        changes |= {key: value for key, value in given if value is not None}
        self._chip = _CHIPS[original]
        built = {key: getattr(self, key) for key in _VARIABLE}
        self._chip = _vary(self._chip, **built | changes)
        differences = ",".join(
            f"{key}={_shortest(getattr(self, key))}"
            for key in _VARIABLE
            if getattr(self, key) != built[key]
        )
        self._name = f"{original}:{differences}" if differences else original

    @property
    def name(self) -> str:
        """Returns a name such as "ipu2", or "ipu2:tiles=2048,clock_hz=2.5e9" for a variant."""
        return self._name

    @property
    def architecture(self) -> str:
        """Returns the version of the instruction set. Programs run on any chip that has theirs."""
        return self._chip.architecture

    @property
    def tiles(self) -> int:
        return self._chip.tiles

    @property
    def clock_hz(self) -> float:
        return self._chip.clock_hz

    @property
    def link_bytes_per_second(self) -> float:
        return self._chip.link_bytes_per_second

    @property
    def memory_bytes(self) -> int:
        return self._chip.memory_end - self._chip.memory_base

    @property
    def memory_base(self) -> int:
        """Returns a tile's lowest address."""
        return self._chip.memory_base

    @property
    def interleaved_base(self) -> int:
        """Returns the address at which executable memory ends and interleaved memory begins."""
        return self._chip.interleaved_base

    @property
    def memory_end(self) -> int:
        return self._chip.memory_end

    @property
    def amp_sets(self) -> int:
        return self._chip.amp_sets

    @property
    def repeat_bits(self) -> int:
        """Returns the width of the count that `rpt` keeps."""
        return self._chip.repeat_bits

    @property
    def peak_flops_per_cycle(self) -> int:
        """Returns the peak rate of one tile, with f16 inputs and f16 partial sums."""
        return 64 * self.amp_sets

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Target) and self._name == other._name

    def __hash__(self) -> int:
        return hash(self._name)

    def __reduce__(self) -> tuple[type[Target], tuple[str]]:
        return Target, (self._name,)

    def __repr__(self) -> str:
        return f"Target({self._name!r})"


def _parse_name(name: object) -> tuple[str, dict[str, Any]]:
    """Returns the chip that a name begins with, and the changes that follow it."""
    original, colon, rest = str(name).partition(":")
    if not isinstance(name, str) or original not in _CHIPS:
        raise UsageError(f"unknown target {name!r}; choose one of {', '.join(_CHIPS)}")
    changes: dict[str, Any] = {}
    for change in rest.split(",") if colon else ():
        key, _, text = (part.strip() for part in change.partition("="))
        if key not in _VARIABLE or key in changes:
            raise UsageError(
                f"the target {name!r} cannot have {change!r}; a variant may set each of"
                f" {', '.join(_VARIABLE)} once, as in {original}:tiles=1024,clock_hz=2e9"
            )
        try:
            changes[key] = int(text) if text.isdecimal() else float(text)
        except ValueError:
            raise UsageError(f"in the target {name!r}, {key} must be a number") from None
    return original, changes


def _vary(chip: _Chip, tiles: Any, memory_bytes: Any, **rates: Any) -> _Chip:
    """Returns a chip with other parameters, or raises UsageError with the limit that one passes."""
    if not _is_within(tiles, Integral, 1, _MOST_TILES):
        raise UsageError(f"a target has from 1 to {_MOST_TILES:,} tiles, not {tiles!r}")
    least = chip.interleaved_base + 2 * BANK_BYTES - chip.memory_base
    most = (1 << chip.address_bits) - chip.memory_base
    if not _is_within(memory_bytes, Integral, least, most) or memory_bytes % _KIB:
        raise UsageError(
            f"on {chip.architecture}, memory_bytes must be a whole number of KiB from {least:,}"
            f" ({least // _KIB} KiB, for code and one interleaved element) to {most:,}"
            f" ({most // _KIB:,} KiB, where {chip.address_bits}-bit addresses end),"
            f" not {memory_bytes!r}"
        )
    for key, rate in rates.items():
        if not _is_within(rate, Real, *_RATES):
            least_rate, most_rate = map(_shortest, _RATES)
            raise UsageError(f"{key} must be from {least_rate} to {most_rate}, not {rate!r}")
    return chip._replace(
        tiles=int(tiles),
        memory_end=chip.memory_base + int(memory_bytes),
        clock_hz=float(rates["clock_hz"]),
        link_bytes_per_second=float(rates["link_bytes_per_second"]),
    )


def _is_within(value: Any, kind: type, least: float, most: float) -> bool:
    return not isinstance(value, bool) and isinstance(value, kind) and least <= value <= most  # type: ignore[operator]


def _shortest(number: float) -> str:
    """Writes an integer in full, and a rate in as few digits as give it back exactly."""
    if isinstance(number, int):
        return str(number)
    texts = (f"{number:.{digits}e}" for digits in range(17))
    mantissa, _, exponent = next(text for text in texts if float(text) == number).partition("e")
    return f"{mantissa}e{int(exponent)}"


TARGETS = {name: Target(name) for name in _CHIPS}


def find_target(name: str | Target) -> Target:
    """Returns the target of that name, or raises a UsageError that lists the choices."""
    if isinstance(name, Target):
        return name
    return TARGETS[name] if isinstance(name, str) and name in TARGETS else Target(name)


def original_of(target: Target) -> Target:
    """Returns the chip of which a target is a variant, or else the target itself."""
    return TARGETS[target.name.partition(":")[0]]
