"""The line profile and the trace, against cycles counted on paper."""

import json
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ipusim
from ipusim._cli.main import main
from ipusim._host import tools
from tests.support.vertices import INCREMENT, supervisor, worker

u4 = np.uint32


def profile(program, state=None, **keywords):
    return ipusim.run(program, state=state, profile=True, **keywords).profile


def increment(count=3, text=INCREMENT, **keywords):
    state = {"x": np.zeros(count, u4), "n": u4(count), "step": u4(2)}
    return ipusim.run(ipusim.assemble(text=text), state=state, **keywords)


def test_each_line_has_its_cycles():
    result = increment(10, profile=True)
    lines = [(line.line, line.issues, line.cycles) for line in result.profile.lines]
    assert lines == [(n, k, 6 * k) for n, k in enumerate([1] * 4 + [10] * 4 + [1], 2)]
    assert result.profile.cycles == result.cycles == 6 * 45
    assert result.profile.bytes == 4 * (3 + 2 * 10)
    assert "st32step $m3, $mzero, $m0+=, 1" in repr(result)
    assert increment().profile is None


@pytest.mark.parametrize(("kind", "idle"), [("worker", 5), ("multi", 0)])
def test_a_lone_worker_gets_no_extra_slots(kind, idle):
    found = profile(worker(".rept 100\nadd $m0, $mzero, 1\n.endr"), kind=kind)
    assert (found.lines[0].cycles, found.lines[0].contexts) == (600, 6 - idle)
    assert found.idle_workers == idle
    assert ("5 of 6 workers were idle" in repr(found)) == bool(idle)


ADDS = (
    "chained:\n.rept 10\nadd $m1, $m1, 1\n.endr\n"
    "apart:\n.irp n, 2, 3, 4, 5, 6, 7, 8, 2, 3, 4\nadd $m\\n, $mzero, 1\n.endr\nlast:"
)


def test_only_the_supervisor_stalls_on_a_dependency():
    chained, apart, last = profile(supervisor(ADDS + " br $lr"), kind="supervisor").labels
    assert (chained.label, chained.cycles, chained.stalls) == ("chained", 64, {"dependency": 54})
    assert (apart.cycles, apart.stalls, apart.instructions, apart.entries) == (10, {}, 10, 1)
    assert last.stalls == {"branch": 5}
    assert [total.cycles for total in profile(worker(ADDS)).labels] == [60, 60, 6]


def test_a_worker_stalls_on_slow_instructions_and_split_fetches():
    body = "f32sqrt $a0, $azero\nbri 1f\nnop\n1: { nop; f32v2add $a0:1, $azeros, $azeros }"
    found = profile(worker(body))
    assert found.contexts["worker 0"].stalls == {"slow instruction": 24, "split fetch": 6}
    assert found.contexts["worker 0"][3:6] == (4, 5, 1)
    assert (found.flops, found.flops_per_cycle) == (3, 3 / 54)


def test_the_amp_counts_only_its_enabled_engines():
    amp = "f16v4sisoamp $a0:1, $azeros, $azeros, {}"
    assert [profile(worker(amp.format(flags))).flops for flags in (0x30, 0x10)] == [64, 32]


STEPS = [
    "add $m2, $m2, 1",
    "add $m3, $m2, 1",
    "get $m4, $FP_ICTL",
    "bri 1f\n1:",
    "sync 0",
    "sync 0\nrunall $m1, $m0, 0",
    "run $m1, $mzero, 0",
]


@settings(max_examples=40)
@given(st.lists(st.sampled_from(STEPS), max_size=12), st.integers(0, 5))
def test_every_cycle_of_the_supervisor_is_explained(steps, phase):
    ending = "sync 0\nbr $lr\n.worker\nw: f32oox $a0, $a0\nnop\nexitz $mzero"
    program = supervisor("\n".join(["setzi $m1, w", *steps, ending]))
    options = {"kind": "supervisor", "start_cycle": phase}
    result = ipusim.run(program, profile=True, trace=True, **options)
    assert result.profile.contexts["supervisor"].cycles == result.cycles
    assert result.cycles == ipusim.run(program, **options).cycles
    own = [event for event in result.trace.events if event.context == "supervisor"]
    assert all(a.cycle + a.cycles == b.cycle for a, b in zip(own, own[1:], strict=False))


def test_a_library_call_in_a_loop_has_its_share_and_is_an_estimate():
    setup = "".join(f"setzi $m{n}, {n}\n" for n in range(4))
    program = worker(f"mov $sp, $m12\nsetzi $m7, 4\n1: {setup}call $m10, __adddf3\nbrnzdec $m7, 1b")
    found = profile(program)
    (call,) = found.calls
    own = 6 * (3 + 5 * 6)
    assert call == ("__adddf3", 5, found.cycles - own, (found.cycles - own) / found.cycles, True)
    assert "estimated" in repr(found)


def test_tiles_are_summed():
    assert increment(tiles=40, profile=True).profile.lines[4].cycles == 40 * 18


