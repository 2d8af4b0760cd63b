/* ROCm, and NVIDIA's and Intel's drivers. */
#include "doctor/checks.h"

#include <stdlib.h>
#include <string.h>

void check_si_cik_kernel_driver(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    EACH_GPU (gpu, snapshot) {
        enum generation generation = chip_of(gpu)->generation;
        if (generation != GENERATION_GCN_1 && generation != GENERATION_GCN_2)
            continue;
        bool on_radeon = strcmp(gpu->pci.kernel_driver, "radeon") == 0;
        EACH_DEVICE (device, snapshot)
            on_radeon |=
                device_is_gpu(snapshot, device, gpu) && strstr(device->device.name, "DRM 2.");
        const char *family = generation == GENERATION_GCN_1 ? "si" : "cik";
        if (on_radeon) {
            bool harmless = gpu_server(snapshot, gpu) && !uses_rocm(snapshot);
            finding_raise(diagnosis, harmless ? SEVERITY_INFO : gpu_severity(snapshot, gpu),
                          "The %s runs on the old radeon kernel driver",
                          gpu_title(snapshot, gpu).text);
            finding_evidence(diagnosis, "%s can use amdgpu, but not by default before Linux 6.19.",
                             chip_of(gpu)->name);
            finding_advice(diagnosis,
                           "Boot with radeon.%s_support=0 amdgpu.%s_support=1 on the kernel's "
                           "command line, then use Rusticl.",
                           family, family);
            explain_gpu(diagnosis, gpu);
        } else if (rocm_lacks(snapshot, gpu)) {
            finding_raise(diagnosis, gpu_severity(snapshot, gpu), "ROCm cannot use the %s",
                          gpu_title(snapshot, gpu).text);
            finding_evidence(diagnosis, "%s is a GCN %d chip.", chip_of(gpu)->name,
                             generation == GENERATION_GCN_1 ? 1 : 2);
            fix_other_driver(diagnosis, gpu, DRIVER_AMD_APP);
            explain_gpu(diagnosis, gpu);
        }
    }
}

void check_rocm_kernel_skew(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    EACH_ICD (icd, snapshot) {
        if (!text_shows(icd->icd.output, "rocm-kernel-skew"))
            continue;
        finding_raise(diagnosis, driver_severity(snapshot, DRIVER_AMD_APP),
                      "This ROCm needs a newer kernel than %s", snapshot->system.kernel);
        finding_evidence(diagnosis, "%s", icd->icd.output);
        fix_as_usual(diagnosis);
        fix_upgrade_system(diagnosis);
        explain_icd(diagnosis, icd);
    }
}

void check_pcie_atomics(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    const char *line = log_showing(snapshot, "pcie-atomics");
    EACH_GPU (gpu, snapshot) {
        if (!rocm_lacks(snapshot, gpu) || gpu->in_kfd)
            continue;
        /* From 6.0 on, another slot would not bring a gfx8 card back. */
        bool likely = snapshot->system.has_kfd_topology && !snapshot->system.kernel_log_read &&
                      chip_of(gpu)->generation == GENERATION_GFX8 && !in_container(snapshot) &&
                      !version_from(snapshot->software.rocm, "6.0");
        if (!line && !likely)
            continue;
        finding_raise(diagnosis, gpu_severity(snapshot, gpu), "The slot of the %s %s PCIe atomics",
                      gpu_title(snapshot, gpu).text, line ? "lacks" : "may lack");
        finding_evidence(diagnosis, "%s", line ? line : "The kernel's KFD lists no node for it.");
        finding_advice(diagnosis, "ROCm needs a PCIe 3 slot wired to the CPU; Mesa does not.");
        fix_other_driver(diagnosis, gpu, DRIVER_AMD_APP);
        if (!line)
            finding_doubt(diagnosis, LIKELY);
        explain_gpu(diagnosis, gpu);
    }
}

