#include "doctor/overview.h"

#include "base/text.h"

#include <string.h>

static const char *const sandboxes[] = {
    [SANDBOX_NONE] = "",           [SANDBOX_DOCKER] = "Docker",
    [SANDBOX_PODMAN] = "Podman",   [SANDBOX_CONTAINER] = "a container",
    [SANDBOX_FLATPAK] = "Flatpak", [SANDBOX_SNAP] = "a Snap",
};

static void add(struct overview *overview, const char *topic, const char *text)
{
    overview->facts[overview->count++] = (clinfer_fact){topic, text};
}

/* `text` between two others, or nothing if it is empty. */
static const char *optional(struct diagnosis *diagnosis, const char *before, const char *text,
                            const char *after)
{
    return *text ? formatted(diagnosis, "%s%s%s", before, text, after) : "";
}

static void add_system(struct diagnosis *diagnosis, struct overview *overview)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    const struct system_facts *system = &snapshot->system;

    if (!is_live(snapshot) && !system->name[0] && !system->sandbox)
        return;
    add(overview, "System",
        formatted(diagnosis, "%s%s%s%s", system->name[0] ? system->name : "Unknown distribution",
                  system->assumed     ? " (this machine's; the text names none)"
                  : is_live(snapshot) ? ""
                                      : optional(diagnosis, " ", system->release, ""),
                  optional(diagnosis, ", Linux ", system->kernel, ""),
                  optional(diagnosis, ", in ", sandboxes[system->sandbox], "")));
}

static void add_loader(struct diagnosis *diagnosis, struct overview *overview)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    const struct loader *loader = &snapshot->loader.loader;
    if (!is_live(snapshot) && loader->kind == LOADER_NONE)
        return;
    add(overview, "Loader",
        formatted(diagnosis, "%s%s%s",
                  loader->kind == LOADER_NONE      ? "none"
                  : loader->kind == LOADER_KHRONOS ? "Khronos"
                                                   : "ocl-icd",
                  optional(diagnosis, ", ", loader->path, ""),
                  optional(diagnosis, "; CLBlast ", snapshot->software.clblast, "")));
}

static void add_gpus(struct diagnosis *diagnosis, struct overview *overview)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    EACH_GPU (gpu, snapshot) {
        if (!chip_vendor(gpu->pci.vendor_id) && !gpu_server(snapshot, gpu))
            continue;
        const char *gfx = *chip_of(gpu)->gfx ? chip_of(gpu)->gfx : gpu->gfx;
        const char *address = gpu->pci.address + (text_starts(gpu->pci.address, "0000:") ? 5 : 0);
        add(overview, "GPU",
            formatted(diagnosis, "%s%s%s%s", gpu->name,
                      optional(diagnosis, " (", strstr(gpu->name, gfx) ? "" : gfx, ")"),
                      optional(diagnosis, " at ", address, ""),
                      optional(diagnosis, ", on ", gpu->pci.kernel_driver, "")));
    }
    if (!has_gpu(snapshot) && !any_gpu_works(snapshot) && snapshot->source != SOURCE_TEXT)
        add(overview, "GPU", is_live(snapshot) ? "none" : "none that a driver lists");
}

static const char *device_text(struct diagnosis *diagnosis, const struct device_facts *facts)
{
    const struct device *device = &facts->device;
    bool works = facts->tested && !device_failed(facts) && facts->test.stage >= SELFTEST_RUN;
    const char *state = works                          ? "works"
                        : facts->tested                ? test_result_text(&facts->test)
                        : is_live(diagnosis->snapshot) ? "not tested"
                                                       : "";
    bool is_cpu = device->type == DEVICE_CPU;
    return formatted(
        diagnosis, "%s%s%s%s", is_cpu ? "the CPU" : device_label(facts).text,
        !is_cpu && device->global_memory
            ? optional(diagnosis, ", ", size_text(diagnosis, device_memory(device)), "")
            : "",
        optional(diagnosis, ": ", state, ""), facts->needs_variables ? " once enabled" : "");
}

