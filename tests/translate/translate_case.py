"""Running `translate` on the inputs of reference.json."""

import json
from pathlib import Path

from harness import TestCase

REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_text())
TINY = REFERENCE["tiny"]
SHORT = ("--max-length", TINY["length"])


class TranslateCase(TestCase):
    def translate(self, model, text, platform, *flags):
        """The JSON result, once it is known that all the work was done on that platform."""
        self.use_drivers(*([] if platform == "cpu" else [platform]))
        result = self.clinfer_json(
            "translate", "-m", model, "--platform", platform, *flags, stdin=text
        )
        backend = result["backend"]
        self.assertEqual((backend["platform"], backend["fallbacks"]), (platform, []))
        self.assertEqual(backend["device_ops" if platform == "cpu" else "cpu_ops"], 0)
        return result

    def check(self, model, lines, expected, platform, *flags, tolerance=1e-3):
        result = self.translate(model, "\n".join(lines), platform, *flags)
        self.assertEqual(result["pieces"], " ".join(pieces for pieces, _ in expected).split())
        if expected[0][1] is not None:
            total = sum(score for _, score in expected)
            self.assertAlmostEqual(result["score"], total, delta=tolerance * max(1, abs(total)))
        return result
