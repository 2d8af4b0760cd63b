"""Speakers in the library, `transcribe` and the server, where people are tones."""

import ctypes as C
import json
import re
import sys

from any_numpy import np
from harness import BUILD, SOURCE, TestCase, main
from tone_models import converse, wav, write_embedding, write_segmentation

sys.path += [str(SOURCE / "tests" / name) for name in ("library", "serve", "whisper")]
from binding import INPUT, POINTER, SIZE, Compute, Report, failure_of, in_host, struct
from server_case import ServerCase
from tiny_whisper import write_tiny_whisper

# The fourth person follows the first, who is the same voice to the segmentation.
LONG = [(1, 6, 0), (6.3, 11, 3), (11.5, 19, 1), (18, 24, 2), (38, 49, 1), (49.5, 53, 0)]
SHORT = [(0, 4, 1), (4, 8, 0), (8, 12, 1)]

Options = struct(size=SIZE, fewest=SIZE, most=SIZE)
Turn = struct(start=C.c_double, end=C.c_double, speaker=SIZE)
Speakers = struct(turns=C.POINTER(Turn), count=SIZE, speaker_count=SIZE)


class Diarizer(Compute):
    def __init__(self, *paths):
        self.library = C.CDLL(str(BUILD / ".libs/libclinfer.so"))
        self.library.clinfer_diarizer_report.restype = C.POINTER(Report)
        self.handle = self.make("diarizer_load", *map(bytes, paths), None)

    def turns(self, samples, piece=7777, fewest=0, most=0):
        options = Options(C.sizeof(Options), fewest, most)
        self.last = self.make("diarization_create", self.handle, C.byref(options))
        for first in range(0, len(samples), piece):
            part = samples[first : first + piece]
            self.call("diarization_add", self.last, POINTER(part.ctypes.data), len(part))
        found = C.cast(self.make("diarization_finish", self.last), C.POINTER(Speakers)).contents
        return [(turn.start, turn.end, turn.speaker) for turn in found.turns[: found.count]]


class WithModels(TestCase):
    def setUp(self):
        super().setUp()
        self.env["CLINFER_PLATFORM"] = "cpu"
        self.segmentation = write_segmentation(self.folder / "pyannote/onnx/model.onnx").parents[1]
        self.embedding = write_embedding(self.folder / "my voices/cam++.onnx").parent
        self.flags = ["--segmentation-model", self.segmentation, "--speaker-model", self.embedding]

    def assert_turns(self, found, truth, offset=0):
        order = list(dict.fromkeys(person for _, _, person in truth))
        self.assertEqual([turn[2] for turn in found], [order.index(turn[2]) for turn in truth])
        errors = np.array(found)[:, :2] - np.array(truth)[:, :2] - offset
        self.assertLess(abs(errors).max(), 0.06, found)


class Library(WithModels):
    def check_on(self, platform):
        def scene():
            diarizer = Diarizer(self.segmentation, self.embedding)
            turns = diarizer.turns(converse(LONG, 54))
            report = diarizer.library.clinfer_diarizer_report(diarizer.handle).contents
            return turns, report.platform.decode(), report.cpu_ops, report.fallback_count

        self.env["CLINFER_PLATFORM"] = platform
        turns, *report = in_host(self, scene)
        self.assert_turns(turns, LONG)
        return report

    def test_turns_on_the_cpu(self):
        self.check_on("cpu")

    def test_turns_on_pocl(self):
        self.use_drivers("pocl")
        self.assertEqual(self.check_on("pocl"), ["pocl", 0, 0])

    def test_bounds_and_odd_audio(self):
        def scene():
            diarizer = Diarizer(self.segmentation, write_embedding(self.folder / "one.onnx", 1))
            sound = converse(SHORT, 12)
            broken = sound.copy()
            broken[[5, 70000]] = np.nan, np.inf
            return {
                "broken": diarizer.turns(broken, piece=10**6),
                "one": diarizer.turns(sound, most=1),
                "nobody": [diarizer.turns(s, fewest=2) for s in (sound[:0], sound[:1], 0 * sound)],
                "brief": diarizer.turns(sound[:8000], fewest=3),
                "late": failure_of(diarizer.call, "diarization_add", diarizer.last, None, 0),
                "crossed": failure_of(diarizer.turns, sound, fewest=3, most=2),
            }

        seen = in_host(self, scene)
        self.assert_turns(seen["broken"], SHORT)
        self.assert_turns(seen["one"], [(0, 12, 0)])
        self.assert_turns(seen["brief"], [(0, 0.5, 0)])
        self.assertEqual(seen["nobody"], [[], [], []])
        self.assertEqual(seen["late"], [INPUT, "it has failed or is finished"])
        self.assertEqual(seen["crossed"], [INPUT, "it is above max_speakers"])


