"""The checks, on invented snapshots, and the manual that lists them."""

import json
import re
import subprocess

from cases import CASES
from harness import SOURCE, main
from machines import (
    CPU,
    DEBIAN_12,
    FEDORA,
    MANJARO,
    NIXOS,
    RENOIR,
    RX_580,
    RX_6700,
    TITAN,
    UBUNTU,
    UHD_620,
    DoctorTestCase,
    Machine,
    alarms,
    card,
)
from pastes import PASTES
from scenes import GOOD, NAVI, NO_BITCODE, POCL, POLARIS, docker, rocm

MANUAL = (SOURCE / "doc" / "troubleshooting.md").read_text()
IDS = set(re.findall(r'\.id = "(.*?)"', (SOURCE / "lib" / "doctor" / "faults.c").read_text()))


def commands(finding):
    return [line for line in finding["fix"].split("\n") if line.startswith("  ")]


class Checks(DoctorTestCase):
    def test_each_case_raises_its_finding_alone(self):
        for number, case in enumerate(CASES):
            with self.subTest(case.id, number=number):
                findings = self.judge(case.machine)
                self.assertIn(case.id, findings)
                finding = findings[case.id]
                self.assertEqual(finding["severity"], case.severity)
                self.assertIn(case.fix, finding["fix"])
                self.assertTrue(finding["evidence"])
                self.assertLessEqual(set(alarms(findings)), {case.id})
                subprocess.run(
                    ["bash", "-n"], input="\n".join(commands(finding)).encode(), check=True
                )

    def test_near_misses_do_not(self):
        for number, case in enumerate(CASES):
            with self.subTest(case.id, number=number):
                self.assertNotIn(case.id, self.judge(case.near_miss))

    def test_every_finding_has_a_case(self):
        covered = {case.id for case in CASES} | {paste.id for paste in PASTES}
        self.assertEqual(covered - {None}, IDS - {"program-without-opencl"})  # see program_test.py

    def test_reports_fit_one_screen(self):
        for case in CASES:
            with self.subTest(case.id):
                report = self.clinfer(
                    "doctor", "--from", "-", stdin=json.dumps(case.machine.facts), status=None
                )
                lines = report.stdout.splitlines()
                self.assertLessEqual(max(map(len, lines)), 80, report.stdout)
                self.assertLessEqual(len(lines), 24, report.stdout)

    def test_healthy_machines_raise_no_alarm(self):
        second = {**TITAN, "address": "0000:02:00.0"}
        machines = {
            "ROCm beside idle Mesa": GOOD.driver("rusticl").driver("clover", RX_6700),
            "no GPU": POCL.driver("rusticl").driver("clover").driver("rocm"),
            "a server's display adapter": Machine(card("", 0x1A03, 0x2000, module="ast")).driver(
                "pocl", CPU
            ),
            "an unused Intel GPU": Machine(UHD_620, TITAN).driver("nvidia", TITAN),
            "a GPU from before OpenCL drivers": Machine(
                card("", 0x1002, 0x68B8, module="radeon")
            ).driver("rusticl"),
            "an unused APU": Machine(RENOIR, TITAN).driver("nvidia", TITAN).driver("rusticl"),
            "one of two GPUs in a container": docker(Machine(TITAN, second)).driver(
                "nvidia", TITAN
            ),
            "a GPU for a virtual machine": Machine(
                RX_6700, {**second, "kernel_driver": "vfio-pci"}
            ).driver("rocm", RX_6700),
        }
        for name, machine in machines.items():
            with self.subTest(name):
                self.assertEqual(alarms(self.judge(machine)), {})

    def test_the_root_cause_comes_first(self):
        machine = NAVI.driver("clover", RX_6700, **NO_BITCODE).driver("rusticl").absent("nvidia")
        result = self.clinfer_json(
            "doctor", "--from", "-", stdin=json.dumps(machine.facts), status=1
        )
        ids = [finding["id"] for finding in result["findings"]]
        self.assertEqual(ids, ["rusticl-not-enabled", "clover-missing-bitcode", "icd-stale-path"])
        self.assertIn("see rusticl-not-enabled", result["findings"][1]["fix"])

    def test_independent_causes_are_both_reported(self):
        machine = POLARIS.driver("rusticl").node("/dev/dri/renderD128", state="denied")
        self.assertEqual(
            set(alarms(self.judge(machine))), {"device-node-permission", "rusticl-not-enabled"}
        )

    def test_no_variable_that_this_rocm_does_not_read(self):
        for version in ("6.0.0", "7.1.0", "10.0", ""):
            self.assertNotIn("PRE_VEGA", self.judge(rocm(version))["rocm-polaris-dropped"]["fix"])

    def test_fixes_fit_the_distribution(self):
        expected = [
            (UBUNTU, ["  sudo apt install mesa-opencl-icd"]),
            (DEBIAN_12, ["  sudo apt install -t bookworm-backports mesa-opencl-icd"]),
            (FEDORA, ["  sudo dnf install mesa-libOpenCL"]),
            (MANJARO, ["  sudo pacman -S opencl-mesa"]),
            ({**FEDORA, "needs_no_sudo": True}, ["  dnf install mesa-libOpenCL"]),
        ]
        for system, wanted in expected:
            found = commands(self.judge(Machine(RX_580, system=system))["no-icd-files"])
            self.assertEqual([line for line in found if "mesa" in line], wanted)
        unknown = self.judge(Machine(RX_580, system={**NIXOS, "id": "void"}))["no-icd-files"]
        self.assertRegex(unknown["fix"], "(?s)apt .*dnf .*pacman ")

    def test_apt_reads_the_backports_before_it_installs_from_them(self):
        found = commands(self.judge(Machine(RX_580, system=DEBIAN_12))["no-icd-files"])
        self.assertRegex(
            "\n".join(found), r"backports\.list\n  sudo apt update\n  sudo apt install"
        )

    def test_names_stay_text_in_commands_and_on_the_terminal(self):
        name = "/etc/OpenCL/vendors/it's $(touch x) `a`;b.icd"
        noise = "\x1b]0;title\x07\x9b2J\u202e\n  rm -rf x\r"
        machine = GOOD.absent(
            "pocl", f"lib{noise}.so".replace("\n", "").replace("\r", ""), file=name
        )
        machine = machine.driver(
            "nvidia",
            CPU,
            name=noise,
            driver_version=noise,
            stage="build",
            outcome="failed",
            problem=noise,
        )
        findings = self.judge(machine)
        (command,) = commands(findings["icd-stale-path"])
        words = subprocess.run(
            ["bash", "-c", command.replace("sudo mv", r"printf '%s\n'")],
            cwd=self.folder,
            capture_output=True,
            text=True,
            check=True,
        )
        self.assertEqual(words.stdout.splitlines(), [name, name + ".off"])
        self.assertNotIn("\n", findings["device-self-test"]["evidence"])
        report = self.clinfer("doctor", "-v", "--from", "-", stdin=json.dumps(machine.facts))
        self.assertTrue(report.stdout.replace("\n", "").isprintable(), report.stdout)


class Manual(DoctorTestCase):
    def test_it_has_a_row_for_each_finding(self):
        findings = MANUAL.split("## Findings")[1].split("\n## ")[0]
        self.assertCountEqual(re.findall(r"^\| `([a-z0-9.-]+)` \|", findings, re.M), IDS)

    def test_its_cards_get_the_driver_that_it_names(self):
        packages = {"Rusticl": "mesa-libOpenCL", "ROCm": "rocm-opencl"}
        rows = re.findall(r"^\| ([^|]+) \| (gfx\w+) \| 1002:(\w+) \| (\w+)", MANUAL, re.M)
        self.assertEqual(len(rows), MANUAL.count("| 1002:"))
        self.assertGreater(len(rows), 10)
        for name, gfx, device, driver in rows:
            with self.subTest(name):
                machine = Machine(card("", 0x1002, int(device, 16)), system=FEDORA)
                result = self.clinfer_json(
                    "doctor", "--from", "-", stdin=json.dumps(machine.facts), status=1
                )
                self.assertIn(f"({gfx})", str(result["facts"]))
                self.assertIn(f"dnf install {packages[driver]}", result["findings"][0]["fix"])


if __name__ == "__main__":
    main()
