import csv
import io
import signal
import subprocess
from functools import partial

import numpy as np
import pytest

from ipusim import InOut, Output, UsageError, sweep
from ipusim._sweep import fingerprint as _fingerprint
from tests.support.sweeps import (
    Held,
    counting,
    has_ended,
    holder,
    python,
    read_csv,
    special,
    wait_for,
    write_count,
)

SCRIPT = """
import signal
from pathlib import Path
from tests.support.sweeps import Held, counting, special
from ipusim import sweep
signal.signal(signal.SIGINT, signal.default_int_handler)
made = [*counting("count.S", [1, 2]), special("held", Held(Path.cwd())), *counting("count.S", [3])]
print(sweep.run(made, jobs=1, output="rows.csv").resumed)
"""


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_sweep_resumes(tmp_path, how):
    write_count(tmp_path)
    with python("-c", SCRIPT, cwd=tmp_path, stderr=subprocess.DEVNULL) as first:
        try:
            child = holder(tmp_path)
            wait_for(lambda: len(read_csv(tmp_path / "rows.csv")) == 2)
        finally:
            first.send_signal(how)
    wait_for(lambda: has_ended(child), 20)
    kept = read_csv(tmp_path / "rows.csv")

    (tmp_path / "go").touch()
    assert python("-c", SCRIPT, cwd=tmp_path, stdout=subprocess.PIPE).communicate()[0] == "2\n"
    rows = read_csv(tmp_path / "rows.csv")
    assert (rows[:2], [row["status"] for row in rows]) == (kept, ["ok"] * 4)


def test_any_change_changes_the_fingerprint(tmp_path, monkeypatch):
    count = write_count(tmp_path)

    def digest(verify=True, **options):
        return _fingerprint.fingerprint(counting(count, [4], **options)[0]._make_task(verify))

    def with_output(filler, dtype="i4"):
        return lambda n: {"x": InOut(np.ones(n, "i4")), "y": Output(np.full(n, filler, dtype))}

    assert digest(state=with_output(0)) == digest(state=with_output(7))
    seen = [digest(), digest(False), digest(seed=1), digest(rtol=0.1), digest(target="gc200")]
    seen += [digest(state=with_output(0)), digest(state=with_output(0, "f4"))]
    seen.append(digest(state=lambda n: {"x": InOut(np.ones(n, "i4"), layout="span")}))
    seen.append(digest(expect=lambda fields: fields))
    (tmp_path / "step.h").write_text("#define STEP 2\n")
    seen.append(digest())
    monkeypatch.setattr(_fingerprint, "sources_digest", lambda: "another release")
    seen.append(digest())
    assert len(set(seen)) == len(seen)


