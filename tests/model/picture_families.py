"""Tiny seeded models that take pictures, as make_picture_reference.py recorded their files."""

import hashlib
import json
import math
import sys
from pathlib import Path
from typing import Any

import families
import recorded_families as recorded
from families import Config, Tensors
from model_files import Tensor, Value, seeded, write_gguf
from tiny_model import CHAT_TEMPLATE, VOCABULARY_SIZE, vocabulary_keys

RECORD = Path(__file__).with_name("picture_reference.json")
FRAMES = ["<|vision_start|>", "<|vision_end|>", "<start_of_image>", "<end_of_image>"]
FRAMES += ["<|image>", "<image|>", "<|image|>"]
FIRST_FRAME = VOCABULARY_SIZE - len(FRAMES)
GEMMA4_TOKENS = 70
# Capitals, so that every tokenizer makes a token of each. Each @ is a picture.
TEXT = "".join(chr(65 + (7 * i * i + i) % 26) for i in range(140))
TEXT = f"{TEXT[:100]}@{TEXT[100:103]}@{TEXT[103:]}"
SIZES = [(37, 50), (100, 75)]  # Qwen enlarges the first, and rounds the second
HALVES = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.5, 0.25, 0.75]}


def pixels(width: int, height: int) -> bytes:
    noise = hashlib.shake_128(f"{width} {height}".encode()).digest(3 * width * height)
    return bytes(
        value // 4 + (i // 3 % width * (2 + i % 3) + i // 3 // width * 3) % 192
        for i, value in enumerate(noise)
    )


def around(model_type: str, name: str, text: Config, vision: Config, **more: Any) -> Config:
    tied = text.get("tie_word_embeddings", False)
    return {
        "model_type": model_type,
        "architectures": [f"{name}ForConditionalGeneration"],
        "text_config": {key: value for key, value in text.items() if key != "architectures"},
        "vision_config": {"patch_size": 4} | vision,
        "image_token_id": VOCABULARY_SIZE - 1,
        "tie_word_embeddings": tied,
    } | more


def qwen(model_type: str, name: str, text: Config, deepstack: list[int]) -> Config:
    sizes = {"depth": 3, "hidden_size": 48, "num_heads": 2, "intermediate_size": 80}
    rest = {"out_hidden_size": 128, "num_position_embeddings": 36}
    return around(model_type, name, text, sizes | rest | {"deepstack_visual_indexes": deepstack})


def qwen3vl(model_type: str, name: str, **changes: Any) -> Config:
    rope = {"rope_type": "default", "mrope_section": [7, 5, 4], "mrope_interleaved": True}
    text = recorded.family(
        f"{model_type}_text", "", head_dim=32, num_hidden_layers=3, rope_scaling=rope, **changes
    )
    return qwen(model_type, name, text, [0, 2])


TOWER = {
    "num_hidden_layers": 2,
    "hidden_size": 48,
    "num_attention_heads": 2,
    "intermediate_size": 80,
}
GEMMA4_TOWER = TOWER | {"num_key_value_heads": 2, "head_dim": 24, "position_embedding_size": 64}
GEMMA4_LARGE = recorded.gemma4(
    "sfsf", global_head_dim=64, num_kv_shared_layers=0, hidden_size_per_layer_input=0
)
FAMILIES: dict[str, Config] = {
    "qwen3vl": qwen3vl("qwen3_vl", "Qwen3VL"),
    "qwen3vlmoe": qwen3vl(
        "qwen3_vl_moe", "Qwen3VLMoe", num_experts=4, num_experts_per_tok=2, moe_intermediate_size=32
    ),
    "qwen35": qwen("qwen3_5", "Qwen3_5", recorded.FAMILIES["qwen35"], []),
    "gemma3": around(
        "gemma3",
        "Gemma3",
        families.FAMILIES["gemma3"] | {"max_position_embeddings": recorded.CONTEXT},
        TOWER | {"model_type": "siglip_vision_model", "image_size": 64, "vision_use_head": False},
        mm_tokens_per_image=64,
        image_token_index=VOCABULARY_SIZE - 1,
    ),
    "gemma4-small": around(
        "gemma4",
        "Gemma4",
        recorded.FAMILIES["gemma4"] | {"use_bidirectional_attention": None},
        GEMMA4_TOWER | {"use_clipped_linears": True},
    ),
    "gemma4-large": around("gemma4", "Gemma4", GEMMA4_LARGE, GEMMA4_TOWER | {"standardize": True}),
    "gemma4-unified": around(
        "gemma4_unified",
        "Gemma4Unified",
        GEMMA4_LARGE | {"model_type": "gemma4_unified_text"},
        {
            "model_type": "gemma4_unified_vision",
            "pooling_kernel_size": 3,
            "mm_embed_dim": 48,
            "output_proj_dims": 48,
            "mm_posemb_size": 16,
        },
        audio_config={"audio_embed_dim": 8},
    ),
}


