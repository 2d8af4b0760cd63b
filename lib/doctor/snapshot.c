#include "doctor/snapshot.h"

#include "base/sizes.h"
#include "base/text.h"
#include "doctor/facts.h"
#include "doctor/messages.h"
#include "doctor/text.h"

#include <stdio.h>

/* Of a long line, the part around `match`. */
static void keep_line(struct snapshot *snapshot, const char *line, const char *match, size_t number)
{
    struct log_line *kept = &snapshot->log[snapshot->log_count++];
    size_t lead = sizeof kept->text / 2;
    bool cut = strlen(line) >= sizeof kept->text && (size_t)(match - line) > lead;
    STORE(kept->text, cut ? match - lead : line);
    kept->number = (uint32_t)size_min(number, UINT32_MAX);
}

void snapshot_note_line(struct snapshot *snapshot, struct noted *noted, const char *line,
                        size_t number)
{
    const struct known_cause *cause = message_cause(line);
    const char *match = NULL;
    if (cause && !noted->causes[cause - known_causes]) {
        noted->causes[cause - known_causes] = true;
        match = strstr(line, cause->text);
    }
    struct status_scan scan = {.line = line};
    for (const struct status_code *code; number && (code = message_next_status(&scan));) {
        if (!noted->statuses[code - status_codes] && !match)
            match = scan.at;
        noted->statuses[code - status_codes] = true;
    }
    if (match && snapshot->log_count < MAX_LOG_LINES)
        keep_line(snapshot, line, match, number);
}

/* Whole prefixes would take in the keys and addresses that some tools keep under them. */
static bool is_relevant_variable(const char *name)
{
    static const char *const starts[] = {
        "OCL_ICD_",
        "OPENCL_VENDOR_PATH",
        "OPENCL_LAYER",
        "RUSTICL_",
        "GGML_OPENCL_",
        "CLINFER_PLATFORM",
        "CLINFER_DEVICE",
        "HSA_OVERRIDE_",
        "ROC_ENABLE_",
        "ROCR_VISIBLE_",
        "GPU_DEVICE_ORDINAL",
        "GPU_MAX_",
        "GPU_SINGLE_",
        "CUDA_VISIBLE_",
        "POCL_DEVICES",
        "POCL_EXTRA_",
        "LP_CL",
        "LD_LIBRARY_PATH",
        "LD_PRELOAD",
        "CONDA_PREFIX",
        "FLATPAK_ID",
        "SNAP_NAME",
        "NVIDIA_DRIVER_CAPABILITIES",
    };
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (text_starts(name, starts[i]))
            return true;
    return false;
}

struct variable *variables_note(struct variable *variables, size_t *count, const char *entry,
                                size_t length)
{
    const char *equals = memchr(entry, '=', length);
    if (!equals || !is_relevant_variable(entry))
        return NULL;
    struct variable noted = {0}, *place = variables;
    STORE_PART(noted.name, entry, (size_t)(equals - entry));
    STORE_PART(noted.value, equals + 1, length - (size_t)(equals + 1 - entry));
    while (place < variables + *count && strcmp(place->name, noted.name) != 0)
        place++;
    if (place == variables + MAX_VARIABLES)
        return NULL;
    *count += place == variables + *count;
    *place = noted;
    return place;
}

static struct gpu_facts *gpu_for(struct snapshot *snapshot, const struct device_facts *facts)
{
    for (size_t i = 0; i < snapshot->gpu_count; i++)
        if (device_is_gpu(snapshot, facts, &snapshot->gpus[i]))
            return &snapshot->gpus[i];
    if (snapshot->gpu_count == MAX_PCI_GPUS)
        return NULL;
    struct gpu_facts *gpu = &snapshot->gpus[snapshot->gpu_count++];
    gpu->pci.vendor_id = facts->device.vendor_id;
    STORE(gpu->gfx, facts->device.gfx);
    return gpu;
}

void snapshot_adopt_gpus(struct snapshot *snapshot)
{
    EACH_DEVICE (facts, snapshot) {
        struct gpu_facts *gpu = facts->device.type == DEVICE_GPU ? gpu_for(snapshot, facts) : NULL;
        if (!gpu)
            continue;
        gpu->integrated |= facts->device.integrated;
        if (!gpu->pci.address[0])
            STORE(gpu->pci.address, facts->device.pci_address);
        if (gpu->name[0] && !text_starts(gpu->name, "gfx"))
            continue;
        STORE(gpu->name, device_label(facts).text);
    }
    for (size_t i = 0; i < snapshot->gpu_count; i++) {
        struct gpu_facts *gpu = &snapshot->gpus[i];
        const char *vendor = chip_vendor(gpu->pci.vendor_id), *chip = chip_of(gpu)->name;
        if (!gpu->name[0] && !gpu->pci.device_id && vendor)
            snprintf(gpu->name, sizeof gpu->name, "%s %s", vendor, *chip ? chip : "GPU");
        else if (!gpu->name[0])
            snprintf(gpu->name, sizeof gpu->name, "%s %s [%04x:%04x]", vendor ? vendor : "Display",
                     *chip    ? chip
                     : vendor ? "GPU"
                              : "adapter",
                     gpu->pci.vendor_id, gpu->pci.device_id);
    }
}

void snapshot_identify_devices(struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->device_count; i++) {
        struct device *device = &snapshot->devices[i].device;
        device->driver = snapshot->platforms[snapshot->devices[i].platform].platform.driver;
        device_identify(device);
        if (!device->driver_version[0])
            device->amd_stack = AMD_STACK_NONE;
    }
}
