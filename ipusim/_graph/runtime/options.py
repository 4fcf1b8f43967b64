"""Reads Poplar's engine options, from a program and from the environment, which overrides it."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

from ipusim._base.errors import UsageError
from ipusim._base.text import suggestion
from ipusim._host.modes import FLOAT_MODES

_FLOAT_OPTIONS = {
    "debug.floatPointOpException": FLOAT_MODES["traps"],
    "debug.nanOverflowMode": FLOAT_MODES["nan_on_overflow"],
    "prng.enableStochasticRounding": FLOAT_MODES["stochastic"],
}
# Every run is profiled by tile, at no cost in cycles, so these have nothing to switch.
_ALWAYS_MET = (
    "debug.instrument",
    "debug.instrumentCompute",
    "debug.instrumentControlFlow",
    "debug.instrumentExternalExchange",
    "debug.retainDebugInformation",
)
_OTHERS = (
    "autoReport.all",
    "autoReport.directory",
    "autoReport.outputExecutionProfile",
    "autoReport.outputGraphProfile",
    "debug.allowOutOfMemory",
    "debug.computeInstrumentationLevel",
    "debug.graphReportDestination",
    "ipusim.printTime",
    "ipusim.sanitize",
    "ipusim.timelinePass",
    "prng.seed",
    "target.workerStackSizeInBytes",
)
_KNOWN = (*_FLOAT_OPTIONS, *_ALWAYS_MET, *_OTHERS)


class Reports(NamedTuple):
    """Says what an engine writes without being called on to."""

    folder: str
    graph_profile: bool
    execution_profile: bool
    summary_destination: str
    prints_time: bool


class EngineOptions:
    """Holds the options of one engine. Making it warns of those that are ignored."""

    def __init__(self, given: Mapping[str, Any] | None) -> None:
        if given is not None and not isinstance(given, Mapping):
            raise UsageError(f"options must be a dict, not {type(given).__name__}")
        self._values = values = {**(given or {}), **_from_environment("POPLAR_ENGINE_OPTIONS")}
        level = values.get("debug.computeInstrumentationLevel", "tile")
        self.measures_vertices = level == "vertex"
        if level not in ("tile", "vertex"):
            ignore_options("engine", ["debug.computeInstrumentationLevel"])
        for name in values:
            if name not in _KNOWN:
                warn_once(f"the engine option {name!r} is ignored{suggestion(str(name), _KNOWN)}")
        for kind in ("runtime", "simulator", "target"):
            ignore_options(kind, _from_environment(f"POPLAR_{kind.upper()}_OPTIONS"))

    def flag(self, name: str, default: bool = False) -> bool:
        return is_true(name, self._values[name]) if name in self._values else default

    def number(self, name: str, default: Any) -> Any:
        if name not in self._values:
            return default
        try:
            return int(str(self._values[name]), 0)
        except ValueError:
            raise UsageError(
                f"the option {name!r} takes a whole number, not {self._values[name]!r}"
            ) from None

    def float_control(self, control: int) -> int:
        """Returns a value of $FP_ICTL with the options' changes."""
        for name, bits in _FLOAT_OPTIONS.items():
            if name in self._values:
                control = control | bits if self.flag(name) else control & ~bits
        return control

    def reports(self) -> Reports:
        everything = self.flag("autoReport.all")
        destination = os.environ.get("POPLAR_GRAPH_REPORT_DEST") or self._values.get(
            "debug.graphReportDestination", ""
        )
        return Reports(
            folder=os.path.abspath(str(self._values.get("autoReport.directory", ""))),
            graph_profile=self.flag("autoReport.outputGraphProfile", everything),
            execution_profile=self.flag("autoReport.outputExecutionProfile", everything),
            summary_destination=str(destination),
            prints_time=self.flag("ipusim.printTime"),
        )


def is_true(name: str, value: Any) -> bool:
    """Reads a Boolean option, which Poplar gives as text."""
    word = str(value).strip().lower()
    if word not in ("true", "false"):
        raise UsageError(f'the option {name!r} is "true" or "false", not {value!r}')
    return word == "true"


def ignore_options(kind: str, names: Iterable[str]) -> None:
    """Warns of each option, unless this process already has."""
    for name in sorted(names):
        warn_once(f"the {kind} option {name!r} is ignored")


@cache
def warn_once(message: str) -> None:
    """Warns of something that a program may do in a loop."""
    warnings.warn(message, stacklevel=4)


def _from_environment(variable: str) -> dict[str, Any]:
    text = os.environ.get(variable, "").strip()
    example = """write it as '{"autoReport.all": "true"}', with all those quotes"""
    try:
        options = json.loads(text or "{}")
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{variable} is not JSON: {error}; {example}") from None
    if not isinstance(options, dict):
        raise UsageError(f"{variable} is not a JSON object; {example}")
    return options
