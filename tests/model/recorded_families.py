"""Tiny seeded models whose files are laid out as transformers and llama.cpp's converter did it.

make_recorded_reference.py records the tensors that transformers saves for each configuration, the
converter's keys, and where the converter takes each value from.
"""

import json
import math
from pathlib import Path
from typing import Any

from families import Config, Tensors, llama_like
from model_files import Tensor, Value, seeded
from tiny_model import VOCABULARY_SIZE, vocabulary_keys

RECORD = Path(__file__).with_name("recorded_reference.json")
CONTEXT, ORIGINAL_CONTEXT = 1024, 256
TOKENS = [(37 * i * i + 11 * i + 1) % VOCABULARY_SIZE for i in range(540)]
PROMPT_LENGTH = 537  # more than one batch; the rest follow one by one
STRIDE = 16  # of the logits that are compared


def family(model_type: str, class_name: str, **changes: Any) -> Config:
    return llama_like(model_type, class_name, max_position_embeddings=CONTEXT) | changes


def yarn(**changes: Any) -> Config:
    original = {"original_max_position_embeddings": ORIGINAL_CONTEXT}
    return {"rope_type": "yarn", "factor": 4.0} | original | changes


GRANITE = {
    "attention_multiplier": 0.1,
    "embedding_multiplier": 0.05,
    "residual_multiplier": 0.22,
    "logits_scaling": 6.0,
    "tie_word_embeddings": True,
}
EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2, "intermediate_size": 64}
ROUTED = {
    "n_routed_experts": 6,
    "n_shared_experts": 2,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "first_k_dense_replace": 1,
    "routed_scaling_factor": 1.8,
}
FAMILIES: dict[str, Config] = {
    "llama-yarn": family("llama", "LlamaForCausalLM", rope_scaling=yarn(attention_factor=1.3)),
    "mixtral": family("mixtral", "MixtralForCausalLM", **EXPERTS),
    "smollm3": family(
        "smollm3", "SmolLM3ForCausalLM", no_rope_layers=[1, 0], tie_word_embeddings=True
    ),
    "granite": family("granite", "GraniteForCausalLM", **GRANITE),
    "granite-moe": family("granitemoe", "GraniteMoeForCausalLM", **GRANITE, **EXPERTS),
    "granite-shared": family(
        "granitemoeshared",
        "GraniteMoeSharedForCausalLM",
        shared_intermediate_size=96,
        **GRANITE,
        **EXPERTS,
    ),
    "glm4-moe": family(
        "glm4_moe",
        "Glm4MoeForCausalLM",
        head_dim=32,
        attention_bias=True,
        use_qk_norm=True,
        partial_rotary_factor=0.5,
        norm_topk_prob=True,
        n_group=3,
        topk_group=2,
        **ROUTED,
    ),
}

Record = dict[str, Any]


def read_records() -> dict[str, Record]:
    return dict(json.loads(RECORD.read_text()))


def folder_tensors(record: Record) -> Tensors:
    def make(name: str, shape: tuple[int, ...]) -> Tensor:
        if len(shape) > 1:
            return seeded(name, shape, 2.0 ** round(math.log2(math.sqrt(3 / shape[-1]))))
        return seeded(name, shape, 0.5, centre=0 if name.endswith("bias") else 1)

    return {name: make(name, tuple(shape)) for name, shape in record["folder"].items()}


def walk(values: list[float], start: int, loops: list[list[int]]) -> list[float]:
    """Each loop is a count and a step, outermost first."""
    (count, step), *inner = loops
    places = range(start, start + count * step, step)
    if not inner:
        return values[start : places.stop : step]
    return [value for place in places for value in walk(values, place, inner)]


def gguf_tensors(record: Record, folder: Tensors) -> Tensors:
    values = [value for tensor in folder.values() for value in tensor.values]
    taken = {
        name: Tensor(tuple(shape), walk(values, start, loops))
        for name, (shape, start, loops) in record["taken"].items()
    }
    return taken | {name: Tensor((len(made),), made) for name, made in record["made"].items()}


def gguf_keys(record: Record) -> dict[str, Value]:
    name = record["architecture"]
    scoped = {f"{name}.{key}": value for key, value in record["keys"].items()}
    return {"general.architecture": name, **scoped, **vocabulary_keys()}
