"""Cases for the loader, .icd files, and drivers that do not start."""

from machines import (
    ARC,
    CPU,
    FEDORA,
    MANJARO,
    NOT_FOUND,
    R9_290,
    RX_580,
    RX_6700,
    TITAN,
    VENDORS,
    Machine,
)
from scenes import (
    CONDA,
    CUDA_LOADER,
    EMPTY_ROCM,
    FEDORA_580,
    GEFORCE,
    GOOD,
    LLVM_CLASH,
    NAVI,
    POCL,
    POLARIS,
    ROCM_ICD,
    ROCM_LIBRARY,
    Case,
    jointly,
)

LOADER_CASES = [
    Case(
        "no-loader",
        "error",
        NAVI.icd("rocm", "not-started").set(
            "loader", kind="none", problem=f"libOpenCL.so.1: {NOT_FOUND}"
        ),
        GOOD,
        "sudo apt install ocl-icd-libopencl1",
    ),
    Case(
        "no-dev-symlink",
        "info",
        GOOD.set("loader", has_unversioned_name=False),
        GOOD,
        "ocl-icd-opencl-dev",
    ),
    Case("no-icd-files", "error", NAVI, GOOD, "apt install rocm-opencl-icd"),
    Case(
        "no-icd-files",
        "error",
        Machine(RX_580, system=MANJARO).driver("pocl", CPU),
        POCL,
        "pacman -S opencl-mesa",
    ),
    Case(
        "no-icd-files", "error", GEFORCE, GEFORCE.driver("nvidia", TITAN), "libnvidia-compute-570"
    ),
    Case(
        "no-icd-files",
        "error",
        Machine(ARC, system=FEDORA),
        POCL,
        "dnf install intel-compute-runtime",
    ),
    Case("no-icd-files", "warning", Machine(), POCL, "pocl-opencl-icd"),
    Case(
        "icd-stale-path",
        "error",
        NAVI.absent("rocm", "/opt/rocm-3.1.0/libamdocl64.so", found_at=ROCM_LIBRARY),
        GOOD,
        f"echo {ROCM_LIBRARY} | sudo tee {VENDORS}/amdocl64.icd",
    ),
    Case(
        "icd-stale-path",
        "error",
        NAVI.absent("rocm", ROCM_LIBRARY),
        GOOD,
        "apt install rocm-opencl",
    ),
    Case("icd-stale-path", "warning", GOOD.absent("nvidia"), GOOD, "nvidia.icd{,.off}"),
    Case(
        "icd-library-not-on-path",
        "error",
        NAVI.absent("rocm", found_at=ROCM_LIBRARY),
        NAVI.absent("rocm"),
        f"echo {ROCM_LIBRARY} |",
    ),
    Case(
        "icd-unusable-file",
        "error",
        NAVI.absent("rocm", "libamdocl64.so\r"),
        NAVI.absent("rocm"),
        "echo libamdocl64.so |",
    ),
    Case(
        "icd-unusable-file",
        "error",
        NAVI.icd("rocm", "load-failed", problem="libamdocl64.so: wrong ELF class: ELFCLASS32"),
        GOOD,
        "--reinstall rocm-opencl-icd",
    ),
    Case(
        "icd-unusable-file",
        "info",
        GOOD.icd(
            "rocm", "load-failed", library="libamdocl32.so", problem="wrong ELF class: ELFCLASS32"
        ),
        GOOD,
        "Nothing to do",
    ),
    Case(
        "icd-unusable-file",
        "error",
        NAVI.absent("rocm", ROCM_LIBRARY, found_at=ROCM_LIBRARY),
        GOOD,
        "--reinstall",
    ),
    Case(
        "icd-unusable-file",
        "error",
        NAVI.icd("rocm", "unreadable", library="", problem="Permission denied"),
        GOOD,
        "chmod 644",
    ),
    Case(
        "icd-unusable-file",
        "error",
        NAVI.add(
            "unread_icds", file=f"{VENDORS}/amd.icd.txt", library="libamdocl64.so", misnamed=True
        ),
        GOOD.add(
            "unread_icds", file=f"{VENDORS}/amd.icd.txt", library="libamdocl64.so", misnamed=True
        ),
        f"{VENDORS}/amd.icd.txt {VENDORS}/amd.icd",
    ),
    Case(
        "icd-missing-dependency",
        "error",
        NAVI.icd("rocm", "load-failed", problem=f"libtinfo.so.5: {NOT_FOUND}"),
        NAVI.absent("rocm"),
        "libtinfo5",
    ),
    Case(
        "icd-missing-dependency",
        "error",
        NAVI.driver("rocm", icd={"output": f"dlerror: libamd_comgr.so.2: {NOT_FOUND}"}),
        EMPTY_ROCM,
        "apt full-upgrade",
    ),
    Case(
        "libdrm-skew",
        "error",
        NAVI.icd("rocm", "load-failed", problem="undefined symbol: amdgpu_va_get_start_addr").set(
            "software", amd_libdrm_path="/opt/amdgpu/lib/libdrm_amdgpu.so.1"
        ),
        GOOD.set("software", amd_libdrm_path="/opt/amdgpu/lib/libdrm_amdgpu.so.1"),
        "apt remove libdrm2-amdgpu",
    ),
    Case(
        "duplicate-platform",
        "warning",
        GOOD.driver("rocm", RX_6700, icd={"file": f"{VENDORS}/amdocl64_60303.icd"}),
        Machine(RX_6700, RX_580).driver("rocm", RX_6700).driver("rocm", RX_580),
        "amdocl64_60303.icd{,.off}",
    ),
    Case(
        "loader-shadowed",
        "warning",
        GOOD.khronos(path=CUDA_LOADER, lacks_opencl_3=True),
        GOOD.khronos(),
        "/usr/lib/libOpenCL.so.1",
    ),
    Case(
        "loader-shadowed", "info", GOOD.khronos(path=CUDA_LOADER), GOOD, "/usr/lib/libOpenCL.so.1"
    ),
    Case(
        "loader-env-misuse",
        "error",
        NAVI.khronos().variable("OCL_ICD_VENDORS", ROCM_ICD["file"], "file"),
        GOOD.variable("OCL_ICD_VENDORS", ROCM_ICD["file"], "file"),
        "unset OCL_ICD_VENDORS",
    ),
    Case(
        "loader-env-misuse",
        "error",
        NAVI.khronos().variable("OCL_ICD_VENDORS", ""),
        GOOD.variable("OCL_ICD_VENDORS", ""),
        "unset OCL_ICD_VENDORS",
    ),
    Case(
        "loader-env-misuse",
        "warning",
        GOOD.variable("OCL_ICD_FILENAMES", "libamdocl64.so"),
        GOOD.khronos().variable("OCL_ICD_FILENAMES", "libamdocl64.so"),
        "unset OCL_ICD_FILENAMES",
    ),
    Case(
        "loader-env-misuse",
        "error",
        NAVI.driver("pocl", CPU)
        .variable("OPENCL_VENDOR_PATH", "/opt/icd", "directory")
        .add("unread_icds", **ROCM_ICD),
        GOOD.variable("OPENCL_VENDOR_PATH", "/opt/icd", "directory").add(
            "unread_icds", file=f"{VENDORS}/pocl.icd", library="libpocl.so.2"
        ),
        "unset OPENCL_VENDOR_PATH",
    ),
    Case(
        "private-vendor-directory",
        "error",
        CONDA.add("unread_icds", **ROCM_ICD),
        CONDA.driver("rocm", RX_6700).add("unread_icds", **ROCM_ICD),
        "ocl-icd-system",
    ),
    Case(
        "private-vendor-directory",
        "error",
        POLARIS.driver("pocl", CPU).add(
            "unread_icds",
            file="/usr/share/OpenCL/vendors/rusticl.icd",
            library="libRusticlOpenCL.so.1",
        ),
        POLARIS.driver("pocl", CPU),
        f"ln -s /usr/share/OpenCL/vendors/rusticl.icd {VENDORS}",
    ),
    Case(
        "fedora-loader-choice",
        "error",
        FEDORA_580.khronos().icd("rusticl", "load-failed", problem="undefined symbol: x"),
        FEDORA_580.icd("rusticl", "load-failed", problem="undefined symbol: x"),
        "dnf swap OpenCL-ICD-Loader ocl-icd",
    ),
    Case(
        "fedora-loader-choice",
        "warning",
        jointly(FEDORA_580.khronos().rusticl(RX_580), "passed"),
        jointly(FEDORA_580.khronos(joint_platforms="rusticl\n").rusticl(RX_580), "passed"),
        "dnf swap",
    ),
    Case(
        "llvm-clash",
        "error",
        jointly(GOOD.driver("pocl", CPU), "crashed", LLVM_CLASH),
        jointly(GOOD.driver("pocl", CPU), "crashed", "SIGSEGV"),
        "echo libamdocl64.so >",
    ),
    Case(
        "enumeration-crash",
        "error",
        NAVI.icd("rocm", "crashed", problem="SIGSEGV"),
        NAVI.icd("rocm", "crashed", problem=LLVM_CLASH),
        "amdocl64.icd{,.off}",
    ),
    Case(
        "enumeration-crash",
        "warning",
        NAVI.rusticl(RX_6700).icd("rocm", "crashed", problem="SIGSEGV"),
        GOOD,
        "amdocl64.icd{,.off}",
    ),
    Case(
        "enumeration-hang",
        "error",
        NAVI.icd("rocm", "hung", problem="no answer in 15 s"),
        NAVI.icd("rocm", "crashed", problem="SIGSEGV"),
        "sudo dmesg",
    ),
    Case(
        "enumeration-hang",
        "warning",
        Machine(R9_290).driver("rocm", R9_290),
        Machine(R9_290).rusticl(R9_290),
        "amdocl64.icd{,.off}",
    ),
]
