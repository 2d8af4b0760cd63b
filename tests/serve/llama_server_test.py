"""The routes of llama.cpp's server."""

from harness import main
from server_case import MODEL, ServerCase
from tiny_encoders import write_encoder
from tiny_model import CHAT_TEMPLATE, vocabulary_keys, write_tiny_llama

GREEDY = {"temperature": 0, "n_predict": 12}
MARKS = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|file_sep|>"]


class Routes(ServerCase):
    def test_completion(self):
        server = self.serve()
        expected = self.run_alone("Hello", "--raw", "-n", 12)
        body = {"prompt": "Hello", **GREEDY, "n_keep": 5, "dry_base": 1.75}
        reply = server.ask("/completion", {**body, "return_tokens": True, "n_probs": 2})
        self.assertEqual(
            (reply["content"], reply["tokens"]), (expected["text"], expected["tokens"])
        )
        self.assertEqual((reply["stop_type"], reply["tokens_predicted"]), ("limit", 12))
        self.assertEqual(reply["timings"]["prompt_n"], len(expected["prompt_tokens"]))
        tops = [entry["top_logprobs"][0]["id"] for entry in reply["completion_probabilities"]]
        self.assertEqual(tops, expected["tokens"])

        events = server.ask("/completion", {**body, "stream": True})
        self.assertEqual("".join(event["content"] for event in events), expected["text"])
        self.assertEqual([event["stop"] for event in events], [False] * 12 + [True])
        prompts = [[1, "Hello"], expected["prompt_tokens"], "Hello"]
        replies = server.ask("/completion", {**body, "prompt": prompts})
        self.assertEqual([r["tokens_evaluated"] for r in replies], [len(prompts[1])] * 3)

        chosen = {"response_fields": ["content", "stopping_word", "timings/predicted_n", "none"]}
        stopped = {"grammar": 'root ::= "{[]}"', "stop": ["x", "]"]}
        reply = server.ask("/completion", {**body, **chosen, **stopped})
        self.assertEqual(reply, {"content": "{[", "stopping_word": "]", "timings/predicted_n": 3})
        self.assertEqual(server.ask("/completion", {**body, "n_predict": 0})["content"], "")
        settings = server.ask("/completion", {**body, "samplers": ["top_p", "temperature"]})
        self.assertEqual(settings["generation_settings"]["top_k"], 0)
        for name, value in {
            "mirostat": 2,
            "samplers": ["temperature", "top_k"],
            "prompt": 1,
        }.items():
            error = server.ask("/completion", {**body, name: value}, status=400)["error"]
            self.assertEqual(error["param"], name)

    def test_infill(self):
        keys = vocabulary_keys()
        keys["tokenizer.ggml.tokens"][-4:], keys["tokenizer.ggml.token_type"][-4:] = MARKS, [3] * 4
        server = self.serve("-c", 64, model=write_tiny_llama(self.folder / "coder.gguf", keys=keys))

        def expect(prompt, **request):
            spelled = server.ask("/completion", {"prompt": prompt, "n_probs": 1, **GREEDY})
            filled = server.ask("/infill", {"n_probs": 1, **GREEDY, **request})
            self.assertEqual(filled["tokens_evaluated"], spelled["tokens_evaluated"])
            firsts = [
                reply["completion_probabilities"][0]["logprob"] for reply in (filled, spelled)
            ]
            self.assertAlmostEqual(*firsts, places=3)
            return filled["content"]

        core = "<|fim_prefix|>a<|fim_suffix|>b<|fim_middle|>"
        text = expect(core, input_prefix="a", input_suffix="b")
        self.assertEqual(server.complete("a", suffix="b", max_tokens=12), text)
        body = {"prompt": "a", "suffix": "b", "options": {"temperature": 0, "num_predict": 12}}
        self.assertEqual(server.ask("/api/generate", {**body, "stream": False})["response"], text)
        shown = server.ask("/api/show", {"model": "coder.gguf"})
        self.assertIn("insert", shown["capabilities"])
        self.assertIn("{}{{{{ .Prompt }}}}{}{{{{ .Suffix }}}}{}".format(*MARKS), shown["template"])
        extra = [{"filename": "f", "text": "c"}]
        spelled = [1, "<|file_sep|>f", "\n", "c<|file_sep|>current", "\n", core]
        expect(spelled, input_prefix="a", input_suffix="b", input_extra=extra)
        # Of 52 tokens, the marks take 4, and the suffix a quarter of the rest.
        cut = f"<|fim_prefix|>{'a ' * 35}a<|fim_suffix|>{'b ' * 11}b<|fim_middle|>"
        expect(cut, input_prefix="c " * 99 + "a " * 99 + "a", input_suffix="b " * 20 + "c " * 99)
        ended = server.ask("/infill", {"input_prefix": "a", "logit_bias": [[383, 99]]})
        self.assertEqual((ended["content"], ended["tokens_predicted"]), ("", 1))
        error = self.serve().ask("/infill", {"input_prefix": "a"}, status=400)["error"]
        self.assertIn("filling in the middle", error["message"])

    def test_aliases(self):
        server = self.serve("--embed-model", write_encoder(self.folder / "bert", "bert"))
        self.assertEqual(server.ask("/models"), server.ask("/v1/models"))
        self.assertEqual(server.ask("/v1/health"), {"status": "ok"})
        chat = {"messages": [{"role": "user", "content": "a"}], "temperature": 0, "max_tokens": 4}
        short, full = (server.ask(start + "/chat/completions", chat) for start in ("", "/v1"))
        self.assertEqual(short["choices"], full["choices"])
        texts = ["a", "b c"]
        data = server.ask("/v1/embeddings", {"input": texts})["data"]
        for path, field in ("/embedding", "content"), ("/embeddings", "input"):
            replies = server.ask(path, {field: texts})
            self.assertEqual([reply["index"] for reply in replies], [0, 1])
            for reply, expected in zip(replies, data):
                (vector,) = reply["embedding"]
                for value, other in zip(vector, expected["embedding"], strict=True):
                    self.assertAlmostEqual(value, other, places=6)

    def test_tokens(self):
        server, text = self.serve(), "a ß世<|im_end|>"
        ids = self.clinfer_json("tokenize", "-m", MODEL, "-p", text)
        self.assertEqual(server.ask("/tokenize", {"content": text}), {"tokens": ids[1:]})
        self.assertEqual(
            server.ask("/tokenize", {"content": text, "add_special": True})["tokens"], ids
        )
        tokens = server.ask("/tokenize", {"content": text, "with_pieces": True})["tokens"]
        pieces = [" a", " ", [0xC3], [0x9F], "世", "<|im_end|>"]
        self.assertEqual([token["piece"] for token in tokens], pieces)
        self.assertNotIn(
            4, server.ask("/tokenize", {"content": text, "parse_special": False})["tokens"]
        )
        self.assertEqual(server.ask("/detokenize", {"tokens": ids[1:]}), {"content": " " + text})
        server.ask("/detokenize", {"tokens": [384]}, status=400)
        server.ask("/tokenize", {"content": "a" * (2**20 + 1)}, status=400)

        tokens = server.ask("/tokenize", {"inputs": text})
        self.assertEqual([token["id"] for token in tokens], ids)
        self.assertEqual(
            [text[t["start"] : t["stop"]] for t in tokens], ["", "a", " ", "ß", "", *pieces[4:]]
        )
        server.ask("/tokenize", {"inputs": 1}, status=422)

    def test_props_and_access(self):
        server = self.serve("-c", 64, "-np", 2, "--api-key-file", self.write("keys", "secret"))
        key = {"Authorization": "Bearer secret"}
        props = server.ask("/props", headers=key)
        self.assertEqual(
            (props["default_generation_settings"]["n_ctx"], props["total_slots"]), (64, 2)
        )
        self.assertEqual(props["chat_template"], CHAT_TEMPLATE)
        self.assertNotIn(str(MODEL.parent), str(props))
        for path in "/completion", "/infill", "/tokenize", "/detokenize", "/props":
            body = None if path == "/props" else {}
            server.ask(path, body, status=401)
            server.ask(path, body, {**key, "Origin": "http://example.org"}, status=403)


if __name__ == "__main__":
    main()
