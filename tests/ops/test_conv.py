import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from ipusim import ops
from ipusim.graph import Graph, Sequence
from tests.support.ops import Bench, benches
from tests.support.ops_oracles import assert_gradient


def convolve(images, filters, stride=(1, 1), padding=((0, 0), (0, 0)), dilation=(1, 1)):
    padded = np.pad(images.astype(float), [(0, 0), *padding, (0, 0)])
    reach = [(taps - 1) * gap + 1 for taps, gap in zip(filters.shape, dilation, strict=False)]
    windows = sliding_window_view(padded, reach, axis=(1, 2))
    windows = windows[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]]
    return np.einsum("nyxcij,ijco->nyxo", windows, filters.astype(float)).astype(images.dtype)


def operands(bench, images, filters, dtype="f2"):
    return [bench.rng.integers(-2, 3, shape).astype(dtype) for shape in (images, filters)]


def pairs(least, most):
    return st.tuples(st.integers(least, most), st.integers(least, most))


@settings(max_examples=60)
@given(
    bench=st.builds(
        Bench, st.integers(0, 999), st.sampled_from([1, 5, 34]), st.sampled_from(["ipu2", "ipu1"])
    ),
    batch=st.integers(1, 3),
    spare=pairs(0, 7),
    taps=pairs(1, 3),
    channels=pairs(1, 18),
    stride=pairs(1, 3),
    padding=st.one_of(st.just(((0, 0), (0, 0))), st.tuples(pairs(0, 3), pairs(0, 3))),
    dilation=pairs(1, 2),
    types=st.sampled_from([("f2", "f4"), ("f2", "f2"), ("f4", "f4"), ("i4", "i4")]),
)
def test_any_shape_and_mapping(
    bench, batch, spare, taps, channels, stride, padding, dilation, types
):
    sides = np.maximum((np.array(taps) - 1) * dilation + 1 + spare - np.sum(padding, axis=1), 1)
    images, filters = operands(bench, (batch, *sides, channels[0]), (*taps, *channels), types[0])
    options = {"stride": stride, "padding": padding, "dilation": dilation}
    tensors = bench.put(images), bench.put(filters)
    out = ops.conv2d(bench.graph, *tensors, bench.program, partials=types[1], **options)
    np.testing.assert_array_equal(bench.run(out), convolve(images, filters, **options), strict=True)


@pytest.mark.parametrize(("groups", "ins"), [(1, 5), (3, 2), (6, 1), (5, 1)])
@settings(max_examples=6)
@given(
    bench=benches(),
    spare=pairs(0, 6),
    taps=pairs(1, 3),
    outs=st.integers(1, 3),
    stride=pairs(1, 3),
    padding=st.tuples(pairs(0, 3), pairs(0, 3)),
    dilation=pairs(1, 2),
    dtype=st.sampled_from(["f2", "f4"]),
)
def test_groups_and_gradients(
    groups, ins, bench, spare, taps, outs, stride, padding, dilation, dtype
):
    sliding = {"stride": stride, "padding": padding, "dilation": dilation}

    def grouped(images, filters):
        parts = zip(np.split(images, groups, 3), np.split(filters, groups, 3), strict=True)
        return np.concatenate([convolve(*part, **sliding) for part in parts], 3)

    sides = np.maximum((np.array(taps) - 1) * dilation + 1 + spare - np.sum(padding, axis=1), 1)
    images, filters = operands(bench, (2, *sides, groups * ins), (*taps, ins, groups * outs), dtype)
    expected = grouped(images, filters)
    slopes = bench.rng.integers(-2, 3, expected.shape).astype(dtype)
    x, w, g = map(bench.put, (images, filters, slopes))
    result, at_images, at_filters = bench.run(
        ops.conv2d(bench.graph, x, w, bench.program, groups=groups, **sliding),
        ops.conv2d_input_grad(bench.graph, x, w, g, bench.program, groups=groups, **sliding),
        ops.conv2d_filter_grad(bench.graph, x, w, g, bench.program, groups=groups, **sliding),
    )
    np.testing.assert_array_equal(result, expected, strict=True)
    assert_gradient(at_images, lambda v: grouped(v, filters), images, slopes, bench.rng)
    assert_gradient(
        at_filters, lambda v: grouped(images.astype(float), v), filters, slopes, bench.rng
    )


