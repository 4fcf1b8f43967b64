"""Vertex state layouts, placement in SRAM, and `run`."""

import importlib
from typing import Any

from ipusim._vertex.fields import InOut, Input, Output, sharded

__all__ = ["InOut", "Input", "Output", "sharded"]


def __getattr__(name: str) -> Any:
    if name in ("Device", "Result", "run"):
        return getattr(importlib.import_module("ipusim._vertex.device"), name)
    if name == "size_sweep":
        return importlib.import_module("ipusim._vertex.scaling").size_sweep
    raise AttributeError(name)
