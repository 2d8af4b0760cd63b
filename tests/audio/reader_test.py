"""Audio files as people have them, and files that are not what they should be."""

import os
import random
import struct
import subprocess

from any_numpy import np
from audio_case import DUMP, AudioCase
from harness import main
from recordings import RATE, chunk, clips, joined, pcm, tone, wav

TONE = tone(1, 440)
NO_FFMPEG = {"PATH": "/nonexistent"}
BUILT_IN = {
    "a.flac": "",
    "a.ogg": "-ar 44100",
    "a.opus": "",
    "a.mp3": "-ar 44100",
    "a.aiff": "",
    "mulaw.wav": "-c:a pcm_mulaw",
    "double.wav": "-c:a pcm_f64le",
    "extensible.wav": "-c:a pcm_s24le -ar 96000",
    "rf64.wav": "-rf64 always",
}
THROUGH_FFMPEG = {"a.m4a": "", "a.webm": ""}


class ReaderCase(AudioCase):
    def ways(self, content):
        """As a file, through a pipe, and as a server gives it."""
        path = self.write("-é $(x) http:.wav", content)
        return [(("file", path.name), b""), (("file", "-"), content), (("bytes", path), b"")]

    def read(self, content, **options):
        first, *others = [self.floats(*a, stdin=i, **options) for a, i in self.ways(content)]
        for other in others:
            np.testing.assert_array_equal(first, other)
        return first

    def refused(self, content, message, **options):
        for arguments, stdin in self.ways(content):
            result = self.dump(*arguments, stdin=stdin, status=2, **options)
            self.assertIn(message, result.stderr.decode())
        return np.frombuffer(result.stdout, np.float32)

    def assert_tone(self, samples, tolerance):
        self.assertEqual(len(samples), RATE)
        np.testing.assert_allclose(samples[400:-400], TONE[400:-400], rtol=0, atol=tolerance)


