"""Each integer operation, at each width, on edge values, against Python's integers."""

import itertools
import random

import numpy as np
import pytest

from tests.support.llvm_ir import for_each, run_ir

WIDTHS = [1, 8, 16, 24, 32, 48, 64, 128]
CELL = 16


def signed(value, bits):
    return value - (value >> bits - 1 << bits)


def towards_zero(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def saturated(value, low, high):
    return min(max(value, low), high)


def funnel(a, b, count, n):
    return (a << n | b) << count % n >> n


# Each takes the operands as unsigned and as signed numbers, and the width.
BINARY = {
    "add": lambda a, b, s, t, n: a + b,
    "sub": lambda a, b, s, t, n: a - b,
    "mul": lambda a, b, s, t, n: a * b,
    "and": lambda a, b, s, t, n: a & b,
    "or": lambda a, b, s, t, n: a | b,
    "xor": lambda a, b, s, t, n: a ^ b,
    "shl": lambda a, b, s, t, n: a << b if b < n else None,
    "lshr": lambda a, b, s, t, n: a >> b if b < n else None,
    "ashr": lambda a, b, s, t, n: s >> b if b < n else None,
}
DIVISIONS = {
    "udiv": lambda a, b, s, t, n: a // b if b else None,
    "urem": lambda a, b, s, t, n: a % b if b else None,
    "sdiv": lambda a, b, s, t, n: towards_zero(s, t) if t not in (0, -1) else None,
    "srem": lambda a, b, s, t, n: s - t * towards_zero(s, t) if t not in (0, -1) else None,
}
COMPARISONS = {
    "eq": lambda a, b, s, t, n: a == b,
    "ne": lambda a, b, s, t, n: a != b,
    "ult": lambda a, b, s, t, n: a < b,
    "uge": lambda a, b, s, t, n: a >= b,
    "ugt": lambda a, b, s, t, n: a > b,
    "slt": lambda a, b, s, t, n: s < t,
    "sle": lambda a, b, s, t, n: s <= t,
    "sgt": lambda a, b, s, t, n: s > t,
}
INTRINSICS = {
    "umin(A, B)": lambda a, b, s, t, n: min(a, b),
    "umax(A, B)": lambda a, b, s, t, n: max(a, b),
    "smin(A, B)": lambda a, b, s, t, n: min(s, t),
    "smax(A, B)": lambda a, b, s, t, n: max(s, t),
    "abs(A, i1 false)": lambda a, b, s, t, n: abs(s),
    "ctpop(A)": lambda a, b, s, t, n: a.bit_count(),
    "ctlz(A, i1 false)": lambda a, b, s, t, n: n - a.bit_length(),
    "cttz(A, i1 false)": lambda a, b, s, t, n: (a & -a).bit_length() - 1 if a else n,
    "bitreverse(A)": lambda a, b, s, t, n: int(f"{a:0{n}b}"[::-1], 2),
    "uadd.sat(A, B)": lambda a, b, s, t, n: min(a + b, 2**n - 1),
    "usub.sat(A, B)": lambda a, b, s, t, n: max(a - b, 0),
    "sadd.sat(A, B)": lambda a, b, s, t, n: saturated(s + t, -(2 ** (n - 1)), 2 ** (n - 1) - 1),
    "ssub.sat(A, B)": lambda a, b, s, t, n: saturated(s - t, -(2 ** (n - 1)), 2 ** (n - 1) - 1),
    "fshl(A, B, B)": lambda a, b, s, t, n: funnel(a, b, b, n),
    "fshr(A, B, B)": lambda a, b, s, t, n: (a << n | b) >> b % n,
    "scmp(A, B)": lambda a, b, s, t, n: (s > t) - (s < t) if n > 1 else None,
}
OVERFLOWS = {
    "uadd": lambda a, b, s, t, n: (a + b) >> n != 0,
    "ssub": lambda a, b, s, t, n: signed((s - t) % 2**n, n) != s - t,
    "umul": lambda a, b, s, t, n: (a * b) >> n != 0,
    "smul": lambda a, b, s, t, n: signed(s * t % 2**n, n) != s * t,
}


def edge_values(bits):
    top, noise = 1 << bits - 1, random.Random(bits)
    values = [0, 1, 7, 31, 32, bits - 1, top - 1, top, -1, -6, 0xFFFFFFFF, noise.getrandbits(bits)]
    return list(dict.fromkeys(value % 2**bits for value in values))


def cells(numbers):
    data = b"".join(number.to_bytes(CELL, "little") for number in numbers)
    return np.frombuffer(data, np.uint32)


def check(bits, cases, pairs, kind="worker"):
    """Each case is some lines that make `%r` from `%a` and `%b`, and the function that they are."""
    type = f"i{bits}"
    lines = [f"  %{v}.p = getelementptr i128, ptr %{v}s, i32 %i" for v in "ab"]
    lines += [f"  %{v} = load {type}, ptr %{v}.p, align 8" for v in "ab"]
    for index, (text, _) in enumerate(cases):
        lines += ["  " + line for line in text.replace("%r", f"%r{index}_").split(";")]
        lines += [
            f"  %p{index} = getelementptr [{len(cases)} x i128], ptr %out, i32 %i, i32 {index}",
            f"  store {type} %r{index}_, ptr %p{index}, align 8",
        ]
    state = {
        "as": cells(a for a, _ in pairs),
        "bs": cells(b for _, b in pairs),
        "out": cells([0] * len(pairs) * len(cases)),
    }
    out = run_ir(for_each(len(pairs), "\n".join(lines)), state, kind)["out"].tobytes()
    for index, ((a, b), (text, oracle)) in enumerate(itertools.product(pairs, cases)):
        wanted = oracle(a, b, signed(a, bits), signed(b, bits), bits)
        got = int.from_bytes(out[CELL * index : CELL * (index + 1)], "little")
        assert wanted is None or got == wanted % 2**bits, (text, a, b)


def widened(flag, type):
    return f"{flag};%r = select i1 %rf, {type} 1, {type} 0"


def all_cases(bits, second):
    type = f"i{bits}"
    table = BINARY | (DIVISIONS if bits <= 64 else {})
    cases = [(f"%r = {op} {type} %a, {second}", oracle) for op, oracle in table.items()]
    for name, oracle in COMPARISONS.items():
        cases.append((widened(f"%rf = icmp {name} {type} %a, {second}", type), oracle))
    for call, oracle in INTRINSICS.items():
        call = call.replace("A", f"{type} %a").replace("B", f"{type} {second}")
        cases.append((f"%r = call {type} @llvm.{call}", oracle))
    for name, oracle in OVERFLOWS.items() if bits <= 64 else ():
        pair = f"{{ {type}, i1 }}"
        call = f"%rs = call {pair} @llvm.{name}.with.overflow({type} %a, {type} {second})"
        cases.append((widened(f"{call};%rf = extractvalue {pair} %rs, 1", type), oracle))
    return cases


@pytest.mark.parametrize("bits", WIDTHS)
def test_operations_on_variables(bits):
    check(bits, all_cases(bits, "%b"), list(itertools.product(edge_values(bits), repeat=2)))


@pytest.mark.parametrize("bits", [16, 64])
def test_operations_on_the_supervisor(bits):
    pairs = list(itertools.product(edge_values(bits), repeat=2))
    check(bits, all_cases(bits, "%b"), pairs, "supervisor")


@pytest.mark.parametrize("bits", [8, 32, 64])
@pytest.mark.parametrize("number", [0, 1, 7, 32, -1, -6, 0x7FFFFFFF, 0x80000000, 0xFFFF])
def test_operations_on_a_constant(bits, number):
    number %= 2**bits
    check(bits, all_cases(bits, signed(number, bits)), [(a, number) for a in edge_values(bits)])


@pytest.mark.parametrize("bits", [8, 16, 32])
def test_division_by_constants(bits):
    noise = random.Random(bits)
    divisors = [3, 5, 6, 7, 10, 641, 2**bits - 2, 2 ** (bits - 1) + 1]
    divisors += [noise.getrandbits(noise.randint(2, bits)) + 1 for _ in range(12)]
    cases = [
        (
            f"%r = {op} i{bits} %a, {signed(d, bits)}",
            lambda a, _b, s, _t, n, d=d, oracle=oracle: oracle(a, d, s, signed(d, n), n),
        )
        for d in (divisor % 2**bits for divisor in divisors)
        for op, oracle in DIVISIONS.items()
    ]
    multiples = [(2**bits // d * d - less) % 2**bits for d in divisors for less in (0, 1)]
    check(bits, cases, [(a, 0) for a in edge_values(bits) + multiples])


@pytest.mark.parametrize("bits", WIDTHS[1:])
def test_casts(bits):
    cases = []
    for narrow in (width for width in WIDTHS if width < bits):
        for op, view in (("zext", lambda value, n: value), ("sext", signed)):
            text = f"%rn = trunc i{bits} %a to i{narrow};%r = {op} i{narrow} %rn to i{bits}"
            cases.append((text, lambda a, *_, n=narrow, view=view: view(a % 2**n, n)))
    if bits % 16 == 0:
        swapped = lambda a, *_: int.from_bytes(a.to_bytes(bits // 8, "little"), "big")  # noqa: E731
        cases.append((f"%r = call i{bits} @llvm.bswap(i{bits} %a)", swapped))
    check(bits, cases, [(a, 0) for a in edge_values(bits)])