/* "10.3.0" gives "gfx1030"; NULL if it is not three dotted numbers. */
static const char *override_target(struct diagnosis *diagnosis, const char *value)
{
    unsigned long parts[3];
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        char *end;
        parts[i] = strtoul(value, &end, 10);
        if (end == value || *end != (i < 2 ? '.' : '\0'))
            return NULL;
        value = end + 1;
    }
    return formatted(diagnosis, "gfx%lu%lx%lx", parts[0], parts[1], parts[2]);
}

static void check_override(struct diagnosis *diagnosis, const struct variable *variable,
                           const struct gpu_facts *gpu)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    const char *target = override_target(diagnosis, variable->value), *gfx = chip_of(gpu)->gfx;
    const struct device_facts *device = gpu_device(snapshot, gpu, DRIVER_AMD_APP);
    bool for_one_node = strcmp(variable->name, "HSA_OVERRIDE_GFX_VERSION") != 0;
    if (target &&
        (!*gfx || strcmp(target, gfx) == 0 ||
         (for_one_node && (!device || strcmp(device_target(&device->device), target) != 0))))
        return;
    bool same_family = target && strncmp(target, gfx, strlen(gfx) - 1) == 0;
    bool harmless = same_family && device && device_works(device);
    /* In a report, an override within the family is most often a cure that was tried. */
    if (!is_live(snapshot) && same_family && !harmless)
        return;
    finding_raise(diagnosis, harmless ? SEVERITY_INFO : gpu_severity(snapshot, gpu),
                  !target    ? "%s is not three dotted numbers"
                  : harmless ? "%s is set, which OpenCL does not need"
                             : "%s disguises the GPU as another chip",
                  variable->name);
    finding_evidence(diagnosis, "%s=%s; the %s is %s.", variable->name, variable->value,
                     gpu_title(snapshot, gpu).text, *gfx ? gfx : "an unknown chip");
    finding_command(diagnosis, "unset %s", quoted(diagnosis, variable->name));
    if (device && !harmless)
        explain_device(diagnosis, device);
    if (!harmless)
        explain_gpu(diagnosis, gpu);
}

static bool is_masked(const struct snapshot *snapshot, const struct variable *variable,
                      const struct gpu_facts *gpu)
{
    if (strcmp(variable->name, "CUDA_VISIBLE_DEVICES") == 0)
        return gpu->pci.vendor_id == PCI_VENDOR_NVIDIA && find_icd(snapshot, DRIVER_NVIDIA) &&
               gpu_is_stranded(snapshot, gpu) && !gpu_device(snapshot, gpu, DRIVER_NVIDIA);
    bool masks = strcmp(variable->name, "ROCR_VISIBLE_DEVICES") == 0 ||
                 (strcmp(variable->name, "GPU_DEVICE_ORDINAL") == 0 && variable->value[0]);
    return masks && rocm_lacks(snapshot, gpu) && gpu->in_kfd;
}

void check_hsa_override_or_mask(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    EACH_VARIABLE (variable, snapshot) {
        EACH_GPU (gpu, snapshot) {
            if (gpu->pci.vendor_id == PCI_VENDOR_AMD && uses_rocm(snapshot) &&
                text_starts(variable->name, "HSA_OVERRIDE_GFX_VERSION"))
                check_override(diagnosis, variable, gpu);
            if (!is_masked(snapshot, variable, gpu))
                continue;
            /* Where another GPU works, hiding this one is likely what was meant. */
            finding_raise(diagnosis, any_gpu_works(snapshot) ? SEVERITY_WARNING : SEVERITY_ERROR,
                          "%s seems to hide a GPU", variable->name);
            finding_evidence(diagnosis, "%s=%s, and the driver lacks the %s.", variable->name,
                             variable->value, gpu_title(snapshot, gpu).text);
            finding_command(diagnosis, "unset %s", variable->name);
            explain_gpu(diagnosis, gpu);
        }
    }
}

