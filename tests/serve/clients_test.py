"""The real openai, text-generation and wyoming clients, with real models."""

from python_tools import use_python_tools

use_python_tools()

import asyncio  # noqa: E402
import io  # noqa: E402
import json  # noqa: E402
import re  # noqa: E402
import socket  # noqa: E402
import subprocess  # noqa: E402
import typing  # noqa: E402
import wave  # noqa: E402
from pathlib import Path  # noqa: E402

import numpy as np  # noqa: E402
import openai  # noqa: E402
import pydantic  # noqa: E402
import requests  # noqa: E402
import text_generation  # noqa: E402
from harness import DEMO_MODEL, main, missing  # noqa: E402
from server_case import MODEL, PATIENCE, Client, ServerCase, eventually, is_refused  # noqa: E402
from wyoming.asr import Transcribe, Transcript, TranscriptChunk, TranscriptStart  # noqa: E402
from wyoming.audio import AudioChunk, AudioStart, AudioStop  # noqa: E402
from wyoming.client import AsyncTcpClient  # noqa: E402
from wyoming.error import Error  # noqa: E402
from wyoming.event import read_event, write_event  # noqa: E402
from wyoming.info import Describe, Info  # noqa: E402
from wyoming.ping import Ping, Pong  # noqa: E402
from wyoming.tts import (  # noqa: E402
    Synthesize,
    SynthesizeChunk,
    SynthesizeStart,
    SynthesizeStop,
    SynthesizeVoice,
)

VOICE, EMBEDDER = "en_US-ljspeech-medium", "hf:sentence-transformers/all-MiniLM-L6-v2"
LIBRIVOX = Path("/usr/share/pocketsphinx/test/data/librivox")
CLIP = LIBRIVOX / "sense_and_sensibility_01_austen_64kb-0880.wav"
NAMING_CLIP = LIBRIVOX / "sense_and_sensibility_01_austen_64kb-0870.wav"
CLIP_WORDS = ("he was not an", "young man")
WHISPER = ("--whisper", "tiny", "--language", "en", "--beam-size", 1)
WYOMING = ("--uri", "tcp://127.0.0.1:0")


def plain(text):
    return " ".join(re.findall("[a-z]+", text.lower()))


def wav_file(frames, rate):
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, rate, 0, "NONE", ""))
        writer.writeframes(frames)
    return file.getvalue()


def audio_events(frames, rate=16000, channels=1):
    chunks = [frames[at : at + 2048] for at in range(0, len(frames), 2048)]
    middle = [AudioChunk(rate, 2, channels, chunk) for chunk in chunks]
    return [AudioStart(rate, 2, channels), *middle, AudioStop()]


def converse(server, events, last):
    """What the server sends, up to an event of type `last` or an error."""

    async def talk():
        async with AsyncTcpClient("127.0.0.1", server.ports("tcp")[0]) as client:
            for event in events:
                await client.write_event(event.event())
            replies = [await client.read_event()]
            while replies[-1].type not in (last, "error"):
                replies.append(await client.read_event())
            return replies

    return asyncio.run(talk())


class ClientCase(ServerCase):
    def start_with_client(self, *arguments):
        server = self.start("--platform", "cpu", *arguments)
        client = openai.OpenAI(base_url=server.url + "/v1", api_key="key", max_retries=0)
        self.addCleanup(client.close)
        return server, client


