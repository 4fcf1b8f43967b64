"""Reads the `ipusim: ignore` comments that suppress findings."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from ipusim._base.text import suggestion
from ipusim._check.rules import RULES, SANITIZER_RULES, SEVERITIES
from ipusim._toolchain import Diagnostic, SourceLocation

_COMMENT = r"ipusim:\s*ignore(-file)?(?![\w-])(?:\s*\[([^\]]*)\])?"
EVERY_RULE = "*"
_WHOLE_FILE = 0


class Suppressions:
    """Knows the rules that are suppressed on each line. It reads a file when that has a finding."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts
        self._by_file: dict[str, dict[int, set[str]]] = {}
        self._unknown_rules: list[Diagnostic] = []

    def apply(self, findings: Iterable[Diagnostic]) -> list[Diagnostic]:
        """Drops the suppressed findings, and adds one for each unknown rule in the comments."""
        kept = [finding for finding in findings if not self._is_suppressed(finding)]
        return kept + [
            mistake for mistake in self._unknown_rules if not self._is_suppressed(mistake)
        ]

    def rules_at(self, location: SourceLocation) -> set[str]:
        """Returns what is suppressed at a line, in its file, and at the macro calls around it."""
        rules: set[str] = set()
        for each in location.chain():
            if each.line:
                by_line = self._comments_in(each.file)
                rules.update(by_line.get(each.line, ()), by_line.get(_WHOLE_FILE, ()))
        return rules

    def _is_suppressed(self, finding: Diagnostic) -> bool:
        return not self.rules_at(finding.location).isdisjoint((finding.rule, EVERY_RULE))

    def _comments_in(self, file: str) -> dict[int, set[str]]:
        if file not in self._by_file:
            self._by_file[file] = self._read_comments(file)
        return self._by_file[file]

    def _read_comments(self, file: str) -> dict[int, set[str]]:
        by_line: dict[int, set[str]] = {}
        waiting: set[str] = set()
        for number, line in enumerate(re.split(r"\r\n?|\n", self._texts.get(file, "")), 1):
            for found in re.finditer(_COMMENT, line):
                names = set((found[2] or EVERY_RULE).replace("_", "-").replace(",", " ").split())
                self._check_names(names, SourceLocation(file, number, found.start() + 1, line))
                (by_line.setdefault(_WHOLE_FILE, set()) if found[1] else waiting).update(names)
            # A comment on a line of its own is for the next statement.
            if waiting and not re.match(r"\s*(#(\W|$)|#ipusim|//|/\*.*\*/\s*$|$)", line):
                by_line[number], waiting = waiting, set()
        return by_line

    def _check_names(self, names: set[str], location: SourceLocation) -> None:
        for name in sorted(names - {EVERY_RULE, *RULES, *SANITIZER_RULES}):
            message = f"there is no rule {name}{suggestion(name, RULES | SANITIZER_RULES)}"
            self._unknown_rules.append(
                Diagnostic(location, SEVERITIES["unknown-rule"], "unknown-rule", message)
            )
