"""Published exchange timings of a Mk1 chip, and the same experiments run as graphs.

The figures are from Z. Jia, B. Tillman, M. Maggioni and D. P. Scarpazza, "Dissecting the Graphcore
IPU Architecture via Microbenchmarking" (arXiv:1912.03413), on C2 cards at 1.6 GHz. Run this file
to print every row with its error.
"""

import numpy as np

from ipusim.graph import Copy, Engine, Graph, Repeat

TILES, GHZ = 1216, 1.6
LARGE = 100 * 1024
COUNTS = (1, 2, 4, 8, 16, 38, 76, 608, 1216)


def by_count(*figures):
    """The tables run over the same tile counts, though some begin later or end sooner."""
    return [(n, figure) for n, figure in zip(COUNTS, figures, strict=False) if figure is not None]


# Tables 4.3 and 4.6, 4.8 and 4.9, 4.11 and 4.12, 4.13 and section 4.4.2.
PAIRS_NS = by_count(123, 130, 157, 152, 160, 148, 165, 165, 165)
PAIRS_GBS = by_count(6.34, 12.65, 25.29, 50.58, 101.06, 240.12, 480.32, 3839.22, 7679.01)
BROADCAST_NS = by_count(94, 94, 94, 94, 94, 134, 136, 176, 194)
BROADCAST_GBS = by_count(6.35, 12.7, 50.49, 100.92, 201.58, 477.1, 954.17, 7595.88, 15134.8)
# The 160-byte gathers from fewer tiles than this are expected failures, with a test of their own.
SMALLEST_GATHER = 38
GATHER_NS = by_count(None, 94, 94, 94, 94, 97, 121, 455, 835)
GATHER_GBS = by_count(None, 0.58, 1.258, 2.105, 3.148, 4.465, 5.26, 6.219, 6.303)
SCATTER_NS = by_count(None, 181, 183, 186, 191, 205, 226, 555, 927)
SCATTER_GBS = by_count(None, 1.728, 2.706, 3.812, 4.77, 5.592, 5.971)
# Tables 4.1, 4.2, 4.4 and 4.6: to which IPU; ns for one word and 1,216; GB/s for one and 1,216.
LINKS = {
    "one card": (1, 633, 2521, 5.46, 55.0),
    "next card": (2, 524, 2524, 4.99, 27.72),
    "two hops": (3, 779, 5989, 4.91, 27.71),
}


