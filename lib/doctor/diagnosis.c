#include "doctor/diagnosis.h"

#include "base/sizes.h"
#include "base/text.h"
#include "doctor/checks.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LINE_SIZE (4 * KIB)

static void format_visible(struct bytes *out, const char *format, va_list arguments)
{
    char line[LINE_SIZE];
    vsnprintf(line, sizeof line, format, arguments);
    for (size_t length = strlen(line); length && line[length - 1] == '\n';)
        line[--length] = '\0';
    for (char *at = line; (at = strchr(at, '\n'));)
        *at = ' ';
    text_append_visible(out, line);
}

static struct finding *finding_with(struct diagnosis *diagnosis, const char *summary)
{
    for (size_t i = 0; i < diagnosis->finding_count; i++) {
        struct finding *finding = &diagnosis->findings[i];
        if (finding->fault == diagnosis->fault && strcmp(finding->summary.data, summary) == 0)
            return finding;
    }
    if (!array_reserve(&diagnosis->findings, &diagnosis->finding_capacity,
                       diagnosis->finding_count + 1, sizeof(struct finding))) {
        diagnosis->failed = true;
        return NULL;
    }
    struct finding *finding = &diagnosis->findings[diagnosis->finding_count];
    *finding = (struct finding){.fault = diagnosis->fault};
    bytes_append_text(&finding->summary, summary);
    diagnosis->failed |= finding->summary.failed;
    diagnosis->finding_count += !finding->summary.failed;
    return finding->summary.failed ? NULL : finding;
}

void finding_raise(struct diagnosis *diagnosis, enum severity severity, const char *summary, ...)
{
    struct bytes text = {0};
    va_list arguments;
    va_start(arguments, summary);
    format_visible(&text, summary, arguments);
    va_end(arguments);
    diagnosis->failed |= text.failed;
    diagnosis->current = text.failed ? NULL : finding_with(diagnosis, text.data);
    if (diagnosis->current && severity > diagnosis->current->severity)
        diagnosis->current->severity = severity;
    bytes_free(&text);
}

static bool has_line(const char *text, const struct bytes *line)
{
    for (const char *at = text; at && *at; at += *at == '\n') {
        size_t length = strcspn(at, "\n");
        if (length == line->size && memcmp(at, line->data, length) == 0)
            return true;
        at += length;
    }
    return false;
}

static void drop_sudo(struct bytes *command)
{
    char *piped = strstr(command->data, "| sudo ");
    char *word = text_starts(command->data, "  sudo ") ? command->data + 2
                 : piped                               ? piped + 2
                                                       : NULL;
    if (!word)
        return;
    memmove(word, word + strlen("sudo "), strlen(word + strlen("sudo ")) + 1);
    command->size = strlen(command->data);
}

enum line_kind {
    LINE_EVIDENCE,
    LINE_ADVICE,
    LINE_COMMAND,
};

static void add_line(struct diagnosis *diagnosis, enum line_kind kind, const char *format,
                     va_list arguments)
{
    if (!diagnosis->current)
        return;
    struct bytes line = {0};
    struct bytes *text =
        kind == LINE_EVIDENCE ? &diagnosis->current->evidence : &diagnosis->current->fix;
    bytes_append_text(&line, kind == LINE_COMMAND ? "  " : "");
    format_visible(&line, format, arguments);
    if (!line.failed && kind == LINE_COMMAND && diagnosis->snapshot->system.needs_no_sudo)
        drop_sudo(&line);
    if (!line.failed && line.size && !has_line(text->data, &line))
        bytes_printf(text, "%s%s", text->size ? "\n" : "", line.data);
    diagnosis->failed |= line.failed || text->failed;
    bytes_free(&line);
}

#define DEFINE_LINE_WRITER(name, kind)                                                             \
    void name(struct diagnosis *diagnosis, const char *format, ...)                                \
    {                                                                                              \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        add_line(diagnosis, kind, format, arguments);                                              \
        va_end(arguments);                                                                         \
    }

