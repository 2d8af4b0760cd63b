"""Measure what guessing gains on a rewrite and costs on prose. A benchmark, not a test.

    speculation.py FILE -- clinfer run -m MODEL [OPTION]...

Prints the best rates of decoding in tokens a second, with --no-speculation and without.
"""

import argparse
import json
import subprocess
from pathlib import Path

PROSE = [
    "Write a short story about a lighthouse keeper who finds a letter.",
    "Explain how vaccines work, and why some need a second dose.",
]


def measure(command: list[str], prompt: str, repetitions: int) -> None:
    rates: dict[bool, list[float]] = {False: [], True: []}
    answers = set()
    for _ in range(repetitions):
        for guesses, found in rates.items():
            flags = [
                "--json",
                "--seed",
                "1",
                "-p",
                prompt,
                *([] if guesses else ["--no-speculation"]),
            ]
            result = json.loads(subprocess.check_output([*command, *flags]))
            found.append(result["decode_tps"])
            answers.add(result["text"])
    plain, guessing = max(rates[False]), max(rates[True])
    same = "the same text" if len(answers) == 1 else "other texts"
    print(f"{prompt[:40]!r}: {plain:.1f}, {guessing:.1f}, {guessing / plain:.2f}x, {same}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure speculative decoding.")
    parser.add_argument("file", type=Path, help="of source code, to paste")
    parser.add_argument("command", nargs="+", help="that runs the model")
    parser.add_argument("-r", type=int, default=5, help="repetitions")
    given = parser.parse_args()
    rewrite = "Rewrite this file with a comment added at its top. Give the whole file.\n\n"
    for prompt in [f"{rewrite}```\n{given.file.read_text()}```", *PROSE]:
        measure(given.command, prompt, given.r)


if __name__ == "__main__":
    main()
