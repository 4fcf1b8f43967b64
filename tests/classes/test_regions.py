"""A constraint on regions puts one field below interleaved memory, and the other in it."""

import numpy as np
import pytest

import ipusim
import ipusim.tessellate as tl
from ipusim._cli.main import main
from ipusim.graph import Engine, Execute, Graph

INTERLEAVED = 0x80000
SOURCE = """
#include <poplar/Vertex.hpp>
using namespace poplar;
struct [[poplar::constraint("region(*a) != region(*b)")]] Where : Vertex {
  InOut<Vector<unsigned, VectorLayout::SPAN, 4, A>> a;
  InOut<Vector<unsigned, VectorLayout::SPAN, 4, B>> b;
  void compute() { a[0] = (unsigned)&a[0]; b[0] = (unsigned)&b[0]; }
};"""
WORDS = np.zeros(4, np.uint32)


def where(a, b):
    return ipusim.assemble(text=SOURCE, defines={"A": a, "B": b})


@pytest.mark.parametrize(("a", "b"), [(False, False), (False, True), (True, False)])
def test_a_hostile_placement_obeys(a, b):
    program = where(a, b)
    for seed in range(6):
        result = ipusim.run(program, state={"a": WORDS, "b": WORDS}, placement="hostile", seed=seed)
        assert [result[name][0] >= INTERLEAVED for name in "ab"] == [a, not a]


@pytest.mark.parametrize("is_one_variable", [False, True])
def test_a_graph_obeys_when_a_larger_variable_could_fill_the_low_region(is_one_variable):
    graph = Graph(tiles_per_ipu=1)
    graph.add_codelets(where(True, False))
    large, a, b = (graph.add_variable(np.uint32, n, f"v{n}") for n in (70_000, 8, 4))
    for tensor in (large, a, b):
        graph.set_tile_mapping(tensor, 0)
    a, b = (a[:4], a[4:]) if is_one_variable else (a, b)
    for name, tensor in {"large": large, "a": a, "b": b}.items():
        graph.create_host_read(name, tensor)
    step = graph.add_compute_set("where")
    graph.add_vertex(step, "Where", 0, state={"a": a, "b": b})
    engine = Engine(graph, Execute(step))
    engine.run()
    assert engine.read_tensor("a")[0] >= INTERLEAVED > engine.read_tensor("b")[0]


def test_a_tile_array_in_the_wrong_region_is_copied():
    tl.use_device()
    primitive = tl.create_ipu_tile_primitive(
        "where", "Where", ["a", "b"], {"a": 0, "b": 1}, gp_filename=where(True, False)
    )
    a, b = tl.tile_map(primitive, *(tl.tile_put_replicated(WORDS, [0]) for _ in "ab"))
    assert a.array[0, 0] >= INTERLEAVED > b.array[0, 0]


def test_an_object_keeps_the_constraint(tmp_path):
    (tmp_path / "where.cpp").write_text(SOURCE)
    main(["popc", "-DA=true", "-DB=false", f"{tmp_path}/where.cpp", "-o", f"{tmp_path}/where.o"])
    fields = ipusim.assemble(tmp_path / "where.o").vertices["Where"].fields
    assert [field.executable for field in fields] == [False, True]


def test_contradictions_are_named():
    assert "a and b must lie in the same region" in where(True, True).warnings[0]
    state = {"a": WORDS, "b": ipusim.InOut(WORDS, interleaved=True)}
    with pytest.raises(ipusim.UsageError, match="'b'.*keeps out of interleaved memory"):
        ipusim.run(where(True, False), state=state)