class Command(WithModels):
    def setUp(self):
        super().setUp()
        self.sound = self.write("talk.wav", wav(converse(SHORT, 12)))
        whisper = write_tiny_whisper(self.folder / "whisper")
        self.command = ["transcribe", "-m", whisper, "-bs", 1, "-nf", "--no-vad", "-l", "en"]

    def test_every_format_has_speakers(self):
        formats = "-otxt", "-osrt", "-ovtt", "-oj"
        result = self.clinfer_json(*self.command, *self.flags, *formats, "-ot", 500, self.sound)
        turns = [(t["start"], t["end"], int(t["speaker"][8:])) for t in result["turns"]]
        self.assert_turns(turns, [(0.5, 4, 1), *SHORT[1:]])
        segments = result["segments"]
        self.assertEqual({s["speaker"] for s in segments}, {"SPEAKER_00", "SPEAKER_01"})
        self.assertEqual([s["id"] for s in segments], list(range(len(segments))))
        for segment in segments:
            for word in segment["words"]:
                self.assertEqual(word["speaker"], segment["speaker"])
                if 4.3 < word["start"] and word["end"] < 7.7:
                    self.assertEqual(word["speaker"], "SPEAKER_01")
        plain = self.clinfer_json(*self.command, "-ot", 500, self.sound)
        self.assertEqual(plain["text"], result["text"])
        self.assertNotIn("speaker", json.dumps(plain["segments"]))

        saved = {e: (self.folder / f"talk.wav.{e}").read_text() for e in ("txt", "srt", "vtt")}
        labels = re.findall(r"(?m)^\[(SPEAKER_\d\d)\]: ", saved["txt"])
        self.assertEqual(labels, [segment["speaker"] for segment in segments])
        for name, label in ("srt", r"\[(SPEAKER_\d\d)\]: "), ("vtt", r"<v (SPEAKER_\d\d)>"):
            found = re.findall(rf" --> .*\n{label}", saved[name])
            self.assertEqual((len(found), set(found)), (saved[name].count(" --> "), set(labels)))
        twice = self.clinfer(*self.command, *self.flags, "-ot", 500, self.sound, self.sound)
        self.assertEqual(twice.stdout, 2 * saved["txt"])

    def test_refusals(self):
        for flags, cause in [
            (["--min-speakers", 3, "--max-speakers", 2], "above --max-speakers"),
            (["--live"], "excludes --diarize"),
            (["--speaker-model", self.segmentation], "not a speaker embedding model"),
            (["--segmentation-model", self.embedding], "not pyannote's"),
            (["--speaker-model", self.folder], "holds 0 .onnx files"),
        ]:
            result = self.clinfer(*self.command, *self.flags, *flags, self.sound, status=2)
            self.assertIn(cause, result.stderr)
        self.assertIn("needs --whisper", self.clinfer("serve", "--diarize", status=2).stderr)


class Served(WithModels, ServerCase):
    def post(self, server, path="/v1/audio/transcriptions", status=200, **fields):
        part = b'--bb\r\nContent-Disposition: form-data; name="%s"\r\n\r\n%s\r\n'
        body = b"".join(part % (name.encode(), str(v).encode()) for name, v in fields.items())
        body += part % (b"file", wav(converse(SHORT, 12))) + b"--bb--\r\n"
        kind = {"Content-Type": "multipart/form-data; boundary=bb"}
        return server.ask(path, body, kind, status=status)

    def test_requests_ask_for_speakers(self):
        whisper = "--whisper", write_tiny_whisper(self.folder / "whisper"), "-bs", 1, "-l", "en"
        server = self.start(*whisper, *self.flags)
        form = {"path": "/inference", "vad": "false", "temperature_inc": 0}
        reply = self.post(server, **form, response_format="diarized_json")
        self.assertEqual({segment["speaker"] for segment in reply["segments"]}, {"A", "B"})
        self.assertEqual(reply["usage"], {"type": "duration", "seconds": 12})
        reply = self.post(server, **form, response_format="verbose_json", max_speakers=1)
        self.assertEqual({word["speaker"] for word in reply["words"]}, {"SPEAKER_00"})
        self.assertIn("[SPEAKER_01]: ", self.post(server, **form, diarize="true")["text"])
        self.assertNotIn("SPEAKER", self.post(server, **form)["text"])
        refusal = self.post(server, status=400, min_speakers=3, max_speakers=2)
        self.assertIn("above max_speakers", str(refusal))
        refusal = self.post(self.start(*whisper), status=400, response_format="diarized_json")
        self.assertIn("without --diarize", str(refusal))


if __name__ == "__main__":
    main()
