#include "platform/device.h"

#include "base/cache.h"
#include "base/sizes.h"
#include "base/text.h"
#include "platform/amd.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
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

static const char *const variable_prefixes[] = {
    "ACO_",  "AMD_", "CLBLAST_", "CLOVER_",   "CL_CONFIG_", "CUDA_", "GALLIUM_",
    "GPU_",  "HSA_", "IGC_",     "INTEL_",    "LP_",        "MESA_", "NEO",
    "POCL_", "ROC_", "ROCR_",    "OCLGRIND_", "RUSTICL_",   "ZE_",
};

const char *driver_id(enum driver driver)
{
    return drivers[driver].id;
}

bool driver_is_mesa(enum driver driver)
{
    return driver == DRIVER_CLOVER || driver == DRIVER_RUSTICL;
}

const char *amd_stack_name(enum amd_stack stack)
{
    static const char *const names[] = {"", "ROCm", "PAL", "Orca"};
    return names[stack];
}

enum driver driver_from_platform(const char *name)
{
    for (size_t i = 1; i < COUNT_OF(drivers); i++)
        if (text_starts(name, drivers[i].platform_name))
            return (enum driver)i;
    return DRIVER_OTHER;
}

enum driver driver_from_library(const char *library)
{
    const char *name = text_file_name(library);
    for (size_t i = 1; i < COUNT_OF(drivers); i++)
        if (text_starts(name, drivers[i].library_name))
            return (enum driver)i;
    return text_starts(name, "libintelocl") ? DRIVER_INTEL : DRIVER_OTHER;
}

static void find_gfx(struct device *device)
{
    const char *stated = ascii_strcasestr(device->name, "gfx");
    int digits = stated ? (int)strspn(stated + 3, "0123456789abcdef") : 0;
    if (digits >= 3) {
        snprintf(device->gfx, sizeof device->gfx, "gfx%.*s", digits, stated + 3);
        return;
    }
    for (const char *word = device->name; *word;) {
        size_t length = strcspn(word, " (),/");
        const char *gfx = amd_chip_with_alias(word, length)->gfx;
        if (gfx[0])
            STORE(device->gfx, gfx);
        word += length ? length : 1;
    }
}

/* ROCm names a device after whatever chip HSA_OVERRIDE_GFX_VERSION tells it to. */
static void see_through_override(struct device *device)
{
    const char *real = amd_chip_with_id(device->pci_id)->gfx;
    device->override_gfx[0] = '\0';
    if (!real[0] || strcmp(real, device->gfx) == 0)
        return;
    STORE(device->override_gfx, device->gfx);
    STORE(device->gfx, real);
}

void device_identify(struct device *device)
{
    /* Mesa can be told to call its software rasteriser a GPU. */
    if (text_starts(device->name, "llvmpipe"))
        device->type = DEVICE_CPU;
    if (device->driver == DRIVER_AMD_APP)
        device->amd_stack = strstr(device->driver_version, "(HSA")   ? AMD_STACK_ROCM
                            : strstr(device->driver_version, "(PAL") ? AMD_STACK_PAL
                                                                     : AMD_STACK_ORCA;
    bool serves_amd = device->driver == DRIVER_AMD_APP || driver_is_mesa(device->driver);
    if (serves_amd && device->type == DEVICE_GPU)
        find_gfx(device);
    if (device->amd_stack == AMD_STACK_ROCM)
        see_through_override(device);
    device->integrated |= amd_chip_with_gfx(device->gfx)->integrated;
}

bool device_is_same_platform(const struct device *a, const struct device *b)
{
    return strcmp(a->library, b->library) == 0 && a->platform_index == b->platform_index;
}

/* The partitions of one card, which one platform lists, may share an address but no memory. */
bool device_is_same_card(const struct device *a, const struct device *b)
{
    if (device_is_same_platform(a, b))
        return a->index == b->index;
    return a->pci_address[0] && strcmp(a->pci_address, b->pci_address) == 0;
}

bool driver_owns_variable(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(variable_prefixes); i++)
        if (text_starts(name, variable_prefixes[i]))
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
