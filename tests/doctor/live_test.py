"""The doctor on this machine: real drivers, really broken files, and the test driver."""

import json
import socket
from pathlib import Path

from fake_drivers import (
    AMD_APP,
    CLOVER,
    LIBRARIES,
    MISSING_BITCODE,
    RUSTICL,
    RX_580_RUSTICL,
    RX_6700_XT_CLOVER,
    RX_6700_XT_ROCM,
    MachineTestCase,
)
from harness import VENDORS, main
from machines import DoctorTestCase, alarms
from scenes import POLARIS, RENDER


class Live(MachineTestCase, DoctorTestCase):
    def without_clblast(self):
        """CLBlast takes long to compile, and most of these tests are not about it."""
        self.replace_library("libclblast.so.1")

    def add_pci_gpu(self, address, vendor, device):
        super().add_pci_gpu(address, vendor, device)
        module = "../i915" if vendor == 0x8086 else "../amdgpu"
        (self.folder / "sys/bus/pci/devices" / address / "driver").symlink_to(module)

    def alarms(self, **options):
        findings = self.findings(**options)
        findings.pop("clblast-unusable", None)
        return alarms(findings), findings

    def test_a_healthy_machine_without_a_gpu(self):
        self.use_drivers("pocl", "rusticl", "clover")
        del self.env["RUSTICL_ENABLE"], self.env["LP_CL"]
        saved = self.folder / "saved.json"
        findings = self.findings("--save", saved)
        self.assertEqual(alarms(findings), {})
        self.assertEqual(findings["rusticl-not-enabled"]["severity"], "info")
        self.assertIn("passes every test", findings["device-works"]["evidence"])
        self.assertIn("rusticl\n", json.loads(saved.read_text())["loader"]["joint_platforms"])
        self.assertEqual(self.findings("--from", saved), findings)
        self.assertEqual([path for path in self.cache.rglob("*") if path.is_file()], [])

    def test_the_real_clover_abort(self):
        self.use_drivers("pocl", "clover")
        self.require_clover_device()
        self.without_clblast()
        found, findings = self.alarms()
        self.assertEqual(found, {"mesa-compiler-abort": "warning"})
        self.assertIn("SIGABRT", findings["mesa-compiler-abort"]["evidence"])

    def test_the_real_rusticl_without_its_variable(self):
        self.use_drivers("rusticl")
        del self.env["RUSTICL_ENABLE"]
        self.add_pci_gpu("0000:00:02.0", 0x8086, 0x9A49)
        found, findings = self.alarms()
        self.assertEqual(found, {"rusticl-not-enabled": "error"})
        self.assertIn("export RUSTICL_ENABLE=iris", findings["rusticl-not-enabled"]["fix"])

    def test_a_real_compiler_that_fails(self):
        self.use_drivers("pocl")
        found, _ = self.alarms(env={"POCL_EXTRA_BUILD_FLAGS": "-Dkernel=@ -D__kernel=@"})
        self.assertEqual(found, {"device-self-test": "error"})

    def test_broken_icd_files(self):
        self.without_clblast()
        pocl = (VENDORS / "pocl.icd").read_text().strip()
        driver = (LIBRARIES / "fake_icd.so").read_bytes()
        self.assertIn(b"libc.so.6\0", driver)
        for content, fault in [
            ("/opt/rocm-3.1.0/lib/libgone.so\n", "icd-stale-path"),
            (f"{pocl}\r\n", "icd-unusable-file"),
            (f"\ufeff{pocl} \n", "icd-unusable-file"),
            ("", "icd-unusable-file"),
            ("libm.so.6\n", "icd-unusable-file"),
            (self.write("lib32.so", driver[:4] + b"\1" + driver[5:]), "icd-unusable-file"),
            (self.write("libs390.so", driver[:18] + b"\x16" + driver[19:]), "icd-unusable-file"),
            (
                self.write("libneedy.so", driver.replace(b"libc.so.6\0", b"libq.so.6\0")),
                "icd-missing-dependency",
            ),
        ]:
            with self.subTest(content):
                (self.vendors / "broken.icd").write_text(str(content))
                self.assertEqual(list(self.alarms()[0]), [fault])

    def test_a_driver_registered_twice(self):
        self.without_clblast()
        vendors = self.use_drivers("pocl")
        (vendors / "again.icd").write_bytes((vendors / "pocl.icd").read_bytes())
        self.assertEqual(self.alarms()[0], {"duplicate-platform": "warning"})

    def test_no_loader(self):
        self.replace_library("libOpenCL.so.1")
        self.add_pci_gpu("0000:03:00.0", 0x1002, 0x73DF)
        self.assertEqual(self.alarms()[0], {"no-loader": "error"})

    def test_a_variable_that_hides_the_drivers(self):
        self.assertEqual(self.alarms()[0], {"loader-env-misuse": "warning"})

    def test_the_rx_6700_xt_with_three_platforms(self):
        self.without_clblast()
        self.add_pci_gpu("0000:03:00.0", 0x1002, 0x73DF)
        self.add_driver(CLOVER, RX_6700_XT_CLOVER, compiler="fail", message=MISSING_BITCODE)
        self.add_driver(AMD_APP, RX_6700_XT_ROCM)
        found, findings = self.alarms()
        self.assertEqual(found, {"clover-missing-bitcode": "warning"})
        self.assertIn("AMD Accelerated", findings["clover-missing-bitcode"]["fix"])
        self.assertIn(
            "will use amd-app on the AMD Radeon RX 6700 XT", self.clinfer("doctor").stdout
        )
        self.assertIn("no libclc bitcode for this chip", self.clinfer("devices", "--json").stdout)

    def test_what_enabling_rusticl_would_bring_is_tested(self):
        self.without_clblast()
        self.add_pci_gpu("0000:07:00.0", 0x1002, 0x67DF)
        self.add_driver(RUSTICL, RX_580_RUSTICL)
        found, findings = self.alarms()
        self.assertEqual(found, {"rusticl-not-enabled": "error"})
        self.assertIn("passed", findings["rusticl-not-enabled"]["evidence"])
        self.assertIn("will use rusticl", self.clinfer("doctor", status=1).stdout)
        self.assertEqual(self.alarms(env={"RUSTICL_ENABLE": "radeonsi"})[0], {})

    def test_a_rusticl_that_dies_once_enabled_is_not_recommended(self):
        self.without_clblast()
        self.add_pci_gpu("0000:00:02.0", 0x8086, 0x9A49)
        self.add_driver({**RUSTICL, "gallium": "iris"}, listing="abort")
        found, findings = self.alarms()
        self.assertEqual(found, {"enumeration-crash": "error"})
        self.assertIn("variables that clinfer sets", findings["enumeration-crash"]["evidence"])

    def test_drivers_that_hang_or_crash(self):
        self.without_clblast()
        self.add_pci_gpu("0000:03:00.0", 0x1002, 0x73DF)
        driver = self.add_driver(AMD_APP, RX_6700_XT_ROCM)
        for faults, fault in [
            ({"listing": "hang"}, "enumeration-hang"),
            ({"listing": "abort", "message": "\x1b[2Jbye"}, "enumeration-crash"),
            ({"compiler": "hang"}, "device-self-test"),
            ({"wrong": 1}, "device-self-test"),
        ]:
            with self.subTest(faults):
                driver.configure(**faults)
                limit = 3 if "hang" in faults.values() else None
                found, findings = self.alarms(env={"CLINFER_PROBE_TIMEOUT": limit})
                self.assertEqual(found, {fault: "error"})
                self.assertTrue(findings[fault]["evidence"].isprintable())
        self.assertEqual(
            [hung for hung in driver.events("hang") if Path("/proc", hung).exists()], []
        )
        driver.configure()
        self.assertEqual(self.alarms()[0], {})

    def test_a_reset_in_the_probe_is_not_taken_for_a_compiler_bug(self):
        self.without_clblast()
        self.env["RUSTICL_ENABLE"] = "radeonsi"
        self.add_pci_gpu("0000:07:00.0", 0x1002, 0x67DF)
        words = "amdgpu: The CS has been rejected (-125), but the context isn't robust."
        self.add_driver(
            RUSTICL, RX_580_RUSTICL, compiler="abort", message=words, chatter="error: x"
        )
        found, findings = self.alarms()
        self.assertEqual(found, {"gpu-watchdog": "error"})
        self.assertIn(f"{words} (the kernel reset the GPU", findings["gpu-watchdog"]["evidence"])

    def test_rocm_is_not_started_for_a_hawaii_card_alone(self):
        self.without_clblast()
        (self.vendors / "pocl.icd").write_bytes((VENDORS / "pocl.icd").read_bytes())
        self.add_pci_gpu("0000:01:00.0", 0x1002, 0x67B1)
        rocm = self.add_driver(AMD_APP, listing="abort")
        found, findings = self.alarms()
        self.assertEqual(found, {"enumeration-hang": "error"})
        self.assertIn("RUSTICL_ENABLE=radeonsi", findings["enumeration-hang"]["fix"])
        self.assertIn("Hawaii", self.clinfer("devices", "--platform", "rocm", status=3).stderr)
        self.assertEqual(rocm.events("abort"), [])
        self.add_pci_gpu("0000:03:00.0", 0x1002, 0x73DF)
        self.clinfer("devices")
        self.assertEqual(len(rocm.events("abort")), 1)

    def test_drivers_that_clash(self):
        self.without_clblast()
        first = self.add_driver(AMD_APP, RX_6700_XT_ROCM)
        words = "CommandLine Error: Option 'h' registered more than once!"
        second = self.add_driver(CLOVER, clashes_with=first.library, message=words)
        first.configure(clashes_with=second.library, message=words)
        self.assertEqual(self.alarms()[0], {"llvm-clash": "error"})

    def test_clblast_that_is_wrong_or_fails(self):
        self.replace_library("libclblast.so.1", LIBRARIES / "fake_clblast.so")
        self.add_driver(AMD_APP, RX_6700_XT_ROCM)
        self.assertEqual(self.alarms()[0], {"clblast-amd-wrong-results": "error"})
        self.assertEqual(
            self.alarms(env={"FAKE_CLBLAST": "fail"})[0], {"clblast-work-group": "warning"}
        )

    def test_a_device_that_the_policy_avoids_is_not_compiled_for(self):
        driver = self.add_driver(CLOVER, RX_6700_XT_CLOVER)
        policy = self.write("policy.yaml", "avoid: [clover]\n")
        self.assertIn("not tested", self.clinfer("doctor", "--policy", policy).stdout)
        self.assertEqual(driver.events("compile"), [])

    def test_the_snapshot_has_no_private_names(self):
        home = self.folder / "people" / "ada"
        host = socket.gethostname()
        icd = self.write("people/ada/icd/a.icd", f"/srv/ada/{host}/libgone.so\n")
        env = {
            "HOME": home,
            "USER": "ada",
            "OCL_ICD_VENDORS": icd.parent,
            "LD_LIBRARY_PATH": "/home/grace/lib",
            "HF_TOKEN": "secret",
        }
        text = self.clinfer("doctor", "--save", "-", env=env, status=1).stdout
        entry = json.loads(text)["icds"][0]
        self.assertEqual(
            (entry["file"], entry["library"]), ("~/icd/a.icd", "/srv/USER/HOST/libgone.so")
        )
        self.assertNotRegex(text, r"\bada\b|grace|people|secret")

    def test_the_snapshot_has_no_other_users_names(self):
        self.without_clblast()
        accounts = ["hopper:x:1001:1001::/data/g.murray:/bin/sh", "nvidia:x:1002:1002::/:/bin/sh"]
        self.write("etc/passwd", "\n".join([*accounts, "daemon:x:1:1::/usr/sbin:/bin/sh"]))
        self.write("etc/group", "turinglab:x:2000:hopper\n")
        paths = [
            "/home/ada-lovelace/lib",
            "/run/media/edsger/disk",
            "/media/barbara/disk",
            "/mnt/c/Users/Kay O'Neil/lib",
            "/mnt/old/home/niklaus/lib",
            "/nix/var/nix/profiles/per-user/dennis/lib",
            "~ken/lib",
            "/data/g.murray/lib",
            "/scratch/turinglab/hopper_build",
        ]
        for number, path in enumerate(paths):
            (self.vendors / f"{number}.icd").write_text(f"{path}/libnvidia-opencl.so.1\n")
        words = "cache of barbara is owned by hopper, not by daemon"
        self.add_driver(AMD_APP, RX_6700_XT_ROCM, listing="abort", message=words)
        env = {"HOME": "/home/ada", "USER": "ada", "CUDA_VISIBLE_DEVICES": "C:\\Users\\Bjarne"}
        saved = self.folder / "saved.json"
        live = self.findings("--save", saved, env=env)
        text = saved.read_text()
        names = (
            "ada|lovelace|edsger|barbara|Kay|Neil|niklaus|dennis|ken|murray|turing|hopper|Bjarne"
        )
        self.assertNotRegex(text, rf"\b({names})")
        self.assertRegex(text, r"cache of USER\d+ is owned by USER\d+, not by daemon")
        libraries = [entry["library"] for entry in json.loads(text)["icds"]]
        self.assertEqual(len(set(libraries)), len(paths) + 1)
        self.assertEqual(sum("libnvidia-opencl.so.1" in name for name in libraries), len(paths))
        again = self.findings("--from", saved)
        self.assertEqual(
            *([(f["id"], f["severity"], f["summary"]) for f in x.values()] for x in (live, again))
        )
        self.assertEqual(self.clinfer("doctor", "--from", saved, "--save", "-").stdout, text)

    def test_a_private_group_is_saved_as_its_number(self):
        for group, kept, joined in [("grace", "", "1001"), ("render", "render", "render")]:
            machine = POLARIS.rusticl().node(
                RENDER, state="denied", mode=0o660, mode_allows=False, group=group, group_id=1001
            )
            command = ["doctor", "--from", "-", "--save", "-"]
            text = self.clinfer(*command, stdin=json.dumps(machine.facts), status=1).stdout
            groups = {node["path"]: node["group"] for node in json.loads(text)["nodes"]}
            self.assertEqual(groups[RENDER], kept)
            fix = self.findings("--from", "-", stdin=text)["device-node-permission"]["fix"]
            self.assertIn(f"usermod -aG {joined} ", fix)


if __name__ == "__main__":
    main()
