"""libclinfer-cblas in programs that know nothing of it."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from harness import BUILD, TestCase, main, missing

PRELOAD = BUILD / ".libs/libclinfer-cblas.so"
REFERENCE = next(Path("/usr/lib").glob("*/blas/xblat3s"), Path("/absent/xblat3s")).parent
SYSTEM_PYTHON = "/usr/bin/python3"
NUMPY = """
import os, threading, numpy
random = numpy.random.default_rng(1)
def check(m=70, n=90, k=80):
    a, b = (random.standard_normal(shape, numpy.float32) for shape in ((m, k), (n, k)))
    exact = a.astype(numpy.float64) @ b.T.astype(numpy.float64)
    if not abs(a @ b.T - exact).max() < 1e-3:
        os._exit(9)
"""


class Preloaded(TestCase):
    def setUp(self):
        super().setUp()
        self.use_drivers("pocl")
        self.env.update(CLINFER_PLATFORM="pocl", CLINFER_VERBOSE="1", LD_PRELOAD=str(PRELOAD))

    def run_preloaded(self, *command, stdin="", **variables):
        """Its output, and for each process how many calls were offloaded and how many it made."""
        result = subprocess.run(
            command,
            input=stdin,
            env=self.environment(variables),
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=900,
        )
        self.assertEqual(result.returncode, 0, result.stderr)
        counts = re.findall(r"(\d+) of (\d+) SGEMM calls ran on the device", result.stderr)
        return result.stdout, [tuple(map(int, pair)) for pair in counts]

    def numpy(self, script, **variables):
        if subprocess.run([SYSTEM_PYTHON, "-c", "import numpy"], capture_output=True).returncode:
            missing("the system's numpy")
        return self.run_preloaded(SYSTEM_PYTHON, "-c", NUMPY + script, **variables)[1]

    def reference(self, program, data, **variables):
        """Runs a test program of the reference BLAS on SGEMM alone."""
        if not REFERENCE.exists():
            missing("libblas-test")
        others = r"(?im)^((cblas_)?s(sy\w+|tr\w+|gemmtr) +)T"
        only = re.sub(others, r"\1F", (REFERENCE / data).read_text())
        return self.run_preloaded(REFERENCE / program, stdin=only, **variables)

    def test_the_reference_test_of_sgemm(self):
        _, counts = self.reference("xblat3s", "sblat3.in", CLINFER_CBLAS_THRESHOLD=0)
        summary = (self.folder / "sblat3.out").read_text()
        self.assertRegex(summary, "SGEMM +PASSED THE TESTS OF ERROR-EXITS")
        self.assertRegex(summary, r"SGEMM +PASSED THE COMPUTATIONAL TESTS \( 17496 CALLS\)")
        # All but those with a size or an alpha of 0: five sizes, nine transposes, two alphas.
        self.assertEqual(counts[0][0], 5**3 * 9 * 2 * 3)

    def test_the_reference_cblas_which_calls_sgemm_again(self):
        output, counts = self.reference("xscblat3", "sin3", LD_LIBRARY_PATH=REFERENCE)
        self.assertEqual(len(re.findall("cblas_sgemm +PASSED", output)), 3, output)
        self.assertEqual(counts[0][0], 0)
        self.assertLess(counts[0][1], 2 * 17496 + 100)

    def test_numpy_offloads_what_is_large(self):
        self.assertEqual(self.numpy("check(); check(520, 520, 520); check(9, 2000, 600)"), [(1, 3)])

    def test_without_a_device_or_with_a_bad_setting(self):
        script, forced = "check(); check()", {"CLINFER_CBLAS_THRESHOLD": 0}
        self.assertEqual(self.numpy(script, CLINFER_PLATFORM=None, **forced), [(0, 2)])
        self.assertEqual(self.numpy(script, CLINFER_PLATFORM="nvidia", **forced), [(0, 2)])
        self.assertEqual(self.numpy(script, CLINFER_CBLAS_THRESHOLD="some"), [(0, 2)])

    def test_the_cpu_backend_does_not_come_back_through_it(self):
        policy = self.write("policy.yaml", "cpu_ops: [gemm]\n")
        counts = self.numpy("check(600, 600, 600); check(600, 600, 600)", CLINFER_POLICY=policy)
        self.assertEqual(counts, [(0, 2)])

    def test_threads_and_forks(self):
        script = """
def fork_and_check():
    if os.fork() == 0:
        check()
        raise SystemExit
    assert os.wait()[1] == 0
fork_and_check()
threads = [threading.Thread(target=lambda: [check() for _ in range(5)]) for _ in range(4)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
fork_and_check()
check()
"""
        counts = self.numpy(script, CLINFER_CBLAS_THRESHOLD=0)
        self.assertEqual(counts, [(1, 1), (0, 1), (21, 21)])

    def test_it_is_not_preloaded_into_the_probe(self):
        seen = self.folder / "seen"
        probe = self.write("probe", f'#!/bin/sh\necho "[$LD_PRELOAD]" >>"{seen}"\n')
        probe.chmod(0o755)
        self.use_private_cache()
        preload = f"libm.so.6:{PRELOAD} libdl.so.2"
        self.numpy("check()", CLINFER_CBLAS_THRESHOLD=0, CLINFER_PROBE=probe, LD_PRELOAD=preload)
        self.assertEqual(set(seen.read_text().splitlines()), {"[libm.so.6:libdl.so.2:]"})

    def test_linked_on_a_machine_without_blas(self):
        source = self.write(
            "product.c",
            r"""#include <stdio.h>
            void sgemm_();
            void xerbla_(const char *name, const int *at) { printf("%.5s %d\n", name, *at); }
            int main(void) {
                float a[] = {1, 2, 3, 4}, c[] = {1, 1, 1, 1}, one = 1;
                int two = 2, bad = 1;
                sgemm_("t", "N", &two, &two, &two, &one, a, &two, a, &bad, &one, c, &two);
                sgemm_("t", "N", &two, &two, &two, &one, a, &two, a, &two, &one, c, &two);
                printf("%g %g %g %g\n", c[0], c[1], c[2], c[3]);
            }""",
        )
        for name in ("blas.so.3", "cblas.so.3", "openblas.so.0", "flexiblas.so.3"):
            self.write(f"hidden/lib{name}", "")
        linking = [f"-L{PRELOAD.parent}", "-lclinfer-cblas", f"-Wl,-rpath-link,{PRELOAD.parent}"]
        program = self.folder / "product"
        subprocess.run(
            [shutil.which("cc"), "-std=c99", source, "-o", program, *linking], check=True
        )
        path = os.pathsep.join(map(str, (self.folder / "hidden", PRELOAD.parent)))
        self.env.update(LD_PRELOAD="", LD_LIBRARY_PATH=path)
        for threshold, platform, offloaded in ((0, "pocl", 1), (0, "cpu", 0), (512, "pocl", 0)):
            result = self.run_preloaded(
                program, CLINFER_CBLAS_THRESHOLD=threshold, CLINFER_PLATFORM=platform
            )
            self.assertEqual(result, ("SGEMM 10\n6 12 12 26\n", [(offloaded, 1)]))


if __name__ == "__main__":
    main()
