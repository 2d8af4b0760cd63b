"""bench and perplexity."""

from harness import main
from tiny_case import MODEL, TinyCase


class Bench(TinyCase):
    def bench(self, *options):
        return self.clinfer_json("bench", "-m", MODEL, *options)

    def ops(self, *options):
        return self.bench(*options)["backend"]["cpu_ops"]

    def test_results(self):
        result = self.bench("-p", 16, "-n", 4, "-d", 8, "-r", 2)
        for key in ["prefill_tps", "decode_tps", "load_seconds"]:
            self.assertGreater(result[key], 0)
        table = self.clinfer("bench", "-m", MODEL, "-p", 16, "-n", 4, "-d", 8, "-np", 2).stdout
        self.assertRegex(table, r"load .*\nprefill .*16 tokens.*\ndecode .*2 sequences at depth 8")

    def test_loading_is_repeated_but_its_messages_are_not(self):
        options = ("bench", "-m", MODEL, "-p", 0, "-n", 0)
        self.assertEqual(self.clinfer(*options, "-r", 3).stderr.count("using the CPU"), 1)
        for repetitions, loads in [(3, 3), (9, 5)]:
            log = self.clinfer(*options, "-r", repetitions, "-v").stderr
            self.assertEqual(log.count("using the CPU"), loads)
        once = self.bench("-p", 0, "-n", 0, "-r", 1)
        self.assertEqual(once["load_seconds"], once["first_load_seconds"])

    def test_0_skips_a_test(self):
        self.assertIsNone(self.bench("-p", 0, "-n", 2)["prefill_tps"])
        self.assertIsNone(self.bench("-p", 2, "-n", 0)["decode_tps"])

    def test_each_decoded_token_is_a_whole_pass(self):
        one_pass = self.ops("-p", 0, "-n", 0)
        first_logits, warm_up = 1, 1
        passes = first_logits + warm_up + 3 * 5
        self.assertEqual(self.ops("-p", 0, "-n", 5, "-r", 3), one_pass * passes)

    def test_sequences_are_decoded_as_one_batch(self):
        options = ("-p", 0, "-n", 5, "-r", 1)
        self.assertLess(self.ops(*options, "-np", 8), 2 * self.ops(*options))


class Perplexity(TinyCase):
    TEXT = "".join(f"Line {i} of {i * i} is about the sea, and then some.\n" for i in range(12))

    def score(self, *options, text=TEXT, status=0):
        arguments = ("perplexity", "-m", MODEL, "-f", self.write("text", text), *options)
        return self.clinfer(*arguments, status=status) if status else self.clinfer_json(*arguments)

    def test_the_second_half_of_each_chunk_is_scored(self):
        chunks = len(self.tokenize(self.TEXT[:-1])) // 64
        result = self.score("-c", 64)
        self.assertEqual((result["chunks"], result["tokens"]), (chunks, chunks * 31))
        self.assertEqual(self.score("-c", 64, "--chunks", 2)["tokens"], 62)

    def test_the_result_is_llama_perplexitys(self):
        # Printed by `llama-perplexity -c 64 -b 64 -ctk f32 -ctv f32 -fa off` for MODEL and TEXT.
        result = self.score("-c", 64, "-ctk", "f32", "-ctv", "f32")
        self.assertAlmostEqual(result["perplexity"], 546.2876, delta=0.01)
        self.assertAlmostEqual(result["standard_error"], 30.59806, delta=0.001)

    def test_a_short_text_is_refused(self):
        self.assertIn("needs at least 1024", self.score(status=2).stderr)


if __name__ == "__main__":
    main()
