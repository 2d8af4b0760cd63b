#include "policy/selection.h"

#include "base/text.h"
#include "platform/messages.h"
#include "policy/named.h"
#include "policy/ranking.h"
#include "policy/words.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

const char *platform_emptiness(const struct platform *platform)
{
    if (platform->driver == DRIVER_RUSTICL)
        return "no device: it shows only what RUSTICL_ENABLE names (radeonsi for AMD, from Mesa "
               "23.1; iris for Intel; llvmpipe for the CPU)";
    return "no device";
}

static int compare_candidates(const void *left, const void *right, void *chooser)
{
    const struct candidate *a = *(struct candidate *const *)left;
    const struct candidate *b = *(struct candidate *const *)right;
    size_t first = chooser_preference(chooser, a), second = chooser_preference(chooser, b);
    if (first != second)
        return first < second ? -1 : 1;
    const char *why;
    int order = ranking_compare(a->device, b->device, &why);
    return order ? order : (a > b) - (a < b);
}

static bool list_candidates(struct chooser *chooser)
{
    const struct inventory *inventory = chooser->input->inventory;
    struct selection *selection = chooser->selection;
    selection->candidates = calloc(inventory->device_count + 1, sizeof(struct candidate));
    chooser->ranked = calloc(inventory->device_count + 1, sizeof(struct candidate *));
    if (!selection->candidates || !chooser->ranked)
        return false;
    selection->candidate_count = inventory->device_count;
    for (size_t i = 0; i < inventory->platform_count; i++) {
        const struct platform *platform = &inventory->platforms[i];
        for (size_t k = 0; k < platform->device_count; k++) {
            size_t index = platform->first_device + k;
            selection->candidates[index].device = &inventory->devices[index];
            selection->candidates[index].platform = platform;
            chooser->ranked[index] = &selection->candidates[index];
        }
    }
    qsort_r(chooser->ranked, selection->candidate_count, sizeof(struct candidate *),
            compare_candidates, chooser);
    return true;
}

static bool is_decided(const struct chooser *chooser)
{
    return chooser->use_cpu || chooser->selection->chosen_count > 0;
}

static const struct candidate *find_outrun(const struct chooser *chooser)
{
    for (size_t i = 0; i < chooser->selection->candidate_count; i++)
        if (chooser->ranked[i]->cpu_lead > 0)
            return chooser->ranked[i];
    return NULL;
}

static void take_faster_cpu(struct chooser *chooser)
{
    char title[DEVICE_TITLE_SIZE];
    device_title(find_outrun(chooser)->device, title);
    chooser_take_cpu(chooser, "faster than %s, as measured", title);
}

static void choose_preferred(struct chooser *chooser)
{
    const struct policy *policy = chooser->input->policy;
    struct candidate *first_broken = NULL;
    for (size_t i = 0; i < policy->prefer_count && !is_decided(chooser); i++) {
        const struct policy_rule *rule = &policy->prefer[i];
        bool automatic = !rule->device && words_equal(rule->platform, "auto");
        struct candidate *found = NULL, *broken = NULL;
        snprintf(chooser->origin, sizeof chooser->origin, "%.360s:%zu", policy->path, rule->line);
        if (rule->platform && words_equal(rule->platform, "cpu"))
            chooser_take_cpu(chooser, "preferred by %s", chooser->origin);
        else
            found = chooser_find(chooser, &(struct filter){.rule = rule, .automatic = automatic},
                                 &broken);
        if (found)
            chooser_take(chooser, found, 0, "preferred by %s", chooser->origin);
        first_broken = first_broken ? first_broken : broken;
        if (automatic && !found && !broken && find_outrun(chooser))
            take_faster_cpu(chooser);
    }
    if (is_decided(chooser))
        return;
    if (first_broken)
        chooser_blame_device(chooser, first_broken);
    else
        snprintf(chooser->trouble, sizeof chooser->trouble,
                 "no device matches an entry of `prefer` in %.900s", policy->path);
}

static bool has_unreached_gpu(const struct chooser *chooser, const struct pci_gpu **unreached)
{
    const struct selection_input *input = chooser->input;
    for (size_t i = 0; i < input->inventory->device_count; i++)
        if (input->inventory->devices[i].type == DEVICE_GPU)
            return false;
    for (size_t i = 0; i < input->gpu_count; i++) {
        *unreached = &input->gpus[i];
        if (pci_gallium_driver(*unreached) || (*unreached)->vendor_id == PCI_VENDOR_NVIDIA)
            return true;
    }
    return false;
}

