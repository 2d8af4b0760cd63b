"""Formats, biases and log-probabilities, in each API and in `run`."""

import json
import math

from any_jsonschema import is_valid
from harness import main
from seeded_schemas import seeded_schema
from server_case import MODEL, ServerCase

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
HELLO = [{"role": "user", "content": "Hello"}]
SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string", "maxLength": 6}, "age": {"enum": [7, 8]}},
    "required": ["name", "age"],
}
FIRST_BYTE = 5  # the id of byte 0
# A model with random weights needs a push to close what it has opened.
CLOSERS = {FIRST_BYTE + ord(byte): 4 for byte in '"]}@.'}


class Formats(ServerCase):
    def test_seeded_schemas(self):
        server, ended = self.serve(), 0
        for seed in range(200):
            schema, _ = seeded_schema(seed)
            body = {"messages": HELLO, "seed": seed, "max_tokens": 500, "logit_bias": CLOSERS}
            body["response_format"] = {"type": "json_schema", "json_schema": {"schema": schema}}
            [choice] = server.ask(CHAT, body)["choices"]
            if choice["finish_reason"] == "stop":
                self.assertTrue(is_valid(json.loads(choice["message"]["content"]), schema), seed)
                ended += 1
        self.assertGreater(ended, 180)

    def test_each_api(self):
        server = self.serve()
        typed, chat = {"type": "json_schema", "schema": SCHEMA}, {"messages": HELLO}
        tgi = {"inputs": "a", "parameters": {"grammar": {"type": "json", "value": SCHEMA}}}
        for path, body, *keys in [
            (CHAT, {**chat, "json_schema": SCHEMA}, "choices", 0, "message", "content"),
            (
                COMPLETIONS,
                {
                    "prompt": "a",
                    "max_tokens": -1,
                    "n": 2,
                    "response_format": typed | {"type": "json_object"},
                },
                "choices",
                1,
                "text",
            ),
            (
                "/v1/responses",
                {"input": "a", "text": {"format": typed}},
                "output",
                0,
                "content",
                0,
                "text",
            ),
            ("/v1/messages", {**chat, "output_config": {"format": typed}}, "content", 0, "text"),
            ("/api/chat", {**chat, "format": SCHEMA, "stream": False}, "message", "content"),
            ("/completion", {"prompt": "a", "json_schema": SCHEMA}, "content"),
            ("/generate", tgi, "generated_text"),
        ]:
            reply = server.ask(path, body)
            for key in keys:
                reply = reply[key]
            self.assertTrue(is_valid(json.loads(reply), SCHEMA), (path, reply))
        any_object = {"response_format": {"type": "json_object"}, "logit_bias": CLOSERS}
        self.assertIsInstance(json.loads(server.complete("a", max_tokens=-1, **any_object)), dict)
        tgi["parameters"]["grammar"] = {"type": "regex", "value": r"\d{3}-é"}
        self.assertRegex(server.ask("/generate", tgi)["generated_text"], r"\A\d{3}-é\Z")

    def test_a_complete_answer_is_not_cut_short(self):
        body = {"prompt": "a", "grammar": 'root ::= "{"', "max_tokens": 1}
        [choice] = self.serve().ask(COMPLETIONS, body)["choices"]
        self.assertEqual((choice["text"], choice["finish_reason"]), ("{", "stop"))

    def test_refusals(self):
        server = self.serve()
        for name, value, cause in [
            ("json_schema", {"contains": {}}, "'contains' cannot be enforced"),
            ("response_format", {"type": "json_schema"}, "no 'schema'"),
            ("response_format", {"type": "xml"}, "must have the type"),
            ("grammar", "root ::= x", "line 1, column 10"),
            ("logit_bias", {"384": 1}, "from 0 to 383"),
            ("logit_bias", [1], "a number each"),
            ("top_logprobs", 65, "from 0 to 64"),
        ]:
            error = server.ask(CHAT, {"messages": HELLO, name: value}, status=400)["error"]
            self.assertEqual(error["param"], name)
            self.assertIn(cause, error["message"])
        both = {"messages": HELLO, "json_schema": {}, "grammar": 'root ::= "a"'}
        self.assertIn("together", server.ask(CHAT, both, status=400)["error"]["message"])
        stuck = {
            "prompt": "a",
            "grammar": 'root ::= "{"',
            "logit_bias": [[FIRST_BYTE + 123, False]],
        }
        self.assertIn("no token", server.ask(COMPLETIONS, stuck, status=400)["error"]["message"])

    def test_run(self):
        path = self.write("schema.json", json.dumps(SCHEMA, indent=2).encode("utf-16"))
        for options in ("-j", json.dumps(SCHEMA)), ("-jf", path, "--raw"):
            result = self.run_alone("Hello", *options)
            self.assertTrue(is_valid(json.loads(result["text"]), SCHEMA))
            self.assertEqual(result["finish_reason"], "stop")
        path = self.write("a.gbnf", '\ufeffroot ::= "yes" |\r\n  "no"\r\n')
        command = "-m", MODEL, "--platform", "cpu", "-t", 1
        printed = self.clinfer("run", *command, "-p", "a", "--grammar-file", path).stdout
        self.assertIn(printed, ["yes\n", "no\n"])
        printed = self.clinfer(
            "chat", *command, "--grammar", 'root ::= "ok"', stdin="a\nb\n"
        ).stdout
        self.assertEqual(printed.split(), ["ok", "ok"])
        for options, cause in [
            (("-j", '{"if": {}}'), "'if' cannot be enforced"),
            (("-j", "{}", "--grammar-file", path), "only one"),
        ]:
            self.assertIn(
                cause, self.clinfer("run", *command, "-p", "a", *options, status=2).stderr
            )


