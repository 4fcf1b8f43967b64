"""Runs one vertex on many tiles: places its state and buffers, launches it and reads it back."""

from ipusim._abi.fields import InOut, Input, Output, sharded
from ipusim._vertex.device import Device, run
from ipusim._vertex.result import Result
from ipusim._vertex.scaling import size_sweep

__all__ = ["Device", "InOut", "Input", "Output", "Result", "run", "sharded", "size_sweep"]
