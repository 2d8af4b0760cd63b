"""What only a program sees of libclinfer-io. The commands' tests check its results."""

import ctypes as C
import fcntl
import os
import random
import shutil
import struct as packing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from binding import INPUT, OK, POINTER, SIZE, TEXT, Error, Failure, children, in_host, struct
from espeak_library import ipa
from harness import BUILD, SOURCE, TestCase, built_with, main, missing
from tiny_voice import write_voice

sys.path.append(str(SOURCE / "tests/cli"))
from mock_hub import REPOSITORY, MockHub  # noqa: E402

CANCELLED = 8
NAME = f"hf:{REPOSITORY}".encode()
WEIGHTS = random.Random(1).randbytes(300_000)
RAMP = list(range(-20_000, 20_000, 5))

Progress = struct(file=TEXT, done=C.c_uint64, total=C.c_uint64, speed=C.c_double, checks=C.c_bool)
OnProgress = C.CFUNCTYPE(C.c_bool, POINTER, C.POINTER(Progress))
SourceOptions = struct(
    size=SIZE, kind=C.c_int, file=TEXT, flags=C.c_bool * 2, on_progress=OnProgress
)
AudioOptions = struct(size=SIZE, name=TEXT, rate=SIZE, channels=SIZE, width=SIZE)
UtteranceOptions = struct(
    size=SIZE, style=POINTER, data=TEXT, numbers=C.c_float * 2, flags=C.c_bool * 3
)
Sentence = struct(phonemes=TEXT, samples=POINTER, count=SIZE)


def function(name):
    return C.CDLL(str(BUILD / ".libs/libclinfer-io.so"))[f"clinfer_{name}"]


def call(name, *arguments):
    error = Error()
    status = function(name)(*arguments, C.byref(error))
    if status != OK:
        raise Failure(status, error.why.decode())


def make(name, *arguments):
    handle = POINTER()
    call(name, *arguments, C.byref(handle))
    return handle


def resolve(name, goes_on=lambda progress: True, **given):
    """The path, or the status of a failure."""
    callback = OnProgress(lambda _, progress: goes_on(progress.contents))
    options = SourceOptions(C.sizeof(SourceOptions), on_progress=callback, **given)
    try:
        return C.string_at(make("source_resolve", name, C.byref(options))).decode()
    except Failure as failure:
        return failure.args[0]


def samples_of(data, *raw):
    options = AudioOptions(C.sizeof(AudioOptions), None, *raw)
    audio = make("audio_open_bytes", data, SIZE(len(data)), C.byref(options))
    piece, count, samples = (C.c_float * 999)(), SIZE(1), []
    while count.value:
        call("audio_read", audio, piece, SIZE(len(piece)), C.byref(count))
        samples += [round(sample * 32768) for sample in piece[: count.value]]
    function("audio_close")(audio)
    return samples


def sentences_of(voice, text, phonemes_only):
    options = UtteranceOptions(C.sizeof(UtteranceOptions), flags=(False, False, phonemes_only))
    utterance = make("utterance_create", voice, text, SIZE(len(text)), C.byref(options))
    while address := make("utterance_next", utterance).value:
        sentence = Sentence.from_address(address)
        yield [sentence.phonemes.decode(), sentence.count > 0]
    function("utterance_free")(utterance)


def at_once(task):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda _: task(), range(4)))


