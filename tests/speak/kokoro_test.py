"""Kokoro's voice files, vocabulary and phonemes, with a model that spells out its inputs."""

import array
import json

from any_numpy import np
from espeak_library import library
from harness import TestCase, main
from onnx_wire import NUMBERS, model, node, port
from tiny_voice import FULL_SCALE, write_voice

LETTERS = "$ ,.AIOQTWYabdefhijklmnopstuvwzæðŋɑɔəɛɜɡɪɹʃʊʌʒʤʧˈˌː"


class Kokoro(TestCase):
    def setUp(self):
        super().setUp()
        library()
        self.env["CLINFER_PLATFORM"] = "cpu"
        nodes = [
            node("ids = Cast input_ids", to=NUMBERS["float32"]),
            node("row = ReduceMean style", axes=[1]),
            node("percent = Mul speed hundred"),
            node("values = Concat ids row percent", axis=1),
            node("waveform = Div values full"),
        ]
        weights = {"hundred": np.float32([[100]]), "full": np.float32(FULL_SCALE)}
        inputs = [port("input_ids", "int64"), "style", "speed"]
        for name in ("onnx", "voices"):
            (self.folder / name).mkdir()
        self.model = self.write("onnx/model.onnx", model(nodes, inputs, ["waveform"], weights))
        vocabulary = {letter: number for number, letter in enumerate(LETTERS)}
        self.write("tokenizer.json", json.dumps({"model": {"vocab": vocabulary}}).encode())

    def voice(self, name):
        return self.write(name, np.repeat(np.arange(510, dtype="f4"), 256).tobytes())

    def heard(self, *arguments):
        """For each sentence: its letters, the row of its style, and its speed in per cent."""
        result = self.clinfer("speak", "--output-raw", "--no-normalize", *arguments)
        sound = array.array("h", result.stdout.encode(errors="surrogateescape"))
        values, sentences = [round(x * FULL_SCALE / 32767) for x in sound], []
        while values:
            self.assertEqual(values[0], 0)
            end = values.index(0, 1)
            sentences.append(
                ("".join(LETTERS[n] for n in values[1:end]), *values[end + 1 : end + 3])
            )
            values = values[end + 3 :]
        return sentences

    def test_the_name_of_a_voice_gives_its_accent(self):
        text = "Go home now, my child."
        american = self.heard("-m", self.model, "--voice", self.voice("own.bin"), text)
        self.assertEqual(american, [("ɡˌO hˈOm nˈW, mI ʧˈIld.", 22, 100)])
        british = self.heard("-m", self.voice("voices/bf_emma.bin"), "--length-scale=2", text)
        self.assertEqual(british, [("ɡˌQ hˈQm nˈW, mI ʧˈIld.", 22, 50)])

    def test_a_long_sentence_is_spoken_in_parts(self):
        self.voice("voices/af_heart.bin")
        parts = self.heard("-m", self.folder, "stand still " * 90)
        self.assertEqual(" ".join(part[0] for part in parts).count("st"), 180)
        self.assertEqual([len(part[0]) - 1 for part in parts], [part[1] for part in parts])

    def test_refusals(self):
        piper = write_voice(self.folder / "piper/voice.onnx")
        for says, arguments in [
            ("needs a voice file", [self.model]),
            ("not a Kokoro voice", [self.model, "--voice", self.write("short.bin", b"\1" * 1000)]),
            ("not a Kokoro voice", [self.model, "--voice", self.write("nan.bin", b"\xff" * 1024)]),
            ("Japanese and Chinese", [self.voice("voices/jf_alpha.bin")]),
            ("has no model", [self.voice("a.bin")]),
            ("only Kokoro", [piper, "--voice", self.voice("own.bin")]),
        ]:
            self.assertIn(says, self.clinfer("speak", "-m", *arguments, "Hi", status=2).stderr)


main()
