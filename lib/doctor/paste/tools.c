/* The devices that other programs list. Each has its own layout, but all print the drivers' own
 * strings, so a platform is known by those and only a device's name needs a mark. */
#include "doctor/paste/readers.h"

#include <stdlib.h>
#include <string.h>

static const struct {
    enum driver driver;
    const char *platform, *pattern;
} signs[] = {
    {DRIVER_RUSTICL, "rusticl", " rusticl | rusticl.| mesa/x.org"},
    {DRIVER_CLOVER, "Clover", " clover | opencl 1.1 mesa|: mesa &!mesa/"},
    {DRIVER_AMD_APP, "AMD Accelerated Parallel Processing",
     "amd accelerated parallel|amd-app| hsa1.1 | pal lc | pal hsail |advanced micro devices"},
    {DRIVER_NVIDIA, "NVIDIA CUDA", "nvidia cuda| 1.2 cuda| 3.0 cuda|nvidia corporation"},
    {DRIVER_POCL, "Portable Computing Language", "portable computing language| pocl "},
    {DRIVER_INTEL, "Intel(R) OpenCL", "intel r opencl|intel r corporation| neo "},
};

/* A line that matches names a device between the two marks. */
static const struct {
    const char *pattern, *before, *after;
} namings[] = {
    {"OpenCL: &GPU &(driver version", ": ", " (driver version"},                   /* BOINC */
    {"* Device #|- Device #&MCU|, skipped", ": ", ", skipped"},                    /* hashcat */
    {"DEVICE: &: '", ": '", "'"},                                                  /* darktable */
    {"opencl_init] &device &`", "`", "'"},                                         /* before 4.0 */
    {"ggml_opencl: &selecting device: |selected device: | device: '", ": '", "'"}, /* llama.cpp */
    {"Platform:&Device:& with ", " with ", "\n"},                                  /* KoboldCpp */
    {"Found OpenCL Device", ": ", " (score"},                                      /* KataGo */
    {"pyopencl.Device '", "Device '", "'"},
    {"Using OpenCL device \"", "\"", "\""}, /* Einstein@Home */
};

static enum driver driver_signed(const char *words)
{
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (text_matches(words, signs[i].pattern))
            return signs[i].driver;
    return DRIVER_OTHER;
}

static struct platform_facts *platform_of(struct listing *listing, enum driver driver)
{
    listing->source = SOURCE_TEXT;
    for (size_t i = 0; i < listing->platform_count; i++)
        if (listing->platforms[i].platform.driver == driver)
            return &listing->platforms[i];
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (signs[i].driver == driver)
            return listing_add_platform(listing, signs[i].platform);
    return NULL;
}

/* Clover and Rusticl name devices alike, but Rusticl came to AMD's with LLVM 15. */
static enum driver driver_by_name(const char *name, enum driver latest)
{
    const char *llvm = text_after(name, "LLVM ");
    if (text_matches(name, "DRM &LLVM|ACO"))
        return driver_is_mesa(latest)                ? latest
               : strstr(name, "ACO")                 ? DRIVER_RUSTICL
               : llvm && version_below(llvm, "15.0") ? DRIVER_CLOVER
                                                     : DRIVER_OTHER;
    if (text_starts(name, "gfx"))
        return DRIVER_AMD_APP;
    if (text_starts(name, "pthread") || text_starts(name, "cpu-"))
        return DRIVER_POCL;
    if (text_matches(name, "GeForce|Quadro|Tesla|NVIDIA"))
        return DRIVER_NVIDIA;
    return latest == DRIVER_OTHER && text_starts(name, "Intel(R)") ? DRIVER_INTEL : latest;
}

static void end_device(struct paste *paste)
{
    struct tool_state *state = &paste->tool_state;
    const struct device *device = &state->device;
    if (!state->has_device)
        return;
    state->has_device = false;
    enum driver driver =
        device->driver ? device->driver : driver_by_name(device->name, state->driver);
    /* Some list all platforms before the first device. */
    EACH_PLATFORM (platform, &paste->tools)
        if (!driver && strstr(device->name, "DRM ") && driver_is_mesa(platform->platform.driver))
            driver = platform->platform.driver;
    EACH_DEVICE (known, &paste->tools)
        if (known->device.driver == driver && strcmp(known->device.name, device->name) == 0)
            return;
    struct device_facts *facts =
        listing_add_device(&paste->tools, platform_of(&paste->tools, driver));
    if (!facts)
        return;
    STORE(facts->device.name, device->name);
    STORE(facts->device.version, device->version);
    STORE(facts->device.driver_version, device->driver_version);
    facts->device.type = device->type;
    facts->device.global_memory = device->global_memory;
    facts->device.max_allocation = device->max_allocation;
}

static void store_until(char *target, size_t size, const char *text, const char *end)
{
    const char *stop = strstr(text, end);
    text_store(target, stop ? size_min(size, (size_t)(stop - text) + 1) : size, text);
}

static void begin_device(struct paste *paste, const char *name, const char *end)
{
    struct tool_state *state = &paste->tool_state;
    end_device(paste);
    state->device = (struct device){0};
    state->has_device = true;
    store_until(state->device.name, sizeof state->device.name, name, end);
}

