import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ipusim
from ipusim import ops
from ipusim.graph import Engine, Graph, Repeat, Sequence, concat
from ipusim.ops import MatmulPlan
from tests.support.ops import Bench

TYPES = [("f2", "f4"), ("f2", "f2"), ("f4", "f4"), ("i4", "f4")]

types = st.sampled_from(TYPES)
lengths = st.one_of(st.integers(1, 70), st.sampled_from([1, 2, 8, 16, 32, 48]))
benches = st.builds(
    Bench, st.integers(0, 2**32), st.sampled_from([1, 3, 7, 34]), st.sampled_from(["ipu2", "ipu1"])
)


def small_integers(rng, shape, dtype):
    """Sums of their products are exact even in halves."""
    return rng.integers(-3, 4, shape).astype(dtype)


def exact_product(a, b):
    return (a.astype(float) @ b.astype(float)).astype(a.dtype)


def check_product(bench, left, right, dtype, partials, layout=None, **options):
    a, b = (small_integers(bench.rng, shape, dtype) for shape in (left, right))
    tensors = bench.put(a, layout), bench.put(b, layout)
    product = ops.matmul(bench.graph, *tensors, bench.program, partials=partials, **options)
    np.testing.assert_array_equal(bench.run(product), exact_product(a, b), strict=True)


def step_names(engine):
    return engine.graph_profile()["computeSets"]["names"]


@settings(max_examples=80)
@given(benches, lengths, lengths, lengths, types)
def test_any_shape_and_mapping(bench, m, k, n, types):
    check_product(bench, (m, k), (k, n), *types)


@settings(max_examples=40)
@given(benches, st.data(), types)
def test_batches_broadcast_and_vectors_lose_their_axis(bench, data, types):
    batch = data.draw(st.lists(st.integers(1, 4), max_size=3))
    m, k, n = (data.draw(st.integers(1, 20)) for _ in range(3))

    def operand(matrix):
        if data.draw(st.integers(0, 5)) == 5:
            return (k,)
        kept = batch[data.draw(st.integers(0, len(batch))) :]
        return (*(data.draw(st.sampled_from([length, length, 1])) for length in kept), *matrix)

    check_product(bench, operand((m, k)), operand((k, n)), *types)


@settings(max_examples=40)
@given(st.data(), st.integers(1, 4), lengths, lengths, lengths, types)
def test_any_plan_gives_the_same_product(data, batch, m, k, n, types):
    tiles = data.draw(st.tuples(*[st.integers(1, 3)] * 4))
    passes = data.draw(st.permutations([1, 1, 2, data.draw(st.integers(1, 3))]))
    bench = Bench(data.draw(st.integers(0, 99)), math.prod(tiles))
    check_product(bench, (batch, m, k), (batch, k, n), *types, plan=MatmulPlan(tiles, passes))


@settings(max_examples=25)
@given(benches, lengths, lengths, lengths, types, st.booleans())
def test_the_sanitizer_finds_nothing(bench, m, k, n, types, in_passes):
    a, b = (small_integers(bench.rng, shape, types[0]) for shape in [(m, k), (k, n)])
    plan = MatmulPlan((1, 1, min(bench.graph.num_tiles, 2), 1), (1, 2, 2, 1)) if in_passes else None
    tensors = bench.put(a), bench.put(b)
    product = ops.matmul(bench.graph, *tensors, bench.program, partials=types[1], plan=plan)
    np.testing.assert_array_equal(bench.run(product, sanitize=True), exact_product(a, b))


@pytest.mark.parametrize(("dtype", "partials"), TYPES[:3])
def test_normal_data_is_within_the_rounding_of_the_partials(dtype, partials):
    bench = Bench(tiles=6)
    a, b = (bench.rng.normal(size=shape).astype(dtype) for shape in [(50, 400), (400, 40)])
    tensors = bench.put(a, "linear"), bench.put(b, "linear")
    product = ops.matmul(bench.graph, *tensors, bench.program, partials=partials, dtype="f4")
    error = bench.run(product) - a.astype(float) @ b.astype(float)
    # A random walk of 400 roundings, each within half an ulp of a sum of about 20.
    walk = 20 * 20 * np.finfo(partials).eps / 2
    assert 0 < np.abs(error).max() < 2 * walk


