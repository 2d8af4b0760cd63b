"""`doctor -- COMMAND`, --pid and --service, on real processes and conda-forge's real loader."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from fake_drivers import AMD_APP, RUSTICL, RX_580_RUSTICL, RX_6700_XT_ROCM, MachineTestCase
from harness import CLINFER, main, missing
from machines import DoctorTestCase

# Lists the platforms through the loader that it is given, and waits for the end of its input.
LISTER = """
import ctypes, signal, sys
signal.signal(signal.SIGINT, signal.SIG_DFL)
count = ctypes.c_uint()
status = ctypes.CDLL(sys.argv[1]).clGetPlatformIDs(0, None, ctypes.byref(count))
print(f"clGetPlatformIDs returned {status}", flush=True)
sys.stdin.read()
"""


def lister(loader="libOpenCL.so.1"):
    return [sys.executable, "-c", LISTER, str(loader)]


class ProgramCase(MachineTestCase, DoctorTestCase):
    def setUp(self):
        super().setUp()
        self.replace_library("libclblast.so.1")
        self.add_card()

    def add_card(self):
        self.add_driver(AMD_APP, RX_6700_XT_ROCM)

    def examine(self, *arguments, **options):
        """The leading finding, and what is told of the program."""
        result = self.clinfer("doctor", "--json", *arguments, status=None, **options)
        self.assertIn(result.returncode, (0, 1), result.stderr)
        self.assertNotIn("hunter2", result.stdout)
        report = json.loads(result.stdout)
        findings = [item for item in report["findings"] if item["id"] != "clblast-unusable"]
        facts = [
            fact["text"] for fact in report["facts"] if fact["topic"] in ("Program", "Unknown")
        ]
        return findings[0], "\n".join(facts)

    def start(self, command, **variables):
        env = self.environment({"HF_TOKEN": "hunter2", **variables})
        process = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.addCleanup(process.communicate)
        process.stdout.readline()
        return process.pid

    def add_systemctl(self, **properties):
        text = "".join(f"{key}={value}\n" for key, value in properties.items())
        script = self.write("bin/systemctl", f"#!/bin/sh\ncat {self.write('unit', text)}\n")
        script.chmod(0o755)
        self.env["PATH"] = f"{script.parent}:{self.env['PATH']}"


class Commands(ProgramCase):
    def test_a_program_that_gets_what_the_shell_does(self):
        finding, facts = self.examine("--", *lister())
        self.assertEqual((finding["id"], finding["severity"]), ("program-requirement", "info"))
        self.assertIn(f"looks in {self.vendors}, and finds fake0.icd", facts)
        self.assertIn(str(self.drivers[0].library), facts)

    def test_a_wrapper_that_sets_a_variable(self):
        wrapper = ["sh", "-c", 'OCL_ICD_VENDORS=/absent HF_TOKEN=hunter2 "$@"; true', "sh"]
        saved = self.folder / "saved.json"
        finding, facts = self.examine("--save", saved, "--", *wrapper, *lister())
        self.assertEqual((finding["id"], finding["certainty"]), ("loader-env-misuse", "certain"))
        self.assertIn(f"has OCL_ICD_VENDORS=/absent; this shell has {self.vendors}", facts)
        self.assertNotIn("hunter2", saved.read_text())
        self.assertEqual(self.examine("--from", saved)[0]["summary"], finding["summary"])

    def test_its_output_is_shown_and_read(self):
        words = "Memory access fault by GPU node-1"
        result = self.clinfer("doctor", "--", "sh", "-c", f"echo {words}; kill -9 $$", status=1)
        self.assertIn(words, result.stderr)
        self.assertIn("[program-without-opencl]", result.stdout)
        self.assertIn("Diagnosis: gpu-fault (certain)", result.stdout)

    def test_it_stops_at_a_platform_without_a_device(self):
        self.add_driver(RUSTICL)
        wrapper = ["sh", "-c", '"$@"; echo clGetDeviceIDs failed: -1', "sh"]
        finding, _ = self.examine("--", *wrapper, *lister())
        self.assertEqual((finding["id"], finding["certainty"]), ("empty-platform", "likely"))

    def test_ctrl_c_ends_only_the_program(self):
        with subprocess.Popen(
            [CLINFER, "doctor", "--", *lister()],
            env=self.environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as doctor:
            doctor.stderr.readline()
            os.killpg(doctor.pid, signal.SIGINT)
            self.assertIn(b"drivers loaded: /", doctor.stdout.read())

    def test_bad_usage(self):
        self.add_systemctl(LoadState="not-found")
        for arguments, words in [
            (["--"], "a command must follow"),
            (["--pid", 1, "--", "true"], "only one of"),
            (["--from", "-", "--service", "x"], "only one of"),
            (["--", "/absent/program"], "cannot be started"),
            (["--pid", 2**31 - 1], "there is none"),
            (["--service", "absent"], "no such unit"),
        ]:
            self.assertIn(words, self.clinfer("doctor", *arguments, status=2).stderr)

    def test_the_runtime_of_amds_npu_is_not_started(self):
        npu = self.add_driver({**AMD_APP, "name": "Xilinx"}, listing="abort")
        npu.icd.write_text(
            f"{shutil.copy(npu.library, npu.library.with_name('libxilinxopencl.so'))}\n"
        )
        self.assertNotIn("could not list", self.clinfer("devices").stderr)
        self.assertEqual(npu.events("abort"), [])
        self.assertEqual(self.findings()["xilinx-platform"]["severity"], "info")


class Services(ProgramCase):
    def add_card(self):
        self.env["RUSTICL_ENABLE"] = "radeonsi"
        self.add_driver(RUSTICL, RX_580_RUSTICL)

    def test_a_process_without_the_shells_variable(self):
        process = self.start(lister(), RUSTICL_ENABLE=None)
        finding, facts = self.examine("--pid", process)
        self.assertEqual((finding["id"], finding["severity"]), ("rusticl-not-enabled", "error"))
        self.assertIn("lacks this shell's RUSTICL_ENABLE=radeonsi", facts)
        self.add_systemctl(LoadState="loaded", MainPID=process)
        fix = self.examine("--service", "boinc-client")[0]["fix"]
        self.assertRegex(
            fix, "(?s)Environment=RUSTICL_ENABLE=radeonsi.*systemctl edit boinc-client"
        )

    def test_a_unit_that_is_not_running(self):
        variables = '"KEY=hunter2 RUSTICL_X=hunter2" RUSTICL_ENABLE=radeonsi'
        self.add_systemctl(
            LoadState="loaded", MainPID=0, PrivateDevices="yes", Environment=variables
        )
        finding, facts = self.examine("--service", "jellyfin")
        self.assertEqual((finding["id"], finding["severity"]), ("service-confinement", "error"))
        self.assertIn("PrivateDevices=no", finding["fix"])
        self.assertRegex(facts, "(?s)has RUSTICL_ENABLE=radeonsi.*not running")


class Conda(ProgramCase):
    @classmethod
    def setUpClass(cls):
        if not shutil.which("micromamba"):
            missing("micromamba")
        folder = tempfile.TemporaryDirectory(prefix="clinfer-conda-")
        cls.addClassCleanup(folder.cleanup)
        cls.prefix = Path(folder.name) / "env"
        create = ["micromamba", "create", "-qy", "--no-deps", "-c", "conda-forge", "-p", cls.prefix]
        subprocess.run([*create, "ocl-icd"], check=True)

    def test_its_loader_reads_only_its_own_folder(self):
        command = lister(self.prefix / "lib/libOpenCL.so.1")
        process = self.start(command, OCL_ICD_VENDORS=None)
        for arguments in ["--pid", process], ["--", "env", "-u", "OCL_ICD_VENDORS", *command]:
            finding, facts = self.examine(*arguments)
            self.assertEqual(finding["id"], "private-vendor-directory")
            self.assertIn(f"-p {self.prefix} -c conda-forge ocl-icd-system", finding["fix"])
            self.assertIn(f"uses the loader {self.prefix}/lib/libOpenCL.so.1", facts)
            self.assertIn(f"looks in {self.prefix}/etc/OpenCL/vendors, and finds none", facts)
        # The variable that it offers cures it.
        self.assertIn(f"export OCL_ICD_VENDORS={self.vendors}", finding["fix"])
        self.assertEqual(self.examine("--", *command)[0]["id"], "program-requirement")


if __name__ == "__main__":
    main()
