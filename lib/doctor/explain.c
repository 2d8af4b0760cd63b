#include "doctor/explain.h"

#include "base/sizes.h"
#include "base/text.h"
#include "doctor/text.h"
#include "platform/causes.h"
#include "platform/codes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define QUOTED_LENGTH 200
#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

struct log_place {
    const char *line;
    size_t number;
};

/* Quotes only the first line that shows a finding: logs repeat themselves. */
static void raise_at(struct diagnosis *diagnosis, const char *fault, enum severity severity,
                     const char *summary, const struct log_place *place, const char *match)
{
    diagnosis->fault = fault_find(fault);
    finding_raise(diagnosis, severity, "%s", summary);
    if (!diagnosis->current || diagnosis->current->evidence.size)
        return;
    const char *line = place->line;
    bool cut = match - line > QUOTED_LENGTH * 3 / 4;
    line = cut ? match - QUOTED_LENGTH / 2 : line;
    finding_evidence(diagnosis, "Line %zu: %s%.*s%s", place->number, cut ? "..." : "",
                     QUOTED_LENGTH, line, strlen(line) > QUOTED_LENGTH ? "..." : "");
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
        return strstr(line, "clFinish") ? "gpu-watchdog" : "out-of-device-memory";
    case -61:
        return "max-single-allocation";
    case -54:
    case -55:
        return ascii_strcasestr(line, "clblast") ? "clblast-work-group" : "opencl-status";
    case -2046:
        return "clblast-work-group";
    case -2045:
        return "rusticl-no-fp16";
    default:
        return "opencl-status";
    }
}

static bool mentions_any(const char *line, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (ascii_strcasestr(line, words[i]))
            return true;
    return false;
}

/* A call such as clFinish. */
static bool mentions_call(const char *line)
{
    for (const char *at = line; (at = strstr(at, "cl")); at++)
        if (at[2] >= 'A' && at[2] <= 'Z' && (at == line || !strchr(WORD_CHARACTERS, at[-1])))
            return true;
    return false;
}

/* "-1" is also a seed and a layer count, so a number counts only beside OpenCL and a failure. */
static bool speaks_of_status(const char *line)
{
    static const char *const subjects[] = {"opencl", "clblast", "cl_", "ocl", "cl error", "cl::"};
    static const char *const failures[] = {"err",    "fail",      "status",   "code",
                                           "return", "could not", "couldn't", "cannot"};
    bool only_a_number = !line[strspn(line, "-0123456789")];
    bool call = mentions_call(line);
    return only_a_number || (call && !strchr(line, '=')) ||
           ((call || mentions_any(line, subjects, COUNT_OF(subjects))) &&
            mentions_any(line, failures, COUNT_OF(failures)));
}

static const struct status_code *status_numbered(const char *line, const char *minus)
{
    char *end;
    long value = strtol(minus, &end, 10);
    bool joined = minus > line && strchr(WORD_CHARACTERS "-.", minus[-1]);
    bool goes_on =
        *end && (strchr(WORD_CHARACTERS, *end) || (*end == '.' && version_from(end + 1, "0")));
    return joined || goes_on || value < -9999 ? NULL : status_code_find((int)value);
}

/* pyopencl and others print the names without "CL_". */
static const struct status_code *status_named(const char *word, size_t length, bool bare_allowed)
{
    bool has_underscore = memchr(word, '_', length);
    if (*word < 'A' || *word > 'Z' || (!has_underscore && !text_starts(word, "CLBlast")))
        return NULL;
    for (size_t i = 0; i < status_code_count; i++) {
        const char *name = status_codes[i].name;
        name += bare_allowed && !text_starts(word, "CL") ? strlen("CL_") : 0;
        if (strlen(name) == length && strncmp(name, word, length) == 0)
            return &status_codes[i];
    }
    return NULL;
}

