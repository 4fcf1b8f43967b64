"""Prints what `ipusim check` and `ipusim analyze` found."""

from __future__ import annotations

from collections.abc import Sequence

JSON_VERSION = 1


def print_findings(texts: Sequence[str], severities: Sequence[str]) -> None:
    counts = {name: severities.count(name) for name in ("error", "warning")}
    totals = [f"{count} {name}{'s' * (count > 1)}" for name, count in counts.items() if count]
    print(*texts, ", ".join(totals) or "No findings.", sep="\n")


def print_json(**members: object) -> None:
    import json

    print(json.dumps({"version": JSON_VERSION, **members}, indent=2))