static const char *platform_title(struct diagnosis *diagnosis,
                                  const struct platform_facts *platform)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    enum driver driver = platform->platform.driver;
    const char *version = driver_is_mesa(driver) ? mesa_version(snapshot) : "", *stack = "";
    EACH_DEVICE (device, snapshot) {
        if (&snapshot->platforms[device->platform] == platform && driver != DRIVER_AMD_APP)
            version = device->device.driver_version;
        else if (&snapshot->platforms[device->platform] == platform)
            stack = amd_stack_name(device->device.amd_stack);
    }
    if (driver == DRIVER_AMD_APP && snapshot->software.rocm[0] && uses_rocm(snapshot))
        stack = formatted(diagnosis, "ROCm %s", snapshot->software.rocm);
    int length = (int)strcspn(version, " +-~");
    return formatted(diagnosis, "%s%s%.*s%s",
                     driver == DRIVER_OTHER ? platform->platform.name : driver_name(driver),
                     length ? " " : "", length, version, optional(diagnosis, " (", stack, ")"));
}

static void add_platforms(struct diagnosis *diagnosis, struct overview *overview)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    EACH_PLATFORM (platform, snapshot) {
        size_t index = (size_t)(platform - snapshot->platforms), before = overview->count;
        const char *title =
            formatted(diagnosis, "#%zu %s", index, platform_title(diagnosis, platform));
        EACH_DEVICE (device, snapshot)
            if (device->platform == index)
                add(overview, "Driver",
                    formatted(diagnosis, "%s on %s", title, device_text(diagnosis, device)));
        if (overview->count == before)
            add(overview, "Driver",
                formatted(diagnosis, "%s: %s", title,
                          platform->cut_off ? "the text ends before its devices" : "no device"));
    }
}

static void add_failed_drivers(struct diagnosis *diagnosis, struct overview *overview)
{
    static const char *const states[] = {
        [ICD_NOT_STARTED] = "not started",
        [ICD_FILE_UNREADABLE] = "cannot be read",
        [ICD_FILE_EMPTY] = "is empty",
        [ICD_LOAD_FAILED] = "does not load",
        [ICD_NOT_A_DRIVER] = "is no driver",
        [ICD_NO_PLATFORM] = "offers no platform",
        [ICD_CRASHED] = "crashes",
        [ICD_HUNG] = "hangs",
        [ICD_WITHHELD] = "not started, to be safe",
    };
    const struct snapshot *snapshot = diagnosis->snapshot;
    EACH_ICD (icd, snapshot)
        if (states[icd->icd.state] && is_live(snapshot))
            add(overview, "Driver",
                formatted(diagnosis, "%s: %s", text_file_name(icd_label(icd)),
                          icd_is_xilinx(&icd->icd) ? "skipped" : states[icd->icd.state]));
    if (snapshot->platform_count == 0 &&
        (is_live(snapshot) ? snapshot->icd_count == 0 : snapshot->clues[CLUE_PLATFORMS_LISTED]))
        add(overview, "Driver", "none");
}

static void add_choice(struct diagnosis *diagnosis, struct overview *overview)
{
    const struct choice *choice = &diagnosis->snapshot->choice;
    const char *verb = is_live(diagnosis->snapshot) ? "will" : "would probably";
    if (strcmp(choice->platform, "cpu") == 0)
        add(overview, "clinfer", formatted(diagnosis, "%s use the CPU: %s", verb, choice->reason));
    else if (choice->platform[0])
        add(overview, "clinfer",
            formatted(diagnosis, "%s use %s on the %s", verb, choice->platform, choice->device));
    else if (choice->reason[0])
        add(overview, "clinfer", formatted(diagnosis, "will refuse to run: %s", choice->reason));
}

