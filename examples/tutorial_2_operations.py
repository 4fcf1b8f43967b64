"""Library operations, on tensors and on views of them: tutorial 2 of Poplar's user guide."""

import numpy as np

from ipusim import ops
from ipusim.graph import Engine, Graph, PrintTensor, Sequence


def main() -> None:
    graph = Graph()
    v1 = graph.add_variable(np.float32, (2, 2), "v1")
    v2 = graph.add_variable(np.float32, (2, 2), "v2")
    graph.set_tile_mapping(v1, [[0, 1], [2, 3]])
    graph.set_tile_mapping(v2, [[0, 2], [1, 3]])
    graph.set_initial_value(v1, [[1.0, 1.5], [2.0, 2.5]])
    graph.set_initial_value(v2, [[4.0, 3.0], [2.0, 1.0]])

    # Each operation adds its steps to the program, and returns a new variable.
    program = Sequence()
    v3 = ops.add(graph, v1, v2, program)
    program.add(PrintTensor("v3", v3))
    v4 = ops.add(graph, v3, v2, program)
    program.add(PrintTensor("v4", v4))
    v5 = ops.add(graph, v1, v2.transpose(), program)
    program.add(PrintTensor("v5", v5))

    Engine(graph, program).run()


if __name__ == "__main__":
    main()
