/* Each fault's fix, made from whatever facts there are. */
#include "doctor/checks.h"

#include <string.h>

/* The main GPU, or else as much of one as the drivers suggest. */
static const struct gpu_facts *subject(const struct snapshot *snapshot, struct gpu_facts *unknown)
{
    *unknown = (struct gpu_facts){.pci.vendor_id = main_vendor(snapshot)};
    return main_gpu(snapshot) ? main_gpu(snapshot) : unknown;
}

/* The line of the log that shows the current fault, or an empty one. */
static const char *message(const struct diagnosis *diagnosis)
{
    const struct finding *finding = diagnosis->current;
    return finding && finding->evidence.data ? finding->evidence.data : "";
}

void fix_wsl(struct diagnosis *diagnosis)
{
    uint32_t vendor = main_vendor(diagnosis->snapshot);
    if (!vendor || vendor == PCI_VENDOR_AMD)
        finding_advice(diagnosis,
                       "WSL has no amdgpu, which Mesa's OpenCL and the usual ROCm need. AMD's "
                       "ROCm for WSL takes only some cards from the RX 7000 series on; for "
                       "any other, run Linux natively.");
    if (!vendor || vendor == PCI_VENDOR_NVIDIA)
        finding_advice(diagnosis,
                       "NVIDIA's WSL driver has CUDA but no OpenCL: run Linux natively, or "
                       "build PoCL with its CUDA driver.");
    if (!vendor || vendor == PCI_VENDOR_INTEL)
        finding_advice(diagnosis,
                       "On an Intel GPU, install Intel's runtime, in a current release, and "
                       "update its Windows driver.");
}

void fix_sandbox(struct diagnosis *diagnosis)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    const char *name = application_name(diagnosis), *gallium = NULL;
    EACH_GPU (gpu, snapshot)
        gallium = gallium ? gallium : pci_gallium_driver(&gpu->pci);
    finding_advice(diagnosis,
                   "Use a native build. If the sandbox brings a driver, run on the host:");
    if (program_sandbox(snapshot) != SANDBOX_FLATPAK) {
        finding_command(diagnosis, "sudo snap connect %s:opengl", name);
        return;
    }
    finding_command(diagnosis, "flatpak override --user --device=all %s%s",
                    gallium ? formatted(diagnosis, "--env=RUSTICL_ENABLE=%s ", gallium) : "", name);
    /* It fetches the runtime's copy of the host's NVIDIA driver. */
    if (main_vendor(snapshot) == PCI_VENDOR_NVIDIA)
        finding_command(diagnosis, "flatpak update");
}

void fix_container(struct diagnosis *diagnosis)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    bool podman = program_sandbox(snapshot) == SANDBOX_PODMAN;
    uint32_t vendor = main_vendor(snapshot);
    finding_advice(diagnosis, "Start the container with the GPU:");
    if (vendor == PCI_VENDOR_NVIDIA)
        finding_command(diagnosis, "%s -e NVIDIA_DRIVER_CAPABILITIES=compute,utility IMAGE",
                        podman ? "podman run --device nvidia.com/gpu=all"
                               : "docker run --gpus all");
    else
        finding_command(diagnosis, "%s run --device /dev/dri %s--group-add %s IMAGE",
                        podman ? "podman" : "docker",
                        vendor == PCI_VENDOR_INTEL ? "" : "--device /dev/kfd ",
                        podman ? "keep-groups" : "\"$(getent group render | cut -d: -f3)\"");
}

void fix_selinux(struct diagnosis *diagnosis)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    const char *line = log_showing(snapshot, "selinux-denies-gpu");
    const char *domain = line ? text_after(line, "scontext=") : NULL;
    for (int i = 0; i < 2 && domain; i++)
        domain = text_after(domain, ":");
    domain =
        formatted(diagnosis, "%.*s", domain ? (int)strcspn(domain, ": ") : 0, domain ? domain : "");
    if (*domain ? strstr(domain, "container") != NULL : !program_is_service(snapshot)) {
        finding_advice(diagnosis, "For a container, update container-selinux on the host, or:");
        finding_command(diagnosis, "sudo setsebool -P container_use_devices on");
        return;
    }
    finding_advice(diagnosis, "Allow %s what it was denied, after reading local-gpu.te:",
                   *domain ? domain : "the service's domain");
    finding_command(diagnosis, "sudo ausearch -m avc -ts boot%s%s | audit2allow -M local-gpu",
                    *domain ? " -se " : "", *domain ? quoted(diagnosis, domain) : "");
    finding_command(diagnosis, "sudo semodule -i local-gpu.pp");
}

