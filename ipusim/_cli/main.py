"""Picks the command, and turns errors into exit statuses.

A command is a module with `add_arguments(parser)` and `run(arguments) -> int`. Only the chosen one
is imported: start-up time is most of a short run.
"""

from __future__ import annotations

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

from ipusim import __version__
from ipusim._base.errors import Error, UsageError
from ipusim._base.text import printable
from ipusim._cli.abbreviations import expand_abbreviations
from ipusim._cli.collector import collector_paused

COMMANDS = {
    "run": "run a codelet, with fields from flags, .npy or .npz",
    "popc": "compile C++ codelets to assembly, an object or a .gp file",
    "env": "print shell lines that let Poplar's C++ programs build",
    "asm": "assemble to an ELF object",
    "disasm": "disassemble an object, a .gp file or a source",
    "check": "validate assembly without running it",
    "analyze": "count the cycles of each loop and block without running it",
    "bench": "time a snippet of assembly, or every instruction",
    "verify": "compare a vertex's assembly with its C++",
    "debug": "step through a codelet, alone or in a script's graph",
    "report": "show a graph's saved profiles, or compare two runs",
    "peak-flops": "run the AMP matmul sweep on a whole chip",
    "sweep": "generate, verify and profile dispatches",
    "isa": "look up an instruction",
}


def main(argv: Sequence[str] | None = None) -> int:
    if sys.stdout is None:  # it was closed before we started
        sys.stdout = io.TextIOWrapper(io.BytesIO())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # it quotes sources, in any locale
    try:
        status = _run_command(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
        return status
    except Error as error:
        print(error if error.file else f"ipusim: error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except MemoryError:
        print("ipusim: error: the host is out of memory; use fewer tiles", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("ipusim: interrupted", file=sys.stderr)
        return 130
    except OSError as error:
        _finish_output()
        if isinstance(error, BrokenPipeError):
            return 141
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        print(f"ipusim: error: {printable(cause)}", file=sys.stderr)
        return 2


def _finish_output() -> None:
    """If standard output is what failed, keeps Python's last flush from complaining again."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _run_command(words: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="ipusim", description="A cycle-accurate simulator of the Graphcore IPU."
    )
    parser.add_argument("--version", action="version", version=f"ipusim {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    parsers = {
        name: commands.add_parser(name, help=summary, description=summary)
        for name, summary in COMMANDS.items()
    }
    if not words:
        parser.print_help(sys.stderr)
        return 2
    if words[0] not in parsers:
        parser.parse_args(words)  # exits, with the help, the version or what is wrong
        parser.error("the command comes first")
    with collector_paused():
        module = importlib.import_module(f"ipusim._cli.{words[0].replace('-', '_')}")
    command = parsers[words[0]]
    module.add_arguments(command)
    # Flags may stand between the files. That kind of parsing would lose a `--`.
    parse = command.parse_args if "--" in words else command.parse_intermixed_args
    status: int = module.run(parse(expand_abbreviations(words[0], words[1:])))
    return status
