"""Measure clinfer and llama.cpp in turns on the same file. A benchmark, not a test.

    beside_llama.py --clinfer 'clinfer bench --kernels dot' --peer 'llama-bench -ngl 99' MODEL...

Prints the medians in tokens a second, and clinfer's ratio to the peer.
"""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any


def run_json(command: str, *arguments: str) -> Any:
    result = subprocess.run(
        [*shlex.split(command), *arguments], capture_output=True, text=True, check=False
    )
    if result.returncode:
        sys.exit(f"{command} failed:\n{result.stderr}")
    return json.loads(result.stdout)


def measure_clinfer(command: str, arguments: list[str]) -> tuple[float, float]:
    result = run_json(command, *arguments, "--json", "--no-cpu-fallback")
    return result["prefill_tps"], result["decode_tps"]


def measure_peer(command: str, arguments: list[str]) -> tuple[float, float]:
    prefill, decode = run_json(command, *arguments, "-o", "json")
    return statistics.median(prefill["samples_ts"]), statistics.median(decode["samples_ts"])


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure clinfer beside llama.cpp.")
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--clinfer", default="clinfer bench", help="the command, with options")
    parser.add_argument("--peer", default="llama-bench", help="likewise")
    parser.add_argument("-p", default="512", help="tokens of the prefill test")
    parser.add_argument("-n", default="128", help="tokens of the decode test")
    parser.add_argument("-r", default="5", help="repetitions in each turn")
    parser.add_argument("--turns", type=int, default=1, help="more turns even out a drifting clock")
    options = parser.parse_args()
    for model in options.models:
        arguments = ["-m", str(model), "-p", options.p, "-n", options.n, "-r", options.r]
        turns = [
            (measure_clinfer(options.clinfer, arguments), measure_peer(options.peer, arguments))
            for _ in range(options.turns)
        ]
        for index, test in enumerate(("prefill", "decode")):
            ours = statistics.median(turn[0][index] for turn in turns)
            theirs = statistics.median(turn[1][index] for turn in turns)
            print(
                f"{model.name} {test}: clinfer {ours:.1f}, llama.cpp {theirs:.1f}, "
                f"{ours / theirs:.2f}x",
                flush=True,
            )


if __name__ == "__main__":
    main()
