"""NumPy's answer for each element-wise operation, and data in its domain."""

import numpy as np

EXACT = {
    "abs": np.abs,
    "neg": np.negative,
    "sign": np.sign,
    "square": np.square,
    "sqrt": np.sqrt,
    "reciprocal": np.reciprocal,
    "floor": np.floor,
    "ceil": np.ceil,
    "rint": np.rint,
    "trunc": np.trunc,
    "isnan": np.isnan,
    "isinf": np.isinf,
    "isfinite": np.isfinite,
    "logical_not": np.logical_not,
    "bitwise_not": np.invert,
    "relu": lambda a: np.maximum(a, 0),
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": lambda a, b: a / b if a.dtype.kind == "f" else np.trunc(a / b).astype(a.dtype),
    "rem": np.fmod,
    "clip": lambda a, low, high: np.minimum(np.maximum(a, low), high),
    "scaled_add": lambda a, b, scale: a + scale * b,
    "relu_grad": lambda output, gradient: np.where(output > 0, gradient, 0),
    **{
        name: getattr(np, name)
        for names in (
            "maximum minimum equal not_equal less less_equal greater greater_equal",
            "logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor",
            "left_shift right_shift",
        )
        for name in names.split()
    },
}

# These are computed in double precision, and must agree to a few units in the last place.
ROUNDED = {
    "rsqrt": lambda a: a**-0.5,
    "exp": np.exp,
    "exp2": np.exp2,
    "log": np.log,
    "log2": np.log2,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "sigmoid": lambda a: 1 / (1 + np.exp(-a)),
    "pow": np.power,
    "sigmoid_grad": lambda output, gradient: gradient * output * (1 - output),
    "tanh_grad": lambda output, gradient: gradient * (1 - output**2),
}

ELEMENTWISE = sorted([*EXACT, *ROUNDED])


def sample(rng, dtype, shape, operation="", position=0):
    """Data for an operand, with ties and extreme values where the operation can take them."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind == "f":
        data = np.where(
            rng.random(shape) < 0.4, rng.integers(-6, 7, shape) / 2, rng.normal(0, 2, shape)
        )
        if operation in ("sqrt", "rsqrt", "log", "log2") or (operation, position) == ("pow", 0):
            data = np.abs(data).clip(0.5, 3)
        special = [np.nan, np.inf, -np.inf, -0.0] if operation.startswith("is") else []
    else:
        limits = np.iinfo(dtype)
        wide = rng.integers(limits.min, limits.max, shape, endpoint=True)
        data = np.where(rng.random(shape) < 0.5, rng.integers(-3, 40, shape), wide)
        special = [limits.min, limits.max]
    for each in special:
        data = np.where(rng.random(shape) < 0.1, each, data)
    data = np.asarray(data).astype(dtype)
    if operation == "reciprocal" or (operation in ("div", "rem") and position == 1):
        data = np.where(np.abs(data.astype(float)) < 1.5, dtype.type(3), data)
    return data


def assert_matches(operation, result, *operands):
    operands = [np.asarray(operand) for operand in operands]
    if operation in EXACT:
        with np.errstate(over="ignore"):
            expected = np.asarray(EXACT[operation](*operands))
        assert result.dtype == expected.dtype
        np.testing.assert_array_equal(result, np.broadcast_to(expected, result.shape), strict=True)
    else:
        expected = ROUNDED[operation](*(operand.astype(float) for operand in operands))
        precision = np.finfo(operands[0].dtype)
        assert result.dtype == precision.dtype
        tolerances = {"rtol": 3 * precision.eps, "atol": 2 * precision.smallest_subnormal}
        np.testing.assert_allclose(result, np.broadcast_to(expected, result.shape), **tolerances)


def assert_gradient(found, function, x, slopes, rng):
    """Holds a gradient of sum(function(x) * slopes) to central differences in a few directions."""
    assert found.shape == x.shape
    x, step, tolerance = x.astype(float), 1e-6, 4e-3 if found.dtype == np.float16 else 1e-4
    for direction in rng.standard_normal((3, *x.shape)):
        change = function(x + step * direction) - function(x - step * direction)
        expected, terms = (change * slopes).sum() / (2 * step), found * direction
        assert abs(terms.sum() - expected) <= tolerance * (np.sqrt((terms**2).sum()) + 1)