class Text(ClientCase):
    def test_openai_and_tgi(self):
        model = ("--model-id", DEMO_MODEL[3:], "--quantize", "q8_0", "-c", 256)
        server, client = self.start_with_client(*model, "--api-key-file", self.write("k", "key\n"))
        self.assertEqual([model.id for model in client.models.list()], [DEMO_MODEL[3:]])
        self.assertRaises(openai.AuthenticationError, client.with_options(api_key="x").models.list)

        messages = [{"role": "user", "content": "What is the capital of France?"}]
        question = {"model": "any", "messages": messages, "temperature": 0, "max_tokens": 30}
        reply = client.chat.completions.create(**question, stop=".")
        self.assertEqual(reply.choices[0].message.content, "The capital of France is Paris")
        self.assertEqual(reply.choices[0].finish_reason, "stop")
        usage = {"stream_options": {"include_usage": True}}
        with client.chat.completions.stream(**question, stop=".", **usage) as stream:
            streamed = stream.get_final_completion()
        self.assertEqual(streamed.choices[0].message.content, reply.choices[0].message.content)
        self.assertEqual(streamed.usage.total_tokens, reply.usage.total_tokens)

        class City(pydantic.BaseModel):
            name: str = pydantic.Field(max_length=20)
            country: typing.Literal["France", "Peru"]
            founded: int | None = pydantic.Field(ge=0, le=2000)

        typed = {"max_tokens": 99, "response_format": City, "logprobs": True, "top_logprobs": 2}
        [choice] = client.chat.completions.parse(**question | typed).choices
        self.assertIsInstance(choice.message.parsed, City)
        spelled = b"".join(bytes(entry.bytes) for entry in choice.logprobs.content)
        self.assertEqual(spelled.decode(), choice.message.content)

        counting = {"model": "any", "prompt": "1, 2, 3, 4,", "max_tokens": 6}
        chunks = client.completions.create(**counting, temperature=0, stream=True)
        self.assertEqual("".join(chunk.choices[0].text for chunk in chunks), " 5, 6,")
        story = {"model": "any", "prompt": "Once", "max_tokens": 8, "n": 2, "seed": 3}
        first, second = (client.completions.create(**story).choices for _ in range(2))
        self.assertEqual(first, second)
        self.assertNotEqual(first[0].text, first[1].text)

        tgi = text_generation.Client(server.url, {"Authorization": "Bearer key"}, timeout=PATIENCE)
        result = tgi.generate(counting["prompt"], stop_sequences=["6"])
        self.assertEqual(result.generated_text, " 5, 6")
        self.assertEqual(result.details.finish_reason, "stop_sequence")
        self.assertTrue(all(-1 < token.logprob < 0 for token in result.details.tokens))
        events = list(tgi.generate_stream(counting["prompt"], max_new_tokens=6))
        self.assertEqual("".join(event.token.text for event in events), " 5, 6,")
        self.assertEqual(events[-1].details.finish_reason, "length")
        self.assertIn("Paris", tgi.chat(messages, temperature=0).choices[0].message.content)
        with self.assertRaisesRegex(text_generation.errors.ValidationError, "watermark"):
            tgi.generate("Hello", watermark=True)

    def test_each_client_can_read_a_streamed_chat(self):
        server, client = self.start_with_client("-m", MODEL, "-t", 1)
        question = {
            "messages": [{"role": "user", "content": "Hi"}],
            "temperature": 0,
            "max_tokens": 9,
        }
        expected = self.run_alone("Hi", "-n", 9)
        tgi = text_generation.Client(server.url, timeout=PATIENCE)
        choices = [chunk.choices[0] for chunk in tgi.chat(**question, stream=True)]
        self.assertEqual("".join(choice.delta.content for choice in choices), expected["text"])
        self.assertEqual(choices[-1].finish_reason, expected["finish_reason"])
        self.assertEqual(list(tgi.chat(**question, stream=True, logit_bias=[1.0])), [])  # refused
        with client.chat.completions.stream(**question, model="tgi") as stream:
            message = stream.until_done().current_completion_snapshot.choices[0].message
        self.assertEqual((message.role, message.content), ("assistant", expected["text"]))

    def test_embeddings(self):
        server, client = self.start_with_client("--embed-model", EMBEDDER, "--idle-unload", 1)
        texts = ["A cat sits on the mat.", "A kitten rests on a rug.", *map(str, range(40))]
        arguments = ("embed", "-m", EMBEDDER, "--platform", "cpu")
        expected = self.clinfer_json(*arguments, stdin="\n".join(texts))["embeddings"]
        for options in {}, {"encoding_format": "float"}:
            server.await_metric("clinfer_model_loaded", 0)
            reply = client.embeddings.create(model="any", input=texts, **options)
            np.testing.assert_allclose([item.embedding for item in reply.data], expected, atol=1e-4)
        self.assertEqual(client.embeddings.create(model="", input=texts[0]).usage.total_tokens, 9)
        for bad in {"input": [[1, 2]]}, {"input": []}, {"input": "a", "dimensions": 8}:
            self.assertRaises(openai.BadRequestError, client.embeddings.create, model="", **bad)


