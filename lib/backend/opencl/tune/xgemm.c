#include "backend/opencl/tune/xgemm.h"

#include "base/sizes.h"

#include <string.h>

#define MAX_TILE 128
/* More sums than this in one work-item leave no registers for the rest. */
#define MAX_SUMS 128

/* The figures are those that CLBlast 1.6.3's database (xgemm_32.hpp) has for each architecture.
 * The first match counts, so a family's row follows its members'. */
const struct xgemm_set xgemm_sets[] = {
    {"gfx803", {0, 1, 32, 2, 8, 8, 64, 16, 16, 64, 1, 1, 0, 0, 4, 4}}, /* Ellesmere's */
    {"gfx902", {0, 1, 32, 2, 8, 8, 64, 8, 8, 64, 0, 0, 0, 0, 4, 4}},
    {"gfx906", {0, 1, 32, 2, 16, 16, 64, 16, 16, 64, 1, 1, 0, 0, 4, 4}},
    {"gfx90c", {0, 1, 16, 2, 32, 16, 128, 8, 8, 128, 1, 1, 0, 1, 2, 2}},
    {"gfx90", {0, 1, 32, 2, 16, 16, 64, 16, 16, 64, 1, 1, 0, 0, 2, 4}},  /* gfx900's */
    {"gfx101", {0, 1, 32, 2, 16, 16, 64, 16, 16, 64, 0, 0, 0, 0, 4, 4}}, /* gfx1010's */
    {"gfx1031", {0, 1, 32, 2, 8, 8, 128, 32, 16, 128, 1, 1, 1, 1, 4, 4}},
    {"gfx1032", {0, 1, 32, 2, 8, 8, 128, 32, 16, 128, 1, 1, 1, 1, 4, 4}},
    {"gfx1034", {0, 1, 32, 2, 16, 16, 128, 16, 8, 64, 1, 1, 1, 0, 4, 1}},
    {"gfx1035", {0, 1, 16, 2, 8, 16, 32, 32, 8, 128, 1, 1, 0, 0, 2, 1}},
    {"gfx103", {0, 1, 32, 2, 16, 16, 64, 8, 8, 64, 1, 1, 0, 0, 4, 4}}, /* gfx1030's */
    {"gfx1100", {0, 1, 32, 2, 16, 16, 64, 8, 8, 32, 0, 1, 1, 0, 4, 4}},
    {"gfx1103", {0, 1, 32, 2, 8, 8, 128, 8, 16, 128, 1, 1, 1, 0, 1, 8}},
    {"gfx11", {0, 1, 32, 2, 16, 16, 64, 32, 8, 128, 0, 1, 1, 0, 1, 2}}, /* gfx1101's, gfx1102's */
};

const size_t xgemm_set_count = COUNT_OF(xgemm_sets);

/* CLBlast takes an AMD device's exact name for its architecture, and only from AMD's driver. */
static bool clblast_knows(const struct device *device)
{
    static const char *const names[] = {"Ellesmere", "Fiji", "gfx803", "gfx900"};
    for (size_t index = 0; index < COUNT_OF(names); index++) {
        if (strcmp(device->name, names[index]) == 0)
            return device->driver == DRIVER_AMD_APP;
    }
    return false;
}

void xgemm_default(const struct device *device, uint32_t numbers[static XGEMM_PARAMETERS])
{
    for (size_t index = 0; index < xgemm_set_count && !clblast_knows(device); index++) {
        const struct xgemm_set *set = &xgemm_sets[index];
        if (strncmp(device->gfx, set->gfx, strlen(set->gfx)) == 0) {
            memcpy(numbers, set->numbers, sizeof set->numbers);
            return;
        }
    }
}

bool xgemm_is_flag(size_t parameter)
{
    return parameter >= XGEMM_SA && parameter <= XGEMM_STRN;
}

static bool is_in_range(size_t parameter, uint32_t value)
{
    if (parameter == XGEMM_GEMMK || parameter == XGEMM_KREG)
        return value == (parameter == XGEMM_KREG);
    if (xgemm_is_flag(parameter))
        return value <= 1;
    return is_power_of_two_up_to(value, parameter >= XGEMM_VWM ? 8 : MAX_TILE);
}

/* `loaders` work-items copy a side of the tile, and `computers` multiply it. */
static bool side_is_valid(const uint32_t *numbers, uint32_t tile, uint32_t loaders,
                          uint32_t computers, uint32_t vector)
{
    uint32_t group = numbers[XGEMM_MDIMC] * numbers[XGEMM_NDIMC];
    return tile % (computers * vector) == 0 && tile % (loaders * vector) == 0 &&
           group % loaders == 0 && numbers[XGEMM_KWG] % (group / loaders) == 0;
}

bool xgemm_is_valid(const uint32_t numbers[static XGEMM_PARAMETERS])
{
    for (size_t parameter = 0; parameter < XGEMM_PARAMETERS; parameter++) {
        if (!is_in_range(parameter, numbers[parameter]))
            return false;
    }
    uint32_t m = numbers[XGEMM_MWG], n = numbers[XGEMM_NWG], k = numbers[XGEMM_KWG];
    uint32_t group = numbers[XGEMM_MDIMC] * numbers[XGEMM_NDIMC];
    size_t local = sizeof(float) * k * (numbers[XGEMM_SA] * m + numbers[XGEMM_SB] * n);
    return group <= MAX_GROUP && local <= LOCAL_MEMORY && m * n <= MAX_SUMS * group &&
           k % numbers[XGEMM_KWI] == 0 &&
           side_is_valid(numbers, m, numbers[XGEMM_MDIMA], numbers[XGEMM_MDIMC],
                         numbers[XGEMM_VWM]) &&
           side_is_valid(numbers, n, numbers[XGEMM_NDIMB], numbers[XGEMM_NDIMC],
                         numbers[XGEMM_VWN]);
}
