"""Writes tokenizers.json with the `tokenizers` package: two small vocabularies, each family's
pipeline, and checksums of the ids that the package gives the seeded strings.

The vocabularies are trained on uncut text. Their merges then cross every boundary that a
pre-tokenizer draws, so a boundary in the wrong place changes the ids.
"""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from reference_file import write_json
from seeded_strings import FRAGMENTS, STRING_COUNT, checksums, seeded_string
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

Json = dict[str, Any]

MARK = "\u2581"
REAL_MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"]
STRINGS = [seeded_string(seed) for seed in range(STRING_COUNT)]
CORPUS = [seeded_string(seed) for seed in range(STRING_COUNT, 6 * STRING_COUNT)]
SPECIALS = ["<s>", "</s>", "<|end|>", "<|im_start|>", "<think>", "<mask>"]

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
LLAMA3 = CONTRACTION + "|" + LEAD + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES
QWEN2 = LLAMA3.replace("{1,3}", "")
QWEN35 = QWEN2.replace(r"\p{L}+", r"[\p{L}\p{M}]+").replace(r"[^\s\p{L}", r"[^\s\p{L}\p{M}")
CASED = [f"{LEAD}{UPPER}*{LOWER}+", f"{LEAD}{UPPER}+{LOWER}*"]
SYMBOLS = r" ?[^\s\p{L}\p{N}]+[\r\n/]*"
TEKKEN = "|".join([*CASED, r"\p{N}", SYMBOLS, SPACES])
GPT4O = "|".join([*(word + CONTRACTION + "?" for word in CASED), r"\p{N}{1,3}", SYMBOLS, SPACES])
DEEPSEEK3 = (
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+|"""
    r" ?[\p{P}\p{S}]+[\r\n]*|" + SPACES
)


def train(texts: list[str], size: int, **options: Any) -> Json:
    tokenizer = Tokenizer(models.BPE())
    trainer = trainers.BpeTrainer(vocab_size=size, show_progress=False, **options)
    tokenizer.train_from_iterator(texts, trainer)
    model: Json = json.loads(tokenizer.to_str())["model"]
    return model


def training_text() -> list[str]:
    """No special spellings or NUL, and extra pairs for the boundaries between ASCII runs."""
    plain = [fragment for fragment in FRAGMENTS if fragment.isascii() and len(fragment) < 4]
    texts = CORPUS + [a + b for a in plain for b in plain if a.isspace() or a.isdigit()] * 12
    for special in [*SPECIALS, "<0x41>", "\x00"]:
        texts = [text.replace(special, "") for text in texts]
    return texts


def byte_level_model() -> Json:
    alphabet = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    texts = [word for text in training_text() for word, _ in alphabet.pre_tokenize_str(text)]
    model = train(texts, 900, initial_alphabet=alphabet.alphabet())
    # No merge leads to this token, so only ignore_merges finds it.
    tokens = [*model["vocab"], "\u0120quickword"]
    return {"tokens": tokens, "merges": [" ".join(pair) for pair in model["merges"]]}


def sentence_piece_model() -> Json:
    """Some characters are left to the byte tokens, as in real vocabularies."""
    texts = [text.replace(" ", MARK) for text in training_text()]
    common = [character for character, _ in Counter("".join(texts)).most_common(90)]
    model = train(texts, 400, initial_alphabet=common, limit_alphabet=len(common))
    tokens = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), *model["vocab"]]
    return {"tokens": tokens, "merges": [" ".join(pair) for pair in model["merges"]]}


def split(pattern: str, behavior: str = "Isolated", invert: bool = False) -> Json:
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": invert}


def byte_level(regex: bool, prefix: bool = False) -> Json:
    options = {"add_prefix_space": prefix, "trim_offsets": True, "use_regex": regex}
    return {"type": "ByteLevel", **options}


def metaspace(scheme: str, cut: bool) -> Json:
    return {"type": "Metaspace", "replacement": MARK, "prepend_scheme": scheme, "split": cut}


def family(vocabulary: str, *steps: Json, **fields: Any) -> Json:
    """`gguf` is the tokenizer.ggml.pre that must give the same ids; `added` has the flags that
    differ from a plain special token's."""
    sequence = {"type": "Sequence", "pretokenizers": steps} if steps else None
    return {"vocabulary": vocabulary, "pre_tokenizer": sequence, "model": {}, "added": {}, **fields}


def families() -> dict[str, Json]:
    raw, gpt2, whole = byte_level(False), byte_level(True), {"ignore_merges": True}
    digits = {"type": "Digits", "individual_digits": True}
    numbers = {"type": "Digits", "individual_digits": False}
    punctuation = {"type": "Punctuation", "behavior": "Contiguous"}
    replace = {"type": "Replace", "pattern": {"String": " "}, "content": MARK}
    legacy = {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": MARK}, replace]}
    fallback = {"byte_fallback": True, "fuse_unk": True, "unk_token": "<unk>"}
    gemma_split = {**split(" ", "MergedWithPrevious"), "pattern": {"String": " "}}
    cjk = split("[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+")
    flags = {
        "<mask>": {"lstrip": True},
        "<s>": {"normalized": True},
        "</s>": {"single_word": True},
        "<think>": {"normalized": True, "special": False, "lstrip": True, "rstrip": True},
    }
    strip = {name: {"rstrip": True} for name in SPECIALS[1:]}
    return {
        "llama3": family("bytes", split(LLAMA3), raw, model=whole, gguf="llama-bpe"),
        "qwen2": family("bytes", split(QWEN2), raw, normalizer={"type": "NFC"}),
        "qwen2 without NFC": family("bytes", split(QWEN2), raw, gguf="qwen2"),
        "qwen35": family("bytes", split(QWEN35), raw, gguf="qwen35"),
        "gpt2": family("bytes", gpt2, gguf="gpt-2"),
        "smollm": family("bytes", digits, gpt2, gguf="smollm"),
        "falcon": family("bytes", punctuation, gpt2, numbers, split("[0-9][0-9][0-9]")),
        "tekken": family("bytes", split(TEKKEN), raw, model=whole, gguf="tekken"),
        "gpt-4o": family("bytes", split(GPT4O), raw, gguf="gpt-4o"),
        "deepseek-v3": family(
            "bytes", split(r"\p{N}{1,3}"), cjk, split(DEEPSEEK3), raw, gguf="deepseek-v3"
        ),
        "llama2": family("pieces", normalizer=legacy, model=fallback),
        "mistral": family("pieces", metaspace("first", False), model=fallback),
        "gemma": family("pieces", gemma_split, normalizer=replace, model=fallback),
        "phi3": family("pieces", normalizer=legacy, model=fallback, added=strip),
        "token flags": family("pieces", normalizer=legacy, model=fallback, added=flags),
        "unknown": family("pieces", metaspace("always", True), model={"unk_token": "<unk>"}),
        "fused": family("pieces", model={**fallback, "byte_fallback": False}),
        "dropped": family("pieces", metaspace("never", True), normalizer={"type": "NFKD"}),
        "behaviors": family(
            "bytes",
            split(r"[^\t]+", "Removed", invert=True),
            split(r"\p{N}", "MergedWithPrevious"),
            split(r"\u0020", "MergedWithNext"),
            byte_level(False, prefix=True),
            normalizer={"type": "NFKC"},
        ),
    }


def assemble(recipe: Json, vocabulary: Json, flags: "Json | None" = None) -> Tokenizer:
    """fixtures.c does the same."""
    ids = {token: index for index, token in enumerate(vocabulary["tokens"])}
    plain = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    added = [
        {"id": len(ids) + index, "content": name, "special": name != "<think>", **plain}
        | recipe["added"].get(name, {})
        | (flags or {})
        for index, name in enumerate(SPECIALS)
    ]
    definition = {
        "added_tokens": added,
        "normalizer": recipe.get("normalizer"),
        "pre_tokenizer": recipe["pre_tokenizer"],
        "model": {"type": "BPE", "vocab": ids, "merges": vocabulary["merges"], **recipe["model"]},
    }
    return Tokenizer.from_str(json.dumps(definition))


def encode_all(tokenizer: Tokenizer, parse_special: bool = True) -> str:
    tokenizer.encode_special_tokens = not parse_special
    return checksums([tokenizer.encode(text, add_special_tokens=False).ids for text in STRINGS])


def main() -> None:
    vocabularies = {"bytes": byte_level_model(), "pieces": sentence_piece_model()}
    recipes = families()
    for name, recipe in recipes.items():
        tokenizer = assemble(recipe, vocabularies[recipe["vocabulary"]])
        recipe["checksums"] = encode_all(tokenizer)
        if name in ("llama3", "mistral", "token flags"):
            # The package keeps only special tokens as text, and clinfer tags such as <think> too.
            tokenizer = assemble(recipe, vocabularies[recipe["vocabulary"]], {"special": True})
            recipe["checksums_as_text"] = encode_all(tokenizer, parse_special=False)
    sections: dict[str, Json] = {
        "strings": {"fragments": FRAGMENTS, "specials": SPECIALS},
        "vocabularies": vocabularies,
        "families": recipes,
        "real": {name: encode_all(Tokenizer.from_pretrained(name)) for name in REAL_MODELS},
    }
    write_json(Path(__file__).with_name("tokenizers.json"), sections)


if __name__ == "__main__":
    main()
