/* The loader, and which .icd files it reads. */
#include "doctor/checks.h"

#include <string.h>

static const char *const loader_variables[] = {"OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH",
                                               "OCL_ICD_FILENAMES"};

void check_no_loader(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    if (!is_live(snapshot) || snapshot->loader.loader.kind != LOADER_NONE ||
        diagnosis->all_explained)
        return;
    finding_raise(diagnosis, machine_severity(snapshot), "No OpenCL loader is installed");
    finding_evidence(diagnosis, "%s", snapshot->loader.loader.problem);
    fix_as_usual(diagnosis);
    EACH_GPU (gpu, snapshot)
        if (snapshot->icd_count == 0 && gpu_is_stranded(snapshot, gpu))
            fix_install_driver(diagnosis, gpu);
    diagnosis->all_explained = true;
}

void check_no_dev_symlink(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    if (!snapshot->loader.loader.path[0] || snapshot->loader.loader.kind == LOADER_NONE ||
        snapshot->loader.has_unversioned_name)
        return;
    finding_raise(diagnosis, SEVERITY_INFO, "libOpenCL.so is missing; compiling programs needs it");
    finding_evidence(diagnosis, "Only %s exists.", snapshot->loader.loader.path);
}

static bool loader_reads(const struct loader *loader, const char *name)
{
    return strcmp(name, "OCL_ICD_VENDORS") == 0     ? loader->reads_vendors
           : strcmp(name, "OCL_ICD_FILENAMES") == 0 ? loader->reads_filenames
                                                    : loader->reads_vendor_path;
}

/* The variable that replaces the loader's own directory, if one does. */
static const struct variable *redirection(const struct snapshot *snapshot)
{
    const struct loader *loader = &snapshot->loader.loader;
    for (size_t i = 0; i < 2; i++) {
        const struct variable *variable = find_variable(snapshot, loader_variables[i]);
        if (variable && loader_reads(loader, variable->name) &&
            (variable->value[0] || loader->kind == LOADER_KHRONOS))
            return variable;
    }
    return NULL;
}

static bool has_icd_for(const struct snapshot *snapshot, const struct gpu_facts *gpu)
{
    EACH_ICD (icd, snapshot)
        if (driver_is_for(icd_driver(snapshot, icd), gpu))
            return true;
    return false;
}

/* It is in a directory that the loader does not read, and its absence is felt. Someone who
 * points a variable to one of a GPU's drivers means to leave the others out. */
static bool is_missed(const struct snapshot *snapshot, const struct unread_icd *unread)
{
    enum driver driver = driver_from_library(unread->library);
    if (unread->misnamed || find_platform(snapshot, driver))
        return false;
    EACH_GPU (gpu, snapshot)
        if (driver_is_for(driver, gpu) && gpu_is_stranded(snapshot, gpu) &&
            !(redirection(snapshot) && has_icd_for(snapshot, gpu)))
            return true;
    return snapshot->icd_count == 0;
}

static void add_missed_files(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    const char *list = "";
    EACH_UNREAD (unread, snapshot) {
        if (!is_missed(snapshot, unread))
            continue;
        list = *list ? formatted(diagnosis, "%s, %s", list, text_file_name(unread->file))
                     : unread->file;
        EACH_GPU (gpu, snapshot)
            if (driver_is_for(driver_from_library(unread->library), gpu))
                explain_gpu(diagnosis, gpu);
    }
    if (*list)
        finding_evidence(diagnosis, "Not read: %s", list);
    diagnosis->all_explained |= snapshot->icd_count == 0;
}

static const struct unread_icd *first_missed(const struct snapshot *snapshot)
{
    EACH_UNREAD (unread, snapshot)
        if (is_missed(snapshot, unread))
            return unread;
    return NULL;
}

/* Early Khronos loaders join the directory and the file's name without a slash. */
static bool lacks_final_slash(const struct snapshot *snapshot, const struct variable *variable)
{
    size_t length = strlen(variable->value);
    EACH_ICD (icd, snapshot)
        if (variable->names == PATH_DIRECTORY && !text_ends(variable->value, "/") &&
            text_starts(icd->icd.file, variable->value) && icd->icd.file[length] != '/')
            return true;
    return false;
}

