/* Devices that are listed: their tests, limits and order. */
#include "doctor/checks.h"

#include "platform/hangs.h"

#include <string.h>

void report_device(struct diagnosis *diagnosis, const struct device_facts *device,
                   const char *summary)
{
    finding_raise(diagnosis, device_severity(diagnosis->snapshot, device), "%s %s on the %s",
                  driver_name(device->device.driver), summary,
                  device->device.type == DEVICE_CPU
                      ? "CPU"
                      : device_title_in(diagnosis->snapshot, device).text);
    finding_evidence(diagnosis, "%s", device->test.problem);
    explain_device(diagnosis, device);
}

bool report_failed_build(struct diagnosis *diagnosis, const struct device_facts *device,
                         const char *summary)
{
    if (!device_failed(device) || device_is_explained(diagnosis, device) ||
        !text_shows(device->test.problem, diagnosis->fault->id))
        return false;
    report_device(diagnosis, device, summary);
    return true;
}

static bool is_open_failure(const struct diagnosis *diagnosis, const struct device_facts *device)
{
    return device_failed(device) && !device_is_explained(diagnosis, device);
}

static bool failed_with(const struct diagnosis *diagnosis, const struct device_facts *device,
                        const char *status)
{
    return is_open_failure(diagnosis, device) && strstr(device->test.problem, status);
}

/* With a known message of the current fault. */
static bool failed_so(const struct diagnosis *diagnosis, const struct device_facts *device)
{
    return is_open_failure(diagnosis, device) &&
           text_shows(device->test.problem, diagnosis->fault->id);
}

void check_driver_died(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    EACH_DEVICE (device, snapshot) {
        if (!device_failed(device) || !device->test.died_in_use)
            continue;
        const char *problem = device->test.problem;
        finding_raise(diagnosis, device_severity(snapshot, device),
                      "%s died in use on an earlier run", driver_name(device->device.driver));
        finding_evidence(diagnosis, "%s: %.*s", device_title_in(snapshot, device).text,
                         (int)strcspn(problem, ";"), problem);
        explain_device(diagnosis, device);
        fix_as_usual(diagnosis);
        finding_command(diagnosis,
                        "rm -r \"${XDG_CACHE_HOME:-$HOME/.cache}/clinfer/" DEATHS_SECTION "\"");
        fix_read_kernel_log(diagnosis, "timeout|reset|fault");
    }
}

void check_pocl_unknown_cpu(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    EACH_DEVICE (device, snapshot) {
        if (report_failed_build(diagnosis, device, "cannot compile"))
            continue;
        if (device->device.driver != DRIVER_POCL || (device->tested && device_works(device)) ||
            !text_ends(device->device.version, "-generic"))
            continue;
        report_device(diagnosis, device, "cannot compile");
        finding_evidence(diagnosis, "Its version ends in \"generic\": %s", device->device.version);
    }
}

void check_max_single_allocation(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    EACH_DEVICE (facts, snapshot) {
        const struct device *device = &facts->device;
        bool small = device->type == DEVICE_GPU && device->max_allocation > 0 &&
                     device->max_allocation <= 4 * (uint64_t)GIB &&
                     device->max_allocation <= device->global_memory / 2;
        if (failed_with(diagnosis, facts, "(-61)"))
            report_device(diagnosis, facts, "refuses a small buffer");
        else if (small && device_works(facts) && device->driver != DRIVER_CLOVER)
            finding_raise(
                diagnosis, SEVERITY_INFO, "%s limits one buffer to %s; clinfer splits them",
                driver_name(device->driver), size_text(diagnosis, device->max_allocation));
        else
            continue;
        finding_evidence(diagnosis, "The %s allows %s of %s.",
                         device_title_in(snapshot, facts).text,
                         size_text(diagnosis, device->max_allocation),
                         size_text(diagnosis, device->global_memory));
        fix_as_usual(diagnosis);
        if (device->amd_stack == AMD_STACK_ROCM)
            finding_command(diagnosis, "export GPU_SINGLE_ALLOC_PERCENT=100");
    }
    const struct variable *useless = find_variable(snapshot, "GPU_MAX_ALLOC_PERCENT");
    if (useless && uses_rocm(snapshot) && !find_variable(snapshot, "GPU_SINGLE_ALLOC_PERCENT")) {
        finding_raise(diagnosis, SEVERITY_INFO, "ROCm does not read GPU_MAX_ALLOC_PERCENT");
        finding_evidence(diagnosis, "%s=%s", useless->name, useless->value);
        finding_command(diagnosis, "export GPU_SINGLE_ALLOC_PERCENT=100");
    }
}

