"""A new user's first commands, with the real demo model from the real hub."""

import os
import subprocess
from pathlib import Path

from harness import CLINFER, DEMO_MODEL, TestCase, main

OPTIONS = ("-m", DEMO_MODEL, "--platform", "cpu", "--temp", 0, "-n", 24)


class Demo(TestCase):
    def test_run_answers_as_it_is_and_quantised(self):
        question = ("-p", "What is the capital of France?")
        self.assertIn("Paris", self.clinfer("run", *OPTIONS, *question).stdout)
        quantised = (*question, "--quantize", "q8_0")
        offline = {"HF_HUB_OFFLINE": "1"}
        self.assertIn("Paris", self.clinfer("run", *OPTIONS, *quantised, env=offline).stdout)

    def test_the_cpu_needs_little_beyond_the_file_and_the_cache(self):
        folder = Path(self.clinfer("pull", DEMO_MODEL).stdout.rstrip("\n"))
        context, whole_batch = 1024, "word " * 512
        command = [CLINFER, "run", *OPTIONS, "-c", context, "-n", 2, "-p", whole_batch]
        with subprocess.Popen(map(str, command), env=self.env) as process:
            _, status, usage = os.wait4(process.pid, 0)
        self.assertEqual(status, 0)
        layers, key_width, half_bytes = 30, 192, 2
        cache = 2 * layers * key_width * half_bytes * context
        file = (folder / "model.safetensors").stat().st_size
        self.assertLess(usage.ru_maxrss * 1024, file + cache + 512 * 2**20)

    def test_chat_remembers(self):
        lines = "My dog is called Biscuit. Say OK.\nWhat is the name of my dog?\n"
        self.assertIn(
            "Biscuit", self.clinfer("chat", *OPTIONS, stdin=lines).stdout.splitlines()[-1]
        )


if __name__ == "__main__":
    main()
