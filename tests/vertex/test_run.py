import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ipusim
from ipusim import InOut, Input, Output, sharded
from tests.support.vertices import INCREMENT, source, supervisor, worker


def increment(x, step=1, **keywords):
    state = {"x": x, "n": np.uint32(4), "step": np.uint32(step) if np.isscalar(step) else step}
    return ipusim.run(ipusim.assemble(text=INCREMENT), state=state, **keywords)


def test_one_tile_keeps_shapes_and_leaves_the_callers_array_alone():
    x = np.arange(4, dtype=np.int32).reshape(2, 2)
    result = increment(x, 10)
    assert result["x"].tolist() == [[10, 11], [12, 13]] and result["x"].dtype == np.int32
    assert x.tolist() == [[0, 1], [2, 3]]
    assert result["n"] == 4 and type(result["n"]) is np.uint32
    assert type(result.cycles) is int and result.cycles == 6 * (5 + 4 * 4)
    assert list(result) == ["x", "n", "step"] and set(dict(result)) == {"x", "n", "step"}
    with pytest.raises(KeyError, match="x, n, step"):
        result["y"]


@pytest.mark.parametrize("tiles", [1, 3, 70])
def test_tiles_add_an_axis(tiles):
    steps = np.arange(tiles, dtype=np.uint32)
    result = increment(np.zeros(4, np.uint32), sharded(steps), tiles=tiles)
    assert (result["x"] == np.repeat(steps[:, None], 4, axis=1)).all()
    assert result["n"].shape == result.cycles.shape == result.launch_cycles.shape == (tiles,)
    assert result.exit_status.shape == result.registers["m2"].shape == (tiles, 6)
    assert (result.registers["m2"][:, 0] == steps).all()


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a[:, :4],
        lambda a: a[::-1, ::2],
        lambda a: np.asfortranarray(a[:, :4]),
        lambda a: a[:, :4].astype(">u4"),
        lambda a: np.broadcast_to(a[0, :4], (3, 4)),
    ],
)
def test_any_view_of_an_array_is_loaded_by_value(view):
    x = view(np.arange(24, dtype=np.uint32).reshape(3, 8))
    assert (increment(sharded(x), tiles=3)["x"] == x + 1).all()
    assert (increment(x[1])["x"] == x[1] + 1).all()


def test_a_vertex_may_change_its_state():
    program = worker("setzi $m0, 7\nst32 $m0, $mvertex_base, $mzero, 0")
    assert ipusim.run(program, state={"n": np.uint32(1)})["n"] == 7


def test_a_path_and_a_cpp_name(tmp_path):
    path = tmp_path / "fill.S"
    path.write_text(
        source("setzi $m0, 1\nexitz $mzero", "__runCodelet_popops__Fill___float")
        + source("setzi $m0, 2\nexitz $mzero", "__runCodelet_popops__Fill___half")
    )
    assert ipusim.run(path, "popops::Fill<half>").registers["m0"][0] == 2
    assert ipusim.run(str(path), entry="popops::Fill<float>").registers["m0"][0] == 1
    with pytest.raises(ipusim.UsageError, match="Fill"):
        ipusim.run(path)


@pytest.mark.parametrize("phase", range(6))
def test_cycles_of_each_kind_in_each_phase(phase):
    program = worker("nop\nnop")
    one = ipusim.run(program, start_cycle=600 + phase)
    assert one.cycles == 18 and one.workers.tolist() == [w == phase for w in range(6)]
    assert ipusim.run(program, kind="multi", start_cycle=phase).cycles == 23
    # Two instructions, then a taken branch of six cycles.
    back = ipusim.run(supervisor("nop\nnop\nbr $lr"), kind="supervisor", start_cycle=phase)
    assert back.cycles == 8 and back.launch_cycles > 0 and not back.workers.any()