const char *node_group(struct diagnosis *diagnosis, const struct node_facts *node)
{
    return node->group[0] ? node->group : formatted(diagnosis, "%u", node->group_id);
}

static void join_groups(struct diagnosis *diagnosis, const char *groups)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    const char *user = snapshot->program.user;
    if (*user && (snapshot->program.examined || program_is_service(snapshot))) {
        finding_advice(diagnosis, "Add the program's account to the group, and restart it:");
        finding_command(diagnosis, "sudo usermod -aG %s %s", quoted(diagnosis, groups),
                        quoted(diagnosis, user));
    } else if (program_is_service(snapshot)) {
        fix_edit_unit(diagnosis, formatted(diagnosis, "SupplementaryGroups=%s",
                                           strchr(groups, ',') ? "render video" : groups));
    } else {
        finding_advice(diagnosis, "Join the group, then log out and in again:");
        finding_command(diagnosis, "sudo usermod -aG %s \"$USER\"", quoted(diagnosis, groups));
    }
}

void fix_node_access(struct diagnosis *diagnosis, const struct node_facts *node)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    if (in_container(snapshot)) {
        finding_advice(diagnosis, "Start the container with --group-add %s.",
                       snapshot->system.sandbox == SANDBOX_PODMAN ? "keep-groups"
                       : node && node->group_id > 1 ? formatted(diagnosis, "%u", node->group_id)
                                                    : "and the number of the host's group render");
    } else if (!node || ((node->mode & 060) == 060 && node->group_id != 0)) {
        join_groups(diagnosis, node ? node_group(diagnosis, node) : "render,video");
    } else {
        const char *name = text_file_name(node->path);
        name = text_starts(name, "renderD") ? "renderD*"
               : strcmp(name, "kfd") == 0   ? "kfd"
                                            : "nvidia*";
        finding_advice(diagnosis, "Give it to the group render, join that, and reboot:");
        finding_command(diagnosis,
                        "echo 'KERNEL==\"%s\", GROUP=\"render\", MODE=\"0660\"' | sudo tee -a "
                        "/etc/udev/rules.d/70-gpu.rules",
                        name);
        finding_command(diagnosis, "sudo usermod -aG render \"$USER\"");
    }
}

void fix_permission(struct diagnosis *diagnosis)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    const struct node_facts *closed = NULL;
    EACH_OF (node_facts, node, snapshot->nodes, snapshot->node_count)
        if (!closed && (node->state == NODE_DENIED || node->state == NODE_UNTRIED))
            closed = node;
    if (closed || !snapshot->clues[CLUE_IN_GROUPS] || program_is_service(snapshot) ||
        in_container(snapshot)) {
        fix_node_access(diagnosis, closed);
        return;
    }
    finding_advice(diagnosis, "A new group counts only from the next login. Compare the groups of "
                              "this one with the nodes', which may be render and not video:");
    finding_command(diagnosis, "id; ls -l /dev/kfd /dev/dri");
}

void fix_service(struct diagnosis *diagnosis)
{
    const char *known = diagnosis->snapshot->program.restrictions;
    const char *setting = "";
    if (!*known || strstr(known, "PrivateDevices"))
        setting = "PrivateDevices=no ";
    if (strstr(known, "DevicePolicy"))
        setting = formatted(diagnosis, "%sDevicePolicy=auto DeviceAllow= ", setting);
    if (strstr(known, "MemoryDeny"))
        setting = formatted(diagnosis, "%sMemoryDenyWriteExecute=no ", setting);
    if (!*known || strstr(known, "ProtectSystem")) {
        finding_advice(diagnosis,
                       "Drivers compile in /tmp, which ProtectSystem=strict makes read-only.");
        setting = formatted(diagnosis, "%sReadWritePaths=/tmp ", setting);
    }
    fix_edit_unit(diagnosis, formatted(diagnosis, "%s(one to a line)", setting));
}

