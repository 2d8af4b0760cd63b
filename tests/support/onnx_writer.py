"""Writing small ONNX models without any package."""

import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Union

FLOAT, INT64 = 1, 7


def varint(number: int) -> bytes:
    number &= (1 << 64) - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields: tuple[int, Union[int, str, bytes]]) -> bytes:
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts.append(varint(number << 3) + varint(value))
        else:
            data = value.encode() if isinstance(value, str) else value
            parts.append(varint(number << 3 | 2) + varint(len(data)) + data)
    return b"".join(parts)


def constant(name: str, shape: Sequence[int], values: Sequence[float], kind: int = FLOAT) -> bytes:
    data = struct.pack(f"<{len(values)}{'f' if kind == FLOAT else 'q'}", *values)
    return message((5, message(*((1, size) for size in shape), (2, kind), (8, name), (9, data))))


def node(op: str, inputs: str, output: str, **attributes: Union[int, list[int]]) -> bytes:
    """`inputs` are separated by spaces."""
    encoded = [
        message((1, name), (3, value), (20, 2))
        if isinstance(value, int)
        else message((1, name), *((8, item) for item in value), (20, 7))
        for name, value in attributes.items()
    ]
    ports = [(1, name) for name in inputs.split()]
    return message((1, message(*ports, (2, output), (4, op), *((5, each) for each in encoded))))


def declared(name: str, kind: int, shape: Sequence[Union[int, str]]) -> bytes:
    axes = message(*((1, message((1 if isinstance(size, int) else 2, size))) for size in shape))
    return message((1, name), (2, message((1, message((1, kind), (2, axes))))))


def takes(name: str, kind: int, *shape: Union[int, str]) -> bytes:
    return message((11, declared(name, kind, shape)))


def gives(name: str, kind: int, *shape: Union[int, str]) -> bytes:
    return message((12, declared(name, kind, shape)))


def write_model(path: Path, *parts: bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    graph = b"".join(parts) + message((2, "test"))
    path.write_bytes(message((1, 8), (7, graph), (8, message((2, 15)))))
    return path
