#include "doctor/facts.h"

#include "base/text.h"
#include "doctor/text.h"
#include "policy/ranking.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool is_live(const struct snapshot *snapshot)
{
    return snapshot->source == SOURCE_HOST;
}

const struct variable *find_variable(const struct snapshot *snapshot, const char *name)
{
    EACH_VARIABLE (variable, snapshot)
        if (strcmp(variable->name, name) == 0)
            return variable;
    return NULL;
}

const struct variable *find_program_variable(const struct snapshot *snapshot, const char *name)
{
    EACH_OF (variable, own, snapshot->program_variables, snapshot->program_variable_count)
        if (strcmp(own->name, name) == 0)
            return own;
    return NULL;
}

const char *variable_value(const struct snapshot *snapshot, const char *name)
{
    const struct variable *variable = find_variable(snapshot, name);
    return variable ? variable->value : "";
}

const struct node_facts *find_node(const struct snapshot *snapshot, const char *path)
{
    for (size_t i = 0; i < snapshot->node_count; i++)
        if (strcmp(snapshot->nodes[i].path, path) == 0)
            return &snapshot->nodes[i];
    return NULL;
}

bool node_is(const struct snapshot *snapshot, const char *path, enum node_state state)
{
    const struct node_facts *node = find_node(snapshot, path);
    return node ? node->state == state : is_live(snapshot) && state == NODE_MISSING;
}

bool text_shows(const char *text, const char *fault)
{
    const struct known_cause *cause = known_cause_find(text);
    return cause && strcmp(cause->fault, fault) == 0;
}

const char *log_showing(const struct snapshot *snapshot, const char *fault)
{
    EACH_LINE (line, snapshot)
        if (text_shows(line->text, fault))
            return line->text;
    return NULL;
}

bool log_matches(const struct snapshot *snapshot, const char *pattern)
{
    EACH_LINE (line, snapshot)
        if (text_matches(line->text, pattern))
            return true;
    return false;
}

bool system_is(const struct snapshot *snapshot, const char *id)
{
    return strcmp(snapshot->system.id, id) == 0 || strstr(snapshot->system.like, id);
}

bool in_container(const struct snapshot *snapshot)
{
    enum sandbox sandbox = snapshot->system.sandbox;
    return sandbox == SANDBOX_DOCKER || sandbox == SANDBOX_PODMAN || sandbox == SANDBOX_CONTAINER;
}

bool in_wsl(const struct snapshot *snapshot)
{
    return snapshot->clues[CLUE_WSL] || ascii_strcasestr(snapshot->system.kernel, "microsoft");
}

/* The releases that AMD's build number allows. Those of 5.7 and later overlap. */
static void rocm_range(const struct snapshot *snapshot, const char **oldest, const char **newest)
{
    const struct platform_facts *platform = find_platform(snapshot, DRIVER_AMD_APP);
    const char *stated = platform ? text_after(platform->platform.version, "(") : NULL;
    unsigned long build = stated ? strtoul(stated, NULL, 10) : 0;
    *oldest = *newest = snapshot->software.rocm;
    if (**oldest || !build)
        return;
    *oldest = build > 3590 ? "6.0" : build >= 3361 ? "4.5" : "";
    *newest = build < 3361 ? "4.3" : build <= 3570 ? "5.6" : "";
}

bool rocm_below(const struct snapshot *snapshot, const char *release)
{
    const char *oldest, *newest;
    rocm_range(snapshot, &oldest, &newest);
    return version_below(newest, release);
}

bool rocm_from(const struct snapshot *snapshot, const char *release)
{
    const char *oldest, *newest;
    rocm_range(snapshot, &oldest, &newest);
    return version_from(oldest, release);
}

const char *mesa_version(const struct snapshot *snapshot)
{
    EACH_DEVICE (device, snapshot)
        if (driver_is_mesa(device->device.driver) && device->device.driver_version[0])
            return device->device.driver_version;
    const struct platform_facts *clover = find_platform(snapshot, DRIVER_CLOVER);
    const char *stated = clover ? strstr(clover->platform.version, "Mesa ") : NULL;
    return stated ? stated + strlen("Mesa ") : snapshot->software.mesa;
}

