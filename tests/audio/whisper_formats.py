"""Writes a Whisper model with Hugging Face's names as whisper.cpp and CTranslate2 store it."""

import json
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

CPP_NAMES = [
    ("model.", ""),
    ("embed_positions.weight", "positional_embedding"),
    ("embed_tokens", "token_embedding"),
    ("encoder.layer_norm", "encoder.ln_post"),
    ("decoder.layer_norm", "decoder.ln"),
    ("layers", "blocks"),
    ("self_attn", "attn"),
    ("encoder_attn", "cross_attn"),
    ("final_layer_norm", "mlp_ln"),
    ("_layer_norm", "_ln"),
    ("q_proj", "query"),
    ("k_proj", "key"),
    ("v_proj", "value"),
    ("out_proj", "out"),
    ("fc1", "mlp.0"),
    ("fc2", "mlp.2"),
]
CTRANSLATE2_TYPES = ["float32", "int8", "int16", "int32", "float16"]


class Whisper(NamedTuple):
    config: Mapping[str, Any]  # as in config.json
    tokens: list[bytes]  # without the special ones
    tensors: Mapping[str, np.ndarray]


def byte_letters() -> list[str]:
    """How vocab.json spells each byte."""
    plain = {*range(33, 127), *range(161, 173), *range(174, 256)}
    spare = iter(range(256, 512))
    return [chr(byte if byte in plain else next(spare)) for byte in range(256)]


def spelled_vocabulary(model: Whisper) -> list[str]:
    letters = byte_letters()
    text = ["".join(letters[byte] for byte in token) for token in model.tokens]
    return text + [f"<|{i}|>" for i in range(len(text), model.config["vocab_size"])]


def toy(width: int = 64) -> Whisper:
    """Random weights that are exact in f16."""
    config = {
        "vocab_size": 51865,
        "max_source_positions": 1500,
        "d_model": width,
        "encoder_attention_heads": 1,
        "encoder_layers": 2,
        "max_target_positions": 448,
        "decoder_attention_heads": 1,
        "decoder_layers": 3,
        "num_mel_bins": 80,
    }
    tables = {
        "encoder.embed_positions": 1500,
        "decoder.embed_positions": 448,
        "decoder.embed_tokens": 51865,
    }
    shapes: dict[str, tuple[int, ...]] = {name: (rows, width) for name, rows in tables.items()}
    shapes |= {"encoder.conv1": (width, 80, 3), "encoder.conv2": (width, width, 3)}
    for side, attentions in ("encoder", ["self_attn"]), ("decoder", ["self_attn", "encoder_attn"]):
        shapes[f"{side}.layer_norm"] = (width,)
        for layer in range(config[f"{side}_layers"]):
            at = f"{side}.layers.{layer}."
            shapes |= {at + "fc1": (4 * width, width), at + "fc2": (width, 4 * width)}
            shapes |= {f"{at}{name}_layer_norm": (width,) for name in [*attentions, "final"]}
            for part in "q", "k", "v", "out":
                shapes |= {f"{at}{name}.{part}_proj": (width, width) for name in attentions}
    chance, tensors = np.random.RandomState(3), {}
    for name, shape in shapes.items():
        tensors[f"model.{name}.weight"] = (chance.randint(-128, 128, shape) / 512).astype("<f4")
        if name not in tables and not name.endswith("k_proj"):
            tensors[f"model.{name}.bias"] = (chance.randint(-128, 128, shape[0]) / 512).astype(
                "<f4"
            )
    tokens = [bytes([byte]) for byte in range(256)] + [b" w%d" % i for i in range(256, 50256)]
    return Whisper(config, [*tokens, b""], tensors)


def cpp_file(model: Whisper, filters: np.ndarray) -> bytes:
    """With matrices in f16, as whisper.cpp's converters leave them."""
    keys = ["vocab_size", "max_source_positions", "d_model", "encoder_attention_heads"]
    keys += ["encoder_layers", "max_target_positions", "d_model", "decoder_attention_heads"]
    keys += ["decoder_layers", "num_mel_bins"]
    parts = [b"lmgg", struct.pack("<13I", *(model.config[key] for key in keys), 1, *filters.shape)]
    parts += [filters.astype("<f4").tobytes(), struct.pack("<I", len(model.tokens))]
    parts += [struct.pack("<I", len(token)) + token for token in model.tokens]
    for name, values in model.tensors.items():
        half = values.ndim > 1 and "embed_positions" not in name
        shape = (*values.shape, 1) if "conv" in name and values.ndim == 1 else values.shape
        stored = name
        for old, new in CPP_NAMES:
            stored = stored.replace(old, new)
        parts += [struct.pack(f"<{3 + len(shape)}I", len(shape), len(stored), half, *shape[::-1])]
        parts += [stored.encode(), values.astype("<f2" if half else "<f4").tobytes()]
    return b"".join(parts)


