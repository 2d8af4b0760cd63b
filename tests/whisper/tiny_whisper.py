"""A Whisper of two-second windows with seeded weights, and audio for it."""

import json
import math
import struct
from pathlib import Path

from model_files import Tensor, seeded, seeded_matrix, write_safetensors

WIDTH, INNER, LAYERS = 128, 160, 2
TEXT_TOKENS = 400
VOCABULARY = TEXT_TOKENS + 107 + 1501
SUPPRESSED = [3, 65, 300]
CONFIG = {
    "model_type": "whisper",
    "vocab_size": VOCABULARY,
    "num_mel_bins": 128,
    "d_model": WIDTH,
    "encoder_layers": LAYERS,
    "decoder_layers": LAYERS,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "encoder_ffn_dim": INNER,
    "decoder_ffn_dim": INNER,
    "max_source_positions": 100,
    "max_target_positions": 48,
    "pad_token_id": TEXT_TOKENS,
}


def spellings() -> list[str]:
    """Each byte under its own number, in GPT-2's alphabet; then words of two letters."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    alphabet = [chr(byte if byte in printable else 256 + others.index(byte)) for byte in range(256)]
    return alphabet + [f"Ġ{a}{b}" for a in "abcdefghijkl" for b in "mnopqrstuvwx"]


def tensors() -> dict[str, Tensor]:
    made = {}

    def add(name: str, weight: Tensor, biased: bool = True) -> None:
        made[f"model.{name}.weight"] = weight._replace(type="f16")
        if biased:
            made[f"model.{name}.bias"] = seeded(f"{name}.bias", weight.shape[:1], 0.25)

    def add_norm(name: str) -> None:
        add(name, seeded(name, (WIDTH,), 0.5, 1))

    def add_attention(name: str) -> None:
        add_norm(f"{name}_layer_norm")
        for part in "q", "k", "v", "out":
            # Sharp attention makes each token depend on particular earlier ones.
            weight = seeded(name + part, (WIDTH, WIDTH), 0.25)
            add(f"{name}.{part}_proj", weight, part != "k")

    add("encoder.conv1", seeded("conv1", (WIDTH, 128, 3), 0.125))
    add("encoder.conv2", seeded("conv2", (WIDTH, WIDTH, 3), 0.125))
    add("encoder.embed_positions", seeded("audio", (100, WIDTH), 1), False)
    add("decoder.embed_positions", seeded("text", (48, WIDTH), 4), False)
    add("decoder.embed_tokens", seeded("tokens", (VOCABULARY, WIDTH), 0.5), False)
    for side in "encoder", "decoder":
        add_norm(f"{side}.layer_norm")
        for layer in (f"{side}.layers.{number}" for number in range(LAYERS)):
            add_attention(f"{layer}.self_attn")
            if side == "decoder":
                add_attention(f"{layer}.encoder_attn")
            add_norm(f"{layer}.final_layer_norm")
            add(f"{layer}.fc1", seeded_matrix(f"{layer}.fc1", INNER, WIDTH))
            add(f"{layer}.fc2", seeded_matrix(f"{layer}.fc2", WIDTH, INNER))
    return made


def write_tiny_whisper(folder: Path) -> Path:
    folder.mkdir()
    files = {
        "config.json": CONFIG,
        "vocab.json": {spelling: number for number, spelling in enumerate(spellings())},
        "generation_config.json": {"suppress_tokens": SUPPRESSED},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    write_safetensors(folder / "model.safetensors", tensors())
    return folder


def chirp(seconds: float) -> list[float]:
    hiss = seeded("hiss", (int(seconds * 16000),), 0.03125).values
    return [0.3 * math.sin(i * i / 40000) + noise for i, noise in enumerate(hiss)]


def raw_floats(samples: list[float]) -> bytes:
    return struct.pack(f"<{len(samples)}f", *samples)
