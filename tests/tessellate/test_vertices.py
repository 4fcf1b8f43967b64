"""Primitives made from a user's own assembly."""

import numpy as np
import pytest

import ipusim
from ipusim import tessellate as tl
from ipusim.tessellate import ShapedArray, create_ipu_tile_primitive, tile_map, tile_put_sharded
from tests.support.tile_arrays import F16, F32, I32, assert_same, mapped, timed

SOURCE = """
.worker
.globl scale, echo_int, countdown, worker_ids
scale:                                 // out[i] = a * x[i]; the state is x, out, n, a
  ld32 $m0, $mvertex_base, $mzero, 0
  ld32 $m1, $mvertex_base, $mzero, 1
  ld32 $m2, $mvertex_base, $mzero, 2
  ld32 $a1, $mvertex_base, $mzero, 3
  sub $m2, $m2, 1
1:
  ld32step $a0, $mzero, $m0+=, 1
  f32mul $a0, $a0, $a1
  st32step $a0, $mzero, $m1+=, 1
  brnzdec $m2, 1b
  exitz $mzero

echo_int:                              // x, a span; table; first; second; tmp
  ld32 $m0, $mvertex_base, $mzero, 1
  ld32 $m1, $mvertex_base, $mzero, 3
  st32 $m0, $m1, $mzero, 0
  ld32 $m0, $mvertex_base, $mzero, 2
  ld32 $m0, $m0, $mzero, 1
  ld32 $m1, $mvertex_base, $mzero, 5
  st32 $m0, $m1, $mzero, 0
  ld32 $m0, $m1, $mzero, 0
  ld32 $m1, $mvertex_base, $mzero, 4
  st32 $m0, $m1, $mzero, 0
  exitz $mzero

countdown:                             // counts x down to 0, in place
  ld32 $m0, $mvertex_base, $mzero, 0
  ld32 $m1, $m0, $mzero, 0
1:
  brnzdec $m1, 1b
  st32 $mzero, $m0, $mzero, 0
  exitz $mzero

worker_ids:
  get $m1, $WSR
  and $m1, $m1, 7
  ld32 $m0, $mvertex_base, $mzero, 0
  stm32 $m1, $m0, $m1
  exitz $mzero
"""
PROGRAM = ipusim.assemble(text=SOURCE)
X = np.arange(6, dtype=F32).reshape(2, 3)


def make(name="scale", inputs=("x",), outputs=None, **options):
    options.setdefault("gp_filename", PROGRAM)
    return create_ipu_tile_primitive(name, name, inputs, outputs or {"out": 0}, **options)


def test_fields_are_inputs_outputs_and_then_keywords(tmp_path, monkeypatch):
    (tmp_path / "scale.S").write_text(SOURCE)
    monkeypatch.chdir(tmp_path)
    scale = make(gp_filename="scale.S")
    monkeypatch.chdir("/")
    assert scale.name == "scale"
    assert_same(mapped(scale, (8, 2), X, n=3, a=0.5), X / 2)
    assert_same(mapped("scale", (2, 2), X, n=np.uint32(3), a=np.float32(2)), X * 2)


def test_described_fields_fix_the_order_and_the_types():
    scale = make(fields={"x": {"interleaved": True}, "out": {"apart": "x"}, "n": I32, "a": F32})
    assert_same(mapped(scale, (0, 1), X, a=3, n=3), X * 3)


def test_templates_constants_and_scratch():
    fields = {"x": "span", "table": None, "first": None, "second": None, "tmp": None}
    word = ShapedArray((1,), I32)

    @tl.declare_ipu_tile_primitive("echo_{x}", PROGRAM, fields=fields)
    def echo_p(x):
        outputs, table = {"first": word, "second": word}, np.int32([0, 10 * x.shape[0]])
        return outputs, {"table": table}, {"tmp": x}, 100

    created = create_ipu_tile_primitive(
        "echo2",
        "echo_{x}",
        ["x"],
        {"first": word, "second": word},
        {"table": lambda inputs, outputs, keywords: [0, keywords["times"] * inputs[0].shape[0]]},
        tmp_space=0,
        gp_filename=PROGRAM,
        fields=fields,
    )
    x = tile_put_sharded(np.zeros((2, 4, 5), I32), (3, 1))
    assert echo_p.name == "echo"
    for first, second in (tile_map(echo_p, x), tile_map(created, x, times=10)):
        assert first.array.tolist() == [[20]] * 2 and second.array.tolist() == [[40]] * 2


