"""Time batched translation beside CTranslate2 or transformers. A benchmark, not a test.

    translation.py ctranslate2 FOLDER --threads 2
    translation.py transformers --platform nvidia

With CTranslate2, FOLDER is T5 converted to int8 with its tokenizer.json, and both translate the
sentences of the GPL, in Debian's common-licenses, to German on the CPU.

With transformers the model has OPUS-MT's shape and random weights in fp16, on the first CUDA
device. Its sentences are random tokens, and each translation is forced to the same length.

Both sides get the same tokens, beams and batch size. Loading is not timed. On a device clinfer's
time includes uploading its weights and making its plans, so there its rate comes from the
difference between translating the sentences once and three times.
"""

import argparse
import json
import os
import random
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

Sentences = list[list[str]]
LICENCE = Path("/usr/share/common-licenses/GPL-3")
FORCED_LENGTH = 32


def run_clinfer(model: Path, sentences: Sentences, *flags: object) -> tuple[float, int]:
    """Its seconds, and the tokens that it wrote."""
    command = [os.environ.get("CLINFER", "clinfer"), "translate", "-m", model, "--pieces", "--json"]
    text = "".join(" ".join(pieces) + "\n" for pieces in sentences)
    done = subprocess.run(
        [*map(str, [*command, *flags])], input=text, text=True, capture_output=True, check=False
    )
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert not result["backend"]["fallbacks"], result["backend"]
    return result["seconds"], len(result["pieces"])


def timed(work: Callable[..., int], *arguments: object) -> tuple[float, int]:
    start = time.perf_counter()
    tokens = work(*arguments)
    return time.perf_counter() - start, tokens


def report(title: str, peer: str, ours: float, theirs: float) -> None:
    rates = f"clinfer {ours:.0f} tokens/s, {peer} {theirs:.0f}"
    print(f"{title}: {rates}; {ours / theirs:.2f} times as fast", flush=True)


def beside_ctranslate2(options: argparse.Namespace) -> None:
    import ctranslate2
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(str(options.folder / "tokenizer.json"))
    texts = re.split(r"(?<=[a-z]\.) (?=[A-Z])", " ".join(LICENCE.read_text().split()))
    texts = [text for text in texts if len(text) < 200][: options.sentences or 64]
    sentences = [tokenizer.encode(f"translate English to German: {t}").tokens for t in texts]
    peer = ctranslate2.Translator(
        str(options.folder), compute_type="int8", intra_threads=options.threads
    )

    def run_peer(beams: int) -> int:
        found = peer.translate_batch(sentences, beam_size=beams, max_batch_size=32)
        return sum(len(result.hypotheses[0]) for result in found)

    for beams in options.beams:
        flags = ("--platform", "cpu", "-t", options.threads, "-bs", beams, "-b", 32)
        rounds = [
            (run_clinfer(options.folder, sentences, *flags), timed(run_peer, beams))
            for _ in range(options.rounds)
        ]
        rates = [statistics.median(r[side][1] / r[side][0] for r in rounds) for side in (0, 1)]
        report(f"{len(sentences)} sentences, {beams} beams", "CTranslate2", *rates)


def beside_transformers(options: argparse.Namespace, folder: Path) -> None:
    import torch
    import transformers

    count, halves = 58101, ("encoder", "decoder")
    sizes = {"layers": 6, "attention_heads": 8, "ffn_dim": 2048}
    config = transformers.MarianConfig(
        vocab_size=count,
        d_model=512,
        activation_function="swish",
        scale_embedding=True,
        pad_token_id=count - 1,
        decoder_start_token_id=count - 1,
        forced_eos_token_id=None,
        **{f"{half}_{key}": size for half in halves for key, size in sizes.items()},
    )
    model = transformers.MarianMTModel(config).half().eval()
    model.save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps({str(i): i for i in range(count)}))
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model.to(device)
    dice = random.Random(0)
    lengths = sorted(dice.randint(8, 48) for _ in range(options.sentences or 1024))
    sources = [[dice.randrange(1, count - 1) for _ in range(length)] for length in lengths]
    sentences = [[str(token) for token in source] for source in sources]

    def run_peer(beams: int, batch: int, given: list[list[int]]) -> int:
        for first in range(0, len(given), batch):
            rows = given[first : first + batch]
            padded = [row + [count - 1] * (len(rows[-1]) - len(row)) for row in rows]
            ids = torch.tensor(padded, device=device)
            forced = {"min_new_tokens": FORCED_LENGTH, "max_new_tokens": FORCED_LENGTH}
            model.generate(ids, attention_mask=ids != count - 1, num_beams=beams, **forced).cpu()
        return len(given) * FORCED_LENGTH

    for beams in options.beams:
        flags = ["--platform", options.platform, "-bs", beams, "-b", options.batch]
        flags += ["--min-length", FORCED_LENGTH, "--max-length", FORCED_LENGTH]
        run_clinfer(folder, sentences, *flags)  # builds its kernels
        once, thrice = (run_clinfer(folder, sentences * times, *flags) for times in (1, 3))
        run_peer(beams, options.batch, sources[: options.batch])
        seconds, tokens = timed(run_peer, beams, options.batch, sources)
        ours = (thrice[1] - once[1]) / (thrice[0] - once[0])
        title = f"{len(sources)} sentences, {beams} beams, batches of {options.batch}"
        report(title, "transformers", ours, tokens / seconds)
        print(
            f"  clinfer's first pass, with its upload and plans: {once[1] / once[0]:.0f} tokens/s"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["ctranslate2", "transformers"])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--platform", default="cpu")
    parser.add_argument("--beams", type=int, nargs="+", default=[1, 4])
    for name, default in {"threads": 2, "rounds": 3, "sentences": 0, "batch": 256}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    if options.peer == "ctranslate2":
        beside_ctranslate2(options)
    else:
        with tempfile.TemporaryDirectory() as folder:
            beside_transformers(options, Path(folder))


if __name__ == "__main__":
    main()
