"""Small codelets that the tests of `run` share."""

import ipusim


def source(body, name="f", mode="worker"):
    """A global function. The first line of `body` is line 2."""
    return f".text; .globl {name}; .{mode}; .p2align 3; {name}:\n{body.strip()}\n"


def worker(body, **keywords):
    return ipusim.assemble(text=source(body.strip() + "\nexitz $mzero"), **keywords)


def supervisor(body, **keywords):
    return ipusim.assemble(text=source(body, mode="supervisor"), **keywords)


# x[i] += step for i < n. State: x, n, step. It issues 5 + 4n times for n > 0.
INCREMENT = source(
    """
    ld32 $m0, $mvertex_base, $mzero, 0
    ld32 $m1, $mvertex_base, $mzero, 1
    ld32 $m2, $mvertex_base, $mzero, 2
    add $m1, $m1, -1
1:  ld32 $m3, $m0, $mzero, 0
    add $m3, $m3, $m2
    st32step $m3, $mzero, $m0+=, 1
    brnzdec $m1, 1b
    exitz $mzero
    """,
    name="increment",
)
