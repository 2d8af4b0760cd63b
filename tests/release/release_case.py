"""The release's fixtures, and tiny models under the names that its examples download."""

import functools
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from any_numpy import np
from harness import SOURCE, TestCase, built_with, missing
from onnx_wire import model, node, port
from tiny_encoders import write_encoder
from tiny_model import write_tiny_llama
from tiny_voice import write_voice

sys.path += [str(SOURCE / "tests" / name) for name in ("audio", "cli", "model", "serve", "whisper")]
from families import FAMILIES, folder_tensors, write_folder  # noqa: E402
from mock_hub import Handler, MockHub  # noqa: E402
from tiny_whisper import write_tiny_whisper  # noqa: E402

RELEASE = SOURCE / "tests/release/0.1.0"
RECORDED = RELEASE / "recorded.json"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
REPOSITORIES = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "llama",
    "Qwen/Qwen3-4B-GGUF": "gguf",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": "distilbert",
    "microsoft/resnet-50": "resnet",
    "openai/whisper-base": "whisper",
    "openai/whisper-large-v3-turbo": "whisper",
    "rhasspy/piper-voices": "voices",
    "sentence-transformers/all-MiniLM-L6-v2": "bert",
}

# The examples give no -t, and tiny models are fastest on one thread.
os.sched_setaffinity(0, [random.choice(list(os.sched_getaffinity(0)))])

_folder = tempfile.TemporaryDirectory(prefix="clinfer-test-")
unittest.addModuleCleanup(_folder.cleanup)


@functools.cache
def tiny(name):
    """The path of a tiny model, which is written at the first call."""
    path = Path(_folder.name) / name
    if name == "llama":
        write_folder(path, FAMILIES["llama2"], folder_tensors(FAMILIES["llama2"]))
    elif name == "gguf":
        path.mkdir()
        write_tiny_llama(path / "tiny-Q8_0.gguf", "q8_0", layers=2, context=8192)
    elif name == "whisper":
        vocabulary = json.loads((write_tiny_whisper(path) / "vocab.json").read_text())
        tokenizer = {"model": {"type": "BPE", "vocab": vocabulary, "merges": []}}
        (path / "tokenizer.json").write_text(json.dumps(tokenizer))
    elif name == "voices":
        write_voice(path / VOICE)
    elif name == "network.onnx":
        weights = {"w": np.arange(6, dtype="f").reshape(3, 2)}
        nodes = [node("y = MatMul pixel_values w"), node("logits = Relu y")]
        path.write_bytes(model(nodes, [port("pixel_values", shape=[1, 3])], ["logits"], weights))
    else:
        write_encoder(path, name)
    return path


class ManyRepositories(Handler):
    def do_GET(self):
        for repository, name in REPOSITORIES.items():
            if f"/{repository}" in self.path:
                files = filter(Path.is_file, tiny(name).rglob("*"))
                self.server.files = {str(f.relative_to(tiny(name))): f.read_bytes() for f in files}
                self.server.repository = repository
        super().do_GET()


def typed_keys(value, path=""):
    """Such as ".choices[].text string". A null promises only its key."""
    if isinstance(value, dict):
        return {path}.union(*(typed_keys(item, f"{path}.{key}") for key, item in value.items()))
    if isinstance(value, list):
        return {path}.union(*(typed_keys(item, f"{path}[]") for item in value))
    kind = {str: "string", bool: "boolean", int: "number", float: "number"}.get(type(value))
    return {path, f"{path} {kind}"} if kind else {path}


class ReleaseCase(TestCase):
    def recorded(self, name, value):
        """What the release gave in place of `value`."""
        record = json.loads(RECORDED.read_text())
        if os.environ.get("CLINFER_TEST_RECORD"):
            record[name] = value
            lines = (f"{json.dumps(key)}: {json.dumps(record[key])}" for key in sorted(record))
            RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        return record[name]

    def assert_nothing_lost(self, name, items):
        then = self.recorded(name, sorted(items))
        self.assertTrue(then, name)
        self.assertEqual(set(then) - set(items), set(), f"{name} has lost these")

    def assert_keys_kept(self, name, reply):
        keys = typed_keys(reply)
        implied = {key.split()[0] for key in keys if " " in key}
        then = self.recorded(name, sorted(keys - implied - {""}))
        self.assertTrue(then, name)
        self.assertEqual(set(then) - keys, set(), f"{name} has lost these")

    def start_hub(self):
        if not built_with("CURL"):
            missing("libcurl")
        hub = MockHub({})
        hub.RequestHandlerClass = ManyRepositories
        self.addCleanup(hub.stop)
        self.use_private_cache()
        self.env = {k: v for k, v in self.env.items() if not k.startswith(("HF_", "TRANSFORMERS_"))}
        self.env.update(HF_ENDPOINT=hub.url, HF_HOME=self.folder / "hf", no_proxy="127.0.0.1")
        return hub

    def tool(self, *command, **options):
        if not shutil.which(command[0]):
            missing(command[0])
        options = {"cwd": self.folder, "env": self.environment(), **options}
        result = subprocess.run(command, capture_output=True, text=True, **options)
        self.assertEqual(result.returncode, 0, f"{command}\n{result.stderr}")
        return result.stdout

    def write_speech(self, name):
        self.tool("espeak-ng", "-w", name, "The ferry leaves.")
        return self.folder / name
