"""Runs the examples of the README and of each page of the manual, in order, in an empty folder.

A block with title="name" is written to that file, and a python block is executed. In a console
block each `$ ipusim` line is run, and every line shown under it must appear in what it prints.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def run_command(session):
    command, *shown = session.splitlines()
    program, *arguments = shlex.split(command, comments=True)
    if program != "ipusim":
        return
    done = subprocess.run(
        [sys.executable, "-m", "ipusim", *arguments], capture_output=True, text=True, input=""
    )
    printed = done.stdout + done.stderr
    assert done.returncode == (1 if command.endswith("# exits 1") else 0), (command, printed)
    for line in shown:
        assert line.strip() == "..." or line.strip() in printed, (command, line, printed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(encoding="utf-8"), {"__name__": "manual"}
    for block in BLOCK.finditer(text):
        language, title, body = block.groups()
        if title:
            Path(title).parent.mkdir(parents=True, exist_ok=True)
            Path(title).write_text(body, encoding="utf-8")
        elif language == "python":
            lines_above = "\n" * text.count("\n", 0, block.start(3))
            exec(compile(lines_above + body, page, "exec"), names)
        elif language == "console":
            for session in re.split(r"^\$ ", body.replace("\\\n", " "), flags=re.MULTILINE)[1:]:
                run_command(session)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []
