/* Rusticl and Clover. */
#include "doctor/checks.h"

#include <string.h>

/* Whether RUSTICL_ENABLE, a list such as "iris,radeonsi:0", names this driver. */
static bool is_enabled(const struct snapshot *snapshot, const char *gallium)
{
    for (const char *at = variable_value(snapshot, "RUSTICL_ENABLE"); *at; at += *at == ',') {
        if (text_starts(at, gallium) && strchr(",:", at[strlen(gallium)]))
            return true;
        at += strcspn(at, ",");
    }
    return false;
}

/* How much it matters that Rusticl lacks a GPU. */
static enum severity absence_severity(const struct snapshot *snapshot, const struct gpu_facts *gpu)
{
    const struct device_facts *server = gpu_server(snapshot, gpu);
    if (gpu_is_stranded(snapshot, gpu))
        return SEVERITY_ERROR;
    return server && server->device.driver == DRIVER_CLOVER ? SEVERITY_WARNING : SEVERITY_INFO;
}

static bool is_too_old_for(const struct snapshot *snapshot, const struct gpu_facts *gpu)
{
    return gpu->pci.vendor_id == PCI_VENDOR_AMD && !chip_is_obsolete(gpu) &&
           version_below(mesa_version(snapshot), "23.1");
}

void check_rusticl_too_old(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    if (diagnosis->all_explained ||
        (!find_platform(snapshot, DRIVER_RUSTICL) && !find_platform(snapshot, DRIVER_CLOVER)))
        return;
    EACH_GPU (gpu, snapshot) {
        /* Clover lists any card that Mesa reaches, so a newer Mesa may not help. */
        if (!is_too_old_for(snapshot, gpu) || gpu_device(snapshot, gpu, DRIVER_RUSTICL) ||
            (!is_live(snapshot) && driver_is_empty(snapshot, DRIVER_CLOVER)))
            continue;
        finding_raise(diagnosis, absence_severity(snapshot, gpu),
                      "Mesa %s is too old to run Rusticl on AMD GPUs", mesa_version(snapshot));
        finding_evidence(diagnosis, "Rusticl lacks the %s; it has radeonsi from 23.1 on.",
                         gpu_title(snapshot, gpu).text);
        if (!is_live(snapshot))
            finding_doubt(diagnosis, LIKELY);
        explain_gpu(diagnosis, gpu);
    }
}

static void add_variable_evidence(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    const struct variable *variable = find_variable(snapshot, "RUSTICL_ENABLE");
    if (!is_live(snapshot) && !variable)
        finding_evidence(diagnosis,
                         "Most likely RUSTICL_ENABLE is unset%s; the text does not show it.",
                         *mesa_version(snapshot) ? "" : ", or Mesa is older than 23.1");
    else if (variable)
        finding_evidence(diagnosis, "RUSTICL_ENABLE=%s does not name the Mesa driver.",
                         variable->value);
    else
        finding_evidence(diagnosis, "RUSTICL_ENABLE is unset.");
}

static bool wants_enabling(const struct snapshot *snapshot, const struct gpu_facts *gpu)
{
    const char *gallium = pci_gallium_driver(&gpu->pci);
    return gallium && !chip_is_obsolete(gpu) && !is_enabled(snapshot, gallium) &&
           !is_too_old_for(snapshot, gpu) && !gpu_device(snapshot, gpu, DRIVER_RUSTICL);
}

/* The drivers that are enabled, and those that the GPUs need. */
static const char *enabling_value(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    static const char *const known[] = {"radeonsi", "iris", "nouveau", "llvmpipe"};
    const char *value = "";
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        bool wanted = is_enabled(snapshot, known[i]);
        EACH_GPU (gpu, snapshot) {
            const char *gallium = pci_gallium_driver(&gpu->pci);
            wanted |= gallium && strcmp(gallium, known[i]) == 0;
        }
        if (wanted)
            value = formatted(diagnosis, "%s%s%s", value, *value ? "," : "", known[i]);
    }
    return value;
}

