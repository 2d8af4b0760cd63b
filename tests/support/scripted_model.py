"""A tiny model that says given texts, since each of its tokens depends only on the one before."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from model_files import Tensor, Value, write_gguf
from tiny_model import CONTROL, VOCABULARY_SIZE, WIDTH, tiny_keys, tiny_tensors

END = 2


def write_scripted_model(
    path: Path, scripts: Mapping[str, Sequence[str]], template: str, control: Sequence[str] = ()
) -> Path:
    """After a prompt that ends in the control token <|NAME|>, it says the pieces of that script, a
    token each. Those in `control` are control tokens, and may occur only once."""
    tokens = ["<unk>", *CONTROL, *(f"<0x{byte:02X}>" for byte in range(256))]
    types = [2] + [3] * len(CONTROL) + [6] * 256
    embedding, output = ([0.0] * (VOCABULARY_SIZE * WIDTH) for _ in range(2))
    for token in range(len(tokens)):
        embedding[token * WIDTH] = 1
    output[END * WIDTH] = 4
    state = 0
    for name, pieces in scripts.items():
        for place, piece in enumerate([f"<|{name}|>", *pieces]):
            state += 1
            embedding[len(tokens) * WIDTH + state] = 1
            output[(len(tokens) + 1 if place < len(pieces) else END) * WIDTH + state] = 4
            types.append(3 if place == 0 or piece in control else 1)
            tokens.append(piece.replace(" ", "\u2581"))
    spare = VOCABULARY_SIZE - len(tokens)
    assert spare >= 0
    keys: dict[str, Value] = {
        **tiny_keys(layers=1, context=4096),
        "tokenizer.ggml.tokens": tokens + [f"<|spare{i}|>" for i in range(spare)],
        "tokenizer.ggml.scores": [0.0] * VOCABULARY_SIZE,
        "tokenizer.ggml.token_type": types + [3] * spare,
        "tokenizer.ggml.add_space_prefix": False,
        "tokenizer.chat_template": template,
    }
    tensors = {
        name: Tensor(tensor.shape, [float(len(tensor.shape) == 1)] * len(tensor.values))
        for name, tensor in tiny_tensors(layers=1).items()
    }
    tensors["token_embd.weight"] = Tensor((VOCABULARY_SIZE, WIDTH), embedding)
    tensors["output.weight"] = Tensor((VOCABULARY_SIZE, WIDTH), output)
    return write_gguf(path, keys, tensors)
