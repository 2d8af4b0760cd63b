"""A broken driver costs speed, not the answer."""

from answers import LONG_PROMPT, AnswerTestCase
from fake_drivers import (
    AMD_APP,
    CLOVER,
    LIBRARIES,
    MISSING_BITCODE,
    RUSTICL,
    RX_6700_XT_CLOVER,
    RX_6700_XT_ROCM,
    RX_6700_XT_RUSTICL,
)
from harness import main

IMPATIENT = {"CLINFER_PROBE_TIMEOUT": "2"}
LAST_WORDS = "LLVM ERROR: Cannot select"
CAUSES = {"crash": "SIGSEGV", "abort": LAST_WORDS, "exit": "status 1", "fail": LAST_WORDS}


class RealDrivers(AnswerTestCase):
    def test_every_build_fails_on_pocl(self):
        self.use_drivers("pocl")
        env = {"POCL_EXTRA_BUILD_FLAGS": "-Dkernel=@ -D__kernel=@"}
        report = self.assert_falls_back(
            "--platform", "pocl", says=["CPU", "(pocl)", "build failed"], env=env
        )
        self.assertEqual((report["platform"], report["device_ops"]), ("cpu", 0))
        self.assert_on_device("pocl", "--platform", "pocl")

    def test_clover_aborts_in_its_compiler(self):
        self.use_drivers("clover")
        self.require_clover_device()
        self.assert_falls_back("--platform", "clover", says=["CPU", "(clover)", "SIGABRT"])

    def test_no_driver(self):
        self.assert_falls_back(says=["CPU", "no OpenCL driver is installed"])
        self.clinfer(*self.command("--platform", "pocl"), status=3)

    def test_no_loader(self):
        self.use_drivers("pocl")
        self.replace_library("libOpenCL.so.1")
        self.assert_falls_back(says=["CPU", "no OpenCL loader is installed"])

    def test_a_gpu_that_no_driver_reaches(self):
        self.use_drivers("pocl")
        self.assertEqual(self.answer(says=["using the CPU"])["fallbacks"], [])
        self.add_pci_gpu("0000:03:00.0", 0x1002, 0x67DF)
        self.assert_falls_back(says=["CPU", "reaches the GPU at 0000:03:00.0"])


class Listing(AnswerTestCase):
    def test_it_dies(self):
        driver = self.add_driver(AMD_APP, RX_6700_XT_ROCM)
        for how in ("crash", "abort", "exit"):
            driver.configure(listing=how, message=LAST_WORDS)
            self.assert_falls_back(says=["libamdocl64.so", CAUSES[how]])
        self.assert_falls_back("--platform", "amd-app", says=["libamdocl64.so", CAUSES[how]])

    def test_it_dies_and_leaves_a_helper(self):
        self.add_driver(AMD_APP, RX_6700_XT_ROCM, listing="crash", helper=1)
        self.assert_falls_back(says=["libamdocl64.so", "SIGSEGV"])

    def test_it_hangs_once(self):
        for how in ("hang", "spin"):
            driver = self.add_driver(AMD_APP, RX_6700_XT_ROCM, listing=how)
            self.assert_falls_back(says=["libamdocl64.so", "hung"], env=IMPATIENT)
            self.assertEqual(len(driver.events(how)), 1)
            driver.icd.unlink()

    def test_a_healthy_driver_beside_them_is_used_with_clblast(self):
        self.prompt = LONG_PROMPT
        self.add_driver(AMD_APP, RX_6700_XT_ROCM, listing="crash")
        self.add_driver(CLOVER, RX_6700_XT_CLOVER, listing="abort")
        hanging = self.add_driver(AMD_APP, RX_6700_XT_ROCM, listing="fail")
        (self.vendors / "pocl.icd").write_text("libpocl.so.2\n")
        arguments = ["pocl", "--platform", "pocl", "--no-cpu-fallback"]
        report = self.assert_on_device(*arguments, says=["SIGSEGV", "SIGABRT"])
        self.assertGreater(report["clblast_calls"], 0)
        hanging.configure(listing="hang")
        self.assert_on_device(*arguments, says=["hung"], env={"CLINFER_PROBE_TIMEOUT": "5"})


