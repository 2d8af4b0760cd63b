"""Record what transformers and CTranslate2 make of the tiny and the real models.

    PYTHONPATH=tests/support make_reference.py FOLDER [tiny] [t5-small] [flan-t5-small] [...]

Needs torch, transformers, sentencepiece and ctranslate2. FOLDER gets the real models' conversions,
which real_test.py checks if CLINFER_TEST_CONVERSIONS names it.
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import ctranslate2
import sentencepiece
import tiny_translators as tiny
import tokenizers
import torch
import transformers
from huggingface_hub import snapshot_download

PATH = Path(__file__).with_name("reference.json")
TINY_TEXTS = [
    "The weather is a wonder.",
    "a sound of running water, and the birds singing over the wide green hills all summer long",
    "Take it",
    "we would rather stay at home.",
    "nothing is older, nothing is newer",
    "yes",
]
TINY_LENGTH = 24
SENTENCES = [
    "The house is wonderful.",
    "After the storm had passed, the farmers walked across their fields to see how much of the "
    "harvest could still be saved before winter.",
    "Where is the nearest railway station?",
    "She paid 25 euros for two tickets, but the concert was cancelled.",
    "I do not know.",
]
ARTICLE = (
    "The town council voted on Tuesday to reopen the old stone bridge over the river, three years "
    "after a flood closed it. Engineers said that the repairs had cost less than expected, because "
    "most of the original arches were still sound. The bridge will carry only walkers and cyclists "
    "at first, and buses from next spring. Shop owners on the east bank, who lost a third of their "
    "customers during the closure, welcomed the decision. A ceremony is planned for Saturday."
)
REAL = {
    "t5-small": "google-t5/t5-small",
    "flan-t5-small": "google/flan-t5-small",
    "bart-large-cnn": "facebook/bart-large-cnn",
}
Result = list[list[Any]]


def generate(model: Any, spell: Any, sources: list[list[int]], **options: Any) -> Result:
    """The pieces of each, without the tokens that start and end it, and a beam search's score."""
    results = []
    for ids in sources:
        found = model.generate(
            torch.tensor([ids]), return_dict_in_generate=True, output_scores=True, **options
        )
        tokens = found.sequences[0, 1:].tolist()
        tokens = tokens[:-1] if tokens[-1] == model.config.eos_token_id else tokens
        scores = getattr(found, "sequences_scores", None)
        results.append([" ".join(map(spell, tokens)), None if scores is None else scores.item()])
    return results


def translate(folder: Path, sources: list[list[str]], **options: Any) -> Result:
    """In float32, so that only the weights of an int8 model are rounded."""
    translator = ctranslate2.Translator(str(folder), compute_type="float32")
    found = translator.translate_batch(sources, return_scores=True, **options)
    return [[" ".join(h), r.scores[rank]] for r in found for rank, h in enumerate(r.hypotheses)]


def record_family(folder: Path, family: str) -> dict[str, Result]:
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    options = {"max_length": TINY_LENGTH + 1}
    tokenizer: Any
    if family == "marian":
        tokenizer = transformers.MarianTokenizer.from_pretrained(folder)
        sources = [tokenizer(f">>fra<< {text}").input_ids for text in TINY_TEXTS]
    elif family == "m2m100":
        tokenizer = transformers.M2M100Tokenizer.from_pretrained(folder, src_lang="en")
        sources = [tokenizer(text).input_ids for text in TINY_TEXTS]
        options["forced_bos_token_id"] = tokenizer.get_lang_id("de")
    else:
        tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        first = {"nllb": [tiny.NLLB.index("eng_Latn")], "bart": [0], "t5": []}[family]
        end = model.config.eos_token_id
        sources = [[*first, *tokenizer.encode(text).ids, end] for text in TINY_TEXTS]
        if family == "nllb":
            options["forced_bos_token_id"] = tiny.NLLB.index("deu_Latn")
    spell = getattr(tokenizer, "id_to_token", None) or tokenizer.convert_ids_to_tokens
    if family == "t5":
        peaks: list[float] = []
        feed = model.decoder.block[0].layer[2].DenseReluDense.wo
        feed.register_forward_hook(lambda _, x, __: peaks.append(x[0].abs().max().item()))
    record = {"greedy": generate(model, spell, sources, num_beams=1, **options)}
    assert family != "t5" or max(peaks) > 2 * 65504, max(peaks)
    return record | {"beams": generate(model, spell, sources, **options)}