enum driver icd_driver(const struct snapshot *snapshot, const struct icd_facts *icd)
{
    EACH_PLATFORM (platform, snapshot)
        if (is_live(snapshot) && &snapshot->icds[platform->icd] == icd)
            return platform->platform.driver;
    if (is_live(snapshot) || icd->icd.library[0])
        return driver_from_library(icd->icd.library);
    static const char *const files[] = {
        [DRIVER_AMD_APP] = "amd",   [DRIVER_CLOVER] = "mesa", [DRIVER_RUSTICL] = "rusticl",
        [DRIVER_NVIDIA] = "nvidia", [DRIVER_INTEL] = "intel", [DRIVER_POCL] = "pocl"};
    for (enum driver driver = DRIVER_AMD_APP; driver < COUNT_OF(files); driver++)
        if (strstr(text_file_name(icd->icd.file), files[driver]))
            return driver;
    return DRIVER_OTHER;
}

bool icd_is_xilinx(const struct icd *icd)
{
    return strstr(icd->library, XILINX_LIBRARY);
}

const char *icd_label(const struct icd_facts *icd)
{
    return icd->icd.file[0] ? icd->icd.file : icd->icd.library;
}

const char *icd_words(const struct icd_facts *icd)
{
    return icd->icd.problem[0] ? icd->icd.problem : icd->icd.output;
}

bool icd_has_device(const struct snapshot *snapshot, const struct icd_facts *icd)
{
    EACH_DEVICE (device, snapshot)
        if (!device->needs_variables &&
            &snapshot->icds[snapshot->platforms[device->platform].icd] == icd)
            return true;
    return false;
}

const struct icd_facts *find_icd(const struct snapshot *snapshot, enum driver driver)
{
    EACH_ICD (icd, snapshot)
        if (icd_driver(snapshot, icd) == driver)
            return icd;
    return NULL;
}

const struct platform_facts *find_platform(const struct snapshot *snapshot, enum driver driver)
{
    EACH_PLATFORM (platform, snapshot)
        if (platform->platform.driver == driver && !platform->needs_variables)
            return platform;
    return NULL;
}

bool uses_rocm(const struct snapshot *snapshot)
{
    EACH_DEVICE (device, snapshot)
        if (device->device.amd_stack == AMD_STACK_ROCM)
            return true;
    EACH_DEVICE (device, snapshot)
        if (device->device.driver == DRIVER_AMD_APP && device->device.driver_version[0])
            return false;
    EACH_ICD (icd, snapshot)
        if (icd_driver(snapshot, icd) == DRIVER_AMD_APP && !strstr(icd->icd.library, "orca") &&
            (icd->icd.state == ICD_WORKS || icd->icd.state == ICD_NO_PLATFORM))
            return true;
    const struct platform_facts *platform = find_platform(snapshot, DRIVER_AMD_APP);
    return !is_live(snapshot) && platform && !platform->cut_off;
}

bool driver_is_for(enum driver driver, const struct gpu_facts *gpu)
{
    switch (gpu->pci.vendor_id) {
    case PCI_VENDOR_AMD:
        return driver == DRIVER_AMD_APP || driver_is_mesa(driver);
    case PCI_VENDOR_INTEL:
        return driver == DRIVER_INTEL || driver == DRIVER_RUSTICL;
    case PCI_VENDOR_NVIDIA:
        return driver == DRIVER_NVIDIA;
    default:
        return false;
    }
}

const char *driver_name(enum driver driver)
{
    static const char *const names[] = {
        [DRIVER_OTHER] = "A driver",  [DRIVER_AMD_APP] = "AMD-APP", [DRIVER_CLOVER] = "Clover",
        [DRIVER_RUSTICL] = "Rusticl", [DRIVER_NVIDIA] = "NVIDIA",   [DRIVER_INTEL] = "Intel",
        [DRIVER_POCL] = "PoCL",
    };
    return names[driver];
}

bool device_failed(const struct device_facts *device)
{
    return device->tested && device->test.outcome != SELFTEST_PASSED;
}

bool device_works(const struct device_facts *device)
{
    return !device_failed(device) || device->test.stage == SELFTEST_GEMM;
}

bool device_is_gpu(const struct snapshot *snapshot, const struct device_facts *facts,
                   const struct gpu_facts *gpu)
{
    const struct device *device = &facts->device;
    if (device->type != DEVICE_GPU || device->vendor_id != gpu->pci.vendor_id)
        return false;
    if (device->pci_address[0] && gpu->pci.address[0])
        return strcmp(device->pci_address, gpu->pci.address) == 0;
    if (!gpu->pci.device_id)
        return !device->gfx[0] || !gpu->gfx[0] || strcmp(device->gfx, gpu->gfx) == 0;
    if (strcmp(device->gfx, chip_of(gpu)->gfx) == 0)
        return true;
    /* Drivers and the table may name a chip differently: it is this one, unless another fits. */
    EACH_GPU (other, snapshot)
        if (device->gfx[0] && strcmp(device->gfx, chip_of(other)->gfx) == 0)
            return false;
    return true;
}

