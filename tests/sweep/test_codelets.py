import subprocess

import numpy as np
import pytest

import ipusim
from ipusim import InOut, UsageError, sweep
from tests.support.sweeps import (
    Dying,
    count_cycles,
    counting,
    python,
    read_csv,
    special,
    write_count,
)


@pytest.fixture
def count(tmp_path):
    return write_count(tmp_path)


def test_each_size_runs_in_each_configuration(count, tmp_path):
    made = counting(count, [4, 10], defines={"PAUSE": [2, 0]}, flops=lambda n: n, tiles=3)
    results = sweep.run(made)
    assert [(row.dispatch, row.cycles, row.verified) for row in results.rows] == [
        (f"count_{n}_PAUSE_{pause}", count_cycles(n, pause), True)
        for n in (4, 10)
        for pause in (2, 0)
    ]
    assert results.best == {"count_4": results.rows[1], "count_10": results.rows[3]}
    assert results.rows[3].gflops == pytest.approx(3 * 10 * 1.85 / count_cycles(10))
    results.plot(tmp_path / "count.svg")
    assert "count PAUSE_2" in (tmp_path / "count.svg").read_text()


def test_every_failure_is_a_row_with_its_reason(count, tmp_path):
    def in_place(fields):
        fields["x"] += 1
        return fields

    made = [
        *counting(count, [5], name="wrong", expect=lambda fields: {"x": fields["x"]}),
        *counting(count, [10**6], name="large"),
        *counting(count, [5], name="slow", max_cycles=20),
        *counting(count, [5], name="unwritten", defines={"PAUSE": "1 +"}),
        *counting(count, [0], name="careless", state=lambda n: 1 // n),
        special("dying", Dying()),
        *counting(count, [5], name="<$sound^^$>", expect=in_place),
    ]
    results = sweep.run(made, jobs=1, output=tmp_path / "rows.csv")
    expected = [
        ("wrong", "x[0] = 1, expected 0"),
        ("does not fit", "memory"),
        ("failed", "cycle_limit"),
        ("failed", "count.S:12"),
        ("failed", "ZeroDivisionError"),
        ("crashed", "last words"),
        ("ok", ""),
    ]
    for row, (status, reason) in zip(results.rows, expected, strict=True):
        assert row.status == status and reason in row.reason, row
    assert list(results.best) == ["<$sound^^$>_5"]
    assert "<$" not in results._repr_html_()
    results.plot(tmp_path / "rows.png")

    again = sweep.run([made[i] for i in (0, 1, 2, 5)], output=tmp_path / "rows.csv")
    assert (again.resumed, again.rows[:3]) == (3, results.rows[:3])  # a crash is tried again
    assert len(read_csv(tmp_path / "rows.csv")) == 7


def test_sharded_fields_and_no_verification(count):
    def state(n):
        return {
            "x": InOut(ipusim.sharded(np.arange(2 * n).astype("i4").reshape(2, n)), layout="span")
        }

    program = ipusim.assemble(count, defines={"PAUSE": 0})
    assert sweep.run(counting(program, [3], state=state, defines=None, tiles=2)).rows[0].verified
    unchecked = counting(count, [3, 4], expect=lambda fields: 1 // 0)
    [row] = sweep.run(unchecked, verify=False, select="_4_").rows
    assert (row.status, row.verified, row.n) == ("ok", None, 4)


SCRIPT = """
from pathlib import Path
from tests.support.sweeps import counting
from ipusim import sweep
with open("starts", "a") as starts:
    starts.write("x")
print([row.cycles for row in sweep.run(counting(Path("count.S"), [1, 2, 3])).rows])
"""


@pytest.mark.parametrize("source", ["script.py", "-"])
def test_a_script_needs_no_guard(count, tmp_path, source):
    (tmp_path / "script.py").write_text(SCRIPT)
    child = python(source, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert child.communicate(SCRIPT, 120)[0].strip() == str([count_cycles(n) for n in (1, 2, 3)])
    assert (tmp_path / "starts").read_text() == "x"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state": {}}, "state must be a function"),
        ({"sizes": [1.5]}, "a size is"),
        ({"sizes": []}, "empty"),
        ({"threads": 2}, "threads="),
        ({"rtol": -1}, "rtol"),
        ({"flops": lambda n: "many"}, "flops"),
        ({"name": "two\nlines"}, "one line"),
        ({"defines": ["PAUSE"]}, "a dict"),
        ({"path": "missing.S"}, "cannot read"),
    ],
)
def test_bad_arguments(count, options, message):
    with pytest.raises(UsageError, match=message):
        counting(**{"path": count, "sizes": [1], **options})


def test_bad_lists_of_dispatches(count):
    made = counting(count, [1])
    for given, message in [(made * 2, "are named"), ([made], "join lists"), ([], "empty")]:
        with pytest.raises(UsageError, match=message):
            sweep.run(given)
