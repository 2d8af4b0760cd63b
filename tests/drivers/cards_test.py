"""Which card a driver's device is, and what its dispatch table offers."""

import re
import subprocess
import sys

from fake_drivers import (
    AMD_APP,
    CLOVER,
    RUSTICL,
    RX_6700_XT_CLOVER,
    RX_6700_XT_ROCM,
    RX_6700_XT_RUSTICL,
    MachineTestCase,
)
from harness import BUILD, SOURCE, main
from tiny_model import write_tiny_llama

AMD, NAVI_10, NAVI_22, POLARIS_10, REMBRANDT = 0x1002, 0x731F, 0x73DF, 0x67DF, 0x1681


class CardsTestCase(MachineTestCase):
    def setUp(self):
        super().setUp()
        self.env["RUSTICL_ENABLE"] = "radeonsi"
        # Listing is all that matters here, and what a policy avoids is not tested.
        self.policy = self.write("policy.yaml", "avoid: [amd-app, rusticl, clover]")

    def listed(self, key):
        platforms = self.clinfer_json("devices", "--policy", self.policy)["platforms"]
        return {p["id"]: [device[key] for device in p["devices"]] for p in platforms}


class Addresses(CardsTestCase):
    def test_a_domain_of_more_than_16_bits(self):
        self.add_driver(RUSTICL, {**RX_6700_XT_RUSTICL, "domain": 0x8001_0002})
        self.assertEqual(self.listed("pci_address"), {"rusticl": ["80010002:03:00.0"]})

    def test_sysfs_completes_what_drivers_leave_out(self):
        self.add_pci_gpu("0000:03:00.0", AMD, POLARIS_10)
        self.add_pci_gpu("10001:03:00.0", AMD, NAVI_22)
        self.add_driver(AMD_APP, {**RX_6700_XT_ROCM, "pci_id": NAVI_22})
        self.add_driver(RUSTICL, {**RX_6700_XT_RUSTICL, "domain": 1})
        self.add_driver(CLOVER, RX_6700_XT_CLOVER)
        expected = dict.fromkeys(["amd-app", "rusticl", "clover"], ["10001:03:00.0"])
        self.assertEqual(self.listed("pci_address"), expected)

    def test_like_cards_that_differ_only_in_domain_count_once_each(self):
        for domain in (1, 2):
            self.add_pci_gpu(f"000{domain}:03:00.0", AMD, NAVI_22)
        self.add_driver(AMD_APP, RX_6700_XT_ROCM, RX_6700_XT_ROCM)
        self.add_driver(RUSTICL, *({**RX_6700_XT_RUSTICL, "domain": domain} for domain in (1, 2)))
        self.assertEqual(self.listed("pci_address")["amd-app"], ["", ""])
        self.policy.write_text("")
        self.assertEqual(self.listed("selected"), {"amd-app": [True] * 2, "rusticl": [False] * 2})


class Overrides(CardsTestCase):
    def test_an_apu_in_disguise(self):
        self.add_driver(AMD_APP, {**RX_6700_XT_ROCM, "device": "gfx1030", "pci_id": REMBRANDT})
        self.assertEqual(self.listed("gfx"), {"amd-app": ["gfx1035"]})
        self.assertEqual(self.listed("integrated"), {"amd-app": [True]})

    def test_an_rx_5700_is_not_given_sdot4(self):
        self.add_pci_gpu("0000:03:00.0", AMD, NAVI_10)
        self.add_driver(AMD_APP, {**RX_6700_XT_ROCM, "device": "gfx1030"})
        model = write_tiny_llama(self.folder / "tiny.gguf", "q4_0", layers=1)
        result = self.clinfer("run", "-m", model, "-p", "a", "--raw", "-n", "1", "-v")
        self.assertIn("the matvec kernel passed", result.stderr)
        self.assertNotIn("dot tier", result.stderr)


class DispatchTables(CardsTestCase):
    def test_a_driver_that_lacks_a_function_is_not_used(self):
        self.add_driver(AMD_APP, RX_6700_XT_ROCM, lacks_flush=1)
        self.add_driver(RUSTICL, RX_6700_XT_RUSTICL, lacks_flush=1, loader_managed=1)
        found = self.clinfer_json("devices")
        self.assertEqual(found["selected"]["platform"], "cpu")
        self.assertEqual(["lacks clFlush" in d["problem"] for d in found["failed_drivers"]], [1, 1])

    def test_every_function_that_the_library_calls_is_checked(self):
        call = r"(?:\bcl->|\]->|OPENCL_CALL\([^,]+,[^,]+,\s*)(cl[A-Z]\w+)"
        sources = "".join(path.read_text() for path in SOURCE.glob("lib/**/*.[ch]"))
        needed = re.search(r"#define EACH_CALL(.*?[^\\])\n", sources, re.S)[1]
        needed += re.search(r"needed\[\] = \{EACH_CALL(.*?)\};", sources, re.S)[1]
        called = set(re.findall(call, sources))
        self.assertIn("clFlush", called)
        self.assertEqual(called - set(re.findall(r"cl\w+", needed)), set())

    def test_a_program_finds_the_drivers_other_functions_in_the_attached_table(self):
        driver = self.add_driver(RUSTICL, RX_6700_XT_RUSTICL, loader_managed=1)
        # As a loader does: a platform's second word is the table, and clSVMAlloc is entry 126.
        program = """if True:
            import sys
            from ctypes import *
            compute, platform = c_void_p(), POINTER(POINTER(c_void_p))()
            assert CDLL(sys.argv[1]).clinfer_compute_create(None, byref(compute), None) == 0
            find = CDLL(sys.argv[2]).clGetExtensionFunctionAddress
            find.restype = CFUNCTYPE(c_int, c_uint, c_void_p, c_void_p)
            assert find(b"clIcdGetPlatformIDsKHR")(1, byref(platform), None) == 0
            assert platform[1][126]
        """
        command = [sys.executable, "-c", program, BUILD / ".libs/libclinfer.so", driver.library]
        subprocess.run(command, env=self.environment({}), check=True)


main()