def record_tiny(folder: Path) -> dict[str, Any]:
    record: dict[str, Any] = {"texts": TINY_TEXTS, "length": TINY_LENGTH}
    for family in tiny.CONFIGS:
        record[family] = record_family(tiny.write_hugging_face(folder / family, family), family)
    cutter = sentencepiece.SentencePieceProcessor(model_proto=tiny.sentencepiece_model())
    record["pieces"] = sources = cutter.encode(TINY_TEXTS, out_type=str)
    limit = {"max_decoding_length": TINY_LENGTH}
    for version in 2, 3, 6:
        model = (
            tiny.write_argos(folder, "en", "de", version, version == 3).with_suffix("") / "model"
        )
        record[f"version {version}"] = {
            "greedy": translate(model, sources, beam_size=1, **limit),
            "beams": translate(model, sources, **limit),
            "argos": translate(model, sources, beam_size=4, length_penalty=0.2, **limit),
            "unpenalised": translate(model, sources, beam_size=3, length_penalty=0, **limit),
            "unrepeated": translate(
                model, sources, no_repeat_ngram_size=2, min_decoding_length=5, **limit
            ),
        }
    record["prefixes"] = prefixes = [["▁the", "o"][: index % 3] for index in range(len(sources))]
    record["hypotheses"] = translate(
        model, sources, target_prefix=prefixes, beam_size=3, num_hypotheses=3, **limit
    )
    return record


def record_real(folder: Path, name: str) -> dict[str, Any]:
    files = ["*.json", "merges.txt", "spiece.model", "model.safetensors"]
    original = folder / name
    snapshot_download(REAL[name], local_dir=original, allow_patterns=files, ignore_patterns="*/*")
    tokenizer = transformers.AutoTokenizer.from_pretrained(original)
    is_t5 = "t5" in name
    texts = SENTENCES if is_t5 else [ARTICLE]
    sources = [tokenizer("translate English to German: " * is_t5 + t).input_ids for t in texts]
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(original)
    spell, limit = tokenizer.convert_ids_to_tokens, {"max_length": 513} if is_t5 else {}
    record: dict[str, Any] = {"name": REAL[name], "texts": texts}
    for key, beams in ("greedy", 1), ("beams", 4):
        record[key] = generate(model, spell, sources, num_beams=beams, **limit)
    record["decoded"] = [
        tokenizer.decode(tokenizer.convert_tokens_to_ids(pieces.split()), True).strip()
        for pieces, _ in record["beams"]
    ]
    del model
    pieces = [spell(ids) for ids in sources]
    for kind in ("float32", "int8") if is_t5 else ("int8",):
        converted = folder / f"{name}-{kind}"
        converter = ctranslate2.converters.TransformersConverter(
            str(original), copy_files=["tokenizer.json"]
        )
        converter.convert(str(converted), quantization=kind, force=True)
        record[kind] = {
            "greedy": translate(converted, pieces, beam_size=1),
            "beams": translate(converted, pieces),
        }
    if name == "t5-small":
        record["argos"] = record_package(folder, original)
    return record


def record_package(folder: Path, original: Path) -> Result:
    """T5 in Argos's layout, run as Argos runs it. Each text carries its own prompt."""
    package = folder / "en_de"
    shutil.copytree(folder / "t5-small-float32", package / "model", dirs_exist_ok=True)
    shutil.copy(original / "spiece.model", package / "sentencepiece.model")
    config = package / "model/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"add_source_eos": True}))
    tiny.zip_argos(package, "en", "de")
    cutter = sentencepiece.SentencePieceProcessor(str(package / "sentencepiece.model"))
    sources = cutter.encode([f"translate English to German: {t}" for t in SENTENCES], out_type=str)
    return translate(package / "model", sources, beam_size=4, length_penalty=0.2)


def main() -> None:
    folder = Path(sys.argv[1])
    records = json.loads(PATH.read_text()) if PATH.exists() else {}
    for name in sys.argv[2:] or ["tiny", *REAL]:
        records[name] = record_tiny(folder) if name == "tiny" else record_real(folder, name)
        lines = (
            f"{json.dumps(k)}: {json.dumps(v, ensure_ascii=False)}" for k, v in records.items()
        )
        PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
