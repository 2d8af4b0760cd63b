"""What script tests share: `from harness import TestCase, main`."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TOP_BUILDDIR", SOURCE / "build"))
CLINFER = os.environ.get("CLINFER", str(BUILD / "clinfer"))
DEMO_MODEL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
SKIP_STATUS = 77

# For each real driver that runs without a GPU: its .icd file, and what makes it show a device.
DRIVERS = {
    "pocl": ("pocl.icd", {}),
    "rusticl": ("rusticl.icd", {"RUSTICL_ENABLE": "llvmpipe"}),
    "clover": ("mesa.icd", {"LP_CL": "1"}),
}
VENDORS = Path("/etc/OpenCL/vendors")
USER_SETTINGS = (
    "CLINFER_",
    "GGML_",
    "OCL_ICD_",
    "OPENCL_VENDOR_",
    "RUSTICL_",
    "NO_COLOR",
    "LLAMA_",
)


def missing(what):
    """Skip for lack of `what`, except in CI, where everything must be there."""
    if os.environ.get("CI") == "true":
        raise AssertionError(f"{what} is required in CI")
    raise unittest.SkipTest(f"{what} is not installed")


def built_with(option):
    """Whether configure found an optional dependency, such as "CURL"."""
    return f"#define HAVE_{option} 1" in (BUILD / "config.h").read_text()


class TestCase(unittest.TestCase):
    """Each test gets a folder (`self.folder`) and an environment (`self.env`) free of the user's
    settings. The cache is the one all tests share, unless the test calls `use_private_cache`."""

    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="clinfer-test-")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(USER_SETTINGS)}
        self.env["XDG_CONFIG_HOME"] = str(self.folder / "config")
        self.env["OLLAMA_MODELS"] = str(self.folder / "ollama")
        self.env.setdefault("XDG_CACHE_HOME", str(BUILD / "build-tests" / "cache"))
        self.env.setdefault("POCL_CACHE_DIR", str(BUILD / "build-tests" / "pocl"))

    def use_private_cache(self):
        self.env["XDG_CACHE_HOME"] = str(self.folder / "cache")
        return self.folder / "cache" / "clinfer"

    def use_drivers(self, *names):
        """Register exactly these DRIVERS; with no names, the machine has no OpenCL platform."""
        vendors = Path(tempfile.mkdtemp(prefix="vendors-", dir=self.folder))
        for name in names:
            icd, variables = DRIVERS[name]
            if not (VENDORS / icd).exists():
                missing(name)
            (vendors / icd).write_bytes((VENDORS / icd).read_bytes())
            self.env.update(variables)
        self.env["OCL_ICD_VENDORS"] = str(vendors)
        return vendors

    def require_clover_device(self):
        listing = subprocess.check_output(["clinfo", "-l"], env=self.environment(), text=True)
        if not re.search(r"Clover\n.*Device", listing):
            missing("a Clover that runs on the CPU, as Debian 12's does,")

    def use_decimal_comma(self):
        """Select a locale that writes 0,5. It is made here, since few machines have one."""
        plain, made = Path("/usr/lib/locale/C.utf8"), self.folder / "locales" / "de_DE.UTF-8"
        if not plain.exists():
            missing("glibc's C.UTF-8 locale")
        numeric = shutil.copytree(plain, made) / "LC_NUMERIC"
        numeric.write_bytes(numeric.read_bytes().replace(b".\0", b",\0"))
        self.env.update(LOCPATH=str(made.parent), LC_ALL=made.name)
        self.assertEqual(subprocess.check_output(["locale", "decimal_point"], env=self.env), b",\n")

    def write(self, name, content):
        """Create a file in the test's folder from text or bytes, and return its path."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def environment(self, changes=None):
        """`self.env` with `changes`, in which None removes a variable."""
        merged = {**self.env, **(changes or {})}
        return {name: str(value) for name, value in merged.items() if value is not None}

    def clinfer(self, *arguments, status=0, env=None, stdin=b"", timeout=900):
        """Run clinfer and check its exit status (unless None). stdout and stderr are text."""
        result = subprocess.run(
            [CLINFER, *(a if isinstance(a, bytes) else str(a) for a in arguments)],
            env=self.environment(env),
            input=stdin.encode() if isinstance(stdin, str) else stdin,
            capture_output=True,
            timeout=timeout,
            check=False,
        )
        result.stdout = result.stdout.decode(errors="surrogateescape")
        result.stderr = result.stderr.decode(errors="surrogateescape")
        if status is not None:
            self.assertEqual(result.returncode, status, f"{arguments}\n{result.stderr}")
        return result

    def clinfer_json(self, *arguments, **options):
        return json.loads(self.clinfer(*arguments, "--json", **options).stdout)


def main():
    """Run the script's tests and exit as automake expects."""
    # A background job inherits an ignored SIGINT, and the programs under test would too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    result = unittest.main(exit=False, verbosity=2).result
    if not result.wasSuccessful():
        sys.exit(1)
    sys.exit(SKIP_STATUS if len(result.skipped) >= result.testsRun else 0)
