"""Hugging Face folders of tiny encoders with seeded weights, and pictures to show them."""

import json
import math
import struct
import zlib
from pathlib import Path
from typing import Any

from model_files import Tensor, seeded, write_safetensors

WIDTH, INNER, DEPTH, POSITIONS = 32, 48, 2, 24
LABELS = ["red", "green", "blue"]
WORDS = "[PAD] [UNK] [CLS] [SEP] [MASK] the cat dog sat on a mat cafe ##s ##ting , . !".split()
STACK = {
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_attention_heads": 2,
    "num_hidden_layers": DEPTH,
}
TEXTS = {"vocab_size": len(WORDS), "max_position_embeddings": POSITIONS}
RESNET = {"model_type": "resnet", "embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 2]}
CONFIGS: dict[str, dict[str, Any]] = {
    "bert": {"model_type": "bert", **STACK, **TEXTS},
    "distilbert": {
        "model_type": "distilbert",
        **{"dim": WIDTH, "hidden_dim": INNER, "n_heads": 2, "n_layers": DEPTH},
        **TEXTS,
    },
    "vit": {"model_type": "vit", **STACK, "image_size": 24, "patch_size": 8},
    "resnet": {**RESNET, "layer_type": "bottleneck"},
    "basic-resnet": {**RESNET, "layer_type": "basic"},
}
# The query, key, value, their mixture, up, down, and the two norms.
LAYERS = {
    "bert": "attention.self.query attention.self.key attention.self.value attention.output.dense "
    "intermediate.dense output.dense attention.output.LayerNorm output.LayerNorm",
    "distilbert": "attention.q_lin attention.k_lin attention.v_lin attention.out_lin "
    "ffn.lin1 ffn.lin2 sa_layer_norm output_layer_norm",
    "vit": "attention.attention.query attention.attention.key attention.attention.value "
    "attention.output.dense intermediate.dense output.dense layernorm_before layernorm_after",
}


def weight(name: str, *shape: int) -> dict[str, Tensor]:
    spread = math.sqrt(3 / math.prod(shape[1:]))
    return {name: seeded(name, shape, 0.25, 1) if len(shape) == 1 else seeded(name, shape, spread)}


def biased(stem: str, *shape: int) -> dict[str, Tensor]:
    return {**weight(f"{stem}.weight", *shape), f"{stem}.bias": seeded(stem, shape[:1], 0.25)}


def stack_tensors(kind: str) -> dict[str, Tensor]:
    tensors = biased("classifier", len(LABELS), WIDTH)
    shapes = [(WIDTH, WIDTH)] * 4 + [(INNER, WIDTH), (WIDTH, INNER), (WIDTH,), (WIDTH,)]
    body = "transformer" if kind == "distilbert" else "encoder"
    for layer in range(DEPTH):
        for index, piece in enumerate(LAYERS[kind].split()):
            tensors |= biased(f"{kind}.{body}.layer.{layer}.{piece}", *shapes[index])
    start = f"{kind}.embeddings"
    if kind == "vit":
        tensors |= weight(f"{start}.cls_token", 1, 1, WIDTH) | biased("vit.layernorm", WIDTH)
        tensors |= weight(f"{start}.position_embeddings", 1, 10, WIDTH)
        return tensors | biased(f"{start}.patch_embeddings.projection", WIDTH, 3, 8, 8)
    tensors |= weight(f"{start}.word_embeddings.weight", len(WORDS), WIDTH)
    tensors |= weight(f"{start}.position_embeddings.weight", POSITIONS, WIDTH)
    tensors |= biased(f"{start}.LayerNorm", WIDTH)
    if kind == "distilbert":
        return tensors | biased("pre_classifier", WIDTH, WIDTH)
    tensors |= weight(f"{start}.token_type_embeddings.weight", 2, WIDTH)
    return tensors | biased("bert.pooler.dense", WIDTH, WIDTH)


def convolution(stem: str, inputs: int, outputs: int, side: int) -> dict[str, Tensor]:
    norm = f"resnet.{stem}.normalization"
    return {
        **weight(f"resnet.{stem}.convolution.weight", outputs, inputs, side, side),
        **biased(norm, outputs),
        **weight(f"{norm}.running_var", outputs),
        f"{norm}.running_mean": seeded(f"{norm} mean", (outputs,), 0.25),
    }


def resnet_tensors(basic: bool) -> dict[str, Tensor]:
    tensors = convolution("embedder.embedder", 3, 8, 7) | biased("classifier.1", len(LABELS), 16)
    tensors |= convolution("encoder.stages.1.layers.0.shortcut", 8, 16, 1)
    for stage, layer, inputs, wide in ((0, 0, 8, 8), (1, 0, 8, 16), (1, 1, 16, 16)):
        narrow = wide // 4
        steps = [(inputs, narrow, 1), (narrow, narrow, 3), (narrow, wide, 1)]
        for index, step in enumerate([(inputs, wide, 3), (wide, wide, 3)] if basic else steps):
            tensors |= convolution(f"encoder.stages.{stage}.layers.{layer}.layer.{index}", *step)
    return tensors


def write_encoder(folder: Path, name: str, **changes: object) -> Path:
    """`name` is a key of CONFIGS. `changes` replace keys of config.json."""
    folder.mkdir(parents=True, exist_ok=True)
    config = {**CONFIGS[name], "id2label": dict(enumerate(LABELS))}
    kind = config["model_type"]
    tensors = resnet_tensors(name != kind) if kind == "resnet" else stack_tensors(kind)
    write_safetensors(folder / "model.safetensors", tensors)
    (folder / "config.json").write_text(json.dumps({**config, **changes}))
    if "vocab_size" in config:
        (folder / "vocab.txt").write_text("\n".join(WORDS) + "\n")
    else:
        processor = {"feature_extractor_type": "ConvNextFeatureExtractor", "resample": 3}
        settings = {"size": 24, **(processor if kind == "resnet" else {})}
        (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return folder


def png(width: int, height: int, rows: bytes, bits: int = 8, colour: int = 2) -> bytes:
    """Each row is a zero and then its samples: RGB, or with the colour type 6 RGBA."""
    header = struct.pack(">IIBBBBB", width, height, bits, colour, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


def picture(width: int, height: int) -> bytes:
    """A PNG file of a striped ball on grass under a blue sky."""

    def colour(x: int, y: int) -> tuple[int, int, int]:
        across, down = 200 * x // width - 90, (200 * y - 110 * height) // width
        distance = across * across + down * down
        if distance < 2500:
            light = 255 - distance // 25
            return (
                (light, light, light)
                if (across + down * down // 150) % 40 < 20
                else (light, 30, 30)
            )
        if 3 * y > 2 * height:
            return 40, 110 + (x * x + 7 * y * x) % 61, 30
        return 90 + 100 * y // height, 150 + 80 * y // height, 240

    rows = ([0, *(value for x in range(width) for value in colour(x, y))] for y in range(height))
    return png(width, height, b"".join(map(bytes, rows)))