void fix_kernel_driver_of(struct diagnosis *diagnosis, const struct gpu_facts *gpu)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    bool runs = strcmp(gpu->pci.kernel_driver, "amdgpu") == 0 || gpu_is_listed(snapshot, gpu);
    if (snapshot->clues[CLUE_POWERED_OFF])
        finding_advice(diagnosis, "Switch to the hybrid or on-demand mode, and reboot.");
    else if (*chip_first_kernel(gpu) &&
             version_below(snapshot->system.kernel, chip_first_kernel(gpu)))
        finding_advice(diagnosis, "Boot a current kernel: those before %s lack this chip.",
                       chip_first_kernel(gpu));
    else if (snapshot->clues[CLUE_SECURE_BOOT] ||
             log_matches(snapshot, "Key was rejected|Required key"))
        finding_advice(diagnosis,
                       "Enrol the module's key with mokutil --import, or turn Secure Boot off.");
    else if (log_matches(snapshot, "Bad return status"))
        finding_advice(diagnosis, "Boot a kernel that this DKMS package supports%s.",
                       gpu->pci.vendor_id == PCI_VENDOR_NVIDIA
                           ? ", with its headers installed"
                           : ", or remove it and use the kernel's own amdgpu");
    else if (log_matches(snapshot, "force_probe"))
        finding_advice(diagnosis,
                       "Boot a newer kernel, or with the force_probe option that it names.");
    else if (gpu->pci.vendor_id == PCI_VENDOR_NVIDIA || log_matches(snapshot, "NVIDIA driver"))
        finding_advice(diagnosis, "Install your distribution's NVIDIA driver, and reboot.");
    else if (runs && gpu->pci.vendor_id == PCI_VENDOR_AMD)
        finding_advice(diagnosis,
                       "amdgpu runs, but without KFD. Boot a kernel that has CONFIG_HSA_AMD, "
                       "or use Mesa's Rusticl, which does not need it.");
    else
        finding_advice(
            diagnosis,
            "Remove nomodeset and any blacklisting of its module in "
            "/etc/modprobe.d, install its firmware, and reboot. A module that DKMS builds "
            "must suit the kernel, and be signed if Secure Boot is on. A new GPU needs a new "
            "kernel.");
    if (snapshot->clues[CLUE_AFTER_UPGRADE])
        finding_advice(diagnosis,
                       "`dkms status` tells whether the module was built for a new kernel.");
    fix_read_kernel_log(diagnosis, gpu->pci.vendor_id == PCI_VENDOR_INTEL ? "i915|xe |firmware"
                                                                          : "amdgpu|NVRM|firmware");
}

void fix_kernel_driver(struct diagnosis *diagnosis)
{
    struct gpu_facts unknown;
    fix_kernel_driver_of(diagnosis, subject(diagnosis->snapshot, &unknown));
}

void fix_loader(struct diagnosis *diagnosis)
{
    const char *line = message(diagnosis);
    if (text_matches(line, " /usr/lib| /lib&libOpenCL.so&not found|not defined&!cuda|nvidia")) {
        finding_advice(diagnosis,
                       "That is the system's own loader. Replace it with a newer one, from a later "
                       "release of the distribution or from the GPU's driver, or use an older "
                       "build of the program. To see which are installed:");
        finding_command(diagnosis, "ldconfig -p | grep libOpenCL");
        return;
    }
    finding_advice(diagnosis,
                   "Install the system's loader, and take the SDK's directory off the front of "
                   "LD_LIBRARY_PATH and /etc/ld.so.conf.d:");
    fix_install(diagnosis, PACKAGE_LOADER);
}

void fix_device_choice(struct diagnosis *diagnosis)
{
    const char *program = diagnosis->snapshot->program.name;
    bool is_other = *program && strcmp(program, "llama.cpp") != 0;
    finding_advice(diagnosis,
                   "Choose the platform and device in the program's settings%s. To see the names:",
                   is_other ? "" : " (GGML_OPENCL_PLATFORM and GGML_OPENCL_DEVICE in llama.cpp)");
    finding_command(diagnosis, "clinfer devices");
}

