"""Pictures through `run`, `chat` and each of the server's APIs."""

import base64
import socket
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import built_with, main, missing
from server_case import MODEL, ServerCase
from tiny_encoders import picture, png

from picture_families import write_ggufs  # isort: skip

_folder = tempfile.TemporaryDirectory(prefix="clinfer-test-")
unittest.addModuleCleanup(_folder.cleanup)
MODELS = {name: write_ggufs(Path(_folder.name) / f"{name}.gguf") for name in ("qwen35", "gemma3")}
QWEN, GEMMA = MODELS.values()
BALL, WIDE = picture(64, 64), picture(96, 48)
DARK = png(64, 64, bytes(64 * (1 + 3 * 64)))
LARGE = png(4096, 2049, bytes(2049 * (1 + 3 * 4096)))
QUESTION = "What is this? Please say so in a few words."
EXACT = ("-ctk", "f32", "-ctv", "f32")
LOCAL = ("--platform", "cpu", "-t", 1, "--temp", 0, *EXACT)


def encoded(image):
    return base64.b64encode(image).decode()


def url_of(image):
    return f"data:image/png;base64,{encoded(image)}"


def part_of(image):
    return {"type": "image_url", "image_url": {"url": url_of(image)}}


def chat_of(*parts, **options):
    content = [*parts, {"type": "text", "text": QUESTION}]
    usual = {"temperature": 0, "max_tokens": 8, "logprobs": True}
    return {"messages": [{"role": "user", "content": content}]} | usual | options


class Case(ServerCase):
    def setUp(self):
        if not built_with("PNG"):
            missing("libpng")
        super().setUp()

    def flags(self, *images):
        files = [self.write(f"{index} é.png", image) for index, image in enumerate(images)]
        return [word for file in files for word in ("--image", file)]

    def assert_same(self, first, second):
        scores = [
            [token["logprob"] for token in reply["choices"][0]["logprobs"]["content"]]
            for reply in (first, second)
        ]
        self.assertEqual(len(scores[0]), len(scores[1]))
        for one, other in zip(*scores):
            self.assertAlmostEqual(one, other, delta=1e-3)


class Commands(Case):
    def test_guesses_stop_before_a_picture(self):
        words = "BCDEFGHIJKLMNOPQ"
        options = ["--chat-template", words + "{{ messages[0].content }}", *self.flags(BALL)]
        options += ["--grammar", f'root ::= "{words}" [a-z]{{6}}', *EXACT]
        answers = [
            self.run_alone("?", *options, *more, model=QWEN)
            for more in ([], ["--no-speculation"], ["-md", QWEN])
        ]
        self.assertEqual(len({answer["text"] for answer in answers}), 1)

    def test_chat_goes_on_as_if_a_dropped_picture_had_never_been(self):
        for model in MODELS.values():
            arguments = ("chat", "-m", model, *LOCAL, "-n", 6, "-c", 200)
            wide = self.write("wide one.png", WIDE)
            typed = f"/image missing.png\n/image '{wide}' \nSecond\n"
            both = self.clinfer(*arguments, *self.flags(BALL), stdin=f"First\n{typed}".encode())
            self.assertIn("missing.png", both.stderr)
            self.assertIn("the oldest turn was dropped", both.stderr)
            expected = self.clinfer(*arguments, stdin=typed.encode()).stdout
            self.assertTrue(expected.strip() and both.stdout.endswith(expected))
            self.assertNotEqual(expected, self.clinfer(*arguments, stdin=b"Second\n").stdout)

    def test_refusals(self):
        def refusal(model, *options):
            return self.clinfer("run", "-m", model, *LOCAL, "-p", "x", *options, status=2).stderr

        self.assertIn("not supported in the architecture llama", refusal(MODEL, *self.flags(BALL)))
        self.assertIn("too narrow", refusal(QWEN, *self.flags(picture(201, 1))))
        self.assertIn("no mmproj file", refusal(QWEN, *self.flags(BALL), "--mmproj", GEMMA))
        self.assertIn("without pictures", refusal(QWEN, *self.flags(BALL), "--no-mmproj"))
        self.assertIn("no room", refusal(QWEN, *self.flags(BALL), "-c", 64))


