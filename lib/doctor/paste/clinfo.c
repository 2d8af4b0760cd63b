/* clinfo's output: the default form, -l, --raw, or AMD's own. */
#include "doctor/paste/readers.h"

#include <stdlib.h>
#include <string.h>

enum key {
    KEY_IGNORED,
    KEY_PLATFORM_COUNT,
    KEY_PLATFORM_NAME,
    KEY_PLATFORM_VERSION,
    KEY_LISTED_PLATFORM,
    KEY_DEVICE_COUNT,
    KEY_LISTED_DEVICE,
    KEY_END_OF_DEVICES,
    KEY_LOADER_NAME,
    KEY_NAME, /* from here on, of a device */
    KEY_TYPE,
    KEY_BOARD,
    KEY_VENDOR_ID,
    KEY_VERSION,
    KEY_DRIVER_VERSION,
    KEY_ADDRESS,
    KEY_MEMORY,
    KEY_ALLOCATION,
    KEY_UNIFIED,
    KEY_EXTENSIONS,
    KEY_WATCHDOG,
    KEY_TRIAL_KERNEL,
};

_Static_assert(KEY_TRIAL_KERNEL < 32, "device_keys has a bit for each key");

/* Forums collapse the gap between key and value, so keys are known by their words. Each row
 * gives the spellings of the default form, --raw and AMD's; longer ones come first. */
static const struct {
    enum key key;
    const char *spellings[4];
} keys[] = {
    {KEY_IGNORED, {"Device Extensions with Version"}},
    {KEY_PLATFORM_COUNT, {"Number of platforms", "#PLATFORMS"}},
    {KEY_PLATFORM_NAME, {"Platform Name", "CL_PLATFORM_NAME"}},
    {KEY_PLATFORM_VERSION, {"Platform Version", "CL_PLATFORM_VERSION"}},
    {KEY_LISTED_PLATFORM, {"Platform #"}},
    {KEY_DEVICE_COUNT, {"Number of devices", "#DEVICES", "ERROR: clGetDeviceIDs("}},
    {KEY_LISTED_DEVICE, {"Device #"}},
    {KEY_END_OF_DEVICES, {"NULL platform behavior"}},
    {KEY_LOADER_NAME, {"ICD loader Name", "CL_ICDL_NAME"}},
    {KEY_NAME, {"Device Name", "CL_DEVICE_NAME", "Name:"}},
    {KEY_TYPE, {"Device Type", "CL_DEVICE_TYPE"}},
    {KEY_BOARD, {"Device Board Name (AMD)", "CL_DEVICE_BOARD_NAME_AMD", "Board name:"}},
    {KEY_VENDOR_ID, {"Device Vendor ID", "CL_DEVICE_VENDOR_ID", "Vendor ID:"}},
    {KEY_VERSION, {"Device Version", "CL_DEVICE_VERSION", "Version:"}},
    {KEY_DRIVER_VERSION, {"Driver Version", "CL_DRIVER_VERSION"}},
    {KEY_ADDRESS,
     {"Device Topology (AMD)", "Device Topology (NV)", "CL_DEVICE_TOPOLOGY_AMD",
      "Device Topology:"}},
    {KEY_ADDRESS, {"Device PCI bus info (KHR)", "CL_DEVICE_PCI_BUS_INFO_KHR"}},
    {KEY_MEMORY, {"Global memory size", "CL_DEVICE_GLOBAL_MEM_SIZE"}},
    {KEY_ALLOCATION, {"Max memory allocation", "CL_DEVICE_MAX_MEM_ALLOC_SIZE"}},
    {KEY_UNIFIED, {"Unified memory for Host and Device", "CL_DEVICE_HOST_UNIFIED_MEMORY"}},
    {KEY_EXTENSIONS, {"Device Extensions", "CL_DEVICE_EXTENSIONS", "Extensions:"}},
    {KEY_WATCHDOG, {"Kernel execution timeout (NV)", "CL_DEVICE_KERNEL_EXEC_TIMEOUT_NV"}},
    {KEY_IGNORED, {"Preferred work group size multiple (device)"}},
    {KEY_TRIAL_KERNEL,
     {"Preferred work group size multiple", "CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE"}},
};

/* Skips quoting, list and code marks, clinfo's tree drawing and the prefix of --raw. */
static const char *skip_decoration(const char *line)
{
    line += strspn(line, " >|`+*-\\\"");
    if (*line == '[' && strchr(line, ']'))
        line = strchr(line, ']') + 1;
    return line + strspn(line, " ");
}

static enum key find_key(const char *line, const char **value)
{
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        for (size_t j = 0; j < COUNT_OF(keys[i].spellings) && keys[i].spellings[j]; j++) {
            const char *spelling = keys[i].spellings[j];
            size_t length = strlen(spelling);
            if (ascii_strncasecmp(line, spelling, length) == 0 &&
                (strchr(" :", line[length]) || strchr("#(:)", spelling[length - 1]))) {
                *value = line + length + strspn(line + length, " :");
                return keys[i].key;
            }
        }
    }
    return KEY_IGNORED;
}

