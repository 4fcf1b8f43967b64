"""A matrix times a vector, with a vertex for each row: tutorial 6 of Poplar's user guide.

python tutorial_6_matrix_vector.py 10000 1000
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ipusim import Input, Output
from ipusim.graph import Copy, Engine, Execute, Graph, Program, Sequence, Tensor

Builder = Callable[[Graph, Tensor, Tensor, Tensor], Program]


def dot_product(a: Tensor, b: Tensor, out: Tensor) -> dict[str, Input | Output]:
    """The state of the codelet in dot.S."""
    return {"a": Input(a, layout="span"), "b": Input(b, apart="a"), "out": Output(out, align=4)}


def build_multiply(graph: Graph, matrix: Tensor, vector: Tensor, result: Tensor) -> Program:
    tiles = np.arange(len(matrix)) * graph.num_tiles // len(matrix)
    graph.set_tile_mapping(matrix, tiles)
    graph.set_tile_mapping(result, tiles)
    graph.set_tile_mapping(vector, 0)

    products = graph.add_compute_set("mulCS")
    for row, tile in enumerate(tiles):
        graph.add_vertex(products, "dot", tile, state=dot_product(matrix[row], vector, result[row]))
    return Execute(products)


def main(build: Builder = build_multiply, target: str = "ipu2") -> None:
    parser = argparse.ArgumentParser(description="Multiplies a random matrix by a vector.")
    parser.add_argument("rows", type=int, nargs="?", default=10_000)
    parser.add_argument("columns", type=int, nargs="?", default=1000)
    parser.add_argument("--target", default=target)
    options = parser.parse_args()
    rows, columns = options.rows, options.columns
    if min(rows, columns) < 1 or columns > 4095:
        parser.error("give at least one row, and 1 to 4095 columns (the count of one rpt)")
    print(f"Multiplying matrix of size {rows}x{columns} by vector of size {columns}")

    print("Creating environment (compiling vertex programs)")
    graph = Graph(options.target)
    graph.add_codelets(*(Path(__file__).with_name(name) for name in ("dot.S", "sum.S")))

    print("Constructing compute graph and control program")
    matrix = graph.add_variable(np.float32, (rows, columns), "matrix")
    vector = graph.add_variable(np.float32, columns, "inputVector")
    result = graph.add_variable(np.float32, rows, "outputVector")
    multiply = build(graph, matrix, vector, result)
    upload = Sequence(
        Copy(graph.add_host_to_device_fifo("matrix", np.float32, matrix.shape), matrix),
        Copy(graph.add_host_to_device_fifo("vector", np.float32, columns), vector),
    )
    download = Copy(result, graph.add_device_to_host_fifo("result", np.float32, rows))
    engine = Engine(graph, [upload, multiply, download])

    random = np.random.default_rng(0)
    host_matrix = random.random((rows, columns), np.float32)
    host_vector = random.random(columns, np.float32)
    host_result = np.zeros(rows, np.float32)
    engine.connect_stream("matrix", host_matrix)
    engine.connect_stream("vector", host_vector)
    engine.connect_stream("result", host_result)

    print("Running graph program to multiply matrix by vector")
    engine.run(0)
    engine.run(1)
    cycles = engine.cycles
    engine.run(2)
    if not np.allclose(host_result, host_matrix @ host_vector, rtol=1e-4):
        raise SystemExit("Multiplication result differs from NumPy's")
    print("Multiplication result OK")
    print(f"Program cycles: {cycles}")


if __name__ == "__main__":
    main()