void check_rocm_polaris_dropped(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    const char *version = snapshot->software.rocm;
    bool is_set = *variable_value(snapshot, "ROC_ENABLE_PRE_VEGA") == '1';
    bool reads_variable = rocm_below(snapshot, "6.0");
    EACH_GPU (gpu, snapshot) {
        if (chip_of(gpu)->generation != GENERATION_GFX8 || !rocm_lacks(snapshot, gpu) ||
            rocm_below(snapshot, "4.5") || (reads_variable && is_set) || diagnosis->all_explained ||
            finding_exists(diagnosis, "pcie-atomics"))
            continue;
        finding_raise(diagnosis, gpu_severity(snapshot, gpu), "ROCm%s%s %s the %s",
                      *version ? " " : "", version,
                      reads_variable               ? "hides"
                      : rocm_from(snapshot, "6.0") ? "has dropped"
                                                   : "hides or has dropped",
                      gpu_title(snapshot, gpu).text);
        finding_evidence(diagnosis, "AMD-APP does not list this %s GPU.", chip_of(gpu)->gfx);
        if (!is_live(snapshot))
            finding_doubt(diagnosis, LIKELY);
        if (is_set && *version)
            finding_evidence(diagnosis, "ROC_ENABLE_PRE_VEGA is set, but is not read from 6.0 on.");
        if (reads_variable)
            fix_set_variable(diagnosis, "ROC_ENABLE_PRE_VEGA", "1");
        else
            fix_other_driver(diagnosis, gpu, DRIVER_AMD_APP);
        if (!reads_variable && !rocm_from(snapshot, "6.0") && !is_set && !is_live(snapshot))
            finding_advice(diagnosis, "On ROCm 4.5 to 5.7, ROC_ENABLE_PRE_VEGA=1 is enough.");
        explain_gpu(diagnosis, gpu);
    }
}

static void explain_driver(struct diagnosis *diagnosis, enum driver driver)
{
    EACH_ICD (icd, diagnosis->snapshot)
        if (icd_driver(diagnosis->snapshot, icd) == driver)
            explain_icd(diagnosis, icd);
    EACH_DEVICE (device, diagnosis->snapshot)
        if (device->device.driver == driver)
            explain_device(diagnosis, device);
}

static bool nvidia_works(const struct snapshot *snapshot)
{
    EACH_DEVICE (device, snapshot)
        if (device->device.driver == DRIVER_NVIDIA && device_works(device))
            return true;
    return false;
}

void check_nvidia_version_mismatch(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    const char *module = snapshot->software.nvidia_module;
    const char *library = snapshot->software.nvidia_library;
    if (!*module || !*library || strcmp(module, library) == 0 || nvidia_works(snapshot))
        return;
    finding_raise(diagnosis, SEVERITY_ERROR,
                  "NVIDIA's libraries and kernel module differ in version");
    finding_evidence(diagnosis, "The loaded module is %s; the OpenCL library is %s.", module,
                     library);
    explain_driver(diagnosis, DRIVER_NVIDIA);
}

void check_nvidia_uvm(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    const struct icd_facts *icd = find_icd(snapshot, DRIVER_NVIDIA);
    if (!is_live(snapshot) || !icd || !snapshot->software.nvidia_module[0] ||
        nvidia_works(snapshot) || icd_is_explained(diagnosis, icd) || diagnosis->all_explained)
        return;
    EACH_DEVICE (device, snapshot)
        if (device->device.driver == DRIVER_NVIDIA && device->test.stage != SELFTEST_OPEN)
            return;
    bool loaded = snapshot->system.has_nvidia_uvm;
    if (loaded && !node_is(snapshot, "/dev/nvidia-uvm", NODE_MISSING)) {
        if (find_variable(snapshot, "CUDA_VISIBLE_DEVICES") && !icd_has_device(snapshot, icd))
            return;
        finding_raise(diagnosis, SEVERITY_ERROR,
                      "NVIDIA's driver does not start; nvidia_uvm may be stuck");
        finding_evidence(diagnosis,
                         "Module and nodes are there. This is reported after a suspend.");
        finding_doubt(diagnosis, LIKELY);
        if (diagnosis->current)
            diagnosis->current->decider = "sudo dmesg | grep -iE 'NVRM|uvm'";
        finding_advice(diagnosis, "Stop the programs that use the GPU, and reload it:");
        finding_command(diagnosis, "sudo rmmod nvidia_uvm");
    } else {
        finding_raise(diagnosis, SEVERITY_ERROR, "NVIDIA's compute module is not ready");
        finding_evidence(diagnosis,
                         loaded ? "/dev/nvidia-uvm is missing." : "nvidia_uvm is not loaded.");
    }
    finding_command(diagnosis, "sudo nvidia-modprobe -u -c=0");
    explain_driver(diagnosis, DRIVER_NVIDIA);
}

