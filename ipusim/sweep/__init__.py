"""Generates dispatches, then verifies and profiles them on local cores or on a Dask cluster."""

from ipusim._records.sweep import Row
from ipusim._sweep.codelets import codelet
from ipusim._sweep.dispatch import Dispatch
from ipusim._sweep.generate import batch_matmul, conv2d, matmul
from ipusim._sweep.results import Results
from ipusim._sweep.run import run

__all__ = ["Dispatch", "Results", "Row", "batch_matmul", "codelet", "conv2d", "matmul", "run"]
