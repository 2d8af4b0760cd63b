#include "doctor/fixes.h"

#include "base/text.h"
#include "doctor/text.h"

#include <stdlib.h>
#include <string.h>

enum family {
    FAMILY_DEBIAN,
    FAMILY_FEDORA,
    FAMILY_ARCH,
    FAMILY_UNKNOWN,
};

static const struct {
    const char *id, *title, *install, *reinstall, *upgrade;
} families[] = {
    {"debian", "Debian, Ubuntu", "apt install", "apt install --reinstall", "apt full-upgrade"},
    {"fedora", "Fedora", "dnf install", "dnf reinstall", "dnf upgrade"},
    {"arch", "Arch", "pacman -S", "pacman -S", "pacman -Syu"},
};

static const char *const packages[][FAMILY_UNKNOWN] = {
    [PACKAGE_LOADER] = {"ocl-icd-libopencl1", "ocl-icd", "ocl-icd"},
    [PACKAGE_DEVELOPMENT] = {"ocl-icd-opencl-dev", "ocl-icd-devel", "ocl-icd opencl-headers"},
    [PACKAGE_MESA] = {"mesa-opencl-icd", "mesa-libOpenCL", "opencl-mesa"},
    [PACKAGE_ROCM] = {"rocm-opencl-icd", "rocm-opencl", "rocm-opencl-runtime"},
    [PACKAGE_NVIDIA] = {"nvidia-opencl-icd", "xorg-x11-drv-nvidia-cuda", "opencl-nvidia"},
    [PACKAGE_INTEL] = {"intel-opencl-icd", "intel-compute-runtime", "intel-compute-runtime"},
    [PACKAGE_POCL] = {"pocl-opencl-icd", "pocl", "pocl"},
    /* Debian's names hold the LLVM version; these stand in when it is unknown. */
    [PACKAGE_LIBCLC] = {"'?and(?installed,?name(^libclc-))' mesa-opencl-icd",
                        "libclc libclc-devel libclc-spirv", "libclc"},
    [PACKAGE_CLANG_HEADERS] = {"clang", "clang-libs", "clang"},
    [PACKAGE_TINFO] = {"libtinfo5", "ncurses-compat-libs", NULL},
    [PACKAGE_CLBLAST] = {"libclblast1", "clblast", "clblast"},
};

static enum family family_of(const struct snapshot *snapshot)
{
    for (enum family family = 0; family < FAMILY_UNKNOWN; family++)
        if (system_is(snapshot, families[family].id))
            return family;
    return system_is(snapshot, "ubuntu") ? FAMILY_DEBIAN : FAMILY_UNKNOWN;
}

static bool is_release_below(const struct snapshot *snapshot, const char *id, const char *release)
{
    return strcmp(snapshot->system.id, id) == 0 && version_below(snapshot->system.release, release);
}

/* Of the LLVM that a device's name mentions; 0 if none does. */
static unsigned long llvm_version(const struct snapshot *snapshot)
{
    EACH_DEVICE (device, snapshot) {
        const char *stated = strstr(device->device.name, "LLVM ");
        if (stated)
            return strtoul(stated + strlen("LLVM "), NULL, 10);
    }
    return 0;
}

static const char *debian_package(struct diagnosis *diagnosis, enum package package)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    unsigned long llvm = llvm_version(snapshot);
    unsigned long nvidia = strtoul(snapshot->software.nvidia_module, NULL, 10);
    if (package == PACKAGE_CLANG_HEADERS && llvm)
        return formatted(diagnosis, "libclang-common-%lu-dev", llvm);
    if (package == PACKAGE_LIBCLC && llvm)
        return formatted(diagnosis, "libclc-%lu libclc-%lu-dev", llvm, llvm);
    if (package == PACKAGE_NVIDIA && nvidia && system_is(snapshot, "ubuntu"))
        return formatted(diagnosis, "libnvidia-compute-%lu", nvidia);
    if (package == PACKAGE_NVIDIA && system_is(snapshot, "ubuntu"))
        return "\"libnvidia-compute-$(cut -d. -f1 /sys/module/nvidia/version)\"";
    /* AMD's own repository, which installs under /opt, names it differently. */
    const struct icd_facts *rocm = find_icd(snapshot, DRIVER_AMD_APP);
    if (package == PACKAGE_ROCM && rocm &&
        (text_starts(rocm->icd.library, "/opt/") || text_starts(rocm->icd.path, "/opt/")))
        return "rocm-opencl";
    return packages[package][FAMILY_DEBIAN];
}

