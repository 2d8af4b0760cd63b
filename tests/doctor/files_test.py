"""--from, --save and --explain."""

import json
import re
import shutil
import subprocess

from cases import CASES
from fake_drivers import MISSING_BITCODE
from harness import SOURCE, main, missing
from machines import NOT_FOUND, DoctorTestCase, alarms
from scenes import GOOD

DATA = SOURCE / "tests" / "doctor" / "data"
THREE_PLATFORMS = (DATA / "three-platforms.txt").read_text()
AMD_FORM = """Number of platforms:\t\t\t\t 1
  Platform Version:\t\t\t\t OpenCL 2.1 AMD-APP (3635.0)
  Platform Name:\t\t\t\t AMD Accelerated Parallel Processing
  Platform Extensions:\t\t\t\t cl_khr_icd

  Platform Name:\t\t\t\t AMD Accelerated Parallel Processing
Number of devices:\t\t\t\t 2
""" + "".join(
    f"""  Device Type:\t\t\t\t\t CL_DEVICE_TYPE_GPU
  Vendor ID:\t\t\t\t\t 1002h
  Board name:\t\t\t\t\t {board}
  Device Topology:\t\t\t\t PCI[ B#{bus}, D#0, F#0 ]
  Global memory size:\t\t\t\t {memory}
  Name:\t\t\t\t\t\t {name}
  Driver version:\t\t\t\t 3635.0 (HSA1.1,LC)
  Version:\t\t\t\t\t OpenCL 2.0
"""
    for board, bus, memory, name in [
        ("AMD Radeon Graphics", 18, 2 << 30, "gfx90c:xnack-"),
        ("AMD Radeon RX 5700 XT", 3, 8 << 30, "gfx1010:xnack-"),
    ]
)
LIST_FORM = """Platform #0: Clover
 `-- Device #0: AMD Radeon RX 580 Series (polaris10, LLVM 15.0.7, DRM 3.54, 6.5.0)
Platform #1: AMD Accelerated Parallel Processing
Platform #2: rusticl
"""
PRELOAD_NOISE = (
    "ERROR: ld.so: object 'overlay.so' from LD_PRELOAD cannot be preloaded"
    " (wrong ELF class: ELFCLASS32): ignored.\n"
)


class FileTestCase(DoctorTestCase):
    def facts(self, text, topic):
        result = self.clinfer_json("doctor", "--from", "-", stdin=text, status=None)
        return [fact["text"] for fact in result["facts"] if fact["topic"] == topic]

    def report(self, text, status=0):
        return self.clinfer("doctor", "--from", "-", stdin=text, status=status).stdout


