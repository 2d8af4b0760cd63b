#include "doctor/clinfo.h"

#include "base/sizes.h"
#include "base/text.h"
#include "doctor/facts.h"
#include "doctor/text.h"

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

/* clinfo first describes every platform, then names each again before its devices. */
struct parser {
    struct snapshot *snapshot;
    bool recognised, in_devices, ended, too_many;
    char pending_name[128]; /* of a platform, before it is known which of the two this is */
    size_t version_count;
    struct platform_facts *platform;
    struct device_facts *device;
    unsigned device_keys; /* a bit for each that the device has had */
};

/* Skips quoting, list and code marks, clinfo's tree drawing and the prefix of --raw. */
static const char *skip_decoration(const char *line)
{
    line += strspn(line, " >|`+*-\\\"");
    if (ascii_strncasecmp(line, "[code]", strlen("[code]")) == 0)
        line += strlen("[code]");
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

static struct platform_facts *add_platform(struct parser *parser, const char *name)
{
    struct snapshot *snapshot = parser->snapshot;
    parser->too_many |= snapshot->platform_count == MAX_PLATFORMS;
    if (parser->too_many)
        return NULL;
    struct platform_facts *facts = &snapshot->platforms[snapshot->platform_count++];
    STORE(facts->platform.name, name);
    facts->platform.driver = driver_from_platform(name);
    facts->cut_off = true;
    return facts;
}

static void settle_pending_name(struct parser *parser)
{
    if (parser->pending_name[0] && !parser->in_devices)
        add_platform(parser, parser->pending_name);
    parser->pending_name[0] = '\0';
}

static void begin_devices(struct parser *parser)
{
    struct snapshot *snapshot = parser->snapshot;
    if (!parser->pending_name[0])
        return;
    parser->platform = NULL;
    for (size_t i = 0; i < snapshot->platform_count && !parser->platform; i++) {
        struct platform_facts *facts = &snapshot->platforms[i];
        if (facts->cut_off && strcmp(facts->platform.name, parser->pending_name) == 0)
            parser->platform = facts;
    }
    if (!parser->platform)
        parser->platform = add_platform(parser, parser->pending_name);
    if (parser->platform)
        parser->platform->cut_off = false;
    parser->pending_name[0] = '\0';
    parser->in_devices = true;
    parser->device = NULL;
}

static void add_device(struct parser *parser)
{
    struct snapshot *snapshot = parser->snapshot;
    parser->too_many |= snapshot->device_count == MAX_DEVICES;
    parser->device = NULL;
    parser->device_keys = 0;
    if (!parser->platform || parser->too_many)
        return;
    parser->device = &snapshot->devices[snapshot->device_count++];
    parser->device->platform = (uint32_t)(parser->platform - snapshot->platforms);
    parser->device->device.driver = parser->platform->platform.driver;
    STORE(parser->device->device.platform_name, parser->platform->platform.name);
    parser->device->device.has_fp16 = true; /* until a list of extensions says otherwise */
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

/* From the names, for output that states neither type nor vendor. */
static void guess_kind(struct device *device, bool type_known)
{
    const char *name = device->name;
    bool is_cpu = (device->driver == DRIVER_POCL && !strstr(name, "NVIDIA")) ||
                  text_starts(name, "llvmpipe") || strstr(name, "CPU") ||
                  strstr(name, "Processor") ||
                  (device->driver == DRIVER_INTEL && !strstr(device->platform_name, "Graphics") &&
                   !strstr(name, "Graphics"));
    if (!type_known)
        device->type = is_cpu                           ? DEVICE_CPU
                       : device->driver == DRIVER_OTHER ? DEVICE_OTHER
                                                        : DEVICE_GPU;
    if (!device->vendor_id)
        device->vendor_id =
            device->driver == DRIVER_NVIDIA || strstr(name, "NV") ? PCI_VENDOR_NVIDIA
            : strstr(name, "Intel")                               ? PCI_VENDOR_INTEL
            : device->driver == DRIVER_AMD_APP || strstr(name, "AMD") || strstr(name, "Radeon")
                ? PCI_VENDOR_AMD
                : 0;
}

static void read_device_line(struct parser *parser, enum key key, const char *value)
{
    unsigned bit = 1U << key;
    if (key == KEY_NAME || key == KEY_TYPE) {
        begin_devices(parser);
        if (!parser->device || parser->device_keys & bit)
            add_device(parser);
    }
    /* Only the first value counts: rocminfo's output may follow, with keys of the same names. */
    if (!parser->device || parser->device_keys & bit)
        return;
    parser->device_keys |= key == KEY_TRIAL_KERNEL ? 0 : bit;
    read_device_value(key, value, parser->device);
}

static void read_listed(struct parser *parser, enum key key, const char *value)
{
    const char *name = strstr(value, ": ");
    if (!name || parser->snapshot->source == SOURCE_CLINFO)
        return;
    parser->snapshot->source = SOURCE_CLINFO_LIST;
    parser->recognised = true;
    if (key == KEY_LISTED_DEVICE) {
        add_device(parser);
        read_device_line(parser, KEY_NAME, name + 2);
    } else if ((parser->platform = add_platform(parser, name + 2))) {
        parser->platform->cut_off = false;
    }
}

/* The full form replaces a list that came before it. */
static void begin_full_form(struct parser *parser)
{
    struct snapshot *snapshot = parser->snapshot;
    if (snapshot->source == SOURCE_CLINFO_LIST) {
        memset(snapshot->platforms, 0, sizeof snapshot->platforms);
        memset(snapshot->devices, 0, sizeof snapshot->devices);
        snapshot->platform_count = snapshot->device_count = 0;
        *parser = (struct parser){.snapshot = snapshot};
    }
    snapshot->source = SOURCE_CLINFO;
    parser->recognised = true;
}

static void read_line(struct parser *parser, const char *line)
{
    struct snapshot *snapshot = parser->snapshot;
    const char *value = "";
    enum key key = find_key(line, &value);
    if (key == KEY_LOADER_NAME)
        snapshot->loader.loader.kind = strstr(value, "Khronos") ? LOADER_KHRONOS : LOADER_OCL_ICD;
    parser->ended |= key == KEY_END_OF_DEVICES || text_starts(line, "HSA Agents") ||
                     (key == KEY_PLATFORM_COUNT && parser->in_devices);
    if (parser->ended)
        return;
    if (key == KEY_PLATFORM_COUNT || key == KEY_PLATFORM_NAME)
        begin_full_form(parser);
    if (key == KEY_PLATFORM_NAME) {
        settle_pending_name(parser);
        STORE(parser->pending_name, value);
    } else if (key == KEY_PLATFORM_VERSION && parser->version_count < MAX_PLATFORMS) {
        STORE(snapshot->platforms[parser->version_count].platform.version, value);
        parser->version_count++;
    } else if (key == KEY_DEVICE_COUNT) {
        begin_devices(parser);
        /* Until the devices that it counts have come. */
        if (parser->platform && version_from(value, "1"))
            parser->platform->cut_off = true;
    } else if (key == KEY_LISTED_PLATFORM || key == KEY_LISTED_DEVICE) {
        read_listed(parser, key, value);
    } else if (key >= KEY_NAME && snapshot->source == SOURCE_CLINFO) {
        read_device_line(parser, key, value);
    }
    if (parser->device)
        snapshot->platforms[parser->device->platform].cut_off = false;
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
    for (size_t i = 0; i < COUNT_OF(causes) && device_failed(facts); i++) {
        const char *line = log_showing(snapshot, causes[i].fault);
        if (line && causes[i].driver == facts->device.driver)
            STORE(facts->test.problem, line);
    }
}

clinfer_status clinfo_read(const char *name, const char *text, struct snapshot *snapshot,
                           clinfer_error *error)
{
    struct parser parser = {.snapshot = snapshot};
    char line[8 * KIB];
    while (text_next_line(&text, line, sizeof line)) {
        snapshot_note_line(snapshot, line + strspn(line, "> "));
        for (size_t length = strlen(line); length && strchr("` ", line[length - 1]);)
            line[--length] = '\0';
        read_line(&parser, skip_decoration(line));
    }
    settle_pending_name(&parser);
    if (parser.too_many)
        return FAIL(error, CLINFER_ERROR_INPUT, name, "more than %d platforms or %d devices",
                    MAX_PLATFORMS, MAX_DEVICES);
    if (!parser.recognised && snapshot->log_count == 0) {
        error_set(error, CLINFER_ERROR_INPUT, name, "neither a snapshot nor the output of clinfo");
        error_hint(error, "for another program's log, use --explain");
        return CLINFER_ERROR_INPUT;
    }
    if (!parser.recognised)
        snapshot->source = SOURCE_CLINFO;
    for (size_t i = 0; i < snapshot->device_count; i++) {
        struct device_facts *facts = &snapshot->devices[i];
        guess_kind(&facts->device, facts->device.type != DEVICE_OTHER);
        facts->device.integrated &= facts->device.type == DEVICE_GPU;
        attach_build_log(snapshot, facts);
    }
    snapshot_identify_devices(snapshot);
    snapshot_adopt_gpus(snapshot);
    return CLINFER_OK;
}
