"""The tutorials that multiply matrices."""

import gzip
import re

import numpy as np
import pytest
from sklearn.datasets import load_digits

from tests.support.examples import example


def figure(pattern, printed):
    return float(re.findall(pattern, printed)[-1].replace(",", ""))


def accuracy(printed):
    return figure(r"test accuracy (.*)%", printed)


def idx(array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    return header + array.astype(np.uint8).tobytes()


@pytest.fixture
def mnist(tmp_path):
    """Files in MNIST's format and at its 28 x 28, named as various mirrors name them."""
    digits = load_digits()
    images = np.pad(np.kron(digits.images * 15, np.ones((3, 3))), [(0, 0), (2, 2), (2, 2)])
    test = np.arange(len(images)) % 7 == 0
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(images[~test])))
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(idx(digits.target[~test]))
    (tmp_path / "t10k-images.idx3-ubyte").write_bytes(idx(images[test]))
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw/t10k-labels-idx1-ubyte").write_bytes(idx(digits.target[test]))
    return tmp_path


def test_profiling(tmp_path):
    printed = example("4_profiling", "--report", str(tmp_path / "profile.html"))
    assert "Multiplication result OK" in printed
    assert "m5/multiply" in (tmp_path / "profile.html").read_text(encoding="utf-8")
    first, second = (figure(rf"Steps of {name}: (.*) cycles", printed) for name in ("m4", "m5"))
    assert first + second == pytest.approx(figure(r"Time: (.*) cycles", printed), rel=0.1)
    # Each tile does at most 16 multiply-adds of floats in a cycle.
    assert first > second > 900 * 300 * 200 / (16 * 1472)
    assert 0 < figure(r"Exchange: (.*)% of the time", printed) < 100
    operands = 4 * (900 * 600 + 600 * 300 + 300 * 200)
    assert 100 * operands / (1472 * 624 * 1024) < figure(r"Memory in use: (.*)%", printed) < 100


def test_the_bundled_digits_are_learnt():
    assert accuracy(example("5_digits")) > 90


def test_mnist_files_are_learnt(mnist):
    assert accuracy(example("5_digits", str(mnist), "--epochs", "4")) > 90


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("train-labels-idx1-ubyte", None, "holds no train-labels-idx1-ubyte"),
        ("train-labels-idx1-ubyte", lambda data: data[:-1], "not a whole IDX file"),
        ("train-labels-idx1-ubyte", lambda data: b"<html>403</html>", "not a whole IDX file"),
        ("train-labels-idx1-ubyte", lambda data: data[:-1] + b"\x0b", "not one digit for each"),
        ("train-images-idx3-ubyte.gz", lambda data: data[:999], "cannot read"),
    ],
)
def test_damaged_mnist_files_are_named(mnist, name, damage, message):
    path = mnist / name
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    else:
        path.unlink()
    with pytest.raises(SystemExit, match=message):
        example("5_digits", str(mnist))
