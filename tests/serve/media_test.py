"""Speech and embeddings on toy models, against the commands that do the same."""

import base64
import json
import shutil
import struct
import sys

from harness import BUILD, SOURCE, built_with, main, missing
from server_case import PATIENCE, Client, Server, ServerCase
from tiny_encoders import write_encoder
from tiny_voice import SAMPLE_RATE, write_voice

sys.path.append(str(SOURCE / "tests/whisper"))
from tiny_whisper import write_tiny_whisper

SPEECH, HEADER_SIZE = "/v1/audio/speech", 44


def converse(server, *events):
    """Sends (type, data) pairs. Returns the types and the payloads of the replies to them."""
    types, sound = [], b""
    with Client(server.ports("tcp")[0]).connect() as peer, peer.makefile("rb") as file:
        for kind, data in *events, ("ping", {}):
            peer.sendall(json.dumps({"type": kind, "data": data}).encode() + b"\n")
        while not types or types[-1] not in ("pong", "error"):
            line = json.loads(file.readline())
            json.loads(file.read(line["data_length"]))
            sound += file.read(line["payload_length"])
            types.append(line["type"])
    return types, sound


class Forms(ServerCase):
    def test_a_field_must_be_utf8(self):
        model = write_tiny_whisper(self.folder / "whisper")
        server = self.start("--whisper", model, "--platform", "cpu")
        part = b'--bb\r\nContent-Disposition: form-data; name="%s"\r\n\r\n%s\r\n'
        kind = {"Content-Type": "multipart/form-data; boundary=bb"}
        for name, encoding in (b"prompt", "cp1252"), (b"\xff", "cp1252"), (b"prompt", "utf-8"):
            body = part % (name, "Zoë".encode(encoding)) + part % (b"file", b"x") + b"--bb--\r\n"
            reply = server.ask("/inference", body, kind, status=400)
            self.assertEqual("is not UTF-8" in str(reply), encoding != "utf-8", reply)


class Voices(ServerCase):
    def setUp(self):
        super().setUp()
        if not shutil.which("espeak-ng"):
            missing("espeak-ng")
        self.first = write_voice(self.folder / "first.onnx")
        german = {"language": {"code": "de_DE"}, "espeak": {"voice": "de"}}
        self.second = write_voice(self.folder / "zweite Stimme.onnx", **german)
        voices = ("--voice", self.first, "--voice", self.second)
        self.server = self.start(*voices, "--uri", "tcp://127.0.0.1:0", "--platform", "cpu")

    def spoken(self, voice, text, *options):
        path = self.folder / "spoken.wav"
        self.clinfer("speak", "-m", voice, "--platform", "cpu", "-f", path, *options, text)
        return path.read_bytes()

    def test_openai(self):
        def speak(status=200, **options):
            body = {"input": "One. Two?", "response_format": "wav", **options}
            return self.server.ask(SPEECH, body, status=status)

        plain = self.spoken(self.first, "One. Two?")
        self.assertEqual(speak(voice="nova"), plain)
        styled = self.spoken(self.second, "One. Two?", "--speaker", "bob", "--length-scale", 2.5)
        self.assertEqual(speak(voice="zweite Stimme", speaker="bob", speed=0.5), styled)
        for bad in {"speaker": "eve"}, {"voice": str(self.first)}, {"speed": 9}, {"input": ""}:
            speak(400, **bad)
        if not built_with("SNDFILE"):
            missing("libsndfile")
        resampled = (len(plain) - HEADER_SIZE) * 24000 / SAMPLE_RATE
        self.assertAlmostEqual(len(speak(response_format="pcm")), resampled, delta=2)
        for name, start in ("flac", b"fLaC"), ("opus", b"OggS"), ("mp3", b"\xff"):
            self.assertTrue(speak(response_format=name).startswith(start), name)

    def test_wyoming(self):
        voice = {"voice": {"language": "de-AT", "speaker": "bob"}}
        expected = self.spoken(self.second, "Eins. Zwei?", "--speaker", "bob")[HEADER_SIZE:]
        whole = ("synthesize", {"text": "Eins. Zwei?", **voice})
        audio = ["audio-start", "audio-chunk", "audio-chunk", "audio-stop"]
        self.assertEqual(converse(self.server, whole, whole), (audio * 2 + ["pong"], expected * 2))
        chunks = [("synthesize-chunk", {"text": text}) for text in ("Ei", "ns. Zw", "ei?")]
        events = [("synthesize-start", voice), *chunks, whole, ("synthesize-stop", {})]
        replies = [*audio, "synthesize-stopped", "pong"]
        self.assertEqual(converse(self.server, *events), (replies, expected))
        self.assertEqual(converse(self.server, ("describe", {}))[0], ["info", "pong"])
        for event in (
            chunks[0],
            ("synthesize", {"text": 1}),
            ("synthesize", {"text": "a" * 4097}),
            ("synthesize", {"text": "a", "text_format": "ssml"}),
            ("synthesize", {"text": "a", "voice": {"name": str(self.first)}}),
            ("audio-stop", {}),
        ):
            self.assertEqual(converse(self.server, event), (["error"], b""))


