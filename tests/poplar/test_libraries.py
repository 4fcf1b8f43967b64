"""Checks the values of PopLibs' functions, as libraries.cpp calls them, against NumPy."""

import math
import subprocess
from functools import partial

import numpy as np
import pytest

from tests.support.macros import USUAL_MACROS
from tests.support.poplar import SOURCES, assert_shows, build, play, tensors

HEADERS = SOURCES.parents[1] / "ipusim/_poplar/include"

erf = np.vectorize(math.erf)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    every = "".join(f"#include <{p.relative_to(HEADERS)}>\n" for p in HEADERS.rglob("*.hpp"))
    (folder / "every_header.hpp").write_text(every, encoding="utf-8")
    return build(folder, "libraries.cpp", "export CPATH=.")


def test_no_header_clashes_with_a_users_macro(folder):
    macros = [f"-D{name}=64" for name in USUAL_MACROS]
    command = ["g++", "-std=c++11", "-fsyntax-only", "-I", HEADERS, *macros, "every_header.hpp"]
    subprocess.run(command, cwd=folder, check=True)


def waves(*shape, pace=1):
    return np.sin(pace * np.arange(1, math.prod(shape) + 1) ** 2).reshape(shape)


def gradient_at(x, function, gradient):
    """Takes a gradient back through a function, by central differences."""
    nudges = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    slopes = [((function(x + h) - function(x - h)) * gradient).sum() / 2e-6 for h in nudges]
    return np.reshape(slopes, x.shape)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def gelu(x):
    return x * (1 + erf(x / 2**0.5)) / 2


def test_element_wise_functions_and_expressions(folder):
    x, y = np.array([-2.5, -0.75, 0.5, 1.5]), np.array([3, 0.25, 0.5, 2])
    i, j, p, q = np.array([-7, 7, 12, 0]), np.array([2, 3, 1, 4]), x < 0, y > 1
    like_numpy = ("abs", "ceil", "cos", "exp", "exp2", "floor", "sin", "square", "tanh")
    both = {name: getattr(np, name)(x) for name in like_numpy}
    both |= {"erf": erf(x), "inv": 1 / x, "isFinite": [1] * 4, "log": np.log(y), "neg": -x}
    both |= {"nearbyint": np.rint(x), "rsqrt": y**-0.5, "sqrt": y**0.5, "signum": np.sign(x)}
    both |= {"add": x + y, "sub": x - y, "mul": x * y, "div": np.trunc(i / j), "pow": y**x}
    both |= {"rem": np.fmod(i, j), "max": np.maximum(i, j), "min": np.minimum(i, j)}
    both |= {"eq": x == y, "neq": x != y, "lt": x < y, "lteq": x <= y, "gt": y > x, "gteq": x >= y}
    both |= {"logicalNot": ~p, "logicalAnd": p & q, "logicalOr": p | q, "sigmoid": sigmoid(x)}
    both |= {"bitwiseNot": ~i, "bitwiseAnd": i & j, "bitwiseOr": i | j, "bitwiseXor": i ^ j}
    both |= {"shiftLeft": i << j, "shiftRightSignExtend": i >> j}
    both |= {"shiftRight": (2**32 - j) >> j, "atan2": np.arctan2(x, y), "asin": np.arcsin(x[1:3])}
    both |= {"tan": np.tan(x), "cbrt": np.cbrt(x), "expm1": np.expm1(x), "log1p": np.log1p(y)}
    both |= {"select": np.where(q, x, y), "clamp": np.clip(i, -j, j)}
    assert_shows(
        play(folder, "elementWise").stdout,
        **{name: np.tile(values, 2) for name, values in both.items()},
        geluErf=gelu(x),
        map=np.trunc(x) + 1,
        inPlace=(np.where(p, 1 + x, y) * y + 3 * x - 2 * y) / 2 + 3 * x,
    )


def test_reductions_slices_and_sorts(folder):
    x, rows = waves(3, 5), [2, 0, 2]
    table = np.pad(x[:, :2], [(0, 0), (2, 1)])
    np.add.at(table, rows, x * x[0, 0])
    assert_shows(
        play(folder, "tensors").stdout,
        pad=np.pad(x[:, :-1], [(0, 1), (1, 0)], constant_values=9),
        sort=np.sort(x),
        reduce=x.max(1),
        allTrue=1,
        hasNaN=0,
        hasNaNOrInf=1,
        dynamicSlice=x[:, 2:4],
        gather=x[:, [rows]],
        topK=np.sort(x)[:, -2:],
        least=np.argsort(x)[:, :2],
        sums=np.arange(5) + x[0, 0] * (x * x).sum(0),
        table=table[rows, None],
        hot=np.sort([[0, 0, 1], [-1, 0, 1], [0, 0, 1]], 0),
    )


def test_utilities(folder):
    printed = play(folder, "utilities").stdout
    assert printed.startswith("1010\n1 [64,70)\n21\n")
    assert_shows(printed, row=[[6, 6, 1, 1, 2, 2]] * 2, moved=np.arange(70))


def test_products_and_convolutions(folder):
    a, b = waves(2, 3), waves(3, 4, pace=2)
    images, weights = waves(2, 4, 7, 4), waves(2, 3, 2, 2, 2, pace=2)
    biases, gradient = waves(6, pace=3), waves(2, 6, 4, 4, pace=4)

    def convolve(images, weights):
        padded = np.pad(images, [(0, 0), (0, 0), (1, 1), (0, 2)]).reshape(2, 2, 2, 9, 6)
        windows = np.lib.stride_tricks.sliding_window_view(padded, (2, 3), (3, 4))
        products = np.einsum("bgihwyx,goiyx->bgohw", windows[..., ::2, :, :, ::2], weights)
        return products.reshape(gradient.shape)

    at_images = gradient_at(images, lambda images: convolve(images, weights), gradient)
    assert_shows(
        play(folder, "products").stdout,
        matMul=a @ b,
        grouped=a[:, None] @ b.reshape(2, 3, 2),
        sum=1.5 * a @ b,
        convolution=convolve(images, weights) + biases[:, None, None],
        atImages=at_images,
        again=at_images,
        forth=convolve(images, weights),
        weights=weights - 0.5 * gradient_at(weights, partial(convolve, images), gradient),
        biases=biases - 0.5 * gradient.sum((0, 2, 3)),
    )


