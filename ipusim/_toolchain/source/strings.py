"""Quoted text, and splitting that leaves it whole."""

from __future__ import annotations

import re

from ipusim._toolchain.source.diagnostics import UNDECODED, AsmError, quoted
from ipusim._toolchain.source.text import CHARACTER, STRING

_ESCAPES = {b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t"}


def split_commas(text: str) -> list[str]:
    """Splits a statement's operands at the commas outside quotes, and strips each."""
    if '"' not in text and "'" not in text:
        return [part.strip() for part in text.split(",")] if text else []
    marks = re.finditer(f"{STRING}?|{CHARACTER}|,", text)
    commas = [-1, *(mark.start() for mark in marks if mark.group() == ","), len(text)]
    return [text[start + 1 : end].strip() for start, end in zip(commas, commas[1:], strict=False)]


def string_bytes(text: str) -> bytes:
    """Returns the data that a quoted string stands for: UTF-8, whatever the file's encoding."""
    if UNDECODED in text:
        message = f"cannot tell which character {UNDECODED} is in {quoted(text)}"
        raise AsmError(message, "encoding", near=UNDECODED)
    return _unquote(text)


def string_text(text: str) -> str:
    """Returns the name or message that a quoted string stands for."""
    return _unquote(text).decode("utf-8", "replace")


def _unquote(text: str) -> bytes:
    if not re.fullmatch(STRING, text) and text != '"""':
        raise AsmError(f"expected a string in double quotes, not {quoted(text)}", near=text)
    escape = rb"\\([0-7]{1,3}|[xX][0-9a-fA-F]+|.)"
    return re.sub(escape, _unescape, text[1:-1].encode("utf-8", "replace"))


def _unescape(found: re.Match[bytes]) -> bytes:
    code = found.group(1)
    if code[0] in b"01234567":
        return bytes([int(code, 8) & 0xFF])
    if len(code) > 1:
        return bytes([int(code[1:][-2:], 16)])
    return _ESCAPES.get(code, code)