struct label device_label(const struct device_facts *device)
{
    struct label label;
    STORE(label.text, device->device.board[0] ? device->device.board : device->device.name);
    char *details = strstr(label.text, " (");
    if (details && driver_is_mesa(device->device.driver))
        *details = '\0';
    return label;
}

static struct label with_address(const char *name, const char *address)
{
    struct label label;
    snprintf(label.text, sizeof label.text, "%.200s%s%s", name, *address ? " at " : "",
             address + (text_starts(address, "0000:") ? strlen("0000:") : 0));
    return label;
}

struct label gpu_title(const struct snapshot *snapshot, const struct gpu_facts *gpu)
{
    bool unclear = text_ends(gpu->name, "]") || text_ends(gpu->name, " GPU");
    EACH_GPU (other, snapshot)
        unclear |= other != gpu && strcmp(other->name, gpu->name) == 0;
    return with_address(gpu->name, unclear ? gpu->pci.address : "");
}

struct label device_title_in(const struct snapshot *snapshot, const struct device_facts *device)
{
    struct label name = device_label(device);
    const char *address = device->device.pci_address;
    bool unclear = !name.text[0];
    EACH_DEVICE (other, snapshot)
        unclear |= other->device.pci_address[0] &&
                   strcmp(other->device.pci_address, address) != 0 &&
                   strcmp(device_label(other).text, name.text) == 0;
    return with_address(name.text[0] ? name.text : "GPU", unclear ? address : "");
}

bool platform_is_empty(const struct snapshot *snapshot, const struct platform_facts *platform)
{
    EACH_DEVICE (device, snapshot)
        if (&snapshot->platforms[device->platform] == platform && !device->needs_variables)
            return false;
    return !platform->cut_off;
}

bool driver_is_empty(const struct snapshot *snapshot, enum driver driver)
{
    const struct platform_facts *platform = find_platform(snapshot, driver);
    return platform && platform_is_empty(snapshot, platform);
}

enum driver sole_driver(const struct snapshot *snapshot)
{
    enum driver sole = DRIVER_OTHER;
    EACH_DEVICE (device, snapshot) {
        if (device->device.type != DEVICE_GPU || device->needs_variables)
            continue;
        if (sole != DRIVER_OTHER && sole != device->device.driver)
            return DRIVER_OTHER;
        sole = device->device.driver;
    }
    return sole;
}

const struct gpu_facts *main_gpu(const struct snapshot *snapshot)
{
    const struct gpu_facts *best = NULL;
    int best_rank = -1;
    EACH_GPU (gpu, snapshot) {
        int rank = 2 * gpu_is_stranded(snapshot, gpu) + !chip_is_integrated(gpu);
        if (chip_vendor(gpu->pci.vendor_id) && rank > best_rank) {
            best = gpu;
            best_rank = rank;
        }
    }
    return best;
}

uint32_t main_vendor(const struct snapshot *snapshot)
{
    const struct gpu_facts *gpu = main_gpu(snapshot);
    const bool *clues = snapshot->clues;
    if (gpu)
        return gpu->pci.vendor_id;
    if (clues[CLUE_HAS_ROCM] || clues[CLUE_HAS_AMDGPU_PRO] ||
        find_platform(snapshot, DRIVER_AMD_APP))
        return PCI_VENDOR_AMD;
    if (clues[CLUE_HAS_NVIDIA] || clues[CLUE_CUDA_WORKS] || snapshot->software.nvidia_module[0] ||
        find_platform(snapshot, DRIVER_NVIDIA))
        return PCI_VENDOR_NVIDIA;
    if (find_icd(snapshot, DRIVER_NVIDIA))
        return PCI_VENDOR_NVIDIA;
    return clues[CLUE_HAS_INTEL] || clues[CLUE_HAS_BEIGNET] ? PCI_VENDOR_INTEL : 0;
}

bool any_device_works(const struct snapshot *snapshot)
{
    EACH_DEVICE (device, snapshot)
        if (device_works(device) && !device->needs_variables)
            return true;
    return false;
}

