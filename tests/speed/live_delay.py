"""How long after a word is spoken `clinfer transcribe -` prints it. A benchmark, not a test.

    live_delay.py -- clinfer transcribe -m base -l en

Plays pocketsphinx-testdata's LibriVox clips, joined with pauses, into the command in real time. A
word's delay runs from the end of its sound, as the saved transcript times it, to its arrival.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import IO

sys.path.append(str(Path(__file__).resolve().parents[1] / "audio"))
from recordings import RATE, joined, pcm, wav, word_errors, words

PIECE = RATE // 10  # bytes


def play(sound: bytes, pipe: IO[bytes], start: float) -> None:
    with pipe:
        pipe.write(wav(b""))
        for at in range(0, len(sound), PIECE):
            time.sleep(max(start + (at + PIECE) / 2 / RATE - time.monotonic(), 0))
            pipe.write(sound[at : at + PIECE])


def main() -> None:
    parser = argparse.ArgumentParser(description="Time live transcription.")
    parser.add_argument("--seconds", type=float, default=30, help="the least length of the audio")
    parser.add_argument("command", nargs="+")
    options = parser.parse_args()
    samples, utterances = joined(options.seconds)
    printed, arrivals = b"", list[float]()
    with tempfile.TemporaryDirectory() as folder:
        command = [*options.command, "-np", "-oj", "-of", f"{folder}/saved", "-"]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        ) as child:
            assert child.stdout
            start = time.monotonic()
            threading.Thread(target=play, args=(pcm(samples), child.stdin, start)).start()
            while more := child.stdout.read(4096):
                printed += more
                arrivals += [time.monotonic() - start] * (len(printed.split()) - len(arrivals))
        saved = json.loads(Path(folder, "saved.json").read_text())
    ends = [w["end"] for s in saved["segments"] for w in s["words"] if w["word"][0] == " "]
    delays = sorted(arrival - end for arrival, end in zip(arrivals, ends, strict=True))
    truth = " ".join(utterance.text for utterance in utterances)
    print(printed.decode(), end="")
    error = word_errors(truth, printed.decode()) / len(words(truth))
    print(
        f"{len(delays)} words, delayed by {statistics.median(delays):.2f} s in the median, "
        f"{delays[len(delays) * 9 // 10]:.2f} s at the 90th percentile and "
        f"{delays[-1]:.2f} s at most; WER {error:.1%}"
    )


if __name__ == "__main__":
    main()
