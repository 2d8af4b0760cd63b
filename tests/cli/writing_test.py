"""No command loses a file by writing its own."""

import json
import os
import resource
import subprocess

from any_numpy import np
from command_case import TEXT, CommandCase
from harness import CLINFER, main
from onnx_wire import model, node, port

CUE = "1\n00:00:00,000 --> 00:00:01,000\nCorrected by an editor\n\n"


def limit_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))


class Writing(CommandCase):
    def setUp(self):
        super().setUp()
        self.commands["speak"] = self.commands["speak"][:4]
        self.out.mkdir()

    def files(self):
        return {path: hash(path.read_bytes()) for path in self.folder.rglob("*") if path.is_file()}

    def assert_all_kept(self, says, *arguments, status=2, **options):
        before = self.files()
        result = self.start(*arguments, **options)
        self.assertEqual(self.files(), before, arguments)
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertIn(says, result.stderr.decode())

    def succeed(self, *arguments, **options):
        result = self.start(*arguments, **options)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def test_speak_replaces_only_sound(self):
        book = self.write("book.txt", TEXT)
        (self.folder / "soft.wav").symlink_to(book)
        os.link(book, self.folder / "hard.wav")
        self.assert_all_kept("-i the text", "speak", "-f", book, "out.wav", text="")
        for name in book, self.folder / "soft.wav", self.folder / "hard.wav":
            self.assert_all_kept("an input", "speak", "-i", book, "-f", name)
        for path in book, self.commands["speak"][1], self.write("photo.wav", "RIFF....WEBP"):
            line = json.dumps({"text": "Hi", "output_file": str(path)})
            self.assert_all_kept("not a WAV file", "speak", "--json-input", text=line)

        sound = self.succeed("speak")
        for path in self.recording, self.write("from mktemp", ""):
            self.succeed("speak", "-f", path)
            self.assertEqual(path.read_bytes(), sound)
        self.assertEqual(self.succeed("speak", "-f", "/dev/stdout"), sound)
        self.assertEqual(self.succeed("speak", "-f", "/dev/fd/1"), sound)

    def test_no_silence_takes_the_place_of_sound(self):
        named = {"output_file": str(self.recording)}
        empty, spoken = (json.dumps({"text": text, **named}) for text in ("", "Hi"))
        self.assert_all_kept("nothing to speak", "speak", "--json-input", text=empty)
        both = ("speak", "--json-input", "-f", self.recording)
        self.assert_all_kept("two results", *both, text=spoken)
        before, own = self.recording.read_bytes(), self.out / "own.wav"
        line = json.dumps({"text": "Hi", "output_file": str(own)})
        self.assertEqual(json.loads(self.succeed(*both, "--json", text=line))["files"], [str(own)])
        self.assertEqual(self.recording.read_bytes(), before)

    def test_links_are_followed_and_stay(self):
        link = self.folder / "link.wav"
        link.symlink_to("absent.wav")
        self.assert_all_kept("link to no file", "speak", "-f", link)
        target = self.write("absent.wav", "")
        target.chmod(0o600)
        self.succeed("speak", "-f", link)
        self.assertEqual((target.read_bytes()[:4], target.stat().st_mode & 0o777), (b"RIFF", 0o600))

    def test_edited_subtitles_stay(self):
        beside = self.write(f"{self.recording}.srt", CUE)
        inside = self.write(self.out / "a talk.srt", CUE)
        for path, options in (beside, ["-osrt", "-otxt"]), (inside, ["--output-dir", self.out]):
            self.assert_all_kept("--overwrite", "transcribe", *options)
            printed = self.succeed("transcribe", *options, "--overwrite")
            self.assertEqual(path.read_bytes(), printed)

    def test_the_other_recordings_go_on(self):
        kept = self.write(f"{self.recording}.srt", CUE)
        other = self.write("other.wav", self.recording.read_bytes())
        result = self.start("transcribe", "-osrt", other)
        self.assertEqual((result.returncode, kept.read_text()), (2, CUE))
        self.assertEqual((self.folder / "other.wav.srt").read_bytes(), result.stdout)

    def test_a_named_transcript_replaces_only_its_kind(self):
        every = ("transcribe", "-otxt", "-ovtt", "-oj", "-of", self.out / "x")
        notes = self.write(self.out / "x.txt", "Unrelated notes")
        self.assert_all_kept("--overwrite", *every)
        self.assertNotIn(b"-of", self.start(*every).stderr.splitlines()[-1])
        notes.unlink()
        self.succeed(*every)
        self.succeed(*every, "--overwrite")
        others = {"txt": b"\0\1", "srt": "notes", "vtt": CUE, "json": '{"name": "package"}'}
        for extension, content in others.items():
            path = self.write(self.out / f"x.{extension}", content)
            self.assert_all_kept("and is not", *every, "--overwrite")
            self.assertNotIn(b"--overwrite", self.start(*every, "--overwrite").stderr)
            path.unlink()

    def test_a_recording_that_breaks_off_replaces_nothing(self):
        self.write(f"{self.recording}.srt", CUE)
        self.recording.write_bytes(self.recording.read_bytes()[:-9000])
        for options in ["--overwrite"], ["-of", self.recording, "--overwrite"]:
            self.assert_all_kept("not replaced", "transcribe", "-osrt", *options)

    def test_tensors(self):
        np.save(self.out / "y.npy", np.zeros(1000, "f"))
        self.assert_all_kept("--overwrite", "onnx")
        self.succeed("onnx", "--overwrite")
        np.testing.assert_array_equal(np.load(self.out / "y.npy"), -np.ones(1000))
        (self.out / "y.npy").write_text("notes")
        self.assert_all_kept("not an .npy file", "onnx", "--overwrite")
        (self.out / "y.npy").unlink()
        (self.out / "y.npy").symlink_to("../x.npy")
        self.assert_all_kept("an input", "onnx", "--overwrite")

    def test_a_full_disk_leaves_every_old_file(self):
        nodes = [node("small = ReduceSum x"), node("y = Neg x")]
        network = self.write("two.onnx", model(nodes, [port("x", shape=[1000])], ["small", "y"]))
        np.save(self.out / "small.npy", np.zeros(1))
        self.write(self.out / "y.json", '{"text": "old"}')
        self.write(self.out / "y.txt", "old")
        for arguments in [
            ("onnx", "-m", network, "--overwrite"),
            ("transcribe", "-otxt", "-oj", "-of", self.out / "y", "--overwrite"),
            ("doctor", "--save", self.write("old.json", '{"clinfer_snapshot": 1}')),
        ]:
            self.assert_all_kept("File too large", *arguments, status=1, preexec_fn=limit_size)

    def test_snapshots(self):
        self.assert_all_kept("not a doctor snapshot", "doctor", "--save", self.write("log", TEXT))
        saved = self.folder / "saved.json"
        self.succeed("doctor", "--save", saved)
        self.succeed("doctor", "--save", saved)
        with saved.open() as file:
            command = [CLINFER, "doctor", "--from", "-", "--save", saved]
            result = subprocess.run(command, stdin=file, env=self.env, capture_output=True)
        self.assertIn(b"an input", result.stderr)


if __name__ == "__main__":
    main()
