/* Drivers that do not load, or that take the process down. */
#include "doctor/checks.h"

#include <string.h>

static enum severity icd_severity(const struct snapshot *snapshot, const struct icd_facts *icd)
{
    return driver_severity(snapshot, icd_driver(snapshot, icd));
}

static bool is_open_case(const struct diagnosis *diagnosis, const struct icd_facts *icd,
                         enum icd_state state)
{
    return icd->icd.state == state && !icd_is_explained(diagnosis, icd);
}

/* The library itself is what the linker cannot find. */
static bool is_absent(const struct diagnosis *diagnosis, const struct icd_facts *icd)
{
    const char *problem = icd->icd.problem, *library = icd->icd.library;
    const char *named = strstr(problem, library);
    return is_open_case(diagnosis, icd, ICD_LOAD_FAILED) && named &&
           text_starts(named + strlen(library), NOT_FOUND);
}

static bool has_working_twin(const struct snapshot *snapshot, const struct icd_facts *icd)
{
    enum driver driver = icd_driver(snapshot, icd);
    return driver != DRIVER_OTHER && find_platform(snapshot, driver);
}

/* The name without the bytes that no library's name has; the same text if there are none. */
static const char *trimmed_library(struct diagnosis *diagnosis, const char *library)
{
    const char *start = library + text_bom_size(library, strlen(library));
    start += strspn(start, " \t\r\n\"'");
    /* An apostrophe may be part of a folder's name. */
    size_t length = strcspn(start, "\r\n\"");
    while (length && strchr(" \t'", start[length - 1]))
        length--;
    return length == strlen(library) ? library : formatted(diagnosis, "%.*s", (int)length, start);
}

static void fix_by_reinstalling(struct diagnosis *diagnosis, const struct icd_facts *icd)
{
    enum package package = driver_package(icd_driver(diagnosis->snapshot, icd));
    if (fix_own_copy(diagnosis, icd_driver(diagnosis->snapshot, icd)))
        return;
    finding_advice(diagnosis,
                   package ? "Reinstall the driver:" : "Reinstall the driver, or disable it:");
    fix_reinstall(diagnosis, package);
    if (!package)
        fix_disable_icd(diagnosis, icd);
}

static void report_foreign_library(struct diagnosis *diagnosis, const struct icd_facts *icd)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    bool harmless = has_working_twin(snapshot, icd) && strstr(icd->icd.problem, "ELF class");
    finding_raise(diagnosis, harmless ? SEVERITY_INFO : icd_severity(snapshot, icd),
                  harmless ? "%s is for 32-bit programs" : "%s names no driver for this machine",
                  text_file_name(icd_label(icd)));
    finding_evidence(diagnosis, "%s", icd->icd.problem);
    if (harmless)
        finding_advice(diagnosis, "Nothing to do: the 64-bit driver is there too.");
    else
        fix_by_reinstalling(diagnosis, icd);
}

static bool is_foreign_library(const struct diagnosis *diagnosis, const struct icd_facts *icd)
{
    static const char *const signs[] = {"ELF", "file too short", "cannot read file data",
                                        "cannot dynamically load", "Permission denied"};
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (icd->icd.state == ICD_LOAD_FAILED && strstr(icd->icd.problem, signs[i]))
            return true;
    /* The linker calls a library for another processor absent. */
    return icd->icd.state == ICD_NOT_A_DRIVER ||
           (is_absent(diagnosis, icd) && strcmp(icd->found_at, icd->icd.library) == 0);
}

