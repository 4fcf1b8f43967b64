"""numba's cache must not outlive a constant that a compiled loop imported."""

from enum import IntEnum
from typing import NamedTuple

import pytest

LOOP = """
from ipusim._machine.drive import compiled

@compiled
def loop():
    return STEP + Colour.RED.value + Pair(100, 200).low
"""
CONSTANTS = {
    "STEP": 1,
    "Colour": IntEnum("Colour", {"RED": 10}),
    "Pair": NamedTuple("Pair", [("low", int), ("high", int)]),
}


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ({}, 111),
        ({"STEP": 2}, 112),
        ({"Colour": IntEnum("Colour", {"RED": 20})}, 121),
        ({"Pair": NamedTuple("Pair", [("high", int), ("low", int)])}, 211),
    ],
)
def test_a_cached_loop_is_compiled_again_only_when_a_constant_changes(tmp_path, changed, expected):
    path = tmp_path / "loop.py"
    path.write_text(LOOP)

    def run(constants):
        namespace = {"__name__": __name__, **constants}
        exec(compile(LOOP, path, "exec"), namespace)
        return namespace["loop"](), bool(namespace["loop"].stats.cache_hits)

    assert run(CONSTANTS) == (111, False)
    assert run(CONSTANTS | changed) == (expected, not changed)
