"""Write a GGUF of a published model's shape with random weights, for benchmarks.

    PYTHONPATH=../support random_model.py gemma4-e4b model.gguf

Types are mixed as in Q4_K_M files, or for gpt-oss as in its MXFP4 file. llama.cpp opens them too.
"""

import argparse
import math
import struct
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from model_files import ALIGNMENT, Raw, Value, gguf_string, gguf_value, padded


class Blocks(NamedTuple):
    id: int
    values: int
    size: int
    scales_at: int = 0
    scales: bytes = b""  # that put the weights near 0.02


F32 = Blocks(0, 1, 4)
Q5_0 = Blocks(6, 32, 22, 0, struct.pack("<e", 2e-3))
Q8_0 = Blocks(8, 32, 34, 0, struct.pack("<e", 2.5e-4))
Q4_K = Blocks(12, 256, 144, 0, struct.pack("<2e", 8e-5, 6e-4))
Q6_K = Blocks(14, 256, 210, 208, struct.pack("<e", 1.5e-5))
MXFP4 = Blocks(39, 32, 17, 0, bytes([120]))


class Model:
    def __init__(self, architecture: str, layers: int, width: int, vocabulary: int) -> None:
        self.architecture, self.width, self.vocabulary = architecture, width, vocabulary
        self.keys: dict[str, Value] = {
            "block_count": layers,
            "embedding_length": width,
            "context_length": 131072,
            "attention.layer_norm_rms_epsilon": 1e-6,
        }
        self.tensors: dict[str, tuple[tuple[int, ...], Blocks]] = {}
        self.prefix = ""
        self.add("output_norm", width)

    def add(self, name: str, *shape: int, blocks: Blocks = F32) -> None:
        """The shape is outermost first."""
        if shape[-1] % blocks.values:
            blocks = Q5_0 if blocks is Q4_K else Q8_0
        suffix = "" if "." in name or name == "ssm_a" else ".weight"
        self.tensors[self.prefix + name + suffix] = (shape, blocks)

    def begin_layer(self, layer: int, *norms: str) -> Blocks:
        """Returns the type of its most sensitive matrices."""
        self.prefix = f"blk.{layer}."
        for norm in ("attn_norm", "post_attention_norm", *norms):
            self.add(norm, self.width)
        return Q6_K if layer % 2 else Q4_K

    def add_feed(self, suffix: str, inner: int, down: Blocks, *experts: int) -> None:
        up = down if down is MXFP4 else Q4_K
        self.add("ffn_gate" + suffix, *experts, inner, self.width, blocks=up)
        self.add("ffn_up" + suffix, *experts, inner, self.width, blocks=up)
        self.add("ffn_down" + suffix, *experts, self.width, inner, blocks=down)

    def set_heads(self, heads: int, kv_heads: Value, size: int) -> None:
        self.keys["attention.head_count"], self.keys["attention.head_count_kv"] = heads, kv_heads
        self.keys["attention.key_length"] = self.keys["attention.value_length"] = size

    def set_experts(self, count: int, used: int, inner: int) -> None:
        self.keys["expert_count"], self.keys["expert_used_count"] = count, used
        self.keys["expert_feed_forward_length"] = inner


