"""Tiny translation models with seeded weights, as Hugging Face, CTranslate2 and Argos keep them."""

import collections
import io
import json
import pickle
import struct
import sys
import types
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from model_files import Tensor, seeded, seeded_matrix, write_safetensors
from onnx_wire import field

WIDTH, HEADS, FEED, LAYERS, POSITIONS = 32, 2, 64, 2, 160
PIECES = [*"▁.,abcdefghiklmnoprstuvwyT", "▁the", "▁a", "ing", "er", "▁is", "ou", "▁s", "▁w"]
# Of M2M100's hundred, which follow its vocabulary.
LANGUAGE_TOKENS = 100

BART = {
    "d_model": WIDTH,
    "max_position_embeddings": POSITIONS,
    **{f"{half}_layers": LAYERS for half in ("encoder", "decoder")},
    **{f"{half}_attention_heads": HEADS for half in ("encoder", "decoder")},
    **{f"{half}_ffn_dim": FEED for half in ("encoder", "decoder")},
}
FAIRSEQ = ["<s>", "<pad>", "</s>", "<unk>", *PIECES]
FAIRSEQ_IDS = {"pad_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 2}
MARIAN = ["</s>", "<unk>", *reversed(PIECES), ">>deu<<", ">>fra<<", "<pad>"]
NLLB = [*FAIRSEQ, "deu_Latn", "eng_Latn", "zho_Hans"]
T5 = ["<pad>", "</s>", "<unk>", *PIECES]
T5_CONFIG = {
    "model_type": "t5",
    "d_model": WIDTH,
    "d_kv": 32,
    "d_ff": FEED,
    "num_heads": HEADS,
    "num_layers": LAYERS,
    "relative_attention_num_buckets": 8,
    "relative_attention_max_distance": 12,
    "vocab_size": len(T5),
    "pad_token_id": 0,
    "eos_token_id": 1,
    "decoder_start_token_id": 0,
}
CONFIGS: dict[str, dict[str, Any]] = {
    "marian": {
        **BART,
        "model_type": "marian",
        "activation_function": "swish",
        "scale_embedding": True,
        "vocab_size": len(MARIAN),
        "eos_token_id": 0,
        "pad_token_id": len(MARIAN) - 1,
        "decoder_start_token_id": len(MARIAN) - 1,
    },
    "m2m100": {
        **BART,
        **FAIRSEQ_IDS,
        "model_type": "m2m_100",
        "vocab_size": len(FAIRSEQ) + LANGUAGE_TOKENS + 8,
    },
    "nllb": {**BART, **FAIRSEQ_IDS, "model_type": "m2m_100", "vocab_size": len(NLLB)},
    "bart": {**BART, **FAIRSEQ_IDS, "model_type": "bart", "vocab_size": len(FAIRSEQ)},
    # Its feed-forward blocks and its residual stream hold values far beyond 65,504.
    "t5": {**T5_CONFIG, "feed_forward_proj": "gated-gelu", "tie_word_embeddings": False},
}
GENERATION: dict[str, dict[str, Any]] = {
    "marian": {
        "num_beams": 4,
        "bad_words_ids": [[len(MARIAN) - 1]],
        "forced_eos_token_id": 0,
        "renormalize_logits": True,
    },
    "m2m100": {"num_beams": 5, "early_stopping": True},
    "nllb": {"num_beams": 3, "early_stopping": "never", "length_penalty": 0.6},
    "bart": {
        "num_beams": 4,
        "early_stopping": True,
        "length_penalty": 2.0,
        "min_length": 6,
        "no_repeat_ngram_size": 2,
        "forced_bos_token_id": 0,
        "forced_eos_token_id": 2,
    },
    "t5": {"num_beams": 2},
}
HUGE = 2.0**10
# Seeds with which translations vary, and end at different lengths.
SEEDS = {"marian": 6, "m2m100": 8, "nllb": 2, "bart": 1, "pre-norm": 2, "post-norm": 11}


def sentencepiece_model() -> bytes:
    kinds = {"<unk>": 2, "<s>": 3, "</s>": 3}
    pieces = [
        field(1, piece) + field(2, -3 - index / 64) + field(3, kinds.get(piece, 1))
        for index, piece in enumerate([*kinds, *PIECES])
    ]
    return field(1, pieces) + field(2, field(3, 1)) + field(3, field(1, "identity"))


def tokenizer_json(vocabulary: list[str]) -> dict[str, Any]:
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    spaces = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
    return {
        "added_tokens": [
            {"id": index, "content": piece, "special": True, **flags}
            for index, piece in enumerate(vocabulary)
            if piece not in PIECES
        ],
        "pre_tokenizer": spaces,
        "decoder": spaces,
        "model": {
            "type": "Unigram",
            "unk_id": vocabulary.index("<unk>"),
            "vocab": [[piece, -3 - index / 64] for index, piece in enumerate(vocabulary)],
        },
    }


def scaled(tensor: Tensor, factor: float, row: int | None = None) -> Tensor:
    width = tensor.shape[-1]
    values = [v * factor if row in (None, i // width) else v for i, v in enumerate(tensor.values)]
    return tensor._replace(values=values)


def matrix(name: str, rows: int, width: int) -> Tensor:
    """Attention that is sharp and weak keeps a model from saying one token over and over."""
    is_output = "out_proj" in name or ("attention.linear" in name and rows == width)
    return scaled(seeded_matrix(name, rows, width), 0.5 if is_output else 2)


def linear(name: str, rows: int, width: int) -> Iterator[tuple[str, Tensor]]:
    yield f"{name}.weight", matrix(name, rows, width)
    yield f"{name}.bias", seeded(f"{name}.bias", (rows,), 0.125)


def norm(name: str, parts: tuple[str, ...] = ("weight", "bias")) -> Iterator[tuple[str, Tensor]]:
    for centre, part in enumerate(parts):
        yield f"{name}.{part}", seeded(name + part, (WIDTH,), 0.25, 1 - centre)


def bart_tensors(family: str) -> Iterator[tuple[str, Tensor]]:
    config = CONFIGS[family]
    count, end = config["vocab_size"], config["eos_token_id"]
    embedding = scaled(seeded(f"{family}{SEEDS[family]}", (count, WIDTH), 0.5), 1.5, end)
    yield "model.shared.weight", scaled(embedding, 0, config["pad_token_id"])
    if config["model_type"] != "m2m_100":
        yield "final_logits_bias", seeded("bias", (1, count), 0.5)
    for half in "model.encoder", "model.decoder":
        if family == "bart":
            yield f"{half}.embed_positions.weight", seeded(half, (POSITIONS + 2, WIDTH), 1)
            yield from norm(f"{half}.layernorm_embedding")
        if config["model_type"] == "m2m_100":
            yield from norm(f"{half}.layer_norm")
        for layer in (f"{half}.layers.{index}" for index in range(LAYERS)):
            for attention in ["self_attn", "encoder_attn"][: 1 + ("decoder" in half)]:
                for part in "q", "k", "v", "out":
                    yield from linear(f"{layer}.{attention}.{part}_proj", WIDTH, WIDTH)
                yield from norm(f"{layer}.{attention}_layer_norm")
            yield from linear(f"{layer}.fc1", FEED, WIDTH)
            yield from ((n, scaled(t, 2)) for n, t in linear(f"{layer}.fc2", WIDTH, FEED))
            yield from norm(f"{layer}.final_layer_norm")


def t5_tensors() -> Iterator[tuple[str, Tensor]]:
    inner = HEADS * 32
    yield "shared.weight", seeded("t5", (len(T5), WIDTH), 32 * HUGE)
    yield "lm_head.weight", scaled(matrix("head", len(T5), WIDTH), 1.5, 1)
    for half in "encoder", "decoder":
        yield from norm(f"{half}.final_layer_norm", ("weight",))
        bias = f"{half}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
        yield bias, seeded(bias, (8, HEADS), 2)
        kinds = ["SelfAttention", *["EncDecAttention"] * (half == "decoder"), "DenseReluDense"]
        shapes = {"q": (inner, WIDTH, 1 / 8), "k": (inner, WIDTH, 1), "v": (inner, WIDTH, 1)}
        shapes["o"] = (WIDTH, inner, 32 * HUGE)
        feeds = {"wi_0": (FEED, WIDTH, HUGE), "wi_1": (FEED, WIDTH, HUGE / 16)}
        feeds["wo"] = (WIDTH, FEED, 1 / 2)
        for block in range(LAYERS):
            for index, kind in enumerate(kinds):
                layer = f"{half}.block.{block}.layer.{index}"
                yield from norm(f"{layer}.layer_norm", ("weight",))
                for part, (rows, width, size) in (feeds if "Dense" in kind else shapes).items():
                    name = f"{layer}.{kind}.{part}.weight"
                    yield name, scaled(seeded_matrix(name, rows, width), size)


def torch_pickle(tensors: dict[str, Tensor], transposed: bool = False) -> bytes:
    """As from torch.save, with all tensors in one storage, whose key is "0"."""
    storage = type("FloatStorage", (), {"__module__": "torch"})
    rebuild = type("_rebuild_tensor_v2", (), {"__module__": "torch._utils"})
    typed = type("_rebuild_from_type_v2", (), {"__module__": "torch._tensor"})
    modules = {
        "torch._tensor": types.SimpleNamespace(_rebuild_from_type_v2=typed),
        "torch": types.SimpleNamespace(FloatStorage=storage),
        "torch._utils": types.SimpleNamespace(_rebuild_tensor_v2=rebuild),
    }
    offsets = [0]
    for tensor in tensors.values():
        offsets.append(offsets[-1] + len(tensor.values))

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> Any:
            return ("storage", storage, "0", "cpu", offsets[-1], None) if value is ... else None

        def reducer_override(self, value: Any) -> Any:
            if not isinstance(value, range):
                return NotImplemented
            shape = list(tensors.values())[value.start].shape
            strides = (1, *shape[:-1]) if transposed else (*shape[1:], 1)
            arguments = (..., offsets[value.start], shape, strides, False, {})
            # Every other one has an attribute.
            if value.start % 2:
                return typed, (rebuild, None, arguments, {"marked": True})
            return rebuild, arguments

    out = io.BytesIO()
    with mock.patch.dict(sys.modules, modules):
        Pickler(out, 2).dump(
            collections.OrderedDict((n, range(i, 0)) for i, n in enumerate(tensors))
        )
    return out.getvalue()


def write_torch(path: Path, tensors: dict[str, Tensor], form: str) -> None:
    transposed, values = form == "transposed", list[float]()
    for tensor in tensors.values():
        step = tensor.shape[-1] if transposed else 1
        for column in range(step):
            values += tensor.values[column::step]
    data = struct.pack(f"<{len(values)}f", *values)
    if form == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("archive/data.pkl", torch_pickle(tensors))
            archive.writestr("archive/data/0", data)
        return
    headers = [0x1950A86A20F9469CFC6C, 1001, {"little_endian": True, "type_sizes": {"int": 4}}]
    parts = [*(pickle.dumps(header, 2) for header in headers), torch_pickle(tensors, transposed)]
    path.write_bytes(
        b"".join([*parts, pickle.dumps(["0"], 2), struct.pack("<q", len(values)), data])
    )


def write_hugging_face(folder: Path, family: str, form: str = "safetensors") -> Path:
    """The other forms are PyTorch's "plain" and "zip", and "transposed", which is plain."""
    folder.mkdir(parents=True, exist_ok=True)
    config = CONFIGS[family]
    tokens = {key: value for key, value in config.items() if key.endswith("_token_id")}
    files: dict[str, Any] = {
        "config.json": config,
        "generation_config.json": tokens | GENERATION[family],
    }
    if family == "marian":
        files["vocab.json"] = {piece: index for index, piece in enumerate(MARIAN)}
        files["tokenizer_config.json"] = {"source_lang": "en", "target_lang": "mul"}
        (folder / "source.spm").write_bytes(sentencepiece_model())
        (folder / "target.spm").write_bytes(sentencepiece_model())
    elif family == "m2m100":
        files["vocab.json"] = {piece: index for index, piece in enumerate(FAIRSEQ)}
        (folder / "sentencepiece.bpe.model").write_bytes(sentencepiece_model())
    else:
        files["tokenizer.json"] = tokenizer_json({"nllb": NLLB, "t5": T5}.get(family, FAIRSEQ))
    for name, value in files.items():
        (folder / name).write_text(json.dumps(value))
    tensors = t5_tensors() if family == "t5" else bart_tensors(family)
    if form == "safetensors":
        write_safetensors(folder / "model.safetensors", dict(tensors))
    else:
        write_torch(folder / "pytorch_model.bin", dict(tensors), form)
    return folder


OPENNMT = ["<blank>", "<s>", "</s>", *PIECES, "<unk>"]
# A variable is its shape, its letter for `struct`, and its values.
Variable = tuple[tuple[int, ...], str, list[Any]]
STORAGE = "fbhi"


def opennmt_tensors(pre_norm: bool) -> Iterator[tuple[str, Tensor]]:
    seed = SEEDS["pre-norm" if pre_norm else "post-norm"]
    yield "decoder.projection.weight", matrix(f"head{seed}", len(OPENNMT), WIDTH)
    yield "decoder.projection.bias", seeded("bias", (len(OPENNMT),), 0.25)
    for half in "encoder", "decoder":
        yield f"{half}.embeddings.weight", seeded(f"shared{seed}", (len(OPENNMT), WIDTH), 0.5)
        if pre_norm:
            yield from norm(f"{half}.layer_norm", ("gamma", "beta"))
        sublayers = {"self_attention": [3 * WIDTH, WIDTH], "ffn": [FEED, WIDTH]}
        if half == "decoder":
            sublayers["attention"] = [WIDTH, 2 * WIDTH, WIDTH]
        for layer in range(LAYERS):
            for kind, heights in sublayers.items():
                name = f"{half}.layer_{layer}.{kind}"
                yield from norm(f"{name}.layer_norm", ("gamma", "beta"))
                for index, rows in enumerate(heights):
                    width = FEED if (kind, index) == ("ffn", 1) else WIDTH
                    yield from linear(f"{name}.linear_{index}", rows, width)


def opennmt_variables(version: int, int8: bool) -> dict[str, Variable]:
    """Up to version 3 as OpenNMT's own models were, and later as Marian's are."""
    variables: dict[str, Variable] = {}
    for dotted, tensor in opennmt_tensors(version <= 3):
        name, width = dotted.replace(".", "/"), tensor.shape[-1]
        if name == "decoder/projection/bias":
            tensor.values[OPENNMT.index("</s>")] = 1
        variables[name] = (tensor.shape, "f", tensor.values)
        if int8 and name.endswith("weight"):
            # A power of two, so that float16 holds the step exactly.
            codes = [max(-127, min(127, round(value * 256))) for value in tensor.values]
            variables[name] = (tensor.shape, "b", codes)
            variables[f"{name}_scale"] = (tensor.shape[:1], "f", [256] * (len(codes) // width))
    if version <= 3:
        return variables | {"num_heads": ((), "b", [HEADS])}
    variables["encoder/embeddings_0/weight"] = variables.pop("encoder/embeddings/weight")
    for half in "encoder", "decoder":
        variables[f"{half}/num_heads"] = ((), "h", [HEADS])
        variables[f"{half}/pre_norm"] = ((), "b", [0])
        variables[f"{half}/activation"] = ((), "b", [2])
        variables[f"{half}/scale_embeddings"] = ((), "f", [3.0])
        table = seeded(half, (POSITIONS, WIDTH), 1)
        variables[f"{half}/position_encodings/encodings"] = (table.shape, "f", table.values)
    return variables | {"decoder/start_from_zero_embedding": ((), "b", [1])}


def model_bin(version: int, variables: dict[str, Variable]) -> bytes:
    def text(name: str) -> bytes:
        return struct.pack("<H", len(name) + 1) + name.encode() + b"\0"

    aliases = {}
    if version == 3:
        aliases["encoder/embeddings/weight"] = "decoder/embeddings/weight"
        variables = {n: v for n, v in variables.items() if not n.startswith("encoder/embeddings")}
    out = struct.pack("<I", version) + text("TransformerSpec")
    out += struct.pack("<II", 3 if version <= 3 else 7, len(variables))
    for name, (shape, letter, values) in variables.items():
        data = struct.pack(f"<{len(values)}{letter}", *values)
        kind = (struct.calcsize(letter), len(values))
        kind = kind if version <= 3 else (STORAGE.index(letter), len(data))
        out += text(name) + struct.pack(f"<B{len(shape)}IBI", len(shape), *shape, *kind) + data
    if version >= 3:
        out += struct.pack("<I", len(aliases))
        out += b"".join(text(alias) + text(name) for alias, name in aliases.items())
    return out


def write_ctranslate2(folder: Path, version: int, int8: bool = False) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.bin").write_bytes(model_bin(version, opennmt_variables(version, int8)))
    if version <= 3:
        lines = "".join(f"{piece}\n" for piece in OPENNMT[:-1])
        (folder / "shared_vocabulary.txt").write_text(lines, "utf-8")
    else:
        (folder / "shared_vocabulary.json").write_text(json.dumps(OPENNMT))
        config = {"add_source_bos": False, "add_source_eos": True, "decoder_start_token": "</s>"}
        config |= {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
        (folder / "config.json").write_text(json.dumps(config))
    return folder


def zip_argos(folder: Path, source: str, target: str) -> Path:
    """`folder` has its `model` and sentencepiece.model."""
    metadata = {"package_version": "1.0", "from_code": source, "to_code": target}
    (folder / "metadata.json").write_text(json.dumps(metadata))
    package = folder.with_suffix(".argosmodel")
    with zipfile.ZipFile(package, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path in sorted(folder.rglob("*")):
            archive.write(path, path.relative_to(folder.parent))
    return package


def write_argos(parent: Path, source: str, target: str, version: int, int8: bool = False) -> Path:
    """Leaves it unpacked too, without the suffix."""
    folder = parent / f"{source}_{target}_{version}"
    write_ctranslate2(folder / "model", version, int8)
    (folder / "sentencepiece.model").write_bytes(sentencepiece_model())
    return zip_argos(folder, source, target)
