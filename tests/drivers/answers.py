"""Running the tiny model on an invented machine, and checking its answer against the CPU's."""

import json

from fake_drivers import MachineTestCase
from tiny_model import write_tiny_llama

SHORT_PROMPT = "Hello"
LONG_PROMPT = "A prompt of more than sixteen tokens goes through CLBlast."


class AnswerTestCase(MachineTestCase):
    def setUp(self):
        super().setUp()
        self.model = write_tiny_llama(self.folder / "tiny.gguf", "f16", layers=4)
        self.prompt = SHORT_PROMPT

    def prefer_clblast(self):
        """In place of the probe's timing, on the device that would be chosen."""
        tuning = self.clinfer_json("tune", "--reset")["devices"][0]["file"]
        self.write(tuning, '{"version": 1, "gemm_is_faster": false, "fused_is_faster": false}')

    def command(self, *arguments):
        sampling = ["--raw", "--temp", "0", "-n", "12", "--ignore-eos", "-c", "128"]
        return ["run", "-m", self.model, "-p", self.prompt, *sampling, "--json", *arguments]

    def expected_tokens(self):
        return json.loads(self.clinfer(*self.command("--platform", "cpu")).stdout)["tokens"]

    def answer(self, *arguments, says=(), env=None):
        """Check the answer and stderr, and return the report on the backend."""
        result = self.clinfer(*self.command(*arguments), env=env)
        reply = json.loads(result.stdout)
        self.assertEqual(reply["tokens"], self.expected_tokens(), result.stderr)
        for words in says:
            self.assertIn(words, result.stderr)
        return {**reply["backend"], "stderr": result.stderr}

    def assert_on_device(self, platform, *arguments, **options):
        report = self.answer(*arguments, **options)
        self.assertEqual(
            (report["platform"], report["cpu_ops"], report["fallbacks"]), (platform, 0, [])
        )
        return report

    def assert_falls_back(self, *arguments, says, env=None):
        """The fault costs no answer, and either way of forbidding fallback makes it status 3."""
        report = self.answer(*arguments, says=says, env=env)
        self.assertTrue(report["fallbacks"], report)
        policy = self.write("fail.yaml", "fallback: fail")
        for forbid in (["--no-cpu-fallback"], ["--policy", policy]):
            refused = self.clinfer(*self.command(*arguments, *forbid), env=env, status=3)
            self.assertIn(says[-1], refused.stderr)
        return report
