"""The chat template, the end tokens and the RoPE base are found wherever a model declares them."""

import json

import families
from harness import TestCase, main
from tiny_model import write_tiny_llama

GREEDY = ["-p", "x", "-n", 6, "--temp", 0, "--platform", "cpu"]


class Declarations(TestCase):
    def setUp(self):
        super().setUp()
        self.config = families.FAMILIES["llama2"]
        families.write_folder(self.folder, self.config, families.folder_tensors(self.config))

    def answer(self, model, *flags):
        return self.clinfer_json("run", "-m", model, *GREEDY, *flags)

    def assert_prompt(self, text):
        expected = json.loads(self.clinfer("tokenize", "-m", self.folder, "-p", text).stdout)
        self.assertEqual(self.answer(self.folder)["prompt_tokens"], expected)

    def test_each_place_for_a_template_overrides_the_one_before(self):
        message = "{{ messages[0].content }}"
        self.write("chat_template.json", json.dumps({"chat_template": "A" + message}))
        self.assert_prompt("Ax")
        self.write("tokenizer_config.json", json.dumps({"chat_template": "B" + message}))
        self.assert_prompt("Bx")
        self.write("chat_template.jinja", f"\ufeffC{message}\r\n")
        self.assert_prompt("Cx")

    def test_scaling_added_by_hand_keeps_the_base(self):
        def perplexity(**keys):
            plain = {key: value for key, value in self.config.items() if "rope" not in key}
            scaling = {"rope_scaling": {"rope_type": "linear", "factor": 2.0}}
            self.write("config.json", json.dumps(plain | scaling | keys))
            text = self.write("text", "one two three four " * 8)
            options = ("-m", self.folder, "-f", text, "-c", 16, "--platform", "cpu")
            return self.clinfer_json("perplexity", *options)["perplexity"]

        expected = perplexity(rope_theta=500.0)
        self.assertNotEqual(perplexity(), expected)
        saved = {"rope_type": "default", "rope_theta": 500.0}
        self.assertEqual(perplexity(rope_parameters=saved), expected)

    def test_a_stray_key_of_old_converters_changes_nothing(self):
        path = self.folder / "m.gguf"
        expected = self.answer(write_tiny_llama(path))["tokens"]
        write_tiny_llama(path, keys={"llama.use_parallel_residual": True})
        self.assertEqual(self.answer(path)["tokens"], expected)

    def assert_stops(self, model, declare):
        tokens = self.answer(model, "--raw")["tokens"]
        self.assertEqual(len(tokens), 6)
        declare(tokens[3])
        answer = self.answer(model, "--raw")
        self.assertEqual(answer["finish_reason"], "stop")
        self.assertEqual(answer["tokens"], tokens[: tokens.index(tokens[3]) + 1])

    def test_end_tokens_in_json_files(self):
        for name, rest in (("generation_config.json", {}), ("config.json", self.config)):

            def declare(token, name=name, rest=rest):
                self.write(name, json.dumps(rest | {"eos_token_id": [2, token]}))

            self.assert_stops(self.folder, declare)
            declare(2)

    def test_end_tokens_in_gguf_keys(self):
        for kind in ("eos", "eot", "eom"):
            path, key = self.folder / "m.gguf", f"tokenizer.ggml.{kind}_token_id"

            def declare(token, path=path, key=key):
                write_tiny_llama(path, keys={key: token})

            self.assert_stops(write_tiny_llama(path), declare)


if __name__ == "__main__":
    main()
