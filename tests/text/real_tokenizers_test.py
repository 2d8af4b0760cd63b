"""Real vocabularies through `clinfer tokenize`: llama.cpp's test vectors, and downloaded models."""

import json
import os
from pathlib import Path

from harness import TestCase, main
from seeded_strings import STRING_COUNT, checksums, seeded_string

CASE_END = b"\n__ggml_vocab_test__\n"
SEPARATOR = "<|endoftext|>"


class RealTokenizers(TestCase):
    def tokenize(self, model, text, *options):
        path = self.write("text", text)
        result = self.clinfer("tokenize", "-m", model, "-f", path, "--no-bos", *options)
        return json.loads(result.stdout)

    def test_gguf_vectors(self):
        data = os.environ.get("CLINFER_TEST_DATA")
        if not data:
            self.skipTest("CLINFER_TEST_DATA is not set")
        inputs = sorted(Path(data, "tokenizers").glob("*.gguf.inp"))
        self.assertTrue(inputs, f"no vectors in {data}/tokenizers")
        for path in inputs:
            texts = path.read_bytes().split(CASE_END)[:-1]
            lines = path.with_suffix(".out").read_text().splitlines()
            self.assertEqual(len(texts), len(lines))
            for text, line in zip(texts, lines):
                with self.subTest(path.name, text=text):
                    ids = self.tokenize(path.with_suffix(""), text, "--no-parse-special")
                    self.assertEqual(ids, [int(number) for number in line.split()])

    def test_downloaded_models_match_the_tokenizers_package(self):
        reference = json.loads(Path(__file__).with_name("tokenizers.json").read_bytes())["real"]
        # A special token between the strings keeps them apart, so one run does them all.
        text = "".join(SEPARATOR + seeded_string(seed) for seed in range(STRING_COUNT))
        for name, expected in reference.items():
            with self.subTest(name):
                ids = self.tokenize(f"hf:{name}", text)
                encodings = []
                for token in ids:
                    if token == ids[0]:
                        encodings.append([])
                    else:
                        encodings[-1].append(token)
                self.assertEqual(checksums(encodings), expected)


if __name__ == "__main__":
    main()
