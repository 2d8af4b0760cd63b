/* How a program that was examined differs from the shell, where it costs the program a driver. */
#include "doctor/checks.h"

#include "base/path.h"

#include <string.h>

static void raise_fault(struct diagnosis *diagnosis, const char *fault, enum severity severity,
                        const char *summary)
{
    diagnosis->fault = fault_find(fault);
    finding_raise(diagnosis, severity, "%s", summary);
    if (diagnosis->current)
        diagnosis->current->leads = true;
}

static bool has_loaded(const struct program_facts *program, const struct icd *icd)
{
    return strstr(program->drivers, text_file_name(icd->library)) ||
           (icd->path[0] && strstr(program->drivers, text_file_name(icd->path)));
}

/* The driver with devices whose absence matters: one for a GPU, or any if it has loaded none. */
static const struct icd_facts *missed_driver(const struct snapshot *snapshot)
{
    const struct icd_facts *missed = NULL;
    EACH_DEVICE (device, snapshot) {
        const struct icd_facts *icd = &snapshot->icds[snapshot->platforms[device->platform].icd];
        if (device->needs_variables || !device_works(device) ||
            (device->device.type != DEVICE_GPU && any_gpu_works(snapshot)))
            continue;
        if (has_loaded(&snapshot->program, &icd->icd))
            return NULL;
        missed = missed ? missed : icd;
    }
    return missed;
}

/* The program's own variable, if the shell lacks it or has another value. */
static const struct variable *differing(const struct snapshot *snapshot, const char *name)
{
    const struct variable *own = find_program_variable(snapshot, name),
                          *shell = find_variable(snapshot, name);
    return own && (!shell || strcmp(own->value, shell->value) != 0) ? own : NULL;
}

static void fix_unset(struct diagnosis *diagnosis, const struct variable *variable)
{
    finding_evidence(diagnosis, "It has %s=%s.", variable->name, variable->value);
    if (*variable_value(diagnosis->snapshot, variable->name))
        fix_set_variable(diagnosis, variable->name,
                         variable_value(diagnosis->snapshot, variable->name));
    else if (program_is_service(diagnosis->snapshot))
        fix_edit_unit(diagnosis, formatted(diagnosis, "UnsetEnvironment=%s", variable->name));
    else
        finding_advice(diagnosis, "Take %s out of what starts it.", variable->name);
}

static void report_missed_driver(struct diagnosis *diagnosis, const struct icd_facts *missed)
{
    const struct snapshot *snapshot = diagnosis->snapshot;
    const struct program_facts *program = &snapshot->program;
    const struct variable *variable = differing(snapshot, "OCL_ICD_VENDORS");
    const char *folder = formatted(diagnosis, "%s", path_folder(missed->icd.file).text);
    variable = variable ? variable : differing(snapshot, "OPENCL_VENDOR_PATH");
    bool read_file =
        missed->icd.file[0] && strstr(program->icd_files, text_file_name(missed->icd.file));
    if (program->sandbox == SANDBOX_FLATPAK || program->sandbox == SANDBOX_SNAP) {
        raise_fault(diagnosis, "flatpak-or-snap", SEVERITY_ERROR,
                    "The program's sandbox hides the host's drivers");
    } else if (program->sandbox) {
        raise_fault(diagnosis, "no-icd-files", SEVERITY_ERROR,
                    "The program's container lacks the driver");
    } else if (read_file) {
        raise_fault(diagnosis, "bundled-library", SEVERITY_ERROR,
                    "The driver does not load in the program");
        finding_doubt(diagnosis, LIKELY);
        if (diagnosis->current)
            diagnosis->current->decider = "LD_DEBUG=libs PROGRAM 2>&1 | grep error";
    } else if (variable) {
        raise_fault(
            diagnosis, "loader-env-misuse", SEVERITY_ERROR,
            formatted(diagnosis, "The program's %s hides the installed drivers", variable->name));
        fix_unset(diagnosis, variable);
    } else {
        raise_fault(diagnosis, "private-vendor-directory", SEVERITY_ERROR,
                    "The program's loader looks for drivers in another directory");
        const char *end = strstr(program->loader, "/lib/libOpenCL");
        bool is_conda =
            end && end > program->loader + strlen("/usr") &&
            !strncmp(program->vendor_directory, program->loader, (size_t)(end - program->loader));
        if (is_conda) {
            fix_vendor_directory(diagnosis);
            finding_advice(diagnosis, "Or, for any loader:");
        }
        fix_set_variable(diagnosis, *folder ? "OCL_ICD_VENDORS" : "OCL_ICD_FILENAMES",
                         *folder ? folder : missed->icd.library);
    }
    finding_evidence(diagnosis, "It has not loaded %s, which this shell gets from %s.",
                     text_file_name(missed->icd.library), *folder ? folder : "a variable");
}