static bool report_unusable(struct diagnosis *diagnosis, const struct icd_facts *facts)
{
    const struct icd *icd = &facts->icd;
    enum severity severity = icd_severity(diagnosis->snapshot, facts);
    const char *name = text_file_name(icd_label(facts));
    const char *trimmed = trimmed_library(diagnosis, icd->library);
    if (icd->state == ICD_FILE_UNREADABLE && strstr(icd->problem, "Permission")) {
        finding_raise(diagnosis, severity, "%s cannot be read", name);
        finding_evidence(diagnosis, "%s: %s", icd->file, icd->problem);
        finding_command(diagnosis, "sudo chmod 644 %s", quoted(diagnosis, icd->file));
    } else if (icd->state == ICD_FILE_UNREADABLE || icd->state == ICD_FILE_EMPTY) {
        finding_raise(diagnosis, severity, "%s names no library", name);
        finding_evidence(diagnosis, "%s: %s", icd->file, icd->problem);
        finding_advice(diagnosis, "Write the library's name in it, or disable it:");
        fix_disable_icd(diagnosis, facts);
    } else if (icd->state == ICD_LOAD_FAILED && trimmed != icd->library && icd->file[0]) {
        finding_raise(diagnosis, severity, "%s has stray characters", name);
        finding_evidence(diagnosis, "The loader looks for \"%s\".", icd->library);
        finding_advice(diagnosis, "Rewrite it as one plain line:");
        fix_write_icd(diagnosis, icd->file, trimmed);
    } else if (is_foreign_library(diagnosis, facts)) {
        report_foreign_library(diagnosis, facts);
    } else {
        return false;
    }
    return true;
}

void check_icd_unusable_file(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    EACH_ICD (icd, snapshot)
        if (!icd_is_explained(diagnosis, icd) && report_unusable(diagnosis, icd))
            explain_icd(diagnosis, icd);
    EACH_UNREAD (unread, snapshot) {
        enum driver driver = driver_from_library(unread->library);
        if (!unread->misnamed || (driver != DRIVER_OTHER && find_icd(snapshot, driver)))
            continue;
        const char *name = text_file_name(unread->file);
        int stem = (int)((size_t)(name - unread->file) + strcspn(name, "."));
        finding_raise(diagnosis, driver_severity(snapshot, driver), "%s does not end in .icd",
                      name);
        finding_evidence(diagnosis, "%s names %s.", unread->file, unread->library);
        finding_command(diagnosis, "sudo mv -i %s %s", quoted(diagnosis, unread->file),
                        quoted(diagnosis, formatted(diagnosis, "%.*s.icd", stem, unread->file)));
        EACH_GPU (gpu, snapshot)
            if (driver_is_for(driver, gpu))
                explain_gpu(diagnosis, gpu);
    }
}

void check_clover_removed(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    static const char *const selectors[] = {"GGML_OPENCL_PLATFORM", "CLINFER_PLATFORM"};
    const char *mesa = mesa_version(snapshot);
    if (!version_from(mesa, "25.1") || find_platform(snapshot, DRIVER_CLOVER) ||
        snapshot->software.mesa_removed)
        return;
    const char *summary = "Clover is gone from Mesa, but is still asked for";
    EACH_ICD (icd, snapshot) {
        if (icd_driver(snapshot, icd) != DRIVER_CLOVER || !is_absent(diagnosis, icd))
            continue;
        finding_raise(diagnosis, icd_severity(snapshot, icd), "%s", summary);
        finding_evidence(diagnosis, "%s names %s, which Mesa %s lacks.", icd_label(icd),
                         icd->icd.library, mesa);
        finding_advice(diagnosis, "Remove the leftover file, and use Rusticl:");
        fix_disable_icd(diagnosis, icd);
        if (!find_icd(snapshot, DRIVER_RUSTICL))
            fix_install(diagnosis, PACKAGE_MESA);
        explain_icd(diagnosis, icd);
    }
    for (size_t i = 0; i < COUNT_OF(selectors); i++) {
        const char *value = variable_value(snapshot, selectors[i]);
        if (!ascii_strcasestr(value, "clover"))
            continue;
        finding_raise(diagnosis, SEVERITY_WARNING, "%s", summary);
        finding_evidence(diagnosis, "%s=%s with Mesa %s", selectors[i], value, mesa);
        finding_command(diagnosis, "export %s=rusticl", selectors[i]);
    }
}