def test_each_tile_may_have_its_own_start_cycle():
    result = ipusim.run(worker("nop"), tiles=6, start_cycle=np.arange(6))
    assert (result.workers == np.eye(6, dtype=bool)).all() and (result.cycles == 12).all()


def test_a_supervisor_gets_its_state_and_a_stack():
    program = supervisor(
        """
        add $sp, $sp, -8
        ld32 $m1, $m0, $mzero, 0
        st32 $sp, $m1, $mzero, 0
        st32 $m1, $sp, $mzero, 0
        add $sp, $sp, 8
        br $lr
        """
    )
    result = ipusim.run(program, state={"sp": np.zeros(1, np.uint32)}, kind="supervisor")
    assert result["sp"][0] % 8 == 0 and result["sp"][0] + 8 == result.supervisor_registers["m11"]


def test_exit_status_is_reported_and_is_no_error():
    text = source("get $m0, $WSR\nand $m0, $m0, 1\nexitnz $m0")
    result = ipusim.run(ipusim.assemble(text=text), kind="multi")
    assert result.exit_status.tolist() == [False, True] * 3
    assert "false on 3 of 6" in repr(result)


def test_every_worker_has_its_own_seed_whatever_the_tile_count():
    def draws(tiles, **keywords):
        result = ipusim.run(worker("urand32 $a0"), kind="multi", tiles=tiles, **keywords)
        return result.registers["a0"]

    assert len(np.unique(draws(40))) == 240
    assert (draws(40)[:3] == draws(3)).all()
    assert (draws(3, seed=5) == draws(3, seed=5, lockstep=False)).all()
    assert not np.isin(draws(3, seed=1), draws(40)).any()


def test_reading_the_worker_id_on_one_worker_warns():
    text = source("call $lr, id\nexitz $mzero\nid: get $m0, $WSR\nbr $lr")
    program = ipusim.assemble(text=text + source("exitz $mzero", "g"))
    with pytest.warns(UserWarning, match=r'\$WSR at .*:4.*kind="multi"') as caught:
        assert "$WSR" in ipusim.run(program, "f").notes[0]
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        ipusim.run(program, "f", kind="multi")
        ipusim.Device(program).run("g")


def test_approximate_instructions_are_noted():
    assert "f32exp" in ipusim.run(worker("f32exp $a0, $a0")).notes[0]
    assert ipusim.run(worker("f32sqrt $a0, $a0")).notes == ()


def test_gang_share():
    program = worker("setzi $m0, 100\n1: brnzdec $m0, 1b")
    assert ipusim.run(program, tiles=64).gang_share > 0.9
    assert ipusim.run(program, tiles=64, lockstep=False).gang_share == 0


@pytest.mark.parametrize(
    ("target", "base"), [("ipu2", 0x4C000), ("gc200", 0x4C000), ("ipu1", 0x40000)]
)
def test_targets(tmp_path, target, base):
    path = tmp_path / "increment.S"
    path.write_text(INCREMENT)
    state = {"x": np.zeros(1, np.uint32), "n": np.uint32(1), "step": np.uint32(3)}
    result = ipusim.run(path, state=state, target=target)
    assert result["x"] == [3] and target in repr(result)
    assert base + 0x4000 <= result.addresses["x"] < base + 0x5000