def qwen35(layers: int, width: int, inner: int, kv_heads: int, experts: int = 0) -> Model:
    model = Model("qwen35moe" if experts else "qwen35", layers, width, 248320)
    model.set_heads(16, kv_heads, 256)
    model.keys |= {"feed_forward_length": inner, "full_attention_interval": 4}
    model.keys |= {"rope.dimension_count": 64, "rope.dimension_sections": [11, 11, 10, 0]}
    model.keys |= {"ssm.conv_kernel": 4, "ssm.state_size": 128, "ssm.group_count": 16}
    model.keys |= {"ssm.time_step_rank": 32, "ssm.inner_size": 4096, "rope.freq_base": 1e7}
    if experts:
        model.set_experts(experts, 8, inner)
        model.keys["expert_shared_feed_forward_length"] = inner
    model.add("token_embd", model.vocabulary, width, blocks=Q4_K)
    model.add("output", model.vocabulary, width, blocks=Q6_K)
    for layer in range(layers):
        wide = model.begin_layer(layer)
        if layer % 4 == 3:
            model.add("attn_q", 8192, width, blocks=Q4_K)
            model.add("attn_k", kv_heads * 256, width, blocks=Q4_K)
            model.add("attn_v", kv_heads * 256, width, blocks=wide)
            model.add("attn_output", width, 4096, blocks=Q4_K)
            model.add("attn_q_norm", 256)
            model.add("attn_k_norm", 256)
        else:
            model.add("attn_qkv", 8192, width, blocks=wide)
            for name, rows in ("attn_gate", 4096), ("ssm_alpha", 32), ("ssm_beta", 32):
                model.add(name, rows, width, blocks=Q4_K)
            model.add("ssm_out", width, 4096, blocks=Q4_K)
            model.add("ssm_conv1d", 8192, 4)
            for name, size in ("ssm_dt.bias", 32), ("ssm_a", 32), ("ssm_norm", 128):
                model.add(name, size)
        model.add_feed("_shexp" if experts else "", inner, wide)
        if experts:
            model.add_feed("_exps", inner, wide, experts)
            model.add("ffn_gate_inp", experts, width)
            model.add("ffn_gate_inp_shexp", width)
    return model


