"""`clinfer devices`: what it lists, what it chooses, and where it takes its orders from."""

import re
import shutil
import subprocess
import sys

from fake_drivers import (
    AMD_APP,
    CLOVER,
    LIBRARIES,
    MISSING_BITCODE,
    RUSTICL,
    RX_580_RUSTICL,
    RX_6700_XT_CLOVER,
    RX_6700_XT_ROCM,
    RX_6700_XT_RUSTICL,
    MachineTestCase,
)
from harness import BUILD, SOURCE, main, missing


class DevicesTestCase(MachineTestCase):
    def devices(self, *arguments, **options):
        return self.clinfer_json("devices", *arguments, **options)

    def selected(self, *arguments, **options):
        return self.devices(*arguments, **options)["selected"]["platform"]

    def platform_ids(self, **env):
        return [platform["id"] for platform in self.devices(env=env)["platforms"]]


class AgreementWithClinfo(DevicesTestCase):
    def clinfo(self, env):
        """[(platform's values, [each device's values])], in clinfo's order."""
        if not shutil.which("clinfo"):
            missing("clinfo")
        raw = subprocess.check_output(
            ["clinfo", "--raw"], env=self.environment(env), text=True, stderr=subprocess.DEVNULL
        )
        details, listed = [], []
        for place, name, value in re.findall(r"^(?:\[\S+/(\S+)\])? +(CL_\w+) *(.*)$", raw, re.M):
            if name == "CL_PLATFORM_NAME":
                (listed if place else details).append([] if place else {})
            if name == "CL_DEVICE_NAME":
                listed[-1].append({})
            if place != "*" and not name.startswith("CL_ICDL"):
                (listed[-1][-1] if place else details[-1])[name] = value.strip()
        return list(zip(details, listed))

    def compare(self, count, **env):
        ours, theirs = self.devices(env=env)["platforms"], self.clinfo(env)
        self.assertEqual((len(ours), len(theirs)), (count, count))
        for platform, (facts, devices) in zip(ours, theirs):
            for key in ("name", "vendor", "version"):
                self.assertEqual(platform[key], facts["CL_PLATFORM_" + key.upper()])
            self.assertEqual(len(platform["devices"]), len(devices))
            for device, facts in zip(platform["devices"], devices):
                self.assertEqual(device["name"], facts["CL_DEVICE_NAME"])
                self.assertEqual(device["driver_version"], facts["CL_DRIVER_VERSION"])
                self.assertIn(device["type"].upper(), facts["CL_DEVICE_TYPE"])
                for key, name in {
                    "compute_units": "CL_DEVICE_MAX_COMPUTE_UNITS",
                    "memory": "CL_DEVICE_GLOBAL_MEM_SIZE",
                    "max_allocation": "CL_DEVICE_MAX_MEM_ALLOC_SIZE",
                }.items():
                    self.assertEqual(device[key], int(facts[name]), key)

    def setUp(self):
        super().setUp()
        self.env["POCL_MEMORY_LIMIT"] = "1"  # or its size follows the machine's free memory

    def test_real_drivers(self):
        self.use_drivers("pocl", "rusticl", "clover")
        self.compare(3)
        self.compare(3, LP_CL=None, RUSTICL_ENABLE=None, POCL_DEVICES="basic basic")

    def test_the_loaders_order_and_variables(self):
        self.add_driver(RUSTICL, RX_580_RUSTICL)
        one = self.add_driver(AMD_APP, RX_6700_XT_ROCM)
        self.add_driver(CLOVER, RX_6700_XT_CLOVER, RX_6700_XT_CLOVER)
        (self.vendors / "ignored.txt").write_text(f"{one.library}\n")
        (self.vendors / "stray.icd").write_bytes(f"{one.library}\r\n".encode())
        self.compare(3)
        self.compare(3, OCL_ICD_PLATFORM_SORT="none")
        self.compare(3, OCL_ICD_VENDORS="", OPENCL_VENDOR_PATH=self.vendors)
        self.compare(1, OCL_ICD_VENDORS=one.icd)
        self.compare(1, OCL_ICD_VENDORS=one.icd.name, OPENCL_VENDOR_PATH=self.vendors)
        self.compare(1, OCL_ICD_VENDORS=one.library)