static void settle_pending_name(struct paste *paste)
{
    struct clinfo_state *state = &paste->clinfo_state;
    if (state->pending_name[0] && !state->in_devices)
        listing_add_platform(&paste->clinfo, state->pending_name);
    state->pending_name[0] = '\0';
}

static void begin_devices(struct paste *paste)
{
    struct clinfo_state *state = &paste->clinfo_state;
    struct listing *listing = &paste->clinfo;
    if (!state->pending_name[0])
        return;
    state->platform = NULL;
    for (size_t i = 0; i < listing->platform_count && !state->platform; i++) {
        struct platform_facts *facts = &listing->platforms[i];
        if (facts->cut_off && strcmp(facts->platform.name, state->pending_name) == 0)
            state->platform = facts;
    }
    if (!state->platform)
        state->platform = listing_add_platform(listing, state->pending_name);
    if (state->platform)
        state->platform->cut_off = false;
    state->pending_name[0] = '\0';
    state->in_devices = true;
    state->device = NULL;
}

static void add_device(struct paste *paste)
{
    paste->clinfo_state.device = listing_add_device(&paste->clinfo, paste->clinfo_state.platform);
    paste->clinfo_state.device_keys = 0;
}

/* "PCI-E, 0000:03:00.0", "PCI-E, 03:00.0", or in decimal "PCI[ B#3, D#0, F#0 ]". */
static void read_address(const char *value, struct device *device)
{
    const char *at = strstr(value, "B#");
    int base = at ? 10 : 16;
    at = at ? at : strstr(value, "PCI-E,");
    unsigned long parts[4] = {0};
    size_t count = 0;
    for (; count < 4 && at && (at = strpbrk(at, base == 10 ? "#" : ",:.")); count++) {
        char *end;
        parts[count] = strtoul(at + 1, &end, base);
        at = end;
    }
    if (count >= 3)
        pci_write_address(device->pci_address, count == 4 ? parts[0] : 0, parts[count - 3],
                          parts[count - 2], parts[count - 1]);
}

/* clinfo builds a kernel to ask it this, and prints the error in place of the number. */
static void read_trial_kernel(const char *value, struct device_facts *facts)
{
    value += text_starts(value, "(kernel) ") ? strlen("(kernel) ") : 0;
    bool failed = strstr(value, "error") || strstr(value, "BUILD_LOG");
    if (facts->tested || (!failed && !version_from(value, "1")))
        return;
    facts->tested = true;
    facts->test.stage = SELFTEST_BUILD;
    facts->test.outcome = failed ? SELFTEST_FAILED : SELFTEST_PASSED;
    STORE(facts->test.problem, failed ? value : "");
}

static void read_device_value(enum key key, const char *value, struct device_facts *facts)
{
    struct device *device = &facts->device;
    bool yes = ascii_strncasecmp(value, "Yes", 3) == 0 || ascii_strcasestr(value, "TRUE");
    if (key == KEY_NAME)
        STORE(device->name, value);
    else if (key == KEY_TYPE)
        device->type = ascii_strcasestr(value, "CPU")   ? DEVICE_CPU
                       : ascii_strcasestr(value, "GPU") ? DEVICE_GPU
                                                        : DEVICE_OTHER;
    else if (key == KEY_BOARD)
        STORE(device->board, value);
    else if (key == KEY_VENDOR_ID)
        device->vendor_id = (uint32_t)strtoul(value, NULL, 16);
    else if (key == KEY_VERSION)
        STORE(device->version, value);
    else if (key == KEY_DRIVER_VERSION)
        STORE(device->driver_version, value);
    else if (key == KEY_ADDRESS)
        read_address(value, device);
    else if (key == KEY_MEMORY)
        device->global_memory = strtoull(value, NULL, 10);
    else if (key == KEY_ALLOCATION)
        device->max_allocation = strtoull(value, NULL, 10);
    else if (key == KEY_UNIFIED)
        device->integrated = yes;
    else if (key == KEY_EXTENSIONS)
        device->has_fp16 = ascii_strcasestr(value, "cl_khr_fp16");
    else if (key == KEY_WATCHDOG)
        facts->has_watchdog = yes;
    else
        read_trial_kernel(value, facts);
}

static void read_device_line(struct paste *paste, enum key key, const char *value)
{
    struct clinfo_state *state = &paste->clinfo_state;
    unsigned bit = 1U << key;
    if (key == KEY_NAME || key == KEY_TYPE) {
        begin_devices(paste);
        if (!state->device || state->device_keys & bit)
            add_device(paste);
    }
    /* Only the first value counts: other output may follow, with keys of the same names. */
    if (!state->device || state->device_keys & bit)
        return;
    state->device_keys |= key == KEY_TRIAL_KERNEL ? 0 : bit;
    read_device_value(key, value, state->device);
}

