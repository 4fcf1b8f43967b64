"""Generates dispatches, then verifies and profiles them on local cores or on a Dask cluster."""

import importlib as _importlib
import typing as _typing

if _typing.TYPE_CHECKING:
    from ipusim._report.sweep import Row
    from ipusim.sweep._codelets import codelet
    from ipusim.sweep._dispatch import Dispatch
    from ipusim.sweep._generate import batch_matmul, conv2d, matmul
    from ipusim.sweep._results import Results
    from ipusim.sweep._run import run

__all__ = ["Dispatch", "Results", "Row", "batch_matmul", "codelet", "conv2d", "matmul", "run"]

# Loaded on first use: `ipusim peak-flops` passes through here and needs none of them.
_HOMES = {
    "Dispatch": "sweep._dispatch",
    "Results": "sweep._results",
    "Row": "_report.sweep",
    "batch_matmul": "sweep._generate",
    "codelet": "sweep._codelets",
    "conv2d": "sweep._generate",
    "matmul": "sweep._generate",
    "run": "sweep._run",
}


def __getattr__(name: str) -> _typing.Any:
    if name in _HOMES:
        return getattr(_importlib.import_module(f"ipusim.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'ipusim.sweep' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
