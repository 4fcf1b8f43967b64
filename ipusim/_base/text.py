"""Turns users' files into text, and makes users' text safe to show."""

from __future__ import annotations

import json


def decode_text(data: bytes, errors: str = "replace") -> str:
    """Decodes UTF-8, UTF-16 or UTF-32, with or without a byte-order mark.

    No 8-bit code page is guessed: `errors` says what becomes of such bytes, as in `bytes.decode`.
    """
    return data.decode(json.detect_encoding(data), errors)


def printable(text: str, keep: str = "") -> str:
    """Writes each character that a terminal would obey or hide as its escape, such as `\\x1b`.

    The characters in `keep` stay as they are. Any other tab becomes a space.
    """
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() or char in keep else _escape(char) for char in text)


def _escape(char: str) -> str:
    return " " if char == "\t" else ascii(char)[1:-1]
