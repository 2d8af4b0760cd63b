/* Why a program sees no GPU. */
#include "doctor/suspects.h"

#include <stdlib.h>
#include <string.h>

static bool may_be(const struct lineup *lineup, uint32_t vendor)
{
    return !lineup->vendor || lineup->vendor == vendor;
}

/* What the checks inferred, from facts that other causes may explain as well. */
static void suspect_findings(struct lineup *lineup)
{
    EACH_OF (finding, finding, lineup->diagnosis->findings, lineup->diagnosis->finding_count) {
        if (finding->severity != SEVERITY_ERROR || finding->certainty != LIKELY ||
            lineup->count == MAX_CANDIDATES)
            continue;
        /* Whoever has ROCm means to use it, and an idle Rusticl is then a way out, not the cause.
         */
        bool is_aside = text_starts(finding->fault->id, "rusticl-") &&
                        (find_platform(lineup->snapshot, DRIVER_AMD_APP) ||
                         lineup->clues[CLUE_HAS_ROCM] || lineup->vendor != PCI_VENDOR_AMD);
        suspect(lineup, is_aside ? FITTING : TELLING - 1, finding->fault->id, finding->summary.data,
                NULL);
    }
}

static void suspect_sandboxes(struct lineup *lineup)
{
    const struct snapshot *snapshot = lineup->snapshot;
    const bool *clues = lineup->clues;
    enum sandbox sandbox = snapshot->system.sandbox;
    if (in_wsl(snapshot) && !any_gpu_works(snapshot))
        suspect(lineup, DECISIVE + 20, "wsl", "No OpenCL driver reaches a GPU under WSL",
                "WSL has no Linux kernel driver for the card, only /dev/dxg.");
    /* A sandbox is to blame only for what differs outside it. */
    int confined = clues[CLUE_FAILS_OUTSIDE]                 ? POSSIBLE
                   : lineup->healthy && !clues[CLUE_REFUSED] ? DECISIVE
                                                             : RULED_OUT;
    if (sandbox == SANDBOX_FLATPAK || sandbox == SANDBOX_SNAP)
        suspect(lineup,
                confined         ? confined
                : lineup->missed ? TELLING + 10
                                 : FITTING,
                "flatpak-or-snap", "The sandbox hides the host's drivers",
                "The program runs in a Flatpak or Snap, and finds no GPU there.");
    if (clues[CLUE_VIRTUAL_MACHINE] && !lineup->healthy && !clues[CLUE_CUDA_WORKS] &&
        !lineup->in_kfd && !(lineup->gpu && lineup->gpu->pci.address[0]))
        suspect(lineup,
                lineup->vendor ? (lineup->vendor == PCI_VENDOR_NVIDIA && !clues[CLUE_DESKTOP_GUEST]
                                      ? FITTING
                                      : TELLING + 10)
                               : RULED_OUT,
                "virtual-machine", "The virtual machine does not have the host's GPU",
                "A guest gets only a display adapter, unless the card is passed through.");
    if (system_is(snapshot, "nixos") && (!lineup->has_platform || clues[CLUE_NO_PLATFORM]))
        suspect(lineup, lineup->has_platform ? FITTING : TELLING + 10, "nixos",
                "The loader finds no driver on this NixOS",
                "NixOS registers drivers only through its configuration.");
    if (clues[CLUE_CONDA] && (lineup->healthy || !lineup->has_platform || clues[CLUE_NO_PLATFORM]))
        suspect(lineup,
                clues[CLUE_CONDA_BRIDGED]                     ? POSSIBLE
                : confined                                    ? confined
                : clues[CLUE_ICDS_LISTED] && !lineup->has_icd ? POSSIBLE
                : clues[CLUE_NO_PLATFORM]                     ? TELLING + 5
                                                              : FITTING + 5,
                "private-vendor-directory", "conda's loader does not see the system's drivers",
                "It reads only the environment's own etc/OpenCL/vendors.");
    const char *directory = snapshot->program.vendor_directory;
    if (*directory && !text_starts(directory, "/etc/") &&
        !find_variable(snapshot, "OCL_ICD_VENDORS"))
        suspect(lineup, DECISIVE, "private-vendor-directory",
                "The loader looks for drivers in another directory",
                formatted(lineup->diagnosis, "It opens %s.", directory));
    else if (clues[CLUE_SECOND_FOLDER])
        suspect(lineup, FITTING, "private-vendor-directory",
                "The loader looks for drivers in another directory",
                "There are two directories of .icd files, and it reads only one.");
    if (clues[CLUE_DEV_NAME_FAILS] || clues[CLUE_LOADER_FAILS])
        suspect(lineup, TELLING + 10, "no-dev-symlink", "The program cannot load libOpenCL.so",
                "Only the development package has that name, and it brings the loader too.");
    else if (clues[CLUE_NO_DEV_NAME])
        suspect(lineup, lineup->healthy ? DECISIVE - 5 : SEPARATING, "no-dev-symlink",
                "The program opens libOpenCL.so, and only libOpenCL.so.1 is installed",
                "The list of libraries lacks the name without a version.");
    else if (lineup->missed && !clues[CLUE_CONDA] && !clues[CLUE_WORKS_AS_ROOT] && !sandbox &&
             (lineup->healthy || (clues[CLUE_NO_PLATFORM] && !clues[CLUE_PLATFORMS_LISTED])))
        suspect(lineup,
                rocm_from(snapshot, "6.3") ||
                        (strcmp(snapshot->program.name, "folding@home") == 0 &&
                         !has_status(snapshot, -1))
                    ? FITTING - 2
                : lineup->healthy ? PLAUSIBLE - 5
                                  : POSSIBLE,
                "no-dev-symlink", "The program opens libOpenCL.so, which is not installed",
                "Only development packages have that name, and ROCm had until 6.3.");
    if (clues[CLUE_WORD_SIZE] && lineup->healthy)
        suspect(lineup, TELLING, "icd-unusable-file",
                "A 32-bit program needs a 32-bit loader and driver",
                "Those that clinfo uses have 64 bits.");
    if (clues[CLUE_READ_ONLY_HOME])
        suspect(lineup, clues[CLUE_HAS_POCL] ? TELLING : PLAUSIBLE, "driver-cache-unwritable",
                "The driver cannot write its cache", "PoCL offers no device without one.");
    if (clues[CLUE_BUNDLED])
        suspect(lineup,
                lineup->healthy && strcmp(snapshot->program.name, "resolve") != 0 &&
                        !clues[CLUE_SERVICE]
                    ? SEPARATING + 5
                : lineup->healthy || clues[CLUE_AFTER_UPGRADE] ? FITTING - 5
                                                               : PLAUSIBLE,
                "bundled-library", "The program's own libraries keep the driver from loading",
                "It brings libraries that drivers also use.");
    if (!in_container(snapshot) || clues[CLUE_CUDA_WORKS] ||
        (clues[CLUE_VIDEO_WORKS] && lineup->vendor != PCI_VENDOR_AMD) || clues[CLUE_NODES_PASSED] ||
        lineup->in_kfd || clues[CLUE_FAILS_OUTSIDE])
        return;
    bool lacks_kfd =
        clues[CLUE_ONLY_DRI_PASSED] && lineup->vendor == PCI_VENDOR_AMD && !clues[CLUE_HAS_MESA];
    if (lacks_kfd || !clues[CLUE_ONLY_DRI_PASSED])
        suspect(lineup, lacks_kfd || clues[CLUE_NO_NODES_PASSED] ? TELLING + 10 : PLAUSIBLE,
                "container-no-devices", "The container lacks the GPU's device nodes",
                lacks_kfd ? "ROCm needs /dev/kfd as well as /dev/dri."
                          : "Nothing shows them passed in.");
}

