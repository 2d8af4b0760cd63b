"""Records in reference.json what other programs compute.

    make_reference.py            the mel spectrograms; needs transformers
    make_reference.py FOLDER     the word errors; needs faster-whisper

FOLDER holds faster-whisper-tiny-float16 and faster-whisper-base-float16, made as
tests/speed/beside_faster_whisper.py describes.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from recordings import RATE, clips, joined, word_errors

MEL_STRIDE = 997


def mel(samples: np.ndarray, bins: int) -> dict[str, Any]:
    """Values from all over, and the first and last frames, where the signal is mirrored."""
    from transformers import WhisperFeatureExtractor

    extractor = WhisperFeatureExtractor(feature_size=bins)
    features = extractor(samples, sampling_rate=RATE, return_tensors="np").input_features[0]
    parts = {"spread": features.flat[::MEL_STRIDE], "ends": features[::4, [0, -1]].flat}
    return {name: [round(float(value), 5) for value in part] for name, part in parts.items()}


def errors(folder: Path, size: str) -> dict[str, int]:
    from faster_whisper import WhisperModel

    path = folder / f"faster-whisper-{size}-float16"
    model = WhisperModel(str(path), compute_type="int8", cpu_threads=1)

    def count(samples: np.ndarray, truth: str) -> int:
        segments, _ = model.transcribe(samples, language="en", beam_size=5)
        return word_errors(truth, "".join(segment.text for segment in segments))

    samples, utterances = joined(600)
    return {
        "clips": sum(count(clip.samples(), clip.text) for clip in clips()),
        "joined": count(samples, " ".join(utterance.text for utterance in utterances)),
    }


def main() -> None:
    path = Path(__file__).with_name("reference.json")
    reference = json.loads(path.read_text())
    if len(sys.argv) > 1:
        found = {size: errors(Path(sys.argv[1]), size) for size in ("tiny", "base")}
        reference["faster-whisper's word errors"] = found
    else:
        reference["mel stride"] = MEL_STRIDE
        reference["mel 80 of a clip"] = mel(clips()[0].samples(), 80)
        reference["mel 128 of a whole window"] = mel(joined(30)[0][8000:], 128)
    lines = ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in reference.items())
    path.write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