def placed(graph, tiles, size):
    """A tensor with a row of `size` bytes on each of these tiles."""
    tensor = graph.add_variable(np.float32, (len(tiles), size // 4), "rows")
    graph.set_tile_mapping(tensor, np.array(tiles))
    return tensor


def engine_for(sources, destinations, size, repeats=1):
    """Copies a row from each source to its destination. A lone source's row is broadcast."""
    graph = Graph("ipu1", ipus=int(max(*sources, *destinations)) // TILES + 1)
    source, destination = placed(graph, sources, size), placed(graph, destinations, size)
    return Engine(graph, Repeat(repeats, Copy(source.broadcast_to(destination.shape), destination)))


def nanoseconds(sources, destinations, size=4):
    """Short copies are repeated and averaged, as they were on the chip."""
    repeats = 50 if size < 1024 else 1
    engine = engine_for(sources, destinations, size, repeats)
    engine.run()
    return engine.cycles / repeats / GHZ


def rate(sources, destinations, size):
    return len(destinations) * size / nanoseconds(sources, destinations, size)


def flight(source, destination):
    """Cycles from sending a word to its arrival, which leaves out the sync."""
    profile = engine_for([source], [destination], 4).graph_profile()
    delay, cycles = profile["target"]["relativeSyncDelayByTile"], profile["exchanges"]
    finish = [delay[tile] + cycles["cyclesByTile"][0][tile] for tile in (source, destination)]
    return finish[1] - finish[0]


def point_to_point():
    random = np.random.default_rng(0)

    def pairs(count):
        tiles = random.permutation(TILES)
        return tiles[:count], np.roll(tiles, 1)[:count]

    def mean(count, draws):
        return np.mean([nanoseconds(*pairs(count)) for _ in range(draws)])

    yield "one word, mean", 133, mean(1, 24)
    yield "best in a column", 59, flight(2, 0)
    yield "worst in a column", 95, flight(0, 37)
    yield "for each island", 2, flight(0, 4) - flight(0, 2)
    yield "tile 646 to tile 0", 98, flight(646, 0) / GHZ
    for count, measured in PAIRS_NS:
        yield f"{count} words", measured, mean(count, max(32 // count, 8))
    for count, measured in PAIRS_GBS:
        yield f"{count} large messages", measured, rate(*pairs(count), LARGE)


def broadcast():
    for count, measured in BROADCAST_NS:
        yield f"a word to {count}", measured, nanoseconds([0], others(count))
    for count, measured in BROADCAST_GBS:
        peak = rate([0], others(count), LARGE)
        yield f"100 KiB to {count}", measured, peak
    yield "1 KiB to all, percent of that", 30.3, 100 * rate([0], others(TILES), 1024) / peak


def gather_rate(count):
    return rate(range(count), [0] * count, 160)


def gather():
    """Only table 4.12 shows a real copy for a transfer to self, so there tile 0 has a share."""
    for count, measured in GATHER_NS:
        sources = others(count)
        yield f"a word from {count}", measured, nanoseconds(sources, 0 * sources)
    for count, measured in GATHER_GBS:
        if count >= SMALLEST_GATHER:
            yield f"160 bytes from {count}", measured, gather_rate(count)


def scatter():
    """The paper does not place these tiles. Its constant of about 280 cycles needs a far sender."""
    random, sender = np.random.default_rng(0), 644

    def mean(count, size):
        draws = (random.permutation(np.delete(np.arange(TILES), sender))[:count] for _ in range(8))
        return np.mean([nanoseconds([sender] * len(tiles), tiles, size) for tiles in draws])

    for count, measured in SCATTER_NS:
        yield f"a word to {count}", measured, mean(count, 4)
    for count, measured in SCATTER_GBS:
        yield f"160 bytes to {count}", measured, count * 160 / mean(count, 160)


def links():
    here, shuffled = np.arange(TILES), np.random.default_rng(0).permutation(TILES)
    for name, (ipu, one_ns, all_ns, one_gbs, all_gbs) in LINKS.items():
        first = ipu * TILES
        yield f"{name}, a word", one_ns, nanoseconds([0], [first])
        yield f"{name}, a word from each tile", all_ns, nanoseconds(here, first + shuffled)
        yield f"{name}, one large message", one_gbs, rate([0], [first], LARGE)
        yield f"{name}, 4 KiB from each tile", all_gbs, rate(here, first + shuffled, 4096)
    both_ways = np.append(here, TILES + here), np.append(TILES + shuffled, shuffled)
    yield "one card, 4 KiB both ways", 108.09, rate(*both_ways, 4096)


def host():
    def stream(tiles, size):
        graph = Graph("ipu1")
        tensor = placed(graph, range(tiles), size)
        fifo = graph.add_host_to_device_fifo("in", np.float32, tensor.shape)
        engine = Engine(graph, Copy(fifo, tensor))
        engine.connect_stream("in", np.zeros(tensor.shape, np.float32))
        engine.run()
        return engine.cycles / GHZ

    # Tables 4.19 and 4.20.
    for tiles, measured_ns, measured_gbs in ((1, 8810, 2.57), (TILES, 9870, 5.86)):
        yield f"a word to {tiles}", measured_ns, stream(tiles, 4)
        yield f"40 KB to {tiles}", measured_gbs, tiles * 40_000 / stream(tiles, 40_000)


def others(count):
    """The tiles after tile 0, of which there are at most 1,215."""
    return np.arange(1, min(count + 1, TILES))


FAMILIES = (point_to_point, broadcast, gather, scatter, links, host)

if __name__ == "__main__":
    for family in FAMILIES:
        errors = []
        for name, measured, simulated in family():
            errors.append(simulated / measured - 1)
            print(f"  {name:40}{measured:10g}{simulated:12.2f}{errors[-1]:+8.1%}")
        sizes = np.abs(errors)
        print(f"{family.__name__}: median {np.median(sizes):.1%}, worst {sizes.max():.1%}\n")
