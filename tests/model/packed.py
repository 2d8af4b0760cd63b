"""The tiny models, with seeded bits in the tensors that GPTQ, AWQ and compressed-tensors write."""

import functools
import hashlib
import math
import random
import struct
from pathlib import Path
from typing import NamedTuple

import families
from families import FAMILIES, Config, Tensors
from model_files import Tensor, seeded


class Case(NamedTuple):
    method: str
    held_as: str
    family: str = "llama3"
    bits: int = 4
    group: int = 64  # -1: a row
    symmetric: bool = True
    order: str = ""  # act-order: "shared" by the matrices of one width, or each its "own"
    scales: str = "f16"
    format: str = "gptq"


COMPRESSED = "compressed-tensors"
CASES = {
    "gptq": Case("gptq", "q4_0", "qwen2", group=32),
    "gptq asymmetric": Case("gptq", "q5_0", group=128, symmetric=False),
    "gptq v2": Case("gptq", "q5_0", "falcon-40b", group=-1, symmetric=False, format="gptq_v2"),
    "gptq act-order": Case("gptq", "q4_0", "qwen3-yarn", group=128, order="shared"),
    "gptq own orders": Case("gptq", "q4_0", "qwen3-yarn", order="own"),
    "gptq joined": Case("gptq", "q4_0", "phi3", order="own"),
    "gptq transposed": Case("gptq", "q4_0", "gpt2", order="own"),
    "gptq experts": Case("gptq", "q4_0", "qwen3-moe", group=32, order="own"),
    "gptq 2 bits": Case("gptq", "q4_0", bits=2, symmetric=False),
    "gptq 3 bits": Case("gptq", "q4_0", bits=3, symmetric=False, order="shared"),
    "gptq 8 bits": Case("gptq", "q8_0", bits=8, order="shared"),
    "gptq 8 bits asymmetric": Case("gptq", "f32", bits=8, symmetric=False, order="own"),
    "gptq small groups": Case("gptq", "f32", group=16),
    "awq": Case("awq", "q5_0", "qwen2", symmetric=False),
    "awq experts": Case("awq", "q5_0", "qwen3-moe", group=32, symmetric=False),
    COMPRESSED: Case(COMPRESSED, "q4_0", scales="bf16"),
    f"{COMPRESSED} asymmetric": Case(COMPRESSED, "q5_0", symmetric=False, order="shared"),
    f"{COMPRESSED} 8 bits": Case(COMPRESSED, "q8_0", bits=8, group=-1, scales="bf16"),
    f"{COMPRESSED} fp32": Case(COMPRESSED, "f32", scales="f32"),
}


def integers(shape: tuple[int, ...], values: list[int], kind: str = "i32") -> Tensor:
    code = "i" if kind == "i32" else "q"
    return Tensor(shape, [], kind, struct.pack(f"<{len(values)}{code}", *values))


def noise(seed: str, shape: tuple[int, int]) -> Tensor:
    return Tensor(shape, [], "i32", hashlib.shake_128(seed.encode()).digest(4 * math.prod(shape)))


def zero_points(name: str, case: Case, shape: tuple[int, int]) -> Tensor:
    count = math.prod(shape) * 32 // case.bits
    less_one = case.method == "gptq" and case.format == "gptq"
    stored = [2 ** (case.bits - 1) - less_one] * count
    if not case.symmetric:
        # The first format cannot tell a zero point of 0 from one past the codes.
        stored = [byte % (2**case.bits - less_one) for byte in noise(name, (count, 1)).stored[::4]]
    bits = "".join(f"{value:0{case.bits}b}" for value in reversed(stored))
    return Tensor(shape, [], "i32", int(bits, 2).to_bytes(len(bits) // 8, "little"))


def matrix_tensors(name: str, case: Case, rows: int, width: int) -> Tensors:
    size = case.group if case.group > 0 else width
    groups, per_word = math.ceil(width / size), 32 / case.bits
    row_words, width_words = round(rows / per_word), round(width / per_word)
    index = [column // size for column in range(width)]
    if case.order:
        chance = random.Random(name if case.order == "own" else width)
        index.sort(key=lambda _: chance.random())
    step = 2.0 ** (round(-math.log2(width) / 2) + 1 - case.bits)
    shape = (rows, groups) if case.method == COMPRESSED else (groups, rows)
    # Halves with all their bits in use, so that few products with a zero point are halves.
    scales = seeded(f"{name} scales", shape, 0.3 * step, step)._replace(type=case.scales)
    if case.method == COMPRESSED:
        tensors = {
            "weight_packed": noise(name, (rows, width_words)),
            "weight_scale": scales,
            "weight_shape": integers((2,), [rows, width], "i64"),
        }
        if not case.symmetric:
            tensors["weight_zero_point"] = zero_points(f"{name} zeros", case, (row_words, groups))
        return tensors | ({"weight_g_idx": integers((width,), index)} if case.order else {})
    tensors = {"scales": scales, "qzeros": zero_points(f"{name} zeros", case, (groups, row_words))}
    if case.method == "awq":
        return tensors | {"qweight": noise(name, (width, row_words))}
    index_tensor = integers((width,), index)
    return tensors | {"qweight": noise(name, (width_words, rows)), "g_idx": index_tensor}


def quantization_config(case: Case) -> Config:
    config: Config = {"quant_method": case.method}
    if case.method == COMPRESSED:
        weights = {"num_bits": case.bits, "type": "int", "symmetric": case.symmetric}
        weights |= {"strategy": "group", "group_size": case.group}
        weights |= {"strategy": "channel", "group_size": None} if case.group < 0 else {}
        scheme = {"targets": ["Linear"], "weights": weights, "input_activations": None}
        return config | {"format": "pack-quantized", "config_groups": {"group_0": scheme}}
    config |= {"bits": case.bits, "group_size": case.group}
    if case.method == "awq":
        return config | {"version": "GEMM", "zero_point": True}
    flags = {"sym": case.symmetric, "desc_act": bool(case.order)}
    return config | flags | {"checkpoint_format": case.format}


@functools.cache
def plain_tensors(family: str) -> Tensors:
    return families.folder_tensors(FAMILIES[family])


def matrices(family: str) -> dict[str, tuple[int, int]]:
    """The outputs and inputs of those in the layers, less the routers."""
    return {
        name.removesuffix(".weight"): (shape[1], shape[0]) if family == "gpt2" else shape[:2]
        for name, shape in families.model_shapes(FAMILIES[family]).items()
        if len(shape) == 2 and name.count(".") > 3 and not name.endswith("mlp.gate.weight")
    }


def packed_tensors(case: Case) -> Tensors:
    tensors = dict(plain_tensors(case.family))
    for name, (rows, width) in matrices(case.family).items():
        del tensors[f"{name}.weight"]
        tensors |= {f"{name}.{k}": t for k, t in matrix_tensors(name, case, rows, width).items()}
    return tensors


def write_packed(folder: Path, case: Case) -> Path:
    config = FAMILIES[case.family] | {"quantization_config": quantization_config(case)}
    return families.write_folder(folder, config, packed_tensors(case))
