"""Running `classify` and `embed` on the inputs of reference.json."""

import json
import math
from pathlib import Path

from harness import TestCase, built_with, missing
from tiny_encoders import picture

REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_text())


class EncoderCase(TestCase):
    def encode(self, command, model, inputs, platform, *flags):
        """The JSON result, once it is known that all the work was done on that platform."""
        self.use_drivers(*([] if platform == "cpu" else [platform]))
        if isinstance(inputs[0], str):
            given = ["-f", self.write("texts.txt", "".join(f"{text}\n" for text in inputs))]
            given.append("--truncate")
        else:
            if not built_with("PNG"):
                missing("libpng")
            given = ["--image", *(self.write(f"{size}.png", picture(*size)) for size in inputs)]
        result = self.clinfer_json(command, "-m", model, "--platform", platform, *given, *flags)
        backend = result["backend"]
        self.assertEqual((backend["platform"], backend["fallbacks"]), (platform, []))
        self.assertEqual(backend["device_ops" if platform == "cpu" else "cpu_ops"], 0)
        return result

    def assert_rows_close(self, actual, expected, tolerance=1e-4):
        self.assertEqual(len(actual), len(expected))
        for index, row in enumerate(expected):
            self.assertLess(math.dist(actual[index], row) / math.hypot(*row), tolerance, index)
