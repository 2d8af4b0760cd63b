#include "policy/chooser.h"

#include "base/text.h"
#include "platform/messages.h"
#include "policy/match.h"
#include "policy/ranking.h"

#include <stdarg.h>
#include <stdio.h>

static size_t first_rule_met(const struct chooser *chooser, const struct policy_rule *rules,
                             size_t count, const struct candidate *candidate)
{
    for (size_t i = 0; i < count; i++)
        if (match_rule(chooser->input->inventory, candidate->platform, candidate->device,
                       &rules[i]))
            return i;
    return NO_RULE;
}

const struct policy_rule *chooser_avoiding_rule(const struct chooser *chooser,
                                                const struct candidate *candidate)
{
    const struct policy *policy = chooser->input->policy;
    size_t rule = first_rule_met(chooser, policy->avoid, policy->avoid_count, candidate);
    return rule == NO_RULE ? NULL : &policy->avoid[rule];
}

size_t chooser_preference(const struct chooser *chooser, const struct candidate *candidate)
{
    const struct policy *policy = chooser->input->policy;
    return first_rule_met(chooser, policy->prefer, policy->prefer_count, candidate);
}

bool chooser_passes(const struct chooser *chooser, const struct filter *filter,
                    const struct candidate *candidate)
{
    const struct inventory *inventory = chooser->input->inventory;
    return match_platform(inventory, candidate->platform, filter->platform) &&
           match_device(candidate->device, filter->device) &&
           (!filter->only_platform || filter->only_platform == candidate->platform) &&
           (!filter->automatic || candidate->device->type == DEVICE_GPU) &&
           (!filter->rule ||
            match_rule(inventory, candidate->platform, candidate->device, filter->rule));
}

const struct candidate *chooser_twin_in_use(const struct chooser *chooser,
                                            const struct candidate *candidate)
{
    const struct selection *selection = chooser->selection;
    for (size_t i = 0; i < selection->chosen_count; i++)
        if (ranking_is_same_card(chooser->input->inventory, selection->chosen[i]->device,
                                 candidate->device))
            return selection->chosen[i];
    return NULL;
}

bool chooser_test(const struct chooser *chooser, struct candidate *candidate)
{
    if (!candidate->tested) {
        chooser->input->test(chooser->input->user, candidate->device, &candidate->test);
        candidate->tested = true;
        candidate->usable =
            candidate->test.outcome == SELFTEST_PASSED || candidate->test.stage > SELFTEST_RUN;
    }
    return candidate->usable;
}

bool chooser_forbids_cpu(const struct chooser *chooser)
{
    return chooser->input->request.forbid_fallback || chooser->input->policy->forbid_fallback;
}

/* Any discrete card is taken to be worth using, but not every integrated GPU is. */
static bool loses_to_cpu(const struct chooser *chooser, struct candidate *candidate)
{
    const struct selection_input *input = chooser->input;
    if (!candidate->device->integrated || !input->measure || chooser_forbids_cpu(chooser))
        return false;
    struct speeds speeds;
    if (!candidate->measured && input->measure(input->measure_user, candidate->device, &speeds))
        candidate->cpu_lead = ranking_cpu_lead(&speeds);
    candidate->measured = true;
    return candidate->cpu_lead > 0;
}

/* A word like "mesa" that also matches what the policy allows does not name what it avoids. */
static bool names_only_avoided(const struct chooser *chooser, const struct filter *filter)
{
    for (size_t i = 0; i < chooser->selection->candidate_count; i++)
        if (chooser_passes(chooser, filter, chooser->ranked[i]) &&
            !chooser_avoiding_rule(chooser, chooser->ranked[i]))
            return false;
    return filter->named;
}

struct candidate *chooser_find(const struct chooser *chooser, const struct filter *filter,
                               struct candidate **broken)
{
    *broken = NULL;
    bool override = names_only_avoided(chooser, filter);
    for (size_t i = 0; i < chooser->selection->candidate_count; i++) {
        struct candidate *candidate = chooser->ranked[i];
        if (!chooser_passes(chooser, filter, candidate) ||
            (!override && chooser_avoiding_rule(chooser, candidate)) ||
            chooser_twin_in_use(chooser, candidate))
            continue;
        if (!chooser_test(chooser, candidate))
            *broken = *broken ? *broken : candidate;
        else if (!filter->automatic || !loses_to_cpu(chooser, candidate))
            return candidate;
    }
    return NULL;
}

void chooser_take(struct chooser *chooser, struct candidate *candidate, size_t entry,
                  const char *reason, ...)
{
    struct selection *selection = chooser->selection;
    va_list arguments;
    va_start(arguments, reason);
    vsnprintf(candidate->reason, sizeof candidate->reason, reason, arguments);
    va_end(arguments);
    candidate->chosen = true;
    candidate->entry = entry;
    if (selection->chosen_count == 0)
        STORE(selection->reason, candidate->reason);
    selection->chosen[selection->chosen_count++] = candidate;
}

void chooser_take_cpu(struct chooser *chooser, const char *reason, ...)
{
    va_list arguments;
    va_start(arguments, reason);
    vsnprintf(chooser->selection->reason, sizeof chooser->selection->reason, reason, arguments);
    va_end(arguments);
    chooser->use_cpu = true;
}

const struct icd *chooser_dead_icd(const struct chooser *chooser, const char *platform)
{
    const struct inventory *inventory = chooser->input->inventory;
    for (size_t i = 0; i < inventory->icd_count; i++) {
        const struct icd *icd = &inventory->icds[i];
        if (icd_is_dead(icd) && match_icd(icd, platform))
            return icd;
    }
    return NULL;
}

void describe_dead_icd(const struct icd *icd, char *text, size_t size)
{
    snprintf(text, size, "%.300s could not list its devices: %.680s", icd->library, icd->problem);
}

void describe_failed_test(const struct candidate *candidate, char *text, size_t size)
{
    char title[DEVICE_TITLE_SIZE];
    device_title(candidate->device, title);
    snprintf(text, size, "%s failed its self-test: %.600s", title, candidate->test.problem);
}

void chooser_blame_device(struct chooser *chooser, const struct candidate *candidate)
{
    if (chooser->trouble[0])
        return;
    describe_failed_test(candidate, chooser->trouble, sizeof chooser->trouble);
    chooser->troubled = candidate;
}

void chooser_blame_icd(struct chooser *chooser, const struct icd *icd)
{
    if (chooser->trouble[0])
        return;
    describe_dead_icd(icd, chooser->trouble, sizeof chooser->trouble);
    chooser->troubled = icd;
}
