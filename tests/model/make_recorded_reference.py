"""Updates recorded_reference.json, for the families named or else for all.

    PYTHONPATH=tests/support python3 tests/model/make_recorded_reference.py SOURCE [FAMILY]...

Needs torch, transformers and llama.cpp's source.
"""

import argparse
import json
import math
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import recorded_families as recorded
import safetensors.numpy
import torch
import transformers
from families import Config, Tensors, write_folder
from model_files import Tensor


def saved_shapes(config: Config, folder: Path) -> dict[str, list[int]]:
    settings = transformers.AutoConfig.from_pretrained(write_folder(folder, config, {}))
    transformers.AutoModelForCausalLM.from_config(settings).save_pretrained(folder)
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    return {name: list(tensors[name].shape) for name in sorted(tensors)}


def transformers_logits(folder: Path) -> list[float]:
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert not any(report.values()), report
    with torch.no_grad():
        rows = model(torch.tensor([recorded.TOKENS])).logits[0, recorded.PROMPT_LENGTH - 1 :]
    return [round(float(value), 6) for value in rows[:, :: recorded.STRIDE].flatten()]


def convert(config: Config, tensors: Tensors, folder: Path) -> tuple[Config, dict[str, Any]]:
    import gguf
    from conversion import get_model_class

    path = write_folder(folder, config, tensors) / "converted.gguf"
    kind = get_model_class(config["architectures"][0])
    kind.no_mtp = True
    # With transformers' defaults added, it would take a dense Nemotron for one with experts.
    as_written = {"hparams": dict(config)} if config["model_type"] == "nemotron_h" else {}
    converter = kind(folder, gguf.LlamaFileType.ALL_F32, path, **as_written)
    # It knows only the real models' tokenizers.
    getattr(converter, "impl", converter).set_vocab = lambda: None
    converter.write()
    reader = gguf.GGUFReader(path)
    keys = {key: field.contents() for key, field in reader.fields.items()}
    return keys, {tensor.name: np.array(tensor.data) for tensor in reader.tensors}


def loops_of(places: Any) -> list[list[int]]:
    """The inverse of recorded.walk."""
    loops: list[list[int]] = []
    while len(places) > 1:
        steps = np.diff(places)
        count = int(np.argmax(np.append(steps != steps[0], True))) + 1
        loops.insert(0, [count, int(steps[0])])
        places = places[::count]
    return loops or [[1, 1]]


def pieces_of(places: Any) -> list[Any]:
    """A start and loops for each run of rows, since a converter may reorder only a part."""
    pieces: list[Any] = []
    while len(places):
        for count in range(len(places), 0, -1):
            flat = places[:count].flatten().astype(int)
            start, loops = int(flat[0]), loops_of(flat)
            offsets = np.ix_(*(step * np.arange(times) for times, step in loops))
            if all(step > 0 for _, step in loops) and np.array_equal(
                np.ravel(start + sum(offsets)), flat
            ):
                break
        pieces += [start, loops]
        places = places[count:]
    return pieces


def make_record(config: Config, scratch: Path) -> recorded.Record:
    record: recorded.Record = {"folder": saved_shapes(config, scratch / "saved")}
    tensors = recorded.folder_tensors(record)
    keys, converted = convert(config, tensors, scratch / "seeded")
    record["logits"] = transformers_logits(scratch / "seeded")
    record["architecture"] = keys["general.architecture"]
    scope = record["architecture"] + "."
    record["keys"] = {k.removeprefix(scope): v for k, v in keys.items() if k.startswith(scope)}

    numbered, count = {}, 0
    for name, shape in record["folder"].items():
        numbered[name] = Tensor(tuple(shape), list(range(count, count := count + math.prod(shape))))
    record["taken"], record["made"] = {}, {}
    values = np.concatenate([tensor.values for tensor in tensors.values()])
    for name, places in convert(config, numbered, scratch / "numbered")[1].items():
        if name.endswith("ssm_a") or np.array_equal(places, converted[name]):
            record["made"][name] = converted[name].flatten().tolist()
            continue
        if np.array_equal(values[places.astype(int) - 1] + 1, converted[name]):
            record.setdefault("plus_one", []).append(name)
            places = places - 1  # noqa: PLW2901
        record["taken"][name] = [places.shape, *pieces_of(places)]
    for name, tensor in recorded.gguf_tensors(record, tensors).items():
        np.testing.assert_array_equal(tensor.values, converted[name].flatten(), err_msg=name)
    return record


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("source", type=Path)
    parser.add_argument("families", nargs="*", default=list(recorded.FAMILIES))
    given = parser.parse_args()
    sys.path[:0] = [str(given.source), str(given.source / "gguf-py")]
    records = recorded.read_records()
    for name in given.families:
        with tempfile.TemporaryDirectory() as scratch:
            records[name] = make_record(recorded.FAMILIES[name], Path(scratch))
        lines = [f'"{k}": {json.dumps(v, separators=(",", ":"))}' for k, v in records.items()]
        recorded.RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
