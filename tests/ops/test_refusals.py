"""A bad argument is refused by name, and leaves the graph as it was."""

import inspect

import numpy as np
import pytest

from ipusim import OutOfMemory, UsageError, ops
from ipusim.graph import Graph, Repeat, Sequence
from tests.support.ops import Bench

SHAPES = {
    "half": ("f2", (4, 6)),
    "single": ("f4", (4, 6)),
    "row": ("f4", (4,)),
    "square": ("f4", (4, 4)),
    "ints": ("i4", (4, 6)),
    "index": ("i4", ()),
    "labels": ("u4", (6,)),
    "images": ("f2", (1, 4, 4, 2)),
    "empty": ("f4", (3, 0)),
    "long": ("i8", (2,)),
}

# The operation, its arguments (a name stands for that tensor), its keywords, and the message.
CASES = [
    ("add", ["single", "row"], {}, r"shapes \(4, 6\) and \(4,\) cannot be broadcast"),
    ("add", ["single", "half"], {}, "is float32 and .* is float16; convert one with ops.cast"),
    ("add", [1, 2], {}, "at least one operand must be a Tensor"),
    ("add", ["single", np.ones(6)], {}, "Graph.add_constant"),
    ("add", ["single", None], {}, "needs a Tensor, not NoneType"),
    ("add", ["ints", 0.5], {}, "0.5 does not fit int32"),
    ("add", ["ints", np.nan], {}, "nan does not fit int32"),
    ("add", ["labels", -1], {}, "-1 does not fit uint32"),
    ("add", ["long", 1], {}, "is int64, but must be float16, float32, int32 or uint32"),
    ("mul", ["half", 1e6], {}, "does not fit float16"),
    ("mul", ["single", 10**400], {}, "does not fit float32"),
    ("exp", ["ints"], {}, "is int32, but must be float16 or float32"),
    ("exp", ["single"], {"out": "half"}, r"the result is float32\[4, 6\], but out is"),
    ("exp", ["single"], {"out": "row"}, "but out is"),
    ("exp", ["single"], {"name": 3}, "must be a string"),
    ("select", ["single", "single", "single"], {}, "must be bool"),
    ("cast", ["single", np.float64], {}, "no type 'float64'"),
    ("cast", ["single", np.int64], {}, "the dtype must be"),
    ("fill", ["row", "single"], {}, "but out is"),
    ("fill", ["row", "three"], {}, "needs a Tensor, not str"),
    ("reduce", ["single", (2,), "add"], {}, "has no axis 2"),
    ("reduce", ["single", (1, -1), "add"], {}, "name one axis twice"),
    ("reduce", ["single", (0.5,), "add"], {}, "must be an integer"),
    ("reduce", ["single", (0,), "median"], {}, "must be 'add', .* not 'median'"),
    ("reduce", ["ints", (0,), "mean"], {}, "must be float16 or float32"),
    ("reduce", ["empty", (1,), "mean"], {}, "the mean of no elements"),
    ("argmax", ["single", (0, 1)], {}, "one integer"),
    ("all_reduce", ["single", "add"], {"out": "half"}, "but out is"),
    ("softmax", ["index"], {}, "must be float16 or float32"),
    ("softmax", ["single"], {"axis": -3}, "has no axis -3"),
    ("softmax_grad", ["single", "row"], {}, "differ in shape"),
    ("cross_entropy", ["single", "labels"], {}, r"need the shape \(4,\)"),
    ("cross_entropy_grad", ["empty", "labels"], {}, "must hold the classes"),
    ("one_hot", ["labels", 0], {}, "classes must be"),
    ("layer_norm", ["single", "row", "row"], {}, r"gamma needs the shape \(6,\)"),
    ("layer_norm", ["row", "row", "row"], {"epsilon": -1}, "epsilon must be"),
    ("layer_norm_grad", ["row", "row", "single"], {}, "gradient needs the result's shape"),
    ("group_norm", ["square", "row", "row", 3], {}, "in 3 equal groups"),
    ("batch_norm", ["square", "row", "row"], {"mean": "row"}, "both mean and variance"),
    ("batch_norm_statistics", ["empty"], {}, "mean of no elements"),
    ("gelu", ["single"], {"approximate": "none"}, "must be True or False"),
    ("gelu_grad", ["single", "half"], {}, "must be float32"),
    ("dropout", ["single", 1.5], {}, "rate must be from 0 to 1"),
    ("gather", ["single", "row"], {}, "must be int32 or uint32"),
    ("gather", ["index", "labels"], {}, "has no rows"),
    ("scatter_add", ["single", "labels", "single"], {}, r"must broadcast to \(6, 6\)"),
    ("pad", ["single", -1], {}, "no count negative"),
    ("pad", ["single", (1, 2, 3)], {}, "a pair for each axis"),
    ("pad", ["single", 1], {"mode": "mean"}, "mode must be"),
    ("pad", ["empty", 1], {"mode": "edge"}, "no elements"),
    ("cumsum", ["single", 2], {}, "has no axis 2"),
    ("sort", ["index", 0], {}, "has no axis 0"),
    ("top_k", ["single", 7], {}, "k, for .* 6"),
    ("pool_grad", ["images", "images", "max", 2], {}, r"result's shape, \(1, 2, 2, 2\)"),
    ("lstm_cell", ["single", "square", "square", "single", "row"], {}, r"shape \(10, 16\)"),
    ("gru_cell", ["single", "row", "single", "row"], {}, r"hidden \[batch, units\]"),
    ("reduce_scatter", ["index", "add"], {}, "does not divide"),
    ("cross_replica_copy", ["single", [1]], {}, "numbers from 0 to 0"),
    ("dynamic_slice", ["single", 1, 0, 1], {}, "needs a Tensor, not int"),
    ("dynamic_slice", ["single", "index", 0, 5], {}, "a size of 5 does not fit axis 0"),
    ("dynamic_slice", ["single", "index", (0, 1), (1, 1)], {}, "2 axes, 1 offsets and 2 sizes"),
    ("dynamic_update", ["single", "empty", "index", 0], {}, "only along axes"),
    ("dynamic_update", ["single", "half", "index", 0], {}, "must be float32"),
    ("pool", ["single", "max", 2], {}, "batch, height, width, channels"),
    ("pool", ["images", "max", 5], {}, "a window of 5 does not fit"),
    ("pool", ["images", "max", (2, 2, 2)], {}, "window needs one value or 2"),
    ("pool", ["images", "max", 2], {"stride": 0}, "stride must be at least 1"),
    ("pool", ["images", "max", 2], {"padding": 2}, "less than the window"),
    ("pool", ["images", "max", 2], {"padding": "full"}, '"same" or "valid"'),
    ("uniform", ["f4", 3], {"low": 1, "high": 1}, "below high"),
    ("uniform", ["f2", 3], {"low": -6e4, "high": 6e4}, "high - low"),
    ("uniform", ["i4", 3], {"high": 0}, "above low"),
    ("uniform", ["f4", -3], {}, "none negative"),
    ("normal", ["i4", 3], {}, "must be float16 or float32"),
    ("normal", ["f4", 3], {"stddev": -1}, "not negative"),
    ("bernoulli", ["f4", 3], {"probability": 1.5}, "from 0 to 1"),
]


