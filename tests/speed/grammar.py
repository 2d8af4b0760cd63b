"""Measure what a JSON schema costs in decoding. A benchmark, not a test.

    grammar.py MODEL [--vocabulary GGUF] -- clinfer serve [OPTION]...

Prints the median milliseconds for a token, free and under two schemas, for each way of sampling.

A GGUF model with random weights needs --vocabulary, such as llama.cpp's ggml-vocab-qwen2.gguf, and
of the same size. A copy of it then gets that vocabulary, and scores as peaked as a trained model's.
It still knows no JSON, so it is the worst case: between values, the whole row is read and masked.
"""

import argparse
import array
import http.client
import json
import re
import shutil
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, BinaryIO

PEAKING = 7
ALIGNMENT = 32
STRING, ARRAY = 8, 9
SIZES = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}
SAMPLINGS: dict[str, dict[str, float]] = {
    "default": {},
    "greedy": {"temperature": 0},
    "top-p without top-k": {"temperature": 1, "top_k": 0, "top_p": 0.95, "min_p": 0},
}
RECORD = {
    "name": {"type": "string", "maxLength": 24},
    "age": {"type": "integer", "minimum": 0, "maximum": 120},
    "kind": {"enum": ["person", "place", "thing"]},
    "note": {"type": "string", "maxLength": 160},
}
SCHEMAS = {
    "free": None,
    "texts": {"items": {"type": "string", "maxLength": 2000}, "minItems": 999},
    "records": {"items": {"properties": RECORD, "required": list(RECORD)}, "minItems": 999},
}


def take(file: BinaryIO, form: str) -> Any:
    return struct.unpack("<" + form, file.read(struct.calcsize("<" + form)))


def take_text(file: BinaryIO) -> bytes:
    return file.read(*take(file, "Q"))


def pass_value(file: BinaryIO, kind: int) -> None:
    kind, count = take(file, "IQ") if kind == ARRAY else (kind, 1)
    for _ in range(count if kind == STRING else 0):
        take_text(file)
    file.read(SIZES.get(kind, 0) * count)


def read_back(file: BinaryIO, start: int) -> bytes:
    size = file.tell() - start
    file.seek(start)
    return file.read(size)


def read_keys(file: BinaryIO, of_tokenizer: bool) -> tuple[int, list[bytes]]:
    """The number of tensors, and the tokenizer's entries or the others."""
    tensors, count = take(file, "8xQQ")
    entries = []
    for _ in range(count):
        start, name = file.tell(), take_text(file)
        pass_value(file, *take(file, "I"))
        if name.startswith(b"tokenizer.") == of_tokenizer:
            entries.append(read_back(file, start))
    return tensors, entries


def write_lifelike(model: BinaryIO, vocabulary: BinaryIO, out: BinaryIO) -> None:
    tensors, keys = read_keys(model, False)
    keys += read_keys(vocabulary, True)[1]
    start, places = model.tell(), {}
    for _ in range(tensors):
        name = take_text(model)
        places[name] = take(model, f"{take(model, 'I')[0]}Q4xQ")
    out.write(b"GGUF" + struct.pack("<IQQ", 3, tensors, len(keys)) + b"".join(keys))
    out.write(read_back(model, start))
    out.write(bytes(-out.tell() % ALIGNMENT))
    model.read(-model.tell() % ALIGNMENT)
    width, offset = places[b"output_norm.weight"]
    offset += out.tell()
    shutil.copyfileobj(model, out, 1 << 24)
    out.seek(offset)
    weights = array.array("f", out.read(4 * width))
    out.seek(offset)
    out.write(array.array("f", [PEAKING * weight for weight in weights]).tobytes())
    out.flush()


def milliseconds(port: int, options: dict[str, Any]) -> float:
    """For a token, after the first."""
    body = {"prompt": "As JSON:", "stream": True, "ignore_eos": True, **options}
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("POST", "/v1/completions", json.dumps(body))
    response = connection.getresponse()
    first, began = response.readline(), time.perf_counter()
    rest = response.read()
    seconds = time.perf_counter() - began
    connection.close()
    if b'"finish_reason":"length"' not in rest:
        sys.exit(f"the answer ended early: {(first + rest)[-400:]!r}")
    return float(1000 * seconds / (options["max_tokens"] - 1))


def measure(port: int, tokens: int, repetitions: int) -> None:
    for sampling, options in SAMPLINGS.items():
        times: dict[str, list[float]] = {name: [] for name in SCHEMAS}
        for seed in range(repetitions + 1):
            for name, schema in SCHEMAS.items():
                more = {"json_schema": schema, "seed": seed, "max_tokens": tokens if seed else 8}
                times[name].append(milliseconds(port, {**options, **more}))
        medians = {name: statistics.median(found[1:]) for name, found in times.items()}
        free = medians.pop("free")
        costs = [f"{name} {ms:.3f} ({ms / free - 1:+.1%})" for name, ms in medians.items()]
        print(f"{sampling}: free {free:.3f}, {', '.join(costs)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure constrained decoding beside free.")
    parser.add_argument("model", type=Path)
    parser.add_argument("command", nargs="+", help="that starts the server, without -m")
    parser.add_argument("--vocabulary", type=Path, help="for a model with random weights")
    parser.add_argument("-n", type=int, default=150, help="tokens in an answer")
    parser.add_argument("-r", type=int, default=3, help="repetitions")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model.gguf" if given.vocabulary else given.model
        if given.vocabulary:
            with given.model.open("rb") as file, given.vocabulary.open("rb") as vocabulary:
                with model.open("w+b") as out:
                    write_lifelike(file, vocabulary, out)
        command = [*given.command, "-m", model, "--port", "0", "--no-speculation"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                for line in server.stderr or ():
                    print(line, end="", file=sys.stderr)
                    if port := re.search(r"listening on http://.*:(\d+)$", line):
                        return measure(int(port[1]), given.n, given.r)
                sys.exit("the server did not start")
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
