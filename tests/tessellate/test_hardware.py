"""The cycle counter, the generators and the peak-FLOPS notebook."""

from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest

import ipusim
from ipusim import tessellate as tl
from ipusim.tessellate import ipu_cycle_count, tile_map, tile_put_sharded
from tests.support.tile_arrays import (
    F16,
    F32,
    I32,
    ROWS_BY_ROWS,
    U32,
    assert_same,
    small_integers,
    timed,
)

NOTEBOOK = Path(__file__).parents[2] / "examples" / "peak_flops.ipynb"

# Rows and cycles on a Bow IPU, from Graphcore's notebook "IPU Peak Flops".
SILICON = {16: 402, 48: 524, 96: 716, 384: 1868, 768: 3404}


@pytest.fixture(autouse=True)
def fresh_device():
    tl.use_device()
    yield
    tl.use_device()


def product_cycles(rows, tiles):
    x, w = (small_integers(n, (len(tiles), n, 16), F16) for n in (rows, 16))
    out, cycles = timed(
        lambda *both: tile_map("dot_general", *both, dimension_numbers=ROWS_BY_ROWS),
        tile_put_sharded(x, tiles),
        tile_put_sharded(w, tiles),
    )
    assert_same(out, (x.astype(F32) @ w.astype(F32).swapaxes(1, 2)).astype(F16))
    assert len(set(cycles)) == 1
    return cycles[0]


def test_counts_come_last_and_differ_by_the_overhead():
    x, y = tile_put_sharded(np.zeros(3, F32), (9, 0, 1471)), tile_put_sharded([1], [4])
    same, other, first = ipu_cycle_count(x, y)
    overhead = tl.ipu_cycle_count_overhead()
    _, second = ipu_cycle_count(x)
    assert (same, other) == (x, y)
    assert (first.dtype, first.shape, first.tiles) == (U32, (3, 2), x.tiles)
    assert overhead > 0 and (second.array - first.array).tolist() == [[overhead, 0]] * 3


def test_the_counter_has_64_bits():
    x = tile_put_sharded([0], [0])
    tl.devices()[0]._persistent.clock[:] = 3 * 2**32
    low, high = ipu_cycle_count(x)[1].array[0]
    assert high == 3 and 0 < low < 100


def test_a_count_is_whole_while_the_low_word_wraps():
    x = tile_put_sharded(np.zeros(24, F32), range(24))
    starts = 2**32 - 6 * np.arange(24) - 2**32 % 6
    tl.devices()[0]._persistent.clock[:24] = starts
    elapsed = ipu_cycle_count(x)[1].array.view(np.int64)[:, 0] - starts
    assert ((elapsed > 0) & (elapsed < 100)).all()


def test_tiles_keep_their_own_time_until_they_sync():
    x = tile_put_sharded(np.ones((2, 6000), F32), (0, 1))
    _, (busy, idle) = timed(lambda x: tile_map("exp", x[0]), x)
    assert busy > 6000 and idle == 0
    counts = ipu_cycle_count(x, sync=True)[1].array[:, 0].astype(int)
    assert abs(counts[0] - counts[1]) <= 6 and counts.min() > busy


def test_the_product_takes_24_cycles_for_6_rows_like_the_silicon():
    cycles = {rows: product_cycles(rows, (0, 700)) for rows in SILICON}
    assert len({cycles[rows] - 24 * rows // 6 for rows in (48, 96, 384, 768)}) == 1
    assert all(abs(cycles[rows] - SILICON[rows]) < 25 for rows in SILICON)
    assert product_cycles(48, range(1472)) == cycles[48]


def test_the_first_chip_has_half_the_engines():
    tl.use_device("ipu1")
    assert product_cycles(96, [1215]) - product_cycles(48, [1215]) == 2 * 24 * 8


@pytest.mark.parametrize("dtype", [F16, F32])
def test_random_floats(dtype):
    uniform = tl.tile_random_uniform((0, 40), 4001, dtype, offset=1.0, scale=4.0).array
    assert (uniform.shape, uniform.dtype) == ((2, 4001), dtype)
    assert -1 <= uniform.min() < -0.98 and 2.98 < uniform.max() < 3
    normal = tl.tile_random_normal((0, 40), 4001, dtype, mean=1.0, stddev=2.0).array.astype(float)
    assert abs(normal.mean() - 1) < 0.1 and abs(normal.std() - 2) < 0.1
    assert abs(np.corrcoef(normal)[0, 1]) < 0.06


def test_random_integers():
    drawn = tl.tile_random_uniform([0], 500, I32, offset=-2, scale=5).array
    assert drawn.dtype == I32 and np.unique(drawn).tolist() == [-2, -1, 0, 1, 2]


def test_seeds_replay_a_stream():
    def draw():
        return tl.tile_random_uniform((3, 5), 60, F32).array

    saved = tl.tile_get_hw_seeds((3, 5))
    first, second = draw(), draw()
    assert (saved.shape, saved.dtype) == ((2, 6, 4), U32) and (first != second).all()
    tl.tile_set_hw_seeds(tl.tile_gather(saved, [1, 0], (3, 5)))
    assert_same(tl.tile_get_hw_seeds((5, 3)), saved.array)
    assert_same(draw(), first[::-1])
    tl.use_device()
    assert_same(draw(), first)
    tl.use_device(seed=1)
    assert (draw() != first).all()


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (ipu_cycle_count, "needs an array"),
        (lambda: tl.tile_set_hw_seeds(tile_put_sharded(np.ones((1, 4), U32), [0])), "6, 4"),
        (lambda: tl.tile_random_normal([0], 4, I32), "not int32"),
        (lambda: tl.tile_random_normal([0], -1, F32), "size"),
        (lambda: tl.tile_random_uniform([0], 4, F32, scale=-1), "negative"),
    ],
)
def test_mistakes_are_explained(mistake, words):
    with pytest.raises(ipusim.UsageError, match=words):
        mistake()


def test_the_peak_flops_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    (choice,) = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())]
    choice.source = "sizes = [16, 48, 96]"
    notebook.cells.append(nbformat.v4.new_code_cell("print(*cycles, tflops[-1])"))
    client = nbclient.NotebookClient(
        notebook, timeout=600, resources={"metadata": {"path": tmp_path}}
    )
    client.execute()
    *cycles, tflops = map(float, notebook.cells[-1].outputs[0].text.split())
    assert cycles == [product_cycles(rows, [0]) for rows in (16, 48, 96)]
    assert tflops == pytest.approx(2 * 96 * 16 * 16 * 1472 * 1.85e9 / cycles[-1] / 1e12)
    assert any(
        "image/png" in o.get("data", ()) for c in notebook.cells for o in c.get("outputs", ())
    )
