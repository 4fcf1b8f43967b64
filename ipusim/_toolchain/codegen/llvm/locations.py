"""Finds the user's source line in LLVM's debug information."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping

from ipusim._toolchain.codegen.llvm.syntax import unquote_text
from ipusim._toolchain.codegen.machine_code import Location

_FIELD = re.compile(r'\b(line|scope|inlinedAt|file|filename|directory): (!\d+|\d+|"[^"]*")')


class Locations:
    """Gives code that was inlined from a system header the line of the user's call."""

    def __init__(self, metadata: Mapping[str, str], is_system: Callable[[str], bool]) -> None:
        self._metadata, self._is_system = metadata, is_system
        self._locations: dict[str, Location | None] = {}
        self._files: dict[str, str] = {}

    def find(self, node: str) -> Location | None:
        """Returns the line of a location or a function, such as `!12`, if it has one."""
        if node not in self._locations:
            fields = self._fields(node)
            file = self._file(fields.get("file") or fields["scope"])
            line = int(fields.get("line", 0))
            if "inlinedAt" in fields and (not line or self._is_system(file)):
                self._locations[node] = self.find(fields["inlinedAt"])
            else:
                self._locations[node] = Location(file, line) if line else None
        return self._locations[node]

    def _file(self, node: str) -> str:
        if node not in self._files:
            fields = self._fields(node)
            if "filename" in fields:
                folder, name = (unquote_text(fields[key]) for key in ("directory", "filename"))
                self._files[node] = name if folder == "." else os.path.join(folder, name)
            else:
                self._files[node] = self._file(fields.get("file") or fields["scope"])
        return self._files[node]

    def _fields(self, node: str) -> dict[str, str]:
        return dict(_FIELD.findall(self._metadata[node]))