static void suspect_access(struct lineup *lineup)
{
    const struct snapshot *snapshot = lineup->snapshot;
    const bool *clues = lineup->clues;
    bool nvidia = lineup->vendor == PCI_VENDOR_NVIDIA, service = clues[CLUE_SERVICE];
    bool intel = lineup->vendor == PCI_VENDOR_INTEL;
    bool opens = clues[CLUE_FAILS_AS_ROOT] || (lineup->in_kfd && !service) ||
                 (intel && clues[CLUE_VIDEO_WORKS]);
    const char *fault = "device-node-permission", *claim = "This user may not open the GPU";
    /* Root opens any node, but also reads any file, and has other variables. A closed node leaves
     * the platform there, except with Intel's runtime and old ROCm. */
    bool may_be_file = clues[CLUE_WORKS_AS_ROOT] && !clues[CLUE_LACKS_GROUPS] &&
                       !clues[CLUE_ROOT_CURES] &&
                       (clues[CLUE_IN_GROUPS] || nvidia ||
                        (clues[CLUE_NO_PLATFORM] && lineup->vendor != PCI_VENDOR_INTEL));
    if (may_be_file) {
        suspect(lineup, FITTING, fault, claim, "It works as root.");
        suspect(lineup, FITTING - 5, "icd-unusable-file",
                "Only root may read the driver's .icd file or library", "It works as root.");
        suspect(lineup, PLAUSIBLE, "loader-shadowed",
                "This user's variables lead to another loader or library than root's",
                "It works as root.");
    } else if (clues[CLUE_WORKS_AS_ROOT] && !nvidia)
        suspect(lineup, DECISIVE + 10, fault, claim, "It works as root.");
    else if (clues[CLUE_OTHER_USER_WORKS] && !clues[CLUE_IN_GROUPS] && !nvidia)
        suspect(lineup, TELLING + 5, fault, claim, "It depends on the account.");
    else if (clues[CLUE_LACKS_GROUPS] && !opens && !nvidia)
        suspect(lineup, lineup->has_platform || lineup->has_package ? TELLING + 5 : PLAUSIBLE,
                fault, claim, "The user is not in the group that owns its nodes.");
    else if (clues[CLUE_ONLY_VIDEO_GROUP] && !clues[CLUE_IN_GROUPS] && !opens && !nvidia &&
             !(system_is(snapshot, "ubuntu") && version_below(snapshot->system.release, "20")))
        suspect(lineup, FITTING, fault, claim,
                "The user is in video, and the nodes now belong to render.");
    else if (clues[CLUE_REMOTE] && !clues[CLUE_IN_GROUPS] && !opens && !nvidia)
        suspect(lineup, lineup->healthy ? TELLING : FITTING - 2, fault, claim,
                "Without the group, only whoever sits at the machine may.");
    else if (!opens && !clues[CLUE_IN_GROUPS] && !nvidia && (service || !lineup->healthy))
        suspect(lineup,
                service && lineup->healthy ? FITTING
                : intel && (lineup->has_icd || lineup->has_package) && !clues[CLUE_WORKED_BEFORE]
                    ? FITTING - 10
                : lineup->has_platform ? PLAUSIBLE - 5
                                       : POSSIBLE,
                fault, claim, "A service's account gets none of the access that a login does.");
    if (clues[CLUE_RESTART_CURES])
        suspect(lineup, DECISIVE, "service-starts-early",
                "The service starts before the GPU is ready",
                "It finds the GPU once it is restarted.");
    /* Every driver but NVIDIA's opens a render node. */
    if (node_is(snapshot, "/dev/dri", NODE_MISSING) && !nvidia && !snapshot->system.sandbox)
        suspect(lineup, TELLING + 5, "kernel-driver-missing",
                "The GPU's kernel driver is not loaded", "There is no render node in /dev/dri.");
    else if (node_is(snapshot, "/dev/dri", NODE_MISSING) && !nvidia && in_container(snapshot))
        suspect(lineup, DECISIVE, "container-no-devices",
                "The container lacks the GPU's device nodes",
                "There is no render node in /dev/dri.");
    bool confined = service || in_container(snapshot);
    if (clues[CLUE_SELINUX] || (confined && system_is(snapshot, "fedora")))
        suspect(lineup,
                clues[CLUE_SELINUX] ? DECISIVE
                : lineup->healthy   ? FITTING - 5
                                    : POSSIBLE,
                "selinux-denies-gpu", "SELinux denies access to the GPU",
                "Its policy confines services and containers.");
    if (service)
        suspect(lineup,
                clues[CLUE_STRICT_UNIT] ? DECISIVE
                : lineup->healthy       ? PLAUSIBLE
                                        : POSSIBLE,
                "service-confinement", "The unit's settings keep the service from the GPU",
                "systemd restricts its devices or files.");
}

