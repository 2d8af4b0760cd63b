"""A tiny Llama with seeded random weights, for tests that need a model but no network.

    from tiny_model import write_tiny_llama
    python3 tiny_model.py OUT.gguf [--type q4_0] [--layers N] [--context N] [--seed N]

Its answers are noise, but the same noise everywhere. Any text can be tokenized.
"""

import argparse
import string
from collections.abc import Mapping
from pathlib import Path

from model_files import GGUF_TYPES, Tensor, Value, seeded, seeded_matrix, write_gguf

WIDTH, FEED_WIDTH, HEADS, KEY_HEADS = 128, 192, 4, 2
VOCABULARY_SIZE = 384
CONTROL = ["<s>", "</s>", "<|im_start|>", "<|im_end|>"]  # ids 1 to 4
CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)


def vocabulary_keys() -> dict[str, Value]:
    """SentencePiece: control tokens, all 256 bytes, characters, and a few longer pieces."""
    special = ["<unk>", *CONTROL, *(f"<0x{byte:02X}>" for byte in range(256))]
    words = ["\u2581", *string.ascii_letters, *string.digits, *".,!?'", "é", "世", "🙂"]
    words += ["\u2581" + letter for letter in string.ascii_lowercase]
    words += [first + second for first in "aeiot" for second in "hnrstl"]
    words = words[: VOCABULARY_SIZE - len(special)]
    return {
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": special + words,
        "tokenizer.ggml.scores": [0.0] * len(special) + [-float(i) for i in range(len(words))],
        "tokenizer.ggml.token_type": [2] + [3] * len(CONTROL) + [6] * 256 + [1] * len(words),
        "tokenizer.ggml.unknown_token_id": 0,
        "tokenizer.ggml.bos_token_id": 1,
        "tokenizer.ggml.eos_token_id": 2,
        "tokenizer.chat_template": CHAT_TEMPLATE,
    }


def tiny_keys(layers: int = 2, context: int = 1024) -> dict[str, Value]:
    return {
        "general.architecture": "llama",
        "general.name": "tiny",
        "llama.context_length": context,
        "llama.block_count": layers,
        "llama.embedding_length": WIDTH,
        "llama.feed_forward_length": FEED_WIDTH,
        "llama.attention.head_count": HEADS,
        "llama.attention.head_count_kv": KEY_HEADS,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "llama.rope.dimension_count": WIDTH // HEADS,
        **vocabulary_keys(),
    }


def tiny_tensors(weight_type: str = "f32", layers: int = 2, seed: int = 1) -> dict[str, Tensor]:
    key_width = WIDTH // HEADS * KEY_HEADS
    matrices = {"token_embd": (VOCABULARY_SIZE, WIDTH), "output": (VOCABULARY_SIZE, WIDTH)}
    norms = ["output_norm"]
    for layer in range(layers):
        norms += [f"blk.{layer}.attn_norm", f"blk.{layer}.ffn_norm"]
        matrices |= {
            f"blk.{layer}.attn_q": (WIDTH, WIDTH),
            f"blk.{layer}.attn_k": (key_width, WIDTH),
            f"blk.{layer}.attn_v": (key_width, WIDTH),
            f"blk.{layer}.attn_output": (WIDTH, WIDTH),
            f"blk.{layer}.ffn_gate": (FEED_WIDTH, WIDTH),
            f"blk.{layer}.ffn_up": (FEED_WIDTH, WIDTH),
            f"blk.{layer}.ffn_down": (WIDTH, FEED_WIDTH),
        }
    tensors = {name: seeded(f"{seed} {name}", (WIDTH,), 0.5, centre=1) for name in norms}
    for name, shape in matrices.items():
        tensors[name] = seeded_matrix(f"{seed} {name}", *shape)._replace(type=weight_type)
    return {f"{name}.weight": tensor for name, tensor in tensors.items()}


def write_tiny_llama(
    path: Path,
    weight_type: str = "f32",
    layers: int = 2,
    context: int = 1024,
    seed: int = 1,
    keys: "Mapping[str, Value | None] | None" = None,
) -> Path:
    """`keys` adds or replaces metadata; None removes a key."""
    merged = {**tiny_keys(layers, context), **(keys or {})}
    kept = {key: value for key, value in merged.items() if value is not None}
    return write_gguf(Path(path), kept, tiny_tensors(weight_type, layers, seed))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write a tiny Llama GGUF with random weights.")
    parser.add_argument("output", type=Path)
    parser.add_argument("--type", choices=GGUF_TYPES, default="f32")
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--context", type=int, default=1024)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    write_tiny_llama(given.output, given.type, given.layers, given.context, given.seed)
