#include "doctor/overview.h"

#include "base/text.h"

#include <string.h>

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
    static const char *const sandboxes[] = {
        [SANDBOX_NONE] = "",           [SANDBOX_DOCKER] = "Docker",
        [SANDBOX_PODMAN] = "Podman",   [SANDBOX_CONTAINER] = "a container",
        [SANDBOX_FLATPAK] = "Flatpak", [SANDBOX_SNAP] = "a Snap",
    };
    const struct snapshot *snapshot = diagnosis->snapshot;
    const struct system_facts *system = &snapshot->system;

    add(overview, "System",
        formatted(diagnosis, "%s%s%s", system->name[0] ? system->name : "Unknown distribution",
                  optional(diagnosis, ", Linux ", system->kernel, ""),
                  optional(diagnosis, ", in ", sandboxes[system->sandbox], "")));
}

static void add_loader(struct diagnosis *diagnosis, struct overview *overview)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    const struct loader *loader = &snapshot->loader.loader;
    if (snapshot->source != SOURCE_HOST && loader->kind == LOADER_NONE)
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
    if (!has_gpu(snapshot) && !any_gpu_works(snapshot))
        add(overview, "GPU", snapshot->source == SOURCE_HOST ? "none" : "none that a driver lists");
}

static const char *device_text(struct diagnosis *diagnosis, const struct device_facts *facts)
{
    const struct device *device = &facts->device;
    bool works = facts->tested && !device_failed(facts) && facts->test.stage >= SELFTEST_RUN;
    const char *state = works           ? "works"
                        : facts->tested ? test_result_text(&facts->test)
                        : diagnosis->snapshot->source == SOURCE_HOST ? "not tested"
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
        if (states[icd->icd.state])
            add(overview, "Driver",
                formatted(diagnosis, "%s: %s", text_file_name(icd_label(icd)),
                          states[icd->icd.state]));
    if (snapshot->icd_count == 0 && snapshot->platform_count == 0)
        add(overview, "Driver", "none");
}

static void add_choice(struct diagnosis *diagnosis, struct overview *overview)
{
    const struct choice *choice = &diagnosis->snapshot->choice;
    const char *verb = diagnosis->snapshot->source == SOURCE_HOST ? "will" : "would probably";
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

void overview_make(struct diagnosis *diagnosis, struct overview *overview)
{
    enum source source = diagnosis->snapshot->source;
    if (source == SOURCE_HOST)
        add_system(diagnosis, overview);
    add_loader(diagnosis, overview);
    add_gpus(diagnosis, overview);
    add_platforms(diagnosis, overview);
    add_failed_drivers(diagnosis, overview);
    add_choice(diagnosis, overview);
    add_limits(diagnosis, overview);
    if (source != SOURCE_HOST)
        add(overview, "Unknown",
            formatted(
                diagnosis,
                "clinfo%s cannot show %sthe distribution, variables, permissions, .icd files, "
                "GPUs that no driver lists, or whether kernels run. For those, run "
                "`clinfer doctor` on that machine.",
                source == SOURCE_CLINFO_LIST ? " -l" : "",
                source == SOURCE_CLINFO_LIST ? "versions, limits, " : ""));
}
