"""Serves PopLibs' functions from `ipusim.ops`. The modules translate arguments and layouts."""

from operator import getitem

from ipusim import ops
from ipusim._graph.runtime.options import ignore_options
from ipusim._poplar.connection import FUNCTIONS
from ipusim._poplar.libraries import hardware, norms, poplin, popnn, popops, poputil, recurrent  # noqa: F401

FUNCTIONS |= {"ignore": ignore_options, "item": getitem}
# A header calls an operation directly where it takes the same arguments.
FUNCTIONS |= {f"ops.{name}": getattr(ops, name) for name in ops.__all__}
