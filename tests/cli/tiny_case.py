"""Tests that run a tiny model on the CPU, on a machine without OpenCL."""

import tempfile
import unittest
from pathlib import Path

from harness import TestCase
from tiny_model import write_tiny_llama

_folder = tempfile.TemporaryDirectory(prefix="clinfer-test-")
unittest.addModuleCleanup(_folder.cleanup)
MODEL = write_tiny_llama(Path(_folder.name) / "tiny modèle.gguf")

BOS, EOS, TURN_START, TURN_END = 1, 2, 3, 4


class TinyCase(TestCase):
    def setUp(self):
        super().setUp()
        self.use_drivers()
        self.env["CLINFER_PLATFORM"] = "cpu"

    def tokenize(self, text, *options):
        return self.clinfer_json("tokenize", "-m", MODEL, *options, stdin=text)
