"""Trains a small convolutional network on a simulated IPU, by gradient descent with momentum.

python train_cnn.py [--epochs N]

It learns the 8 x 8 digits that come with scikit-learn (Alpaydin and Kaynak, UCI), and is tested on
the fifth of them that it never sees.
"""

import argparse
import math

import numpy as np
from sklearn.datasets import load_digits

from ipusim import ops
from ipusim.graph import Copy, Engine, Graph, Repeat, Sequence, Tensor

BATCH, CLASSES, CHANNELS = 40, 10, (8, 16)
LEARNING_RATE, MOMENTUM = 0.03, 0.9
TRAIN, TEST = 0, 1  # the engine's programs


def build(training_batches: int, test_batches: int, rng: np.random.Generator) -> Engine:
    graph, forward, backward = Graph("ipu2", tiles_per_ipu=32), Sequence(), Sequence()

    def variable(values: np.ndarray, name: str, dtype: type = np.float32) -> Tensor:
        tensor = graph.add_variable(dtype, values.shape, name)
        ops.map_tensor_linearly(graph, tensor)
        graph.set_initial_value(tensor, values)
        return tensor

    def weights(name: str, *shape: int) -> Tensor:
        return variable(rng.normal(0, math.prod(shape[:-1]) ** -0.5, shape), name)

    def descend(parameter: Tensor, gradient: Tensor) -> None:
        velocity = variable(np.zeros(parameter.shape), "velocity")
        ops.scaled_add(graph, gradient, velocity, MOMENTUM, backward, out=velocity)
        ops.scaled_add(graph, parameter, velocity, -LEARNING_RATE / BATCH, backward, out=parameter)

    images = x = variable(np.zeros((BATCH, 8, 8, 1)), "images")
    labels = variable(np.zeros(BATCH, int), "labels", np.int32)
    layers = []
    for outs in CHANNELS:
        filters = weights("filters", 3, 3, x.shape[3], outs)
        gamma, beta = variable(np.ones(outs), "gamma"), variable(np.zeros(outs), "beta")
        convolved = ops.conv2d(graph, x, filters, forward, padding="same")
        active = ops.relu(graph, ops.group_norm(graph, convolved, gamma, beta, 2, forward), forward)
        layers.append((x, filters, convolved, gamma, beta, active))
        x = ops.pool(graph, active, "max", 2, forward)
    features = x.reshape(BATCH, -1)
    dense = weights("dense", features.shape[1], CLASSES)
    logits = ops.matmul(graph, features, dense, forward)

    at_logits = ops.cross_entropy_grad(graph, logits, labels, backward)
    error = ops.matmul(graph, at_logits, dense.T, backward).reshape(x.shape)
    descend(dense, ops.matmul(graph, features.T, at_logits, backward))
    for x, filters, convolved, gamma, beta, active in reversed(layers):
        error = ops.pool_grad(graph, active, error, "max", 2, backward)
        error = ops.relu_grad(graph, active, error, backward)
        error, at_gamma, at_beta = ops.group_norm_grad(graph, convolved, gamma, error, 2, backward)
        at_filters = ops.conv2d_filter_grad(graph, x, filters, error, backward, padding="same")
        if x is not images:
            error = ops.conv2d_input_grad(graph, x, filters, error, backward, padding="same")
        for pair in ((filters, at_filters), (gamma, at_gamma), (beta, at_beta)):
            descend(*pair)

    read_images = Copy(graph.add_host_to_device_fifo("images", np.float32, images.shape), images)
    read_labels = Copy(graph.add_host_to_device_fifo("labels", np.int32, BATCH), labels)
    train, test = (
        Sequence(read_images, read_labels, forward, backward),
        Sequence(read_images, forward),
    )
    guesses = graph.add_device_to_host_fifo("guesses", np.int32, BATCH)
    test.add(Copy(ops.argmax(graph, logits, 1, test), guesses))
    return Engine(graph, [Repeat(training_batches, train), Repeat(test_batches, test)])


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a convolutional network on the tiles.")
    parser.add_argument("--epochs", type=int, default=6, help="passes over the training set")
    epochs = parser.parse_args().epochs
    pixels, digits = load_digits(return_X_y=True)
    images, labels = np.float32(pixels / 16), np.int32(digits)
    test = np.arange(0, len(labels), 5)
    training = np.setdiff1d(np.arange(len(labels)), test)
    rng, batches = np.random.default_rng(0), len(training) // BATCH
    engine = build(batches, len(test) // BATCH, rng)

    guesses = np.empty(len(test), np.int32)
    for epoch in range(epochs):
        chosen = rng.permutation(training)[: batches * BATCH]
        engine.connect_stream("images", images[chosen])
        engine.connect_stream("labels", labels[chosen])
        engine.run(TRAIN)
        cycles = engine.cycles // batches

        engine.connect_stream("images", images[test])
        engine.connect_stream("guesses", guesses)
        engine.run(TEST)
        accuracy = np.mean(guesses == labels[test])
        print(f"Epoch {epoch + 1}: {cycles:,} cycles a step, test accuracy {accuracy:.1%}")


if __name__ == "__main__":
    main()
