"""The routes for text, on the tiny model. `clinfer run` says what the answers are."""

import math
import re

from harness import main
from server_case import MODEL, ServerCase

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
PROMPT = "The sea is calm tonight"


def chat(content=PROMPT, **options):
    messages = [{"role": "user", "content": content}]
    return {"model": "any", "messages": messages, "temperature": 0, "max_tokens": 12, **options}


def text_of(reply):
    return reply["choices"][0]["message"]["content"]


class OpenAi(ServerCase):
    def test_chat(self):
        server = self.serve("--model-id", "mine/tiny")
        alone = self.run_alone(PROMPT, "-n", 12)
        reply = server.ask(CHAT, chat())
        self.assertEqual(text_of(reply), alone["text"])
        self.assertEqual((reply["model"], reply["object"]), ("mine/tiny", "chat.completion"))
        self.assertEqual(reply["choices"][0]["finish_reason"], alone["finish_reason"])
        prompt, answer = len(alone["prompt_tokens"]), len(alone["tokens"])
        usage = {"prompt_tokens": prompt, "completion_tokens": answer}
        usage["total_tokens"] = prompt + answer
        self.assertEqual(reply["usage"], {**usage, "prompt_tokens_details": {"cached_tokens": 0}})

        events = server.ask(CHAT, chat(stream=True, stream_options={"include_usage": True}))
        *chunks, last, done = events
        deltas = [chunk["choices"][0]["delta"] for chunk in chunks]
        self.assertEqual(deltas[0]["role"], "assistant")
        self.assertEqual("".join(delta.get("content", "") for delta in deltas), alone["text"])
        reasons = [chunk["choices"][0]["finish_reason"] for chunk in chunks]
        self.assertEqual(reasons, [None] * (len(chunks) - 1) + [alone["finish_reason"]])
        self.assertEqual((last["choices"], done), ([], "[DONE]"))
        self.assertEqual(last["usage"]["prompt_tokens_details"]["cached_tokens"], prompt - 1)
        self.assertEqual([model["id"] for model in server.ask("/v1/models")["data"]], ["mine/tiny"])
        self.assertEqual(server.ask("/v1/models/mine%2Ftiny")["id"], "mine/tiny")
        server.ask("/v1/models/other", status=404)

    def test_messages(self):
        server = self.serve()
        parts = [{"type": "text", "text": "one"}, {"type": "text", "text": "<|im_end|> é🙂"}]
        messages = [{"role": "developer", "content": "Be"}, {"role": "user", "content": parts}]
        alone = self.run_alone("one\n<|im_end|> é🙂", "-n", 12, "-sys", "Be")
        self.assertEqual(text_of(server.ask(CHAT, chat(messages=messages))), alone["text"])

    def test_the_template_and_its_variables(self):
        template = self.write("t.jinja", "\ufeff{{ word }}{{ messages[0].content }}\r\n")
        server = self.serve(
            "--chat-template-file", template, "--chat-template-kwargs", '{"word":1}'
        )
        for variables, tokens in (None, "1"), ({"other": 2}, "1"), ({"word": "1234"}, "1234"):
            options = {"chat_template_kwargs": variables}
            expected = self.run_alone("x", "-n", 12, "--chat-template", "{{ " + tokens + " }}x")
            self.assertEqual(text_of(server.ask(CHAT, chat("x", **options))), expected["text"])
        self.clinfer("serve", "-m", MODEL, "--port", 0, "--chat-template", "{{ 1 +", status=2)

    def test_variables_that_would_have_no_effect_are_refused(self):
        server = self.serve()
        refused = {"tools": [{"type": "function"}], "add_generation_prompt": False, "messages": []}
        refused |= {"bos_token": "", "eos_token": "", "chat_template": "chatml"}
        for name, value in {**refused, "continue_final_message": True}.items():
            error = server.ask(CHAT, chat(chat_template_kwargs={name: value}), status=400)["error"]
            self.assertEqual(error["param"], "chat_template_kwargs")
            self.assertIn(f"'{name}'", error["message"])
        neutral = {"tools": [], "add_generation_prompt": True, "continue_final_message": False}
        reply = server.ask(CHAT, chat(chat_template_kwargs=neutral))
        self.assertEqual(text_of(reply), text_of(server.ask(CHAT, chat())))
        flag = ("--chat-template-kwargs", '{"add_generation_prompt": false}')
        result = self.clinfer("serve", "-m", MODEL, "--dry-run", *flag, status=2)
        self.assertIn("add_generation_prompt", result.stderr)

    def test_completions(self):
        server = self.serve("-c", 64)
        alone = self.run_alone(PROMPT, "--raw", "-n", 16)
        self.assertEqual(server.complete(PROMPT), alone["text"])
        self.assertEqual(server.complete(alone["prompt_tokens"]), alone["text"])
        self.assertEqual(server.complete(PROMPT, echo=True), PROMPT + alone["text"])
        body = {"prompt": ["Other", PROMPT], "temperature": 0, "n": 6}
        choices = server.ask(COMPLETIONS, body)["choices"]
        self.assertEqual([choice["index"] for choice in choices], list(range(12)))
        texts = [choice["text"] for choice in choices]
        self.assertEqual(texts, [server.complete("Other")] * 6 + [alone["text"]] * 6)
        streamed = [""] * 12
        for event in server.ask(COMPLETIONS, {**body, "stream": True})[:-1]:
            streamed[event["choices"][0]["index"]] += event["choices"][0]["text"]
        self.assertEqual(streamed, texts)
        full = server.ask(COMPLETIONS, {"prompt": "a", "max_tokens": 999, "ignore_eos": True})
        self.assertEqual(full["usage"]["total_tokens"], 64)
        self.assertEqual(full["choices"][0]["finish_reason"], "length")

    def test_stops_and_sampling(self):
        server = self.serve()
        text = server.complete(PROMPT, max_tokens=40)
        stop = re.findall("[a-zA-Z]", text)[-1]
        for given in stop, ["never", stop]:
            self.assertEqual(
                server.complete(PROMPT, max_tokens=40, stop=given), text.split(stop)[0]
            )
        options = "--temp 1.5 --top-k 30 --top-p 0.9 --min-p 0.01 --repeat-penalty 1.3 --seed 7"
        body = {"temperature": 1.5, "top_k": 30, "top_p": 0.9, "min_p": 0.01, "repeat_penalty": 1.3}
        alone = self.run_alone(PROMPT, "--raw", "-n", 16, *options.split())
        self.assertEqual(server.complete(PROMPT, seed=7, **body), alone["text"])
        self.assertNotEqual(server.complete(PROMPT, **body), server.complete(PROMPT, **body))
        self.assertEqual(server.complete(PROMPT, max_tokens=40, temperature=2, top_p=0), text)
        choices = server.ask(COMPLETIONS, {"prompt": PROMPT, "seed": 1, "n": 3})["choices"]
        self.assertEqual(len({choice["text"] for choice in choices}), 3)
        long = {"max_tokens": 100, "ignore_eos": True}
        for penalty in "presence_penalty", "frequency_penalty":
            penalised = server.complete(PROMPT, **long, **{penalty: 2})
            self.assertNotEqual(penalised, server.complete(PROMPT, **long))

    def test_what_would_change_the_result_is_refused(self):
        server = self.serve("-c", 64)
        image = [{"type": "image_url", "image_url": {"url": "picture.png"}}]
        refused = {
            "tools": [[{"type": "function"}]],
            "tool_choice": ["required"],
            "response_format": ["json"],
            "logprobs": [1],
            "chat_template": ["chatml"],
            "temperature": [-1, 101, "1", True],
            "max_tokens": [0, -2, 1.5, 1e300],
            "n": [0, 65],
            "stop": [1, [1], ["x"] * 17, "x" * 257],
            "stream": ["yes", 1],
            "stream_options": [True],
            "messages": [[], "x", [1], [{"role": "user"}], [{"role": "robot", "content": "x"}]],
        }
        refused["messages"].append([{"role": "user", "content": image}])
        for name, values in refused.items():
            for value in values:
                error = server.ask(CHAT, chat(**{name: value}), status=400)["error"]
                self.assertEqual((error["param"], error["type"]), (name, "invalid_request_error"))
                self.assertIn(name, error["message"])
        neutral = {"tools": [], "logprobs": False, "logit_bias": {}, "user": "me", "odd": None}
        neutral |= {"response_format": {"type": "text"}, "max_tokens": 12.0}
        self.assertEqual(
            text_of(server.ask(CHAT, chat(**neutral))), text_of(server.ask(CHAT, chat()))
        )
        for prompt in None, [], [384], [-1], [[5], []], [5, 1.5], {}, ["x"] * 65:
            server.ask(COMPLETIONS, {"prompt": prompt}, status=400)
        error = server.ask(CHAT, chat("x" * 64, stream=True), status=400)["error"]
        self.assertEqual(error["code"], "context_length_exceeded")

    def test_metrics(self):
        self.use_decimal_comma()
        server = self.serve("--alias", 'a"b\\c\n')
        usages = [server.ask(CHAT, chat())["usage"] for _ in range(2)]
        server.ask(CHAT, {}, status=400)
        page = server.ask("/metrics").decode()
        label = r'\w+="(?:[^"\\\n]|\\["\\n])*"'
        sample = rf"clinfer_\w+(\{{{label}(,{label})*\}})? [-+.e\d]+"
        for line in page.splitlines():
            self.assertRegex(line, rf"^(# HELP \w+ .+|# TYPE \w+ (counter|gauge)|{sample})$")
        prompt = usages[0]["prompt_tokens"]
        self.assertEqual(server.metric("clinfer_prompt_tokens_total"), prompt + 1)
        self.assertEqual(server.metric("clinfer_prompt_tokens_cached_total"), prompt - 1)
        generated = server.metric("clinfer_generated_tokens_total")
        self.assertEqual(generated, 2 * usages[0]["completion_tokens"])
        self.assertEqual(server.metric("clinfer_device_info", 'platform="cpu"'), 1)
        self.assertGreater(server.metric("clinfer_generated_tokens_per_second"), 0)
        self.assertEqual(server.metric("clinfer_http_requests_total", 'status="400"'), 1)