static void suspect_variables(struct lineup *lineup)
{
    static const char *const masks[] = {"ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL",
                                        "CUDA_VISIBLE_DEVICES"};
    const struct snapshot *snapshot = lineup->snapshot;
    const struct variable *vendors = find_variable(snapshot, "OCL_ICD_VENDORS");
    bool is_usual = vendors && text_matches(vendors->value, "/etc/OpenCL/vendors&!.icd|:");
    if (!vendors && lineup->clues[CLUE_LOADER_VARIABLE])
        suspect(lineup, TELLING, "loader-env-misuse",
                "A variable of the loader hides the installed drivers",
                "Loaders agree only on OCL_ICD_VENDORS with one directory.");
    else if (!vendors && lineup->clues[CLUE_SDK_SCRIPT])
        suspect(lineup, lineup->healthy ? TELLING : PLAUSIBLE + 10, "loader-env-misuse",
                "oneAPI's script hides the installed drivers",
                "It sets OCL_ICD_FILENAMES, and puts its own loader first.");
    if (vendors && !is_usual)
        suspect(lineup, snapshot->loader.loader.kind == LOADER_KHRONOS ? DECISIVE : TELLING - 5,
                "loader-env-misuse", "OCL_ICD_VENDORS hides the installed drivers",
                formatted(lineup->diagnosis, "OCL_ICD_VENDORS=%s", vendors->value));
    for (size_t i = 0; i < COUNT_OF(masks); i++) {
        const struct variable *mask = find_variable(snapshot, masks[i]);
        if (mask && *mask->value != '0' &&
            may_be(lineup, i < 2 ? PCI_VENDOR_AMD : PCI_VENDOR_NVIDIA))
            suspect(lineup, TELLING, "hsa-override-or-mask", "A variable hides the GPU",
                    formatted(lineup->diagnosis, "%s=%s", mask->name, mask->value));
    }
}

