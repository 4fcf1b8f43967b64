"""Serves `Graph::addCodelets`, which takes popc's flags as one string."""

from __future__ import annotations

import argparse
import shlex
import sys
from pathlib import Path

from ipusim._base.errors import UsageError
from ipusim._graph.ir.codelets import class_of
from ipusim._graph.ir.graph import contents_of
from ipusim._graph.ir.tiling import target_of
from ipusim._graph.runtime.options import warn_once
from ipusim._poplar.connection import serves
from ipusim._toolchain import Program, diagnose, diagnostics_of, parts_of
from ipusim._toolchain.objects.popc_classes import read_popc_classes
from ipusim._toolchain.source.diagnostics import raise_errors
from ipusim.graph import Graph


@serves("Graph.addCodelets")
def _add_codelets(graph: Graph, paths: list[str], flags: str, text: str | None) -> bool:
    """Returns whether the graph did not yet have the code."""
    ours, clangs = _read_flags(flags)
    definitions = (definition.partition("=") for definition in ours.D)
    defines = {name: value if equals else "1" for name, equals, value in definitions}
    count = len(contents_of(graph).codelets)
    sources: list[str | list[str]] = [*paths] if text is None else [[]]
    for path in sources:
        code = diagnose(
            path,
            text=text,
            include=ours.I,
            defines=defines,
            target=target_of(graph),
            cxx_flags=[*clangs, *ours.X],
        )
        raise_errors(diagnostics_of(code))
        for warning in code.warnings:
            print(warning, file=sys.stderr)
        if isinstance(path, str) and path.lower().endswith(".gp") and not code.vertices:
            _add_popc_classes(code, path, target_of(graph).architecture)
        graph.add_codelets(code)
    return len(contents_of(graph).codelets) > count


def _read_flags(flags: str) -> tuple[argparse.Namespace, list[str]]:
    """Separates the flags that are not clang's. The graph's own target overrides theirs."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for flag in ("-I", "-D", "-X"):
        parser.add_argument(flag, action="append", default=[])
    parser.add_argument("--target", "-target")
    try:
        return parser.parse_known_args(shlex.split(flags))
    except (ValueError, argparse.ArgumentError) as error:
        raise UsageError(f"cannot read the codelets' flags {flags!r}: {error}") from None


def _add_popc_classes(code: Program, path: str, architecture: str) -> None:
    """Gives the code of one of popc's own files the classes that the file describes.

    `assemble` leaves them out, because a Python program may name such a vertex's fields freely.
    """
    classes, refusals = read_popc_classes(Path(path).read_bytes(), architecture)
    parts_of(code)[0].vertices.update(classes)
    for refusal in refusals:
        warn_once(f"{path}: {refusal}; compile its C++ again, with the popc of `ipusim env`")


@serves("Graph.hasCodelet")
def _has_codelet(graph: Graph, name: str) -> bool:
    return class_of(contents_of(graph), name) is not None
