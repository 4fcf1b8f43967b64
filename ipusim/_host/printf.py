"""Implements C's printf over bytes that lie in a tile."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Callable
from fractions import Fraction

_CONVERSION = (
    rb"%([-+ #0]*)(\*|\d{1,9})?(?:\.(\*|\d{0,9}))?(hh|h|ll|[ljztL])?([diuoxXeEfFgGaAcsp%])"
)
_MAX_WIDTH = 1024
_INTEGER_BITS = {b"hh": 8, b"h": 16, b"ll": 64, b"j": 64}


def format_printf(
    template: bytes, argument: Callable[[int], bytes], string_at: Callable[[int], bytes]
) -> bytes:
    """Formats as C does. `argument(size)` takes the next argument off the stack."""

    def integer(bits: int, *, signed: bool) -> int:
        return int.from_bytes(argument(max(bits // 8, 4))[: bits // 8], "little", signed=signed)

    def number(text: bytes) -> int:
        return integer(32, signed=True) if text == b"*" else int(text or 0)

    def convert(found: re.Match[bytes]) -> bytes:
        flags, letter = found[1].decode(), found[5].decode()
        if letter == "%":
            return b"%"
        width = number(found[2] or b"")
        if width < 0:
            flags += "-"
        width = min(abs(width), _MAX_WIDTH)
        precision = -1 if found[3] is None else min(number(found[3]), _MAX_WIDTH)
        if letter == "s":
            text = string_at(integer(32, signed=False))[: precision if precision >= 0 else None]
        elif letter == "c":
            text = argument(4)[:1]
        elif letter == "p":
            text = b"%#x" % integer(32, signed=False)
        elif letter in "diuoxX":
            value = integer(_INTEGER_BITS.get(found[4], 32), signed=letter in "di")
            text = _format_integer(value, letter, flags, width, precision).encode()
        else:
            (real,) = struct.unpack("<d", argument(8))
            text = _format_float(real, letter, flags, width, precision).encode()
        return text.ljust(width) if "-" in flags else text.rjust(width)

    return re.sub(_CONVERSION, convert, template)


def _format_integer(value: int, letter: str, flags: str, width: int, precision: int) -> str:
    digits = format(abs(value), letter if letter in "oxX" else "d").zfill(max(precision, 0))
    if precision == 0 and value == 0:
        digits = ""
    if value < 0:
        prefix = "-"
    elif letter in "di":
        prefix = next((sign for sign in "+ " if sign in flags), "")
    elif letter == "o":
        prefix = "0" if "#" in flags and not digits.startswith("0") else ""
    else:
        prefix = "0" + letter if "#" in flags and letter != "u" and value else ""
    if "0" in flags and "-" not in flags and precision < 0:
        digits = digits.zfill(width - len(prefix))
    return prefix + digits


def _format_float(value: float, letter: str, flags: str, width: int, precision: int) -> str:
    if math.isfinite(value) and letter not in "aA":
        return f"%{flags}{width or ''}{f'.{precision}' if precision >= 0 else ''}{letter}" % value
    sign = "-" if math.copysign(1, value) < 0 else next((s for s in "+ " if s in flags), "")
    if math.isfinite(value):
        digits = _hexadecimal(abs(value), precision, keeps_point="#" in flags)
        is_padded = "0" in flags and "-" not in flags
        text = f"{sign}0x{digits.zfill(width - len(sign) - 2 if is_padded else 0)}"
    else:
        text = sign + ("nan" if math.isnan(value) else "inf")
    return text.upper() if letter.isupper() else text


def _hexadecimal(value: float, precision: int, *, keeps_point: bool) -> str:
    """Returns what follows the "0x" of %a, rounded to nearest even."""
    whole, fraction, exponent = re.split("[.p]", value.hex()[2:])
    if precision < 0:
        fraction = fraction.rstrip("0")
    else:
        scaled = Fraction(int(whole + fraction, 16), 16 ** len(fraction)) * 16**precision
        digits = f"{round(scaled):0{precision + 1}x}"
        whole, fraction = digits[0], digits[1:]
    return f"{whole}{'.' if fraction or keeps_point else ''}{fraction}p{exponent}"
