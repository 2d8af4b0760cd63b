/* The facts that contradict a cause. Whatever infers one from a paste, be it a check, a status or a
 * suspect, must get past these. A driver's own message is a fact itself, and need not. */
#include "doctor/suspects.h"

#include <string.h>

/* What the host lists says nothing of a sandbox, nor one card of its twin. */
static bool lists_gpu(const struct snapshot *snapshot, enum driver driver)
{
    const struct gpu_facts *gpu = main_gpu(snapshot);
    return gpu && gpu_device(snapshot, gpu, driver) && !snapshot->system.sandbox &&
           !snapshot->clues[CLUE_ONE_OF_TWO];
}

static bool rocm_lists_gpu(const struct snapshot *snapshot)
{
    return lists_gpu(snapshot, DRIVER_AMD_APP);
}

static bool intel_lists_gpu(const struct snapshot *snapshot)
{
    return lists_gpu(snapshot, DRIVER_INTEL);
}

static bool rusticl_lists_gpu(const struct snapshot *snapshot)
{
    return lists_gpu(snapshot, DRIVER_RUSTICL);
}

static bool gpu_is_back(const struct snapshot *snapshot)
{
    return snapshot->clues[CLUE_FOUND_AGAIN];
}

static bool twin_works(const struct snapshot *snapshot)
{
    return snapshot->clues[CLUE_ONE_OF_TWO];
}

static bool predates_rocm(const struct snapshot *snapshot)
{
    return main_gpu(snapshot) && chip_predates_rocm(main_gpu(snapshot));
}

static bool fails_as_root(const struct snapshot *snapshot)
{
    return snapshot->clues[CLUE_FAILS_AS_ROOT] && !snapshot->clues[CLUE_WORKS_AS_ROOT];
}

/* A version outweighs the word: a distribution's latest may be old. */
static bool was_updated(const struct snapshot *snapshot)
{
    const struct software_facts *software = &snapshot->software;
    const char *version =
        main_vendor(snapshot) == PCI_VENDOR_INTEL ? software->intel : software->rocm;
    return snapshot->clues[CLUE_DRIVER_CURRENT] && !*version;
}

static bool cuda_works(const struct snapshot *snapshot)
{
    return snapshot->clues[CLUE_CUDA_WORKS] && !snapshot->clues[CLUE_AFTER_UPGRADE] &&
           !snapshot->system.sandbox;
}

static bool older_works(const struct snapshot *snapshot)
{
    return snapshot->clues[CLUE_OLDER_WORKS];
}

/* It opens the render node. That says nothing of ROCm's and NVIDIA's own nodes, or of another
 * account, and yields to what the text shows of the nodes. */
static bool other_api_works(const struct snapshot *snapshot)
{
    const bool *clues = snapshot->clues;
    bool needs_more = main_vendor(snapshot) == PCI_VENDOR_NVIDIA || clues[CLUE_HAS_ROCM] ||
                      find_platform(snapshot, DRIVER_AMD_APP) || log_matches(snapshot, "ROCk|kfd");
    bool is_shown = snapshot->node_count || clues[CLUE_ONLY_DRI_PASSED] || clues[CLUE_LACKS_GROUPS];
    bool accounts_differ = clues[CLUE_WORKS_AS_ROOT] || clues[CLUE_OTHER_USER_WORKS] ||
                           clues[CLUE_SERVICE] || clues[CLUE_REMOTE];
    return clues[CLUE_VIDEO_WORKS] && !needs_more && !is_shown && !accounts_differ;
}

static const struct objection {
    bool (*holds)(const struct snapshot *snapshot);
    int most; /* the weight that these faults keep */
    const char *faults;
} objections[] = {
    {rocm_lists_gpu, RULED_OUT,
     "rocm-polaris-dropped si-cik-kernel-driver pcie-atomics rocm-kernel-skew "
     "kernel-driver-missing"},
    {intel_lists_gpu, RULED_OUT,
     "beignet intel-legacy-gpu intel-runtime-broken kernel-driver-missing"},
    {rusticl_lists_gpu, RULED_OUT, "rusticl-too-old rusticl-no-libclc kernel-driver-missing"},
    {gpu_is_back, RULED_OUT,
     "no-icd-files kernel-driver-missing driver-too-old beignet intel-legacy-gpu "
     "intel-runtime-broken rocm-polaris-dropped"},
    {twin_works, RULED_OUT,
     "no-icd-files no-dev-symlink icd-library-not-on-path icd-stale-path icd-missing-dependency "
     "device-node-permission private-vendor-directory loader-env-misuse nvidia-uvm "
     "nvidia-version-mismatch nvidia-container-no-icd flatpak-or-snap nixos"},
    {predates_rocm, RULED_OUT, "compiler-part-missing pcie-atomics rocm-polaris-dropped"},
    {fails_as_root, RULED_OUT, "device-node-permission"},
    {other_api_works, RULED_OUT, "container-no-devices device-node-permission"},
    {older_works, POSSIBLE, "si-cik-kernel-driver"},
    {cuda_works, POSSIBLE, "kernel-driver-missing"},
    {was_updated, PLAUSIBLE, "driver-too-old"},
};

int weight_allowed(const struct snapshot *snapshot, const char *fault, int weight)
{
    EACH_OF (objection, objection, objections, COUNT_OF(objections))
        if (objection->most < weight &&
            text_find_word(objection->faults, fault, strlen(fault)) >= 0 &&
            objection->holds(snapshot))
            weight = objection->most;
    return weight;
}

void withdraw_contradicted(struct diagnosis *diagnosis)
{
    size_t kept = 0;
    for (size_t i = 0; i < diagnosis->finding_count; i++) {
        struct finding *finding = &diagnosis->findings[i];
        if (finding->certainty != LIKELY ||
            weight_allowed(diagnosis->snapshot, finding->fault->id, SEPARATING) == SEPARATING) {
            diagnosis->findings[kept++] = *finding;
            continue;
        }
        bytes_free(&finding->summary);
        bytes_free(&finding->evidence);
        bytes_free(&finding->fix);
    }
    diagnosis->finding_count = kept;
    diagnosis->current = NULL;
}
