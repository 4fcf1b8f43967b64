"""Builds the core with AddressSanitizer and runs random code on it.

python -m tests.fuzz.core [SEED] [ROUNDS]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from csrc.build import CSRC, compile_core, compiler

SANITIZERS = "-fsanitize=address,bounds -fno-sanitize-recover=all"


def main(seed="1", rounds="6000"):
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "fuzz")
        objects = compile_core(Path(folder), f"-O1 -g1 {SANITIZERS}", portable_only=True)
        harness = [Path(__file__).with_suffix(".c"), "-O1", f"-I{CSRC}", f"-I{folder}"]
        link = [*objects, *SANITIZERS.split(), "-lm", "-o", program]
        subprocess.run([*compiler(), *harness, *link], check=True)
        return subprocess.run([program, seed, rounds], timeout=1800).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
