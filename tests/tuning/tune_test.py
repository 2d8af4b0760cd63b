"""`clinfer tune`. Faults in chosen shapes decide each search, so no test depends on a timing."""

import json
from pathlib import Path

from fake_drivers import RUSTICL, RX_6700_XT_RUSTICL, MachineTestCase
from harness import main
from tiny_model import write_tiny_llama

# On a CPU device: the default for one row, and the first candidate.
DEFAULT = "-DPAIRS=1 -DSTEPS=1 -DTOKENS=1"
CANDIDATE = "-DPAIRS=2 -DSTEPS=1 -DTOKENS=1"
CL_DEVICE_TYPE_CPU = 2
CPU_DEVICE = {"device": "llvmpipe (LLVM 15.0.6, 256 bits)", "type": CL_DEVICE_TYPE_CPU}


class Tune(MachineTestCase):
    def setUp(self):
        super().setUp()
        self.env["RUSTICL_ENABLE"] = "radeonsi"
        self.model = write_tiny_llama(self.folder / "tiny.gguf", "q4_0")
        self.options = ["-m", self.model, "--platform", "rusticl", "--kernels", "portable"]

    def tune(self, *searches, **options):
        only = [word for search in searches for word in ("--search", search)]
        return self.clinfer("tune", *self.options, "--time", "1", *only, "--json", "-v", **options)

    def searches(self, result):
        return json.loads(result.stdout)["devices"][0]["searches"]

    def reset(self):
        path = Path(self.clinfer_json("tune", *self.options, "--reset")["devices"][0]["file"])
        self.assertFalse(path.exists())
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def assert_answers_on_the_device(self):
        """Returns stderr."""
        run = ["run", "-p", "Hello", "--raw", "--temp", "0", "-n", "8", "--ignore-eos", "-b", "1"]
        expected = self.clinfer_json(*run, *self.options, "--platform", "cpu")["tokens"]
        result = self.clinfer(*run, *self.options, "--json", "-v")
        reply = json.loads(result.stdout)
        self.assertEqual(reply["tokens"], expected)
        self.assertEqual((reply["backend"]["cpu_ops"], reply["backend"]["fallbacks"]), (0, []))
        return result.stderr

    def test_the_winner_is_kept_and_used(self):
        self.add_driver(RUSTICL, CPU_DEVICE, wrong=1, only=DEFAULT)
        path = self.reset()
        other_tier = {"batch": [4, 4, 2]}
        path.write_text(json.dumps({"version": 1, "dot": other_tier}))

        (search,) = self.searches(self.tune("one_row"))
        self.assertEqual((search["type"], search["width"], search["rows"]), ("q4_0", 128, 1))
        self.assertTrue(search["changed"])
        self.assertIsNone(search["before_seconds"])
        self.assertGreater(search["after_seconds"], 0)
        self.assertGreaterEqual(search["rejected"], 1)
        saved = json.loads(path.read_text())
        self.assertEqual(saved["dot"], other_tier)
        self.assertEqual(",".join(map(str, saved["portable"]["one_row"])), search["choice"])

        # The default shape is still wrong, so only the winner can answer without a fallback.
        self.assertIn(f"using the tuning in {path}", self.assert_answers_on_the_device())
        self.reset()

    def test_bad_candidates_are_rejected(self):
        driver = self.add_driver(RUSTICL, CPU_DEVICE)
        for fault in ({"wrong": 1}, {"compiler": "crash"}, {"compiler": "fail"}):
            with self.subTest(fault):
                self.reset()
                driver.configure(only=CANDIDATE, **fault)
                result = self.tune("one_row")
                (search,) = self.searches(result)
                self.assertIn("one_row 64,8,2,1,1: rejected", result.stderr)
                self.assertGreaterEqual(search["rejected"], 1)
                self.assertNotEqual(search["choice"], "64,8,2,1,1")
                self.assertGreater(search["before_seconds"], 0)

    def test_the_search_outlasts_two_hangs(self):
        driver = self.add_driver(RUSTICL, CPU_DEVICE, compiler="hang", only="-DLANES=")
        self.reset()
        result = self.tune("one_row", "eight_rows", env={"CLINFER_PROBE_TIMEOUT": 2}, status=1)
        self.assertEqual(result.stderr.count(": rejected: "), 4)
        self.assertNotIn("hung twice", result.stderr)
        self.assertTrue(driver.events("hang"))
        self.assertIn("no kernel that was tried works", result.stderr)

    def test_clblast_on_a_card_that_its_table_misses(self):
        self.add_driver(RUSTICL, RX_6700_XT_RUSTICL, compiler="abort", only="#define KWG 16")
        result = self.tune("clblast", "fused_or_clblast")
        clblast, comparison = self.searches(result)
        self.assertRegex(result.stderr, r"clblast 0,1,32,2,8,8,128,32,16,128,1,1,1,1,4,4: \d+ ns")
        self.assertRegex(result.stderr, r"clblast 0,1,16,\S+ rejected")
        self.assertGreater(clblast["before_seconds"], 0)
        self.assertEqual(comparison["rejected"], 0)
        reply = json.loads(result.stdout)
        self.assertGreater(reply["backend"]["clblast_calls"], 0)
        saved = json.loads(Path(reply["devices"][0]["file"]).read_text())
        self.assertEqual(saved["fused_is_faster"], comparison["choice"] == "fused")

    def test_the_gemm_kernel_replaces_clblast_where_it_wins(self):
        self.add_driver(RUSTICL, CPU_DEVICE, compiler="fail", only="#define KWG")
        path = self.reset()
        result = self.tune("gemm", "gemm_or_clblast")
        shapes, comparison = self.searches(result)
        self.assertEqual((shapes["type"], shapes["rejected"]), ("f32", 0))
        self.assertRegex(result.stderr, r"gemm 8,8,8,8,32,8,8,8,8,16: (\d+ ns|too slow)")
        self.assertEqual((comparison["choice"], comparison["changed"]), ("gemm", True))
        self.assertIs(json.loads(path.read_text())["gemm_is_faster"], True)

        # CLBlast is still broken, so a batch needs the gemm kernel to run without a fallback.
        model = write_tiny_llama(self.folder / "halves.gguf", "f16")
        bench = ["bench", "-m", model, "-p", "20", "-n", "0", "-r", "1", "--platform", "rusticl"]
        backend = self.clinfer_json(*bench)["backend"]
        self.assertEqual((backend["cpu_ops"], backend["fallbacks"]), (0, []))
        self.reset()

    def test_a_damaged_file_is_ignored_with_a_message(self):
        self.add_driver(RUSTICL, CPU_DEVICE)
        path = self.reset()
        for text, cause in {
            "": "it is empty",
            '{"version": 1, "porta': "line 1",
            '{"version": 2}': "its version is not 1",
            '{"version": 1, "portable": {"one_row": [64, 0, 1, 1, 1]}}': "portable.one_row is not",
            '{"version": 1, "portable": {"clblast": [0, 1, 32]}}': "portable.clblast is not",
            '{"version": 1, "portable": {"gemm": [16, 16, 8, 8, 8]}}': "portable.gemm is not",
        }.items():
            path.write_text(text)
            message = f"ignoring the tuning in {path}: {cause}"
            self.assertIn(message, self.assert_answers_on_the_device())
        path.write_bytes(b'\xef\xbb\xbf{"version": 1}\r\n')
        self.assertIn("using the tuning", self.assert_answers_on_the_device())

    def test_a_file_that_cannot_be_written_stops_it_at_once(self):
        self.add_driver(RUSTICL, CPU_DEVICE)
        self.reset().mkdir()
        result = self.tune(status=1)
        self.assertIn("cannot be written", result.stderr)
        self.assertNotIn(" timing ", result.stderr)

    def test_without_a_device(self):
        result = self.clinfer("tune", "--platform", "cpu", "--json")
        self.assertIn("nothing to tune", result.stderr)
        self.assertEqual(json.loads(result.stdout)["devices"], [])
        self.assertIn("no OpenCL driver is installed", self.clinfer("tune", status=3).stderr)
        self.clinfer("tune", "--platform", "rusticl", status=3)
        self.assertIn("not 'all'", self.clinfer("tune", "--search", "all", status=2).stderr)
        self.add_driver(RUSTICL, RX_6700_XT_RUSTICL, compiler="fail")
        self.assertIn("no OpenCL device to tune", self.clinfer("tune", status=3).stderr)


if __name__ == "__main__":
    main()
