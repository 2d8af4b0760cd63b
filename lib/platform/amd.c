#include "platform/amd.h"

#include "base/sizes.h"
#include "base/text.h"

#include <string.h>

static const struct chip chips[] = {
    {"Tahiti", "gfx600", "tahiti", GENERATION_GCN_1, false, {{0x6780, 0x679f}}},
    {"Pitcairn", "gfx601", "pitcairn", GENERATION_GCN_1, false, {{0x6800, 0x6819}}},
    {"Cape Verde", "gfx601", "verde capeverde", GENERATION_GCN_1, false, {{0x6820, 0x683f}}},
    {"Oland",
     "gfx602",
     "oland hainan",
     GENERATION_GCN_1,
     false,
     {{0x6600, 0x6631}, {0x6660, 0x666f}}},
    {"Kaveri", "gfx700", "kaveri spectre spooky", GENERATION_GCN_2, true, {{0x1304, 0x131d}}},
    {"Hawaii", "gfx701", "hawaii", GENERATION_GCN_2, false, {{0x67a0, 0x67be}}},
    {"Kabini", "gfx703", "kabini mullins kalindi", GENERATION_GCN_2, true, {{0x9830, 0x985f}}},
    {"Bonaire", "gfx704", "bonaire", GENERATION_GCN_2, false, {{0x6640, 0x665f}}},
    {"Carrizo", "gfx801", "carrizo", GENERATION_GFX8, true, {{0x9870, 0x9877}}},
    {"Tonga", "gfx802", "tonga", GENERATION_GFX8, false, {{0x6920, 0x693b}}},
    {"Topaz", "gfx802", "iceland", GENERATION_GFX8, false, {{0x6900, 0x6907}}},
    {"Polaris",
     "gfx803",
     "polaris10 polaris11 ellesmere baffin",
     GENERATION_GFX8,
     false,
     {{0x67c0, 0x67ff}, {0x6fdf, 0x6fdf}}},
    {"Polaris",
     "gfx803",
     "polaris12 vegam lexa",
     GENERATION_GFX8,
     false,
     {{0x6980, 0x699f}, {0x694c, 0x694f}}},
    {"Fiji", "gfx803", "fiji", GENERATION_GFX8, false, {{0x7300, 0x730f}}},
    {"Stoney", "gfx810", "stoney", GENERATION_GFX8, true, {{0x98e4, 0x98e4}}},
    {"Vega 10", "gfx900", "vega10", GENERATION_VEGA, false, {{0x6860, 0x687f}}},
    {"Raven", "gfx902", "raven", GENERATION_VEGA, true, {{0x15d8, 0x15d8}, {0x15dd, 0x15dd}}},
    {"Vega 12", "gfx904", "vega12", GENERATION_VEGA, false, {{0x69a0, 0x69af}}},
    {"Vega 20", "gfx906", "vega20", GENERATION_VEGA, false, {{0x66a0, 0x66af}}},
    {"Arcturus", "gfx908", "arcturus mi100", GENERATION_VEGA, false, {{0x7388, 0x7390}}},
    {"Raven 2", "gfx909", "raven2", GENERATION_VEGA, true, {{0}}},
    {"Aldebaran", "gfx90a", "aldebaran mi200", GENERATION_VEGA, false, {{0x7408, 0x7410}}},
    {"Renoir",
     "gfx90c",
     "renoir",
     GENERATION_VEGA,
     true,
     {{0x1636, 0x1638}, {0x164c, 0x164c}, {0x15e7, 0x15e7}}},
    {"Aqua Vanjaram", "gfx942", "", GENERATION_VEGA, false, {{0x74a0, 0x74bd}}},
    {"Aqua Vanjaram", "gfx950", "", GENERATION_VEGA, false, {{0x75a0, 0x75a8}}},
    {"Aqua Vanjaram", "gfx940", "", GENERATION_VEGA, false, {{0}}}, /* Mesa's name for both */
    {"Navi 10", "gfx1010", "navi10", GENERATION_RDNA, false, {{0x7310, 0x731f}}},
    {"Navi 12", "gfx1011", "navi12", GENERATION_RDNA, false, {{0x7360, 0x7362}}},
    {"Navi 14", "gfx1012", "navi14", GENERATION_RDNA, false, {{0x7340, 0x734f}}},
    {"Cyan Skillfish",
     "gfx1013",
     "",
     GENERATION_RDNA,
     true,
     {{0x13db, 0x13db}, {0x13f9, 0x13fe}, {0x143f, 0x143f}}},
    {"Navi 21", "gfx1030", "navi21 sienna_cichlid", GENERATION_RDNA, false, {{0x73a0, 0x73bf}}},
    {"Navi 22", "gfx1031", "navi22 navy_flounder", GENERATION_RDNA, false, {{0x73c0, 0x73df}}},
    {"Navi 23",
     "gfx1032",
     "navi23 dimgrey_cavefish",
     GENERATION_RDNA,
     false,
     {{0x73e0, 0x73ef}, {0x73ff, 0x73ff}}},
    {"Van Gogh", "gfx1033", "vangogh", GENERATION_RDNA, true, {{0x163f, 0x163f}, {0x1435, 0x1435}}},
    {"Navi 24", "gfx1034", "navi24 beige_goby", GENERATION_RDNA, false, {{0x7420, 0x743f}}},
    {"Rembrandt",
     "gfx1035",
     "rembrandt yellow_carp",
     GENERATION_RDNA,
     true,
     {{0x164d, 0x164d}, {0x1681, 0x1681}}},
    {"Raphael", "gfx1036", "raphael_mendocino", GENERATION_RDNA, true, {{0x164e, 0x164e}}},
    {"Mendocino", "gfx1036", "", GENERATION_RDNA, true, {{0x1506, 0x1506}}},
    {"Granite Ridge", "gfx1036", "", GENERATION_RDNA, true, {{0x13c0, 0x13c0}}},
    {"Mendocino", "gfx1037", "", GENERATION_RDNA, true, {{0}}}, /* to older kernels */
    {"Navi 31", "gfx1100", "navi31", GENERATION_RDNA, false, {{0x7448, 0x745e}}},
    {"Navi 32", "gfx1101", "navi32", GENERATION_RDNA, false, {{0x7460, 0x747e}}},
    {"Navi 33", "gfx1102", "navi33", GENERATION_RDNA, false, {{0x7480, 0x749f}, {0x73f0, 0x73f0}}},
    {"Phoenix",
     "gfx1103",
     "phoenix phoenix2",
     GENERATION_RDNA,
     true,
     {{0x15bf, 0x15bf}, {0x15c8, 0x15c8}, {0x164f, 0x164f}, {0x1900, 0x1901}}},
    {"Strix", "gfx1150", "strix1", GENERATION_RDNA, true, {{0x150e, 0x150e}}},
    {"Strix Halo", "gfx1151", "strix_halo", GENERATION_RDNA, true, {{0x1586, 0x1586}}},
    {"Krackan", "gfx1152", "krackan1", GENERATION_RDNA, true, {{0x1114, 0x1114}}},
    {"Krackan 2", "gfx1153", "", GENERATION_RDNA, true, {{0x1902, 0x1902}}},
    {"GFX1156", "gfx1156", "", GENERATION_RDNA, true, {{0}}},
    {"GFX1170", "gfx1170", "", GENERATION_RDNA, true, {{0}}},
    {"GFX1171", "gfx1171", "", GENERATION_RDNA, true, {{0}}},
    {"Navi 44", "gfx1200", "", GENERATION_RDNA, false, {{0x7590, 0x7590}}},
    {"Navi 48", "gfx1201", "", GENERATION_RDNA, false, {{0x7550, 0x7551}}},
};

static const struct chip unknown = {.name = "", .gfx = "", .aliases = ""};

static bool has_id(const struct chip *chip, uint32_t id)
{
    for (size_t i = 0; i < COUNT_OF(chip->ids); i++)
        if (id >= chip->ids[i].first && id <= chip->ids[i].last)
            return true;
    return false;
}

const struct chip *amd_chip_with_id(uint32_t pci_device_id)
{
    for (size_t i = 0; i < COUNT_OF(chips) && pci_device_id; i++)
        if (has_id(&chips[i], pci_device_id))
            return &chips[i];
    return &unknown;
}

const struct chip *amd_chip_with_gfx(const char *gfx)
{
    for (size_t i = 0; i < COUNT_OF(chips); i++)
        if (strcmp(chips[i].gfx, gfx) == 0)
            return &chips[i];
    return &unknown;
}

const struct chip *amd_chip_with_alias(const char *word, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(chips); i++)
        if (text_find_word(chips[i].aliases, word, length) >= 0)
            return &chips[i];
    return &unknown;
}
