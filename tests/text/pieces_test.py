"""Unigram and BPE give the ids, pieces and offsets of sentencepiece and of tokenizers."""

from python_tools import use_python_tools

use_python_tools()

import io  # noqa: E402
import json  # noqa: E402
import os  # noqa: E402
import random  # noqa: E402
import subprocess  # noqa: E402
from pathlib import Path  # noqa: E402

import sentencepiece  # noqa: E402
import tokenizers  # noqa: E402
from harness import BUILD, TestCase, main  # noqa: E402
from huggingface_hub import hf_hub_download  # noqa: E402
from seeded_strings import STRING_COUNT, seeded_string  # noqa: E402

SLOW = os.environ.get("CLINFER_TEST_SLOW") == "1"
# Latin, marks, Greek to Arabic, Indic, Thai, Jamo, symbols, kana, Han, Hangul, presentation forms.
BLOCKS = [(0x20, 0x7E), (0, 0x24F), (0x300, 0x36F), (0x370, 0x6FF), (0x900, 0x97F), (0xE00, 0xE7F)]
BLOCKS += [(0x1100, 0x11FF), (0x2000, 0x24FF), (0x3000, 0x33FF), (0x4E00, 0x4FFF), (0xAC00, 0xADFF)]
BLOCKS += [(0xFB00, 0xFFFF), (0x1D400, 0x1D4FF), (0x1F300, 0x1F5FF)]
SENTENCES = [
    "Die Würde des Fußgängers wird häufig unterschätzt.",
    "L'été, nous déjeunons à l'ombre du vieux chêne.",
    "Сегодня в Москве идёт снег, а завтра будет солнце.",
    "明日は東京で雨が降るでしょう。",
    "我们下午三点在图书馆见面。",
    "오늘 날씨가 정말 좋네요.",
    "ذهبت إلى السوق لشراء الخبز.",
    "मुझे हिन्दी में किताबें पढ़ना पसंद है।",
    "Tôi muốn uống một cốc cà phê sữa đá.",
]


def mixed_string(seed):
    chance = random.Random(seed)
    parts = []
    for _ in range(chance.randrange(12)):
        low, high = chance.choice(BLOCKS)
        parts += [chr(chance.randint(low, high)) for _ in range(chance.randrange(5))]
        parts.append(chance.choice(["", " ", *chance.choice(SENTENCES).split()]))
    return "".join(parts)


TEXTS = [make(seed) for make in (seeded_string, mixed_string) for seed in range(STRING_COUNT)]
TEXTS += [*SENTENCES, " ".join(SENTENCES * 20), "." * 1001, "ha" * 500, "\u2581", " ", "\x01"]
BROKEN = [b"a\xffb", b"\xe4\xbd", b"\xc0\xaf \xed\xa0\x80x"]


def trained(**options):
    model = io.BytesIO()
    corpus = [seeded_string(seed).replace("\0", "") for seed in range(5000, 6000)] + SENTENCES
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(corpus), model_writer=model, minloglevel=2, num_threads=1,
        **{"vocab_size": 700, "hard_vocab_limit": False, "character_coverage": 0.99} | options,
    )  # fmt: skip
    return model.getvalue()


def without_spaces(text, start, end):
    """The packages give a space to a token or not, as a model's settings say."""
    part = text[start:end]
    start += len(part) - len(part.lstrip())
    return (start, start + len(part.strip())) if part.strip() else None


