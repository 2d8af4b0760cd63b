"""Time clinfer and onnxruntime in turns, once loaded. A benchmark, not a test.

    beside_onnxruntime.py -t 2 --platform cpu --voice VOICE.onnx --texts FOLDER --images FOLDER

Each folder holds model.onnx and the model's other files, as tests/encoders/make_reference.py
exports them; one that also has model.safetensors is timed both ways. onnxruntime runs on the CPU.
Prints milliseconds, clinfer's time over onnxruntime's, and how far the results are apart.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy
import onnxruntime

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
from tiny_encoders import png  # noqa: E402

PHONEMES = (
    "ðə fˈɛɹi tə ðɪ ˈaɪlənd lˈiːvz twˈaɪs ɐ dˈeɪ ɪn sˈʌmɚ ænd wˈʌns ɐ dˈeɪ ɪn wˈɪntɚ, wˌɛn ðə "
    "wˈɛðɚ ɐlˈaʊz ɪt tə lˈiːv æɾ ˈɔːl, ænd mˈoʊst ʌvðə pˈæsɪndʒɚz kˈæɹi ðɛɹ ˈoʊn lˈʌntʃ"
).split()
# Words in each sentence. The first two only warm up, and no length comes twice.
SENTENCE_WORDS = (20, 3, 4, 12, 31, 8, 17, 6, 24, 10)
WARM_UPS = 2
WORDS = "the music was good and the film was long but not dull".split()
Inputs = dict[str, Any]


class Race:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch

    def clinfer(self, *arguments: object) -> Any:
        flags = ["--json", "--no-cpu-fallback", "--platform", self.options.platform]
        command = [self.options.clinfer, *arguments, *flags, "-t", self.options.t]
        result = subprocess.run(list(map(str, command)), capture_output=True, check=False)
        if result.returncode:
            sys.exit(result.stderr.decode())
        return json.loads(result.stdout)

    def peer(self, model: Path, runs: list[Inputs]) -> tuple[list[float], list[Any]]:
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = self.options.t
        session = onnxruntime.InferenceSession(str(model), settings, ["CPUExecutionProvider"])
        seconds, outputs = [], []
        for inputs in runs:
            start = time.perf_counter()
            outputs.append(session.run(None, inputs)[0].ravel())
            seconds.append(time.perf_counter() - start)
        return seconds, outputs

    def voice(self, model: Path) -> None:
        numbers = json.loads(Path(f"{model}.json").read_text())["phoneme_id_map"]
        sentences = [" ".join(PHONEMES[:count]).rstrip(",") for count in SENTENCE_WORDS]
        runs = []
        for sentence in sentences:
            ids = [number for c in f"^_{'_'.join(sentence)}_._$" for number in numbers[c]]
            inputs = {"input": numpy.array([ids]), "input_lengths": numpy.array([len(ids)])}
            runs.append({**inputs, "scales": numpy.array([0, 1, 0], "f4")})
        text, wav = " ".join(f"[[{sentence}]]." for sentence in sentences), self.scratch / "a.wav"
        flags = ["--noise-scale=0", "--noise-w=0", "--length-scale=1", "-f", wav]
        ours, theirs = [], []
        for _ in range(self.options.turns):
            result = self.clinfer("speak", "-m", model, *flags, text)
            ours.append([sentence["compute_seconds"] for sentence in result["sentences"]])
            seconds, outputs = self.peer(model, runs)
            theirs.append(seconds)
        sound = numpy.frombuffer(wav.read_bytes()[44:], "<i2") / 32767
        expected = numpy.concatenate([output / abs(output).max() for output in outputs])
        length = sum(map(len, outputs[WARM_UPS:])) / result["sample_rate"]
        our_total, their_total = (numpy.median(t, 0)[WARM_UPS:].sum() for t in (ours, theirs))
        report(
            f"Piper, {len(sentences) - WARM_UPS} sentences, {length:.1f} s of sound",
            our_total,
            their_total,
            distance(sound, expected),
        )

    def classifier(self, title: str, folder: Path, inputs: Inputs, *given: object) -> None:
        forms = [name for name in ("model.onnx", "model.safetensors") if (folder / name).exists()]
        ours: dict[str, list[float]] = {form: [] for form in forms}
        theirs, scores = [], {}
        for _ in range(self.options.turns):
            for form in forms:
                result = self.clinfer("classify", "-m", folder / form, "-b", 1, *given)
                ours[form] += result["batch_seconds"][WARM_UPS:]
                scores[form] = [entry["score"] for entry in result["labels"]]
            model = (folder / "model.onnx").resolve()
            seconds, outputs = self.peer(model, [inputs] * (WARM_UPS + self.options.r))
            theirs += seconds[WARM_UPS:]
        powers = numpy.exp(numpy.sort(outputs[0])[::-1] - outputs[0].max())
        for form in forms:
            apart = distance(scores[form], (powers / powers.sum())[: len(scores[form])])
            report(
                f"{title}, {form}", statistics.median(ours[form]), statistics.median(theirs), apart
            )

    def texts(self, folder: Path) -> None:
        vocabulary = (folder / "vocab.txt").read_text().split("\n")
        for tokens in (16, 128):
            words = (WORDS * tokens)[: tokens - 2]
            ids = numpy.array([[vocabulary.index(word) for word in ("[CLS]", *words, "[SEP]")]])
            lines = self.scratch / "lines.txt"
            lines.write_text((" ".join(words) + "\n") * (WARM_UPS + self.options.r))
            inputs = {"input_ids": ids, "attention_mask": numpy.ones_like(ids)}
            self.classifier(f"{folder.name}, {tokens} tokens", folder, inputs, "-f", lines)

    def images(self, folder: Path) -> None:
        """Neither side resizes, so that both get the same pixels."""
        for file in filter(Path.is_file, folder.iterdir()):
            shutil.copyfile(file, self.scratch / file.name)
        (self.scratch / "preprocessor_config.json").write_text('{"do_resize": false}')
        pixels = numpy.random.default_rng(0).integers(0, 256, (224, 224, 3), "u1")
        image = self.scratch / "image.png"
        image.write_bytes(png(224, 224, b"".join(b"\0" + row.tobytes() for row in pixels)))
        inputs = {"pixel_values": (pixels.transpose(2, 0, 1)[None] / 127.5 - 1).astype("f4", "C")}
        given = [image] * (WARM_UPS + self.options.r)
        self.classifier(f"{folder.name}, one image", self.scratch, inputs, "--image", *given)


def distance(actual: Any, expected: Any) -> float:
    if len(actual) != len(expected):
        return float("inf")
    return float(numpy.linalg.norm(actual - expected) / numpy.linalg.norm(expected))


def report(title: str, ours: float, theirs: float, apart: float) -> None:
    print(
        f"{title}: clinfer {1000 * ours:.2f}, onnxruntime {1000 * theirs:.2f}, "
        f"{ours / theirs:.2f}x the time, {apart:.0e} apart",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure clinfer beside onnxruntime.")
    parser.add_argument("--clinfer", default="clinfer", help="the program")
    parser.add_argument("--platform", default="cpu")
    parser.add_argument("--voice", type=Path, help="an English Piper voice with one speaker")
    parser.add_argument("--texts", type=Path, help="a DistilBERT classifier's folder")
    parser.add_argument("--images", type=Path, help="a ResNet's or a ViT's folder")
    parser.add_argument("-t", type=int, default=2, help="CPU threads of both")
    parser.add_argument("-r", type=int, default=10, help="a classifier's repetitions in each turn")
    parser.add_argument("--turns", type=int, default=1, help="more turns even out a drifting clock")
    options = parser.parse_args()
    for kind in ("voice", "texts", "images"):
        if getattr(options, kind):
            with tempfile.TemporaryDirectory() as scratch:
                getattr(Race(options, Path(scratch)), kind)(getattr(options, kind))


if __name__ == "__main__":
    main()
