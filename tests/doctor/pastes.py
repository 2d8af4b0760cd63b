"""Invented pastes, each with its leading finding, and words that the fix must have or lack."""

from typing import NamedTuple

from machines import NOT_FOUND


class Paste(NamedTuple):
    id: str | None  # None for a healthy machine
    text: str
    has: str = ""
    lacks: str = "\0"


def clinfo(*platforms: tuple[str, ...]) -> str:
    """The default form, for platforms that are each a name and those of its devices."""
    lines = [f"Number of platforms    {len(platforms)}"]
    lines += [f"  Platform Name    {name}" for name, *_ in platforms]
    for name, *devices in platforms:
        lines += [f"  Platform Name    {name}", f"Number of devices    {len(devices)}"]
        lines += [f"  Device Name    {device}" for device in devices]
    return "\n".join(lines) + "\n"


AMD = "AMD Accelerated Parallel Processing"
POLARIS = "AMD Radeon RX 580 Series (radeonsi, polaris10, LLVM 17.0.6, DRM 3.57, 6.8.0)"
NO_PLATFORM, NO_DEVICE, ROCM = clinfo(), clinfo((AMD,)), clinfo((AMD, "gfx1031"))
RUSTICL, CLOVER = clinfo(("rusticl", POLARIS)), clinfo(("Clover", POLARIS))
NO_HALF = "input.cl:3:1: error: use of type 'half' requires cl_khr_fp16 support\n"
DARKTABLE = f"""[opencl_init] found 2 platforms
[opencl_init] no devices found for Mesa/X.org (vendor) - rusticl (name)
   DEVICE:                   0: '{POLARIS}'
   PLATFORM NAME & VENDOR:   Clover, Mesa
   DRIVER VERSION:           24.0.5
   DEVICE VERSION:           OpenCL 1.1 Mesa 24.0.5
   *** insufficient device version ***
[opencl_init] no suitable devices found.
"""
HASHCAT = """CUDA Info:
Backend Device ID #1 (Alias: #2)
  Name...........: NVIDIA GeForce RTX 3060
OpenCL Info:
OpenCL Platform ID #1
  Vendor..: NVIDIA Corporation
  Name....: NVIDIA CUDA
  Version.: OpenCL 3.0 CUDA 12.2.148
  Backend Device ID #2 (Alias: #1)
    Type...........: GPU
    Name...........: NVIDIA GeForce RTX 3060
    Version........: OpenCL 3.0 CUDA
    Driver.Version.: 535.183.01
"""
BOINC = (
    "Tue 24 Mar 2020 |  | OpenCL: AMD/ATI GPU 0: Radeon RX Vega (driver version 3084.0 (HSA1.1,LC),"
    " device version OpenCL 2.0, 8176MB, 8176MB available, 13353 GFLOPS peak)\n"
)
ROCMINFO = """HSA Agents
Agent 1
  Name:                    AMD Ryzen 5 3600 6-Core Processor
  Marketing Name:          AMD Ryzen 5 3600 6-Core Processor
Agent 2
  Name:                    gfx1031
  Marketing Name:          AMD Radeon RX 6700 XT
"""
ARC = """03:00.0 VGA compatible controller [0300]: Intel Corporation DG2 [Arc A770] [8086:56a0]
\tKernel driver in use: xe
\tKernel modules: i915, xe
"""
UNBOUND = """0a:00.0 VGA compatible controller: Advanced Micro Devices [AMD/ATI] Navi 23
\tKernel modules: amdgpu
"""
DENIAL = (
    'avc:  denied  { read write } for comm="boinc" name="kfd" scontext=system_u:system_r:boinc_t:s0'
    " tcontext=system_u:object_r:hsa_device_t:s0\n"
)