static void check_variables(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    static const struct {
        const char *name, *fault;
        enum driver driver;
        bool enables; /* otherwise it hides */
    } variables[] = {
        {"RUSTICL_ENABLE", "rusticl-not-enabled", DRIVER_RUSTICL, true},
        {"ROC_ENABLE_PRE_VEGA", "rocm-polaris-dropped", DRIVER_AMD_APP, true},
        {"ROCR_VISIBLE_DEVICES", "hsa-override-or-mask", DRIVER_AMD_APP, false},
        {"GPU_DEVICE_ORDINAL", "hsa-override-or-mask", DRIVER_AMD_APP, false},
        {"HSA_OVERRIDE_GFX_VERSION", "hsa-override-or-mask", DRIVER_AMD_APP, false},
        {"CUDA_VISIBLE_DEVICES", "hsa-override-or-mask", DRIVER_NVIDIA, false},
    };
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *name = variables[i].name, *shell = variable_value(snapshot, name);
        const struct variable *own = differing(snapshot, name);
        if (!find_platform(snapshot, variables[i].driver) ||
            driver_is_empty(snapshot, variables[i].driver))
            continue;
        bool alone = sole_driver(snapshot) == variables[i].driver || snapshot->device_count == 1;
        if (variables[i].enables && *shell && !find_program_variable(snapshot, name)) {
            raise_fault(diagnosis, variables[i].fault, alone ? SEVERITY_ERROR : SEVERITY_WARNING,
                        formatted(diagnosis, "The program does not get %s", name));
            finding_evidence(diagnosis, "This shell has %s=%s, and the driver lists a device here.",
                             name, shell);
            fix_set_variable(diagnosis, name, shell);
        } else if (own) {
            raise_fault(diagnosis, variables[i].fault, SEVERITY_WARNING,
                        formatted(diagnosis, "The program's %s may hide a device", name));
            fix_unset(diagnosis, own);
        }
    }
}

static void check_access(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    const struct program_facts *program = &snapshot->program;
    const struct node_facts *node = find_node(snapshot, program->closed_node);
    bool shuts_out = text_matches(program->restrictions, "Device") && any_gpu_works(snapshot);
    if (program->restrictions[0]) {
        raise_fault(diagnosis, "service-confinement", shuts_out ? SEVERITY_ERROR : SEVERITY_WARNING,
                    shuts_out ? "The unit's settings keep the service from the GPU"
                              : "The unit's settings can keep a driver from working");
        finding_evidence(diagnosis, "It has %s", program->restrictions);
    }
    if (!node || (shuts_out && program->node_state != NODE_DENIED))
        return;
    bool denied = program->node_state == NODE_DENIED;
    bool packaged = program->sandbox == SANDBOX_FLATPAK || program->sandbox == SANDBOX_SNAP;
    raise_fault(diagnosis,
                packaged           ? "flatpak-or-snap"
                : denied           ? "device-node-permission"
                : program->unit[0] ? "service-confinement"
                                   : "container-no-devices",
                SEVERITY_ERROR, "The program cannot open the GPU");
    finding_evidence(diagnosis, "%s opens in this shell, and is %s there.", node->path,
                     program->node_state == NODE_MISSING ? "missing" : "denied");
    if (denied && !packaged)
        fix_node_access(diagnosis, node);
}

static void report_no_loader(struct diagnosis *diagnosis, const struct program_facts *program)
{
    if (program->wanted_loader[0]) {
        bool versioned = strstr(program->wanted_loader, ".so.");
        raise_fault(diagnosis, versioned ? "no-loader" : "no-dev-symlink", SEVERITY_ERROR,
                    "The program finds no OpenCL loader");
        finding_evidence(diagnosis, "It looked for %s in vain.", program->wanted_loader);
    } else if (!program->unseen[0] && !program->drivers[0]) {
        raise_fault(diagnosis, "program-without-opencl", SEVERITY_WARNING,
                    program->traced ? "The program never used OpenCL"
                                    : "The process has not loaded OpenCL");
        finding_evidence(diagnosis, "%s",
                         program->traced ? "It did not look for libOpenCL."
                                         : "A child of it may, or it may do so later.");
    }
}

void check_program(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    const struct program_facts *program = &snapshot->program;
    if (!program->examined || !is_live(snapshot))
        return;
    size_t before = diagnosis->finding_count;
    check_access(diagnosis, snapshot);
    /* A loader starts the drivers only when it is first called. */
    bool asked = program->loader[0] && (program->vendor_directory[0] || !program->traced);
    const struct icd_facts *missed = asked ? missed_driver(snapshot) : NULL;
    if (missed && !program->traced && !program->drivers[0] &&
        strstr(program->icd_files, text_file_name(missed->icd.file))) {
        raise_fault(diagnosis, "program-without-opencl", SEVERITY_WARNING,
                    "The process has started no driver yet");
        finding_evidence(diagnosis, "Its loader would find %s.", text_file_name(missed->icd.file));
    } else if (missed) {
        report_missed_driver(diagnosis, missed);
    } else if (!program->loader[0]) {
        report_no_loader(diagnosis, program);
    }
    if (program->has_variables)
        check_variables(diagnosis, snapshot);
    if (diagnosis->finding_count > before || !asked || !any_device_works(snapshot) ||
        any_gpu_stranded(snapshot))
        return;
    EACH_PLATFORM (platform, snapshot) {
        if (!has_status(snapshot, -1) || !platform_is_empty(snapshot, platform))
            continue;
        raise_fault(diagnosis, "empty-platform", SEVERITY_ERROR,
                    "The program trips over a platform without a device");
        finding_evidence(diagnosis, "It prints the status -1, which %s gives.",
                         platform->platform.name);
        finding_doubt(diagnosis, LIKELY);
    }
    if (diagnosis->finding_count > before)
        return;
    raise_fault(diagnosis, "program-requirement", SEVERITY_INFO,
                "OpenCL works for the program; if it fails, its own requirement is the obstacle");
    finding_evidence(diagnosis, "It gets a driver that works in this shell.");
}
