/* Sandboxes, and access to the device nodes. */
#include "doctor/checks.h"

#include <string.h>

void check_wsl(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    if (!is_live(snapshot) || !in_wsl(snapshot) || any_gpu_works(snapshot))
        return;
    bool shares_gpu = !node_is(snapshot, "/dev/dxg", NODE_MISSING);
    finding_raise(diagnosis, shares_gpu ? SEVERITY_ERROR : SEVERITY_INFO,
                  "No OpenCL driver reaches a GPU under WSL");
    finding_evidence(diagnosis, "The kernel is %s%s.", snapshot->system.kernel,
                     shares_gpu ? ", and /dev/dxg exists" : "");
    diagnosis->all_explained = shares_gpu;
}

void check_flatpak_or_snap(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    enum sandbox sandbox = snapshot->system.sandbox;
    if ((sandbox != SANDBOX_FLATPAK && sandbox != SANDBOX_SNAP) ||
        (!any_gpu_stranded(snapshot) && snapshot->platform_count > 0) || !is_live(snapshot))
        return;
    finding_raise(diagnosis, machine_severity(snapshot), "This %s sandbox hides the host's drivers",
                  sandbox == SANDBOX_FLATPAK ? "Flatpak" : "Snap");
    finding_evidence(diagnosis, "No driver inside it reaches a GPU.");
    diagnosis->all_explained = true;
}

void check_nixos(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    static const char directory[] = "/run/opengl-driver/etc/OpenCL/vendors/";
    if (!is_live(snapshot) || !system_is(snapshot, "nixos") || snapshot->icd_count > 0)
        return;
    finding_raise(diagnosis, machine_severity(snapshot),
                  "The loader finds no driver on this NixOS");
    diagnosis->all_explained = true;
    EACH_UNREAD (unread, snapshot) {
        if (text_starts(unread->file, directory)) {
            finding_evidence(diagnosis, "It does not read %s.", unread->file);
            finding_command(diagnosis, "export OCL_ICD_VENDORS=%s", directory);
            return;
        }
    }
    finding_evidence(diagnosis, "%s has no .icd file.", directory);
}

/* The nodes whose state may explain why a driver lacks this GPU. Returns how many. */
static size_t suspect_nodes(const struct snapshot *snapshot, const struct gpu_facts *gpu,
                            const char *paths[2])
{
    size_t count = 0;
    bool stranded = gpu_is_stranded(snapshot, gpu),
         unseen = stranded && !gpu_is_listed(snapshot, gpu);
    if (unseen && gpu->pci.vendor_id == PCI_VENDOR_NVIDIA)
        paths[count++] = "/dev/nvidiactl";
    else if (unseen)
        paths[count++] = gpu->render_node[0] ? gpu->render_node : "/dev/dri";
    if (rocm_lacks(snapshot, gpu) && (stranded || gpu_server(snapshot, gpu)))
        paths[count++] = "/dev/kfd";
    return count;
}

/* A driver without its node has no device, or no platform. */
static void explain_by_access(struct diagnosis *diagnosis, const struct gpu_facts *gpu)
{
    explain_gpu(diagnosis, gpu);
    EACH_ICD (icd, diagnosis->snapshot)
        if (icd->icd.state == ICD_NO_PLATFORM &&
            driver_is_for(icd_driver(diagnosis->snapshot, icd), gpu))
            explain_icd(diagnosis, icd);
}

void check_container_no_devices(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    EACH_GPU (gpu, snapshot) {
        const char *paths[2];
        size_t count = in_container(snapshot) ? suspect_nodes(snapshot, gpu, paths) : 0;
        for (size_t i = 0; i < count && (gpu->pci.kernel_driver[0] || !is_live(snapshot)); i++) {
            bool missing = node_is(snapshot, paths[i], NODE_MISSING);
            if (!missing && !node_is(snapshot, paths[i], NODE_BLOCKED))
                continue;
            finding_raise(diagnosis, gpu_severity(snapshot, gpu),
                          "The container was started without the GPU's device nodes");
            finding_evidence(diagnosis, "%s is %s.", paths[i],
                             missing ? "missing" : "blocked by the container's device rules");
            explain_by_access(diagnosis, gpu);
        }
    }
}