class Clinfo(FileTestCase):
    def test_three_platforms(self):
        findings = self.findings("--from", DATA / "three-platforms.txt")
        self.assertEqual(alarms(findings), {"clover-missing-bitcode": "warning"})
        self.assertIn("gfx1031-amdgcn", findings["clover-missing-bitcode"]["evidence"])
        self.assertEqual(
            self.facts(THREE_PLATFORMS, "GPU"), ["AMD Radeon RX 6700 XT (gfx1031) at 0c:00.0"]
        )
        self.assertIn("probably use amd-app", self.report(THREE_PLATFORMS))
        self.assertIn("permissions", self.facts(THREE_PLATFORMS, "Unknown")[0])

    def test_a_failed_trial_kernel_without_its_log(self):
        text = re.sub("(?m)^(===|fatal).*\n", "", THREE_PLATFORMS)
        self.assertIn(
            "seems", self.findings("--from", "-", stdin=text)["clover-missing-bitcode"]["summary"]
        )

    def test_as_forums_and_editors_change_it(self):
        lines = THREE_PLATFORMS.splitlines(keepends=True)
        forms = {
            "CRLF and BOM": "\ufeff" + THREE_PLATFORMS.replace("\n", "\r\n"),
            "UTF-16": THREE_PLATFORMS.encode("utf-16"),
            "collapsed": re.sub(" +", " ", THREE_PLATFORMS),
            "no-break spaces": THREE_PLATFORMS.replace("  ", "\xa0 "),
            "quoted": "".join("> " + line for line in lines),
            "fenced": f"Which do I use?\n```\n$ clinfo\n{THREE_PLATFORMS}```\nThanks",
            "tagged": f"[code]{THREE_PLATFORMS}[/code]",
            "coloured": THREE_PLATFORMS.replace("Name", "\x1b[01;31m\x1b[KName\x1b[m"),
            "after a list": LIST_FORM + THREE_PLATFORMS,
            "under a 32-bit preload": PRELOAD_NOISE + THREE_PLATFORMS,
            "twice": THREE_PLATFORMS * 2,
        }
        expected = self.report(THREE_PLATFORMS)
        for name, text in forms.items():
            with self.subTest(name):
                self.assertEqual(self.report(text), expected)

    def test_text_that_is_cut_off_does_not_mean_no_device(self):
        text = THREE_PLATFORMS[: THREE_PLATFORMS.index("  Device Name")]
        self.assertEqual(self.findings("--from", "-", stdin=text), {})
        self.assertEqual(self.report(text).count("the text ends before"), 3)

    def test_amds_own_form(self):
        self.assertEqual(
            self.facts(AMD_FORM, "GPU"),
            [
                "AMD Radeon Graphics (gfx90c) at 12:00.0",
                "AMD Radeon RX 5700 XT (gfx1010) at 03:00.0",
            ],
        )
        self.assertEqual(
            alarms(self.findings("--from", "-", stdin=AMD_FORM)), {"wrong-device": "warning"}
        )
        empty = AMD_FORM[: AMD_FORM.index("Number of devices")] + "ERROR: clGetDeviceIDs(-1)\n"
        self.assertEqual(
            alarms(self.findings("--from", "-", stdin=empty)), {"gpu-not-reached": "warning"}
        )

    def test_the_list_form(self):
        findings = self.findings("--from", "-", stdin=LIST_FORM)
        self.assertEqual(
            list(alarms(findings)),
            ["rocm-polaris-dropped", "rusticl-not-enabled", "clover-opencl-1.1"],
        )

    def test_no_platform_and_no_loader(self):
        for text, fault in [
            ("Number of platforms                               0\n", "no-icd-files"),
            (
                f"clinfo: libOpenCL.so.1: {NOT_FOUND}",
                "no-loader",
            ),
        ]:
            self.assertEqual(alarms(self.findings("--from", "-", stdin=text)), {fault: "error"})

    def test_the_real_clinfo_in_each_form(self):
        if not shutil.which("clinfo"):
            missing("clinfo")
        self.use_drivers("pocl", "rusticl")

        def clinfo(*flags):
            return subprocess.run(
                ["clinfo", *flags], env=self.environment(), capture_output=True, check=True
            ).stdout

        known = json.loads(clinfo("--json"))
        expected = [
            (
                platform["CL_PLATFORM_NAME"],
                device["CL_DEVICE_NAME"],
                device["CL_DEVICE_MAX_MEM_ALLOC_SIZE"],
            )
            for platform, devices in zip(known["platforms"], known["devices"])
            for device in devices["online"]
        ]
        self.assertEqual(len(expected), 2)
        for flags in ([], ["--raw"], ["-l"]):
            with self.subTest(flags):
                text = clinfo(*flags)
                saved = json.loads(
                    self.clinfer("doctor", "--from", "-", "--save", "-", stdin=text).stdout
                )
                for device, (platform, name, limit) in zip(saved["devices"], expected):
                    self.assertEqual(saved["platforms"][device["platform"]]["name"], platform)
                    self.assertEqual((device["name"], device["type"]), (name, "cpu"))
                    self.assertEqual(device["max_allocation"], 0 if "-l" in flags else limit)
                self.assertEqual(len(saved["devices"]), 2)
                self.assertEqual(alarms(self.findings("--from", "-", stdin=text)), {})


