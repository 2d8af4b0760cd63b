"""Downloaded encoders give the results of transformers and timm. The large
ones, and all on PoCL, need CLINFER_TEST_SLOW=1."""

import os
from urllib.request import urlretrieve

from harness import main
from task_case import EXPECTED, TaskCase

SLOW = os.environ.get("CLINFER_TEST_SLOW") == "1"
SMALL = ["timm/resnet18.a1_in1k", "facebook/dinov2-small", "cross-encoder/ms-marco-MiniLM-L6-v2"]
MODELS = [name for name in EXPECTED if "/" in name and (SLOW or name in SMALL)]


class RealModels(TaskCase):
    def check(self, model, expected, platform):
        if "classes" in expected:
            found = self.encode("classify", model, expected["inputs"], platform)["labels"]
            self.assertEqual(
                [e["label"] for e in found], [f"LABEL_{n}" for n in expected["classes"]]
            )
            self.assert_rows_close([[entry["score"] for entry in found]], expected["scores"])
        elif "embeddings" in expected:
            found = self.encode("embed", model, expected["inputs"], platform)["embeddings"]
            kept = len(expected["embeddings"][0])
            self.assert_rows_close([row[:kept] for row in found], expected["embeddings"])
        elif "query" in expected:
            self.check_ranks(model, expected, platform)
        elif "labels" in expected:
            self.check_zero_shot(model, expected, platform, ["competing"])
        else:
            self.check_spans(model, expected, platform)

    def test_models(self):
        for platform in ["cpu", "pocl"] if SLOW else ["cpu"]:
            for name in MODELS:
                with self.subTest(name, platform=platform):
                    self.check(f"hf:{name}", EXPECTED[name], platform)

    def test_files_from_before_tokenizer_json(self):
        if not SLOW:
            self.skipTest("CLINFER_TEST_SLOW is not 1")
        for name, files in [
            ("FacebookAI/roberta-base", ["vocab.json", "merges.txt"]),
            ("FacebookAI/xlm-roberta-base", ["sentencepiece.bpe.model"]),
        ]:
            whole, folder = self.clinfer("pull", f"hf:{name}").stdout.strip(), self.folder / name
            folder.mkdir(parents=True)
            for file in "config.json", "model.safetensors":
                (folder / file).symlink_to(f"{whole}/{file}")
            for file in files:
                urlretrieve(f"https://huggingface.co/{name}/resolve/main/{file}", folder / file)
            self.check(folder, EXPECTED[name], "cpu")


if __name__ == "__main__":
    main()
