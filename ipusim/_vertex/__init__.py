"""Vertex state layouts, placement in SRAM, and `run`."""

from ipusim._vertex.fields import InOut, Input, Output, sharded

__all__ = ["InOut", "Input", "Output", "sharded"]
