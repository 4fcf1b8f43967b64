"""Writes functions and variables as assembly, in the form that popc gives them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ipusim._toolchain.codegen.ir import Aggregate, Const, Variable
from ipusim._toolchain.codegen.machine.bundle import Issue, bundle
from ipusim._toolchain.codegen.machine.function import MachineFunction
from ipusim._toolchain.codegen.machine.layout import lay_out
from ipusim._toolchain.codegen.machine_code import (
    Location,
    MachineInstruction,
    Operand,
    Symbolic,
    zero,
)

_PLACEHOLDER = re.compile(r"\$(?:(\d+)|\{(\d*)(?::(\w+))?\}|([$(|)]))")
_LONE_REPEAT = re.compile(r"(\{[^}]*\})|(?:^|(?<=;))[ \t]*rpt\s[^;\n]*", re.MULTILINE)
_ESCAPED = {"$": "$", "(": "{", "|": "|", ")": "}"}
_BINDINGS = {"global": ".globl", "weak": ".weak"}
_BYTES_A_LINE = 32


def quote(text: str) -> str:
    """Returns text as a string of the assembler."""
    data = text.encode("utf-8", "surrogateescape")
    return (
        '"'
        + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in data)
        + '"'
    )


def symbol(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_.][\w.]*", name, re.ASCII) else quote(name)


class AssemblyWriter:
    """Collects the lines of one file of assembly."""

    def __init__(self) -> None:
        self.lines = ["\t.text", "\t.allow_optimizations"]
        self._files: dict[str, int] = {}
        self._location: Location | None = None
        self._serial = 0  # It makes labels unique.

    def text(self) -> str:
        return "\n".join([*self.lines, "\t.addrsig", ""])

    def alias(self, name: str, target: str, binding: str) -> None:
        self._bind(name, binding)
        self.lines.append(f"\t.set {symbol(name)}, {symbol(target)}")

    def function(self, machine: MachineFunction) -> None:
        function, lines = machine.function, self.lines
        self._serial += 1
        name, section = symbol(function.name), symbol(f".text.{function.name}")
        context = ".supervisor" if function.is_supervisor else ".worker"
        runs = lay_out(machine, f".LBB{self._serial}_")
        lines += ["", f'\t.section {section}, "ax", @progbits', f"\t{context}"]
        self._bind(function.name, function.binding)
        lines += ["\t.p2align 2", f"\t.type {name}, @function", f"{name}:"]
        operands = (operand for run in runs for each in run.code for operand in each.args)
        targets = {operand.symbol for operand in operands if isinstance(operand, Symbolic)}
        schedules = [bundle(run.code) for run in runs]
        self._location = None
        self._locate(function.location, always=True)
        for index, (run, issues) in enumerate(zip(runs, schedules, strict=True)):
            if run.is_loop and not run.is_repeated and issues and len(issues[0]) == 2:
                # A branch to a bundle that straddles two fetches costs a turn.
                lines.append("\t.p2align 3")
            if run.label in targets:
                lines.append(f"{run.label}:")
            if run.code and run.code[-1].op == "rpt":
                run.code[-1].args[-1] = max(len(schedules[index + 1]), 1) - 1
            for issue in issues or ([()] if run.is_repeated else []):
                self._issue(issue, context, is_padded=run.is_repeated)
        lines.append(f"\t.size {name}, . - {name}")
        lines.append(f'\t.section .stack_sizes, "o", @progbits, {section}')
        lines += [f"\t.long {name}", f"\t.uleb128 {machine.frame_bytes}"]

    def variable(self, variable: Variable) -> None:
        name, size = symbol(variable.name), variable.value.type.size
        data, addresses = bytearray(size), {}
        for offset, scalar in _scalars(variable.value, 0):
            if scalar.symbol:
                addresses[offset] = Symbolic(scalar.symbol, scalar.signed)
            elif scalar.bits:
                data[offset : offset + scalar.type.size] = scalar.bits.to_bytes(
                    scalar.type.size, "little"
                )
        kind = "rodata" if variable.is_constant else "data" if addresses or any(data) else "bss"
        flags = "a" if variable.is_constant else "aw"
        self.lines += ["", f'\t.section {symbol(f".{kind}.{variable.name}")}, "{flags}"']
        self._bind(variable.name, variable.binding)
        # A store of less than a word rewrites the whole word, so no two variables share one.
        self.lines += [
            f"\t.balign {max(variable.align, 4)}",
            f"\t.type {name}, @object",
            f"{name}:",
        ]
        start = 0
        for offset, address in (*addresses.items(), (size, None)):
            self._bytes(data[start:offset])
            if address:
                self.lines.append(f"\t.long {_operand(address)}")
            start = offset + 4
        self.lines += [f"\t.size {name}, {size}", f"\t.zero {-size % 4 if size else 4}"]

    def _bytes(self, data: bytearray) -> None:
        used = len(data.rstrip(b"\0"))
        for start in range(0, used, _BYTES_A_LINE):
            piece = data[start : min(start + _BYTES_A_LINE, used)]
            self.lines.append(f"\t.ascii {quote(piece.decode('ascii', 'surrogateescape'))}")
        if used < len(data):
            self.lines.append(f"\t.zero {len(data) - used}")

    def _bind(self, name: str, binding: str) -> None:
        if binding in _BINDINGS:
            self.lines.append(f"\t{_BINDINGS[binding]} {symbol(name)}")

    def _locate(self, location: Location | None, *, always: bool = False) -> None:
        if location is None:
            if always and self._files:
                self.lines.append("\t.loc 1 0")
            return
        if location.file not in self._files:
            self._files[location.file] = len(self._files) + 1
            self.lines.append(f"\t.file {len(self._files)} {quote(location.file)}")
        if location != self._location:
            self.lines.append(f"\t.loc {self._files[location.file]} {location.line}")
        self._location = location

    def _issue(self, issue: Issue, context: str, *, is_padded: bool) -> None:
        if len(issue) == 1 and not is_padded and issue[0].op != "rpt":
            self._locate(issue[0].location)
            if issue[0].op == "asm":
                self._inline_assembly(issue[0], context)
            else:
                self.lines.append(f"\t{_text(issue[0])}")
            return
        halves = {each.form.pipeline: each for each in issue if each.form}
        self.lines.append("\t{")
        for pipeline, filler in (("main", "nop"), ("aux", "fnop")):
            if each := halves.get(pipeline):
                self._locate(each.location)
            self.lines.append(f"\t\t{_text(each) if each else filler}")
        self.lines.append("\t}")

    def _inline_assembly(self, asm: MachineInstruction, context: str) -> None:
        operands: Sequence[Operand] = [*asm.results[: asm.output_count], *asm.args]
        self._serial += 1

        def substitute(found: re.Match[str]) -> str:
            if found[4]:
                return _ESCAPED[found[4]]
            number = found[1] or found[2]
            return _operand(operands[int(number)]) if number else str(self._serial)

        text = _PLACEHOLDER.sub(substitute, asm.text)
        # A lone rpt suits only the code that popc put before it. The assembler aligns a bundle.
        text = _LONE_REPEAT.sub(lambda found: found[1] or f"{{\n{found[0]}\nfnop\n}}", text)
        self.lines += ["\t// inline assembly", *(f"\t{line.strip()}" for line in text.splitlines())]
        if ".supervisor" in text or ".worker" in text:
            self.lines.append(f"\t{context}")


def _scalars(value: Const | Aggregate, start: int) -> Iterator[tuple[int, Const]]:
    if isinstance(value, Const):
        yield start, value
        return
    for index, member in enumerate(value.members):
        yield from _scalars(member, start + value.type.member(index)[1])


def _operand(operand: Operand) -> str:
    if isinstance(operand, Symbolic):
        return symbol(operand.symbol) + (f"{operand.offset:+}" if operand.offset else "")
    return str(operand)


def _text(each: MachineInstruction) -> str:
    assert each.form
    if each.op in ("or", "or64") and each.args[1] in (0, zero("a", 2)):
        return f"mov {each.results[0]}, {each.args[0]}"
    results, args, texts = iter(each.results), iter(each.args), []
    for field in each.form.operands:
        written = next(results) if field.writes else None
        operand = next(args) if field.reads else written
        assert operand is not None
        text = f"{operand:#x}" if field.kind == "hi" else _operand(operand)
        texts.append(text + (f":{field.broadcast}" if field.broadcast else field.suffix))
    return f"{each.op} {', '.join(texts)}"
