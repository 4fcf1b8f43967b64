"""Chooses dispatches by patterns of their names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from ipusim._base.errors import UsageError
from ipusim._sweep.dispatch import Dispatch

# Up to a comma that is not escaped, in a [set] or in a {2,3}.
_ONE_PATTERN = re.compile(r"(?:\\.|\[[^\]]*\]|\{\d*,\d*\}|[^,])+")
_WILDCARDS = re.compile(r"[\w*]+")


def compile_patterns(given: str | Iterable[str]) -> list[re.Pattern[str]]:
    texts = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(text, str) for text in texts):
        raise UsageError(f"dispatches are chosen by regular expressions as strings, not {given!r}")
    patterns = []
    for text in (part.strip() for joined in texts for part in _ONE_PATTERN.findall(joined)):
        try:
            source = re.sub(r"\*+", ".*", text) if _WILDCARDS.fullmatch(text) else text
            if text:
                patterns.append(re.compile(source))
        except (re.error, OverflowError, RecursionError) as error:
            raise UsageError(f"{text!r} is not a regular expression: {error}") from None
    if not patterns:
        raise UsageError("the list of patterns that choose dispatches is empty")
    return patterns


def matching(dispatches: Sequence[Dispatch], patterns: Sequence[re.Pattern[str]]) -> list[Dispatch]:
    chosen = [one for one in dispatches if any(pattern.search(one.name) for pattern in patterns)]
    if not chosen:
        tried = " or ".join(f"'{pattern.pattern}'" for pattern in patterns)
        raise UsageError(
            f"none of the {len(dispatches)} dispatches matches {tried}; the first is named"
            f" {dispatches[0].name}"
        )
    return chosen