/* What is wrong with the value itself, or NULL. */
static const char *value_problem(const struct snapshot *snapshot, const struct variable *variable)
{
    if (lacks_final_slash(snapshot, variable))
        return "this loader needs a slash at its end";
    if (variable->names == PATH_DIRECTORY)
        return NULL;
    if (snapshot->loader.loader.kind == LOADER_KHRONOS)
        return "the Khronos loader takes only a directory";
    EACH_ICD (icd, snapshot)
        if (!icd->icd.file[0] ? icd->icd.state != ICD_LOAD_FAILED : icd->icd.library[0])
            return NULL;
    return variable->names == PATH_NONE ? "it does not exist" : "it is not a directory or driver";
}

void check_loader_env_misuse(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    const struct loader *loader = &snapshot->loader.loader;
    if (!is_live(snapshot))
        return;
    for (size_t i = 0; i < COUNT_OF(loader_variables) && loader->kind != LOADER_NONE; i++) {
        const char *name = loader_variables[i], *value = variable_value(snapshot, name);
        if (!*value || loader_reads(loader, name))
            continue;
        finding_raise(diagnosis, SEVERITY_WARNING, "%s is set, but this loader ignores it", name);
        finding_evidence(diagnosis, "%s=%s", name, value);
        finding_advice(diagnosis, "Use OCL_ICD_VENDORS with a directory of .icd files, and:");
        finding_command(diagnosis, "unset %s", name);
    }
    const struct variable *variable = loader->kind == LOADER_NONE ? NULL : redirection(snapshot);
    const char *problem = variable ? value_problem(snapshot, variable) : NULL;
    if (!variable || (!problem && !first_missed(snapshot)))
        return;
    finding_raise(diagnosis, machine_severity(snapshot), "%s hides the installed drivers",
                  variable->name);
    finding_evidence(diagnosis, "%s=%s%s%s", variable->name, variable->value, problem ? ": " : "",
                     problem ? problem : "");
    add_missed_files(diagnosis, snapshot);
    finding_advice(diagnosis, "Unset it, here and wherever it is set:");
    finding_command(diagnosis, "unset %s", variable->name);
    EACH_ICD (icd, snapshot)
        if (problem && text_starts(icd_label(icd), variable->value) && variable->value[0])
            explain_icd(diagnosis, icd);
    diagnosis->all_explained |= problem && snapshot->platform_count == 0;
}

static bool is_conda_loader(const struct snapshot *snapshot)
{
    const char *prefix = variable_value(snapshot, "CONDA_PREFIX");
    return *prefix && text_starts(snapshot->loader.loader.path, prefix);
}

void check_private_vendor_directory(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    const char *directory = snapshot->loader.loader.vendor_directory;
    const struct unread_icd *missed = first_missed(snapshot);
    if (!missed || redirection(snapshot) || diagnosis->all_explained)
        return;
    finding_raise(diagnosis, machine_severity(snapshot),
                  "The loader looks for drivers in another directory");
    finding_evidence(diagnosis, "It reads only %s.", directory);
    add_missed_files(diagnosis, snapshot);
    if (is_conda_loader(snapshot)) {
        fix_as_usual(diagnosis);
        return;
    }
    finding_advice(diagnosis, "Link the files to where it looks:");
    finding_command(diagnosis, "sudo mkdir -p %s", quoted(diagnosis, directory));
    EACH_UNREAD (unread, snapshot)
        if (is_missed(snapshot, unread))
            finding_command(diagnosis, "sudo ln -s %s %s", quoted(diagnosis, unread->file),
                            quoted(diagnosis, directory));
}

static bool is_system_path(const char *path)
{
    static const char *const places[] = {"/usr/lib", "/lib", "/nix/", "/gnu/", "/app/", "/snap/"};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (text_starts(path, places[i]))
            return !strstr(path, "cuda");
    return false;
}

