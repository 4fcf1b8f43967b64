"""A finding can be silenced where it stands, and correct code needs no silencing."""

import numpy as np
import pytest

import ipusim
from ipusim import Input, Output
from ipusim._check.rules import SANITIZER_RULES
from ipusim._cli.main import main
from ipusim._machine.watch import CAUSE_BITS
from ipusim.graph import Engine, Execute, Graph
from tests.support.vertices import source, worker

u4 = np.uint32
FIRST = "ld32 $m0, $m13, 0\n"
WORDS = np.arange(4, dtype=u4)

# The line that is at fault ends in `//`.
FAULTS = {
    "overrun": (FIRST + "st32 $m15, $m0, 4 //", WORDS),
    "input_write": (FIRST + "st32 $m15, $m0, 1 //", Input(WORDS)),
    "state_overrun": ("ld32 $m0, $m13, 1 //", WORDS),
    "race": (FIRST + "get $m1, $WSR\nst32 $m1, $m0, 0 //", WORDS),
    "uninitialised": (FIRST + "st32 $m5, $m0, 0 //", WORDS),
    "unwritten": ("nop //", Output(WORDS)),
    "stack_overflow": ("add $sp, $m12, -2000 //", WORDS),
    "preserved_register": (
        "zero $m7\ncall $lr, _Z1gv\nexitz $m7 //\n_Z1gv: setzi $m7, 1\nbr $lr",
        WORDS,
    ),
    "rpt_count": ("setzi $m1, 0x10001\nrpt $m1, 0 //\n{ nop ; fnop }", WORDS),
}


def sanitized(cause, comment="", **keywords):
    body, x = FAULTS[cause]
    kind = "multi" if cause == "race" else "worker"
    program = worker(body.replace("//", f"// {comment}"))
    return ipusim.run(program, "f", {"x": x}, kind=kind, sanitize=True, **keywords)


@pytest.mark.parametrize("cause", FAULTS)
def test_a_cause_is_silenced_by_its_own_name_alone(cause):
    others = [other for other in FAULTS if other != cause]
    with pytest.raises(ipusim.TileError, match=rf"\[{cause}\]"):
        sanitized(cause, f"ipusim: ignore[{', '.join(others)}]", ignore=[*others, f"{cause}:h*"])
    for comment in (f"ignore[{cause}]", f"ignore-file[{cause.replace('_', '-')}]", "ignore"):
        sanitized(cause, f"ipusim: {comment}")
    sanitized(cause, ignore=cause)
    sanitized(cause, ignore=[f"{cause}:f"])


def test_check_knows_the_sanitizers_names():
    assert set(CAUSE_BITS) == SANITIZER_RULES
    found = ipusim.check(text="mov $m0, $m14 // ipusim: ignore[race, input_write]\nexitz $m15")
    assert [finding.rule for finding in found] == ["unpopulated-register"]


def test_an_unknown_cause_is_refused():
    with pytest.raises(ipusim.UsageError, match="no cause 'rase'; did you mean race"):
        sanitized("race", ignore="rase")


BARRIER = """
    get $m0, $WSR
    and $m0, $m0, 7
    ld32 $m1, $m13, 0
    setzi $m4, 1
    stm32 $m4, $m1, $m0         // store
    setzi $m5, 5
1:  {
        ld32 $m6, $m1, $m5      // load
        fnop                    // bundle
    }
    brz $m6, 1b                 // use
    brnzdec $m5, 1b
"""


@pytest.mark.parametrize("place", ["store", "load", "bundle", "use"])
def test_a_deliberate_race_costs_no_other_check(place):
    body = BARRIER.replace(f"// {place}", "// ipusim: ignore[race]")
    keywords = {"state": {"flags": np.zeros(6, u4)}, "kind": "multi", "sanitize": True}
    assert ipusim.run(worker(body), **keywords)["flags"].tolist() == [1] * 6
    with pytest.raises(ipusim.TileError, match=r"\[overrun\]"):
        ipusim.run(worker(body + "st32 $m4, $m1, 6"), **keywords)
    with pytest.raises(ipusim.TileError, match=r"\[race\]"):
        ipusim.run(worker(BARRIER), **keywords)


