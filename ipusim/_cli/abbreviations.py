"""Keeps a released abbreviation working after a newer flag comes to share its letters."""

from __future__ import annotations

_FLAGS = {
    "run": {"--a": "--atol", "--i": "--in", "--pr": "--profile", "--se": "--seed"},
    "debug": {"--c": "--command", "--co": "--command", "--com": "--command", "--i": "--in"},
}


def expand_abbreviations(command: str, words: list[str]) -> list[str]:
    """Spells out the flags that argparse would find ambiguous. Words after `--` are files."""
    flags = _FLAGS.get(command, {})
    end = words.index("--") if "--" in words else len(words)
    parts = (word.partition("=") for word in words[:end])
    return [flags.get(name, name) + equals + value for name, equals, value in parts] + words[end:]
