"""A driver that passes its trial and then dies in the main process costs speed, not the answer."""

import os
import re
import signal
import subprocess
import sys
import time

from answers import LONG_PROMPT, AnswerTestCase
from fake_drivers import AMD_APP, RUSTICL, RX_6700_XT_ROCM, RX_6700_XT_RUSTICL
from harness import BUILD, CLINFER, SOURCE, TestCase, main

CAUSES = {
    "crash": "crashed (SIGSEGV)",
    "null": "crashed (SIGSEGV)",
    "abort": "aborted (SIGABRT)",
    "trap": "crashed (signal",
    "exit": "ended the process with status 1",
    "_exit": "ended the process with status 0",
}
MID_ANSWER = {"at": "launch", "after": 100}
LIBRARY_USER = """
import ctypes, sys
library, handle = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p()
sys.exit(library.clinfer_compute_create(None, ctypes.byref(handle), None))
"""


class DeathTestCase(AnswerTestCase):
    def setUp(self):
        super().setUp()
        self.driver = self.add_driver(AMD_APP, RX_6700_XT_ROCM)

    def remembered(self):
        return list(self.cache.glob("deaths/*"))

    def arm(self, **death):
        for record in self.remembered():
            record.unlink()
        self.driver.configure(**death)

    def text_options(self, *arguments):
        return ["-m", self.model, "-n", 12, "--ignore-eos", "-c", 256, "-s", 7, *arguments]


class Finishing(DeathTestCase):
    def test_every_step_and_kind_of_death(self):
        for death in [
            {"dies": "null", "at": "start"},
            {"dies": "crash", "at": "context"},
            {"dies": "exit", "at": "context", "thread": "awaited"},
            {"dies": "abort", "at": "build", "after": 1},
            {"dies": "_exit", "at": "write", "after": 3},
            {"dies": "exit", **MID_ANSWER},
            {"dies": "abort", "at": "read", "after": 5, "thread": "awaited"},
            {"dies": "trap", **MID_ANSWER, "thread": "awaited"},
            {"dies": "crash", "at": "write", "thread": "free"},
        ]:
            with self.subTest(death):
                self.arm(**death)
                cause = CAUSES[death["dies"]]
                report = self.answer(says=["(amd-app)", cause, "avoided until it changes"])
                (fallback,) = report["fallbacks"]
                self.assertRegex(fallback["what"], r"all work.*gfx1031")
                self.assertIn(cause, fallback["reason"])
                self.assertGreater(report["cpu_ops"], 0)
                self.assertEqual(len(self.remembered()), 1)

    def test_in_clblast(self):
        self.prompt = LONG_PROMPT
        self.arm(dies="abort", at="clblast")
        self.prefer_clblast()
        self.assertIn("SIGABRT", self.answer()["fallbacks"][-1]["reason"])

    def test_the_next_driver_gets_the_dead_ones_share_of_the_card(self):
        self.add_driver(RUSTICL, RX_6700_XT_RUSTICL)
        self.env["RUSTICL_ENABLE"] = "radeonsi"
        limits = (["--memory-limit", f"{size}MiB"] for size in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32))
        barely = next(limit for limit in limits if self.answer(*limit)["cpu_ops"] == 0)
        self.arm(dies="abort", at="build")
        self.assertEqual(self.answer(*barely, says=["(rusticl)"])["cpu_ops"], 0)

    def test_the_next_driver_takes_over(self):
        other = self.add_driver(RUSTICL, RX_6700_XT_RUSTICL)
        self.env["RUSTICL_ENABLE"] = "radeonsi"
        for death in {"at": "context"}, {"at": "build"}, MID_ANSWER:
            with self.subTest(death):
                self.arm(dies="abort", **death)
                report = self.answer(says=["(rusticl)"])
                self.assertEqual(report["cpu_ops"], 0)
                self.assertIn("SIGABRT", report["fallbacks"][0]["reason"])
                self.assert_on_device("rusticl", says=["SIGABRT"])
        self.arm(dies="abort", **MID_ANSWER)
        other.configure(dies="crash", at="launch", after=30)
        first, second = self.answer()["fallbacks"]
        self.assertIn("SIGABRT", first["reason"])
        self.assertRegex(second["what"], r"\(rusticl\) to the CPU")
        self.assertEqual(len(self.remembered()), 2)

    def test_status_3_without_fallback(self):
        for death in {"at": "context"}, MID_ANSWER:
            self.arm(dies="crash", **death)
            for _ in "now", "later":
                result = self.clinfer(*self.command("--no-cpu-fallback"), status=3)
                self.assertRegex(result.stderr, r"error: .*\(amd-app\).*SIGSEGV")
                self.assertEqual(result.stdout, "")

    def test_piped_text_and_streamed_answers_pass_once(self):
        for command, text in [
            (["run", "--raw", "--temp", 0], "Hello"),
            (["chat", "--temp", 0], "Hi\nAnd\nBye\n"),
        ]:
            command = [*command, *self.text_options("-b", 8)]
            expected = self.clinfer(*command, "--platform", "cpu", stdin=text).stdout
            self.arm(dies="abort", at="read", after=16 if "chat" in command else 5)
            result = self.clinfer(*command, stdin=text)
            self.assertIn("SIGABRT", result.stderr)
            self.assertEqual(result.stdout, expected)

    def test_after_the_work_is_done(self):
        for step, words, records in ("release", "(amd-app)", 1), ("exit", "exit handler", 0):
            for how in "crash", "exit":
                self.arm(dies=how, at=step)
                self.assert_on_device("amd-app", "--no-cpu-fallback", says=[words])
                self.assertEqual(len(self.remembered()), records)

    def test_a_cache_that_cannot_be_written(self):
        self.write("cache/clinfer/deaths", "in the folder's way")
        self.arm(dies="abort", at="context")
        self.assertTrue(self.answer(says=["will try it again"])["fallbacks"])

    def test_a_driver_that_wrecks_the_heap_costs_one_run(self):
        self.arm(dies="double_free", **MID_ANSWER)
        result = self.clinfer(*self.command(), status=1)
        self.assertRegex(result.stderr, r"error: .*\(amd-app\).*\n.*run the command again")
        self.answer(says=["in earlier use"])


