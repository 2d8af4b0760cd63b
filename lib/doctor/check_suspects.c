/* Weighs the suspects against each other, and names one or lists the candidates. */
#include "doctor/suspects.h"

#include <stdlib.h>
#include <string.h>

#define HOW_IT_FAILS "gpu-watchdog|gpu-fault|mesa-compiler-abort"
#define CLEAR_LEAD 15
#define SLIGHT_LEAD 10

void suspect(struct lineup *lineup, int weight, const char *fault, const char *claim,
             const char *because)
{
    weight = weight_allowed(lineup->snapshot, fault, weight);
    if (weight == RULED_OUT)
        return;
    size_t place = lineup->count++;
    for (; place > 0 && lineup->suspects[place - 1].weight < weight; place--)
        lineup->suspects[place] = lineup->suspects[place - 1];
    lineup->suspects[place] = (struct suspect){fault, claim, because, weight};
}

enum driver working_driver(const struct snapshot *snapshot)
{
    const bool *clues = snapshot->clues;
    uint32_t vendor = main_vendor(snapshot);
    if (snapshot->device_count)
        return sole_driver(snapshot);
    if (vendor == PCI_VENDOR_NVIDIA)
        return DRIVER_NVIDIA;
    if (clues[CLUE_CLOVER_DEVICE])
        return DRIVER_CLOVER;
    if (clues[CLUE_HAS_ROCM] || clues[CLUE_HAS_AMDGPU_PRO])
        return clues[CLUE_HAS_MESA] ? DRIVER_OTHER : DRIVER_AMD_APP;
    return clues[CLUE_HAS_RUSTICL] ? DRIVER_RUSTICL
           : clues[CLUE_HAS_MESA]  ? DRIVER_CLOVER
           : clues[CLUE_HAS_INTEL] ? DRIVER_INTEL
           : clues[CLUE_HAS_POCL]  ? DRIVER_POCL
                                   : DRIVER_OTHER;
}

static void survey(struct lineup *lineup)
{
    const struct snapshot *snapshot = lineup->snapshot;
    const bool *clues = lineup->clues = snapshot->clues;
    lineup->gpu = main_gpu(snapshot);
    lineup->vendor = main_vendor(snapshot);
    lineup->in_kfd = clues[CLUE_ROCMINFO_WORKS] || (lineup->gpu && lineup->gpu->in_kfd);
    const struct gpu_facts any = {.pci.vendor_id = lineup->vendor};
    /* Rusticl serves Intel's GPUs too, but comes with Mesa for any. */
    EACH_PLATFORM (platform, snapshot)
        lineup->has_platform |= lineup->vendor ? driver_is_for(platform->platform.driver, &any) &&
                                                     (lineup->vendor == PCI_VENDOR_AMD ||
                                                      !driver_is_mesa(platform->platform.driver))
                                               : platform->platform.driver != DRIVER_POCL &&
                                                     platform->platform.driver != DRIVER_CLOVER;
    EACH_ICD (icd, snapshot)
        lineup->has_icd |= !lineup->vendor || driver_is_for(icd_driver(snapshot, icd), &any);
    if (lineup->vendor == PCI_VENDOR_INTEL) {
        lineup->has_platform = false; /* its GPU runtime offers none without a GPU */
        lineup->has_icd = find_icd(snapshot, DRIVER_INTEL);
    }
    lineup->has_package =
        lineup->vendor == PCI_VENDOR_AMD
            ? clues[CLUE_HAS_ROCM] || clues[CLUE_HAS_AMDGPU_PRO] || clues[CLUE_HAS_MESA]
        : lineup->vendor == PCI_VENDOR_NVIDIA
            ? clues[CLUE_HAS_NVIDIA]
            : clues[CLUE_HAS_INTEL] || snapshot->software.intel[0];
    lineup->has_package |=
        in_container(snapshot) && clues[CLUE_READY_IMAGE] && lineup->vendor == PCI_VENDOR_INTEL;
    /* What worked before an upgrade had a driver. */
    lineup->has_package |= (clues[CLUE_AFTER_UPGRADE] || clues[CLUE_WORKED_BEFORE]) &&
                           lineup->vendor == PCI_VENDOR_INTEL && !clues[CLUE_DRIVER_REMOVED];
    bool has_mesa = clues[CLUE_HAS_MESA] || find_platform(snapshot, DRIVER_CLOVER) ||
                    find_platform(snapshot, DRIVER_RUSTICL) || find_icd(snapshot, DRIVER_CLOVER) ||
                    find_icd(snapshot, DRIVER_RUSTICL);
    lineup->has_both =
        has_mesa && (clues[CLUE_HAS_ROCM] || clues[CLUE_HAS_AMD_OPENCL] ||
                     find_platform(snapshot, DRIVER_AMD_APP) || find_icd(snapshot, DRIVER_AMD_APP));
    bool refused = clues[CLUE_REFUSED] && !clues[CLUE_NO_PLATFORM] &&
                   !driver_is_empty(snapshot, DRIVER_AMD_APP);
    lineup->missed = misses_gpu(snapshot) || any_gpu_stranded(snapshot) ||
                     finding_exists(lineup->diagnosis, "gpu-not-reached");
    lineup->healthy = !any_gpu_stranded(snapshot) &&
                      (any_gpu_works(snapshot) || clues[CLUE_WORKS_OUTSIDE] || refused);
}

