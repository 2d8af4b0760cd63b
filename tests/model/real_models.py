"""Downloaded models give transformers' logits and greedy tokens, on the CPU and on PoCL."""

import json
from pathlib import Path

from harness import main
from logits_case import LogitsCase, relative_error

REFERENCE = json.loads(Path(__file__).with_name("real_reference.json").read_text())


class RealModels(LogitsCase):
    def check(self, name, expected):
        model = self.clinfer("pull", f"hf:{name}").stdout.strip()
        prompt, tokens = expected["prompt_tokens"], expected["tokens"]
        rows, _ = self.logits(model, prompt + tokens[:-1], len(prompt), expected["stride"])
        for actual, key in ((rows[0], "first_logits"), (rows[-1], "last_logits")):
            error = relative_error(actual, expected[key])
            print(f"{self.env['CLINFER_PLATFORM']}: {name} {key}: {error:.1e}")
            self.assertLess(error, 1e-3)

        flags = ["-n", len(tokens), "--temp", 0, *(["--raw"] if expected["raw"] else [])]
        answer = self.clinfer_json("run", "-m", model, "-p", expected["prompt"], *flags)
        self.assertEqual(answer["prompt_tokens"], prompt)
        self.assertEqual(answer["tokens"], tokens)
        self.assert_ran_there(answer["backend"])
        if answer["backend"]["platform"] != "cpu":
            self.assertGreater(answer["backend"]["clblast_calls"], 0)

    def check_all(self, platform):
        self.use_platform(platform)
        for name, expected in REFERENCE.items():
            with self.subTest(name):
                self.check(name, expected)

    def test_cpu(self):
        self.check_all("cpu")

    def test_pocl(self):
        self.check_all("pocl")


if __name__ == "__main__":
    main()
