"""Writes family_reference.json: the tiny models' logits from transformers and from llama.cpp.

    PYTHONPATH=tests/support python3 tests/model/make_family_reference.py SOURCE LIBRARIES

Needs torch, transformers, a C compiler, llama.cpp's source and the folder with its libllama.so.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from families import (
    CONTEXT,
    FAMILIES,
    POSITIONS,
    PROMPT_LENGTH,
    STRIDE,
    TOKENS,
    folder_tensors,
    write_family_gguf,
    write_folder,
)
from tiny_model import VOCABULARY_SIZE

# Prints the raw logits after each token, with an fp32 cache and no flash attention.
LLAMA_DRIVER = r"""
#include <llama.h>
#include <stdlib.h>
int main(int count, char **words) {
    struct llama_model *model = llama_model_load_from_file(words[1], llama_model_default_params());
    struct llama_context_params params = llama_context_default_params();
    params.n_ctx = atoi(words[2]);
    params.n_threads = params.n_threads_batch = 1;
    params.type_k = params.type_v = GGML_TYPE_F32;
    params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
    struct llama_context *context = llama_init_from_model(model, params);
    for (int i = 3; i < count; i++) {
        llama_token token = atoi(words[i]);
        if (llama_decode(context, llama_batch_get_one(&token, 1)))
            return 1;
        fwrite(llama_get_logits(context), 4, llama_vocab_n_tokens(llama_model_get_vocab(model)),
               stdout);
    }
}
"""


def kept(rows: list[Any]) -> list[float]:
    return [round(float(value), 5) for row in rows for value in row[::STRIDE]]


def transformers_logits(folder: Path) -> list[float]:
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert not any(report.values()), report
    assert min(POSITIONS) + 1 >= PROMPT_LENGTH
    with torch.no_grad():
        return kept([model(torch.tensor([TOKENS[: p + 1]])).logits[0, -1] for p in POSITIONS])


def build_driver(source: Path, libraries: Path, output: Path) -> Path:
    includes = [f"-I{source / folder}" for folder in ("include", "ggml/include")]
    linking = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lllama"]
    command = ["cc", "-w", "-x", "c", "-", "-o", str(output), *includes, *linking]
    subprocess.run(command, input=LLAMA_DRIVER.encode(), check=True)
    return output


def llama_logits(driver: Path, model: Path) -> list[float]:
    command = [str(word) for word in (driver, model, CONTEXT, *TOKENS)]
    output = subprocess.run(command, capture_output=True, check=True).stdout
    logits = np.frombuffer(output, np.float32).reshape(len(TOKENS), VOCABULARY_SIZE)
    return kept([logits[position] for position in POSITIONS])


def check_against_converter(folder: Path, class_name: str, ours: Path) -> None:
    import gguf
    from conversion import get_model_class

    converted = folder / "converted.gguf"
    converter = get_model_class(class_name)(folder, gguf.LlamaFileType.ALL_F32, converted)
    converter.set_vocab = lambda: None  # it knows only the real models' tokenizers
    converter.write()

    def contents(path: Path) -> dict[str, Any]:
        reader = gguf.GGUFReader(path)
        scope = reader.fields["general.architecture"].contents() + "."
        keys = {k: field.contents() for k, field in reader.fields.items() if k.startswith(scope)}
        return keys | {tensor.name: tensor.data for tensor in reader.tensors}

    expected, actual = contents(converted), contents(ours)
    assert expected.keys() == actual.keys(), expected.keys() ^ actual.keys()
    for name, value in expected.items():
        if isinstance(value, str):
            assert actual[name] == value, name
        else:
            np.testing.assert_allclose(actual[name], value, rtol=1e-6, err_msg=name, strict=True)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("source", type=Path)
    parser.add_argument("libraries", type=Path)
    given = parser.parse_args()
    sys.path[:0] = [str(given.source), str(given.source / "gguf-py")]
    lines = []
    with tempfile.TemporaryDirectory() as scratch:
        driver = build_driver(given.source, given.libraries, Path(scratch, "driver"))
        for name, config in FAMILIES.items():
            folder = write_folder(Path(scratch, name), config, folder_tensors(config))
            model = write_family_gguf(Path(scratch, f"{name}.gguf"), config)
            check_against_converter(folder, config["architectures"][0], model)
            for source, logits in (
                ("transformers", transformers_logits(folder)),
                ("llama.cpp", llama_logits(driver, model)),
            ):
                lines.append(f'"{name} {source}": {json.dumps(logits, separators=(",", ":"))}')
    Path(__file__).with_name("family_reference.json").write_text(
        "{\n" + ",\n".join(lines) + "\n}\n"
    )


if __name__ == "__main__":
    main()
