"""Prints what `ipusim check` and `ipusim analyze` found."""

from __future__ import annotations

import json
from collections.abc import Sequence

from ipusim._base.text import counted

JSON_VERSION = 1


def print_findings(texts: Sequence[str], severities: Sequence[str]) -> None:
    counts = {name: severities.count(name) for name in ("error", "warning")}
    totals = [counted(count, name) for name, count in counts.items() if count]
    print(*texts, ", ".join(totals) or "No findings.", sep="\n")


def print_json(**members: object) -> None:

    print(json.dumps({"version": JSON_VERSION, **members}, indent=2))
