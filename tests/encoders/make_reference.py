"""Writes reference.json: what transformers computes for the tiny encoders and for real ones.

    PYTHONPATH=tests/support python3 tests/encoders/make_reference.py [EXPORTS]

With a folder, it also exports the real classifiers to ONNX there, for CLINFER_TEST_EXPORTS.
"""

import io
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image
from tiny_encoders import CONFIGS, picture, write_encoder

TINY_TEXTS = ["The cats sat on a mat.", "Dog!", "", "A café, a zebra", "the dog sat, " * 9]
TINY_PICTURES = [[50, 37], [21, 40]]
REVIEWS = [
    "Both the music and visual were astounding, not to mention the actors performance.",
    "It was long, but not dull.",
]
SENTENCES = [
    "This is an example sentence",
    "Crème brûlée costs €4.50 in Zürich; 東京 is dearer.",
    "The ferry leaves twice a day. " * 40,
]
PICTURE = [333, 250]
SST_2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"


def rounded(values: torch.Tensor) -> list[list[float]]:
    return [[float(f"{value:.6g}") for value in row] for row in values.tolist()]


def load(name: str, inputs: list[Any], longest: int) -> tuple[Any, Any, Any]:
    """The model with its head, what prepares its inputs, and those."""
    if isinstance(inputs[0], str):
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        batch = tokenizer(
            inputs, padding=True, truncation=True, max_length=longest, return_tensors="pt"
        )
        model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
        return model, tokenizer, batch
    processor = transformers.AutoImageProcessor.from_pretrained(name, use_fast=False)
    images = [Image.open(io.BytesIO(picture(*size))) for size in inputs]
    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    return model, processor, processor(images, return_tensors="pt")


def embeddings(model: Any, batch: Any) -> dict[str, torch.Tensor]:
    output = model.base_model(**batch)
    tokens = output.last_hidden_state
    if "attention_mask" not in batch:
        return {"cls": output.pooler_output.flatten(1) if tokens.dim() == 4 else tokens[:, 0]}
    counts = batch["attention_mask"].sum(1)
    own = [row[: counts[index]] for index, row in enumerate(tokens)]
    return {
        "cls": tokens[:, 0],
        "mean": torch.stack([row.mean(0) for row in own]),
        "max": torch.stack([row.amax(0) for row in own]),
        "last": torch.stack([row[-1] for row in own]),
    }


def measure_tiny(name: str) -> dict[str, object]:
    inputs: list[Any] = TINY_TEXTS if "bert" in name else TINY_PICTURES
    with tempfile.TemporaryDirectory() as folder:
        model, _, batch = load(str(write_encoder(Path(folder), name)), inputs, 24)
        return {
            "inputs": inputs,
            "scores": rounded(model(**batch).logits.softmax(1)),
            "embeddings": {how: rounded(rows) for how, rows in embeddings(model, batch).items()},
        }


def export(model: Any, batch: Any, path: Path) -> None:
    axes = {key: {0: "batch", 1: "sequence"} for key in ("input_ids", "attention_mask")}
    axes |= {"pixel_values": {0: "batch"}, "logits": {0: "batch"}}
    torch.onnx.export(
        model,
        tuple(batch.values()),
        path,
        input_names=list(batch),
        output_names=["logits"],
        dynamic_axes={key: axes[key] for key in [*batch, "logits"]},
        opset_version=14,
        dynamo=False,
    )


def measure_classifier(name: str, inputs: list[Any]) -> dict[str, object]:
    model, preparer, batch = load(name, inputs, 512)
    for exports in sys.argv[1:]:
        folder = Path(exports) / model.config.model_type
        model.config.save_pretrained(folder)
        preparer.save_pretrained(folder)
        export(model, batch, folder / "model.onnx")
    best = model(**batch).logits.softmax(1).topk(min(5, model.config.num_labels))
    labels = [[model.config.id2label[index] for index in row] for row in best.indices.tolist()]
    return {"name": name, "inputs": inputs, "labels": labels, "scores": rounded(best.values)}


def main() -> None:
    torch.set_grad_enabled(False)
    model, _, batch = load(MINI_LM, SENTENCES, 256)
    vectors = torch.nn.functional.normalize(embeddings(model, batch)["mean"])
    reference = {
        **{f"tiny {name}": measure_tiny(name) for name in CONFIGS},
        "minilm": {"name": MINI_LM, "inputs": SENTENCES, "embeddings": rounded(vectors)},
        "distilbert": measure_classifier(SST_2, REVIEWS),
        "resnet": measure_classifier("microsoft/resnet-50", [PICTURE]),
        "vit": measure_classifier("google/vit-base-patch16-224", [PICTURE]),
    }
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in reference.items()]
    Path(__file__).with_name("reference.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
