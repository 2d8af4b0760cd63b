#!/usr/bin/env python3
"""Write reference.inc: what the gguf package makes of seeded blocks and values.

Needs numpy and gguf. Each row is a direction, a GGUF id, its name and an FNV-1a hash of the
result. type-test.c makes the same inputs from the same seeds.
"""

from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
import numpy.typing as npt

DECODED = """F32 F16 BF16 Q8_0 Q4_0 Q4_1 Q5_0 Q5_1 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4
    IQ3_S IQ3_XXS IQ2_S IQ2_XS IQ2_XXS IQ1_M IQ1_S"""
ENCODED = "F32 F16 Q8_0 Q4_0"
COUNT = 1 << 17
MASK = (1 << 64) - 1


def splitmix(state: int) -> Iterator[int]:
    while True:
        state = (state + 0x9E3779B97F4A7C15) & MASK
        mixed = ((state ^ (state >> 30)) * 0xBF58476D1CE4E5B9) & MASK
        mixed = ((mixed ^ (mixed >> 27)) * 0x94D049BB133111EB) & MASK
        yield mixed ^ (mixed >> 31)


def fnv1a(data: bytes) -> str:
    state = 0xCBF29CE484222325
    for byte in data:
        state = ((state ^ byte) * 0x100000001B3) & MASK
    return f"{state:016x}"


def decoded(kind: gguf.GGMLQuantizationType) -> bytes:
    """Wholly random blocks, so scales are subnormal, infinite and NaN too."""
    values, size = gguf.GGML_QUANT_SIZES[kind]
    random = splitmix(kind.value)
    data = np.array([next(random) & 255 for _ in range(COUNT // values * size)], np.uint8)
    result = gguf.dequantize(data, kind)
    return np.where(np.isnan(result), np.float32("nan"), result).astype("<f4").tobytes()


def values_to_encode(seed: int) -> npt.NDArray[np.float32]:
    """Blocks of whole numbers times a power of two; the coarse ones are full of ties."""
    random = splitmix(seed)
    values: list[float] = []
    for _ in range(COUNT // 32):
        limit = (0, 16, 254, 1 << 20)[next(random) % 4]
        scale = 2.0 ** (next(random) % 40 - 40)
        values += [(next(random) % (2 * limit + 1) - limit) * scale for _ in range(32)]
    return np.array(values, np.float32)


def encoded(kind: gguf.GGMLQuantizationType) -> bytes:
    return bytes(gguf.quantize(values_to_encode(kind.value), kind).tobytes())


def main() -> None:
    lines = []
    for action, names, make in (("DECODE", DECODED, decoded), ("ENCODE", ENCODED, encoded)):
        for name in names.split():
            kind = gguf.GGMLQuantizationType[name]
            with np.errstate(all="ignore"):
                lines.append(f'{{{action}, {kind.value}, "{name}", 0x{fnv1a(make(kind))}U}},\n')
    Path(__file__).with_name("reference.inc").write_text("".join(lines))


if __name__ == "__main__":
    main()
