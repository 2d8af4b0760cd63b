"""Seeded LoRA adapters for the tiny models, as PEFT folders and as GGUF files."""

import json
from pathlib import Path
from typing import NamedTuple

import families
from families import FAMILIES, WIDTH, Config, Tensors
from model_files import Tensor, Value, seeded, write_gguf, write_safetensors
from packed import matrices
from tiny_model import VOCABULARY_SIZE

ROOT = "base_model.model."


class Case(NamedTuple):
    family: str
    targets: tuple[str, ...] = ()  # the ends of names; none: every matrix of the layers
    rank: int = 4
    settings: Config = {}


CASES = {
    "every matrix": Case("llama3"),
    "few": Case("llama3", ("q_proj", "v_proj", "up_proj"), 1),
    "tied head": Case("llama3", ("lm_head", "gate_proj")),
    "patterns": Case(
        "qwen3-yarn",
        ("k_proj", "down_proj", "lm_head"),
        settings={
            "use_rslora": True,
            "rank_pattern": {"model.layers.1.self_attn.k_proj": 7},
            "alpha_pattern": {r"^model\.layers\.[01]\.self_attn.*": 3, "k_proj": 9, "proj": 1},
        },
    ),
    "mistral": Case("mistral", ("q_proj", "k_proj")),
    "biases": Case("qwen2"),
    "soft caps": Case("gemma2", ("o_proj", "down_proj", "lm_head")),
    "joined": Case("phi3"),
    "grouped": Case("falcon-40b"),
    "transposed": Case("gpt2", settings={"fan_in_fan_out": True}),
    "experts": Case("qwen3-moe", ("gate_proj", "down_proj", "v_proj")),
}


def pairs(case: Case) -> dict[str, tuple[Tensor, Tensor]]:
    shapes = matrices(case.family)
    if case.targets:
        shapes["lm_head"] = (VOCABULARY_SIZE, WIDTH)
        shapes = {name: shape for name, shape in shapes.items() if name.endswith(case.targets)}
    result = {}
    for name, (rows, width) in shapes.items():
        rank = case.settings.get("rank_pattern", {}).get(name, case.rank)
        a, b = seeded(f"{name} a", (rank, width), 0.125), seeded(f"{name} b", (rows, rank), 0.25)
        result[name] = a, b
    return result


def peft_config(case: Case) -> Config:
    targets = case.targets or sorted({name.split(".")[-1] for name in pairs(case)})
    config = {"peft_type": "LORA", "r": case.rank, "lora_alpha": 1.5 * case.rank, "bias": "none"}
    return config | {"target_modules": targets, "use_dora": False} | case.settings


def peft_tensors(case: Case) -> Tensors:
    return {
        f"{ROOT}{name}.lora_{letter}.weight": tensor
        for name, pair in pairs(case).items()
        for letter, tensor in zip("AB", pair)
    }


def write_peft(folder: Path, case: Case, tensors: Tensors | None = None) -> Path:
    folder.mkdir(exist_ok=True)
    (folder / "adapter_config.json").write_text(json.dumps(peft_config(case)))
    write_safetensors(folder / "adapter_model.safetensors", tensors or peft_tensors(case))
    return folder


def gguf_keys(case: Case) -> dict[str, Value]:
    return {
        "general.architecture": families.gguf_architecture(FAMILIES[case.family]),
        "general.type": "adapter",
        "adapter.type": "lora",
        "adapter.lora.alpha": peft_config(case)["lora_alpha"],
    }


def gguf_tensors(case: Case) -> Tensors:
    """The converter moves the rows of b as it does those of the model's matrix."""
    config = FAMILIES[case.family]
    architecture = families.gguf_architecture(config)
    tensors: Tensors = {}
    for module, (a, b) in pairs(case).items():
        name = families.gguf_name(f"{module}.weight", architecture)
        b = b if architecture == "gpt2" else families.convert(name, b, architecture, config)
        for letter, tensor in ("a", a), ("b", b):
            experts = (config["num_experts"],) if "_exps" in name else ()
            empty = Tensor((*experts, *tensor.shape), [], "f16")
            tensors.setdefault(f"{name}.lora_{letter}", empty).values.extend(tensor.values)
    return tensors


def write_gguf_adapter(path: Path, case: Case) -> Path:
    return write_gguf(path, gguf_keys(case), gguf_tensors(case))
