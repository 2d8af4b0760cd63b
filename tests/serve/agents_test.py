"""The real clients of each API call a tool and bring back its results, streamed and not."""

from python_tools import use_python_tools

use_python_tools()

import functools  # noqa: E402
import json  # noqa: E402
import operator  # noqa: E402
import os  # noqa: E402

import anthropic  # noqa: E402
import ollama  # noqa: E402
import openai  # noqa: E402
from harness import main  # noqa: E402
from langchain_anthropic import ChatAnthropic  # noqa: E402
from langchain_core.messages import HumanMessage, ToolMessage  # noqa: E402
from langchain_ollama import ChatOllama  # noqa: E402
from langchain_openai import ChatOpenAI  # noqa: E402
from server_case import ServerCase  # noqa: E402
from weather_model import (  # noqa: E402
    CALLS,
    FUNCTION,
    PREAMBLE,
    REASONING,
    REPORT,
    SCHEMA,
    TOOL,
    WEATHER,
    write_weather_model,
)

os.environ |= {"LANGSMITH_TRACING": "false", "no_proxy": "127.0.0.1"}
KEY, NAME = "secret", "weather"
QUESTION = {"role": "user", "content": "How is the weather?"}


class Agents(ServerCase):
    def setUp(self):
        super().setUp()
        keys = self.write("keys", KEY)
        self.url = self.serve("--api-key-file", keys, model=write_weather_model(self.folder)).url
        # Strict, so that a member which the API promises and we lack is an error.
        strict = {"api_key": KEY, "max_retries": 0, "_strict_response_validation": True}
        self.openai = openai.OpenAI(base_url=self.url + "/v1", **strict)
        self.anthropic = anthropic.Anthropic(base_url=self.url, **strict)
        self.addCleanup(self.openai.close)
        self.addCleanup(self.anthropic.close)

    def test_ollama_looks_at_the_models(self):
        client = ollama.Client(self.url, headers={"Authorization": f"Bearer {KEY}"})
        (listed,), (loaded,) = client.list().models, client.ps().models
        self.assertEqual((loaded.model, loaded.size_vram), (listed.model, 0))
        self.assertGreater(loaded.expires_at, listed.modified_at)
        self.assertEqual(
            client.show(listed.model).capabilities, ["completion", "tools", "thinking"]
        )
        self.assertEqual(list(client.pull(listed.model, stream=True))[-1].status, "success")
        with self.assertRaisesRegex(ollama.ResponseError, "no model 'absent'"):
            client.show("absent")

    def test_openai_chat(self):
        def streamed(**request):
            with self.openai.chat.completions.stream(**request) as stream:
                return stream.get_final_completion()

        for ask in self.openai.chat.completions.create, streamed:
            choice = ask(model=NAME, messages=[QUESTION], tools=[TOOL]).choices[0]
            message, calls = choice.message, choice.message.tool_calls
            self.assertEqual((message.reasoning_content, message.content), (REASONING, PREAMBLE))
            self.assertEqual([json.loads(call.function.arguments) for call in calls], CALLS)
            self.assertEqual(choice.finish_reason, "tool_calls")
            results = [
                {"role": "tool", "tool_call_id": call.id, "content": WEATHER[given["city"]]}
                for call, given in zip(calls, CALLS)
            ]
            choice = ask(
                model=NAME, messages=[QUESTION, message, *results[::-1]], tools=[TOOL]
            ).choices[0]
            self.assertEqual((choice.message.content, choice.finish_reason), (REPORT, "stop"))

    def test_openai_responses(self):
        def streamed(**request):
            with self.openai.responses.stream(**request) as stream:
                events = list(stream)
                response = stream.get_final_response()
            self.assertEqual([event.sequence_number for event in events], list(range(len(events))))
            pieces = [event.delta for event in events if event.type == "response.output_text.delta"]
            self.assertEqual("".join(pieces), response.output_text)
            return response

        tools = [{"type": "function", "strict": False, **FUNCTION}, {"type": "web_search"}]
        for ask in self.openai.responses.create, streamed:
            output = ask(
                model=NAME, instructions="Be brief.", input=QUESTION["content"], tools=tools
            ).output
            reasoning, message, *calls = output
            self.assertEqual(
                (reasoning.content[0].text, message.content[0].text), (REASONING, PREAMBLE)
            )
            self.assertEqual([json.loads(call.arguments) for call in calls], CALLS)
            results = [
                {
                    "type": "function_call_output",
                    "call_id": call.call_id,
                    "output": WEATHER[given["city"]],
                }
                for call, given in zip(calls, CALLS)
            ]
            response = ask(model=NAME, input=[QUESTION, *output, *results[::-1]], tools=tools)
            self.assertEqual((response.output_text, response.status), (REPORT, "completed"))

    def test_anthropic(self):
        def streamed(**request):
            with self.anthropic.messages.stream(**request) as stream:
                return stream.get_final_message()

        system = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]
        request = {
            "model": NAME,
            "system": system,
            "tools": [{"name": NAME, "input_schema": SCHEMA}],
        }
        for ask in self.anthropic.messages.create, streamed:
            message = ask(messages=[QUESTION], max_tokens=99, **request)
            thinking, text, *calls = message.content
            self.assertEqual((thinking.thinking, text.text), (REASONING, PREAMBLE))
            self.assertEqual(
                ([call.input for call in calls], message.stop_reason), (CALLS, "tool_use")
            )
            counted = self.anthropic.messages.count_tokens(messages=[QUESTION], **request)
            self.assertEqual(
                counted.input_tokens,
                message.usage.input_tokens + message.usage.cache_read_input_tokens,
            )
            results = [
                {
                    "type": "tool_result",
                    "tool_use_id": call.id,
                    "content": WEATHER[call.input["city"]],
                }
                for call in calls[::-1]
            ]
            turns = [
                {"role": "assistant", "content": message.content},
                {"role": "user", "content": results},
            ]
            message = ask(messages=[QUESTION, *turns], max_tokens=99, **request)
            self.assertEqual((message.content[0].text, message.stop_reason), (REPORT, "end_turn"))
        with self.assertRaises(anthropic.AuthenticationError):
            self.anthropic.with_options(api_key="other").messages.count_tokens(
                messages=[QUESTION], **request
            )

    def test_anthropics_tool_runner(self):
        @anthropic.beta_tool(input_schema=SCHEMA)
        def weather(city, latitude=None):
            return WEATHER[city]

        runner = self.anthropic.beta.messages.tool_runner(
            model=NAME, messages=[QUESTION], tools=[weather], max_tokens=99
        )
        self.assertEqual(runner.until_done().content[0].text, REPORT)

    def test_ollama(self):
        client = ollama.Client(self.url, headers={"Authorization": f"Bearer {KEY}"})

        def ask(messages, stream):
            reply = client.chat(
                NAME,
                messages,
                tools=[TOOL],
                stream=stream,
                options={"num_ctx": 8192},
                keep_alive="5m",
            )
            parts = list(reply) if stream else [reply]
            self.assertEqual([part.done for part in parts], [False] * (len(parts) - 1) + [True])
            texts = {
                key: "".join(part.message.get(key) or "" for part in parts)
                for key in ("content", "thinking")
            }
            calls = [call for part in parts for call in part.message.tool_calls or []]
            return ollama.Message(role="assistant", tool_calls=calls, **texts)

        for stream in False, True:
            message = ask([QUESTION], stream)
            self.assertEqual((message.thinking, message.content), (REASONING, PREAMBLE))
            self.assertEqual([call.function.arguments for call in message.tool_calls], CALLS)
            results = [
                {"role": "tool", "tool_name": NAME, "content": WEATHER[c["city"]]} for c in CALLS
            ]
            self.assertEqual(ask([QUESTION, message, *results], stream).content, REPORT)
        self.assertEqual(client.generate(NAME, "Hi", think=False).response, "Hi you.")

    def test_langchain(self):
        bearer = {"headers": {"Authorization": f"Bearer {KEY}"}}
        models = [
            ChatOpenAI(model=NAME, base_url=self.url + "/v1", api_key=KEY),
            ChatOpenAI(model=NAME, base_url=self.url + "/v1", api_key=KEY, use_responses_api=True),
            ChatAnthropic(model=NAME, base_url=self.url, api_key=KEY),
            ChatOllama(model=NAME, base_url=self.url, client_kwargs=bearer),
        ]
        for model in models:
            bound = model.bind_tools([TOOL])

            def streamed(messages, bound=bound):
                return functools.reduce(operator.add, bound.stream(messages))

            for ask in bound.invoke, streamed:
                with self.subTest(model=type(model).__name__, ask=ask.__name__):
                    messages = [HumanMessage(QUESTION["content"])]
                    reply = ask(messages)
                    self.assertEqual([call["args"] for call in reply.tool_calls], CALLS)
                    results = [
                        ToolMessage(WEATHER[call["args"]["city"]], tool_call_id=call["id"])
                        for call in reply.tool_calls
                    ]
                    self.assertEqual(ask([*messages, reply, *results]).text, REPORT)


if __name__ == "__main__":
    main()
