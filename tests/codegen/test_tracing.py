import numpy as np
import pytest

from ipusim._toolchain.codegen import tracing as t
from ipusim._toolchain.codegen.types import F16, F16X4, F32, F32X2, I8, I32
from tests.support.tracing import assembly_of, run_traced


@pytest.mark.parametrize(
    ("type", "dtype"), [(F32, "f4"), (F32X2, "f4"), (F16, "f2"), (F16X4, "f2")], ids=str
)
def test_floats_match_numpy_in_every_lane(type, dtype):
    def formula(x, scale, where):
        return where((x > 0.5) & ~(x >= 2), 1 - x * scale, abs(-x) + scale)

    def body(xs, scale):
        with t.repeat(t.constant(I32, 16 // type.count)) as index:
            address = xs + type.size * index
            t.store(address, formula(t.load(type, address), t.load(type.scalar, scale), t.where))

    x, scale = np.linspace(-3, 3, 16, dtype=dtype), np.array([1.5, 0], dtype)
    np.testing.assert_array_equal(
        run_traced(body, x=x, s=scale)["x"], formula(x, scale[0], np.where)
    )


def test_integers_are_signed_unless_they_say_otherwise():
    def body(words):
        x = t.load(I32, words)
        results = [x >> 1, x.unsigned >> 1, x / 2, x.unsigned % 10, (x < 0).to(I32)]
        results += [(x.unsigned < 0).to(I32), x.to(I8).to(I32), x.unsigned.to(I8).to(I32)]
        results += [(x.to(F32) * 1.5).to(I32), t.minimum(x, 3), t.minimum(x.unsigned, 3)]
        for index, result in enumerate(results):
            t.store(words + 4 * index, result)

    got = run_traced(body, words=np.full(11, -7, np.int32))["words"]
    assert got.tolist() == [-4, 2**31 - 4, -3, (2**32 - 7) % 10, 1, 0, -7, 249, -10, -7, 3]


def test_locals_cross_branches_and_nested_loops():
    def collatz_steps(words):
        with t.repeat(t.load(I32, words)) as index:
            address = words + 4 + 4 * index
            n, steps = t.Local(t.load(I32, address)), t.Local(t.constant(I32, 0))
            with t.when(n == 0):
                t.give_back()
            with t.loop() as each:
                each.leave_if(n == 1)
                with t.when(n & 1 == 1):
                    n.set(3 * n + 1)
                    steps.set(steps + 1)
                n.set(n >> 1)
                steps.set(steps + 1)
            t.store(address, steps)

    assert run_traced(collatz_steps, w=np.int32([5, 1, 6, 27, 0, 9]))["w"].tolist() == [
        5,
        0,
        8,
        111,
        0,
        9,
    ]
    assert run_traced(collatz_steps, w=np.int32([0, 6]))["w"].tolist() == [0, 6]


def test_a_count_that_fits_is_repeated_by_the_hardware():
    def double(xs, count):
        with t.repeat(t.load(I32, count) & 0xFFF) as index:
            t.store(xs + 4 * index, t.load(F32, xs + 4 * index) * 2)

    assert "rpt" in assembly_of(double, 2)
    assert run_traced(double, x=np.float32([1, 2, 3]), n=np.int32([2]))["x"].tolist() == [2, 4, 3]


@pytest.mark.parametrize(
    "mistake", [lambda x, n: x + n, lambda x, n: n * 0.5, lambda x, n: x & x, lambda x, n: x or n]
)
def test_nothing_is_converted_silently(mistake):
    with pytest.raises(TypeError):
        t.trace("mistake", [F32, I32], mistake)