static void explain_statuses(struct diagnosis *diagnosis, const struct log_place *place)
{
    const char *line = place->line;
    bool on_topic = speaks_of_status(line);
    for (const char *at = line; *at;) {
        size_t length = strspn(at, WORD_CHARACTERS);
        const struct status_code *code = length ? status_named(at, length, on_topic)
                                         : *at == '-' && on_topic ? status_numbered(line, at)
                                                                  : NULL;
        if (code) {
            char summary[256];
            snprintf(summary, sizeof summary, "%s (%d): %s", code->name, code->value,
                     code->meaning);
            raise_at(diagnosis, fault_of_status(code->value, line), SEVERITY_ERROR, summary, place,
                     at);
        }
        at += length ? length : 1;
    }
}

/* A program loads many libraries, and the linker fails for each in the same words. */
static bool is_about_foreign_library(const char *line)
{
    static const char *const ours[] = {
        "opencl",    "clblast",       "amdocl",         "intelocl",         "libpocl", "libhsa",
        "amd_comgr", "libdrm",        "libigc",         "libigd",           "libLLVM", "libclang",
        "libSPIRV",  "libtinfo.so.5", "libnvidia-nvvm", "libnvidia-ptxjit",
    };
    const char *end = strstr(line, NOT_FOUND);
    end = end ? end : strstr(line, WRONG_CLASS);
    /* With these words, ocl-icd says that it was loading a driver. */
    if (!end || strstr(line, "dlopening the IDL"))
        return false;
    const char *start = end;
    while (start > line && !strchr(" /", start[-1]))
        start--;
    char name[256];
    text_store(name, size_min(sizeof name, (size_t)(end - start) + 1), start);
    return !mentions_any(name, ours, COUNT_OF(ours));
}

static void explain_message(struct diagnosis *diagnosis, const struct log_place *place)
{
    const struct known_cause *cause = known_cause_find(place->line);
    if (!cause || is_about_foreign_library(place->line))
        return;
    /* Programs go on after these. */
    bool survivable = ascii_strcasestr(place->line, "warning") ||
                      strstr(cause->text, "no version") || strstr(cause->text, "only supports");
    char summary[256];
    text_sentence(summary, sizeof summary, cause->meaning);
    raise_at(diagnosis, cause->fault, survivable ? SEVERITY_WARNING : SEVERITY_ERROR, summary,
             place, strstr(place->line, cause->text));
}

/* A failed build or an empty list of platforms, which says nothing of its cause. */
static bool is_symptom(const struct finding *finding)
{
    static const char *const statuses[] = {"(-1)",  "(-11)", "(-15)", "(-17)",
                                           "(-45)", "(-46)", "(-48)", "(-1001)"};
    return text_starts(finding->summary.data, "CL_") &&
           mentions_any(finding->summary.data, statuses, COUNT_OF(statuses));
}

static void absorb_symptoms(struct diagnosis *diagnosis)
{
    const struct finding *cause = NULL;
    for (size_t i = 0; i < diagnosis->finding_count && !cause; i++) {
        const struct finding *finding = &diagnosis->findings[i];
        if (finding->severity == SEVERITY_ERROR && !text_starts(finding->summary.data, "CL"))
            cause = finding;
    }
    for (size_t i = 0; i < diagnosis->finding_count && cause; i++) {
        diagnosis->current = &diagnosis->findings[i];
        if (!is_symptom(diagnosis->current))
            continue;
        diagnosis->current->severity = SEVERITY_INFO;
        finding_advice(diagnosis, "This most likely follows from %s.", cause->fault->id);
    }
}

void explain_log(struct diagnosis *diagnosis, const char *text)
{
    char line[8 * KIB];
    for (struct log_place place = {line, 1}; text_next_line(&text, line, sizeof line);
         place.number++) {
        explain_message(diagnosis, &place);
        explain_statuses(diagnosis, &place);
    }
    absorb_symptoms(diagnosis);
    diagnosis_finish(diagnosis);
}
