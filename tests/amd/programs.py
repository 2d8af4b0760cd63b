"""A program that a card would get, and what a compiler made of it."""

import re
from functools import cache
from typing import NamedTuple


@cache
def first_kernel(source: str) -> str:
    return re.findall(r"\bkernel\s+\w+_OF\(\w+\)\s+void\s+(\w+)", source)[0]


class Program(NamedTuple):
    source: str
    options: str
    weights: str  # their type
    weight_bytes: float  # for each, on the device

    @property
    def kernel(self) -> str:
        return first_kernel(self.source)

    @property
    def decodes(self) -> bool:
        return self.kernel == "matvec" and self.constant("TOKENS") == 1

    def constant(self, name: str) -> int:
        found = re.search(rf"-D{name}=(\d+)", self.options)
        return int(found[1]) if found else 0


class Compiled(NamedTuple):
    """Where a program has several kernels, the worst of each figure."""

    failure: str = ""
    registers: int = 0
    waves: int = 0  # that a SIMD holds at once
    scratch: int = 0
    spills: int = 0
    local_memory: int = 0
    listing: str = ""


def figures(text: str, label: str) -> list[int]:
    return [int(number) for number in re.findall(rf"^(?:; )?{label}: (\d+)", text, re.MULTILINE)]
