"""Seeds for each fuzz target, made from the tests' own fixtures: seeds.py FOLDER"""

import json
import struct
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(TESTS / name) for name in ("support", "model", "doctor")]

import cases
import families
from model_files import Tensor, encode, padded, write_gguf

Seeds = Iterator[bytes]


def bundled(path: Path, left_out: int = 0) -> bytes:
    """One file of a bundle (see targets.h), whose last `left_out` bytes become zeros."""
    data = path.read_bytes()
    return f"\n====={path.name} {len(data)}\n".encode() + data[: len(data) - left_out]


def zeroed(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {n: t._replace(type="f16", stored=bytes(2 * len(t.values))) for n, t in tensors.items()}


def gguf(folder: Path) -> Seeds:
    for config in families.FAMILIES.values():
        tensors = zeroed(families.gguf_tensors(config))
        path = write_gguf(folder / "model.gguf", families.gguf_keys(config), tensors)
        yield bundled(path, sum(len(padded(encode(tensor))) for tensor in tensors.values()))


def bundled_safetensors(path: Path) -> bytes:
    (header,) = struct.unpack_from("<Q", path.read_bytes())
    return bundled(path, path.stat().st_size - 8 - header)


def safetensors(folder: Path) -> Seeds:
    for number, config in enumerate(families.FAMILIES.values()):
        tensors = zeroed(families.folder_tensors(config))
        model = families.write_folder(folder / str(number), config, tensors, 1 + number % 2)
        texts = b"".join(map(bundled, sorted(model.glob("*.json"))))
        yield texts + b"".join(map(bundled_safetensors, sorted(model.glob("*.safetensors"))))


def tokenizer(_: Path) -> Seeds:
    fixtures = json.loads((TESTS / "text/tokenizers.json").read_text(encoding="utf-8"))
    text = "".join(fixtures["strings"]["fragments"] + fixtures["strings"]["specials"])
    for family in fixtures["families"].values():
        # Few tokens, so that mutations reach the pipeline.
        tokens = fixtures["vocabularies"][family["vocabulary"]]["tokens"]
        kept = [*tokens[:3], *"ehlot\u2581\u0120", "he", "the", "<0xFF>"]
        model = family["model"] | {"vocab": {token: i for i, token in enumerate(kept)}}
        added = [
            {"id": len(kept) + i, "content": name, "special": True} | family["added"].get(name, {})
            for i, name in enumerate(fixtures["strings"]["specials"])
        ]
        parts = {k: v for k, v in family.items() if k.endswith(("izer", "decoder", "processor"))}
        model["merges"] = ["h e", "t he"]
        yield (json.dumps(parts | {"model": model, "added_tokens": added}) + text[:300]).encode()


def template(_: Path) -> Seeds:
    yield from (path.read_bytes() for path in sorted(TESTS.glob("text/templates/*.jinja")))
    yield from (TESTS / "text/templates/snippets.txt").read_bytes().splitlines()


def policy(_: Path) -> Seeds:
    text = (TESTS.parent / "doc/policy.yaml").read_text(encoding="utf-8")
    yield from (text.encode(), text.replace("\n", "\r\n").encode("utf-16"))
    yield b"""prefer: [&a {platform: rusticl, min_driver: 23.1, device: "gfx10*"}, pocl]
avoid: [{platform: clover, reason: hangs}]\nfallback: fail\nmemory_limit: 1.5GiB
cpu_ops: [attention]\nenv: {RUSTICL_ENABLE: radeonsi}\n"""


def snapshot(_: Path) -> Seeds:
    yield from (path.read_bytes() for path in sorted(TESTS.glob("doctor/data/*.json")))
    yield from (json.dumps(case.machine.facts).encode() for case in cases.CASES)


def clinfo(_: Path) -> Seeds:
    text = (TESTS / "doctor/data/three-platforms.txt").read_text(encoding="utf-8")
    yield from (text.encode(), text[:3000].encode("utf-16"))
    yield b"Platform #0: Clover\n `-- Device #0: AMD Radeon RX 580 (polaris10, LLVM 15.0.6)\n"
    yield b"#PLATFORMS 1\n  CL_PLATFORM_NAME  rusticl\n[MESA/*]  CL_PLATFORM_NAME  rusticl\n"
    yield b"Number of platforms 0\nclGetPlatformIDs(-1001) CL_OUT_OF_RESOURCES error -11\n"


def cache(_: Path) -> Seeds:
    shapes = {"one_row": [64, 32, 4, 1], "batch": [64, 64, 4, 4, 32], "clblast": [8] * 16}
    yield b'{"version": 1, "fused_is_faster": true}'
    yield from (json.dumps({"version": 1, "dot": {k: v}}).encode() for k, v in shapes.items())
    yield struct.pack("<I380sQ4s", 1, b"-DA=1", 4, b"code")
    boot = Path("/proc/sys/kernel/random/boot_id").read_bytes()
    yield struct.pack("<40sqd256s", boot, int(time.time()), 60, b"x" * 255)


MAKERS: list[Callable[[Path], Seeds]] = [
    gguf,
    safetensors,
    tokenizer,
    template,
    policy,
    snapshot,
    clinfo,
    cache,
]


def write_seeds(folder: Path) -> None:
    """Into one folder for each target."""
    for make in MAKERS:
        (folder / make.__name__).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            for number, seed in enumerate(make(Path(scratch))):
                (folder / make.__name__ / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    write_seeds(Path(sys.argv[1]))
