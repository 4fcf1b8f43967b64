"""Names the seven hardware contexts of a tile, and the kinds of vertex that run on them."""

from ipusim._base.target import WORKERS

SUPERVISOR = WORKERS  # its number follows the workers'
CONTEXTS = (*(f"worker {worker}" for worker in range(WORKERS)), "supervisor")

# A vertex runs on one worker, on all six, or on the supervisor.
KINDS = ("worker", "multi", "supervisor")


def describe_context(context: int) -> str:
    """Returns a context's name as it reads within a sentence."""
    return "the supervisor" if context == SUPERVISOR else CONTEXTS[context]
