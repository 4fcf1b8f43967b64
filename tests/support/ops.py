"""A small graph for testing operations, whose inputs get awkward views and mappings."""

import numpy as np
from hypothesis import strategies as st

import ipusim
from ipusim import ops
from ipusim._library import compiled
from ipusim.graph import Engine, Graph, Sequence

LAYOUTS = ("linear", "one tile", "runs", "scattered", "transposed", "offset")


def shapes(least=0, most=4, longest=37, largest=1500):
    lengths = st.one_of(st.integers(1, 5), st.integers(1, longest))
    every = st.lists(lengths, min_size=least, max_size=most).map(tuple)
    return every.filter(lambda shape: np.prod(shape) <= largest)


def benches():
    seeds, tiles = st.integers(0, 2**32), st.sampled_from([1, 3, 7, 34])
    return st.builds(Bench, seeds, tiles)


def check_compiled_kernels(checked=set()):  # noqa: B006 (it remembers them between calls)
    for program in set(compiled._PROGRAMS.values()) - checked:
        checked.add(program)
        assert [str(finding) for finding in ipusim.check(program)] == []


class Bench:
    def __init__(self, seed=0, tiles=7, target="ipu2", **options):
        self.seed = seed
        self.rng = np.random.default_rng(seed)
        self.graph = Graph(target, tiles_per_ipu=tiles, **options)
        self.program = Sequence()
        self.inputs = []

    def __repr__(self):
        return f"Bench({self.seed}, {self.graph.num_tiles})"

    def put(self, data, layout=None):
        """A tensor that holds the data."""
        graph, rng, data = self.graph, self.rng, np.asarray(data)
        layout = layout or rng.choice(LAYOUTS)
        if layout == "transposed":
            whole = graph.add_variable(data.dtype, data.shape[::-1])
            tensor = whole.transpose()
        elif layout == "offset":
            whole = graph.add_variable(data.dtype, data.size + 2)
            graph.set_initial_value(whole, 1)
            tensor = whole[1:-1].reshape(data.shape)
        else:
            whole = tensor = graph.add_variable(data.dtype, data.shape)
        if layout == "one tile":
            graph.set_tile_mapping(whole, graph.num_tiles - 1)
        elif layout in ("runs", "scattered"):
            run = 1 if layout == "scattered" else 11
            tiles = rng.integers(0, graph.num_tiles, data.size).repeat(run)[: data.size]
            graph.set_tile_mapping(whole.flatten(), tiles)
        else:
            ops.map_tensor_linearly(graph, whole, min_elements_per_tile=1)
        graph.set_initial_value(tensor, data)
        self.inputs.append((whole, layout))
        return tensor

    def run(self, *tensors, **options):
        """Runs the program, and gives the values of the tensors."""
        borders = [whole[:: whole.size - 1] for whole, layout in self.inputs if layout == "offset"]
        for index, tensor in enumerate([*tensors, *borders]):
            self.graph.create_host_read(str(index), tensor)
        options.setdefault("sanitize", self.graph.num_tiles == 3)  # the others run in gangs
        self.engine = Engine(self.graph, self.program, **options)
        self.engine.run()
        check_compiled_kernels()
        values = [self.engine.read_tensor(str(i)) for i in range(len(tensors) + len(borders))]
        assert all((border == 1).all() for border in values[len(tensors) :]), "a stray write"
        return values[0] if len(tensors) == 1 else values[: len(tensors)]
