import numpy as np
import pytest

import ipusim
import ipusim.tessellate as tl
from ipusim import InOut, Input, Output, sharded, sweep
from ipusim.graph import Engine, Execute, Graph

F32 = np.float32
X = np.arange(13, dtype=F32)
POINT = np.dtype([("tag", "u1"), ("place", "f4", 2)], align=True)
MEMBERS = {
    "out": np.zeros(6, F32),
    "pairs": F32([[1, 2], [3, 4], [5, 6]]),
    "points": np.array([(1, (2, 3)), (4, (5, 6))], POINT),
    "offset": 7,
    "weight": 0.5,
    "origin": {"tag": 3, "place": [1, 0.25]},
    "counts": [1, 2, 3],
    "negate": True,
}
MEMBERS_OUT = [-7, 31, 3.25, 0.5, 2 + 5, 3 + 4]
ROWS = {"rows": [F32([1, 2]), F32([3])], "list": [F32([4]), F32([5, 6, 7])], "sums": F32([0, 0])}


def run_in_graph(program, codelet, state, output):
    graph = Graph()
    graph.add_codelets(program)
    tensor = graph.add_variable(state[output].dtype, state[output].shape)
    graph.set_tile_mapping(tensor, 1)
    graph.set_initial_value(tensor, state[output])
    graph.create_host_read("out", tensor)
    step = graph.add_compute_set("step")
    graph.add_vertex(step, codelet, tile=0, state=state | {output: tensor})
    engine = Engine(graph, Execute(step))
    engine.run()
    return engine.read_tensor("out")


def run_alone(program, codelet, state, output):
    result = ipusim.run(program, codelet, state, sanitize=True, placement="hostile", fill="nan")
    return np.asarray(result[output])


@pytest.mark.parametrize("run", [run_alone, run_in_graph])
@pytest.mark.parametrize(
    ("codelet", "state", "output", "expected"),
    [
        ("Scale<float>", {"factor": 3, "x": X}, "x", 3 * X),
        ("Scale<int>", {"x": np.int32([1, 2]), "factor": np.int64(-2)}, "x", [-2, -4]),
        ("Members", MEMBERS, "out", MEMBERS_OUT),
        ("Members", MEMBERS | {"origin": 0, "counts": 2}, "out", [-7, 22, 0, 0.5, 7, 7]),
        ("Members", MEMBERS | {"points": MEMBERS["points"].tobytes()}, "out", MEMBERS_OUT),
        ("Rows", ROWS, "sums", [403, 1803]),
        ("Rows", ROWS | {"rows": F32([[1, 2], [3, 4]])}, "sums", [403, 1807]),
    ],
)
def test_the_class_lays_out_the_state(program, run, codelet, state, output, expected):
    assert np.array_equal(run(program, codelet, state, output), expected)


def test_a_path_is_enough(source):
    assert ipusim.run(source, "Scale<float>", {"x": [1, 2], "factor": 3})["x"].tolist() == [3, 6]


def test_members_come_back_with_their_types(program):
    result = ipusim.run(program, "Members", MEMBERS)
    assert result["counts"].tolist() == [1, 2, 3] and result["counts"].dtype == np.uint16
    assert result["origin"]["tag"] == 3 and result["weight"].dtype == np.float16


def test_shards_take_the_type_of_the_field(program):
    counts = np.uint16([[1, 0, 0], [0, 0, 2]])
    state = MEMBERS | {"offset": sharded(np.arange(2)), "weight": sharded(np.array([1.5, 2.5]))}
    out = ipusim.run(program, "Members", state | {"counts": sharded(counts)}, tiles=2)["out"]
    assert out[:, [0, 1, 3]].tolist() == [[0, 1, 1.5], [-1, 20, 2.5]]


def test_a_device_keeps_a_buffer(program):
    device = ipusim.Device(program)
    device.run("Scale<float>", {"x": X, "factor": 2})
    assert np.array_equal(device.run("Scale<float>", {"factor": 3, "x": InOut("x")})["x"], 6 * X)


