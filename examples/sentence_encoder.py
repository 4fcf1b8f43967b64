"""Embeds sentences with a pretrained BERT encoder, every layer of which runs on a simulated IPU.

pip install huggingface_hub safetensors "tokenizers>=1"
python sentence_encoder.py [SENTENCE ...] [--model NAME_OR_FOLDER] [--save FILE.npy]

The default model is all-MiniLM-L6-v2, by the Sentence Transformers project (Apache 2.0). The host
only turns the text into tokens.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from safetensors import safe_open
from tokenizers import Padding, Tokenizer, Truncation

from ipusim import ops
from ipusim.graph import Copy, Engine, Graph, Sequence, Tensor, concat

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
FILES = ["config.json", "tokenizer.json", "model.safetensors"]
SENTENCES = [
    "A cat sat on the mat.",
    "A kitten is resting on a rug.",
    "The compiler splits each matrix product over the tiles of the chip.",
    "Multiplying matrices in parallel takes many small processors.",
]
LONGEST = 256  # tokens in a sentence
IGNORED = -10_000  # the attention score of padding


def find_model(model: str) -> Path:
    """Returns the folder that holds a model, and downloads it first if need be."""
    try:
        folder = Path(
            model if Path(model).is_dir() else snapshot_download(model, allow_patterns=FILES)
        )
    except Exception as error:
        raise SystemExit(f"{model} is not a folder, and the hub did not give it: {error}") from None
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise SystemExit(f"{model} has no {' and no '.join(missing)}")
    return folder


def tokenize(folder: Path, sentences: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the tokens, and which of them are not padding, as [sentences, tokens]."""
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    padding, truncation = Padding(pad_to_multiple_of=8), Truncation(LONGEST)
    encoded = tokenizer.encode_batch(sentences, padding=padding, truncation=truncation)
    return np.int32([e.ids for e in encoded]), np.bool_([e.attention_mask for e in encoded])