class Pieces(TestCase):
    def encode(self, path, texts, status=0):
        lines = "".join((t if isinstance(t, bytes) else t.encode()).hex() + "\n" for t in texts)
        command = [BUILD / "tests/text/tokenizer_tool", path]
        result = subprocess.run(command, input=lines.encode(), capture_output=True, timeout=300)
        self.assertEqual(result.returncode, status, result.stderr)
        if status:
            return result.stderr.decode()
        rows = [json.loads(line) for line in result.stdout.splitlines()]
        self.assertEqual(len(rows), len(texts))
        return rows

    def check_model(self, path):
        reference = sentencepiece.SentencePieceProcessor(model_file=str(path))
        for index, tokens in enumerate(self.encode(path, TEXTS + BROKEN)):
            text = (TEXTS + BROKEN)[index]
            self.assertEqual([token[0] for token in tokens], reference.encode(text), ascii(text))
            if isinstance(text, str):
                expected = reference.encode(text, out_type=str)
                self.assertEqual([token[3] for token in tokens], expected, ascii(text))

    def check_definition(self, path):
        reference = tokenizers.Tokenizer.from_file(str(path))
        reference.no_truncation()
        for index, tokens in enumerate(self.encode(path, TEXTS)):
            expected = reference.encode(TEXTS[index], add_special_tokens=False)
            self.assertEqual([token[0] for token in tokens], expected.ids, ascii(TEXTS[index]))
        # The package loses its place after a character that the map deletes, joins or expands.
        texts = [*SENTENCES, "  Ｆｕｌｌ  width\tand \u00e9 <mask> </s>after"]
        for text, tokens in zip(texts, self.encode(path, texts), strict=True):
            expected = reference.encode(text, add_special_tokens=False)
            data = text.encode()
            for (_, start, end, piece), span in zip(tokens, expected.offsets, strict=True):
                first = len(data[:start].decode(errors="ignore"))
                last = len(data[:end].decode(errors="replace"))
                if piece != "\u2581":
                    actual = without_spaces(text, first, last)
                    self.assertEqual(actual, without_spaces(text, *span), (text, piece))

    def test_trained_models(self):
        symbols = ["<think>", "\n", "\ufb01"]
        for options in [
            {},
            {"model_type": "bpe"},
            {"byte_fallback": True, "user_defined_symbols": symbols},
            {"model_type": "bpe", "byte_fallback": True, "user_defined_symbols": symbols},
            {"add_dummy_prefix": False, "split_by_whitespace": False},
            {"remove_extra_whitespaces": False, "normalization_rule_name": "identity"},
            {"remove_extra_whitespaces": False, "normalization_rule_name": "nmt_nfkc_cf"},
        ]:
            with self.subTest(**options):
                self.check_model(self.write("trained.spm", trained(**options)))

    def test_published_files(self):
        self.check_model(hf_hub_download("google-t5/t5-small", "spiece.model"))
        self.check_definition(hf_hub_download("google-t5/t5-small", "tokenizer.json"))
        self.check_definition(hf_hub_download("FacebookAI/roberta-base", "tokenizer.json"))
        if SLOW:
            name = "FacebookAI/xlm-roberta-base"
            self.check_model(hf_hub_download(name, "sentencepiece.bpe.model"))
            self.check_definition(hf_hub_download(name, "tokenizer.json"))

    def test_pipelines_of_later_converters(self):
        definition = json.loads(
            Path(hf_hub_download("google-t5/t5-small", "tokenizer.json")).read_bytes()
        )
        rules = definition["normalizer"]
        strip = {"type": "Strip", "strip_left": False, "strip_right": True}
        runs = {"type": "Replace", "pattern": {"Regex": " {2,}"}}
        definition["pre_tokenizer"] = definition["pre_tokenizer"]["pretokenizers"][1]
        for steps in [runs | {"content": " "}], [strip, runs | {"content": "\u2581"}]:
            definition["normalizer"] = {"type": "Sequence", "normalizers": [rules, *steps]}
            self.check_definition(self.write("later.json", json.dumps(definition)))

    def test_a_long_word_costs_no_more_than_its_length(self):
        """Quadratic work would run into the time limit."""
        path = self.write("trained.spm", trained())
        for unit in ".", "the", "\u0301":
            (tokens,) = self.encode(path, [unit * 200_000])
            self.assertEqual(tokens[-1][2], len(unit.encode()) * 200_000)

    def test_refusals(self):
        for content, words in [
            (b"", "no vocabulary"),
            (b"<html>not found</html>", "not a SentencePiece model"),
            (trained()[:-100], "a damaged one"),
            (trained(model_type="char"), "supported: Unigram, BPE"),
            (trained(treat_whitespace_as_suffix=True), "treat_whitespace_as_suffix"),
        ]:
            self.assertIn(words, self.encode(self.write("bad.model", content), [], status=1))


if __name__ == "__main__":
    main()
