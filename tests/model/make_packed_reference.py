"""Writes packed_reference.json: a hash of the weights that each format's own package decodes from
the folders of packed.py, and the logits that transformers computes with those weights.

    PYTHONPATH=tests/support python3 tests/model/make_packed_reference.py

Needs torch, transformers, auto-gptq, auto-round, autoawq and compressed-tensors.
"""

import hashlib
import importlib.util
import json
import runpy
import tempfile
from pathlib import Path
from typing import Any

import torch
from auto_round_extension.torch.qlinear_torch import QuantLinear as SecondVersion
from compressed_tensors.compressors import PackedQuantizationCompressor
from compressed_tensors.quantization import QuantizationScheme
from families import FAMILIES, write_folder
from make_family_reference import transformers_logits
from model_files import Tensor
from packed import CASES, Case, matrices, plain_tensors, quantization_config, write_packed
from safetensors.torch import load_file


def module_of(package: str, file: str) -> dict[str, Any]:
    """These packages as a whole need an older transformers."""
    spec = importlib.util.find_spec(package)
    assert spec and spec.origin
    return runpy.run_path(str(Path(spec.origin).parent / file))


FirstVersion = module_of("auto_gptq", "nn_modules/qlinear/qlinear_cuda.py")["QuantLinear"]
dequantize_gemm = module_of("awq", "utils/packing_utils.py")["dequantize_gemm"]


def decode(case: Case, stored: dict[str, Any], rows: int, width: int) -> Any:
    """With the scales in fp32, so that no product is rounded."""
    stored = {key: t.float() if t.is_floating_point() else t for key, t in stored.items()}
    if case.method == "awq":
        parts = [stored[key] for key in ("qweight", "qzeros", "scales")]
        return dequantize_gemm(*parts, case.bits, case.group).T
    if case.method == "gptq":
        kind = FirstVersion if case.format == "gptq" else SecondVersion
        layer = kind(case.bits, case.group, width, rows, False, weight_dtype=torch.float32)
        for key, tensor in stored.items():
            if key != "g_idx" or case.order:
                setattr(layer, key, tensor)
        return layer(torch.eye(width)).T
    scheme = QuantizationScheme(**quantization_config(case)["config_groups"]["group_0"])
    if not case.order:
        return PackedQuantizationCompressor.decompress(stored, scheme)["weight"]
    # It no longer reads weight_g_idx, so it decodes the whole matrix as each group in turn.
    index = stored.pop("weight_g_idx")
    result = torch.zeros(rows, width)
    for group in range(stored["weight_scale"].shape[1]):
        keys = ("weight_scale", "weight_zero_point")
        alike = {key: stored[key][:, group, None].expand_as(stored[key]) for key in keys}
        whole = PackedQuantizationCompressor.decompress(stored | alike, scheme)["weight"]
        result[:, index == group] = whole[:, index == group]
    return result


def decoded_tensors(case: Case, scratch: Path) -> dict[str, Tensor]:
    stored = load_file(write_packed(scratch / "packed", case) / "model.safetensors")
    tensors = dict(plain_tensors(case.family))
    for name, (rows, width) in matrices(case.family).items():
        own = {k.removeprefix(f"{name}."): t for k, t in stored.items() if k.startswith(f"{name}.")}
        own.pop("bias", None)
        weight = decode(case, own, rows, width)
        weight = weight.T if case.family == "gpt2" else weight
        tensors[f"{name}.weight"] = Tensor(tuple(weight.shape), weight.flatten().tolist())
    return tensors


def measure(case: Case, scratch: Path) -> dict[str, object]:
    tensors, digest = decoded_tensors(case, scratch), hashlib.sha256()
    for name in sorted(matrices(case.family)):
        stored = tensors[f"{name}.weight"]
        weight = torch.tensor(stored.values).reshape(stored.shape)
        digest.update((weight.T if case.family == "gpt2" else weight).numpy().tobytes())
    folder = write_folder(scratch / "plain", FAMILIES[case.family], tensors)
    return {"weights": digest.hexdigest(), "logits": transformers_logits(folder)[::3]}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        lines = [
            f'"{name}": {json.dumps(measure(case, Path(scratch)), separators=(",", ":"))}'
            for name, case in CASES.items()
        ]
    Path(__file__).with_name("packed_reference.json").write_text(
        "{\n" + ",\n".join(lines) + "\n}\n"
    )


if __name__ == "__main__":
    main()