static void report_carve_out(struct diagnosis *diagnosis, const struct device_facts *facts)
{
    const struct device *device = &facts->device;
    bool mesa = driver_is_mesa(device->driver);
    finding_raise(diagnosis, device->unreported_memory ? SEVERITY_INFO : SEVERITY_WARNING,
                  "%s %s only %s on the %s", driver_name(device->driver), mesa ? "reports" : "sees",
                  size_text(diagnosis, device->global_memory),
                  device_title_in(diagnosis->snapshot, facts).text);
    finding_evidence(diagnosis, "That looks like the firmware's share of memory alone.");
    if (device->unreported_memory)
        finding_evidence(diagnosis, "clinfer goes by the kernel's count, which is %s.",
                         size_text(diagnosis, device_memory(device)));
    else if (mesa)
        finding_evidence(diagnosis,
                         "clinfer adds the rest where it can read amdgpu's counters in /sys.");
    if (mesa) {
        finding_advice(diagnosis, "Mesa 26.1 and newer report all of it to every program.");
        return;
    }
    finding_advice(diagnosis, "The firmware's setup may offer a larger share.");
    fix_other_driver_for(diagnosis, facts);
}

void check_out_of_device_memory(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    EACH_DEVICE (facts, snapshot) {
        const struct device *device = &facts->device;
        const char *total = size_text(diagnosis, device_memory(device));
        if (failed_so(diagnosis, facts) || failed_with(diagnosis, facts, "(-4)") ||
            (failed_with(diagnosis, facts, "(-5)") &&
             strstr(facts->test.problem, "clCreateBuffer"))) {
            report_device(diagnosis, facts, "is out of memory");
        } else if (device->type != DEVICE_GPU || !device_works(facts) || !device->global_memory) {
            continue;
        } else if (device->free_memory && device->free_memory < device_memory(device) / 20) {
            finding_raise(diagnosis, SEVERITY_WARNING, "The %s is nearly full",
                          device_title_in(snapshot, facts).text);
            finding_evidence(diagnosis, "%s of %s is free.",
                             size_text(diagnosis, device->free_memory), total);
        } else if (device->integrated && (device->global_memory <= 512 * MIB ||
                                          device->unreported_memory > device->global_memory)) {
            report_carve_out(diagnosis, facts);
        }
    }
}

/* Messages in a pasted text or a program's output get findings of their own. */
static const char *kernel_log_showing(const struct snapshot *snapshot, const char *fault)
{
    EACH_LINE (line, snapshot)
        if (is_live(snapshot) && !line->number && text_shows(line->text, fault))
            return line->text;
    return NULL;
}

void check_gpu_watchdog(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    const char *line = kernel_log_showing(snapshot, "gpu-watchdog");
    if (line) {
        finding_raise(diagnosis, SEVERITY_WARNING, "The kernel has stopped a GPU job since boot");
        finding_evidence(diagnosis, "%s", line);
    }
    EACH_DEVICE (device, snapshot) {
        bool stopped = (is_open_failure(diagnosis, device) && device->test.stage == SELFTEST_RUN &&
                        device->test.outcome == SELFTEST_HUNG) ||
                       failed_with(diagnosis, device, "(-5)") || failed_so(diagnosis, device);
        if (stopped && device->device.type == DEVICE_GPU) {
            report_device(diagnosis, device, "gets stuck or is reset");
            finding_advice(diagnosis, "Reboot.");
            fix_other_driver_for(diagnosis, device);
            fix_read_kernel_log(diagnosis, "timeout|reset|hang");
        } else if (device->has_watchdog) {
            finding_raise(diagnosis, SEVERITY_INFO,
                          "The driver stops kernels that run for seconds");
            finding_evidence(diagnosis, "The %s has a kernel execution timeout.",
                             device_title_in(snapshot, device).text);
            fix_timeout(diagnosis, device->device.vendor_id);
        }
    }
}

void check_gpu_fault(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    const char *line = kernel_log_showing(snapshot, "gpu-fault");
    if (line) {
        finding_raise(diagnosis, SEVERITY_WARNING, "A GPU job has faulted");
        finding_evidence(diagnosis, "%s", line);
    }
    EACH_DEVICE (device, snapshot) {
        if (!failed_so(diagnosis, device))
            continue;
        report_device(diagnosis, device, "faults");
        fix_other_driver_for(diagnosis, device);
        fix_read_kernel_log(diagnosis, "amdgpu|kfd");
    }
}

