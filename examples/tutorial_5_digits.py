"""Logistic regression on digits, by gradient descent: tutorial 5 of Poplar's user guide.

python tutorial_5_digits.py [MNIST_FOLDER] [--epochs N]

It reads MNIST (LeCun, Cortes and Burges) from a folder that holds its four IDX files, gzipped or
not. Without one it uses the 8 x 8 digits that come with scikit-learn (Alpaydin and Kaynak, UCI).
"""

import argparse
import gzip
import math
import re
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ipusim import ops
from ipusim.graph import Copy, Engine, Graph, Repeat, Sequence, Tensor

CLASSES = 10
BATCH = 50
LEARNING_RATE = 0.3
LEAST_STEPS = 600  # a small data set takes more epochs
TRAIN, TEST = 0, 1  # the engine's programs


class Digits(NamedTuple):
    images: np.ndarray  # float32[count, pixels], from 0 to 1
    labels: np.ndarray  # int32[count]

    def pick(self, which: np.ndarray) -> "Digits":
        return Digits(self.images[which], self.labels[which])


def read_idx(folder: Path, stem: str, axes: int) -> np.ndarray:
    """An IDX file of bytes. Mirrors spell the names in several ways."""
    pattern = rf"{stem}[-.]idx{axes}-ubyte(\.gz)?"
    paths = sorted(p for p in folder.rglob("*ubyte*") if re.fullmatch(pattern, p.name))
    path = next((path for path in paths if path.is_file()), None)
    if path is None:
        raise SystemExit(f"{folder} holds no {stem}-idx{axes}-ubyte, with or without .gz")
    try:
        data = path.read_bytes()
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (OSError, EOFError, zlib.error) as error:
        raise SystemExit(f"cannot read {path}: {error}") from None
    start = 4 + 4 * axes
    shape = [int.from_bytes(data[at : at + 4], "big") for at in range(4, start, 4)]
    if data[:4] != bytes([0, 0, 8, axes]) or not 0 < math.prod(shape) == len(data) - start:
        raise SystemExit(f"{path} is not a whole IDX file of bytes with {axes} axes")
    return np.frombuffer(data, np.uint8, offset=start).reshape(shape)


def read_mnist(folder: Path) -> tuple[Digits, Digits]:
    sets = []
    for prefix in ("train", "t10k"):
        images = read_idx(folder, f"{prefix}-images", 3)
        labels = read_idx(folder, f"{prefix}-labels", 1)
        if len(images) != len(labels) or labels.max() >= CLASSES:
            raise SystemExit(f"the {prefix} labels in {folder} are not one digit for each image")
        pixels = images.reshape(len(images), -1) / np.float32(255)
        sets.append(Digits(pixels, labels.astype(np.int32)))
    return sets[0], sets[1]


def bundled_digits() -> tuple[Digits, Digits]:
    try:
        from sklearn.datasets import load_digits
    except ImportError:
        raise SystemExit("give a folder of MNIST files, or pip install scikit-learn") from None
    images, labels = load_digits(return_X_y=True)
    every = Digits((images / 16).astype(np.float32), labels.astype(np.int32))
    held_out = np.arange(len(labels)) % 5 == 0
    return every.pick(~held_out), every.pick(held_out)


def build(pixels: int, training_batches: int, test_batches: int) -> Engine:
    graph = Graph("ipu2", tiles_per_ipu=32)

    def variable(dtype: type, shape: tuple[int, ...], name: str) -> Tensor:
        tensor = graph.add_variable(dtype, shape, name)
        ops.map_tensor_linearly(graph, tensor)
        graph.set_initial_value(tensor, 0)
        return tensor

    x, y = variable(np.float32, (BATCH, pixels), "x"), variable(np.int32, (BATCH,), "y")
    weights = variable(np.float32, (pixels, CLASSES), "weights")
    biases = variable(np.float32, (CLASSES,), "biases")
    images = graph.add_host_to_device_fifo("images", np.float32, x.shape)
    labels = graph.add_host_to_device_fifo("labels", np.int32, y.shape)
    guesses = graph.add_device_to_host_fifo("guesses", np.int32, y.shape)

    forward = Sequence()
    logits = ops.add(graph, ops.matmul(graph, x, weights, forward, "logits"), biases, forward)

    train = Sequence(Copy(images, x), Copy(labels, y), forward)
    error = ops.cross_entropy_grad(graph, logits, y, train)
    for parameter, gradient in (
        (weights, ops.matmul(graph, x.T, error, train, "gradient")),
        (biases, ops.reduce(graph, error, (0,), "add", train)),
    ):
        ops.scaled_add(graph, parameter, gradient, -LEARNING_RATE / BATCH, train, out=parameter)

    test = Sequence(Copy(images, x), forward)
    test.add(Copy(ops.argmax(graph, logits, 1, test), guesses))
    return Engine(graph, [Repeat(training_batches, train), Repeat(test_batches, test)])


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a classifier of digits on the tiles.")
    parser.add_argument("mnist", nargs="?", type=Path, help="a folder of MNIST files")
    parser.add_argument("--epochs", type=int, help="passes over the training set")
    options = parser.parse_args()
    if options.epochs is not None and options.epochs < 1:
        parser.error("--epochs must be at least 1")
    training, test = read_mnist(options.mnist) if options.mnist else bundled_digits()
    batches, test_batches = (math.ceil(len(digits.labels) / BATCH) for digits in (training, test))
    engine = build(training.images.shape[1], batches, test_batches)

    # A last, partial batch is filled up from the start of its set.
    test_images = np.resize(test.images, (test_batches * BATCH, test.images.shape[1]))
    guesses = np.empty(len(test_images), np.int32)
    rng = np.random.default_rng(0)
    for epoch in range(options.epochs or max(2, math.ceil(LEAST_STEPS / batches))):
        shuffled = training.pick(np.resize(rng.permutation(len(training.labels)), batches * BATCH))
        engine.connect_stream("images", shuffled.images)
        engine.connect_stream("labels", shuffled.labels)
        engine.run(TRAIN)
        cycles = engine.cycles // batches

        engine.connect_stream("images", test_images)
        engine.connect_stream("guesses", guesses)
        engine.run(TEST)
        accuracy = np.mean(guesses[: len(test.labels)] == test.labels)
        print(f"Epoch {epoch + 1}: {cycles:,} cycles a step, test accuracy {accuracy:.1%}")


if __name__ == "__main__":
    main()
