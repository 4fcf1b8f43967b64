"""Builds and runs Poplar-style programs: tensors and vertices on the tiles of one or more IPUs."""

from ipusim._graph.ir.graph import Graph
from ipusim._graph.ir.programs import (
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
from ipusim._graph.ir.streams import DataStream, RemoteBuffer
from ipusim._graph.ir.tensor import Tensor, concat
from ipusim._graph.ir.vertices import ComputeSet
from ipusim._graph.profile.profiles import load_profile, save_profile
from ipusim._graph.runtime.engine import Engine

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
