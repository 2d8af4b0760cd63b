/* The known messages and statuses in a pasted text, or in a program's output. What each means, and
 * whether it matters, depends on the other facts. */
#include "doctor/checks.h"

#include <string.h>

#define QUOTED_LENGTH 200

bool misses_gpu(const struct snapshot *snapshot)
{
    return snapshot->clues[CLUE_NO_GPU] || snapshot->clues[CLUE_NO_PLATFORM];
}

bool has_status(const struct snapshot *snapshot, int status)
{
    EACH_LINE (line, snapshot)
        if (message_has_status(line->text, status))
            return true;
    return false;
}

/* Quotes only the first line that shows a finding: logs repeat themselves. */
static void raise_at(struct diagnosis *diagnosis, const char *fault, enum severity severity,
                     const char *summary, const struct log_line *line, const char *match)
{
    diagnosis->fault = fault_find(fault);
    finding_raise(diagnosis, severity, "%s", summary);
    if (!diagnosis->current || diagnosis->current->evidence.size)
        return;
    bool cut = match - line->text > QUOTED_LENGTH * 3 / 4;
    const char *text = cut ? match - QUOTED_LENGTH / 2 : line->text;
    finding_evidence(diagnosis, "%s%s%.*s%s",
                     line->number ? formatted(diagnosis, "Line %u: ", line->number) : "",
                     cut ? "..." : "", QUOTED_LENGTH, text,
                     strlen(text) > QUOTED_LENGTH ? "..." : "");
}

static bool is(const char *fault, const char *id)
{
    return strcmp(fault, id) == 0;
}

static const char *fault_of_message(const struct snapshot *snapshot,
                                    const struct known_cause *cause)
{
    const char *fault = cause->fault;
    enum sandbox sandbox = program_sandbox(snapshot);
    bool lacks_node = text_matches(cause->text, "ROCk|not found in modules|communicate") ||
                      (is(fault, "container-no-devices") && strstr(cause->also, "No such"));
    if (lacks_node && in_wsl(snapshot))
        return "wsl";
    if ((lacks_node || is(fault, "no-loader")) &&
        (sandbox == SANDBOX_FLATPAK || sandbox == SANDBOX_SNAP))
        return "flatpak-or-snap";
    if (is(fault, "container-no-devices") && !sandbox && program_is_service(snapshot))
        return "service-confinement";
    if (lacks_node)
        return sandbox ? "container-no-devices" : "kernel-driver-missing";
    if (is(fault, "wrong-device") && text_matches(cause->text, "not a GPU|selected platform") &&
        !any_gpu_works(snapshot) && !snapshot->clues[CLUE_WORKS_OUTSIDE])
        return "gpu-not-reached";
    if (is(fault, "device-lacks-feature") && sole_driver(snapshot) == DRIVER_CLOVER)
        return "clover-opencl-1.1";
    if (is(fault, "device-lacks-feature") && strstr(cause->meaning, "fp16") &&
        sole_driver(snapshot) == DRIVER_RUSTICL && !version_from(mesa_version(snapshot), "25.2"))
        return "rusticl-no-fp16";
    return fault;
}

/* The driver whose library a line names. */
static enum driver driver_in(const char *line)
{
    for (const char *at = line; (at = strstr(at, "lib")); at++) {
        char name[32];
        STORE_PART(name, at, strcspn(at, "/ :"));
        if (driver_from_library(name) != DRIVER_OTHER)
            return driver_from_library(name);
    }
    return DRIVER_OTHER;
}

/* A leftover or a 32-bit entry is no cause if its driver is there, or is for no GPU here. */
static bool is_beside_the_point(const struct snapshot *snapshot, const char *line)
{
    enum driver driver = driver_in(line);
    const struct gpu_facts *gpu = main_gpu(snapshot);
    if (driver == DRIVER_OTHER || !text_matches(line, NOT_FOUND "|" WRONG_CLASS))
        return false;
    return (find_platform(snapshot, driver) && !snapshot->clues[CLUE_NO_GPU]) ||
           (gpu && !driver_is_for(driver, gpu));
}

