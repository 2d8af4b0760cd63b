"""Invented snapshots, made of the strings that real drivers report."""

import copy
import json

from harness import TestCase

GIB = 1 << 30
VENDORS = "/etc/OpenCL/vendors"
NOT_FOUND = "cannot open shared object file: No such file or directory"

DEBIAN_12 = {"name": "Debian GNU/Linux 12 (bookworm)", "id": "debian", "release": "12"}
DEBIAN_13 = {"name": "Debian GNU/Linux 13 (trixie)", "id": "debian", "release": "13"}
UBUNTU = {"name": "Ubuntu 24.04.1 LTS", "id": "ubuntu", "like": "debian", "release": "24.04"}
FEDORA = {"name": "Fedora Linux 42", "id": "fedora", "release": "42"}
MANJARO = {"name": "Manjaro Linux", "id": "manjaro", "like": "arch"}
NIXOS = {"name": "NixOS 25.05", "id": "nixos", "release": "25.05"}


def card(name, vendor, device, chip="", gfx="", module="amdgpu", address="0000:03:00.0"):
    return {
        "name": name,
        "vendor_id": vendor,
        "device_id": device,
        "kernel_driver": module,
        "address": address,
        "in_kfd": module == "amdgpu",
        "chip": chip,
        "target": gfx,
    }


RX_580 = card("AMD Radeon RX 580 Series", 0x1002, 0x67DF, "polaris10", "gfx803")
RX_6700 = card("AMD Radeon RX 6700 XT", 0x1002, 0x73DF, "navi22", "gfx1031")
HD_7850 = card("AMD Radeon HD 7800 Series", 0x1002, 0x6819, "pitcairn", "gfx601")
R9_290 = card("AMD Radeon R9 200 Series", 0x1002, 0x67B1, "hawaii", "gfx701")
RENOIR = card("AMD Radeon Graphics", 0x1002, 0x1636, "renoir", "gfx90c", address="0000:07:00.0")
TITAN = card("NVIDIA TITAN Xp", 0x10DE, 0x1B02, module="nvidia", address="0000:01:00.0")
ARC = card("Intel(R) Arc(TM) B580 Graphics", 0x8086, 0xE20B, module="xe")
UHD_620 = card("Intel(R) UHD Graphics 620", 0x8086, 0x5917, module="i915", address="0000:00:02.0")

# The .icd file, the library, the platform's name and the driver's version.
DRIVERS = {
    "rocm": (
        "amdocl64",
        "libamdocl64.so",
        "AMD Accelerated Parallel Processing",
        "3635.0 (HSA1.1,LC)",
    ),
    "clover": ("mesa", "libMesaOpenCL.so.1", "Clover", "25.0.7"),
    "rusticl": ("rusticl", "libRusticlOpenCL.so.1", "rusticl", "25.0.7"),
    "nvidia": ("nvidia", "libnvidia-opencl.so.1", "NVIDIA CUDA", "570.133.07"),
    "intel": ("intel", "libigdrcl.so", "Intel(R) OpenCL Graphics", "25.13.33276.16"),
    "pocl": ("pocl", "libpocl.so.2", "Portable Computing Language", "6.0"),
}
CPU = {"name": "cpu-haswell-AMD Ryzen 5 3600", "vendor_id": 0x10006}


def fails(stage, problem, outcome="failed"):
    return {"stage": stage, "outcome": outcome, "problem": problem}