def test_in_place_and_each_tiles_own_cycles():
    countdown = make("countdown", outputs={"x": 0})
    x = tile_put_sharded(np.int32([10, 110, 1010]), (0, 1, 2))
    out, cycles = timed(lambda x: tile_map(countdown, x), x)
    assert not out.array.any() and x.array.tolist() == [10, 110, 1010]
    assert np.diff(cycles).tolist() == [6 * 100, 6 * 900]


def test_six_workers_and_no_inputs():
    outputs = {"out": ShapedArray((6,), I32)}
    ids = tile_map(make("worker_ids", [], outputs, kind="multi"), tiles=(5,))
    assert ids.array.tolist() == [list(range(6))]
    with pytest.warns(UserWarning, match='kind="multi"'):
        tile_map(make("worker_ids", [], outputs), tiles=(5,))


def test_a_fault_names_its_line_and_leaves_the_device_usable():
    x = tile_put_sharded(X, (4, 6))
    with pytest.raises(ipusim.TileError) as caught:
        tile_map(make(fields=["n", "out", "x", "a"]), x, n=4, a=1.0)
    assert (caught.value.cause, caught.value.tile, caught.value.line) == ("invalid_addr", 4, 11)
    assert_same(tile_map("neg", x), -X)


def test_an_endless_vertex_is_stopped():
    tl.use_device(max_cycles=10_000)
    try:
        with pytest.raises(ipusim.TileError, match="max_cycles"):
            mapped(make("countdown", outputs={"x": 0}), [0], np.int32([10**9]))
    finally:
        tl.use_device()


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda x: tile_map(make(gp_filename="missing.S"), x), "missing.S"),
        (lambda x: tile_map(make(gp_filename=None), x), "gp_filename"),
        (lambda x: tile_map(make("absent"), x), "absent"),
        (lambda x: make(outputs={"out": 1}), "input 1"),
        (lambda x: make(inputs="x"), "list of names"),
        (lambda x: make(kind="six"), "kind"),
        (lambda x: tile_map(make(), x, x), r"takes the arrays \(x\)"),
        (lambda x: tile_map(make(), x, out=1), "'out' twice"),
        (lambda x: tile_map(make(), x, n="3"), "must be a number"),
        (lambda x: tile_map(make(fields=["x", "out", "n"]), x), "pass n="),
        (lambda x: tile_map(make(fields=["x"]), x), "'out' is not among"),
        (lambda x: tile_map(make(fields=["x", "out"]), x, m=1), "'m' is not among"),
        (lambda x: tile_map(make(fields={"x": F16, "out": None}), x), "takes a layout"),
        (lambda x: tile_map(make(outputs={"x": ShapedArray((1,), F32)}), x), "in place"),
        (lambda x: tl.declare_ipu_tile_primitive("scale", PROGRAM)(len), "end in _p"),
    ],
)
def test_mistakes_are_explained(mistake, words):
    with pytest.raises(ipusim.UsageError, match=words):
        mistake(tile_put_sharded(X, (0, 1)))


SECOND_ROW = """
.globl second_row
second_row:
  ld32 $m0, $mvertex_base, $mzero, 0
  ld32 $m1, $mvertex_base, $mzero, 1
  ld32 $m0, $m0, $mzero, 1
  ld32 $a0, $m0, $mzero, 0
  st32 $a0, $m1, $mzero, 0
  exitz $mzero
"""


def test_a_nested_layout_takes_its_rows_from_the_first_axis_of_a_shard():
    second_row = tl.create_ipu_tile_primitive(
        "second_row",
        "second_row",
        inputs=["rows"],
        outputs={"out": ShapedArray((1,), F32)},
        gp_filename=ipusim.assemble(text=SECOND_ROW),
        fields={"rows": ("one_ptr", "one_ptr"), "out": None},
    )
    data = np.arange(18, dtype=F32).reshape(2, 3, 3)
    assert np.array_equal(tile_map(second_row, tl.tile_put_sharded(data, (0, 5))), data[:, 1, :1])
