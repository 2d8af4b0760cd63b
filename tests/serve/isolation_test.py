"""One client's requests neither change another's answers nor tell it anything."""

from harness import main
from server_case import ServerCase

COMPLETIONS = "/v1/completions"
SECRET = "The code of the safe in the office is 4711, as you know."


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def cached(server, prompt, key="", **options):
    reply = server.ask(COMPLETIONS, {"prompt": prompt, "max_tokens": 2, **options}, bearer(key))
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


class Keys(ServerCase):
    def test_a_comment_is_no_key(self):
        comments = ["# office keys", "#old-key", "#", "# " + "long " * 200]
        text = "\n".join([*comments, "  # indented", "a#b", ""])
        server = self.serve("--api-key-file", self.write("keys", text))
        for key in *comments, "# indented", "old-key", "a":
            server.ask("/v1/models", None, bearer(key), status=401)
        server.ask("/v1/models", None, bearer("a#b"))

    def test_keys_share_no_cache(self):
        keys = self.write("keys", "ann\nbob\neve\n")
        for slots in 1, 4:
            server = self.serve("--api-key-file", keys, "-np", slots)
            self.assertEqual(cached(server, SECRET, "ann"), 0)
            whole = cached(server, SECRET, "ann")
            self.assertGreater(whole, 40)
            self.assertEqual(cached(server, SECRET, "bob"), 0)
            self.assertEqual(cached(server, SECRET[:42], "eve"), 0)
            self.assertEqual(cached(server, SECRET, "ann"), whole if slots > 1 else 0)

    def test_cache_prompt(self):
        server = self.serve()
        self.assertEqual(cached(server, SECRET, cache_prompt=False), 0)
        self.assertEqual(cached(server, SECRET), 0)
        self.assertEqual(cached(server, [SECRET] * 2, cache_prompt=False, n=2), 0)
        self.assertGreater(cached(server, SECRET, cache_prompt=True), 40)
        before = server.metric("clinfer_prompt_tokens_cached_total")
        parameters = {"max_new_tokens": 1, "cache_prompt": False}
        server.ask("/generate", {"inputs": SECRET, "parameters": parameters})
        self.assertEqual(server.metric("clinfer_prompt_tokens_cached_total"), before)

    def test_wyoming_is_not_opened_beside_a_key_file(self):
        """The voice is missing, so nothing listens beyond loopback even if the guard fails."""
        keys = ("--api-key-file", self.write("keys", "ann\n"))

        def failure(*options):
            absent = ("--voice", self.folder / "absent.onnx", "--port", 0)
            return self.clinfer("serve", *absent, *options, status=2).stderr

        everywhere = ("--uri", "tcp://127.0.0.1:0", "--uri", "tcp://0.0.0.0:0")
        self.assertIn("--allow-open-wyoming", failure(*keys, *everywhere))
        self.assertIn("absent.onnx", failure(*keys, *everywhere, "--allow-open-wyoming"))
        self.assertIn("absent.onnx", failure(*everywhere))
        self.assertIn("absent.onnx", failure(*keys, "--uri", "tcp://localhost:0"))


class LongRope(ServerCase):
    """The tiny Phi-3 takes its long factors above 32 tokens."""

    def test_each_answer_is_as_it_is_alone(self):
        model = self.write_family("phi3-long")
        exact = ("-ctk", "f32", "-ctv", "f32", "--ignore-eos", "--raw", "-n", 10)
        text = SECRET.replace(" ", "") * 2
        # Short, long, one that becomes long while it is answered, and a short start of the long.
        prompts = ["Hello", text[:70], text[:27], text[:18], text[:60], "Why"]
        alone = [self.run_alone(prompt, *exact, model=model)["text"] for prompt in prompts]
        for batch in 8, 512:
            server = self.serve(*exact[:4], "-b", batch, model=model)
            options = {"max_tokens": 10, "ignore_eos": True, "temperature": 0}
            for _ in range(2):
                self.assertEqual([server.complete(p, **options) for p in prompts], alone)
                reply = server.ask(COMPLETIONS, {"prompt": prompts, **options})
                self.assertEqual([choice["text"] for choice in reply["choices"]], alone)
                self.assertEqual(reply["usage"]["completion_tokens"], 10 * len(prompts))
            self.assertEqual(cached(server, text[:50]), 49)


if __name__ == "__main__":
    main()
