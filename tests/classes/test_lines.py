import numpy as np
import pytest

import ipusim

SCALE = {"x": np.arange(12, dtype=np.float32), "factor": 2}


def gather(program, source, destination, **keywords):
    state = {"from": [1, 2], "to": [0], "source": source, "destination": destination}
    return ipusim.run(program, "Gather", state, **keywords)


def test_a_fault_names_the_line(program, source, line_of):
    with pytest.raises(ipusim.TileError) as caught:
        gather(program, 1 << 24, 0)
    error = caught.value
    assert (error.cause, error.file, error.line) == ("invalid_addr", str(source), line_of("load"))
    assert "unsigned value = from[source];" in str(error) and "in Gather" in str(error)


def test_the_sanitizer_names_the_line_and_the_field(program, line_of):
    with pytest.raises(ipusim.TileError) as caught:
        gather(program, 0, 1, sanitize=True)
    error = caught.value
    assert (error.cause, error.field, error.line) == ("overrun", "to", line_of("store"))


def test_a_result_says_whose_cycles_it_has(program):
    assert "ipusim's C++ compiler" in repr(gather(program, 0, 0))


def test_a_profile_has_each_line_once_and_in_order(program, source, line_of, tmp_path):
    profile = ipusim.run(program, "Scale<float>", SCALE, profile=True).profile
    numbers = [line.line for line in profile.lines]
    assert numbers == sorted(set(numbers)) and {line.file for line in profile.lines} == {
        str(source)
    }
    assert profile.lines[numbers.index(line_of("scale"))].source == "x[i] *= factor; // scale"
    assert sum(line.cycles for line in profile.lines) == profile.contexts["worker 0"].cycles
    assert {(total.label, total.entries) for total in profile.labels} == {("Scale<float>", 1)}
    assert "f32mul" in profile.listing(assembly=True) and "f32mul" not in repr(profile)
    profile.save(tmp_path / "p.json")
    saved = type(profile).load(tmp_path / "p.json")
    assert saved.listing(assembly=True) == profile.listing(assembly=True)


def test_the_command_shows_assembly_on_request(command):
    status, out, _ = command("run SOURCE -e Scale<float> -f x=[12] -f factor=2 --assembly")
    assert status == 0 and out.index("x[i] *= factor;") < out.index("f32mul")


def test_a_breakpoint_stops_once_for_each_pass(program, line_of):
    debugger = ipusim.Debugger(program, "Scale<float>", SCALE | {"x": np.ones(18, np.float32)})
    debugger.break_at(f"vertices.cpp:{line_of('scale')}", context=0)
    scaled = []
    while debugger.run().reason == "breakpoint":
        scaled.append(debugger.memory("x")[::6].tolist().count(2))
    assert scaled[-3:] == [0, 1, 2] and len(scaled) <= 4


def test_stepping_by_line_visits_each_statement(program, line_of):
    state = {"from": [1, 2], "to": [0], "source": 1, "destination": 0}
    debugger = ipusim.Debugger(program, "Gather", state)
    lines = [debugger.halt.line]
    while debugger.step_line().reason == "step":
        lines.append(debugger.halt.line)
    assert {line_of("load"), line_of("store")} <= set(lines) and 0 not in np.diff(lines)
    assert debugger.result["to"] == 2


def test_check_and_analyze_take_cpp(command, line_of):
    assert command("check SOURCE --strict")[0] == 0
    status, out, _ = command("analyze SOURCE")
    assert status == 0 and "Scale<float>: " in out and "vertices.cpp" in out
