"""Runs the examples of the README and of each page of the manual, in order, in an empty folder.

A block with title="name" is written to that file, and a python block is executed. In a console
block each `$ ipusim` line is run, and every line shown under it must appear in what it prints.
"""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *MANUAL]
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


@pytest.mark.parametrize("contents", ["README.md", "docs/index.md"])
def test_every_page_is_listed(contents):
    contents = ROOT / contents
    text = contents.read_text(encoding="utf-8")
    links = [f"({page.relative_to(contents.parent)})" for page in MANUAL if page != contents]
    assert [link for link in links if link not in text] == []


def test_the_pages_that_sources_name_exist():
    sources = [
        path
        for folder in ("benchmarks", "csrc", "examples", "ipusim", "isa", "tests")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".c", ".h", ".S", ".txt", ".toml")
    ]
    text = "\n".join(path.read_text(encoding="utf-8") for path in sources)
    named = set(re.findall(r"\bdocs/[\w/-]+\.md", text))
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_architecture_draws_the_layers_that_the_linter_holds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    layers = project["tool"]["importlinter"]["contracts"][0]["layers"]
    page = (ROOT / "docs/internals/architecture.md").read_text(encoding="utf-8")
    drawing = BLOCK.search(page)[3].partition("\n---")[0]
    drawn = [name for line in drawing.splitlines() for name in line.split("  ")[0].split(", ")]
    assert drawn == layers