void check_loader_shadowed(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    const struct loader_facts *facts = &snapshot->loader;
    if (facts->loader.kind == LOADER_NONE || !facts->loader.path[0] ||
        is_system_path(facts->loader.path) || finding_exists(diagnosis, "private-vendor-directory"))
        return;
    bool differs = facts->loader.reads_filenames && *variable_value(snapshot, "OCL_ICD_FILENAMES");
    /* Without NVIDIA's .icd file, this loader is what shows the GPU; the file is the fault. */
    bool matters = (differs && !finding_exists(diagnosis, "nvidia-container-no-icd")) ||
                   facts->lacks_opencl_3 || any_gpu_stranded(snapshot);
    finding_raise(diagnosis, matters ? SEVERITY_WARNING : SEVERITY_INFO,
                  "%s loader is used in place of the system's",
                  strstr(facts->loader.path, "cuda") ? "CUDA's" : "An SDK's");
    finding_evidence(diagnosis, "%s comes %s%s.", facts->loader.path,
                     facts->system_path[0] ? "before " : "first", facts->system_path);
    if (facts->lacks_opencl_3)
        finding_evidence(diagnosis, "It lacks the functions of OpenCL 3.0.");
    finding_advice(diagnosis, "%s the system's loader first:",
                   differs ? "Once every driver has an .icd file (ocl-icd ignores "
                             "OCL_ICD_FILENAMES), put"
                           : "Put");
    if (!facts->system_path[0]) {
        fix_install(diagnosis, PACKAGE_LOADER);
        finding_advice(diagnosis, "Then run clinfer doctor again.");
        return;
    }
    /* The whole directory first would also shadow the SDK's other libraries. */
    finding_command(diagnosis, "export LD_PRELOAD=%s", quoted(diagnosis, facts->system_path));
}

void check_fedora_loader_choice(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    const struct loader_facts *loader = &snapshot->loader;
    const struct icd_facts *icd = find_icd(snapshot, DRIVER_RUSTICL);
    if (!system_is(snapshot, "fedora") || loader->loader.kind != LOADER_KHRONOS || !icd ||
        !is_system_path(loader->loader.path) || icd_is_explained(diagnosis, icd))
        return;
    bool refused = icd->icd.state == ICD_LOAD_FAILED && !strstr(icd->icd.problem, "cannot open");
    bool dropped = icd->icd.state == ICD_WORKS && loader->joint_tried &&
                   loader->joint_outcome == SELFTEST_PASSED &&
                   !strstr(loader->joint_platforms, "rusticl");
    if (!refused && !dropped)
        return;
    finding_raise(diagnosis, driver_severity(snapshot, DRIVER_RUSTICL),
                  "Rusticl does not load under Fedora's Khronos loader");
    finding_evidence(diagnosis, "%s",
                     refused ? icd->icd.problem : "It starts alone, but the loader leaves it out.");
    explain_icd(diagnosis, icd);
}

void check_no_icd_files(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    if (diagnosis->all_explained || !is_live(snapshot))
        return;
    const char *directory = redirection(snapshot) ? redirection(snapshot)->value
                                                  : snapshot->loader.loader.vendor_directory;
    EACH_GPU (gpu, snapshot) {
        bool stranded = gpu_is_stranded(snapshot, gpu);
        bool spare =
            chip_is_integrated(gpu) && !chip_is_obsolete(gpu) && !gpu_server(snapshot, gpu);
        if ((!stranded && !spare) || has_icd_for(snapshot, gpu) || gpu_is_explained(diagnosis, gpu))
            continue;
        finding_raise(diagnosis, stranded ? SEVERITY_ERROR : SEVERITY_INFO,
                      "No OpenCL driver is installed for the %s", gpu_title(snapshot, gpu).text);
        finding_evidence(diagnosis, "%s has no .icd file for %s GPUs.", directory,
                         chip_vendor(gpu->pci.vendor_id));
        fix_install_driver(diagnosis, gpu);
        explain_gpu(diagnosis, gpu);
    }
    if (snapshot->icd_count > 0 || has_gpu(snapshot))
        return;
    finding_raise(diagnosis, SEVERITY_WARNING, "No OpenCL driver is installed");
    finding_evidence(diagnosis, "%s has no .icd file, and there is no GPU.", directory);
    finding_advice(diagnosis, "clinfer needs none. To run other OpenCL programs on the CPU:");
    fix_install(diagnosis, PACKAGE_POCL);
}