/* The GPU works for others, so the cause lies with the program. */
static void suspect_program(struct lineup *lineup)
{
    const struct snapshot *snapshot = lineup->snapshot;
    const bool *clues = lineup->clues;
    /* What a driver lacks, or hides, still leaves the program its platform. */
    enum driver sole = clues[CLUE_NO_PLATFORM] ? DRIVER_OTHER : working_driver(snapshot);
    if (sole == DRIVER_RUSTICL)
        suspect(
            lineup,
            clues[CLUE_REFUSED]                               ? PLAUSIBLE
            : clues[CLUE_SERVICE] || clues[CLUE_FROM_DESKTOP] ? TELLING + 5
            : clues[CLUE_WORKS_AS_ROOT]                       ? RULED_OUT
            : find_variable(snapshot, "RUSTICL_ENABLE")       ? FITTING
                                                              : PLAUSIBLE,
            "rusticl-not-enabled", "The program does not get RUSTICL_ENABLE",
            "Only Rusticl serves the GPU, and a shell's variables reach no service or launcher.");
    if (sole == DRIVER_CLOVER)
        suspect(lineup, TELLING, "clover-opencl-1.1", "The program needs more than Clover offers",
                "Only Clover, with OpenCL 1.1 and no images, serves the GPU.");
    if (driver_is_mesa(sole) && strcmp(snapshot->program.name, "folding@home") == 0)
        suspect(lineup, DECISIVE + 5, "program-requirement",
                "OpenCL works, but Folding@home does not support Mesa's OpenCL",
                "Only Mesa serves the GPU.");
    if (clues[CLUE_REFUSED]) {
        suspect(lineup, PLAUSIBLE, "device-lacks-feature",
                "The program needs a feature that the driver lacks", "");
        suspect(lineup, PLAUSIBLE - 5, "driver-too-old",
                "The driver is too old for the GPU or the program", "");
    }
    if (clues[CLUE_ROCM_CLINFO] && !clues[CLUE_CONDA] && !clues[CLUE_SERVICE])
        suspect(lineup, clues[CLUE_NO_PLATFORM] ? TELLING : FITTING, "icd-library-not-on-path",
                "ROCm's OpenCL library is not where the linker looks",
                "AMD's own clinfo finds it beside itself, and other programs do not.");
    if (sole == DRIVER_RUSTICL && strcmp(snapshot->program.name, "darktable") == 0 &&
        !clues[CLUE_FROM_DESKTOP])
        suspect(lineup, FITTING + 5, "program-requirement",
                "darktable leaves Rusticl off until it is chosen", "A driver lists the GPU.");
    bool first_has_gpu = snapshot->platform_count < 2 || snapshot->platforms[0].cut_off;
    EACH_DEVICE (device, snapshot)
        first_has_gpu |= device->platform == 0 && device->device.type == DEVICE_GPU;
    if (!first_has_gpu && !clues[CLUE_NO_PLATFORM] &&
        !platform_is_empty(snapshot, snapshot->platforms))
        suspect(lineup, FITTING + 5, "wrong-device",
                "The program takes the first platform, which has no GPU",
                formatted(lineup->diagnosis, "Platform 0 is %s.",
                          snapshot->platforms[0].platform.name));
    if (!in_container(snapshot))
        suspect(lineup,
                clues[CLUE_NO_PLATFORM]                                ? POSSIBLE
                : !clues[CLUE_REFUSED]                                 ? PLAUSIBLE
                : any_gpu_works(snapshot) || clues[CLUE_WORKS_OUTSIDE] ? SEPARATING + 2
                                                                       : FITTING,
                "program-requirement",
                "OpenCL works; the program's own requirement or setting is the obstacle",
                "A driver lists the GPU.");
    if ((clues[CLUE_NO_PLATFORM] || clues[CLUE_SDK_LOADER]) && !in_container(snapshot))
        suspect(lineup, clues[CLUE_SDK_LOADER] ? FITTING + 5 : PLAUSIBLE + 5, "loader-shadowed",
                "The program uses another loader than clinfo",
                "It finds no platform where clinfo finds one.");
}

static void suspect_rocm_library(struct lineup *lineup)
{
    const struct snapshot *snapshot = lineup->snapshot;
    const struct icd_facts *icd = find_icd(snapshot, DRIVER_AMD_APP);
    const char *library = icd ? icd->icd.library : "", *named = text_after(library, "/rocm-");
    bool moved =
        named && snapshot->software.rocm[0] && !text_starts(named, snapshot->software.rocm);
    if (!icd && (lineup->clues[CLUE_ICDS_LISTED] || !lineup->clues[CLUE_HAS_AMD_OPENCL]))
        return;
    if (*library != '/')
        suspect(lineup, *library ? TELLING - 5 : PLAUSIBLE, "icd-library-not-on-path",
                "ROCm's OpenCL library is not where the linker looks",
                "AMD's .icd file gives only a name, and the library lies under /opt.");
    if (!*library || *library == '/')
        suspect(lineup,
                moved                                        ? DECISIVE
                : named || lineup->clues[CLUE_AFTER_UPGRADE] ? FITTING + 5
                                                             : POSSIBLE,
                "icd-stale-path", "AMD's .icd file names a library that is gone",
                "It holds the path of one release, and is not rewritten for the next.");
    suspect(lineup, POSSIBLE + 10, "icd-missing-dependency",
            "AMD's driver lacks a library that it needs", "");
}