void check_icd_library_not_on_path(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    EACH_ICD (icd, snapshot) {
        if (!is_absent(diagnosis, icd) || strchr(icd->icd.library, '/') || !icd->found_at[0] ||
            has_working_twin(snapshot, icd))
            continue;
        finding_raise(diagnosis, icd_severity(snapshot, icd), "%s is not where the linker looks",
                      icd->icd.library);
        finding_evidence(diagnosis, "%s gives only the name; the file is %s.", icd_label(icd),
                         icd->found_at);
        finding_advice(diagnosis, "Give the whole path%s", icd->icd.file[0] ? ":" : ".");
        if (icd->icd.file[0])
            fix_write_icd(diagnosis, icd->icd.file, icd->found_at);
        explain_icd(diagnosis, icd);
    }
}

static void fix_stale(struct diagnosis *diagnosis, const struct icd_facts *icd)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    enum driver driver = icd_driver(snapshot, icd);
    if (driver_is_mesa(driver) && snapshot->software.mesa_removed) {
        /* dpkg would never restore a configuration file that was deleted by hand. */
        finding_advice(diagnosis, "Mesa's package was removed and left them behind. Purge it:");
        finding_command(diagnosis, "sudo apt purge mesa-opencl-icd");
    } else if (icd->found_at[0] && icd->icd.file[0] && !has_working_twin(snapshot, icd)) {
        finding_advice(diagnosis, "Point it to the library that is installed:");
        fix_write_icd(diagnosis, icd->icd.file, icd->found_at);
        return;
    } else {
        if (icd->icd.file[0])
            finding_advice(diagnosis, "Disable the leftover entry:");
        fix_disable_icd(diagnosis, icd);
    }
    EACH_GPU (gpu, snapshot) {
        if (!driver_is_for(driver, gpu) || !gpu_is_stranded(snapshot, gpu) ||
            gpu_is_explained(diagnosis, gpu))
            continue;
        bool has_another = false;
        EACH_PLATFORM (platform, snapshot)
            has_another |= driver_is_for(platform->platform.driver, gpu);
        if (!has_another) {
            fix_install_driver(diagnosis, gpu);
            explain_gpu(diagnosis, gpu);
        }
    }
}

void check_icd_stale_path(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    size_t count = 0;
    EACH_ICD (icd, snapshot)
        count += is_absent(diagnosis, icd);
    EACH_ICD (icd, snapshot) {
        if (!is_absent(diagnosis, icd))
            continue;
        bool harmless = has_working_twin(snapshot, icd);
        finding_raise(diagnosis, harmless ? SEVERITY_WARNING : icd_severity(snapshot, icd), "%s",
                      count > 1 ? "Drivers are registered whose libraries are gone"
                                : "A driver is registered whose library is gone");
        finding_evidence(diagnosis, "%s names %s",
                         icd->icd.file[0] ? icd->icd.file : "The environment", icd->icd.library);
        fix_stale(diagnosis, icd);
        /* A leftover does not say why the drivers that do start miss a GPU. */
        diagnosis->icd_explained[icd - snapshot->icds] = true;
        EACH_GPU (gpu, snapshot)
            if (icd->found_at[0] && !harmless && driver_is_for(icd_driver(snapshot, icd), gpu))
                explain_gpu(diagnosis, gpu);
    }
}

void check_libdrm_skew(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    EACH_ICD (icd, snapshot) {
        const char *words = icd_words(icd), *second = snapshot->software.amd_libdrm_path;
        if (!text_shows(words, "libdrm-skew") && !strstr(words, "undefined symbol: drm"))
            continue;
        finding_raise(diagnosis, icd_severity(snapshot, icd), "libdrm does not match the driver");
        finding_evidence(diagnosis, "%s", words);
        if (*second)
            finding_evidence(diagnosis, "A second libdrm is installed: %s", second);
        fix_as_usual(diagnosis);
        if (*second && system_is(snapshot, "debian"))
            finding_command(diagnosis, "sudo apt remove libdrm2-amdgpu libdrm-amdgpu-amdgpu1");
        else
            fix_upgrade_system(diagnosis);
        explain_icd(diagnosis, icd);
    }
}

