"""A tiny seeded model of each family, as a Hugging Face folder and as a GGUF file.

make_family_reference.py checks that transformers loads each folder whole, and that each GGUF file
has the tensors and keys that llama.cpp's converter makes of that folder.
"""

import json
import math
import re
from pathlib import Path
from typing import Any

from model_files import Tensor, Value, seeded, seeded_matrix, write_gguf, write_safetensors
from tiny_model import VOCABULARY_SIZE, vocabulary_keys

Config = dict[str, Any]
Tensors = dict[str, Tensor]

WIDTH, HEAD_SIZE, CONTEXT, ORIGINAL_CONTEXT, WINDOW = 128, 32, 128, 32, 8
TOKENS = [(37 * i * i + 11 * i + 1) % VOCABULARY_SIZE for i in range(48)]
PROMPT_LENGTH = 24  # evaluated as one batch; the rest follow one by one
POSITIONS = [23, 24, 35, 47]  # all past the window, and two past the original context
STRIDE = 12  # of the logits that are compared


def llama_like(model_type: str, class_name: str, **changes: Any) -> Config:
    return {
        "model_type": model_type,
        "architectures": [class_name],
        "vocab_size": VOCABULARY_SIZE,
        "hidden_size": WIDTH,
        "intermediate_size": 192,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": CONTEXT,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10000.0,
        "tie_word_embeddings": False,
        "bos_token_id": 1,
        "eos_token_id": 2,
        "pad_token_id": 0,
    } | changes


def gemma(model_type: str, class_name: str, **changes: Any) -> Config:
    # As in the real ones, the heads together are not as wide as the model.
    shape = {"num_attention_heads": 8, "head_dim": HEAD_SIZE, "query_pre_attn_scalar": HEAD_SIZE}
    shared = {"sliding_window": WINDOW, "tie_word_embeddings": True}
    return llama_like(model_type, class_name, **(shape | shared | changes))


def falcon(**changes: Any) -> Config:
    return {
        "model_type": "falcon",
        "architectures": ["FalconForCausalLM"],
        "vocab_size": VOCABULARY_SIZE,
        "hidden_size": WIDTH,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "layer_norm_epsilon": 1e-5,
    } | changes