def gemma4(layers: int, width: int, inner: int, heads: int, experts: int = 0) -> Model:
    """With experts it is laid out as 26B-A4B, and without as E4B."""
    model = Model("gemma4", layers, width, 262144)
    slides = [layer % 6 != 5 for layer in range(layers)]
    kv_heads = [8 if experts and sliding else 2 for sliding in slides]
    reusing, own_input = (0, 0) if experts else (layers * 3 // 7, 256)
    model.set_heads(heads, kv_heads, 512)
    model.keys |= {"feed_forward_length": inner, "final_logit_softcapping": 30.0}
    model.keys |= {"attention.key_length_swa": 256, "attention.value_length_swa": 256}
    model.keys |= {"rope.dimension_count": 512, "rope.dimension_count_swa": 256}
    model.keys |= {"rope.freq_base": 1e6, "rope.freq_base_swa": 1e4}
    model.keys["attention.sliding_window"] = 1024 if experts else 512
    model.keys["attention.sliding_window_pattern"] = slides
    model.keys["attention.shared_kv_layers"] = reusing
    model.keys["embedding_length_per_layer_input"] = own_input
    model.add("token_embd", model.vocabulary, width, blocks=Q6_K)
    model.add("rope_freqs", 256)
    if experts:
        model.set_experts(experts, 8, 704)
    else:
        model.add("per_layer_token_embd", model.vocabulary, layers * own_input, blocks=Q6_K)
        model.add("per_layer_model_proj", layers * own_input, width, blocks=Q8_0)
        model.add("per_layer_proj_norm", own_input)
    for layer, sliding in enumerate(slides):
        wide, head = model.begin_layer(layer, "ffn_norm", "post_ffw_norm"), 256 if sliding else 512
        model.add("attn_q", heads * head, width, blocks=Q4_K)
        model.add("attn_q_norm", head)
        if layer < layers - reusing:
            model.add("attn_k", kv_heads[layer] * head, width, blocks=Q4_K)
            model.add("attn_k_norm", head)
            if sliding or not experts:
                model.add("attn_v", kv_heads[layer] * head, width, blocks=wide)
        model.add("attn_output", width, heads * head, blocks=Q4_K)
        model.add_feed("", inner, wide)
        model.add("layer_output_scale", 1)
        if experts:
            for name in "pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2":
                model.add(name, width)
            model.add("ffn_gate_inp", experts, width)
            model.add("ffn_gate_inp.scale", width)
            model.add("ffn_gate_up_exps", experts, 2 * 704, width, blocks=Q4_K)
            model.add("ffn_down_exps", experts, width, 704, blocks=wide)
            model.add("ffn_down_exps.scale", experts)
        else:
            model.add("inp_gate", own_input, width, blocks=Q4_K)
            model.add("proj", width, own_input, blocks=Q4_K)
            model.add("post_norm", width)
    return model


def gpt_oss(layers: int, width: int = 2880, experts: int = 32) -> Model:
    model = Model("gpt-oss", layers, width, 201088)
    model.set_heads(64, 8, 64)
    model.set_experts(experts, 4, width)
    model.keys |= {"feed_forward_length": width, "attention.sliding_window": 128}
    model.keys |= {"rope.freq_base": 1.5e5, "rope.scaling.type": "yarn"}
    model.keys |= {"rope.scaling.factor": 32.0, "rope.scaling.original_context_length": 4096}
    model.add("token_embd", model.vocabulary, width, blocks=Q8_0)
    model.add("output", model.vocabulary, width, blocks=Q8_0)
    for layer in range(layers):
        model.begin_layer(layer)
        for name, rows in ("q", 4096), ("k", 512), ("v", 512), ("output", width):
            model.add(f"attn_{name}", rows, 4096 if name == "output" else width, blocks=Q8_0)
            model.add(f"attn_{name}.bias", rows)
        model.add("attn_sinks", 64)
        model.add("ffn_gate_inp", experts, width)
        model.add("ffn_gate_inp.bias", experts)
        model.add_feed("_exps", width, MXFP4, experts)
        for name in "gate", "up", "down":
            model.add(f"ffn_{name}_exps.bias", experts, width)
    return model


MODELS: dict[str, tuple[int, Callable[[int], Model]]] = {
    "qwen3.5-9b": (32, partial(qwen35, width=4096, inner=12288, kv_heads=4)),
    "qwen3.5-35b-a3b": (40, partial(qwen35, width=2048, inner=512, kv_heads=2, experts=256)),
    "gemma4-e4b": (42, partial(gemma4, width=2560, inner=10240, heads=8)),
    "gemma4-26b-a4b": (30, partial(gemma4, width=2816, inner=2112, heads=16, experts=128)),
    "gpt-oss-20b": (24, gpt_oss),
}
random = np.random.default_rng(1)


@cache
def block_pool(blocks: Blocks) -> bytes:
    """Its length is a prime, so that no two rows of a matrix start alike."""
    pool = random.integers(0, 256, (262139, blocks.size), dtype=np.uint8)
    pool[:, blocks.scales_at : blocks.scales_at + len(blocks.scales)] = list(blocks.scales)
    return pool.tobytes()


def floats(name: str, shape: tuple[int, ...]) -> bytes:
    is_factor = len(shape) == 1 and not name.endswith(("bias", "shexp.weight"))
    values = random.uniform(0.8, 1, shape) if is_factor else random.normal(0, 0.05, shape)
    return (-values if name.endswith("ssm_a") else values).astype("<f4").tobytes()


def write(model: Model, path: Path) -> None:
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    words = model.vocabulary - len(pieces)
    keys = {f"{model.architecture}.{key}": value for key, value in model.keys.items()} | {
        "general.architecture": model.architecture,
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": pieces + [f"\u2581{word:x}" for word in range(words)],
        "tokenizer.ggml.scores": [0.0] * model.vocabulary,
        "tokenizer.ggml.token_type": [2, 3, 3] + [6] * 256 + [1] * words,
    }
    header = b"GGUF" + struct.pack("<IQQ", 3, len(model.tensors), len(keys))
    for key, value in keys.items():
        raw: Raw = gguf_value(value)
        header += gguf_string(key) + struct.pack("<I", raw.tag) + raw.data
    sizes, offset = {}, 0
    for name, (shape, blocks) in model.tensors.items():
        sizes[name] = size = math.prod(shape) // blocks.values * blocks.size
        header += gguf_string(name)
        header += struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape[::-1], blocks.id, offset)
        offset += size + -size % ALIGNMENT
    with path.open("wb") as file:
        file.write(padded(header))
        for name, (shape, blocks) in model.tensors.items():
            pool = memoryview(floats(name, shape) if blocks is F32 else block_pool(blocks))
            for start in range(0, sizes[name], len(pool)):
                file.write(pool[: sizes[name] - start])
            file.write(bytes(-sizes[name] % ALIGNMENT))


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a model of a real shape, with noise in it.")
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("output", type=Path)
    parser.add_argument("--layers", type=int, help="fewer than the model has")
    given = parser.parse_args()
    layers, build = MODELS[given.model]
    write(build(given.layers or layers), given.output)


if __name__ == "__main__":
    main()
