"""Running tests/whisper/listen, and the cases that make_reference.py records."""

import json
import math
import subprocess
import wave
from array import array
from pathlib import Path
from typing import Any

from harness import BUILD, TestCase

REFERENCE = Path(__file__).with_name("reference.json")
LIBRIVOX = Path("/usr/share/pocketsphinx/test/data/librivox")
ENCODED_SAMPLES, ENCODED_STEP = 600, 7919 * 13  # as in listen.c

# The prompt is longer than the model takes, and more rows than the fused kernels do.
TINY_CASES: dict[str, dict[str, Any]] = {
    "greedy": {"beams": 1},
    "beams": {"beams": 5},
    "prompted": {
        "beams": 3,
        "language": "de",
        "translate": True,
        "prompt": "0123456789" * 3,
        "truncate": True,
    },
}
REAL_CASES: dict[str, dict[str, Any]] = {
    "tiny": {"model": "tiny", "clip": "0870"},
    "base": {"model": "base", "clip": "0890"},
    "prompted": {"model": "tiny", "clip": "0880", "prompt": "Dashwood’s naïve ILL-DISPOSED 1811…"},
    "german": {"model": "tiny", "clip": "0930", "language": "de", "translate": True},
}


def clip_samples(number):
    with wave.open(str(LIBRIVOX / f"sense_and_sensibility_01_austen_64kb-{number}.wav")) as file:
        return [level / 32768 for level in array("h", file.readframes(file.getnframes()))]


def tokens_of(result):
    return [token for segment in result["segments"] for token in segment["tokens"]]


class WhisperCase(TestCase):
    def run_listen(self, model, audio, settings):
        command = [BUILD / "tests/whisper/listen", model, audio, json.dumps(settings)]
        return subprocess.run(command, env=self.environment(), capture_output=True, text=True)

    def listen(self, model, audio, **settings):
        result = self.run_listen(model, audio, {"platform": "cpu", "compute": "exact", **settings})
        self.assertEqual(result.returncode, 0, result.stderr)
        return json.loads(result.stdout)

    def assert_encoded(self, result, expected, tolerance):
        error = math.dist(result["encoded"], expected) / math.hypot(*expected)
        print(f"{result['platform']}: the encoder is off by {error:.1e}")
        self.assertLess(error, tolerance)

    def assert_ran_on(self, platform, result):
        self.assertEqual((result["platform"], result["fallbacks"]), (platform, []))
        if platform != "cpu":
            self.assertEqual(result["cpu_ops"], 0)
            self.assertGreater(result["clblast_calls"], 0)
