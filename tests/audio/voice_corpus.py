"""The sounds that train_voice.py learns from, as power spectra. They are the work of the authors
of these Debian packages, and none of them is used in a test:

    asterisk-core-sounds-{en,fr,it,ru}-g722 drascula-music fillets-ng-data fillets-ng-data-cs
    hyperrogue-music ktuberling-data lmms-common planetblupi-music-ogg singularity-music
    sonic-pi-samples supertux-data tuxpaint-stamps-default wesnoth-1.16-music xmoto-data

To those come espeak-ng's voices, and tunes and noises that are made here. A moment of speech is
labelled by its loudness in the clean recording."""

import ctypes as C
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

RATE, HOP, SPAN, BINS = 16000, 160, 400, 128
WINDOW = np.hanning(SPAN + 1)[:-1].astype("f4")
PASSAGE = Path(__file__).parents[1] / "model/passage.txt"
MUSIC = [
    "games/*/music/**/*.ogg",
    "games/wesnoth/**/music/*.ogg",
    "games/xmoto/**/*.ogg",
    "*/music/*.ogg",
    "scummvm/drascula/audio/*.ogg",
]
EFFECTS = ["sonic-pi/samples/*", "lmms/samples/*/*", "games/supertux2/sounds/*"]
# Noises among the speech, and speech among the noises.
MIXED_UP = ("beep", "tone", "monkeys", "excellent", "welldone", "voice")
chance = np.random.default_rng(1)
sndfile = C.CDLL("libsndfile.so.1")
sndfile.sf_open.restype = C.c_void_p