static void add_package_commands(struct diagnosis *diagnosis, enum package package, bool again)
{
    enum family own = family_of(diagnosis->snapshot);
    if (package != PACKAGE_NONE && system_is(diagnosis->snapshot, "nixos")) {
        finding_advice(diagnosis, "On NixOS, drivers go in hardware.graphics.extraPackages.");
        return;
    }
    if (package != PACKAGE_NONE && program_sandbox(diagnosis->snapshot) == SANDBOX_FLATPAK) {
        finding_advice(
            diagnosis,
            "In a Flatpak its runtime must bring that, not the host. Use a native build, or try:");
        finding_command(diagnosis, "flatpak update");
        return;
    }
    for (enum family family = 0; family < FAMILY_UNKNOWN && package != PACKAGE_NONE; family++) {
        if (own != family && own != FAMILY_UNKNOWN)
            continue;
        const char *names = family == FAMILY_DEBIAN ? debian_package(diagnosis, package)
                                                    : packages[package][family];
        /* dnf refuses to reinstall what is absent, and libclc's parts may be. */
        bool reinstall = again && !(family == FAMILY_FEDORA && package == PACKAGE_LIBCLC);
        const char *verb = reinstall ? families[family].reinstall : families[family].install;
        if (!names)
            finding_advice(diagnosis, "On Arch, build ncurses5-compat-libs from the AUR.");
        else if (own == family)
            finding_command(diagnosis, "sudo %s %s", verb, names);
        else
            finding_command(diagnosis, "sudo %s %s  # %s", verb, names, families[family].title);
    }
}

void fix_install(struct diagnosis *diagnosis, enum package package)
{
    add_package_commands(diagnosis, package, false);
}

void fix_reinstall(struct diagnosis *diagnosis, enum package package)
{
    add_package_commands(diagnosis, package, true);
}

void fix_upgrade_system(struct diagnosis *diagnosis)
{
    enum family own = family_of(diagnosis->snapshot);
    if (own != FAMILY_UNKNOWN)
        finding_command(diagnosis, "sudo %s", families[own].upgrade);
}

void fix_as_usual(struct diagnosis *diagnosis)
{
    const struct fault *fault = diagnosis->current ? diagnosis->current->fault : NULL;
    if (fault && fault->fix)
        fault->fix(diagnosis);
    if (!fault || fault->fix || !fault->advice)
        return;
    finding_advice(diagnosis, "%s", fault->advice);
    fix_install(diagnosis, fault->package);
    if (fault->command)
        finding_command(diagnosis, "%s", fault->command);
}

bool fix_own_copy(struct diagnosis *diagnosis, enum driver driver)
{
    const struct icd_facts *icd = find_icd(diagnosis->snapshot, driver);
    if (!icd)
        return false;
    const char *path = icd->icd.path[0] ? icd->icd.path : icd->icd.library;
    /* AMD's packages install under /opt. */
    if (!text_matches(path, "/usr/local/|/opt/|/home/|~/&!/opt/rocm|/opt/amdgpu"))
        return false;
    finding_advice(
        diagnosis,
        "%s is not the distribution's. Rebuild or update it there, or disable it:", path);
    fix_disable_icd(diagnosis, icd);
    return true;
}

void fix_newer_driver(struct diagnosis *diagnosis, enum driver driver)
{
    if (driver_is_mesa(driver)) {
        fix_newer_mesa(diagnosis);
    } else if (fix_own_copy(diagnosis, driver)) {
        return;
    } else if (driver == DRIVER_INTEL) {
        finding_advice(diagnosis,
                       "Install a current runtime, with the compiler (IGC) and gmmlib of "
                       "the same release, from github.com/intel/compute-runtime.");
    } else {
        finding_advice(diagnosis, "Install a current release of the driver, from its maker if the "
                                  "distribution's is no newer.");
    }
}

void fix_newer_mesa(struct diagnosis *diagnosis)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    if (fix_own_copy(diagnosis, DRIVER_RUSTICL))
        return;
    if (program_sandbox(snapshot) == SANDBOX_FLATPAK) {
        finding_advice(diagnosis,
                       "The Flatpak's runtime brings its own Mesa. Get a newer Mesa so:");
        finding_command(diagnosis, "flatpak update");
    } else if (is_release_below(snapshot, "debian", "13") &&
               !is_release_below(snapshot, "debian", "12") &&
               !version_from(mesa_version(snapshot), "25.0")) {
        finding_advice(diagnosis, "%s a newer Mesa from Debian 12's backports, on your mirror:",
                       snapshot->system.assumed ? "Only if that machine runs Debian 12, take"
                                                : "Take");
        /* Spelled unlike the update below, as a fix drops repeated lines. */
        finding_command(diagnosis, "sudo apt-get update");
        finding_command(diagnosis,
                        "apt-get indextargets --format 'deb $(REPO_URI) bookworm-backports main' "
                        "'Label: Debian' | head -n 1 "
                        "| sudo tee /etc/apt/sources.list.d/backports.list");
        finding_command(diagnosis, "sudo apt update");
        finding_command(diagnosis, "sudo apt install -t bookworm-backports mesa-opencl-icd");
    } else {
        finding_advice(diagnosis, "Get a newer Mesa, which may take a newer distribution release.");
        fix_upgrade_system(diagnosis);
    }
}

