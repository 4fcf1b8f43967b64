"""Turns users' files into text, makes users' text safe to show, and words messages."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import TextIO

# These bound the search for a near name, whose cost is quadratic in the length of each candidate.
_LONGEST_MISSPELLING = 200
_MOST_CANDIDATES = 2000


def encoding_of(data: bytes) -> str:
    """Names the form of Unicode that a file is in: UTF-8, unless its first bytes say otherwise."""
    return json.detect_encoding(data)


def decode_text(data: bytes, errors: str = "replace") -> str:
    """Decodes UTF-8, UTF-16 or UTF-32, with or without a byte-order mark.

    No 8-bit code page is guessed: `errors` says what becomes of such bytes, as in `bytes.decode`.
    """
    return data.decode(encoding_of(data), errors)


def printable(text: str, keep: str = "") -> str:
    """Writes each character that a terminal would obey or hide as its escape, such as `\\x1b`.

    The characters in `keep` stay as they are. Any other tab becomes a space.
    """
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() or char in keep else _escape(char) for char in text)


def _escape(char: str) -> str:
    return " " if char == "\t" else ascii(char)[1:-1]


def write_escaped(stream: TextIO, text: str) -> None:
    """Writes text to a stream, with an escape for each character that its encoding lacks."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    stream.write(text.encode(encoding, "backslashreplace").decode(encoding))


def counted(count: int, noun: str, plural: str = "") -> str:
    """Returns a count with its noun, such as "1 tile" or "1,472 tiles"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {plural or noun + 's'}"


def suggestion(word: str, known: Iterable[str]) -> str:
    """Returns "; did you mean NAME?" for the nearest known name, or "" if none is near."""
    import difflib

    if len(word) > _LONGEST_MISSPELLING:
        return ""
    slack = 1 + len(word) // 4
    candidates = [name for name in known if name != word and abs(len(name) - len(word)) <= slack]
    near = difflib.get_close_matches(word, candidates[:_MOST_CANDIDATES], cutoff=0.65)
    if not near:
        return ""
    # A name of the same letters is the likeliest: `ad` is `add`, not `and`.
    likeliest = next((name for name in near if set(name) == set(word)), near[0])
    return f"; did you mean {likeliest}?"
