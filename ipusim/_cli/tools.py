"""The flags of `ipusim run` for profiles and traces, and what they add to its report."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterator
from typing import Any

from ipusim._base.errors import UsageError
from ipusim._vertex import Result


def add_tool_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("profile and trace").add_argument
    add("--profile", action="store_true", help="show the cycles of each line, label and context")
    add("--assembly", action="store_true", help="show the cycles of each C++ line's instructions")
    add("--save-profile", metavar="FILE.json", help="save the profile")
    add("--compare", metavar="FILE.json", help="show what has changed since a saved profile")
    add("--trace", metavar="FILE", help="write a trace: for Perfetto if FILE is .json; - is stdout")
    add("--trace-tiles", type=_tiles, metavar="A,B:C", help="the tiles to trace (default 0)")
    add("--trace-cycles", type=_cycles, metavar="A:B", help="the first and last cycle to trace")


class ToolOptions:
    """Turns the profile and trace flags into `keywords` for `ipusim.run`, and reports on them.

    The profile to compare with is read before the run.
    """

    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments, self._earlier = arguments, None
        if arguments.compare is not None:
            from ipusim._host.profile import Profile

            self._earlier = Profile.load(arguments.compare)
        if arguments.trace == "-" and arguments.json:
            raise UsageError("--trace - and --json cannot share stdout; give the trace a file")
        shows = arguments.profile or arguments.assembly
        profiles = shows or self._earlier or arguments.save_profile is not None
        given = {
            "profile": True if profiles else None,
            "trace": arguments.trace == "-" or arguments.trace,
            "trace_tiles": arguments.trace_tiles,
            "trace_cycles": arguments.trace_cycles,
        }
        self.keywords: dict[str, Any] = {k: v for k, v in given.items() if v is not None}

    def as_text(self, result: Result) -> Iterator[str]:
        if self._arguments.trace == "-":
            yield str(result.trace).rstrip()
        if result.profile and self._arguments.profile:
            yield repr(result.profile)
        if result.profile and self._arguments.assembly:
            yield result.profile.listing(assembly=True)
        if result.profile and self._earlier:
            yield repr(self._earlier.diff(result.profile))
        self._save(result)

    def as_json(self, result: Result) -> dict[str, Any]:
        self._save(result)
        report: dict[str, Any] = {}
        if result.stack_use is not None:
            report["stack_use"] = result.stack_use.tolist()
        if profile := result.profile:
            figures = ("cycles", "flops", "bytes", "idle_workers")
            tables: dict[str, Any] = {n: getattr(profile, n) for n in ("lines", "labels", "calls")}
            tables["contexts"] = list(profile.contexts.values())
            report["profile"] = {name: getattr(profile, name) for name in figures} | {
                name: [row._asdict() for row in rows] for name, rows in tables.items()
            }
        if profile and self._arguments.assembly:
            report["profile"]["listing"] = profile.listing(assembly=True)
        if profile and self._earlier:
            difference = self._earlier.diff(profile)
            report["difference"] = {"cycles": difference.cycles, "labels": difference.labels}
        return report

    def _save(self, result: Result) -> None:
        if result.profile and self._arguments.save_profile is not None:
            result.profile.save(self._arguments.save_profile)


def _tiles(text: str) -> list[int]:
    spans = [re.fullmatch(r"([0-9]{1,5})(?::([0-9]{1,5}))?", part) for part in text.split(",")]
    if not all(spans):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of tiles, such as 0,4:7")
    return [t for span in spans if span for t in range(int(span[1]), int(span[2] or span[1]) + 1)]


def _cycles(text: str) -> tuple[int, int | None]:
    """Parses an inclusive range of cycles, and returns it as a half-open one."""
    span = re.fullmatch(r"([0-9]{0,19}):([0-9]{0,19})", text)
    if not span or (span[2] and int(span[2]) < int(span[1] or 0)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a range of cycles, such as 100:250")
    return int(span[1] or 0), int(span[2]) + 1 if span[2] else None
