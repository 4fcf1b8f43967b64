"""Variables, constants, views, host access and a data stream: tutorial 1 of Poplar's user guide."""

import numpy as np

from ipusim.graph import Copy, Engine, Graph, PrintTensor, Sequence


def main() -> None:
    graph = Graph()
    v1 = graph.add_variable(np.float32, 4, "v1")
    v2 = graph.add_variable(np.float32, 4, "v2")
    v3 = graph.add_variable(np.float32, (4, 4), "v3")
    v4 = graph.add_variable(np.int32, 10, "v4")
    c1 = graph.add_constant(np.float32, 4, [1.0, 1.5, 2.0, 2.5], "c1")

    graph.set_tile_mapping(v1, 0)
    graph.set_tile_mapping(v2, [0, 1, 2, 3])  # one element on each of four tiles
    graph.set_tile_mapping(v3, 4)
    graph.set_tile_mapping(v4, 5)
    graph.set_tile_mapping(c1, 0)

    graph.create_host_write("v3-write", v3)
    graph.create_host_read("v3-read", v3)
    stream = graph.add_host_to_device_fifo("v4-input-stream", np.int32, 10)

    program = Sequence(
        PrintTensor("v1-debug", v1),  # nothing has written it yet
        Copy(c1, v1),
        PrintTensor("v1-debug", v1),
        Copy(v1, v2),
        PrintTensor("v2-debug", v2),
        Copy(v1[0:3], v3[1, 1:4]),
        Copy(stream, v4),
        PrintTensor("v4-0", v4),
        Copy(stream, v4),
        PrintTensor("v4-1", v4),
    )

    engine = Engine(graph, program)
    engine.write_tensor("v3-write", np.zeros((4, 4), np.float32))
    engine.connect_stream("v4-input-stream", np.arange(30, dtype=np.int32))
    print("Running program")
    engine.run()
    print("Program complete")

    print("\nh3 data:")
    for row in engine.read_tensor("v3-read"):
        print(" ", *(f"{value:g}" for value in row))


if __name__ == "__main__":
    main()
