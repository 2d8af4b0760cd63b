"""Tiny encoders with seeded weights: RoBERTa's heirs, DINOv2, timm's, and other heads."""

import json
from pathlib import Path
from typing import Any

from model_files import Tensor, seeded, write_safetensors
from tiny_encoders import (
    DEPTH,
    INNER,
    LAYERS,
    POSITIONS,
    STACK,
    WIDTH,
    biased,
    stack_tensors,
    weight,
    write_encoder,
)

NLI = ["contradiction", "neutral", "entailment"]
SPECIALS = ["<s>", "<pad>", "</s>", "<unk>"]
WHOLE_WORDS = ["the", "cat", "dog", "sat", "on", "a", "mat", "is"]
PIECES = [*SPECIALS, *(f"\u2581{word}" for word in WHOLE_WORDS), *"\u2581abcdefghilmnoprstxT.,!"]
TEXTS = {"vocab_size": len(PIECES), "max_position_embeddings": POSITIONS + 2, "pad_token_id": 1}
HALF = {"layers": DEPTH, "attention_heads": 2, "ffn_dim": INNER}
CONFIGS: dict[str, dict[str, Any]] = {
    "xlm-roberta": {**STACK, **TEXTS, "type_vocab_size": 1},
    "mpnet": {**STACK, **TEXTS},
    "bart": {
        **TEXTS,
        **{f"{half}_{key}": HALF[key] for half in ("encoder", "decoder") for key in HALF},
        **{"d_model": WIDTH, "decoder_start_token_id": 2, "scale_embedding": True},
    },
    # Five by five positions are stretched over three by three patches.
    "dinov2": {**STACK, "mlp_ratio": 2, "image_size": 40, "patch_size": 8},
}
MPNET = "attention.attn.q attention.attn.k attention.attn.v attention.attn.o intermediate.dense "
MPNET += "output.dense attention.LayerNorm output.LayerNorm"
DINOV2 = "attention.attention.query attention.attention.key attention.attention.value "
DINOV2 += "attention.output.dense mlp.fc1 mlp.fc2 norm1 norm2"
BART = "self_attn.q_proj self_attn.k_proj self_attn.v_proj self_attn.out_proj fc1 fc2 "
BART += "self_attn_layer_norm final_layer_norm"


def layers(stem: str, names: str, inner: int = INNER) -> dict[str, Tensor]:
    shapes = [(WIDTH, WIDTH)] * 4 + [(inner, WIDTH), (WIDTH, inner), (WIDTH,), (WIDTH,)]
    tensors: dict[str, Tensor] = {}
    for layer in range(DEPTH):
        for index, name in enumerate(names.split()):
            tensors |= biased(f"{stem}.{layer}.{name}", *shapes[index])
    return tensors


def head(stem: str) -> dict[str, Tensor]:
    return biased(f"{stem}.dense", WIDTH, WIDTH) | biased(f"{stem}.out_proj", len(NLI), WIDTH)


def bart_tensors() -> dict[str, Tensor]:
    tensors = head("classification_head") | weight("model.shared.weight", len(PIECES), WIDTH)
    for half in "model.encoder", "model.decoder":
        tensors |= layers(f"{half}.layers", BART) | biased(f"{half}.layernorm_embedding", WIDTH)
        tensors |= weight(f"{half}.embed_positions.weight", POSITIONS + 4, WIDTH)
    return tensors | layers("model.decoder.layers", BART.replace("self_attn", "encoder_attn"))


def dinov2_tensors() -> dict[str, Tensor]:
    tensors = layers("dinov2.encoder.layer", DINOV2, 2 * WIDTH) | biased("dinov2.layernorm", WIDTH)
    for layer in range(DEPTH):
        for scale in "layer_scale1", "layer_scale2":
            tensors |= weight(f"dinov2.encoder.layer.{layer}.{scale}.lambda1", WIDTH)
    tensors |= weight("dinov2.embeddings.cls_token", 1, 1, WIDTH)
    tensors |= weight("dinov2.embeddings.position_embeddings", 1, 26, WIDTH)
    tensors |= biased("dinov2.embeddings.patch_embeddings.projection", WIDTH, 3, 8, 8)
    return tensors | biased("classifier", len(NLI), 2 * WIDTH)


def roberta_tensors(root: str) -> dict[str, Tensor]:
    tensors = layers(f"{root}.encoder.layer", MPNET if root == "mpnet" else LAYERS["bert"])
    for table, rows in ("word", len(PIECES)), ("position", POSITIONS + 2), ("token_type", 1):
        tensors |= weight(f"{root}.embeddings.{table}_embeddings.weight", rows, WIDTH)
    tensors |= weight(f"{root}.encoder.relative_attention_bias.weight", 32, 2)
    return tensors | biased(f"{root}.embeddings.LayerNorm", WIDTH) | head("classifier")


