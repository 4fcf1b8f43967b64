"""Compiles the kernel that merges sorted runs of int32 keys, from which sorting is built.

Two runs of n keys give their n least in n steps from the front, and their n greatest in n steps
from the back. Neither walk can leave its runs, so the kernel has no test of bounds, and no branch
that depends on the keys.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ipusim._abi.fields import Input, Output
from ipusim._base.target import Target
from ipusim._library.compiled import State, compiled_vertex, load, store
from ipusim._library.kernel import INT32, Vertex
from ipusim._toolchain.codegen import tracing as t


def merge_vertex(
    runs: Sequence[Any], outs: Sequence[Any], pairs: Any, length: int, keep: int, target: Target
) -> Vertex:
    """Returns the worker vertex that merges each of `pairs` pairs of neighbouring runs.

    `runs` and `outs` are a buffer of keys, and may have a second of their places, which move with
    them and decide ties. `keep` is 2 for the whole of each merged pair, or 1 for its lesser half.
    """
    fields: dict[str, Any] = {"pairs": pairs, "length": length}
    for index, (source, out) in enumerate(zip(runs, outs, strict=True)):
        fields |= {f"in{index}": Input(source, align=4), f"out{index}": Output(out, align=4)}

    def walk(state: State, pair: t.Traced, *, backward: bool) -> None:
        """Traces one half of a merge. Its positions are offsets in bytes."""
        size, stride = state["length"] * 4, -4 if backward else 4
        start = pair * size * 2 + (size - 4 if backward else 0)
        first, second = t.Local(start), t.Local(start + size)
        written = pair * size * keep + (2 * size - 4 if backward else 0)
        sources = [state[f"in{index}"] for index in range(len(runs))]
        targets = [state[f"out{index}"] + written for index in range(len(runs))]
        with state.repeat("length") as step:
            (left, right), *places = (
                (load(INT32, source + first), load(INT32, source + second)) for source in sources
            )
            store(targets[0] + step * stride, (t.maximum if backward else t.minimum)(left, right))
            crosses = right < left
            for left_place, right_place in places:
                crosses = t.where(left == right, right_place < left_place, crosses)
                choices = (left_place, right_place) if backward else (right_place, left_place)
                store(targets[1] + step * stride, t.where(crosses, *choices))
            on_crossing, otherwise = (first, second) if backward else (second, first)
            moved = crosses.to(first.type) * stride
            on_crossing.set(on_crossing + moved)
            otherwise.set(otherwise + stride - moved)

    def body(state: State) -> None:
        with t.repeat(state["pairs"]) as pair:
            for backward in (False, True)[:keep]:
                walk(state, pair, backward=backward)

    return compiled_vertex("merge", body, fields, target, kind="worker")
