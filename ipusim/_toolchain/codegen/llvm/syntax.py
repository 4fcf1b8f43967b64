"""The pieces that any line of LLVM's text is made of: names, attributes, types and constants."""

from __future__ import annotations

import re
import struct as packing
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

from ipusim._toolchain.codegen import types
from ipusim._toolchain.codegen.builder import Builder
from ipusim._toolchain.codegen.ir import (
    Aggregate,
    Const,
    Unsupported,
    Value,
    address_of,
    constant,
    float_constant,
    literal,
)
from ipusim._toolchain.codegen.types import I8, I32, Type

_Item = TypeVar("_Item")

_TOKEN = re.compile(r'[%@!$c]?"[^"]*"|[%@!#$]?[-+\w.$]+|\S')
_TYPE_START = re.compile(r"[%<{\[]|(i\d+|ptr|void|half|b?float|double|fp128|label|metadata)$")
_VALUE_START = re.compile(
    r'[-%@!<{\[\d,)]|c"|$|(true|false|null|undef|poison|zeroinitializer|splat|getelementptr'
    r"|inttoptr|ptrtoint|ptrtoaddr|bitcast|trunc|add|sub|xor|blockaddress)$"
)
_SCALARS = {
    "ptr": I32,
    "void": types.VOID,
    "half": types.F16,
    "float": types.F32,
    "double": types.F64,
}
_ZEROS = frozenset(("false", "null", "undef", "poison", "zeroinitializer"))
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}


def unquote(token: str) -> bytes:
    """Returns the bytes of a string, or of a name without its sigil."""
    text = token[token.index('"') + 1 : -1] if token.endswith('"') else token[1:]
    escaped = text.encode("utf-8", "surrogateescape")
    return re.sub(rb"\\(\\|\w\w)", lambda m: m[1] if m[1] == b"\\" else _byte(m[1]), escaped)


def unquote_text(token: str) -> str:
    return unquote(token).decode("utf-8", "surrogateescape")


def _byte(digits: bytes) -> bytes:
    return bytes([int(digits, 16)])


class Attributes(NamedTuple):
    """The keywords before a type or a value."""

    words: frozenset[str]
    align: int
    by_value: Type | None  # The type of an argument that is copied for the callee.


class Names:
    """What a module's named types and global names stand for."""

    def __init__(self, type_texts: Mapping[str, str], symbols: Mapping[str, str]) -> None:
        self._type_texts, self._symbols = type_texts, symbols
        self._types = dict(_SCALARS)

    def type(self, name: str) -> Type:
        if name not in self._types:
            if name in self._type_texts:
                self._types[name] = Line(self._type_texts[name], self).type()
            elif re.fullmatch(r"i\d+", name):
                self._types[name] = types.integer(int(name[1:]))
            else:
                raise Unsupported(f"the type {name} is not supported")
        return self._types[name]

    def symbol(self, name: str) -> str:
        return self._symbols[name]


