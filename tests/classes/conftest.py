import json
from pathlib import Path

import pytest

import ipusim
from ipusim._cli.main import main

SOURCE = Path(__file__).with_name("vertices.cpp")


@pytest.fixture(scope="session")
def source():
    return SOURCE


@pytest.fixture(scope="session")
def program():
    return ipusim.assemble(SOURCE)


@pytest.fixture(scope="session")
def line_of():
    """Finds the line of vertices.cpp that ends in a comment."""
    lines = SOURCE.read_text().splitlines()
    return lambda word: next(n for n, text in enumerate(lines, 1) if text.endswith(f"// {word}"))


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(words):
        status = main([str(SOURCE) if word == "SOURCE" else word for word in words.split()])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in words and out else out, err

    return run
