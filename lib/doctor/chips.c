#include "doctor/chips.h"

#include "base/sizes.h"

#include <string.h>

static const struct chip chips[] = {
    {"Tahiti", "gfx600", GENERATION_GCN_1, false, {{0x6780, 0x679f}}},
    {"Pitcairn", "gfx601", GENERATION_GCN_1, false, {{0x6800, 0x6819}}},
    {"Cape Verde", "gfx601", GENERATION_GCN_1, false, {{0x6820, 0x683f}}},
    {"Oland", "gfx602", GENERATION_GCN_1, false, {{0x6600, 0x6631}, {0x6660, 0x666f}}},
    {"Kaveri", "gfx700", GENERATION_GCN_2, true, {{0x1304, 0x131d}}},
    {"Hawaii", "gfx701", GENERATION_GCN_2, false, {{0x67a0, 0x67be}}},
    {"Kabini", "gfx703", GENERATION_GCN_2, true, {{0x9830, 0x985f}}},
    {"Bonaire", "gfx704", GENERATION_GCN_2, false, {{0x6640, 0x665f}}},
    {"Carrizo", "gfx801", GENERATION_GFX8, true, {{0x9870, 0x9877}}},
    {"Tonga", "gfx802", GENERATION_GFX8, false, {{0x6920, 0x693b}}},
    {"Topaz", "gfx802", GENERATION_GFX8, false, {{0x6900, 0x6907}}},
    {"Polaris", "gfx803", GENERATION_GFX8, false, {{0x67c0, 0x67ff}, {0x6fdf, 0x6fdf}}},
    {"Polaris", "gfx803", GENERATION_GFX8, false, {{0x6980, 0x699f}, {0x694c, 0x694f}}},
    {"Fiji", "gfx803", GENERATION_GFX8, false, {{0x7300, 0x730f}}},
    {"Stoney", "gfx810", GENERATION_GFX8, true, {{0x98e4, 0x98e4}}},
    {"Vega 10", "gfx900", GENERATION_VEGA, false, {{0x6860, 0x687f}}},
    {"Raven", "gfx902", GENERATION_VEGA, true, {{0x15d8, 0x15d8}, {0x15dd, 0x15dd}}},
    {"Vega 12", "gfx904", GENERATION_VEGA, false, {{0x69a0, 0x69af}}},
    {"Vega 20", "gfx906", GENERATION_VEGA, false, {{0x66a0, 0x66af}}},
    {"Renoir",
     "gfx90c",
     GENERATION_VEGA,
     true,
     {{0x1636, 0x1638}, {0x164c, 0x164c}, {0x15e7, 0x15e7}}},
    {"Navi 10", "gfx1010", GENERATION_RDNA, false, {{0x7310, 0x731f}}},
    {"Navi 12", "gfx1011", GENERATION_RDNA, false, {{0x7360, 0x7362}}},
    {"Navi 14", "gfx1012", GENERATION_RDNA, false, {{0x7340, 0x734f}}},
    {"Navi 21", "gfx1030", GENERATION_RDNA, false, {{0x73a0, 0x73bf}}},
    {"Navi 22", "gfx1031", GENERATION_RDNA, false, {{0x73c0, 0x73df}}},
    {"Navi 23", "gfx1032", GENERATION_RDNA, false, {{0x73e0, 0x73ff}}},
    {"Van Gogh", "gfx1033", GENERATION_RDNA, true, {{0x163f, 0x163f}}},
    {"Navi 24", "gfx1034", GENERATION_RDNA, false, {{0x7420, 0x743f}}},
    {"Rembrandt", "gfx1035", GENERATION_RDNA, true, {{0x164d, 0x164d}, {0x1681, 0x1681}}},
    {"Raphael", "gfx1036", GENERATION_RDNA, true, {{0x164e, 0x164e}}},
    {"Navi 31", "gfx1100", GENERATION_RDNA, false, {{0x7448, 0x745e}}},
    {"Navi 32", "gfx1101", GENERATION_RDNA, false, {{0x7460, 0x747e}}},
    {"Navi 33", "gfx1102", GENERATION_RDNA, false, {{0x7480, 0x7499}}},
    {"Phoenix",
     "gfx1103",
     GENERATION_RDNA,
     true,
     {{0x15bf, 0x15bf}, {0x15c8, 0x15c8}, {0x1900, 0x1901}}},
    {"Strix", "gfx1150", GENERATION_RDNA, true, {{0x150e, 0x150e}}},
};

static bool has_id(const struct chip *chip, uint32_t id)
{
    for (size_t i = 0; i < COUNT_OF(chip->ids); i++)
        if (id >= chip->ids[i].first && id <= chip->ids[i].last)
            return true;
    return false;
}

const struct chip *chip_of(const struct gpu_facts *gpu)
{
    static const struct chip unknown = {.name = "", .gfx = ""};
    uint32_t id = gpu->pci.device_id;
    for (size_t i = 0; i < COUNT_OF(chips) && gpu->pci.vendor_id == PCI_VENDOR_AMD; i++)
        if (id ? has_id(&chips[i], id) : strcmp(gpu->gfx, chips[i].gfx) == 0)
            return &chips[i];
    return &unknown;
}

bool chip_is_legacy_intel(const struct gpu_facts *gpu)
{
    /* The id's high byte, from Broadwell to Jasper Lake. */
    static const unsigned char families[] = {0x16, 0x22, 0x19, 0x5a, 0x31, 0x59,
                                             0x87, 0x3e, 0x9b, 0x8a, 0x45, 0x4e};
    return gpu->pci.vendor_id == PCI_VENDOR_INTEL &&
           memchr(families, (int)(gpu->pci.device_id >> 8), sizeof families);
}

bool chip_is_obsolete(const struct gpu_facts *gpu)
{
    uint32_t id = gpu->pci.device_id;
    if (gpu->pci.vendor_id == PCI_VENDOR_INTEL)
        return (id > 0 && id < 0x1000) || (id >= 0x2500 && id < 0x2f00);
    return strcmp(gpu->pci.kernel_driver, "radeon") == 0 &&
           chip_of(gpu)->generation == GENERATION_UNKNOWN;
}

bool chip_is_integrated(const struct gpu_facts *gpu)
{
    /* Intel's integrated GPUs are always device 2 of the first bus. */
    return gpu->integrated || chip_of(gpu)->integrated ||
           (gpu->pci.vendor_id == PCI_VENDOR_INTEL &&
            strcmp(gpu->pci.address, "0000:00:02.0") == 0);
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
