"""`speak` with a voice that spells out its inputs: text, options, outputs and refusals."""

import array
import io
import json
import random
import re
import resource
import signal
import subprocess
import time
import wave

from espeak_library import ipa, library
from harness import CLINFER, TestCase, main
from tiny_voice import SAMPLE_RATE, SYMBOLS, read_sentences, write_voice


class Speak(TestCase):
    def setUp(self):
        super().setUp()
        library()
        self.env["CLINFER_PLATFORM"] = "cpu"
        self.voice = write_voice(self.folder / "my voices" / "zoë.onnx")

    def sound(self, *arguments, **options):
        result = self.clinfer("speak", "-m", self.voice, *arguments, **options)
        return result.stdout.encode(errors="surrogateescape")

    def heard(self, *arguments, **options):
        return read_sentences(self.sound("--output_raw", "--no-normalize", *arguments, **options))

    def phonemes(self, *arguments, **options):
        return [sentence.phonemes for sentence in self.heard(*arguments, **options)]

    def refusal(self, *arguments, status=2, **options):
        return self.clinfer("speak", "-m", self.voice, *arguments, status=status, **options).stderr

    def frames(self, data):
        with wave.open(io.BytesIO(data)) as file:
            self.assertEqual(file.getparams()[:3], (1, 2, SAMPLE_RATE))
            self.assertEqual(len(data), 44 + 2 * file.getnframes())
            return file.readframes(file.getnframes())

    def test_ids_are_framed_and_spaced_as_in_piper(self):
        [sentence] = self.heard("[[ hæ ]]")
        self.assertEqual(sentence.ids, [1, 0, SYMBOLS.index("h"), 0, SYMBOLS.index("æ"), 0, 2])
        self.assertEqual((sentence.scales, sentence.speaker), ([0.5, 1.25, 0.75], 0))

    def test_punctuation_reaches_the_voice(self):
        self.assertEqual(
            self.phonemes('Well, he said: "Stop!" Why? One; two... three.\nTitle\nIt is\nwrapped'),
            [
                f"{ipa('Well')}, {ipa('he said')}: {ipa('Stop')}!",
                f"{ipa('Why')}?",
                f"{ipa('One')}; {ipa('two')}, {ipa('three')}.",
                ipa("Title"),
                ipa("It is wrapped"),
            ],
        )
        text = "Dr. Smith paid 1,250.75 at 10:30 a.m. on example.org"
        self.assertEqual(self.phonemes(f"{text}."), [f"{ipa(text)}."])
        self.assertEqual(self.phonemes("Say [[ hæ ]], then"), [f"{ipa('Say')} hæ, {ipa('then')}"])

    def test_amounts_dates_and_abbreviations_are_espeaks(self):
        common = "$1,234.50 €5 £3.50, 1.234,56 234 -7 50% 3:45"
        common += " 12/25/2024 2024-12-25 5. 1. 2024. XIV. II., A. B x"
        words = {
            "en-us": "Jan. Dr. Mr. No. St. U.S. e.g., i.e. a.m., p.m.; etc., etc.)"
            " (approx.) Ph.D., Inc.? 1st Then it",
            "de": "3. 21. Oktober z. B. bzw. Nr. d.h., usw., Dr. König am 1.-3. Mai und",
            "fr": "M. Mme. c.-à-d., etc., 1er janvier Oui ! : « et",
            "hu": "január 2., 5. 2.-kal szerda stb., Hétfő pl.",
            "fi": "5. tammikuuta esim., Klo 3., ja",
            "ru": "г., т.д., т.е. 5-го Января руб. и",
        }
        for voice, own in words.items():
            write_voice(self.voice, espeak={"voice": voice})
            draw = random.Random(voice)
            pool = f"{common} {own} {own}".split(" ")
            for text in (" ".join(["1", *draw.choices(pool, k=40)]) for _ in range(6)):
                result = self.clinfer_json("speak", "-m", self.voice, "-f", "/dev/null", text)
                said = " ".join(sentence["phonemes"] for sentence in result["sentences"])
                self.assertEqual(
                    *(re.sub("[.,;:?!]", "", side) for side in (said, ipa(text, voice))), text
                )

    def test_abbreviations_end_no_sentence(self):
        for text in "See Fig. 3 of Jan. 5", "The U.S. Army or e.g. Mt. Everest", "Am 3. Oktober":
            self.assertEqual(self.phonemes(text), [ipa(text)])
        for text in "At 3 p.m. Then", "He said no. Then", "It is $1,234.50. Then", "'Go.' Then":
            self.assertEqual(self.phonemes(text)[1:], [ipa("Then")])
        self.assertEqual(self.phonemes("1\u00a0234"), [ipa("1 234")])
        self.assertEqual(self.phonemes("Plan A. B"), [ipa("Plan A. B")])

    def test_the_default_speaker(self):
        write_voice(self.voice, default_speaker_id=2)
        lines = '{"text": "Hi"}\n{"text": "Hi", "speaker_id": 0}\n'
        heard = self.heard("Hi") + self.heard("-s", "Zoë", "Hi")
        heard += self.heard("--json-input", stdin=lines)
        self.assertEqual([sentence.speaker for sentence in heard], [2, 0, 2, 0])
        write_voice(self.voice, default_speaker_id=3)
        self.assertIn("default_speaker_id is beyond", self.refusal("Hi"))

    def test_tones_and_stresses_are_the_librarys(self):
        for voice, reference, text in [
            ("cmn", "cmn-latn-pinyin", "你好我想买五百把小雨伞"),
            ("cmn", "cmn-latn-pinyin", "妈妈骂马吗 123"),
            ("vi", "vi", "Xin chào tôi là người Việt Nam"),
            ("vi-vn-x-south", "vi-vn-x-south", "ma mà má mả mã mạ hello"),
            ("en-us", "en-us", "what is it"),
        ]:
            write_voice(self.voice, espeak={"voice": voice})
            result = self.clinfer_json("speak", "-m", self.voice, "-f", "/dev/null", text)
            phonemes = [sentence["phonemes"] for sentence in result["sentences"]]
            self.assertEqual(phonemes, [ipa(text, reference)])

    def test_awkward_text_is_just_spoken(self):
        trap = self.folder / "trap"
        for text in (
            "-5 degrees",
            "--help me",
            "- a list",
            f"-w {trap}",
            f"$(touch {trap}) `touch {trap}` & echo 'a' \"b\" > {trap} | %s %n \\",
            "<speak>the <break/> tag</speak>",
        ):
            self.assertEqual(self.phonemes(text), [ipa(text)], text)
        self.assertFalse(trap.exists())
        self.assertEqual(self.phonemes("--", "-v"), [ipa("-v")])
        self.assertEqual(self.phonemes("if [[ test ]] then"), [ipa("if [[ test ]] then")])
        self.assertNotEqual(self.phonemes("[[h@l'oU]]"), [ipa("hello")])
        self.assertEqual(self.phonemes("one\x0150S\x7ftwo"), [ipa("one 50S two")])

    def test_long_text_loses_nothing(self):
        words = self.phonemes(stdin="window " * 700)
        self.assertGreater(len(words), 5)
        self.assertEqual(" ".join(words).split(), [ipa("window")] * 700)
        numbers = [f"Item {number}, yes." for number in range(70)]
        expected = [f"{ipa(text.split(',')[0])}, {ipa('yes')}." for text in numbers[::23]]
        self.assertEqual(self.phonemes(" ".join(numbers))[::23], expected)

    def test_files_as_people_save_them(self):
        expected = self.phonemes("Café one.", "Two.")
        self.assertEqual(self.phonemes("Cafe\u0301 one.", "Two."), expected)
        for encoding in ("utf-8-sig", "utf-16"):
            data = "Café one.\r\nTwo.\r\n".encode(encoding)
            self.assertEqual(self.phonemes("--input_file", self.write("a b.txt", data)), expected)
            self.assertEqual(self.phonemes(stdin=data), expected)

    def test_pipers_options(self):
        flags = "--length_scale 2 --noise_scale 0 --noise_w 0.25 --sentence_silence 0.01 --use-cuda"
        first, second = self.heard(*flags.split(), "One. Two.")
        self.assertEqual((first.scales, first.silence, second.silence), ([0, 2, 0.25], 0, 160))
        lines = self.heard("--sentence-silence", 0.5, "--noise-w-scale", 0, stdin="One\nTwo\n")
        self.assertEqual([(line.silence, line.scales[2]) for line in lines], [(0, 0), (8000, 0)])
        for name, number in {"bob": 1, "Zoë": 0, "2": 2, "0": 2}.items():
            self.assertEqual(self.heard("-s", name, "Hi")[0].speaker, number)
        for flags, peak in (([], 32767), (["--volume", 0.5], 16384), (["--volume", 9], 32767)):
            self.assertEqual(max(array.array("h", self.sound("--output-raw", *flags, "Hi"))), peak)
        config = self.voice.with_suffix(".onnx.json").rename(self.folder / "other.json")
        self.assertEqual(len(self.heard("-c", config, "Hi")), 1)

    def test_a_speaker_with_a_long_name(self):
        write_voice(self.voice, speaker_id_map={"n" * 300: 2})
        self.assertEqual(self.heard("-s", "n" * 300, "Hi")[0].speaker, 2)

    def test_voices_by_name_and_by_folder(self):
        expected = self.sound("Hi")
        self.assertEqual(self.sound("-m", "zoë", "--data-dir", self.voice.parent, "Hi"), expected)
        self.assertEqual(self.sound("-m", self.voice.parent, "Hi"), expected)

    def test_voices_that_read_letters_or_map_phonemes(self):
        ids = {symbol: [number] for number, symbol in enumerate(SYMBOLS)}
        write_voice(
            self.voice,
            phoneme_type="text",
            phoneme_map={"x": ["k", "s"]},
            vowel_clusters=[["o", "u"]],
            phoneme_id_map={**ids, "ou": ids["w"]},
        )
        broken = self.write("lib/libespeak-ng.so.1", "").parent
        result = self.phonemes("Café 77, FOUX!", env={"LD_LIBRARY_PATH": broken})
        self.assertEqual(result, ["cafe\u0301 , fwks!"])
        self.assertEqual(self.refusal("77", status=0).count("no phoneme '7'"), 1)

    def test_every_output_holds_the_same_sound(self):
        raw, path = self.sound("--output-raw", "One. Two."), self.folder / "out é.wav"
        self.assertEqual(self.frames(self.sound("One. Two.")), raw)
        self.assertEqual(self.frames(self.sound("-f", "-", stdin="One. Two.")), raw)
        result = self.clinfer_json("speak", "-m", self.voice, "-f", path, "One. Two.")
        self.assertEqual(self.frames(path.read_bytes()), raw)
        self.assertEqual((result["files"], result["backend"]["platform"]), ([str(path)], "cpu"))
        self.assertEqual(result["sentences"][1]["phonemes"], ipa("Two") + ".")

        folder = self.folder / "new" / "folder"
        paths = self.sound("-d", folder, stdin="One.\n\nTwo.\n").decode().splitlines()
        self.assertEqual(paths, sorted(map(str, folder.iterdir())))
        self.assertEqual(
            b"".join(self.frames(p.read_bytes()) for p in sorted(folder.iterdir())), raw
        )
        named = self.sound("-d", folder, "--output-dir-naming", "text", "../a/b?")
        self.assertEqual(named.decode(), f"{folder}/ab.wav\n")
        blocked = folder / "ab.wav/below"
        self.assertRegex(self.refusal("-d", blocked, "Hi"), r"error: .*/below: Not a directory\n\Z")

    def test_lines_that_come_to_one_name_keep_their_files(self):
        folder = self.write("out/Yes-2.wav", "earlier").parent
        options = ("-d", folder, "--output-dir-naming", "text", "--no-normalize")
        paths = self.sound(*options, stdin="Yes?\nYes\n").decode().splitlines()
        self.assertEqual(paths, [f"{folder}/Yes.wav", f"{folder}/Yes-3.wav"])
        sounds = [self.frames((folder / name).read_bytes()) for name in ("Yes.wav", "Yes-3.wav")]
        spoken = [sentence.phonemes for sentence in read_sentences(b"".join(sounds))]
        self.assertEqual(spoken, [ipa("Yes") + "?", ipa("Yes")])
        self.assertEqual((folder / "Yes-2.wav").read_text(), "earlier")

    def test_json_lines(self):
        own = self.folder / "own.wav"
        lines = [{"speaker": "bob"}, {"output_file": str(own)}, {"speaker_id": 2}, {}]
        text = "".join(json.dumps({"text": "Hi", **line}) + "\n" for line in lines)
        self.assertEqual([s.speaker for s in self.heard("--json-input", stdin=text)], [1, 2, 0])
        self.assertEqual(len(read_sentences(self.frames(own.read_bytes()))), 1)
        self.assertRegex(self.refusal("--json-input", stdin="\n\n{}"), "line 3: .*text")
        self.assertIn("no speaker 7", self.refusal("--json-input", '{"text":"a","speaker_id":7}'))

    def start(self, *arguments, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [CLINFER, "speak", "-m", self.voice, *arguments]
        return subprocess.Popen(command, env=self.environment(), bufsize=0, **pipes, **options)

    def test_a_line_is_heard_before_the_next_is_written(self):
        expected = self.sound("--output-raw", "One.")
        signal.alarm(120)
        with self.start("--output-raw") as process:
            process.stdin.write(b"One.\n")
            self.assertEqual(process.stdout.read(len(expected)), expected)
            process.stdout.close()
            process.stdin.write(b"Two.\n")
            self.assertEqual(process.wait(), 0)
        signal.alarm(0)

    def test_a_failure_leaves_the_old_file(self):
        def limit_size():
            resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

        old = self.sound("Old")
        path = self.write("out/old.wav", old)
        with self.start("-f", path, "--sentence-silence=9", "A! B!", preexec_fn=limit_size) as full:
            self.assertIn(b"File too large", full.communicate()[1])
        self.assertEqual(full.returncode, 1)
        self.assertIn("nothing in it", self.refusal("-f", path, " ... "))
        broken = self.write("lib/libespeak-ng.so.1", "").parent
        message = self.refusal("-f", path, "Hi", status=1, env={"LD_LIBRARY_PATH": broken})
        self.assertIn("install the package espeak-ng", message)
        self.assertEqual([file.read_bytes() for file in path.parent.iterdir()], [old])
        self.assertIn("No space left", self.refusal("-f", "/dev/full", "Hi", status=1))
        self.assertIn("No such file", self.refusal("-f", self.folder / "no" / "a.wav", "Hi"))

    def test_an_interruption_leaves_nothing(self):
        folder = self.write("out/other", "").parent
        with self.start("-f", folder / "a.wav") as process:
            while len(list(folder.iterdir())) == 1 and process.poll() is None:
                time.sleep(0.02)
            process.terminate()
            self.assertEqual(process.wait(), -signal.SIGTERM)
        self.assertEqual([file.name for file in folder.iterdir()], ["other"])

    def test_refusals(self):
        self.assertIn("names: Zoë, bob, 0", self.refusal("-s", "3", "Hi"))
        self.assertIn("did you mean '--speaker'", self.refusal("--speakr", "1"))
        self.assertIn("only one", self.refusal("-f", "a.wav", "--output-raw", "Hi"))
        self.assertIn("-d: the name is empty", self.refusal("-d", "", "-i", self.folder / "none"))
        self.assertIn("needs -f", self.refusal("--json", "Hi"))
        for says, status, changes in (
            ("not a Piper voice's", 2, {"phoneme_id_map": {}}),
            ("no list of ids", 2, {"phoneme_id_map": {"^": [-1], "_": [0], "$": [2]}}),
            ("sample_rate is missing", 2, {"audio": {}}),
            ("limit of 65536 speakers", 2, {"num_speakers": 2**31 - 1}),
            ("pinyin is not supported", 2, {"phoneme_type": "pinyin"}),
            ("length scale", 2, {"inference": {"length_scale": 1e9}}),
            ("not the name of", 2, {"espeak": {"voice": "../x"}}),
            ("'nowhere'", 1, {"espeak": {"voice": "nowhere"}}),
        ):
            write_voice(self.voice, **changes)
            self.assertIn(says, self.refusal("Hi", status=status))
        self.voice.with_suffix(".onnx.json").unlink()
        self.assertIn("zoë.onnx.json: the voice's configuration is missing", self.refusal("Hi"))
        self.voice.write_text("version https://git-lfs.github.com/spec/v1\n")
        self.assertIn("Git LFS pointer", self.refusal("Hi"))


if __name__ == "__main__":
    main()
