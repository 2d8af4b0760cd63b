"""Downloaded encoders give transformers' results. CLINFER_TEST_EXPORTS may name the folder that
make_reference.py filled with ONNX exports, to check those too, and the slowest cases on PoCL."""

import math
import os
from pathlib import Path

from encoder_case import REFERENCE, EncoderCase
from harness import main

EXPORTS = os.environ.get("CLINFER_TEST_EXPORTS")


class RealEncoders(EncoderCase):
    def check_labels(self, family, platform):
        expected = REFERENCE[family]
        for model in [*([Path(EXPORTS) / family] if EXPORTS else []), f"hf:{expected['name']}"]:
            result = self.encode("classify", model, expected["inputs"], platform)
            rows = [entry["labels"] for entry in result["results"]]
            self.assertEqual([[e["label"] for e in row] for row in rows], expected["labels"])
            self.assert_rows_close([[e["score"] for e in row] for row in rows], expected["scores"])
            print(f"{platform}: {model}: {result['labels'][0]}")
        return result["labels"][0]

    def check_cosines(self, model, platform, count):
        expected = REFERENCE["minilm"]
        vectors = self.encode("embed", model, expected["inputs"][:count], platform)["embeddings"]
        self.assertEqual(len(vectors), count)
        for index, vector in enumerate(vectors):
            product = sum(
                value * expected["embeddings"][index][i] for i, value in enumerate(vector)
            )
            cosine = product / math.hypot(*vector) / math.hypot(*expected["embeddings"][index])
            print(f"{platform}: {model}: cosine {cosine:.9f}")
            self.assertGreater(cosine, 0.9999)
        return vectors

    def check_all(self, platform):
        best = self.check_labels("distilbert", platform)
        self.assertEqual((best["label"], round(best["score"], 5)), ("POSITIVE", 0.99977))
        self.check_labels("resnet", platform)
        thorough = platform == "cpu" or EXPORTS
        count = 3 if thorough else 2
        vectors = self.check_cosines(f"hf:{REFERENCE['minilm']['name']}", platform, count)
        self.assert_rows_close(vectors, REFERENCE["minilm"]["embeddings"][:count])
        if thorough:
            self.check_labels("vit", platform)
            # This export has no file that cuts the last text to 256 tokens.
            self.check_cosines("hf:Xenova/all-MiniLM-L6-v2", platform, 2)

    def test_cpu(self):
        self.check_all("cpu")

    def test_pocl(self):
        self.check_all("pocl")


if __name__ == "__main__":
    main()