@pytest.mark.parametrize("seed", range(4))
def test_placement_follows_the_class(program, seed):
    state = {"a": X, "b": X, "c": Input(np.zeros(4, np.float16), align=128)}
    at = ipusim.run(program, "Placed", state, placement="hostile", seed=seed).addresses
    assert at["a"] % 64 == at["b"] % 8 == at["c"] % 128 == 0
    assert at["a"] // 16384 != at["b"] // 16384 and at["c"] >= 0x80000


def test_only_a_hostile_placement_goes_below_eight_bytes(program):
    def address(**keywords):
        state = {"x": X, "factor": 1}
        return ipusim.run(program, "Scale<float>", state, **keywords).addresses["x"]

    assert (address() % 8, address(placement="hostile") % 8) == (0, 4)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"weight": None}, r"missing.*'weight' \(half\)"),
        ({"wieght": 1}, "no field 'wieght'; did you mean weight"),
        ({"out": np.zeros(6)}, r"'out' of Members is Output<Vector<float.*float32, not float64"),
        ({"out": 3}, "an array, not one number"),
        ({"out": Input(np.zeros(6, F32))}, "cannot be given as Input"),
        ({"out": Output(np.zeros(6, F32), layout="span")}, "leave the layout out"),
        ({"out": [np.zeros(6, F32), np.zeros(1, F32)]}, "not a list of rows"),
        ({"out": "pairs"}, r"Output\('pairs'\)"),
        ({"offset": X}, "one element, not at 13"),
        ({"pairs": X}, "not whole elements of 8"),
        ({"points": X}, "bytes or the dtype"),
        ({"weight": 1e6}, "is half, which cannot hold"),
        ({"weight": "1"}, "takes numbers, not str"),
        ({"weight": Input(X)}, "stored by value"),
        ({"counts": [1, 2]}, "takes 3 values, not 2"),
        ({"counts": -1}, "cannot hold -1"),
        ({"counts": 0.5}, "cannot hold 0.5"),
        ({"counts": 10**30}, "so large"),
        ({"negate": 2}, "cannot hold 2"),
        ({"origin": {"tag": 1}}, "members are tag, place"),
        ({"origin": {"tag": 256, "place": 0}}, "member 'tag'.*cannot hold 256"),
    ],
)
def test_a_wrong_field_is_refused_with_its_type(program, changes, words):
    state = {name: value for name, value in (MEMBERS | changes).items() if value is not None}
    with pytest.raises(ipusim.UsageError, match=words):
        ipusim.run(program, "Members", state)


def test_a_wrong_kind_is_refused(program):
    with pytest.raises(ipusim.UsageError, match="is a MultiVertex"):
        ipusim.run(program, "Scale<float>", {"x": X, "factor": 1}, kind="supervisor")


def test_a_graph_needs_the_class_before_the_vertex(program):
    graph = Graph()
    step = graph.add_compute_set("step")
    graph.add_vertex(step, "Scale<float>", 0, state={"factor": F32(3), "x": X})
    graph.add_codelets(program)
    with pytest.raises(ipusim.UsageError, match="add_codelets before add_vertex"):
        Engine(graph, Execute(step))


def test_a_graph_suggests_a_misspelt_class(program):
    graph = Graph()
    graph.add_codelets(program)
    with pytest.raises(ipusim.UsageError, match="did you mean Scale<float>"):
        graph.add_vertex(graph.add_compute_set(), "Scale<flaot>", 0, state={"factor": 3, "x": X})


def test_a_declaration_describes_assembly(tmp_path):
    (tmp_path / "last.cpp").write_text("""
        #include <poplar/Vertex.hpp>
        struct Last : poplar::SupervisorVertex {
          static const bool isExternalCodelet = true;
          char unused;
          poplar::Input<poplar::Vector<int>> x;
          poplar::Output<int> last;
          bool compute();
        };""")
    (tmp_path / "last.S").write_text("""
        .supervisor
        .globl __runCodelet_Last
        __runCodelet_Last:
          ld32 $m1, $m0, $mzero, 1
          ld32 $m2, $m0, $mzero, 2
          ld32 $m3, $m0, $mzero, 3
          sub $m2, $m2, 1
          ld32 $m1, $m1, $mzero, $m2
          st32 $m1, $m3, $mzero, 0
          br $lr""")
    files = [tmp_path / "last.cpp", tmp_path / "last.S"]
    result = ipusim.run(files, state={"last": 0, "x": [4, 5, 6], "unused": 0})
    assert result["last"] == 6 and not result.notes