def write_json(folder: Path, **files: object) -> None:
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))


def write_family(folder: Path, kind: str) -> Path:
    """`kind` is a key of CONFIGS."""
    folder.mkdir(parents=True, exist_ok=True)
    if kind == "dinov2":
        tensors = dinov2_tensors()
        cut = {"size": {"shortest_edge": 28}, "crop_size": {"width": 24, "height": 24}}
        write_json(folder, preprocessor_config={"image_processor_type": "BitImageProcessor", **cut,
                   "image_mean": [0.4, 0.5, 0.6], "image_std": [0.3, 0.2, 0.1]})  # fmt: skip
    else:
        tensors = bart_tensors() if kind == "bart" else roberta_tensors(kind.removeprefix("xlm-"))
        frame = {"cls": ["<s>", 0], "sep": ["</s>", 2], "trim_offsets": True}
        definition = {
            "added_tokens": [],
            "model": {"type": "Unigram", "unk_id": 3, "vocab": [[piece, -1] for piece in PIECES]},
            "pre_tokenizer": {"type": "Metaspace", "replacement": "\u2581"},
            "post_processor": {"type": "RobertaProcessing", "add_prefix_space": False, **frame},
        }
        settings = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<pad>"}
        settings |= {"model_input_names": ["input_ids", "attention_mask"]}  # type: ignore
        write_json(folder, tokenizer=definition, tokenizer_config=settings)
    write_safetensors(folder / "model.safetensors", tensors)
    labels = dict(enumerate(NLI))
    ids = {label: index for index, label in labels.items()}
    write_json(folder, config={"model_type": kind, **CONFIGS[kind], "id2label": labels,
               "label2id": ids})  # fmt: skip
    return folder


def write_head(folder: Path, task: str) -> Path:
    """The tiny BERT for "entities", "answers" or "ranks"."""
    name, labels, stem = {
        "entities": (
            "TokenClassification",
            ["O", "B-PET", "I-PET", "B-MAT", "I-MAT"],
            "classifier",
        ),
        "answers": ("QuestionAnswering", ["start", "end"], "qa_outputs"),
        "ranks": ("SequenceClassification", ["relevance"], "classifier"),
    }[task]
    write_encoder(
        folder, "bert", architectures=[f"BertFor{name}"], id2label=dict(enumerate(labels))
    )
    tensors = stack_tensors("bert") | biased(stem, len(labels), WIDTH)
    # So that a token's label depends on the token more than on the biases.
    for table in "word", "position":
        key = f"bert.embeddings.{table}_embeddings.weight"
        tensors[key] = seeded(key, tensors[key].shape, 3)
    write_safetensors(folder / "model.safetensors", tensors)
    return folder


def write_resnext(folder: Path) -> Path:
    """As timm's ResNet(Bottleneck, [1, 2, 1, 1], cardinality=2, base_width=4) saves itself."""

    def convolution(name: str, norm: str, *shape: int) -> dict[str, Tensor]:
        mean = {f"{norm}.running_mean": seeded(f"{norm} mean", shape[:1], 0.25)}
        statistics = mean | weight(f"{norm}.running_var", shape[0])
        return weight(f"{name}.weight", *shape, shape[2]) | biased(norm, shape[0]) | statistics

    tensors, inputs = convolution("conv1", "bn1", 64, 3, 7), 64
    for unit, planes in ("1.0", 16), ("2.0", 32), ("2.1", 32), ("3.0", 32), ("4.0", 48):
        stem, narrow, wide = f"layer{unit}.", planes // 8, 4 * planes
        steps = [(narrow, inputs, 1), (narrow, narrow // 2, 3), (wide, narrow, 1)]
        for number, shape in enumerate(steps, 1):
            tensors |= convolution(f"{stem}conv{number}", f"{stem}bn{number}", *shape)
        if unit not in ("1.0", "2.1"):
            tensors |= convolution(f"{stem}downsample.0", f"{stem}downsample.1", wide, inputs, 1)
        inputs = wide
    folder.mkdir(parents=True, exist_ok=True)
    write_safetensors(folder / "model.safetensors", tensors | biased("fc", len(NLI), inputs))
    pictures = {"input_size": [3, 40, 40], "crop_pct": 0.93, "interpolation": "bicubic"}
    pictures |= {"mean": [0.4, 0.5, 0.6], "std": [0.3, 0.2, 0.1]}
    write_json(folder, config={"architecture": "resnext26_2x4d", "num_classes": len(NLI),
               "label_names": NLI, "pretrained_cfg": pictures})  # fmt: skip
    return folder
