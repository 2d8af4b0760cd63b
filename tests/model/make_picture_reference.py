"""Updates picture_reference.json, for the families named or else for all.

    PYTHONPATH=tests/support python3 tests/model/make_picture_reference.py SOURCE [FAMILY]...

Needs torch, torchvision, transformers and llama.cpp's source.
"""

import argparse
import json
import math
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import picture_families as pictured
import recorded_families as recorded
import safetensors.numpy
import torch
import transformers
from families import Tensors
from make_recorded_reference import pieces_of
from model_files import Tensor
from PIL import Image

MODEL = transformers.AutoModelForImageTextToText


def saved_shapes(family: str, folder: Path) -> dict[str, list[int]]:
    settings = transformers.AutoConfig.from_pretrained(pictured.write_folder(folder, family, {}))
    MODEL.from_config(settings).save_pretrained(folder)
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    # The published Gemma 3 has SigLIP one level down, and the converter knows only that.
    root = "vision_tower.vision_model." if family == "gemma3" else "vision_tower."
    shapes = {name.replace("vision_tower.", root): list(t.shape) for name, t in tensors.items()}
    # Likewise, Qwen3-VL's experts are published as [inputs, outputs].
    for name in [name for name in shapes if "mlp.experts." in name]:
        shapes[name][1:] = shapes[name][:0:-1]
    return dict(sorted(shapes.items()))


def process(family: str) -> tuple[dict[str, Any], list[int], list[list[str]]]:
    """The model's inputs, each picture's tokens, and those that the processor puts around them."""
    images = [Image.frombytes("RGB", size, pictured.pixels(*size)) for size in pictured.SIZES]
    settings = pictured.processor_of(family)
    if family.startswith("qwen"):
        inputs = transformers.Qwen2VLImageProcessorPil(**settings)(images, return_tensors="pt")
        counts = (inputs["image_grid_thw"].prod(-1) // 4).tolist()
        return dict(inputs), counts, [["<|vision_start|>"], ["<|vision_end|>"]]
    if family == "gemma3":
        inputs = transformers.Gemma3ImageProcessorPil(**settings)(images, return_tensors="pt")
        blank = ["<0x0A>"] * 2
        frames = [[*blank, "<start_of_image>"], ["<end_of_image>", *blank]]
        return {"pixel_values": inputs["pixel_values"]}, [64, 64], frames
    processor = transformers.Gemma4ImageProcessorPil(**settings)
    if family == "gemma4-unified":
        # It has no Pillow version, and torchvision's bytes are now and then off by one.
        processor = transformers.Gemma4UnifiedImageProcessor(**settings)
        size = transformers.models.gemma4.image_processing_gemma4.get_aspect_ratio_preserving_size
        images = [
            image.resize(size(image.height, image.width, 4, 9 * pictured.GEMMA4_TOKENS, 3)[::-1])
            for image in images
        ]
        processor.do_resize = False
    inputs = dict(processor(images, return_tensors="pt"))
    counts = [int(count) for count in inputs.pop("num_soft_tokens_per_image")]
    return inputs, counts, [["<|image>"], ["<image|>"]]


def run_transformers(family: str, folder: Path) -> recorded.Record:
    model, report = MODEL.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert not any(report.values()), report
    inputs, counts, (before, after) = process(family)
    spelled = []
    for letter in pictured.TEXT:
        spelled += [*before, *["<|image|>"] * counts.pop(0), *after] if letter == "@" else [letter]
    ids = torch.tensor([[pictured.vocabulary().index(token) for token in spelled]])
    kinds = "token_type_ids" if family == "gemma3" else "mm_token_type_ids"
    inputs[kinds] = (ids == pictured.vocabulary().index("<|image|>")).long()
    if family == "gemma4-unified":
        # Its forward() lets the full layers look ahead too, against its documentation and its masks
        # for generating.
        inputs["attention_mask"] = model.create_masks_for_generate(
            config=model.config,
            inputs_embeds=torch.zeros(1, len(spelled), 128),
            attention_mask=None,
            cache=None,
            position_ids=torch.arange(len(spelled))[None],
            mm_token_type_ids=inputs[kinds],
        )
    with torch.no_grad():
        rows = model(input_ids=ids, **inputs).logits[0, -4:, :: recorded.STRIDE]
    return {"count": len(spelled), "logits": [round(float(x), 6) for x in rows.flatten()]}


def convert(family: str, tensors: Tensors, folder: Path, mmproj: bool) -> tuple[Any, Any]:
    import gguf
    from conversion import get_model_class

    path = pictured.write_folder(folder, family, tensors) / "converted.gguf"
    kind = get_model_class(pictured.FAMILIES[family]["architectures"][0], mmproj=mmproj)
    kind.no_mtp = True
    converter = kind(folder, gguf.LlamaFileType.ALL_F32, path)
    # It knows only the real models' tokenizers, and halves could not hold the numbering.
    getattr(converter, "impl", converter).set_vocab = lambda: None
    converter.tensor_force_quant = lambda *_: gguf.GGMLQuantizationType.F32
    converter.write()
    reader = gguf.GGUFReader(path)
    keys = {
        key: field.contents()
        for key, field in reader.fields.items()
        if key in ("general.architecture", "general.type")
        or not key.startswith(("GGUF", "general"))
    }
    return keys, {tensor.name: np.array(tensor.data) for tensor in reader.tensors}


def record_file(family: str, tensors: Tensors, scratch: Path, mmproj: bool) -> recorded.Record:
    """Where the converter takes each value from, as in make_recorded_reference.py."""
    keys, converted = convert(family, tensors, scratch / "seeded", mmproj)
    record: recorded.Record = {"keys": keys, "taken": {}, "made": {}, "plus_one": []}
    numbered, count = {}, 0
    for name, tensor in tensors.items():
        places = list(range(count, count := count + math.prod(tensor.shape)))
        numbered[name] = Tensor(tensor.shape, [float(place) for place in places])
    values = np.concatenate([tensor.values for tensor in tensors.values()])
    for name, found in convert(family, numbered, scratch / "numbered", mmproj)[1].items():
        if name.endswith("ssm_a") or np.array_equal(found, converted[name]):
            record["made"][name] = converted[name].flatten().tolist()
            continue
        adds_one = np.array_equal(values[found.astype(int) - 1] + 1, converted[name])
        record["plus_one"] += [name] * adds_one
        record["taken"][name] = [found.shape, *pieces_of(found - adds_one)]
    for name, tensor in recorded.gguf_tensors(record, tensors).items():
        np.testing.assert_array_equal(tensor.values, converted[name].flatten(), err_msg=name)
    return record


def make_record(family: str, scratch: Path) -> recorded.Record:
    record: recorded.Record = {"folder": saved_shapes(family, scratch / "saved")}
    tensors = pictured.folder_tensors(record)
    record |= run_transformers(family, pictured.write_folder(scratch / "run", family, tensors))
    record["model"] = record_file(family, tensors, scratch, False)
    record["projector"] = record_file(family, tensors, scratch, True)
    return record


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("source", type=Path)
    parser.add_argument("families", nargs="*", default=list(pictured.FAMILIES))
    given = parser.parse_args()
    sys.path[:0] = [str(given.source), str(given.source / "gguf-py")]
    records = pictured.read_records()
    for name in given.families:
        with tempfile.TemporaryDirectory() as scratch:
            records[name] = make_record(name, Path(scratch))
        lines = [f'"{k}": {json.dumps(v, separators=(",", ":"))}' for k, v in records.items()]
        pictured.RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
