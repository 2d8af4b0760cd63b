/* The result of `doctor --report` in GitHub's Markdown. */
#include "base/json.h"
#include "base/sizes.h"
#include "cli/commands/doctor_survey.h"

#include <ctype.h>
#include <string.h>

static const struct section {
    const char *task, *title, *header;
    bool is_product;
} sections[] = {
    {"limit", "Limits", "| Limit | Verdict | Measured |\n|---|---|--:|", false},
    {"decoding", "Decoding, against the memory bandwidth", NULL, true},
    {"prefill", "Prefill, against the peak of the kernel's tier", NULL, true},
    {"gemm", "GEMM, against the fp32 peak", NULL, true},
    {"other", "Other kernels", "| Check | Kernel | Verdict |\n|---|---|---|", false},
};

static const char product_header[] =
    "| Type | Kernel | Verdict | Rows, width, outputs | Rate | Share |\n|---|---|---|---|--:|--:|";

static bool says(const json_t *object, const char *key, const char *text)
{
    return strcmp(json_text_at(object, key), text) == 0;
}

/* So that it neither ends its cell nor is taken for markup. */
static void print_text(const char *text)
{
    for (const char *at = text; *at;) {
        size_t plain = strcspn(at, "\\|`*_<>[]&~$\n");
        terminal_write(stdout, at, plain);
        at += plain;
        if (!*at)
            break;
        bool in_word = at > text && isalnum((unsigned char)at[-1]) && isalnum((unsigned char)at[1]);
        if (*at == '\n')
            fputs(at[1] ? "<br>" : "", stdout);
        else
            printf("%s%c", *at == '_' && in_word ? "" : "\\", *at);
        at++;
    }
}

/* Nothing if the text is empty. */
static void print_after(const char *before, const json_t *object, const char *key)
{
    if (*json_text_at(object, key))
        fputs(before, stdout);
    print_text(json_text_at(object, key));
}

static void print_diagnosis(const json_t *result)
{
    size_t shown = 0;
    const json_t *item;
    puts("\n| Machine | |\n|---|---|");
    for (size_t index = 0; (item = json_array_get(json_object_get(result, "facts"), index));
         index++) {
        printf("| %s | ", json_text_at(item, "topic"));
        print_text(json_text_at(item, "text"));
        puts(" |");
    }
    puts("\n### Findings\n");
    for (size_t index = 0; (item = json_array_get(json_object_get(result, "findings"), index));
         index++) {
        if (says(item, "severity", "ok"))
            continue;
        if (shown++ == 0)
            puts("| Severity | Finding | Seen |\n|---|---|---|");
        printf("| %s | %s: ", json_text_at(item, "severity"), json_text_at(item, "id"));
        print_text(json_text_at(item, "summary"));
        fputs(" | ", stdout);
        print_text(json_text_at(item, "evidence"));
        puts(" |");
    }
    if (shown == 0)
        puts("None.");
}

static void print_rate(const json_t *check)
{
    double seconds = json_number_at(check, "seconds"), amount = json_number_at(check, "amount");
    if (seconds <= 0)
        return;
    double rate = amount / seconds / 1e9;
    if (says(check, "unit", "launches"))
        printf("%.1f µs", seconds * 1e6);
    else
        printf("%.*f %s", (rate < 100) + (rate < 10), rate,
               says(check, "unit", "bytes") ? "GB/s"
               : says(check, "tier", "dot") ? "GOP/s"
                                            : "GFLOP/s");
    if (says(check, "task", "limit") && says(check, "unit", "bytes"))
        printf(", reading %.0f MiB", amount / MIB);
}