SCALED = {"factor": 4.0, "original_max_position_embeddings": ORIGINAL_CONTEXT}
FAMILIES: dict[str, Config] = {
    "llama2": llama_like("llama", "LlamaForCausalLM", num_key_value_heads=4),
    "llama-linear": llama_like(
        "llama", "LlamaForCausalLM", rope_scaling={"type": "linear", "factor": 4.0}
    ),
    "llama3": llama_like(
        "llama",
        "LlamaForCausalLM",
        tie_word_embeddings=True,
        rope_theta=500000.0,
        rope_scaling={"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
        | SCALED,
    ),
    "mistral": llama_like("mistral", "MistralForCausalLM", sliding_window=WINDOW),
    "qwen2": llama_like(
        "qwen2",
        "Qwen2ForCausalLM",
        tie_word_embeddings=True,
        sliding_window=WINDOW,
        use_sliding_window=False,
    ),
    "qwen3-yarn": llama_like(
        "qwen3",
        "Qwen3ForCausalLM",
        num_attention_heads=8,
        head_dim=HEAD_SIZE,
        rope_scaling={"rope_type": "yarn"} | SCALED,
    ),
    "qwen3-moe": llama_like(
        "qwen3_moe",
        "Qwen3MoeForCausalLM",
        head_dim=HEAD_SIZE,
        num_experts=5,
        num_experts_per_tok=2,
        moe_intermediate_size=64,
        norm_topk_prob=True,
    ),
    "gemma2": gemma(
        "gemma2", "Gemma2ForCausalLM", attn_logit_softcapping=2.0, final_logit_softcapping=3.0
    ),
    "gemma3": gemma(
        "gemma3_text",
        "Gemma3ForCausalLM",
        num_hidden_layers=6,
        rope_theta=1000000.0,
        rope_local_base_freq=10000.0,
        rope_scaling={"rope_type": "linear", "factor": 8.0},
    ),
    "phi3": llama_like(
        "phi3", "Phi3ForCausalLM", sliding_window=WINDOW, original_max_position_embeddings=CONTEXT
    ),
    "phi3-long": llama_like(
        "phi3",
        "Phi3ForCausalLM",
        partial_rotary_factor=0.75,
        original_max_position_embeddings=ORIGINAL_CONTEXT,
        rope_scaling={
            "type": "longrope",
            "short_factor": [1 + i / 16 for i in range(12)],
            "long_factor": [1.5 + i for i in range(12)],
        },
    ),
    "falcon-7b": falcon(multi_query=True, num_kv_heads=1),
    "falcon-40b": falcon(new_decoder_architecture=True, num_kv_heads=2),
    "gpt2": {
        "model_type": "gpt2",
        "architectures": ["GPT2LMHeadModel"],
        "vocab_size": VOCABULARY_SIZE,
        "n_embd": WIDTH,
        "n_layer": 2,
        "n_head": 4,
        "n_positions": CONTEXT,
        "n_ctx": CONTEXT,
        "layer_norm_epsilon": 1e-5,
        "bos_token_id": 1,
        "eos_token_id": 2,
    },
}


def layer_count(config: Config) -> int:
    return int(config.get("num_hidden_layers") or config["n_layer"])


def head_counts(config: Config) -> tuple[int, int]:
    heads = config.get("num_attention_heads") or config["n_head"]
    shared = 1 if config.get("multi_query") else heads
    return heads, config.get("num_key_value_heads") or config.get("num_kv_heads") or shared


Shapes = dict[str, tuple[int, ...]]


def feed_shapes(prefix: str, inner: int) -> Shapes:
    return {
        f"{prefix}.gate_proj.weight": (inner, WIDTH),
        f"{prefix}.up_proj.weight": (inner, WIDTH),
        f"{prefix}.down_proj.weight": (WIDTH, inner),
    }


def llama_layer_shapes(config: Config) -> Shapes:
    kind, inner = config["model_type"], config["intermediate_size"]
    queries, keys = (count * HEAD_SIZE for count in head_counts(config))
    norms = ["input", "post_attention"]
    if kind.startswith("gemma"):
        norms += ["pre_feedforward", "post_feedforward"]
    shapes: Shapes = {f"{norm}_layernorm.weight": (WIDTH,) for norm in norms}
    shapes["self_attn.o_proj.weight"] = (WIDTH, queries)
    if kind == "phi3":
        return shapes | {
            "self_attn.qkv_proj.weight": (queries + 2 * keys, WIDTH),
            "mlp.gate_up_proj.weight": (2 * inner, WIDTH),
            "mlp.down_proj.weight": (WIDTH, inner),
        }
    for letter, rows in zip("qkv", (queries, keys, keys)):
        shapes[f"self_attn.{letter}_proj.weight"] = (rows, WIDTH)
        if kind == "qwen2":
            shapes[f"self_attn.{letter}_proj.bias"] = (rows,)
        if kind.startswith(("qwen3", "gemma3")) and letter != "v":
            shapes[f"self_attn.{letter}_norm.weight"] = (HEAD_SIZE,)
    if kind != "qwen3_moe":
        return shapes | feed_shapes("mlp", inner)
    for expert in range(config["num_experts"]):
        shapes |= feed_shapes(f"mlp.experts.{expert}", config["moe_intermediate_size"])
    return shapes | {"mlp.gate.weight": (config["num_experts"], WIDTH)}


def layer_norms(*names: str) -> Shapes:
    return {f"{name}.{kind}": (WIDTH,) for name in names for kind in ("weight", "bias")}


def falcon_layer_shapes(config: Config) -> Shapes:
    two_norms = config.get("new_decoder_architecture")
    return (layer_norms("ln_attn", "ln_mlp") if two_norms else layer_norms("input_layernorm")) | {
        "self_attention.query_key_value.weight": (
            WIDTH + 2 * head_counts(config)[1] * HEAD_SIZE,
            WIDTH,
        ),
        "self_attention.dense.weight": (WIDTH, WIDTH),
        "mlp.dense_h_to_4h.weight": (4 * WIDTH, WIDTH),
        "mlp.dense_4h_to_h.weight": (WIDTH, 4 * WIDTH),
    }


def gpt2_layer_shapes() -> Shapes:
    shapes = layer_norms("ln_1", "ln_2")
    sizes = {"attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}
    for name, (inputs, outputs) in sizes.items():
        shapes[f"{name}.weight"] = (inputs * WIDTH, outputs * WIDTH)
        shapes[f"{name}.bias"] = (outputs * WIDTH,)
    return shapes


def model_shapes(config: Config) -> Shapes:
    table = (VOCABULARY_SIZE, WIDTH)
    shapes: Shapes
    if config["model_type"] == "gpt2":
        layers, layer = "transformer.h", gpt2_layer_shapes()
        shapes = {"transformer.wte.weight": table, "transformer.wpe.weight": (CONTEXT, WIDTH)}
        shapes |= layer_norms("transformer.ln_f")
    elif config["model_type"] == "falcon":
        layers, layer = "transformer.h", falcon_layer_shapes(config)
        shapes = {"transformer.word_embeddings.weight": table} | layer_norms("transformer.ln_f")
    else:
        layers, layer = "model.layers", llama_layer_shapes(config)
        shapes = {"model.embed_tokens.weight": table, "model.norm.weight": (WIDTH,)}
    if not config.get("tie_word_embeddings", True):
        shapes["lm_head.weight"] = table
    for number in range(layer_count(config)):
        shapes |= {f"{layers}.{number}.{name}": shape for name, shape in layer.items()}
    return shapes


def folder_tensors(config: Config) -> Tensors:
    def make(name: str, shape: tuple[int, ...]) -> Tensor:
        if len(shape) == 2:
            return seeded_matrix(name, *shape)
        around_zero = name.endswith("bias") or config["model_type"].startswith("gemma")
        return seeded(name, shape, 0.5, centre=0 if around_zero else 1)

    return {name: make(name, shape) for name, shape in model_shapes(config).items()}


def tokenizer_json() -> Config:
    """Only there so that the folder loads: the tests give token ids."""
    tokens = vocabulary_keys()["tokenizer.ggml.tokens"]
    assert isinstance(tokens, list)
    space = {"type": "Replace", "pattern": {"String": " "}, "content": "\u2581"}
    return {
        "normalizer": space,
        "pre_tokenizer": None,
        "added_tokens": [{"id": i, "content": tokens[i], "special": True} for i in range(5)],
        "model": {
            "type": "BPE",
            "byte_fallback": True,
            "unk_token": "<unk>",
            "vocab": {token: i for i, token in enumerate(tokens)},
            "merges": [],
        },
    }


def write_folder(folder: Path, config: Config, tensors: Tensors, shards: int = 1) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer_json()))
    if shards == 1:
        write_safetensors(folder / "model.safetensors", tensors)
        return folder
    files = [f"model-{number + 1:05}-of-{shards:05}.safetensors" for number in range(shards)]
    homes = {name: files[i % shards] for i, name in enumerate(tensors)}
    for file in files:
        write_safetensors(folder / file, {n: t for n, t in tensors.items() if homes[n] == file})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))
    return folder