/* Drivers for other makers' GPUs also complain, and are right to. */
static bool is_of_other_maker(const struct snapshot *snapshot, const struct known_cause *cause)
{
    uint32_t vendor = strstr(cause->meaning, "Intel")    ? PCI_VENDOR_INTEL
                      : strstr(cause->meaning, "NVIDIA") ? PCI_VENDOR_NVIDIA
                      : strstr(cause->meaning, "ROCm")   ? PCI_VENDOR_AMD
                                                         : 0;
    bool has_card = false;
    EACH_GPU (gpu, snapshot) {
        if (!vendor || gpu->pci.vendor_id == vendor)
            return false;
        has_card |= !chip_is_integrated(gpu);
    }
    return has_card;
}

static enum severity message_severity(const struct snapshot *snapshot, const struct fault *fault,
                                      const struct known_cause *cause, const char *line)
{
    bool served = any_gpu_works(snapshot) && !any_gpu_stranded(snapshot) && !misses_gpu(snapshot);
    if (is_beside_the_point(snapshot, line) ||
        (fault->hides_gpu && is_of_other_maker(snapshot, cause)) ||
        (fault->hides_gpu && served && !is_live(snapshot) && !is(fault->id, "no-loader")))
        return SEVERITY_WARNING;
    /* A reset follows a fault. */
    if (is(fault->id, "gpu-watchdog") && log_showing(snapshot, "gpu-fault"))
        return SEVERITY_WARNING;
    /* Programs go on after these. */
    if (text_matches(cause->text, "no version|only supports|APERTURE failed|dri2 conn"))
        return SEVERITY_WARNING;
    bool explains = fault->hides_gpu && (misses_gpu(snapshot) || any_gpu_stranded(snapshot));
    return ascii_strcasestr(line, "warning") && !explains && !is(fault->id, "wrong-device")
               ? SEVERITY_WARNING
               : SEVERITY_ERROR;
}

static void report_message(struct diagnosis *diagnosis, const struct log_line *line, size_t checked)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    const struct known_cause *cause = message_cause(line->text);
    if (!cause)
        return;
    const struct fault *fault = fault_find(fault_of_message(snapshot, cause));
    enum severity severity = message_severity(snapshot, fault, cause, line->text);
    struct finding *found = finding_find(diagnosis, fault->id);
    /* A check has said it, with more facts. */
    if (found && found < diagnosis->findings + checked && found->severity > SEVERITY_INFO) {
        bool is_quoted = strstr(found->evidence.data ? found->evidence.data : "", line->text);
        /* In clinfo's own output, it says nothing of a program. */
        if (is_quoted && !misses_gpu(snapshot) && !snapshot->clues[CLUE_COMPLAINT] &&
            snapshot->source != SOURCE_TEXT)
            return;
        diagnosis->current = found;
        if (!is_quoted)
            finding_evidence(diagnosis, "%.*s", QUOTED_LENGTH, line->text);
        found->severity = severity > found->severity ? severity : found->severity;
        found->certainty = CERTAIN;
        found->decider = NULL;
        return;
    }
    char summary[256];
    text_sentence(summary, sizeof summary, cause->meaning);
    raise_at(diagnosis, fault->id, severity, summary, line, strstr(line->text, cause->text));
    if (text_matches(fault->id, "gpu-not-reached|opencl-status|kernel-build-failed"))
        finding_doubt(diagnosis, UNDECIDED);
    else if (fault->hides_gpu && !is(fault->id, cause->fault))
        finding_doubt(diagnosis, LIKELY);
}

static bool is_build_status(int status)
{
    return status == -11 || status == -15 || status == -17 || status == -45 || status == -46 ||
           status == -48;
}