def test_non_linearities_losses_and_pooling(folder):
    x, gradient, wanted = waves(2, 4), waves(2, 4, pace=2), np.eye(2, 4)
    functions = {
        "sigmoid": sigmoid,
        "relu": partial(np.maximum, 0),
        "tanh": np.tanh,
        "gelu": lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
        "geluErf": gelu,
        "swish": lambda x: x * sigmoid(x),
        "softmax": softmax,
    }
    assert_shows(
        play(folder, "layers").stdout,
        **{name: [*f(x), *gradient_at(x, f, gradient)] for name, f in functions.items()},
        logSoftmax=np.log(softmax(x)),
        argMax=x.argmax(1),
        argMin=x.argmin(1),
        topK=-np.sort(-x)[:, None, :2],
        indices=np.argsort(-x)[:, None, :2],
        squares=((x - wanted) ** 2).sum(1) / 2,
        entropy=-np.log(softmax(x).diagonal()),
        deltas=softmax(x) - wanted,
        correct=[sum(x.argmax(1) == [0, 1])],
        greatest=[[[5, 7]]],
        shared=[[[3, 3, 0, 0, 12]]],
        repeated=[[[6, 6, 0, 0, 12]]],
        average=[[[11 / 3, 4.5]]],
        spread=[[[2, 2, 2, 6, 6]]],
    )


def test_norms_and_their_gradients(folder):
    x, gradient = waves(2, 6, 3), waves(2, 6, 3, pace=2)
    gamma, beta = waves(6, pace=3), waves(6, pace=4)

    def whiten(shape, axes, x):
        grouped = x.reshape(shape)
        spread = np.sqrt(grouped.var(axes, keepdims=True) + 0.5)
        return ((grouped - grouped.mean(axes, keepdims=True)) / spread).reshape(x.shape)

    def result_and_gradient(shape, axes):
        def norm(x):
            return whiten(shape, axes, x) * gamma[:, None] + beta[:, None]

        return [*norm(x), *gradient_at(x, norm, gradient)]

    assert_shows(
        play(folder, "norms").stdout,
        strided=result_and_gradient((2, 3, 2, 3), (1, 3)),
        neighbours=result_and_gradient((2, 2, 9), 2),
        layer=result_and_gradient(x.shape, (1, 2)),
        instance=result_and_gradient(x.shape, 2),
        batch=result_and_gradient(x.shape, (0, 2)),
        gamma=gamma - 0.5 * (whiten(x.shape, (0, 2), x) * gradient).sum((0, 2)),
        beta=beta - 0.5 * gradient.sum((0, 2)),
        unbiased=(x.var((0, 2), ddof=1) + 0.5) ** -0.5,
    )


def test_recurrent_layers(folder):
    def parameters(gates, *biases):
        return waves(gates, 4, 5, pace=2), waves(gates, 5, 5, pace=3), waves(gates, *biases, pace=4)

    outputs, cell = [np.zeros((2, 5))], 0
    before = after = waves(2, 5, pace=5)
    for x in waves(3, 2, 4):
        w, u, b = parameters(4, 1, 5)
        forget, write, candidate, show = x @ w + outputs[-1] @ u + b
        cell = sigmoid(forget) * cell + sigmoid(write) * np.tanh(candidate)
        outputs.append(sigmoid(show) * np.tanh(cell))

        w, u, b = parameters(3, 1, 5)
        _, update, reset = sigmoid(x @ w + before @ u + b)
        before = update * before + (1 - update) * np.tanh(x @ w[0] + (reset * before) @ u[0] + b[0])

        w, u, b = parameters(3, 2, 1, 5)
        new, old = x @ w + b[:, 0], after @ u + b[:, 1]
        _, update, reset = sigmoid(new + old)
        after = update * after + (1 - update) * np.tanh(new[0] + reset * old[0])
    printed = play(folder, "recurrent").stdout
    assert_shows(printed, lstm=outputs[1:], cell=cell, before=before, after=after)


def test_random_numbers(folder):
    drawn = tensors(play(folder, "draws").stdout)
    assert drawn["first"].tolist() == drawn["same"].tolist() != drawn["other"].tolist()
    assert set(drawn["first"]) == {3, 4, 5}
    # Each bound is about four standard errors.
    assert (drawn["normal"].mean(), drawn["normal"].std()) == pytest.approx((10, 2), abs=0.25)
    assert drawn["bernoulli"].mean() == pytest.approx(0.25, abs=0.055)
    [kept] = drawn["dropout"].nonzero()
    assert len(kept) == pytest.approx(750, abs=55)
    assert drawn["dropout"][kept].tolist() == (2 * kept).tolist()


def test_refusals_and_ignored_options(folder):
    done = play(folder, "refusals")
    expected = [
        "ConvParams gives the input's field as (4, 5)",
        "a convolution has two axes",
        "needs the input of the pooling",
        "do not divide into 2 groups",
        "layerSizes needs two values",
    ]
    for message, line in zip(expected, done.stdout.splitlines(), strict=True):
        assert message in line
    assert done.stderr.count("the popops option 'optimizeForSpeed' is ignored") == 1
