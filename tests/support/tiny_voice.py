"""A Piper voice whose samples spell out what it was given, so that tests can read it back."""

import array
import json
from pathlib import Path
from typing import NamedTuple

from onnx_writer import FLOAT, INT64, constant, gives, node, takes, write_model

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
    write_model(
        path,
        takes("input", INT64, 1, "phonemes"),
        takes("input_lengths", INT64, 1),
        takes("scales", FLOAT, 3),
        takes("sid", INT64, 1),
        gives("output", FLOAT, 1, 1, 1, "time"),
        constant("flat", [1], [-1], INT64),
        constant("deep", [4], [1, 1, 1, -1], INT64),
        constant("hundred", [], [100]),
        constant("end", [1], [END]),
        constant("full", [], [FULL_SCALE]),
        node("Reshape", "input flat", "ids"),
        node("Concat", "input_lengths ids sid", "whole", axis=0),
        node("Cast", "whole", "numbers", to=FLOAT),
        node("Mul", "scales hundred", "percent"),
        node("Concat", "numbers percent end", "values", axis=0),
        node("Div", "values full", "samples"),
        node("Reshape", "samples deep", "output"),
    )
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
