"""C++ vertex names, as the symbols that popc gives them."""

from __future__ import annotations

import re

CODELET_PREFIX = "__runCodelet_"


def mangle(class_name: str) -> str:
    """The entry symbol of a vertex class such as `popops::Fill<float>`."""
    name = re.sub(r" ?(::|[<>,]) ?", r"\1", " ".join(class_name.split())).removeprefix("::")
    name = re.sub(r"\bunsigned\b(?! \w)", "unsigned int", name)
    for old, new in (("_", "___"), ("::", "__"), ("<", "___"), (",", "_"), (" ", "_"), (">", "")):
        name = name.replace(old, new)
    return CODELET_PREFIX + name


def spellings(entry: str) -> tuple[str, ...]:
    """The symbols that a user may mean by `entry`, the likeliest first."""
    return entry, mangle(entry), CODELET_PREFIX + entry