void clinfo_finish(struct paste *paste)
{
    struct clinfo_state *state = &paste->clinfo_state;
    struct listing *listing = &paste->clinfo;
    settle_pending_name(paste);
    for (size_t i = 0; i < state->version_count && i < listing->platform_count; i++)
        STORE(listing->platforms[i].platform.version, state->versions[i]);
    /* A count without the platforms that it counts tells nothing. */
    listing->whole &= listing->platform_count >= state->stated_count;
    listing->begun &= listing->whole || listing->platform_count > 0;
    listing_close(paste, listing);
    memset(state, 0, offsetof(struct clinfo_state, versions));
}

static void begin_listing(struct paste *paste, const struct line *line, enum source source)
{
    clinfo_finish(paste);
    paste->clinfo.source = source;
    paste->clinfo.begun = true;
    paste->clinfo.by_root = text_starts(line->command, " sudo ");
}

static bool read_listed(struct paste *paste, const struct line *line, enum key key,
                        const char *value)
{
    struct clinfo_state *state = &paste->clinfo_state;
    const char *name = value + strspn(value, "0123456789");
    bool in_list = paste->clinfo.source == SOURCE_CLINFO_LIST && !state->ended;
    /* hashcat numbers its devices alike, but from 1 and after a star. */
    if (!text_starts(name, ": ") || *line->text == '*' || (!in_list && *value != '0') ||
        (!in_list && key == KEY_LISTED_DEVICE))
        return false;
    if (key == KEY_LISTED_DEVICE) {
        add_device(paste);
        read_device_line(paste, KEY_NAME, name + 2);
        return true;
    }
    if (*value == '0')
        begin_listing(paste, line, SOURCE_CLINFO_LIST);
    paste->clinfo.whole = true;
    state->device = NULL;
    if ((state->platform = listing_add_platform(&paste->clinfo, name + 2)))
        state->platform->cut_off = false;
    return true;
}

static void read_full_form(struct paste *paste, enum key key, const char *value)
{
    struct clinfo_state *state = &paste->clinfo_state;
    if (key == KEY_PLATFORM_NAME) {
        settle_pending_name(paste);
        STORE(state->pending_name, value);
    } else if (key == KEY_PLATFORM_VERSION && state->version_count < MAX_PLATFORMS) {
        STORE(state->versions[state->version_count], value);
        state->version_count++;
    } else if (key == KEY_DEVICE_COUNT) {
        begin_devices(paste);
        /* Until the devices that it counts have come. */
        if (state->platform && version_from(value, "1"))
            state->platform->cut_off = true;
    } else if (key >= KEY_NAME) {
        read_device_line(paste, key, value);
    }
}

bool clinfo_read_line(struct paste *paste, const struct line *line)
{
    struct clinfo_state *state = &paste->clinfo_state;
    const char *value = "", *text = skip_decoration(line->text);
    enum key key = find_key(text, &value);
    if (line->is_command)
        clinfo_finish(paste);
    if (key == KEY_LOADER_NAME)
        paste->snapshot->loader.loader.kind =
            strstr(value, "Khronos") ? LOADER_KHRONOS : LOADER_OCL_ICD;
    if (key == KEY_LISTED_PLATFORM || key == KEY_LISTED_DEVICE)
        return read_listed(paste, line, key, value);
    /* darktable has some of these keys, in capitals. */
    if (text_starts(text, "PLATFORM ") || text_starts(text, "DEVICE ") ||
        text_starts(text, "DRIVER "))
        return false;
    bool in_full_form = paste->clinfo.source == SOURCE_CLINFO;
    if (key == KEY_PLATFORM_COUNT && ascii_is_digit(*value)) {
        begin_listing(paste, line, SOURCE_CLINFO);
        paste->clinfo.whole = true;
        state->stated_count = strtoul(value, NULL, 10);
        return true;
    }
    /* That section repeats platforms, also where it is all that was pasted. */
    state->ended |= key == KEY_END_OF_DEVICES;
    if (key == KEY_PLATFORM_NAME && !in_full_form && !state->ended)
        begin_listing(paste, line, SOURCE_CLINFO);
    else if (!in_full_form && !state->ended)
        return false;
    state->ended |= text_starts(text, "Agent ") ||
                    text_matches(text, "HSA Agents|HSA System Attributes|ROCk module");
    if (state->ended)
        return text_matches(text, "(NULL, |Platform Name|ICD loader");
    read_full_form(paste, key, value);
    bool is_property = line->is_indented && text_matches(text, "!.so|.icd|/dev/|=|Kernel |VGA|ii ");
    return is_property || strstr(text, "cl_khr_") ||
           (key != KEY_IGNORED && !text_starts(text, "ERROR"));
}
