"""Reads classes from messages that the tests lay out as popc's .gp files are."""

import random
import struct

from ipusim._toolchain.objects.popc_classes import read_popc_classes


def message(root):
    """Encodes (data, *children) as a struct, text, or a list of structs, in one segment."""
    words = bytearray(8)

    def place(size):
        words.extend(bytes(-(-size // 8) * 8))
        return len(words) - -(-size // 8) * 8

    def fill(at, data, *children):
        words[at : at + len(data)] = data
        for index, child in enumerate(children):
            point(at + len(data) + 8 * index, child)

    def point(at, value):
        if isinstance(value, str):
            start, kind, rest = place(len(value) + 1), 1, 2 | len(value) + 1 << 3
            fill(start, value.encode())
        else:
            rows = value if isinstance(value, list) else [value]
            data, *children = rows[0] if rows else (b"",)
            stride, sizes = len(data) + 8 * len(children), len(data) // 8 | len(children) << 16
            start, kind, rest = len(words), 0, sizes
            if rows is value:
                struct.pack_into("<II", words, place(8), len(rows) << 2, sizes)
                kind, rest = 1, 7 | len(rows) * stride // 8 << 3
            first = place(len(rows) * stride)
            for index, row in enumerate(rows):
                fill(first + index * stride, *row)
        struct.pack_into("<II", words, at, (start - at - 8) // 8 << 2 | kind, rest)

    point(0, root)
    return struct.pack("<II", 0, len(words) // 8) + words


def package(scalar=14, is_on_regions=False):
    """Describes a vertex with Vector<Input<Vector<T>>> rows, Output<T> sum and a plain T."""
    pair = struct.Struct("<II").pack
    types = [(0, scalar, 0, 0, 0, 0), (2, 0, 0, 8, 1, 1), (1, 0, 1, 0, 0, 0), (2, 0, 2, 4, 0, 1)]
    types.append((3, 0, 0, 0, 0, 0))
    tables = (
        b"",
        [(pair(0, n), (pair(*where),)) for n, where in enumerate([(3, 0), (4, 8), (0, 12)])],
        [(pair(1, 1), "Sum", (pair(16, 4),))],
        [(struct.pack("<HHIIHHQ", *row, 0),) for row in types],
        [(b"", name) for name in ("rows", "sum", "bias")],
        [(struct.pack("<IHHIIII", 0, is_on_regions, 6, 0, 1, 1, 1),)],
    )
    data = bytearray(message((b"", [(b"", "ipu2", (b"", tables, [(b"", "entry")]), [])])))
    # The names are a list of pointers, which is a list of such structs without its tag.
    tag = data.index(pair(3 << 2, 1 << 16))
    for at in range(8, tag, 8):
        low, high = struct.unpack_from("<II", data, at)
        if low & 3 == 1 and at + 8 + 8 * (low >> 2) == tag:
            struct.pack_into("<II", data, at, low + 4, 6 | 3 << 3)
    return bytes(data)


def test_a_class_is_read():
    classes, refusals = read_popc_classes(package(), "ipu2")
    vertex = classes["Sum"]
    assert (vertex.symbol, vertex.kind, vertex.size, refusals) == ("entry", "supervisor", 16, [])
    assert [field[:3] + field[4:-1] for field in vertex.fields] == [
        (
            "rows",
            0,
            "Vector<Input<Vector<float>>>",
            "input",
            ("span",) * 2,
            False,
            8,
            True,
            ("sum",),
        ),
        ("sum", 8, "Output<float>", "output", ("one_ptr",), True, None, False, ("rows",)),
        ("bias", 12, "float", "", (), True, None, False, ()),
    ]
    assert read_popc_classes(package(), "ipu1") == ({}, [])


def test_a_constraint_on_regions_keeps_the_other_field_out_of_interleaved_memory():
    for is_on_regions in (False, True):
        fields = read_popc_classes(package(is_on_regions=is_on_regions), "ipu2")[0]["Sum"].fields
        assert [field.executable for field in fields] == [False, is_on_regions, False]


def test_an_unknown_type_is_refused_by_name():
    assert read_popc_classes(package(scalar=99), "ipu2") == (
        {},
        ["the vertex Sum cannot be used, because the type of its field 'rows' is unknown"],
    )


def test_damage_is_refused_and_never_raises():
    chance, refused = random.Random(0), 0
    for _ in range(500):
        data = bytearray(package())
        data[chance.randrange(len(data))] = chance.randrange(256)
        refused += bool(read_popc_classes(bytes(data), "ipu2")[1])
    assert refused > 100