bool any_gpu_works(const struct snapshot *snapshot)
{
    EACH_DEVICE (device, snapshot)
        if (device->device.type == DEVICE_GPU && device_works(device) && !device->needs_variables)
            return true;
    return false;
}

const struct device_facts *gpu_device(const struct snapshot *snapshot, const struct gpu_facts *gpu,
                                      enum driver driver)
{
    EACH_DEVICE (device, snapshot)
        if (device->device.driver == driver && !device->needs_variables &&
            device_is_gpu(snapshot, device, gpu))
            return device;
    return NULL;
}

const struct device_facts *gpu_server(const struct snapshot *snapshot, const struct gpu_facts *gpu)
{
    const struct device_facts *best = NULL;
    EACH_DEVICE (device, snapshot)
        if (device_works(device) && !device->needs_variables &&
            device_is_gpu(snapshot, device, gpu) &&
            (!best ||
             ranking_of_driver(device->device.driver) < ranking_of_driver(best->device.driver)))
            best = device;
    return best;
}

bool gpu_is_listed(const struct snapshot *snapshot, const struct gpu_facts *gpu)
{
    EACH_DEVICE (device, snapshot)
        if (device_is_gpu(snapshot, device, gpu))
            return true;
    return false;
}

/* Whether a GPU that no device stands for is missing, and not merely left out of a paste. */
static bool absence_is_shown(const struct snapshot *snapshot, const struct gpu_facts *gpu)
{
    const bool *clues = snapshot->clues;
    bool whole = is_live(snapshot) || clues[CLUE_PLATFORMS_LISTED], empty = false;
    EACH_PLATFORM (platform, snapshot) {
        if (!driver_is_for(platform->platform.driver, gpu))
            continue;
        whole &= !platform->cut_off;
        empty |= platform_is_empty(snapshot, platform);
    }
    bool missed = clues[CLUE_NO_PLATFORM] || clues[CLUE_NO_GPU];
    return whole || gpu_is_listed(snapshot, gpu) ||
           (missed && !clues[CLUE_WORKS_OUTSIDE] && !any_gpu_works(snapshot)) ||
           (empty && !clues[CLUE_WORKS_OUTSIDE]);
}

bool gpu_is_stranded(const struct snapshot *snapshot, const struct gpu_facts *gpu)
{
    if (!chip_vendor(gpu->pci.vendor_id) || gpu_server(snapshot, gpu) || chip_is_obsolete(gpu) ||
        text_starts(gpu->pci.kernel_driver, "vfio") || !absence_is_shown(snapshot, gpu))
        return false;
    return !any_gpu_works(snapshot) ||
           !(chip_is_integrated(gpu) || (in_container(snapshot) && !gpu_is_listed(snapshot, gpu)));
}

bool any_gpu_stranded(const struct snapshot *snapshot)
{
    EACH_GPU (gpu, snapshot)
        if (gpu_is_stranded(snapshot, gpu))
            return true;
    return false;
}

bool has_gpu(const struct snapshot *snapshot)
{
    EACH_GPU (gpu, snapshot)
        if (chip_vendor(gpu->pci.vendor_id))
            return true;
    return false;
}

const char *test_result_text(const struct selftest *test)
{
    static const char *const texts[][SELFTEST_HUNG + 1] = {
        [SELFTEST_OPEN] = {"opens", "cannot open a context", "cannot open a context",
                           "crashes when opened", "hangs when opened"},
        [SELFTEST_BUILD] = {"builds kernels", "cannot build kernels", "cannot build kernels",
                            "crashes building a kernel", "hangs building a kernel"},
        [SELFTEST_RUN] = {"builds and runs kernels", "cannot run kernels", "computes wrong numbers",
                          "crashes running a kernel", "hangs running a kernel"},
        [SELFTEST_GEMM] = {"passes every test", "fails in CLBlast", "is wrong in CLBlast",
                           "crashes in CLBlast", "hangs in CLBlast"},
    };
    return test->died_in_use ? "died in use" : texts[test->stage][test->outcome];
}

bool rocm_lacks(const struct snapshot *snapshot, const struct gpu_facts *gpu)
{
    return gpu->pci.vendor_id == PCI_VENDOR_AMD && uses_rocm(snapshot) &&
           !gpu_device(snapshot, gpu, DRIVER_AMD_APP);
}
