"""Prepares what the host sets before a launch: seeds, the floating-point mode and the fill."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ipusim._base.arguments import is_integer
from ipusim._base.errors import UsageError
from ipusim._base.target import WORKERS
from ipusim._machine.tiles import Tiles

FloatMode = str | Iterable[str] | int | None

FLAG_BITS = {"invalid": 1, "divide": 2, "overflow": 4}
FLOAT_MODES = {
    **{f"trap_{flag}": bit for flag, bit in FLAG_BITS.items()},
    "traps": sum(FLAG_BITS.values()),
    "stochastic": 1 << 19,
    "nan_on_overflow": 1 << 20,
}
_NAN_WORD = 0x7FFF7FFF  # a quiet NaN as one float and as two halves
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def float_control(mode: FloatMode) -> int:
    """Returns the value of $FP_ICTL for names from FLOAT_MODES, or for the register's own bits."""
    if mode is None:
        return 0
    words: Any = mode.replace(",", " ").split() if isinstance(mode, str) else mode
    known = FLOAT_MODES["traps"] | FLOAT_MODES["stochastic"] | FLOAT_MODES["nan_on_overflow"]
    if is_integer(words) and not int(words) & ~known:
        return int(words)
    control = 0
    for word in words if isinstance(words, list | tuple | set | frozenset) else [words]:
        if not isinstance(word, str) or word.replace("-", "_") not in FLOAT_MODES:
            raise UsageError(f"unknown float mode {word!r}; use any of {', '.join(FLOAT_MODES)}")
        control |= FLOAT_MODES[word.replace("-", "_")]
    return control


def check_seed(seed: Any) -> int:
    """Returns a seed as an int, or raises UsageError if it does not fit 64 bits."""
    if not is_integer(seed) or not 0 <= int(seed) < 1 << 64:
        raise UsageError(f"the seed must be an integer from 0 to 2**64 - 1, not {seed!r}")
    return int(seed)


def seed_workers(tiles: Tiles, seed: int) -> None:
    """Gives every worker its own generator state, which depends on its tile and not their count."""
    words = random_words(check_seed(seed), tiles.count * WORKERS * 4).reshape(-1, WORKERS, 4)
    for worker in range(WORKERS):
        for index in range(4):
            tiles.set(worker, f"prng{index}", words[:, worker, index])


def random_words(seed: int, count: int) -> np.ndarray:
    """Returns the first 32-bit words of a SplitMix64 stream, whatever the version of NumPy."""
    steps = np.arange(1, (count + 1) // 2 + 1, dtype=np.uint64) * _GOLDEN_RATIO
    stream = _mix(_mix(np.array([seed], np.uint64)) + steps)
    return stream.astype("<u8").view("<u4")[:count]


def fill_pattern(fill: Any, seed: int) -> np.ndarray | None:
    """Returns the words that uninitialised memory repeats, or None to leave it as it is."""
    if fill is None:
        return None
    if isinstance(fill, str) and fill in ("random", "nan", "zero"):
        if fill == "random":
            return random_words(~seed % (1 << 64), 1021)
        return np.array([_NAN_WORD if fill == "nan" else 0], "<u4")
    if isinstance(fill, np.generic) and fill.dtype.kind in "biuf" and fill.itemsize <= 4:
        return np.full(4 // fill.itemsize, fill, fill.dtype.newbyteorder("<")).view("<u4")
    if is_integer(fill) and 0 <= fill < 1 << 32:
        return np.array([fill], "<u4")
    raise UsageError(
        "fill must be 'zero', 'nan', 'random', a 32-bit word, or a NumPy scalar of up to"
        f" 4 bytes such as np.float16(60000); not {fill!r}"
    )


def _mix(values: np.ndarray) -> np.ndarray:
    values = (values ^ values >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(values ^ values >> np.uint64(31))