void fix_vendor_directory(struct diagnosis *diagnosis)
{
    const char *loader = diagnosis->snapshot->program.loader,
               *end = strstr(loader, "/lib/libOpenCL");
    const char *prefix = end ? formatted(diagnosis, "%.*s", (int)(end - loader), loader) : NULL;
    if (!is_live(diagnosis->snapshot) && diagnosis->snapshot->program.vendor_directory[0] &&
        !diagnosis->snapshot->clues[CLUE_CONDA]) {
        fix_set_variable(diagnosis, "OCL_ICD_VENDORS", "/etc/OpenCL/vendors");
        return;
    }
    if (diagnosis->snapshot->clues[CLUE_SECOND_FOLDER] && !diagnosis->snapshot->clues[CLUE_CONDA]) {
        finding_advice(diagnosis,
                       "Link the other directory's .icd files into /etc/OpenCL/vendors.");
        return;
    }
    finding_advice(diagnosis, "Let conda's loader see the system's drivers:");
    finding_command(diagnosis, "conda install %s-c conda-forge ocl-icd-system",
                    prefix ? formatted(diagnosis, "-p %s ", quoted(diagnosis, prefix)) : "");
    if (!has_gpu(diagnosis->snapshot) && !is_live(diagnosis->snapshot))
        finding_advice(diagnosis, "If the system has none, conda-forge's pocl runs on the CPU.");
}

void fix_missing_driver(struct diagnosis *diagnosis)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    struct gpu_facts unknown;
    const struct gpu_facts *gpu = subject(snapshot, &unknown);
    if (strstr(diagnosis->current->summary.data, "for the CPU")) {
        fix_install(diagnosis, PACKAGE_POCL);
    } else if (gpu->pci.vendor_id == PCI_VENDOR_AMD && snapshot->clues[CLUE_HAS_AMDGPU_PRO] &&
               !snapshot->clues[CLUE_HAS_ROCM]) {
        finding_advice(
            diagnosis,
            "AMD's installer leaves OpenCL out unless it is asked for. Run it again with "
            "--opencl=legacy for a card before Vega, or --opencl=rocr for a later one; "
            "from 21.40 on, also with --usecase=opencl.");
    } else if (gpu->pci.vendor_id == PCI_VENDOR_AMD && snapshot->clues[CLUE_HAS_ROCM] &&
               !chip_predates_rocm(gpu)) {
        if (!snapshot->clues[CLUE_HAS_AMD_OPENCL]) {
            finding_advice(
                diagnosis,
                "ROCm's OpenCL driver is a package of its own (rocm-opencl in AMD's repository):");
            fix_install(diagnosis, PACKAGE_ROCM);
        }
        finding_advice(diagnosis, "If it is installed, register it:");
        finding_command(diagnosis, "sudo mkdir -p /etc/OpenCL/vendors");
        finding_command(diagnosis, "find /opt/rocm/ -name libamdocl64.so | head -n 1 "
                                   "| sudo tee /etc/OpenCL/vendors/amdocl64.icd");
    } else if (gpu->pci.vendor_id) {
        if (in_container(snapshot))
            finding_advice(diagnosis, "A container needs a driver of its own, in its image.");
        fix_install_driver(diagnosis, gpu);
    } else {
        finding_advice(diagnosis,
                       "Install the GPU's OpenCL driver; `clinfer doctor` on that machine "
                       "says which. Without a GPU:");
        fix_install(diagnosis, PACKAGE_POCL);
    }
}

void fix_dependency(struct diagnosis *diagnosis)
{
    const char *words =
        formatted(diagnosis, "%s %s", diagnosis->current->summary.data, message(diagnosis));
    if (text_matches(words, "libtinfo.so.5|libncurses.so.5")) {
        finding_advice(diagnosis,
                       "Install the old ncurses, or if it is not packaged, a newer driver:");
        fix_install(diagnosis, PACKAGE_TINFO);
    } else if (strstr(words, "libnvidia-") && in_container(diagnosis->snapshot)) {
        finding_advice(
            diagnosis,
            "Bind the host's copy of that library into the container, or update what brings "
            "NVIDIA's libraries in: its container toolkit, or Apptainer's nvliblist.conf.");
    } else if (strstr(words, "libnvidia-")) {
        finding_advice(
            diagnosis,
            "Install that library in the version of NVIDIA's driver, where the linker finds it: "
            "Debian has libnvidia-nvvm4, in nvidia/current.");
    } else if (strstr(words, "device library")) {
        finding_advice(diagnosis,
                       "Install rocm-device-libs and comgr, in the version of the rest of ROCm.");
    } else if (text_matches(words, "inking of kernel|\"ld\"|ld.lld")) {
        finding_advice(diagnosis,
                       "Install the linker that it names, and the C library's development files.");
    } else if (text_matches(words, "comgr|COMGR|without a compiler")) {
        finding_advice(diagnosis,
                       "Install comgr in the version of the rest of ROCm, and what it needs, "
                       "such as libtinfo5. This names what is missing:");
        finding_command(diagnosis, "LD_DEBUG=libs clinfo 2>&1 | grep -iE 'error|comgr'");
    } else if (strstr(words, NOT_FOUND)) {
        finding_advice(
            diagnosis,
            "Install the library that the message names, or finish the system's upgrade.");
    } else {
        finding_advice(diagnosis,
                       "Install the library that is missing. `clinfer doctor` names it.");
    }
}