static void suspect_amd(struct lineup *lineup)
{
    const struct snapshot *snapshot = lineup->snapshot;
    const bool *clues = lineup->clues;
    const struct gpu_facts *gpu = lineup->gpu;
    enum generation generation = gpu ? chip_of(gpu)->generation : GENERATION_UNKNOWN;
    bool has_amd_app = find_platform(snapshot, DRIVER_AMD_APP);
    bool installed = clues[CLUE_HAS_ROCM] || clues[CLUE_HAS_AMDGPU_PRO] ||
                     snapshot->software.rocm[0] || find_icd(snapshot, DRIVER_AMD_APP);
    bool enabled = strstr(variable_value(snapshot, "RUSTICL_ENABLE"), "radeonsi");
    if (!finding_find(lineup->diagnosis, "rusticl-too-old") && !enabled &&
        !version_below(mesa_version(snapshot), "23.1") &&
        !(gpu && driver_is_empty(snapshot, DRIVER_RUSTICL)))
        suspect(lineup,
                driver_is_empty(snapshot, DRIVER_RUSTICL) ? (has_amd_app ? POSSIBLE : TELLING - 5)
                : find_platform(snapshot, DRIVER_RUSTICL) ? PLAUSIBLE /* its devices are unknown */
                : clues[CLUE_HAS_RUSTICL] && !installed && !clues[CLUE_NO_PLATFORM] ? TELLING - 5
                : clues[CLUE_HAS_MESA] && !installed && !clues[CLUE_PLATFORMS_LISTED] &&
                        !clues[CLUE_NO_PLATFORM]
                    ? FITTING + 5
                    : RULED_OUT,
                "rusticl-not-enabled", "Rusticl is not enabled for the GPU",
                "It lists only the GPUs that RUSTICL_ENABLE names.");
    bool on_mesa = !installed && clues[CLUE_HAS_MESA];
    if (on_mesa && version_below(mesa_version(snapshot), "23.1") && clues[CLUE_HAS_RUSTICL])
        suspect(lineup, TELLING, "rusticl-too-old", "Mesa is too old to run Rusticl on AMD GPUs",
                "Rusticl has radeonsi from 23.1 on.");
    if (on_mesa && clues[CLUE_HAS_CLOVER] && !find_platform(snapshot, DRIVER_CLOVER) &&
        version_from(mesa_version(snapshot), "25.1"))
        suspect(lineup, TELLING, "clover-removed", "Clover is gone from Mesa",
                "Distributions dropped it with 25.1 or 25.2.");
    if (enabled && (driver_is_empty(snapshot, DRIVER_RUSTICL) || on_mesa)) {
        suspect(lineup, mesa_version(snapshot)[0] ? RULED_OUT : PLAUSIBLE, "rusticl-too-old",
                "Mesa is older than 23.1", "Rusticl stays empty although it is enabled.");
        suspect(lineup, PLAUSIBLE, "rusticl-no-libclc", "Rusticl lacks libclc's SPIR-V files",
                "Rusticl stays empty although it is enabled.");
    }
    if (!has_amd_app && installed &&
        (clues[CLUE_NO_PLATFORM] || clues[CLUE_PLATFORMS_LISTED] ||
         find_icd(snapshot, DRIVER_AMD_APP)))
        suspect_rocm_library(lineup);
    else if (!has_amd_app && !installed)
        return;
    if (has_amd_app && clues[CLUE_NO_PLATFORM] && !driver_is_empty(snapshot, DRIVER_AMD_APP))
        return;
    if (gpu && chip_predates_rocm(gpu))
        suspect(lineup, TELLING - 5, "si-cik-kernel-driver",
                "AMD's drivers cannot use a card this old as it is",
                "It is a GCN 1 or 2 chip, which ROCm lacks and which runs on radeon by default.");
    if (gpu && version_below(snapshot->software.rocm, chip_first_release(gpu, DRIVER_AMD_APP)))
        suspect(lineup, TELLING, "driver-too-old", "This ROCm is older than the GPU",
                "It does not know the chip.");
    bool pre_vega = generation == GENERATION_GFX8 || generation == GENERATION_UNKNOWN;
    bool tried =
        *variable_value(snapshot, "ROC_ENABLE_PRE_VEGA") == '1' && rocm_below(snapshot, "6.0");
    if (pre_vega && (clues[CLUE_HAS_ROCM] || !clues[CLUE_HAS_AMDGPU_PRO]) &&
        !clues[CLUE_NO_PLATFORM] && !rocm_below(snapshot, "4.5") && !tried &&
        !finding_exists(lineup->diagnosis, "rocm-polaris-dropped"))
        suspect(lineup,
                !generation                  ? PLAUSIBLE - 5
                : rocm_from(snapshot, "4.5") ? TELLING + 5
                                             : TELLING - 5,
                "rocm-polaris-dropped", "ROCm leaves out cards older than Vega, such as the RX 580",
                "It has done so since 4.5.");
    if (generation == GENERATION_GFX8 && !lineup->in_kfd &&
        (clues[CLUE_HAS_ROCM] || !clues[CLUE_HAS_AMDGPU_PRO]) && !rocm_from(snapshot, "6.0"))
        suspect(lineup, clues[CLUE_LESSER_SLOT] ? TELLING : PLAUSIBLE, "pcie-atomics",
                "The card's slot lacks PCIe atomics", "ROCm needs them on this generation.");
    if (!clues[CLUE_NO_PLATFORM] && lineup->in_kfd &&
        (generation != GENERATION_GFX8 || rocm_below(snapshot, "4.5")))
        suspect(
            lineup, SEPARATING, "icd-missing-dependency",
            "ROCm's compiler library, or one that it needs, does not load",
            "ROCm's lower layer has the GPU, and its OpenCL driver drops it without a compiler.");
    else if (has_amd_app)
        suspect(lineup, POSSIBLE, "icd-missing-dependency", "ROCm's compiler library does not load",
                "");
}