static void accuse(struct diagnosis *diagnosis, const struct suspect *first)
{
    diagnosis->fault = fault_find(first->fault);
    /* A check may have found the same, with more facts. */
    diagnosis->current = finding_find(diagnosis, first->fault);
    if (diagnosis->current && diagnosis->current->severity == SEVERITY_ERROR &&
        diagnosis->current->certainty == LIKELY)
        return;
    finding_raise(diagnosis, SEVERITY_ERROR, "%s", first->claim);
    if (first->because)
        finding_evidence(diagnosis, "%s", first->because);
    finding_doubt(diagnosis, LIKELY);
}

static void lead_with(struct diagnosis *diagnosis, const struct suspect *first)
{
    accuse(diagnosis, first);
    if (!diagnosis->current)
        return;
    diagnosis->current->leads = true;
    /* As symptoms, they lose their own fixes. */
    for (size_t i = 0; i < diagnosis->finding_count; i++)
        if (text_matches(diagnosis->findings[i].fault->id, HOW_IT_FAILS))
            diagnosis->findings[i].certainty = UNDECIDED;
}

/* The finding that names the symptom. */
static void raise_symptom(const struct lineup *lineup, enum severity severity, bool at_work)
{
    struct diagnosis *diagnosis = lineup->diagnosis;
    const bool *clues = lineup->clues;
    bool no_platform = clues[CLUE_NO_PLATFORM] && !lineup->healthy;
    const char *id = !at_work ? (no_platform ? "no-icd-files" : "gpu-not-reached")
                     : clues[CLUE_BUILD_FAILS] || finding_exists(diagnosis, "kernel-build-failed")
                         ? "kernel-build-failed"
                         : "opencl-status";
    const struct finding *status = at_work ? find_cause(diagnosis, UNDECIDED) : NULL;
    diagnosis->current =
        finding_find(diagnosis, status && !finding_exists(diagnosis, id) ? status->fault->id : id);
    if (diagnosis->current && diagnosis->current->certainty == UNDECIDED) {
        bytes_free(&diagnosis->current->fix);
        if (clues[CLUE_COMPLAINT])
            diagnosis->current->severity = severity;
        return;
    }
    diagnosis->fault = fault_find(id);
    finding_raise(diagnosis, severity, "%s",
                  at_work && clues[CLUE_STALLS] ? "The program hangs before it shows any work"
                  : at_work ? "A driver has the device, and the program fails after that"
                  : lineup->healthy && clues[CLUE_REFUSED]
                      ? "The program sees the GPU, and leaves it out"
                  : clues[CLUE_ONE_OF_TWO] ? "The driver lists one card, and not the other"
                  : lineup->healthy        ? "OpenCL works, but not for the program"
                  : no_platform            ? "No driver is installed, or none starts"
                  : misses_gpu(lineup->snapshot) || lineup->snapshot->platform_count
                      ? "No driver lists the GPU"
                      : "OpenCL fails, in a way that the text does not tell");
    finding_evidence(diagnosis, "The facts do not decide between the causes.");
}

/* Of the first suspect over the likeliest of another fault. */
static int lead_of(const struct lineup *lineup)
{
    EACH_OF (suspect, rival, lineup->suspects, lineup->count)
        if (strcmp(rival->fault, lineup->suspects[0].fault) != 0)
            return lineup->suspects[0].weight - rival->weight;
    return lineup->suspects[0].weight;
}

static void list_candidates(const struct lineup *lineup)
{
    struct diagnosis *diagnosis = lineup->diagnosis;
    struct finding *symptom = diagnosis->current;
    if (!symptom)
        return;
    finding_doubt(diagnosis, UNDECIDED);
    symptom->decider =
        lineup->clues[CLUE_SERVICE] && lineup->healthy
            ? formatted(diagnosis, "sudo clinfer doctor --service %s", unit_name(diagnosis))
        : lineup->healthy || lineup->clues[CLUE_CONDA] ? "clinfer doctor -- PROGRAM"
                                                       : "clinfer doctor";
    if (!lineup->count)
        return;
    finding_advice(diagnosis, "These causes fit, the likeliest first:");
    size_t listed = 0;
    EACH_OF (suspect, each, lineup->suspects, lineup->count) {
        /* What a check took for likely has met a rival. */
        struct finding *inferred = finding_find(diagnosis, each->fault);
        if (inferred && inferred->certainty == LIKELY)
            inferred->certainty = UNDECIDED;
        if (listed < MAX_CANDIDATES && symptom->fix.data && !strstr(symptom->fix.data, each->fault))
            finding_advice(diagnosis, "%zu. %s [%s]", ++listed, each->claim, each->fault);
    }
    /* A fix gets followed, so it takes a circumstance that points to this cause above the rest. */
    const struct suspect *first = lineup->suspects;
    if (!first->because || !*first->because || first->weight < FITTING - 5 ||
        lead_of(lineup) < SLIGHT_LEAD)
        return;
    finding_advice(diagnosis, "If it is the first:");
    /* Fixes go by the finding's fault and summary. */
    struct finding own = *symptom;
    symptom->fault = fault_find(first->fault);
    symptom->summary.data = (char *)first->claim;
    fix_as_usual(diagnosis);
    symptom->fault = own.fault;
    symptom->summary = own.summary;
}

