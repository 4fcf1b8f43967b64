"""Logging by level, switched on by IPUSIM_LOG_LEVEL and sent where IPUSIM_LOG_DEST says."""

from __future__ import annotations

import logging
import os
import sys
import warnings
from collections.abc import Mapping

TRACE = 5
_LEVELS = {
    "OFF": logging.CRITICAL + 1,
    "ERR": logging.ERROR,
    "WARN": logging.WARNING,
    "INFO": logging.INFO,
    "DEBUG": logging.DEBUG,
    "TRACE": TRACE,
}

log = logging.getLogger("ipusim")


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        names = (name for name, level in _LEVELS.items() if level <= record.levelno)
        time = self.formatTime(record, "%H:%M:%S")
        return f"{time}.{int(record.msecs):03} ipusim {next(names, 'TRACE')}: {record.getMessage()}"


def _configure(environment: Mapping[str, str]) -> None:
    """Sets the logger up from the environment.

    A wrong setting only warns, so that it costs nobody a run.
    """
    log.addHandler(logging.NullHandler())
    variable = _first_set(environment, "LOG_LEVEL")
    level = environment.get(variable, "").strip().upper()
    if not level:
        return
    if level not in _LEVELS:
        warnings.warn(f"{variable} is {level!r}, not one of {', '.join(_LEVELS)}", stacklevel=1)
        return
    log.setLevel(_LEVELS[level])
    if level != "OFF":
        destination = environment.get(_first_set(environment, "LOG_DEST"))
        handler = _handler(destination or "stderr")
        handler.setFormatter(_Formatter())
        log.addHandler(handler)
        log.propagate = False


def _first_set(environment: Mapping[str, str], setting: str) -> str:
    """Returns the name of our variable for a setting, or of Poplar's where only that is set."""
    names = [f"{prefix}_{setting}" for prefix in ("IPUSIM", "POPLAR", "POPLIBS")]
    return next(filter(environment.get, names), names[0])


def _handler(destination: str) -> logging.Handler:
    if destination not in ("stdout", "stderr"):
        try:
            return logging.FileHandler(destination, encoding="utf-8", errors="replace")
        except OSError as error:
            warnings.warn(f"cannot log to {destination}: {error.strerror}", stacklevel=1)
    return logging.StreamHandler(sys.stdout if destination == "stdout" else sys.stderr)


_configure(os.environ)
