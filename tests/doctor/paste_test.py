"""From any pasted text to facts, and to one leading diagnosis."""

import json
import subprocess

from harness import SOURCE, main
from machines import ARC, RX_580, DoctorTestCase, Machine
from pastes import (
    BOINC,
    DARKTABLE,
    HASHCAT,
    NO_DEVICE,
    NO_PLATFORM,
    PASTES,
    ROCM,
    ROCMINFO,
    UNDECIDED,
)

REPORTS = json.loads((SOURCE / "tests/doctor/data/reports.json").read_text())
RESET = "amdgpu 0000:03:00.0: amdgpu: GPU reset begin!\n"
# Advice, a text that earns it, and a fact that takes it away.
CONTRADICTED = [
    ("comgr", "ROCm gives CL_OUT_OF_HOST_MEMORY for a queue.\n", "The card is an HD 7950.\n"),
    ("no-icd-files", "I have two cards. OpenCL is broken.\n", "clinfo lists only one of them.\n"),
    (
        "Install a current runtime",
        "After the upgrade to kernel 6.9, intel-opencl-icd does not find my Arc A770.\n",
        "I have the latest compute runtime.\n",
    ),
    (
        "intel-runtime-broken",
        "With intel-opencl-icd, darktable did not see my Arc A380.\n",
        "It is detected now, but it crashes.\n",
    ),
    ("If it is the first", "In conda, my RX 6600 is not listed.\n", "I use ssh.\n"),
    ("smaller batches", f"With Mesa 24.1 my RX 6600 is reset.\n{RESET}", "23.3 was fine.\n"),
    ("nvidia", "OpenCL is broken. We also use CUDA here.\n", "That is through ZLUDA.\n"),
    ("nvidia", "OpenCL is broken. We also use CUDA here.\n", "This one has an AMD card.\n"),
    ("container-no-devices", "In Docker, OpenCL fails on my RX 6600.\n", "Vulkan works.\n"),
]


