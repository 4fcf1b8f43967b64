"""Poplar-style programs: tensors and vertices on the tiles of one or more IPUs."""

from ipusim.graph._engine import Engine
from ipusim.graph._graph import Graph
from ipusim.graph._profile import load_profile, save_profile
from ipusim.graph._programs import (
    Call,
    Copy,
    Execute,
    If,
    PrintTensor,
    Program,
    Repeat,
    RepeatWhileFalse,
    RepeatWhileTrue,
    Sequence,
    Switch,
    Sync,
    WriteUndef,
)
from ipusim.graph._streams import DataStream, RemoteBuffer
from ipusim.graph._tensor import Tensor, concat
from ipusim.graph._vertices import ComputeSet

__all__ = [
    "Call",
    "ComputeSet",
    "Copy",
    "DataStream",
    "Engine",
    "Execute",
    "Graph",
    "If",
    "PrintTensor",
    "Program",
    "RemoteBuffer",
    "Repeat",
    "RepeatWhileFalse",
    "RepeatWhileTrue",
    "Sequence",
    "Switch",
    "Sync",
    "Tensor",
    "WriteUndef",
    "concat",
    "load_profile",
    "save_profile",
]
