"""The op harness on each OpenCL driver that runs without a GPU."""

import subprocess
from pathlib import Path

from harness import BUILD, TestCase, main, missing


class Devices(TestCase):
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

    def test_pocl(self):
        self.use_drivers("pocl")
        self.check("Portable Computing Language", "--few-types")

    def test_rusticl(self):
        self.use_drivers("rusticl")
        self.check("rusticl", "--gpu-shapes")

    def test_oclgrind_finds_no_race_and_no_access_out_of_bounds(self):
        libraries = sorted(Path("/usr").glob("lib*/oclgrind/liboclgrind-rt-icd.so"))
        if not libraries:
            missing("oclgrind")
        (self.use_drivers() / "oclgrind.icd").write_text(f"{libraries[0]}\n")
        log = self.folder / "oclgrind.log"
        self.env.update(OCLGRIND_DATA_RACES=1, OCLGRIND_LOG=log, OCLGRIND_MAX_ERRORS=20)
        self.env.update(OCLGRIND_MAX_WGSIZE=256, OCLGRIND_LOCAL_MEM_SIZE=32768)
        self.check("Oclgrind", "--simulated", "--few-types")
        self.assertEqual(log.read_text(), "")


if __name__ == "__main__":
    main()