DEFINE_LINE_WRITER(finding_evidence, LINE_EVIDENCE)
DEFINE_LINE_WRITER(finding_advice, LINE_ADVICE)
DEFINE_LINE_WRITER(finding_command, LINE_COMMAND)

void finding_doubt(struct diagnosis *diagnosis, enum certainty certainty)
{
    if (!diagnosis->current)
        return;
    const char *decider = diagnosis->current->fault->decider;
    diagnosis->current->certainty = certainty;
    diagnosis->current->decider = decider ? decider : "clinfer doctor";
}

struct finding *finding_find(const struct diagnosis *diagnosis, const char *id)
{
    struct finding *gravest = NULL;
    for (size_t i = 0; i < diagnosis->finding_count; i++) {
        struct finding *finding = &diagnosis->findings[i];
        if (strcmp(finding->fault->id, id) == 0 &&
            (!gravest || finding->severity > gravest->severity))
            gravest = finding;
    }
    return gravest;
}

bool finding_exists(const struct diagnosis *diagnosis, const char *id)
{
    return finding_find(diagnosis, id);
}

static const char *keep(struct diagnosis *diagnosis, struct bytes *text)
{
    const char *kept =
        text->failed ? NULL : arena_copy_text(&diagnosis->arena, text->data, text->size);
    diagnosis->failed |= !kept;
    bytes_free(text);
    return kept ? kept : "";
}

const char *formatted(struct diagnosis *diagnosis, const char *format, ...)
{
    struct bytes text = {0};
    va_list arguments;
    va_start(arguments, format);
    format_visible(&text, format, arguments);
    va_end(arguments);
    return keep(diagnosis, &text);
}

const char *quoted(struct diagnosis *diagnosis, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+:,./-";
    struct bytes text = {0};
    /* A saved snapshot spells the home directory so, and the shell must expand it. */
    size_t home = text_starts(word, "~/") ? 2 : 0;
    bytes_append(&text, word, home);
    word += home;
    if (!*word || word[strspn(word, plain)])
        bytes_append_quoted(&text, word);
    else
        bytes_append_text(&text, word);
    return keep(diagnosis, &text);
}

const char *size_text(struct diagnosis *diagnosis, uint64_t bytes)
{
    unsigned long long mebibytes = (bytes / (MIB / 2) + 1) / 2,
                       tenths = (mebibytes * 10 + 512) / 1024;
    if (mebibytes < 1024)
        return formatted(diagnosis, "%llu MiB", mebibytes);
    if (tenths % 10 == 0)
        return formatted(diagnosis, "%llu GiB", tenths / 10);
    return formatted(diagnosis, "%llu.%llu GiB", tenths / 10, tenths % 10);
}

void explain_gpu(struct diagnosis *diagnosis, const struct gpu_facts *gpu)
{
    diagnosis->gpu_explained[gpu - diagnosis->snapshot->gpus] = true;
}

void explain_icd(struct diagnosis *diagnosis, const struct icd_facts *icd)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    diagnosis->icd_explained[icd - snapshot->icds] = true;
    EACH_GPU (gpu, snapshot)
        if (!icd->icd.library[0] || driver_is_for(icd_driver(snapshot, icd), gpu))
            explain_gpu(diagnosis, gpu);
}

void explain_device(struct diagnosis *diagnosis, const struct device_facts *device)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    diagnosis->device_explained[device - snapshot->devices] = true;
    EACH_GPU (gpu, snapshot)
        if (device_is_gpu(snapshot, device, gpu))
            explain_gpu(diagnosis, gpu);
}

bool gpu_is_explained(const struct diagnosis *diagnosis, const struct gpu_facts *gpu)
{
    return diagnosis->all_explained || diagnosis->gpu_explained[gpu - diagnosis->snapshot->gpus];
}

