"""The cache never gets in the way, and no probe process outlives its caller."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

from answers import AnswerTestCase
from fake_drivers import AMD_APP, RX_6700_XT_ROCM
from harness import CLINFER, main


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def is_running(process_id):
    try:
        return Path(f"/proc/{process_id}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


class Cache(AnswerTestCase):
    def setUp(self):
        super().setUp()
        self.driver = self.add_driver(AMD_APP, RX_6700_XT_ROCM)

    def start(self, *arguments):
        process = subprocess.Popen(
            [CLINFER, *map(str, arguments)],
            env=self.environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        self.addCleanup(process.kill)
        return process

    def compiles_in_a_run(self):
        before = len(self.driver.events("compile"))
        self.assert_on_device("amd-app")
        return len(self.driver.events("compile")) - before

    def test_warm_corrupt_and_stale(self):
        cold = self.compiles_in_a_run()
        self.assertGreater(cold, 0)
        self.assertEqual(self.compiles_in_a_run(), 0)
        for number, path in enumerate(self.cache.glob("probe/*")):
            content = bytearray(path.read_bytes())
            content[len(content) // 2] ^= 0xFF
            path.write_bytes(content if number % 2 else content[: len(content) // 2])
        self.assertEqual(self.compiles_in_a_run(), cold)
        self.assertEqual(self.compiles_in_a_run(), 0)

        # An upgrade that breaks the driver: its old passes must not be believed.
        self.driver.configure(compiler="abort")
        os.utime(self.driver.library, (1, 1))
        self.assertEqual(self.answer(says=["SIGABRT"])["platform"], "cpu")

    def test_unwritable(self):
        # A file in the folder's place stops root too.
        self.write("cache/clinfer", "")
        self.assert_on_device("amd-app")
        homeless = {"XDG_CACHE_HOME": None, "HOME": None}
        self.assertEqual(
            self.clinfer_json("devices", env=homeless)["selected"]["device"], "gfx1031"
        )

    def test_full(self):
        leftover = self.write("cache/clinfer/probe/leftover", "")
        os.truncate(leftover, 300 << 20)
        self.assertEqual(self.clinfer_json("devices")["selected"]["device"], "gfx1031")
        self.assertFalse(leftover.exists())
        self.clinfer("devices")
        self.assertEqual(len(self.driver.events("compile")), 1)

    def test_eight_at_once(self):
        expected = self.expected_tokens()
        self.assert_on_device("amd-app", env={"XDG_CACHE_HOME": self.folder / "warms PoCL"})
        for process in [self.start(*self.command("--no-cpu-fallback")) for _ in range(8)]:
            output, errors = process.communicate()
            self.assertEqual(process.returncode, 0, errors)
            self.assertEqual(json.loads(output)["tokens"], expected)
        self.assertEqual(list(self.cache.glob("probe/*.*")), [])
        self.assertEqual(self.compiles_in_a_run(), 0)

    def test_a_repair_takes_effect_at_once(self):
        def usable():
            env = {"CLINFER_PROBE_TIMEOUT": "3"}
            return self.clinfer_json("devices", env=env)["selected"]["platform"] != "cpu"

        self.clinfer("devices", env={"XDG_CACHE_HOME": self.folder / "warms PoCL"})
        self.driver.configure(compiler="abort")
        self.assertFalse(usable())
        self.driver.configure()
        self.assertTrue(usable())

        self.driver.configure(listing="hang")
        self.assertFalse(usable())
        self.driver.configure()
        self.assertFalse(usable())
        os.utime(self.driver.library, (1, 1))
        self.assertTrue(usable())

        self.driver.configure(listing="hang")
        self.assertFalse(usable())
        self.driver.configure(context="fail")  # spares the doctor its slow tests
        self.clinfer("doctor", status=None)
        self.driver.configure()
        self.assertTrue(usable())

    def test_no_probe_is_left_behind(self):
        for fault, number in [
            ("listing", signal.SIGINT),
            ("compiler", signal.SIGINT),
            ("compiler", signal.SIGKILL),
        ]:
            self.driver.log.unlink(missing_ok=True)
            self.driver.configure(**{fault: "hang"})
            process = self.start(*self.command())
            (probe,) = wait_for(lambda: self.driver.events("hang"))
            self.assertTrue(is_running(probe))
            os.killpg(process.pid, number)  # as a terminal sends Ctrl-C
            process.communicate(timeout=10)
            self.assertTrue(wait_for(lambda probe=probe: not is_running(probe)))
        self.assertEqual(list(self.cache.glob("hangs/*")), [])


main()
