"""Whatever its shape, the largest request takes at most 8 times its size in memory."""

import json
import re
import shutil
from pathlib import Path

from harness import main, missing
from server_case import MODEL, Client, ServerCase
from tiny_encoders import write_encoder
from tiny_voice import write_voice

MIB = 1 << 20
BODY, TEXT = 4 * MIB, MIB - 64
CHAT, COMPLETIONS, EMBEDDINGS = "/v1/chat/completions", "/v1/completions", "/v1/embeddings"
SMALL_VALUES = ["[]", "{}", "1", '""', '{"a":{}}', "[" * 500 + "]" * 500]
# A token for each byte; one run of merges; three bytes in SentencePiece.
UNITS = ["~", "an", " "]
# Marks that must be sorted; a character that becomes three.
UNITS_TO_NORMALISE = ["\u0301\u0323", "\U0001d160"]


def padded(body, size=BODY):
    """As JSON of exactly that size, with the rest in a string that the server must keep."""
    text = json.dumps({**body, "model": ""}, separators=(",", ":"), ensure_ascii=False).encode()
    return text[:-2] + b"x" * (size - len(text)) + b'"}'


def filled(unit, size):
    return unit * (size // len(unit.encode()))


def crowded(value, size=BODY):
    return f'{{"model":[{filled(value + ",", size - 16)}1]}}'.encode()


def messages(*contents, role="user"):
    return {"messages": [{"role": role, "content": text} for text in contents], "max_tokens": 1}


class Memory(ServerCase):
    def measure(self, server):
        """Returns a check of the peak since the last check, over what the idle server took."""
        process = Path(f"/proc/{server.process.pid}")

        def mebibytes(name):
            return (
                int(re.search(rf"{name}:\s+(\d+) kB", (process / "status").read_text())[1]) / 1024
            )

        def forget_peak():
            server.await_metric("clinfer_http_connections", 1)
            server.await_metric("clinfer_wyoming_connections", 0)
            (process / "clear_refs").write_text("5")

        def check(name, size=BODY):
            growth = mebibytes("VmHWM") - server.at_rest
            print(f"{growth:5.1f} MiB, {growth * MIB / size:.1f} times: {name}")
            self.assertLess(growth * MIB, 8 * size, name)
            forget_peak()

        forget_peak()
        if not hasattr(server, "at_rest"):
            server.at_rest = mebibytes("VmRSS")
        return check

    def expect(self, server, *requests):
        """Each is a name, a route, a body, and words of the refusal or None."""
        check = self.measure(server)
        for name, path, body, words in requests:
            response = server.request(path, body if isinstance(body, bytes) else padded(body))
            check(f"{name} to {path}")
            self.assertIn(response.status, (400, 422) if words else (200,), name)
            if words:
                self.assertIn(words, str(response.body), name)

    def test_many_small_values(self):
        bert = write_encoder(self.folder / "bert", "bert")
        server = self.serve("--embed-model", bert)
        server.complete("a")
        short = {"prompt": "a", "max_tokens": 1}
        members = {f"{number:x}": None for number in range(64_000)}
        variables = {**messages("a"), "chat_template_kwargs": {"a": [[]] * 70_000}}
        self.expect(
            server,
            *((value[:8], CHAT, crowded(value), "too many values") for value in SMALL_VALUES),
            *(
                ("[]", path, crowded("[]"), "too many values")
                for path in (COMPLETIONS, EMBEDDINGS, "/", "/generate", "/generate_stream")
            ),
            ("the most lists", COMPLETIONS, {**short, "metadata": [[]] * 74_000}, None),
            ("the most objects", COMPLETIONS, {**short, "metadata": [{}] * 52_000}, None),
            ("the most members", COMPLETIONS, {**short, **members}, None),
            ("the most token ids", COMPLETIONS, {"prompt": [[5] * 5400] * 64}, "5400 tokens"),
            ("variables", CHAT, variables, "too many values"),
            ("the most texts", EMBEDDINGS, {"input": [filled("cat ", 80)] * 2048}, None),
        )

    def test_long_texts(self):
        folder = self.write_family("llama2")
        definition = json.loads((folder / "tokenizer.json").read_text())
        (folder / "tokenizer.json").write_text(
            json.dumps(definition | {"normalizer": {"type": "NFKC"}})
        )
        for model, units in (MODEL, UNITS), (folder, UNITS_TO_NORMALISE):
            server = self.serve(model=model)
            server.complete("a")
            for unit in units:
                name, text = ascii(unit), filled(unit, TEXT)
                # Values leave less room for text.
                less, values = filled(unit, 390_000), {"user": [1] * 340_000}
                self.expect(
                    server,
                    (name, CHAT, messages(text) | {"user": [1] * 20_000}, "no room"),
                    (f"{name} and values", COMPLETIONS, {"prompt": less, **values}, "no room"),
                )
        self.expect(server, ("ligatures", CHAT, messages(filled("\ufdfa", TEXT)), "ligatures"))

    def test_the_most_text(self):
        server = self.serve()
        server.complete("a")
        whole, parts = "a" * (BODY - 200), [{"type": "text", "text": "a" * 180}]
        cut = {"truncate": 9, "max_new_tokens": 1, "return_full_text": True}
        self.expect(
            server,
            ("one text", CHAT, messages(whole), "--max-body"),
            ("one text", COMPLETIONS, {"prompt": whole}, "--max-body"),
            ("one text, cut", "/generate", {"inputs": whole, "parameters": cut}, None),
            ("the most prompts", COMPLETIONS, {"prompt": [" " * 65_000] * 64}, "no room"),
            ("the most messages", CHAT, messages(*[parts] * 4096), "no room"),
            ("the most messages", "/v1/messages", messages(*[parts] * 4000), "too long"),
            (
                "the most tools",
                CHAT,
                messages("a") | {"tools": [{"function": {"name": "f"}}] * 7000},
                "no room",
            ),
            (
                "the most calls",
                CHAT,
                {
                    "messages": [
                        {"role": "assistant", "tool_calls": [{"function": {"name": "f"}}] * 256}
                    ]
                    * 28
                },
                "no room",
            ),
        )

    def test_a_template_that_gathers_the_messages(self):
        template = (
            "{% set all = namespace(text='') %}{% for message in messages %}"
            "{% set all.text = all.text + message.content %}{% endfor %}{{ all.text[:9] }}"
        )
        server = self.serve("--chat-template", template)
        server.ask(CHAT, messages("a"))
        self.expect(
            server,
            ("many messages", CHAT, messages(*["a" * 200] * 4096), "a shorter chat"),
            ("a few", CHAT, messages(*["a" * 1000] * 50), None),
        )

    def test_truncation_keeps_the_end_of_any_text(self):
        server = self.serve()
        parameters = {"truncate": 9, "max_new_tokens": 9}
        texts = [start + " The sea is calm tonight" for start in ("a", "é" * MIB)]
        bodies = [padded({"inputs": text, "parameters": parameters}) for text in texts]
        self.assertEqual(*(server.ask("/generate", body) for body in bodies))

    def test_speech_and_wyoming(self):
        if not shutil.which("espeak-ng"):
            missing("espeak-ng")
        voice = ("--voice", write_voice(self.folder / "a.onnx"))
        server = self.start(*voice, "--uri", "tcp://127.0.0.1:0", "--platform", "cpu", "-t", 1)
        largest = 256 << 10

        def send(line, data):
            line = {"type": "ping", "data_length": len(data), "data": line}
            with Client(server.ports("tcp")[0]).connect() as peer, peer.makefile("rb") as file:
                peer.sendall(json.dumps(line, separators=(",", ":")).encode() + b"\n" + data)
                return json.loads(file.read(json.loads(file.readline())["data_length"]))

        self.assertEqual(send({}, b'{"text": "\\ud83d"}'), {"text": "\ufffd"})
        check = self.measure(server)
        for value in SMALL_VALUES:
            reply = send({"a": "a" * (largest - 99)}, crowded(value, largest))
            check(f"{value[:8]} to Wyoming", 2 * largest)
            self.assertIn("too many values", reply["text"])
        most = {"a": [[]] * 2300, "text": "a" * (largest - 7100)}
        self.assertEqual(send(most, padded(most, largest)), {"text": most["text"]})
        check("the most lists to Wyoming", 2 * largest)
        self.expect(
            server,
            ("[]", "/v1/audio/speech", crowded("[]"), "too many values"),
            ("one text", "/v1/audio/speech", {"input": "a" * (BODY - 99)}, "4096"),
        )


if __name__ == "__main__":
    main()