class KhronosLoader(DevicesTestCase):
    """No distribution here packs that loader, so a library holding its texts stands in."""

    def use_loader(self, *texts):
        names = "\0".join(["", "OCL_ICD_FILENAMES", "OCL_ICD_VENDORS", *texts, ""])
        image = (LIBRARIES / "fake_clblast.so").read_bytes() + names.encode()
        self.replace_library("libOpenCL.so.1", self.write("loader", image))

    def test_filenames_come_first_and_duplicates_go(self):
        clover = self.add_driver(CLOVER)
        self.add_driver(AMD_APP, RX_6700_XT_ROCM)
        self.use_loader("%s/%s")
        names = f"libpocl.so.2:{clover.library}"
        self.assertEqual(self.platform_ids(OCL_ICD_FILENAMES=names), ["pocl", "clover", "amd-app"])
        self.assertEqual(self.selected(env={"OCL_ICD_FILENAMES": names}), "amd-app")
        self.assertEqual(self.platform_ids(OCL_ICD_VENDORS=clover.icd), [])
        self.assertEqual(self.platform_ids(OCL_ICD_VENDORS="", OPENCL_VENDOR_PATH=self.vendors), [])

    def test_the_directory_built_into_the_loader(self):
        driver = self.add_driver(AMD_APP)
        built_in = self.write("conda/etc/OpenCL/vendors/amd.icd", str(driver.library)).parent
        self.use_loader(f"{built_in}/")
        self.assertEqual(self.platform_ids(OCL_ICD_VENDORS=None), ["amd-app"])
        self.assertEqual(self.platform_ids(OCL_ICD_VENDORS=f"{self.vendors}/"), ["amd-app"])
        self.assertEqual(self.platform_ids(), [])  # as CUDA's, it adds no slash


class Choosing(DevicesTestCase):
    def test_a_name_that_is_cut_shows_it(self):
        self.add_driver(AMD_APP, *({**RX_6700_XT_ROCM, "device": "x" * n} for n in (255, 256)))
        names = [device["name"] for device in self.devices()["platforms"][0]["devices"]]
        self.assertEqual(names, ["x" * 255, "x" * 252 + "..."])

    def test_rx_6700_xt(self):
        self.add_pci_gpu("0000:03:00.0", 0x1002, 0x73DF)
        self.add_driver(CLOVER, RX_6700_XT_CLOVER, compiler="fail", message=MISSING_BITCODE)
        self.add_driver(RUSTICL, RX_6700_XT_RUSTICL)
        amd = self.add_driver(AMD_APP, RX_6700_XT_ROCM, chatter="Hello from the driver")
        text = self.clinfer("devices")
        self.assertIn("RUSTICL_ENABLE=radeonsi", text.stderr)
        self.assertNotIn("Hello", text.stdout + text.stderr)
        self.assertRegex(text.stdout, r"\* Device 0: gfx1031, AMD Radeon RX 6700 XT\n.*ROCm")
        found = {p["id"]: p["devices"][0] for p in self.devices()["platforms"]}
        for device in found.values():
            self.assertEqual((device["gfx"], device["pci_address"]), ("gfx1031", "0000:03:00.0"))
        self.assertFalse(found["clover"]["usable"])
        self.assertIn(MISSING_BITCODE, found["clover"]["reason"])
        self.assertIn("this card is used through amd-app", found["rusticl"]["reason"])
        self.assertEqual([name for name in found if found[name]["selected"]], ["amd-app"])
        amd.icd.unlink()
        self.assertEqual(self.selected(), "rusticl")

    def test_rusticl_is_enabled_only_when_it_should_be(self):
        self.add_pci_gpu("0000:00:02.0", 0x8086, 0x5917)
        self.assertNotIn("RUSTICL", self.clinfer("devices").stderr)
        self.add_driver({**RUSTICL, "gallium": "iris"}, RX_580_RUSTICL)
        self.assertIn("RUSTICL_ENABLE=iris ", self.clinfer("devices").stderr)
        self.assertEqual(self.selected(env={"RUSTICL_ENABLE": ""}), "cpu")
        policy = self.write("policy.yaml", "env: {RUSTICL_ENABLE: nouveau}")
        self.assertEqual(self.selected("--policy", policy), "cpu")
        self.assertEqual(
            self.selected("--policy", policy, env={"RUSTICL_ENABLE": "iris"}), "rusticl"
        )

    def test_empty_rusticl_names_its_variable(self):
        self.use_drivers("rusticl")
        result = self.clinfer(
            "devices", "--platform", "rusticl", env={"RUSTICL_ENABLE": None}, status=3
        )
        self.assertIn("RUSTICL_ENABLE", result.stderr)

    def test_a_cpu_device_needs_asking_for(self):
        self.use_drivers("pocl")
        self.assertEqual(self.selected(), "cpu")
        self.assertEqual(self.selected(env={"CLINFER_PLATFORM": "PoCL"}), "pocl")
        self.assertEqual(self.selected(env={"CLINFER_DEVICE": "0"}), "pocl")
        self.assertEqual(self.selected(env={"GGML_OPENCL_PLATFORM": "Portable"}), "pocl")
        self.assertEqual(self.selected(env={"GGML_OPENCL_DEVICE": "0"}), "pocl")
        self.assertIsNone(self.selected("--device", "1", status=3))

    def test_a_driver_that_needs_the_loaders_table(self):
        self.add_driver(AMD_APP, RX_6700_XT_ROCM, loader_managed=1)
        self.add_driver(CLOVER, listing="crash")
        self.assertEqual(self.selected(), "amd-app")

    def test_broken_registrations_are_listed(self):
        for name, content in {"gone": "/opt/gone.so\n", "empty": "", "other": "libm.so.6"}.items():
            (self.vendors / f"{name}.icd").write_text(content)
        problems = " ".join(driver["problem"] for driver in self.devices()["failed_drivers"])
        for cause in ("cannot open shared object", "names no library", "not an OpenCL driver"):
            self.assertIn(cause, problems)

    def test_without_the_probe_program(self):
        self.use_drivers("pocl")
        selected = self.devices(env={"CLINFER_PROBE": self.folder / "gone"})["selected"]
        self.assertEqual(selected["platform"], "cpu")
        self.assertIn("probe program", selected["reason"])

    def test_a_drivers_text_stays_text(self):
        self.add_driver(AMD_APP, {**RX_6700_XT_ROCM, "device": '\x1b[2J"%s'})
        self.assertNotIn("\x1b", self.clinfer("devices").stdout)
        self.assertEqual(self.devices()["selected"]["device"], '\x1b[2J"%s')


