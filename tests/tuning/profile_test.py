"""`clinfer bench --profile`."""

import json
import math

from harness import TestCase, main
from tiny_model import tiny_tensors, write_tiny_llama

LAYERS = 3


class Profile(TestCase):
    def setUp(self):
        super().setUp()
        self.use_drivers("pocl")
        model = write_tiny_llama(self.folder / "tiny.gguf", "f16", layers=LAYERS)
        self.bench = ["bench", "-m", model, "--profile", "-p", "3", "-n", "4", "-r", "2", "-b", "1"]

    def test_it_counts_what_ran(self):
        reply = self.clinfer_json(*self.bench, "--platform", "pocl")
        self.assertEqual(reply["backend"]["cpu_ops"], 0)
        (prefill,), (decode,) = reply["profile"]["prefill"], reply["profile"]["decode"]
        # Left out of the profiles: the first token, and a warm-up of each test.
        unprofiled = 2 * decode["launches_per_token"] + prefill["launches"] / 2
        profiled = prefill["launches"] + decode["launches"]
        self.assertEqual(reply["backend"]["launches"], profiled + unprofiled)

        kernels = decode["kernels"]
        (gated,) = (kernel for kernel in kernels if "gated" in kernel["name"])
        self.assertEqual((gated["launches"], gated["launches_per_token"]), (8 * LAYERS, LAYERS))
        shares = [kernel["time_share"] or 0 for kernel in kernels]
        self.assertEqual(shares, sorted(shares, reverse=True))
        self.assertAlmostEqual(sum(shares), 1)

        tensors = tiny_tensors("f16", LAYERS)
        del tensors["token_embd.weight"]
        read = sum(2 * math.prod(t.shape) for t in tensors.values() if len(t.shape) == 2)
        self.assertEqual(decode["weight_bytes_per_token"], read)
        rate = read / decode["seconds_per_token"]
        self.assertAlmostEqual(decode["bandwidth_share"], rate / decode["bandwidth"])

    def test_the_table(self):
        text = self.clinfer(*self.bench, "--platform", "pocl", "-p", "0").stdout
        self.assertRegex(text, rf"\n  matvec: gated f16 192x128 +[\d.]+ +[\d.]+% +{LAYERS}\.000 ")
        self.assertNotIn("prefill", text)

    def test_on_the_cpu(self):
        result = self.clinfer(*self.bench, "--platform", "cpu", "--json")
        self.assertIn("decode ran on the CPU", result.stderr)
        self.assertEqual(json.loads(result.stdout)["profile"], {"prefill": [], "decode": []})


if __name__ == "__main__":
    main()