/* No GPU works, and none failed. That is a fault unless OpenCL is sound and has none to offer. */
static void explain_no_gpu(struct chooser *chooser)
{
    const struct inventory *inventory = chooser->input->inventory;
    const struct pci_gpu *gpu;
    char *trouble = chooser->trouble;
    size_t size = sizeof chooser->trouble, avoided = 0;
    for (size_t i = 0; i < chooser->selection->candidate_count; i++)
        avoided += chooser->ranked[i]->device->type == DEVICE_GPU;
    if (inventory->loader.kind == LOADER_NONE)
        snprintf(trouble, size, "no OpenCL loader is installed: %s", inventory->loader.problem);
    else if (inventory->icd_count == 0)
        snprintf(trouble, size, "no OpenCL driver is installed");
    else if (inventory->platform_count == 0)
        snprintf(trouble, size, "no OpenCL driver starts: %.200s: %.700s",
                 inventory->icds[0].file[0] ? inventory->icds[0].file : inventory->icds[0].library,
                 inventory->icds[0].problem);
    else if (has_unreached_gpu(chooser, &gpu))
        snprintf(trouble, size, "no OpenCL driver reaches the GPU at %s; run `clinfer doctor`",
                 gpu->address);
    else if (avoided)
        STORE(chooser->selection->reason, "the policy avoids every GPU");
    else
        STORE(chooser->selection->reason, "OpenCL shows no GPU");
}

static void choose_best(struct chooser *chooser)
{
    struct candidate *broken;
    struct candidate *found = chooser_find(chooser, &(struct filter){.automatic = true}, &broken);
    const struct icd *dead = chooser_dead_icd(chooser, NULL);
    if (found)
        chooser_take(chooser, found, 0, "the best GPU that passes its self-test");
    else if (broken)
        chooser_blame_device(chooser, broken);
    else if (dead)
        chooser_blame_icd(chooser, dead);
    else if (find_outrun(chooser))
        take_faster_cpu(chooser);
    else
        explain_no_gpu(chooser);
}

static bool is_discrete(const struct candidate *candidate)
{
    return candidate->device->type == DEVICE_GPU && !candidate->device->integrated;
}

/* Other discrete cards stand by, unless the user named the device. */
static void add_spare_cards(struct chooser *chooser)
{
    struct selection *selection = chooser->selection;
    if (selection->chosen_count == 0 || chooser->filter.device ||
        !is_discrete(selection->chosen[0]))
        return;
    bool by_policy = !chooser->filter.named && chooser->input->policy->prefer_count > 0;
    for (size_t i = 0; i < selection->candidate_count && selection->chosen_count < MAX_CHOSEN;
         i++) {
        struct candidate *candidate = chooser->ranked[i];
        if (is_discrete(candidate) && chooser_passes(chooser, &chooser->filter, candidate) &&
            (!by_policy || chooser_preference(chooser, candidate) != NO_RULE) &&
            !chooser_avoiding_rule(chooser, candidate) &&
            !chooser_twin_in_use(chooser, candidate) && chooser_test(chooser, candidate))
            chooser_take(chooser, candidate, selection->chosen_count,
                         "joins when a model overflows the devices before it");
    }
}

static void explain_ranking(const struct chooser *chooser, struct candidate *candidate)
{
    const struct selection *selection = chooser->selection;
    const struct candidate *twin = chooser_twin_in_use(chooser, candidate);
    const struct candidate *winner = twin ? twin : selection->chosen[0];
    size_t preference = chooser_preference(chooser, candidate);
    const char *why;
    ranking_compare(winner->device, candidate->device, &why);
    if (preference != chooser_preference(chooser, winner))
        why = preference == NO_RULE ? "it meets no entry of the policy's `prefer`"
                                    : "an earlier entry of the policy's `prefer` won";
    if (twin)
        snprintf(candidate->reason, sizeof candidate->reason, "this card is used through %s: %s",
                 driver_id(twin->device->driver), why);
    else
        STORE(candidate->reason, why);
}