class Snapshots(FileTestCase):
    def test_debian_13_with_amd_app_and_stale_mesa_files(self):
        findings = self.findings("--from", DATA / "debian13-amd-app.json")
        self.assertEqual(alarms(findings), {"icd-stale-path": "warning"})
        self.assertRegex(findings["icd-stale-path"]["evidence"], "rusticl.icd.*\n.*mesa.icd")
        self.assertIn("apt purge mesa-opencl-icd", findings["icd-stale-path"]["fix"])

    def test_the_h200_host(self):
        findings = self.findings("--from", DATA / "h200.json")
        expected = ("nvidia-container-no-icd", "wrong-device")
        self.assertEqual(alarms(findings), dict.fromkeys(expected, "warning"))
        self.assertEqual(findings["loader-shadowed"]["severity"], "info")
        self.assertIn("OCL_ICD_FILENAMES puts libpocl", findings["wrong-device"]["evidence"])
        report = self.report((DATA / "h200.json").read_text())
        self.assertIn("will use nvidia on the NVIDIA H200", report)
        self.assertLessEqual(len(report.splitlines()), 24)
        self.assertLessEqual(max(map(len, report.splitlines())), 80)

    def test_saving_loses_nothing(self):
        for text in [
            THREE_PLATFORMS,
            LIST_FORM,
            *(json.dumps(case.machine.facts) for case in CASES[::8]),
        ]:
            saved = self.folder / "saved.json"
            first = self.clinfer(
                "doctor", "-v", "--from", "-", "--save", saved, stdin=text, status=None
            )
            self.assertEqual(
                self.clinfer("doctor", "-v", "--from", saved, status=None).stdout, first.stdout
            )

    def test_a_snapshot_in_a_post(self):
        text = json.dumps(GOOD.facts, indent=1)
        self.assertEqual(
            self.report(f"Here it is:\r\n```json\r\n{text}\r\n```\r\n"), self.report(text)
        )
        typeset = re.sub('"(.*?)"', "\u201c\\1\u201d", text)
        self.assertEqual(self.report(f"Here it is:\n{typeset}"), self.report(text))

    def test_bad_files_are_named(self):
        for text, cause in [
            ("", "neither a snapshot nor"),
            (b"\x7fELF\x00\xff", "line 1 is not text"),
            ('{"platforms": []}', "not a snapshot"),
            (json.dumps(GOOD.facts)[:200], "damaged snapshot: line 1"),
            ('{"clinfer_snapshot": "1"}', "damaged snapshot: 'clinfer_snapshot' is not"),
            ('{"clinfer_snapshot": 1, "nodes": [{"state": "Opens"}]}', 'is "Opens", not one of'),
            ('{"clinfer_snapshot": 2}', "needs a newer clinfer"),
            ('{"clinfer_snapshot": 1, "gpus": [{"vendor_id": -1}]}', "'vendor_id' in 'gpus'"),
            ('{"clinfer_snapshot": 1, "devices": [{"platform": 3}]}', "device 0 has no platform"),
            ('{"clinfer_snapshot": 1, "platforms": [{"icd": 0}]}', "platform 0 has no entry"),
            (json.dumps({"clinfer_snapshot": 1, "icds": [{}] * 33}), "at most 32"),
            ("".join(f"Platform #{n}: rusticl\n" for n in range(33)), "more than 32 platforms"),
        ]:
            with self.subTest(cause):
                path = self.write("input", text)
                self.assertRegex(
                    self.clinfer("doctor", "--from", path, status=2).stderr, f"{path}: .*{cause}"
                )

    def test_bad_usage(self):
        path = self.write("paste.txt", THREE_PLATFORMS)
        self.clinfer("doctor", "--from", path, "--save", path, status=2)
        self.assertEqual(path.read_text(), THREE_PLATFORMS)
        self.clinfer("doctor", "--from", path, "--explain", path, status=2)
        self.clinfer("doctor", "--explain", self.folder / "absent", status=2)
        self.assertIn(
            "No space",
            self.clinfer("doctor", "--from", path, "--save", "/dev/full", status=1).stderr,
        )