class Wav(ReaderCase):
    def test_depths_rates_and_channels(self):
        for width in 1, 2, 3, 4:
            self.assert_tone(self.read(wav(pcm(TONE, width), width=width)), 256.0**-width + 1e-7)
        self.assert_tone(self.read(wav(TONE.astype("<f4").tobytes(), width=4, kind=3)), 1e-7)
        for rate, channels in (8000, 1), (11025, 3), (44100, 2), (192000, 6):
            mix = np.outer(tone(1, 440, rate), np.linspace(0.5, 1.5, channels + 2)[1:-1])
            self.assert_tone(self.read(wav(pcm(mix), rate, channels)), 1e-4)
            self.assert_tone(self.floats("pcm", rate, channels, 3, stdin=pcm(mix, 3)), 1e-4)

    def test_what_is_above_8_khz_does_not_fold_down(self):
        mix = tone(1, 440, 48000) + tone(1, 9000, 48000) / 2
        self.assert_tone(self.read(wav(pcm(mix), 48000)), 1e-4)

    def test_headers_without_a_length(self):
        speech = clips()[0].samples()
        for size in 0, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF:
            np.testing.assert_array_equal(self.read(wav(pcm(speech), size=size)), speech)

    def test_other_chunks_are_not_audio(self):
        for size in 3, 100_000:
            extra = chunk(b"JUNK", b"x" * size)
            self.assert_tone(self.read(wav(pcm(TONE), before=extra, after=extra)), 1e-4)

    def test_samples_that_are_no_numbers_are_silence(self):
        data = np.array([np.nan, 0.25, np.inf], "<f4").tobytes()
        self.assertEqual(list(self.read(wav(data, width=4, kind=3))), [0, 0.25, 0])

    def test_an_hour_takes_no_more_memory_than_a_minute(self):
        def peak(minutes):
            process = subprocess.Popen(
                [DUMP, "file", "-"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
            )
            process.stdin.write(wav(b"", 8000, size=0))
            for _ in range(minutes):
                process.stdin.write(bytes(60 * 8000 * 2))
            with open(f"/proc/{process.pid}/status") as status:
                kilobytes = int(status.read().split("VmHWM:")[1].split()[0])
            process.stdin.close()
            self.assertEqual(process.wait(), 0)
            return kilobytes

        self.assertLess(peak(60), peak(1) + 4096)


class Compressed(ReaderCase):
    def assert_speech(self, samples, speech):
        self.assertAlmostEqual(len(samples), len(speech), delta=RATE / 10)
        count = min(len(samples), len(speech))
        self.assertLess((samples[:count] - speech[:count]).std(), speech.std() / 4)

    def test_built_in_formats_need_no_ffmpeg(self):
        for path in self.encode(clips()[1].path, BUILT_IN):
            with self.subTest(path.name):
                self.assert_speech(
                    self.read(path.read_bytes(), env=NO_FFMPEG), clips()[1].samples()
                )

    def test_other_containers_go_through_ffmpeg(self):
        for path in self.encode(clips()[1].path, THROUGH_FFMPEG):
            with self.subTest(path.name):
                self.assert_speech(self.read(path.read_bytes()), clips()[1].samples())
                self.refused(path.read_bytes(), "need ffmpeg", env=NO_FFMPEG)

    def test_files_that_were_joined_are_read_to_the_end(self):
        outputs = {"a.mp3": "", "b.mp3": "-ar 44100 -ac 2", "a.ogg": "", "b.ogg": "-ar 22050"}
        parts = [path.read_bytes() for path in self.encode(clips()[1].path, outputs)]
        for content in parts[0] + parts[1], parts[2] + parts[3]:
            samples = self.read(content, env=NO_FFMPEG)
            self.assertAlmostEqual(len(samples), 2 * len(clips()[1].samples()), delta=RATE / 10)

    def test_tags_and_pictures_around_an_mp3_are_not_audio(self):
        picture = random.Random(3).randbytes(1 << 17)
        ape = b"APETAGEX" + struct.pack("<III", 2000, len(picture) + 32, 1)
        header, footer = (ape + struct.pack("<I8x", flags << 29) for flags in (5, 4))
        before = b"ID3\3\0\0\0\x08\0\0" + picture
        after = header + picture + footer + b"TAG" + bytes(125)
        outputs = {"a.mp3": "-id3v2_version 0", "b.mp3": "-id3v2_version 0 -write_xing 0"}
        for path in self.encode(clips()[1].path, outputs):
            expected = self.floats("file", path)
            for start, end in (before, b""), (b"", after[-128:]), (before, after):
                tagged = self.write("tagged", start + path.read_bytes() + end)
                with self.subTest(path.name, before=len(start), after=len(end)):
                    samples = self.floats("file", tagged, env=NO_FFMPEG)
                    np.testing.assert_array_equal(samples, expected)

    def test_an_mp3_whose_length_can_only_be_guessed(self):
        speech = np.concatenate([joined(20)[0], np.zeros(20 * RATE)])
        for samples in speech, speech[::-1]:
            (self.folder / "a.mp3").unlink(missing_ok=True)
            source = self.write("source.wav", wav(pcm(samples)))
            (path,) = self.encode(source, {"a.mp3": "-q:a 2 -write_xing 0"})
            self.assertAlmostEqual(len(self.floats("file", path)), len(samples), delta=RATE / 2)


class Channels(ReaderCase):
    def test_a_channel_of_the_opposite_polarity_cancels_nothing(self):
        speech = clips()[1].samples()
        for gains in [1, -1], [1, -0.7], [1, -1, 1, -1]:
            content = pcm(np.outer(speech, gains))
            for samples in (
                self.read(wav(content, channels=len(gains))),
                self.floats("pcm", RATE, len(gains), 2, stdin=content),
            ):
                np.testing.assert_array_equal(samples[160:], speech[160:])
        source = self.write("source.wav", wav(pcm(np.outer(speech, [1, -1])), channels=2))
        for path in self.encode(source, {"a.flac": "", "a.mka": "-c:a flac"}):
            np.testing.assert_array_equal(self.floats("file", path)[160:], speech[160:])

    def test_a_speaker_on_each_channel_and_polarity_that_changes(self):
        first, second = clips()[0].samples()[: 5 * RATE], clips()[2].samples()[: 5 * RATE]
        left = np.concatenate([first, first, 0 * first, first])
        right = np.concatenate([first, -first, second, second])
        samples = self.read(wav(pcm(np.stack([left, right], 1)), channels=2)).reshape(4, -1)
        for heard, sound in zip(samples, (first, first, second / 2, (first + second) / 2)):
            self.assertLess((heard - sound)[RATE:].std(), sound.std() / 10)


class Times(ReaderCase):
    def film(self, name, *options, before=()):
        picture = ["-f", "lavfi", "-i", "color=s=32x32:r=25:d=9"]
        command = ["ffmpeg", "-v", "error", *picture, *before, "-i", clips()[1].path, *options]
        subprocess.run([*command, "-c:v", "mpeg2video", self.folder / name], check=True)
        return self.folder / name

    def assert_at(self, samples, part, seconds):
        size = len(samples) + len(part)
        match = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(part, size).conj(), size)
        self.assertAlmostEqual(match.argmax() / RATE, seconds, delta=0.1)

    def test_sound_that_starts_after_the_picture(self):
        for name in "a.mkv", "a.mp4", "a.ts":
            with self.subTest(name):
                path = self.film(name, before=["-itsoffset", "5"])
                self.assert_at(self.floats("bytes", path), clips()[1].samples(), 5)

    def test_a_gap(self):
        speech = clips()[1].samples()
        for name, gap in ("a.mkv", 4), ("a.ts", 4), ("long.mkv", 100), ("long.ts", 30):
            with self.subTest(name):
                path = self.film(name, "-af", f"asetpts='PTS+gte(T,1.5)*{gap}/TB'")
                samples = self.floats("file", path)
                self.assert_at(samples, speech[:RATE], 0)
                self.assert_at(samples, speech[2 * RATE :], 2 + gap)
        path = self.film("wild.mkv", "-af", "asetpts='PTS+gte(T,1.5)*90000/TB'")
        self.assertIn(b"more than 24 hours", self.dump("file", path, status=2).stderr)

    def test_a_broadcast_that_changes_its_channels(self):
        outputs = {f"{count}.ac3": f"-ac {count} -ar 48000" for count in (2, 6)}
        content = b"".join(path.read_bytes() for path in self.encode(clips()[1].path, outputs))
        samples, speech = self.floats("file", self.write("both", content)), clips()[1].samples()
        self.assert_at(samples[len(speech) - RATE // 2 :], speech, 0.5)
        self.assertAlmostEqual(len(samples), 2 * len(speech), delta=RATE / 10)

    def test_a_film_without_sound(self):
        self.assertIn(b"no sound", self.dump("file", self.film("a.mkv", "-an"), status=2).stderr)


class Bad(ReaderCase):
    def test_what_is_not_audio_is_named(self):
        self.refused(b"", "empty")
        self.refused(wav(b""), "no audio")
        self.refused(b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer")
        self.refused(b"\n<!DOCTYPE html><html>", "HTML page")
        self.refused(b"Some notes.\n" * 20, "not an audio or video file")
        self.refused(random.Random(1).randbytes(70_000), "not WAV, FLAC", env=NO_FFMPEG)
        self.assertIn(b"Is a directory", self.dump("file", ".", status=2).stderr)
        self.assertIn(b"No such file", self.dump("file", "absent", status=2).stderr)

    def test_absurd_formats(self):
        self.refused(wav(bytes(64), rate=0), "sample rate of 0 Hz")
        self.refused(wav(bytes(64), rate=2**32 - 1), "sample rate of 4294967295 Hz")
        self.refused(wav(bytes(64), channels=0), "0 channels")
        self.refused(wav(bytes(64), channels=30000), "30000 channels")
        self.refused(wav(bytes(64), width=0), "samples of 0 bytes")

    def test_a_truncated_file_gives_what_it_has_and_then_says_so(self):
        whole = clips()[0].path.read_bytes()
        for size in 12, 30, 40:
            self.refused(whole[:size], "truncated")
        samples = self.refused(whole[: 44 + 4 * RATE], "ends after 2.0 of its 7.1 seconds")
        np.testing.assert_array_equal(samples, clips()[0].samples()[: 2 * RATE])
        names = ["a.flac", "a.ogg", "a.opus", "a.mp3", "a.m4a", "a.webm"]
        for path in self.encode(clips()[0].path, dict.fromkeys(names, "")):
            with self.subTest(path.name):
                content = path.read_bytes()
                samples = self.refused(content[: len(content) * 2 // 3], "truncated")
                self.assertTrue(len(samples) > 2 * RATE or path.suffix == ".m4a")

    def test_damaged_files_end_in_order(self):
        chance = random.Random(2)
        for path in [clips()[1].path, *self.encode(clips()[1].path, BUILT_IN)]:
            for reach in 60, 60, 200, 3000:
                content = bytearray(path.read_bytes())
                for _ in range(4):
                    content[chance.randrange(reach)] = chance.randrange(256)
                command = [DUMP, "bytes", self.write("damaged", content)]
                env = self.environment(NO_FFMPEG)
                result = subprocess.run(command, env=env, capture_output=True, check=False)
                self.assertIn(result.returncode, (0, 2), result.stderr)

    def test_playlists_are_not_followed(self):
        (other,) = self.encode(clips()[1].path, {"other.ts": ""})
        hls = f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nfile:{other}\n#EXT-X-ENDLIST\n"
        for playlist in hls, f"ffconcat version 1.0\nfile {other}\n":
            self.assertEqual(len(self.refused(playlist.encode(), "not a")), 0)

    def test_a_pipe_that_cannot_be_kept(self):
        result = self.dump("file", "-", stdin=b"fLaC", status=2, env={"TMPDIR": "/nonexistent"})
        self.assertIn(b"TMPDIR", result.stderr)
        self.dump("file", "-", stdin=b"fLaC", status=2, env={"TMPDIR": self.folder})
        self.assertEqual(os.listdir(self.folder), [])


if __name__ == "__main__":
    main()