void check_icd_missing_dependency(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    EACH_ICD (icd, snapshot) {
        bool at_load = icd->icd.state == ICD_LOAD_FAILED;
        bool later = !icd_has_device(snapshot, icd) && strstr(icd->icd.output, NOT_FOUND);
        if ((!at_load && !later) || icd_is_explained(diagnosis, icd))
            continue;
        const char *words = at_load ? icd->icd.problem : icd->icd.output;
        finding_raise(diagnosis, icd_severity(snapshot, icd), "%s lacks a library that it needs",
                      text_file_name(icd->icd.library));
        finding_evidence(diagnosis, "%s", words);
        if (strstr(words, "libtinfo.so.5") || strstr(words, "libncurses.so.5")) {
            finding_advice(diagnosis,
                           "Install the old ncurses, or if it is not packaged, a newer driver:");
            fix_install(diagnosis, PACKAGE_TINFO);
        } else if (!fix_own_copy(diagnosis, icd_driver(snapshot, icd))) {
            finding_advice(diagnosis, "Finish any upgrade, and reinstall the driver.");
            fix_upgrade_system(diagnosis);
            fix_reinstall(diagnosis, driver_package(icd_driver(snapshot, icd)));
        }
        explain_icd(diagnosis, icd);
    }
}

static bool same_devices(const struct snapshot *snapshot, size_t first, size_t second)
{
    EACH_DEVICE (device, snapshot) {
        bool matched = device->platform != first && device->platform != second;
        EACH_DEVICE (other, snapshot)
            matched |= other->platform == first + second - device->platform &&
                       strcmp(other->device.name, device->device.name) == 0 &&
                       strcmp(other->device.pci_address, device->device.pci_address) == 0;
        if (!matched)
            return false;
    }
    return true;
}

void check_duplicate_platform(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    const struct platform_facts *platforms = snapshot->platforms;
    for (size_t second = 0; second < snapshot->platform_count; second++) {
        for (size_t first = 0; first < second; first++) {
            const struct platform *a = &platforms[first].platform, *b = &platforms[second].platform;
            if (strcmp(a->name, b->name) != 0 || strcmp(a->version, b->version) != 0 ||
                !same_devices(snapshot, first, second) || platforms[second].cut_off)
                continue;
            finding_raise(diagnosis, SEVERITY_WARNING, "\"%s\" is listed twice", a->name);
            if (!is_live(snapshot)) {
                finding_evidence(diagnosis, "Platforms %zu and %zu are the same.", first, second);
                break;
            }
            const struct icd_facts *extra = &snapshot->icds[platforms[second].icd];
            finding_evidence(diagnosis, "%s and %s reach the same driver.",
                             icd_label(&snapshot->icds[platforms[first].icd]), icd_label(extra));
            finding_advice(diagnosis, "Keep one:");
            fix_disable_icd(diagnosis, extra);
            break;
        }
    }
    EACH_ICD (icd, snapshot) {
        /* Where a variable names the driver again, its file is not what should go. */
        if (icd->icd.state != ICD_DUPLICATE || *variable_value(snapshot, "OCL_ICD_FILENAMES"))
            continue;
        finding_raise(diagnosis, SEVERITY_INFO, "%s repeats a driver; this loader skips it",
                      text_file_name(icd_label(icd)));
        finding_evidence(diagnosis, "%s is already registered.", icd->icd.path);
        fix_disable_icd(diagnosis, icd);
    }
}

static void fix_by_isolating(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    const struct device_facts *best = NULL;
    EACH_GPU (gpu, snapshot)
        best = best ? best : gpu_server(snapshot, gpu);
    const struct icd_facts *icd =
        &snapshot->icds[best ? snapshot->platforms[best->platform].icd : 0];
    finding_advice(diagnosis, "Remove a driver, or let programs see just one:");
    finding_command(diagnosis, "mkdir -p ~/.config/one-icd");
    finding_command(diagnosis, "echo %s > ~/.config/one-icd/only.icd",
                    quoted(diagnosis, icd->icd.library));
    finding_command(diagnosis, "export OCL_ICD_VENDORS=~/.config/one-icd/");
}

