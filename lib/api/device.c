#include "api/required.h"
#include "api/settings.h"
#include "platform/clblast_session.h"
#include "policy/environment.h"

#include <stdlib.h>

struct clinfer_devices {
    struct device_settings settings;
    struct inventory inventory;
    struct selection selection;
    clinfer_error refusal;
    clinfer_selection_info choice;
    /* The inventory's platforms, then the drivers that offer none. */
    clinfer_platform_info *platforms;
    size_t platform_count;
    clinfer_device_info *devices;
};

clinfer_status clinfer_environment_apply(const clinfer_device_options *options,
                                         clinfer_error *error)
{
    struct device_settings settings;
    clinfer_status status = settings_read(options, &settings, error);
    if (status == CLINFER_OK) {
        struct pci_gpu gpus[MAX_PCI_GPUS];
        size_t gpu_count =
            device_request_names_cpu(&settings.request) ? 0 : pci_list_gpus(pci_root(), gpus);
        status = environment_apply(&settings.policy, gpus, gpu_count, &settings.logger, error);
    }
    settings_free(&settings);
    return status;
}

static void describe_platforms(clinfer_devices *list)
{
    const struct inventory *inventory = &list->inventory;
    for (size_t i = 0; i < inventory->platform_count; i++) {
        const struct platform *platform = &inventory->platforms[i];
        list->platforms[list->platform_count++] = (clinfer_platform_info){
            .id = driver_id(platform->driver),
            .name = platform->name,
            .vendor = platform->vendor,
            .version = platform->version,
            .library = inventory->icds[platform->icd].library,
            .problem = platform->device_count ? "" : platform_emptiness(platform),
            .index = (int)i,
            .device_count = platform->device_count,
        };
    }
    for (size_t i = 0; i < inventory->icd_count; i++) {
        const struct icd *icd = &inventory->icds[i];
        if (icd->state == ICD_WORKS || icd->state == ICD_DUPLICATE)
            continue;
        list->platforms[list->platform_count++] = (clinfer_platform_info){
            .id = driver_id(driver_from_library(icd->library)),
            .name = icd->file[0] ? icd->file : icd->library,
            .vendor = "",
            .version = "",
            .library = icd->library,
            .problem = icd->problem,
            .index = -1,
        };
    }
}

static clinfer_device_info describe_candidate(const struct candidate *candidate)
{
    static const char *const types[] = {
        [DEVICE_OTHER] = "other", [DEVICE_CPU] = "cpu", [DEVICE_GPU] = "gpu"};
    const struct device *device = candidate->device;
    return (clinfer_device_info){
        .name = device->name,
        .type = types[device->type],
        .driver_version = device->driver_version,
        .board = device->board,
        .gfx = device->gfx,
        .pci_address = device->pci_address,
        .stack = amd_stack_name(device->amd_stack),
        .reason = candidate->reason,
        .memory = device_memory(device),
        .max_allocation = device->max_allocation,
        .compute_units = device->compute_units,
        .integrated = device->integrated,
        .usable = candidate->usable,
        .selected = candidate->chosen,
    };
}

static clinfer_selection_info describe_choice(const clinfer_devices *list, bool refused)
{
    const struct selection *selection = &list->selection;
    const struct device *device = selection->chosen_count ? selection->chosen[0]->device : NULL;
    const char *policy = list->settings.policy.path ? list->settings.policy.path : "";
    if (refused)
        return (clinfer_selection_info){
            .reason = list->refusal.why, .policy = policy, .refusal = &list->refusal};
    return (clinfer_selection_info){
        .platform = device ? driver_id(device->driver) : "cpu",
        .device = device ? device->name : "CPU",
        .reason = selection->reason,
        .policy = policy,
    };
}

static clinfer_status fill(clinfer_devices *list, clinfer_error *error)
{
    const struct inventory *inventory = &list->inventory;
    clinfer_status status =
        settings_select(&list->settings, true, &list->inventory, &list->selection, &list->refusal);
    if (status != CLINFER_OK && status != CLINFER_ERROR_NO_DEVICE) {
        if (error)
            *error = list->refusal;
        return status;
    }
    list->platforms =
        calloc(inventory->platform_count + inventory->icd_count + 1, sizeof *list->platforms);
    list->devices = calloc(inventory->device_count + 1, sizeof *list->devices);
    if (!list->platforms || !list->devices)
        return FAIL_MEMORY(error, "listing devices");
    describe_platforms(list);
    for (size_t i = 0; i < inventory->device_count; i++) {
        list->devices[i] = describe_candidate(&list->selection.candidates[i]);
        list->devices[i].selected &= status == CLINFER_OK;
    }
    list->choice = describe_choice(list, status != CLINFER_OK);
    return CLINFER_OK;
}

clinfer_status clinfer_devices_list(const clinfer_device_options *options,
                                    clinfer_devices **devices, clinfer_error *error)
{
    RETURN_IF_NULL(error, devices);
    *devices = NULL;
    clinfer_devices *list = calloc(1, sizeof *list);
    if (!list)
        return FAIL_MEMORY(error, "listing devices");
    clinfer_status status = settings_read(options, &list->settings, error);
    if (status == CLINFER_OK)
        status = fill(list, error);
    if (status == CLINFER_OK)
        *devices = list;
    else
        clinfer_devices_free(list);
    return status;
}

const clinfer_platform_info *clinfer_devices_platform(const clinfer_devices *devices,
                                                      size_t platform)
{
    return devices && platform < devices->platform_count ? &devices->platforms[platform] : NULL;
}

const clinfer_device_info *clinfer_devices_device(const clinfer_devices *devices, size_t platform,
                                                  size_t device)
{
    const clinfer_platform_info *info = clinfer_devices_platform(devices, platform);
    if (!info || device >= info->device_count)
        return NULL;
    return &devices->devices[devices->inventory.platforms[platform].first_device + device];
}

const clinfer_selection_info *clinfer_devices_selection(const clinfer_devices *devices)
{
    return devices ? &devices->choice : NULL;
}

void clinfer_devices_free(clinfer_devices *devices)
{
    if (!devices)
        return;
    free(devices->devices);
    free(devices->platforms);
    selection_free(&devices->selection);
    inventory_free(&devices->inventory);
    settings_free(&devices->settings);
    free(devices);
}

void clinfer_drivers_release(void)
{
    clblast_forget();
}

const char *clinfer_version(void)
{
    return PACKAGE_VERSION;
}
