"""What a request gets that chooses nothing: the model's sampling, and its text kept as text."""

import json
import random
import re

from harness import main
from server_case import MODEL, ServerCase
from tiny_model import vocabulary_keys, write_tiny_llama

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
PROMPT, LENGTH, SEED = "The sea is calm tonight", 40, 7
GENERAL = {"temp": 0.8, "top-k": 40, "top-p": 0.95, "min-p": 0.05}
GENERAL |= {"repeat-penalty": 1, "repeat-last-n": 64}


def ask_chat(server, content=PROMPT, **options):
    body = {"messages": [{"role": "user", "content": content}], "max_tokens": LENGTH, **options}
    return server.ask(CHAT, body)["choices"][0]["message"]["content"]


class Sampling(ServerCase):
    def command(self, name, model, settings, *options, **keywords):
        flags = [f"--{key}={value}" for key, value in settings.items()]
        common = ("-m", model, "--platform", "cpu", "-t", 1, "-n", LENGTH, "--seed", SEED)
        return self.clinfer(name, *common, "--ignore-eos", *flags, *options, **keywords).stdout

    def answer(self, model, settings, *options):
        output = self.command("run", model, settings, "--json", "-p", PROMPT, *options)
        return json.loads(output)["text"]

    def check(self, model, recommended):
        """Everywhere, leaving the options out is the same as giving these."""
        settings, template = GENERAL | recommended, ("--chat-template", "chatml")
        raw, chatted = (
            self.answer(model, settings, "--raw"),
            self.answer(model, settings, *template),
        )
        server = self.serve(model=model)
        seeded = {"seed": SEED, "ignore_eos": True}
        self.assertEqual(ask_chat(server, **seeded), chatted)
        body = {"prompt": PROMPT, "max_tokens": LENGTH, **seeded}
        self.assertEqual(server.ask(COMPLETIONS, body)["choices"][0]["text"], raw)
        self.assertEqual(self.answer(model, {}, "--raw"), raw)
        talks = [self.command("chat", model, s, *template, stdin=PROMPT) for s in ({}, settings)]
        self.assertEqual(*talks)

        def generate(**parameters):
            parameters |= {"max_new_tokens": LENGTH, **seeded}
            return server.ask("/generate", {"inputs": PROMPT, "parameters": parameters})

        for sampled, temperature in (True, settings["temp"] or 1), (False, 0):
            expected = self.answer(model, settings | {"temp": temperature}, "--raw")
            self.assertEqual(generate(do_sample=sampled)["generated_text"], expected)
        plain = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "repeat_penalty": 1}
        flags = {name.replace("_", "-"): value for name, value in plain.items()}
        self.assertEqual(ask_chat(server, **seeded, **plain), self.answer(model, flags, *template))
        self.assertNotEqual(self.answer(model, flags, *template), chatted)
        return server

    def test_a_model_that_recommends_nothing(self):
        self.check(MODEL, {})

    def test_a_gguf_file(self):
        given = {"temp": 2.5, "top_k": 9, "top_p": 0.75, "min_p": 0.25}
        given |= {"penalty_repeat": 1.5, "penalty_last_n": 5}
        keys = {f"general.sampling.{name}": value for name, value in given.items()}
        model = write_tiny_llama(self.folder / "model.gguf", keys=keys)
        self.check(model, dict(zip(GENERAL, given.values())))

    def test_a_folder(self):
        model = self.write_family("llama2")
        given = {"temperature": 0.5, "top_k": 0, "top_p": "high", "repetition_penalty": 1.5}
        self.write("llama2/generation_config.json", json.dumps({**given, "min_p": None}))
        expected = {"temp": 0.5, "top-k": 0, "repeat-penalty": 1.5, "repeat-last-n": -1}
        self.assertIn("top_p is not a number", self.check(model, expected).log())
        self.write("llama2/generation_config.json", '{"do_sample": false, "temperature": 0.5}')
        self.check(model, {"temp": 0})


class Text(ServerCase):
    def test_tags_in_a_message(self):
        tags = ["<think>", "</think>", "<tool_call>", "[TOOL_CALLS]", "◁think▷"]
        keys = vocabulary_keys()
        keys["tokenizer.ggml.tokens"][-len(tags) :] = tags

        def write_model(name, token_type):
            keys["tokenizer.ggml.token_type"][-len(tags) :] = [token_type] * len(tags)
            return write_tiny_llama(self.folder / name, keys=keys)

        model, plain = write_model("added.gguf", 4), write_model("unused.gguf", 5)
        text = "a" + "b".join(tags)
        expected = self.run_alone(text, "-n", 1, "-sys", text, model=plain)["prompt_tokens"]
        alone = self.run_alone(text, "-n", LENGTH, "-sys", text, model=model)
        self.assertEqual(alone["prompt_tokens"], expected)
        server = self.serve(model=model)
        messages = [{"role": role, "content": text} for role in ("system", "user")]
        self.assertEqual(ask_chat(server, messages=messages, temperature=0), alone["text"])
        arguments = ("-m", model, "--platform", "cpu", "-n", 1, "-sys", text, "-v")
        talk = self.clinfer("chat", *arguments, stdin=text)
        self.assertIn(f"prompt: {len(expected)} tokens", talk.stderr)

        def tokenize(model, *options):
            return self.clinfer_json("tokenize", "-m", model, "-p", text, *options)

        self.assertEqual(tokenize(model, "--no-parse-special"), tokenize(plain))
        self.assertLessEqual(set(range(384 - len(tags), 384)), set(tokenize(model)))

    def test_lone_surrogates(self):
        server = self.serve()
        for sent, meant in (
            ("a\ud83d", "a\ufffd"),
            ("\ude42\ud83d\U0001f642\ud83dx", "\ufffd\ufffd\U0001f642\ufffdx"),
            ("\\ud83d", "\\ud83d"),
        ):
            expected = self.run_alone(meant, "-n", LENGTH)["text"]
            self.assertEqual(ask_chat(server, sent, temperature=0), expected)
            self.assertTrue(server.complete(sent, echo=True).startswith(meant))
        generator = random.Random(1)
        for _ in range(40):
            sent = "".join(
                generator.choices(["\ud83d", "\ude42", "\\", '"', "ud83d", "[", "é"], k=20)
            )
            meant = re.sub("[\ud800-\udfff]", "\ufffd", json.loads(json.dumps(sent)))
            self.assertTrue(server.complete(sent, echo=True, max_tokens=1).startswith(meant))


if __name__ == "__main__":
    main()