class Line:
    """Takes tokens from the start of one line."""

    def __init__(self, text: str, names: Names) -> None:
        self._tokens = ["", *reversed(_TOKEN.findall(text))]
        self._names = names

    @property
    def next(self) -> str:
        """The token that `take` would give. It is empty at the end of the line."""
        return self._tokens[-1]

    def take(self) -> str:
        return self._tokens.pop()

    def accept(self, token: str) -> bool:
        found = self._tokens[-1] == token
        if found:
            self._tokens.pop()
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise Unsupported(f"cannot read clang's output: '{self.next}' stands for '{token}'")

    def after(self, keyword: str) -> str:
        """Returns the token that follows a keyword in the rest of the line, or nothing."""
        return self._tokens[self._tokens.index(keyword) - 1] if keyword in self._tokens else ""

    def bracketed(self, read: Callable[[], _Item]) -> list[_Item]:
        """Reads a list that has commas between its items and brackets around them."""
        closer, items = _CLOSERS[self.take()], []
        while not self.accept(closer):
            items.append(read())
            self.accept(",")
        return items

    def skip_brackets(self) -> None:
        self.bracketed(lambda: self.skip_brackets() if self.next in _CLOSERS else self.take())

    def is_at_type(self) -> bool:
        return bool(_TYPE_START.match(self.next))

    def keywords_before_type(self) -> Attributes:
        return self._attributes(_TYPE_START)

    def keywords_before_value(self) -> Attributes:
        return self._attributes(_VALUE_START)

    def _attributes(self, end: re.Pattern[str]) -> Attributes:
        words, align, by_value = [], 1, None
        while not end.match(self.next):
            words.append(word := self.take())
            if word == "align":
                align = int(self.take())
            elif word == "byval":
                (by_value,) = self.bracketed(self.type)
            elif self.next == "(":
                self.skip_brackets()
        return Attributes(frozenset(words), align, by_value)

    def type(self) -> Type:
        if self.next == "{":
            return types.struct(tuple(self.bracketed(self.type)))
        token = self.take()
        if token not in ("<", "["):
            return self._names.type(token)
        if self.next == "{":
            made = types.struct(tuple(self.bracketed(self.type)), packed=True)
        else:
            count = int(self.take())
            self.expect("x")
            made = (types.vector if token == "<" else types.array)(count, self.type())
        self.expect(_CLOSERS[token])
        return made

    def typed_constant(self) -> Const | Aggregate:
        return self.constant(self.type())

    def constant(self, type: Type) -> Const | Aggregate:
        token = self.next
        if token == "<" and type.kind == "struct":
            self.take()
            packed = self.constant(type)
            self.expect(">")
            return packed
        if token in _CLOSERS:
            return Aggregate(type, tuple(self.bracketed(self.typed_constant)))
        self.take()
        if token in _ZEROS or token == "true":
            return Const(type, int(token == "true"))
        if token[0] == "@":
            return address_of(self._names.symbol(token))
        if token.startswith('c"'):
            return Aggregate(type, tuple(Const(I8, byte) for byte in unquote(token)))
        if token == "splat":
            return Aggregate(type, tuple(self.bracketed(self.typed_constant)) * type.count)
        if token[0].isalpha():
            return self._expression(token, type)
        return constant(type, int(token)) if type.kind == "int" else _float(type, token)

    def element_address(self, builder: Builder, read: Callable[[], Value]) -> Value:
        """Reads the operands of a `getelementptr`, and returns the address that they give."""
        outer = types.array(0, self.type())
        self.expect(",")
        address, offset = read(), 0
        while self.accept(","):
            index = builder.resize(read(), I32, signed=True)
            if isinstance(index, Const) and not index.symbol:
                outer, step = outer.member(index.signed)
                offset += step
            else:
                outer, step = outer.member(1)
                address = builder.op("add", address, builder.op("mul", index, step))
        return builder.op("add", address, offset)

    def _expression(self, op: str, type: Type) -> Const:
        """Reads a constant expression, which the linker must be able to work out."""
        while self.next != "(":
            if self.take() == "inrange":
                self.skip_brackets()
        self.take()
        value: Value | None = None
        if op == "getelementptr":
            value = self.element_address(Builder(), self.typed_constant)
        elif op != "blockaddress":
            first = self.typed_constant()
            if self.accept(","):
                value = Builder().op(op, first, self.typed_constant())
            elif isinstance(first, Const) and (type.bits >= 32 or literal(first) is not None):
                self.expect("to")
                value = Const(self.type(), first.bits & type.ones, first.symbol)
        if not isinstance(value, Const):
            what = "the address of a label" if op == "blockaddress" else f"a constant '{op}'"
            raise Unsupported(f"{what} cannot be worked out when the program is linked")
        self.expect(")")
        return value


def _float(type: Type, token: str) -> Const:
    """Reads a decimal, the bits of a half after `0xH`, or the bits of an equal double."""
    if token.startswith("0xH"):
        return Const(type, int(token[3:], 16))
    if not token.startswith("0x"):
        return float_constant(type, float(token))
    bits = int(token, 16)
    if type is types.F64:
        return Const(type, bits)
    if bits >> 52 & 0x7FF == 0x7FF:
        # The host's conversion would make a signalling NaN quiet.
        return Const(type, bits >> 63 << 31 | bits >> 29 & 0x7FFFFFFF)
    return float_constant(type, packing.unpack("<d", bits.to_bytes(8, "little"))[0])
