"""A matrix times a vector, with each row cut into segments: tutorial 7 of Poplar's user guide.

A tile then needs only one segment of the vector, and a second compute set adds up the partial sums.
The default target is the guide's chip, with 1,216 tiles.

python tutorial_7_matrix_vector_split.py 10000 1000
"""

from typing import NamedTuple

import numpy as np
from tutorial_6_matrix_vector import dot_product, main

from ipusim import Input, Output
from ipusim.graph import Execute, Graph, Program, Sequence, Tensor

WORKERS = 6
VERTEX_OVERHEAD = 5


class Estimate(NamedTuple):
    """The cycles of the busiest tile in each phase."""

    compute: int
    exchange: int
    reduce_exchange: int
    reduce_compute: int


def divide_up(total: int, parts: int) -> int:
    return -(-total // parts)


def estimate(tiles: int, rows: int, columns: int, split: int) -> Estimate:
    """A rough plan: a tile receives one float a cycle, and a worker takes two a turn."""

    def compute(vertices: int, length: int) -> int:
        rounds = divide_up(divide_up(vertices, tiles), WORKERS)
        return rounds * WORKERS * (VERTEX_OVERHEAD + divide_up(length, 2))

    segment = divide_up(columns, split)
    gathered = divide_up(rows, tiles) * split
    return Estimate(compute(rows * split, segment), segment, gathered, compute(rows, split))


def choose_split(tiles: int, rows: int, columns: int) -> int:
    costs = {split: estimate(tiles, rows, columns, split) for split in range(1, max(columns, 2))}
    split = min(costs, key=lambda split: sum(costs[split]))
    best = costs[split]
    print("Best split chosen:")
    print(
        f"colsAxisSplit={split}, total cost={sum(best)} (compute cost={best.compute},"
        f" exchange cost={best.exchange}, reduce exchange cost={best.reduce_exchange},"
        f" reduce compute cost={best.reduce_compute})"
    )
    print(f"Worst cost seen: {max(map(sum, costs.values()))}")
    return split


def build_multiply(graph: Graph, matrix: Tensor, vector: Tensor, result: Tensor) -> Program:
    rows, columns = matrix.shape
    split = choose_split(graph.num_tiles, rows, columns)
    partials = graph.add_variable(np.float32, (rows, split), "partials")

    products = graph.add_compute_set("mulCS")
    segment_tiles = np.arange(split * rows).reshape(split, rows) * graph.num_tiles // (split * rows)
    for i, tiles in enumerate(segment_tiles):
        segment = slice(i * columns // split, (i + 1) * columns // split)
        block, part, sums = matrix[:, segment], vector[segment], partials[:, i]
        graph.set_tile_mapping(block, tiles)
        graph.set_tile_mapping(sums, tiles)
        graph.set_tile_mapping(part, tiles[0])
        for row, tile in enumerate(tiles):
            graph.add_vertex(products, "dot", tile, state=dot_product(block[row], part, sums[row]))

    reduction = graph.add_compute_set("reduceCS")
    row_tiles = np.arange(rows) * graph.num_tiles // rows
    graph.set_tile_mapping(result, row_tiles)
    for row, tile in enumerate(row_tiles):
        state = {"in": Input(partials[row], layout="span"), "out": Output(result[row], align=4)}
        graph.add_vertex(reduction, "sum", tile, state=state)
    return Sequence(Execute(products), Execute(reduction))


if __name__ == "__main__":
    main(build_multiply, target="ipu1")
