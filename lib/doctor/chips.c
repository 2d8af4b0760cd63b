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

bool chip_is_integrated(const struct gpu_facts *gpu)
{
    /* Intel's integrated GPUs are always device 2 of the first bus. */
    return gpu->integrated || chip_of(gpu)->integrated ||
           (gpu->pci.vendor_id == PCI_VENDOR_INTEL &&
            strcmp(gpu->pci.address, "0000:00:02.0") == 0);
}

const char *chip_first_release(const struct gpu_facts *gpu, enum driver driver)
{
    /* Early bounds: a release below one surely lacks the chip. */
    static const struct {
        const char *gfx, *rocm, *mesa;
    } amd[] = {
        {"gfx103", "4.1", ""},
        {"gfx110", "5.3", ""},
        {"gfx115", "5.7", "23.3"},
        {"gfx12", "6.2", "24.2"},
    };
    static const struct {
        const char *family, *release;
        unsigned char id; /* the high byte */
    } intel[] = {
        {INTEL_ALCHEMIST, "22.10", 0x56},
        {INTEL_METEOR_LAKE, "23.05", 0x7d},
        {INTEL_XE2, "24.26", 0x64},
        {INTEL_XE2, "24.26", 0xe2},
    };
    for (size_t i = 0; i < COUNT_OF(amd); i++)
        if (text_starts(chip_of(gpu)->gfx, amd[i].gfx))
            return driver == DRIVER_AMD_APP ? amd[i].rocm : amd[i].mesa;
    for (size_t i = 0; i < COUNT_OF(intel) && driver == DRIVER_INTEL; i++)
        if (gpu->pci.vendor_id == PCI_VENDOR_INTEL &&
            (gpu->pci.device_id >> 8 == intel[i].id || strcmp(gpu->gfx, intel[i].family) == 0))
            return intel[i].release;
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
