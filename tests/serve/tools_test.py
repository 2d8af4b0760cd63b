"""Tools and reasoning in each API, on the wire. agents_test.py has the real clients."""

import json
import math

from harness import main
from scripted_model import write_scripted_model
from server_case import ServerCase
from tiny_encoders import write_encoder
from weather_model import CALLS, FUNCTION, PREAMBLE, REASONING, SCHEMA, TOOL, write_weather_model

CHAT, RESPONSES, MESSAGES, OLLAMA = (
    "/v1/chat/completions",
    "/v1/responses",
    "/v1/messages",
    "/api/chat",
)
MUSING, GREETING = ("Hmm.", "Hello there!"), (None, "Hi you.")


def chat(text="Hi", **more):
    return {"messages": [{"role": "user", "content": text}], **more}


def texts(reply):
    message = reply["choices"][0]["message"]
    return message.get("reasoning_content"), message["content"]


class Tools(ServerCase):
    def setUp(self):
        super().setUp()
        self.model = write_weather_model(self.folder)

    def serve(self, *options):
        return super().serve(*options, model=self.model)

    def test_the_choice_of_tool(self):
        server = self.serve()

        def calls(**options):
            choices = server.ask(CHAT, chat(tools=[TOOL], **options))["choices"]
            return [call for choice in choices for call in choice["message"].get("tool_calls", [])]

        twice = calls(n=2, stop="\nnever")
        self.assertEqual([json.loads(call["function"]["arguments"]) for call in twice], CALLS * 2)
        self.assertEqual(len({call["id"] for call in twice + calls()}), 6)
        self.assertEqual(len(calls(parallel_tool_calls=False)), 1)
        self.assertEqual(texts(server.ask(CHAT, chat(tools=[TOOL], tool_choice="none"))), MUSING)
        cut = server.ask(CHAT, chat(tools=[TOOL], max_tokens=11))
        self.assertEqual(cut["choices"][0]["finish_reason"], "length")
        self.assertEqual(texts(cut)[1], PREAMBLE + '\n[TOOL_CALLS]weather[ARGS]{"city": "Zür')

    def test_a_required_call_is_valid_even_from_noise(self):
        server = ServerCase.serve(self)
        schema = {"properties": {"on": {"type": "boolean"}}, "required": ["on"]}
        functions = [{"name": name, "parameters": schema} for name in ("lamp", "fan")]
        tools = [{"type": "function", "function": function} for function in functions]
        valid = [{"on": True}, {"on": False}]
        for choice, names in ("required", {"lamp", "fan"}), (tools[1], {"fan"}):
            body = chat(tools=tools, tool_choice=choice, parallel_tool_calls=False, n=16, seed=1)
            choices = server.ask(CHAT, body | {"temperature": 2})["choices"]
            self.assertEqual({c["finish_reason"] for c in choices}, {"tool_calls"})
            calls = [call["function"] for c in choices for call in c["message"]["tool_calls"]]
            self.assertEqual((len(calls), {call["name"] for call in calls}), (16, names))
            for call in calls:
                self.assertIn(json.loads(call["arguments"]), valid)
        flat = [{"type": "function", **function} for function in functions]
        body = {"input": "Hi", "tools": flat, "tool_choice": flat[0], "parallel_tool_calls": False}
        (call,) = server.ask(RESPONSES, body)["output"]
        self.assertEqual((call["name"], json.loads(call["arguments"]) in valid), ("lamp", True))
        choice = {"type": "any", "disable_parallel_tool_use": True}
        body = chat(tools=[{"name": "fan", "input_schema": schema}], tool_choice=choice)
        (call,) = server.ask(MESSAGES, body)["content"]
        self.assertEqual((call["name"], call["input"] in valid), ("fan", True))

    def test_arguments_are_streamed(self):
        server = self.serve()
        flat, own = {"type": "function", **FUNCTION}, {"name": "weather", "input_schema": SCHEMA}

        def pieces(**more):
            chunks = server.ask(CHAT, chat(tools=[TOOL], stream=True, **more))[:-1]
            calls = [
                c for chunk in chunks for c in chunk["choices"][0]["delta"].get("tool_calls", [])
            ]
            self.assertEqual(sum("id" in call for call in calls), calls[-1]["index"] + 1)
            limit = {"max_output_tokens": more.get("max_tokens"), "input": "Hi"}
            items = server.ask(RESPONSES, {"tools": [flat], "stream": True, **limit})
            blocks = server.ask(MESSAGES, chat(tools=[own], stream=True, **more))
            found = [call["function"]["arguments"] for call in calls]
            self.assertEqual([e["delta"] for e in items if "arguments.delta" in e["type"]], found)
            deltas = [event.get("delta", {}) for event in blocks]
            self.assertEqual([d["partial_json"] for d in deltas if "partial_json" in d], found)
            return found, [i["status"] for i in items[-1]["response"]["output"] if "name" in i]

        start = '{"city":"Zür'
        rest = ['ich","latitude":47.37688661234}', '{"city":"Oslo"}']
        self.assertEqual(pieces(), ([start, *rest], ["completed"] * 2))
        self.assertEqual(pieces(max_tokens=12)[1], ["completed"])
        self.assertEqual(pieces(max_tokens=11), ([start], ["incomplete"]))

    def test_a_strict_tool_is_enforced_when_the_model_chooses_it(self):
        server = self.serve()
        north = {**SCHEMA, "properties": {"city": {"enum": ["Tromsø"]}}}
        function = {**FUNCTION, "parameters": north, "strict": True}
        vague = {"name": "vague", "parameters": {"contains": {"const": 1}, "not": {"const": 1}}}
        tools = [{"function": function}, {"function": vague}]
        body = chat(tools=tools, temperature=0, parallel_tool_calls=False)
        reply = server.ask(CHAT, body)
        self.assertEqual(texts(reply), (REASONING, PREAMBLE))
        (call,) = reply["choices"][0]["message"]["tool_calls"]
        flat = {"input": "Hi", "tools": [{"type": "function", **function}], "temperature": 0}
        item = server.ask(RESPONSES, flat | {"parallel_tool_calls": False})["output"][-1]
        own = {"name": "weather", "input_schema": north, "strict": True}
        one = {"type": "auto", "disable_parallel_tool_use": True}
        block = server.ask(MESSAGES, chat(tools=[own], tool_choice=one, temperature=0))["content"][
            -1
        ]
        found = [json.loads(call["function"]["arguments"]), json.loads(item["arguments"])]
        self.assertEqual([*found, block["input"]], [{"city": "Tromsø"}] * 3)

        idle = {"function": {"name": "idle", "strict": True}}
        self.assertEqual(texts(server.ask(CHAT, chat(tools=[idle]))), MUSING)
        refused = server.ask(CHAT, chat(tools=[{"function": vague | {"strict": True}}]), status=400)
        self.assertRegex(refused["error"]["message"], "contains|not")

    def test_apply_template(self):
        server = ServerCase.serve(self)
        body = chat("Zoë", temperature=0, max_tokens=8)
        prompt = server.ask("/apply-template", body)["prompt"]
        self.assertEqual(prompt, "<|im_start|>user\nZoë<|im_end|>\n<|im_start|>assistant\n")
        self.assertIn(
            "Tells the weather.", server.ask("/apply-template", chat(tools=[TOOL]))["prompt"]
        )
        server.ask("/apply-template", {}, status=400)

    def test_constraints_wait_for_the_reasoning(self):
        server = self.serve()
        body = chat(tools=[TOOL], temperature=0)
        reply = server.ask(CHAT, body | {"tool_choice": "required"})
        self.assertEqual(texts(reply), (REASONING, None))
        call = reply["choices"][0]["message"]["tool_calls"][0]["function"]
        self.assertEqual(json.loads(call["arguments"]), CALLS[0])
        seven = {"type": "json_schema", "json_schema": {"schema": {"const": 7}}}
        self.assertEqual(
            texts(server.ask(CHAT, body | {"response_format": seven})), (REASONING, "7")
        )
        # A format is for the answer, and leaves the model free to call a tool first.
        eager = {"response_format": seven, "logit_bias": {str(ord("7") + 5): -100}}
        self.assertEqual(
            server.ask(CHAT, body | eager)["choices"][0]["finish_reason"], "tool_calls"
        )

    def test_a_spelled_control_token_is_no_call(self):
        (choice,) = self.serve().ask(CHAT, chat("quote", tools=[TOOL]))["choices"]
        self.assertEqual(
            choice["message"],
            {"role": "assistant", "content": "It says [TOOL_CALLS]weather[ARGS]{}"},
        )

    def test_only_allowed_tools_are_offered(self):
        server = self.serve()
        other = {"type": "function", "function": {"name": "other"}}

        def ask(*tools):
            choice = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": tools}}
            return texts(server.ask(CHAT, chat(tools=[other, TOOL], tool_choice=choice)))

        self.assertEqual([ask(TOOL), ask(other)], [(REASONING, PREAMBLE), MUSING])

    def test_custom_tools_and_namespaces(self):
        call = '<tool_call>{"name": "%s", "arguments": {"input": "a\\nb"}}</tool_call>'
        scripts = {"call": [call % "patch", call % "files__read"], "done": ["Done."]}
        template = """{% set calls, result = ([{}] + messages)[-2:] | map(attribute='content') %}
            {{- '<|done|>' if 'Patched.' in result and 'files__read' in calls
                and calls.count('{"input": "a') == 2 else '<|call|>' }}"""
        self.model = write_scripted_model(self.folder / "agent.gguf", scripts, template)
        server = self.serve()
        patch = {"type": "custom", "name": "patch", "format": {"type": "text"}}
        files = {
            "type": "namespace",
            "name": "files",
            "tools": [{"type": "function", "name": "read"}],
        }
        body = {**chat(), "tools": [patch, files, {"type": "web_search"}]}
        body["input"] = body.pop("messages")
        events = server.ask(RESPONSES, body | {"stream": True})
        custom, inner = output = events[-1]["response"]["output"]
        self.assertEqual(
            (custom["type"], custom["name"], custom["input"]), ("custom_tool_call", "patch", "a\nb")
        )
        self.assertEqual(
            (inner["type"], inner["namespace"], inner["name"], json.loads(inner["arguments"])),
            ("function_call", "files", "read", {"input": "a\nb"}),
        )
        by_type = {event["type"]: event for event in events}
        self.assertEqual(by_type["response.custom_tool_call_input.delta"]["delta"], "a\nb")
        self.assertEqual(by_type["response.custom_tool_call_input.done"]["input"], "a\nb")
        result = {
            "type": "custom_tool_call_output",
            "call_id": custom["call_id"],
            "output": "Patched.",
        }
        (answer,) = server.ask(RESPONSES, body | {"input": [*body["input"], *output, result]})[
            "output"
        ]
        self.assertEqual(answer["content"][0]["text"], "Done.")
        choice = {"type": "allowed_tools", "mode": "auto", "tools": [patch]}
        output = server.ask(RESPONSES, body | {"tool_choice": choice})["output"]
        self.assertEqual([item["name"] for item in output if "name" in item], ["patch"])

    def test_the_ways_to_switch_reasoning(self):
        usual, terse = self.serve(), self.serve("--reasoning-budget", 0)
        quiet = self.serve("--chat-template-kwargs", '{"enable_thinking": false}')
        self.assertEqual(
            [texts(s.ask(CHAT, chat())) for s in (usual, terse, quiet)],
            [MUSING, GREETING, GREETING],
        )
        for on, effort, kind in (False, "none", "disabled"), (True, "low", "enabled"):
            for name, value in [
                ("chat_template_kwargs", {"enable_thinking": on}),
                ("reasoning_effort", effort),
                ("reasoning", {"effort": effort}),
                ("reasoning", {"enabled": on}),
                ("think", on),
                ("enable_thinking", on),
                ("thinking", {"type": kind}),
            ]:
                for server in usual, terse, quiet:
                    self.assertEqual(
                        texts(server.ask(CHAT, chat(**{name: value}))),
                        MUSING if on else GREETING,
                        name,
                    )
            message = usual.ask(OLLAMA, chat(think=on, stream=False))["message"]
            self.assertEqual(
                (message.get("thinking"), message["content"]), MUSING if on else GREETING
            )
            self.assertEqual(
                len(usual.ask(MESSAGES, chat(thinking={"type": kind}))["content"]), 1 + on
            )
            self.assertEqual(
                len(
                    usual.ask(RESPONSES, {"input": "Hi", "reasoning": {"effort": effort}})["output"]
                ),
                1 + on,
            )
        self.assertEqual(
            usual.ask(MESSAGES, chat())["content"], [{"type": "text", "text": "Hi you."}]
        )

    def test_chat_keeps_reasoning_out_of_its_results(self):
        command = ("chat", "-m", self.model, "--platform", "cpu")
        result = self.clinfer(*command, stdin="Hi\n")
        self.assertEqual(result.stdout, "Hello there!\n")
        self.assertIn("Hmm.\n\n", result.stderr)
        self.assertEqual(
            self.clinfer(*command, "--reasoning-budget", 0, stdin="Hi\n").stdout, "Hi you.\n"
        )
        self.clinfer(*command, "--reasoning-budget", 100, status=2)

    def test_run_does_too(self):
        command = ("run", "-m", self.model, "--platform", "cpu", "-p", "Hi")
        self.assertEqual(self.clinfer(*command).stdout, "Hello there!\n")
        result = self.clinfer_json(*command)
        self.assertEqual((result["reasoning"], result["text"]), MUSING)

    def test_a_last_message_of_the_assistant_is_continued(self):
        server = ServerCase.serve(
            self, "--chat-template", "{% for m in messages %}{{ m.content }}.{% endfor %}"
        )
        messages = [{"role": "user", "content": "one"}, {"role": "assistant", "content": "two "}]
        body = {"messages": messages, "temperature": 0, "max_tokens": 8}
        continued, answered = (
            server.complete(text, max_tokens=8) for text in ("one.two ", "one.two .")
        )
        self.assertNotEqual(continued.lstrip(), answered.lstrip())
        self.assertEqual(texts(server.ask(CHAT, body))[1], continued)
        self.assertEqual(server.ask(MESSAGES, body)["content"][0]["text"], continued)
        for option in {"continue_final_message": False}, {"add_generation_prompt": True}:
            self.assertEqual(texts(server.ask(CHAT, body | option))[1], answered.removeprefix(" "))

    def test_how_answers_end(self):
        server = self.serve()
        message = server.ask(MESSAGES, chat(stop_sequences=[" you"]))
        self.assertEqual(
            (message["stop_reason"], message["stop_sequence"]), ("stop_sequence", " you")
        )
        self.assertEqual(server.ask(MESSAGES, chat(max_tokens=1))["stop_reason"], "max_tokens")
        last = server.ask(RESPONSES, {"input": "Hi", "max_output_tokens": 5, "stream": True})[-1]
        self.assertEqual(last["type"], "response.incomplete")
        self.assertEqual(
            last["response"]["usage"]["output_tokens_details"], {"reasoning_tokens": 3}
        )
        lines = server.ask(
            "/api/generate", {"prompt": "<|greet|>", "raw": True, "options": {"num_predict": 2}}
        )
        self.assertEqual([line["response"] for line in lines], ["Hi", " you", ""])
        self.assertEqual((lines[-1]["done_reason"], lines[-1]["eval_count"]), ("length", 2))
        for path in OLLAMA, "/api/generate":
            self.assertEqual(server.ask(path, {"model": "weather"})["done_reason"], "load")

    def test_what_asks_for_nothing_is_accepted(self):
        server = self.serve()
        nothing = {
            "tools": [],
            "mirostat": 0,
            "dry_sequence_breakers": [],
            "files": "",
            "echo": False,
            "tfs_z": 1,
            "timings_per_token": True,
            "mirostat_tau": 5,
            "mirostat_eta": 0.1,
        }
        options = {"mirostat": 0, "mirostat_tau": 5, "mirostat_eta": 0.1}
        body = {"prompt": "Hi", "context": [], "options": options, "stream": False}
        self.assertEqual(server.ask("/api/generate", body)["response"], MUSING[1])
        self.assertEqual(texts(server.ask(CHAT, chat(**nothing))), MUSING)
        for name, value in {
            "mirostat": 2,
            "skip_special_tokens": False,
            "add_generation_prompt": False,
        }.items():
            self.assertEqual(
                server.ask(CHAT, chat(**{name: value}), status=400)["error"]["param"], name
            )

    def test_bad_requests_are_refused_in_each_dialect(self):
        server = self.serve()
        vague = {
            "function": {
                "name": "f",
                "parameters": {"properties": {"a": {"contains": {"const": 1}}}},
            }
        }
        picture = [{"type": "image", "source": {}}]
        for path, body, words in [
            (CHAT, chat(tools=[FUNCTION]), "tool 1 must be a function"),
            (CHAT, chat(tools={}), "must be a list"),
            (CHAT, chat(tool_choice="always"), "tool_choice"),
            (CHAT, chat(tool_choice="required"), "no tool to call"),
            (CHAT, chat(tools=[TOOL], tool_choice={"function": {"name": "x"}}), "no tool called x"),
            (CHAT, chat(tools=[vague], tool_choice="required"), "contains"),
            (CHAT, chat(reasoning_effort="huge"), "reasoning_effort"),
            (CHAT, chat(reasoning={"max_tokens": 9}), "'reasoning.max_tokens'"),
            (CHAT, {"messages": [{"role": "assistant", "tool_calls": [{}] * 257}]}, "up to 256"),
            (CHAT, chat(tools=[{"function": {"name": "x" * (1 << 20)}}]), "bytes"),
            (MESSAGES, chat(picture), "only text"),
            (MESSAGES, chat([{"type": "tool_result"}] * 13_000), "in all"),
            (MESSAGES, {"messages": [1], "system": 2}, "message 1"),
            (MESSAGES, chat(mcp_servers=[{}]), "mcp_servers"),
            (RESPONSES, {"input": "Hi", "previous_response_id": "a"}, "nothing is stored"),
            (RESPONSES, {"input": "Hi", "tools": [{"type": "local_shell"}]}, "local_shell"),
            (RESPONSES, {"input": [{"type": "item_reference"}]}, "item_reference"),
            (
                RESPONSES,
                {"input": [{"role": "user", "content": [{"type": "input_image"}]}]},
                "only text",
            ),
            (OLLAMA, {"messages": [{"role": "user", "images": ["a"]}]}, "only text"),
            (OLLAMA, chat(options={"mirostat": 1}), "mirostat"),
            ("/api/generate", {"prompt": "a", "template": "b"}, "template"),
        ]:
            reply = server.ask(path, body, status=400)
            self.assertEqual(reply.get("type"), "error" if path == MESSAGES else None)
            self.assertIn(words, reply["error"] if "api" in path else reply["error"]["message"])

    def test_keys_origins_and_ollamas_embeddings(self):
        bert = write_encoder(self.folder / "bert", "bert")
        server = self.serve("--api-key-file", self.write("keys", "k"), "--embed-model", bert)
        paths = RESPONSES, MESSAGES, MESSAGES + "/count_tokens", OLLAMA, "/api/generate"
        for path in "/apply-template", *paths, "/api/embed", "/api/embeddings":
            for headers in {}, {"x-api-key": ""}, {"x-api-key": "kk"}:
                server.ask(path, {}, headers, status=401)
            server.ask(path, {}, {"x-api-key": "k", "Origin": "http://page.test"}, status=403)
        key = {"Authorization": "Bearer other", "X-Api-Key": "k"}
        inputs = ["a cat", "cat " * 999]
        data = server.ask("/v1/embeddings", {"input": inputs, "truncate": True}, key)["data"]
        vectors = server.ask("/api/embed", {"input": inputs, "keep_alive": 5}, key)["embeddings"]
        self.assertEqual(len(vectors), 2)
        for vector, item in zip(vectors, data):
            length = math.hypot(*item["embedding"])
            self.assertLess(math.dist(vector, [x / length for x in item["embedding"]]), 1e-6)
        single = server.ask("/api/embeddings", {"prompt": inputs[0]}, key)["embedding"]
        self.assertLess(math.dist(single, data[0]["embedding"]), 1e-4)
        server.ask("/api/embed", {"input": inputs, "truncate": False}, key, status=400)


if __name__ == "__main__":
    main()
