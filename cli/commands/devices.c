#include "cli/commands/commands.h"
#include "cli/support/device_flags.h"
#include "cli/support/json.h"
#include "cli/support/report.h"

#include <string.h>

static const struct usage usage = {
    .command = "devices",
    .synopsis = "[--json] [OPTION]...",
    .description = "Lists every OpenCL device, which one would be used, and why each other lost.",
    .example = "clinfer devices\nclinfer devices --platform rusticl --json",
};

static json_t *device_json(const clinfer_device_info *device, size_t index)
{
    return json_pack(
        "{s:I, s:o, s:s, s:b, s:b, s:o, s:o, s:o, s:o, s:s, s:o, s:b, s:I, s:I, s:I}", "index",
        (json_int_t)index, "name", json_from_text(device->name), "type", device->type, "usable",
        device->usable, "selected", device->selected, "reason", json_from_text(device->reason),
        "board", json_from_text(device->board), "gfx", json_from_text(device->gfx), "pci_address",
        json_from_text(device->pci_address), "stack", device->stack, "driver_version",
        json_from_text(device->driver_version), "integrated", device->integrated, "compute_units",
        (json_int_t)device->compute_units, "memory", (json_int_t)device->memory, "max_allocation",
        (json_int_t)device->max_allocation);
}

static json_t *platform_json(const clinfer_devices *list, size_t index)
{
    const clinfer_platform_info *platform = clinfer_devices_platform(list, index);
    json_t *devices = json_array();
    for (size_t i = 0; i < platform->device_count; i++)
        json_append(&devices, device_json(clinfer_devices_device(list, index, i), i));
    return json_pack("{s:s, s:i, s:o, s:o, s:o, s:o, s:o, s:o}", "id", platform->id, "index",
                     platform->index, "name", json_from_text(platform->name), "vendor",
                     json_from_text(platform->vendor), "version", json_from_text(platform->version),
                     "library", json_from_text(platform->library), "problem",
                     json_from_text(platform->problem), "devices", devices);
}

static int print_json(const clinfer_devices *list)
{
    json_t *platforms = json_array(), *failed = json_array();
    const clinfer_platform_info *platform;
    for (size_t i = 0; (platform = clinfer_devices_platform(list, i)); i++)
        json_append(platform->index < 0 ? &failed : &platforms, platform_json(list, i));
    const clinfer_selection_info *choice = clinfer_devices_selection(list);
    return json_print(
        json_pack("{s:o, s:o, s:{s:s?, s:o, s:o}, s:o}", "platforms", platforms, "failed_drivers",
                  failed, "selected", "platform", choice->platform, "device",
                  choice->device ? json_from_text(choice->device) : json_null(), "reason",
                  json_from_text(choice->reason), "policy", json_from_text(choice->policy)));
}

static void print_fact(const char *fact)
{
    if (fact[0])
        terminal_printf(stdout, ", %s", fact);
}

static void print_device(const clinfer_device_info *device, size_t index)
{
    terminal_style(stdout, device->selected ? STYLE_GREEN : STYLE_PLAIN);
    terminal_printf(stdout, "%s Device %zu: %s", device->selected ? "  *" : "   ", index,
                    device->name);
    print_fact(device->board);
    terminal_style(stdout, STYLE_PLAIN);
    const char *kind = strcmp(device->type, "cpu") == 0   ? "CPU"
                       : strcmp(device->type, "gpu") != 0 ? "accelerator"
                       : device->integrated               ? "integrated GPU"
                                                          : "discrete GPU";
    printf("\n      %s, %.1f GiB", kind, (double)device->memory / (1 << 30));
    print_fact(device->gfx);
    print_fact(device->pci_address);
    print_fact(device->stack);
    terminal_printf(stdout, ", driver %s\n      %s: %s\n", device->driver_version,
                    device->selected ? "chosen" : "not chosen", device->reason);
}

static void print_platform(const clinfer_devices *list, size_t index)
{
    const clinfer_platform_info *platform = clinfer_devices_platform(list, index);
    terminal_style(stdout, STYLE_BOLD);
    if (platform->index < 0)
        terminal_printf(stdout, "Not started: %s", platform->name);
    else
        terminal_printf(stdout, "Platform %d: %s (%s)", platform->index, platform->name,
                        platform->id);
    terminal_style(stdout, STYLE_PLAIN);
    putchar('\n');
    if (platform->problem[0])
        terminal_printf(stdout, "    %s\n", platform->problem);
    for (size_t i = 0; i < platform->device_count; i++)
        print_device(clinfer_devices_device(list, index, i), i);
}

static int print_text(const clinfer_devices *list)
{
    if (!clinfer_devices_platform(list, 0))
        puts("No OpenCL platform.");
    for (size_t i = 0; clinfer_devices_platform(list, i); i++)
        print_platform(list, i);
    const clinfer_selection_info *choice = clinfer_devices_selection(list);
    putchar('\n');
    if (choice->policy[0])
        terminal_printf(stdout, "Policy: %s\n", choice->policy);
    if (!choice->platform)
        puts("Selected: nothing");
    else if (strcmp(choice->platform, "cpu") == 0)
        terminal_printf(stdout, "Selected: the CPU: %s\n", choice->reason);
    else
        terminal_printf(stdout, "Selected: %s (%s): %s\n", choice->device, choice->platform,
                        choice->reason);
    return EXIT_DONE;
}

int command_devices(int count, char **arguments)
{
    static const struct option_row rows[] = {
        {"--json", NULL, "print JSON", .parse = option_flag},
        {0},
    };
    bool json = false;
    clinfer_device_options options = {0};
    options_parse(&usage,
                  (struct option_group[]){{"Options", rows, &json}, DEVICE_GROUP(&options), {0}},
                  count, arguments);
    int status = device_flags_apply(&options);
    clinfer_devices *list = NULL;
    if (!status)
        status = REPORT_CALL(clinfer_devices_list, &options, &list);
    if (status)
        return status;
    status = json ? print_json(list) : print_text(list);
    const clinfer_error *refusal = clinfer_devices_selection(list)->refusal;
    if (!status && refusal && report_flush())
        status = report_status(refusal->status, refusal);
    clinfer_devices_free(list);
    return status;
}