void check_clblast_work_group(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    EACH_DEVICE (device, snapshot) {
        if (device->test.stage != SELFTEST_GEMM ||
            !(failed_with(diagnosis, device, "(-54)") || failed_with(diagnosis, device, "(-55)") ||
              failed_with(diagnosis, device, "(-2046)")))
            continue;
        report_device(diagnosis, device, "refuses CLBlast's work-groups");
        finding_evidence(diagnosis, "It allows %llu work-items and %llu KiB of local memory.",
                         (unsigned long long)device->device.max_group_size,
                         (unsigned long long)(device->device.local_memory / KIB));
    }
}

static bool has_wrong_gemm(const struct diagnosis *diagnosis, const struct device_facts *device)
{
    return is_open_failure(diagnosis, device) && device->test.stage == SELFTEST_GEMM &&
           device->test.outcome == SELFTEST_WRONG;
}

/* Wrong numbers pass for an answer, so they are an error unless another driver gets them right. */
static void report_wrong_gemm(struct diagnosis *diagnosis, const struct device_facts *device)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    report_device(diagnosis, device, "gets wrong numbers from CLBlast");
    EACH_GPU (gpu, snapshot) {
        bool rescued = false;
        EACH_DEVICE (other, snapshot)
            rescued |= device_is_gpu(snapshot, other, gpu) && !device_failed(other);
        if (device_is_gpu(snapshot, device, gpu) && !rescued && diagnosis->current)
            diagnosis->current->severity = SEVERITY_ERROR;
    }
}

void check_clblast_gemmk1(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    const char *version = snapshot->software.clblast;
    EACH_DEVICE (device, snapshot) {
        if (!version_below(version, "1.6.3") || device->device.vendor_id == PCI_VENDOR_AMD)
            continue;
        if (has_wrong_gemm(diagnosis, device))
            report_wrong_gemm(diagnosis, device);
        else if (device->device.vendor_id == PCI_VENDOR_INTEL && device->device.type == DEVICE_GPU)
            finding_raise(diagnosis, SEVERITY_INFO, "This CLBlast can be wrong on Intel GPUs");
        else
            continue;
        finding_evidence(diagnosis, "CLBlast %s has a bug in its GEMMK=1 kernel.", version);
    }
}

void check_clblast_amd_wrong(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    EACH_DEVICE (device, snapshot) {
        if (device->device.vendor_id != PCI_VENDOR_AMD || !has_wrong_gemm(diagnosis, device))
            continue;
        report_wrong_gemm(diagnosis, device);
        if (text_starts(device->device.gfx, "gfx6"))
            finding_advice(diagnosis, "Build CLBlast with -DAMD_SI_EMPTY_KERNEL_WORKAROUND=ON.");
        if (version_below(snapshot->software.clblast, "1.6.3"))
            finding_advice(diagnosis, "Try CLBlast 1.6.3 or newer; this is %s.",
                           snapshot->software.clblast);
        fix_other_driver_for(diagnosis, device);
    }
}

void check_clblast_unusable(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    if (snapshot->software.clblast_problem[0] && snapshot->device_count > 0) {
        finding_raise(diagnosis, any_gpu_works(snapshot) ? SEVERITY_WARNING : SEVERITY_INFO,
                      "CLBlast is missing");
        finding_evidence(diagnosis, "%s", snapshot->software.clblast_problem);
    }
    EACH_DEVICE (device, snapshot) {
        if (!is_open_failure(diagnosis, device) || device->test.stage != SELFTEST_GEMM)
            continue;
        if (has_wrong_gemm(diagnosis, device))
            report_wrong_gemm(diagnosis, device);
        else
            report_device(diagnosis, device, "cannot run CLBlast");
        fix_other_driver_for(diagnosis, device);
    }
}

void check_device_self_test(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    EACH_DEVICE (device, snapshot) {
        if (!is_open_failure(diagnosis, device))
            continue;
        report_device(diagnosis, device, test_result_text(&device->test));
        fix_other_driver_for(diagnosis, device);
    }
}

void check_probe_missing(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    EACH_ICD (icd, snapshot) {
        if (!is_live(snapshot) || icd->icd.state != ICD_NOT_STARTED ||
            snapshot->loader.loader.kind == LOADER_NONE)
            continue;
        finding_raise(diagnosis, SEVERITY_ERROR, "clinfer could not start its probe program");
        finding_evidence(diagnosis, "%s", icd->icd.problem);
        diagnosis->all_explained = true;
    }
}

