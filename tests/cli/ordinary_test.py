"""What every command must bear: locales, closed pipes, full disks, and files that are no models."""

import os
import resource
import shutil
import subprocess
import sys
import wave

from any_numpy import np
from harness import CLINFER, SOURCE, built_with, main, missing
from onnx_wire import model, node, port
from tiny_case import MODEL, TinyCase
from tiny_encoders import write_encoder
from tiny_voice import write_voice

sys.path.append(str(SOURCE / "tests/whisper"))
from tiny_whisper import write_tiny_whisper  # noqa: E402

TEXT = "The sea is calm tonight, and the tide is full.\n"
CLINFO = SOURCE / "tests/doctor/data/three-platforms.txt"


class EveryCommand(TinyCase):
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
        recording = home / "a talk.wav"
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

    def test_a_decimal_comma_and_no_home_change_nothing(self):
        usual = {name: self.start(name) for name in self.commands}
        self.use_decimal_comma()
        self.env = self.environment(dict.fromkeys(("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME")))
        for name, expected in usual.items():
            with self.subTest(name):
                result = self.start(name)
                self.assertTrue(result.stdout, result.stderr)
                self.assertEqual(result.stdout, expected.stdout)
                self.assertEqual(result.returncode, expected.returncode)

    def test_a_bom_crlf_and_utf16_change_nothing(self):
        text = TEXT + "Zoë is at the café.\n"
        for name in "run", "chat", "tokenize", "perplexity", "embed", "classify", "speak":
            expected = self.start(name, text=text)
            self.assertEqual(expected.returncode, 0, expected.stderr)
            saved = text if name == "tokenize" else text.replace("\n", "\r\n")
            for encoding in "utf-8-sig", "utf-16":
                with self.subTest(name, encoding=encoding):
                    result = self.start(name, text=saved, encoding=encoding)
                    self.assertEqual(result.stdout, expected.stdout, result.stderr)

    def test_a_closed_pipe_is_no_error(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        for name in self.commands:
            with self.subTest(name):
                result = self.start(name, output=writer)
                self.assertEqual(result.returncode, 0, result.stderr)
                self.assertNotIn(b"error", result.stderr)

    def test_a_full_disk_is_one(self):
        for name in self.commands:
            with self.subTest(name), open("/dev/full", "wb") as full:
                result = self.start(name, output=full)
                self.assertEqual(result.returncode, 1, result.stderr)
                self.assertIn(b"No space", result.stderr)

    def test_a_file_that_does_not_fit_leaves_the_old_one(self):
        def limit_size():
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

        old = self.write(self.out / "y.npy", "old")
        transcript = ("transcribe", "-oj", "--format", "json", "-of", self.out / "y")
        for arguments in ("onnx",), ("doctor", "--save", old), transcript:
            with self.subTest(arguments[0]):
                result = self.start(*arguments, preexec_fn=limit_size)
                self.assertEqual(result.returncode, 1, result.stderr)
                self.assertIn(b"File too large", result.stderr)
                self.assertEqual([file.read_bytes() for file in self.out.iterdir()], [b"old"])

    def test_pointers_and_pages_are_named(self):
        flags = [(name, *given[2:], "-m") for name, given in self.commands.items() if "-m" in given]
        flags += [("tune", "-m")]
        if built_with("MHD"):
            flags += [("serve", "--port", 0, flag) for flag in ("-m", "--whisper", "--voice")]
        write_voice(self.folder / "saved.onnx")  # for the settings that lie beside a voice
        for kind, content in [
            ("Git LFS pointer", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n"),
            ("HTML page", "\ufeff<!doctype html>\r\n<html><body>Sign in</body></html>"),
        ]:
            path = self.write("saved.onnx", content)
            for arguments in flags:
                with self.subTest(kind, command=arguments[0]):
                    self.assertIn(kind, self.clinfer(*arguments, path, status=2, stdin=TEXT).stderr)


if __name__ == "__main__":
    main()
