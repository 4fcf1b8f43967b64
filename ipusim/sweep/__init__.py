"""Sweeps: one piece of work, simulated at many sizes."""

__all__: list[str] = []
