"""Our own assembly: codelets, headers, the launchers and the runtime routines."""

from pathlib import Path

KERNELS = Path(__file__).parent
HEADERS = KERNELS / "include"
