"""Out of memory is an error, whichever allocation fails."""

import subprocess
import sys

from any_numpy import np
from harness import BUILD, SOURCE, TestCase, main
from onnx_wire import model, node
from tiny_encoders import write_encoder
from tiny_model import write_tiny_llama
from tiny_voice import write_voice


def starve(test, job, *path, platform="cpu", ours=False):
    test.use_drivers(*([] if platform == "cpu" else [platform]))
    command = [BUILD / "tests/library/starve", job, platform, *path]
    env = test.environment({"STARVE_OURS": 1 if ours or platform != "cpu" else None})
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=900)
    print(job, platform, result.stdout)
    test.assertEqual(result.returncode, 0, result.stdout + result.stderr)


class Starved(TestCase):
    def test_maths(self):
        starve(self, "maths")

    def test_a_kernel(self):
        starve(self, "kernel")

    def test_generation(self):
        starve(self, "generate", write_tiny_llama(self.folder / "tiny.gguf"))

    def test_a_network(self):
        steps = ("p = MatMul x w", "t = Tanh p", "s = Shape t", "r = Reshape t s", "y = Softmax r")
        weights = {"w": np.arange(8, dtype="float32").reshape(4, 2)}
        network = model([node(step) for step in steps], ["x"], ["y"], weights)
        starve(self, "network", self.write("model.onnx", network))

    def test_a_voice(self):
        starve(self, "speak", write_voice(self.folder / "voice.onnx"), ours=True)

    def test_whisper(self):
        sys.path.append(str(SOURCE / "tests/whisper"))
        from tiny_whisper import write_tiny_whisper

        starve(self, "transcribe", write_tiny_whisper(self.folder / "whisper"), ours=True)

    def test_an_encoder(self):
        starve(self, "embed", write_encoder(self.folder / "bert", "bert"), ours=True)

    def test_devices_with_a_policy(self):
        starve(self, "devices", SOURCE / "doc/policy.yaml")

    def test_the_doctor(self):
        starve(self, "doctor", ours=True)


if __name__ == "__main__":
    main()