GGUF_NAMES = {
    "embed_tokens|word_embeddings|wte": "token_embd",
    "wpe": "position_embd",
    "norm|ln_f": "output_norm",
    "lm_head": "output",
    "input_layernorm|ln_mlp|ln_1": "attn_norm",
    "ln_attn": "attn_norm_2",
    r"self_attn\.([qkv])_proj": r"attn_\1",
    r"self_attn\.([qk])_norm": r"attn_\1_norm",
    "self_attn.qkv_proj|self_attention.query_key_value|attn.c_attn": "attn_qkv",
    "self_attn.o_proj|self_attention.dense|attn.c_proj": "attn_output",
    "post_attention_layernorm|pre_feedforward_layernorm|ln_2": "ffn_norm",
    "post_feedforward_layernorm": "post_ffw_norm",
    r"mlp\.(gate|up|down)_proj": r"ffn_\1",
    r"mlp\.experts\.\d+\.(gate|up|down)_proj": r"ffn_\1_exps",
    "mlp.gate_up_proj|mlp.dense_h_to_4h|mlp.c_fc": "ffn_up",
    "mlp.dense_4h_to_h|mlp.c_proj": "ffn_down",
    "mlp.gate": "ffn_gate_inp",
}


def gguf_name(name: str, architecture: str) -> str:
    parts = re.fullmatch(r"(?:model\.|transformer\.)?(?:\w+\.(\d+)\.)?(.+)\.(\w+)", name)
    assert parts
    layer, stem, kind = parts.groups()
    if architecture.startswith("gemma") and stem == "post_attention_layernorm":
        stem = "post_attention_norm"
    else:
        found = [m.expand(new) for old, new in GGUF_NAMES.items() if (m := re.fullmatch(old, stem))]
        stem = found[0]
    return f"blk.{layer}.{stem}.{kind}" if layer else f"{stem}.{kind}"


def reorder(tensor: Tensor, rows: list[int]) -> Tensor:
    width = tensor.shape[1]
    values = [value for row in rows for value in tensor.values[row * width : (row + 1) * width]]
    return Tensor(tensor.shape, values)