def test_float_partials_keep_what_half_partials_lose():
    bench = Bench(tiles=1)
    a = np.zeros((1, 64), np.float16)
    a[0, ::16] = 2048, 1, 1, -2048  # 2049 is not a half
    tensors = bench.put(a), bench.put(np.ones((64, 1), np.float16))
    wide = ops.matmul(bench.graph, *tensors, bench.program)
    narrow = ops.matmul(bench.graph, *tensors, bench.program, partials=np.float16)
    assert [value.item() for value in bench.run(wide, narrow)] == [2, 0]


@pytest.mark.parametrize("dtype", ["i4", "u4"])
def test_integers_wrap(dtype):
    bench = Bench()
    a, b = (bench.rng.integers(0, 2**32, shape).astype(dtype) for shape in [(5, 90), (90, 3)])
    product = ops.matmul(bench.graph, bench.put(a), bench.put(b), bench.program)
    np.testing.assert_array_equal(bench.run(product), a @ b, strict=True)


@pytest.mark.parametrize(("dtype", "partials"), TYPES[:3])
def test_a_nan_spoils_only_its_row_and_column(dtype, partials):
    bench = Bench(tiles=2)
    a, b = np.ones((20, 37), dtype), np.ones((37, 21), dtype)
    a[7, 36] = b[20, 3] = np.nan
    product = ops.matmul(bench.graph, bench.put(a), bench.put(b), bench.program, partials=partials)
    np.testing.assert_array_equal(bench.run(product), a @ b)


@pytest.mark.parametrize(("dtype", "partials"), TYPES[:3])
def test_what_earlier_vertices_left_in_the_accumulators_does_not_matter(dtype, partials):
    bench = Bench(tiles=2)
    nans, ones = (bench.put(np.full((9, 40), value, dtype)) for value in (np.nan, 1))
    ops.matmul(bench.graph, nans, nans.T, bench.program, partials=partials)
    product = ops.matmul(bench.graph, ones.T, ones, bench.program, partials=partials)
    assert (bench.run(product) == 9).all()


@pytest.mark.parametrize(("dtype", "partials"), TYPES[:3])
def test_ordinary_data_raises_no_floating_point_trap(dtype, partials):
    bench = Bench(tiles=8)
    a = np.full((21, 70), -2000, dtype)
    b = np.full((70, 19), 2.0**-10, dtype)
    plan = MatmulPlan((1, 2, 2, 2), (1, 1, 2, 1))
    tensors = bench.put(a, "transposed"), bench.put(b, "linear")
    product = ops.matmul(bench.graph, *tensors, bench.program, partials=partials, plan=plan)
    traps = ["trap_invalid", "trap_overflow"]
    np.testing.assert_allclose(bench.run(product, float_mode=traps), -2000 * 70 / 1024, rtol=2e-3)


def test_views_and_products_as_operands():
    bench = Bench(tiles=9)
    data = small_integers(bench.rng, (22, 35), "f4")
    x = bench.put(data, "linear")

    def build(x, multiply, join, broadcast):
        square = multiply(x, x.T)
        reversed_ = multiply(square[::-1, ::2], x[::2, 1:])
        joined = multiply(join([reversed_, x], 1).T, square)
        return square, reversed_, joined, multiply(broadcast(x[3], (5, 35)), x[[4, 4, 0]].T)

    tensors = build(
        x,
        lambda a, b: ops.matmul(bench.graph, a, b, bench.program),
        concat,
        lambda tensor, shape: tensor.broadcast_to(shape),
    )
    expected = build(data, np.matmul, np.concatenate, np.broadcast_to)
    for got, wanted in zip(bench.run(*tensors), expected, strict=True):
        np.testing.assert_array_equal(got, wanted)


def test_a_product_in_a_loop_starts_afresh_each_time():
    bench, body = Bench(tiles=4), Sequence()
    a, b = small_integers(bench.rng, (9, 70), "f4"), small_integers(bench.rng, (70, 5), "f4")
    total = bench.put(np.zeros((9, 5), "f4"))
    plan = MatmulPlan((1, 2, 2, 1), (1, 1, 2, 1))
    product = ops.matmul(bench.graph, bench.put(a), bench.put(b), body, plan=plan)
    ops.add(bench.graph, total, product, body, out=total)
    bench.program.add(Repeat(3, body))
    np.testing.assert_array_equal(bench.run(total), 3 * a @ b)


@pytest.mark.parametrize(("left", "right"), [((3, 0), (0, 4)), ((0, 5), (5, 4)), ((0, 2, 3), (3,))])
def test_empty_operands(left, right):
    check_product(Bench(), left, right, "f2", "f4", "linear")