enum package driver_package(enum driver driver)
{
    static const enum package by_driver[] = {
        [DRIVER_OTHER] = PACKAGE_NONE,    [DRIVER_AMD_APP] = PACKAGE_ROCM,
        [DRIVER_CLOVER] = PACKAGE_MESA,   [DRIVER_RUSTICL] = PACKAGE_MESA,
        [DRIVER_NVIDIA] = PACKAGE_NVIDIA, [DRIVER_INTEL] = PACKAGE_INTEL,
        [DRIVER_POCL] = PACKAGE_POCL,
    };
    return by_driver[driver];
}

enum sandbox program_sandbox(const struct snapshot *snapshot)
{
    return snapshot->program.sandbox ? snapshot->program.sandbox : snapshot->system.sandbox;
}

const char *application_name(struct diagnosis *diagnosis)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    const char *name = snapshot->program.application;
    if (!*name)
        name = variable_value(snapshot, program_sandbox(snapshot) == SANDBOX_SNAP ? "SNAP_NAME"
                                                                                  : "FLATPAK_ID");
    return *name ? quoted(diagnosis, name) : "APPLICATION";
}

bool program_is_service(const struct snapshot *snapshot)
{
    return snapshot->clues[CLUE_SERVICE] ||
           (snapshot->program.examined && snapshot->program.unit[0]);
}

const char *unit_name(struct diagnosis *diagnosis)
{
    const char *unit = diagnosis->snapshot->program.unit;
    return *unit ? quoted(diagnosis, unit) : "UNIT";
}

void fix_edit_unit(struct diagnosis *diagnosis, const char *setting)
{
    finding_advice(diagnosis, "Under [Service], add %s and restart it:", setting);
    finding_command(diagnosis, "%s edit %s",
                    diagnosis->snapshot->program.is_user_unit ? "systemctl --user"
                                                              : "sudo systemctl",
                    unit_name(diagnosis));
}

void fix_set_variable(struct diagnosis *diagnosis, const char *name, const char *value)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    const char *setting = formatted(diagnosis, "%s=%s", name, quoted(diagnosis, value));
    if (program_sandbox(snapshot) == SANDBOX_FLATPAK) {
        finding_command(diagnosis, "flatpak override --user --env=%s %s", setting,
                        application_name(diagnosis));
    } else if (program_is_service(snapshot)) {
        fix_edit_unit(diagnosis, formatted(diagnosis, "Environment=%s", setting));
    } else {
        bool tried = !is_live(snapshot) && strcmp(variable_value(snapshot, name), value) == 0;
        if (tried)
            finding_advice(diagnosis, "The text has %s already. It must reach the program too.",
                           setting);
        setting = formatted(diagnosis, "export %s", setting);
        if (!tried)
            finding_command(diagnosis, "%s", setting);
        if (program_sandbox(snapshot) == SANDBOX_NONE)
            finding_command(diagnosis, "echo %s >> ~/.profile", quoted(diagnosis, setting));
    }
}

void fix_write_icd(struct diagnosis *diagnosis, const char *file, const char *library)
{
    finding_command(diagnosis, "echo %s | sudo tee %s", quoted(diagnosis, library),
                    quoted(diagnosis, file));
}

void fix_disable_icd(struct diagnosis *diagnosis, const struct icd_facts *icd)
{
    if (icd->icd.file[0])
        finding_command(diagnosis, "sudo mv %s{,.off}", quoted(diagnosis, icd->icd.file));
    else
        finding_advice(diagnosis, "Take %s out of OCL_ICD_FILENAMES or OCL_ICD_VENDORS.",
                       icd->icd.library);
}

