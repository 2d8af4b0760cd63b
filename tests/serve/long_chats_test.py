"""What an agent's chat meets as it goes on: odd history, a full context, and waiting."""

import itertools
import json

from harness import main
from server_case import LONG_CONTEXT, ServerCase, eventually

CHAT, MESSAGES, OLLAMA = "/v1/chat/completions", "/v1/messages", "/api/chat"
CONTENTS = "{% for m in messages %}{{ m.content }}{% endfor %}"
# Its refusal shows the prompt.
TELLING = """{% set text = messages | map(attribute='content') | join('|') %}
    {{- text if text == 'Hello' else raise_exception(text) }}"""


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(arguments):
    return say("assistant", "", tool_calls=[{"function": {"name": "f", "arguments": arguments}}])


class LongChats(ServerCase):
    def test_no_history_ends_a_chat(self):
        server = self.serve("--chat-template", TELLING)
        parts = [{"type": "text", "text": "A"}, {"type": "image"}, {"type": "tool_reference"}]
        notes = "A\n[image left out: only text is supported]"
        for path, messages, words in [
            (CHAT, [say("user", "a\0b\\u0000")], "a\ufffdb\\u0000"),
            (CHAT, [call('{"a": '), say("tool", "")], '{"malformed_arguments": "{\\"a\\": "}'),
            (CHAT, [call([1]), say("tool", "")], '{"malformed_arguments": [1]}'),
            (MESSAGES, [say("user", [{"type": "tool_result", "content": parts}])], notes),
            (OLLAMA, [say("tool", "A", images=["a"])], notes),
        ]:
            error = server.ask(path, {"messages": messages}, status=400)["error"]
            self.assertIn(words, error if path == OLLAMA else error["message"])

    def test_a_full_context(self):
        server = self.serve("-c", 256, "--chat-template", CONTENTS)

        def ask(messages, status=200, **more):
            options = {"num_predict": 8, "temperature": 0}
            body = {"messages": messages, "stream": False, "options": options, **more}
            reply = server.ask(OLLAMA, body, status=status)
            return reply.get("prompt_eval_count"), reply.get("message")

        system, question = say("system", "@" * 20), say("user", "#" * 7)
        turns = [say(role, str(i % 10) * 50) for i in range(999) for role in ("user", "assistant")]
        kept = ask([system, *turns[-4:], question], truncate=False)
        self.assertEqual(ask([system, *turns, question]), kept)
        self.assertEqual(ask([system, *turns[-6:], question]), kept)
        ask([system, *turns[-6:], question], 400, truncate=False)
        ask([system, *turns[-2:], say("user", "#" * 256)], 400)
        steps = [m for i in range(9) for m in (call({}), say("tool", str(i) * 60))]
        self.assertEqual(
            ask([system, question, *steps]), ask([system, question, *steps[-2:]], truncate=False)
        )

        body = {"messages": [say("user", "#" * 300)]}
        count = server.ask(MESSAGES + "/count_tokens", body)["input_tokens"]
        self.assertEqual(
            server.ask(MESSAGES, body | {"stream": True}, status=400)["error"]["message"],
            f"prompt is too long: {count} tokens > 255 maximum",
        )
        error = server.ask(MESSAGES, {"messages": [say("user", "#" * 999_999)]}, status=400)
        self.assertRegex(error["error"]["message"], "^prompt is too long")

    def test_a_waiting_stream_shows_life(self):
        server = self.serve(*LONG_CONTEXT, "-np", 1, "--timeout", 1)
        # Since it is not streamed, it need not be read to keep its place.
        busy = server.send("/v1/completions", {"prompt": "a", "max_tokens": -1, "ignore_eos": True})
        self.addCleanup(busy.close)
        eventually(lambda: server.metric("clinfer_requests_running"))
        chat = {"messages": [say("user", "Hi")]}
        bodies = {CHAT: chat, MESSAGES: chat, OLLAMA: chat, "/v1/responses": {"input": "Hi"}}
        bodies["/generate_stream"] = {"inputs": "Hi"}
        streams = [server.send(path, body | {"stream": True}) for path, body in bodies.items()]

        def line(stream, index):
            self.addCleanup(stream.close)
            lines = (
                text for text in stream.getresponse() if text.strip() and text[:6] != b"event:"
            )
            return next(itertools.islice(lines, index, None)).removeprefix(b"data: ")

        *events, comment = map(line, streams, (1, 1, 0, 2, 0))
        chunk, ping, part, progress = map(json.loads, events)
        self.assertEqual(chunk["choices"][0]["delta"], {})
        self.assertEqual(ping, {"type": "ping"})
        self.assertEqual((part["message"], part["done"]), (say("assistant", ""), False))
        self.assertEqual(progress["type"], "response.in_progress")
        self.assertEqual(comment, b": keep-alive\n")


if __name__ == "__main__":
    main()
