"""Turns a file's text into logical lines: line ends, continuations and comments."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ipusim._toolchain.source import limits
from ipusim._toolchain.source.diagnostics import Diagnostic, FatalAsmError, SourceLocation

STRING = r'"(?:[^"\\]|\\.)*"'
CHARACTER = r"'(?:[^'\\]|\\[^']{1,3}|\\')'"

# A quote that nothing closes takes the rest of the line, so that no line is scanned twice.
_COMMENT_OR_STRING = re.compile(rf"{STRING}?|{CHARACTER}|//|/\*|#")
_DIRECTIVE = re.compile(
    r"\s*(define|undef|include|if|ifdef|ifndef|elif|elifdef|elifndef|else|endif"
    r"|error|warning|pragma)\b"
)
# The comments of a compiler that are long enough for a web page or an e-mail to wrap them.
_LONG_COMMENT = (
    r"\d+-byte (Folded )?(Spill|Reload)"
    r"|=> ?This (Inner )?Loop Header: Depth=\d+"
    r"|in Loop: Header=\w+ Depth=\d+"
    r"|(Parent|Child) Loop \w+ Depth[= ]\d+"
)


def read_bytes(path: str) -> bytes:
    """Reads a source file. Raises OSError, or FatalAsmError if the file is too long."""
    with open(path, "rb") as file:
        data = file.read(1 << 16)
        if len(data) == 1 << 16:
            data += file.read(limits.FILE_BYTES)
    if len(data) > limits.FILE_BYTES:
        raise limits.exceeded("the file has too many bytes", limits.FILE_BYTES)
    return data


class Lines:
    """Iterates over the lines of one file, with continuations joined and comments blanked."""

    def __init__(
        self, text: str, file: str, parent: SourceLocation | None, diagnostics: list[Diagnostic]
    ) -> None:
        text = text.replace("\ufeff", "").rstrip("\x1a\0")
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        self._physical = text.split("\n", limits.LINES)
        self._next = 0
        self._file, self._parent, self._diagnostics = file, parent, diagnostics
        self.location = SourceLocation(file, 1, 1, "", parent)  # of the line being read

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        """Returns the next line that is not blank.

        A directive keeps its `#`, for the preprocessor.
        """
        if len(self._physical) > limits.LINES:
            raise limits.exceeded("the file has too many lines", limits.LINES)
        while self._next < len(self._physical):
            if not self._physical[self._next]:
                self._next += 1
                continue
            self._begin_line()
            line = self._take()
            if "\x1b" in line:
                line = re.sub(rf"({STRING}?)|\x1b\[[0-9;]*m", r"\1", line)  # a terminal's colours
            if "/" in line or "#" in line:
                line = self._without_comments(line)
            if line and not line.isspace():
                if not line.isascii() and '"' not in line:
                    line = re.sub(r"[\s\u200b-\u200d\u2060]", " ", line)
                return line
        raise StopIteration

    def _begin_line(self) -> None:
        self.location = SourceLocation(
            self._file, self._next + 1, 1, self._physical[self._next], self._parent
        )

    def _take(self) -> str:
        line = self._physical[self._next].rstrip()
        self._next += 1
        while line.endswith("\\") and len(line) <= limits.LINE_CHARACTERS:
            line = line[:-1]
            if self._next < len(self._physical):
                line += self._physical[self._next].rstrip()
                self._next += 1
        if len(line) > limits.LINE_CHARACTERS:
            raise limits.exceeded("the line has too many characters", limits.LINE_CHARACTERS)
        if "\0" in line:
            raise FatalAsmError("this is not a text file, an ELF object or a .gp file", "encoding")
        return line

    def _without_comments(self, line: str) -> str:
        kept, position, is_directive = "", 0, False
        while found := _COMMENT_OR_STRING.search(line, position):
            token = found.group()
            kept += line[position : found.start()]
            position = found.end()
            if token == "#" and not is_directive:
                if kept.strip() or not _DIRECTIVE.match(line, position):
                    self._skip_wrapped(line[position:])
                    return kept
                is_directive = True
            if token == "//":
                return kept
            if token != "/*":
                kept += token
                continue
            start, opened = found.start(), self.location._replace(column=len(kept) + 1)
            while (end := line.find("*/", position)) < 0:
                if self._next == len(self._physical):
                    self.location = opened
                    raise FatalAsmError("this comment has no closing */")
                if not kept.strip():
                    kept = ""
                    self._begin_line()
                line, start, position = self._take(), 0, 0
            position = end + 2
            kept += " " * (position - start)
            if len(kept) > limits.LINE_CHARACTERS:
                raise limits.exceeded("the line has too many characters", limits.LINE_CHARACTERS)
        return kept + line[position:]

    def _skip_wrapped(self, comment: str) -> None:
        """Skips the next line if it is the wrapped remainder of a compiler's comment."""
        comment = " ".join(comment.split())
        if not comment or not (comment[0] in "=0123456789" or "Loop" in comment):
            return
        for index in range(self._next, min(self._next + 3, len(self._physical))):
            line = self._physical[index]
            if tail := line.strip():
                if re.fullmatch(_LONG_COMMENT, f"{comment} {tail}"):
                    location = SourceLocation(
                        self._file, index + 1, line.find(tail) + 1, line, self._parent
                    )
                    message = "this line was read as the end of the comment above it"
                    self._diagnostics.append(
                        Diagnostic(location, "warning", "wrapped-comment", message)
                    )
                    self._next = index + 1
                return
