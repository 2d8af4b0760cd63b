"""Running the op harness on an OpenCL driver."""

import subprocess

from harness import BUILD, TestCase


class DeviceCase(TestCase):
    def check(self, platform, *options):
        result = subprocess.run(
            [BUILD / "tests/ops/ops-test", *options, platform],
            env=self.environment(),
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        self.assertIn(f" on {platform}", result.stdout)
        self.assertRegex(result.stdout, r"\n[1-9]\d+ cases agree with the reference, 0 do not\n")
