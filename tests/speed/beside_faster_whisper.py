"""Time clinfer and faster-whisper in turns on the CPU. A benchmark, not a test.

    beside_faster_whisper.py --threads 2 FOLDER

FOLDER is a CTranslate2 model with its tokenizer.json, which both programs load and run in int8:

    ct2-transformers-converter --model openai/whisper-base --quantization float16 \\
        --copy_files tokenizer.json --output_dir FOLDER

The audio is pocketsphinx-testdata's LibriVox clips, joined with pauses. Those recur, which favours
a program that is shown its earlier text; `--prompts /` takes Debian's asterisk-core-sounds-en and
asterisk-core-sounds-en-g722 instead, each sentence once. Both are told the language.
clinfer has its defaults. faster-whisper runs with its own, and in batches of 8 after its VAD.
clinfer's time is the whole process's; faster-whisper's runs from loading the model, without
starting Python. Prints medians, word error rates, and clinfer's speed as a multiple of each. Run it
with a Python that has PyPI's faster-whisper.
"""

import argparse
import gzip
import random
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from faster_whisper import BatchedInferencePipeline, WhisperModel, decode_audio

sys.path.append(str(Path(__file__).resolve().parents[1] / "audio"))
from recordings import RATE, Utterance, joined, pcm, wav, word_errors, words


def prompts(root: Path, seconds: float) -> tuple[np.ndarray, list[Utterance]]:
    """With short pauses, and without numbers, which have several spellings."""
    listing = root / "usr/share/doc/asterisk-core-sounds-en/core-sounds-en.txt.gz"
    folder = root / "usr/share/asterisk/sounds/en_US_f_Allison"
    lines = gzip.decompress(listing.read_bytes()).decode(errors="replace")
    unsure = r"[\d\[(<#*]|\b(zero|one|two|three|four|five|six|seven|eight|nine)\b"
    found = [
        (path, text)
        for name, text in re.findall(r"^([\w-]+): (.*)", lines, re.M)
        if len(text.split()) >= 6 and not re.search(unsure, text, re.I)
        if (path := folder / f"{name}.g722").exists()
    ]
    chance, parts, position = random.Random(1), [], 0
    utterances: dict[str, Utterance] = {}
    chance.shuffle(found)
    for path, text in found:
        if text in utterances or position > seconds * RATE:
            continue
        samples = decode_audio(str(path))
        loud = np.flatnonzero(abs(samples) > 0.01)
        samples = samples[max(loud[0] - 400, 0) : loud[-1] + 400]
        pause = np.zeros(int(RATE * chance.choice([0.05, 0.1, 0.2, 0.3, 0.5, 1.2])), np.float32)
        parts += [samples, pause]
        utterances[text] = Utterance(position / RATE, (position + len(samples)) / RATE, text)
        position += len(samples) + len(pause)
    return np.concatenate(parts), list(utterances.values())


def run_clinfer(options: argparse.Namespace, audio: str, beams: int) -> str:
    command = [*shlex.split(options.clinfer), "-m", options.model, "-l", "en", "-bs", str(beams)]
    command += ["-t", str(options.threads), "-np", audio]
    return subprocess.check_output(command, text=True)


def run_peer(options: argparse.Namespace, audio: str, beams: int) -> str:
    model = WhisperModel(options.model, "cpu", compute_type="int8", cpu_threads=options.threads)
    segments, _ = model.transcribe(audio, language="en", beam_size=beams)
    return "".join(segment.text for segment in segments)


def run_batched_peer(options: argparse.Namespace, audio: str, beams: int) -> str:
    model = WhisperModel(options.model, "cpu", compute_type="int8", cpu_threads=options.threads)
    segments, _ = BatchedInferencePipeline(model).transcribe(audio, language="en", beam_size=beams)
    return "".join(segment.text for segment in segments)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time clinfer beside faster-whisper.")
    parser.add_argument("model")
    parser.add_argument("--clinfer", default="clinfer transcribe --platform cpu")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--beams", type=int, nargs="+", default=[1, 5])
    parser.add_argument("--seconds", type=float, default=300, help="the least length of the audio")
    parser.add_argument("--turns", type=int, default=1, help="more turns even out a drifting clock")
    parser.add_argument("--prompts", type=Path, metavar="ROOT", help="where Asterisk's are")
    options = parser.parse_args()
    samples, utterances = (
        prompts(options.prompts, options.seconds) if options.prompts else joined(options.seconds)
    )
    truth = " ".join(utterance.text for utterance in utterances)
    programs: dict[str, Callable[..., str]] = {
        "clinfer": run_clinfer,
        "faster-whisper": run_peer,
        "the same, batched": run_batched_peer,
    }
    print(f"{len(samples) / RATE:.0f} s of audio, {options.threads} threads")
    with tempfile.NamedTemporaryFile(suffix=".wav") as audio:
        Path(audio.name).write_bytes(wav(pcm(samples)))
        for beams in options.beams:
            times: dict[str, list[float]] = {name: [] for name in programs}
            rates = {}
            for name, run in list(programs.items()) * options.turns:
                start = time.monotonic()
                text = run(options, audio.name, beams)
                times[name].append(time.monotonic() - start)
                rates[name] = word_errors(truth, text) / len(words(truth))
            medians = {name: statistics.median(times[name]) for name in programs}
            for name, seconds in medians.items():
                ratio = seconds / medians["clinfer"]
                print(
                    f"beams {beams}, {name}: {seconds:.2f} s, WER {rates[name]:.1%}, {ratio:.2f}x"
                )


if __name__ == "__main__":
    main()
