"""What tile arrays use runs with no graph too: the library's kernels."""

import numpy as np
import pytest

import ipusim
from ipusim._base.target import find_target
from ipusim._library.indexed import Indices, Table, gather_vertex, scatter_vertex
from ipusim._library.kernel import FLOAT32, INT32
from ipusim._library.rotation import rotation_vertex
from ipusim._library.scan import scan_vertex

IPU2 = find_target("ipu2")
ROWS = np.random.default_rng(0).integers(-9, 10, (7, 4)).astype(np.float32)


def run(vertex):
    program = vertex.program(IPU2)
    assert ipusim.check(program) == []
    return ipusim.run(program, vertex.entry, vertex.state, kind=vertex.kind, sanitize=True)


@pytest.mark.parametrize(("operation", "ufunc"), [("add", np.add), ("max", np.maximum)])
def test_a_scan_needs_no_graph(operation, ufunc):
    result = run(scan_vertex(operation, ROWS, np.empty_like(ROWS), FLOAT32, (*ROWS.shape, 1), IPU2))
    np.testing.assert_array_equal(result["out"], ufunc.accumulate(ROWS, axis=1))


def test_a_gather_and_a_scatter_need_no_graph():
    chosen = np.int32([6, 0, 3, 3, 1])
    table, indices = Table(ROWS.copy(), FLOAT32, *ROWS.shape), Indices(chosen, INT32, len(chosen))
    gathered = run(gather_vertex(table, indices, np.empty((5, 4), np.float32), IPU2))
    np.testing.assert_array_equal(gathered["out"], ROWS[chosen])

    expected = ROWS.copy()
    np.add.at(expected, chosen, ROWS[:5])
    scattered = run(scatter_vertex("add", table, indices, ROWS[:5], IPU2))
    np.testing.assert_array_equal(scattered["table"], expected)


def test_a_rotation_needs_no_graph():
    x, y, u, v = ROWS[:4].copy()
    result = run(rotation_vertex(np.float32([2, 3]), x, y, u, v, len(x)))
    np.testing.assert_array_equal(result["u"], 2 * x - 3 * y)
    np.testing.assert_array_equal(result["v"], 3 * x + 2 * y)
