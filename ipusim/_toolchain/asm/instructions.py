"""Chooses the form that a written instruction means, and encodes it."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from ipusim._base.target import NEWEST
from ipusim._base.text import suggestion
from ipusim._encoding import Form, Operand, control_registers
from ipusim._encoding.aliases import LOAD_CONSTANT, Spelling, mnemonics, spellings
from ipusim._encoding.instruction import deposit
from ipusim._toolchain.asm.registers import IMMEDIATE, NAMES, OperandShape, parse_register, shape_of
from ipusim._toolchain.asm.scope import Scope
from ipusim._toolchain.source.diagnostics import AsmError, quoted
from ipusim._toolchain.source.expressions import Postfix
from ipusim._toolchain.source.strings import split_commas

_HINTS = {
    "mov": "only memory carries a value from $m to $a; setzi and ldconst load a number",
    "st32": "stm32 stores an $m register at a register offset",
    "st32step": "stm32step stores an $m register with a register stride",
    "bri": "br branches to an address in a register",
    "br": "bri branches to a label",
}


class Encoded(NamedTuple):
    form: Form
    word: int
    unresolved: Postfix | None = None  # the last operand, if it is not known yet


class Encoder:
    """Encodes the instructions of one unit."""

    def __init__(self, scope: Scope) -> None:
        self.checks_operands = True
        self._scope = scope
        self._seen: dict[tuple[str, str], Encoded] = {}  # those that name no symbol

    def encode(self, mnemonic: str, operands: str) -> Encoded:
        encoded = self._seen.get((mnemonic, operands)) or self._encode(mnemonic, operands)
        needed, scope = encoded.form.context, self._scope
        if needed != "both" and needed != scope.context and scope.checks_context:
            what = (
                f"this form of {mnemonic}" if _has_form_for(mnemonic, scope.context) else mnemonic
            )
            message = f"{what} is for {needed} code only, and this is {scope.context} code"
            raise AsmError(message, "context", notes=[f"put .{needed} before {needed} code"])
        return encoded

    def filler(self, *, aux: bool) -> Encoded:
        """Returns the no-op of one of the pipelines, whatever the context."""
        return self._encode("fnop" if aux else "nop", "")

    def load_constant(self, operands: str) -> list[Encoded]:
        """Expands an ldconst to its one or two instructions."""
        texts = split_commas(operands)
        register = parse_register(texts[0]) if len(texts) == 2 else None
        if register is None or register[0] != OperandShape(register[0].file, 1):
            raise AsmError(f"{LOAD_CONSTANT} takes one register and a number", "operands")
        value = self._scope.constant(texts[1], f"the value of {LOAD_CONSTANT}")
        if not -(1 << 31) <= value < 1 << 32:
            raise AsmError(f"{value:#x} does not fit in 32 bits", "range", near=texts[1])
        steps = [self.encode("setzi", f"{texts[0]}, {value & 0xFFFFF}")]
        if top := value & 0xFFF00000:
            steps.append(self.encode("or", f"{texts[0]}, {texts[0]}, {top}"))
        return steps

    def _encode(self, mnemonic: str, operands: str) -> Encoded:
        texts = split_commas(operands)
        written = [parse_register(text) or (IMMEDIATE, 0) for text in texts]
        shapes = tuple([shape for shape, _ in written])
        choices = _choices(mnemonic, self._scope.architecture).get(shapes)
        if choices is None and mnemonic.startswith(("ld", "st")) and "$azero" in texts[1:]:
            # Graphcore's assembler takes any register in an address, and real code does this.
            corrected = ["$mzero" if text == "$azero" else text for text in texts[1:]]
            return self._encode(mnemonic, ", ".join([texts[0], *corrected]))
        if choices is None:
            raise _mismatch(mnemonic, texts, shapes, self._scope.architecture)
        values: list[int] = []
        unresolved, is_plain = None, self.checks_operands
        for text, (shape, number) in zip(texts, written, strict=True):
            if shape is not IMMEDIATE:
                values.append(number if shape.words == 1 else self._aligned(text, shape, number))
            elif isinstance(value := self._scope.parse(text), int):
                values.append(value)
            else:
                is_last = len(values) == len(texts) - 1
                choices, value = self._symbolic(text, choices, is_last)
                unresolved, is_plain = None if isinstance(value, int) else value, False
                values.append(value if isinstance(value, int) else 0)
        encoded = self._first_that_fits(choices, values, texts, unresolved)
        if is_plain:
            self._seen[mnemonic, operands] = encoded
        return encoded

    def _symbolic(
        self, text: str, choices: list[Spelling], is_last: bool
    ) -> tuple[list[Spelling], int | Postfix]:
        """Evaluates an operand that names a symbol, and keeps the choices that can hold it."""
        value = self._scope.bind(text)
        if isinstance(value, int):
            # A symbol in `run` is an address, even when its value is known.
            return choices, (value,) if choices[0].form.reloc == "RUN" else value
        relocatable = [choice for choice in choices if is_last and choice.form.reloc]
        if text[0] == "$" and not relocatable:
            raise _unknown_register(text)
        if not relocatable:
            raise self._scope.not_constant(value, f"this operand of {choices[0].mnemonic}")
        return relocatable, value

    def _aligned(self, text: str, shape: OperandShape, number: int) -> int:
        if number % shape.words and self.checks_operands:
            if shape.words == 2:
                rule = "a pair starts at an even register"
            else:
                rule = "a quad starts at a multiple of 4"
            raise AsmError(f"{quoted(text)} is misaligned: {rule}", "register", near=text)
        return number - number % shape.words

    def _first_that_fits(
        self,
        choices: list[Spelling],
        values: list[int],
        texts: list[str],
        unresolved: Postfix | None,
    ) -> Encoded:
        out_of_range: list[tuple[int, Operand, int]] = []
        for _, form, slots in choices:
            word = form.match
            for operand, (index, given) in zip(form.operands, slots, strict=True):
                if index is not None and not operand.words:
                    is_unchecked = operand.letter == "j" and not self.checks_operands
                    if not is_unchecked and not _fits(operand, values[index], given):
                        out_of_range.append((index, operand, given))
                        break
                word |= deposit(operand, given if index is None else given * values[index])
            else:
                return Encoded(form, word, unresolved)
        index = out_of_range[0][0]
        ranges = " or ".join(_range(operand, sign) for _, operand, sign in out_of_range)
        value = f"{values[index]:#x}" if "0x" in texts[index] else values[index]
        message = f"{value} is out of range: this operand of {choices[0].mnemonic} takes {ranges}"
        notes = []
        if out_of_range[0][1].letter == "i" and not choices[0].form.role:
            notes.append("ldconst loads any 32-bit number into a register")
        raise AsmError(message, "range", near=texts[index], operand=index, notes=notes)


@cache
def known_mnemonics() -> frozenset[str]:
    return frozenset(mnemonics())


def usable_mnemonics(architecture: str) -> list[str]:
    """Lists the mnemonics that are worth suggesting: those that the architecture has."""
    return [name for name in mnemonics() if name == LOAD_CONSTANT or _choices(name, architecture)]


@cache
def _choices(mnemonic: str, architecture: str) -> dict[tuple[OperandShape, ...], list[Spelling]]:
    """Groups a mnemonic's spellings by operand shapes.

    Where two fit, the signed or high immediate comes first.
    """
    table: dict[tuple[OperandShape, ...], list[Spelling]] = {}
    for spelling in spellings(mnemonic):
        if spelling.form.exists_on(architecture):
            table.setdefault(tuple(map(shape_of, spelling.written)), []).append(spelling)
    for choices in table.values():
        choices.sort(key=lambda choice: any(o.kind == "u" for o in choice.form.operands))
    return table


def _has_form_for(mnemonic: str, context: str) -> bool:
    return any(spelling.form.context in (context, "both") for spelling in spellings(mnemonic))


def _bounds(operand: Operand, sign: int) -> tuple[int, int]:
    top = (1 << len(operand.bits)) - 1
    if operand.kind == "hi":
        return -(1 << 31), (1 << 32) - 1
    if operand.kind != "s":
        return 0, top
    # An alias that negates its operand cannot take the most negative value.
    highest = top // 2
    return (-highest - 1 if sign > 0 else -highest), highest


def _fits(operand: Operand, value: int, sign: int) -> bool:
    low, high = _bounds(operand, sign)
    return low <= value <= high and not (operand.kind == "hi" and value & 0xFFFFF)


def _range(operand: Operand, sign: int) -> str:
    if operand.kind == "hi":
        return "a 32-bit number whose low 20 bits are 0"
    low, high = _bounds(operand, sign)
    if operand.letter == "j":
        return f"a label, or a word address from {low} to {high}"
    return f"{low} to {high}"


def _unknown_register(text: str) -> AsmError:
    known = [f"${name}" for name in (*NAMES, *control_registers())]
    same = [name for name in known if name.lower() == text.lower()]
    hint = f"; did you mean {same[0]}?" if same else suggestion(text, known)
    message = f"{quoted(text)} is not a register{hint or '; is its #define missing?'}"
    return AsmError(message, "register", near=text)


def _mismatch(
    mnemonic: str, texts: list[str], shapes: tuple[OperandShape, ...], architecture: str
) -> AsmError:
    """Makes the error that says why no form fits, and lists the forms that exist."""
    usable = _choices(mnemonic, architecture)
    later = _choices(mnemonic, NEWEST)
    if shapes in later or not usable:
        since = (later.get(shapes) or next(iter(later.values())))[0].form.since
        what = f"this form of {mnemonic}" if usable else mnemonic
        message = f"{what} needs {since} but the target is {architecture}"
        return AsmError(message, "architecture")
    for text, shape in zip(texts, shapes, strict=True):
        if shape is IMMEDIATE and text[:1] == "$" and text[1:] not in control_registers():
            return _unknown_register(text)
        if shape is IMMEDIATE and text in NAMES:
            return AsmError(f"a register starts with $: ${text}", "register", near=text)
    notes = [f"the forms of {mnemonic} are:"]
    notes += [f"  {choice.syntax}" for choices in usable.values() for choice in choices]
    if mnemonic in _HINTS:
        notes.append(_HINTS[mnemonic])
    alike = [other for other in usable if len(other) == len(shapes)]
    if not alike:
        counts = " or ".join(map(str, sorted({len(other) for other in usable})))
        message = f"{mnemonic} takes {counts} operands, not {len(shapes)}"
        return AsmError(message.replace(" 1 operands", " 1 operand"), "operands", notes=notes)

    def differences(other: tuple[OperandShape, ...]) -> list[int]:
        return [index for index, shape in enumerate(shapes) if shape != other[index]]

    nearest = min(alike, key=lambda other: (len(wrong := differences(other)), -wrong[0]))
    index = differences(nearest)[0]
    message = f"operand {index + 1} of {mnemonic} {_requirement(nearest[index], shapes[index])}"
    return AsmError(message, "operands", near=texts[index], operand=index, notes=notes)


def _requirement(wanted: OperandShape, given: OperandShape) -> str:
    if wanted is IMMEDIATE:
        return "must be an immediate, not a register"
    if wanted[:3] == given[:3]:
        return f"needs the suffix {wanted.suffix}" if wanted.suffix else "takes no suffix"
    if given.broadcast and not wanted.broadcast:
        return "cannot be broadcast in this way"
    noun = {1: "one ${} register", 2: "a pair of ${} registers", 4: "a quad of ${} registers"}
    return f"must be {noun[wanted.words].format(wanted.file)}"
