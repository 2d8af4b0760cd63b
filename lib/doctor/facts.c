#include "doctor/facts.h"

#include "base/text.h"
#include "platform/causes.h"
#include "policy/ranking.h"

#include <string.h>

const struct variable *find_variable(const struct snapshot *snapshot, const char *name)
{
    EACH_VARIABLE (variable, snapshot)
        if (strcmp(variable->name, name) == 0)
            return variable;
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
    return (node ? node->state : NODE_MISSING) == state;
}

bool text_shows(const char *text, const char *fault)
{
    const struct known_cause *cause = known_cause_find(text);
    return cause && strcmp(cause->fault, fault) == 0;
}

const char *log_showing(const struct snapshot *snapshot, const char *fault)
{
    for (size_t i = 0; i < snapshot->log_count; i++)
        if (text_shows(snapshot->log[i].text, fault))
            return snapshot->log[i].text;
    return NULL;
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
        if (&snapshot->icds[platform->icd] == icd)
            return platform->platform.driver;
    return driver_from_library(icd->icd.library);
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
    return snapshot->source != SOURCE_HOST && platform && !platform->cut_off;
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

bool gpu_is_stranded(const struct snapshot *snapshot, const struct gpu_facts *gpu)
{
    if (!chip_vendor(gpu->pci.vendor_id) || gpu_server(snapshot, gpu) || chip_is_obsolete(gpu) ||
        text_starts(gpu->pci.kernel_driver, "vfio"))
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
