"""Runs traced code as a vertex."""

import ipusim
from ipusim._base.target import find_target
from ipusim._toolchain.codegen import tracing as t
from ipusim._toolchain.codegen.machine.emit import AssemblyWriter
from ipusim._toolchain.codegen.pipeline import compile_function
from ipusim._toolchain.codegen.types import I32


def assembly_of(body, fields):
    """Compiles a vertex whose state is one pointer for each argument of `body`."""

    def entry():
        state = t.emit("ipu.vertex_base", I32)
        body(*(t.load(I32, state + 4 * index) for index in range(fields)))

    writer = AssemblyWriter()
    function = t.trace("__runCodelet_Traced", [], entry)
    writer.function(compile_function(function, find_target("ipu2")))
    return writer.text()


def run_traced(body, options=None, **state):
    program = ipusim.assemble(text=assembly_of(body, len(state)))
    return ipusim.run(program, state=state, **options or {})