static void suspect_nvidia(struct lineup *lineup)
{
    const struct snapshot *snapshot = lineup->snapshot;
    const bool *clues = lineup->clues;
    const struct variable *parts = find_variable(snapshot, "NVIDIA_DRIVER_CAPABILITIES");
    if (parts && !text_matches(parts->value, "compute|all"))
        suspect(lineup, DECISIVE + 10, "container-no-devices",
                "The container lacks NVIDIA's compute libraries",
                "NVIDIA_DRIVER_CAPABILITIES does not name compute.");
    if (!lineup->has_icd && in_container(snapshot))
        suspect(lineup,
                clues[CLUE_CUDA_WORKS] || clues[CLUE_NODES_PASSED] ? DECISIVE
                : clues[CLUE_NO_PLATFORM]                          ? SEPARATING
                                                                   : FITTING + 5,
                "nvidia-container-no-icd", "NVIDIA's driver has no .icd file in the container",
                "NVIDIA's toolkit brings the library in, but does not register it.");
    else if (!lineup->has_icd && clues[CLUE_ICDS_LISTED] && lineup->has_package)
        suspect(lineup, DECISIVE, "nvidia-container-no-icd", "NVIDIA's driver has no .icd file",
                "Its library is installed, and /etc/OpenCL/vendors does not name it.");
    if (clues[CLUE_WORKS_AS_ROOT] && !node_is(snapshot, "/dev/nvidia-uvm", NODE_MISSING))
        suspect(lineup, clues[CLUE_ROOT_CURES] ? DECISIVE + 10 : FITTING + 5, "nvidia-uvm",
                "NVIDIA's compute module is not loaded",
                "It works as root, who may load nvidia_uvm and make its node.");
    else if (node_is(snapshot, "/dev/nvidia-uvm", NODE_MISSING))
        suspect(lineup, DECISIVE + 10, "nvidia-uvm", "NVIDIA's compute module is not loaded",
                "/dev/nvidia-uvm is missing.");
    else if (clues[CLUE_AFTER_SUSPEND])
        suspect(lineup, lineup->vendor ? DECISIVE + 10 : FITTING + 5, "nvidia-uvm",
                "NVIDIA's compute module is stuck", "It fails after a suspend.");
    else if (!lineup->healthy && (lineup->has_icd || !clues[CLUE_ICDS_LISTED]))
        suspect(lineup,
                lineup->has_icd       ? FITTING
                : lineup->has_package ? PLAUSIBLE
                                      : POSSIBLE,
                "nvidia-uvm", "NVIDIA's compute module is not loaded",
                "Its OpenCL driver is installed, but does not start.");
    if (!clues[CLUE_CUDA_WORKS] && !lineup->healthy)
        suspect(lineup,
                !clues[CLUE_AFTER_UPGRADE] ? POSSIBLE
                : clues[CLUE_NO_REBOOT]    ? TELLING + 5
                                           : FITTING + 5,
                "nvidia-version-mismatch", "NVIDIA's libraries and kernel module differ in version",
                "It began with an upgrade.");
}

/* Its own packages are older than any release that dropped a GPU. */
static bool is_old_system(const struct snapshot *snapshot)
{
    const struct system_facts *system = &snapshot->system;
    return version_below(system->kernel, "6.0") ||
           (!system->assumed && !in_container(snapshot) &&
            ((strcmp(system->id, "ubuntu") == 0 && version_below(system->release, "24.10")) ||
             (strcmp(system->id, "debian") == 0 && version_below(system->release, "13"))));
}

static void suspect_intel(struct lineup *lineup)
{
    const struct snapshot *snapshot = lineup->snapshot;
    const struct gpu_facts *gpu = lineup->gpu;
    const char *version = snapshot->software.intel;
    if (lineup->clues[CLUE_HAS_RUSTICL] && !lineup->has_package &&
        !lineup->clues[CLUE_NO_PLATFORM] &&
        !strstr(variable_value(snapshot, "RUSTICL_ENABLE"), "iris"))
        suspect(lineup, TELLING - 5, "rusticl-not-enabled", "Rusticl is not enabled for the GPU",
                "It lists only the GPUs that RUSTICL_ENABLE names.");
    if (lineup->clues[CLUE_HAS_BEIGNET])
        suspect(lineup, lineup->has_package ? PLAUSIBLE : TELLING - 5, "beignet",
                "Beignet, Intel's old driver, does not support this GPU",
                "It was abandoned in 2018.");
    /* Which runtime an image has, its user seldom knows. */
    if (!lineup->has_icd && !lineup->has_package && !in_container(snapshot))
        return;
    bool on_xe = gpu && strcmp(gpu->pci.kernel_driver, "xe") == 0;
    bool legacy = gpu && chip_is_legacy_intel(gpu);
    bool began = lineup->clues[CLUE_AFTER_UPGRADE] || lineup->clues[CLUE_WORKED_BEFORE];
    bool is_new_kernel = version_from(snapshot->system.kernel, "6.8") &&
                         version_below(snapshot->system.kernel, "6.10");
    if (legacy && !version_below(version, "24.36"))
        suspect(lineup,
                *version        ? DECISIVE
                : is_new_kernel ? PLAUSIBLE
                : began ||
                        (lineup->has_package && in_container(snapshot) &&
                         lineup->clues[CLUE_ONLY_DRI_PASSED] && lineup->clues[CLUE_SOMETHING_WORKS])
                    ? SEPARATING
                : is_old_system(snapshot) ? POSSIBLE
                                          : PLAUSIBLE + 5,
                "intel-legacy-gpu", "Intel's runtime has dropped this GPU",
                "Releases after 24.35 lack Gen8 to Gen11.");
    if (version_from(snapshot->system.kernel, "6.8") &&
        (*version ? version_below(version, "24.09") : is_new_kernel))
        suspect(lineup, *version || began ? TELLING : FITTING - 2, "driver-too-old",
                "Intel's runtime is too old for this kernel",
                "Releases up to 24.05 find no GPU from Linux 6.8 on.");
    else if (gpu && (*chip_first_release(gpu, DRIVER_INTEL) || (!legacy && in_container(snapshot))))
        suspect(lineup,
                on_xe && version_below(version, "24") ? TELLING
                : on_xe || (!*version && version_from(chip_first_release(gpu, DRIVER_INTEL), "23"))
                    ? FITTING + 5
                : in_container(snapshot) && lineup->has_package ? FITTING
                                                                : PLAUSIBLE,
                "driver-too-old", "Intel's runtime is too old for this GPU or its kernel driver",
                "Distributions' packages lag behind Intel's GPUs.");
    if (lineup->clues[CLUE_SMALL_BAR])
        suspect(lineup, TELLING, "intel-runtime-broken",
                "Intel's runtime refuses a card without Resizable BAR",
                "The text says that it is off.");
    suspect(lineup, text_starts(version, "25.18.33578") ? TELLING : PLAUSIBLE,
            "intel-runtime-broken", "The parts of Intel's runtime do not match",
            "It is installed, but offers no platform.");
}