class Compiling(AnswerTestCase):
    def setUp(self):
        super().setUp()
        self.driver = self.add_driver(AMD_APP, RX_6700_XT_ROCM)

    def test_no_context(self):
        for step in ("context", "main_context"):
            self.driver.configure(**{step: "fail"})
            self.assert_falls_back(says=["(amd-app)", "CL_DEVICE_NOT_AVAILABLE"])

    def test_every_kernel_fails_or_aborts(self):
        for spared in ({}, {"except": "selftest"}):
            for how in ("fail", "abort"):
                self.driver.configure(compiler=how, message=LAST_WORDS, **spared)
                report = self.assert_falls_back(says=["(amd-app)", CAUSES[how]])
                self.assertEqual(report["device_ops"], 0)

    def test_every_kernel_hangs(self):
        self.driver.configure(compiler="hang")
        self.assert_falls_back(says=["(amd-app)", "hung"], env=IMPATIENT)
        self.assertEqual(len(self.driver.events("hang")), 1)

    def test_every_kernel_but_the_self_test_hangs(self):
        self.driver.configure(compiler="hang", **{"except": "selftest"})
        self.clinfer("devices")
        self.assert_falls_back(says=["(amd-app)", "hung"], env=IMPATIENT)
        self.assertEqual(len(self.driver.events("hang")), 2)

    def test_one_kernel_fails_and_is_repaired(self):
        # Passes are cached from the first round, so the short limit meets only the hang.
        for how, cause in {"fail": LAST_WORDS, "abort": "SIGABRT", "hang": "hung"}.items():
            self.driver.configure(compiler=how, only="void attention", message=LAST_WORDS)
            env = IMPATIENT if how == "hang" else None
            report = self.assert_falls_back(says=["attention", "(amd-app)", cause], env=env)
            self.assertGreater(report["device_ops"], report["cpu_ops"])
            self.assertGreater(report["cpu_ops"], 0)
        self.assertEqual(len(self.driver.events("hang")), 1)
        self.driver.configure()
        self.assert_on_device("amd-app")
        self.assertNotIn("main", self.driver.events("compile"))

    def test_wrong_numbers_from_every_kernel(self):
        for spared in ({}, {"except": "selftest"}):
            self.driver.configure(wrong=1, **spared)
            self.assertEqual(self.assert_falls_back(says=["(amd-app)", "wrong"])["device_ops"], 0)

    def test_wrong_numbers_from_one_kernel(self):
        self.driver.configure(wrong=1, only="attention")
        report = self.assert_falls_back(says=["attention", "(amd-app)", "wrong"])
        self.assertGreater(report["device_ops"], 0)

    def test_the_rx_6700_xt(self):
        self.add_pci_gpu("0000:03:00.0", 0x1002, 0x73DF)
        self.add_driver(CLOVER, RX_6700_XT_CLOVER, compiler="fail", message=MISSING_BITCODE)
        self.add_driver(RUSTICL, RX_6700_XT_RUSTICL)
        self.assert_on_device("amd-app", env={"GGML_OPENCL_PLATFORM": "Clover"}, says=["gfx1031-"])
        self.driver.icd.unlink()
        self.assert_on_device("rusticl", says=["RUSTICL_ENABLE=radeonsi"])


class Running(AnswerTestCase):
    def test_clblast(self):
        self.use_drivers("pocl")
        self.prompt = LONG_PROMPT
        fake = LIBRARIES / "fake_clblast.so"
        for library, how, cause in [
            (None, None, "cannot be loaded"),
            (fake, "fail", "CLBlastInvalidLocalMemUsage"),
            (fake, "abort", "SIGABRT"),
            (fake, "wrong", "wrong"),
        ]:
            self.replace_library("libclblast.so.1", library)
            report = self.assert_falls_back(
                "--platform", "pocl", says=["CLBlast", "(pocl)", cause], env={"FAKE_CLBLAST": how}
            )
            self.assertEqual((report["clblast_calls"], report["cpu_ops"]), (0, 0))

    def test_refused_allocations_and_errors_in_mid_answer(self):
        driver = self.add_driver(AMD_APP, RX_6700_XT_ROCM)
        launches = self.assert_on_device("amd-app")["launches"]
        peak = int(driver.events("peak")[-1])

        says = ["(amd-app)", "CL_MEM_OBJECT_ALLOCATION_FAILURE"]
        driver.configure(real_memory=peak * 3 // 4)
        report = self.assert_falls_back(says=says)
        self.assertGreater(min(report["device_ops"], report["cpu_ops"]), 0)
        driver.configure(real_memory=0)
        self.assertEqual(self.assert_falls_back(says=says)["device_ops"], 0)

        driver.configure(launches=launches // 2)
        report = self.assert_falls_back(says=["(amd-app)", "CL_OUT_OF_RESOURCES"])
        self.assertGreater(min(report["device_ops"], report["cpu_ops"]), 0)


main()