class Odds(ServerCase):
    def test_logprobs_are_the_models_own(self):
        server = self.serve()
        body = {"prompt": "Hello", "max_tokens": 5, "temperature": 0, "logprobs": 3}
        columns = server.ask(COMPLETIONS, body)["choices"][0]["logprobs"]
        parameters = {"max_new_tokens": 5, "details": True}
        details = server.ask("/generate", {"inputs": "Hello", "parameters": parameters})["details"]
        for got, top, token in zip(
            columns["token_logprobs"], columns["top_logprobs"], details["tokens"], strict=True
        ):
            self.assertAlmostEqual(got, token["logprob"], places=3)
            self.assertEqual(max(top.values()), got)

        body = {"messages": HELLO, "max_tokens": 6, "seed": 1, "logprobs": True, "top_logprobs": 64}
        entries = server.ask(CHAT, body)["choices"][0]["logprobs"]["content"]
        odds = [other["logprob"] for other in entries[0]["top_logprobs"]]
        self.assertEqual((len(entries), len(odds), odds), (6, 64, sorted(odds, reverse=True)))
        self.assertLess(sum(map(math.exp, odds)), 1)
        chunks = [chunk["choices"][0] for chunk in server.ask(CHAT, {**body, "stream": True})[:-1]]
        streamed = [
            e for chunk in chunks if chunk["logprobs"] for e in chunk["logprobs"]["content"]
        ]
        self.assertEqual([e["bytes"] for e in streamed], [e["bytes"] for e in entries])

        last = entries[0]["top_logprobs"][-1]
        forced = server.ask(CHAT, {**body, "logit_bias": {last["id"]: 100}})["choices"][0]
        self.assertEqual({entry["id"] for entry in forced["logprobs"]["content"]}, {last["id"]})
        self.assertAlmostEqual(
            forced["logprobs"]["content"][0]["logprob"], last["logprob"], places=3
        )

    def test_a_reply_with_logprobs_keeps_to_its_memory(self):
        body = {"messages": HELLO, "ignore_eos": True, "top_logprobs": 64}
        reply = self.serve("--max-body", 1).ask(CHAT, body)
        self.assertEqual(reply["choices"][0]["finish_reason"], "length")
        self.assertLess(reply["usage"]["completion_tokens"], 100)

    def test_biases_take_texts_too(self):
        self.assertEqual(self.serve().complete("a", max_tokens=3, logit_bias=[["x", 99]]), " x x x")

    def test_flags_are_the_defaults(self):
        flags = "--temp", 1.5, "--top-k", 9, "--seed", 3, "--frequency-penalty", 1, "-n", 12
        server = self.serve(*flags)
        reply = server.ask(CHAT, {"messages": HELLO})["choices"][0]
        self.assertEqual(reply["message"]["content"], self.run_alone("Hello", *flags)["text"])
        own = {"messages": HELLO, "temperature": 0, "frequency_penalty": 0, "max_tokens": 20}
        reply = server.ask(CHAT, own)["choices"][0]
        self.assertEqual(reply["message"]["content"], self.run_alone("Hello", "-n", 20)["text"])
        self.assertEqual(server.ask("/props")["default_generation_settings"]["params"]["top_k"], 9)


if __name__ == "__main__":
    main()
