"""The part of all types, shapes and chips that CI has time for."""

import re
import zlib
from collections.abc import Hashable

from programs import Program

TYPE_OPTIONS = re.compile(r"-D(OTHER_)?(FORMAT|CODEBOOK)\S* ?")


def traits(target: str, program: Program, has_budgets: bool) -> set[Hashable]:
    """Every chip gets each kernel in each of its tiers. A chip with budgets also gets each with
    every type and in every shape; the others only with those that no chip before them had."""
    tier = tuple(program.constant(name) > 0 for name in ("DOT", "HALVES", "MATRIX"))
    weights = (program.weights, program.constant("OTHER_FORMAT"), tier, program.decodes)
    shape = TYPE_OPTIONS.sub("", program.options)
    places = ("anywhere", target) if has_budgets else ("anywhere",)
    found = {(place, program.kernel, trait) for place in places for trait in (weights, shape)}
    return {*found, (target, program.kernel, tier)}


class Sample:
    def __init__(self) -> None:
        self.covered: set[Hashable] = set()

    def pick(self, target: str, programs: list[Program], has_budgets: bool) -> list[Program]:
        """A type gets its widest shape, which needs the most registers. Among equals a hash
        decides, so that chips pair types and shapes differently."""

        def rank(program: Program) -> tuple[int, int]:
            return -program.constant("TOKENS"), zlib.crc32((target + program.options).encode())

        picked = []
        for program in sorted(programs, key=rank):
            if fresh := traits(target, program, has_budgets) - self.covered:
                self.covered |= fresh
                picked.append(program)
        return picked