def convert(name: str, tensor: Tensor, architecture: str, config: Config) -> Tensor:
    if architecture == "llama" and re.search(r"attn_[qk]\.", name):
        within = [i // 2 + i % 2 * HEAD_SIZE // 2 for i in range(HEAD_SIZE)]
        starts = range(0, tensor.shape[0], HEAD_SIZE)
        return reorder(tensor, [start + i for start in starts for i in within])
    if architecture == "falcon" and "qkv" in name:
        group = tensor.shape[0] // HEAD_SIZE // head_counts(config)[1]
        rows = range(tensor.shape[0])
        return reorder(tensor, sorted(rows, key=lambda r: max(r // HEAD_SIZE % group, group - 3)))
    if architecture == "gpt2" and name.startswith("blk") and len(tensor.shape) == 2:
        outputs = tensor.shape[1]
        values = [value for column in range(outputs) for value in tensor.values[column::outputs]]
        return Tensor(tensor.shape[::-1], values)
    if architecture.startswith("gemma") and "norm" in name:
        return Tensor(tensor.shape, [value + 1 for value in tensor.values])
    return tensor


def llama3_factors(config: Config) -> Tensor:
    scaling, factors = config["rope_scaling"], []
    low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
    for pair in range(HEAD_SIZE // 2):
        turns = ORIGINAL_CONTEXT / (2 * math.pi * config["rope_theta"] ** (2 * pair / HEAD_SIZE))
        kept = min(1, max(0, (turns - low) / (high - low)))
        factors.append(1 / ((1 - kept) / scaling["factor"] + kept))
    return Tensor((len(factors),), factors)


def gguf_architecture(config: Config) -> str:
    renamed = {"mistral": "llama", "qwen3_moe": "qwen3moe", "gemma3_text": "gemma3"}
    return str(renamed.get(config["model_type"], config["model_type"]))


def gguf_tensors(config: Config) -> Tensors:
    architecture = gguf_architecture(config)
    tensors: Tensors = {}
    for old_name, tensor in folder_tensors(config).items():
        name = gguf_name(old_name, architecture)
        if "_exps" in name:
            stack = tensors.setdefault(name, Tensor((config["num_experts"], *tensor.shape), []))
            stack.values.extend(tensor.values)
        else:
            tensors[name] = convert(name, tensor, architecture, config)
    scaling = config.get("rope_scaling", {})
    if scaling.get("rope_type") == "llama3":
        tensors["rope_freqs.weight"] = llama3_factors(config)
    for length in ("long", "short"):
        if factors := scaling.get(f"{length}_factor"):
            tensors[f"rope_factors_{length}.weight"] = Tensor((len(factors),), factors)
    return tensors


GGUF_KEYS = {
    "intermediate_size": "feed_forward_length",
    "rms_norm_eps": "attention.layer_norm_rms_epsilon",
    "layer_norm_epsilon": "attention.layer_norm_epsilon",
    "rope_theta": "rope.freq_base",
    "original_max_position_embeddings": "rope.scaling.original_context_length",
    "attn_logit_softcapping": "attn_logit_softcapping",
    "final_logit_softcapping": "final_logit_softcapping",
    "num_experts": "expert_count",
    "num_experts_per_tok": "expert_used_count",
    "moe_intermediate_size": "expert_feed_forward_length",
}


def gguf_keys(config: Config) -> dict[str, Value]:
    architecture = gguf_architecture(config)
    heads, key_heads = head_counts(config)
    keys: dict[str, Value] = {
        "context_length": 2048 if architecture == "falcon" else CONTEXT,
        "embedding_length": WIDTH,
        "feed_forward_length": 4 * WIDTH,
        "block_count": layer_count(config),
        "attention.head_count": heads,
    } | {key: config[name] for name, key in GGUF_KEYS.items() if name in config}
    if architecture != "gpt2":
        keys["attention.head_count_kv"] = key_heads
    if architecture == "llama" or "head_dim" in config:
        keys |= {"attention.key_length": HEAD_SIZE, "attention.value_length": HEAD_SIZE}
    if architecture in ("llama", "phi3"):
        keys["rope.dimension_count"] = int(HEAD_SIZE * config.get("partial_rotary_factor", 1))
    if architecture in ("gemma2", "gemma3", "phi3"):
        keys["attention.sliding_window"] = config.get("sliding_window", 0)
    keys |= {
        "llama": {"vocab_size": VOCABULARY_SIZE},
        "falcon": {"tensor_data_layout": "jploski"},
        "gemma3": {"rope.freq_base_swa": 10000.0},
    }.get(architecture, {})
    if architecture == "gemma2":
        del keys["rope.freq_base"]
    keys |= scaling_keys(config.get("rope_scaling", {}))
    scoped = {f"{architecture}.{key}": value for key, value in keys.items()}
    return {"general.architecture": architecture, **scoped, **vocabulary_keys()}


def scaling_keys(scaling: Config) -> dict[str, Value]:
    kind = scaling.get("rope_type") or scaling.get("type")
    keys: dict[str, Value] = {}
    if kind in ("linear", "yarn"):
        keys = {"type": kind, "factor": scaling["factor"]}
    if kind == "yarn":
        keys["original_context_length"] = ORIGINAL_CONTEXT
    if kind == "longrope":
        keys["attn_factor"] = math.sqrt(1 + math.log(CONTEXT / ORIGINAL_CONTEXT, ORIGINAL_CONTEXT))
    return {f"rope.scaling.{key}": value for key, value in keys.items()}


def write_family_gguf(path: Path, config: Config) -> Path:
    return write_gguf(path, gguf_keys(config), gguf_tensors(config))
