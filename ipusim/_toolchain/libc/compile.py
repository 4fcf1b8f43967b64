"""Compiles one routine of the catalogue to assembly."""

from __future__ import annotations

from collections.abc import Container

from ipusim._abi.routines import USED_PREFIX, supervisor_name
from ipusim._base.target import Target
from ipusim._toolchain.codegen import ir
from ipusim._toolchain.codegen.machine.emit import AssemblyWriter
from ipusim._toolchain.codegen.pipeline import compile_function
from ipusim._toolchain.codegen.tracing import Traced, store, trace
from ipusim._toolchain.codegen.types import I32
from ipusim._toolchain.libc.catalogue import routines
from ipusim._toolchain.libc.doubles import TWO_OVER_PI_TABLE


def routine_assembly(name: str, target: Target, runtime: Container[str]) -> str:
    """Returns a file that defines one routine. `runtime` holds the symbols of all of them."""
    routine, writer = routines()[name], AssemblyWriter()
    mark = ir.Variable(USED_PREFIX + name, ir.constant(I32, 0), 4)

    def marked(*args: Traced) -> Traced | None:
        if routine.is_marked:
            address = Traced(ir.address_of(mark.name))
            store(address, address)
        return routine.body(*args)

    def callee_for(callee: str) -> str:
        own = supervisor_name(callee)
        return own if routine.is_supervisor and own in runtime else callee

    function = trace(name, routine.parameters, marked)
    function.is_supervisor = routine.is_supervisor
    function.checks_stack = False  # Assembly may call it on a stack of its own.
    args = (value for each in function.instructions() for value in each.args)
    named = {value.symbol for value in args if isinstance(value, ir.Const)}
    writer.function(compile_function(function, target, callee_for))
    for variable in (mark, TWO_OVER_PI_TABLE):
        if variable.name in named:
            writer.variable(variable)
    return writer.text()