static void add_limits(struct diagnosis *diagnosis, struct overview *overview)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    if (snapshot->gpu_count == MAX_PCI_GPUS || snapshot->icd_count == MAX_ICDS ||
        snapshot->unread_count == MAX_ICDS || snapshot->platform_count == MAX_PLATFORMS ||
        snapshot->device_count == MAX_DEVICES || snapshot->variable_count == MAX_VARIABLES)
        add(overview, "Unknown",
            formatted(diagnosis,
                      "whatever lies beyond the first %d GPUs, %d .icd files, %d platforms, %d "
                      "devices and %d variables",
                      MAX_PCI_GPUS, MAX_ICDS, MAX_PLATFORMS, MAX_DEVICES, MAX_VARIABLES));
}

/* A list whose entries each end in a newline. */
static const char *listed(struct diagnosis *diagnosis, const char *entries)
{
    const char *list = "";
    for (const char *at = entries; *at; at += *at == '\n') {
        int length = (int)strcspn(at, "\n");
        list = formatted(diagnosis, "%s%s%.*s", list, *list ? ", " : "", length, at);
        at += length;
    }
    return *list ? list : "none";
}

static void add_program_variables(struct diagnosis *diagnosis, struct overview *overview)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    size_t before = overview->count;
    EACH_OF (variable, own, snapshot->program_variables, snapshot->program_variable_count) {
        const struct variable *shell = find_variable(snapshot, own->name);
        add(overview, "Program",
            formatted(diagnosis, "has %s=%s%s", own->name, own->value,
                      !shell ? "; unset in this shell"
                      : strcmp(shell->value, own->value) == 0
                          ? ""
                          : optional(diagnosis, "; this shell has ", shell->value, "")));
    }
    EACH_VARIABLE (shell, snapshot)
        if (!find_program_variable(snapshot, shell->name))
            add(overview, "Program",
                formatted(diagnosis, "lacks this shell's %s=%s", shell->name, shell->value));
    if (overview->count == before)
        add(overview, "Program", "has none of OpenCL's variables, like this shell");
}

static void add_program(struct diagnosis *diagnosis, struct overview *overview)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    const struct program_facts *program = &snapshot->program;
    if (!program->examined)
        return;
    add(overview, "Program",
        formatted(diagnosis, "%s%s%s%s", program->name,
                  optional(diagnosis, ", in the unit ", program->unit, ""),
                  optional(diagnosis, ", as ", program->user, ""),
                  optional(diagnosis, ", in ", sandboxes[program->sandbox], "")));
    if (program->loader[0]) {
        add(overview, "Program", formatted(diagnosis, "uses the loader %s", program->loader));
        if (program->vendor_directory[0])
            add(overview, "Program",
                formatted(diagnosis, "looks in %s, and finds %s", program->vendor_directory,
                          listed(diagnosis, program->icd_files)));
        add(overview, "Program",
            formatted(diagnosis, "drivers loaded: %s", listed(diagnosis, program->drivers)));
    } else if (!program->unseen[0]) {
        add(overview, "Program", "has loaded no OpenCL loader");
    }
    if (program->has_variables)
        add_program_variables(diagnosis, overview);
    if (program->unseen[0])
        add(overview, "Unknown", formatted(diagnosis, "%s", program->unseen));
}

void overview_make(struct diagnosis *diagnosis, struct overview *overview)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    if (snapshot->source == SOURCE_TEXT && !snapshot->gpu_count && !snapshot->platform_count)
        return;
    add_system(diagnosis, overview);
    add_loader(diagnosis, overview);
    add_gpus(diagnosis, overview);
    add_platforms(diagnosis, overview);
    add_failed_drivers(diagnosis, overview);
    add_choice(diagnosis, overview);
    add_program(diagnosis, overview);
    add_limits(diagnosis, overview);
    if (!is_live(snapshot))
        add(overview, "Unknown",
            "what the text does not show, such as variables, permissions, .icd files, other GPUs "
            "and whether kernels run. For those, run `clinfer doctor` on that machine.");
}
