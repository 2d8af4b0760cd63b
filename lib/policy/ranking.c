#include "policy/ranking.h"

#include <string.h>

/* A usual job, as `clinfer bench` has it. */
#define PROMPT_TOKENS 512
#define ANSWER_TOKENS 128
/* A GPU that is about as fast leaves the CPU free for other work. */
#define CLEAR_LEAD 1.25

int ranking_of_driver(enum driver driver)
{
    switch (driver) {
    case DRIVER_AMD_APP:
    case DRIVER_NVIDIA:
    case DRIVER_INTEL:
        return 0;
    case DRIVER_RUSTICL:
        return 1;
    case DRIVER_CLOVER:
        return 3;
    default:
        return 2;
    }
}

static bool decides(int difference, const char *rule, int *order, const char **why)
{
    *order = difference;
    *why = rule;
    return difference != 0;
}

int ranking_compare(const struct device *a, const struct device *b, const char **why)
{
    int order;
    if (decides((b->type == DEVICE_GPU) - (a->type == DEVICE_GPU), "a GPU ranks higher", &order,
                why) ||
        decides(a->integrated - b->integrated, "a discrete GPU ranks above an integrated one",
                &order, why) ||
        decides(a->type == DEVICE_CPU ? (b->driver == DRIVER_POCL) - (a->driver == DRIVER_POCL) : 0,
                "on a CPU, PoCL ranks higher", &order, why) ||
        decides(ranking_of_driver(a->driver) - ranking_of_driver(b->driver),
                "the vendor's driver ranks above Rusticl, and Rusticl above Clover", &order, why) ||
        decides((a->amd_stack == AMD_STACK_ORCA) - (b->amd_stack == AMD_STACK_ORCA),
                "ROCm and PAL rank above Orca", &order, why) ||
        decides((device_memory(a) < device_memory(b)) - (device_memory(a) > device_memory(b)),
                "another device has more memory", &order, why))
        return order;
    /* By address, because the order of platforms changes from run to run. */
    *why = "an equal device comes first";
    return strcmp(a->pci_address, b->pci_address);
}

static double job_seconds(const struct speed *speed)
{
    return PROMPT_TOKENS * speed->prefill + ANSWER_TOKENS * speed->decoding;
}

double ranking_cpu_lead(const struct speeds *speeds)
{
    double device = job_seconds(&speeds->device), cpu = job_seconds(&speeds->cpu);
    return cpu > 0 && device > cpu * CLEAR_LEAD ? device / cpu : 0;
}

static bool is_same_model(const struct device *a, const struct device *b)
{
    return a->type == DEVICE_GPU && b->type == DEVICE_GPU &&
           (a->gfx[0] ? strcmp(a->gfx, b->gfx) == 0 : strcmp(a->name, b->name) == 0);
}

/* How many cards of its model its platform lists before it. */
static size_t place_among_twins(const struct inventory *inventory, const struct device *device)
{
    size_t place = 0;
    for (size_t before = 1; before <= device->index; before++)
        if (before <= (size_t)(device - inventory->devices))
            place += is_same_model(device - before, device);
    return place;
}

bool ranking_is_same_card(const struct inventory *inventory, const struct device *a,
                          const struct device *b)
{
    if (device_is_same_platform(a, b) || (a->pci_address[0] && b->pci_address[0]))
        return device_is_same_card(a, b);
    return is_same_model(a, b) &&
           place_among_twins(inventory, a) == place_among_twins(inventory, b);
}