PASTES = [
    *(Paste(None, text) for text in (ROCM, RUSTICL, HASHCAT, BOINC, ROCMINFO, ARC)),
    Paste(None, f"Here is my RX 6700 XT on Ubuntu 24.04 with ROCm 6.2.\n{ROCM}{ROCMINFO}"),
    Paste(None, f"Is my setup fine?\n{ROCM}    Support is emulated in software    No\n"),
    Paste(None, f"Here is my run.\n{HASHCAT}Watchdog: Interface not found on your system.\n"),
    Paste(
        "hsa-override-or-mask",
        "With ROCm and ROCR_VISIBLE_DEVICES=2, clinfo lists no GPU.\n",
        "unset ROCR_VISIBLE",
    ),
    Paste("kernel-driver-missing", "GTX 1060, on the nouveau driver. hashcat finds no devices.\n"),
    Paste(None, f"Is my setup fine?\n{ROCM}Max size for global variable 0\n"),
    Paste(None, f"$ sudo clinfo\n{ROCM}"),
    Paste(None, f"clGetDeviceIDs(): CL_DEVICE_NOT_FOUND\n{HASHCAT}"),
    # Causes that two tools show together.
    Paste("rusticl-no-fp16", f"Mesa 24.2.8\n{RUSTICL}{NO_HALF}", "RUSTICL_FEATURES=fp16"),
    Paste("clover-opencl-1.1", CLOVER + NO_HALF, "Rusticl"),
    Paste("device-lacks-feature", NO_HALF, "ROCm and Intel's runtime have fp16"),
    Paste("clover-opencl-1.1", DARKTABLE, "Rusticl"),
    Paste("clover-opencl-1.1", f"{CLOVER}clBuildProgram failed: -11\n"),
    Paste("icd-missing-dependency", NO_DEVICE + ROCMINFO, "comgr", "usermod"),
    Paste("device-node-permission", f"$ clinfo\n{NO_DEVICE}$ sudo clinfo\n{ROCM}", "usermod"),
    Paste(
        "device-node-permission",
        f"{NO_DEVICE}$ ls -l /dev/kfd\ncrw-rw---- 1 root render 235, 0 May 1 10:00 /dev/kfd\n"
        "$ groups\nkim adm sudo video\n",
        "usermod -aG render ",
    ),
    Paste("kernel-driver-missing", UNBOUND + NO_DEVICE, "nomodeset"),
    Paste(
        "driver-too-old", f"{ARC}ii intel-opencl-icd 23.43.27642 amd64\n{NO_PLATFORM}", "", "i915"
    ),
    Paste(
        "intel-runtime-broken",
        "WARNING: Resizable BAR not detected for device 0000:03:00.0\n" + NO_PLATFORM,
        "Resizable BAR",
    ),
    Paste("selinux-denies-gpu", DENIAL, "-se boinc_t", "container"),
    Paste(
        "kernel-build-failed",
        "[opencl_build_program] could not build program: -11\nBUILD STATUS: -2\n",
    ),
    Paste("opencl-status", "clSetKernelArg failed: -51\n"),
    Paste(
        "gpu-fault", "Memory access fault by GPU node-1 on address 0x7f00.\n", "", "HSA_OVERRIDE"
    ),
    Paste("program-requirement", f"{ROCM}ggml_opencl: unsupported GPU 'gfx1031'.\n", "Vulkan"),
    Paste(
        "xilinx-platform", clinfo(("Xilinx",), (AMD, "gfx1103")) + "[XRT] ERROR: get_device_info\n"
    ),
    Paste(
        "bundled-library",
        "/opt/miniconda3/lib/libstdc++.so.6: version `GLIBCXX_3.4.30' not found"
        " (required by /opt/rocm/lib/libamdocl64.so)\n",
        "libstdcxx-ng",
    ),
    Paste("beignet", f"beignet-opencl-icd: no supported GPU found\n{NO_PLATFORM}"),
    Paste("compiler-part-missing", "error: cannot find ROCm device library\n", "rocm-device-libs"),
    Paste("driver-cache-unwritable", "Could not create top directory (/.cache/pocl) for cache\n"),
    # A leftover beside the point, and an override that was only tried.
    Paste(
        "rusticl-not-enabled",
        f"RX 580\ndlerror: libnvidia-opencl.so.1: {NOT_FOUND}\n{clinfo(('rusticl',))}",
    ),
    Paste(
        "device-node-permission",
        f"RX 6700 XT. HSA_OVERRIDE_GFX_VERSION=10.3.0 changes nothing."
        f" It works as root.\n{NO_DEVICE}",
    ),
    Paste(
        "empty-platform",
        clinfo(("Clover",), ("NVIDIA CUDA", "GeForce GTX 1060")) + "clGetDeviceIDs failed: -1\n"
        "Why does my program stop?\n",
        "mesa,rusticl",
    ),
    Paste("icd-missing-dependency", "$ ldd libigdrcl.so\nlibigdgmm.so.11 => not found\n"),
    Paste("gpu-fault", "amdgpu: MES failed to respond\namdgpu: GPU reset begin!\n", "", "lockup"),
    Paste(
        "kernel-build-failed",
        "Every kernel fails to build on my GTX 970.\n<kernel>:1:1: fatal error: no a.h\n",
    ),
    # What the user varied, with success, outranks how it fails.
    Paste("device-node-permission", "clinfo segfaults on my RX 570, but as root it works.\n"),
    Paste("device-node-permission", "My Arc A380 only shows up in clinfo when I'm root.\n"),
    Paste("device-node-permission", "Over ssh clinfo finds no GPU. Locally it lists my A380.\n"),
    Paste(
        "driver-regression",
        "With ROCm 6.2 my kernels fail. ROCm 6.1 works.\nMemory access fault by GPU node-1\n",
    ),
    Paste(
        "service-starts-early",
        "BOINC has no GPU after boot. Restarting the service brings it back.\n",
        "systemctl edit boinc-client",
    ),
    Paste(
        "selinux-denies-gpu",
        "In Podman clinfo sees no GPU, but with --security-opt label=disable it does.\n",
    ),
    # Little but words.
    Paste("driver-conflict", "I have mesa-opencl-icd and rocm-opencl. Resolve crashes.\n", "mesa"),
    Paste("virtual-machine", "In VirtualBox, hashcat doesn't see my RTX 3060.\n", "natively"),
    Paste("private-vendor-directory", "RTX 2060, pyopencl from conda: PLATFORM_NOT_FOUND_KHR\n"),
    Paste("no-dev-symlink", "System.DllNotFoundException: libOpenCL.so\n"),
    Paste("kernel-driver-missing", f"Arc A750, kernel 5.15.\n{NO_PLATFORM}", "before 6.0"),
    Paste("program-requirement", "Blender 4.1 doesn't list my RX 580 for OpenCL.\n", "2.93"),
    Paste("wsl", "RX 6700 XT, Ubuntu in WSL2. clinfo shows no devices.\n", "natively", "apt"),
    Paste("wsl", f"nvidia-smi works under WSL.\n{NO_PLATFORM}", "no OpenCL", "Intel"),
    Paste(
        "nvidia-uvm", "After waking from suspend darktable has no OpenCL on my GTX 1060.\n", "rmmod"
    ),
    Paste(
        "nvidia-uvm",
        "My NVIDIA card has no OpenCL until I run clinfo as root once.\n",
        "nvidia-modprobe",
    ),
    Paste(
        "no-icd-files",
        f"Arch Linux, RTX 3070. nvidia-smi works.\n{NO_PLATFORM}",
        "opencl-nvidia",
        "apt",
    ),
    Paste(
        "no-icd-files",
        "Fedora 40. I can't use my UHD 770.\n" + clinfo(("Portable Computing Language", "cpu-x")),
        "dnf install intel",
    ),
    Paste(
        "intel-legacy-gpu",
        "Since intel-compute-runtime 24.39.31294 my UHD 620 is not listed.\n",
        "legacy1",
    ),
    Paste(
        "intel-legacy-gpu",
        "After the upgrade of compute-runtime, my Coffee Lake iGPU has no OpenCL.\n",
    ),
    Paste(
        "container-no-devices",
        f"RX 6800\n$ docker run --device /dev/dri rocm/dev clinfo\n{NO_DEVICE}",
        "/dev/kfd",
    ),
    Paste("nixos", f"NixOS with an RX 6600.\n{NO_PLATFORM}", "extraPackages"),
    Paste(
        "rusticl-too-old",
        f"Debian 12, Mesa 22.3.6, RX 570. RUSTICL_ENABLE=radeonsi is set.\n{clinfo(('rusticl',))}",
        "bookworm-backports",
    ),
    Paste(
        "rusticl-not-enabled",
        f"{RUSTICL}BOINC, started by systemd, says: No usable GPUs found\n",
        "systemctl edit boinc-client",
    ),
    Paste("selinux-denies-gpu", "BOINC finds no GPU on my RX 6800. After setenforce 0 it works.\n"),
    Paste(
        "service-confinement",
        f"{ROCM}The service finds no GPU.\nPrivateDevices=yes\n",
        "PrivateDevices=no",
    ),
    Paste(
        "flatpak-or-snap",
        f"{ROCM}$ flatpak run org.darktable.Darktable\ncould not get platforms: -1001\n",
        "org.darktable.Darktable",
    ),
    Paste(
        "clover-removed", "With Mesa 25.2.1 the Clover platform is gone, and my RX 560 with it.\n"
    ),
    Paste(
        "rocm-polaris-dropped",
        "ROCm 6.1 does not list my RX 570 for OpenCL, though rocminfo shows it.\n",
        "Rusticl",
        "PRE_VEGA",
    ),
    Paste("si-cik-kernel-driver", f"R9 280X, with ROCm.\n{NO_DEVICE}", "Rusticl"),
    Paste(
        "icd-stale-path",
        f"I upgraded to ROCm 3.3.0.\n$ cat /etc/OpenCL/vendors/amdocl64.icd\n"
        f"/opt/rocm-3.1.0/opencl/lib/libamdocl64.so\n{NO_PLATFORM}",
    ),
    Paste(
        "icd-unusable-file",
        f"$ ls -l /etc/OpenCL/vendors\n-rw------- 1 root root 22 May 1 nvidia.icd\n{NO_PLATFORM}",
        "chmod",
    ),
    Paste("nvidia-container-no-icd", "In nvidia/cuda, with --gpus all: No OpenCL device found\n"),
    Paste("pcie-atomics", "RX 580 beside an FX-8350, ROCm 3.3. rocminfo lists only the CPU.\n"),
    Paste("enumeration-crash", "$ clinfo\nSegmentation fault (core dumped)\n"),
    Paste("enumeration-hang", "With ROCm, clinfo never returns on my R9 290.\n"),
    Paste("duplicate-platform", "Since the ROCm upgrade every GPU is listed twice.\n"),
    Paste("wrong-device", "The program runs on the integrated GPU instead of my RX 6600.\n"),
    Paste(
        "max-single-allocation", "On my Arc A770, allocating more than 4 GB in one buffer fails.\n"
    ),
    Paste(
        "gpu-watchdog", "On Iris Xe, a kernel that runs for more than 20 seconds fails.\n", "i915"
    ),
    Paste("clblast-gemmk1-wrong-results", "CLBlast 1.6.2 gives wrong results on an Arc A770.\n"),
]

