"""Tiny seeded models whose files are laid out as transformers and llama.cpp's converter did it.

make_recorded_reference.py records the tensors that transformers saves for each configuration, the
converter's keys, and where the converter takes each value from.
"""

import json
import math
import sys
from pathlib import Path
from typing import Any

from families import WINDOW, Config, Tensors, llama_like
from model_files import Tensor, Value, seeded, write_gguf
from tiny_model import VOCABULARY_SIZE, vocabulary_keys

RECORD = Path(__file__).with_name("recorded_reference.json")
CONTEXT, ORIGINAL_CONTEXT = 1024, 256
TOKENS = [(37 * i * i + 11 * i + 1) % VOCABULARY_SIZE for i in range(540)]
PROMPT_LENGTH = 537  # more than one batch; the rest follow one by one
STRIDE = 16  # of the logits that are compared


def family(model_type: str, class_name: str, **changes: Any) -> Config:
    config = llama_like(model_type, class_name, max_position_embeddings=CONTEXT) | changes
    return {key: value for key, value in config.items() if value is not None}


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
QWEN35 = {
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "num_hidden_layers": 3,
    "head_dim": 32,
    "rope_parameters": {
        "rope_type": "default",
        "mrope_section": [2, 1, 1],
        "mrope_interleaved": True,
    },
    "partial_rotary_factor": 0.25,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_conv_kernel_dim": 4,
}
LFM2 = {
    "layer_types": ["conv", "full_attention"],
    "conv_L_cache": 3,
    "norm_eps": 1e-3,
    "rms_norm_eps": None,
    "tie_word_embeddings": True,
}
GRANITE_HYBRID = GRANITE | {
    "layer_types": ["mamba", "attention"],
    "position_embedding_type": "nope",
    "mamba_n_heads": 4,
    "mamba_n_groups": 1,
    "mamba_d_state": 16,
    "mamba_d_head": 64,
    "mamba_d_conv": 4,
    "mamba_expand": 2,
}
NEMOTRON = {
    "num_hidden_layers": 4,
    "head_dim": 32,
    "mamba_num_heads": 8,
    "mamba_head_dim": 16,
    "n_groups": 2,
    "ssm_state_size": 16,
    "conv_kernel": 4,
    "layer_norm_epsilon": 1e-3,
    "rms_norm_eps": None,
    "time_step_limit": [0.0, math.inf],
}
LATENT = {
    "num_key_value_heads": 4,
    "kv_lora_rank": 32,
    "qk_rope_head_dim": 32,
    "qk_nope_head_dim": 64,
    "v_head_dim": 32,
    "rms_norm_eps": 1e-6,
} | ROUTED


