"""A Piper voice whose samples spell out what it was given, so that tests can read it back."""

import array
import json
import sys
from pathlib import Path
from typing import NamedTuple

from any_numpy import np
from onnx_wire import NUMBERS, model, node, port

SAMPLE_RATE = 16000
FULL_SCALE = 1024
END = 1000
SYMBOLS = "_^$ !,.:;?abcdefghijklmnopqrstuvwxyz\u0301" + "".join(
    map(chr, [0xE6, 0xF0, 0x14B, 0x3B8, 0x1D7B, *range(0x250, 0x2D2)])
)


class Sentence(NamedTuple):
    silence: int  # samples before it
    ids: list[int]
    scales: list[float]  # noise, length, noise of the lengths
    speaker: int

    @property
    def phonemes(self) -> str:
        return "".join(SYMBOLS[number] for number in self.ids[2:-1:2])


def write_voice(path: Path, **changes: object) -> Path:
    """`path` ends in .onnx. `changes` replace keys of the configuration."""
    config = {
        "audio": {"sample_rate": SAMPLE_RATE},
        "espeak": {"voice": "en-us"},
        "language": {"code": "en_US"},
        "inference": {"noise_scale": 0.5, "length_scale": 1.25, "noise_w": 0.75},
        "phoneme_id_map": {symbol: [number] for number, symbol in enumerate(SYMBOLS)},
        "num_speakers": 3,
        "speaker_id_map": {"Zoë": 0, "0": 2, "bob": 1},
    }
    nodes = [
        node("ids = Reshape input flat"),
        node("whole = Concat input_lengths ids sid", axis=0),
        node("numbers = Cast whole", to=NUMBERS["float32"]),
        node("percent = Mul scales hundred"),
        node("values = Concat numbers percent end", axis=0),
        node("samples = Div values full"),
        node("output = Reshape samples deep"),
    ]
    inputs = [port(name, "int64") for name in ("input", "input_lengths", "sid")] + ["scales"]
    constants = {
        "flat": np.array([-1]),
        "deep": np.array([1, 1, 1, -1]),
        "hundred": np.float32(100),
        "end": np.array([END], "float32"),
        "full": np.float32(FULL_SCALE),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model(nodes, inputs, ["output"], constants))
    Path(f"{path}.json").write_text(json.dumps({**config, **changes}))
    return path


def read_sentences(sound: bytes) -> list[Sentence]:
    """From 16-bit samples that were not normalised."""
    values = [round(sample * FULL_SCALE / 32767) for sample in array.array("h", sound)]
    sentences, at = [], 0
    while at < len(values):
        start = next(index for index in range(at, len(values)) if values[index])
        end = start + 1 + values[start]
        speaker, *scales, last = values[end : end + 5]
        assert last == END
        ids = values[start + 1 : end]
        sentences.append(Sentence(start - at, ids, [scale / 100 for scale in scales], speaker))
        at = end + 5
    return sentences


if __name__ == "__main__":
    write_voice(Path(sys.argv[1]))