static void suspect_installation(struct lineup *lineup)
{
    const struct snapshot *snapshot = lineup->snapshot;
    const bool *clues = lineup->clues;
    bool listed =
        clues[CLUE_PLATFORMS_LISTED] || clues[CLUE_NO_PLATFORM] || clues[CLUE_ONLY_OTHERS];
    bool registers =
        lineup->vendor == PCI_VENDOR_NVIDIA && (in_container(snapshot) || lineup->has_package);
    const char *claim =
        lineup->gpu ? formatted(lineup->diagnosis, "No OpenCL driver is installed for the %s",
                                gpu_title(snapshot, lineup->gpu).text)
                    : "No OpenCL driver is installed for the GPU";
    /* AMD's stacks install well without their OpenCL part. */
    bool has_part =
        lineup->has_package && (lineup->vendor != PCI_VENDOR_AMD || clues[CLUE_HAS_AMD_OPENCL] ||
                                clues[CLUE_HAS_MESA] || !listed);
    has_part |= clues[CLUE_WORKED_BEFORE] || clues[CLUE_DRIVER_UPGRADED];
    /* Distributions install no driver by themselves, so it takes a loader that has
     * none for the GPU, and an account of the case in which nobody installed one. */
    bool is_account =
        clues[CLUE_COMPLAINT] || (snapshot->system.id[0] && !snapshot->system.assumed);
    /* But for Ubuntu's, NVIDIA's packages have OpenCL apart from the rest of the driver. */
    bool is_apart = lineup->vendor == PCI_VENDOR_NVIDIA && snapshot->system.id[0] &&
                    !snapshot->system.assumed && !system_is(snapshot, "ubuntu") &&
                    !has_status(snapshot, -1);
    bool never_had = (listed || is_apart) && is_account &&
                     !(lineup->count && lineup->suspects[0].weight >= FITTING - 5) &&
                     !clues[CLUE_SOMETHING_WORKS] && !clues[CLUE_AFTER_UPGRADE] &&
                     !clues[CLUE_AFTER_SUSPEND] && (is_apart || !clues[CLUE_DRIVER_INSTALLED]) &&
                     !lineup->has_package;
    if ((clues[CLUE_VIRTUAL_MACHINE] || clues[CLUE_HAS_NO_GPU]) && !lineup->vendor &&
        !lineup->has_platform && !lineup->has_icd && !clues[CLUE_HAS_POCL]) {
        suspect(lineup, TELLING - 5, "no-icd-files", "No OpenCL driver is installed",
                "Without a GPU it takes one for the CPU, which nothing installs by itself.");
    } else if (clues[CLUE_WANTS_CPU] && !clues[CLUE_HAS_POCL] &&
               !find_platform(snapshot, DRIVER_POCL)) {
        suspect(lineup, TELLING, "no-icd-files", "No OpenCL driver is installed for the CPU",
                "The GPUs' drivers no longer include one.");
    } else if (clues[CLUE_NOTHING_INSTALLED] && !lineup->has_platform && !lineup->has_package &&
               !clues[CLUE_DRIVER_INSTALLED] && !snapshot->system.sandbox) {
        suspect(lineup, TELLING, "no-icd-files", claim,
                "Distributions install none by themselves.");
    } else if (lineup->in_kfd && clues[CLUE_NO_PLATFORM] && !clues[CLUE_HAS_AMD_OPENCL] &&
               !lineup->has_icd && !lineup->healthy && !clues[CLUE_WORKED_BEFORE]) {
        suspect(lineup, TELLING, "no-icd-files",
                "ROCm has the GPU, but its OpenCL driver is not installed or registered",
                "rocminfo lists the GPU, and the loader has no platform.");
    } else if (clues[CLUE_LEFT_OUT] && !find_platform(snapshot, DRIVER_AMD_APP)) {
        suspect(lineup, TELLING, "no-icd-files", claim,
                "AMD's installer was not asked for OpenCL.");
    } else if (clues[CLUE_DRIVER_REMOVED] && !lineup->has_platform) {
        suspect(lineup, TELLING, "no-icd-files", claim, "Its package was removed.");
    } else if (!lineup->has_platform && !lineup->has_icd && !registers) {
        if (clues[CLUE_ICDS_LISTED])
            suspect(lineup, TELLING + 10, "no-icd-files",
                    lineup->has_package ? "The driver is installed, but not registered" : claim,
                    "/etc/OpenCL/vendors has no file for it.");
        else
            suspect(lineup,
                    has_part                             ? PLAUSIBLE - 5
                    : never_had                          ? SEPARATING
                    : listed || snapshot->platform_count ? FITTING + 5
                    : in_container(snapshot)             ? PLAUSIBLE - 5
                                                         : FITTING - 5,
                    "no-icd-files", claim,
                    "No platform serves it, and the text shows no such package.");
    }
    bool bound = clues[CLUE_CUDA_WORKS] || clues[CLUE_VIDEO_WORKS] ||
                 (lineup->gpu && (lineup->gpu->in_kfd || lineup->gpu->pci.kernel_driver[0]));
    bool lacks_kfd = node_is(snapshot, "/dev/kfd", NODE_MISSING) && !in_container(snapshot);
    const char *kernel = lineup->gpu ? chip_first_kernel(lineup->gpu) : "";
    if (!bound && *kernel && version_below(snapshot->system.kernel, kernel))
        suspect(lineup, lineup->vendor == PCI_VENDOR_INTEL ? TELLING + 5 : FITTING,
                "kernel-driver-missing", "The kernel is older than the GPU",
                formatted(lineup->diagnosis, "Its driver has the chip from Linux %s on.", kernel));
    if (clues[CLUE_POWERED_OFF])
        suspect(lineup, TELLING + 10, "kernel-driver-missing",
                "The laptop has switched its card off",
                "In the mode for integrated graphics, its kernel driver is not loaded.");
    if (lacks_kfd || (!bound && clues[CLUE_MODULE_FAILS]))
        suspect(lineup, TELLING + 15, "kernel-driver-missing",
                "The GPU's kernel driver is not loaded",
                lacks_kfd ? "There is no /dev/kfd." : "The text says that it does not load.");
    else if (!bound && !in_container(snapshot))
        suspect(lineup,
                clues[CLUE_SECURE_BOOT]     ? (clues[CLUE_USES_DKMS] ? TELLING : FITTING + 5)
                : clues[CLUE_AFTER_UPGRADE] ? PLAUSIBLE
                                            : POSSIBLE,
                "kernel-driver-missing", "The GPU's kernel driver is not loaded",
                "Secure Boot refuses modules that DKMS builds.");
    if (!lineup->vendor && !snapshot->platform_count)
        suspect(lineup, clues[CLUE_DRIVER_INSTALLED] || has_part ? PLAUSIBLE + 10 : POSSIBLE + 10,
                "icd-missing-dependency", "A driver is installed, but does not load", "");
}

