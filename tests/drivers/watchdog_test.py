"""What one flush submits to a 2-CU APU, whose watchdog allows 2 s."""

import json
import re
from unittest import mock

from fake_drivers import RENOIR_RUSTICL, RUSTICL, MachineTestCase
from harness import main
from tiny_model import write_tiny_llama

RAPHAEL = {
    **RENOIR_RUSTICL,
    "device": "AMD Radeon Graphics (radeonsi, raphael_mendocino, ACO, DRM 3.54, 6.12.0)",
    "compute_units": 2,
    "memory": 2 << 30,
}
# What it multiplies in 2 s, if kernels reach 1/500 of 2 x 64 lanes at 2.2 GHz.
LIMIT = 2 * 2 * 64 * 2.2e9 / 500
WIDTH, HEAD_SIZE, CONTEXT = 2048, 128, 8192


def multiplications(kernel, groups, options):
    """At most, from the sizes that the kernels' comments give a work-group."""
    shape = {name: int(value) for name, value in re.findall(r"-D(\w+)=(\d+)", options)}
    if kernel == "matmul":
        return groups * 16 * shape["TOKENS"] * 16 * shape["OUTPUTS"] * WIDTH
    if kernel == "matvec":
        rows = shape["GROUP"] // shape["LANES"] * shape["PAIRS"] * 2
        return groups * rows * shape["TOKENS"] * WIDTH
    if kernel == "attention_tiles":
        return groups * 16 * shape.get("QUERIES", 4) * CONTEXT * HEAD_SIZE * 2
    return 0


def last_pass(log):
    """Only there do the queries see the whole context."""
    return log[log.rindex("launch gather", 0, log.rindex("launch attention_tiles")) :]


class Watchdog(MachineTestCase):
    def test_no_submission_is_long(self):
        sizes = {"WIDTH": WIDTH, "FEED_WIDTH": WIDTH, "HEADS": WIDTH // HEAD_SIZE, "KEY_HEADS": 1}
        with mock.patch.multiple("tiny_model", **sizes):
            model = write_tiny_llama(self.folder / "wide.gguf", "f32", layers=1, context=CONTEXT)
        self.env["RUSTICL_ENABLE"] = "radeonsi"
        self.replace_library("libclblast.so.1")
        driver = self.add_driver(RUSTICL, RAPHAEL, trace=1)
        bench = [
            "bench",
            "-m",
            model,
            "-p",
            512,
            "-d",
            CONTEXT - 512,
            "-n",
            0,
            "-r",
            1,
            "--platform",
            "rusticl",
        ]
        result = self.clinfer(*bench, "--json", "-v")
        self.assertEqual(json.loads(result.stdout)["backend"]["cpu_ops"], 0, result.stderr)

        submissions, kernels = [0], set()
        for line in last_pass(driver.log.read_text()).splitlines():
            if line == "flush":
                submissions.append(0)
            elif launch := re.fullmatch(r"launch (\w+) (\d+) (.*)", line):
                kernels.add(launch[1])
                submissions[-1] += multiplications(launch[1], int(launch[2]), launch[3])
        self.assertLessEqual({"matmul", "attention_tiles"}, kernels)
        self.assertGreater(sum(submissions), 10 * LIMIT)
        self.assertLess(max(submissions), LIMIT)


main()