class SpeechCase(ClientCase):
    def setUp(self):
        super().setUp()
        if not CLIP.exists():
            missing("pocketsphinx-testdata")
        self.clip = CLIP.read_bytes()

    def assert_heard(self, text, phrases=CLIP_WORDS):
        for phrase in phrases:
            self.assertIn(phrase, plain(text))


class Listening(SpeechCase):
    def test_openai_and_whisper_cpp(self):
        server, client = self.start_with_client(*WHISPER, "--max-audio", 20, "--max-upload", 1)

        def transcribe(audio=self.clip, **options):
            return client.audio.transcriptions.create(model="whisper-1", file=audio, **options)

        text = transcribe().text
        self.assert_heard(text)
        granularities = {"timestamp_granularities": ["word", "segment"]}
        verbose = transcribe(response_format="verbose_json", **granularities)
        type(verbose).model_validate(verbose.model_dump())
        self.assertEqual((verbose.language, verbose.text), ("english", text))
        self.assertEqual(plain(" ".join(word.word for word in verbose.words)), plain(text))
        self.assertAlmostEqual(verbose.duration, (len(self.clip) - 44) / 32000, 2)
        self.assertRegex(transcribe(response_format="srt"), r"^1\n00:00:0\d,\d{3} --> ")

        form = {"temperature": "0.0", "temperature_inc": "0.2", "diarize": "false", "prompt": ""}
        reply = requests.post(server.url + "/inference", form, files={"file": self.clip})
        self.assertEqual(reply.json()["text"].strip(), text)
        for name, value in ("diarize", "true"), ("language", "klingon"), ("beam_size", "9"):
            reply = requests.post(server.url + "/inference", {name: value}, files={"file": b"x"})
            self.assertEqual(reply.status_code, 400)
            self.assertIn(name, reply.json()["error"])
        server.ask("/inference", {"file": str(CLIP)}, status=415)
        part = b'--bb\r\nContent-Disposition: form-data; name="file"\r\n\r\nRIFF'
        nameless = b"--bb\r\nContent-Disposition: form-data\r\n\r\nx\r\n--bb--\r\n"
        for body in b"", b"junk" * 99, part, part + b"\r\n" + part + b"\r\n--bb--\r\n", nameless:
            kind = {"Content-Type": "multipart/form-data; boundary=bb"}
            server.ask("/inference", body, kind, status=400)

        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{CLIP}\n#EXT-X-ENDLIST\n"
        listing = f"ffconcat version 1.0\nfile '{CLIP}'\n"
        for named in "", str(CLIP), playlist, listing:
            self.assertRaises(openai.BadRequestError, transcribe, named.encode())
        for seconds, flag in (21, "--max-audio"), (40, "--max-upload"):
            with self.assertRaisesRegex(openai.APIStatusError, f"413.*{flag}"):
                transcribe(wav_file(bytes(32000 * seconds), 16000))

    def test_hotwords_and_a_sound_track(self):
        server, client = self.start_with_client(*WHISPER, "--hotwords", "Mr. Jon Dashwud")
        film = self.folder / "film.mkv"
        command = ["ffmpeg", "-v", "error", "-i", CLIP, "-i", NAMING_CLIP, "-map", "0", "-map", "1"]
        subprocess.run([*command, "-c:a", "flac", film], check=True)

        def transcribe(**fields):
            create = client.audio.transcriptions.create
            return create(model="whisper-1", file=film, extra_body=fields).text

        self.assert_heard(transcribe(track=1))
        self.assertIn("Dashwud", transcribe(track=2))
        form = {"track": 2, "hotwords": "Mr. John Dashwoode"}
        reply = requests.post(server.url + "/inference", form, files={"file": film.read_bytes()})
        self.assertIn("Dashwoode", reply.json()["text"])
        for fields, cause in (
            ({"track": 3}, "2 sound tracks"),
            ({"track": 0}, "track"),
            ({"hotwords": "x, " * 200}, "hotwords.*the model takes 223"),
        ):
            self.assertRaisesRegex(openai.BadRequestError, cause, transcribe, **fields)

    def streamed_text(self, replies):
        start, *chunks, whole, stop = replies
        self.assertTrue(TranscriptStart.is_type(start.type) and stop.type == "transcript-stop")
        text = Transcript.from_event(whole).text
        self.assertEqual("".join(TranscriptChunk.from_event(c).text for c in chunks), text)
        return text

    def test_wyoming(self):
        limits = ("--max-audio", 20, "--idle-unload", 1)
        server = self.start(*WHISPER, *WYOMING, *limits, "--no-http", "--platform", "cpu")
        info = Info.from_event(*converse(server, [Describe()], "info"))
        self.assertTrue(info.asr[0].installed and not info.tts)
        self.assertLessEqual({"en", "de"}, set(info.asr[0].models[0].languages))
        self.assertEqual(Pong.from_event(*converse(server, [Ping("é")], "pong")).text, "é")

        stereo = np.repeat(np.frombuffer(self.clip[44:], "<i2"), 6).tobytes()
        events = [Transcribe(language="en-GB"), *audio_events(stereo, 48000, 2)]
        self.assertTrue(info.asr[0].supports_transcript_streaming)
        self.assert_heard(self.streamed_text(converse(server, events, "transcript-stop")))
        for silence in b"", bytes(64000):
            replies = converse(server, audio_events(silence), "transcript-stop")
            self.assertEqual(self.streamed_text(replies), "")
        named = Transcribe(
            language="en", transcript_names=["Dashwud"], transcript_terms=["x"] * 300
        )
        events = [named, *audio_events(NAMING_CLIP.read_bytes()[44:])]
        self.assertIn("Dashwud", self.streamed_text(converse(server, events, "transcript-stop")))
        start, *_ = converse(server, [Transcribe(language="nb"), *audio_events(b"")], "transcript")
        self.assertEqual(start.type, "transcript-start")
        for events, cause in (
            ([Transcribe(language="xx")], "language"),
            ([AudioStart(0, 2, 1)], "rate"),
            (audio_events(bytes(32000 * 21)), "--max-audio"),
            ([Synthesize("Hello")], "--voice"),
        ):
            self.assertIn(cause, Error.from_event(*converse(server, events, "error")).text)

        # A recording that has begun outlasts both the unloading and SIGTERM.
        *events, stop = audio_events(self.clip[44:])
        with server.connect() as idle, server.connect() as busy, busy.makefile("rwb") as file:
            for event in *events, Ping():
                write_event(event.event(), file)
            self.assertEqual(read_event(file).type, "pong")
            eventually(lambda: "unloaded" in server.log())
            server.process.terminate()
            self.assertEqual(idle.recv(1), b"")
            eventually(lambda: is_refused(server))
            write_event(stop.event(), file)
            self.assert_heard(self.streamed_text(list(iter(lambda: read_event(file), None))))
        self.assertEqual(server.process.wait(), 0)

    def test_wyoming_sends_text_while_speech_goes_on(self):
        server = self.start(*WHISPER, *WYOMING, "--no-http", "--platform", "cpu")
        *events, stop = audio_events(NAMING_CLIP.read_bytes()[44:] + bytes(48000))

        async def talk():
            async with AsyncTcpClient("127.0.0.1", server.ports("tcp")[0]) as client:
                for event in events:
                    await client.write_event(event.event())
                    await asyncio.sleep(0.04)
                early = [await asyncio.wait_for(client.read_event(), PATIENCE) for _ in range(2)]
                await client.write_event(stop.event())
                while early[-1].type != "transcript-stop":
                    early.append(await client.read_event())
                return early

        self.assert_heard(
            self.streamed_text(asyncio.run(talk())), ["leisure to consider", "for them"]
        )

    def test_wyoming_limits(self):
        server = self.start(*WHISPER, *WYOMING, "--max-connections", 1, "--platform", "cpu")
        wyoming = Client(server.ports("tcp")[0])
        with wyoming.connect() as first, first.makefile("rb") as file:
            server.await_metric("clinfer_wyoming_connections", 1)
            self.assertEqual(Error.from_event(*converse(server, [Ping()], "pong")).code, "busy")
            first.sendall(json.dumps({"type": "news"}).encode() + b"\nPOST / HTTP/1.1\r\n")
            self.assertEqual(Error.from_event(read_event(file)).code, "bad-request")
            self.assertIsNone(read_event(file))
            first.shutdown(socket.SHUT_WR)


