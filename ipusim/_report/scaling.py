"""The result of a size sweep as JSON."""

from __future__ import annotations

from typing import Any

from ipusim._records.scaling import Scaling
from ipusim._report.run import JSON_VERSION


def scaling_json(scaling: Scaling) -> dict[str, Any]:
    points = zip(scaling.sizes, scaling.cycles, strict=True)
    return {
        "version": JSON_VERSION,
        "rows": [{"size": size, "cycles": taken} for size, taken in points],
        "fixed_cycles": scaling.fixed_cycles,
        "cycles_per_element": scaling.cycles_per_element,
        "worst_error": scaling.worst_error,
        "notes": list(scaling.notes),
    }