static bool is_selinux_denial(const struct snapshot *snapshot, const struct node_facts *node)
{
    /* A container often cannot see that the host enforces. */
    return node->mode_allows &&
           (snapshot->system.selinux_enforcing || snapshot->system.sandbox == SANDBOX_PODMAN ||
            log_showing(snapshot, "selinux-denies-gpu"));
}

static void report_selinux(struct diagnosis *diagnosis, enum severity severity,
                           const struct node_facts *node)
{
    finding_raise(diagnosis, severity, "SELinux seems to deny access to the GPU");
    finding_evidence(diagnosis, "%s does not open, though its mode %04o allows it.", node->path,
                     node->mode);
    if (!log_showing(diagnosis->snapshot, "selinux-denies-gpu"))
        finding_doubt(diagnosis, LIKELY);
}

static void report_permission(struct diagnosis *diagnosis, enum severity severity,
                              const struct node_facts *node)
{
    finding_raise(diagnosis, severity, "This user may not open the GPU");
    finding_evidence(diagnosis, "%s: permission denied (mode %04o, group %s)", node->path,
                     node->mode, node_group(diagnosis, node));
    fix_node_access(diagnosis, node);
}

static void report_denied_nodes(struct diagnosis *diagnosis, const struct snapshot *snapshot,
                                bool by_selinux)
{
    EACH_GPU (gpu, snapshot) {
        const char *paths[2];
        size_t count = suspect_nodes(snapshot, gpu, paths);
        for (size_t i = 0; i < count && !diagnosis->all_explained && is_live(snapshot); i++) {
            const struct node_facts *node = find_node(snapshot, paths[i]);
            if (!node || node->state != NODE_DENIED ||
                is_selinux_denial(snapshot, node) != by_selinux)
                continue;
            (by_selinux ? report_selinux : report_permission)(diagnosis,
                                                              gpu_severity(snapshot, gpu), node);
            explain_by_access(diagnosis, gpu);
        }
    }
}

void check_selinux_denies_gpu(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    report_denied_nodes(diagnosis, snapshot, true);
}

void check_device_node_permission(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    /* A paste may show the node, and not which GPU or driver needs it. */
    bool suffers = misses_gpu(snapshot) || snapshot->clues[CLUE_COMPLAINT] ||
                   any_gpu_stranded(snapshot) || driver_is_empty(snapshot, DRIVER_AMD_APP);
    EACH_OF (node_facts, node, snapshot->nodes, snapshot->node_count)
        if (!is_live(snapshot) && suffers && node->state == NODE_DENIED &&
            !snapshot->clues[CLUE_FAILS_AS_ROOT])
            report_permission(diagnosis, SEVERITY_ERROR, node);
    report_denied_nodes(diagnosis, snapshot, false);
}

void check_kernel_driver_missing(struct diagnosis *diagnosis, const struct snapshot *snapshot)
{
    EACH_GPU (gpu, snapshot) {
        const char *module = gpu->pci.kernel_driver;
        if (!gpu_is_stranded(snapshot, gpu) || gpu_is_explained(diagnosis, gpu) ||
            gpu_is_listed(snapshot, gpu) || (*module && strcmp(module, "nouveau") != 0) ||
            (!*module && !is_live(snapshot) && !gpu->unbound))
            continue;
        finding_raise(diagnosis, SEVERITY_ERROR, "The %s lacks its kernel driver",
                      gpu_title(snapshot, gpu).text);
        finding_evidence(diagnosis, "%s is bound to %s.",
                         gpu->pci.address[0] ? gpu->pci.address : "It", *module ? module : "none");
        if (!gpu->pci.address[0])
            finding_doubt(diagnosis, LIKELY);
        fix_kernel_driver_of(diagnosis, gpu);
        explain_by_access(diagnosis, gpu);
    }
}