class Speaking(SpeechCase):
    def test_whisper_hears_what_the_voice_said(self):
        server, client = self.start_with_client(*WHISPER, *WYOMING, "--voice", VOICE)

        def speak(text, **options):
            return client.audio.speech.create(model="tts-1", input=text, **options).content

        def hear(audio):
            return client.audio.transcriptions.create(model="whisper-1", file=audio).text

        self.assert_heard(hear(speak("Turn on the kitchen light.", voice="alloy")), ["kitchen"])
        for name, codec in ("opus", "opus"), ("flac", "flac"), ("wav", "pcm_s16le"):
            path = self.write("speech", speak("Yes.", voice=VOICE, response_format=name))
            probe = ["ffprobe", "-v", "error", "-show_entries", "stream=codec_name", path]
            self.assertIn(f"codec_name={codec}\n", subprocess.check_output(probe, text=True))
        raw = {"voice": VOICE, "response_format": "pcm"}
        slow, fast = (speak("Good morning.", speed=speed, **raw) for speed in (0.8, 2))
        self.assertGreater(len(slow), 1.3 * len(fast))
        self.assert_heard(hear(wav_file(slow, 24000)), ["good morning"])
        for bad in {"voice": str(CLIP)}, {"response_format": "aac"}, {"instructions": "Shout"}:
            self.assertRaises(openai.BadRequestError, speak, "Hello", **{"voice": VOICE, **bad})
        self.assertRaises(openai.BadRequestError, speak, "a" * 4097, voice=VOICE)

        tts = Info.from_event(*converse(server, [Describe()], "info")).tts[0]
        self.assertEqual([(v.name, v.languages) for v in tts.voices], [(VOICE, ["en_US"])])
        self.assertTrue(tts.supports_synthesize_streaming)
        replies = converse(server, [Synthesize("Yes.", SynthesizeVoice(VOICE))], "audio-stop")
        self.assertEqual(AudioStart.from_event(replies[0]).rate, 22050)
        self.assertEqual({reply.type for reply in replies[1:-1]}, {"audio-chunk"})
        unknown = converse(server, [Synthesize("Ja.", SynthesizeVoice(language="de"))], "error")
        self.assertIn("no voice", Error.from_event(*unknown).text)

        start = SynthesizeStart(SynthesizeVoice(language="en"))
        chunks = ["Good mor", "ning. The door", " is open."]
        early = converse(server, [start, *map(SynthesizeChunk, chunks[:2])], "audio-chunk")
        self.assertEqual([reply.type for reply in early], ["audio-start", "audio-chunk"])
        events = [*map(SynthesizeChunk, chunks), Synthesize("".join(chunks)), SynthesizeStop()]
        replies = converse(server, [start, *events], "synthesize-stopped")
        self.assertEqual(replies[-2].type, "audio-stop")
        frames = b"".join(AudioChunk.from_event(reply).audio for reply in replies[1:-2])
        heard = plain(hear(wav_file(frames, 22050)))
        self.assertEqual((heard.count("morning"), heard.count("open")), (1, 1), heard)


if __name__ == "__main__":
    main()