bool icd_is_explained(const struct diagnosis *diagnosis, const struct icd_facts *icd)
{
    return diagnosis->icd_explained[icd - diagnosis->snapshot->icds];
}

bool device_is_explained(const struct diagnosis *diagnosis, const struct device_facts *device)
{
    return diagnosis->device_explained[device - diagnosis->snapshot->devices];
}

enum severity gpu_severity(const struct snapshot *snapshot, const struct gpu_facts *gpu)
{
    return gpu_is_stranded(snapshot, gpu) ? SEVERITY_ERROR : SEVERITY_WARNING;
}

enum severity driver_severity(const struct snapshot *snapshot, enum driver driver)
{
    EACH_GPU (gpu, snapshot)
        if ((driver == DRIVER_OTHER || driver_is_for(driver, gpu)) &&
            gpu_is_stranded(snapshot, gpu))
            return SEVERITY_ERROR;
    if (!has_gpu(snapshot) && misses_gpu(snapshot))
        return SEVERITY_ERROR;
    bool needs_no_gpu = driver == DRIVER_OTHER || driver == DRIVER_POCL;
    return needs_no_gpu && !any_device_works(snapshot) ? SEVERITY_ERROR : SEVERITY_WARNING;
}

enum severity device_severity(const struct snapshot *snapshot, const struct device_facts *device)
{
    EACH_GPU (gpu, snapshot)
        if (device_is_gpu(snapshot, device, gpu))
            return gpu_severity(snapshot, gpu);
    return any_device_works(snapshot) ? SEVERITY_WARNING : SEVERITY_ERROR;
}

enum severity machine_severity(const struct snapshot *snapshot)
{
    return any_gpu_stranded(snapshot) ? SEVERITY_ERROR : SEVERITY_WARNING;
}

const struct fault *fault_find(const char *id)
{
    for (size_t i = 0; i < fault_count; i++)
        if (strcmp(faults[i].id, id) == 0)
            return &faults[i];
    return NULL;
}

static bool comes_before(const struct finding *first, const struct finding *second)
{
    if (first->severity != second->severity)
        return first->severity > second->severity;
    if (first->leads != second->leads)
        return first->leads;
    if (first->certainty != second->certainty)
        return first->certainty < second->certainty;
    return first->fault < second->fault;
}

/* Gives findings without a fix the usual one, and puts the gravest first. */
static void finish(struct diagnosis *diagnosis)
{
    struct finding *findings = diagnosis->findings;
    for (size_t i = 0; i < diagnosis->finding_count; i++) {
        diagnosis->current = &findings[i];
        if (!findings[i].fix.size)
            fix_as_usual(diagnosis);
        struct finding moving = findings[i];
        size_t place = i;
        for (; place > 0 && comes_before(&moving, &findings[place - 1]); place--)
            findings[place] = findings[place - 1];
        findings[place] = moving;
    }
    diagnosis->current = NULL;
}

void diagnosis_run(struct diagnosis *diagnosis)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    diagnosis->failed = !array_reserve(&diagnosis->findings, &diagnosis->finding_capacity, 1,
                                       sizeof(struct finding));
    if (diagnosis->failed)
        return;
    for (size_t i = 0; i < fault_count; i++) {
        diagnosis->fault = &faults[i];
        if (faults[i].check)
            faults[i].check(diagnosis, snapshot);
    }
    check_program(diagnosis, snapshot);
    check_messages(diagnosis, snapshot);
    check_suspects(diagnosis, snapshot);
    absorb_symptoms(diagnosis);
    finish(diagnosis);
}

void diagnosis_free(struct diagnosis *diagnosis)
{
    if (!diagnosis)
        return;
    for (size_t i = 0; i < diagnosis->finding_count; i++) {
        bytes_free(&diagnosis->findings[i].summary);
        bytes_free(&diagnosis->findings[i].evidence);
        bytes_free(&diagnosis->findings[i].fix);
    }
    free(diagnosis->findings);
    arena_free(&diagnosis->arena);
}