class Machine:
    """Starts with a sound loader and no driver. Each method returns a changed copy."""

    def __init__(self, *gpus, system=DEBIAN_13):
        nodes = [f"/dev/dri/renderD{128 + i}" for i in range(len(gpus))]
        shared = ["/dev/kfd"] if any(gpu["in_kfd"] for gpu in gpus) else []
        nvidia = TITAN in gpus
        shared += ["/dev/nvidiactl", "/dev/nvidia-uvm"] if nvidia else []
        opens = {"state": "opens", "mode": 0o660, "group": "render", "group_id": 992}
        self.facts = {
            "clinfer_snapshot": 1,
            "system": {
                **system,
                "kernel": "6.12.0",
                "has_kfd_topology": True,
                "has_nvidia_uvm": nvidia,
            },
            "gpus": [{**gpu, "render_node": nodes[i]} for i, gpu in enumerate(gpus)],
            "nodes": [{"path": path, **opens} for path in nodes + shared],
            "loader": {
                "kind": "ocl-icd",
                "path": "/usr/lib/libOpenCL.so.1",
                "system_path": "/usr/lib/libOpenCL.so.1",
                "vendor_directory": VENDORS,
                "reads_vendors": True,
                "reads_vendor_path": True,
                "has_unversioned_name": True,
            },
            "software": {
                "clblast": "1.6.3",
                "has_libclc_spirv": True,
                "libclc_targets": " polaris10 gfx906 ",
                "nvidia_module": "570.133.07" if nvidia else "",
            },
            **{
                key: []
                for key in ("icds", "unread_icds", "platforms", "devices", "variables", "log")
            },
        }

    def set(self, section, **values):
        changed = copy.deepcopy(self)
        changed.facts[section].update(values)
        return changed

    def add(self, section, **values):
        changed = copy.deepcopy(self)
        changed.facts[section].append(values)
        return changed

    def node(self, path, **values):
        changed = copy.deepcopy(self)
        next(node for node in changed.facts["nodes"] if node["path"] == path).update(values)
        return changed

    def variable(self, name, value, names="nothing"):
        return self.add("variables", name=name, value=value, names=names)

    def khronos(self, **values):
        return self.set(
            "loader", kind="khronos", reads_filenames=True, reads_vendor_path=False, **values
        )

    def icd(self, driver, state, **values):
        """A driver that offers no platform."""
        file, library = DRIVERS[driver][:2]
        entry = {"file": f"{VENDORS}/{file}.icd", "library": library, "state": state}
        return self.add("icds", **{**entry, **values})

    def absent(self, driver, library=None, **values):
        library = library or DRIVERS[driver][1]
        return self.icd(
            driver, "load-failed", library=library, problem=f"{library}: {NOT_FOUND}", **values
        )

    def driver(self, driver, *gpus, icd=None, **values):
        """A platform with a device for each of `gpus`, passing unless `values` differ."""
        platform, version = DRIVERS[driver][2:]
        changed = self.icd(driver, "works", **(icd or {}))
        changed = changed.add("platforms", name=platform, icd=len(self.facts["icds"]))
        for gpu in gpus:
            names = {"name": gpu["name"]}
            if driver == "rocm":
                names = {"name": gpu["target"], "board": gpu["name"]}
            elif driver in ("clover", "rusticl") and gpu is not CPU:
                names = {"name": f"{gpu['name']} ({gpu['chip']}, LLVM 19.1.7, DRM 3.61, 6.12.0)"}
            device = {
                **names,
                "platform": len(self.facts["platforms"]),
                "type": "cpu" if gpu is CPU else "gpu",
                "vendor_id": gpu["vendor_id"],
                "pci_address": "" if driver == "clover" else gpu.get("address", ""),
                "driver_version": version,
                "global_memory": 8 * GIB,
                "max_allocation": 6 * GIB,
                "integrated": gpu in (RENOIR, UHD_620),
                "has_fp16": True,
                "tested": True,
                "stage": "gemm",
            }
            changed = changed.add("devices", **{**device, **values})
        return changed

    def rusticl(self, *gpus, **values):
        return self.variable("RUSTICL_ENABLE", "radeonsi").driver("rusticl", *gpus, **values)


class DoctorTestCase(TestCase):
    def findings(self, *arguments, **options):
        """The findings by id, after checking that the exit status agrees with them."""
        result = self.clinfer("doctor", "--json", *arguments, status=None, **options)
        self.assertIn(result.returncode, (0, 1), result.stderr)
        findings = json.loads(result.stdout)["findings"]
        self.assertEqual(result.returncode, any(item["severity"] == "error" for item in findings))
        return {item["id"]: item for item in reversed(findings)}

    def judge(self, machine):
        return self.findings("--from", "-", stdin=json.dumps(machine.facts))


def alarms(findings):
    """The severity of each warning and error."""
    grave = ("warning", "error")
    return {key: item["severity"] for key, item in findings.items() if item["severity"] in grave}