void check_gpu_not_reached(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    EACH_GPU (gpu, snapshot) {
        if (chip_is_obsolete(gpu) && !gpu_server(snapshot, gpu)) {
            finding_raise(diagnosis,
                          (misses_gpu(snapshot) || snapshot->clues[CLUE_COMPLAINT]) &&
                                  snapshot->gpu_count == 1
                              ? SEVERITY_ERROR
                              : SEVERITY_INFO,
                          "The %s is too old for today's drivers", gpu_title(snapshot, gpu).text);
            finding_evidence(diagnosis, "They begin with AMD's GCN and Intel's Gen8.");
            if (!gpu->pci.device_id)
                finding_doubt(diagnosis, LIKELY);
            finding_advice(
                diagnosis, "Use the CPU%s.",
                gpu->pci.vendor_id == PCI_VENDOR_INTEL ? ", or on Gen7 the abandoned Beignet" : "");
            if (misses_gpu(snapshot) && !any_device_works(snapshot))
                fix_install(diagnosis, PACKAGE_POCL);
        }
        if (!is_live(snapshot) || !gpu_is_stranded(snapshot, gpu) ||
            gpu_is_explained(diagnosis, gpu))
            continue;
        finding_raise(diagnosis, SEVERITY_ERROR, "No driver lists the %s",
                      gpu_title(snapshot, gpu).text);
        finding_evidence(diagnosis, "Its kernel driver is %s.",
                         gpu->pci.kernel_driver[0] ? gpu->pci.kernel_driver : "unknown");
        finding_doubt(diagnosis, UNDECIDED);
        if (diagnosis->current)
            diagnosis->current->decider = "sudo dmesg | clinfer doctor --explain -";
        enum driver tried = DRIVER_OTHER;
        EACH_ICD (icd, snapshot) {
            enum driver driver = icd_driver(snapshot, icd);
            if (!driver_is_for(driver, gpu))
                continue;
            tried = tried == DRIVER_RUSTICL ? tried : driver;
            if (*icd_words(icd))
                finding_evidence(diagnosis, "%s: %s", driver_name(driver), icd_words(icd));
        }
        if (gpu->pci.vendor_id == PCI_VENDOR_AMD && uses_rocm(snapshot) && !gpu->in_kfd)
            finding_evidence(diagnosis, "The kernel's KFD, which ROCm needs, does not list it.");
        fix_other_driver(diagnosis, gpu, tried);
    }
}

/* Higher is better. */
static int device_class(const struct device_facts *device)
{
    return !device_works(device)               ? 0
           : device->device.type != DEVICE_GPU ? 1
           : device->device.integrated         ? 2
                                               : 3;
}

static const struct device_facts *best_device(const struct snapshot *snapshot)
{
    const struct device_facts *best = NULL;
    EACH_GPU (gpu, snapshot) {
        const struct device_facts *server = gpu_server(snapshot, gpu);
        if (server && (!best || device_class(server) > device_class(best)))
            best = server;
    }
    return best;
}

void check_wrong_device(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    const struct device_facts *best = best_device(snapshot), *first = NULL;
    EACH_DEVICE (device, snapshot)
        if (!first && !device->needs_variables)
            first = device;
    /* A broken first device has its own finding, which names the better platform. */
    if (!best || !first || device_class(first) >= device_class(best) || !device_works(first))
        return;
    finding_raise(diagnosis, SEVERITY_WARNING, "The first device is %s, not the %s",
                  first->device.type == DEVICE_GPU ? "an integrated GPU" : "the CPU",
                  device_label(best).text);
    const struct platform_facts *platform = &snapshot->platforms[first->platform];
    const struct icd *icd = &snapshot->icds[platform->icd].icd;
    if (is_live(snapshot) && icd->library[0] && !icd->file[0] && best->platform != first->platform)
        finding_evidence(diagnosis, "OCL_ICD_FILENAMES puts %s first.", icd->library);
    else
        finding_evidence(diagnosis, "Platform %u (%s) lists it first.", first->platform,
                         platform->platform.name);
    finding_advice(diagnosis, "Choose by name, as numbers change. For llama.cpp with CLBlast:");
    finding_command(diagnosis, "export GGML_OPENCL_PLATFORM=%s",
                    quoted(diagnosis, snapshot->platforms[best->platform].platform.name));
    if (best->platform == first->platform)
        finding_command(diagnosis, "export GGML_OPENCL_DEVICE=%s",
                        quoted(diagnosis, driver_is_mesa(best->device.driver)
                                              ? device_label(best).text
                                              : best->device.name));
}

void check_device_works(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    EACH_DEVICE (device, snapshot) {
        if (!device->tested || device_failed(device) || device->needs_variables)
            continue;
        finding_raise(
            diagnosis, SEVERITY_OK, "%s works on the %s", driver_name(device->device.driver),
            device->device.type == DEVICE_CPU ? "CPU" : device_title_in(snapshot, device).text);
        finding_evidence(diagnosis, "It %s.", test_result_text(&device->test));
    }
}
