"""A real voice gives onnxruntime's waveform, and Whisper understands what it says."""

from python_tools import use_python_tools

use_python_tools()

import json  # noqa: E402
import re  # noqa: E402
import wave  # noqa: E402
from pathlib import Path  # noqa: E402

import numpy  # noqa: E402
import onnxruntime  # noqa: E402
from harness import SOURCE, TestCase, main  # noqa: E402

VOICE = "en_US-ljspeech-medium"


class Piper(TestCase):
    def speak(self, text, *flags, platform="cpu"):
        self.use_drivers(*([] if platform == "cpu" else [platform]))
        self.wav = self.folder / "speech.wav"
        result = self.clinfer_json(
            "speak", "-m", VOICE, "--platform", platform, "-f", self.wav, *flags, text
        )
        self.assertEqual(result["backend"]["platform"], platform)
        self.assertEqual(result["backend"]["fallbacks"], [])
        with wave.open(str(self.wav)) as file:
            self.assertEqual(file.getframerate(), 22050)
            return numpy.frombuffer(file.readframes(file.getnframes()), "<i2") / 32767, result

    def check_waveform(self, platform, text):
        path = self.clinfer("pull", VOICE).stdout.strip()
        numbers = json.loads(Path(f"{path}.json").read_text())["phoneme_id_map"]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options)
        sound, result = self.speak(text, "--noise-scale=0", "--noise-w=0", platform=platform)
        for sentence in result["sentences"]:
            symbols = "^_" + "".join(f"{phoneme}_" for phoneme in sentence["phonemes"]) + "$"
            ids = [number for symbol in symbols for number in numbers[symbol]]
            inputs = {
                "input": numpy.array([ids]),
                "input_lengths": numpy.array([len(ids)]),
                "scales": numpy.array([0, 1, 0], "f4"),
            }
            expected = session.run(None, inputs)[0].ravel()
            expected /= abs(expected).max()
            actual, sound = numpy.split(sound, [sentence["samples"]])
            self.assertEqual(len(actual), len(expected))
            error = numpy.linalg.norm(actual - expected) / numpy.linalg.norm(expected)
            print(f"{platform}: {len(ids)} ids, relative error {error:.1e}")
            self.assertLess(error, 1e-3)
        self.assertEqual((len(result["sentences"]), len(sound)), (2, 0))
        return result["backend"]

    def test_waveform_on_the_cpu(self):
        self.check_waveform("cpu", "Yes. The ferry leaves twice a day, when the weather allows it.")

    def test_waveform_on_pocl(self):
        backend = self.check_waveform("pocl", "Yes. Good day, sir.")
        self.assertEqual(backend["cpu_ops"], 0)

    def test_noise_follows_the_seed(self):
        first, again, other = (self.speak("Good day.", "--seed", seed)[0] for seed in (1, 1, 2))
        self.assertTrue(numpy.array_equal(first, again))
        self.assertFalse(numpy.array_equal(first, other))

    def test_whisper_understands_it(self):
        text = (
            '- "Good morning," she said; `your train` (number 42) leaves soon. '
            "Please close the window & turn off the kitchen light!"
        )
        self.speak(text, "--sentence-silence", 0.3, "--noise-scale=0", "--noise-w=0")
        flags = ["-m", "hf:openai/whisper-tiny", "-l", "en", "--platform", "cpu"]
        heard = self.clinfer_json("transcribe", *flags, self.wav)["text"]
        self.assertEqual(
            " ".join(re.findall(r"\w+", heard.lower())),
            "good morning she said your train number 42 leaves soon "
            "please close the window and turn off the kitchen light",
        )

    def test_the_readmes_sentence_comes_back(self):
        (text,) = re.findall(r'clinfer speak .* "(.*)"', (SOURCE / "README.md").read_text())
        self.speak(text)
        heard = self.clinfer("transcribe", "-m", "base", "--platform", "cpu", self.wav).stdout
        self.assertEqual(heard.strip(), text)


if __name__ == "__main__":
    main()