class Library(DevicesTestCase):
    def test_it_is_silent_and_leaves_the_environment_alone_unless_asked(self):
        self.add_pci_gpu("0000:07:00.0", 0x1002, 0x67DF)
        self.add_driver(RUSTICL, RX_580_RUSTICL)
        program = """if True:
            import ctypes, sys
            clinfer, devices = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p()
            clinfer.clinfer_devices_selection.restype = ctypes.POINTER(ctypes.c_char_p)
            for _ in range(2):
                assert clinfer.clinfer_devices_list(None, ctypes.byref(devices), None) == 0
                print(clinfer.clinfer_devices_selection(devices)[0].decode())
                assert clinfer.clinfer_environment_apply(None, None) == 0
        """
        for verbose in (None, "1"):
            result = subprocess.run(
                [sys.executable, "-c", program, BUILD / ".libs" / "libclinfer.so"],
                env=self.environment({"CLINFER_VERBOSE": verbose}),
                capture_output=True,
                text=True,
                check=True,
            )
            self.assertEqual(result.stdout.split(), ["cpu", "rusticl"])
            self.assertRegex(result.stderr, "the best GPU" if verbose else "^$")


class PolicyFiles(DevicesTestCase):
    def test_the_first_that_exists(self):
        home = self.write("home/.config/clinfer/policy.yaml", "")
        config = self.write("config/clinfer/policy.yaml", "")
        variable, flag = self.write("variable.yaml", ""), self.write("flag.yaml", "")
        env = {"HOME": self.folder / "home", "CLINFER_POLICY": variable}
        self.assertEqual(self.devices("--policy", flag, env=env)["policy"], str(flag))
        self.assertEqual(self.devices(env=env)["policy"], str(variable))
        del env["CLINFER_POLICY"]
        self.assertEqual(self.devices(env=env)["policy"], str(config))
        self.assertEqual(self.devices(env={**env, "XDG_CONFIG_HOME": "."})["policy"], str(home))

    def test_the_example(self):
        self.add_driver(AMD_APP, RX_6700_XT_ROCM)
        clover = self.add_driver(CLOVER, RX_6700_XT_CLOVER)
        example = SOURCE / "doc" / "policy.yaml"
        self.assertEqual(self.selected("--policy", example), "amd-app")
        everything = re.sub(r"(?m)^#(?= *-| *\w+:)", "", example.read_text())
        self.assertIn("\ncpu_ops:", everything)
        self.assertEqual(self.selected("--policy", self.write("all.yaml", everything)), "amd-app")
        self.assertEqual(clover.events("compile"), [])

    def test_bad_files_and_values(self):
        for arguments, cause in [
            (["--policy", self.folder / "gone.yaml"], "gone.yaml: No such file"),
            (["--policy", self.write("big.yaml", "#" * (2**20 + 1))], "larger than the limit"),
            (["--policy", "/dev/zero"], "larger than the limit"),
            (["--policy", self.write("op.yaml", "\ncpu_ops: atention")], "op.yaml:2: unknown op"),
            (["--memory-limit", "4"], "with a unit"),
            (["--kernels", "fast"], "auto, portable, dot or matrix"),
            (["-ts", "0,0"], "not all zero"),
            (["-ngl", "many"], "number of layers"),
        ]:
            self.assertIn(cause, self.clinfer("devices", *arguments, status=2).stderr)


main()
