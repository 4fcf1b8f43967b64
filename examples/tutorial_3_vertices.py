"""Suffix sums by a codelet of your own: tutorial 3 of Poplar's user guide."""

from pathlib import Path

import numpy as np

from ipusim import Input, Output
from ipusim.graph import Copy, Engine, Execute, Graph, PrintTensor, Sequence


def main() -> None:
    graph = Graph()
    graph.add_codelets(Path(__file__).with_name("sum.S"))

    v1 = graph.add_variable(np.float32, 4, "v1")
    v2 = graph.add_variable(np.float32, 4, "v2")
    c1 = graph.add_constant(np.float32, 4, [1.0, 1.5, 2.0, 2.5], "c1")
    graph.set_tile_mapping(v1, [0, 1, 2, 3])
    graph.set_tile_mapping(v2, [0, 1, 2, 3])
    graph.set_tile_mapping(c1, 0)

    # A vertex's input lies on several tiles. The compiler inserts the exchange that gathers it.
    sums = graph.add_compute_set("computeSet")
    for i in range(4):
        state = {"in": Input(v1[i:], layout="span"), "out": Output(v2[i])}
        graph.add_vertex(sums, "sum", tile=i, state=state)

    Engine(graph, Sequence(Copy(c1, v1), Execute(sums), PrintTensor("v2", v2))).run()


if __name__ == "__main__":
    main()
