"""Downloaded models give transformers' tokens. CLINFER_TEST_CONVERSIONS may name the folder that
make_reference.py filled, to check that its conversions give CTranslate2's."""

import os
import unittest
from pathlib import Path

from harness import main
from translate_case import REFERENCE, TranslateCase

SLOW = os.environ.get("CLINFER_TEST_SLOW")
CONVERSIONS = os.environ.get("CLINFER_TEST_CONVERSIONS")
MODELS = ["t5-small", *["flan-t5-small", "bart-large-cnn"] * bool(SLOW)]


def languages(name):
    return ("--to", "de") if "t5" in name else ()


class Real(TranslateCase):
    def check_original(self, name, platform, searches):
        record = REFERENCE[name]
        model = Path(CONVERSIONS, name) if CONVERSIONS else f"hf:{record['name']}"
        for search in searches:
            flags = (*languages(name), "-bs", 1 if search == "greedy" else 4)
            with self.subTest(name=name, search=search):
                result = self.check(model, record["texts"], record[search], platform, *flags)
        self.assertEqual(result["text"].splitlines(), record["decoded"])

    def test_cpu(self):
        for name in MODELS:
            self.check_original(name, "cpu", ["greedy", "beams"])

    @unittest.skipUnless(SLOW, "CLINFER_TEST_SLOW is not set")
    def test_pocl(self):
        for name in MODELS[:2]:
            self.check_original(name, "pocl", ["beams"])

    @unittest.skipUnless(CONVERSIONS, "CLINFER_TEST_CONVERSIONS is not set")
    def test_conversions(self):
        for name in MODELS:
            record = REFERENCE[name]
            # BART's twelfth greedy token is a tie: two log-probabilities are 0.0001 apart.
            for search, beams in [("greedy", 1)] * ("t5" in name) + [("beams", 2)]:
                # CTranslate2's limit, which one of Flan-T5's translations reaches.
                flags = (*languages(name), "-bs", beams, "--max-length", 256)
                # The reference rounds no activations, and nor does the portable tier.
                flags += ("--kernels", "portable")
                for kind in {"float32", "int8"} & set(record):
                    model, expected = Path(CONVERSIONS, f"{name}-{kind}"), record[kind][search]
                    unscored = [[pieces, None] for pieces, _ in expected]
                    with self.subTest(name=name, kind=kind, search=search):
                        expected = unscored if kind == "int8" else expected
                        self.check(model, record["texts"], expected, "cpu", *flags)

    @unittest.skipUnless(CONVERSIONS, "CLINFER_TEST_CONVERSIONS is not set")
    def test_argos_package(self):
        record = REFERENCE["t5-small"]
        lines = [f"translate English to German: {text}" for text in record["texts"]]
        self.check(Path(CONVERSIONS, "en_de.argosmodel"), lines, record["argos"], "cpu")


if __name__ == "__main__":
    main()
