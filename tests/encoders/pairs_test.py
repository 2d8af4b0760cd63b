"""A real cross-encoder gives the scores of `tokenizers` and of BERT written out in NumPy."""

from python_tools import use_python_tools

use_python_tools()

import math  # noqa: E402
from pathlib import Path  # noqa: E402

import numpy as np  # noqa: E402
import tokenizers  # noqa: E402
from encoder_case import EncoderCase  # noqa: E402
from harness import main  # noqa: E402
from safetensors.numpy import load_file  # noqa: E402

MODEL, DEPTH, HEADS = "hf:cross-encoder/ms-marco-MiniLM-L6-v2", 6, 12
QUESTION = "How often does the ferry leave?"
PASSAGES = ["The ferry leaves twice a day.", "Tickets for the ferry are sold on board.", "No."]


def logit(weights, pair):
    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-12)
        return x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    rows = {"word": pair.ids, "token_type": pair.type_ids, "position": np.arange(len(pair.ids))}
    x = sum(weights[f"bert.embeddings.{kind}_embeddings.weight"][at] for kind, at in rows.items())
    x = norm(x.astype("f8"), "bert.embeddings")
    for layer in (f"bert.encoder.layer.{number}" for number in range(DEPTH)):
        q, k, v = (
            linear(x, f"{layer}.attention.self.{part}").reshape(len(x), HEADS, -1).swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        shares = np.exp(q @ k.swapaxes(1, 2) / math.sqrt(q.shape[2]))
        mixed = (shares / shares.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(x.shape)
        x = norm(x + linear(mixed, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        inner = linear(x, f"{layer}.intermediate.dense")
        inner *= (1 + np.vectorize(math.erf)(inner / math.sqrt(2))) / 2
        x = norm(x + linear(inner, f"{layer}.output.dense"), f"{layer}.output")
    return linear(np.tanh(linear(x[0], "bert.pooler.dense")), "classifier")


class Pairs(EncoderCase):
    def test_scores(self):
        folder = Path(self.clinfer("pull", MODEL).stdout.strip())
        tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        weights = load_file(folder / "model.safetensors")
        logits = np.array([logit(weights, tokenizer.encode(QUESTION, text)) for text in PASSAGES])
        passages = self.write("passages.txt", "".join(f"{text}\n" for text in PASSAGES))
        result = self.encode("classify", MODEL, [QUESTION], "cpu", "--pair-file", passages)
        scores = [[entry["labels"][0]["score"]] for entry in result["results"]]
        self.assert_rows_close(scores, 1 / (1 + np.exp(-logits)))
        for text in f"{QUESTION} [SEP] {PASSAGES[0]}", f"{QUESTION}\t{PASSAGES[0]}":
            refusal = self.clinfer("classify", "-m", MODEL, "-p", text, status=2)
            self.assertIn("--pair", refusal.stderr)


if __name__ == "__main__":
    main()