static void print_check(const json_t *check, const struct section *section)
{
    bool is_limit = says(check, "task", "limit");
    printf("| %s | ", json_text_at(check, "subject"));
    if (!is_limit) {
        printf("%s%s", json_text_at(check, "kernel"), says(check, "tier", "dot") ? " (dot)" : "");
        print_after(" ", check, "shape");
        fputs(" | ", stdout);
    }
    const char *stress = says(check, "verdict", "passed") ? "" : "**";
    printf("%s%s%s", stress, json_text_at(check, "verdict"), stress);
    print_after(": ", check, "why");
    if (section->is_product)
        printf(" | %.0f, %.0f, %.0f", json_number_at(check, "rows"), json_number_at(check, "width"),
               json_number_at(check, "outputs"));
    if (section->is_product || is_limit) {
        fputs(" | ", stdout);
        print_rate(check);
    }
    if (section->is_product)
        fputs(" | ", stdout);
    if (json_number_at(check, "share") > 0)
        printf("%.0f%%", 100 * json_number_at(check, "share"));
    puts(" |");
}

static void print_section(const json_t *checks, const struct section *section)
{
    size_t shown = 0;
    const json_t *check;
    for (size_t index = 0; (check = json_array_get(checks, index)); index++) {
        if (!says(check, "task", section->task))
            continue;
        if (shown++ == 0)
            printf("\n#### %s\n\n%s\n", section->title,
                   section->is_product ? product_header : section->header);
        print_check(check, section);
    }
}

static size_t count_verdicts(const json_t *checks, const char *verdict)
{
    size_t count = 0;
    const json_t *check;
    for (size_t index = 0; (check = json_array_get(checks, index)); index++)
        count += says(check, "verdict", verdict);
    return count;
}

static void print_tally(const json_t *checks)
{
    static const char *const others[] = {"wrong", "failed", "crashed",
                                         "hung",  "absent", "not reached"};
    printf("| Checks | %zu passed", count_verdicts(checks, "passed"));
    for (size_t index = 0; index < COUNT_OF(others); index++) {
        size_t count = count_verdicts(checks, others[index]);
        if (count)
            printf(", **%zu %s**", count, others[index]);
    }
    puts(count_verdicts(checks, "not reached") ? "; a longer `--time` gets further |" : " |");
}

static void print_device(const json_t *device)
{
    const json_t *checks = json_object_get(device, "checks");
    printf("\n### Kernels on %s\n\n| Device | |\n|---|---|\n| Card | ",
           json_text_at(device, "platform"));
    print_text(json_text_at(device, "device"));
    print_after(", ", device, "board");
    if (!strstr(json_text_at(device, "device"), json_text_at(device, "chip")))
        print_after(", ", device, "chip");
    printf(
        " |\n| Size | %.0f compute units, %.0f MiB%s, %.0f MiB in one allocation |\n| Driver | %s",
        json_number_at(device, "compute_units"), json_number_at(device, "memory") / MIB,
        json_is_true(json_object_get(device, "integrated")) ? " (integrated)" : "",
        json_number_at(device, "max_allocation") / MIB, json_text_at(device, "platform"));
    print_after(" ", device, "driver");
    print_after(", ", device, "version");
    printf(" |\n| Tier | %s |\n| Tuning | ", json_text_at(device, "kernels"));
    print_text(*json_text_at(device, "tuning") ? json_text_at(device, "tuning") : "none");
    puts(" |");
    print_tally(checks);
    for (size_t index = 0; index < COUNT_OF(sections); index++)
        print_section(checks, &sections[index]);
}

void doctor_print_markdown(const json_t *result)
{
    const json_t *item;
    printf("## Report of clinfer %s\n", json_text_at(result, "version"));
    print_diagnosis(result);
    const json_t *only = json_object_get(result, "only");
    for (size_t index = 0; (item = json_array_get(only, index)); index++) {
        fputs(index ? ", " : "\nOnly these checks were asked for: ", stdout);
        print_text(json_string_value(item));
        fputs(index + 1 == json_array_size(only) ? ".\n" : "", stdout);
    }
    for (size_t index = 0; (item = json_array_get(json_object_get(result, "devices"), index));
         index++)
        print_device(item);
    if (json_array_size(json_object_get(result, "devices")) == 0)
        puts("\nNo kernel was checked, as no OpenCL device is in use.");
}
