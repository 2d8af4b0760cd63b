#include "doctor/gather.h"

#include "base/sizes.h"
#include "base/text.h"
#include "doctor/text.h"
#include "doctor/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The rest of the line that starts with `key`, without quotes. */
static void store_keyed(const char *text, const char *key, char *value, size_t size)
{
    char line[512];
    while (text && text_next_line(&text, line, sizeof line)) {
        if (!text_starts(line, key))
            continue;
        char *start = line + strlen(key);
        start += strspn(start, "\"'");
        start[strcspn(start, "\"'")] = '\0';
        text_store(value, size, start);
        return;
    }
}

static void store_first_line(const char *root, const char *path, char *value, size_t size)
{
    char *text = tree_read(root, path);
    store_keyed(text, "", value, size);
    free(text);
}

void gather_distribution(const char *root, struct snapshot *snapshot)
{
    struct system_facts *system = &snapshot->system;
    char *text = tree_read(root, "/etc/os-release");
    text = text ? text : tree_read(root, "/usr/lib/os-release");
    store_keyed(text, "PRETTY_NAME=", system->name, sizeof system->name);
    store_keyed(text, "ID=", system->id, sizeof system->id);
    store_keyed(text, "ID_LIKE=", system->like, sizeof system->like);
    store_keyed(text, "VERSION_ID=", system->release, sizeof system->release);
    free(text);
}

enum sandbox gather_sandbox(const char *root, bool has_snap_name)
{
    if (tree_has(root, "/.flatpak-info"))
        return SANDBOX_FLATPAK;
    /* A snap's terminal hands its variables to native programs, which still see the host. */
    if (has_snap_name && tree_has(root, "/var/lib/snapd/hostfs/usr"))
        return SANDBOX_SNAP;
    if (tree_has(root, "/run/.containerenv"))
        return SANDBOX_PODMAN;
    if (tree_has(root, "/.dockerenv"))
        return SANDBOX_DOCKER;
    bool other = tree_has(root, "/run/systemd/container") || getenv("KUBERNETES_SERVICE_HOST");
    return other ? SANDBOX_CONTAINER : SANDBOX_NONE;
}

static void gather_variables(struct snapshot *snapshot)
{
    for (char **entry = environ; entry && *entry; entry++) {
        struct variable *variable =
            variables_note(snapshot->variables, &snapshot->variable_count, *entry, strlen(*entry));
        struct stat info;
        if (variable && stat(variable->value, &info) == 0)
            variable->names = S_ISDIR(info.st_mode) ? PATH_DIRECTORY : PATH_FILE;
    }
}

static bool mode_allows(const struct stat *info)
{
    mode_t bits = info->st_uid == geteuid()                                 ? 0600
                  : group_member(info->st_gid) || info->st_gid == getegid() ? 060
                                                                            : 06;
    return geteuid() == 0 || (info->st_mode & bits) == bits;
}

/* Only opening tells: access lists grant more than the mode shows, and policies less. */
static void gather_node(const char *root, const char *path, struct snapshot *snapshot)
{
    struct node_facts *node = &snapshot->nodes[snapshot->node_count++];
    struct path whole = path_of("%s%s", root, path);
    struct stat info;
    STORE(node->path, path);
    if (stat(whole.text, &info) != 0)
        return;
    node->mode = info.st_mode & 07777;
    node->group_id = info.st_gid;
    node->mode_allows = mode_allows(&info);
    struct group entry, *group = NULL;
    char room[16 * KIB];
    if (getgrgid_r(info.st_gid, &entry, room, sizeof room, &group) == 0 && group)
        STORE(node->group, group->gr_name);
    /* Opening /dev/kfd blocks for good when KFD is stuck, so that is left to the probe process. */
    int descriptor = -1;
    bool opens =
        strcmp(path, "/dev/kfd") == 0
            ? faccessat(AT_FDCWD, whole.text, R_OK | W_OK, AT_EACCESS) == 0
            : (descriptor = open(whole.text, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)) >= 0;
    node->state = opens             ? NODE_OPENS
                  : errno == EACCES ? NODE_DENIED
                  : errno == EPERM  ? NODE_BLOCKED
                                    : NODE_FAILS;
    if (descriptor >= 0)
        close(descriptor);
}

static unsigned long keyed_number(const char *text, const char *key)
{
    char value[32] = "";
    store_keyed(text, key, value, sizeof value);
    return strtoul(value, NULL, 10);
}