class Server(Case):
    def test_each_api_answers_as_run_does(self):
        server = self.serve(*EXACT, model=QWEN)
        alone = self.run_alone(QUESTION, "-n", 8, *EXACT, *self.flags(BALL, WIDE), model=QWEN)
        expected = (alone["text"], len(alone["prompt_tokens"]))
        images, text = (BALL, WIDE), {"type": "text", "text": QUESTION}

        reply = server.ask("/v1/chat/completions", chat_of(*map(part_of, images)))
        said = reply["choices"][0]["message"]["content"]
        self.assertEqual((said, reply["usage"]["prompt_tokens"]), expected)

        parts = [{"type": "input_image", "image_url": url_of(image)} for image in images]
        asked = [{"role": "user", "content": [*parts, text | {"type": "input_text"}]}]
        body = {"input": asked, "temperature": 0, "max_output_tokens": 8}
        reply = server.ask("/v1/responses", body)
        said = reply["output"][0]["content"][0]["text"]
        self.assertEqual((said, reply["usage"]["input_tokens"]), expected)

        source = {"type": "base64", "media_type": "image/png"}
        parts = [{"type": "image", "source": source | {"data": encoded(i)}} for i in images]
        body = {"messages": [{"role": "user", "content": [*parts, text]}]}
        reply = server.ask("/v1/messages", body | {"temperature": 0, "max_tokens": 8})
        count = server.ask("/v1/messages/count_tokens", body)["input_tokens"]
        self.assertEqual((reply["content"][0]["text"], count), expected)

        listed = {"images": [base64.encodebytes(image).decode() for image in images]}
        body = {"stream": False, "options": {"temperature": 0, "num_predict": 8}}
        asked = [{"role": "user", "content": QUESTION} | listed]
        reply = server.ask("/api/chat", body | {"messages": asked})
        self.assertEqual((reply["message"]["content"], reply["prompt_eval_count"]), expected)
        reply = server.ask("/api/generate", body | listed | {"prompt": QUESTION})
        self.assertEqual((reply["response"], reply["prompt_eval_count"]), expected)

        prompt = server.ask("/apply-template", chat_of(*map(part_of, images)))["prompt"]
        self.assertIn(f"user\n<__media__><__media__>{QUESTION}", prompt)
        self.assertTrue(server.ask("/props")["modalities"]["vision"])
        name = server.ask("/v1/models")["data"][0]["id"]
        self.assertIn("vision", server.ask("/api/show", {"model": name})["capabilities"])

    def test_only_the_same_picture_is_reused(self):
        for model in MODELS.values():
            server = self.serve(*EXACT, model=model)
            ball, dark, again, fresh = (
                server.ask("/v1/chat/completions", chat_of(part_of(image), cache_prompt=cached))
                for image, cached in ((BALL, True), (DARK, True), (BALL, True), (DARK, False))
            )
            reused = [r["usage"]["prompt_tokens_details"]["cached_tokens"] for r in (dark, again)]
            self.assertLess(reused[0], 16)
            self.assertGreater(reused[1], 64)
            self.assert_same(ball, again)
            self.assert_same(dark, fresh)
            self.assertRaises(AssertionError, self.assert_same, ball, dark)

    def test_no_key_reaches_the_picture_of_another(self):
        server = self.serve("--api-key-file", self.write("keys", "one\ntwo\n"), model=QWEN)
        one, two = ({"Authorization": f"Bearer {key}"} for key in ("one", "two"))

        def reused(key):
            reply = server.ask("/v1/chat/completions", chat_of(part_of(BALL)), key)
            return reply["usage"]["prompt_tokens_details"]["cached_tokens"]

        self.assertEqual([reused(one), reused(two)], [0, 0])
        self.assertGreater(reused(one), 64)
        for token in -2, 2**32 - 2:
            server.ask("/v1/completions", {"prompt": [5, *[token] * 64, 5]}, two, status=400)

    def test_the_last_picture_counts_among_all_pixels(self):
        """Unreadable ones in a result use them up cheaply."""
        server = self.serve(model=QWEN)
        call = {"id": "1", "function": {"name": "look", "arguments": "{}"}}
        for count, image, status in (63, BALL, 200), (64, BALL, 400), (63, LARGE, 400):
            messages = [{"role": "user", "content": "Look."}]
            messages += [{"role": "assistant", "tool_calls": [call]}]
            messages += [{"role": "tool", "tool_call_id": "1", "content": [part_of(b"?")] * count}]
            messages += chat_of(part_of(image))["messages"]
            reply = server.ask("/apply-template", {"messages": messages}, status=status)
            self.assertIn("<__media__>" if status == 200 else "pixels in all", str(reply))

    def test_a_crowd_gets_what_each_would_alone(self):
        orders = [(BALL,), (DARK, WIDE), (), (WIDE, BALL, DARK), (BALL, BALL), (DARK,)]
        bodies = [chat_of(*map(part_of, order), max_tokens=24) for order in orders]
        for model in MODELS.values():
            server = self.serve(*EXACT, "-b", 24, "-np", 4, model=model)
            with ThreadPoolExecutor(len(bodies)) as pool:
                together = list(pool.map(server.ask, ["/v1/chat/completions"] * 6, bodies))
            for body, reply in zip(bodies, together):
                alone = server.ask("/v1/chat/completions", body | {"cache_prompt": False})
                self.assert_same(reply, alone)

    def test_a_result_may_have_pictures_and_a_bad_one_becomes_a_note(self):
        server = self.serve(model=QWEN)

        def count(image):
            call = {"id": "1", "function": {"name": "look", "arguments": "{}"}}
            messages = [{"role": "user", "content": "Look."}]
            messages += [{"role": "assistant", "tool_calls": [call]}]
            messages += [{"role": "tool", "tool_call_id": "1", "content": [part_of(image)]}]
            body = {"messages": messages, "max_tokens": 1}
            return server.ask("/v1/chat/completions", body)["usage"]["prompt_tokens"]

        self.assertEqual(count(WIDE) - count(BALL), 12 * 6 - 8 * 8)
        self.assertLess(count(b"nonsense"), count(BALL))

    def test_refusals(self):
        server = self.serve(model=QWEN)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            address = f"http://127.0.0.1:{listener.getsockname()[1]}/a.png"
            for parts, words in [
                ([{"type": "image_url", "image_url": {"url": address}}], "fetches no address"),
                ([{"type": "image", "source": {"type": "url", "url": address}}], "no address"),
                ([{"type": "image_url", "image_url": "data:image/png;base64,@@"}], "not in base64"),
                ([part_of(BALL[:60])], "image 1"),
                ([part_of(BALL), part_of(png(9000, 9000, b""))], "image 2: 9000 by 9000"),
                ([part_of(DARK)] * 65, "may have 64 images"),
            ]:
                reply = server.ask("/v1/chat/completions", chat_of(*parts), status=400)
                self.assertIn(words, reply["error"]["message"])
            listener.setblocking(False)
            self.assertRaises(BlockingIOError, listener.accept)
        blind = self.serve("--no-mmproj", model=QWEN)
        reply = blind.ask("/v1/chat/completions", chat_of(part_of(BALL)), status=400)
        self.assertIn("takes only text", reply["error"]["message"])


if __name__ == "__main__":
    main()