@pytest.mark.parametrize(("name", "arguments", "keywords", "message"), CASES)
def test_bad_arguments(name, arguments, keywords, message):
    bench = Bench()
    graph = bench.graph
    tensors = {key: graph.add_variable(*form, key) for key, form in SHAPES.items()}

    def find(argument):
        return tensors.get(argument, argument) if isinstance(argument, str) else argument

    keywords = {key: find(argument) for key, argument in keywords.items()}
    with pytest.raises(UsageError, match=message):
        getattr(ops, name)(graph, *map(find, arguments), bench.program, **keywords)
    assert len(graph._contents.variables) == len(tensors)
    assert not bench.program._steps


def test_the_graph_the_program_and_the_tensors_must_belong_together():
    bench = Bench()
    tensor = bench.put(np.ones(3, "f4"))
    with pytest.raises(UsageError, match="must be a Graph, not Tensor"):
        ops.exp(tensor, bench.graph, bench.program)
    with pytest.raises(UsageError, match="must be a Sequence"):
        ops.exp(bench.graph, tensor, Repeat(2, bench.program))
    with pytest.raises(UsageError, match="belongs to another graph"):
        ops.exp(Graph(), tensor, bench.program)
    with pytest.raises(UsageError, match="grain"):
        ops.map_tensor_linearly(bench.graph, tensor, grain=0)


def test_an_unmapped_operand_is_named():
    bench = Bench()
    result = ops.exp(bench.graph, bench.graph.add_variable("f4", 9, "loose"), bench.program)
    with pytest.raises(UsageError, match="loose"):
        bench.run(result)


def test_every_operation_has_its_name_and_a_docstring():
    for name in ops.__all__:
        assert getattr(ops, name).__name__ == name
        assert inspect.getdoc(getattr(ops, name))


def test_an_output_must_be_writable_and_have_each_element_once():
    for message in ("constant", "row"):
        bench = Bench()
        row = (
            bench.graph.add_constant("f4", 4, 1)
            if message == "constant"
            else bench.graph.add_variable("f4", 4, "row")
        )
        bench.graph.set_tile_mapping(row, 0)
        out = row.broadcast_to((1 if message == "constant" else 3, 4))
        with pytest.raises(UsageError, match=message):
            bench.run(ops.add(bench.graph, out, 1, bench.program, out=out))


def test_select_with_the_condition_last_is_told_the_order():
    graph = Graph(tiles_per_ipu=1)
    values, condition = graph.add_variable(np.float32, 4), graph.add_variable(bool, 4)
    with pytest.raises(UsageError, match="the condition comes first"):
        ops.select(graph, values, values, condition, Sequence())


@pytest.mark.parametrize(
    "call",
    [
        lambda graph, small, huge, main: ops.sort(graph, huge, 0, main),
        lambda graph, small, huge, main: ops.top_k(graph, huge, 5, main),
        lambda graph, small, huge, main: ops.pad(graph, small, 10**9, main, mode="edge"),
        lambda graph, small, huge, main: ops.gather(graph, small, huge, main),
        lambda graph, small, huge, main: ops.scatter_add(graph, small, huge, huge, main),
    ],
)
def test_work_that_is_far_too_large_is_refused_at_once(call):
    graph = Graph(tiles_per_ipu=4)
    small, huge = (graph.add_variable(np.int32, size) for size in (3, 10**9))
    with pytest.raises(OutOfMemory, match="the tiles hold 2,555,904"):
        call(graph, small, huge, Sequence())