static const char *fault_of_status(int status, const char *line)
{
    switch (status) {
    case -1001:
        return "no-icd-files";
    case -1:
        return "gpu-not-reached";
    case -4:
        return "out-of-device-memory";
    case -5:
        return text_matches(line, "clFinish|clWaitForEvents") ? "gpu-watchdog"
                                                              : "out-of-device-memory";
    case -61:
        return "max-single-allocation";
    case -54:
    case -55:
        return ascii_strcasestr(line, "clblast") ? "clblast-work-group" : "opencl-status";
    case -2046:
        return "clblast-work-group";
    case -2045:
        return "rusticl-no-fp16";
    case -2044:
        return "device-lacks-feature";
    default:
        return "opencl-status";
    }
}

static void report_statuses(struct diagnosis *diagnosis, const struct log_line *line)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    struct status_scan scan = {.line = line->text};
    for (const struct status_code *code; (code = message_next_status(&scan));) {
        const char *fault = fault_of_status(code->value, line->text);
        /* Programs that go through all platforms get -1 from each empty one, and go on. */
        bool passing = code->value == -1 && !misses_gpu(snapshot) && !snapshot->program.examined;
        if (passing && snapshot->device_count > 0)
            continue;
        raise_at(diagnosis, fault, passing ? SEVERITY_WARNING : SEVERITY_ERROR,
                 formatted(diagnosis, "%s (%d): %s", code->name, code->value, code->meaning), line,
                 scan.at);
        bool vague = text_matches(fault, "opencl-status|no-icd-files|gpu-not-reached");
        if (vague || (code->value != -61 && code->value > -2000))
            finding_doubt(diagnosis, vague || code->value == -5 ? UNDECIDED : LIKELY);
        if (is_build_status(code->value) && vague && !find_cause(diagnosis, LIKELY))
            fix_build(diagnosis);
        if (vague && (code->value == -54 || code->value == -55)) {
            finding_doubt(diagnosis, LIKELY);
            finding_advice(diagnosis,
                           "OpenCL works. Have the program use smaller work-groups, which "
                           "divide the launch; AMD's drivers allow 256 by default.");
        }
    }
}

void check_messages(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    size_t checked = diagnosis->finding_count;
    EACH_LINE (line, snapshot)
        if (line->number || !is_live(snapshot))
            report_message(diagnosis, line, checked);
    EACH_LINE (line, snapshot)
        if (line->number)
            report_statuses(diagnosis, line);
}

const struct finding *find_cause(const struct diagnosis *diagnosis, enum certainty least)
{
    const struct finding *cause = NULL;
    EACH_OF (finding, finding, diagnosis->findings, diagnosis->finding_count)
        if (finding->severity == SEVERITY_ERROR && finding->certainty <= least &&
            (!cause || finding->leads || (!cause->leads && finding->certainty < cause->certainty)))
            cause = finding;
    return cause;
}

/* A failed build or an empty list of platforms, which says nothing of its cause. */
static bool is_symptom(const struct finding *finding)
{
    return finding->certainty == UNDECIDED && !finding->leads &&
           (!is(finding->fault->id, "opencl-status") ||
            text_matches(finding->summary.data,
                         "(-11)|(-15)|(-17)|(-45)|(-46)|(-48)|(-6)|(-32)|(-33)|(-34)|(-59)|(-10)"));
}

void absorb_symptoms(struct diagnosis *diagnosis)
{
    const struct finding *cause = find_cause(diagnosis, LIKELY);
    if (!cause)
        cause = finding_find(diagnosis, "kernel-build-failed");
    for (size_t i = 0; i < diagnosis->finding_count && cause; i++) {
        struct finding *finding = diagnosis->current = &diagnosis->findings[i];
        /* A GPU that no driver lists has a finding only if nothing else explains it. */
        if (finding == cause || !is_symptom(finding) ||
            text_starts(finding->summary.data, "No driver lists") ||
            (cause->certainty == UNDECIDED && finding->fault->hides_gpu))
            continue;
        finding->severity = SEVERITY_INFO;
        finding->certainty = CERTAIN;
        finding->decider = NULL;
        bytes_free(&finding->fix);
        finding_advice(diagnosis, "This most likely follows from %s.", cause->fault->id);
    }
}
