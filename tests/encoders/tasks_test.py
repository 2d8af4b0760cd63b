"""Tiny models of RoBERTa's heirs, BART, DINOv2 and timm, and each task, beside their references."""

import json
import os

from any_numpy import np
from harness import main
from onnx_wire import model, node, port
from task_case import EXPECTED, TaskCase
from tiny_encoders import WORDS, write_encoder
from tiny_tasks import CONFIGS, NLI, write_family, write_head, write_resnext


class Families(TaskCase):
    def check(self, kind, platform):
        folder, expected = self.folder / kind, EXPECTED[kind]
        path = write_resnext(folder) if kind == "resnext" else write_family(folder, kind)
        results = self.encode("classify", path, expected["inputs"], platform)["results"]
        scores = [{entry["label"]: entry["score"] for entry in r["labels"]} for r in results]
        self.assert_rows_close([[row[name] for name in NLI] for row in scores], expected["scores"])
        if platform != "cpu":
            return
        for how, vectors in expected["embeddings"].items():
            result = self.encode("embed", path, expected["inputs"], platform, "--pooling", how)
            self.assert_rows_close(result["embeddings"], vectors)
        if "labels" in expected:
            self.check_zero_shot(path, expected, platform)

    def test_cpu(self):
        for kind in [*CONFIGS, "resnext"]:
            with self.subTest(kind):
                self.check(kind, "cpu")

    def test_pocl(self):
        slow = os.environ.get("CLINFER_TEST_SLOW") == "1"
        for kind in [*CONFIGS, "resnext"] if slow else ["mpnet"]:
            with self.subTest(kind):
                self.check(kind, "pocl")


class Tasks(TaskCase):
    def setUp(self):
        super().setUp()
        self.env["CLINFER_PLATFORM"] = "cpu"
        self.models = {t: write_head(self.folder / t, t) for t in ("entities", "answers", "ranks")}

    def refusal(self, command, path, *arguments):
        result = self.clinfer(command, "-m", path, *arguments, status=2, stdin="cat")
        self.assertEqual(result.stdout, "")
        return result.stderr

    def test_texts_of_several_windows(self):
        for platform in "cpu", "pocl":
            self.check_spans(self.models["entities"], EXPECTED["entities"], platform)
        self.check_spans(self.models["answers"], EXPECTED["answers"], "cpu")
        self.check_ranks(self.models["ranks"], EXPECTED["ranks"], "cpu")

    def test_offsets_count_the_characters_of_the_file(self):
        text = EXPECTED["entities"]["text"].replace(", ", ",\r\n").replace("\u00e9", "e\u0301")
        for encoding in "utf-8-sig", "utf-16":
            path = self.write("text", text.encode(encoding))
            found = self.clinfer_json("extract", "-m", self.models["entities"], "-f", path)
            spans = found["entities"]
            self.assertEqual(
                [s["text"] for s in spans], [text[s["start"] : s["end"]] for s in spans]
            )
            self.assertEqual(
                [s["label"] for s in spans], [e[2] for e in EXPECTED["entities"]["entities"]]
            )
            self.assertFalse([span for span in spans if text[span["end"] :].startswith("\u0301")])
        lines = self.clinfer("extract", "-m", self.models["entities"], "-f", path).stdout
        self.assertEqual([line.count("\t") for line in lines.splitlines()], [4] * len(spans))

    def export(self, task, table, labels=None):
        """An export whose logits are a row of `table` for each token."""
        folder = self.models[task]
        (folder / "model.safetensors").unlink(missing_ok=True)
        rows = np.array([table.get(word, table[""]) for word in WORDS], "float32")
        weights = (
            {"logits": rows} if labels else {"start_logits": rows[:, 0], "end_logits": rows[:, 1]}
        )
        nodes = [node(f"{name} = Gather {name}_table input_ids") for name in weights]
        names = "input_ids", "attention_mask", "token_type_ids"
        inputs = [port(name, "int64", ["batch", "n"]) for name in names]
        tables = {f"{name}_table": values.copy() for name, values in weights.items()}
        (folder / "model.onnx").write_bytes(model(nodes, inputs, list(weights), tables))
        config = {"model_type": "bert", "id2label": dict(enumerate(labels or []))}
        (folder / "config.json").write_text(json.dumps(config))
        return folder

    def test_exports_and_the_schemes_of_labels(self):
        labels = ["O", "B-X", "I-X", "E-X", "S-X", "Y"]
        table = {
            word: np.eye(6)[i] for i, word in enumerate(["", "the", "cat", "dog", "mat", "on"])
        }
        path = self.export("entities", table, labels)
        text = "The cats dog cat, mat mat on on a sitting"
        found = self.clinfer_json("extract", "-m", path, "-p", text)["entities"]
        expected = [("The cats dog", "X"), ("cat", "X"), ("mat", "X"), ("mat", "X"), ("on on", "Y")]
        self.assertEqual([(span["text"], span["label"]) for span in found], expected)
        path = self.export("answers", {"": [0, 0], "the": [9, 0], "cat": [0, 9]})
        line = self.clinfer("extract", "-m", path, "-p", "On THE dog cats sat", "-q", "the cat")
        self.assertEqual(line.stdout.split("\t")[1:], ["3", "15", "THE dog cats\n"])

    def test_rerank_prints_the_best_lines(self):
        expected = EXPECTED["ranks"]
        command = ["rerank", "-m", self.models["ranks"], "-p", expected["query"], "-k", 1]
        line = self.clinfer(*command, stdin="\r\n".join(expected["documents"])).stdout
        best = expected["documents"][expected["scores"].index(max(expected["scores"]))]
        self.assertEqual(line.split("\t")[1], f"{best}\n")

    def test_refusals(self):
        entities, answers, ranks = self.models.values()
        plain = write_encoder(self.folder / "plain", "bert")
        nli = write_family(self.folder / "nli", "xlm-roberta")
        timm = write_resnext(self.folder / "timm")
        config = timm / "config.json"
        config.write_text(config.read_text().replace("resnext26_2x4d", "resnet50d"))
        for says, *command in [
            ("without a question", "extract", entities, "-q", "a"),
            ("extract --question", "extract", answers),
            ("extract --question", "classify", answers),
            ("clinfer classify runs it", "extract", ranks),
            ("need -q", "extract", entities, "-k", 2),
            ("shorten the question", "extract", answers, "-q", "a " * 21),
            ("no reranker", "rerank", plain, "-p", "a"),
            ("no query", "rerank", ranks),
            ("an NLI model", "classify", plain, "--labels", "a,b"),
            ("needs {}", "classify", nli, "--labels", "a", "--hypothesis", "it is"),
            ("not empty", "classify", nli, "--labels", "a,,b"),
            ("need --labels", "classify", nli, "--multi-label"),
            ("--truncate", "classify", nli, "--labels", "a " * 30),
            ("can only classify", "embed", write_family(self.folder / "bart", "bart")),
            ("'resnet50d' is not supported", "classify", timm),
        ]:
            self.assertIn(says, self.refusal(*command))


if __name__ == "__main__":
    main()