def processor_of(family: str) -> Config:
    if family.startswith("qwen"):
        size = {"shortest_edge": 64 * 64, "longest_edge": 1 << 24}
        return HALVES | {"patch_size": 4, "merge_size": 2, "size": size}
    if family == "gemma3":
        return HALVES | {"size": {"height": 64, "width": 64}, "image_seq_length": 64}
    plain = {"image_mean": [0.0] * 3, "image_std": [1.0] * 3}
    return plain | {"patch_size": 4, "max_soft_tokens": GEMMA4_TOKENS}


def read_records() -> dict[str, recorded.Record]:
    return dict(json.loads(RECORD.read_text()))


def vocabulary() -> list[str]:
    tokens = vocabulary_keys()["tokenizer.ggml.tokens"]
    assert isinstance(tokens, list)
    return [*map(str, tokens[:FIRST_FRAME]), *FRAMES]


def folder_tensors(record: recorded.Record) -> Tensors:
    shapes = {name: shape for name, shape in record["folder"].items() if shape}
    tensors = recorded.folder_tensors({"folder": shapes})
    for name, shape in record["folder"].items():
        if not shape:  # a limit, near enough to matter
            size = seeded(name, (1,), 0.5, centre=1.5).values[0]
            tensors[name] = Tensor((), [-size if name.endswith("min") else size])
        elif len(shape) > 3:
            tensors[name] = seeded(
                name, tuple(shape), 2 / 2 ** round(math.log2(math.prod(shape[1:])) / 2)
            )
    return {name: tensors[name] for name in record["folder"]}


def write_folder(folder: Path, family: str, tensors: Tensors) -> Path:
    families.write_folder(folder, FAMILIES[family], tensors)
    tokenizer = families.tokenizer_json()
    tokenizer["model"]["vocab"] = {token: i for i, token in enumerate(vocabulary())}
    tokenizer["added_tokens"] += [
        {"id": FIRST_FRAME + i, "content": frame, "special": True} for i, frame in enumerate(FRAMES)
    ]
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "chat_template.jinja").write_text(CHAT_TEMPLATE)
    # Gemma 4's folders have only the file for the whole processor.
    if family.startswith("gemma4"):
        whole = {"image_processor": processor_of(family)}
        (folder / "processor_config.json").write_text(json.dumps(whole))
    else:
        (folder / "preprocessor_config.json").write_text(json.dumps(processor_of(family)))
    return folder


def gguf_files(record: recorded.Record) -> list[tuple[dict[str, Value], Tensors]]:
    """The keys and tensors of the model, and of its projector."""
    tensors = folder_tensors(record)
    keys = vocabulary_keys()
    types = keys["tokenizer.ggml.token_type"]
    assert isinstance(types, list)
    keys["tokenizer.ggml.tokens"] = vocabulary()
    keys["tokenizer.ggml.token_type"] = types[:FIRST_FRAME] + [3] * len(FRAMES)
    keys["tokenizer.ggml.add_space_prefix"] = False
    return [
        (record[file]["keys"] | more, recorded.gguf_tensors(record[file], tensors))
        for file, more in (("model", keys), ("projector", {}))
    ]


def write_ggufs(path: Path, family: str = "") -> Path:
    """FAMILY.gguf, with its projector beside it."""
    model, projector = gguf_files(read_records()[family or path.stem])
    write_gguf(path.with_name(f"mmproj-{path.stem}-F32.gguf"), *projector)
    return write_gguf(path, *model)


if __name__ == "__main__":
    write_ggufs(Path(sys.argv[1]))
