"""Data streams, remote buffers and I/O tiles."""

import numpy as np
import pytest

import ipusim
from ipusim.graph import Copy, Engine, Repeat, Sequence
from tests.support.graphs import add_to, small_graph, step_types, variable


def pipeline(transfers):
    """Adds 100 to each transfer of six numbers, which it holds transposed on three tiles."""
    graph = small_graph()
    x = variable(graph, "x", (3, 2), [4, 0, 2], read=False)
    source = graph.add_host_to_device_fifo("in", np.int32, (2, 3))
    sink = graph.add_device_to_host_fifo("out", np.int32, 6)
    body = Sequence(Copy(source, x.T), add_to(graph, x, 100), Copy(x.T, sink))
    return Engine(graph, Repeat(transfers, body))


def test_buffers_are_circular_and_used_in_place():
    engine, data, out = pipeline(5), np.zeros((2, 6), np.int32), np.zeros((5, 6), np.int32)
    engine.connect_stream("in", data)
    engine.connect_stream("out", out)
    data[:] = np.arange(12).reshape(2, 6)
    engine.run()
    np.testing.assert_array_equal(out, data[[0, 1, 0, 1, 0]] + 100)
    engine.run()
    np.testing.assert_array_equal(out, data[[1, 0, 1, 0, 1]] + 100)


@pytest.mark.parametrize(
    "prefetch, order", [(False, "in out in out in out"), (True, "in in out in out out")]
)
def test_callbacks_run_in_order_and_prefetch_asks_one_transfer_ahead(prefetch, order):
    engine, batches, events, received = pipeline(3), iter(range(3)), [], []

    def fill(buffer):
        buffer[:] = next(batches)
        events.append("in")

    def take(values):
        received.append(values)
        events.append("out")

    engine.connect_stream_to_callback("in", fill, prefetch=prefetch)
    engine.connect_stream_to_callback("out", take)
    engine.run()
    assert " ".join(events) == order
    assert [values.tolist() for values in received] == [[100 + i] * 6 for i in range(3)]
    with pytest.raises(ipusim.UsageError, match="'in' has no more data"):
        engine.run()


def test_a_failed_prefetch_is_reported_only_when_its_data_is_needed():
    engine, batches = pipeline(2), [np.ones(6, np.int32)] * 2
    engine.connect_stream_to_callback("in", lambda _: batches.pop(), prefetch=True)
    engine.connect_stream("out", np.zeros(6, np.int32))
    engine.run()
    with pytest.raises(IndexError):
        engine.run()


def test_a_callback_may_return_its_data_or_raise():
    engine, out = pipeline(1), np.zeros(6, np.int32)
    engine.connect_stream("out", out)
    engine.connect_stream_to_callback("in", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        engine.run()
    engine.connect_stream_to_callback("in", lambda _: engine.run())
    with pytest.raises(ipusim.UsageError, match="cannot run the engine"):
        engine.run()
    engine.connect_stream_to_callback("in", lambda _: np.arange(6, dtype=np.int32))
    engine.run()
    assert out.tolist() == list(range(100, 106))


def test_an_unconnected_stream_is_refused_before_anything_runs():
    engine, calls = pipeline(1), []
    engine.connect_stream_to_callback("in", calls.append)
    with pytest.raises(ipusim.UsageError, match="stream 'out' is not connected"):
        engine.run()
    assert calls == []


@pytest.mark.parametrize(
    "name, buffer, complaint",
    [
        ("in", np.zeros(6), "dtype int32.*float64"),
        ("in", np.zeros(7, np.int32), "6 elements at a time"),
        ("in", [0] * 6, "NumPy array"),
        ("out", np.frombuffer(bytes(24), np.int32), "writable"),
        ("other", np.zeros(6, np.int32), "no stream named 'other'; it has 'in', 'out'"),
    ],
)
def test_wrong_buffers_are_refused(name, buffer, complaint):
    with pytest.raises(ipusim.UsageError, match=complaint):
        pipeline(1).connect_stream(name, buffer)


def test_neighbouring_stream_copies_share_one_trip_to_the_host():
    graph = small_graph()
    x, stream = variable(graph, "x", (2, 3)), graph.add_host_to_device_fifo("in", np.int32, 3)
    engine = Engine(graph, Sequence(Copy(stream, x[1]), Copy(stream, x[0])))
    engine.connect_stream("in", np.arange(6, dtype=np.int32))
    engine.run()
    assert engine.read_tensor("x").tolist() == [[3, 4, 5], [0, 1, 2]]
    assert step_types(engine).count("StreamCopy") == 1


def test_a_remote_buffer_is_indexed_at_run_time():
    graph = small_graph()
    remote = graph.add_remote_buffer("weights", np.int32, 4, repeats=3)
    x, index = variable(graph, "x", 4, [0, 1, 1, 2]), variable(graph, "index", (), 5, np.uint32)
    update = Sequence(Copy(remote, x, index), add_to(graph, x, 10), Copy(x, remote, index))
    each = Repeat(3, Sequence(update, add_to(graph, index, 1)))
    engine = Engine(graph, [each, Sequence(Copy(remote, x), Copy(remote, x))])
    for i in range(3):
        engine.copy_to_remote_buffer("weights", np.full(4, i, np.int32), i)
    engine.run()
    assert [engine.copy_from_remote_buffer("weights", i)[3] for i in range(3)] == [10, 11, 12]
    engine.run(1)
    assert engine.read_tensor("x").tolist() == [10] * 4
    with pytest.raises(ipusim.Error, match="3 is outside 'weights'"):
        engine.run()


def test_io_tiles_overlap_transfers_with_compute():
    def cycles(io):
        graph = small_graph()
        loader = graph.create_virtual_graph(6, 8, io=io)
        landing, working = variable(loader, "landing", 600), variable(graph, "working", 600)
        stream = graph.add_host_to_device_fifo("in", np.int32, 600)
        body = Sequence(Copy(landing, working), add_to(graph, working, 1), Copy(stream, landing))
        engine = Engine(graph, Repeat(10, body))
        engine.connect_stream("in", np.arange(6000, dtype=np.int32))
        engine.run()
        assert engine.read_tensor("working")[0] == 8 * 600 + 1
        return engine.cycles

    assert cycles(io=True) < 0.6 * cycles(io=False)


@pytest.mark.parametrize("dtype", ["<i4", ">i4"])
def test_strided_buffers_are_used_in_place_too(dtype):
    engine, data, out = pipeline(3), np.zeros((6, 2), dtype), np.zeros((3, 12), dtype)
    engine.connect_stream("in", data.T)
    engine.connect_stream("out", out[:, ::2])
    data[:] = np.arange(12).reshape(6, 2)
    engine.run()
    np.testing.assert_array_equal(out[:, ::2], data.T[[0, 1, 0]] + 100)
    assert not out[:, 1::2].any()


def test_a_callback_that_returns_its_data_needs_no_argument():
    engine, received = pipeline(2), []
    batches = iter(np.arange(12, dtype=np.int32).reshape(2, 6))
    engine.connect_stream_to_callback("in", lambda: next(batches, None))
    with pytest.raises(ipusim.UsageError, match="stream 'out' must take one argument"):
        engine.connect_stream_to_callback("out", lambda: None)
    engine.connect_stream_to_callback("out", received.extend)
    engine.run()
    assert received == list(range(100, 112))
    with pytest.raises(ipusim.UsageError, match="no more data"):
        engine.run()
