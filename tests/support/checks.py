"""Small programs in the shapes that the checker tells apart."""

import ipusim


def vertex(body, *, after=""):
    """A hand-written worker vertex."""
    return f"""\
.section .text.__runCodelet_V, "ax"
.align 8
.globl __runCodelet_V
.type __runCodelet_V, @function
.worker
__runCodelet_V:
{body}
.size __runCodelet_V, . - __runCodelet_V
{after}
"""


def supervisor(body, *, after=""):
    """A hand-written supervisor vertex."""
    return vertex(body, after=after).replace(".worker", ".supervisor", 1)


def compiled(body, *, name="_Z1fv", frame=16, mode=".worker"):
    """A function as a compiler prints it."""
    return f"""\
.section .text.{name},"ax",@progbits
.globl {name}
.p2align 2
.type {name},@function
{name}:
{mode}
.Lbegin{name}:
{body}
.Lend{name}:
.size {name}, .Lend{name}-{name}
.section .stack_sizes,"o",@progbits,.text.{name}
.long .Lbegin{name}
.byte {frame}
.ident "clang version 16.0.0"
"""


def marked_line(source):
    """The number of the line with the comment `# here`."""
    (number,) = (n for n, line in enumerate(source.splitlines(), 1) if "# here" in line)
    return number


def rules(source, **options):
    return [finding.rule for finding in ipusim.check(text=source, **options)]
