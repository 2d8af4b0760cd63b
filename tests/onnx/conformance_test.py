"""ONNX's own test cases: each gives the expected tensors, or is refused by name."""

import json
import os
import re
import subprocess
from pathlib import Path

from any_numpy import np
from harness import BUILD, SOURCE, TestCase, main, missing
from onnx_wire import operators, read_tensor

DATA = Path(os.environ.get("ONNX_TEST_DATA", "/usr/share/libonnx-testdata/data"))
AT_LEAST = 833
# These draw random numbers, or hold their bfloat16 as uint16. node_cases_test.py has newer ones.
LEFT_OUT = re.compile("bernoulli|BFLOAT16")
# These move or relabel a tensor, or work on the host by design.
NO_ARITHMETIC = {
    "Cast", "CastLike", "Concat", "Constant", "Dropout", "Expand", "EyeLike", "Flatten", "Identity",
    "If", "Max", "Mean", "Min", "Reshape", "Resize", "Shape", "Slice", "Split", "Squeeze", "Sum",
    "Tile", "TopK", "Transpose", "Unsqueeze",
}  # fmt: skip
SAMPLE = ["test_add_bcast", "test_conv_with_strides_padding", "test_gemm_all_attributes"]


def documented_operators():
    text = (SOURCE / "doc/onnx.md").read_text().split("## Operators")[1].split("\n## ")[0]
    rows = [line.split("|")[2] for line in text.splitlines() if line.startswith("| ")]
    return set(re.findall(r"\w+", " ".join(rows)))


def tensors(case, kind):
    paths = (case / "test_data_set_0").glob(f"{kind}_*.pb")
    return sorted(paths, key=lambda path: int(path.stem.split("_")[1]))


class Conformance(TestCase):
    def setUp(self):
        super().setUp()
        if not DATA.exists():
            missing("libonnx-testdata")
        self.claimed = documented_operators()

    def cases(self, *groups):
        found = [p.parent for g in groups for p in sorted(DATA.glob(f"{g}/*/model.onnx"))]
        return [case for case in found if not LEFT_OUT.search(case.name)]

    def check_outputs(self, case, paths):
        expected = [read_tensor(path) for path in tensors(case, "output")]
        self.assertEqual(len(paths), len(expected))
        for path, wanted in zip(paths, expected, strict=True):
            got = np.load(path)
            self.assertEqual((got.dtype, got.shape), (wanted.dtype, wanted.shape))
            if wanted.dtype.kind == "f":
                # The tolerances of ONNX's own runner.
                np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-7)
            else:
                np.testing.assert_array_equal(got, wanted)

    def check_refusal(self, case, message):
        """It names every operator that the manual leaves out, or else a type or an attribute."""
        reasons = message.split("not supported: ")[1].splitlines()[0].split(", ")
        for operator in operators(case / "model.onnx") - self.claimed:
            self.assertIn(operator, [reason.split(".")[-1] for reason in reasons])
        self.assertFalse(self.claimed & set(reasons))

    def run_command(self, case, platform):
        """Returns the backend's report, or None for a refusal."""
        inputs = [part for path in tensors(case, "input") for part in ("--input", path)]
        options = ["-o", self.folder, "--overwrite", "--platform", platform, "-t", 1, "--json"]
        result = self.clinfer("onnx", "-m", case / "model.onnx", *inputs, *options, status=None)
        if result.returncode == 2:
            self.check_refusal(case, result.stderr)
            return None
        self.assertEqual(result.returncode, 0, result.stderr)
        reply = json.loads(result.stdout)
        self.check_outputs(case, [output["file"] for output in reply["outputs"]])
        return reply["backend"]

    def run_together(self, cases, platform):
        """Returns the number that passed."""
        command = [BUILD / "tests/onnx/run-cases", platform, *cases]
        result = subprocess.run(
            command, cwd=self.folder, env=self.environment(), capture_output=True, check=False
        )
        lines = result.stdout.decode().splitlines()
        self.assertEqual(result.returncode, 0, (cases[len(lines) :][:1], result.stderr))
        passed = 0
        for number, (case, line) in enumerate(zip(cases, lines, strict=True)):
            status, device_ops, cpu_ops, fallbacks, message = line.split(" ", 4)
            with self.subTest(case.name):
                if status == "refused":
                    self.check_refusal(case, message)
                    continue
                self.assertEqual((status, fallbacks), ("done", "0"), message)
                self.check_outputs(case, sorted(self.folder.glob(f"{number}-*.npy")))
                if platform != "cpu":
                    self.assertEqual(cpu_ops, "0")
                    self.assertTrue(int(device_ops) or not self.has_float_arithmetic(case))
                passed += 1
        print(f"{platform}: {passed} of {len(cases)} cases pass")
        return passed

    def has_float_arithmetic(self, case):
        inputs = [read_tensor(path) for path in tensors(case, "input")]
        outputs = [read_tensor(path) for path in tensors(case, "output")]
        used = operators(case / "model.onnx") - {"Size", "NonZero", "NonMaxSuppression"}
        if not inputs or inputs[0].dtype.kind != "f" or not (inputs[0].size and outputs[0].size):
            return False
        if inputs[0].dtype == np.float64:  # the host's work
            return False
        copies = any(np.array_equal(outputs[0].ravel(), x.ravel()) for x in inputs)
        return not copies and bool(used - NO_ARITHMETIC)

    def test_every_node_case_through_the_command_on_the_cpu(self):
        self.use_drivers()
        cases, passed = self.cases("node"), 0
        for case in cases:
            with self.subTest(case.name):
                passed += self.run_command(case, "cpu") is not None
        print(f"cpu: {passed} of {len(cases)} cases pass")
        self.assertGreaterEqual(passed, AT_LEAST)

    def test_every_node_case_on_pocl(self):
        self.use_drivers("pocl")
        self.assertGreaterEqual(self.run_together(self.cases("node"), "pocl"), AT_LEAST)
        for name in SAMPLE:
            report = self.run_command(DATA / "node" / name, "pocl")
            self.assertEqual((report["platform"], report["cpu_ops"]), ("pocl", 0))
            self.assertGreater(report["device_ops"], 0)

    def test_models_that_old_pytorch_exported(self):
        cases = self.cases("pytorch-converted", "pytorch-operator", "simple")
        self.assertGreaterEqual(self.run_together(cases, "cpu"), 90)


main()
