"""Writes the headers that follow from the instruction table and from the target."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from ipusim._base.target import Target
from ipusim._encoding import Form, Operand, control_registers, forms
from ipusim._toolchain.source.predefined import header_macros

# A mnemonic such as f16v4add starts with the format and the lanes of its operands.
_TYPED = r"f(8|16|32)(?:v\d)?(.+)"
_TYPES = {
    "unsigned": {1: "unsigned", 2: "unsigned long long"},
    "half": {1: "__ipu_half2", 2: "__ipu_half4", 4: "__ipu_half8"},
    "float": {1: "float", 2: "__ipu_float2", 4: "__ipu_float4"},
}
# These name, by their letters, the operands whose format is not the one that the mnemonic gives.
_OTHER_FORMAT = {"sum": "d", "tof32": "d", "tof16": "d", "f16v4rmask": "t"}
# These builtins differ from their instructions in order or type, so the headers declare them.
_BY_HAND = ("axpy", "class")
_HALF_RESULTS = ("f16v2maxc",)
_INTEGER_MNEMONICS = r"(?:bitrev|roll|shuf|sort|swap)8.*|(?:roll|sort4x)16.*|cms|popc|urand.*"
_OTHER_MNEMONICS = r"roll32|sort4x32.*|ld\d+putcs"
# <ipu_vector_math> has functions of these names, for more types than the instructions take.
_MATHS = ("exp", "exp2", "log2", "sqrt", "tanh")


class _Builtin(NamedTuple):
    mnemonic: str
    short_name: str  # the mnemonic without its format and lanes; empty if it has none
    result: str
    parameters: tuple[str, ...]
    is_pure: bool

    def declaration(self, name: str) -> str:
        """Declares a function whose label tells the back end which instruction it is."""
        signature = f"{self.result} __builtin_ipu_{name}({', '.join(self.parameters) or 'void'})"
        purity = " __attribute__((const))" if self.is_pure else ""
        return f'{signature} __asm__("ipu.{self.mnemonic}"){purity};'


@cache
def generated_headers(target: Target) -> dict[str, str]:
    """Returns the text of each header that is made for a target, by its name."""
    builtins = _builtins()
    registers = control_registers(target.architecture)
    numbers = [f"enum {{ __ipu_{name} = {each.number} }};" for name, each in registers.items()]
    # Overloads must differ in their parameters, which leaves out the likes of f32v2grand.
    overloads = {(b.short_name, b.parameters): b for b in builtins if b.short_name and b.parameters}
    names = [name for name, _ in overloads] + [b.mnemonic for b in builtins if not b.short_name]
    return {
        "target_constants.h": _lines(
            _constant(name, macro.body) for name, macro in header_macros(target).items()
        ),
        "instruction_builtins.h": _lines(
            numbers + [b.declaration(b.mnemonic) for b in builtins if b.short_name not in _BY_HAND]
        ),
        "overloaded_builtins.h": _lines(
            b.declaration(b.short_name) for b in overloads.values() if b.short_name not in _BY_HAND
        ),
        "intrinsic_names.h": _lines(
            f"__IPUSIM_INTRINSIC({name}, {name})"
            for name in dict.fromkeys(names)
            if name not in (*_MATHS, "class", "int")
        ),
    }


def _constant(name: str, value: str) -> str:
    # PopLibs names operands of inline assembly after these flags, which rules out macros.
    if name.startswith(("TAMP_", "TSLIC_")):
        return f"enum {{ {name} = {value} }};"
    return f"#define {name} {value}"


def _lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _builtins() -> list[_Builtin]:
    """Describes the first form of each instruction that has a builtin, on any architecture."""
    builtins: dict[str, _Builtin] = {}
    pattern = re.compile(f"{_TYPED}|{_INTEGER_MNEMONICS}|{_OTHER_MNEMONICS}")
    for form in forms():
        if form.mnemonic not in builtins and pattern.fullmatch(form.mnemonic):
            builtins[form.mnemonic] = _describe(form)
    return list(builtins.values())


def _describe(form: Form) -> _Builtin:
    typed = re.fullmatch(_TYPED, form.mnemonic)
    short_name = typed[2] if typed else ""
    singles = _single_operands(form, typed[1] if typed else "", short_name)

    def type_of(operand: Operand) -> str:
        if not operand.words:
            return "unsigned"
        if re.fullmatch(_INTEGER_MNEMONICS, form.mnemonic):
            return _TYPES["unsigned"][operand.words]
        return _TYPES["float" if operand.letter in singles else "half"][operand.words]

    results = [type_of(operand) for operand in form.operands if operand.writes]
    result = "half" if form.mnemonic in _HALF_RESULTS else "".join(results) or "void"
    parameters = tuple(type_of(operand) for operand in form.operands if operand.reads)
    # Stochastic rounding does not keep an ordinary addition in its place, either.
    is_pure = bool(results) and set(form.state) <= {"noise"}
    return _Builtin(form.mnemonic, short_name, result, parameters, is_pure)


def _single_operands(form: Form, bits: str, short_name: str) -> set[str]:
    """Returns the letters of the operands that hold singles rather than halves."""
    if form.flow.startswith("sums"):
        return set(form.flow.partition(":")[2])
    others = set(_OTHER_FORMAT.get(form.mnemonic) or _OTHER_FORMAT.get(short_name, ""))
    if bits in ("", "32"):
        return {operand.letter for operand in form.operands} - others
    return others if bits == "16" else set()
