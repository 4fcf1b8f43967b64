"""A unit's labels and variables while it is being read."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from ipusim._base.target import NEWEST
from ipusim._encoding import control_registers
from ipusim._toolchain.asm.registers import parse_register
from ipusim._toolchain.objects.units import Symbol
from ipusim._toolchain.source import limits
from ipusim._toolchain.source.diagnostics import AsmError, SourceLocation, quoted
from ipusim._toolchain.source.expressions import (
    ADD,
    Operator,
    Postfix,
    SymbolicValue,
    Value,
    evaluate,
    parse,
)
from ipusim._toolchain.source.predefined import header_hint

# Labels that the assembler names itself: `1:` is .L.1.0, then .L.1.1, and `.` is .L.here.N.
INTERNAL = ".L."
HERE = ".L.here."

_NAME = re.compile(r'[A-Za-z_.$][\w.$]*|"[^"]+"', re.ASCII)


def symbol_name(text: str) -> str:
    """Returns the name in an operand that must be exactly one symbol."""
    if len(text) > limits.SYMBOL_CHARACTERS:
        raise limits.exceeded("the name has too many characters", limits.SYMBOL_CHARACTERS)
    if not _NAME.fullmatch(text):
        hint = "; is a comma missing?" if " " in text else ""
        message = f"{quoted(text)} is not a symbol's name{hint}" if text else "a name is missing"
        raise AsmError(message, near=text)
    return text.strip('"')


class Scope:
    """Holds a unit's labels and variables, and evaluates expressions with them.

    `here` gives the index of the current section and the offset in it.
    """

    def __init__(self, architecture: str, here: Callable[[], tuple[int, int]]) -> None:
        self.architecture = architecture
        self.context = "worker"
        self.checks_context = True
        self.labels: dict[str, Symbol] = {}
        self.variables: dict[str, tuple[Postfix, SourceLocation]] = {}
        self._first_values: dict[str, Postfix] = {}  # what a use before the definition means
        self._instances: dict[str, int] = {}
        self._here = here
        self._terms = 0

    def is_defined(self, name: str) -> bool:
        return name in self.labels or name in self.variables

    def define_label(self, text: str, location: SourceLocation) -> None:
        if text.isascii() and text.isdigit():
            number = text.lstrip("0") or "0"
            instance = self._instances[number] = self._instances.get(number, -1) + 1
            name = f"{INTERNAL}{number}.{instance}"
        else:
            name = symbol_name(text)
        self._check_undefined(name, even_variable=True)
        section, offset = self._here()
        self.labels[name] = Symbol(name, section, offset, location=location)

    def assign(self, name: str, text: str, location: SourceLocation, *, once: bool = False) -> None:
        self._check_undefined(name, even_variable=once)
        if text.startswith("$") and parse_register(text):
            message = f"a symbol cannot stand for a register; write #define {name} {text}"
            raise AsmError(message, "register", near=text)
        value = self.bind(text)
        postfix = (value,) if isinstance(value, int) else value
        if name in postfix:
            raise AsmError(f"{quoted(name)} is defined in terms of itself", "expression")
        self.variables[name] = postfix, location
        self._first_values.setdefault(name, postfix)

    def parse(self, text: str) -> int | Postfix:
        """Returns an expression's value if it names no symbol, and otherwise its postfix form."""
        parsed, terms = parse(text)
        self._spend(terms)
        return parsed

    def bind(self, text: str) -> int | Postfix:
        """Substitutes the symbols that are known now into an expression.

        The result is a number, or a postfix expression to evaluate once the unit has been read.
        """
        parsed = self.parse(text)
        if isinstance(parsed, int):
            return parsed
        bound: list[int | str | Operator] = []
        for item in parsed:
            if isinstance(item, str):
                bound += self._resolve_name(item)
                if len(bound) > limits.EXPRESSION_TERMS:
                    raise limits.exceeded("the expression is too long", limits.EXPRESSION_TERMS)
            else:
                bound.append(item)
        self._spend(len(bound) - len(parsed))
        if len(bound) == 1 and bound[0] not in self._first_values:
            return bound[0] if isinstance(bound[0], int) else tuple(bound)
        value = self.value(tuple(bound))
        if isinstance(value, SymbolicValue) and list(value.terms.values()) == [1]:
            return *value.terms, value.constant, ADD
        return value if isinstance(value, int) else tuple(bound)

    def value(self, bound: Postfix) -> Value:
        """Evaluates a bound expression with the symbols that are known now."""
        return evaluate(self._with_later_variables(bound), self.labels)

    def constant(self, text: str, what: str) -> int:
        """Evaluates an expression that must be a number at this point."""
        value = self.bind(text)
        if not isinstance(value, int):
            raise self.not_constant(value, what)
        return value

    def not_constant(self, bound: Postfix, what: str) -> AsmError:
        names = [item for item in self._with_later_variables(bound) if isinstance(item, str)]
        unknown = [name for name in names if name not in self.labels]
        name = written_reference((unknown or names)[0])
        why = "is not defined yet" if unknown else "is an address, which only the linker knows"
        message = f"{what} must be a number that is known here, and {quoted(name)} {why}"
        if unknown:
            message += header_hint(name, self.architecture)
        return AsmError(message, "not-constant", near=name)

    def _spend(self, terms: int) -> None:
        self._terms += terms
        if self._terms > limits.UNIT_TERMS:
            raise limits.exceeded("the file's expressions have too many terms", limits.UNIT_TERMS)

    def _check_undefined(self, name: str, *, even_variable: bool) -> None:
        if name in self.labels:
            first = self.labels[name].location
        elif even_variable and name in self.variables:
            first = self.variables[name][1]
        else:
            return
        notes = [f"the first definition is at {first}"]
        if first and first.via:
            notes.append(r"in a macro, use a numeric label or put \@ in the name")
        raise AsmError(f"{quoted(name)} is already defined", "duplicate-symbol", notes=notes)

    def _resolve_name(self, name: str) -> Postfix:
        if name in self.variables:
            return self.variables[name][0]
        if name == ".":
            name = f"{HERE}{len(self.labels)}"
            self.labels[name] = Symbol(name, *self._here())
        elif name[:-1].isdigit() and name[-1] in "fb":
            number = name[:-1].lstrip("0") or "0"
            instance = self._instances.get(number, -1)
            if name[-1] == "f":
                instance += 1
            if instance < 0:
                message = f"no label {number}: comes before this {name}"
                raise AsmError(message, "undefined-symbol", near=name)
            name = f"{INTERNAL}{number}.{instance}"
        elif name.startswith("$"):
            return (self._dollar_name(name),)
        elif not 0 < len(name) <= limits.SYMBOL_CHARACTERS:
            symbol_name(name)
        return (name,)

    def _dollar_name(self, name: str) -> int | str:
        """Returns the number of a control register. Any other $name is an ordinary symbol."""
        register = control_registers(self.architecture).get(name[1:])
        if register is None:
            if later := control_registers(NEWEST).get(name[1:]):
                message = f"{name} needs {later.since}, and the target is {self.architecture}"
                raise AsmError(message, "architecture", near=name)
            if parse_register(name):
                raise AsmError(f"the register {name} is not a number", "register", near=name)
            return name
        if self.checks_context and register.context not in (self.context, "both"):
            message = (
                f"only {register.context} code can name {name}, and this is {self.context} code"
            )
            raise AsmError(message, "context", near=name)
        return register.number

    def _with_later_variables(self, bound: Postfix) -> Iterator[int | str | Operator]:
        pending, steps = list(bound[::-1]), 0
        while pending:
            item = pending.pop()
            if type(item) is not str or item not in self._first_values:
                yield item
                continue
            pending += self._first_values[item][::-1]
            steps += len(self._first_values[item])
            self._spend(len(self._first_values[item]))
            if steps > limits.EXPRESSION_TERMS:
                hint = f"is {quoted(item)} defined in terms of itself?"
                raise limits.exceeded("the expression is too long", limits.EXPRESSION_TERMS, hint)


def written_name(name: str) -> str:
    """Returns a label's name as the source spells it in its definition."""
    if not name.startswith(INTERNAL):
        return name
    if found := re.fullmatch(r"\.L\.(\d+)\.\d+", name):
        return found[1]
    return "." if name.startswith(HERE) else name


def written_reference(name: str) -> str:
    """Returns a label's name as the source spells it in a forward reference."""
    written = written_name(name)
    return f"{written}f" if written.isdigit() and written != name else written