def test_a_result_shows_itself_and_can_be_pickled():
    result = ipusim.run(worker("nop"), state={"<b>": np.arange(100, dtype=np.float16)})
    assert "f: 12 cycles" in repr(result) and "float16[100]" in repr(result)
    assert "&lt;b&gt;" in result._repr_html_()
    assert pickle.loads(pickle.dumps(result))["<b>"][99] == 99


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"state": [1]}, "dict"),
        ({"state": {"n": 3}}, r"np.uint32\(3\)"),
        ({"state": {"a": 0.5}}, r"np.float32\(0.5\)"),
        ({"state": {"x": [1, 2]}}, "list of numbers"),
        ({"state": {"x": None}}, "NoneType"),
        ({"state": {"x": "text"}}, "string"),
        ({"state": {1: np.uint8(1)}}, "name"),
        ({"state": {"x": np.array(["a"])}}, "cannot hold"),
        ({"state": {"x": np.zeros(1, np.longdouble)}}, "cannot hold"),
        ({"state": {"x": [np.zeros(1, "f2"), np.zeros(1, "f4")]}}, "mix"),
        ({"state": {"x": sharded(np.zeros((3, 2)))}}, "tiles=3"),
        ({"state": {"x": sharded(np.zeros((3, 2)))}, "tiles": 4}, "3 tiles, but tiles=4"),
        ({"state": {"x": Input("y")}}, "buffer of 'y'"),
        ({"state": {"x": Input("y"), "y": Input("x")}}, "buffer of"),
        ({"state": {"x": Input(np.zeros(1), apart="z")}}, "apart='z'"),
        ({"state": {"x": np.zeros(1), "y": Input("x", apart="x")}}, "one buffer"),
        ({"state": {"x": Input(np.zeros(1), layout="pointer")}}, "one_ptr"),
        ({"state": {"x": Input(np.zeros(1), layout="delta_n")}}, "list of arrays"),
        ({"state": {"x": Input(np.zeros(4096, "u1"), layout="short_span")}}, "4,095"),
        ({"state": {"x": Input(np.zeros(1), address=0x4C010)}}, "code"),
        ({"state": {"x": Input(np.zeros(1), address=0xE8000)}}, "free"),
        ({"state": {"x": Input(np.zeros(1, "f4"), address=0x60002)}}, "aligned"),
        ({"state": {"x": Input(np.zeros(1), address=0x60000, interleaved=True)}}, "interleaved"),
        ({"kind": "all"}, "multi"),
        ({"tiles": 0}, "1 to 1472"),
        ({"tiles": 1473}, "1 to 1472"),
        ({"tiles": 2.0}, "1 to 1472"),
        ({"threads": 0}, "threads"),
        ({"max_cycles": 0}, "max_cycles"),
        ({"seed": -1}, "seed"),
        ({"start_cycle": -1}, "start_cycle"),
        ({"start_cycle": [1, 2], "tiles": 3}, "start_cycle"),
        ({"float_mode": "fast"}, "stochastic"),
        ({"fill": 0.5}, "fill"),
        ({"placement": "kind"}, "hostile"),
        ({"stack_size": 1 << 20}, "stack size"),
        ({"target": "ipu3"}, "ipu21"),
    ],
)
def test_wrong_arguments_are_refused_with_the_fix(keywords, message):
    with pytest.raises(ipusim.UsageError, match=message):
        ipusim.run(worker("nop"), **keywords)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Input(np.zeros(1), align=3),
        lambda: Output(np.zeros(1), address="top"),
        lambda: InOut(Input(np.zeros(1))),
        lambda: InOut(np.zeros(1), apart=3),
        lambda: sharded(np.float32(1)),
        lambda: sharded([1, 2]),
        lambda: sharded([np.zeros(1), np.zeros(2)]),
    ],
)
def test_wrong_wrappers_are_refused(make):
    with pytest.raises(ipusim.UsageError):
        make()


def test_two_threads_with_their_own_devices_or_a_shared_one():
    program = ipusim.assemble(text=INCREMENT)
    shared = ipusim.Device(program, tiles=40)

    def job(step):
        state = {"x": np.zeros(500, np.uint32), "n": np.uint32(500), "step": np.uint32(step)}
        result = shared.run(state=state) if step % 2 else ipusim.run(program, state=state, tiles=40)
        return (result["x"] == step).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(job, range(24)))


def test_one_tile_imports_nothing_heavy():
    script = (
        f"import sys, ipusim; ipusim.run(ipusim.assemble(text={source('exitz $mzero')!r}));"
        "assert not {'numba', 'rich', 'jinja2', 'elftools'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