static bool note_kfd_node(const char *root, const char *path, void *user)
{
    struct snapshot *snapshot = user;
    char *text = tree_read(root, path), address[PCI_ADDRESS_SIZE];
    unsigned long place = keyed_number(text, "location_id ");
    pci_write_address(address, keyed_number(text, "domain "), place >> 8, place >> 3, place);
    for (size_t i = 0; i < snapshot->gpu_count; i++)
        snapshot->gpus[i].in_kfd |= strcmp(snapshot->gpus[i].pci.address, address) == 0;
    snapshot->system.has_kfd_topology = true;
    free(text);
    return false;
}

/* libdrm's list tells an RX 570 from an RX 580, which share their id. */
static void name_from_libdrm(const char *root, struct gpu_facts *gpu)
{
    char revision[16] = "", key[32];
    store_first_line(root, path_of("/sys/bus/pci/devices/%s/revision", gpu->pci.address).text,
                     revision, sizeof revision);
    snprintf(key, sizeof key, "%04X, %02lX, ", gpu->pci.device_id, strtoul(revision, NULL, 16));
    char *text = tree_read(root, "/usr/share/libdrm/amdgpu.ids");
    store_keyed(text, key, gpu->name, sizeof gpu->name);
    free(text);
}

static void name_from_nvidia(const char *root, struct gpu_facts *gpu)
{
    char *text =
        tree_read(root, path_of("/proc/driver/nvidia/gpus/%s/information", gpu->pci.address).text);
    store_keyed(text, "Model: ", gpu->name, sizeof gpu->name);
    free(text);
}

static void gather_gpus(const char *root, struct snapshot *snapshot)
{
    static const char *const shared_nodes[] = {"/dev/kfd", "/dev/nvidiactl", "/dev/nvidia-uvm",
                                               "/dev/dxg"};
    struct pci_gpu found[MAX_PCI_GPUS];
    snapshot->gpu_count = pci_list_gpus(root, found);
    for (size_t i = 0; i < snapshot->gpu_count; i++) {
        struct gpu_facts *gpu = &snapshot->gpus[i];
        gpu->pci = found[i];
        if (gpu->pci.vendor_id == PCI_VENDOR_AMD)
            name_from_libdrm(root, gpu);
        else
            name_from_nvidia(root, gpu);
        struct path node =
            tree_find(root, path_of("/sys/bus/pci/devices/%s/drm/renderD*", gpu->pci.address).text);
        if (!node.text[0])
            continue;
        STORE(gpu->render_node, path_of("/dev/dri/%s", text_file_name(node.text)).text);
        gather_node(root, gpu->render_node, snapshot);
    }
    for (size_t i = 0; i < COUNT_OF(shared_nodes); i++)
        gather_node(root, shared_nodes[i], snapshot);
    tree_each(root, "/sys/devices/virtual/kfd/kfd/topology/nodes/*/properties", note_kfd_node,
              snapshot);
}

/* Each read gives one record, "PRIORITY,SEQUENCE,TIME,FLAGS;TEXT". Often only root may read. */
static void gather_kernel_log(const char *root, struct snapshot *snapshot)
{
    int descriptor = open(path_of("%s/dev/kmsg", root).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return;
    char record[8 * KIB], line[512];
    struct noted noted = {0};
    for (size_t count = 0; count < 200000; count++) {
        ssize_t size = read(descriptor, record, sizeof record - 1);
        if (size <= 0 && !(size < 0 && errno == EPIPE))
            break;
        record[size > 0 ? size : 0] = '\0';
        snapshot->system.kernel_log_read = true;
        for (const char *at = record; text_next_line(&at, line, sizeof line);)
            if (strchr(line, ';'))
                snapshot_note_line(snapshot, &noted, strchr(line, ';') + 1, 0);
    }
    close(descriptor);
}

void gather_system(const char *root, struct snapshot *snapshot)
{
    struct system_facts *system = &snapshot->system;
    gather_distribution(root, snapshot);
    store_first_line(root, "/proc/sys/kernel/osrelease", system->kernel, sizeof system->kernel);
    system->sandbox = gather_sandbox(root, getenv("SNAP_NAME"));
    system->needs_no_sudo = geteuid() == 0 && !getenv("SUDO_USER");
    char enforcing[4] = "";
    store_first_line(root, "/sys/fs/selinux/enforce", enforcing, sizeof enforcing);
    system->selinux_enforcing = *enforcing == '1';
    system->has_nvidia_uvm = tree_has(root, "/sys/module/nvidia_uvm");
    gather_variables(snapshot);
    gather_gpus(root, snapshot);
    gather_kernel_log(root, snapshot);
}