static void install_rusticl(struct diagnosis *diagnosis, const struct gpu_facts *gpu)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    bool too_old = gpu->pci.vendor_id == PCI_VENDOR_AMD &&
                   (mesa_version(snapshot)[0] ? version_below(mesa_version(snapshot), "23.1")
                                              : is_release_below(snapshot, "debian", "13") ||
                                                    is_release_below(snapshot, "ubuntu", "22.04") ||
                                                    snapshot->clues[CLUE_CLOVER_DEVICE]);
    if (too_old) {
        fix_newer_mesa(diagnosis);
    } else if (find_platform(snapshot, DRIVER_RUSTICL)) {
        finding_advice(diagnosis, "Use Rusticl, which is installed:");
    } else {
        bool displaces = family_of(snapshot) == FAMILY_DEBIAN && find_icd(snapshot, DRIVER_AMD_APP);
        finding_advice(diagnosis, "Install Mesa's Rusticl%s and enable it:",
                       displaces ? " (apt may remove ROCm's package)" : "");
        fix_install(diagnosis, PACKAGE_MESA);
    }
    const char *gallium = pci_gallium_driver(&gpu->pci);
    fix_set_variable(diagnosis, "RUSTICL_ENABLE", gallium ? gallium : "nouveau");
}

static bool suits_rocm(const struct snapshot *snapshot, const struct gpu_facts *gpu)
{
    bool packaged = !is_release_below(snapshot, "debian", "13") &&
                    !is_release_below(snapshot, "ubuntu", "24.04");
    return packaged && chip_of(gpu)->generation >= GENERATION_VEGA && !chip_is_integrated(gpu);
}

void fix_install_driver(struct diagnosis *diagnosis, const struct gpu_facts *gpu)
{
    if (gpu->pci.vendor_id == PCI_VENDOR_NVIDIA) {
        finding_advice(diagnosis, "Install the OpenCL part of NVIDIA's driver:");
        fix_install(diagnosis, PACKAGE_NVIDIA);
    } else if (gpu->pci.vendor_id == PCI_VENDOR_INTEL && !chip_is_legacy_intel(gpu) &&
               !(system_is(diagnosis->snapshot, "debian") &&
                 strcmp(diagnosis->snapshot->system.release, "13") == 0)) { /* which lacks it */
        finding_advice(diagnosis, "Install Intel's runtime:");
        fix_install(diagnosis, PACKAGE_INTEL);
    } else if (suits_rocm(diagnosis->snapshot, gpu)) {
        finding_advice(diagnosis, "Install ROCm's OpenCL driver:");
        fix_install(diagnosis, PACKAGE_ROCM);
    } else {
        install_rusticl(diagnosis, gpu);
    }
}

void fix_other_driver(struct diagnosis *diagnosis, const struct gpu_facts *gpu, enum driver broken)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    EACH_DEVICE (device, snapshot) {
        enum driver driver = device->device.driver;
        if (driver != broken && driver != DRIVER_CLOVER && !device_failed(device) &&
            !device->needs_variables && device_is_gpu(snapshot, device, gpu)) {
            finding_advice(diagnosis, "Choose the platform \"%s\" in your programs.",
                           snapshot->platforms[device->platform].platform.name);
            return;
        }
    }
    const char *above = finding_exists(diagnosis, "rusticl-too-old")       ? "rusticl-too-old"
                        : finding_exists(diagnosis, "rusticl-not-enabled") ? "rusticl-not-enabled"
                                                                           : NULL;
    if (broken != DRIVER_RUSTICL && driver_is_for(DRIVER_RUSTICL, gpu)) {
        if (above)
            finding_advice(diagnosis, "Use Rusticl instead: see %s.", above);
        else
            install_rusticl(diagnosis, gpu);
    } else if (broken == DRIVER_RUSTICL && suits_rocm(snapshot, gpu)) {
        fix_install_driver(diagnosis, gpu);
    } else if (!fix_own_copy(diagnosis, broken)) {
        finding_advice(diagnosis, "Update the driver.");
        fix_upgrade_system(diagnosis);
    }
}

void fix_other_driver_for(struct diagnosis *diagnosis, const struct device_facts *device)
{
    EACH_GPU (gpu, diagnosis->snapshot) {
        if (device_is_gpu(diagnosis->snapshot, device, gpu)) {
            fix_other_driver(diagnosis, gpu, device->device.driver);
            return;
        }
    }
    finding_advice(diagnosis, "Choose another platform in your programs, or update this driver.");
    fix_upgrade_system(diagnosis);
}

void fix_read_kernel_log(struct diagnosis *diagnosis, const char *pattern)
{
    if (diagnosis->snapshot->system.kernel_log_read)
        return;
    finding_advice(diagnosis, "The kernel's log%s may say more:",
                   in_container(diagnosis->snapshot) ? ", on the host," : "");
    finding_command(diagnosis, "sudo dmesg | grep -iE '%s' | clinfer doctor --explain -", pattern);
}
