import numpy as np
import pytest

from tests.support.runtime import call, pairs


def operands(dtype):
    """Corner cases against each other, then numbers of every length."""
    bits = 8 * np.dtype(dtype).itemsize
    unsigned = np.dtype(f"u{bits // 8}")
    top = 1 << bits - 1
    corners = np.array(
        [0, 1, 2, 7, 65536, top - 1, top, top + 1, 2 * top - 7, 2 * top - 1], unsigned
    )
    generator = np.random.default_rng(0)
    words = generator.integers(2 * top, size=(2, 200), dtype=unsigned).view(dtype)
    random = words >> generator.integers(bits, size=(2, 200)).astype(dtype)
    return np.concatenate([np.array(pairs(corners)).view(dtype), random], axis=1)


def c_division(x, y):
    """Rounds toward zero. A divisor of zero gives 0, and leaves the whole of x."""
    quotient = 0 if y == 0 else abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)
    return quotient, x - quotient * y


def expected(name, x, y):
    modulus = 1 << 8 * x.itemsize
    return [c_division(int(a), int(b))["mod" in name] % modulus for a, b in zip(x, y, strict=True)]


@pytest.mark.parametrize("prefix", ["__", "__supervisor_"])
@pytest.mark.parametrize("name", ["udivsi3", "umodsi3", "divsi3", "modsi3"])
def test_32_bits(name, prefix):
    x, y = operands(np.uint32 if name[0] == "u" else np.int32)
    divided = call(prefix + name, m0=x, m1=y, supervisor=prefix != "__")
    assert divided["m0"].tolist() == expected(name, x, y)
    assert divided.result.estimated == (prefix + name,)


@pytest.mark.parametrize("name", ["udivdi3", "umoddi3", "divdi3", "moddi3"])
def test_64_bits(name):
    x, y = operands(np.uint64 if name[0] == "u" else np.int64)
    assert call("__" + name, m0=x, m2=y).wide.tolist() == expected(name, x, y)


def test_each_bit_of_the_quotient_costs_one_pass():
    x = np.uint32(1) << np.arange(32, dtype=np.uint32)
    assert set(np.diff(call("__udivsi3", m0=x, m1=np.ones_like(x)).turns)) == {8}


def test_64_bit_multiplication():
    x, y = operands(np.uint64)
    multiplied = call("__muldi3", m0=x, m2=y)
    np.testing.assert_array_equal(multiplied.wide, x * y)
    assert multiplied.turns.max() == 24


@pytest.mark.parametrize(
    ("name", "dtype", "shift"),
    [
        ("__ashldi3", np.uint64, np.left_shift),
        ("__lshrdi3", np.uint64, np.right_shift),
        ("__ashrdi3", np.int64, np.right_shift),
    ],
)
def test_64_bit_shifts(name, dtype, shift):
    x = operands(dtype)[1]
    by = np.arange(len(x), dtype=np.uint32) % 64
    shifted = call(name, m0=x, m2=by)
    np.testing.assert_array_equal(shifted.wide.view(dtype), shift(x, by.astype(dtype)))
    assert set(shifted.turns) == {9, 12}
