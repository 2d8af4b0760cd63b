"""Diarisation error rate and processor time of clinfer and sherpa-onnx, with the same models.

    python3 beside_sherpa_onnx.py LIBCLINFER.so SEGMENTATION.onnx EMBEDDING.onnx WAV RTTM

It needs numpy, onnx, scipy and sherpa-onnx. The pyannote.audio package has sample.wav and
sample.rttm. The rate has no collar, and counts overlapping speech. Each runs on one thread.
"""

import ctypes as C
import sys
import tempfile
import time
import wave
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import sherpa_onnx as sherpa
from scipy.optimize import linear_sum_assignment

Turns = list[tuple[float, float, Any]]
# What sherpa-onnx wants to be told about the segmentation model.
METADATA = {
    "num_speakers": 3,
    "powerset_max_classes": 2,
    "num_classes": 7,
    "sample_rate": 16000,
    "window_size": 160000,
    "receptive_field_size": 991,
    "receptive_field_shift": 270,
}


class Turn(C.Structure):
    _fields_ = (("start", C.c_double), ("end", C.c_double), ("speaker", C.c_size_t))


class Speakers(C.Structure):
    _fields_ = (("turns", C.POINTER(Turn)), ("count", C.c_size_t))


class Devices(C.Structure):
    _fields_ = (("size", C.c_size_t), ("texts", C.c_char_p * 6), ("threads", C.c_size_t))


def activity(turns: Turns, milliseconds: int) -> Any:
    rows = {speaker: np.zeros(milliseconds, "f") for _, _, speaker in turns}
    for start, end, speaker in turns:
        rows[speaker][round(start * 1000) : round(end * 1000)] = 1
    return np.array(list(rows.values())).reshape(-1, milliseconds)


def error_rate(truth: Turns, found: Turns) -> float:
    length = int(max(end for _, end, _ in truth + found) * 1000) + 1
    wanted, given = activity(truth, length), activity(found, length)
    shared = wanted @ given.T
    right = shared[linear_sum_assignment(shared, maximize=True)].sum()
    return float((np.maximum(wanted.sum(0), given.sum(0)).sum() - right) / wanted.sum())


def with_clinfer(library: str, models: list[str], samples: Any) -> Callable[[int], Turns]:
    def call(name: str, *arguments: Any) -> None:
        if C.CDLL(library)[f"clinfer_{name}"](*arguments, None):
            sys.exit(f"clinfer_{name} failed; 'clinfer transcribe --diarize' says why")

    diarizer, devices = C.c_void_p(), Devices(C.sizeof(Devices), (b"cpu",), 1)
    options = (C.c_size_t * 2)(16, C.addressof(devices))
    call("diarizer_load", *(path.encode() for path in models), options, C.byref(diarizer))

    def run(speakers: int) -> Turns:
        handle, found = C.c_void_p(), C.POINTER(Speakers)()
        bounds = (C.c_size_t * 3)(24, speakers, speakers)
        call("diarization_create", diarizer, bounds, C.byref(handle))
        call("diarization_add", handle, C.c_void_p(samples.ctypes.data), C.c_size_t(len(samples)))
        call("diarization_finish", handle, C.byref(found))
        return [(t.start, t.end, t.speaker) for t in found.contents.turns[: found.contents.count]]

    return run


def with_sherpa(models: list[str], samples: Any) -> Callable[[int], Turns]:
    model = onnx.load(models[0])
    onnx.helper.set_model_props(model, {key: str(value) for key, value in METADATA.items()})
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(model, file.name)
        pyannote = sherpa.OfflineSpeakerSegmentationPyannoteModelConfig(model=file.name)
        config = sherpa.OfflineSpeakerDiarizationConfig(
            sherpa.OfflineSpeakerSegmentationModelConfig(pyannote=pyannote),
            sherpa.SpeakerEmbeddingExtractorConfig(model=models[1]),
            sherpa.FastClusteringConfig(num_clusters=-1, threshold=0.5),
        )
        diarizer = sherpa.OfflineSpeakerDiarization(config)

    def run(speakers: int) -> Turns:
        config.clustering.num_clusters = speakers or -1
        diarizer.set_config(config)
        return [(t.start, t.end, t.speaker) for t in diarizer.process(samples).sort_by_start_time()]

    return run


def main(library: str, segmentation: str, embedding: str, recording: str, rttm: str) -> None:
    with wave.open(recording) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2").astype("f") / 32768
    lines = [line.split() for line in Path(rttm).read_text().splitlines()]
    truth = [(float(line[3]), float(line[3]) + float(line[4]), line[7]) for line in lines]
    models = [segmentation, embedding]
    runs = {
        "clinfer": with_clinfer(library, models, samples),
        "sherpa-onnx": with_sherpa(models, samples),
    }
    for speakers in len({turn[2] for turn in truth}), 0:
        for name, run in runs.items():
            began = time.process_time()
            found = run(speakers)
            seconds = time.process_time() - began
            print(
                f"{name:12} {'told' if speakers else 'not told'} the number: "
                f"{len({turn[2] for turn in found})} speakers, {error_rate(truth, found):.1%}, "
                f"{seconds:.1f} s"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
