"""Calls, frames, data and inline assembly, and what is refused."""

import numpy as np
import pytest

import ipusim
from tests.support.cpp_bodies import run_checked, write_vertex

OUT = "InOut<Vector<int>> x;"
OUTLINED = "[[gnu::noinline]]"
# Each has what stands before the vertex, its body, and what it makes of [1, 2, 3, 4].
PROGRAMS = {
    "recursion": (
        f"{OUTLINED} int fib(int n) {{ return n < 2 ? n : fib(n - 1) + fib(n - 2); }}",
        "x[0] = fib(x[3] + 3);",
        [13, 2, 3, 4],
    ),
    "virtual calls": (
        "struct A { virtual int f(int v) { return v + 1; } };"
        " struct B : A { int f(int v) override { return v * 9; } };"
        f" {OUTLINED} int apply(A *a, int v) {{ return a->f(v); }}",
        "A a; B b; x[0] = apply(&a, x[1]); x[1] = apply(&b, x[1]);",
        [3, 18, 3, 4],
    ),
    "structs by value": (
        "struct S { int a[5]; char c; };"
        f" {OUTLINED} S twice(S s) {{ for (int &v : s.a) v *= 2; s.c = 7; return s; }}",
        "S s{{x[0], x[1], x[2]}, 1}; S t = twice(s); x[0] = t.a[2] + s.a[2]; x[1] = t.c + s.c;",
        [9, 8, 3, 4],
    ),
    "a switch": (
        "",
        "for (int &v : x) switch (v * 10) { case 5: v = x[3]; break; case 10: v = x[2]; break;"
        " case 20: v += x[0]; break; case 25: case 30: v = -v; break; case 99: return false; }",
        [3, 5, -3, 4],
    ),
    "tables of pointers": (
        'const char *words[] = {"ab\\"\\n", "\\xff"}; short table[3] = {-1, 2};',
        "x[2] = words[x[0] - 1][2] + words[x[0]][0]; x[3] = table[x[0] - 1] + table[x[1]];",
        [1, 2, 33, -1],
    ),
    "an array of variable length": (
        f"{OUTLINED} int last(int *p, int, int, int, int d, int n) {{ return p[n - 1] + d; }}",
        "for (int &v : x) { int own[v]; for (int i = 0; i < v; ++i) own[i] = i * i;"
        " v = last(own, v, v, v, v, v); }",
        [1, 3, 7, 13],
    ),
    "an aligned variable": (
        f"{OUTLINED} int low_bits(void *p) {{ return (unsigned)p % 64; }}",
        "alignas(64) int own[4]; x[0] = low_bits(own);",
        [0, 2, 3, 4],
    ),
    "a large frame": (
        f"{OUTLINED} int pick(int a, int b, int c, int d, int e) {{"
        " volatile int own[9000]; own[8999] = e; own[a] = b + c + d; return own[8999] + own[1]; }",
        "x[0] = pick(x[0], x[1], x[2], x[3], x[1]);",
        [11, 2, 3, 4],
    ),
    "inline assembly": (
        "",
        'int sum; asm("setzi $m0, %[n]\\n add %[s], %[a], $m0\\n add %[s], %[s], %[b]"'
        ' : [s] "=r"(sum) : [a] "r"(x[1]), [b] "r"(x[2]), [n] "i"(100) : "$m0"); x[0] = sum;',
        [105, 2, 3, 4],
    ),
}


@pytest.mark.parametrize("base", ["Vertex", "SupervisorVertex"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program(name, base, tmp_path):
    before, body, wanted = PROGRAMS[name]
    path = write_vertex(tmp_path, OUT, body, before, base)
    result = run_checked(path, {"x": np.int32([1, 2, 3, 4])}, stack_size=40_000)
    assert result["x"].tolist() == wanted


def test_arguments_lie_where_popc_puts_them(tmp_path):
    (tmp_path / "callee.S").write_text("""
        .globl callee
        callee:
            ld32 $m4, $sp, 0            // The fifth integer is on the stack.
            st32 $m4, $m0, 0
            st32 $m3, $m0, 1
            st32 $a1, $m0, 2            // The second float fills the gap below the pair.
            st32 $a3, $m0, 3
            mov $a0:1, $a2:3
            br $lr
    """)
    before = 'extern "C" float2 callee(int *, float, float2, float, int, int, short, int);'
    body = "float2 r = callee(&x[0], 0, float2{5, 2}, 1, 0, 0, -3, 9); x[4] = r[0];"
    path = write_vertex(tmp_path, OUT, body, before)
    result = run_checked([path, tmp_path / "callee.S"], {"x": np.zeros(5, np.int32)})
    assert result["x"].tolist() == [9, -3, 0x3F800000, 0x40000000, 5]


@pytest.mark.parametrize("padding", ["", "nop;"])
def test_a_lone_rpt_in_inline_assembly_is_aligned_wherever_it_falls(padding, tmp_path):
    text = padding + "rpt 3, 0\\n{ add %0, %0, 2; fnop }"
    path = write_vertex(tmp_path, OUT, f'asm("{text}" : "+r"(x[0]));')
    assert run_checked(path, {"x": np.int32([1])})["x"] == 7


def test_endless_recursion_stops_at_the_stack_check(tmp_path):
    before = f"{OUTLINED} int deep(volatile int *p) {{ return deep(p) + *p; }}"
    path = write_vertex(tmp_path, OUT, "x[0] = deep(&x[0]);", before)
    with pytest.raises(ipusim.TileError, match="stack"):
        ipusim.run(path, "Test", {"x": np.int32([1])})


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("__atomic_fetch_add(&x[0], 1, __ATOMIC_SEQ_CST);", "an atomic operation"),
        ('asm volatile("nop" : : "m"(x[0]));', "give it a register"),
        ("x[0] = (_BitInt(100))x[0] * x[1] * x[2] * x[3] / x[4];", "'sdiv' on i100"),
    ],
)
def test_what_cannot_be_compiled_is_refused_at_its_line(body, message, tmp_path):
    path = write_vertex(tmp_path, OUT, body)
    with pytest.raises(ipusim.AssemblyError, match=message) as caught:
        ipusim.run(path, "Test", {"x": np.int32([1] * 5)})
    assert body in path.read_text().splitlines()[caught.value.line - 1]
