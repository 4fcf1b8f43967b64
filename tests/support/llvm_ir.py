"""Compiles and runs LLVM IR that a test wrote, with no clang."""

import ipusim
from ipusim._base.target import find_target
from ipusim._toolchain import runtime_index
from ipusim._toolchain.codegen.llvm.module import Module
from ipusim._toolchain.codegen.modules import compile_module


def compile_ir(text, target="ipu2"):
    return compile_module(Module(text), find_target(target), runtime_index())


def assembly_of(text, target="ipu2"):
    compiled = compile_ir(text, target)
    assert not compiled.refusals
    return compiled.assembly


def vertex(body, fields, kind="worker", others=""):
    """Wraps the body of a vertex `Test`, in which each field is a pointer of that name."""
    loads = "".join(
        f"  %{name}.at = getelementptr ptr, ptr %state, i32 {index}\n"
        f"  %{name} = load ptr, ptr %{name}.at, align 4\n"
        for index, name in enumerate(fields)
    )
    if kind == "supervisor":
        head = 'define i1 @__runCodelet_Test(ptr %state) section ".supervisor" {\nentry:\n'
    else:
        head = "define i1 @__runCodelet_Test() {\nentry:\n  %state = call ptr @ipu.vertex_base()\n"
    return f"declare ptr @ipu.vertex_base()\n{others}\n{head}{loads}{body}\n  ret i1 true\n}}\n"


def run_ir(body, state, kind="worker", others="", **options):
    """Runs a body on arrays, which the checker must find nothing wrong with."""
    program = ipusim.assemble(text=assembly_of(vertex(body, state, kind, others)))
    findings = ipusim.check(program)
    assert not findings, [each.message for each in findings]
    aligned = {name: ipusim.InOut(value, align=8) for name, value in state.items()}
    return ipusim.run(program, "Test", aligned, kind=kind, **options)


def for_each(count, body):
    """Repeats a body for each `%i` below `count`."""
    return (
        "  br label %loop\nloop:\n  %i = phi i32 [ 0, %entry ], [ %next, %loop ]\n"
        f"{body}\n  %next = add i32 %i, 1\n  %done = icmp eq i32 %next, {count}\n"
        "  br i1 %done, label %end, label %loop\nend:"
    )