static bool fails_to_build(const struct diagnosis *diagnosis)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    return snapshot->clues[CLUE_BUILD_FAILS] || has_status(snapshot, -11) ||
           has_status(snapshot, -46) ||
           (has_status(snapshot, -6) && main_vendor(snapshot) == PCI_VENDOR_AMD) ||
           finding_exists(diagnosis, "kernel-build-failed");
}

/* Whether the program got as far as using a device. */
static bool fails_at_work(const struct diagnosis *diagnosis)
{
    const bool *clues = diagnosis->snapshot->clues;
    EACH_OF (finding, finding, diagnosis->findings, diagnosis->finding_count)
        if (finding->severity == SEVERITY_ERROR && !finding->fault->hides_gpu)
            return true;
    return clues[CLUE_FAILS_AT_WORK] || clues[CLUE_WRONG_RESULTS] || clues[CLUE_BUILD_FAILS] ||
           ((clues[CLUE_PROGRAM_HAS_GPU] || clues[CLUE_HAS_DEVICE]) && !clues[CLUE_REFUSED]);
}

/* What hides a GPU takes more evidence where none is said to be missing. */
static bool is_clear(const struct lineup *lineup)
{
    const struct suspect *first = lineup->suspects;
    if (!lineup->count)
        return false;
    bool presumes = !lineup->missed && fault_find(first->fault)->hides_gpu;
    return first->weight >= (presumes ? TELLING - 1 : SEPARATING) &&
           lead_of(lineup) >= (first->weight >= DECISIVE ? 1 : CLEAR_LEAD);
}

void check_suspects(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    if (is_live(snapshot))
        return;
    withdraw_contradicted(diagnosis);
    const bool *clues = snapshot->clues;
    struct lineup lineup = {.diagnosis = diagnosis, .snapshot = snapshot};
    survey(&lineup);
    /* These messages say how it fails. What the user varied, with success, says why. */
    const struct finding *shown = find_cause(diagnosis, CERTAIN);
    if (shown && text_matches(shown->fault->id, HOW_IT_FAILS)) {
        suspect_regression(&lineup);
        suspect_override(&lineup);
        if (is_clear(&lineup))
            lead_with(diagnosis, lineup.suspects);
    }
    if (shown)
        return;
    suspect_by_symptom(&lineup);
    bool complains = clues[CLUE_COMPLAINT] || clues[CLUE_REFUSED] || clues[CLUE_WRONG_RESULTS];
    bool builds_fail = fails_to_build(diagnosis);
    bool at_work = lineup.at_work = builds_fail || (!lineup.missed && fails_at_work(diagnosis));
    /* This may also be a machine without a GPU. */
    bool idle = driver_is_empty(snapshot, DRIVER_AMD_APP) && !has_gpu(snapshot);
    bool fails = lineup.count || lineup.missed || complains || at_work;
    /* Clover has no images, and answers so for them. */
    bool lacks_images = working_driver(snapshot) == DRIVER_CLOVER &&
                        (has_status(snapshot, -59) || has_status(snapshot, -10));
    if (!lineup.count && builds_fail)
        suspect_compiler(&lineup);
    else if (!is_clear(&lineup) && at_work &&
             (has_status(snapshot, -5) || lacks_images ||
              (complains && !find_cause(diagnosis, UNDECIDED))))
        suspect_work(&lineup);
    else if (!lineup.count && !at_work && (fails || idle))
        suspect_missing_gpu(&lineup);
    else if (!lineup.count)
        return;
    if (fails) {
        suspect_empty_platform(&lineup);
        suspect_conflict(&lineup);
        suspect_regression(&lineup);
        suspect_privilege(&lineup);
    }
    if (fails && is_clear(&lineup)) {
        accuse(diagnosis, lineup.suspects);
    } else {
        raise_symptom(&lineup, fails ? SEVERITY_ERROR : SEVERITY_WARNING, at_work);
        list_candidates(&lineup);
    }
    if (diagnosis->current)
        diagnosis->current->leads = true;
}
