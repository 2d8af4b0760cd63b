#include "doctor/choice.h"

#include "base/text.h"
#include "doctor/facts.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct device_facts *choice_find_device(struct snapshot *snapshot, const struct device *device)
{
    for (size_t i = 0; i < snapshot->device_count; i++) {
        const struct device *known = &snapshot->devices[i].device;
        if (known->index == device->index && strcmp(known->library, device->library) == 0 &&
            strcmp(known->platform_name, device->platform_name) == 0 &&
            strcmp(known->name, device->name) == 0)
            return &snapshot->devices[i];
    }
    return NULL;
}

static void recall_test(void *snapshot, const struct device *device, struct selftest *result)
{
    const struct device_facts *facts = choice_find_device(snapshot, device);
    *result =
        facts && !device_works(facts) ? facts->test : (struct selftest){.stage = SELFTEST_RUN};
}

static void store_choice(const struct selection *selection, struct snapshot *snapshot)
{
    struct choice *choice = &snapshot->choice;
    const struct device *device = selection->chosen_count ? selection->chosen[0]->device : NULL;
    const struct device_facts *facts = device ? choice_find_device(snapshot, device) : NULL;
    STORE(choice->platform, device ? driver_id(device->driver) : "cpu");
    STORE(choice->device, facts ? device_label(facts).text : "CPU");
    /* The findings say why, and at more length. */
    STORE(choice->reason, selection->fell_back && !any_gpu_works(snapshot)
                              ? "no GPU works under OpenCL"
                              : selection->reason);
}

clinfer_status choice_record(struct selection_input input, struct snapshot *snapshot,
                             clinfer_error *error)
{
    input.test = recall_test;
    input.user = snapshot;
    input.logger = NULL;
    struct selection selection;
    clinfer_error refusal;
    clinfer_status status = selection_make(&input, &selection, &refusal);
    snapshot->choice = (struct choice){0};
    if (status == CLINFER_OK)
        store_choice(&selection, snapshot);
    else
        snprintf(snapshot->choice.reason, sizeof snapshot->choice.reason, "%.150s: %s",
                 refusal.what, refusal.why);
    selection_free(&selection);
    return status == CLINFER_ERROR_MEMORY ? FAIL_MEMORY(error, "choosing a device") : CLINFER_OK;
}

clinfer_status choice_guess(struct snapshot *snapshot, clinfer_error *error)
{
    /* The GPU may be in the part that was not pasted. */
    bool whole = snapshot->clues[CLUE_PLATFORMS_LISTED];
    EACH_PLATFORM (platform, snapshot)
        whole &= !platform->cut_off;
    if (!whole && !any_gpu_works(snapshot))
        return CLINFER_OK;
    struct icd icd = {.state = ICD_WORKS};
    struct platform platforms[MAX_PLATFORMS];
    struct inventory inventory = {.loader.kind = LOADER_OCL_ICD,
                                  .icds = &icd,
                                  .icd_count = 1,
                                  .platforms = platforms,
                                  .devices = calloc(MAX_DEVICES, sizeof(struct device))};
    if (!inventory.devices)
        return FAIL_MEMORY(error, "choosing a device");
    EACH_PLATFORM (facts, snapshot) {
        struct platform *platform = &platforms[inventory.platform_count++];
        *platform = facts->platform;
        platform->first_device = inventory.device_count;
        EACH_DEVICE (device, snapshot)
            if (&snapshot->platforms[device->platform] == facts)
                inventory.devices[inventory.device_count++] = device->device;
        platform->device_count = inventory.device_count - platform->first_device;
    }
    const struct policy none = {0};
    clinfer_status status = choice_record(
        (struct selection_input){.inventory = &inventory, .policy = &none}, snapshot, error);
    free(inventory.devices);
    return status;
}
