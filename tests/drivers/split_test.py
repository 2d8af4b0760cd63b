"""Flags and policies that place layers: lists of devices, shares, limits and spare cards."""

from unittest import mock

from answers import LONG_PROMPT, AnswerTestCase
from fake_drivers import AMD_APP, RUSTICL, RX_580_RUSTICL, RX_6700_XT_ROCM
from harness import main
from tiny_model import write_tiny_llama


class RealDrivers(AnswerTestCase):
    def test_two_pocl_devices(self):
        self.use_drivers("pocl")
        self.env["POCL_DEVICES"] = "pthread pthread"
        self.assert_on_device("pocl", "--platform", "pocl", "--device", "0,1", says=["(pocl) and "])

    def test_pocl_with_rusticl(self):
        self.use_drivers("pocl", "rusticl")
        arguments = ["--device", "pocl/0,rusticl/llvmpipe"]
        self.assert_on_device("pocl", *arguments, says=["(pocl) and llvmpipe"])
        self.assert_on_device("rusticl", *arguments, "-ts", "0,1")


class SmallAllocations(AnswerTestCase):
    def test_weights_larger_than_the_largest_allocation_are_split(self):
        # Each feed-forward matrix then takes 2 MiB.
        with mock.patch("tiny_model.FEED_WIDTH", 8224):
            self.model = write_tiny_llama(self.folder / "wide.gguf", "f16", layers=1)
        self.add_driver(AMD_APP, {**RX_6700_XT_ROCM, "max_allocation": 1536 * 1024})
        self.prefer_clblast()
        self.assert_on_device("amd-app", "--no-cpu-fallback")
        self.prompt = LONG_PROMPT
        self.assertGreater(self.assert_on_device("amd-app", "-b", "20")["clblast_calls"], 0)
        self.replace_library("libclblast.so.1")
        report = self.answer("-b", "20", says=["matmul uses another kernel"])
        self.assertEqual((report["cpu_ops"], report["clblast_calls"]), (0, 0))


class TwoCards(AnswerTestCase):
    def setUp(self):
        super().setUp()
        self.env["RUSTICL_ENABLE"] = "radeonsi"
        self.first = self.add_driver(AMD_APP, RX_6700_XT_ROCM)
        self.second = self.add_driver(RUSTICL, RX_580_RUSTICL)

    def peaks(self, *arguments, **options):
        """The bytes that a run wholly on the cards held on each."""
        for driver in self.drivers:
            driver.log.unlink(missing_ok=True)
        self.assert_on_device("amd-app", *arguments, **options)
        return [max(map(int, driver.events("peak")), default=0) for driver in self.drivers]

    def test_placement(self):
        whole, unused = self.peaks()
        self.assertEqual(unused, 0)
        self.assertNotIn("main", self.second.events("context"))

        more, less = self.peaks("--device", "6700,580", "-ts", "3,1")
        self.assertTrue(0 < less < more < whole, (less, more, whole))
        self.assertLess(*self.peaks("-ts", "1,3"))
        self.clinfer(*self.command("--device", "6700,580", "-ts", "1,1,1"), status=2)

        for arguments in (["-ngl", "2"], ["--policy", self.write("p.yaml", "cpu_ops: attention")]):
            report = self.answer("--no-cpu-fallback", *arguments)
            self.assertGreater(min(report["device_ops"], report["cpu_ops"]), 0)
            self.assertNotIn("overflows", report["stderr"])
        self.assertEqual(self.answer("-ngl", "0")["device_ops"], 0)

    def test_the_second_card_takes_what_overflows(self):
        # Enough layers, and a small enough batch, for the weights to outweigh the scratch.
        self.model = write_tiny_llama(self.folder / "deep.gguf", "f16", layers=24)
        limit = self.model.stat().st_size // 1024
        policy = self.write("p.yaml", f"memory_limit: {limit} KiB")
        for arguments in (["--memory-limit", f"{limit}K"], ["--policy", policy]):
            peaks = self.peaks("-b", "8", *arguments, says=["overflows onto AMD Radeon RX 580"])
            self.assertTrue(all(0 < peak <= limit * 1024 for peak in peaks), (peaks, limit))
        report = self.answer("-b", "8", "--policy", policy, "--device", "6700", "--no-cpu-fallback")
        self.assertGreater(min(report["device_ops"], report["cpu_ops"]), 0)

    def test_drivers_that_cannot_share_a_process(self):
        self.second.configure(clashes_with=self.first.library)
        says = ["(rusticl)", "in one process with amd-app"]
        report = self.assert_falls_back("--device", "6700,580", says=says)
        self.assertEqual((report["platform"], report["cpu_ops"]), ("amd-app", 0))


main()