def test_a_changed_header_runs_again_and_other_rows_stay(tmp_path):
    count, output = write_count(tmp_path), tmp_path / "rows.csv"
    sweep.run(counting(count, [1, 2]), output=output, jobs=1)
    assert sweep.run(counting(count, [1]), output=output, resume=False).resumed == 0
    (tmp_path / "step.h").write_text("#define STEP 2\n")
    assert sweep.run(counting(count, [2]), output=output).resumed == 0
    assert [(row["n"], row["status"]) for row in read_csv(output)] == [("1", "ok"), ("2", "wrong")]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Dispatches with awkward names and reasons, their rows, and the lines of their file."""
    count = write_count(tmp_path_factory.mktemp("finished"))
    made = counting(count, [500], name='=SUM(1;"é")', flops=lambda n: n, tiles=1000)
    made += counting(count, [500], name="-slow", max_cycles=20)
    rows = sweep.run(made, output=count.with_name("rows.csv"), jobs=1).rows
    with open(count.with_name("rows.csv"), newline="", encoding="utf-8") as file:
        return made, rows, list(csv.reader(file))


def saved(lines, change=str, encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([change(cell) for cell in line] for line in lines)
    return text.getvalue().encode(encoding)


def in_german(cell):
    words = {"true": "WAHR", "false": "FALSCH", "12024": "12.024,00", "1000": "1.000"}
    return words.get(cell, cell.replace(".", ",")[:6] if cell[:1].isdigit() else cell)


def test_names_are_not_formulas(finished):
    _, _, lines = finished
    assert [line[0][:2] for line in lines[1:]] == ["'=", "'-"]


@pytest.mark.parametrize(
    ("save", "form"),
    [
        (partial(saved, quoting=csv.QUOTE_ALL), {"encoding": "utf-8-sig"}),
        (partial(saved, change=in_german), {"delimiter": ";"}),
        (partial(saved, change=lambda c: c.lstrip("'")), {"encoding": "utf-16", "delimiter": "\t"}),
        (partial(saved, change=lambda cell: {"12024": "1.2024E+04"}.get(cell, cell)), {}),
        (
            lambda lines: saved([[*line[::-1], "", ""] for line in (lines[0], [], *lines[:0:-1])]),
            {},
        ),
    ],
)
def test_a_spreadsheet_may_save_the_file(finished, tmp_path, save, form):
    made, rows, lines = finished
    (tmp_path / "rows.csv").write_bytes(save(lines, **form))
    results = sweep.run(made, output=tmp_path / "rows.csv")
    assert (results.resumed, results.rows) == (2, rows)
    if form.get("delimiter") == ";":
        lines = [
            [cell.replace(".", ",") if cell[:1].isdigit() else cell for cell in line]
            for line in lines
        ]
    assert (tmp_path / "rows.csv").read_bytes() == saved(lines, lineterminator="\n", **form)


@pytest.mark.parametrize(
    ("encoding", "note"),
    [
        ("cp1251", "самая быстрая конфигурация"),
        ("cp932", "今週の最も速い構成です。表"),
        ("cp1250", "Łódź, nejrychlejší řešení"),
        ("mac_roman", "größer als erwartet"),
        ("utf-8-sig", "größer"),
        ("utf-16", "größer"),
        ("utf-8", "=C2*2"),
        ("utf-8", " indented\r\nand on two lines"),
    ],
)
def test_the_users_cells_are_kept_byte_for_byte(finished, tmp_path, encoding, note):
    made, _, (headings, _, line) = finished
    content = saved(
        [[note], [*headings, "notes"], [*line, note]], str, encoding, lineterminator="\n"
    )
    (tmp_path / "rows.csv").write_bytes(content)
    assert sweep.run(made[1:], output=tmp_path / "rows.csv").resumed == 1
    assert (tmp_path / "rows.csv").read_bytes() == content


def test_a_name_in_an_unknown_encoding_is_not_guessed(finished, tmp_path):
    made, _, lines = finished
    content = saved(lines, encoding="cp1252")
    (tmp_path / "rows.csv").write_bytes(content)
    with pytest.raises(UsageError, match="save it as UTF-8"):
        sweep.run(made, output=tmp_path / "rows.csv")
    assert (tmp_path / "rows.csv").read_bytes() == content


def test_the_users_own_cells_are_kept(finished, tmp_path):
    made, _, lines = finished
    noted = [[*line, note] for line, note in zip(lines, ["My notes", "good", "-3"], strict=True)]
    (tmp_path / "rows.csv").write_bytes(saved([["Friday's run"], *noted]))
    assert sweep.run(made, output=tmp_path / "rows.csv").resumed == 2
    expected = saved([["Friday's run"], *noted], lineterminator="\n")
    assert (tmp_path / "rows.csv").read_bytes() == expected


def test_a_rounded_count_is_measured_again(finished, tmp_path):
    made, rows, lines = finished
    (tmp_path / "rows.csv").write_bytes(saved(lines).replace(b",12024,", b",1.2E+04,"))
    results = sweep.run(made, output=tmp_path / "rows.csv")
    assert (results.resumed, results.rows) == (1, rows)


@pytest.mark.parametrize("kept", [5, 25])
def test_a_file_cut_short_is_made_whole(finished, tmp_path, kept):
    made, _, lines = finished
    (tmp_path / "rows.csv").write_bytes(saved(lines[:2]) + saved(lines[2:])[:kept])
    assert sweep.run(made, output=tmp_path / "rows.csv").resumed == 1
    assert (tmp_path / "rows.csv").read_bytes() == saved(lines, lineterminator="\n")


@pytest.mark.parametrize(
    "content",
    [
        b"dispatch,cycles\nmine,1\n",
        b"\x00\xff\xfe" * 100_000,
        b"dispatch,key,ipusim_sweep_version\nnewer,k0,2\n",
        b'dispatch,ipusim_sweep_version\n"open,1\nswallowed,1\n',
        "dispatch,ipusim_sweep_version\n".encode("utf-16")[:-1],
    ],
    ids=["foreign", "binary", "newer", "damaged", "half a character"],
)
@pytest.mark.parametrize("resume", [True, False])
def test_another_file_is_never_overwritten(tmp_path, content, resume):
    (tmp_path / "rows.csv").write_bytes(content)
    with pytest.raises(UsageError, match="left as it is"):
        sweep.run([special("held", Held(tmp_path))], output=tmp_path / "rows.csv", resume=resume)
    assert (tmp_path / "rows.csv").read_bytes() == content


def test_a_resumed_file_stays_in_its_locale_and_keeps_every_note(tmp_path):
    made, output = sweep.matmul([8, 16], 8, 8, dtypes="f32", tiles=1, plans=1), tmp_path / "r.csv"
    sweep.run(made[:1], output=output, jobs=1)
    head, row = output.read_text().replace(",", ";").replace(".", ",").splitlines()
    notes = ["größer", '"a\rb"', ""]
    lines = [f"{head};notes", *(f"{row};{note}" for note in notes), ""]
    output.write_bytes("\n".join(lines).encode("mac_roman"))
    assert sweep.run(made, output=output, jobs=1).resumed == 1
    text = output.read_bytes().decode("mac_roman")
    assert text.split("\n")[:3] == lines[:3]
    assert len(text.split("\n")) == 5 and "." not in text


def test_only_a_lack_of_memory_does_not_fit(monkeypatch):
    def refuse(task):
        raise UsageError("no such plan")

    task = sweep.matmul(8, 8, 8, dtypes="f32", tiles=1, plans=1)[0]._make_task(True)
    monkeypatch.setattr(type(task), "_compile", refuse)
    with pytest.raises(UsageError, match="no such plan"):
        task.run(1)
