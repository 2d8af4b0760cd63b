#include "doctor/snapshot.h"

#include "base/text.h"
#include "doctor/facts.h"
#include "platform/causes.h"

#include <stdio.h>

void snapshot_note_line(struct snapshot *snapshot, const char *line)
{
    const struct known_cause *cause = known_cause_find(line);
    if (cause && !log_showing(snapshot, cause->fault)) {
        STORE(snapshot->log[snapshot->log_count].text, line);
        /* A line that was cut before its message would be kept again and again. */
        snapshot->log_count += text_shows(snapshot->log[snapshot->log_count].text, cause->fault);
    }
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
        if (!gpu->name[0])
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
