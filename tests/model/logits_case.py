"""A test case that reads a model's logits through the logits program."""

import json
import math
import subprocess

from harness import BUILD, TestCase


def relative_error(actual, expected):
    assert len(actual) == len(expected)
    return math.dist(actual, expected) / math.hypot(*expected)


class LogitsCase(TestCase):
    def use_platform(self, platform):
        self.use_drivers(*([] if platform == "cpu" else [platform]))
        self.env["CLINFER_PLATFORM"] = platform

    def assert_ran_there(self, backend):
        self.assertEqual(backend["platform"], self.env["CLINFER_PLATFORM"])
        if backend["platform"] != "cpu":
            self.assertEqual(backend["cpu_ops"], 0)

    def logits(self, model, tokens, prompt_length, stride, quantize="none", cache="f32", context=0):
        """One list for each position from the prompt's last on, and the backend's report."""
        words = [model, quantize, cache, context, stride, prompt_length, *tokens]
        command = [str(word) for word in [BUILD / "tests/model/logits", *words]]
        result = subprocess.run(command, env=self.environment(), capture_output=True, check=False)
        self.assertEqual(result.returncode, 0, result.stderr.decode())
        output = json.loads(result.stdout)
        self.assert_ran_there(output["backend"])
        return output["logits"], output["backend"]
