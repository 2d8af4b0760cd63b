"""Writes GGUF and safetensors files with seeded weights, using only the standard library."""

import hashlib
import json
import math
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Union

ALIGNMENT = 32
BLOCK = 32
GGUF_TYPES = {"f32": 0, "f16": 1, "q4_0": 2, "q8_0": 8, "bf16": 30}


class Tensor(NamedTuple):
    shape: tuple[int, ...]  # outermost first
    values: list[float]
    type: str = "f32"
    stored: bytes = b""  # if given, written instead of the values


class Raw(NamedTuple):
    """A GGUF value given as its type tag and bytes."""

    tag: int
    data: bytes


Value = Union[Raw, bool, int, float, str, Sequence["Value"]]


def seeded(seed: str, shape: tuple[int, ...], spread: float, centre: float = 0.0) -> Tensor:
    """Uniform in centre +- spread, on 256 levels, and the same on every machine."""
    levels = [centre + spread * (level - 128) / 128 for level in range(256)]
    noise = hashlib.shake_128(seed.encode()).digest(math.prod(shape))
    return Tensor(shape, [levels[level] for level in noise])


def seeded_matrix(seed: str, rows: int, width: int) -> Tensor:
    """Keeps its inputs' size roughly. Every value is exact in f16 and bf16."""
    return seeded(seed, (rows, width), 2.0 ** round(math.log2(math.sqrt(3 / width))))


def single(value: float) -> float:
    """Quantisers work in fp32, which decides ties."""
    return float(struct.unpack("f", struct.pack("f", value))[0])


def encode_q8_0(block: list[float]) -> bytes:
    scale = single(max(map(abs, block)) / 127)
    inverse = single(1 / scale) if scale else 0
    levels = [single(value * inverse) for value in block]
    return struct.pack("<e32b", scale, *(int(x + math.copysign(0.5, x)) for x in levels))


def encode_q4_0(block: list[float]) -> bytes:
    scale = max(block, key=abs) / -8
    inverse = single(1 / scale) if scale else 0
    codes = [min(15, int(single(single(value * inverse) + 8.5))) for value in block]
    return struct.pack("<e", scale) + bytes(codes[i] | codes[i + 16] << 4 for i in range(16))


def encode(tensor: Tensor) -> bytes:
    values = tensor.values
    if tensor.stored:
        return tensor.stored
    if tensor.type in ("q8_0", "q4_0"):
        encode_block = encode_q8_0 if tensor.type == "q8_0" else encode_q4_0
        return b"".join(encode_block(values[i : i + BLOCK]) for i in range(0, len(values), BLOCK))
    data = struct.pack(f"<{len(values)}{'e' if tensor.type == 'f16' else 'f'}", *values)
    return memoryview(data).cast("H")[1::2].tobytes() if tensor.type == "bf16" else data


def gguf_string(text: str) -> bytes:
    data = text.encode(errors="surrogateescape")
    return struct.pack("<Q", len(data)) + data


def gguf_value(value: Value, integer_tag: int = 4) -> Raw:
    """Integers are u32, or i32 in a list, as llama.cpp expects."""
    if isinstance(value, Raw):
        return value
    if isinstance(value, bool):
        return Raw(7, bytes([value]))
    if isinstance(value, int):
        return Raw(integer_tag, struct.pack("<I", value % 2**32))
    if isinstance(value, float):
        return Raw(6, struct.pack("<f", value))
    if isinstance(value, str):
        return Raw(8, gguf_string(value))
    items = [gguf_value(item, integer_tag=5) for item in value]
    return Raw(9, struct.pack("<IQ", items[0].tag, len(items)) + b"".join(i.data for i in items))


def padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % ALIGNMENT)


def write_gguf(path: Path, keys: Mapping[str, Value], tensors: Mapping[str, Tensor]) -> Path:
    """A tensor whose type is a number gets that id and f32 data."""
    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(keys))
    for key, value in keys.items():
        tag, data = gguf_value(value)
        header += gguf_string(key) + struct.pack("<I", tag) + data
    contents = bytearray()
    for name, tensor in tensors.items():
        rank = len(tensor.shape)
        type_id = int(tensor.type) if tensor.type.isdigit() else GGUF_TYPES[tensor.type]
        header += gguf_string(name)
        header += struct.pack(f"<I{rank}QIQ", rank, *tensor.shape[::-1], type_id, len(contents))
        contents += padded(encode(tensor))
    path.write_bytes(padded(header) + contents)
    return path


def write_safetensors(path: Path, tensors: Mapping[str, Tensor]) -> Path:
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    contents = bytearray()
    for name, tensor in tensors.items():
        start = len(contents)
        contents += encode(tensor)
        offsets = [start, len(contents)]
        header[name] = {
            "dtype": tensor.type.upper(),
            "shape": tensor.shape,
            "data_offsets": offsets,
        }
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + contents)
    return path