def gemma4(layers: str, **changes: Any) -> Config:
    """Each letter of `layers` is s for a sliding one or f for a full one."""
    full = {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}
    sliding = {"rope_type": "default", "rope_theta": 1e4}
    config = family(
        "gemma4_text",
        "Gemma4ForCausalLM",
        num_hidden_layers=len(layers),
        layer_types=[{"s": "sliding_attention", "f": "full_attention"}[kind] for kind in layers],
        rope_parameters={"full_attention": full, "sliding_attention": sliding},
        intermediate_size=64,
        head_dim=32,
        sliding_window=WINDOW,
        final_logit_softcapping=3.0,
        tie_word_embeddings=True,
        use_bidirectional_attention="vision",
    )
    del config["rope_theta"]
    return config | changes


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
    "mistral3": family(
        "ministral3",
        "Ministral3ForCausalLM",
        head_dim=32,
        rope_parameters=yarn(
            mscale=1.0, mscale_all_dim=0.5, llama_4_scaling_beta=0.3, rope_theta=1e4
        ),
    ),
    "olmo2": family("olmo2", "Olmo2ForCausalLM"),
    "olmo3": family(
        "olmo3",
        "Olmo3ForCausalLM",
        layer_types=["sliding_attention", "full_attention"],
        sliding_window=WINDOW,
        rope_theta=500000.0,
        rope_scaling=yarn(attention_factor=1.2),
    ),
    "gpt-oss": family(
        "gpt_oss",
        "GptOssForCausalLM",
        head_dim=32,
        sliding_window=WINDOW,
        rope_scaling=yarn(truncate=False),
        **EXPERTS,
    ),
    "gemma4": gemma4(
        "sfsf",
        global_head_dim=64,
        num_kv_shared_layers=2,
        use_double_wide_mlp=True,
        hidden_size_per_layer_input=32,
        vocab_size_per_layer_input=VOCABULARY_SIZE,
    ),
    "gemma4-moe": gemma4(
        "sf",
        global_head_dim=512,
        num_global_key_value_heads=1,
        attention_k_eq_v=True,
        num_kv_shared_layers=0,
        hidden_size_per_layer_input=0,
        enable_moe_block=True,
        num_experts=4,
        top_k_experts=2,
        moe_intermediate_size=32,
    ),
    "deepseek2": family(
        "deepseek_v2",
        "DeepseekV2ForCausalLM",
        topk_method="group_limited_greedy",
        n_group=3,
        topk_group=1,
        rope_scaling=yarn(mscale=0.707, mscale_all_dim=0.707),
        **LATENT,
    )
    | {"q_lora_rank": None},
    "deepseek3": family(
        "deepseek_v3",
        "DeepseekV3ForCausalLM",
        q_lora_rank=64,
        norm_topk_prob=True,
        n_group=3,
        topk_group=2,
        rope_scaling=yarn(mscale=1.0, mscale_all_dim=1.0),
        **LATENT,
    ),
    "glm4.7-flash": family(
        "glm4_moe_lite",
        "Glm4MoeLiteForCausalLM",
        q_lora_rank=64,
        norm_topk_prob=True,
        **LATENT,
    ),
    "qwen35": family("qwen3_5_text", "Qwen3_5ForCausalLM", **QWEN35),
    "qwen35-moe": family(
        "qwen3_5_moe_text",
        "Qwen3_5MoeForCausalLM",
        num_experts=4,
        num_experts_per_tok=2,
        moe_intermediate_size=32,
        shared_expert_intermediate_size=64,
        **QWEN35,
    ),
    "lfm2": family(
        "lfm2",
        "Lfm2ForCausalLM",
        block_ff_dim=250,
        block_auto_adjust_ff_dim=True,
        block_ffn_dim_multiplier=1.0,
        block_multiple_of=64,
        **LFM2,
    ),
    "lfm2-moe": family(
        "lfm2_moe",
        "Lfm2MoeForCausalLM",
        num_experts=4,
        num_experts_per_tok=2,
        moe_intermediate_size=32,
        num_dense_layers=1,
        **LFM2,
    ),
    "granite-hybrid": family(
        "granitemoehybrid",
        "GraniteMoeHybridForCausalLM",
        num_local_experts=0,
        num_experts_per_tok=0,
        shared_intermediate_size=192,
        **GRANITE_HYBRID,
    ),
    "granite-hybrid-moe": family(
        "granitemoehybrid",
        "GraniteMoeHybridForCausalLM",
        shared_intermediate_size=96,
        **GRANITE_HYBRID,
        **EXPERTS,
    ),
    "nemotron-h": family(
        "nemotron_h", "NemotronHForCausalLM", hybrid_override_pattern="M*M-", **NEMOTRON
    ),
    "nemotron-h-moe": family(
        "nemotron_h",
        "NemotronHForCausalLM",
        hybrid_override_pattern="ME*M",
        moe_shared_expert_intermediate_size=64,
        norm_topk_prob=True,
        n_group=1,
        topk_group=1,
        **NEMOTRON,
        **ROUTED,
    ),
}

Record = dict[str, Any]


def read_records() -> dict[str, Record]:
    return dict(json.loads(RECORD.read_text()))


def folder_tensors(record: Record) -> Tensors:
    def make(name: str, shape: tuple[int, ...]) -> Tensor:
        if name.endswith("A_log"):  # so that some heads remember the batch before
            return Tensor(shape, [-5.0 * head / shape[0] for head in range(shape[0])])
        if name.endswith("gate_up_proj_bias"):  # large enough for the clamps to matter
            return seeded(name, shape, 9)
        if name.endswith("q_norm.weight") and any("layer_scalar" in n for n in record["folder"]):
            return seeded(name, shape, 0.0625, centre=0.125)  # Gemma 4 does not scale its scores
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
    tensors = {name: Tensor((len(made),), made) for name, made in record["made"].items()}
    for name, (shape, *pieces) in record["taken"].items():
        taken = [
            value for piece in zip(pieces[::2], pieces[1::2]) for value in walk(values, *piece)
        ]
        if name in record.get("plus_one", ()):
            taken = [value + 1 for value in taken]
        tensors[name] = Tensor(tuple(shape), taken)
    return tensors


def gguf_keys(record: Record) -> dict[str, Value]:
    name = record["architecture"]
    scoped = {f"{name}.{key}": value for key, value in record["keys"].items()}
    return {"general.architecture": name, **scoped, **vocabulary_keys()}


def write_family(path: Path) -> None:
    """FAMILY.gguf, or FAMILY.TYPE.gguf with its wide matrices in that type."""
    name, *suffixes = path.name.split(".")
    record = read_records()[name]
    tensors = gguf_tensors(record, folder_tensors(record))
    for key, tensor in tensors.items():
        if len(suffixes) > 1 and len(tensor.shape) > 1 and tensor.shape[-1] % 32 == 0:
            tensors[key] = tensor._replace(type=suffixes[0])
    write_gguf(path, gguf_keys(record), tensors)


if __name__ == "__main__":
    write_family(Path(sys.argv[1]))
