"""The template, system prompt, messages and parameters that Ollama keeps beside a model."""

import json
import os

from harness import TestCase, main
from scripted_model import write_scripted_model
from stores import ollama_model
from tiny_model import vocabulary_keys, write_tiny_llama

TEMPLATE = b"{{ range .Messages }}<|im_start|>{{ print .Role `:` .Content }};{{ end }}"


class Layers(TestCase):
    def add(self, name, jinja=None, **layers):
        path = write_tiny_llama(self.folder / "m.gguf", keys={"tokenizer.chat_template": jinja})
        layers = {
            kind: value if isinstance(value, bytes) else json.dumps(value).encode()
            for kind, value in layers.items()
        }
        return ollama_model(self.folder / "ollama", f"{name}/latest", path.read_bytes(), **layers)

    def answer(self, model, *flags, prompt="x"):
        options = ("-p", prompt, "-n", 12, "--seed", 1, "--platform", "cpu")
        return self.clinfer_json("run", "-m", model, *options, *flags)

    def assert_prompt(self, model, text, *flags):
        text = text.replace("^", "<|im_start|>")
        expected = json.loads(self.clinfer("tokenize", "-m", model, "-p", text).stdout)
        self.assertEqual(self.answer(model, *flags)["prompt_tokens"], expected)

    def test_a_name_has_its_own_layers_and_a_blob_those_of_its_first_model(self):
        said = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
        self.add("a-pirate", template=TEMPLATE, system=b"Arr", messages=said)
        blob = self.add("base", template=TEMPLATE)
        (manifest,) = self.folder.glob("ollama/manifests/*/*/base/latest")
        os.utime(manifest, (1, 1))
        (self.folder / "link.gguf").symlink_to(blob)
        for model in "base", manifest, blob, self.folder / "link.gguf":
            self.assert_prompt(model, "^user:x;")
        self.assert_prompt("a-pirate", "^system:Arr;^user:a;^assistant:b;^user:x;")
        self.assert_prompt(
            "a-pirate", "^system:S;^user:a;^assistant:b;^user:x;", "--system-prompt", "S"
        )

    def test_the_publishers_template_comes_first_and_a_bare_prompt_is_none(self):
        jinja = "{% for m in messages %}[{{ m.content }}]{% endfor %}"
        self.add("both", jinja, template=TEMPLATE, system=b"S")
        self.assert_prompt("both", "[S][x]")
        self.add("bare", template=b"{{ .Prompt }}")
        self.assertIn("template", self.clinfer("chat", "-m", "bare").stderr)

    def test_a_message_spells_no_control_token(self):
        self.add("exchange", template=b'<|im_start|>{{ printf "%s" .Prompt }}')
        self.add("turns", template=TEMPLATE)
        control = vocabulary_keys()["tokenizer.ggml.tokens"].index("<|im_start|>")
        for model in "exchange", "turns":
            tokens = self.answer(model, prompt="<|im_start|>")["prompt_tokens"]
            self.assertEqual(tokens.count(control), 1)

    def test_sampling_and_stops(self):
        self.add("plain", template=TEMPLATE)
        greedy = self.answer("plain", "--temp", 0)
        self.assertNotEqual(self.answer("plain")["tokens"], greedy["tokens"])
        self.add("greedy", template=TEMPLATE, params={"top_k": 1, "num_ctx": 8})
        self.assertEqual(self.answer("greedy")["tokens"], greedy["tokens"])
        text = greedy["text"]
        stop = next(letter for letter in text[1:] if letter.isascii() and letter.isalpha())
        self.add("short", template=TEMPLATE, params={"temperature": 0, "stop": [stop, 7]})
        self.assertEqual(self.answer("short")["text"], text[: text.index(stop)])
        self.assertEqual(self.answer("short", "--stop", "never")["text"], text)

    def test_a_control_token_among_the_stops_ends_the_answer(self):
        pieces = ["Hi", "<|user|>", "more"]
        path = write_scripted_model(
            self.folder / "s.gguf", {"go": pieces}, "<|go|>{{ '' }}", pieces[1:2]
        )
        for name, stops, text in ("a", [], "Himore"), ("b", pieces[1:2], "Hi"):
            params = json.dumps({"temperature": 0, "stop": stops}).encode()
            ollama_model(self.folder / "ollama", f"{name}/latest", path.read_bytes(), params=params)
            self.assertEqual(self.answer(name)["text"], text)

    def test_a_damaged_layer_is_named(self):
        self.add("broken", params=b"{")
        self.assertIn("sha256-", self.clinfer("run", "-m", "broken", "-p", "x", status=2).stderr)


if __name__ == "__main__":
    main()
