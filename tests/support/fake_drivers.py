"""Invented machines for script tests: real drivers' strings over PoCL, with faults on request.

    class Test(MachineTestCase):
        def test_something(self):
            driver = self.add_driver(AMD_APP, RX_6700_XT_ROCM, compiler="abort", only="matvec")

Faults, as keywords of `add_driver` and `FakeDriver.configure`:

    listing, context, compiler   "crash", "abort", "exit", "hang", "spin" or "fail" at that step
    main_context                 the same, but not in the probe process
    dies                         the same, or "null", "trap", "_exit" or "double_free", ...
    at, after=N                  ... outside the probe, at "start", "context", "build", "write",
                                 "launch", "clblast", "read", "release" or "exit", after N of those;
                                 at "SIGUSR2", whichever code that interrupts aborts
    thread                       ... on a thread of its own, which is "awaited" or "free"
    message                      its last words, or the log of a failed build
    helper=1                     first it forks a process that stays
    delay=MILLISECONDS           each launch takes that much longer
    trace=1                      but for the probe, launches and flushes are logged, and none runs
    wrong=1                      launches report success and write nothing
    only, except                 limit `compiler`, `delay` and `wrong` by part of a source or
                                 kernel name; `only` also by part of the build options
    real_memory=BYTES            allocations past this total are refused, but not in the probe
    launches=N                   later launches fail, but not in the probe
    chatter=TEXT                 it prints this on stdout when it starts
    clashes_with=LIBRARY         it aborts if that library is already loaded
    loader_managed=1             it follows cl_khr_icd 2.0
    lacks_flush=1                its entry for clFlush is NULL

A device's `memory` and `max_allocation` can be lowered: `{**RX_580_RUSTICL, "memory": 1 << 28}`.
The first device's `max_allocation` is enforced. `events("peak")` gives the bytes held.
"""

import shutil
from pathlib import Path

from harness import BUILD, TestCase

GIB = 1 << 30
LIBRARIES = BUILD / "tests" / "drivers" / ".libs"

AMD_APP = {
    "library": "libamdocl64.so",
    "name": "AMD Accelerated Parallel Processing",
    "vendor": "Advanced Micro Devices, Inc.",
    "version": "OpenCL 2.1 AMD-APP (3635.0)",
}
CLOVER = {
    "library": "libMesaOpenCL.so.1",
    "name": "Clover",
    "vendor": "Mesa",
    "version": "OpenCL 1.1 Mesa 23.2.1-arch1.1",
}
RUSTICL = {
    "library": "libRusticlOpenCL.so.1",
    "name": "rusticl",
    "vendor": "Mesa/X.org",
    "version": "OpenCL 3.0 ",
    "gallium": "radeonsi",
}

AMD_CARD = {"vendor_id": 0x1002, "integrated": 0, "memory": 12 * GIB, "max_group": 256}
RX_6700_XT_ROCM = {
    "device": "gfx1031",
    **AMD_CARD,
    "board": "AMD Radeon RX 6700 XT",
    "driver": "3635.0 (HSA1.1,LC)",
    "version": "OpenCL 2.0 ",
    "extensions": "cl_khr_fp16 cl_amd_device_attribute_query",
    "bus": 3,
}
RX_6700_XT_CLOVER = {
    "device": "AMD Radeon RX 6700 XT (navi22, LLVM 15.0.6, DRM 3.48, 5.19.0-43-generic)",
    **AMD_CARD,
    "driver": "22.2.5",
    "version": "OpenCL 1.1 Mesa 22.2.5",
    "language": "OpenCL C 1.1",
    "extensions": "cl_khr_byte_addressable_store",
}
RX_6700_XT_RUSTICL = {
    "device": "AMD Radeon RX 6700 XT (navi22, LLVM 15.0.7, DRM 3.54, 6.5.0-1-rt-amd64)",
    **AMD_CARD,
    "driver": "23.1.7-1",
    "max_allocation": 2 * GIB - 1,
    "extensions": "cl_khr_pci_bus_info",
    "bus": 3,
}
RX_580_RUSTICL = {
    **RX_6700_XT_RUSTICL,
    "device": "AMD Radeon RX 580 Series (radeonsi, polaris10, LLVM 18.1.8, DRM 3.59, 6.11.8)",
    "memory": 8 * GIB,
    "bus": 7,
}
RENOIR_RUSTICL = {
    **RX_6700_XT_RUSTICL,
    "device": "AMD Radeon Graphics (radeonsi, renoir, ACO, DRM 3.49, 6.12.0)",
    "driver": "25.0.7-2",
    "memory": GIB // 4,
    "max_allocation": GIB,
    "bus": 4,
}
MISSING_BITCODE = (
    "fatal error: cannot open file '/usr/lib/clc/gfx1031-amdgcn-mesa-mesa3d.bc': "
    "No such file or directory"
)


class FakeDriver:
    def __init__(self, folder, platform, devices):
        self.platform, self.devices = platform, devices
        self.library = folder / platform["library"]
        self.log = folder / "log"
        folder.mkdir()
        shutil.copy(LIBRARIES / "fake_icd.so", self.library)

    def configure(self, **faults):
        """Replace its faults. Its library stays the same file, so cached passes still count."""
        parts = [{**self.platform, "log": self.log, **faults}, *self.devices]
        lines = [f"{key}={value}\n" for part in parts for key, value in part.items()]
        Path(f"{self.library}.conf").write_text("".join(lines))

    def events(self, kind):
        """What followed `kind` in its log: "hang" (a process id), "peak" (bytes), "compile" or
        "context" ("probe" or "main")."""
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        return [line.split()[1] for line in lines if line.startswith(kind + " ")]


class MachineTestCase(TestCase):
    """A machine with an empty cache, no PCI device and no driver until the test adds them."""

    def setUp(self):
        super().setUp()
        self.use_drivers("pocl")  # the fakes compute on it
        self.vendors = self.use_drivers()
        self.cache = self.use_private_cache()
        self.env["CLINFER_SYSFS_ROOT"] = str(self.folder)
        self.drivers = []

    def add_driver(self, platform, *devices, **faults):
        driver = FakeDriver(self.folder / f"driver{len(self.drivers)}", platform, devices)
        driver.configure(**faults)
        driver.icd = self.vendors / f"fake{len(self.drivers)}.icd"
        driver.icd.write_text(f"{driver.library}\n")
        self.drivers.append(driver)
        return driver

    def add_pci_gpu(self, address, vendor, device, **memory):
        """`memory` has amdgpu's counters, such as vram_used, in bytes."""
        for name, value in memory.items():
            self.write(f"sys/bus/pci/devices/{address}/mem_info_{name}", f"{value}\n")
        for name, value in {"class": 0x030000, "vendor": vendor, "device": device}.items():
            self.write(f"sys/bus/pci/devices/{address}/{name}", f"{value:#06x}\n")

    def replace_library(self, name, source=None):
        """Make `name` load another library, or with no source be one that cannot be loaded."""
        path = self.write(f"libraries/{name}", source.read_bytes() if source else b"")
        self.env["LD_LIBRARY_PATH"] = str(path.parent)
