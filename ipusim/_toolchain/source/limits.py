"""How much input the assembler takes. Each limit is far above any real program."""

from __future__ import annotations

from ipusim._toolchain.source.diagnostics import FatalAsmError

FILE_BYTES = 16 << 20
LINES = 2_000_000
LINE_CHARACTERS = 1 << 16
INCLUDE_DEPTH = 64
INCLUDES = 10_000
TEXT_CHARACTERS = 64 << 20  # of one unit, with its includes
LINE_TOKENS = 200_000  # that #define macros may make for one line
UNIT_TOKENS = 3_000_000
STATEMENTS = 1_000_000
# A few lines can ask for any amount of these, so they bound the time that a refusal takes.
EXPANDED_STATEMENTS = 500_000  # that macros and loops make
EXPANDED_CHARACTERS = 16 << 20
UNIT_TERMS = 1_000_000  # of all the expressions that are worked out
MACRO_CALLS = 50_000
MACRO_DEPTH = 100
MACRO_PARAMETERS = 256
STATEMENT_LABELS = 256
CONDITIONAL_DEPTH = 256
PARENTHESES = 256
EXPRESSION_TERMS = 10_000
SYMBOL_CHARACTERS = 4096
SECTIONS = 30_000
SECTION_BYTES = 2 << 20  # all that a tile can address
UNIT_BYTES = 8 << 20
ALIGNMENT = 1 << 20
OBJECT_BYTES = 32 << 20  # of an object or a .gp file, unpacked
ERRORS = 1000


def exceeded(what: str, limit: int, hint: str = "") -> FatalAsmError:
    """Returns the fatal error for input that goes past a limit."""
    message = f"{what} (the limit is {limit:,})"
    return FatalAsmError(f"{message}; {hint}" if hint else message, "limit")
