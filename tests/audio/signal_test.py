"""The mel spectrogram beside transformers', and voice detection."""

from any_numpy import np
from audio_case import REFERENCE, AudioCase
from harness import main
from recordings import RATE, clips, joined, knocks, melody, noise, over, sounds_without_speech


def raw(samples):
    return samples.astype(np.float32).tobytes()


class Mel(AudioCase):
    def test_it_matches_transformers(self):
        for name, bins, samples in [
            ("mel 80 of a clip", 80, clips()[0].samples()),
            ("mel 128 of a whole window", 128, joined(30)[0][8000:]),
        ]:
            mel = self.floats("mel", bins, stdin=raw(samples)).reshape(bins, -1)
            spread, ends = mel.flat[:: REFERENCE["mel stride"]], mel[::4, [0, -1]].flatten()
            np.testing.assert_allclose(spread, REFERENCE[name]["spread"], rtol=0, atol=1e-4)
            np.testing.assert_allclose(ends, REFERENCE[name]["ends"], rtol=0, atol=1e-4)

    def test_no_samples_and_wild_samples_are_silence(self):
        for samples in [], [np.nan, np.inf, -1e30]:
            self.assertEqual(set(self.floats("mel", 80, stdin=raw(np.array(samples)))), {-1.5})
        self.assertIn(b"129 bins", self.dump("mel", 129, status=2).stderr)

    def test_floats_on_an_integers_scale_are_brought_back(self):
        speech = clips()[1].samples()
        expected = self.floats("mel", 80, stdin=raw(speech))
        for scale in 2**15 - 1, 2**23, 2**31:
            # A quarter is a factor of 10 in power.
            np.testing.assert_allclose(
                self.floats("mel", 80, stdin=raw(speech * scale)), expected, rtol=0, atol=0.3
            )


class Voice(AudioCase):
    def speech(self, samples):
        found = np.zeros(len(samples), bool)
        for line in self.dump("vad", stdin=raw(samples)).stdout.splitlines():
            start, end = map(int, line.split())
            found[start:end] = True
        return found

    def test_silence_and_noises_are_not_speech(self):
        for name, samples in sounds_without_speech(120).items():
            with self.subTest(name):
                self.assertEqual(self.speech(samples).sum(), 0)
        for length in 0, 1, 639, 640, 3000:
            self.assertFalse(self.speech(noise(1)[:length]).any())

    def test_speech_is_kept_and_the_pauses_around_it_are_not(self):
        pause = np.zeros(5 * RATE)
        for clip in clips():
            samples = np.concatenate([pause, clip.samples(), pause])
            seconds, loudness = len(samples) / RATE, clip.samples().std()
            # All that is within 20 dB of the clip's mean level, over 50 ms.
            centred = np.concatenate([pause, clip.samples() - clip.samples().mean(), pause])
            power = np.convolve(centred**2, np.ones(800) / 800, "same")
            spoken = power > loudness**2 / 100
            for name, heard in {
                "clean": samples,
                "50 dB quieter, in 16 bits": np.round(samples * 32768 / 316) / 32768,
                "white noise as loud as it": samples + noise(seconds, 0, loudness),
                "pink noise 5 dB below it": samples + noise(seconds, 1, loudness / 1.78),
            }.items():
                with self.subTest(name, clip=clip.path.name):
                    found = self.speech(heard)
                    self.assertEqual((spoken & ~found).sum(), 0)
                    self.assertFalse(found[: 4 * RATE].any() or found[-4 * RATE :].any())

    def test_tunes_and_knocks_are_not_speech_and_nearly_all_music_is_not(self):
        self.assertFalse(self.speech(melody(30)).any() or self.speech(knocks(30, 20)).any())
        self.assertLess(np.mean([self.speech(piece) for piece in self.music(30).values()]), 0.05)

    def test_speech_over_music_is_kept(self):
        for clip, (name, piece) in zip(clips() * 2, self.music(20).items()):
            with self.subTest(name):
                found = self.speech(over(clip.samples(), piece, 8, 5))[8 * RATE :]
                self.assertTrue(found[RATE // 2 : len(clip.samples()) - RATE // 2].all())

    def test_a_word_without_any_pause_is_speech(self):
        self.assertTrue(self.speech(clips()[1].samples()[RATE * 2 : RATE * 5 // 2]).all())


if __name__ == "__main__":
    main()