# Texts that do not decide, each after a cause that must be among the candidates.
UNDECIDED = [
    (
        "nvidia-version-mismatch",
        f"It broke after today's update of the NVIDIA driver.\n{NO_PLATFORM}",
    ),
    ("device-node-permission", f"{ROCM}fah-client runs as a service and does not see the GPU.\n"),
    ("loader-env-misuse", f"$ OCL_ICD_VENDORS=/etc/OpenCL/vendors/pocl.icd clinfo\n{NO_PLATFORM}"),
    ("device-node-permission", "Over ssh clinfo finds no GPU. I have an Arc A380.\n"),
    ("no-icd-files", "My RX 580 has no OpenCL in the Flatpak. The native package fails too.\n"),
    ("no-icd-files", "I installed the driver for my RX 6700 XT.\nclGetPlatformIDs failed: -1001\n"),
    ("private-vendor-directory", "RTX 2060, conda with ocl-icd-system: PLATFORM_NOT_FOUND_KHR\n"),
    ("loader-shadowed", "My program finds no OpenCL platform, clinfo lists my GTX 1660.\n"),
    ("icd-unusable-file", "I am in the render group. Only root gets OpenCL on my RX 6600.\n"),
    ("gpu-fault", "Blender crashes when it renders with OpenCL on my RX 5700.\n"),
    ("gpu-fault", "clEnqueueReadBuffer failed: CL_OUT_OF_RESOURCES\n"),
    ("compiler-part-missing", "My kernel fails to build on an RX 6800 with ROCm 6.1.\n"),
    ("nvidia-uvm", "RTX 3060.\nbeignet-opencl-icd: no supported GPU found\n"),
    ("no-icd-files", "OpenCL is broken.\n"),
    ("enumeration-hang", "My OpenCL program hung at startup.\n"),
    ("gpu-watchdog", "My OpenCL job gets stuck after an hour on an RX 6600.\n"),
    ("container-no-devices", "In Docker, ROCm's OpenCL fails on my RX 6600. VAAPI works.\n"),
    (
        "nvidia-uvm",
        "I installed the NVIDIA driver.\ncould not find opencl runtime library 'libOpenCL.so'\n"
        "could not get platforms: -1001\n",
    ),
    ("no-icd-files", "$ clinfo\n  what():  clGetPlatformIDs\nAborted (core dumped)\n"),
]
