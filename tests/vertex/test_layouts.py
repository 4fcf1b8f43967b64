"""Each layout is decoded here as a codelet would, from a copy of the memory that the tile saw."""

import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ipusim
from ipusim import InOut, Input, Output
from ipusim._abi import layout
from ipusim._base.target import find_target
from ipusim._vertex.device import loader_of
from tests.support.vertices import worker

BASES = {"ipu2": 0x4C000, "ipu1": 0x40000}


class Memory:
    def __init__(self, state, target="ipu2", **keywords):
        self.device = ipusim.Device(worker("nop", target=target))
        self.result = self.device.run(state=state, **keywords)
        self.state = int(self.result.registers["m13"][0])
        self.base = BASES[target]

    def bytes(self, address, size):
        return loader_of(self.device).tiles.read(address, size).tobytes()

    def unpack(self, code, address):
        return struct.unpack("<" + code, self.bytes(address, struct.calcsize("<" + code)))

    def vector(self, name, address):
        """The data's address, its count if the layout has one, and the descriptor's size."""
        (half,), (word, count) = self.unpack("H", address), self.unpack("II", address)
        return {
            "one_ptr": (word, None, 4),
            "span": (word, count, 8),
            "short_span": (word & 0xFFFFF, word >> 20, 4),
            "scaled_ptr32": (self.base + 4 * half, None, 2),
            "scaled_ptr64": (8 * half, None, 2),
            "scaled_ptr128": (16 * half, None, 2),
        }[name]


VECTORS = ["one_ptr", "span", "short_span", "scaled_ptr32", "scaled_ptr64", "scaled_ptr128"]
ROWS = [np.arange(n, dtype=np.float16) + n for n in (3, 0, 8, 1)]


def test_scalars_follow_c_struct_rules():
    pair = np.array([(1, 2)], np.dtype([("a", "u1"), ("b", "u4")], align=True))[0]
    state = {"a": True, "b": np.float16(2), "c": np.int8(-3), "d": np.uint64(4), "e": np.uint8(5)}
    memory = Memory(state | {"f": pair, "g": np.float32(0.5)})
    assert memory.state % 8 == 0
    assert memory.unpack("?xebxxxQBxxxBxxxIf", memory.state) == (True, 2, -3, 4, 5, 1, 2, 0.5)
    assert memory.result["f"]["b"] == 2 and memory.result["c"] == -3


@pytest.mark.parametrize("target", BASES)
@pytest.mark.parametrize("name", VECTORS)
def test_vectors(name, target):
    x = np.arange(10, dtype=np.float16).reshape(2, 5)
    big = np.zeros(220_000, np.uint8)  # would push x out of a scaled pointer's reach
    memory = Memory({"big": big, "x": Input(x, layout=name), "end": np.uint16(77)}, target)
    address, count, size = memory.vector(name, memory.state + 4)
    assert memory.bytes(address, 20) == x.tobytes() and count in (None, 10)
    assert memory.unpack("H", memory.state + 4 + size) == (77,)


@pytest.mark.parametrize("outer", ["one_ptr", "span", "scaled_ptr128"])
@pytest.mark.parametrize("inner", VECTORS)
def test_nested_vectors(outer, inner):
    memory = Memory({"x": InOut(ROWS, layout=(outer, inner))})
    table, rows, _ = memory.vector(outer, memory.state)
    assert rows in (None, 4)
    for row, read_back in zip(ROWS, memory.result["x"], strict=True):
        address, count, size = memory.vector(inner, table)
        assert memory.bytes(address, row.nbytes) == row.tobytes() == read_back.tobytes()
        assert count in (None, len(row)) and address % 8 == 0
        table += size


@pytest.mark.parametrize(("align", "shift"), [(None, 1), (4, 2), (8, 3)])
def test_vector_list_counts_in_its_declared_alignment(align, shift):
    rows = ROWS * 75
    memory = Memory({"x": Input(rows, layout="COMPACT_DELTAN", align=align)})
    first, second = memory.unpack("II", memory.state)
    assert (first >> 24, second >> 24) == divmod(300, 256)
    for row, entry in zip(rows, memory.unpack("300I", second & 0xFFFFFF), strict=True):
        count, offset = divmod(entry, 1 << 21 - shift)
        assert memory.bytes((first & 0xFFFFFF) + (offset << shift), 2 * count) == row.tobytes()


def test_vector_list_of_the_first_chip():
    memory = Memory({"x": Input(ROWS, layout="compact_delta_n"), "end": np.uint16(77)}, "ipu1")
    word, table, end = memory.unpack("IHH", memory.state)
    assert (word >> 20, end) == (4, 77)
    for row, entry in zip(ROWS, memory.unpack("4I", 0x40000 + 4 * table), strict=True):
        address = (word & 0xFFFFF) + (entry & 0x3FFFF)
        assert memory.bytes(address, 2 * (entry >> 18)) == row.tobytes()


