"""Works out which of the sanitizer's causes the user has silenced at each word of code."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from ipusim._base.errors import UsageError
from ipusim._base.text import suggestion
from ipusim._encoding import BUNDLE_BIT
from ipusim._machine.watch import CAUSE_BITS
from ipusim._toolchain import CODELET_PREFIX, Image


def silenced_causes(image: Image, ignore: Sequence[str]) -> np.ndarray:
    """Returns a mask of CAUSE_BITS for each word of code, from comments and from `ignore=`.

    Each of `ignore` is a cause, or a cause, a colon and a pattern for the names of functions.
    """
    masks = np.zeros((image.code_end - image.base) // 4 + 1, np.uint16)
    _add_comments(masks, image)
    for entry in ignore:
        cause, _, pattern = entry.partition(":")
        if (rule := cause.strip().replace("_", "-")) not in CAUSE_BITS:
            causes = [name.replace("-", "_") for name in CAUSE_BITS]
            hint = suggestion(cause, causes) or f"; it has {', '.join(causes)}"
            raise UsageError(f"the sanitizer has no cause {cause!r}{hint}")
        words = _words_of(image, pattern.strip()) if pattern else slice(None)
        masks[words] |= CAUSE_BITS[rule]
    return masks


def _add_comments(masks: np.ndarray, image: Image) -> None:
    annotated = [p for p in image.sections if p.unit.annotated and not p.is_runtime]
    # Importing the checker is slow, and our own launchers' comments are only for it.
    annotated = [p for p in annotated if not p.section.name.startswith(".text.__ipusim_")]
    if not annotated:
        return
    from ipusim._check.suppressions import EVERY_RULE, Suppressions

    def mask_of(rules: set[str]) -> int:
        return sum(bit for name, bit in CAUSE_BITS.items() if name in rules or EVERY_RULE in rules)

    comments = Suppressions({f: text for p in annotated for f, text in p.unit.annotated.items()})
    for placed in annotated:
        first, is_aux = (placed.address - image.base) // 4, False
        for offset, origin in placed.section.code.items():
            # The core knows a bundle by the address of its first half.
            masks[first + offset // 4 - is_aux] |= mask_of(comments.rules_at(origin.location))
            is_aux = bool(placed.section.word(offset) & BUNDLE_BIT) and not is_aux


def _words_of(image: Image, pattern: str) -> list[int]:
    """Returns the words of code in the functions that match a pattern."""
    patterns = (pattern, CODELET_PREFIX + pattern)
    return [
        (address - image.base) // 4
        for address in range(image.base, image.code_end, 4)
        if (info := image.locate(address)) and any(fnmatchcase(info.function, p) for p in patterns)
    ]
