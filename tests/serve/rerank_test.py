"""/v1/rerank gives transformers' scores, in the shapes that its clients send and expect."""

import sys

from harness import SOURCE, main
from server_case import ServerCase

sys.path.append(str(SOURCE / "tests/encoders"))
from task_case import EXPECTED
from tiny_tasks import write_head

QUERY, DOCUMENTS, SCORES = (EXPECTED["ranks"][key] for key in ("query", "documents", "scores"))
ORDER = sorted(range(len(SCORES)), key=lambda index: -SCORES[index])


class Rerank(ServerCase):
    def check(self, results, key, count):
        self.assertEqual([result["index"] for result in results], ORDER[:count])
        for result in results:
            self.assertAlmostEqual(result[key], SCORES[result["index"]], 4)

    def test_shapes_and_refusals(self):
        model = write_head(self.folder / "ranker", "ranks")
        server = self.start("--rerank-model", model, "--platform", "cpu", "-t", 1)
        body = {"model": "any", "query": QUERY, "documents": DOCUMENTS}
        for path in "/v1/rerank", "/v2/rerank", "/rerank", "/v1/reranking", "/reranking":
            reply = server.ask(path, body)
            self.check(reply["results"], "relevance_score", len(ORDER))
        self.assertEqual(reply["results"][0]["document"], {"text": DOCUMENTS[ORDER[0]]})
        self.assertEqual(reply["model"], "ranker")

        objects = {"documents": [{"text": text} for text in DOCUMENTS], "return_documents": False}
        results = server.ask("/v1/rerank", body | objects | {"top_n": 2})["results"]
        self.check(results, "relevance_score", 2)
        self.assertNotIn("document", results[0])
        self.check(server.ask("/rerank", {"query": QUERY, "texts": DOCUMENTS}), "score", len(ORDER))
        self.assertEqual(server.ask("/v1/rerank", body | {"documents": []})["results"], [])

        many = {"documents": [f"{DOCUMENTS[0]} sat on a mat"] * 70, "max_tokens_per_doc": 2}
        reply = server.ask("/v2/rerank", body | many)
        self.assertEqual(reply["usage"]["total_tokens"], 70 * 8)
        for result in reply["results"]:
            self.assertAlmostEqual(result["relevance_score"], SCORES[0], 4)

        for says, change in [
            ("query", {"query": 1}),
            ("shorten", {"query": "a " * 30}),
            ("index 1", {"documents": ["a", {"text": "a", "title": "b"}]}),
            ("2048", {"documents": ["a"] * 2049}),
            ("rank_fields", {"rank_fields": ["title"]}),
        ]:
            self.assertIn(says, str(server.ask("/v1/rerank", body | change, status=400)))
        self.assertIn(
            "--embed-model", server.request("/v1/embeddings", {}).body["error"]["message"]
        )


if __name__ == "__main__":
    main()