@pytest.mark.parametrize(
    ("target", "tiles", "m", "k", "n"),
    [
        ("ipu2", 1, 2, 9000, 3),
        ("ipu2", 1, 3, 5, 3000),
        ("ipu2", 2, 400, 200, 400),
        ("ipu1", 2, 200, 150, 200),
        ("ipu1", 1, 4000, 3, 3),
        ("ipu1", 1, 16000, 2, 1),
    ],
)
def test_what_does_not_fit_at_once_runs_in_passes(target, tiles, m, k, n):
    bench = Bench(0, tiles, target)
    check_product(bench, (m, k), (k, n), "f2", "f4", "linear")
    assert step_names(bench.engine).count("matmul/multiply") > 1


def test_a_result_may_be_larger_than_interleaved_memory():
    check_product(Bench(0, 1, "ipu1"), (200, 7), (7, 170), "f4", "f4", "linear")


def test_the_planner_leaves_room_for_operands_piled_on_one_tile():
    check_product(Bench(tiles=3), (240, 260), (260, 180), "f4", "f4", "one tile")


@pytest.mark.parametrize("shapes", [((16, 196), (196, 1224)), ((3, 179, 445), (3, 445, 16))])
def test_the_planner_leaves_room_for_the_copy_descriptors_of_its_passes(shapes):
    check_product(Bench(tiles=1), *shapes, "f2", "f4", "one tile")  # An operand takes 478 KB.


def test_nearly_full_tiles():
    check_product(Bench(0, 32, "ipu1"), (233, 546), (546, 2725), "f2", "f4", "linear")


def test_less_memory_means_more_passes():
    graph = Graph(tiles_per_ipu=16)
    roomy, tight = (
        ops.matmul_plans(graph, "f2", 256, 512, 256, memory=share)[0] for share in (0.6, 0.05)
    )
    assert roomy.passes == (1, 1, 1, 1) != tight.passes
    assert tight.estimated_bytes <= 0.05 * 624 * 1024
    assert tight.estimated_cycles > roomy.estimated_cycles


def test_several_ipus_virtual_graphs_and_replicas():
    check_product(Bench(tiles=4, ipus=2), (60, 50), (50, 70), "f2", "f4")
    bench = Bench(tiles=8)
    bench.graph, whole = bench.graph.create_virtual_graph([5, 2, 7]), bench.graph
    check_product(bench, (60, 50), (50, 70), "f2", "f2")
    assert whole.num_tiles == 8

    graph, program = Graph(ipus=2, tiles_per_ipu=3, replication_factor=2), Sequence()
    x = graph.add_variable("f4", (20, 30))
    ops.map_tensor_linearly(graph, x)
    graph.create_host_write("x", x)
    graph.create_host_read("square", ops.matmul(graph, x, x.T, program))
    engine, data = Engine(graph, program), small_integers(bench.rng, (2, 20, 30), "f4")
    engine.write_tensor("x", data)
    engine.run()
    np.testing.assert_array_equal(engine.read_tensor("square"), data @ data.mT)


def test_partial_sums_stay_on_their_ipu():
    bench = Bench(tiles=10, ipus=2)
    plan = MatmulPlan((1, 2, 4, 2))  # two teams of 8 tiles
    check_product(bench, (24, 64), (64, 16), "f2", "f4", "linear", plan=plan)
    steps = bench.engine.execution_profile()["simulation"]["steps"]
    summing = [step["type"] for step in steps if step.get("name") == "matmul/sum/ExchangePre"]
    assert summing == ["DoExchange"]


def test_listed_plans_are_distinct_ordered_and_near_their_estimates():
    plans = ops.matmul_plans(Graph(tiles_per_ipu=32), "f2", 256, 256, 256, count=4)
    assert len(set(map(str, plans))) == 4
    assert plans == sorted(plans, key=lambda plan: plan.estimated_cycles)
    for plan in plans:
        bench = Bench(tiles=32)
        check_product(bench, (256, 256), (256, 256), "f2", "f4", "linear", plan=plan)
        assert plan.estimated_cycles == pytest.approx(bench.engine.cycles, rel=0.2)


def test_a_plan_is_named_by_its_splits():
    assert str(MatmulPlan((1, 4, 2, 8))) == "tiles_1x4x2x8"
    assert str(MatmulPlan([1, 4, 2, 8], [1, 1, 3, 1])) == "tiles_1x4x2x8_passes_1x1x3x1"


