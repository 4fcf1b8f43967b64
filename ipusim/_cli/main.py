"""Picks the command, and turns errors into exit statuses.

A command is a module with `add_arguments(parser)` and `run(arguments) -> int`. Only the chosen one
is imported: start-up time is most of a short run.
"""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from ipusim import __version__
from ipusim._errors import AssemblyError, Error, UsageError

COMMANDS = {
    "run": "run a codelet, with fields from flags, .npy or .npz",
    "asm": "assemble to an ELF object",
    "disasm": "disassemble an object, a .gp file or a source",
    "check": "validate assembly without running it",
    "analyze": "count the cycles of each loop and block without running it",
    "debug": "step through a codelet",
    "peak-flops": "run the AMP matmul sweep on a whole chip",
    "sweep": "generate, verify and profile dispatches",
    "isa": "look up an instruction",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="ipusim", description="A cycle-accurate simulator of the Graphcore IPU."
    )
    parser.add_argument("--version", action="version", version=f"ipusim {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    try:
        for name, summary in COMMANDS.items():
            command = commands.add_parser(name, help=summary, description=summary)
            if words[:1] == [name]:
                module = importlib.import_module(f"ipusim._cli.{name.replace('-', '_')}")
                module.add_arguments(command)
                command.set_defaults(run_command=module.run)
        arguments = parser.parse_args(words)
        status: int = arguments.run_command(arguments)
        sys.stdout.flush()
        return status
    except Error as error:
        is_diagnostic = isinstance(error, AssemblyError) or ": error: " in str(error)
        print(error if is_diagnostic else f"ipusim: error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except MemoryError:
        print("ipusim: error: the host is out of memory; use fewer tiles", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("ipusim: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:
        # The reader has gone; keep Python's last flush from complaining about it.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
