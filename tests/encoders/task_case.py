"""Checking commands against task_reference.json."""

import json
from pathlib import Path

from encoder_case import EncoderCase

EXPECTED = json.loads(Path(__file__).with_name("task_reference.json").read_text())


class TaskCase(EncoderCase):
    def assert_scores(self, actual, expected):
        self.assertEqual(len(actual), len(expected))
        for index, score in enumerate(expected):
            self.assertAlmostEqual(actual[index], score, delta=1e-6 + score * 1e-3)

    def run_on(self, platform, command, model, *arguments):
        self.use_drivers(*([] if platform == "cpu" else [platform]))
        result = self.clinfer_json(command, "-m", model, "--platform", platform, *arguments)
        backend = result["backend"]
        self.assertEqual((backend["platform"], backend["fallbacks"]), (platform, []))
        self.assertEqual(backend["device_ops" if platform == "cpu" else "cpu_ops"], 0)
        return result

    def check_spans(self, model, expected, platform):
        text, key = expected["text"], "answers" if "question" in expected else "entities"
        asked = ["-q", expected["question"], "-k", 3] if key == "answers" else []
        found = self.run_on(platform, "extract", model, "-f", self.write("text", text), *asked)[key]
        self.assertTrue(found)
        self.assertEqual(
            [[span["start"], span["end"], span.get("label"), span["text"]] for span in found],
            [[start, end, label, text[start:end]] for start, end, label, _ in expected[key]],
        )
        self.assert_scores([span["score"] for span in found], [row[3] for row in expected[key]])

    def check_ranks(self, model, expected, platform):
        lines, scores = self.write("lines", "\n".join(expected["documents"])), expected["scores"]
        found = self.run_on(platform, "rerank", model, "-p", expected["query"], "-f", lines)
        order = sorted(range(len(scores)), key=lambda index: -scores[index])
        self.assertEqual([result["index"] for result in found["results"]], order)
        self.assert_scores([r["score"] for r in found["results"]], [scores[i] for i in order])

    def check_zero_shot(self, model, expected, platform, ways=("competing", "alone")):
        given = ["-p", expected["text"], "--labels", " , ".join(expected["labels"])]
        for way in ways:
            flags = ["--hypothesis", expected["hypothesis"], *["--multi-label"] * (way == "alone")]
            found = self.run_on(platform, "classify", model, *given, *flags)["labels"]
            self.assertEqual([entry["label"] for entry in found], list(expected[way]))
            self.assert_scores([entry["score"] for entry in found], list(expected[way].values()))
