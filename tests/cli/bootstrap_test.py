"""What bootstrap asks of apt. Every program that it would run is replaced by a recorder."""

import shutil
import subprocess
import unittest
from pathlib import Path

from harness import SOURCE, TestCase, main

STAND_INS = {
    "sudo": 'exec "$@"',
    "dpkg-query": 'case " $ABSENT " in *" $4 "*) exit 1 ;; *) echo installed ;; esac',
    "apt-get": 'case "$*" in *" $CONFLICTING") exit 100 ;; esac',
    "autoreconf": "",
    "make": 'case "$*" in *" $FAILING") exit 2 ;; esac',
}


@unittest.skipUnless(Path("/etc/debian_version").exists(), "not Debian or Ubuntu")
class Bootstrap(TestCase):
    def setUp(self):
        super().setUp()
        self.script = shutil.copy(SOURCE / "bootstrap", self.folder)
        programs = {f"bin/{name}": body for name, body in STAND_INS.items()}
        for name, body in {**programs, "configure": "", "build/clinfer": ""}.items():
            record = 'echo "${0##*/} $*" >> "$CALLS"'
            self.write(name, f"#!/bin/sh\n{record}\n{body}\n").chmod(0o755)
        self.env["PATH"] = f"{self.folder}/bin:{self.env['PATH']}"
        self.env["OCL_ICD_VENDORS"] = str(self.folder)

    def bootstrap(self, *arguments, status=0, **variables):
        calls = self.write("calls", "")
        env = self.environment({"CALLS": calls, **variables})
        result = subprocess.run([self.script, *arguments], env=env, capture_output=True, text=True)
        self.assertEqual(result.returncode, status, result.stderr)
        self.said, self.calls = result.stderr, calls.read_text().splitlines()
        installs = [call for call in self.calls if call.startswith("apt-get") and "install" in call]
        return [call.partition("--no-remove ")[2] for call in installs]

    def test_the_demo_installs_only_what_it_needs(self):
        absent = "libyaml-dev libcurl4-openssl-dev libcmocka-dev pocl-opencl-icd mesa-opencl-icd"
        self.assertEqual(self.bootstrap("demo", "-t", "1", ABSENT=absent), ["libyaml-dev"])
        self.assertIn("installing libyaml-dev", self.said)
        self.assertRegex(self.calls[-1], "^clinfer run -m hf:.* -p .* -t 1$")

    def test_nothing_is_asked_of_apt_when_nothing_is_missing(self):
        self.bootstrap("deps")
        self.assertEqual({call.split()[0] for call in self.calls}, {"dpkg-query"})

    def test_a_driver_that_would_displace_another_is_left_out(self):
        absent = "mesa-opencl-icd oclgrind"
        installs = self.bootstrap("deps", ABSENT=absent, CONFLICTING="mesa-opencl-icd")
        self.assertEqual(installs, absent.split())
        self.assertIn("without mesa", self.said)

    def test_failures_are_not_hidden(self):
        self.bootstrap("demo", status=1, ABSENT="libyaml-dev", CONFLICTING="libyaml-dev")
        self.bootstrap("check", status=1, FAILING="check")
        self.assertRegex(self.calls[-1], " check-models$")
        self.bootstrap("check", status=1, FAILING="check-models")
        self.bootstrap("chek", status=2)


if __name__ == "__main__":
    main()