def ctranslate2_variables(model: Whisper) -> dict[str, np.ndarray]:
    tensors, found = model.tensors, {}

    def join(stored: str, *names: str) -> None:
        weights = [tensors[f"model.{name}.weight"] for name in names]
        none = np.zeros(len(weights[0]), np.float32)
        weight, bias = ("gamma", "beta") if stored.endswith("norm") else ("weight", "bias")
        found[f"{stored}/{weight}"] = np.concatenate(weights)
        found[f"{stored}/{bias}"] = np.concatenate(
            [tensors.get(f"model.{name}.bias", none) for name in names]
        )

    join("encoder/conv1", "encoder.conv1")
    join("encoder/conv2", "encoder.conv2")
    found["decoder/embeddings/weight"] = tensors["model.decoder.embed_tokens.weight"]
    for side in "encoder", "decoder":
        found[f"{side}/num_heads"] = np.array(model.config[f"{side}_attention_heads"], np.int16)
        positions = tensors[f"model.{side}.embed_positions.weight"]
        found[f"{side}/position_encodings/encodings"] = positions
        join(f"{side}/layer_norm", f"{side}.layer_norm")
        for layer in range(model.config[f"{side}_layers"]):
            to, at = f"{side}/layer_{layer}/", f"{side}.layers.{layer}."
            join(to + "self_attention/layer_norm", at + "self_attn_layer_norm")
            join(to + "self_attention/linear_0", *(f"{at}self_attn.{x}_proj" for x in "qkv"))
            join(to + "self_attention/linear_1", at + "self_attn.out_proj")
            join(to + "ffn/layer_norm", at + "final_layer_norm")
            join(to + "ffn/linear_0", at + "fc1")
            join(to + "ffn/linear_1", at + "fc2")
            if side == "decoder":
                join(to + "attention/layer_norm", at + "encoder_attn_layer_norm")
                join(to + "attention/linear_0", at + "encoder_attn.q_proj")
                join(to + "attention/linear_1", *(f"{at}encoder_attn.{x}_proj" for x in "kv"))
                join(to + "attention/linear_2", at + "encoder_attn.out_proj")
    return found


def ctranslate2_file(
    variables: Mapping[str, np.ndarray], aliases: Mapping[str, str], spec: str = "WhisperSpec"
) -> bytes:
    """Without CTranslate2, so that it can also write what CTranslate2 would not."""

    def string(text: str) -> bytes:
        return struct.pack("<H", len(text) + 1) + text.encode() + b"\0"

    parts = [struct.pack("<I", 6), string(spec), struct.pack("<II", 3, len(variables))]
    for name, values in variables.items():
        kind = CTRANSLATE2_TYPES.index(values.dtype.name)
        header = struct.pack(f"<B{values.ndim}IBI", values.ndim, *values.shape, kind, values.nbytes)
        parts += [string(name), header, values.tobytes()]
    parts += [struct.pack("<I", len(aliases)), *(string(a) + string(b) for a, b in aliases.items())]
    return b"".join(parts)


def save_with_ctranslate2(model: Whisper, folder: Path, quantization: str) -> Path:
    """CTranslate2 itself checks the variables, quantises them and writes the folder."""
    from ctranslate2.specs import WhisperSpec, model_spec

    sizes = ["encoder_layers", "encoder_attention_heads", "decoder_layers"]
    spec = WhisperSpec(*(model.config[key] for key in [*sizes, "decoder_attention_heads"]))
    variables = ctranslate2_variables(model)
    variables["decoder/projection/weight"] = variables["decoder/embeddings/weight"]
    for name, values in variables.items():
        scope, _, attribute = name.rpartition("/")
        if values.ndim:
            setattr(model_spec.index_spec(spec, scope), attribute, values.copy())
    spec.register_vocabulary(spelled_vocabulary(model))
    spec.config.suppress_ids = model.config.get("suppress_tokens")
    spec.validate()
    spec.optimize(quantization)
    folder.mkdir(parents=True)
    spec.save(str(folder))
    return folder


def read_hugging_face(folder: Path) -> Whisper:
    from safetensors.numpy import load_file

    config = json.loads((folder / "config.json").read_text())
    config |= json.loads((folder / "generation_config.json").read_text())
    vocabulary = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
    byte_of = {letter: byte for byte, letter in enumerate(byte_letters())}
    tokens = [bytes(map(byte_of.__getitem__, t)) for t in sorted(vocabulary, key=vocabulary.get)]
    return Whisper(config, tokens, load_file(folder / "model.safetensors"))
