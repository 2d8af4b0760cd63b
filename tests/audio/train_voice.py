"""Trains the network of lib/signal/voice.c, in a few minutes on one core.

    train_voice.py /usr/share CACHE_FOLDER > lib/signal/voice_weights.inc

voice_corpus.py lists the packages that it needs."""

import sys
import textwrap
from pathlib import Path

import numpy as np
from voice_corpus import BINS, gather

# As in voice.c.
EDGES = [*range(2, 26), 26, 28, 31, 33, 36, 40, 43, 47, 51, 55, 60, 66, 71, 78, 85, 92, 100]
BANDS, FRAMES, WIDTH, LEVEL_REACH = len(EDGES) - 1, 4, 40, 8
DILATIONS = (1, 2, 4, 8, 12)

ROUNDS, STEPS_IN_A_ROUND = 7000, 2400
BACKGROUNDS = {"music": 0.5, "effects": 0.2, "tunes": 0.17, "noises": 0.13}
chance = np.random.default_rng(1)


def filters(stretch: float = 1) -> np.ndarray:
    """From bins to bands, for a sound whose pitch is divided by `stretch`."""
    edges, bins = (np.array(EDGES) - 0.5) * stretch + 0.5, np.arange(BINS)[:, None]
    overlap = (np.minimum(bins + 1, edges[1:]) - np.maximum(bins, edges[:-1])).clip(0)
    return (overlap / overlap.sum(axis=0)).astype("f4")


def features(bands: np.ndarray) -> np.ndarray:
    """From [sound, frame, band] to [sound, step, feature]."""
    steps = bands.reshape(len(bands), -1, FRAMES * BANDS)
    places = np.arange(steps.shape[1])
    near = (abs(places[:, None] - places) <= LEVEL_REACH).astype("f4")
    level = steps.mean(axis=2) @ (near / near.sum(axis=0)) + 1e-9
    return np.log(steps / level[..., None] + 3e-5) / 4 + 1


