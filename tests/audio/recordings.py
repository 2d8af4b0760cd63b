"""Speech from pocketsphinx-testdata, noises, WAV files, and word errors."""

import random
import re
import struct
from pathlib import Path
from typing import NamedTuple, Optional

import numpy as np

RATE = 16000
LIBRIVOX = Path("/usr/share/pocketsphinx/test/data/librivox")
MUSIC = Path("/usr/share/asterisk/moh")


class Clip(NamedTuple):
    path: Path
    text: str

    def samples(self) -> np.ndarray:
        return np.frombuffer(self.path.read_bytes()[44:], "<i2").astype(np.float32) / 32768


class Utterance(NamedTuple):
    start: float
    end: float
    text: str


def clips() -> list[Clip]:
    lines = re.findall(r"<s> (.*) </s> \((.*)\)", (LIBRIVOX / "transcription").read_text())
    return [Clip(LIBRIVOX / f"{name}.wav", text) for text, name in lines]


def joined(seconds: float) -> tuple[np.ndarray, list[Utterance]]:
    """The clips again and again, with pauses that put the edges of windows everywhere."""
    chance, sources = random.Random(8), clips()
    parts, utterances, position = [], [], 0
    while position < seconds * RATE:
        for clip in sorted(sources, key=lambda _: chance.random()):
            samples = clip.samples()
            pause = np.zeros(int((0.3 + 3 * chance.random()) * RATE), np.float32)
            parts += [samples, pause]
            end = position + len(samples)
            utterances.append(Utterance(position / RATE, end / RATE, clip.text))
            position = end + len(pause)
    return np.concatenate(parts), utterances


def noise(seconds: float, slope: float = 0, loudness: float = 0.05) -> np.ndarray:
    """Its power falls as frequency ** -slope: 0 is white, 1 pink and 2 brown."""
    spectrum = np.fft.rfft(np.random.RandomState(1).standard_normal(int(seconds * RATE)))
    hertz = np.maximum(np.arange(len(spectrum)) / seconds, 20)
    samples = np.fft.irfft(spectrum / hertz ** (slope / 2))
    return (samples * loudness / samples.std()).astype(np.float32)


def tone(seconds: float, hertz: float, rate: int = RATE) -> np.ndarray:
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(int(seconds * rate)) / rate)


def sounds_without_speech(seconds: float) -> dict[str, np.ndarray]:
    hiss, count = noise(seconds), int(seconds * RATE)
    return {
        "silence": np.zeros(count),
        "last bit": np.round(noise(seconds, loudness=0.5)) / 32768,
        "white": hiss,
        "loud": noise(seconds, loudness=0.3).clip(-1, 1),
        "pink": noise(seconds, 1),
        "brown": noise(seconds, 2),
        "tone": tone(seconds, 440),
        "buzz": np.sign(tone(seconds, 60)) / 10 + hiss / 50,
        "clock": hiss / 50 + (np.arange(count) % 7000 < 30) / 2,
        "fan that starts": hiss * (np.arange(count) > count // 3),
        "waves": hiss * (1 + tone(seconds, 0.1)),
    }


def knocks(seconds: int, count: int) -> np.ndarray:
    chance = np.random.RandomState(1)
    samples, fading = chance.randn(seconds * RATE) / 1000, np.exp(-np.arange(RATE) / 1000) / 22
    for start in chance.randint(0, (seconds - 1) * RATE, count):
        samples[start : start + RATE] += (
            np.convolve(chance.randn(RATE), np.ones(20), "same") * fading
        )
    return samples


def melody(seconds: int) -> np.ndarray:
    """Two plucked notes a second."""
    steps = np.random.RandomState(1).choice([0, 2, 4, 5, 7, 9, 12], 2 * seconds)
    fading = 0.4 * np.exp(-5 * np.arange(RATE // 2) / RATE)
    notes = (sum(tone(0.5, 220 * 2 ** (step / 12) * n) / n for n in (1, 2, 3)) for step in steps)
    return np.concatenate([note * fading for note in notes])


def music(seconds: int) -> dict[str, np.ndarray]:
    """From the start and the middle of the pieces of asterisk-moh-opsound-wav, which has 8 kHz."""
    parts = {}
    for path in sorted(MUSIC.glob("*.wav")):
        samples = np.frombuffer(path.read_bytes()[44:], "<i2") / 32768
        for start in 0, 40:
            spectrum = np.fft.rfft(samples[start * 8000 :][: seconds * 8000])
            parts[f"{path.stem} {start}"] = np.fft.irfft(spectrum, seconds * RATE) * 2
    return parts


def over(speech: np.ndarray, background: np.ndarray, start: int, decibels: float) -> np.ndarray:
    """The speech starts after so many seconds, and is so much louder."""
    mix = background * speech.std() / background.std() / 10 ** (decibels / 20)
    mix[start * RATE :][: len(speech)] += speech
    return mix


def pcm(samples: np.ndarray, width: int = 2) -> bytes:
    """Rounded integers; the samples have a column for each channel."""
    top = 2 ** (8 * width - 1)
    levels = np.round(samples.astype(np.float64) * top).clip(-top, top - 1) + 128 * (width == 1)
    return levels.astype("<i4").reshape(-1, 1).view(np.uint8)[:, :width].tobytes()


def chunk(name: bytes, content: bytes, size: Optional[int] = None) -> bytes:
    header = name + struct.pack("<I", len(content) if size is None else size)
    return header + content + bytes(len(content) % 2)


def wav(
    data: bytes,
    rate: int = RATE,
    channels: int = 1,
    width: int = 2,
    *,
    kind: int = 1,
    size: Optional[int] = None,
    before: bytes = b"",
    after: bytes = b"",
) -> bytes:
    """`size` replaces the stated lengths; `before` and `after` are chunks around the data."""
    frame = channels * width
    header = struct.pack("<HHIIHH", kind, channels, rate, rate * frame % 2**32, frame, 8 * width)
    body = chunk(b"fmt ", header) + before + chunk(b"data", data, size) + after
    return chunk(b"RIFF", b"WAVE" + body, size)


def words(text: str) -> list[str]:
    spelled = re.sub(r"\bmr\b", "mister", text.lower())
    return re.findall(r"[a-z0-9']+", spelled)


def word_errors(truth: str, text: str) -> int:
    """The fewest words to replace, drop or insert."""
    heard = words(text)
    row = list(range(len(heard) + 1))
    for word in words(truth):
        above, row = row, [row[0] + 1]
        for i, other in enumerate(heard):
            row.append(min(above[i] + (word != other), above[i + 1] + 1, row[i] + 1))
    return row[-1]