@pytest.mark.parametrize(
    ("padding", "stride", "spelt_out"),
    [
        ("valid", 1, ((0, 0), (0, 0))),
        ("same", 1, ((1, 1), (1, 2))),
        ("same", 2, ((0, 1), (1, 2))),
        (2, 2, ((2, 2), (2, 2))),
        ((1, (0, 3)), 1, ((1, 1), (0, 3))),
    ],
)
def test_ways_to_write_padding(padding, stride, spelt_out):
    bench = Bench()
    images, filters = operands(bench, (1, 8, 7, 4), (3, 4, 4, 5))
    tensors = bench.put(images), bench.put(filters)
    out = ops.conv2d(bench.graph, *tensors, bench.program, stride=stride, padding=padding)
    expected = convolve(images, filters, (stride, stride), spelt_out)
    np.testing.assert_array_equal(bench.run(out, sanitize=True), expected, strict=True)


def test_channels_first_tensors_and_two_layers():
    bench = Bench(tiles=12)
    images, first = operands(bench, (2, 3, 12, 12), (6, 3, 3, 3), "f4")
    second = bench.rng.integers(-2, 3, (2, 2, 6, 4)).astype("f4")
    x = bench.put(images, "linear").transpose(0, 2, 3, 1)
    w = bench.put(first, "linear").transpose(2, 3, 1, 0)
    hidden = ops.conv2d(bench.graph, x, w, bench.program, padding=1)
    out = ops.conv2d(bench.graph, hidden, bench.put(second), bench.program, stride=2, padding=1)
    ring = ((1, 1), (1, 1))
    expected = convolve(images.transpose(0, 2, 3, 1), first.transpose(2, 3, 1, 0), padding=ring)
    np.testing.assert_array_equal(bench.run(out), convolve(expected, second, (2, 2), ring))


def test_windows_larger_than_memory_run_in_passes():
    bench = Bench(tiles=2)
    images, filters = operands(bench, (1, 48, 48, 16), (5, 5, 16, 8))  # 1.5 MB of windows
    tensors = bench.put(images, "linear"), bench.put(filters, "linear")
    out = ops.conv2d(bench.graph, *tensors, bench.program)
    np.testing.assert_array_equal(bench.run(out), convolve(images, filters))


@pytest.mark.parametrize(
    ("filters", "options", "message"),
    [
        ((3, 3, 4), {}, r"filters \[height, width, in, out\]"),
        ((3, 3, 5, 2), {}, r"filters \[height, width, in, out\]"),
        ((9, 3, 4, 2), {}, "does not fit"),
        ((0, 3, 4, 2), {}, "does not fit"),
        ((3, 3, 4, 2), {"dilation": 4}, "dilated by 4, does not fit"),
        ((3, 3, 4, 2), {"groups": 2}, r"filters \[height, width, in / 2, out\]"),
        ((3, 3, 2, 3), {"groups": 2}, "do not divide into 2 groups"),
        ((3, 3, 4, 2), {"groups": 0}, "groups"),
        ((3, 3, 4, 2), {"stride": 0}, "stride must be at least 1"),
        ((3, 3, 4, 2), {"stride": 1.5}, "stride must be an integer"),
        ((3, 3, 4, 2), {"padding": -1}, "padding must be at least 0"),
        ((3, 3, 4, 2), {"padding": (1, 1, 1)}, "one value or 2"),
        ((3, 3, 4, 2), {"padding": "full"}, '"same" or "valid"'),
        ((3, 3, 4, 2), {"padding": 1, "plan": ops.MatmulPlan((9, 1, 1, 1))}, "needs 9 tiles"),
    ],
)
def test_refusals_add_nothing_to_the_program(filters, options, message):
    graph, program = Graph(tiles_per_ipu=4), Sequence()
    tensors = graph.add_variable("f2", (1, 8, 8, 4)), graph.add_variable("f2", filters)
    with pytest.raises(ValueError, match=message):
        ops.conv2d(graph, *tensors, program, **options)
    assert not program._steps