void fix_bundled_library(struct diagnosis *diagnosis)
{
    if (diagnosis->snapshot->clues[CLUE_CONDA] || text_matches(message(diagnosis), "conda|mamba")) {
        finding_advice(diagnosis, "Give the environment a libstdc++ as new as the system's:");
        finding_command(diagnosis, "conda install -c conda-forge libstdcxx-ng");
    } else {
        finding_advice(diagnosis, "Move the program's own copy of the library aside, so that the "
                                  "system's is used. If it is the system's, take a driver that was "
                                  "built for this distribution.");
    }
}

void fix_stale_path(struct diagnosis *diagnosis)
{
    finding_advice(diagnosis,
                   "Write the path of the installed library in the .icd file, or reinstall "
                   "the driver if there is none. To compare them:");
    finding_command(diagnosis, "grep . /etc/OpenCL/vendors/*.icd");
    if (main_vendor(diagnosis->snapshot) == PCI_VENDOR_AMD || strstr(message(diagnosis), "amdocl"))
        finding_command(diagnosis, "find /opt -name 'libamdocl64.so*'");
}

void fix_rusticl_variable(struct diagnosis *diagnosis)
{
    uint32_t vendor = main_vendor(diagnosis->snapshot);
    if (!vendor)
        finding_advice(diagnosis, "For an AMD GPU (Intel's is iris, and the CPU llvmpipe):");
    fix_set_variable(diagnosis, "RUSTICL_ENABLE", vendor == PCI_VENDOR_INTEL ? "iris" : "radeonsi");
}

static void leave_driver(struct diagnosis *diagnosis, enum driver driver)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    const struct gpu_facts unknown = {.pci.vendor_id = PCI_VENDOR_AMD}, *gpu = main_gpu(snapshot);
    fix_other_driver(diagnosis, gpu && gpu->pci.vendor_id == PCI_VENDOR_AMD ? gpu : &unknown,
                     driver);
}

void fix_off_rocm(struct diagnosis *diagnosis)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    const char *id = diagnosis->current->fault->id;
    bool polaris = strstr(id, "polaris");
    if (strstr(id, "atomics"))
        finding_advice(diagnosis, "ROCm needs a PCIe 3 slot wired to the CPU; Mesa does not.");
    if (text_matches(message(diagnosis), "by radeon|DRM version"))
        finding_advice(diagnosis,
                       "Boot with radeon.si_support=0 amdgpu.si_support=1 "
                       "radeon.cik_support=0 amdgpu.cik_support=1 on the kernel's command line.");
    if (polaris && rocm_below(snapshot, "6.0")) {
        fix_set_variable(diagnosis, "ROC_ENABLE_PRE_VEGA", "1");
        return;
    }
    leave_driver(diagnosis, DRIVER_AMD_APP);
    if (polaris && !rocm_from(snapshot, "6.0"))
        finding_advice(diagnosis, "On ROCm 4.5 to 5.7, ROC_ENABLE_PRE_VEGA=1 is enough.");
}

void fix_off_clover(struct diagnosis *diagnosis)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    if (!snapshot->device_count && snapshot->clues[CLUE_HAS_AMD_OPENCL])
        finding_advice(diagnosis,
                       "Have the program choose AMD's platform. If that lacks the card:");
    leave_driver(diagnosis, DRIVER_CLOVER);
}