class Remembering(DeathTestCase):
    def test_it_is_avoided_until_it_changes_or_is_tried_again(self):
        self.replace_library("libclblast.so.1")
        self.arm(dies="abort", **MID_ANSWER)
        self.answer()
        self.driver.configure()
        opened = self.driver.events("context")
        self.assert_falls_back(says=["(amd-app)", "SIGABRT"], env={"GPU_MAX_HEAP_SIZE": 99})
        self.assertIn("in earlier use", self.clinfer("devices").stdout)
        program = [sys.executable, "-c", LIBRARY_USER, BUILD / ".libs" / "libclinfer.so"]
        subprocess.run(program, env=self.environment(), check=True)
        for _ in range(2):
            finding = self.clinfer_json("doctor", status=1)["findings"][0]
            self.assertEqual(finding["id"], "driver-died")
            self.assertIn("AMD-APP", finding["summary"])
            self.assertIn("SIGABRT", finding["evidence"])
        self.assertEqual(self.driver.events("context").count("main"), opened.count("main"))

        (command,) = [line for line in finding["fix"].splitlines() if line.startswith("  rm ")]
        subprocess.run(["sh", "-c", command], env=self.environment(), check=True)
        self.assert_on_device("amd-app")

        self.arm(dies="abort", at="context")
        self.answer()
        self.driver.configure()
        os.utime(self.driver.library, (0, 0))
        self.assertIn("Selected: gfx1031", self.clinfer("devices").stdout)

    def start(self, *command):
        process = subprocess.Popen(
            [CLINFER, *map(str, command)],
            env=self.environment(),
            cwd=self.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def test_signals_from_outside_blame_nobody(self):
        self.arm(dies="hang", **MID_ANSWER)
        numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGKILL, signal.SIGABRT, signal.SIGSEGV]
        for count, number in enumerate(numbers):
            process = self.start(*self.command())
            while len(self.driver.events("hang")) == count and process.poll() is None:
                time.sleep(0.02)
            process.send_signal(number)
            self.assertEqual(process.wait(600), -number)
            self.assertEqual(self.remembered(), [])

    def test_nor_does_a_crash_outside_the_driver(self):
        self.arm(at="SIGUSR2")
        process = self.start("chat", *self.text_options("-b", 8))
        process.stdin.write(b"Hi\n/clear\n")
        process.stdin.flush()
        self.assertTrue(any(b"is forgotten" in line for line in process.stderr))
        process.send_signal(signal.SIGUSR2)
        self.assertEqual(process.wait(600), -signal.SIGABRT)
        self.assertEqual(self.remembered(), [])


class Source(TestCase):
    def test_every_call_on_a_context_is_guarded(self):
        platform = SOURCE / "lib" / "platform"
        files = [*(SOURCE / "lib" / "backend" / "opencl").rglob("*.[ch]"), platform / "context.c"]
        call = r"(?:cl->|OPENCL_CALL\([^,]*, [^,]*,\s*)(cl[A-Z]\w+)"
        used = {name for file in files for name in re.findall(call, file.read_text())}
        guarded = re.findall(r"X\(n, \w+, (\w+)", (platform / "dispatch.h").read_text())
        self.assertIn("clFinish", used)
        self.assertEqual(used - set(guarded), set())


main()
