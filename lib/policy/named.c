#include "policy/named.h"

#include "policy/match.h"
#include "policy/words.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST_WORD 160

/* A platform and a device list, each NULL or with the flag or variable that gave it. */
struct naming {
    const char *platform, *platform_source;
    const char *device, *device_source;
};

static const char *given(const char *text)
{
    return text && text[strspn(text, " ")] ? text : NULL;
}

void device_request_read_environment(struct device_request *request)
{
    request->platform_variable = getenv("CLINFER_PLATFORM");
    request->device_variable = getenv("CLINFER_DEVICE");
    request->ggml_platform = getenv("GGML_OPENCL_PLATFORM");
    request->ggml_device = getenv("GGML_OPENCL_DEVICE");
}

static bool is_word(const char *text, const char *word)
{
    return text && words_equal(text, word);
}

static bool names_cpu(const struct naming *naming)
{
    return is_word(naming->platform, "cpu") || is_word(naming->device, "none");
}

static struct naming from_flags(const struct device_request *request)
{
    return (struct naming){given(request->platform), "--platform ", given(request->device),
                           "--device "};
}

/* A variable fills in what the flags leave open, but cannot turn a flag's device into the CPU. */
static struct naming with_variables(const struct device_request *request)
{
    struct naming flags = from_flags(request), naming = flags;
    if (names_cpu(&flags) || is_word(flags.platform, "auto"))
        return flags;
    if (!flags.platform && !(flags.device && is_word(request->platform_variable, "cpu"))) {
        naming.platform = given(request->platform_variable);
        naming.platform_source = "CLINFER_PLATFORM=";
    }
    if (!flags.device && !(flags.platform && is_word(request->device_variable, "none"))) {
        naming.device = given(request->device_variable);
        naming.device_source = "CLINFER_DEVICE=";
    }
    return naming;
}

bool device_request_names_cpu(const struct device_request *request)
{
    struct naming naming = with_variables(request);
    return request->no_layers || names_cpu(&naming);
}

static void set_origin(struct chooser *chooser, const struct naming *naming)
{
    bool platform = naming->platform, device = naming->device;
    snprintf(chooser->origin, sizeof chooser->origin, "%s%.160s%s%s%.160s",
             platform ? naming->platform_source : "", platform ? naming->platform : "",
             platform && device ? " " : "", device ? naming->device_source : "",
             device ? naming->device : "");
}

static const char *keep_trimmed(char out[LONGEST_WORD], const char *text, size_t length)
{
    for (; length > 0 && *text == ' '; length--)
        text++;
    while (length > 0 && text[length - 1] == ' ')
        length--;
    snprintf(out, LONGEST_WORD, "%.*s", (int)length, text);
    return out[0] && !words_equal(out, "auto") ? out : NULL;
}

/* An index counts within one platform: of those named, the one that would be chosen. Counting
 * across platforms, as llama.cpp does, picks another card when a driver comes or goes. */
static void pin_platform(const struct chooser *chooser, struct filter *filter)
{
    struct filter any = {.platform = filter->platform, .named = filter->platform != NULL};
    const struct selection *selection = chooser->selection;
    for (size_t i = 0; i < selection->chosen_count && !filter->only_platform; i++)
        if (chooser_passes(chooser, &any, selection->chosen[i]))
            filter->only_platform = selection->chosen[i]->platform;
    if (filter->only_platform)
        return;
    struct candidate *broken, *best = chooser_find(chooser, &any, &broken);
    if (best || broken)
        filter->only_platform = (best ? best : broken)->platform;
    filter->named = any.named;
}

static void append_platforms(const struct inventory *inventory, char *text, size_t size)
{
    for (size_t i = 0; i < inventory->platform_count; i++) {
        const struct platform *platform = &inventory->platforms[i];
        size_t length = strlen(text);
        snprintf(text + length, size - length, "%s %s", i ? "," : "; there is",
                 platform->driver == DRIVER_OTHER ? platform->name : driver_id(platform->driver));
    }
}

static void explain_no_platform(const struct inventory *inventory, const char *word, char *why,
                                size_t size)
{
    for (size_t i = 0; i < inventory->icd_count; i++) {
        const struct icd *icd = &inventory->icds[i];
        if (icd->state != ICD_WORKS && match_icd(icd, word)) {
            snprintf(why, size, "%.200s did not start: %.700s", icd->library, icd->problem);
            return;
        }
    }
    snprintf(why, size, "%s",
             inventory->loader.kind == LOADER_NONE ? "no OpenCL loader is installed"
             : inventory->platform_count == 0      ? "no OpenCL platform is installed"
                                                   : "no OpenCL platform matches");
    append_platforms(inventory, why, size);
}

static void explain_absence(const struct chooser *chooser, const struct filter *filter, char *why,
                            size_t size)
{
    const struct inventory *inventory = chooser->input->inventory;
    const struct platform *named = NULL;
    size_t device_count = 0;
    for (size_t i = 0; i < inventory->platform_count; i++) {
        const struct platform *platform = &inventory->platforms[i];
        if (match_platform(inventory, platform, filter->platform)) {
            named = named && named->driver == DRIVER_RUSTICL ? named : platform;
            device_count += platform->device_count;
        }
    }
    bool in_use = false;
    for (size_t i = 0; i < chooser->selection->candidate_count; i++)
        in_use |= chooser_passes(chooser, filter, chooser->ranked[i]) &&
                  chooser_twin_in_use(chooser, chooser->ranked[i]);
    if (!named)
        explain_no_platform(inventory, filter->platform, why, size);
    else if (device_count == 0)
        snprintf(why, size, "%s has %s", driver_id(named->driver), platform_emptiness(named));
    else if (in_use)
        snprintf(why, size, "the list names one card twice");
    else if (filter->only_platform)
        snprintf(why, size, "%s has no device %s; it has %zu, counted from 0",
                 driver_id(filter->only_platform->driver), filter->device,
                 filter->only_platform->device_count);
    else
        snprintf(why, size, "no device matches '%s'", filter->device ? filter->device : "");
}

