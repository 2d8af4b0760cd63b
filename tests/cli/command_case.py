"""A small job for every command, on tiny models."""

import shutil
import subprocess
import sys
import wave

from any_numpy import np
from harness import CLINFER, SOURCE, missing
from onnx_wire import model, node, port
from tiny_case import MODEL, TinyCase
from tiny_encoders import write_encoder
from tiny_voice import write_voice

sys.path.append(str(SOURCE / "tests/whisper"))
from tiny_whisper import write_tiny_whisper  # noqa: E402

TEXT = "The sea is calm tonight, and the tide is full.\n"
CLINFO = SOURCE / "tests/doctor/data/three-platforms.txt"


class CommandCase(TinyCase):
    def setUp(self):
        super().setUp()
        if not shutil.which("espeak-ng"):
            missing("espeak-ng")
        home = self.folder / "Zoë's files"
        bert = write_encoder(home / "bert", "bert")
        np.save(home / "x.npy", np.ones(1000, "f"))
        network = model([node("y = Neg x")], [port("x", shape=[1000])], ["y"])
        self.out = home / "out"
        sampling = ("-m", MODEL, "-t", 1, "-n", 8, "--seed", 1, "--temp", "0.5", "--top-p", "0.9")
        self.recording = recording = home / "a talk.wav"
        with wave.open(str(recording), "w") as file:
            file.setparams((1, 2, 16000, 0, "NONE", ""))
            file.writeframes(bytes(i * i % 101 for i in range(32000)))
        self.commands = {
            "run": sampling,
            "chat": sampling,
            "tokenize": ("-m", MODEL),
            "perplexity": ("-m", MODEL, "-t", 1, "-c", 8, "-f", "-"),
            "embed": ("-m", bert, "-t", 1),
            "classify": ("-m", bert, "-t", 1),
            "speak": ("-m", write_voice(home / "voice.onnx"), "-t", 1, "--output-raw")
            + ("--length-scale", "1.5"),
            "onnx": ("-m", self.write(home / "y.onnx", network), "-t", 1)
            + ("-i", home / "x.npy", "-o", self.out),
            "transcribe": ("-m", write_tiny_whisper(home / "whisper"), "-t", 1, recording)
            + ("--no-vad", "-nf", "-bs", 1, "-nth", "0.999", "--format", "srt"),
            "bench": ("-m", MODEL, "--dry-run"),
            "devices": (),
            "tune": ("--json",),
            "doctor": ("--from", CLINFO),
        }

    def start(self, name, *more, output=subprocess.PIPE, text=TEXT, encoding="utf-8", **options):
        command = [CLINFER, name, *map(str, self.commands[name] + more)]
        streams = {"input": text.encode(encoding), "stdout": output, "stderr": subprocess.PIPE}
        return subprocess.run(command, env=self.env, check=False, **streams, **options)
