"""Models with the forms of pyannote's and CAM++, to which each person is a wavering tone."""

import io
import wave
from pathlib import Path
from typing import Any

from any_numpy import np
from onnx_wire import model, node, port

RATE = 16000
# The segmentation takes the first and the last for one voice.
PITCHES = 500, 1500, 3000, 5000


def write_segmentation(path: Path) -> Path:
    angles = np.outer(PITCHES, np.arange(991)) * 2 * np.pi / RATE
    filters = np.concatenate([np.cos(angles), np.sin(angles)]) * np.hanning(991)
    voices = np.tile([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 0, 0]], (2, 1))
    classes = np.array([[0, 1, 0, 0, 1, 1, 0], [0, 0, 1, 0, 1, 0, 1], [0, 0, 0, 1, 0, 1, 1]])
    weights = {"filters": filters[:, None], "voices": voices, "classes": classes, "least": 0.1}
    nodes = [
        node("bands = Conv samples filters", strides=[270]),
        node("powers = Mul bands bands"),
        node("frames = Transpose powers", perm=[0, 2, 1]),
        node("levels = MatMul frames voices"),
        node("excess = Sub levels least"),
        node("active = Sign excess"),
        node("logits = MatMul active classes"),
    ]
    ports = port("samples", shape=["n", 1, "t"]), port("logits", shape=["n", "f", 7])
    path.parent.mkdir(parents=True, exist_ok=True)
    weights = {name: np.array(value, "f") for name, value in weights.items()}
    path.write_bytes(model(nodes, ports[:1], ports[1:], weights))
    return path


def write_embedding(path: Path, batch: Any = "n") -> Path:
    """How much each bin varies."""
    nodes = [
        node("squares = Mul x x"),
        node("variance = ReduceMean squares", axes=[1], keepdims=0),
        node("embedding = Mul variance variance"),
    ]
    ports = port("x", shape=[batch, "t", 80]), port("embedding", shape=[batch, 80])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model(nodes, ports[:1], ports[1:]))
    return path


def converse(turns: list[tuple[float, float, int]], seconds: float) -> Any:
    times = np.arange(int(seconds * RATE)) / RATE
    samples = np.random.RandomState(1).randn(len(times)) * 3e-3
    loudness = 0.02 * np.exp(2.5 * np.sin(2 * np.pi * 5 * times))
    for start, end, person in turns:
        tone = loudness * np.sin(2 * np.pi * PITCHES[person] * times)
        samples += tone * ((start <= times) & (times < end))
    return samples.astype("f")


def wav(samples: Any) -> bytes:
    data = io.BytesIO()
    with wave.open(data, "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((samples * 32767).astype("<i2").tobytes())
    return data.getvalue()
