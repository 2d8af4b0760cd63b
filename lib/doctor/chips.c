#include "doctor/chips.h"

#include "doctor/text.h"

#include <string.h>

const struct chip *chip_of(const struct gpu_facts *gpu)
{
    if (gpu->pci.vendor_id != PCI_VENDOR_AMD)
        return amd_chip_with_id(0);
    return gpu->pci.device_id ? amd_chip_with_id(gpu->pci.device_id) : amd_chip_with_gfx(gpu->gfx);
}

bool chip_is_legacy_intel(const struct gpu_facts *gpu)
{
    /* The id's high byte, from Broadwell to Jasper Lake. */
    static const unsigned char families[] = {0x16, 0x22, 0x19, 0x5a, 0x31, 0x59,
                                             0x87, 0x3e, 0x9b, 0x8a, 0x45, 0x4e};
    return gpu->pci.vendor_id == PCI_VENDOR_INTEL &&
           (strcmp(gpu->gfx, INTEL_LEGACY) == 0 ||
            memchr(families, (int)(gpu->pci.device_id >> 8), sizeof families));
}

bool chip_is_obsolete(const struct gpu_facts *gpu)
{
    uint32_t id = gpu->pci.device_id;
    if (strcmp(gpu->gfx, INTEL_OBSOLETE) == 0 || strcmp(gpu->gfx, AMD_OBSOLETE) == 0)
        return true;
    if (gpu->pci.vendor_id == PCI_VENDOR_INTEL)
        return (id > 0 && id < 0x1000) || (id >= 0x2500 && id < 0x2f00);
    return strcmp(gpu->pci.kernel_driver, "radeon") == 0 && id &&
           chip_of(gpu)->generation == GENERATION_UNKNOWN;
}

bool chip_predates_rocm(const struct gpu_facts *gpu)
{
    enum generation generation = chip_of(gpu)->generation;
    return generation == GENERATION_GCN_1 || generation == GENERATION_GCN_2;
}

bool chip_is_integrated(const struct gpu_facts *gpu)
{
    /* Intel's integrated GPUs are always device 2 of the first bus. */
    return gpu->integrated || chip_of(gpu)->integrated ||
           (gpu->pci.vendor_id == PCI_VENDOR_INTEL &&
            strcmp(gpu->pci.address, "0000:00:02.0") == 0);
}

/* Early bounds: a release below one surely lacks the chip. */
static const struct arrival {
    const char *family; /* the start of a gfx target, or one of Intel's */
    const char *runtime, *mesa, *kernel;
    unsigned id; /* the high byte of Intel's */
} arrivals[] = {
    {"gfx103", "4.1", "", "5.9", 0},
    {"gfx110", "5.3", "", "5.19", 0},
    {"gfx115", "5.7", "23.3", "6.7", 0},
    {"gfx12", "6.2", "24.2", "6.11", 0},
    {INTEL_ALDER_LAKE_N, "22.20", "", "5.17", 0},
    {INTEL_ALCHEMIST, "22.10", "", "6.0", 0x56},
    {INTEL_METEOR_LAKE, "23.05", "", "6.5", 0x7d},
    {INTEL_XE2, "24.26", "", "6.11", 0x64},
    {INTEL_XE2, "24.26", "", "6.11", 0xe2},
};

static const struct arrival *arrival_of(const struct gpu_facts *gpu)
{
    bool intel = gpu->pci.vendor_id == PCI_VENDOR_INTEL;
    EACH_OF (arrival, arrival, arrivals, COUNT_OF(arrivals))
        if (text_starts(intel ? gpu->gfx : chip_of(gpu)->gfx, arrival->family) ||
            (intel && arrival->id && gpu->pci.device_id >> 8 == arrival->id))
            return arrival;
    return NULL;
}

const char *chip_first_kernel(const struct gpu_facts *gpu)
{
    return arrival_of(gpu) ? arrival_of(gpu)->kernel : "";
}

const char *chip_first_release(const struct gpu_facts *gpu, enum driver driver)
{
    const struct arrival *arrival = arrival_of(gpu);
    enum driver own = gpu->pci.vendor_id == PCI_VENDOR_INTEL ? DRIVER_INTEL : DRIVER_AMD_APP;
    if (arrival)
        return driver == own ? arrival->runtime : arrival->mesa;
    /* The runtime took up the xe kernel driver in 2024. */
    return driver == DRIVER_INTEL && strcmp(gpu->pci.kernel_driver, "xe") == 0 ? "24.05" : "";
}

const char *chip_vendor(uint32_t vendor_id)
{
    switch (vendor_id) {
    case PCI_VENDOR_AMD:
        return "AMD";
    case PCI_VENDOR_NVIDIA:
        return "NVIDIA";
    case PCI_VENDOR_INTEL:
        return "Intel";
    default:
        return NULL;
    }
}