class Stopping(ServerCase):
    def test_ctrl_c_does_not_end_the_programs_that_a_request_needs(self):
        espeak = BUILD / "clinfer-espeak"
        # As a terminal does, this signals the server's whole process group.
        script = f'#!/bin/sh\n[ -e "$0.armed" ] && kill -INT -$PPID\nexec "{espeak}" "$@"\n'
        self.write("bin/clinfer-espeak", script).chmod(0o755)
        program = shutil.copy(BUILD / ".libs/clinfer", self.folder / "bin")
        shutil.copy(BUILD / ".libs/libclinfer-io.so.0", self.folder / "bin")
        env = self.environment({"LD_LIBRARY_PATH": f"{self.folder}/bin:{BUILD}/.libs"})
        arguments = ("--voice", write_voice(self.folder / "a.onnx"), "--platform", "cpu", "-t", 1)
        server = Server(["setsid", program], arguments, env, self.folder)
        self.addCleanup(server.stop)
        body = {"input": "Hello.", "response_format": "wav"}
        expected = server.ask(SPEECH, body)
        self.write("bin/clinfer-espeak.armed", "")
        self.assertEqual(server.ask(SPEECH, body), expected)
        self.assertEqual(server.process.wait(PATIENCE), 0)


class Embeddings(ServerCase):
    def test_both_encodings(self):
        model = write_encoder(self.folder / "bert", "bert")
        server = self.start("--embed-model", model, "--platform", "cpu")
        texts = [f"the {number} cats" for number in range(35)]
        arguments = ("embed", "-m", model, "--platform", "cpu")
        expected = self.clinfer_json(*arguments, stdin="\n".join(texts))["embeddings"]
        for encoding in "float", "base64":
            data = server.ask("/v1/embeddings", {"input": texts, "encoding_format": encoding})[
                "data"
            ]
            self.assertEqual([item["index"] for item in data], list(range(len(texts))))
            for item, wanted in zip(data, expected):
                vector = item["embedding"]
                if encoding == "base64":
                    vector = struct.unpack(f"<{len(wanted)}f", base64.b64decode(vector, None, True))
                self.assertLess(max(abs(a - b) for a, b in zip(vector, wanted)), 1e-4)
        server.ask("/v1/embeddings", {"input": ["a"] * 2049}, status=400)
        self.assertIn("-m", server.ask("/v1/completions", {}, status=404)["error"]["message"])

    def test_a_long_text_is_cut_only_on_request(self):
        model = write_encoder(self.folder / "bert", "bert")
        server = self.start("--embed-model", model, "--platform", "cpu")
        request = {"input": ["cat"] * 40 + ["cat " * 23]}
        error = server.ask("/v1/embeddings", request, status=400)["error"]
        self.assertRegex(error["message"], "25 tokens at index 40.*takes 24.*truncate")
        for cut, words in [
            ({"truncate": True}, 22),
            ({"truncate_prompt_tokens": -1}, 22),
            ({"truncate_prompt_tokens": 7}, 5),
        ]:
            expected = server.ask("/v1/embeddings", {"input": "cat " * words})
            self.assertEqual(server.ask("/v1/embeddings", {"input": "cat " * 23, **cut}), expected)


if __name__ == "__main__":
    main()