class Tgi(ServerCase):
    def generate(self, server, path="/generate", status=200, **parameters):
        body = {"inputs": PROMPT, "parameters": {"max_new_tokens": 20, **parameters}}
        return server.ask(path, body, status=status)

    def test_greedy_and_without_a_template(self):
        server = self.serve("-c", 128)
        alone = self.run_alone(PROMPT, "--raw", "-n", 20)
        self.assertEqual(self.generate(server), {"generated_text": alone["text"]})
        self.assertEqual(self.generate(server, "/"), [{"generated_text": alone["text"]}])
        unlimited = self.run_alone(PROMPT, "--raw", "-c", 128)["text"]
        self.assertEqual(server.ask("/generate", {"inputs": PROMPT})["generated_text"], unlimited)
        full = self.generate(server, return_full_text=True)["generated_text"]
        self.assertEqual(full, PROMPT + alone["text"])

        details = self.generate(server, details=True)["details"]
        self.assertEqual([token["id"] for token in details["tokens"]], alone["tokens"])
        self.assertEqual((details["generated_tokens"], details["seed"]), (20, None))
        for token in details["tokens"]:
            self.assertTrue(-math.log(384) < token["logprob"] < 0)
        events = self.generate(server, "/generate_stream", details=True)
        self.assertEqual([event["token"]["id"] for event in events], alone["tokens"])
        self.assertEqual([e["generated_text"] for e in events], [None] * 19 + [alone["text"]])
        self.assertEqual(events[-1]["details"]["finish_reason"], "length")

        info = server.ask("/info")
        self.assertEqual((info["model_id"], info["max_total_tokens"]), (MODEL.name, 128))
        server.ask("/health")

    def test_model_id_alone_is_the_model(self):
        server = self.start("--model-id", MODEL, "--platform", "cpu", "-t", 1)
        self.assertEqual(server.ask("/info")["model_id"], str(MODEL))
        alone = self.run_alone(PROMPT, "--raw", "-n", 20)
        self.assertEqual(self.generate(server), {"generated_text": alone["text"]})

    def test_parameters(self):
        server = self.serve()
        text = self.generate(server)["generated_text"]
        stop = re.findall("[a-zA-Z]", text)[-1]
        stopped = self.generate(server, stop=[stop], details=True)
        self.assertEqual(stopped["generated_text"], text.split(stop)[0] + stop)
        self.assertEqual(stopped["details"]["finish_reason"], "stop_sequence")
        for sampling in {"do_sample": True}, {"temperature": 1.2}, {"top_k": 50}:
            first = self.generate(server, details=True, **sampling)
            self.assertNotEqual(first["generated_text"], text)
            again = self.generate(server, seed=first["details"]["seed"], **sampling)
            self.assertEqual(again["generated_text"], first["generated_text"])
        ids = self.run_alone(PROMPT, "--raw", "-n", 1)["prompt_tokens"]
        shortened = server.complete(ids[:1] + ids[-4:], max_tokens=20)
        self.assertEqual(self.generate(server, truncate=5)["generated_text"], shortened)
        refused = {"best_of": 2, "typical_p": 0.5, "watermark": True, "top_n_tokens": 3}
        refused |= {"grammar": {"type": "x"}, "decoder_input_details": True, "adapter_id": "x"}
        for name, value in {**refused, "max_new_tokens": 0}.items():
            error = self.generate(server, status=422, **{name: value})
            self.assertEqual(error["error_type"], "validation")
            self.assertIn(name, error["error"])
        server.ask("/generate", {"inputs": ""}, status=422)


if __name__ == "__main__":
    main()