class Media(TestCase):
    def test_raw_samples_and_their_limits(self):
        def refusal(*raw):
            try:
                return samples_of(b"", *raw)
            except Failure as failure:
                return failure.args[0]

        def scene():
            stereo = b"".join(packing.pack("<2h", value, value) for value in RAMP)
            bad = [(999, 1, 2), (16000, 0, 2), (16000, 257, 2), (16000, 1, 0), (16000, 1, 5)]
            return [samples_of(stereo + b"\1", 16000, 2, 2), refusal(16000, 1, 2)] + [
                refusal(*raw) for raw in bad
            ]

        self.assertEqual(in_host(self, scene), [RAMP, [], *[INPUT] * 5])

    def test_ffmpeg_in_threads_of_a_host_without_standard_streams(self):
        if not shutil.which("ffmpeg"):
            missing("ffmpeg")
        raw = self.write("ramp", packing.pack(f"<{len(RAMP)}h", *RAMP))
        file = self.folder / "ramp.mka"
        command = ["ffmpeg", "-v", "error", "-f", "s16le", "-ar", "16000", "-i", raw]
        subprocess.run([*command, "-c:a", "flac", file], check=True, stdin=subprocess.DEVNULL)
        data = file.read_bytes()

        def stated_seconds():
            audio = make("audio_open_bytes", data, SIZE(len(data)), None)
            call("audio_read", audio, (C.c_float * 1)(), SIZE(1), C.byref(SIZE()))
            seconds = function("audio_seconds")
            seconds.restype = C.c_double
            return seconds(audio)

        self.assertEqual(in_host(self, stated_seconds), len(RAMP) / 16000)

        def scene():
            function("audio_close")(None)
            os.closerange(0, 3)
            return [samples_of(data), *at_once(lambda: samples_of(data))], children()

        self.assertEqual(in_host(self, scene), [[RAMP] * 5, []])

    def test_phonemes_with_and_without_sound(self):
        self.env["CLINFER_PLATFORM"] = "cpu"
        path = write_voice(self.folder / "voice.onnx")
        phonemes = [f"{ipa('Hello there')}.", f"{ipa('Is it')}?"]

        def scene():
            voice, text = make("voice_load", bytes(path), None), b"Hello there. Is it?"
            spoken = list(sentences_of(voice, text, False))
            return [spoken, *at_once(lambda: list(sentences_of(voice, text, True)))]

        spoken, *silent = in_host(self, scene)
        self.assertEqual(spoken, [[line, True] for line in phonemes])
        self.assertEqual(silent, [[[line, False] for line in phonemes]] * 4)


class Sources(TestCase):
    def setUp(self):
        super().setUp()
        if not built_with("CURL"):
            missing("libcurl")
        self.cache = self.use_private_cache()
        self.hub = MockHub({"m-Q4_K_M.gguf": WEIGHTS})
        self.addCleanup(self.hub.stop)
        self.env = {k: v for k, v in self.env.items() if not k.startswith("HF_")}
        self.env.update(no_proxy="*", HF_ENDPOINT=self.hub.url, HF_HOME=self.folder / "hub")

    def test_a_path_stays_a_path(self):
        def scene():
            return [resolve(b"a/b"), resolve(b"a/b", file=b"c"), resolve(NAME, kind=99)]

        self.assertEqual(in_host(self, scene), ["a/b", INPUT, INPUT])
        self.assertEqual(self.hub.requests, [])

    def test_a_stalled_download_is_cancelled_and_resumes(self):
        self.hub.cuts, self.hub.pauses = [100_000], True

        def scene():
            seen = []
            status = resolve(NAME, lambda progress: progress.done < 100_000)
            path = resolve(NAME, lambda p: not seen.append((p.file, p.done, p.total, p.checks)))
            whole = (b"m-Q4_K_M.gguf", len(WEIGHTS), len(WEIGHTS), False)
            return status, path, whole in seen

        status, path, told_of_the_end = in_host(self, scene)
        self.assertEqual((status, told_of_the_end), (CANCELLED, True))
        self.assertEqual(Path(path).read_bytes(), WEIGHTS)
        self.assertEqual(self.hub.requests[-1].range, "bytes=100000-")

    def test_waits_are_cancelled(self):
        def cancel_after(calls):
            left = iter(range(calls, -99, -1))
            return resolve(NAME, lambda _: next(left) > 0)

        self.hub.failures, self.hub.failure_headers = [429], {"Retry_After": "500"}
        self.assertEqual(in_host(self, lambda: cancel_after(20)), CANCELLED)
        self.hub.failures = []
        with self.write(self.cache / "models" / REPOSITORY / ".lock", "").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.assertEqual(in_host(self, lambda: cancel_after(20)), CANCELLED)
        self.assertEqual(self.hub.fetched(), [])

    def test_a_cancelled_check_loses_nothing(self):
        def scene():
            first = resolve(NAME, lambda progress: not progress.checks)
            path = resolve(NAME)
            os.utime(path)
            return [first, resolve(NAME, lambda _: False), resolve(NAME) == path]

        self.assertEqual(in_host(self, scene), [CANCELLED, CANCELLED, True])
        self.assertEqual(self.hub.fetched(), ["m-Q4_K_M.gguf"])

    def test_threads_download_once(self):
        (path,) = set(in_host(self, lambda: at_once(lambda: resolve(NAME))))
        self.assertEqual(Path(path).read_bytes(), WEIGHTS)
        self.assertEqual(self.hub.fetched(), ["m-Q4_K_M.gguf"])


if __name__ == "__main__":
    main()