static void explain_loss(const struct chooser *chooser, struct candidate *candidate)
{
    const struct policy *policy = chooser->input->policy;
    const struct policy_rule *avoided = chooser_avoiding_rule(chooser, candidate);
    const struct filter *filter = &chooser->filter;
    char *reason = candidate->reason;
    size_t size = sizeof candidate->reason;
    long lead_tenths = lround(candidate->cpu_lead * 10); /* no locale changes whole numbers */
    if (candidate->tested && !candidate->usable)
        snprintf(reason, size, "failed its self-test: %s", candidate->test.problem);
    else if (avoided)
        snprintf(reason, size, "avoided by %s:%zu%s%s", policy->path, avoided->line,
                 avoided->reason ? ": " : "", avoided->reason ? avoided->reason : "");
    else if (candidate->cpu_lead > 0)
        snprintf(reason, size,
                 "the CPU measured %ld.%ld times as fast; name it with --device to use it anyway",
                 lead_tenths / 10, lead_tenths % 10);
    else if (chooser->use_cpu)
        snprintf(reason, size, "the CPU is %.1024s", chooser->selection->reason);
    else if (filter->named && (filter->device || chooser->selection->chosen_count == 0 ||
                               !chooser_passes(chooser, filter, candidate)))
        snprintf(reason, size, "not the choice of %s", chooser->origin);
    else if (chooser->selection->chosen_count > 0)
        explain_ranking(chooser, candidate);
    else if (policy->prefer_count > 0)
        snprintf(reason, size, "it meets no entry of the policy's `prefer`");
    else
        snprintf(reason, size, "not a GPU; clinfer's own CPU code is faster");
}

static bool needs_telling(const struct chooser *chooser, const void *subject)
{
    bool in_reason = subject == chooser->troubled && chooser->selection->chosen_count == 0;
    return !in_reason && subject != chooser->already_told;
}

static void warn_of_faults(const struct chooser *chooser)
{
    const struct inventory *inventory = chooser->input->inventory;
    char text[1100];
    for (size_t i = 0; i < inventory->icd_count; i++) {
        const struct icd *icd = &inventory->icds[i];
        describe_dead_icd(icd, text, sizeof text);
        if (icd_is_dead(icd) && needs_telling(chooser, icd))
            log_warning(chooser->input->logger, "%s", text);
    }
    for (size_t i = 0; i < chooser->selection->candidate_count; i++) {
        const struct candidate *candidate = chooser->ranked[i];
        describe_failed_test(candidate, text, sizeof text);
        if (candidate->tested && !candidate->usable && needs_telling(chooser, candidate))
            log_warning(chooser->input->logger, "%s", text);
    }
}

static void explain_candidates(const struct chooser *chooser)
{
    for (size_t i = 0; i < chooser->selection->candidate_count; i++) {
        struct candidate *candidate = chooser->ranked[i];
        if (chooser->input->test_all && !chooser_avoiding_rule(chooser, candidate))
            chooser_test(chooser, candidate);
        if (!candidate->chosen)
            explain_loss(chooser, candidate);
        char title[DEVICE_TITLE_SIZE];
        device_title(candidate->device, title);
        log_debug(chooser->input->logger, "%s: %s", title, candidate->reason);
    }
}

/* With the CPU forbidden, every wanted device must work. */
static clinfer_status settle(struct chooser *chooser)
{
    struct selection *selection = chooser->selection;
    selection->fell_back = chooser->trouble[0] && !is_decided(chooser);
    if (selection->fell_back)
        STORE(selection->reason, chooser->trouble);
    if ((is_decided(chooser) && !chooser->trouble[0]) || !chooser_forbids_cpu(chooser))
        return CLINFER_OK;
    error_set(chooser->error, CLINFER_ERROR_NO_DEVICE, "falling back to the CPU is forbidden", "%s",
              chooser->trouble[0] ? chooser->trouble : selection->reason);
    error_hint(chooser->error, "run `clinfer doctor`, or ask for the CPU with --platform cpu");
    return CLINFER_ERROR_NO_DEVICE;
}

clinfer_status selection_make(const struct selection_input *input, struct selection *selection,
                              clinfer_error *error)
{
    *selection = (struct selection){0};
    struct chooser chooser = {.input = input, .selection = selection, .error = error};
    if (!list_candidates(&chooser)) {
        free(chooser.ranked);
        return FAIL_MEMORY(error, "choosing a device");
    }
    clinfer_status status = choose_named(&chooser);
    if (status == CLINFER_OK && !is_decided(&chooser) && !chooser.trouble[0]) {
        if (input->policy->prefer_count > 0)
            choose_preferred(&chooser);
        else
            choose_best(&chooser);
    }
    if (status == CLINFER_OK) {
        add_spare_cards(&chooser);
        status = settle(&chooser);
    }
    warn_of_faults(&chooser);
    explain_candidates(&chooser);
    free(chooser.ranked);
    for (size_t i = 0; i < selection->candidate_count; i++)
        if (selection->candidates[i].test.out_of_memory)
            return FAIL_MEMORY(error, "choosing a device");
    return status;
}

void selection_free(struct selection *selection)
{
    if (!selection)
        return;
    free(selection->candidates);
    *selection = (struct selection){0};
}
