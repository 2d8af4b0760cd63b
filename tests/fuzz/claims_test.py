"""A small file that claims huge sizes is refused with 1 GiB of memory and a second of CPU time."""

import json
import resource
import struct
import subprocess

# First, as it finds numpy and the other folders' fixtures.
from seeds import blank_whisper, np

# isort: split
import onnx_wire
import recordings
import tiny_encoders
import whisper_formats
from families import FAMILIES, folder_tensors, write_folder
from harness import CLINFER, TestCase, built_with, main
from model_files import gguf_string
from tiny_model import write_tiny_llama

HUGE = [2**31 - 1, 2**32 - 1, 2**40, 2**63 - 1]


def confine():
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (1, 1))


def patched(data, offset, number):
    return data[:offset] + struct.pack("<I", number) + data[offset + 4 :]


class Claims(TestCase):
    def assert_refused(self, *arguments):
        command = [CLINFER, *map(str, arguments), "--platform", "cpu", "-t", "1"]
        result = subprocess.run(command, env=self.env, capture_output=True, preexec_fn=confine)
        self.assertEqual(result.returncode, 2, (arguments, result.stderr))
        self.assertIn(str(self.folder).encode(), result.stderr)
        self.assertNotIn(b"out of memory", result.stderr)

    def assert_no_language_model(self, path):
        self.assert_refused("run", "-m", path, "-p", "hi", "-n", 1)

    def assert_no_whisper(self, path):
        self.assert_refused(
            "transcribe", "-m", path, self.write("a.wav", recordings.wav(bytes(64)))
        )

    def test_gguf(self):
        key = gguf_string("tokenizer.ggml.tokens")
        for size in HUGE:
            for rest in [
                struct.pack("<QQ", size, 0),
                struct.pack("<QQ", 0, size),
                struct.pack("<QQQ", 0, 1, size),
                struct.pack("<QQ", 0, 1) + key + struct.pack("<IIQ", 9, 8, size),
                struct.pack("<QQ", 1, 0) + key + struct.pack("<IQQIQ", 2, size, size, 0, 0),
            ]:
                self.assert_no_language_model(
                    self.write("m.gguf", b"GGUF\3\0\0\0" + rest + bytes(64))
                )
        for name in "block_count", "embedding_length", "attention.head_count":
            keys = {f"llama.{name}": 2**31 - 1}
            self.assert_no_language_model(write_tiny_llama(self.folder / "m.gguf", keys=keys))

    def test_safetensors(self):
        config = FAMILIES["llama2"]
        folder = write_folder(self.folder / "m", config, folder_tensors(config))
        for size in HUGE:
            for name in "num_hidden_layers", "hidden_size", "head_dim", "intermediate_size":
                self.write("m/config.json", json.dumps({**config, name: size}))
                self.assert_no_language_model(folder)
        self.write("m/config.json", json.dumps(config))
        for size in HUGE:
            entry = {"dtype": "F16", "shape": [size // 2], "data_offsets": [0, size - size % 2]}
            header = json.dumps({"a": entry}).encode()
            for length in size, len(header):
                self.write("m/model.safetensors", struct.pack("<Q", length) + header)
                self.assert_no_language_model(folder)

    def test_whisper_cpp(self):
        whole = whisper_formats.cpp_file(blank_whisper(), np.zeros((80, 201)))
        tokens = 56 + 80 * 201 * 4
        for offset in [*range(4, 44, 4), 48, 52, tokens, tokens + 4]:
            self.assert_no_whisper(self.write("m.bin", patched(whole, offset, 2**31 - 1)))

    def test_ctranslate2(self):
        whole = whisper_formats.ctranslate2_file({"encoder/w": np.zeros((2, 2), np.float32)}, {})
        sizes = whole.index(b"encoder/w") + len("encoder/w") + 2
        self.write("m/vocabulary.txt", "a\n")
        for offset in 22, sizes, sizes + 9, len(whole) - 4:
            self.assert_no_whisper(
                self.write("m/model.bin", patched(whole, offset, 2**32 - 1)).parent
            )

    def test_onnx_and_npy(self):
        negate = [onnx_wire.node("y = Neg x")]
        sound = self.write("sound.onnx", onnx_wire.model(negate, ["x"], ["y"]))
        for size in HUGE:
            hollow = onnx_wire.tensor_head("x", "float32", [size])
            header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({size},)}}\n".encode()
            for name, content in [
                ("x.pb", hollow),
                ("x.npy", b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header),
                ("x.npy", b"\x93NUMPY\2\0\xff\xff\xff\xff" + header),
            ]:
                given = self.write(name, content)
                self.assert_refused(
                    "onnx", "-m", sound, "--input", given, "--output-dir", self.folder
                )
            endless = b"\x08\x08\x3a" + onnx_wire.varint(size)
            for content in onnx_wire.model(negate, [], ["y"], {"x": hollow}), endless:
                self.assert_refused(
                    "onnx", "-m", self.write("m.onnx", content), "--output-dir", self.folder
                )

    def test_encoders_and_images(self):
        for name in "num_hidden_layers", "max_position_embeddings", "hidden_size":
            folder = tiny_encoders.write_encoder(self.folder / "m", "bert", **{name: 2**31 - 1})
            self.assert_refused("embed", "-m", folder, "-p", "the cat")
        resnet = tiny_encoders.write_encoder(self.folder / "resnet", "resnet")
        for side in (11000, 2**31 - 1) if built_with("PNG") else ():
            image = self.write("a.png", tiny_encoders.png(side, side, bytes(64)))
            self.assert_refused("classify", "-m", resnet, "--image", image)


if __name__ == "__main__":
    main()
