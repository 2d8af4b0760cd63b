"""Writing small ONNX files and reading tensors, without the onnx package."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from any_numpy import np

ELEMENTS = {
    1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64",
    9: "bool", 10: "float16", 11: "float64", 12: "uint32", 13: "uint64",
}  # fmt: skip
NUMBERS = {name: number for number, name in ELEMENTS.items()}


class Graph(bytes):
    """An encoded GraphProto, which an attribute must tell from a text."""


class Reference(NamedTuple):
    """In a function: an attribute of its call. `kind` is the number of its type."""

    name: str
    kind: int


def varint(number: int) -> bytes:
    number &= (1 << 64) - 1
    out = bytearray()
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    return bytes([*out, number])


def field(number: int, value: Any) -> bytes:
    """A list is a repeated field."""
    if isinstance(value, list):
        return b"".join(field(number, item) for item in value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def tensor_head(name: str, dtype: Any, shape: Any) -> bytes:
    return field(1, list(shape)) + field(2, NUMBERS[str(dtype)]) + field(8, name)


def tensor(array: Any, name: str = "") -> bytes:
    array = np.asarray(array)
    return tensor_head(name, array.dtype, array.shape) + field(9, array.tobytes())


def external_tensor(name: str, shape: Any, **entries: Any) -> bytes:
    pairs = [field(1, key) + field(2, str(value)) for key, value in entries.items()]
    return tensor_head(name, "float32", shape) + field(13, pairs) + field(14, 1)


def attribute(name: str, value: Any) -> bytes:
    if isinstance(value, Reference):
        return field(1, name) + field(21, value.name) + field(20, value.kind)
    if isinstance(value, np.ndarray):
        number, kind, value = 5, 4, tensor(value)
    elif isinstance(value, list):
        number, kind = (7, 6) if isinstance(value[0], float) else (8, 7)
    else:
        number, kind = {float: (2, 1), int: (3, 2), str: (4, 3), Graph: (6, 5)}[type(value)]
    return field(1, name) + field(number, value) + field(20, kind)


def node(text: str, domain: str = "", **attributes: Any) -> bytes:
    """node("y = Add a b"); "_" is an input or output that is left out, and "d.Op" has a domain."""
    outputs, call = ([w * (w != "_") for w in part.split()] for part in text.split(" = "))
    if "." in call[0]:
        domain, call[0] = call[0].rsplit(".", 1)
    encoded = [attribute(name, value) for name, value in attributes.items()]
    names = field(1, call[1:]) + field(2, outputs)
    return names + field(4, call[0]) + field(5, encoded) + field(7, domain)


def port(name: str, dtype: str = "float32", shape: Any = None) -> bytes:
    """A size may be a name, which leaves it open."""
    kind = field(1, NUMBERS[dtype])
    if shape is not None:
        kind += field(2, field(1, [field(2 if isinstance(s, str) else 1, s) for s in shape]))
    return field(1, name) + field(2, field(1, kind))


def graph(nodes: list[bytes], inputs: Any, outputs: Any, weights: Any = None) -> Graph:
    """Ports may be bare names of floats, and weights arrays or encoded tensors."""
    ports = [[port(p) if isinstance(p, str) else p for p in side] for side in (inputs, outputs)]
    tensors = [w if isinstance(w, bytes) else tensor(w, n) for n, w in (weights or {}).items()]
    parts = field(1, nodes) + field(2, "test") + field(5, tensors)
    return Graph(parts + field(11, ports[0]) + field(12, ports[1]))


def opsets(version: int, domains: Any) -> list[bytes]:
    return [field(2, version), *(field(1, domain) + field(2, 1) for domain in domains)]


def function(head: str, nodes: list[bytes], **defaults: Any) -> bytes:
    """function("y = Twice x", ...) is then "local.Twice"."""
    outputs, call = (part.split() for part in head.split(" = "))
    names = field(1, call[0]) + field(10, "local") + field(4, call[1:]) + field(5, outputs)
    attributes = [attribute(name, value) for name, value in defaults.items()]
    return names + field(11, attributes) + field(7, nodes) + field(9, opsets(17, ["local"]))


def model(
    nodes: list[bytes],
    inputs: Any,
    outputs: Any,
    weights: Any = None,
    opset: int = 17,
    functions: Any = (),
) -> bytes:
    body = graph(nodes, inputs, outputs, weights)
    domains = [d for d in ("com.microsoft", "local") if d.encode() in body]
    return (
        field(1, 10 if functions else 8)
        + field(7, body)
        + field(8, opsets(opset, domains))
        + field(25, list(functions))
    )


def fields(data: bytes) -> Iterator[tuple[int, Any]]:
    """Yields each field's number, and its integer or bytes."""
    position = 0

    def number() -> int:
        nonlocal position
        value = shift = 0
        while True:
            byte = data[position]
            value, shift, position = value | (byte & 127) << shift, shift + 7, position + 1
            if byte < 128:
                return value

    while position < len(data):
        key = number()
        if key & 7 == 0:
            yield key >> 3, number()
        else:
            size = number() if key & 7 == 2 else {1: 8, 5: 4}[key & 7]
            position += size
            yield key >> 3, data[position - size : position]


def read_tensor(path: Path) -> Any:
    """A TensorProto with raw data, as in ONNX's test cases."""
    found = list(fields(path.read_bytes()))
    last = dict(found)
    shape = [value for number, value in found if number == 1]
    return np.frombuffer(last.get(9, b""), ELEMENTS[last[2]]).reshape(shape)


def operators(path: Path) -> set[str]:
    """The operator of each node of a model's main graph."""
    nodes = [v for n, v in fields(dict(fields(path.read_bytes()))[7]) if n == 1]
    return {dict(fields(encoded))[4].decode() for encoded in nodes}