void fix_nvidia_icd(struct diagnosis *diagnosis)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    if (!is_live(snapshot) && in_container(snapshot) && !snapshot->clues[CLUE_CUDA_WORKS])
        finding_advice(diagnosis, "In the container, where nvidia-smi must work (--gpus all):");
    finding_command(diagnosis, "sudo mkdir -p /etc/OpenCL/vendors");
    fix_write_icd(diagnosis, "/etc/OpenCL/vendors/nvidia.icd", "libnvidia-opencl.so.1");
}

void fix_nvidia_uvm(struct diagnosis *diagnosis)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    if (snapshot->clues[CLUE_AFTER_SUSPEND] ||
        text_matches(message(diagnosis), "Input/output| 999")) {
        finding_advice(diagnosis, "Stop the programs that use the GPU, and reload it:");
        finding_command(diagnosis, "sudo rmmod nvidia_uvm");
    } else {
        finding_advice(diagnosis, "Install nvidia-modprobe, which loads it for any user%s:",
                       in_container(snapshot) ? ", on the host" : "");
    }
    finding_command(diagnosis, "sudo nvidia-modprobe -u -c=0");
}

void fix_intel_legacy_for(struct diagnosis *diagnosis, const struct gpu_facts *gpu)
{
    finding_advice(diagnosis, "Releases after 24.35 lack Gen8 to Gen11; Intel's "
                              "intel-opencl-icd-legacy1 packages have them.");
    fix_other_driver(diagnosis, gpu, DRIVER_INTEL);
}

void fix_intel_legacy(struct diagnosis *diagnosis)
{
    struct gpu_facts unknown;
    fix_intel_legacy_for(diagnosis, subject(diagnosis->snapshot, &unknown));
}

void fix_intel_runtime(struct diagnosis *diagnosis)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    const struct gpu_facts *gpu = main_gpu(snapshot);
    bool small_bar = strstr(message(diagnosis), " BAR ") || snapshot->clues[CLUE_SMALL_BAR];
    if (small_bar)
        finding_advice(diagnosis, "Turn on Resizable BAR and Above 4G Decoding in the firmware.");
    if (text_starts(snapshot->software.intel, "25.18.33578"))
        finding_advice(diagnosis, "This release has a known regression; 25.13.33276.16 does not.");
    if (small_bar)
        return;
    if (gpu && strcmp(gpu->pci.kernel_driver, "xe") == 0)
        finding_advice(diagnosis,
                       "The xe kernel driver serves it, with a runtime that is new enough.");
    fix_newer_driver(diagnosis, DRIVER_INTEL);
    if (gpu && !chip_is_integrated(gpu))
        finding_advice(diagnosis, "An Arc card also needs Resizable BAR, in the firmware.");
}

void fix_old_driver(struct diagnosis *diagnosis)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    if (main_vendor(snapshot) == PCI_VENDOR_INTEL || strstr(message(diagnosis), "deviceId"))
        fix_newer_driver(diagnosis, DRIVER_INTEL);
    else
        fix_newer_driver(diagnosis, sole_driver(snapshot));
    if (strstr(message(diagnosis), "Linux 6.8")) {
        finding_advice(diagnosis, "Until then:");
        finding_command(diagnosis, "export NEOReadDebugKeys=1 OverrideGpuAddressSpace=48");
    }
}

void fix_fp16(struct diagnosis *diagnosis, const char *mesa)
{
    if (version_below(mesa, "23.2")) {
        fix_newer_mesa(diagnosis);
        return;
    }
    finding_advice(diagnosis, "Rusticl has fp16 from Mesa 25.2 on, and from 23.2 with:");
    fix_set_variable(diagnosis, "RUSTICL_FEATURES", "fp16");
}

void fix_feature(struct diagnosis *diagnosis)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    const char *need = diagnosis->current->summary.data;
    enum driver driver = sole_driver(snapshot);
    uint32_t vendor = main_vendor(snapshot);
    bool maybe_mesa =
        driver == DRIVER_RUSTICL || (driver == DRIVER_OTHER && vendor != PCI_VENDOR_NVIDIA);
    if (strstr(need, "fp16")) {
        finding_advice(diagnosis,
                       "Have the program use single precision. ROCm and Intel's runtime have "
                       "fp16; Clover does not, nor does NVIDIA's driver list it.");
        if (maybe_mesa)
            fix_fp16(diagnosis, mesa_version(snapshot));
    } else if (strstr(need, "fp64")) {
        finding_advice(diagnosis, "Have the program use single precision, or emulate fp64:");
        if (vendor == PCI_VENDOR_INTEL && driver != DRIVER_RUSTICL)
            finding_command(diagnosis,
                            "export OverrideDefaultFP64Settings=1 IGC_EnableDPEmulation=1");
        else if (maybe_mesa)
            fix_set_variable(diagnosis, "RUSTICL_FEATURES", "fp64");
    } else if (driver == DRIVER_OTHER && vendor != PCI_VENDOR_NVIDIA &&
               vendor != PCI_VENDOR_INTEL) {
        finding_advice(diagnosis, "Clover lacks it. If that is the platform, take another.");
        leave_driver(diagnosis, DRIVER_CLOVER);
    } else {
        finding_advice(diagnosis,
                       "OpenCL itself works. Use a driver that has this, or a version of the "
                       "program that does without.");
    }
}

