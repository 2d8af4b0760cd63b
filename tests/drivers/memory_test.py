"""Placing models by amdgpu's counters in an invented sysfs tree."""

import re

from answers import AnswerTestCase
from fake_drivers import GIB, RENOIR_RUSTICL, RUSTICL, RX_580_RUSTICL
from harness import main

MIB = 1 << 20


class MemoryTestCase(AnswerTestCase):
    def placement(self, *arguments):
        """(layers on the device, its budget in MiB), for 4 layers with a cache of 16 MiB each."""
        options = ("--dry-run", "--platform", "rusticl", "-c", 1 << 16)
        text = self.clinfer("run", "-m", self.model, *options, *arguments).stdout
        share = re.search(r"\(rusticl\):(.*)\n.* of ([\d.]+) MiB", text)
        layers = [int(number) for number in re.findall(r"\d+", share[1])] if share else []
        return (layers[-1] - layers[0] + 1 if layers else 0), float(share[2]) if share else 0


class Apu(MemoryTestCase):
    def setUp(self):
        super().setUp()
        self.add_pci_gpu("0000:04:00.0", 0x1002, 0x1638, vram_total=GIB // 4, gtt_total=8 * GIB)

    def test_gtt_counts_once_whatever_mesa_reports(self):
        driver = self.add_driver(RUSTICL, RENOIR_RUSTICL)
        for reported in (GIB // 4, 8 * GIB, 8 * GIB + GIB // 4):
            driver.devices = [{**RENOIR_RUSTICL, "memory": reported}]
            driver.configure()
            self.assertEqual(self.placement(), (4, 8448 - 768))
        self.assertEqual(self.placement("--memory-limit", "64G"), (4, 8448))

    def test_the_machines_free_memory_bounds_it(self):
        self.add_driver(RUSTICL, RENOIR_RUSTICL)
        self.write("proc/meminfo", "MemTotal:       16777216 kB\nMemAvailable:    4194304 kB\n")
        self.assertEqual(self.placement(), (4, 256 + 4096 - 768))
        self.assertEqual(self.placement("--memory-limit", "8G"), (4, 256 + 4096))

    def test_a_model_larger_than_the_carve_out_runs_on_it(self):
        self.add_driver(RUSTICL, {**RENOIR_RUSTICL, "memory": MIB // 4})
        self.assert_on_device("rusticl", "--no-cpu-fallback")

    def test_the_doctor_agrees(self):
        self.add_driver(RUSTICL, RENOIR_RUSTICL)
        self.env.update(RUSTICL_ENABLE="radeonsi", CLINFER_PLATFORM="rusticl")
        self.replace_library("libclblast.so.1")
        listed = self.clinfer_json("devices")["platforms"][0]["devices"]
        self.assertEqual(listed[0]["memory"], 8448 * MIB)
        saved = self.folder / "saved.json"
        for source in (["--save", saved], ["--from", saved]):
            findings = self.clinfer_json("doctor", *source, status=None)["findings"]
            (finding,) = (item for item in findings if item["id"] == "out-of-device-memory")
            self.assertEqual(finding["severity"], "info")
            self.assertRegex(finding["evidence"], r"clinfer goes by .* 8\.\d GiB")


class Card(MemoryTestCase):
    def test_what_the_desktop_uses_is_left_to_it(self):
        self.add_driver(RUSTICL, RX_580_RUSTICL)
        for used, expected in (0, (4, 8192 - 768)), (8112 * MIB, (2, 80 * 3 / 4)):
            counters = {"vram_total": 8 * GIB, "vram_used": used, "gtt_total": 16 * GIB}
            self.add_pci_gpu("0000:07:00.0", 0x1002, 0x67DF, **counters)
            self.assertEqual(self.placement(), expected)

    def test_a_full_card_costs_no_answer(self):
        self.add_driver(RUSTICL, RX_580_RUSTICL)
        self.add_pci_gpu("0000:07:00.0", 0x1002, 0x67DF, vram_total=8 * GIB, vram_used=8 * GIB)
        report = self.answer("--no-cpu-fallback", says=["leave 0 of 8192 MiB"])
        self.assertEqual(report["device_ops"], 0)


main()