/* The length of `text` up to a separator. Those in the brackets of Mesa's names do not count. */
static size_t length_before(const char *text, char separator)
{
    size_t length = 0;
    for (int depth = 0; text[length] && (depth > 0 || text[length] != separator); length++)
        depth += (text[length] == '(') - (text[length] == ')');
    return length;
}

/* An entry is DEVICE or PLATFORM/DEVICE. One that is there but broken is only a trouble. */
static clinfer_status choose_entry(struct chooser *chooser, const char *platform, const char *text,
                                   size_t length, size_t entry, clinfer_error *error)
{
    char platform_word[LONGEST_WORD], device_word[LONGEST_WORD];
    size_t first_part = length_before(text, '/');
    const char *slash = first_part < length ? text + first_part : NULL;
    const char *device = slash ? slash + 1 : text;
    struct filter filter = {
        .platform = slash ? keep_trimmed(platform_word, text, (size_t)(slash - text))
                          : keep_trimmed(platform_word, platform, strlen(platform)),
        .device = keep_trimmed(device_word, device, length - (size_t)(device - text)),
        .named = true,
    };
    size_t index;
    if (match_is_index(filter.device, &index))
        pin_platform(chooser, &filter);
    struct candidate *broken, *found = chooser_find(chooser, &filter, &broken);
    const struct icd *dead = chooser_dead_icd(chooser, filter.platform);
    if (found) {
        chooser_take(chooser, found, entry, "named by %s", chooser->origin);
    } else if (broken) {
        chooser_blame_device(chooser, broken);
    } else if (dead) {
        chooser_blame_icd(chooser, dead);
    } else {
        char why[sizeof error->why];
        explain_absence(chooser, &filter, why, sizeof why);
        error_set(error, CLINFER_ERROR_NO_DEVICE, chooser->origin, "%s", why);
        error_hint(error, "`clinfer devices` lists what is there; `clinfer doctor` says why");
        return CLINFER_ERROR_NO_DEVICE;
    }
    return CLINFER_OK;
}

static clinfer_status choose_list(struct chooser *chooser, const struct naming *naming,
                                  clinfer_error *error)
{
    set_origin(chooser, naming);
    if (names_cpu(naming)) {
        chooser_take_cpu(chooser, "asked for by %s", chooser->origin);
        return CLINFER_OK;
    }
    chooser->filter =
        (struct filter){.platform = naming->platform, .device = naming->device, .named = true};
    const char *next = naming->device ? naming->device : "";
    chooser->selection->spread = next[length_before(next, ',')] != '\0';
    for (size_t entry = 0;; entry++) {
        size_t length = length_before(next, ',');
        if (entry == MAX_CHOSEN || (chooser->selection->spread && strspn(next, " ") == length))
            return FAIL(error, CLINFER_ERROR_INPUT, chooser->origin,
                        "a list names up to %d devices, with no empty entry", MAX_CHOSEN);
        clinfer_status status = choose_entry(chooser, naming->platform ? naming->platform : "",
                                             next, length, entry, error);
        chooser->selection->listed_count = entry + 1;
        if (status != CLINFER_OK || !next[length])
            return status;
        next += length + 1;
    }
}

static void start_over(struct chooser *chooser)
{
    struct selection *selection = chooser->selection;
    while (selection->chosen_count > 0)
        selection->chosen[--selection->chosen_count]->chosen = false;
    selection->spread = false;
    chooser->filter = (struct filter){0};
    chooser->trouble[0] = '\0';
    chooser->troubled = NULL;
}

/* These are often left over from other days, so they never stop a run. */
static void choose_like_llama_cpp(struct chooser *chooser)
{
    const struct device_request *request = &chooser->input->request;
    struct naming naming = {given(request->ggml_platform),
                            "GGML_OPENCL_PLATFORM=", given(request->ggml_device),
                            "GGML_OPENCL_DEVICE="};
    if (!naming.platform && !naming.device)
        return;
    clinfer_error error;
    clinfer_status status = choose_list(chooser, &naming, &error);
    if (status == CLINFER_OK && !chooser->trouble[0])
        return;
    log_warning(chooser->input->logger, "ignoring %s: %s", chooser->origin,
                status == CLINFER_OK ? chooser->trouble : error.why);
    const void *told = chooser->troubled;
    start_over(chooser);
    chooser->already_told = told;
}

static bool leaves_choice_open(const struct naming *naming)
{
    return (!naming->platform || is_word(naming->platform, "auto")) &&
           (!naming->device || is_word(naming->device, "auto"));
}

clinfer_status choose_named(struct chooser *chooser)
{
    const struct device_request *request = &chooser->input->request;
    struct naming flags = from_flags(request), naming = with_variables(request);
    if (request->no_layers) {
        chooser_take_cpu(chooser, "asked for by -ngl 0");
        return CLINFER_OK;
    }
    if (!naming.platform && !naming.device)
        choose_like_llama_cpp(chooser);
    if (leaves_choice_open(&naming))
        return CLINFER_OK;
    clinfer_status status = choose_list(chooser, &naming, chooser->error);
    bool mixed = !leaves_choice_open(&flags) &&
                 (flags.platform != naming.platform || flags.device != naming.device);
    if (status != CLINFER_ERROR_NO_DEVICE || !mixed)
        return status;
    log_warning(chooser->input->logger, "nothing matches %s, so the variable is ignored",
                chooser->origin);
    start_over(chooser);
    return choose_list(chooser, &flags, chooser->error);
}
