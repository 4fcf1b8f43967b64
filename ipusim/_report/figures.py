"""Makes and saves plots. matplotlib is optional, and is imported only here."""

from __future__ import annotations

import io
import os
from pathlib import Path
from typing import TYPE_CHECKING

from ipusim._base.errors import UsageError
from ipusim._base.files import write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")


def new_figure(path: str | os.PathLike[str]) -> Figure:
    """Returns an empty figure, or raises UsageError if it could not be saved at `path`.

    Call it before a long run.
    """
    _format(path)
    if Path(path).is_dir():
        raise UsageError(f"cannot write {os.fspath(path)}: it is a folder")
    if not Path(path).parent.is_dir():
        raise UsageError(f"cannot write {os.fspath(path)}: there is no such folder")
    try:
        from matplotlib.figure import Figure
    except ImportError:
        advice = 'run `pip install ".[plot]"` in the clone of ipusim'
        raise UsageError(f"a plot needs matplotlib: {advice}") from None
    return Figure(figsize=(9, 5.5), dpi=120, layout="constrained")


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Saves a figure in the format that the path's suffix names."""
    content = io.BytesIO()
    figure.savefig(content, format=_format(path))
    write_atomically(path, content.getvalue())


def _format(path: str | os.PathLike[str]) -> str:
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in _FORMATS:
        choices = ", ".join(f".{name}" for name in _FORMATS)
        raise UsageError(f"cannot tell the format of {os.fspath(path)}: end it in one of {choices}")
    return suffix
