from pathlib import Path

import pytest

HEADER = "#include <poplar/Vertex.hpp>\nusing namespace poplar;\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a codelet file in an empty working folder. Its text starts on line 3."""
    monkeypatch.chdir(tmp_path)

    def write(text, name="codelets.cpp"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(HEADER + text.lstrip("\n"), encoding="utf-8")
        return name

    return write