class Encoder:
    """Builds the network in float16, with a program for each layer.

    The layers share their code, as Poplar's outlining would have them do. Each copies its weights
    to where that code reads them, which is on the same tiles.
    """

    def __init__(self, folder: Path, tokens: np.ndarray, real: np.ndarray) -> None:
        self.config = json.loads((folder / "config.json").read_bytes())
        if (self.config.get("model_type"), self.config.get("hidden_act")) != ("bert", "gelu"):
            raise SystemExit(f"{folder} does not hold a BERT with GELU")
        self.file = safe_open(folder / "model.safetensors", "numpy")
        self.graph, self.shared = Graph("ipu2"), {}
        self.real = self.constant(real, "real")

        embedding, layer, pooling = Sequence(), Sequence(), Sequence()
        x = self.embed(self.constant(tokens, "tokens"), embedding)
        attended = self.attend(x, "encoder.layer.{}.attention", layer)
        layer.add(Copy(self.feed_forward(attended, "encoder.layer.{}", layer), x))
        self.graph.create_host_read("embeddings", self.pool(x, pooling))

        self.programs = {"embeddings": embedding}
        for number in range(self.config["num_hidden_layers"]):
            own = concat([self.weight(name.format(number)).flatten() for name in self.shared])
            load = Copy(own, concat([each.flatten() for each in self.shared.values()]))
            self.programs[f"layer {number}"] = Sequence(load, layer)
        self.programs["pooling"] = pooling

    def constant(self, values: np.ndarray, name: str, mapping=ops.map_tensor_linearly) -> Tensor:
        tensor = self.graph.add_constant(values.dtype, values.shape, values, name)
        mapping(self.graph, tensor)
        return tensor

    def weight(self, name: str, mapping=ops.map_tensor_linearly) -> Tensor:
        """Returns a weight from the file. With {} for a layer's number, the layers share it."""
        if "{}" not in name:
            return self.constant(self.file.get_tensor(name).astype(np.float16), name, mapping)
        shape = self.file.get_slice(name.format(0)).get_shape()
        self.shared[name] = self.graph.add_variable(np.float16, shape, name)
        mapping(self.graph, self.shared[name])
        return self.shared[name]

    def dense(self, x: Tensor, name: str, program: Sequence) -> Tensor:
        product = ops.matmul(self.graph, x, self.weight(f"{name}.weight").T, program, name)
        return ops.add(self.graph, product, self.weight(f"{name}.bias"), program, out=product)

    def norm(self, x: Tensor, name: str, program: Sequence) -> Tensor:
        gamma, beta = (self.weight(f"{name}.LayerNorm.{part}") for part in ("weight", "bias"))
        epsilon = self.config["layer_norm_eps"]
        return ops.layer_norm(self.graph, x, gamma, beta, program, epsilon=epsilon)

    def residual(self, x: Tensor, inner: Tensor, name: str, program: Sequence) -> Tensor:
        change = self.dense(inner, f"{name}.output.dense", program)
        return self.norm(ops.add(self.graph, change, x, program), f"{name}.output", program)

    def embed(self, tokens: Tensor, program: Sequence) -> Tensor:
        table = self.weight("embeddings.word_embeddings.weight", ops.map_tensor_for_gather)
        terms = [
            ops.gather(self.graph, table, tokens, program),
            self.weight("embeddings.position_embeddings.weight")[: tokens.shape[1]],
            self.weight("embeddings.token_type_embeddings.weight")[0],
        ]
        total = ops.map(self.graph, lambda word, place, kind: word + place + kind, terms, program)
        return self.norm(total, "embeddings", program)

    def attend(self, x: Tensor, name: str, program: Sequence) -> Tensor:
        graph, heads = self.graph, (*x.shape[:2], self.config["num_attention_heads"], -1)
        query, key, value = (
            self.dense(x, f"{name}.self.{part}", program).reshape(heads).transpose(0, 2, 1, 3)
            for part in ("query", "key", "value")
        )
        scores = ops.matmul(graph, query, key.transpose(0, 1, 3, 2), program)
        operands = [scores, self.real[:, None, None], query.shape[3] ** -0.5]
        scores = ops.map(
            graph, lambda s, real, k: np.where(real, s * k, IGNORED), operands, program
        )
        mixed = ops.matmul(graph, ops.softmax(graph, scores, program), value, program)
        return self.residual(x, mixed.transpose(0, 2, 1, 3).reshape(x.shape), name, program)

    def feed_forward(self, x: Tensor, name: str, program: Sequence) -> Tensor:
        wide = self.dense(x, f"{name}.intermediate.dense", program)
        return self.residual(x, ops.gelu(self.graph, wide, program), name, program)

    def pool(self, x: Tensor, program: Sequence) -> Tensor:
        """Returns the mean of each sentence's real tokens, scaled to length 1."""
        graph = self.graph
        kept = ops.select(graph, self.real[..., None], x, 0, program)
        total = ops.reduce(graph, kept, 1, "add", program, dtype=np.float32)
        squares = ops.reduce(graph, total, 1, "square_add", program, keepdims=True)
        return ops.map(graph, lambda v, squares: v / np.sqrt(squares), [total, squares], program)


def main() -> None:
    parser = argparse.ArgumentParser(description="Embeds sentences on a simulated IPU.")
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    parser.add_argument("--model", default=MODEL, help="a name on the model hub, or a folder")
    parser.add_argument("--save", type=Path, help="a .npy file for the embeddings")
    options = parser.parse_args()
    folder = find_model(options.model)
    tokens, real = tokenize(folder, options.sentences)
    encoder = Encoder(folder, tokens, real)
    engine = Engine(encoder.graph, list(encoder.programs.values()))

    total = 0
    for number, name in enumerate(encoder.programs):
        engine.run(number)
        total += engine.cycles
        print(f"{name:12}{engine.cycles:>10,} cycles")
    print(f"{'all':12}{total:>10,} cycles, for {len(tokens)} x {tokens.shape[1]} tokens\n")

    embeddings = engine.read_tensor("embeddings")
    print("The cosine of each pair of sentences:")
    for cosines, sentence in zip(embeddings @ embeddings.T, options.sentences, strict=True):
        print(*(f"{cosine:5.2f}" for cosine in cosines), repr(sentence))
    if options.save:
        np.save(options.save, embeddings)


if __name__ == "__main__":
    main()
