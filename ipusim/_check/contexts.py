"""Tells which context runs each function of an object that does not say."""

from __future__ import annotations

from ipusim._check.program import DecodedProgram
from ipusim._toolchain import Program


def name_contexts(program: Program) -> None:
    """Gives each instruction that has no context its function's, or else that of a caller."""
    code = DecodedProgram(program)
    known = [function for function in code.functions if function.context]
    for function in known:
        for issue in function.issues:
            callee = issue.destination.issue if issue.destination else None
            if callee and not callee.function.context:
                callee.function.context = function.context
                known.append(callee.function)
            origins = issue.section.raw.code
            if issue.offset in origins and not origins[issue.offset].context:
                origins[issue.offset] = issue.origin._replace(context=function.context)
