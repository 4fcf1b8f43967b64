"""`ipusim debug`: steps through a codelet, alone or in a graph, by commands."""

from __future__ import annotations

import argparse
import contextlib
import io
import sys
from collections.abc import Iterator
from functools import partial

from ipusim._base.errors import UsageError
from ipusim._cli.debug_commands import Commands
from ipusim._cli.run import add_launch_arguments, launch_keywords, read_program
from ipusim._cli.state import build_state
from ipusim._debug import Debugger


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_launch_arguments(parser)
    add = parser.add_argument_group("debugging").add_argument
    add("--tile", type=int, help="the tile to watch, with --tiles or --compute-set")
    add(
        "-c",
        "--command",
        action="append",
        metavar="'COMMAND; ...'",
        help="run these, instead of reading commands from stdin; 'help' lists them",
    )
    add = parser.add_argument_group(
        "in a graph: FILE is a Python script, and its arguments"
    ).add_argument
    add("--compute-set", metavar="NAME", help="stop in the compute set of this name")
    add("--vertex", type=int, metavar="N", help="at this vertex (default: the first, on --tile)")
    add("--skip", type=int, default=0, metavar="N", help="after N runs of the compute set")


def run(arguments: argparse.Namespace) -> int:
    if arguments.files[0].endswith(".py"):
        from ipusim._cli.debug_script import debug_script

        _refuse_launch_flags(arguments)
        return debug_script(arguments, partial(_converse, given=arguments.command))
    if (arguments.compute_set, arguments.vertex, arguments.skip) != (None, None, 0):
        raise UsageError("--compute-set, --vertex and --skip are for a Python script's graph")
    program = read_program(arguments)
    keywords = launch_keywords(arguments)
    del keywords["threads"], keywords["lockstep"]
    state = build_state(arguments, program)
    debugger = Debugger(program, state=state, tile=arguments.tile or 0, **keywords)
    return _converse(debugger, arguments.command)


def _refuse_launch_flags(arguments: argparse.Namespace) -> None:
    """Refuses what a script would never see, such as a --seed that was meant for it."""
    parser = argparse.ArgumentParser()
    add_launch_arguments(parser)
    defaults = vars(parser.parse_args(["--", *arguments.files]))
    if any(getattr(arguments, name) != value for name, value in defaults.items()):
        raise UsageError(
            "the flags for sources, fields and launches do not reach a script's Engine; for flags"
            " of the script's own, write ipusim debug --compute-set NAME -- SCRIPT.py FLAGS"
        )


def _converse(debugger: Debugger, given: list[str] | None) -> int:
    """Carries out the commands that were given, or else those on stdin."""
    commands = Commands(debugger)
    print(commands.describe(debugger.halt))
    is_interactive = not given and sys.stdin is not None and sys.stdin.isatty()
    for line in _typed_lines() if is_interactive else _given_lines(given):
        try:
            if text := commands.execute(line):
                print(text, flush=True)
        except (UsageError, KeyboardInterrupt) as error:
            if not is_interactive:
                raise
            print(str(error) or f"interrupted at cycle {debugger.cycle}", file=sys.stderr)
        if commands.has_quit:
            break
    return 1 if debugger.error else 0


def _given_lines(given: list[str] | None) -> Iterator[str]:
    if not given and isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="replace", newline=None)
    for line in given or sys.stdin or ():
        yield from line.partition("#")[0].split(";")


def _typed_lines() -> Iterator[str]:
    """Yields the commands that are typed at the prompt. An empty line repeats the last."""
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401  It gives `input` line editing.
    line = ""
    while True:
        try:
            line = input("(ipusim) ").strip() or line
        except KeyboardInterrupt:
            print()
            continue
        except EOFError:
            print()
            return
        yield from line.split(";")