def test_many_instances_are_encoded_at_once():
    target = find_target("ipu2")
    chosen = layout.resolve_layout(
        "x", "delta_n_elements", nested=True, align=None, itemsize=4, target=target
    )
    addresses, starts = np.array([0x50010, 0x50000, 0x60000]), np.array([0, 2, 2, 3])
    column, entries = layout.nested_column(
        "x", chosen, [0x70000, 0x70008, 0x70010], starts, addresses, np.array([1, 2, 3]), target
    )
    states = layout.pack_state([layout.scalar_column(np.uint8(9)), column], 3).view("<u4")
    assert states[[0, 2]].tolist() == [[9, 0x50000, 0x2070000], [9, 0x60000, 0x1070010]]
    assert entries.view("<u4").ravel().tolist() == [4 + (1 << 19), 2 << 19, 3 << 19]


def test_fields_may_share_a_buffer():
    x = np.arange(4, dtype=np.uint32)
    memory = Memory({"out": Output("x", layout="span", interleaved=True), "x": Input(x), "y": x})
    out, count, shared, other = memory.unpack("4I", memory.state)
    assert out == shared >= 0x80000 and count == 4 and other != shared
    assert (memory.result["out"] == x).all()


def test_wrapped_scalars_and_empty_arrays_are_pointers():
    memory = Memory(
        {"a": Input(np.float32(2)), "e": InOut(np.zeros((0, 3)), layout="span"), "l": []}
    )
    pointer, _, count = memory.unpack("3I", memory.state)
    assert memory.unpack("f", pointer) == (2,) and count == 0
    assert memory.result["a"].shape == () and memory.result["e"].shape == (0, 3)
    assert memory.result["l"] == []


def test_an_output_starts_as_the_fill():
    state = {"y": Output(np.ones(3, np.float32))}
    assert Memory(state).result["y"].tolist() == [0, 0, 0]
    assert np.isnan(Memory(state, fill="nan").result["y"]).all()
    assert Memory(state, fill=np.float32(5)).result["y"].tolist() == [5, 5, 5]
    one, two = (Memory(state, fill="random", seed=seed).result["y"].tobytes() for seed in (1, 2))
    assert one != two and one == Memory(state, fill="random", seed=1).result["y"].tobytes()


def test_nearly_all_of_a_tile_is_usable():
    low, high = np.ones(400 * 1024, np.uint8), np.full(200 * 1024, 2, np.uint8)
    result = Memory({"high": InOut(high, interleaved=True), "low": low}).result
    assert (result["low"] == 1).all() and (result["high"] == 2).all()
    with pytest.raises(ipusim.OutOfMemory, match=r"(?s)tile 0.*409,600  'low'.*'more'"):
        Memory({"high": high, "low": low, "more": high})
    with pytest.raises(ipusim.OutOfMemory, match="no place for 'x'.*interleaved"):
        Memory({"x": InOut(np.zeros(500_000, np.uint8), interleaved=True)})


def test_a_huge_field_is_refused_before_it_is_copied():
    with pytest.raises(ipusim.OutOfMemory, match="'x'"):
        Memory({"x": np.broadcast_to(np.float32(0), (1 << 20, 1 << 20))})


def test_the_stacks_make_way_for_a_buffer_pinned_at_the_top():
    result = Memory({"x": InOut(np.ones(2, np.uint32), address=0xE7FF8)}).result
    assert result["x"].tolist() == [1, 1] and result.registers["m12"].max() <= 0xE7FF8 - 64


def elements(address, size):
    return {
        a >> 14 if a < 0x80000 else -(a >> 15)
        for a in (*range(address, address + size, 4096), address + size - 1)
    }


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([1, 6, 64, 5000, 30_000]),
            st.sampled_from([None, 1, 2, 4, 16, 1024]),
            st.booleans(),
            st.sets(st.integers(0, 4), max_size=2),
        ),
        min_size=5,
        max_size=5,
    ),
    st.sampled_from(["packed", "hostile"]),
    st.integers(0, 1000),
)
def test_every_placement_meets_what_was_declared(constraints, placement, seed):
    state = {
        f"v{i}": InOut(
            np.full(size, i + 1, np.uint8),
            align=align,
            interleaved=interleaved,
            apart=[f"v{j}" for j in apart if j != i],
        )
        for i, (size, align, interleaved, apart) in enumerate(constraints)
    }
    result = Memory(state, placement=placement, seed=seed, fill="nan").result
    at = list(result.addresses.values())
    for i, (size, align, interleaved, apart) in enumerate(constraints):
        assert (result[f"v{i}"] == i + 1).all() and at[i] % (align or 8) == 0
        assert at[i] >= 0x80000 or not interleaved
        assert placement == "packed" or at[i] % (2 * (align or 8))
        for j in apart - {i}:
            assert not elements(at[i], size) & elements(at[j], constraints[j][0])