def test_the_difference_pairs_lines_that_have_moved(tmp_path):
    increment(profile=True).profile.save(tmp_path / "old.json")
    old = ipusim.Profile.load(tmp_path / "old.json")
    assert repr(old) == repr(pickle.loads(pickle.dumps(increment(profile=True))).profile)
    new = increment(text=INCREMENT.replace("1:  ld32", "1:  nop\n ld32"), profile=True).profile
    difference = old.diff(new)
    assert (difference.cycles, difference.labels) == (18, {"increment": (30, 30), "1": (72, 90)})
    assert repr(difference).splitlines()[-2].split() == ["-", "18", "+18", "+", "1:", "nop"]
    assert "st32step" not in repr(difference)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:-5],
        lambda text: "[]",
        lambda text: "[" * 100_000,
        lambda text: text.replace('"version": 2', '"version": 3'),
        lambda text: text.replace('"issues": 1', '"issues": "1"'),
        lambda text: text.replace('"stalls": {}', '"stalls": {"x": null}'),
        lambda text: text.replace("ipu2", "ipu9"),
        lambda text: text.replace("worker 0", "worker 9"),
    ],
)
def test_a_damaged_profile_is_refused(damage, tmp_path):
    path = tmp_path / "p.json"
    increment(profile=True).profile.save(path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(ipusim.UsageError, match="p.json"):
        ipusim.Profile.load(path)


def test_source_stays_text_in_html():
    result = ipusim.run(worker("nop # <script>\x1b[2J"), profile=True, trace=True)
    pages = result._repr_html_(), result.profile.diff(profile(worker("")))._repr_html_()
    assert all("&lt;script&gt;" in page and "<script>" not in page for page in pages)
    assert "\x1b" not in repr(result)
    assert "exitz" in result.trace._repr_html_()


def test_a_trace_has_addresses_and_results():
    result = increment(trace=True)
    events = result.trace.events
    assert [event.cycle for event in events] == list(range(6, 6 + result.cycles, 6))
    store = events[6]
    address = result.addresses["x"]
    assert (store.line, store.addresses, store.registers) == (8, (address,), {"m0": address + 4})
    assert str(result.trace).startswith("# ipusim trace, version 1")


def test_a_trace_is_filtered_by_tile_and_cycle():
    trace = increment(tiles=40, trace=True, trace_tiles=[39, 2], trace_cycles=(12, 24)).trace
    assert [(e.cycle, e.tile) for e in trace.events] == [(12, 2), (12, 39), (18, 2), (18, 39)]
    assert {event.tile for event in increment(tiles=3, trace=True).trace.events} == {0}


def test_a_full_trace_says_so(monkeypatch):
    monkeypatch.setattr(tools, "MAX_EVENTS", 10)
    result = increment(trace=True)
    assert (len(result.trace.events), result.trace.dropped) == (10, 7)
    assert "7 events are missing" in result.notes[0]


def test_perfetto_slices_nest(tmp_path):
    ipusim.run(worker("a: nop\nb: f32oox $a0, $a0"), kind="multi", trace=tmp_path / "t.json")
    document = json.loads((tmp_path / "t.json").read_text())
    track = document["traceEvents"][0]["tid"]
    slices = [e for e in document["traceEvents"] if e["ph"] == "X" and e["tid"] == track]
    assert document["version"] == 1
    spans = [(e["cat"], e["ts"] - slices[0]["ts"], e["dur"]) for e in slices]
    assert spans == [
        ("label", 0, 6),
        ("issue", 0, 6),
        ("label", 6, 24),
        ("issue", 6, 6),
        ("stall", 12, 12),
        ("issue", 24, 6),
    ]


def test_a_fault_leaves_its_trace(tmp_path):
    with pytest.raises(ipusim.TileError) as caught:
        ipusim.run(worker("setzi $m0, 2\nld32 $m0, $m0, $mzero, 0"), trace=tmp_path / "t.txt")
    assert "$m0=0x2" in (tmp_path / "t.txt").read_text()
    assert len(caught.value.trace.events) == 1


@pytest.mark.parametrize(
    "keywords",
    [
        {"sanitize": "no"},
        {"profile": "out.json"},
        {"trace": 3},
        {"trace": ""},
        {"trace": "."},
        {"trace": "no/such/folder/t.txt"},
        {"trace_tiles": 0},
        {"trace": True, "trace_tiles": [1]},
        {"trace": True, "trace_tiles": []},
        {"trace": True, "trace_tiles": "0"},
        {"trace": True, "trace_cycles": (5, 5)},
        {"trace": True, "trace_cycles": 5},
    ],
    ids=str,
)
def test_wrong_keywords_are_refused(keywords):
    with pytest.raises(ipusim.UsageError):
        increment(**keywords)


def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.S").write_text(INCREMENT)

    def command(count, *flags):
        fields = ["-f", "x=u32[4]", "-f", f"n=u32:{count}", "-f", "step=u32:1"]
        return main(["run", "a.S", *fields, *flags]), "".join(capsys.readouterr())

    status, text = command(4, "--sanitize", "--profile", "--save-profile", "p.json")
    assert status == 0 and "profile of increment: 126 cycles" in text
    assert "126 -> 78 cycles (-48)" in command(2, "--compare", "p.json")[1]
    report = json.loads(command(2, "--profile", "--compare", "p.json", "--json")[1])
    assert (report["profile"]["lines"][4]["cycles"], report["difference"]["cycles"]) == (12, -48)
    assert command(1, "--trace", "-", "--trace-cycles", "6:12")[1].count("worker 0") == 2
    status, text = command(5, "--sanitize", "--trace", "-")
    assert status == 1 and "a.S:8:5: error: write past the end of field 'x'" in text
    assert "brnzdec" in text
    assert command(1, "--compare", "a.S")[0] == 2


def test_the_profile_has_the_loops_that_analyze_has():
    body = """
        setzi $m0, 2
    1:  setzi $m1, 4
    2:  brnzdec $m1, 2b
        brnzdec $m0, 1b
        setzi $m0, 1
    1:  brnzdec $m0, 1b
        .align 8
        { rpt 7, 0 ; fnop }
        { nop ; fnop }
    """
    labels = ipusim.run(worker(body), profile=True).profile.labels
    found = {total.label: (total.entries, total.cycles) for total in labels}
    loops = {"1": (3, 36), "2": (15, 90), "1 (2)": (2, 12), "f+0x20": (7, 42)}
    assert found == {"f": (1, 24), **loops}