def resample(samples: np.ndarray, rate: int) -> np.ndarray:
    seconds = len(samples) // rate + 1
    spectrum = np.fft.rfft(samples, seconds * rate)
    return np.fft.irfft(spectrum, seconds * RATE)[: len(samples) * RATE // rate]


def read(path: Path, seconds: int, from_middle: bool = False) -> np.ndarray:
    info = (C.c_int32 * 8)()
    file = C.c_void_p(sndfile.sf_open(bytes(path), 0x10, info))
    if not file:
        return np.zeros(0, "f4")
    frames, _, rate, channels = info[:4]
    count = min(frames, seconds * rate)
    if from_middle:
        sndfile.sf_seek(file, C.c_int64((frames - count) // 2), 0)
    samples = np.zeros((count, channels), "f4")
    sndfile.sf_readf_float(file, samples.ctypes, C.c_int64(count))
    sndfile.sf_close(file)
    return resample(samples @ np.ones(channels, "f4"), rate)


def spectra(samples: np.ndarray) -> np.ndarray:
    padded = np.pad(samples.astype("f4"), SPAN // 2)
    frames = np.lib.stride_tricks.sliding_window_view(padded, SPAN)[::HOP]
    values = np.fft.rfft(frames * WINDOW)[:, :BINS]
    return (values.real**2 + values.imag**2).astype("f4")


def in_a_room(samples: np.ndarray) -> np.ndarray:
    time = np.arange(RATE // 2) / RATE
    echoes = chance.normal(size=len(time)) * np.exp(-7 * time / chance.uniform(0.15, 1))
    echoes[0] = np.linalg.norm(echoes) * chance.uniform(0.4, 3)
    size = (len(samples) // RATE + 2) * RATE
    sound = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(echoes.astype("f4"), size))
    return sound[: len(samples) + RATE // 8]


def join(sounds: Iterable[np.ndarray], pauses: bool, speech: bool = False) -> np.ndarray:
    """Rows of spectra at an even loudness. The first bin is replaced by the label."""
    parts = []
    for sound in sounds:
        if len(sound) < SPAN or not sound.any():
            continue
        power = spectra(sound)
        loudness = power[:, 3:100].mean(axis=1)
        spoken = np.convolve(loudness > np.percentile(loudness, 95) / 100, np.ones(13), "full") > 0
        if pauses and chance.random() < 0.35:
            power = spectra(in_a_room(sound))
        power /= np.percentile(power[:, 3:100].mean(axis=1), 80) + power.max() * 1e-4
        power[:, 0] = 0
        power[: len(loudness), 0] = spoken[6:-6] * speech
        pause = chance.integers(350 if chance.random() < 0.25 else 15) * pauses
        parts += [power, np.zeros((pause, BINS), "f4")]
    return np.concatenate(parts)


def find(share: Path, *patterns: str, most: int = 10_000) -> list[Path]:
    paths = sorted({path for pattern in patterns for path in share.glob(pattern)})
    return [paths[index] for index in chance.permutation(len(paths))[:most]]


def is_mixed_up(path: Path) -> bool:
    return any(word in path.name for word in MIXED_UP)


def prompts(share: Path) -> Iterator[np.ndarray]:
    for voice in sorted(share.glob("asterisk/sounds/*")):
        paths = [p for p in find(voice, "*.g722", most=110) if not is_mixed_up(p)]
        content = [p.read_bytes()[:80_000] for p in paths]
        command = ["ffmpeg", "-v", "error", "-f", "g722", "-i", "-", "-f", "f32le", "-"]
        samples = np.frombuffer(subprocess.check_output(command, input=b"".join(content)), "f4")
        yield from np.split(samples, 2 * np.cumsum([len(part) for part in content]))


def synthetic_speech() -> Iterator[np.ndarray]:
    text = PASSAGE.read_text().split()
    for _ in range(100):
        language = chance.choice(["en", "en-us", "de", "fr", "hi", "ar", "vi", "cmn", "sw", "tr"])
        variant = chance.choice(["m1", "m3", "m7", "f2", "f4", "klatt", "whisper", "whisperf"])
        start, speed = chance.integers(len(text) - 16), str(chance.integers(120, 210))
        command = ["espeak-ng", "--stdout", "-v", f"{language}+{variant}", "-s", speed]
        sound = subprocess.check_output(command, input=" ".join(text[start:][:16]).encode())
        yield resample(np.frombuffer(sound[44:], "<i2").astype("f4"), 22050)


def tune() -> np.ndarray:
    """Up to three instruments, each with its own partials, envelope, vibrato and glide."""
    samples = np.zeros(7 * RATE, "f4")
    for _ in range(chance.integers(1, 4)):
        beat, base = chance.uniform(0.1, 0.9), 2 ** chance.uniform(6, 9.7)
        orders = np.arange(1, chance.choice([2, 3, 4, 6, 12, 30]))
        levels = chance.uniform(0.3, 1, len(orders)) / orders ** chance.uniform(0.7, 2)
        time = np.arange(int(beat * chance.uniform(0.4, 1.5) * RATE)) / RATE
        envelope = np.minimum(time / 10 ** chance.uniform(-3, -0.7), 1) * chance.uniform(0.2, 1)
        envelope *= np.exp(-time * chance.choice([0, 2, 5, 15])) * np.minimum(time[::-1] * 50, 1)
        bend = 1 + chance.choice([0, 0, 0.01, 0.03]) * np.sin(time * chance.uniform(20, 45))
        bend *= 2 ** (time * chance.choice([0, 0, 0, 0, 0, 0.5, -0.5, 2, -3]))
        turns = np.cumsum(bend) / RATE
        for start in np.arange(chance.uniform(0, 0.5), 5, beat):
            hertz = base * 2 ** (chance.integers(13) / 12)
            heard = orders * hertz < RATE / 2
            cycle = levels[heard] @ np.sin(np.outer(orders[heard], np.arange(512) * np.pi / 256))
            note = cycle[(turns * hertz * 512).astype(int) % 512] * envelope
            samples[int(start * RATE) :][: len(note)] += note
    return samples[: 5 * RATE]


def noise() -> np.ndarray:
    """Coloured, and steady, pulsing, in bursts or in knocks."""
    hertz, time = np.arange(2 * RATE + 1) / 4 + 20, np.arange(4 * RATE) / RATE
    colour = hertz ** -chance.uniform(0, 1.2)
    colour *= 1 + chance.choice([0, 10]) / (1 + (hertz / 2 ** chance.uniform(7, 12) - 1) ** 2 * 30)
    samples = np.fft.irfft(np.fft.rfft(chance.normal(size=len(time))) * colour)
    pace = 2 ** chance.uniform(-1, 3.5)
    turns = time * pace + chance.choice([0, 0.3]) * np.sin(time * pace * 2.3)
    shapes = [1, 1.05 + np.sin(2 * np.pi * turns), turns % 1 < 0.5]
    shapes += [np.exp(-(turns % 1) / pace * chance.uniform(8, 80))] * 2
    return samples * shapes[chance.integers(len(shapes))]


def gather(share: Path, name: str) -> np.ndarray:
    chance.bit_generator.state = np.random.default_rng(len(name)).bit_generator.state
    if name == "speech":
        paths = find(share, "games/fillets-ng/sound/*/cs/*.ogg", most=700)
        paths += find(share, "ktuberling/sounds/*/*", most=900)
        paths += find(share, "tuxpaint/**/*_desc*.ogg", most=1100)
        sounds = [*(read(path, 8) for path in paths), *prompts(share), *synthetic_speech()]
        return join((sounds[index] for index in chance.permutation(len(sounds))), True, True)
    if name == "music":
        paths = find(share, *MUSIC)
        parts = (read(p, 25 if middle else 10, middle) for p in paths for middle in (False, True))
        return join(parts, False)
    if name == "effects":
        paths = [p for p in find(share, *EFFECTS) if not is_mixed_up(p)]
        for kind in "animals", "vehicles", "household", "hobbies", "naturalforces":
            paths += [
                p for p in find(share, f"tuxpaint/*/{kind}/**/*.ogg") if "_desc" not in p.name
            ]
        return join((read(path, 8) for path in paths), True)
    return join(((tune if name == "tunes" else noise)() for _ in range(350)), name == "tunes")