void check_rusticl_not_enabled(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    const struct platform_facts *platform = find_platform(snapshot, DRIVER_RUSTICL);
    if (!platform || platform->cut_off || diagnosis->all_explained ||
        icd_is_explained(diagnosis, &snapshot->icds[platform->icd]))
        return;
    bool has_candidate = false;
    EACH_GPU (gpu, snapshot) {
        has_candidate |= pci_gallium_driver(&gpu->pci) != NULL;
        if (!wants_enabling(snapshot, gpu))
            continue;
        finding_raise(diagnosis, absence_severity(snapshot, gpu),
                      "Rusticl is not enabled for the %s", gpu_title(snapshot, gpu).text);
        add_variable_evidence(diagnosis, snapshot);
        if (!is_live(snapshot))
            finding_doubt(diagnosis, LIKELY);
        EACH_DEVICE (device, snapshot)
            if (device->needs_variables && device->device.driver == DRIVER_RUSTICL &&
                device->tested && device_works(device) && device_is_gpu(snapshot, device, gpu))
                finding_evidence(diagnosis, "With it set, the GPU passed clinfer's test.");
        fix_set_variable(diagnosis, "RUSTICL_ENABLE", enabling_value(diagnosis, snapshot));
        explain_gpu(diagnosis, gpu);
    }
    if (has_candidate || !platform_is_empty(snapshot, platform) || is_enabled(snapshot, "llvmpipe"))
        return;
    finding_raise(diagnosis, SEVERITY_INFO, "%s",
                  is_live(snapshot) ? "Rusticl is empty, as there is no GPU for it"
                                    : "Rusticl is empty; an AMD GPU needs RUSTICL_ENABLE=radeonsi");
    add_variable_evidence(diagnosis, snapshot);
    if (!is_live(snapshot))
        return;
    finding_advice(diagnosis, "Nothing to do. To try it on the CPU, slowly:");
    finding_command(diagnosis, "export RUSTICL_ENABLE=llvmpipe");
}

void check_rusticl_no_libclc(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    const struct icd_facts *icd = find_icd(snapshot, DRIVER_RUSTICL);
    if (!icd || icd_is_explained(diagnosis, icd) || icd_has_device(snapshot, icd))
        return;
    bool said = text_shows(icd->icd.output, "rusticl-no-libclc");
    bool wanted = *variable_value(snapshot, "RUSTICL_ENABLE") ||
                  driver_severity(snapshot, DRIVER_RUSTICL) == SEVERITY_ERROR;
    /* Some builds carry the files inside, so their absence alone proves nothing. */
    bool likely = wanted && icd->icd.state == ICD_WORKS && !snapshot->software.has_libclc_spirv &&
                  !finding_exists(diagnosis, "rusticl-not-enabled") &&
                  !finding_exists(diagnosis, "rusticl-too-old");
    if (!said && !likely)
        return;
    finding_raise(diagnosis, driver_severity(snapshot, DRIVER_RUSTICL),
                  "Rusticl lacks libclc's SPIR-V files");
    finding_evidence(diagnosis, "%s",
                     said ? icd->icd.output
                          : "It has no device, and spirv64-mesa3d-.spv is absent.");
    fix_reinstall(diagnosis, PACKAGE_LIBCLC);
    explain_icd(diagnosis, icd);
}

void check_rusticl_no_fp16(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    EACH_DEVICE (facts, snapshot) {
        const struct device *device = &facts->device;
        if (device->driver != DRIVER_RUSTICL || device->type != DEVICE_GPU || device->has_fp16 ||
            !version_below(device->driver_version, "25.2"))
            continue;
        finding_raise(diagnosis, SEVERITY_INFO,
                      "Rusticl offers no fp16, which clinfer does not need");
        finding_evidence(diagnosis, "Mesa %s lists no cl_khr_fp16 for the %s.",
                         device->driver_version, device_title_in(snapshot, facts).text);
        fix_fp16(diagnosis, device->driver_version);
    }
}

void check_clang_headers_missing(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    EACH_DEVICE (device, snapshot)
        report_failed_build(diagnosis, device, "lacks clang's headers");
}

