"""A server whose model files are overwritten or cut short."""

import os

from harness import main
from server_case import ServerCase, eventually, read_events
from tiny_encoders import write_encoder
from tiny_model import write_tiny_llama
from tiny_voice import write_voice

LARGE = 17 << 20  # smaller files are copied
QUESTION = {"prompt": "a", "max_tokens": 8, "temperature": 0}


class Changed(ServerCase):
    def serve_file(self, size=None):
        self.model = write_tiny_llama(self.folder / "tiny.gguf")
        if size:
            os.truncate(self.model, size)
        return self.start("-m", self.model, "--platform", "cpu", "-t", 2, "-c", 100_000)

    def test_a_small_model_goes_on_answering(self):
        server = self.serve_file()
        expected = server.complete("a", max_tokens=8)
        for content in write_tiny_llama(self.folder / "other.gguf", seed=2).read_bytes(), b"":
            self.model.write_bytes(content)
            self.assertEqual(server.complete("a", max_tokens=8), expected)
            server.ask("/health")

    def test_a_large_one_fails_its_health_check_and_its_requests(self):
        server = self.serve_file(LARGE)
        server.ask("/health")
        with self.model.open("r+b") as file:
            file.write(write_tiny_llama(self.folder / "other.gguf", seed=2).read_bytes())
        self.assertIn("restart", server.ask("/health", status=503)["error"])
        reply = server.ask("/v1/completions", QUESTION, status=500)
        self.assertIn("tiny.gguf: the file was overwritten", reply["error"]["message"])

    def test_a_cut_during_an_answer(self):
        server = self.serve_file(LARGE)
        response = self.occupy(server).response
        response.readline()
        os.truncate(self.model, 0)
        errors = [event["error"] for event in read_events(response) if "error" in event]
        self.assertIn("cut short", errors[0]["message"])
        server.ask("/health", status=503)

    def test_a_model_that_cannot_be_loaded_again_after_idling(self):
        folder = write_encoder(self.folder / "bert", "bert")
        server = self.start("--embed-model", folder, "--platform", "cpu", "--idle-unload", 1)
        weights = folder / "model.safetensors"
        content = weights.read_bytes()
        eventually(lambda: "unloaded" in server.log())
        for size, status in (100, 503), (len(content), 200):
            weights.write_bytes(content[:size])
            server.ask("/v1/embeddings", {"input": "a"}, status=status)
            server.ask("/health", status=status)

    def test_another_model_of_the_same_size_is_not_served_after_idling(self):
        folder, voice = write_encoder(self.folder / "bert", "bert"), self.folder / "voice.onnx"
        models = "--embed-model", folder, "--voice", write_voice(voice)
        server = self.start(*models, "--platform", "cpu", "--idle-unload", 1)
        eventually(lambda: server.log().count("unloaded") == 2)
        weights = folder / "model.safetensors"
        weights.write_bytes(weights.read_bytes()[:-4] + bytes([1, 2, 3, 4]))
        write_voice(voice, espeak={"voice": "de"})
        for route in "/v1/embeddings", "/v1/audio/speech":
            reply = server.ask(route, {"input": "a"}, status=503)
            self.assertIn("another model", reply["error"]["message"])


if __name__ == "__main__":
    main()
