"""Every family gives transformers' scores and embeddings, on the CPU and on a device."""

from encoder_case import REFERENCE, EncoderCase
from fake_drivers import AMD_APP, RX_6700_XT_ROCM, MachineTestCase
from harness import main
from tiny_encoders import CONFIGS, LABELS, write_encoder


def scores_of(result):
    ordered = (
        sorted(e["labels"], key=lambda e: LABELS.index(e["label"])) for e in result["results"]
    )
    return [[entry["score"] for entry in labels] for labels in ordered]


class Families(EncoderCase):
    def check(self, name, platform, *flags):
        model, expected = write_encoder(self.folder / name, name), REFERENCE[f"tiny {name}"]
        result = self.encode("classify", model, expected["inputs"], platform, *flags)
        self.assert_rows_close(scores_of(result), expected["scores"])
        for pooling, vectors in expected["embeddings"].items():
            if platform == "cpu" or pooling == "mean":
                result = self.encode(
                    "embed", model, expected["inputs"], platform, "--pooling", pooling, *flags
                )
                self.assert_rows_close(result["embeddings"], vectors)

    def test_cpu_in_batches_and_one_by_one(self):
        for name in CONFIGS:
            with self.subTest(name):
                self.check(name, "cpu")
                self.check(name, "cpu", "-b", 1)

    def test_pocl(self):
        for name in ("distilbert", "vit", "resnet"):
            with self.subTest(name):
                self.check(name, "pocl")


class Faults(MachineTestCase):
    def test_a_device_that_fails_in_mid_run_costs_no_result(self):
        self.add_driver(AMD_APP, RX_6700_XT_ROCM, launches=40)
        model, expected = write_encoder(self.folder / "model", "bert"), REFERENCE["tiny bert"]
        command = ["classify", "-m", model, "-b", 1, "--truncate", "--platform", "amd-app"]
        text = "\n".join(expected["inputs"])
        result = self.clinfer_json(*command, stdin=text)
        EncoderCase().assert_rows_close(scores_of(result), expected["scores"])
        self.assertIn("CL_OUT_OF_RESOURCES", result["backend"]["fallbacks"][0]["reason"])
        self.assertGreater(min(result["backend"]["device_ops"], result["backend"]["cpu_ops"]), 0)
        self.clinfer(*command, "--no-cpu-fallback", stdin=text, status=3)


if __name__ == "__main__":
    main()
