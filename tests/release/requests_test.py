"""The release's `serve` examples, and each route with every option that its manual lists."""

import json
import re

from harness import main
from release_case import ReleaseCase, tiny

# isort: split
from media_test import converse
from server_case import ServerCase

SAMPLING = {
    **{"seed": 1, "stop": ["never"], "top_p": 0.9, "top_k": 20, "min_p": 0.01, "temperature": 0.7},
    **{"presence_penalty": 0.1, "frequency_penalty": 0.1, "ignore_eos": True},
}
OPENAI = {**SAMPLING, "model": "any", "n": 2, "repeat_penalty": 1.1, "repeat_last_n": 8}
STREAM = {"stream": True, "stream_options": {"include_usage": True}}
CHAT = {
    **{"messages": [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}]},
    **{"chat_template_kwargs": {"enable_thinking": False}, "max_completion_tokens": 4},
    **{"user": "me", "metadata": {}, "store": False, **OPENAI},
}
COMPLETION = {"prompt": "a", "echo": True, "max_tokens": 4, **OPENAI}
PARAMETERS = {
    **{"max_new_tokens": 4, "do_sample": True, "truncate": 8, "return_full_text": True},
    **{"details": True, "repetition_penalty": 1.1, **SAMPLING},
}
TGI = {"inputs": "Hello", "parameters": PARAMETERS}
TEXT_REQUESTS = [
    ("/v1/models", None),
    ("/v1/models/tiny", None),
    ("/info", None),
    ("/v1/chat/completions", CHAT),
    ("/v1/chat/completions", {**CHAT, **STREAM}),
    ("/v1/completions", COMPLETION),
    ("/v1/completions", {**COMPLETION, **STREAM, "prompt": [[1, 300], [1]], "echo": False}),
    ("/generate", TGI),
    ("/generate_stream", TGI),
    ("/", TGI),
    ("/", {**TGI, "stream": True}),
    ("/v1/embeddings", {"input": ["A cat.", "A dog."], "encoding_format": "float"}),
]
HEARING = {"language": "en", "prompt": "am", "temperature": 0, "response_format": "verbose_json"}
WHISPER_CPP = {
    **{"translate": "true", "beam_size": 2, "best_of": 2, "temperature_inc": 0.2, "vad": "false"},
    **{"logprob_thold": -100, "no_speech_thold": 0.99, "no_timestamps": "false"},
    **{"token_timestamps": "true", "no_context": "true", **HEARING},
}
FORMS = [
    ("/v1/audio/transcriptions", {**HEARING, "timestamp_granularities[]": "word"}),
    ("/v1/audio/translations", {"response_format": "json"}),
    ("/inference", WHISPER_CPP),
]


class Requests(ReleaseCase, ServerCase):
    def setUp(self):
        super().setUp()
        self.use_drivers()
        self.start_hub()

    def post_form(self, server, route, fields, recording):
        parts = [(f'name="{name}"', str(value).encode()) for name, value in fields.items()]
        parts.append(('name="file"; filename="a.wav"', recording.read_bytes()))
        part = b"--edge\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n"
        body = b"".join(part % (head.encode(), data) for head, data in parts) + b"--edge--\r\n"
        return server.ask(route, body, {"Content-Type": "multipart/form-data; boundary=edge"})

    def test_the_first_example(self):
        server = self.start("-hf", "HuggingFaceTB/SmolLM2-135M-Instruct", "--idle-unload", 600)
        body = json.dumps({"messages": [{"role": "user", "content": "Hello"}]})
        as_curl = {"Content-Type": "application/x-www-form-urlencoded"}
        reply = server.ask("/v1/chat/completions", body, as_curl)
        self.assertEqual(reply["choices"][0]["message"]["role"], "assistant")

    def test_text_routes(self):
        model = tiny("gguf") / "tiny-Q8_0.gguf"
        server = self.start("-m", model, "-a", "tiny", "--embed-model", tiny("bert"))
        for route, body in TEXT_REQUESTS:
            name = route + " streamed" * ("stream" in (body or {}))
            self.assert_keys_kept(name, server.ask(route, body))
        server.ask("/health")
        self.assert_keys_kept("a refusal", server.ask("/v1/completions", {}, status=400))
        metrics = re.findall(r"(?m)^clinfer_\w+", server.ask("/metrics").decode())
        self.assert_nothing_lost("/metrics", set(metrics))

    def test_speech_routes_and_wyoming(self):
        options = "--whisper base --language en --beam-size 1 --voice en_US-ljspeech-medium".split()
        options += ["--uri", "tcp://127.0.0.1:0"]
        server = self.start(*options)
        recording = self.write_speech("a.wav")
        for route, fields in FORMS:
            self.assert_keys_kept(route, self.post_form(server, route, fields, recording))
        subtitles = self.post_form(server, FORMS[0][0], {"response_format": "vtt"}, recording)
        self.assertRegex(subtitles, rb"(?s)\AWEBVTT.* --> ")
        speech = {"input": "One.", "voice": "alloy", "speaker": "bob", "speed": 2}
        sound = server.ask("/v1/audio/speech", {**speech, "response_format": "wav"})
        self.assertEqual(sound[:4], b"RIFF")

        server = self.start(*options, "--no-http")
        types, _ = converse(server, ("describe", {}), ("synthesize", {"text": "One."}))
        self.assertEqual(types, ["info", "audio-start", "audio-chunk", "audio-stop", "pong"])


if __name__ == "__main__":
    main()