void fix_timeout(struct diagnosis *diagnosis, uint32_t vendor_id)
{
    const struct gpu_facts *gpu = main_gpu(diagnosis->snapshot);
    bool on_xe = (gpu && strcmp(gpu->pci.kernel_driver, "xe") == 0) ||
                 strstr(message(diagnosis), "Timedout job");
    finding_advice(diagnosis, "Use smaller batches%s.",
                   vendor_id == PCI_VENDOR_AMD      ? ", or boot with amdgpu.lockup_timeout=60000"
                   : vendor_id == PCI_VENDOR_NVIDIA ? ", or a GPU that drives no display"
                   : vendor_id != PCI_VENDOR_INTEL  ? ", so that no kernel runs for seconds"
                   : on_xe ? ", or raise the xe engine's job_timeout_ms in /sys"
                           : ", or boot with i915.request_timeout_ms=0 i915.enable_hangcheck=0");
}

void fix_watchdog(struct diagnosis *diagnosis)
{
    const char *line = message(diagnosis);
    fix_timeout(diagnosis,
                text_matches(line, "amdgpu|The CS|GPU node|signaled seq") ? PCI_VENDOR_AMD
                : text_matches(line, "i915|Fence exp|GPU hang|GPU HANG|Resetting|Timedout job")
                    ? PCI_VENDOR_INTEL
                    : main_vendor(diagnosis->snapshot));
}

void fix_gpu_fault(struct diagnosis *diagnosis)
{
    if (find_variable(diagnosis->snapshot, "HSA_OVERRIDE_GFX_VERSION"))
        finding_advice(diagnosis,
                       "Unset HSA_OVERRIDE_GFX_VERSION, which has code compiled for another chip.");
    if (strstr(diagnosis->current->summary.data, "stopped answering")) {
        finding_advice(
            diagnosis,
            "Try a newer, or else an older, release of the kernel, linux-firmware and ROCm.");
        return;
    }
    finding_advice(diagnosis,
                   "The fault is in the program's kernel or in the driver. If only one program "
                   "does this, report it there. Otherwise try another release of the driver "
                   "and the kernel, or another platform.");
}

void fix_build(struct diagnosis *diagnosis)
{
    finding_advice(diagnosis,
                   "The compiler's log says why. If `clinfer doctor` finds that the driver "
                   "builds kernels, the program's do not suit it: clear the program's "
                   "kernel cache, update it, or choose another platform.");
}

void fix_one_at_a_time(struct diagnosis *diagnosis)
{
    finding_advice(diagnosis,
                   "`clinfer doctor` starts each driver alone, and names the one. Update or "
                   "downgrade it, or disable its file in /etc/OpenCL/vendors.");
}

void fix_early_service(struct diagnosis *diagnosis)
{
    finding_advice(diagnosis, "Have it wait for the GPU's driver.");
    fix_edit_unit(diagnosis, "ExecStartPre=/bin/sleep 30");
}

static void disable_mesa(struct diagnosis *diagnosis)
{
    finding_command(diagnosis, "for f in /etc/OpenCL/vendors/{mesa,rusticl}.icd; do "
                               "[ ! -e $f ] || sudo mv $f{,.off}; done");
}

void fix_conflict(struct diagnosis *diagnosis)
{
    finding_advice(diagnosis, "Keep one. For AMD's, remove Mesa's OpenCL package, or disable it:");
    disable_mesa(diagnosis);
}

