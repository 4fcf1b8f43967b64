"""Serves PopLibs' functions from `ipusim.ops`. The modules translate arguments and layouts."""

from ipusim import ops
from ipusim._poplar.connection import FUNCTIONS
from ipusim._poplar.libraries import hardware, poplin, popnn, popops  # noqa: F401

# A header calls an operation directly where it takes the same arguments.
FUNCTIONS.update({f"ops.{name}": getattr(ops, name) for name in ops.__all__})