def test_tile_arrays_take_the_class(source):
    rows = tl.create_ipu_tile_primitive(
        "rows", "Rows", ["list", "rows"], {"sums": tl.ShapedArray((2,), F32)}, gp_filename=source
    )
    data = np.arange(12, dtype=F32).reshape(2, 2, 3)
    firsts, x = (tl.tile_put_sharded(array, (3, 1)) for array in (data[:, :, :1], data))
    assert np.array_equal(tl.tile_map(rows, firsts, x), data.sum(2) + 100 * data[:, :, 0])


def test_tile_arrays_take_keywords_and_constants_for_any_field(source):
    constants = {name: MEMBERS[name] for name in ("counts", "origin")}
    members = tl.create_ipu_tile_primitive(
        "members", "Members", ["pairs"], {"out": tl.ShapedArray((6,), F32)}, constants, None, source
    )
    keywords = {name: MEMBERS[name] for name in ("negate", "weight", "offset", "points")}
    out = tl.tile_map(members, tl.tile_put_replicated(MEMBERS["pairs"], (0, 1)), **keywords)
    assert np.array_equal(out, [MEMBERS_OUT] * 2)


def test_a_tile_array_that_is_only_an_input_keeps_its_values(source):
    scale = tl.create_ipu_tile_primitive("scale", "Scale<{x}>", ["x"], {}, gp_filename=source)
    x = tl.tile_put_replicated(X, (0,))
    tl.tile_map(scale, x, factor=2)
    assert np.array_equal(x, [X])


def test_tile_arrays_that_must_be_apart_are_not_copied(tmp_path):
    def cycles(constraint):
        path = tmp_path / f"{len(constraint)}.cpp"
        path.write_text(f"""
            #include <poplar/Vertex.hpp>
            struct {constraint} Sum : poplar::Vertex {{
              poplar::InOut<poplar::Vector<float>> a;
              poplar::Input<poplar::Vector<float>> b;
              void compute() {{ a[0] += b[0]; }}
            }};""")
        add = tl.create_ipu_tile_primitive("sum", "Sum", ["a", "b"], {"a": 0}, gp_filename=path)
        tl.use_device()
        a, b = (tl.tile_put_replicated(np.full(256, n, F32), (0, 2)) for n in (1, 2))
        _, start = tl.ipu_cycle_count(a)
        total, end = tl.ipu_cycle_count(tl.tile_map(add, a, b))
        assert total.array[:, :2].tolist() == [[3, 1]] * 2 and (a.array == 1).all()
        return int(end.array[0, 0] - start.array[0, 0])

    assert cycles('[[poplar::constraint("elem(*a) != elem(*b)")]]') == cycles("")


def test_a_sweep_takes_the_class(source):
    dispatches = sweep.codelet(
        source,
        lambda n: {"factor": 2, "x": X[:n]},
        [3, 13],
        expect=lambda state: {"x": 2 * state["x"]},
        entry="Scale<float>",
    )
    assert [row.verified for row in sweep.run(dispatches).rows] == [True] * 2


def test_flags_need_no_types(command):
    flags = "-f origin=3,0.25 -f counts=1,2,3 -f negate=true -f weight=.5 -f offset=7"
    flags += " -f points=[2]:5 -f pairs=[3]:arange -f out=[6]"
    status, report, _ = command(f"run SOURCE -e Members {flags} --json")
    assert (status, report["fields"]["out"]) == (0, [-7, 31, 3.25, 0.5, 2 + 5, 3 + 3])
    flags = "-f sums=[2] -f rows=[2,3]:ones -f list=1,2,3,rows=1/2"
    assert command(f"run SOURCE -e Rows {flags} --json")[1]["fields"]["sums"] == [103, 503]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("-f x=[4] -f factor=1.5", "field 'factor' (int): '1.5' is not an integer"),
        ("-f x=f32[4] -f factor=1", "takes int32, not float32"),
        ("-f x=[4] -f scale=1", "InOut<Vector<int>> x;"),
    ],
)
def test_a_wrong_flag_is_refused(command, flags, words):
    status, _, err = command(f"run SOURCE -e Scale<int> {flags}")
    assert status == 2 and words in err
