"""Generates dispatches, then verifies and profiles them on local cores or on a Dask cluster."""

import importlib as _importlib
import typing as _typing

if _typing.TYPE_CHECKING:
    from ipusim._report.sweep import Row
    from ipusim._sweep.codelets import codelet
    from ipusim._sweep.dispatch import Dispatch
    from ipusim._sweep.generate import batch_matmul, conv2d, matmul
    from ipusim._sweep.results import Results
    from ipusim._sweep.run import run

__all__ = ["Dispatch", "Results", "Row", "batch_matmul", "codelet", "conv2d", "matmul", "run"]

# Loaded on first use: `ipusim peak-flops` passes through here and needs none of them.
_HOMES = {
    "Dispatch": "_sweep.dispatch",
    "Results": "_sweep.results",
    "Row": "_report.sweep",
    "batch_matmul": "_sweep.generate",
    "codelet": "_sweep.codelets",
    "conv2d": "_sweep.generate",
    "matmul": "_sweep.generate",
    "run": "_sweep.run",
}


def __getattr__(name: str) -> _typing.Any:
    if name in _HOMES:
        return getattr(_importlib.import_module(f"ipusim.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'ipusim.sweep' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
