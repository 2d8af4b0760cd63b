#!/usr/bin/env python3
"""Write lib/tensor/grids.c from the grids of the gguf package. Needs numpy and gguf."""

from importlib.metadata import version
from pathlib import Path

import gguf
import numpy as np

# What makes a grid's values eighths, and the least of them; see lib/tensor/grids.h.
GRIDS = {
    "IQ1_S": (8, -8),
    "IQ2_XXS": (1, 8),
    "IQ2_XS": (1, 8),
    "IQ2_S": (1, 8),
    "IQ3_XXS": (2, 0),
    "IQ3_S": (8, 0),
}
PER_LINE = 8


def table(name: str, factor: int, least: int) -> str:
    kind = getattr(gguf.quants, name)
    kind.init_grid()
    levels = (kind.grid.reshape(kind.grid_shape) * factor - least).astype(np.uint8)
    quads = levels.view("<u4")
    entries = quads[:, 0] | quads[:, 1] << 2 if quads.shape[1] == 2 else quads[:, 0]
    lines = (",".join(f"0x{e:08x}" for e in line) for line in entries.reshape(-1, PER_LINE))
    rows = ",\n".join(lines)
    return f"const uint32_t {name.lower()}_grid[{len(entries)}] = {{\n{rows}}};\n"


def main() -> None:
    head = (
        "/* Written by tests/tensor/make_grids.py. The grids are constants of the GGUF format,\n"
        f" * from the gguf package {version('gguf')}: copyright (c) 2023 Georgi Gerganov,"
        " MIT licence. */\n"
        '#include "tensor/grids.h"\n\n// clang-format off\n'
    )
    tables = "\n".join(table(name, *levels) for name, levels in GRIDS.items())
    (Path(__file__).parents[2] / "lib/tensor/grids.c").write_text(head + tables)


if __name__ == "__main__":
    main()
