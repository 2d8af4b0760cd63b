"""Tiny models of each family and format give the tokens and scores of transformers and
CTranslate2."""

import os
import pickle
import struct

from harness import built_with, main, missing
from tiny_translators import (
    CONFIGS,
    seeded,
    write_argos,
    write_ctranslate2,
    write_hugging_face,
    write_torch,
)
from translate_case import SHORT, TINY, TranslateCase

LANGUAGES = {
    "marian": ("--to", "fr"),
    "m2m100": ("--from", "en", "--to", "German"),
    "nllb": ("--from", "eng_Latn", "--to", "de"),
}
PIECES = [" ".join(pieces) for pieces in TINY["pieces"]]
SEARCHES = {
    "greedy": ("-bs", 1),
    "beams": (),
    "argos": ("-bs", 4, "--length-penalty", 0.2),
    "unpenalised": ("-bs", 3, "--length-penalty", 0),
    "unrepeated": ("--no-repeat-ngram-size", 2, "--min-length", 5),
}
SLOW = os.environ.get("CLINFER_TEST_SLOW")


class Tiny(TranslateCase):
    def check_family(self, family, search, platform, *flags, **options):
        model = write_hugging_face(self.folder / family, family)
        flags = (*SHORT, *LANGUAGES.get(family, ()), *SEARCHES[search], *flags)
        with self.subTest(family=family, flags=flags):
            self.check(model, TINY["texts"], TINY[family][search], platform, *flags, **options)

    def test_transformers(self):
        for family in CONFIGS:
            self.check_family(family, "greedy", "cpu")
            self.check_family(family, "beams", "cpu")

    def test_pytorch_files(self):
        for form in "plain", "transposed", *["zip"] * built_with("MINIZIP"):
            model = write_hugging_face(self.folder / form, "marian", form)
            flags = (*SHORT, *LANGUAGES["marian"])
            self.check(model, TINY["texts"], TINY["marian"]["beams"], "cpu", *flags)
            weights = model / "pytorch_model.bin"
            weights.write_bytes(weights.read_bytes()[:-40])
            refusal = self.clinfer("translate", "-m", model, *flags, stdin="a", status=2).stderr
            self.assertRegex(refusal, "pytorch_model.bin: .*(damaged|whole zip archive)")

    def test_weights_that_stand_for_many_more_are_refused(self):
        model = write_hugging_face(self.folder / "torch", "marian", "plain")
        names = [f"t{index}" for index in range(40)]
        tensors = dict.fromkeys(names, seeded("t", (64, 64), 1))
        write_torch(model / "pytorch_model.bin", tensors, "plain")
        data = (model / "pytorch_model.bin").read_bytes()
        # All begin where the first does, and the storage ends with that one.
        size = 64 * 64
        head = data[: -8 - 4 * size * len(names)]
        for offset in range(size, size * len(names), size):
            old = pickle.dumps(offset, 2)[2:-1]
            head = head.replace(old, old[:1] + bytes(len(old) - 1))
        (model / "pytorch_model.bin").write_bytes(head + struct.pack("<q", size) + bytes(4 * size))
        refusal = self.clinfer("translate", "-m", model, stdin="a", status=2).stderr
        self.assertIn("over 8 times the weights that it holds", refusal)

    def test_the_size_of_the_batch_changes_nothing(self):
        for batch in 1, 2, 5:
            self.check_family("t5", "beams", "cpu", "-b", batch)
            self.check_family("bart", "beams", "cpu", "-b", batch)

    def test_ctranslate2(self):
        for version in 2, 6:
            model = write_ctranslate2(self.folder / str(version), version)
            for search, flags in SEARCHES.items():
                expected = TINY[f"version {version}"][search]
                with self.subTest(version=version, search=search):
                    self.check(model, PIECES, expected, "cpu", "--pieces", *SHORT, *flags)

    def test_int8_with_an_alias(self):
        model = write_ctranslate2(self.folder / "int8", 3, int8=True)
        # As in the reference, activations are not rounded. The cache is in float16.
        flags = ("--pieces", "--kernels", "portable", *SHORT)
        expected = TINY["version 3"]["beams"]
        self.check(model, PIECES, expected, "cpu", *flags, tolerance=1e-2)

    def test_argos(self):
        if not built_with("MINIZIP"):
            missing("minizip")
        for version in 2, 6:
            package = write_argos(self.folder, "en", "de", version)
            for model in package, package.with_suffix(""):
                self.check(model, TINY["texts"], TINY[f"version {version}"]["argos"], "cpu", *SHORT)

    def test_a_translation_that_outgrows_its_room_starts_again(self):
        model = write_hugging_face(self.folder / "m2m100", "m2m100")
        flags = (*LANGUAGES["m2m100"], "-bs", 1)
        long = self.translate(model, TINY["texts"][1], "cpu", *flags, "--max-length", 150)
        self.assertEqual((len(long["pieces"]), long["truncated"]), (150, 1))
        self.assertEqual(long["pieces"][:24], TINY["m2m100"]["greedy"][1][0].split())

    def test_pocl(self):
        for family in CONFIGS if SLOW else ("t5", "marian"):
            self.check_family(family, "beams", "pocl")

    def test_values_beyond_float16_in_each_type_and_tier(self):
        """Rounded weights may choose other tokens later on, so the first one's score decides."""
        model = write_hugging_face(self.folder / "t5", "t5")
        text, first = "\n".join(TINY["texts"]), ("-bs", 1, "--max-length", 2)
        exact = self.translate(model, text, "cpu", *first)
        places = [("cpu",), *[("pocl", "--kernels", k) for k in ("portable", "dot") if SLOW]]
        for place in places:
            for kind in "float16", "int8":
                with self.subTest(place=place, kind=kind):
                    result = self.translate(model, text, *place, *first, "--compute-type", kind)
                    self.assertAlmostEqual(result["score"] / exact["score"], 1, delta=0.05)


if __name__ == "__main__":
    main()