void check_nvidia_container_no_icd(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    const struct icd_facts *named = NULL;
    if (!is_live(snapshot))
        return;
    EACH_ICD (icd, snapshot) {
        if (icd_driver(snapshot, icd) == DRIVER_NVIDIA && icd->icd.file[0])
            return;
        named = icd_driver(snapshot, icd) == DRIVER_NVIDIA ? icd : named;
    }
    EACH_UNREAD (unread, snapshot)
        if (driver_from_library(unread->library) == DRIVER_NVIDIA)
            return;
    bool has_card =
        snapshot->software.nvidia_module[0] || !node_is(snapshot, "/dev/nvidiactl", NODE_MISSING);
    if (!named && !(snapshot->software.nvidia_path[0] && has_card))
        return;
    finding_raise(diagnosis, named ? SEVERITY_WARNING : SEVERITY_ERROR,
                  "NVIDIA's driver has no .icd file");
    if (named)
        finding_evidence(diagnosis, "Only the environment names %s.", named->icd.library);
    else
        finding_evidence(diagnosis, "%s is installed.", snapshot->software.nvidia_path);
    EACH_GPU (gpu, snapshot)
        if (!named && gpu->pci.vendor_id == PCI_VENDOR_NVIDIA)
            explain_gpu(diagnosis, gpu);
    diagnosis->all_explained |= snapshot->icd_count == 0 && !has_gpu(snapshot);
}

/* Intel's GPU runtime, if it loads but lacks this GPU for no reason found so far. */
static const struct icd_facts *idle_intel_runtime(const struct diagnosis *diagnosis,
                                                  const struct gpu_facts *gpu)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    if (gpu->pci.vendor_id != PCI_VENDOR_INTEL || chip_is_obsolete(gpu) ||
        gpu_device(snapshot, gpu, DRIVER_INTEL) || diagnosis->all_explained ||
        !node_is(snapshot, gpu->render_node, NODE_OPENS))
        return NULL;
    EACH_ICD (icd, snapshot)
        if (strstr(icd->icd.library, "libigdrcl") && !icd_is_explained(diagnosis, icd) &&
            icd->icd.state != ICD_NOT_STARTED)
            return icd;
    return NULL;
}

static void add_intel_evidence(struct diagnosis *diagnosis, const struct icd_facts *icd,
                               const struct gpu_facts *gpu)
{
    const char *version = diagnosis->snapshot->software.intel;
    finding_evidence(diagnosis, "The runtime%s%s loads, but does not list %04x:%04x.",
                     *version ? " " : "", version, gpu->pci.vendor_id, gpu->pci.device_id);
    finding_evidence(diagnosis, "%s", icd->icd.output);
    explain_icd(diagnosis, icd);
}

void check_intel_legacy_gpu(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    EACH_GPU (gpu, snapshot) {
        const struct icd_facts *icd = idle_intel_runtime(diagnosis, gpu);
        if (!icd || !chip_is_legacy_intel(gpu) || version_below(snapshot->software.intel, "24.36"))
            continue;
        finding_raise(diagnosis, gpu_severity(snapshot, gpu), "Intel's runtime has dropped the %s",
                      gpu_title(snapshot, gpu).text);
        add_intel_evidence(diagnosis, icd, gpu);
        fix_intel_legacy_for(diagnosis, gpu);
    }
}

