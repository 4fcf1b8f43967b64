"""Compiles what can be reached in an LLVM module, each function for the contexts that run it."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable
from typing import NamedTuple

from ipusim._abi.routines import supervisor_name
from ipusim._base.target import Target
from ipusim._toolchain.codegen.ir import Const, Function, Unsupported
from ipusim._toolchain.codegen.llvm.module import Module
from ipusim._toolchain.codegen.machine.emit import AssemblyWriter
from ipusim._toolchain.codegen.machine.function import MachineFunction
from ipusim._toolchain.codegen.pipeline import compile_function
from ipusim._toolchain.objects.demangling import demangle

_IDENTIFIER = re.compile(r"[A-Za-z_][\w.]*")


class Compiled(NamedTuple):
    """The assembly for a module, and why each symbol that is missing from it was refused."""

    assembly: str
    refusals: dict[str, Unsupported]


def compile_module(
    module: Module, target: Target, runtime: Container[str] = (), roots: Iterable[str] | None = None
) -> Compiled:
    """Compiles `roots`, or else all that the module exports, and whatever they need.

    `runtime` holds the symbols of the runtime routines. What cannot be compiled is left out, with
    all that needs it, so that one vertex does not cost a file its others.
    """
    compiler = _ModuleCompiler(module, target, runtime)
    if roots is None:
        roots = [name for name, each in module.definitions.items() if not each.is_discardable]
        roots += [*module.kept, *module.aliases]
    compiler.compile([*roots, *_IDENTIFIER.findall("\n".join(module.assembly))])
    return compiler.finish()


class _ModuleCompiler:
    def __init__(self, module: Module, target: Target, runtime: Container[str]) -> None:
        self._module, self._target, self._runtime = module, target, runtime
        self._copies: dict[str, str] = {}  # The function that each supervisor's copy is of.
        self._needs: dict[str, list[str]] = {}
        self._functions: dict[str, MachineFunction] = {}
        self._refusals: dict[str, Unsupported] = {}
        self._uninitialised = self._constructed_variables()

    def compile(self, roots: list[str]) -> None:
        module, pending = self._module, roots[::-1]
        while pending:
            name = pending.pop()
            if name in self._needs:
                continue
            definition = module.definitions.get(self._copies.get(name, name))
            if name in module.aliases:
                self._needs[name] = [module.aliases[name][0]]
            elif definition:
                self._needs[name] = []
                try:
                    self._needs[name] = (
                        self._function(name) if definition.is_function else self._variable(name)
                    )
                except Unsupported as refusal:
                    self._refusals[name] = refusal
            pending += reversed(self._needs.get(name, ()))

    def finish(self) -> Compiled:
        self._spread_refusals()
        writer, module = AssemblyWriter(), self._module
        writer.lines += [f"\t{line}" for line in module.assembly]
        for name in self._needs:
            if name in self._refusals:
                continue
            if name in self._functions:
                writer.function(self._functions[name])
            elif name in module.aliases:
                writer.alias(name, *module.aliases[name])
            else:
                writer.variable(module.variable(name))
        return Compiled(writer.text(), self._refusals)

    def _variable(self, name: str) -> list[str]:
        if name in self._uninitialised:
            raise Unsupported(
                f"the variable {demangle(name)} needs code to initialise it, and a tile runs none"
                " before a vertex; make it constexpr, or compute it in the vertex"
            )
        self._module.variable(name)
        return self._module.references(name)

    def _function(self, name: str) -> list[str]:
        function = self._module.function(self._copies.get(name, name))
        function.is_supervisor = name in self._copies or name in self._module.supervisor_functions
        if name in self._copies:
            function.name, function.binding = name, "local"
        callee_for = self._supervisor_callee if function.is_supervisor else str
        self._functions[name] = compile_function(function, self._target, callee_for)
        return _references(function)

    def _supervisor_callee(self, name: str) -> str:
        module = self._module
        name = module.aliases[name][0] if name in module.aliases else name
        if name in module.supervisor_functions:
            return name
        if name in module.definitions:
            self._copies[supervisor_name(name)] = name
        elif supervisor_name(name) not in self._runtime:
            return name
        return supervisor_name(name)

    def _constructed_variables(self) -> set[str]:
        """Returns the variables that the module's global constructors can reach."""
        module, reached = self._module, list(self._module.constructors)
        for name in reached:
            named = module.definitions.keys() & module.references(name)
            reached += named.difference(reached)
        return {
            name
            for name in reached
            if " global " in module.definitions[name].header and not module.definitions[name].body
        }

    def _spread_refusals(self) -> None:
        users: dict[str, list[str]] = {}
        for name, needs in self._needs.items():
            for needed in needs:
                users.setdefault(needed, []).append(name)
        pending = list(self._refusals)
        while pending:
            refusal = self._refusals[name := pending.pop()]
            for user in users.get(name, ()):
                if user not in self._refusals:
                    own = (
                        self._functions[user].function.location if user in self._functions else None
                    )
                    self._refusals[user] = Unsupported(str(refusal), refusal.location or own)
                    pending.append(user)


def _references(function: Function) -> list[str]:
    names = []
    for instruction in function.instructions():
        names += [
            each.symbol for each in instruction.args if isinstance(each, Const) and each.symbol
        ]
        if instruction.assembly:
            names += _IDENTIFIER.findall(instruction.assembly.template)
    return list(dict.fromkeys(names))