void check_llvm_clash(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    const struct loader_facts *loader = &snapshot->loader;
    if (loader->joint_tried && text_shows(loader->joint_problem, "llvm-clash")) {
        finding_raise(diagnosis, SEVERITY_ERROR, "The drivers work alone, but abort together");
        finding_evidence(diagnosis, "%s", loader->joint_problem);
        fix_by_isolating(diagnosis, snapshot);
    }
    EACH_ICD (icd, snapshot) {
        if (!is_open_case(diagnosis, icd, ICD_CRASHED) || !text_shows(icd_words(icd), "llvm-clash"))
            continue;
        finding_raise(diagnosis, icd_severity(snapshot, icd), "%s loads LLVM twice and aborts",
                      text_file_name(icd->icd.library));
        finding_evidence(diagnosis, "%s", icd_words(icd));
        fix_by_reinstalling(diagnosis, icd);
        explain_icd(diagnosis, icd);
    }
}

static void report_fatal_start(struct diagnosis *diagnosis, enum icd_state state,
                               enum selftest_outcome outcome, const char *verb)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    EACH_ICD (icd, snapshot) {
        if (!is_open_case(diagnosis, icd, state))
            continue;
        finding_raise(diagnosis, icd_severity(snapshot, icd), "%s %s while it starts",
                      text_file_name(icd->icd.library), verb);
        finding_evidence(diagnosis, "%s: %s", icd_label(icd), icd->icd.problem);
        finding_advice(diagnosis, "%s Until then, disable it:", diagnosis->fault->advice);
        fix_disable_icd(diagnosis, icd);
        explain_icd(diagnosis, icd);
    }
    if (snapshot->loader.joint_tried && snapshot->loader.joint_outcome == outcome &&
        !finding_exists(diagnosis, "llvm-clash")) {
        finding_raise(diagnosis, SEVERITY_ERROR, "Each driver works alone, but the set %s", verb);
        finding_evidence(diagnosis, "%s", snapshot->loader.joint_problem);
        fix_by_isolating(diagnosis, snapshot);
    }
}

void check_enumeration_crash(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    (void)snapshot;
    report_fatal_start(diagnosis, ICD_CRASHED, SELFTEST_CRASHED, "crashes");
}

void check_enumeration_hang(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    report_fatal_start(diagnosis, ICD_HUNG, SELFTEST_HUNG, "hangs");
    const char *line = log_showing(snapshot, "enumeration-hang");
    if (finding_exists(diagnosis, "enumeration-hang")) {
        if (line)
            finding_evidence(diagnosis, "Kernel: %s", line);
        else
            fix_read_kernel_log(diagnosis, "amdgpu|kfd|i915|NVRM");
        return;
    }
    EACH_GPU (gpu, snapshot) {
        const struct icd_facts *rocm = find_icd(snapshot, DRIVER_AMD_APP);
        EACH_ICD (icd, snapshot)
            rocm = icd->icd.state == ICD_WITHHELD && !icd_is_xilinx(&icd->icd) ? icd : rocm;
        if (strcmp(chip_of(gpu)->name, "Hawaii") != 0 || !rocm ||
            !(rocm->icd.state == ICD_WITHHELD || (gpu->in_kfd && uses_rocm(snapshot))))
            continue;
        finding_raise(diagnosis, gpu_severity(snapshot, gpu),
                      "ROCm is known to hang on Hawaii cards");
        finding_evidence(diagnosis, "%s is registered, and the %s is one.", icd_label(rocm),
                         gpu_title(snapshot, gpu).text);
        finding_advice(diagnosis, "Disable ROCm:");
        fix_disable_icd(diagnosis, rocm);
        fix_other_driver(diagnosis, gpu, DRIVER_AMD_APP);
        explain_gpu(diagnosis, gpu);
    }
}