void check_intel_runtime_broken(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    EACH_GPU (gpu, snapshot) {
        const struct icd_facts *icd = idle_intel_runtime(diagnosis, gpu);
        if (!icd)
            continue;
        finding_raise(diagnosis, gpu_severity(snapshot, gpu),
                      "Intel's runtime does not find the %s", gpu_title(snapshot, gpu).text);
        add_intel_evidence(diagnosis, icd, gpu);
    }
}

/* The version of a driver that is installed and older than the GPU, or NULL. */
static const char *outdated_version(const struct snapshot *snapshot, const struct gpu_facts *gpu,
                                    enum driver driver)
{
    const char *version = driver == DRIVER_AMD_APP ? snapshot->software.rocm
                          : driver == DRIVER_INTEL ? snapshot->software.intel
                                                   : mesa_version(snapshot);
    const char *first = chip_first_release(gpu, driver);
    bool installed =
        driver != DRIVER_RUSTICL || find_platform(snapshot, driver) || find_icd(snapshot, driver);
    return installed && *first && driver_is_for(driver, gpu) && version_below(version, first) &&
                   !gpu_device(snapshot, gpu, driver)
               ? version
               : NULL;
}

void check_driver_too_old(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    static const struct {
        enum driver driver;
        const char *name;
    } drivers[] = {
        {DRIVER_AMD_APP, "ROCm"}, {DRIVER_INTEL, "Intel's runtime"}, {DRIVER_RUSTICL, "Mesa"}};
    EACH_GPU (gpu, snapshot) {
        for (size_t i = 0; i < COUNT_OF(drivers); i++) {
            enum driver driver = drivers[i].driver;
            const char *version = outdated_version(snapshot, gpu, driver);
            if (!version || !gpu_is_stranded(snapshot, gpu) || gpu_is_explained(diagnosis, gpu))
                continue;
            finding_raise(diagnosis, SEVERITY_ERROR, "%s %s is too old for the %s", drivers[i].name,
                          version, gpu_title(snapshot, gpu).text);
            finding_evidence(diagnosis, "Releases before %s do not know it%s.",
                             chip_first_release(gpu, driver),
                             strcmp(gpu->pci.kernel_driver, "xe") == 0 ? " on xe" : "");
            fix_newer_driver(diagnosis, driver);
            explain_gpu(diagnosis, gpu);
            if (find_icd(snapshot, driver))
                explain_icd(diagnosis, find_icd(snapshot, driver));
        }
    }
}

void check_xilinx_platform(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    const char *summary = "The Xilinx platform runs no OpenCL C";
    EACH_ICD (icd, snapshot) {
        if (!icd_is_xilinx(&icd->icd))
            continue;
        finding_raise(diagnosis, SEVERITY_INFO, "%s", summary);
        finding_evidence(diagnosis, "%s registers XRT, which takes only compiled binaries.",
                         icd_label(icd));
        finding_advice(diagnosis, "An NPU does not need it. If other programs trip over it:");
        fix_disable_icd(diagnosis, icd);
        diagnosis->icd_explained[icd - snapshot->icds] = true;
    }
    EACH_PLATFORM (platform, snapshot) {
        if (strcmp(platform->platform.name, "Xilinx") != 0)
            continue;
        bool trips = log_showing(snapshot, "xilinx-platform") || misses_gpu(snapshot);
        bool first = platform == snapshot->platforms;
        finding_raise(diagnosis,
                      trips && first ? SEVERITY_ERROR
                      : first        ? SEVERITY_WARNING
                                     : SEVERITY_INFO,
                      "%s", summary);
        finding_evidence(diagnosis, "It is platform %td.", platform - snapshot->platforms);
    }
}
