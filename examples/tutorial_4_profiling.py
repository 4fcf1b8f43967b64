"""Two matrix products, and what their profile says: tutorial 4 of Poplar's user guide.

python tutorial_4_profiling.py [--report profile.html]
"""

import argparse
from collections import Counter

import numpy as np

from ipusim import ops
from ipusim.graph import Engine, Graph, Sequence

SHAPES = {"m1": (900, 600), "m2": (600, 300), "m3": (300, 200)}


def main() -> None:
    parser = argparse.ArgumentParser(description="Profiles (m1 @ m2) @ m3.")
    parser.add_argument("--report", metavar="FILE", help="also write the profile as an HTML page")
    report = parser.parse_args().report

    graph, program = Graph("ipu2"), Sequence()
    m1, m2, m3 = tensors = [graph.add_variable(np.float32, s, name) for name, s in SHAPES.items()]
    for name, tensor in zip(SHAPES, tensors, strict=True):
        ops.map_tensor_linearly(graph, tensor)
        graph.create_host_write(name, tensor)

    # The names label each product's steps and variables in the profile.
    m4 = ops.matmul(graph, m1, m2, program, "m4")
    m5 = ops.matmul(graph, m4, m3, program, "m5")
    graph.create_host_read("m5", m5)

    engine = Engine(graph, program)
    rng = np.random.default_rng(0)
    data = [rng.standard_normal(shape, np.float32) for shape in SHAPES.values()]
    for name, values in zip(SHAPES, data, strict=True):
        engine.write_tensor(name, values)
    engine.run()
    np.testing.assert_allclose(engine.read_tensor("m5"), data[0] @ data[1] @ data[2], atol=0.01)
    print("Multiplication result OK")

    engine.print_profile_summary(show_execution_steps=True)
    answer_questions(engine)
    if report:
        engine.save_report(report, title="(m1 @ m2) @ m3")


def answer_questions(engine: Engine) -> None:
    """Everything in the summary is also there as data."""
    compiled = engine.graph_profile()
    target, used = compiled["target"], sum(compiled["memory"]["byTile"]["total"])
    print(f"Memory in use: {used / target['totalMemory']:.1%}")
    print(
        f"Time: {engine.cycles:,} cycles, {1e6 * engine.cycles / target['clockFrequency']:.1f} us"
    )

    by_product: Counter[str] = Counter()
    by_type: Counter[str] = Counter()
    for step in engine.execution_profile()["simulation"]["steps"]:
        if "name" in step:
            by_product[step["name"].split("/")[0]] += step["cycles"]
            by_type[step["type"]] += step["cycles"]
    for product, cycles in by_product.items():
        print(f"Steps of {product}: {cycles:,} cycles")
    print(f"Exchange: {by_type['DoExchange'] / engine.cycles:.1%} of the time")


if __name__ == "__main__":
    main()