void fix_empty_platform(struct diagnosis *diagnosis)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    finding_advice(diagnosis,
                   "Choose the GPU's platform in the program, or update the program. "
                   "Failing that, take the empty platform's file out of /etc/OpenCL/vendors.");
    if (!driver_is_mesa(sole_driver(snapshot)) &&
        (driver_is_empty(snapshot, DRIVER_CLOVER) || driver_is_empty(snapshot, DRIVER_RUSTICL)))
        disable_mesa(diagnosis);
    if (driver_is_empty(snapshot, DRIVER_RUSTICL) && main_vendor(snapshot) == PCI_VENDOR_AMD) {
        finding_advice(diagnosis, "Or give Rusticl the GPU as well:");
        fix_rusticl_variable(diagnosis);
    }
}

void fix_mask(struct diagnosis *diagnosis)
{
    const char *name = "HSA_OVERRIDE_GFX_VERSION";
    EACH_VARIABLE (variable, diagnosis->snapshot)
        if (text_starts(message(diagnosis), variable->name))
            name = variable->name;
    finding_advice(diagnosis, "OpenCL seldom needs it. Take it out wherever it is set, and:");
    finding_command(diagnosis, "unset %s", quoted(diagnosis, name));
}

void fix_hang(struct diagnosis *diagnosis)
{
    const struct gpu_facts *gpu = main_gpu(diagnosis->snapshot);
    if (gpu && strcmp(chip_of(gpu)->name, "Hawaii") == 0) {
        finding_advice(diagnosis, "ROCm is known to hang on Hawaii cards. Remove it.");
        fix_other_driver(diagnosis, gpu, DRIVER_AMD_APP);
    } else {
        finding_advice(diagnosis, "%s", diagnosis->current->fault->advice);
    }
}

void fix_old_mesa(struct diagnosis *diagnosis)
{
    fix_newer_mesa(diagnosis);
    fix_set_variable(diagnosis, "RUSTICL_ENABLE", "radeonsi");
}

void fix_requirement(struct diagnosis *diagnosis)
{
    const char *summary = diagnosis->current->summary.data;
    const struct gpu_facts *gpu = main_gpu(diagnosis->snapshot);
    if (strstr(summary, "Mesa's OpenCL") && gpu && chip_predates_rocm(gpu)) {
        finding_advice(diagnosis, "ROCm lacks this chip too, which leaves AMD's legacy driver "
                                  "(amdgpu-install --opencl=legacy) or the CPU.");
        return;
    }
    if (strstr(summary, "Mesa's OpenCL")) {
        finding_advice(
            diagnosis,
            "Install the GPU maker's driver, and disable Mesa's files in /etc/OpenCL/vendors:");
        fix_install(diagnosis, main_vendor(diagnosis->snapshot) == PCI_VENDOR_INTEL ? PACKAGE_INTEL
                                                                                    : PACKAGE_ROCM);
        if (gpu && gpu->pci.vendor_id == PCI_VENDOR_AMD && *chip_first_release(gpu, DRIVER_AMD_APP))
            finding_advice(
                diagnosis,
                "This chip needs ROCm %s or later. If the distribution's is older, take AMD's.",
                chip_first_release(gpu, DRIVER_AMD_APP));
        return;
    }
    finding_advice(
        diagnosis, "%s",
        text_matches(summary, "llama.cpp")
            ? "No driver changes that. Use its Vulkan backend, or clinfer."
        : text_matches(summary, "hashcat") ? "Install the GPU maker's driver, or pass --force."
        : strstr(summary, "more memory")   ? "Lower the program's demand. An APU's driver may see "
                                             "only the firmware's share, which can be enlarged."
        : strstr(summary, "Blender")       ? "Use its HIP, CUDA or oneAPI backend, or Blender 2.93."
        : strstr(summary, "no CPU device")
            ? "Nothing is broken. Let it use its own CPU code, or a GPU."
        : diagnosis->snapshot->clues[CLUE_PROGRAM_HAS_GPU] &&
                !diagnosis->snapshot->clues[CLUE_REFUSED] && !strstr(summary, "darktable")
            ? "Leave the drivers as they are, and go by the program's last message."
        : strstr(summary, "darktable") ||
                strcmp(diagnosis->snapshot->program.name, "darktable") == 0
            ? "Turn OpenCL and this driver on in its preferences, under processing."
            : "Leave the drivers as they are. See which devices the program accepts, and its "
              "settings for them.");
}
