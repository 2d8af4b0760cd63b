/* A paste may list the devices several times: as root and not, or by clinfo and by a program. The
 * best view becomes the snapshot's, and a worse one is the symptom. */
#include "doctor/paste/readers.h"

#include <string.h>

struct platform_facts *listing_add_platform(struct listing *listing, const char *name)
{
    listing->too_many |= listing->platform_count == MAX_PLATFORMS;
    if (listing->too_many)
        return NULL;
    struct platform_facts *facts = &listing->platforms[listing->platform_count++];
    *facts =
        (struct platform_facts){.platform.driver = driver_from_platform(name), .cut_off = true};
    STORE(facts->platform.name, name);
    listing->begun = true;
    return facts;
}

struct device_facts *listing_add_device(struct listing *listing, struct platform_facts *platform)
{
    listing->too_many |= listing->device_count == MAX_DEVICES;
    if (!platform || listing->too_many)
        return NULL;
    struct device_facts *facts = &listing->devices[listing->device_count++];
    /* It has fp16 until a list of extensions says otherwise. */
    *facts =
        (struct device_facts){.platform = (uint32_t)(platform - listing->platforms),
                              .device = {.driver = platform->platform.driver, .has_fp16 = true}};
    STORE(facts->device.platform_name, platform->platform.name);
    platform->cut_off = false;
    return facts;
}

/* From the names, for output that states neither type nor vendor. */
static void guess_kind(struct device *device)
{
    const char *name = device->name;
    bool is_cpu = (device->driver == DRIVER_POCL && !strstr(name, "NVIDIA")) ||
                  text_matches(name, "llvmpipe|CPU|Processor|Core(TM)|Xeon&!HD Graphics|Iris") ||
                  (device->driver == DRIVER_INTEL && !strstr(device->platform_name, "Graphics") &&
                   !text_matches(name, "Graphics|Arc"));
    if (device->type == DEVICE_OTHER && device->driver != DRIVER_OTHER && !strstr(name, "FPGA"))
        device->type = is_cpu ? DEVICE_CPU : DEVICE_GPU;
    if (!device->vendor_id)
        device->vendor_id =
            device->driver == DRIVER_NVIDIA || strstr(name, "NV") ? PCI_VENDOR_NVIDIA
            : strstr(name, "Intel")                               ? PCI_VENDOR_INTEL
            : device->driver == DRIVER_AMD_APP || text_matches(name, "AMD|Radeon") ? PCI_VENDOR_AMD
                                                                                   : 0;
    device->integrated &= device->type == DEVICE_GPU;
}

static size_t count_gpus(const struct listing *listing)
{
    size_t count = 0;
    EACH_DEVICE (facts, listing)
        count += facts->device.type == DEVICE_GPU;
    return count;
}

static bool is_cut_off(const struct listing *listing)
{
    EACH_PLATFORM (platform, listing)
        if (platform->cut_off)
            return true;
    return false;
}

static int fullness(const struct listing *listing)
{
    return listing->source == SOURCE_CLINFO ? 2 : listing->source == SOURCE_CLINFO_LIST;
}

static bool is_better(const struct listing *listing, const struct listing *best)
{
    size_t gpus = count_gpus(listing), most = count_gpus(best);
    if (!best->begun || (gpus == 0) != (most == 0))
        return !best->begun || gpus > 0;
    if (fullness(listing) != fullness(best))
        return fullness(listing) > fullness(best);
    return gpus != most ? gpus > most : listing->platform_count > best->platform_count;
}

void listing_close(struct paste *paste, struct listing *listing)
{
    bool *clues = paste->snapshot->clues;
    paste->too_many |= listing->too_many && listing->source != SOURCE_TEXT;
    for (size_t i = 0; i < listing->device_count; i++)
        guess_kind(&listing->devices[i].device);
    size_t gpus = count_gpus(listing);
    if (listing->begun && !gpus && !is_cut_off(listing)) {
        paste->has_empty_listing = true;
        clues[CLUE_NO_PLATFORM] |= listing->platform_count == 0;
        clues[CLUE_FAILS_AS_ROOT] |= listing->by_root;
    }
    paste->user_sees_gpu |= gpus && !listing->by_root;
    paste->tool_lists_gpu |= gpus && listing->source == SOURCE_TEXT;
    if (listing->begun && is_better(listing, &paste->best)) {
        struct listing *best = &paste->best;
        memcpy(best, listing, offsetof(struct listing, platforms));
        memcpy(best->platforms, listing->platforms, best->platform_count * sizeof *best->platforms);
        memcpy(best->devices, listing->devices, best->device_count * sizeof *best->devices);
    }
    memset(listing, 0, offsetof(struct listing, platforms));
}

/* The compiler's log goes to stderr, so it may stand anywhere in the text. */
static void attach_build_log(const struct snapshot *snapshot, struct device_facts *facts)
{
    static const struct {
        enum driver driver;
        const char *fault;
    } causes[] = {
        {DRIVER_CLOVER, "clover-missing-bitcode"}, {DRIVER_CLOVER, "clover-header-error"},
        {DRIVER_RUSTICL, "clang-headers-missing"}, {DRIVER_AMD_APP, "clang-headers-missing"},
        {DRIVER_POCL, "pocl-unknown-cpu"},
    };
    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        const char *line = log_showing(snapshot, causes[i].fault);
        if (!line || causes[i].driver != facts->device.driver ||
            (facts->tested && !device_failed(facts)) ||
            (!facts->tested && causes[i].driver != DRIVER_CLOVER &&
             sole_driver(snapshot) != causes[i].driver))
            continue;
        facts->tested = true;
        facts->test.stage = SELFTEST_BUILD;
        facts->test.outcome = SELFTEST_FAILED;
        STORE(facts->test.problem, line);
    }
}

void listings_finish(struct paste *paste)
{
    struct snapshot *snapshot = paste->snapshot;
    const struct listing *best = &paste->best;
    if (!best->begun)
        return;
    snapshot->source = best->source;
    snapshot->platform_count = best->platform_count;
    snapshot->device_count = best->device_count;
    memcpy(snapshot->platforms, best->platforms, sizeof best->platforms);
    memcpy(snapshot->devices, best->devices, sizeof best->devices);
    snapshot->clues[CLUE_PLATFORMS_LISTED] = best->whole;
    if (count_gpus(best) && paste->has_empty_listing) {
        snapshot->clues[CLUE_NO_GPU] = true;
        snapshot->clues[CLUE_WORKS_AS_ROOT] |=
            !paste->user_sees_gpu && !snapshot->clues[CLUE_FAILS_AS_ROOT];
    }
    for (size_t i = 0; i < snapshot->device_count; i++)
        attach_build_log(snapshot, &snapshot->devices[i]);
    snapshot_identify_devices(snapshot);
}