@pytest.mark.parametrize(("partials", "least_share"), [("f2", 0.35), ("f4", 0.20)])
def test_2048_cubed_is_exact_and_reaches_its_share_of_the_peak(partials, least_share):
    size, graph, program = 2048, Graph("ipu2"), Sequence()
    data = {
        name: small_integers(np.random.default_rng(ord(name)), (size, size), "f2") for name in "ab"
    }
    tensors = [graph.add_variable("f2", (size, size), name) for name in data]
    for name, tensor in zip(data, tensors, strict=True):
        ops.map_tensor_linearly(graph, tensor)
        graph.create_host_write(name, tensor)
    graph.create_host_read("c", ops.matmul(graph, *tensors, program, partials=partials))
    engine = Engine(graph, program)
    for name, values in data.items():
        engine.write_tensor(name, values)
    engine.run()
    assert np.array_equal(engine.read_tensor("c"), data["a"].astype("f4") @ data["b"].astype("f4"))
    assert 2 * size**3 / (engine.cycles * 128 * 1472) >= least_share


@pytest.mark.parametrize(
    ("left", "right", "options", "message"),
    [
        (("f4", (3, 4)), ("f4", (5, 2)), {}, "summed lengths 4 and 5 differ"),
        (("f4", (2, 3, 4)), ("f4", (3, 4, 2)), {}, "batch axes do not broadcast"),
        (("f4", ()), ("f4", (4,)), {}, "use ops.mul"),
        (("f4", 4), ("f2", 4), {}, "is float16, but must be float32"),
        (("?", 4), ("?", 4), {}, "is bool, but must be"),
        (("f4", 4), ("f4", 4), {"partials": "f2"}, "float32 needs float32 partials"),
        (("f2", 4), ("f2", 4), {"partials": "i4"}, "needs float16 or float32 partials"),
        (("f4", 4), ("f4", 4), {"dtype": "f2"}, "must be float32, not float16"),
        (("f4", 4), ("f4", 4), {"memory": 60}, "share of a tile"),
        (("f4", 4), ("f4", 4), {"plan": (1, 1, 1, 1)}, "must be a MatmulPlan"),
        (("f4", 4), ("f4", 4), {"plan": MatmulPlan((1, 3, 3, 1))}, "needs 9 tiles"),
        (("f4", 2000), ("f4", 2000), {"plan": MatmulPlan((1, 1, 1, 1))}, "split k or n further"),
    ],
)
def test_refusals_add_nothing_to_the_program(left, right, options, message):
    graph, program = Graph(tiles_per_ipu=8), Sequence()
    with pytest.raises(ValueError, match=message):
        ops.matmul(graph, graph.add_variable(*left), graph.add_variable(*right), program, **options)
    assert not program._steps


@pytest.mark.parametrize(
    "splits", [[(1, 2, 3)], [(1, 0, 1, 1)], [(1, 1, 1, 1), (99, 99, 1, 1)], [4]]
)
def test_malformed_plans_are_refused(splits):
    with pytest.raises(ValueError, match="plan"):
        MatmulPlan(*splits)


def test_products_that_cannot_fit_are_refused_at_once():
    graph = Graph()
    tall = graph.add_variable("f4", (100_000, 8))
    with pytest.raises(ipusim.OutOfMemory, match="40000000000 bytes"):
        ops.matmul(graph, tall, tall.T, Sequence())
    with pytest.raises(ValueError, match="about 10,000,000,000 messages"):
        ops.matmul(graph, tall[0, 0].broadcast_to((100_000, 100_000)), tall, Sequence())
    with pytest.raises(ipusim.OutOfMemory, match="no plan of up to 1024 passes"):
        ops.matmul_plans(graph, "f2", 16384, 16384, 16384)
    with pytest.raises(ipusim.OutOfMemory, match="more tiles or passes"):
        ops.matmul(graph, tall, tall[:8], Sequence(), plan=MatmulPlan((1, 1, 1, 1)))


def test_an_operand_may_nearly_fill_one_tile():
    graph, program, rng = Graph("ipu1", tiles_per_ipu=16), Sequence(), np.random.default_rng(0)
    arrays = [small_integers(rng, shape, "f4") for shape in ((240, 240), (240, 20))]
    a, b = (graph.add_constant("f4", array.shape, array) for array in arrays)
    graph.set_tile_mapping(a, 0)
    graph.set_tile_mapping(b, 0)
    graph.create_host_read("product", ops.matmul(graph, a, b, program))
    engine = Engine(graph, program)
    engine.run()
    np.testing.assert_array_equal(engine.read_tensor("product"), exact_product(*arrays))