/* Clover names the files of older chips after the chip, and of newer ones after the target. */
static bool lacks_bitcode(struct diagnosis *diagnosis, const struct device_facts *device)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    const char *gfx = device->device.gfx;
    if (device->device.driver != DRIVER_CLOVER || !*gfx || device_is_explained(diagnosis, device) ||
        (device->tested && device_works(device)) || known_cause_find(device->test.problem))
        return false;
    bool named_by_target = text_starts(gfx, "gfx9") || strlen(gfx) > strlen("gfx900");
    if (!is_live(snapshot))
        return device_failed(device) && named_by_target;
    const char *targets = snapshot->software.libclc_targets;
    return !*targets || (named_by_target && !strstr(targets, formatted(diagnosis, " %s ", gfx)));
}

void check_clover_missing_bitcode(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    EACH_DEVICE (device, snapshot) {
        if (lacks_bitcode(diagnosis, device)) {
            report_device(diagnosis, device, "seems to lack libclc's bitcode");
            if (is_live(snapshot))
                finding_evidence(diagnosis, "libclc has no file for %s.", device->device.gfx);
            else
                finding_doubt(diagnosis, LIKELY);
        } else if (!report_failed_build(diagnosis, device, "lacks libclc's bitcode")) {
            continue;
        }
        if (is_live(snapshot) && !snapshot->software.libclc_targets[0]) {
            finding_advice(diagnosis, "No chip has any. Restore libclc:");
            fix_reinstall(diagnosis, PACKAGE_LIBCLC);
        }
        fix_other_driver_for(diagnosis, device);
    }
}

void check_clover_header_error(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    EACH_DEVICE (device, snapshot) {
        if (!report_failed_build(diagnosis, device, "lacks libclc's headers"))
            continue;
        if (is_live(snapshot) && !snapshot->software.has_libclc_headers)
            finding_evidence(diagnosis, "/usr/include/clc/clc.h is absent.");
        finding_advice(diagnosis, "Restore the libclc of Mesa's LLVM version:");
        fix_reinstall(diagnosis, PACKAGE_LIBCLC);
        fix_other_driver_for(diagnosis, device);
    }
}

static bool tells_of_the_gpu(const char *last_words)
{
    return text_shows(last_words, "gpu-watchdog") || text_shows(last_words, "gpu-fault") ||
           text_shows(last_words, "out-of-device-memory");
}

void check_mesa_compiler_abort(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    EACH_DEVICE (device, snapshot) {
        if (!driver_is_mesa(device->device.driver) || !device_failed(device) ||
            device->test.outcome != SELFTEST_CRASHED || device->test.stage == SELFTEST_OPEN ||
            tells_of_the_gpu(device->test.problem) || device_is_explained(diagnosis, device))
            continue;
        report_device(diagnosis, device, test_result_text(&device->test));
        if (device->device.driver == DRIVER_RUSTICL)
            fix_newer_mesa(diagnosis);
        else
            fix_other_driver_for(diagnosis, device);
    }
}

void check_clover_opencl_1_1(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    EACH_GPU (gpu, snapshot) {
        const struct device_facts *clover = gpu_device(snapshot, gpu, DRIVER_CLOVER);
        if (!clover || !device_works(clover) || device_is_explained(diagnosis, clover))
            continue;
        const struct device_facts *best = gpu_server(snapshot, gpu);
        bool taken = clover->platform <= best->platform;
        finding_raise(diagnosis, taken ? SEVERITY_WARNING : SEVERITY_INFO, "%s",
                      best == clover ? "Only Clover, with OpenCL 1.1, serves the GPU"
                      : taken        ? "Clover, with only OpenCL 1.1, is listed first"
                                     : "Clover offers only OpenCL 1.1; avoid it");
        finding_evidence(diagnosis, "Platform %u is Clover, with the %s.", clover->platform,
                         gpu_title(snapshot, gpu).text);
        fix_other_driver(diagnosis, gpu, DRIVER_CLOVER);
    }
}
