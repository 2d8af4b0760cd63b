"""Downloaded models give transformers' tokens. CLINFER_TEST_CONVERSIONS may name the folder that
make_reference.py filled, to check that its conversions give CTranslate2's."""

import difflib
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
            for search, beams in ("greedy", 1), ("beams", 2):
                flags = (*languages(name), "-bs", beams)
                if "float32" in record:
                    model = Path(CONVERSIONS, f"{name}-float32")
                    self.check(model, record["texts"], record["float32"][search], "cpu", *flags)
                if "int8" not in record:
                    continue
                # The reference rounds no activations, and a near-tie may go either way.
                text, model = "\n".join(record["texts"]), Path(CONVERSIONS, f"{name}-int8")
                found = self.translate(model, text, "cpu", *flags)["pieces"]
                expected = " ".join(pieces for pieces, _ in record["int8"][search]).split()
                alike = difflib.SequenceMatcher(None, found, expected).ratio()
                print(f"{name} in int8, {search}: {alike:.1%} of {len(expected)} tokens agree")
                self.assertGreater(alike, 0.9)

    @unittest.skipUnless(CONVERSIONS, "CLINFER_TEST_CONVERSIONS is not set")
    def test_argos_package(self):
        record = REFERENCE["t5-small"]
        lines = [f"translate English to German: {text}" for text in record["texts"]]
        self.check(Path(CONVERSIONS, "en_de.argosmodel"), lines, record["argos"], "cpu")


if __name__ == "__main__":
    main()
