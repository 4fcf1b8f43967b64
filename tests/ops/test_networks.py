"""The examples that are whole networks."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import ndtr, softmax

from tests.support.examples import EXAMPLES, script

SENTENCES = [
    "This is an example sentence",
    "Tiles wait for each other, and then trade their data.",
    "",
]
# It runs a script, and then prints the most memory that the process ever held.
MEASURED = """import runpy, sys
runpy.run_path(sys.argv.pop(1), run_name="__main__")
print(open("/proc/self/status").read())"""


@pytest.fixture
def model():
    hub = pytest.importorskip("huggingface_hub")
    pytest.importorskip("safetensors")
    pytest.importorskip("tokenizers", minversion="1")
    files = ["config.json", "tokenizer.json", "model.safetensors"]
    try:
        return hub.snapshot_download("sentence-transformers/all-MiniLM-L6-v2", allow_patterns=files)
    except Exception as error:
        pytest.skip(f"the model hub did not give the model: {error}")


def embed(folder, sentence):
    """BERT in NumPy's double precision, for one sentence with no padding."""
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    with open(f"{folder}/config.json", "rb") as file:
        config = json.load(file)
    w, tokenizer = load_file(f"{folder}/model.safetensors"), f"{folder}/tokenizer.json"
    tokens = Tokenizer.from_file(tokenizer).compile().encode(sentence, padding=None).ids

    def dense(x, name):
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-12)
        return x * w[f"{name}.LayerNorm.weight"] + w[f"{name}.LayerNorm.bias"]

    kinds = {"word": tokens, "position": range(len(tokens)), "token_type": 0}
    x = sum(w[f"embeddings.{k}_embeddings.weight"][at].astype(float) for k, at in kinds.items())
    x = norm(x, "embeddings")
    for layer in (f"encoder.layer.{n}" for n in range(config["num_hidden_layers"])):
        parts = (dense(x, f"{layer}.attention.self.{part}") for part in ("query", "key", "value"))
        heads = zip(
            *(np.split(each, config["num_attention_heads"], 1) for each in parts), strict=True
        )
        mixed = np.hstack([softmax(q @ k.T / np.sqrt(q.shape[1]), 1) @ v for q, k, v in heads])
        x = norm(x + dense(mixed, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        wide = dense(x, f"{layer}.intermediate.dense")
        x = norm(x + dense(wide * ndtr(wide), f"{layer}.output.dense"), f"{layer}.output")
    return x.mean(0) / np.linalg.norm(x.mean(0))


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory from /proc")
def test_a_pretrained_encoder_agrees_with_numpy(model, tmp_path):
    saved = tmp_path / "embeddings.npy"
    command = [EXAMPLES / "sentence_encoder.py", *SENTENCES, "--model", model, "--save", saved]
    printed = subprocess.check_output([sys.executable, "-c", MEASURED, *command], text=True)
    found = np.load(saved)
    np.testing.assert_allclose(np.linalg.norm(found, axis=1), 1, rtol=1e-5)
    for embedding, sentence in zip(found, SENTENCES, strict=True):
        assert embedding @ embed(model, sentence) > 0.9999
    assert len(re.findall(r"layer \d +[\d,]+ cycles", printed)) == 6
    assert int(re.search(r"VmHWM:\s*(\d+) kB", printed)[1]) * 1024 < 1.5e9


def test_a_folder_without_a_model_is_named(tmp_path):
    for package in ("huggingface_hub", "safetensors", "tokenizers"):
        pytest.importorskip(package)
    with pytest.raises(SystemExit, match="has no config.json and no tokenizer.json"):
        script("sentence_encoder", "--model", str(tmp_path))


def test_a_convolutional_network_learns_the_digits():
    printed = script("train_cnn", "--epochs", "5")
    assert float(re.findall(r"test accuracy (.*)%", printed)[-1]) > 95