/* hashcat ends the line with ", 919/3070 MB allocatable, 6MCU". */
static void cut_memory(char *name)
{
    char *size = strstr(name, " MB");
    char *comma = size ? memrchr(name, ',', (size_t)(size - name)) : NULL;
    if (comma)
        *comma = '\0';
}

static bool read_named_device(struct paste *paste, const struct line *line)
{
    struct device *device = &paste->tool_state.device;
    for (size_t i = 0; i < COUNT_OF(namings); i++) {
        if (!text_matches(line->text, namings[i].pattern))
            continue;
        const char *from = strstr(line->text, "GPU ");
        from = i == 0 ? from : strpbrk(line->text, "Dd");
        const char *name = from ? text_after(from, namings[i].before) : NULL;
        if (!name)
            return false;
        begin_device(paste, name, namings[i].after);
        cut_memory(device->name);
        device->driver = driver_signed(line->words);
        const char *version = text_after(line->text, "(driver version ");
        if (version)
            store_until(device->driver_version, sizeof device->driver_version, version, ", dev");
        return true;
    }
    /* Lines that grep took out of clinfo's output, or that someone copied from below a platform. */
    const char *item = line->text + strspn(line->text, "-* ");
    bool is_copied = paste->tool_state.driver &&
                     text_matches(line->words, " device: | device name: &! no | none| not | 0 ") &&
                     text_starts(item, "Device");
    const char *name = is_copied                           ? text_after(item, ": ")
                       : text_starts(item, "Device Name ") ? item + strlen("Device Name ")
                                                           : NULL;
    if (name)
        begin_device(paste, name, "\n");
    return name;
}

/* The lines below a device in darktable's and hashcat's listings. */
static bool read_property(struct tool_state *state, const struct line *line)
{
    struct device *device = &state->device;
    const char *value = text_after(line->text, ": "), *text = line->text;
    if (!state->has_device || !value)
        return false;
    if (text_starts(text, "Name..") && !device->name[0])
        STORE(device->name, value);
    else if (text_matches(text, "DRIVER VERSION:|Driver.Version"))
        STORE(device->driver_version, value);
    else if (strstr(text, "DEVICE VERSION:") || text_starts(text, "Version.."))
        STORE(device->version, value);
    else if (strstr(text, "DEVICE_TYPE:") || text_starts(text, "Type.."))
        device->type = text_starts(value, "CPU") ? DEVICE_CPU : DEVICE_GPU;
    else if (text_matches(text, "GLOBAL MEM SIZE:|Memory.Total"))
        device->global_memory = strtoull(value, NULL, 10) * MIB;
    else if (strstr(text, "MAX MEM ALLOC:"))
        device->max_allocation = strtoull(value, NULL, 10) * MIB;
    else if (!strstr(text, "PLATFORM"))
        return text_starts(text, "Vendor.");
    if (!device->driver)
        device->driver = driver_signed(line->words);
    return true;
}

/* Prose also speaks of platforms, but puts no colon, number or quote after the word. */
static void read_platform(struct paste *paste, const struct line *line)
{
    struct tool_state *state = &paste->tool_state;
    bool is_empty = text_matches(line->words, "no devices found for|does not have any devices|"
                                              "no opencl compatible devices");
    bool is_property = state->in_platform && text_matches(line->text, "Name..|Version.:");
    if (!is_empty && !is_property &&
        !text_matches(line->text, "latform #|latform: |latform '|latform 0|latform 1|latform 2"))
        return;
    enum driver driver = driver_signed(line->words);
    if (driver == DRIVER_OTHER || strstr(line->text, "no platform matching"))
        return;
    end_device(paste);
    state->driver = driver;
    struct platform_facts *platform = platform_of(&paste->tools, driver);
    const char *version = strstr(line->text, "OpenCL 1.1 Mesa");
    /* hashcat lists all of a platform's devices below it. */
    if (platform && (is_empty || is_property || strstr(line->text, "OpenCL API (")))
        platform->cut_off = false;
    if (platform && version)
        store_until(platform->platform.version, sizeof platform->platform.version, version, ")");
}

void tools_read_line(struct paste *paste, const struct line *line)
{
    struct tool_state *state = &paste->tool_state;
    const char *text = line->text;
    if (text_matches(text, "CUDA API (|HIP API (|CUDA Info:|HIP Info:")) {
        end_device(paste);
        state->in_other_api = true;
    } else if (line->is_command || text_matches(text, "OpenCL API (|OpenCL Info:|opencl_init")) {
        state->in_other_api = false;
    }
    if (state->in_other_api)
        return;
    if (text_starts(text, "OpenCL Platform ID #")) {
        end_device(paste);
        state->in_platform = true;
    } else if (text_starts(text, "Backend Device ID #") || text_starts(text, "Device ID #")) {
        begin_device(paste, "", "\n");
        state->in_platform = false;
    } else if (!read_named_device(paste, line) && !read_property(state, line)) {
        read_platform(paste, line);
    }
}

void tools_finish(struct paste *paste)
{
    end_device(paste);
    listing_close(paste, &paste->tools);
}