class Logs(DoctorTestCase):
    def explain(self, text):
        return self.findings("--explain", "-", stdin=text)

    def test_statuses_and_messages(self):
        for line, fault, words in [
            (
                "ggml_opencl: clGetPlatformIDs(NPLAT, ids, &n) error -1001 at ggml-opencl.cpp:965",
                "no-icd-files",
                "CL_PLATFORM_NOT_FOUND_KHR",
            ),
            ("[opencl_init] could not get platforms: -1001", "no-icd-files", "-1001"),
            ("ERROR: clGetDeviceIDs(-1)", "gpu-not-reached", "CL_DEVICE_NOT_FOUND"),
            (
                "CLBlast: OpenCL error: clEnqueueNDRangeKernel: -54",
                "clblast-work-group",
                "WORK_GROUP_SIZE",
            ),
            ("clEnqueueNDRangeKernel(): CL_INVALID_WORK_GROUP_SIZE", "opencl-status", "-54"),
            (
                "pyopencl.MemoryError: failed: MEM_OBJECT_ALLOCATION_FAILURE",
                "out-of-device-memory",
                "-4",
            ),
            ("clCreateBuffer returned -61.", "max-single-allocation", "largest allocation"),
            ("CLBlast status -2045", "rusticl-no-fp16", "cl_khr_fp16"),
            ("gemm: CLBlastInvalidLeadDimA", "opencl-status", "-1016"),
            ("-1011", "opencl-status", "CLBlastInsufficientMemoryA"),
            ("/usr/bin/ld: cannot find -lOpenCL", "no-dev-symlink", "libOpenCL.so"),
            (": CommandLine Error: Option 'h' registered more than once!", "llvm-clash", "LLVM"),
            (
                "[drm:amdgpu_job_timedout] *ERROR* ring gfx timeout, signaled seq=1",
                "gpu-watchdog",
                "too long",
            ),
        ]:
            with self.subTest(line):
                findings = self.explain(f"starting\r\n{line}\r\n{line}\r\n")
                self.assertEqual(list(findings), [fault])
                self.assertIn(words, findings[fault]["summary"])
                self.assertEqual(findings[fault]["evidence"], f"Line 2: {line}")
                self.assertTrue(findings[fault]["fix"])

    def test_what_amds_drivers_say_after_a_reset_or_a_fault(self):
        lost = "amdgpu: The CS has cancelled because the context is lost. This context is"
        rejected = "amdgpu: The CS has been rejected, see dmesg for more information"
        queue = (
            ":0:rocdevice.cpp :2992: Callback: Queue 0x7f00 aborting with error : HSA_STATUS_ERROR"
        )
        for line, fault, words in [
            (f"{lost} guilty of a hard recovery.", "gpu-watchdog", "reset the GPU"),
            (f"{lost} innocent.", "gpu-watchdog", "another program"),
            ("radv/amdgpu: The CS has been cancelled because", "gpu-watchdog", "reset the GPU"),
            (f"{rejected} (-125).", "gpu-watchdog", "reset the GPU"),
            (f"{rejected}.", "gpu-watchdog", "after a GPU reset"),
            (f"{rejected} (-12).", "out-of-device-memory", "no memory"),
            (f"{rejected} (-22).", "gpu-fault", "invalid"),
            (
                "HW Exception by GPU node-1 (Agent handle: 0x1) reason :GPU Hang",
                "gpu-watchdog",
                "reset",
            ),
            ("Memory access fault by GPU node-1 on address 0x7f00.", "gpu-fault", "address"),
            (f"{queue}_MEMORY_APERTURE_VIOLATION: The agent", "gpu-fault", "address"),
            (f"{queue}_ILLEGAL_INSTRUCTION: The agent", "gpu-fault", "instruction"),
            (f"{queue}_EXCEPTION: An HSAIL operation", "gpu-fault", "exception"),
            (f"{queue}_INVALID_ISA: The instruction", "hsa-override-or-mask", "another chip"),
            (f"{queue}_OUT_OF_RESOURCES: The runtime", "out-of-device-memory", "no memory"),
            (f"{queue}_INVALID_PACKET_FORMAT: The AQL", "gpu-fault", "queue"),
            ("Call returned HSA_STATUS_ERROR_OUT_OF_RESOURCES", "gpu-not-reached", "open the GPU"),
            ("Call returned HSA_STATUS_ERROR_INVALID_AGENT", "opencl-status", "ROCm"),
        ]:
            with self.subTest(line):
                findings = self.explain(f"{line}\n")
                self.assertEqual(list(findings), [fault])
                self.assertIn(words, findings[fault]["summary"])

    def test_other_numbers_are_not_statuses(self):
        log = """main: seed = -1, n_predict = -1
ggml_opencl: selecting device: 'gfx1031', offset -5
build error in OpenCL-1.2 example, 2024-10-11, loss -4.5
process exited with code -11
clFinish returned CL_SUCCESS
error during download: read timeout, retrying
warning: plugin registered more than once
"""
        self.assertEqual(self.explain(log), {})
        self.assertIn("no OpenCL", self.clinfer("doctor", "--explain", "-", stdin="-1.5").stdout)

    def test_only_libraries_of_opencl_are_blamed_on_it(self):
        for line, faults in [
            (f"dlerror: libamd_comgr.so.2: {NOT_FOUND}", ["icd-missing-dependency"]),
            (f"dlerror: libtinfo.so.5: {NOT_FOUND}", ["icd-missing-dependency"]),
            (f"error while dlopening the IDL: 'libq.so: {NOT_FOUND}'", ["icd-missing-dependency"]),
            (f"dlerror: /opt/rocm-3.1.0/lib/libamdocl64.so: {NOT_FOUND}", ["icd-stale-path"]),
            ("libamdocl32.so: wrong ELF class: ELFCLASS32", ["icd-unusable-file"]),
            (f"dlerror: libfoo.so.1: {NOT_FOUND}", []),
            (f"dlerror: /opt/opencl-demo/libplugin.so: {NOT_FOUND}", []),
            (f"dlerror: libcudart.so.11.0: {NOT_FOUND}; LD_LIBRARY_PATH: /opt/rocm/opencl/lib", []),
            ("libfoo.so: wrong ELF class: ELFCLASS32", []),
            (PRELOAD_NOISE, []),
        ]:
            with self.subTest(line):
                self.assertEqual(list(self.explain(line)), faults)

    def test_a_cause_absorbs_its_status(self):
        log = f"OpenCL error -11\n{MISSING_BITCODE}\n"
        findings = self.explain(log)
        self.assertEqual(alarms(findings), {"clover-missing-bitcode": "error"})
        self.assertIn("clover-missing-bitcode", findings["opencl-status"]["fix"])

    def test_every_known_message_leads_to_a_finding(self):
        table = (SOURCE / "lib" / "platform" / "causes.c").read_text()
        faults = (SOURCE / "lib" / "doctor" / "faults.c").read_text()
        ids = set(re.findall(r'^ +\{"(.*?)",', table, re.M))
        self.assertGreater(len(ids), 25)
        self.assertLessEqual(ids, set(re.findall(r'\.id = "(.*?)"', faults)))

    def test_control_characters_do_not_reach_the_terminal(self):
        log = b"\x1b]0;x\x07\x1b[2J\xc2\x9b\x08 OpenCL error -5 " + b"y" * 100000
        report = self.clinfer("doctor", "--explain", "-", stdin=log, status=1).stdout
        self.assertTrue(report.replace("\n", "").isprintable(), report)
        self.assertLessEqual(max(map(len, report.splitlines())), 80)


if __name__ == "__main__":
    main()