class Pastes(DoctorTestCase):
    def alarms(self, text):
        result = self.clinfer_json("doctor", "--from", "-", stdin=text, status=None)
        return [item for item in result["findings"] if item["severity"] in ("warning", "error")]

    def snapshot(self, text):
        return self.clinfer("doctor", "--from", "-", "--save", "-", stdin=text, status=None).stdout

    def test_public_reports(self):
        for report in REPORTS:
            with self.subTest(report["address"]):
                first = self.alarms("\n".join(report["text"]))[0]
                undecided = first["certainty"] == "undecided"
                self.assertEqual("undecided" if undecided else first["id"], report["finding"])
                self.assertIn(report.get("advice", ""), first["fix"])
                if "candidate" in report:
                    self.assertIn(f"[{report['candidate']}]", first["fix"])
                if "never" in report:
                    text = "\n".join(report["text"])
                    result = self.clinfer("doctor", "--explain", "-", stdin=text, status=1)
                    self.assertNotRegex(" ".join(result.stdout.split()), report["never"])

    def test_a_contrary_fact_removes_a_cause(self):
        for cause, text, fact in CONTRADICTED:
            with self.subTest(text + fact):
                self.assertIn(cause, json.dumps(self.alarms(text)))
                self.assertNotIn(cause, json.dumps(self.alarms(text + fact)))

    def test_a_removed_release_is_not_the_installed_one(self):
        for text, version in [
            ("I removed ROCm 6.0 and installed 5.7.", "5.7"),
            ("I had ROCm 6.0.\nI uninstalled ROCm 6.0.\nNow I have ROCm 5.6.", "5.6"),
            ("I had ROCm 5.4 and replaced it with 6.1.", "6.1"),
            ("I removed Mesa and installed ROCm 5.7.", "5.7"),
            ("I removed ROCm 5.7 and installed it again.", "5.7"),
        ]:
            with self.subTest(text):
                saved = self.snapshot(f"{text} My RX 6600 is not listed.\n")
                self.assertRegex(saved, rf'"rocm[a-z_]*": ?"{version}"')

    def test_releases_that_show_no_regression(self):
        for text in [
            f"I removed ROCm 5.7 and installed 6.0. ROCm 6.0 works.\n{ROCM}",
            "I removed ROCm 5.7 and installed 6.0. ROCm 6.0 works on my RX 6600.\n",
        ]:
            self.assertEqual(self.alarms(text), [], text)
        text = f"With ROCm 5.7, darktable 4.4 resets my RX 6600. 4.2 was fine.\n{RESET}"
        self.assertEqual(self.alarms(text)[0]["id"], "gpu-watchdog")

    def test_invented_pastes(self):
        for paste in PASTES:
            with self.subTest(paste.text):
                alarms = self.alarms(paste.text)
                self.assertEqual(alarms[0]["id"] if alarms else None, paste.id)
                for first in alarms[:1]:
                    self.assertIn(paste.has, first["fix"])
                    self.assertNotIn(paste.lacks, first["fix"])
                    self.assertEqual(first["certainty"] == "certain", not first["decider"])
                    commands = [line for line in first["fix"].split("\n") if line[:2] == "  "]
                    script = "\n".join([first["decider"], *commands])
                    subprocess.run(["bash", "-n"], input=script.encode(), check=True)

    def test_the_snapshot_of_a_paste_is_judged_alike(self):
        for paste in PASTES[::6]:
            with self.subTest(paste.text):
                self.assertEqual(self.alarms(self.snapshot(paste.text)), self.alarms(paste.text))

    def test_other_tools_listings(self):
        for text, platform, name, version in [
            (HASHCAT, "NVIDIA CUDA", "NVIDIA GeForce RTX 3060", "535.183.01"),
            (BOINC, "AMD Accelerated Parallel Processing", "Radeon RX Vega", "3084.0 (HSA1.1,LC)"),
            (DARKTABLE, "Clover", DARKTABLE.split("'")[1], "24.0.5"),
        ]:
            saved = json.loads(self.snapshot(text))
            (device,) = saved["devices"]
            self.assertEqual(saved["platforms"][device["platform"]]["name"], platform)
            self.assertEqual((device["name"], device["driver_version"]), (name, version))
        (gpu,) = json.loads(self.snapshot(ROCMINFO))["gpus"]
        self.assertEqual((gpu["name"], gpu["gfx"]), ("AMD Radeon RX 6700 XT", "gfx1031"))

    def test_what_does_not_decide_names_the_candidates(self):
        (finding,) = self.alarms(f"My RX 6700 XT is not listed.\n{NO_DEVICE}")
        self.assertEqual(
            (finding["certainty"], finding["decider"]), ("undecided", "clinfer doctor")
        )
        self.assertIn("[device-node-permission]", finding["fix"])
        self.assertNotIn("polaris", finding["fix"])
        (finding,) = self.alarms(f"My RX 6700 XT is not listed, even with sudo.\n{NO_DEVICE}")
        self.assertNotIn("permission", finding["fix"])
        report = self.clinfer("doctor", "--from", "-", stdin=NO_PLATFORM, status=1).stdout
        self.assertIn("Diagnosis: no-icd-files (undecided)", report)

    def test_circumstances_alone_give_no_single_diagnosis(self):
        for candidate, text in UNDECIDED:
            with self.subTest(text):
                first = self.alarms(text)[0]
                self.assertEqual((first["severity"], first["certainty"]), ("error", "undecided"))
                self.assertIn(f"[{candidate}]", first["fix"])

    def test_a_setting_that_is_denied_is_no_candidate(self):
        for words in "I don't use Docker or conda", "There is no Flatpak", "I switched from WSL":
            with self.subTest(words):
                (first,) = self.alarms(f"{words}. clinfo shows no device for my RX 6600.\n")
                self.assertEqual(first["certainty"], "undecided")
                self.assertNotRegex(first["fix"], "container|conda|flatpak|wsl")

    def test_twin_and_nameless_cards_are_told_apart(self):
        for name in RX_580["name"], "":
            twins = [{**RX_580, "name": name, "address": f"0000:0{n}:00.0"} for n in (3, 4)]
            summaries = [item["summary"] for item in self.alarms(json.dumps(Machine(*twins).facts))]
            self.assertEqual([text[-10:] for text in summaries], ["at 03:00.0", "at 04:00.0"])

    def test_a_driver_under_another_prefix_is_not_the_distributions_to_fix(self):
        library = {"library": "/opt/neo/lib/libigdrcl.so"}
        machine = Machine(ARC).icd("intel", "no-platform", **library)
        (finding,) = self.alarms(json.dumps(machine.facts))
        self.assertIn("/opt/neo/lib/libigdrcl.so is not the distribution's", finding["fix"])
        self.assertIn("xe kernel driver serves it", finding["fix"])
        self.assertNotRegex(finding["fix"], "i915|apt")

    def test_long_texts_are_read_to_the_end(self):
        filler = "".join(paste.text for paste in PASTES if paste.id is None) * 40
        (first, *_) = self.alarms(f"{filler}Option 'h' registered more than once!\n")
        self.assertEqual(first["id"], "llvm-clash")


if __name__ == "__main__":
    main()
