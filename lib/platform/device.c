#include "platform/device.h"

#include "base/cache.h"
#include "base/sizes.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>
#include <xxhash.h>

static const struct {
    const char *id, *platform_name, *library_name;
} drivers[] = {
    [DRIVER_OTHER] = {"other", NULL, NULL},
    [DRIVER_AMD_APP] = {"amd-app", "AMD Accelerated Parallel Processing", "libamdocl"},
    [DRIVER_CLOVER] = {"clover", "Clover", "libMesaOpenCL"},
    [DRIVER_RUSTICL] = {"rusticl", "rusticl", "libRusticlOpenCL"},
    [DRIVER_NVIDIA] = {"nvidia", "NVIDIA CUDA", "libnvidia-opencl"},
    [DRIVER_INTEL] = {"intel", "Intel(R)", "libigdrcl"},
    [DRIVER_POCL] = {"pocl", "Portable Computing Language", "libpocl"},
};

/* The chips' names in Mesa's and Orca's device names, for drivers that state no gfx target. */
static const struct {
    const char *gfx, *names;
    bool integrated;
} chips[] = {
    {"gfx600", "tahiti", false},
    {"gfx601", "pitcairn verde capeverde", false},
    {"gfx602", "oland hainan", false},
    {"gfx700", "kaveri spectre spooky", true},
    {"gfx701", "hawaii", false},
    {"gfx703", "kabini mullins kalindi", true},
    {"gfx704", "bonaire", false},
    {"gfx801", "carrizo", true},
    {"gfx802", "tonga iceland", false},
    {"gfx803", "fiji polaris10 polaris11 polaris12 vegam ellesmere baffin lexa", false},
    {"gfx810", "stoney", true},
    {"gfx900", "vega10", false},
    {"gfx902", "raven", true},
    {"gfx904", "vega12", false},
    {"gfx906", "vega20", false},
    {"gfx908", "arcturus mi100", false},
    {"gfx909", "raven2", true},
    {"gfx90a", "aldebaran mi200", false},
    {"gfx90c", "renoir", true},
    {"gfx1010", "navi10", false},
    {"gfx1011", "navi12", false},
    {"gfx1012", "navi14", false},
    {"gfx1030", "navi21 sienna_cichlid", false},
    {"gfx1031", "navi22 navy_flounder", false},
    {"gfx1032", "navi23 dimgrey_cavefish", false},
    {"gfx1033", "vangogh", true},
    {"gfx1034", "navi24 beige_goby", false},
    {"gfx1035", "rembrandt yellow_carp", true},
    {"gfx1036", "raphael_mendocino", true},
    {"gfx1100", "navi31", false},
    {"gfx1101", "navi32", false},
    {"gfx1102", "navi33", false},
    {"gfx1103", "phoenix phoenix2", true},
    {"gfx1150", "strix1", true},
    {"gfx1151", "strix_halo", true},
    {"gfx1152", "krackan1", true},
};

static const char *const variable_prefixes[] = {
    "ACO_",  "AMD_", "CLBLAST_", "CLOVER_",   "CL_CONFIG_", "CUDA_", "GALLIUM_",
    "GPU_",  "HSA_", "IGC_",     "INTEL_",    "LP_",        "MESA_", "NEO",
    "POCL_", "ROC_", "ROCR_",    "OCLGRIND_", "RUSTICL_",   "ZE_",
};

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

const char *driver_id(enum driver driver)
{
    return drivers[driver].id;
}

const char *amd_stack_name(enum amd_stack stack)
{
    static const char *const names[] = {"", "ROCm", "PAL", "Orca"};
    return names[stack];
}

enum driver driver_from_platform(const char *name)
{
    for (size_t i = 1; i < COUNT_OF(drivers); i++)
        if (starts_with(name, drivers[i].platform_name))
            return (enum driver)i;
    return DRIVER_OTHER;
}

enum driver driver_from_library(const char *library)
{
    const char *slash = strrchr(library, '/');
    const char *name = slash ? slash + 1 : library;
    for (size_t i = 1; i < COUNT_OF(drivers); i++)
        if (starts_with(name, drivers[i].library_name))
            return (enum driver)i;
    return starts_with(name, "libintelocl") ? DRIVER_INTEL : DRIVER_OTHER;
}

static bool list_has_word(const char *list, const char *word, size_t length)
{
    while (*list) {
        size_t listed = strcspn(list, " ");
        if (listed == length && strncasecmp(list, word, length) == 0)
            return true;
        list += listed + (list[listed] == ' ');
    }
    return false;
}

static void find_gfx(struct device *device)
{
    const char *stated = strcasestr(device->name, "gfx");
    int digits = stated ? (int)strspn(stated + 3, "0123456789abcdef") : 0;
    if (digits >= 3) {
        snprintf(device->gfx, sizeof device->gfx, "gfx%.*s", digits, stated + 3);
        return;
    }
    for (const char *word = device->name; *word;) {
        size_t length = strcspn(word, " (),/");
        for (size_t i = 0; i < COUNT_OF(chips); i++)
            if (list_has_word(chips[i].names, word, length))
                snprintf(device->gfx, sizeof device->gfx, "%s", chips[i].gfx);
        word += length ? length : 1;
    }
}

void device_identify(struct device *device)
{
    /* Mesa can be told to call its software rasteriser a GPU. */
    if (starts_with(device->name, "llvmpipe"))
        device->type = DEVICE_CPU;
    if (device->driver == DRIVER_AMD_APP)
        device->amd_stack = strstr(device->driver_version, "(HSA")   ? AMD_STACK_ROCM
                            : strstr(device->driver_version, "(PAL") ? AMD_STACK_PAL
                                                                     : AMD_STACK_ORCA;
    bool serves_amd = device->driver == DRIVER_AMD_APP || device->driver == DRIVER_CLOVER ||
                      device->driver == DRIVER_RUSTICL;
    if (serves_amd && device->type == DEVICE_GPU)
        find_gfx(device);
    for (size_t i = 0; i < COUNT_OF(chips); i++)
        if (chips[i].integrated && strcmp(chips[i].gfx, device->gfx) == 0)
            device->integrated = true;
}

bool driver_owns_variable(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(variable_prefixes); i++)
        if (starts_with(name, variable_prefixes[i]))
            return true;
    return false;
}

void driver_variables_cache_key(struct bytes *key)
{
    uint64_t sum = 0; /* a sum, because their order means nothing */
    for (char **entry = environ; entry && *entry; entry++)
        if (driver_owns_variable(*entry))
            sum += XXH3_64bits(*entry, strlen(*entry));
    bytes_printf(key, "variables %" PRIx64 "\n", sum);
}

void device_cache_key(const struct device *device, struct bytes *key)
{
    cache_key_add_file(key, device->library);
    bytes_printf(key, "%" PRIx64 " %" PRIu32 " %" PRIu32 "\n%s\n%s\n%s\n%s\n%s\n",
                 device->files_hash, device->platform_index, device->index, device->platform_name,
                 device->name, device->pci_address, device->version, device->driver_version);
    driver_variables_cache_key(key);
}
