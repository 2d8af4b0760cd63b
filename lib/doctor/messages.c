#include "doctor/messages.h"

#include "doctor/text.h"

#include <stdlib.h>
#include <string.h>

#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

static bool mentions_any(const char *line, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (ascii_strcasestr(line, words[i]))
            return true;
    return false;
}

/* A program loads many libraries, and the linker fails for each in the same words. */
static bool is_about_foreign_library(const char *line)
{
    static const char *const ours[] = {
        "opencl",           "clblast",         "amdocl",   "intelocl",      "libpocl",
        "libhsa",           "amd_comgr",       "libdrm",   "libigc",        "libigd",
        "libLLVM",          "libclang",        "libSPIRV", "libtinfo.so.5", "libnvidia-nvvm",
        "libnvidia-ptxjit", "libncurses.so.5", "libnuma",  "libelf",        "libamd",
    };
    if (text_matches(line, UNDEFINED "|" OLD_LIBC "|" UNRESOLVED
                                     "&!symbol: cl|symbol: drm|symbol: amdgpu_"))
        return !mentions_any(line, ours, COUNT_OF(ours));
    const char *end = strstr(line, NOT_FOUND);
    end = end ? end : strstr(line, WRONG_CLASS);
    /* With these words, a loader says that it was loading a driver. */
    if (!end || text_matches(line, "dlopening the IDL|Failed to load driver"))
        return false;
    const char *start = end;
    while (start > line && !strchr(" /", start[-1]))
        start--;
    char name[256];
    STORE_PART(name, start, (size_t)(end - start));
    return !mentions_any(name, ours, COUNT_OF(ours));
}

const struct known_cause *message_cause(const char *line)
{
    const struct known_cause *cause = known_cause_find(line);
    return cause && !is_about_foreign_library(line) ? cause : NULL;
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
    if (!strpbrk(line, "-_"))
        return false;
    bool only_a_number = !line[strspn(line, "-0123456789")];
    bool call = mentions_call(line);
    return only_a_number || (call && !strchr(line, '=')) ||
           ((call || mentions_any(line, subjects, COUNT_OF(subjects))) &&
            mentions_any(line, failures, COUNT_OF(failures)));
}

/* Builds, events, processes, system calls and devices have numbers of their own. */
static bool counts_something_else(const char *line, const char *minus)
{
    static const char *const labels[] = {"build status", "build_status", "execution status",
                                         "exit code",    "exit status",  "exited with code",
                                         "signal",       "errno",        "device",
                                         "index",        "ngl"};
    const char *end = minus;
    while (end > line && minus - end < 4 && strchr(" :=(", end[-1]))
        end--;
    for (size_t i = 0; i < COUNT_OF(labels); i++) {
        size_t length = strlen(labels[i]);
        if ((size_t)(end - line) >= length &&
            ascii_strncasecmp(end - length, labels[i], length) == 0)
            return strcmp(labels[i], "device") != 0 || minus - end == 1;
    }
    return text_starts(minus, "-1 E");
}

static const struct status_code *status_numbered(const struct status_scan *scan, const char *minus)
{
    char *end;
    long value = strtol(minus, &end, 10);
    bool joined = minus > scan->line && strchr(WORD_CHARACTERS "-.", minus[-1]);
    bool goes_on =
        *end && (strchr(WORD_CHARACTERS, *end) || (*end == '.' && ascii_is_digit(end[1])));
    /* Hardly anything else is ever -1001. */
    if (joined || goes_on || value < -9999 || !(scan->on_topic || value == -1001) ||
        counts_something_else(scan->line, minus))
        return NULL;
    return status_code_find((int)value);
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
        if (strncmp(name, word, length) == 0 && !name[length])
            return &status_codes[i];
    }
    return NULL;
}

const struct status_code *message_next_status(struct status_scan *scan)
{
    if (!scan->at) {
        /* clinfo prints a failed query in angle brackets, and asks much that drivers lack. */
        bool is_query = text_matches(scan->line, "<& : error -|(NULL, &>");
        scan->at = scan->line + (is_query ? strlen(scan->line) : 0);
        scan->on_topic = speaks_of_status(scan->at);
    }
    while (*scan->at) {
        const char *at = scan->at;
        size_t length = strspn(at, WORD_CHARACTERS);
        const struct status_code *code = length       ? status_named(at, length, scan->on_topic)
                                         : *at == '-' ? status_numbered(scan, at)
                                                      : NULL;
        scan->at += length ? length : 1;
        if (code)
            return code;
    }
    return NULL;
}

bool message_has_status(const char *line, int value)
{
    struct status_scan scan = {.line = line};
    for (const struct status_code *code; (code = message_next_status(&scan));)
        if (code->value == value)
            return true;
    return false;
}