class Mixer:
    def __init__(self, share: Path, cache: Path) -> None:
        self.sounds = {}
        for name in "speech", *BACKGROUNDS:
            if not (cache / f"{name}.npy").exists():
                np.save(cache / f"{name}.npy", gather(share, name))
            self.sounds[name] = np.load(cache / f"{name}.npy")
        self.filters = [filters(stretch) for stretch in np.geomspace(0.8, 1.27, 32)]
        # Of the angle between two sounds, which averages out in a wide band.
        angles = chance.uniform(0, np.pi, (5000, BANDS))
        self.cosines = (np.cos(angles) / np.sqrt(np.diff(EDGES))).astype("f4")

    def take(self, name: str, frames: int) -> tuple[np.ndarray, np.ndarray]:
        """At another speed and pitch, through another microphone."""
        sound, speed = self.sounds[name], chance.uniform(0.8, 1.25)
        rows = sound[chance.integers(len(sound) - 2 * frames) :]
        rows = rows[(np.arange(frames) * speed).astype(int)]
        decibels = np.interp(np.arange(BANDS), np.linspace(0, BANDS, 6), chance.normal(0, 4, 6))
        if chance.random() < 0.3:
            decibels -= (chance.uniform(2, 10) - np.arange(BANDS)).clip(0) * 6
            decibels -= (np.arange(BANDS) - chance.uniform(32, 40)).clip(0) * 6
        gains = (10 ** (decibels / 10)).astype("f4")
        return rows @ (self.filters[chance.integers(32)] * gains), rows[::FRAMES, 0]

    def add(self, a: np.ndarray, b: np.ndarray, least: float, most: float) -> np.ndarray:
        """With `b` between so many decibels below `a`."""
        b = b * 10 ** (-chance.uniform(least, most) / 10)
        return abs(a + b + 2 * np.sqrt(a * b) * self.cosines[chance.integers(4000) :][: len(a)])

    def mixture(self, frames: int) -> tuple[np.ndarray, np.ndarray]:
        names = chance.choice(list(BACKGROUNDS), 2, p=list(BACKGROUNDS.values()))
        sound, labels = self.take(names[0], frames)
        kind = chance.random()
        if kind < 0.5:
            speech, labels = self.take("speech", frames)
            sound = self.add(speech, sound, *((-4, 15) if kind < 0.38 else (15, 60)))
        elif kind < 0.62:
            sound = self.add(sound, self.take(names[1], frames)[0], 0, 20)
        if chance.random() < 0.3:
            sound = self.add(sound, self.take("noises", frames)[0], 5, 45)
        return sound, labels

    def batch(self) -> tuple[np.ndarray, np.ndarray]:
        steps = chance.choice([30, 60, 100, 150, 150, 150])
        sounds, labels = zip(
            *(self.mixture(steps * FRAMES) for _ in range(STEPS_IN_A_ROUND // steps))
        )
        return features(np.stack(sounds)), np.stack(labels)


def forward(layers: list[np.ndarray], x: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The input and the sums of each layer, whose last row is its bias."""
    trace: list[tuple[np.ndarray, np.ndarray]] = []

    def apply(rows: np.ndarray) -> np.ndarray:
        layer, flat = layers[len(trace)], rows.reshape(-1, rows.shape[2])
        trace.append((flat, (flat @ layer[:-1] + layer[-1]).reshape(*rows.shape[:2], -1)))
        return np.maximum(trace[-1][1], 0)

    state = apply(x)
    for gap in DILATIONS:
        padded = np.pad(state, ((0, 0), (gap, gap), (0, 0)))
        state = state + apply(np.dstack([padded[:, : -2 * gap], state, padded[:, 2 * gap :]]))
    apply(state)
    return trace


def gradients(layers: list[np.ndarray], x: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """Of the cross entropy."""
    trace = forward(layers, x)
    found: list[np.ndarray] = []

    def undo(slope: np.ndarray) -> np.ndarray:
        rows, sums = trace.pop()
        flat = (slope * (sums > 0) if found else slope).reshape(len(rows), -1)
        found.insert(0, np.vstack([rows.T @ flat, flat.sum(axis=0)]))
        return (flat @ layers[len(trace)][:-1].T).reshape(*labels.shape, -1) if trace else flat

    slope = undo((0.5 + np.tanh(trace[-1][1] / 2) / 2 - labels[..., None]) / labels.size)
    for gap in reversed(DILATIONS):
        before, own, after = np.dsplit(undo(slope), 3)
        slope += own
        slope[:, :-gap] += before[:, gap:]
        slope[:, gap:] += after[:, :-gap]
    undo(slope)
    return found


def train(mixer: Mixer) -> list[np.ndarray]:
    """With AdamW."""
    shapes = [(FRAMES * BANDS, WIDTH), *[(3 * WIDTH, WIDTH)] * len(DILATIONS), (WIDTH, 1)]
    layers = [(chance.normal(size=(n + 1, m)) * 0.6 / n**0.5).astype("f4") for n, m in shapes]
    means, squares = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    for index in range(ROUNDS):
        pace = 4e-3 * min((index + 1) / 200, 1) * (1 - index / ROUNDS)
        slopes = gradients(layers, *mixer.batch())
        for layer, slope, mean, square in zip(layers, slopes, means, squares):
            mean += (slope - mean) * 0.1
            square += (slope**2 - square) * 0.01
            layer -= pace * (mean / (np.sqrt(square) + 1e-8) + 0.03 * layer)
    return layers


def write(layers: list[np.ndarray]) -> None:
    scales = [abs(layer).max() / 127 for layer in layers]
    codes = np.concatenate(
        [np.rint(a / scale).astype(int).flat for a, scale in zip(layers, scales)]
    )
    print("/* Written by tests/audio/train_voice.py. */")
    for name, values in ("float scales", [f"{s:.6e}F" for s in scales]), ("int8_t codes", codes):
        lines = textwrap.fill(", ".join(map(str, values)), 120).replace(" ", "")
        print(f"static const {name}[] = {{\n{lines}\n}};")


if __name__ == "__main__":
    write(train(Mixer(Path(sys.argv[1]), Path(sys.argv[2]))))