def test_graphs_and_the_command_line_take_the_keyword(tmp_path):
    (path := tmp_path / "f.S").write_text(source(BARRIER + "exitz $m15"))
    graph = Graph(tiles_per_ipu=2)
    graph.add_codelets(path)
    flags, step = graph.add_variable(u4, 6), graph.add_compute_set("meet")
    graph.set_tile_mapping(flags, 1)
    graph.set_initial_value(flags, 0)
    graph.add_vertex(step, "f", tile=1, state={"flags": flags}, kind="multi")
    with pytest.raises(ipusim.TileError, match="race"):
        Engine(graph, Execute(step), sanitize=True).run()
    Engine(graph, Execute(step), sanitize=True, ignore="race").run()
    command = ["run", str(path), "--kind", "multi", "-f", "flags=u32[6]", "--sanitize"]
    assert (main(command), main([*command, "--ignore", "race,overrun"])) == (1, 0)


def merge(index, mask, last="xor $m3, $m3, $m1"):
    return f"""
        ld32 $m1, $m0, {index}
        ldconst $m2, 0x44332211
        ldconst $m4, {mask}
        xor $m3, $m1, $m2
        and $m3, $m3, $m4
        {last}
        st32 $m3, $m0, {index}
    """


def test_a_merge_by_xor_writes_its_part_of_an_output():
    body = FIRST + merge(0, 0xFFFF) + merge(0, 0xFFFF0000) + merge(1, 0xFF)
    state = {"x": Output(np.zeros(5, np.uint8))}
    result = ipusim.run(worker(body), state=state, sanitize=True, fill="random")
    assert result["x"].tolist() == [0x11, 0x22, 0x33, 0x44, 0x11]


@pytest.mark.parametrize("last", ["xor $m3, $m3, $m6", "shl $m1, $m1, 1\nxor $m3, $m3, $m1", ""])
def test_a_merge_with_other_junk_is_found(last):
    state = {"x": Output(np.zeros(1, u4))}
    with pytest.raises(ipusim.TileError, match="uninitialised|unwritten"):
        ipusim.run(worker(FIRST + merge(0, 0xFFFFFFFF, last)), state=state, sanitize=True)


def test_a_register_that_is_xored_with_itself_is_zero():
    ipusim.run(worker("xor $m3, $m3, $m3\nexitz $m3"), sanitize=True)


@pytest.mark.parametrize(
    ("load", "where"),
    [
        ("ld32 $m1, $m0, 19", None),
        ("ld32 $m1, $m0, 1000", "3,984 bytes past the end of field 'x'"),
        (
            "setzi $m2, 1000\n" + "ld32step $m1, $m15, $m0+=, $m2\n" * 2,
            "3,984 bytes past the end of field 'x'",
        ),
        ("setzi $m2, 1000\nsub $m2, 0, $m2\nld32 $m1, $m0, $m2", "4,000 bytes before field 'x'"),
        ("ld32 $m1, $m0, 1000 // ipusim: ignore[far-read]", None),
    ],
)
def test_a_read_far_from_every_field_is_noted(load, where):
    state = {"x": ipusim.InOut(WORDS, address=0x60000), "y": ipusim.InOut(WORDS, address=0x60100)}
    notes = ipusim.run(worker(FIRST + load), state=state, sanitize=True, tiles=3).notes
    assert [where in note for note in notes] == ([True] if where else [])


@pytest.mark.parametrize(("dtype", "is_advised"), [(np.float32, False), (np.float16, True)])
def test_advice_on_whole_words_is_only_for_smaller_elements(dtype, is_advised):
    with pytest.raises(ipusim.TileError) as caught:
        ipusim.run(
            worker(FAULTS["race"][0]), state={"x": np.ones(4, dtype)}, kind="multi", sanitize=True
        )
    assert ("whole 32-bit word" in str(caught.value)) == is_advised


def test_a_graph_notes_a_far_read_too():
    graph = Graph(tiles_per_ipu=2)
    graph.add_codelets(worker(FIRST + "ld32 $m1, $m0, 1000"))
    x, step = graph.add_constant(u4, 4, 1), graph.add_compute_set("step")
    graph.set_tile_mapping(x, 1)
    graph.add_vertex(step, "f", tile=1, state={"x": Input(x)})
    engine = Engine(graph, Execute(step), sanitize=True)
    engine.run()
    assert ["3,984 bytes past the end of field 'x'" in note for note in engine.notes] == [True]


def test_an_empty_field_has_its_padding():
    state = {"x": ipusim.InOut(WORDS[:0], address=0x60000)}
    assert ipusim.run(worker(FIRST + "ld32 $m1, $m0, 0"), state=state, sanitize=True).notes == ()
