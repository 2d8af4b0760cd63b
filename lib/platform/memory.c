#include "platform/memory.h"

#include "base/file.h"
#include "base/path.h"
#include "base/sizes.h"

#include <limits.h>

/* radeonsi's cache of buffers holds up to this part of VRAM and GTT together. */
#define MESA_CACHE_SHARE 8

/* SIZE_MAX if unknown. MemAvailable leaves out the pages that the kernel pools for GPUs. */
static size_t host_available(void)
{
    struct path meminfo = path_of("%s/proc/meminfo", pci_root());
    size_t available = file_number(meminfo.text, "MemAvailable:", SIZE_MAX);
    return available == SIZE_MAX ? SIZE_MAX
                                 : (available + file_number(meminfo.text, "GPUReclaim:", 0)) * KIB;
}

static bool read_counters(const struct device *device, struct pci_memory *counters)
{
    return device->pci_address[0] && pci_read_memory(pci_root(), device->pci_address, counters);
}

/* On an APU, Mesa lets each buffer lie in the carve-out or in GTT. AMD's drivers use one of the
 * two, and report its size. */
static size_t free_by_counters(const struct device *device, const struct pci_memory *counters)
{
    size_t vram = size_less(counters->vram_total, counters->vram_used);
    if (!device->integrated)
        return vram;
    size_t gtt = size_min(size_less(counters->gtt_total, counters->gtt_used), host_available());
    if (driver_is_mesa(device->driver))
        return vram + gtt;
    return device->global_memory > counters->vram_total ? gtt : vram;
}

size_t memory_free_now(const struct device *device)
{
    struct pci_memory counters;
    if (read_counters(device, &counters))
        return size_max(free_by_counters(device, &counters), 1);
    /* Other makers' integrated GPUs have no carve-out to speak of. */
    if (device->integrated && device->vendor_id != PCI_VENDOR_AMD)
        return size_max(size_min(device->global_memory, host_available()), 1);
    return device->free_memory;
}

size_t memory_kept_by_driver(const struct device *device)
{
    struct pci_memory counters;
    if (!driver_is_mesa(device->driver) || !read_counters(device, &counters))
        return 0;
    return (counters.vram_total + counters.gtt_total) / MESA_CACHE_SHARE;
}

/* Of an APU's two kinds of memory, Rusticl from 24.1 to 26.0 reports the carve-out, older versions
 * and Clover the larger, and newer ones the sum. */
void memory_complete(struct device *device)
{
    struct pci_memory counters;
    if (device->integrated && driver_is_mesa(device->driver) && read_counters(device, &counters))
        device->unreported_memory =
            size_less(counters.vram_total + counters.gtt_total, device->global_memory);
    device->free_memory = memory_free_now(device);
}
