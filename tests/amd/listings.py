"""What a product's inner loop costs, from its machine code."""

import re

from programs import Program

LABEL = re.compile(r"\s*(\.?L?BB[\d_]+):")
BRANCH = re.compile(r"s_(c?)branch\w*\s+(\S+)")
MULTIPLY = re.compile(r"v_(dual_|pk_)?(mac|mad|fma|dot)")
# As AMD's ISA guides have them.
QUARTER_RATE = re.compile(r"v_(mul_(lo|hi)_[ui]32|mad_[ui]64|\w+_[bif]64|rcp|rsq|sqrt|exp|log)")
LOCAL_ACCESS = re.compile(r"ds_(?:read|load|write|store)_?(2?)\w*?_[bui](\d+)")
LOCAL_READ = re.compile(r"ds_(read|load)")

Graph = dict[int, set[int]]


def blocks_of(listing: str) -> tuple[list[list[str]], Graph] | None:
    """Basic blocks and their successors. None if the listing does not say where branches go."""
    blocks: list[list[str]] = [[]]
    labels = {}
    for line in listing.splitlines():
        if line.startswith("\t") and line[1:2].islower():
            blocks[-1].append(line.partition(";")[0].strip())
            if "branch" in line:
                blocks.append([])
        elif label := LABEL.match(line):
            labels[label[1]] = len(blocks)
            blocks.append([])
    graph: Graph = {}
    for index, block in enumerate(blocks):
        last = block[-1] if block else ""
        branch = BRANCH.match(last)
        if branch and branch[2] not in labels:
            return None
        goes_on = branch[1] == "c" if branch else last != "s_endpgm"
        graph[index] = {index + 1} if goes_on and index + 1 < len(blocks) else set()
        graph[index] |= {labels[branch[2]]} if branch else set()
    live = reachable(graph, 0, set(graph)) | {0}
    return (blocks, {index: graph[index] for index in live}) if labels else None


def reachable(graph: Graph, start: int, within: set[int]) -> set[int]:
    seen: set[int] = set()
    todo = [start]
    while todo:
        fresh = (graph[todo.pop()] & within) - seen
        seen |= fresh
        todo += fresh
    return seen


def innermost_loop(graph: Graph, block: int) -> set[int]:
    loop: set[int] = set()
    within = set(graph)
    backwards: Graph = {index: set() for index in graph}
    for index, successors in graph.items():
        for successor in successors:
            backwards[successor].add(index)
    while block in within and block in (ahead := reachable(graph, block, within)):
        loop = ahead & reachable(backwards, block, within)
        headers = {entry for entry in loop if backwards[entry] - loop}
        within = loop - headers
    return loop


def products_a_round(program: Program) -> int:
    """Of a weight and an activation, for one work-item."""
    number = program.constant
    if program.kernel == "matvec" and number("FORMAT") == number("OTHER_FORMAT"):
        return 64 * number("PAIRS") * number("STEPS") * number("TOKENS")
    if program.kernel == "matmul":
        return (
            (32 if number("DOT") else 8 if number("HALVES") else 4)
            * number("TOKENS")
            * number("OUTPUTS")
        )
    if program.kernel in ("gemm", "conv"):
        return number("ROWS") * number("COLUMNS") * number("DEPTH")
    return 0


def slots_a_weight(program: Program, listing: str) -> float | None:
    """Vector instructions for each weight and row of activations, slow ones counted four times.

    Every path through the loop is counted. Local memory moves a word in the time of two
    instructions, and beside them, so it counts where it takes longer."""
    parsed = blocks_of(listing) if products_a_round(program) else None
    if not parsed:
        return None
    blocks, graph = parsed
    # Factors come from local memory, which tells the product from an activation's polynomial.
    reading = [index for index in graph if any(LOCAL_READ.match(i) for i in blocks[index])]
    reading.sort(key=lambda index: -sum(bool(MULTIPLY.match(i)) for i in blocks[index]))
    loop = next(filter(None, (innermost_loop(graph, index) for index in reading)))
    vector = words = 0
    for instruction in (i for index in loop for i in blocks[index]):
        if instruction.startswith("v_"):
            vector += 4 if QUARTER_RATE.match(instruction) else 1
        elif access := LOCAL_ACCESS.match(instruction):
            words += (2 if access[1] else 1) * max(int(access[2]) // 32, 1)
    return max(vector, 2 * words) / products_a_round(program)
