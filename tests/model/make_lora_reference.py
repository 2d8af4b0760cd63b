"""Writes lora_reference.json: the logits that PEFT computes with the adapters of lora.py.

    PYTHONPATH=tests/support python3 tests/model/make_lora_reference.py

Needs peft, and what make_packed_reference.py needs.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import lora
import packed
import peft
import torch
import transformers
from families import FAMILIES, POSITIONS, TOKENS, write_folder
from make_family_reference import kept
from make_packed_reference import decoded_tensors
from model_files import Tensor


def load(family: str, tensors: dict[str, Tensor], scratch: Path) -> Any:
    folder = write_folder(scratch / "model", FAMILIES[family], tensors)
    return transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager"
    )


def logits_of(model: Any) -> list[float]:
    with torch.no_grad():
        return kept(list(model(torch.tensor([TOKENS])).logits[0, POSITIONS]))[::3]


def adapted(model: Any, scales: dict[str, float], scratch: Path) -> list[float]:
    for number, (name, scale) in enumerate(scales.items()):
        folder = lora.write_peft(scratch / "adapter", lora.CASES[name])
        if number == 0:
            model = peft.PeftModel.from_pretrained(model, folder, adapter_name=name)
        else:
            model.load_adapter(folder, adapter_name=name)
        for layer in model.modules():
            if isinstance(layer, peft.tuners.lora.LoraLayer):
                layer.set_scale(name, scale)
    model.base_model.set_adapter(list(scales))
    return logits_of(model)


def merged(case: lora.Case, tensors: dict[str, Tensor], scratch: Path) -> list[float]:
    """For experts, which transformers no longer holds as modules that PEFT can wrap."""
    tensors = dict(tensors)
    for name, pair in lora.pairs(case).items():
        weight, a, b = (
            torch.tensor(t.values).reshape(t.shape) for t in (tensors[f"{name}.weight"], *pair)
        )
        weight += lora.peft_config(case)["lora_alpha"] / case.rank * b @ a
        tensors[f"{name}.weight"] = Tensor(tuple(weight.shape), weight.flatten().tolist())
    return logits_of(load(case.family, tensors, scratch))


def main() -> None:
    results = {}
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        for name, case in lora.CASES.items():
            tensors = packed.plain_tensors(case.family)
            if name == "experts":
                results[name] = merged(case, tensors, scratch)
            else:
                results[name] = adapted(load(case.family, tensors, scratch), {name: 1}, scratch)
        model = load("llama3", packed.plain_tensors("llama3"), scratch)
        results["two"] = adapted(model, {"every matrix": 0.5, "few": -2}, scratch)
        tensors = decoded_tensors(packed.CASES["gptq act-order"], scratch)
        results["gptq"] = adapted(load("qwen3-yarn", tensors, scratch), {"patterns": 1}, scratch)
    lines = [f'"{k}": {json.dumps(v, separators=(",", ":"))}' for k, v in results.items()]
    Path(__file__).with_name("lora_reference.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