/* The driver works, so the cause lies in what differs between the cards. */
static void suspect_one_card(struct lineup *lineup)
{
    enum generation generation =
        lineup->gpu ? chip_of(lineup->gpu)->generation : GENERATION_UNKNOWN;
    if (lineup->clues[CLUE_HAS_ROCM] && may_be(lineup, PCI_VENDOR_AMD))
        suspect(lineup, generation >= GENERATION_VEGA ? POSSIBLE : FITTING + 5, "pcie-atomics",
                "The other card's slot lacks PCIe atomics", "ROCm needs them of each slot.");
    suspect(lineup, PLAUSIBLE, "hsa-override-or-mask", "A variable hides the other card", "");
    suspect(lineup, PLAUSIBLE - 5, "kernel-driver-missing",
            "The kernel driver has not started the other card", "");
}

void suspect_missing_gpu(struct lineup *lineup)
{
    suspect_findings(lineup);
    /* Nothing that could be installed or set would serve it. */
    if (lineup->count && lineup->gpu && chip_is_obsolete(lineup->gpu) && !lineup->healthy &&
        !lineup->clues[CLUE_HAS_BEIGNET] && !system_is(lineup->snapshot, "nixos"))
        return;
    if (lineup->clues[CLUE_ONE_OF_TWO])
        suspect_one_card(lineup);
    suspect_sandboxes(lineup);
    suspect_access(lineup);
    suspect_variables(lineup);
    if (lineup->vendor == PCI_VENDOR_NVIDIA ||
        (!lineup->vendor && lineup->clues[CLUE_AFTER_SUSPEND]))
        suspect_nvidia(lineup);
    if (lineup->healthy)
        suspect_program(lineup);
    /* A driver that works for someone is installed, and suits the GPU. Without a loader, none is
     * asked. */
    const bool *clues = lineup->clues;
    if ((lineup->healthy && !in_container(lineup->snapshot)) || clues[CLUE_WORKS_AS_ROOT] ||
        clues[CLUE_DEV_NAME_FAILS] || clues[CLUE_LOADER_FAILS])
        return;
    /* What the host has says nothing of what is installed in a container. */
    if (lineup->healthy)
        lineup->has_platform = lineup->has_platform && !lineup->clues[CLUE_NO_PLATFORM];
    if (may_be(lineup, PCI_VENDOR_AMD))
        suspect_amd(lineup);
    if (lineup->vendor == PCI_VENDOR_INTEL)
        suspect_intel(lineup);
    suspect_installation(lineup);
}
